// What workers state in their records, and what POST rebalance makes of it.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { assertRefused, untilReady } from '../lib/api.mjs';
import { createLab, inParallel, mutant, range, root, until } from '../lib/index.mjs';
import { directorySite, listenAs, ok, stateSite } from '../state/site.mjs';
import { counterPath, spread } from './pool.mjs';

async function setUp(t, { s3, ...options } = {}) {
  const lab = await createLab(t);
  const proxy = s3 && await lab.proxy();
  const site = s3 ? { ...stateSite(), via: proxy } : directorySite(`${lab.dir}/store`);
  const gw = await lab.gateway({ ...site, server: `rivet_timeout 2s; ${site.server}`, processes: 3, ...options });
  await untilReady(gw);
  const state = async ({ id }, members) => ok(await gw.put(`/_rivet/workers/${id}`, members));
  let made = 0;
  return {
    lab, proxy, gw, state,
    async add(id, members) {
      const worker = await lab.worker(id, { record: false });
      await state(worker, { address: worker.address, ...members });
      return worker;
    },
    create: (n) => inParallel(range(n), 32, async () => ok(await gw.get(counterPath(made++))).json),
    rebalance: (body) => gw.post('/_rivet/rebalance', body),
  };
}

test('workers that state nothing else share new actors by weight, whatever they already have', async (t) => {
  const { add, create } = await setUp(t);
  const light = await add('light');
  await create(100);
  await add('heavy', { weight: 3 });
  const [later] = spread(await create(200), [light]);
  assert.ok(later > 30 && later < 70, String(later));
});

test('new actors go to the newest version, and there to the least loaded for its weight', async (t) => {
  const { gw, add, create } = await setUp(t);
  const workers = [await add('old', { version: 9 }), await add('a', { version: 10 })];
  assert.deepEqual(spread(await create(20), workers), [0, 20]);
  workers.push(await add('b', { version: 10, weight: 2, capacity: 500 }));
  assert.deepEqual(spread(await create(70), workers), [0, 10, 60]);
  const { version, weight, capacity } = (await gw.get('/_rivet/status')).json.workers.find(({ id }) => id === 'b');
  assert.deepEqual([version, weight, capacity], [10, 2, 500]);
});

test('an actor that falls asleep no longer counts', async (t) => {
  const { gw, add, create } = await setUp(t);
  const workers = [await add('a', { actors: 0 }), await add('b', { actors: 0 })];
  for (const { actor, worker } of await create(20)) {
    if (worker === 'a') ok(await gw.put(`/_rivet/actors/${actor}`, { worker_id: null }));
  }
  assert.deepEqual(spread(await create(10), workers), [10, 0]);
});

test('a full pool places nothing until a worker reports room, and only that report is broadcast', async (t) => {
  const { gw, add, state } = await setUp(t);
  const worker = await add('w', { capacity: 2, actors: 2 });
  assert.equal((await gw.get(counterPath('k'))).status, 503);
  assert.match(gw.log, /has no ready worker with room/);

  const events = await gw.events('/_rivet/subscribe/>');
  await events.next();
  const waiting = gw.get(counterPath('k'));
  await state(worker, { actors: 1 });
  ok(await waiting);
  await state(worker, { actors: 0 });
  ok(await gw.post('/_rivet/publish/end', {}));
  assert.deepEqual([(await events.next()).event, (await events.next()).event], ['pool.update', 'end']);
  assertRefused(await gw.put('/_rivet/workers/swept', { actors: 3 }), 409, 'worker.dead');
});

test('a bad member is refused by the API, and ignored in a record that already has it', async (t) => {
  const { lab, gw, state, create } = await setUp(t, { s3: true });
  for (const [name, value] of [['version', '1.2.3'], ['version', -1], ['weight', 0], ['weight', 1001], ['capacity', 1.5], ['actors', '7']]) {
    assertRefused(await gw.put('/_rivet/workers/w', { address: '127.0.0.1:1', [name]: value }), 400, 'api.invalid_request', new RegExp(`"${name}" must`));
  }
  await state(await lab.worker('older', { record: { version: 'v1.2' } }), {});
  assert.equal((await create(1))[0].worker, 'older');
  assert.equal(gw.log.match(/"workers\/older" is ignored: "version" must/g).length, 1);
});

