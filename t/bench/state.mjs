// Saved state and alarms, through the control API.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { untilReady } from '../lib/api.mjs';
import { inParallel, range, until } from '../lib/index.mjs';
import { createCluster, directorySite, entryKey, frame, listenAs, moveTo, ok, save, stateSite, takeOver } from '../state/site.mjs';
import { atTenfold, cpuPer, percentile, scaled } from './measure.mjs';
import { figure, growth } from './report.mjs';

const stores = {
  directory(lab) {
    const dir = `${lab.dir}/store`;
    for (const folder of ['actors', 'alarms', 'state/heads']) fs.mkdirSync(`${dir}/${folder}`, { recursive: true });
    return { site: directorySite(dir), put: (key, body) => fs.writeFileSync(`${dir}/${key}`, body), remove: (key) => fs.rmSync(`${dir}/${key}`) };
  },
  S3: (lab) => ({ site: stateSite(), put: (key, body) => lab.bucket.put(key, body), remove: (key) => lab.bucket.delete(key) }),
};

/** For each store, gives `measure` a gateway that knows worker w1, and ways to change objects behind its back. */
async function onEachStore(lab, measure) {
  for (const [name, open] of Object.entries(stores)) {
    const { site, ...objects } = open(lab);
    const gateway = await lab.gateway({ ...site, server: `keepalive_requests 1000000; access_log off; ${site.server}`, processes: 1 });
    await untilReady(gateway);
    ok(await gateway.put('/_rivet/workers/w1', { address: '127.0.0.1:1' }));
    await measure({ name, gateway, ...objects });
    await gateway.stop();
  }
}

export const saves = (lab) => onEachStore(lab, async ({ name, gateway, put }) => {
  const agent = new http.Agent({ keepAlive: true });
  lab.defer(() => agent.destroy());
  const api = { put: (path, body) => gateway.put(path, body, { agent }) };
  let made = 0;

  /** Returns the milliseconds for each save. */
  async function keepSaving(count, kilobytes) {
    const actors = await inParallel(range(count).map(() => `a${made++}`), 16, async (id) => {
      await put(`actors/${id}`, JSON.stringify({ worker_id: 'w1', generation: 1, create_id: 'c' }));
      return { id, held: await takeOver(gateway, id, 'w1', 1) };
    });
    const [data, rounds, start] = [Buffer.alloc(kilobytes << 10), Math.ceil(scaled(4000) / count), performance.now()];
    const cost = await cpuPer(gateway, async () => {
      await Promise.all(actors.map(async (actor) => {
        for (let i = 0; i < rounds; i++) actor.held = await save(api, actor.id, actor.held, data);
      }));
      return rounds * count;
    });
    const each = (performance.now() - start) / (rounds * count);
    figure(`${name}: ${count} actors, ${kilobytes} KiB: saves`, 1000 / each, '/s');
    figure(`${name}: ${count} actors, ${kilobytes} KiB: gateway CPU`, cost, 'µs');
    return each;
  }

  const byActors = await atTenfold(16, (count) => keepSaving(count, 4));
  growth(`${name}: per save, by actors`, byActors, 'ms');
  growth(`${name}: per KiB, by size`, { 4: byActors[16] / 4, 40: await keepSaving(16, 40) / 40 }, 'ms');
});

export const alarms = (lab) => onEachStore(lab, async (store) => {
  const stream = await listenAs(store.gateway, 'w1');
  growth(`${store.name}: per alarm`, await atTenfold(scaled(1000), (count) => fireAlarms(store, stream, count)), 'ms');
});

/**
 * Returns the milliseconds for each alarm until the last has fired. The sleeping actors are written straight to the
 * store: through the API, that would take most of the row's time.
 */
async function fireAlarms({ name, gateway, put, remove }, stream, count) {
  const actors = range(count).map((i) => `a${count}.${i}`);
  const start = Date.now();
  await inParallel(actors, 16, (actor) => put(`actors/${actor}`, JSON.stringify({ worker_id: null, generation: 2 })));

  // Twice as many writes are to come.
  const second = Date.now() + Math.ceil(2.5 * (Date.now() - start)) + 3000;
  await inParallel(actors, 16, async (actor, i) => {
    const alarm = second + i % 1000;
    await put(`state/heads/${actor}`, frame({ format: 1, generation: 1, version: 1, born: 0, alarm_version: 1, alarm }));
    await put(entryKey(alarm, 1, actor), '');
  });
  ok(await gateway.post('/_rivet/publish/alarm.set', { alarm: second }));
  assert.ok(Date.now() < second, 'the alarms were not all set in time');

  const late = new Map();
  let last;
  await until(() => {
    for (last of stream.notices().filter(({ alarm }) => alarm >= second)) late.set(last.actor, late.get(last.actor) ?? Date.now() - last.alarm);
    stream.events.length = 0;
    return late.size === actors.length;
  }, { timeout: second - Date.now() + 300000, every: 20 });
  assert.equal((await takeOver(gateway, last.actor, 'w1', last.generation)).alarm, last.alarm);
  figure(`${name}, ${count}: alarms that fired`, late.size, '', { atLeast: count });
  figure(`${name}, ${count}: the first, after its time`, Math.min(...late.values()), 'ms', { atMost: 2000 });
  figure(`${name}, ${count}: the last, after its time`, percentile(late.values(), 100), 'ms');
  const took = Date.now() - second;

  // No worker clears them, so they would be tried again.
  await inParallel(actors, 16, (actor, i) => remove(entryKey(second + i % 1000, 1, actor)));
  return took / count;
}

export async function alarmDelay(parent) {
  const { lab, gw, other } = await createCluster();
  parent.defer(() => lab.close());
  ok(await gw.delete('/_rivet/workers/w2'));
  const stream = await listenAs(other, 'w1');
  const heard = (actor) => until(() => stream.notices().some((notice) => notice.actor === actor) && Date.now(), { every: 2 });

  async function asleep(actor, via, meanwhile) {
    const alarm = Date.now() + 1500;
    await save(via, actor, await moveTo(via, actor, 'w1'), '', { alarm });
    ok(await via.put(`/_rivet/actors/${actor}`, { worker_id: null }));
    await meanwhile?.();
    return await heard(actor) - alarm;
  }

  figure('a sleeping actor', await asleep('a1', other), 'ms', { atMost: 2000 });

  const [lease, renewed] = [2000, Date.now()];
  ok(await gw.put('/_rivet/workers/doomed', { address: '127.0.0.1:1', lease_ms: lease }));
  await save(gw, 'a2', await moveTo(gw, 'a2', 'doomed'), '', { alarm: renewed });
  figure('a dead worker, from the end of its lease', await heard('a2') - renewed - lease, 'ms', { atMost: 3000 });

  figure('the gateway that delivered until now is killed', await asleep('a3', gw, () => gw.stop('SIGKILL')), 'ms', { atMost: 2000 });
}
