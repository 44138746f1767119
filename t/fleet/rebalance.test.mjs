// Capacity, rebalancing, deployments and drains, with real workers.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { keyedId } from '../client/site.mjs';
import { assertRefused, untilReady } from '../lib/api.mjs';
import { createLab, inParallel, range, until } from '../lib/index.mjs';
import { ok, stateSite } from '../state/site.mjs';
import { asWorker, connectClient, launcher, record, site } from '../worker/cluster.mjs';
import { counterPath, createPool, kinds, spread } from './pool.mjs';

const rebalance = (gw, body) => gw.post('/_rivet/rebalance', body);

function assertNear(counts, goal, slack) {
  assert.ok(counts.every((count) => Math.abs(count - goal) <= slack), `${counts} is not ${goal} each`);
}

for (const kind of Object.keys(kinds)) {
  test(`${kind}: under load, a worker is added, the pool is rebalanced and a version is deployed`, async (t) => {
    const pool = await createPool(t, kind);
    const old = await Promise.all(range(2).map(() => pool.start({ version: 1 })));
    const load = pool.load(120);
    await load.settle();
    assertNear(load.spread(old), 60, 1);

    old.push(await pool.start({ version: 1 }));
    await pool.untilReported(old, 120);
    const asked = performance.now();
    const { moves, workers } = ok(await rebalance(pool.gw, { rate: 20 })).json;
    assert.deepEqual([moves, workers.map(({ share }) => share)], [40, [40, 40, 40]]);
    await until(() => load.spread(old)[2] >= 37, { timeout: 30000 });
    assert.ok(performance.now() - asked >= 1500, 'the pace was not kept');
    await until(async () => ok(await rebalance(pool.gw, {})).json.moves === 0, { every: 2500, timeout: 40000 });
    await load.settle();
    assertNear(load.spread(old), 40, 2);

    const before = load.owners.map((list) => list.length);
    const next = [];
    for (const worker of old) {
      next.push(await pool.start({ version: 2 }));
      worker.kill('SIGTERM');
      await pool.untilKnown(worker, 'dead');
      await load.settle();
    }
    await load.stop();
    t.diagnostic(`spread after the deployment: ${load.spread(next)}`);
    assert.deepEqual(load.owners.map((list, i) => list.length - before[i]), before.map(() => 1));
    assertNear(load.spread(next), 40, 3);
  });

  test(`${kind}: a full worker takes no more, though its version is the newest`, async (t) => {
    const pool = await createPool(t, kind);
    const workers = await Promise.all([pool.start({ version: 2, capacity: 5 }), pool.start({ version: 1 })]);
    assert.deepEqual(spread(await pool.read(30), workers), [5, 25]);
  });

  test(`${kind}: one actor is handed over on request, with its state`, async (t) => {
    const pool = await createPool(t, kind);
    const workers = await Promise.all(range(3).map(() => pool.start()));
    const actor = keyedId('counter', '0');
    const add = async () => ok(await pool.gw.post(counterPath(0))).json;
    const untilOn = (id) => until(async () => (await pool.record(`actors/${actor}`)).worker_id === id, { every: 50 });
    const first = await add();

    const { from, to } = ok(await rebalance(pool.gw, { actor })).json;
    assert.deepEqual([from, to === from], [first.worker, false]);
    await untilOn(to);

    // Its new owner has not started it yet.
    const third = workers.find(({ id }) => id !== from && id !== to).id;
    ok(await rebalance(pool.gateways[1], { actor, to: third }));
    await untilOn(third);
    assert.deepEqual(await add(), { count: 2, worker: third, generation: 3 });
    assertRefused(await rebalance(pool.gw, { actor, to: third }), 409, 'worker.not_ready');

    // As if the heir had gone meanwhile.
    ok(await pool.gw.post(`/_rivet/publish/worker.${third}`, { actor, generation: 3, to: 'gone' }));
    await untilOn(null);
  });

  test(`${kind}: a drain of idle actors reads and writes nothing of theirs`, async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const gw = await lab.gateway({ ...stateSite(), via: proxy });
    await untilReady(gw);
    const worker = await kinds[kind](lab, gw);
    const addToAll = () => inParallel(range(20), 8, async (i) => ok(await gw.post(counterPath(i))).json);
    await addToAll();
    const heir = await kinds[kind](lab, gw);

    proxy.reset();
    worker.kill('SIGTERM');
    await until(async () => (await lab.bucket.json(`workers/${worker.id}`)).state === 'dead', { every: 50 });
    assert.equal(proxy.count({ key: /^(actors|state)\// }), 0);
    assert.deepEqual(await addToAll(), range(20).map(() => ({ count: 2, worker: heir.id, generation: 2 })));
  });
}

test('a rebalancing keeps an actor whose response outlasts the grace period', async (t) => {
  const pool = await createPool(t, 'the library');
  const worker = await pool.start({ graceMs: 100 });
  await pool.read(1);
  await pool.start();
  const slow = pool.gw.get(counterPath(0, 'slow'));
  await worker.untilLog(/slow began/);
  ok(await pool.gw.post(`/_rivet/publish/worker.${worker.id}`, { keep: 0, interval_ms: 1 }));
  ok(await slow);
  assert.deepEqual(await pool.read(1), [{ count: 0, worker: worker.id, generation: 1 }]);
});

test('the command states its options, and hands a RivetKit actor over with its database', async (t) => {
  const lab = await createLab(t);
  const options = site();
  options.files['api-tokens'] += 'operator rebalance\n';
  const gw = await lab.gateway(options);
  const first = await launcher(lab, gw, { args: ['--version=3', '--weight=2', '--capacity=50'] });
  const { version, weight, capacity } = await record(gw, `workers/${first.id}`);
  assert.deepEqual([version, weight, capacity], [3, 2, 50]);
  const handle = connectClient(lab, gw.url).sql.getOrCreate(['a']);
  await handle.run("INSERT INTO items (label) VALUES ('kept')");

  const second = await launcher(lab, gw);
  const actor = await handle.resolve();
  assertRefused(await gw.post('/_rivet/rebalance', { actor }, asWorker), 403, 'api.forbidden');
  ok(await gw.post('/_rivet/rebalance', { actor }, { headers: { authorization: 'Bearer operator' } }));
  await until(async () => (await record(gw, `actors/${actor}`)).worker_id === second.id, { every: 50 });
  assert.deepEqual(await handle.run('SELECT label FROM items'), [{ label: 'kept' }]);
});

test('only a token that may change actors can publish what workers obey', async (t) => {
  const lab = await createLab(t);
  const options = site();
  options.files['api-tokens'] += 'app publish\noperator publish actors\n';
  const gw = await lab.gateway(options);
  const publish = (token, subject) => gw.post(`/_rivet/publish/${subject}`, { keep: 0, interval_ms: 1 }, { headers: { authorization: `Bearer ${token}` } });
  for (const subject of ['worker.w1', 'worker%2Ew1', 'worker.w1?wait']) assertRefused(await publish('app', subject), 403, 'api.forbidden', /"actors"/);
  assert.deepEqual(await lab.bucket.keys('batches/'), []);
  for (const subject of ['worker', 'workers.w1', 'worker.w1.done']) ok(await publish('app', subject));
  ok(await publish('operator', 'worker.w1'));
});
