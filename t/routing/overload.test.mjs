// Trouble stays where it is. "make stress" has the same cases at full size.

import assert from 'node:assert/strict';
import http from 'node:http';
import { test } from 'node:test';
import { deferred, inParallel, range, sleep, until } from '../lib/index.mjs';
import { assertUnavailable, broadcast, metric, routedLab, routedSite } from './site.mjs';

const misses = (gw) => metric(gw, 'rivet_lookups_total{result="miss"}');
const statuses = (answers) => [...new Set(answers.map((res) => res.status))].sort();
const actorReads = { method: 'GET', key: /^actors\// };
const leased = { lease_ms: 600000 };

/** Has the store answer for every actor whose ID begins with "c", once it is `ready`. */
const manyActors = (proxy, owner, ready) => proxy.rule({ method: 'GET', key: /^actors\/c/ }, async () => {
  await ready;
  return { status: 200, headers: { etag: '"1"' }, body: JSON.stringify({ worker_id: owner.id }) };
});

for (const [kind, record] of [['with', leased], ['without', {}]]) {
  for (const [outage, begin] of [['down', (proxy) => proxy.down()], ['hanging', (proxy) => proxy.hang()]]) {
    test(`after a purge of everything, a route to a worker ${kind} a lease works while the store is ${outage}`, async (t) => {
      const { lab, gw, proxy } = await routedLab(t, { record, store: 'timeout=60s' });
      await gw.get('/gateway/a1/');
      await broadcast(lab, gw, 'cache.purge', { all: true });
      await begin(proxy);
      for (let i = 0; i < 2; i++) assert.equal((await gw.get('/gateway/a1/', { timeout: 10000 })).json.worker, 'w1');
    });
  }
}

test("after a gap, a leased worker's route is used at once and another is read first", async (t) => {
  const { lab, gw, w1, w2, proxy } = await routedLab(t);
  await lab.actor('a2', await lab.worker('leased', { record: leased }));
  await Promise.all(['a1', 'a2'].map((id) => gw.get(`/gateway/${id}/`)));
  await Promise.all([lab.actor('a1', w2, { generation: 2 }), lab.actor('a2', w1, { generation: 2 })]);
  const gaps = await metric(gw, 'rivet_gaps_total');
  await lab.bucket.put('heads/junk', 'junk');
  await until(async () => await metric(gw, 'rivet_gaps_total') > gaps);
  await broadcast(lab, gw, 'nothing', {});

  const held = proxy.rule({ key: 'actors/a2' }, { hold: 'request' });
  const { json, headers } = await gw.get('/gateway/a2/');
  assert.deepEqual([json.worker, headers['x-route']], ['leased', 'STALE']);
  held.release();
  await until(async () => (await gw.get('/gateway/a2/')).json.worker === 'w1');
  assert.equal((await gw.get('/gateway/a1/')).json.worker, 'w2');
});

for (const [fault, owner, cause] of [['its new worker has no record', 'unknown', 'record'], ['it cannot be placed', null, 'store']]) {
  test(`a doubtful route is given up once the actor is seen to have left, even if ${fault}`, async (t) => {
    const { lab, gw, proxy } = await routedLab(t);
    await gw.get('/gateway/a1/');
    await lab.actor('a1', owner, { generation: 2 });
    proxy.rule({ method: 'PUT', key: 'actors/a1' }, { status: 403 });
    await broadcast(lab, gw, 'cache.purge', { all: true });

    // The route is still used while the store takes long to answer.
    await until(async () => (await gw.get('/gateway/a1/')).status === 503);
    assertUnavailable(gw, await gw.get('/gateway/a1/'), 'a1', cause);
  });
}

test('more cold lookups than can run at once wait in line, and clients take turns', async (t) => {
  const { gw, w1, proxy } = await routedLab(t, { processes: 1, connections: 16384, store: 'timeout=60s', route: 'rivet_timeout 60s;' });
  const store = deferred();
  manyActors(proxy, w1, store.promise);
  const answers = inParallel(range(4200), 4200, (i) => gw.get(`/gateway/c${i}/`, { timeout: 60000 }));
  await until(async () => await misses(gw) === 4200, { every: 100, timeout: 60000 });
  const other = gw.get('/gateway/a1/', { localAddress: '127.0.0.2' });
  await until(async () => await misses(gw) === 4201);
  store.resolve();
  assert.deepEqual(statuses([await other, ...await answers]), [200]);
  assert.ok(proxy.find(actorReads).findIndex((seen) => seen.key === 'actors/a1') < 400);
});

test('requests that wait for one worker read little, and go on together', async (t) => {
  const { lab, gw, w1, proxy } = await routedLab(t, { processes: 1, workers: 'keepalive=0', route: 'rivet_timeout 60s;' });
  const ids = range(40).map((i) => `s${i}`);
  await inParallel(ids, 4, async (id) => {
    await lab.actor(id, w1, { pool: 'default' });
    await gw.get(`/gateway/${id}/`);
  });

  for (const [end, worker] of [[() => w1.up(), 'w1'], [() => gw.delete('/api/workers/w1'), 'w2']]) {
    await w1.down();
    const [started, replays] = [performance.now(), await metric(gw, 'rivet_replays_total')];
    proxy.reset();
    const answers = Promise.all(range(400).map((i) => gw.get(`/gateway/${ids[i % 40]}/`, { timeout: 60000 })));
    await until(async () => await metric(gw, 'rivet_replays_total') > replays + 400);
    await sleep(1500);
    const elapsed = performance.now() - started;
    assert.ok(await metric(gw, 'rivet_replays_total') < replays + 2 * 400 + elapsed / 10, 'they do not each keep trying');
    assert.ok(proxy.count({ key: 'workers/w1' }) <= 1 + elapsed / 190, "they share the reads of the worker's record");
    await end();
    assert.deepEqual([...new Set((await answers).map((res) => res.json.worker))], [worker]);
  }
});

test('requests that wait for a worker leave connections for other sites and other actors', async (t) => {
  const { lab, gw, w1, w2 } = await routedLab(t, {
    processes: 1, connections: 300, route: 'rivet_timeout 60s;', server: 'location /other { return 200; }',
  });
  await lab.actor('cold', w2);
  await gw.get('/gateway/a1/');
  await w1.down();
  const answers = [];
  const all = [];
  for (let i = 0; i < 400; i++) {
    all.push(gw.get('/gateway/a1/', { timeout: 60000 }).catch((error) => error).then((res) => answers.push(res)));
    assert.equal((await gw.get('/other')).status, 200);
  }
  await until(() => answers.length >= 295);
  assertUnavailable(gw, answers[0], 'a1', 'worker_unreachable');
  assert.match(gw.log, /too many requests are waiting for it/);
  assert.equal((await gw.get('/gateway/cold/')).json.worker, 'w2');
  await w1.up();
  await Promise.all(all);
  assert.deepEqual(statuses(answers), [200, 503]);
  assert.ok(answers.filter((res) => res.status === 200).length >= 90);
});

test('a client that has too many lookups waiting is refused, and another is not', async (t) => {
  const { gw, w1, proxy } = await routedLab(t, { processes: 1, connections: 150, store: 'timeout=60s' });
  const store = deferred();
  manyActors(proxy, w1, store.promise);
  const answers = Promise.all(range(50).map((i) => gw.get(`/gateway/c${i}/`)));
  await until(async () => await misses(gw) === 50);
  assertUnavailable(gw, await gw.get('/gateway/c-extra/', { timeout: 5000 }), 'c-extra', 'overload');
  assert.equal((await gw.get('/gateway/a1/', { localAddress: '127.0.0.2' })).status, 200);
  store.resolve();
  assert.deepEqual(statuses(await answers), [200]);
});

for (const [call, send] of [
  ['requests', (gw, id, options) => gw.get(`/gateway/${id}/`, options)],
  ['REST calls', (gw, id, options) => gw.delete(`/actors/${id}`, options)],
]) {
  test(`one client's ${call} for unknown IDs use up only its own share`, async (t) => {
    const { gw, w1, proxy } = await routedLab(t, { http: 'rivet_lookups unknown=5;', route: 'rivet_destroy on;' });
    manyActors(proxy, w1);
    for (let i = 0; i < 5; i++) {
      let id, res;
      await until(async () => (res = await send(gw, id = `x${Math.random()}`)).status === 503, { every: 0, timeout: 5000 });
      assertUnavailable(gw, res, id, 'unknown_ids');
      assert.equal((await gw.get(`/gateway/c${i}/`, { localAddress: '127.0.0.2' })).status, 200);
    }
  });
}

test('REST calls for one actor share their reads', async (t) => {
  const { gw, proxy } = await routedLab(t, { listen: 'reuseport', route: 'rivet_create on;' });
  const { actor } = (await gw.put('/actors', { name: 'room', key: 'k' })).json;
  proxy.reset();
  const before = await misses(gw);
  const held = proxy.rule(actorReads, { hold: 'request' });
  const answers = Promise.all(range(50).flatMap(() => [
    gw.put('/actors', { name: 'room', key: 'k' }).then((res) => res.json.actor),
    gw.get('/actors?name=room&key=k').then((res) => res.json.actors[0]),
  ]));
  await until(async () => await misses(gw) === before + 100 || proxy.count(actorReads) > 10);
  held.release();
  assert.deepEqual(await answers, range(100).map(() => actor));
  assert.ok(proxy.count(actorReads) <= 4, `${proxy.count(actorReads)} reads`);
});

test("a fallback's actors are read once each, wait for their share, and follow a takeover", async (t) => {
  const { lab, gw, w1, w2, proxy } = await routedLab(t);
  await gw.reload(routedSite({
    http: 'rivet_lookups unknown=20;', route: 'rivet_fallback @engine;', server: `location @engine { proxy_pass http://${w2.address}; }`,
  }));
  const agent = new http.Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  const visit = async () => statuses(await inParallel(range(50), 4, (i) => gw.get(`/gateway/e${i}/`, { agent })));
  assert.deepEqual(await visit(), [200]);
  await sleep(250);
  assert.deepEqual(await visit(), [200]);
  assert.equal(proxy.count(actorReads), 50);

  await gw.put('/api/actors/e0', { worker_id: w1.id });
  assert.equal((await gw.get('/gateway/e0/')).json.worker, 'w1');
  await lab.actor('e1', w1);
  await broadcast(lab, gw, 'cache.purge', { all: true });
  assert.equal((await gw.get('/gateway/e1/')).json.worker, 'w1');

  await gw.get('/gateway/e2/');
  await lab.actor('e2', w1);
  await gw.reload({ http: 'upstream actors { rivet_workers; } rivet_lookups revalidate=1s;' });
  await until(async () => (await gw.get('/gateway/e2/')).json.worker === 'w1');
});

test('in an outage, a paused worker gives a quick 503 and the store is left alone', async (t) => {
  const { gw, w1, proxy } = await routedLab(t, { record: leased, route: 'rivet_timeout 60s;' });
  await gw.get('/gateway/a1/');
  const outage = proxy.rule({}, { status: 500 });
  w1.refuse = true;
  assertUnavailable(gw, await gw.get('/gateway/a1/', { timeout: 10000 }), 'a1', 'store');
  proxy.reset();
  const started = performance.now();
  for (let i = 0; i < 50; i++) assert.equal((await gw.get(`/gateway/${i % 2 ? 'a1' : `x${i}`}/`)).status, 503);
  assert.ok(new Set(proxy.find(actorReads).map((seen) => seen.key)).size <= 2 + (performance.now() - started) / 1000);
  outage.release();
  w1.refuse = false;
  await until(async () => (await gw.get('/gateway/x/')).status === 404);
});

test('a worker that cannot renew, as the store takes no writes, gives a quick 503 too', async (t) => {
  const { lab, gw, w1, proxy } = await routedLab(t, { route: 'rivet_timeout 60s;' });
  proxy.rule({ method: 'PUT' }, { status: 500 });
  await lab.bucket.update('workers/w1', (record) => ({ ...record, lease_ms: 500 }));
  await lab.publish('pool.update', { workers: ['w1'] });
  w1.refuse = true;
  assertUnavailable(gw, await gw.get('/gateway/a1/', { timeout: 15000 }), 'a1', 'store');
});

test('one record that the store will not give fails no other lookup', async (t) => {
  const { gw, w1, proxy } = await routedLab(t);
  manyActors(proxy, w1);
  proxy.rule({ key: 'actors/hidden' }, { status: 403 });
  for (let i = 0; i < 20; i++) {
    assert.deepEqual([(await gw.get('/gateway/hidden/')).status, (await gw.get(`/gateway/c${i}/`)).status], [503, 200]);
  }
});
