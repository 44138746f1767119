// make stress [ROWS="purge restart"]

import assert from 'node:assert/strict';
import http from 'node:http';
import { test } from 'node:test';
import { cpu, pathFile, wrk } from '../bench/measure.mjs';
import { freePort, inParallel, random, range, sleep, until } from '../lib/index.mjs';
import { metric } from '../routing/site.mjs';
import { Load } from './load.mjs';
import { Site } from './site.mjs';

const rng = random(3);
const patience = { timeout: 90000, every: 250 };
const chosen = process.env.ROWS?.split(' ').filter(Boolean) ?? [];
const names = [];

function row(name, title, run) {
  names.push(name);
  if (chosen.length === 0 || chosen.includes(name)) test(`${name}: ${title}`, async (t) => run(t, await Site.create(t)));
}

const actor = (n) => `/gateway/a${String(n).padStart(6, '0')}/`;
const anyOf = (count) => () => actor(rng.int(count));
const workersOf = async (gw, state) => (await gw.get('/api/status')).json.workers.filter((worker) => worker.state === state);
const warm = (site, gw, count) => wrk(gw.port, pathFile(site.lab, 'paths', range(count).map(actor)), { first: 0, count: count + 200, connections: 200 });

function assertAll(t, name, load, status, which) {
  t.diagnostic(`${name}: ${load}`);
  assert.deepEqual(Object.keys(load.statuses(which)), [String(status)], `${name}: ${load}`);
  assert.ok(load.reached > 0.9, `the machine is too busy to make this load: ${load}`);
}

function setActors(site, first, count, worker) {
  range(count).forEach((i) => site.records.set(`actors/${actor(first + i).split('/')[2]}`, { worker_id: worker }));
}

/** Another client, whose every request is a cold lookup of an actor on the worker "well". */
function coldClient(site, gw) {
  setActors(site, 500000, 12000, 'well');
  return new Load(gw.port, { rate: 100, from: '127.0.0.2', path: (n) => actor(500000 + n) });
}

/** 100,000 actors on eight workers, of which half have a lease. */
async function largeSite(site) {
  const { address } = await site.server();
  range(8).forEach((i) => site.records.set(`workers/w${i}`, { address, ...i % 2 && { lease_ms: 3600000 } }));
  const store = await site.ruledStore(8);
  const gw = await site.gateway({ via: store });
  await until(async () => (await gw.get('/api/ready')).status === 200);
  return { gw, store, load: new Load(gw.port, { rate: 8000, path: anyOf(100000) }) };
}

row('purge', '100,000 warm actors at 8,000 requests/s outlast a purge of everything, a junk head and the store', async (t, site) => {
  const { gw, store, load } = await largeSite(site);
  await warm(site, gw, 100000);
  await until(async () => await metric(gw, 'rivet_routes') === 100000);
  await load.during(async () => {
    await sleep(1000);
    const published = await gw.post('/api/publish/cache.purge', { all: true });
    assert.equal(published.status, 200, published.text);
    await sleep(4000);
    const gaps = await metric(gw, 'rivet_gaps_total');
    await site.lab.bucket.put('heads/junk', 'junk');
    await until(async () => await metric(gw, 'rivet_gaps_total') > gaps, patience);
    await sleep(2000);
    await store.stop('SIGKILL');
    await sleep(4000);
  });
  assertAll(t, 'requests', load, 200);
});

row('restart', 'a restart under that load fails nothing once nginx listens', async (t, site) => {
  const { gw, load } = await largeSite(site);
  await gw.restart();
  assertAll(t, 'requests', await load.for(20), 200);
  t.diagnostic(`the slowest took ${load.slowest(200)} ms`);
});

/** Kills a leased worker that has 5,000 actors, under `rate` requests a second and another load. */
async function killUnderLoad(site, { rate, spare, lease, other, ...options }) {
  const [doomed, well] = [await site.server(), await site.server()];
  site.records.set('workers/doomed', { address: doomed.address, lease_ms: lease });
  site.records.set('workers/well', { address: well.address });
  site.keepRenewing(() => (doomed.master ? ['doomed'] : []));
  setActors(site, 0, 5000, 'doomed');
  const gw = await site.gateway(options);
  await until(async () => (await gw.get('/api/ready')).status === 200);
  await warm(site, gw, 5000);
  const [own, others] = [new Load(gw.port, { rate, spare, path: (n) => actor(n % 5000) }), other(gw)];
  let killed;
  await others.during(() => own.during(async () => {
    await sleep(1000);
    site.proxy.reset();
    await doomed.stop('SIGKILL');
    killed = performance.now();
    await sleep(lease + 8000);
  }));
  // One that the worker had read as it died gets 502.
  return { own, others, afterKill: ({ sent }) => sent > killed };
}

