// Rows about finding the worker: warm, cold, and the memory that it takes.

import assert from 'node:assert/strict';
import http from 'node:http';
import { inParallel, range, request, s3Request } from '../lib/index.mjs';
import { checkRoutes, haproxy, luaNginx, metric, rivet, staticNginx, visitAll } from './contenders.mjs';
import { actorId, byId, byKey, startFleet } from './fleet.mjs';
import { DURATION, ROUNDS, cpuPerRequest, interleave, median, memory, pathFile, scaled, wrk } from './measure.mjs';
import { figure, medians, ratio } from './report.mjs';

async function compare(lab, fleet, zone, more = () => ({})) {
  const [plain, ha, lua] = [await staticNginx(lab, fleet), await haproxy(lab, fleet), await luaNginx(lab, fleet)];
  const ours = await rivet(lab, fleet, { zone });
  await visitAll(ours, fleet);
  const load = (gateway, paths = fleet.paths) => () => cpuPerRequest(gateway, paths, {
    warm: 5000 + fleet.ports.length * 10,
  });
  const contenders = { 'static nginx': load(plain), HAProxy: load(ha), Lua: load(lua), rivet: load(ours), ...await more(load, ours) };
  const misses = () => metric(ours, 'rivet_lookups_total', 'miss');
  const missedBefore = await misses();
  const samples = await interleave(contenders);
  medians(samples, 'µs');
  figure('lookups of ours that missed meanwhile', await misses() - missedBefore, '');
  for (const gateway of [ours, ha, lua]) await checkRoutes(gateway, fleet);
  return { samples, ours };
}

export async function warm(lab) {
  const fleet = await startFleet(lab, { actors: scaled(100000), workers: 8 });
  const { samples, ours } = await compare(lab, fleet, '32m', async (load, gateway) => ({
    'rivet by key': load(gateway, pathFile(lab, 'by-key', fleet.ids.map((_, i) => byKey(i)))),
    'static nginx again': load(await staticNginx(lab, fleet)),
  }));
  await checkRoutes(ours, fleet, byKey);
  ratio(samples, 'static nginx again', 'static nginx');
  ratio(samples, 'rivet', 'static nginx', { atMost: 1.05 });
  ratio(samples, 'rivet', 'HAProxy', { under: 1 });
  ratio(samples, 'rivet', 'Lua');
  ratio(samples, 'rivet by key', 'rivet', { atMost: 1.1 });
}

export async function large(lab) {
  const fleet = await startFleet(lab, { actors: scaled(1000000), workers: scaled(1000) });
  const { samples } = await compare(lab, fleet, '128m');
  ratio(samples, 'rivet', 'static nginx');
  ratio(samples, 'rivet', 'Lua');
  ratio(samples, 'rivet', 'HAProxy', { atMost: 0.8 });
}

export async function routeMemory(lab) {
  const size = 4 << 20;
  const fleet = await startFleet(lab, { actors: size / 32, workers: 8 });
  const ours = await rivet(lab, fleet, { zone: size });
  await wrk(ours.port, fleet.paths, { first: 0, count: size / 64 });
  figure('evictions, with a route for each 64 bytes of zone', await metric(ours, 'rivet_evictions_total'), '');
  await visitAll(ours, fleet);
  await checkRoutes(ours, fleet);
  figure('rivet, a full zone over the routes that it holds', size / await metric(ours, 'rivet_routes'), 'bytes', { atMost: 64 });

  const empty = memory(await haproxy(lab, { ...fleet, ids: [] }));
  figure('HAProxy, growth over an empty map', (memory(await haproxy(lab, fleet)) - empty) / fleet.ids.length, 'bytes');
  const lua = await luaNginx(lab, fleet);
  await visitAll(lua, fleet);
  figure('Lua, shared memory in use', memory(lua, 'Shmem') / fleet.ids.length, 'bytes');
}

async function milliseconds(send) {
  const start = performance.now();
  assert.equal((await send()).status, 200);
  return performance.now() - start;
}

async function coldLatency(lab, fleet) {
  const ids = fleet.ids.slice(0, scaled(1000));
  await inParallel(ids, 8, (id) => lab.actor(id, `w${fleet.ownerOf(id)}`));
  const gateway = await rivet(lab, fleet, { via: lab.s3 });
  const agent = new http.Agent({ keepAlive: true });
  const samples = { 'a read from MinIO': [], 'a cold request': [], 'a warm request': [] };
  const [reads, colds, warms] = Object.values(samples);
  for (const id of ids) {
    const read = () => s3Request(lab.s3, 'GET', `/${lab.bucket.name}/${lab.bucket.prefix}/actors/${id}`);
    await read(); // so that both timed reads find MinIO's caches alike
    for (const times of [colds, warms]) times.push(await milliseconds(() => request(gateway.port, byId(id), { agent })));
    reads.push(await milliseconds(read));
  }
  medians(samples, 'ms');
  figure('cold, less the read', median(colds) - median(reads), 'ms', { atMost: 1 });
  await gateway.stop('SIGTERM');
}

export async function cold(lab) {
  const fleet = await startFleet(lab, { actors: scaled(10000), workers: 8 });
  await coldLatency(lab, fleet);

  const gateway = await rivet(lab, fleet);
  await visitAll(gateway, fleet);
  const seconds = 2 * DURATION;
  let used = fleet.ids.length;
  const coldLoad = (most, options) => {
    const paths = pathFile(lab, 'cold', range(most * seconds).map(() => byId(actorId(used++))));
    return () => wrk(gateway.port, paths, { first: 0, seconds, ...options });
  };
  const warmP99 = async () => (await wrk(gateway.port, fleet.paths, { connections: 8, rate: 3000, seconds })).p99 / 1000;
  const rates = [];
  const beside = (load) => async () => {
    const [p99, { rate }] = await Promise.all([warmP99(), load()()]);
    rates.push(rate);
    return p99;
  };
  const paced = { connections: 16, rate: 3100 };
  const samples = await interleave({
    'warm p99 beside warm requests': beside(() => () => wrk(gateway.port, fleet.paths, { seconds, ...paced })),
    'warm p99 beside cold requests': beside(() => coldLoad(4000, paced)),
  }, Math.ceil(ROUNDS / 2));
  medians(samples, 'ms');
  figure('the lowest rate of those requests', Math.min(...rates), '/s', { atLeast: 3000 });
  const { rate, requests } = await coldLoad(50000)();
  assert.ok(requests < 50000 * seconds, 'the load ran out of cold actors');
  figure('cold requests, flat out', rate, '/s', { atLeast: 3000 });
}
