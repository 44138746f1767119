import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { createLab, inParallel, range, sleep, until } from '../lib/index.mjs';
import { broadcast, metric, routedGateway, routedLab, routedSite } from './site.mjs';

const byKey = (key) => `/gateway/room/?rvt-method=getOrCreate&rvt-key=${key}`;

/** Renews a lease as a worker would, until it is stopped or dead. */
function renew(lab, id, { blocked = () => false } = {}) {
  let running = true;
  const done = (async () => {
    while (running) {
      const old = await lab.bucket.get(`workers/${id}`);
      if (old.json.state === 'dead') return;
      const record = { ...old.json, renewal: (old.json.renewal ?? 0) + 1 };
      if (!blocked()) await lab.bucket.put(`workers/${id}`, record, { ifMatch: old.etag });
      await sleep(250);
    }
  })();
  const stop = () => {
    running = false;
    return done;
  };
  lab.defer(stop);
  return stop;
}

test('actors without a live owner', async (t) => {
  const { lab, gw, w2 } = await routedLab(t, { route: 'rivet_timeout 3s;' });
  const gpu = await lab.worker('gpu1', { record: { pool: 'gpu' } });
  await lab.worker('leaving', { record: { state: 'draining' } });
  await lab.worker('gone', { record: { state: 'dead', pool: 'gpu' } });
  const reach = async (id, owner, members) => {
    await lab.actor(id, owner, members);
    return gw.get(`/gateway/${id}/`);
  };

  await t.test('go to their own pool, with the next generation and their other members', async () => {
    const res = await reach('asleep', null, { generation: 4, pool: 'gpu', mine: { n: 1.5 } });
    assert.deepEqual([res.json.worker, res.json.generation], [gpu.id, 5]);
    assert.deepEqual(await lab.bucket.json('actors/asleep'),
      { worker_id: gpu.id, generation: 5, pool: 'gpu', mine: { n: 1.5 } });
  });

  await t.test("or else to their dead worker's", async () => {
    assert.equal((await reach('orphan', 'gone')).json.worker, gpu.id);
  });

  await t.test('count a worker without a record as dead, and need a pool then', async () => {
    assert.equal((await reach('pooled', 'swept', { pool: 'gpu' })).json.worker, gpu.id);
    assert.equal((await reach('lost', 'swept')).status, 503);
    assert.match(gw.log, /worker "swept" has no record, and the actor names no pool/);
  });

  await t.test('are spread over the ready workers; a draining one keeps its own and gets no more', async () => {
    const owners = await inParallel(range(60), 4, async (i) => (await reach(`s${i}`, null)).json.worker);
    assert.deepEqual([...new Set(owners)].sort(), ['w1', 'w2']);
    assert.ok(Math.abs(owners.filter((id) => id === w2.id).length - 30) < 15);
    assert.equal((await reach('kept', 'leaving')).json.worker, 'leaving');
  });

  await t.test('wait a bounded time for a worker', async () => {
    const none = await reach('waiting', null, { pool: 'later' });
    assert.deepEqual([none.status, none.headers['x-rivet-error']], [503, 'guard.service_unavailable']);
    assert.match(gw.log, /pool .*has no ready worker/);
  });

  await t.test('stay destroyed', async () => {
    assert.equal((await reach('ended', w2, { destroyed: true })).status, 404);
  });
});

test('a request that waits is served by the first worker to appear, with no broadcast', async (t) => {
  const lab = await createLab(t);
  const gw = await routedGateway(lab, { route: 'rivet_create on;' });
  const answer = gw.get(byKey('k'));
  await until(async () => await metric(gw, 'rivet_lookups_total{result="miss"}') > 2);
  await lab.worker('first');
  assert.equal((await answer).json.worker, 'first');
});