row('kill', 'a worker with 5,000 busy actors is killed', async (t, site) => {
  const { own, others, afterKill } = await killUnderLoad(site, { rate: 1000, lease: 5000, other: (gw) => coldClient(site, gw) });
  const [actors, worker] = [site.reads(/^actors\/a00/), site.reads('workers/doomed')];
  t.diagnostic(`${actors} reads of its actors' records, and ${worker} of its own`);
  assertAll(t, 'its requests', own, 200, afterKill);
  assertAll(t, 'unrelated cold lookups', others, 200);
  assert.ok(actors + worker <= 3 * 5000 && worker < 500);
});

row('crowd', 'the same at 400 requests/s with 768 worker_connections', async (t, site) => {
  const { own, others, afterKill } = await killUnderLoad(site, {
    rate: 400, spare: 20, lease: 10000, connections: 768, server: 'location /other { return 200 ok; }',
    other: (gw) => new Load(gw.port, { rate: 100, from: '127.0.0.2', path: () => '/other' }),
  });
  t.diagnostic(`its requests: ${own}; the slowest 503 took ${own.slowest(503)} ms`);
  assertAll(t, 'another site', others, 200);
  assert.deepEqual(Object.keys(own.statuses(afterKill)), ['200', '503']);
  assert.ok(own.slowest(503) < 1000);
});

row('flood', 'one client asks for 3,000 unknown IDs a second, half of them by REST', async (t, site) => {
  site.records.set('workers/well', { address: (await site.server()).address });
  const gw = await site.gateway();
  const flood = new Load(gw.port, { rate: 3000, path: (n) => (n % 2 ? `/gateway/x${n}/` : `/actors?actor_ids=x${n}`) });
  assertAll(t, "another client's cold lookups", await coldClient(site, gw).during(() => flood.for(10)), 200);
  const rate = site.reads(/^actors\/x/) / flood.seconds;
  t.diagnostic(`the flood: ${flood}; ${Math.round(rate)} reads/s`);
  assert.ok(rate < 1500 && flood.reached > 0.9);
});

