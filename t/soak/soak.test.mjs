// make soak [MINUTES=10]

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { createLab, isAlive, random, range, sleep, until } from '../lib/index.mjs';
import { Cluster } from './cluster.mjs';

const length = Number(process.env.MINUTES || 10) * 60000;
const rng = random(2);

async function withFault(cluster, name, cause) {
  cluster.faults++;
  cluster.faulty = true;
  await cause();
  await sleep(2000);
  cluster.faulty = false;
  cluster.count(name);
}

async function outage(begin, end) {
  const rule = await begin();
  await sleep(1000 + rng.int(4000));
  await end(rule);
}

function disturbances(cluster) {
  const { rough, proxy } = cluster;
  const reload = async () => {
    await rough.reload();
    cluster.count('reloads');
  };
  const recoveries = () => rough.log.split('died while it held').length;
  return [
    reload,
    () => withFault(cluster, 'kills', () => rough.kill(rng.pick(rough.pids))),
    () => cluster.flood(),
    () => withFault(cluster, 'outages', () => outage(() => proxy.down(), () => proxy.up())),
    () => withFault(cluster, 'kills with a lock held', async () => {
      const before = recoveries();
      await rough.kill(rng.pick(rough.pids), 'SIGURG');
      await until(() => recoveries() > before, { timeout: 60000, what: 'another process to recover the lock' });
    }),
    reload,
    () => cluster.crowd(),
    () => cluster.purgeEverything(),
    () => withFault(cluster, 'hangs', () => outage(() => proxy.hang(), (rule) => rule.release())),
    () => withFault(cluster, 'spells of random faults', () => outage(
      () => proxy.chaos({ seed: rng.int(1e6), rate: 0.2 }),
      (rule) => rule.release(),
    )),
  ];
}

async function upgrade(cluster) {
  const { master } = cluster.rough;
  await cluster.rough.upgrade();
  await until(() => !isAlive(master), { timeout: 60000 });
  cluster.count('binary upgrades');
}

function footprint(pids) {
  const total = (of) => pids.reduce((sum, pid) => sum + of(pid), 0);
  return {
    kilobytes: total((pid) => Number(/^RssAnon:\s+(\d+)/m.exec(fs.readFileSync(`/proc/${pid}/status`, 'latin1'))[1])),
    descriptors: total((pid) => fs.readdirSync(`/proc/${pid}/fd`).length),
  };
}

/** Compares the least of the second quarter with the least of the last: a leak raises the floor. */
function assertFlat(t, name, samples) {
  const floor = (quarter, member) => Math.min(...samples
    .slice(samples.length * quarter / 4, samples.length * (quarter + 1) / 4).map((sample) => sample[member]));
  for (const [member, slack] of Object.entries({ kilobytes: 1024, descriptors: 16 })) {
    const [early, late] = [floor(1, member), floor(3, member)];
    t.diagnostic(`${name}: ${early} ${member} in the second quarter, ${late} in the last`);
    assert.ok(late <= early + slack, `${name} grew from ${early} to ${late} ${member}`);
  }
}

test('under load and faults nothing crashes, strays, gets lost or leaks', async (t) => {
  const cluster = await new Cluster().start(await createLab(t));
  const { steady, rough } = cluster;
  // nginx's own word for a cache entry that a killed process was using. The steady gateway must not say it.
  rough.allow(/ignore long locked inactive cache entry/);
  const steadyPids = steady.pids;
  const samples = { 'the steady gateway': [], 'the reloaded master': [] };
  const steps = disturbances(cluster);
  const end = performance.now() + length;
  let step = -1;

  const loops = [
    ...range(6).map((caller) => () => cluster.callActor(caller)),
    ...['callUnknownActor', 'useSocket', 'moveActor', 'readPage', 'readPage', 'purgePage', 'publish']
      .map((name) => () => cluster[name]()),
    ...cluster.gateways.map((gateway) => () => cluster.subscribe(gateway)),
    async () => {
      await sleep(2000);
      await (step++ < 0 ? upgrade(cluster) : steps[(step - 1) % steps.length]());
    },
    async () => {
      await sleep(500);
      cluster.forget();
      cluster.running &&= performance.now() < end;
      samples['the steady gateway'].push(footprint([steady.master, ...steadyPids]));
      if (step > 0) samples['the reloaded master'].push(footprint([rough.master]));
    },
  ];
  const outcomes = await Promise.allSettled(loops.map(async (loop) => {
    try {
      while (cluster.running) await loop();
    } finally {
      cluster.running = false;
    }
  }));

  t.diagnostic(Object.entries(cluster.counts).map(([what, n]) => `${n} ${what}`).join(', '));
  outcomes.forEach(({ reason }) => assert.ifError(reason));
  assert.ok(step >= steps.length, 'the run was too short for every fault');
  assert.equal(cluster.counts['RAN TWICE'], undefined);
  assert.ok(cluster.counts['events heard'] > cluster.counts['events acknowledged']);
  assert.equal((await steady.get('/api/status')).json.gaps, cluster.gapsAtStart, 'the steady gateway missed something');
  await until(() => rough.oldPids.length === 0, { what: 'old processes to exit' });
  Object.entries(samples).forEach(([name, all]) => assertFlat(t, name, all));
});
