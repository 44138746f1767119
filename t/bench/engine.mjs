// This module against Rivet's engine, with one app and Rivet's client, both on a local directory.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { token } from '../client/site.mjs';
import { patiently, startEngine } from '../engine/engine.mjs';
import { inParallel, range, sleep } from '../lib/index.mjs';
import { connectClient, launcher, site, untilNoted } from '../worker/cluster.mjs';
import { cpu, DURATION, GATEWAY_CORE, interleave, LOAD_CORE, median, memory, pathFile, pin, ROUNDS, scaled, wrk } from './measure.mjs';
import { figure, medians, ratio } from './report.mjs';

const app = new URL('counter-app.mjs', import.meta.url).pathname;
const CALLERS = 16;
const AWAKE = scaled(1000);

/** Each side has its `parts`, whose CPU and memory count, and the `host` of the app, whose do not. */
async function startSides(lab) {
  const engine = await startEngine(lab, app);

  const { http, ...options } = site();
  fs.mkdirSync(`${lab.dir}/store`);
  const gateway = await lab.gateway({
    ...options, http: `rivet_store file://${lab.dir}/store; ${http}`, server: `access_log off; ${options.server}`, store: false, processes: 1,
  });
  const worker = await launcher(lab, gateway, { run: [process.execPath, app] });

  const alone = ({ pid }) => ({ processes: [{ pid }] });
  return {
    module: { port: gateway.port, host: worker, parts: { gateway, launcher: alone(worker) } },
    engine: { port: engine.port, host: engine.host, parts: { engine: alone(engine) } },
  };
}

const eachSide = (sides, measure) => Object.fromEntries(Object.entries(sides).map(([name, side]) => [name, () => measure(side)]));

/** Runs `work`, which returns how many operations it did. Returns their rate, and each part's CPU for one. */
async function observe({ parts }, work) {
  const [before, start] = [Object.values(parts).map(cpu), performance.now()];
  const count = await work();
  const rate = 1000 * count / (performance.now() - start);
  return { rate, ...Object.fromEntries(Object.entries(parts).map(([name, part], i) => [name, (cpu(part) - before[i]) / count])) };
}

function report(what, { module, engine }, cpuTarget) {
  const compare = (label, unit, ours, theirs, target) => {
    const samples = { [`${what}, ${label}`]: module.map(ours), "the engine's": engine.map(theirs) };
    medians(samples, unit);
    ratio(samples, ...Object.keys(samples), target);
  };
  compare('CPU', 'µs', (one) => one.gateway + one.launcher, (one) => one.engine, cpuTarget);
  figure("the gateway's part", median(module.map((one) => one.gateway)), 'µs');
  compare('rate', '/s', (one) => one.rate, (one) => one.rate, { atLeast: 1 });
}

/** Each caller has an actor of its own, and checks every count. */
async function keepCalling(callers, action) {
  const end = performance.now() + 1000 * DURATION;
  let calls = 0;
  await Promise.all(callers.map(async (caller) => {
    for (let count = await caller[action](); performance.now() < end; calls++) assert.equal(await caller[action](), ++count);
  }));
  return calls + callers.length;
}

/** Rivet's client costs several times what an action does, so it cannot load a server fully. */
async function fullLoad(lab, sides, cpuTarget) {
  const body = `${lab.dir}/arguments`;
  fs.writeFileSync(body, '{"args":[]}');
  const load = async ({ port, ids }, options) => {
    const paths = pathFile(lab, 'actions', ids.map((id) => `/gateway/${id}/action/add?rvt-token=${token}`));
    return (await wrk(port, paths, { connections: CALLERS, body, ...options })).requests;
  };
  await interleave(eachSide(sides, (side) => load(side, { count: scaled(20000) })), 1);
  report('HTTP action by wrk', await interleave(eachSide(sides, (side) => observe(side, () => load(side)))), cpuTarget);
}

async function calls(sides, what, callersOf, action, cpuTarget) {
  const contenders = eachSide(sides, (side) => observe(side, () => keepCalling(callersOf(side), action)));
  await interleave(contenders, 2);
  report(what, await interleave(contenders), cpuTarget);
}

async function newActors(sides) {
  const each = Math.ceil(AWAKE / ROUNDS);
  report('new actor', await interleave(eachSide(sides, (side) => observe(side, async () => {
    const keys = range(each).map(() => `new${side.made++}`);
    await inParallel(keys, 4, async (key) => assert.equal(await side.counters.getOrCreate([key]).add(), 1));
    return each;
  }))));
}

async function wakes(sides) {
  const samples = await interleave(eachSide(sides, async (side) => {
    side.sleeps++;
    await Promise.all(side.handles.map(async (handle, i) => {
      await handle.sleep();
      await untilNoted(side.host, `caller${i}`, 'slept', side.sleeps);
    }));
    // The note comes before the last save and the release, of which a client sees nothing.
    await sleep(500);
    return observe(side, async () => {
      for (const handle of side.handles) assert.equal(await handle.visit(), 1);
      return CALLERS;
    });
  }));
  report('wake', samples);
}

export async function againstEngine(lab) {
  // Client, app and contender all share both cores, so that what one saves, the others can use.
  await pin(process.pid, `${GATEWAY_CORE},${LOAD_CORE}`);
  lab.defer(() => pin(process.pid, LOAD_CORE));

  const sides = await startSides(lab);
  for (const side of Object.values(sides)) {
    const counters = connectClient(lab, `http://127.0.0.1:${side.port}`).counter;
    const ids = await inParallel(range(CALLERS), 1, (i) => patiently(() => counters.getOrCreate([`caller${i}`]).resolve()));
    Object.assign(side, { counters, ids, handles: ids.map((id) => counters.getForId(id)), made: 0, sleeps: 0 });
  }

  const half = { atMost: 0.5 };
  await fullLoad(lab, sides, half);
  await calls(sides, 'HTTP action', (side) => side.handles, 'add', half);
  await calls(sides, 'immediate save', (side) => side.handles, 'addAndSave');
  await wakes(sides);
  await calls(sides, 'connect() action', (side) => (side.connections ??= side.handles.map((handle) => handle.connect())), 'add', half);
  await newActors(sides);

  const megabytes = ({ parts }) => [memory({ processes: Object.values(parts).flatMap((part) => part.processes) }) / 2 ** 20];
  const sizes = { [`memory, ${AWAKE} awake`]: megabytes(sides.module), "the engine's": megabytes(sides.engine) };
  medians(sizes, 'MiB');
  ratio(sizes, ...Object.keys(sizes), { atMost: 0.333 });
}