row('fallback', '2,000 actors behind rivet_fallback, at 2,000 requests/s', async (t, site) => {
  const gw = await site.gateway({
    route: 'rivet_fallback @engine;',
    http: `upstream engine { server ${(await site.server()).address}; keepalive 200; }`,
    server: 'location @engine { access_log off; proxy_pass http://engine; proxy_http_version 1.1; proxy_set_header Connection ""; }',
  });
  const load = await new Load(gw.port, { rate: 2000, path: anyOf(2000) }).for(30);
  const rate = site.reads(/^actors\//) / load.seconds;
  t.diagnostic(`${Math.round(rate)} reads/s, from a cold start`);
  assertAll(t, 'requests', load, 200);
  assert.ok(rate < 100);
});

row('writes', 'the store refuses writes under workers/ for 16 s', async (t, site) => {
  const gw = await site.gateway();
  const running = new Set(range(30).map((i) => `w${i}`));
  const record = { address: `127.0.0.1:${await freePort()}`, lease_ms: 10000 };
  const renewing = Promise.all([...running].map(async (id, i) => {
    await sleep(i * 100);
    while (running.has(id)) await sleep((await gw.put(`/api/workers/${id}`, record)).status === 200 ? 3333 : 500);
  }));
  try {
    await until(async () => (await workersOf(gw, 'ready')).length === 30, patience);
    const refusal = site.proxy.rule({ method: 'PUT', key: /^workers\// }, { delay: 25, status: 503 });
    await sleep(16000);
    refusal.release();
    await sleep(5000);
    assert.deepEqual(await workersOf(gw, 'dead'), []);
    running.delete('w0');
    await until(async () => (await workersOf(gw, 'dead')).length > 0, patience);
    await sleep(2000);
    assert.deepEqual([(await workersOf(gw, 'dead')).length, await metric(gw, 'rivet_worker_expiries_total')], [1, 1]);
  } finally {
    running.clear();
    await renewing;
  }
});

for (const [name, fault] of [['outage', { status: 500 }], ['hang', { hang: true }]]) {
  row(name, 'a store outage longer than the lease, at five requests a second', async (t, site) => {
    const worker = await site.lab.worker('w', { record: false });
    site.records.set('workers/w', { address: worker.address, lease_ms: 5000 });
    site.keepRenewing(() => ['w']);
    setActors(site, 0, 100, 'w');
    const gw = await site.gateway();
    await until(async () => (await gw.get('/api/ready')).status === 200);
    await warm(site, gw, 100);
    site.proxy.rule({}, fault);
    await sleep(5000);
    worker.refuse = true;
    site.proxy.reset();
    const load = await new Load(gw.port, { rate: 5, path: (n) => actor(n % 100) }).for(15);
    const rate = site.reads(/^(actors|workers)\//) / load.seconds;
    const median = Math.round(load.results.map(({ took }) => took).sort((a, b) => a - b)[load.results.length >> 1]);
    t.diagnostic(`503 after a median of ${median} ms and at most ${load.slowest(503)} ms; ${rate.toFixed(1)} reads of records/s`);
    assertAll(t, 'requests', load, 503);
    assert.ok(median < 100 && load.slowest(503) < 4000 && rate < 5);
  });
}

row('deaths', '5,000 of 10,000 workers die, and requests wait for 50 of them', async (t, site) => {
  const lease = 10000;
  const [live, gone] = [(await site.server()).address, `127.0.0.1:${await freePort()}`];
  let renewing = range(10000).map((i) => `w${i}`);
  renewing.forEach((id, i) => site.records.set(`workers/${id}`, { address: i % 2 ? gone : live, lease_ms: lease, pool: i % 2 ? 'old' : 'new' }));
  site.keepRenewing(() => renewing);
  range(50).forEach((i) => site.records.set(`actors/b${i}`, { worker_id: `w${200 * i + 199}`, pool: 'new' }));
  const gw = await site.gateway({ route: 'rivet_timeout 60s;' });
  await until(async () => (await workersOf(gw, 'ready')).length === 10000, { ...patience, every: 1000 });

  renewing = renewing.filter((id, i) => i % 2 === 0);
  const died = performance.now();
  const answers = await Promise.all(range(50).map((i) => gw.get(`/gateway/b${i}/`, { timeout: 90000 })));
  const waited = Math.round(performance.now() - died);
  await until(async () => await metric(gw, 'rivet_worker_expiries_total') >= 5000, patience);
  t.diagnostic(`the requests were answered after ${waited} ms; all were declared after ${Math.round(performance.now() - died)} ms`);
  assert.ok(answers.every((res) => res.status === 200) && waited <= lease + 3000);
  assert.deepEqual([(await workersOf(gw, 'dead')).length, await metric(gw, 'rivet_worker_expiries_total')], [5000, 5000]);
});

row('sockets', 'actors that move cost no more beside 9,000 open sockets', async (t, site) => {
  const worker = await site.lab.worker('w', { record: false });
  ['w', 'w2'].forEach((id) => site.records.set(`workers/${id}`, { address: worker.address }));
  setActors(site, 0, 9000, 'w');
  const gw = await site.gateway();
  const agent = new http.Agent({ keepAlive: true });
  t.after(() => agent.destroy());

  /** The gateway's CPU for each of 100 moves, at most 20 a second. */
  async function moves() {
    const before = cpu(gw);
    for (let i = 0; i < 100; i++) {
      const [res] = await Promise.all([gw.put('/api/actors/mover', { worker_id: i % 2 ? 'w' : 'w2' }, { agent }), sleep(50)]);
      assert.equal(res.status, 200);
    }
    return Math.round((cpu(gw) - before) / 100);
  }

  const alone = await moves();
  const sockets = await inParallel(range(9000), 100, (i) => gw.websocket(actor(i)));
  await sleep(2000);
  const beside = await moves();
  t.diagnostic(`${alone} µs for each move alone, and ${beside} µs beside the sockets`);
  assert.ok(sockets.every((socket) => socket.readyState === socket.OPEN) && beside < 1.25 * alone);
});

assert.deepEqual(chosen.filter((name) => !names.includes(name)), [], `the rows are ${names.join(', ')}`);