test('a rebalancing asks for shares by weight and capacity, from the latest reports', async (t) => {
  const { lab, proxy, gw, add, rebalance } = await setUp(t, { s3: true });
  const busy = await add('busy', { version: 2, actors: 100 });
  await add('half', { version: 2, actors: 50 });
  await add('big', { version: 2, actors: 0, weight: 2 });
  await add('small', { version: 2, actors: 0, capacity: 10 });
  await add('old', { version: 1, actors: 500 });
  await add('leaving', { version: 2, actors: 500, state: 'draining' });
  await add('other', { version: 2, actors: 500, pool: 'gpu' });
  await lab.bucket.put('workers/busy', { address: busy.address, version: 2, actors: 120 });
  const streams = await Promise.all(['busy', 'half'].map((id) => listenAs(gw, id)));

  const { moves, seconds, workers } = ok(await rebalance({ rate: 9 })).json;
  assert.deepEqual([moves, seconds], [90, 10]);
  assert.deepEqual(Object.fromEntries(workers.map(({ id, share }) => [id, share])), { busy: 40, half: 40, big: 80, small: 10 });
  await until(() => streams.every((stream) => stream.notices().length > 0));
  assert.deepEqual(streams.map((stream) => stream.notices()), [[{ keep: 40, interval_ms: 125 }], [{ keep: 40, interval_ms: 1000 }]]);
  assert.equal(ok(await rebalance({ pool: 'gpu' })).json.moves, 0);

  const down = proxy.rule({ method: 'GET', key: 'workers/big' }, { status: 403 });
  assertRefused(await rebalance(''), 503, 'api.unavailable', /no worker was asked/);
  down.release();
});

test('a rebalancing gives nothing to a worker that cannot be reached, even when its trial is due', async (t) => {
  const module = await mutant('directory/traffic/health.c', 'PAUSE_MIN 10000', 'PAUSE_MIN 1');
  const { gw, add, create, rebalance } = await setUp(t, { module });
  await add('good', { actors: 10, lease_ms: 600000 });
  const [{ actor }] = await create(1);
  await (await add('gone', { actors: 0 })).down();
  ok(await gw.put('/_rivet/actors/stuck', { worker_id: 'gone' }));
  assert.equal((await gw.get('/gateway/stuck/')).status, 503);

  assert.deepEqual(ok(await rebalance({})).json.workers, [{ id: 'good', actors: 10, share: 10 }]);
  assertRefused(await rebalance({ actor }), 409, 'worker.not_ready', /no other healthy/);
});

test('a rebalancing that cannot be done says why', async (t) => {
  const { gw, add, create, rebalance } = await setUp(t);
  await add('plain');
  const [{ actor }] = await create(1);
  assertRefused(await rebalance({}), 409, 'worker.not_ready', /reports its "actors"/);
  assertRefused(await rebalance({ actor }), 409, 'actor.not_owned');
  assertRefused(await rebalance({ actor: 'nobody' }), 404, 'actor.not_found');
  ok(await gw.put('/_rivet/workers/plain', { lease_ms: 600000 }));
  await add('elsewhere', { pool: 'gpu' });
  assertRefused(await rebalance({ actor }), 409, 'worker.not_ready', /no other healthy, ready worker/);
  assertRefused(await rebalance({ actor, to: 'elsewhere' }), 409, 'worker.not_ready', /"to" must/);
  for (const body of [[], { rate: 0 }, { rate: 1001 }, { pol: 'gpu' }, { pool: 'a/b' }, { to: 'w' }, { actor, rate: 5 }, { actor: null }]) {
    assertRefused(await rebalance(body), 400, 'api.invalid_request');
  }
  assertRefused(await gw.get('/_rivet/rebalance'), 405, 'api.method_not_allowed');
});

const released = process.env.RIVET_RELEASED;

test('a released gateway routes to such workers, keeps their members and ignores a rebalancing', { skip: !released }, async (t) => {
  const { lab, gw, add, rebalance } = await setUp(t, { s3: true });
  const files = { rivet_params: fs.readFileSync(`${root}/ngx_rivet_module/conf/rivet_params`, 'utf8').replaceAll('$rivet_host', '$host') };
  const old = await lab.gateway({ ...stateSite(), module: released, files });
  const stated = { version: 7, weight: 3, capacity: 50, actors: 40 };
  await add('a', stated);
  await add('b', { version: 7, actors: 0 });
  const events = await old.events('/_rivet/subscribe/worker.*');
  await events.next();
  assert.equal(ok(await rebalance({})).json.moves, 10);
  assert.equal((await events.next()).event, 'worker.a');

  const { worker } = ok(await old.get(counterPath('k'))).json;
  assert.equal(ok(await gw.get(counterPath('k'))).json.worker, worker);
  const { version, weight, capacity, actors } = ok(await old.put('/_rivet/workers/a', { actors: 40 })).json;
  assert.deepEqual({ version, weight, capacity, actors }, stated);
  assert.doesNotMatch(old.log, /\[(warn|error)\]/);
});