test('gateways that race agree on one owner, even when they would choose differently', async (t) => {
  const { lab, gw, proxy } = await routedLab(t, { route: 'rivet_create on;' });
  await gw.get(byKey('first'));
  const unaware = proxy.rule({ method: 'LIST', key: 'workers/' }, { status: 500 });
  await lab.publish('pool.update', { workers: [] });
  await unaware.reached();
  await Promise.all(range(6).map((i) => lab.worker(`late${i}`)));
  const second = await lab.proxy();
  const other = await routedGateway(lab, { via: second, route: 'rivet_create on;' });
  const keys = range(12);
  const rules = [proxy, second].map((p) => p.rule({ method: 'PUT', key: /^actors\// }, { hold: 'request' }));
  const answers = Promise.all(keys.map((key) => Promise.all([gw, other].map((g) => g.get(byKey(key))))));
  await Promise.all(rules.map((rule) => rule.reached(keys.length)));
  const claims = rules.flatMap((rule) => rule.hits).map((seen) => seen.key + JSON.parse(seen.body).worker_id);
  assert.ok(new Set(claims).size > keys.length);
  rules.forEach((rule) => rule.release());
  for (const [a, b] of await answers) {
    const record = await lab.bucket.json(`actors/${a.json.actor}`);
    for (const res of [a, b]) assert.deepEqual([res.json.worker, res.json.generation], [record.worker_id, 1]);
  }
});

test('a claim whose outcome is unclear is read back, and counts once', async (t) => {
  const { lab, gw, proxy } = await routedLab(t, { route: 'rivet_create on;' });
  const faults = [{ loseReply: true }, { duplicate: true }, { drop: true }, { status: 409 }, { status: 503 },
    { status: 500, stored: true }];
  for (const [i, fault] of faults.entries()) {
    const rule = proxy.rule({ method: 'PUT', key: /^actors\//, times: 2 }, fault);
    const res = await gw.post('/actors?namespace=default', { name: 'room', key: `k${i}` });
    rule.release();
    assert.deepEqual([res.status, res.json.created], [200, true], JSON.stringify(fault));
    assert.equal((await lab.bucket.json(`actors/${res.json.actor.actor_id}`)).generation, 1);
  }
});

test('a read-only gateway places nothing', async (t) => {
  const { lab, gw, proxy } = await routedLab(t, { store: 'readonly', route: 'rivet_timeout 300ms;' });
  await lab.actor('asleep', null);
  assert.equal((await gw.get('/gateway/asleep/')).status, 503);
  assert.equal(proxy.count({ method: ['PUT', 'DELETE'] }), 0);
});

test('a frozen worker is declared dead: its requests and sockets end, and its actors move', async (t) => {
  const lease = 1500;
  const { lab, gw, w1, proxy } = await routedLab(t);
  await lab.bucket.update('workers/w1', (record) => ({ ...record, lease_ms: lease, mine: true }));
  await lab.publish('pool.update', { workers: ['w1'] });
  const stop = renew(lab, 'w1');
  const socket = await gw.websocket('/gateway/a1/websocket/');
  await sleep(2 * lease);
  assert.equal((await gw.get('/gateway/a1/')).json.worker, 'w1', 'not while it renews');

  w1.handler = () => {};
  await stop();
  const frozen = performance.now();
  proxy.reset();
  const stuck = await gw.post('/gateway/a1/', 'x');
  const waited = performance.now() - frozen;
  assert.deepEqual([stuck.status, stuck.headers['x-rivet-error']], [504, 'guard.request_timeout']);
  assert.ok(waited > lease, 'not before its lease has run out');
  assert.ok(proxy.count({ method: 'LIST', key: 'workers/' }) <= waited / 250 + 1);
  await socket.closed;

  const { json } = await gw.get('/gateway/a1/');
  assert.deepEqual([json.worker, json.generation], ['w2', 2]);
  const dead = await lab.bucket.json('workers/w1');
  assert.deepEqual([dead.state, dead.mine], ['dead', true]);
  assert.equal((await lab.bucket.json('workers/w2')).state, undefined, 'one without a lease never is');
  assert.equal(await metric(gw, 'rivet_worker_expiries_total'), 1);
});

const outages = [
  ['it is down', {}, { drop: true }],
  ['it hangs', {}, { hold: 'request' }],
  ['it takes no writes', { method: 'PUT' }, { status: 500 }],
  ['it takes no writes of workers', { method: 'PUT', key: /^workers\// }, { status: 500 }],
];

test('a store that fails for longer than the lease kills no healthy worker', { concurrency: true }, async (t) => {
  await Promise.all(outages.map(([name, match, fault]) => t.test(name, async (one) => {
    const { lab, gw, proxy } = await routedLab(one, { record: { lease_ms: 1500 } });
    let blocked = false;
    ['w1', 'w2'].forEach((id) => renew(lab, id, { blocked: () => blocked }));
    const rule = proxy.rule(match, fault);
    blocked = true;
    await sleep(4000);
    const renewals = () => Promise.all(['w1', 'w2'].map(async (id) => (await lab.bucket.json(`workers/${id}`)).renewal));
    const before = await renewals();

    // The workers come back later than the store. Listings of the first second, within the grace of 1.2 s, show
    // the old records; the next one waits for the renewals, however long they take.
    const listing = { method: 'LIST', key: 'workers/' };
    const back = performance.now();
    const held = proxy.rule({ ...listing, when: ({ time }) => time > back + 1000 }, { hold: 'request' });
    rule.release();
    await held.reached();
    const listings = proxy.count(listing);
    blocked = false;
    await until(async () => (await renewals()).every((renewal, i) => renewal !== before[i]));
    held.release();
    await until(() => proxy.count(listing) >= listings + 2);
    assert.equal(proxy.count({ method: 'PUT', key: /^workers\/w/ }), 0);
    assert.equal((await gw.get('/gateway/a1/')).json.worker, 'w1');
  })));
});

test('a death counts once, however many gateways declare it', async (t) => {
  const { lab, gw, proxy } = await routedLab(t);
  const gateways = [gw, await routedGateway(lab, { via: proxy })];
  const held = proxy.rule({ method: 'PUT', key: 'workers/silent' }, { hold: 'request' });
  await lab.worker('silent', { record: { lease_ms: 300 } });
  await lab.publish('pool.update', { workers: ['silent'] });
  await held.reached(3);
  held.release();
  await until(() => proxy.find({ key: 'workers/silent', when: (seen) => seen.method === 'GET' && seen.status
    && seen.time > held.hits.at(-1).time }).length >= held.hits.length);
  await broadcast(lab, gateways, 'nothing', {});
  const counts = await Promise.all(gateways.map((one) => metric(one, 'rivet_worker_expiries_total')));
  assert.equal(counts[0] + counts[1], 1);
});

test('of many dead workers, one that a request waits for is declared first', async (t) => {
  const { lab, gw, w1, proxy } = await routedLab(t);
  await w1.down();
  const ids = [...range(100).map((i) => `idle${i}`), 'wanted'];
  proxy.rule({ method: 'PUT', key: /^workers\/idle/ }, { delay: 1000, status: 403 });
  for (const id of ids) await lab.bucket.put(`workers/${id}`, { address: w1.address, pool: 'other', lease_ms: 3000 });
  await lab.actor('a2', 'wanted', { pool: 'default' });
  await lab.bucket.update('workers/w1', (record) => ({ ...record, state: 'draining' }));
  await broadcast(lab, gw, 'pool.update', { workers: ['w1', ...ids] });
  assert.equal((await gw.get('/gateway/a2/')).json.worker, 'w2');
});

test("a dead worker's record is swept after \"retain\", and nobody else's", async (t) => {
  const { lab, gw } = await routedLab(t, { http: 'rivet_broadcast retain=1s;' });
  await lab.worker('gone', { record: { state: 'dead' } });
  await until(async () => {
    await lab.publish('pool.update', { workers: [] });
    return await lab.bucket.get('workers/gone') === null;
  }, { every: 300 });
  assert.deepEqual(await lab.bucket.keys('workers/'), ['workers/w1', 'workers/w2']);
  await lab.publish('pool.update', { workers: [] });
  await until(async () => (await gw.get('/api/status')).json.workers.length === 2);
});

test('a move whose reply is lost is broadcast, even if the record has changed again', async (t) => {
  const { lab, gw, proxy } = await routedLab(t);
  const other = await routedGateway(lab);
  await Promise.all([gw, other].map((one) => one.get('/gateway/a1/')));
  proxy.rule({ method: 'PUT', key: 'actors/a1', times: 1 }, async (seen, forward) => {
    await forward();
    await lab.bucket.update('actors/a1', (record) => ({ ...record, note: 'by the new owner' }));
  });
  const { etag } = await lab.bucket.get('actors/a1');
  await gw.put('/api/actors/a1', { worker_id: 'w2' }, { headers: { 'if-match': etag } });
  assert.equal((await gw.get('/gateway/a1/')).json.worker, 'w2');
  await until(async () => (await other.get('/gateway/a1/')).json.worker === 'w2');
});

test('the lease of a worker whose record was invalid for a while is watched again', async (t) => {
  const { lab, gw, proxy } = await routedLab(t);
  const record = { ...await lab.bucket.json('workers/w1'), lease_ms: 500 };
  const write = async (body) => {
    await lab.bucket.put('workers/w1', body);
    await gw.get('/api/workers/w1');
  };
  await write(record);
  await write('{');
  proxy.reset();
  await broadcast(lab, gw, 'pool.update', { workers: [] });
  await until(() => proxy.find({ method: 'LIST', key: 'workers/' }).some((seen) => seen.status));
  await write(record);
  await until(async () => (await lab.bucket.json('workers/w1')).state === 'dead', { every: 100 });
});

test('the 10,000th worker is taken, and the next is refused by name', async (t) => {
  const lab = await createLab(t);
  const record = { address: (await lab.worker('w', { record: false })).address };
  const write = (id) => fs.writeFileSync(`${lab.dir}/store/workers/${id}`, JSON.stringify(record));
  fs.mkdirSync(`${lab.dir}/store/workers`, { recursive: true });
  range(9999).forEach((i) => write(`w${i}`));
  const gw = await lab.gateway(routedSite({
    store: false, http: `rivet_store file://${lab.dir}/store;`, route: 'rivet_create on;',
  }));
  assert.equal((await gw.get(byKey('k'))).status, 200);

  assert.equal((await gw.put('/api/workers/last', record)).status, 200);
  const refused = await gw.put('/api/workers/extra', record);
  assert.deepEqual([refused.status, refused.json.code], [409, 'too_many']);
  assert.equal((await gw.put('/api/workers/last', {})).status, 200);

  write('extra');
  await gw.post('/api/publish/pool.update', { workers: [] });
  await gw.untilLog(/more than 10000 workers/);
  assert.equal((await gw.get(byKey('other'))).status, 200);
});
