import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { test } from 'node:test';
import { inParallel, mutant, range, signal, sleep, until, withCrash, withMacros } from '../lib/index.mjs';
import { broadcast, metric, routedLab, routedSite } from './site.mjs';

const misses = (gw) => metric(gw, 'rivet_lookups_total{result="miss"}');
const spread = { processes: 4, listen: 'reuseport', route: 'add_header x-pid $pid;' };

test('500 concurrent cold requests in several processes make one read', async (t) => {
  const { gw, proxy, reads } = await routedLab(t, spread);
  const held = proxy.rule({ key: 'actors/a1' }, { hold: 'reply' });
  const answers = Promise.all(range(500).map(() => gw.get('/gateway/a1/')));
  await until(async () => await misses(gw) === 500);
  held.release();
  const all = await answers;
  assert.ok(all.every((res) => res.json.worker === 'w1'));
  assert.equal(new Set(all.map((res) => res.headers['x-pid'])).size, 4);
  assert.equal(reads('a1'), 1);
});

/** Moves a1 while its lookup is held, and returns who serves it afterwards. */
async function afterOvertaking({ lab, gw, proxy, w2 }) {
  const held = proxy.rule({ key: 'actors/a1', times: 1 }, { hold: 'reply' });
  const first = gw.get('/gateway/a1/');
  await held.reached();
  await lab.actor('a1', w2, { generation: 2 });
  await broadcast(lab, gw, 'cache.purge', { actors: ['a1'] });
  held.release();
  await first;
  return (await gw.get('/gateway/a1/')).json.worker;
}

test('a lookup that a purge overtakes does not install its answer', async (t) => {
  assert.equal(await afterOvertaking(await routedLab(t)), 'w2');
});

test('that check fails on a build that installs it', async (t) => {
  const module = await mutant('directory/fetch.c', '!slot->obsolete && ', '');
  assert.equal(await afterOvertaking(await routedLab(t, { module })), 'w1');
});

for (const how of ['SIGKILL', 'SIGSTOP']) {
  test(`waiters go on when the process that reads for them gets ${how}`, async (t) => {
    const { gw, proxy } = await routedLab(t, { ...spread, processes: 2, server: 'location /pid { return 200 $pid; }' });
    const agents = new Map();
    await until(async () => {
      const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
      t.after(() => agent.destroy());
      return agents.set(Number((await gw.get('/pid', { agent })).text), agent).size === 2;
    });
    const [[pid, reader], [, waiter]] = agents;
    const held = proxy.rule({ key: 'actors/a1', times: 1 }, { hold: 'reply' });
    gw.get('/gateway/a1/', { agent: reader }).catch(() => {});
    await held.reached();
    const answer = gw.get('/gateway/a1/', { agent: waiter });
    await until(async () => await misses(gw) === 2);
    if (how === 'SIGKILL') await gw.kill(pid);
    else signal(pid, how);
    assert.equal((await answer).json.worker, 'w1');
    held.release();
  });
}

test("a process that dies with the directory's lock, half way through a change, leaves no wrong route", async (t) => {
  const module = await withCrash('directory/tables/routes.c', 'entry->generation == 13');
  const { lab, gw, w1, w2 } = await routedLab(t, { module, allow: [/exited on signal 9/] });
  fs.writeFileSync(gw.path('die'), '');
  await gw.get('/gateway/a1/');
  const gaps = await metric(gw, 'rivet_gaps_total');
  await lab.actor('fatal', w1, { generation: 13 });
  await assert.rejects(gw.get('/gateway/fatal/'));
  await lab.actor('fatal', w2, { generation: 14 });
  assert.equal((await gw.get('/gateway/fatal/')).json.worker, 'w2');
  assert.match(gw.log, /died while it held a rivet lock/);
  assert.ok(await metric(gw, 'rivet_gaps_total') > gaps);
  const again = await gw.get('/gateway/a1/');
  assert.deepEqual([again.json.worker, again.headers['x-route']], ['w1', 'MISS']);
});

test('a reload that shortens "revalidate" holds for the routes that are known', async (t) => {
  const { gw, proxy } = await routedLab(t);
  await gw.get('/gateway/a1/');
  await gw.reload(routedSite({ http: 'rivet_lookups revalidate=10s;', via: proxy }));
  await until(async () => (await gw.get('/gateway/a1/')).headers['x-route'] === 'STALE', { timeout: 5000 });
});

test('a purge that an old process applies during a reload reaches a zone of another size', async (t) => {
  // In this build an old process polls for as long as it has a client, not just for a moment.
  const module = await withMacros('broadcast/leader.c', { NGX_RIVET_LEADER_HANDOVER: 0 });
  const { lab, gw, w2, proxy } = await routedLab(t, { module, processes: 1 });
  const socket = await gw.websocket('/gateway/a1/websocket/');
  await gw.reload(routedSite({ module, http: 'rivet_zone 1m;', via: proxy }));
  await until(async () => (await gw.get('/gateway/a1/')).headers['x-route'] === 'MISS');
  await lab.actor('a1', w2, { generation: 2 });
  await broadcast(lab, gw, 'cache.purge', { actors: ['a1'] });
  await socket.closed;
  await until(async () => (await gw.get('/gateway/a1/')).json.worker === 'w2', { timeout: 5000 });
});

test('"no such actor" is remembered for a moment, and no longer than 250 ms', async (t) => {
  const { lab, gw, w1, proxy, reads } = await routedLab(t);
  const started = performance.now();
  for (let i = 0; i < 50; i++) assert.equal((await gw.get('/gateway/new/')).headers['x-rivet-error'], 'actor.not_found');
  assert.ok(reads('new') <= 1 + (performance.now() - started) / 190);
  await lab.actor('new', w1);
  await sleep(250);
  assert.equal((await gw.get('/gateway/new/')).status, 200);

  const held = proxy.rule({ key: 'actors/slow', times: 1 }, { hold: 'reply' });
  const early = gw.get('/gateway/slow/');
  await held.reached();
  await lab.actor('slow', w1);
  await sleep(250);
  const before = await misses(gw);
  const late = gw.get('/gateway/slow/');
  await until(async () => await misses(gw) > before);
  held.release();
  assert.deepEqual([(await early).status, (await late).status], [404, 200], 'nor is a slow "no" given to latecomers');
});

test('a route in use is revalidated in the background, and every process follows', async (t) => {
  const { lab, gw, w2, proxy } = await routedLab(t, { ...spread, http: 'rivet_lookups revalidate=300ms;' });
  await gw.get('/gateway/a1/');
  const held = proxy.rule({ key: 'actors/a1' }, { hold: 'request' });
  await lab.actor('a1', w2, { generation: 2 });
  await until(async () => (await gw.get('/gateway/a1/')).headers['x-route'] === 'STALE');
  await held.reached();
  assert.equal((await gw.get('/gateway/a1/')).json.worker, 'w1', 'nobody waits for it');
  held.release();
  await until(async () => (await gw.get('/gateway/a1/')).json.worker === 'w2');
  for (let i = 0; i < 20; i++) assert.equal((await gw.get('/gateway/a1/')).json.worker, 'w2');

  await lab.bucket.delete('actors/a1');
  await until(async () => (await gw.get('/gateway/a1/')).status === 404);
});

for (const [outage, begin] of [['down', (proxy) => proxy.down()], ['hanging', (proxy) => proxy.hang()]]) {
  test(`while the store is ${outage}, known routes work through a reload and unknown ones get 503`, async (t) => {
    const { gw, proxy } = await routedLab(t, { http: 'rivet_lookups revalidate=100ms;', store: 'timeout=1s' });
    await gw.get('/gateway/a1/');
    await begin(proxy);
    let unknown;
    gw.get('/gateway/other/').then((res) => { unknown = res; });
    await gw.reload();
    do assert.equal((await gw.get('/gateway/a1/')).status, 200); while (!unknown);
    assert.deepEqual([unknown.status, unknown.headers['x-rivet-error']], [503, 'guard.service_unavailable']);
    assert.equal((await gw.get('/gateway/a1/')).status, 200);
  });
}

test('a tiny zone evicts under churn, and keeps routing', async (t) => {
  const { lab, gw, w1, w2, reads } = await routedLab(t, { http: 'rivet_zone 16k;' });
  const agent = new http.Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  await inParallel(range(900), 8, async (i) => {
    await lab.actor(`c${i}`, i % 2 ? w1 : w2, { generation: i });
    const { json } = await gw.get(`/gateway/c${i}/`, { agent });
    assert.deepEqual([json.worker, json.generation], [i % 2 ? 'w1' : 'w2', i]);
    assert.equal((await gw.get('/gateway/a1/', { agent })).status, 200);
  });
  const { zone } = (await gw.get('/api/status')).json;
  assert.equal(zone.routes + await metric(gw, 'rivet_evictions_total'), 901);
  assert.ok(zone.routes <= zone.capacity && zone.capacity < 901);
  assert.equal(reads('a1'), 1, 'the route in use stays');
});

test('a flood of unknown IDs makes a bounded number of reads, and evicts nothing', async (t) => {
  const { gw, proxy, reads } = await routedLab(t, { http: 'rivet_zone 16k; rivet_lookups unknown=50;' });
  const agent = new http.Agent({ keepAlive: true });
  t.after(() => agent.destroy());
  await gw.get('/gateway/a1/');
  const started = performance.now();
  const statuses = await inParallel(range(2000), 8, async (i) => (await gw.get(`/gateway/x${i}/`, { agent })).status);
  const seconds = Math.ceil((performance.now() - started) / 1000) + 1;
  assert.deepEqual([...new Set(statuses)].sort(), [404, 503]);
  assert.ok(proxy.count({ key: /^actors\/x/ }) <= seconds * (50 + 8));
  assert.equal((await gw.get('/gateway/a1/')).headers['x-route'], 'HIT');
  assert.equal(reads('a1'), 1);
});

test('records', async (t) => {
  const { lab, gw, w1 } = await routedLab(t);
  const padded = (size) => `{"worker_id":"w1","pad":"${'x'.repeat(size - 27)}"}`;
  const nested = (depth) => `{"worker_id":"w1","x":${'['.repeat(depth - 1)}${']'.repeat(depth - 1)}}`;

  await t.test('are read as people save them', async () => {
    const texts = ['\ufeff{\r\n\t"generation": 3,\r\n\t"worker_id": "w1"\r\n}\r\n\r\n',
      '{"note": {"by": ["é"]}, "worker_id": "w1", "generation": 3.0, "pool": null, "destroyed": false}'];
    for (const [i, text] of texts.entries()) {
      await lab.bucket.put(`actors/good${i}`, text);
      assert.equal((await gw.get(`/gateway/good${i}/`)).json.generation, 3);
    }
  });

  await t.test('may be as large and as deep as the limits say', async () => {
    for (const [id, text] of [['large', padded(65536)], ['deep', nested(32)], ['x'.repeat(128), padded(30)]]) {
      await lab.bucket.put(`actors/${id}`, text);
      assert.equal((await gw.get(`/gateway/${id}/`)).status, 200);
    }
  });

  await t.test('that are invalid give 503, and a log line with the key and the member', async () => {
    const cases = [
      ['', /invalid JSON/],
      ['{"worker_id": "w1"', /invalid JSON/],
      ['["w1"]', /must be a JSON object/],
      ['{"worker": "w1"}', /"worker_id" is missing/],
      ['{"worker_id": "../w1"}', /"worker_id" must be/],
      ['{"worker_id": "w1", "generation": -1}', /"generation" must be/],
      ['{"worker_id": "w1", "destroyed": "yes"}', /"destroyed" must be/],
      [padded(65537), /at most 64 KiB/],
      [nested(33), /deeper than 32 levels/],
    ];
    for (const [i, [text, reason]] of cases.entries()) {
      await lab.bucket.put(`actors/bad${i}`, text);
      assert.equal((await gw.get(`/gateway/bad${i}/`)).status, 503);
      assert.match(gw.log, new RegExp(`invalid record "actors/bad${i}": .*${reason.source}`));
    }
  });

  await t.test('of a worker that is invalid move no actor and harm no other', async () => {
    await lab.bucket.put('workers/broken', { address: w1.port });
    await lab.actor('stuck', 'broken', { pool: 'default' });
    assert.equal((await gw.get('/gateway/stuck/')).status, 503);
    assert.match(gw.log, /invalid record "workers\/broken": "address" must be/);
    assert.equal((await lab.bucket.json('actors/stuck')).worker_id, 'broken');
    assert.equal((await gw.get('/gateway/a1/')).status, 200);
  });
});
