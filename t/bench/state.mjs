// Saved state and alarms, through the control API.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { untilReady } from '../lib/api.mjs';
import { inParallel, range, until } from '../lib/index.mjs';
import { createCluster, directorySite, listenAs, moveTo, ok, save, stateSite, takeOver } from '../state/site.mjs';
import { cpuPer, percentile, scaled } from './measure.mjs';
import { figure } from './report.mjs';

const stores = {
  directory(lab) {
    const dir = `${lab.dir}/store`;
    fs.mkdirSync(`${dir}/actors`, { recursive: true });
    return { site: directorySite(dir), record: (id, json) => fs.writeFileSync(`${dir}/actors/${id}`, JSON.stringify(json)) };
  },
  S3: (lab) => ({ site: stateSite(), record: (id, json) => lab.bucket.put(`actors/${id}`, json) }),
};

/** For each store, gives `measure` a gateway, calls on kept connections, and `count` actors that w1 has taken over. */
async function onEachStore(lab, count, measure) {
  const agent = new http.Agent({ keepAlive: true });
  lab.defer(() => agent.destroy());
  for (const [name, open] of Object.entries(stores)) {
    const { site, record } = open(lab);
    const gateway = await lab.gateway({ ...site, server: `keepalive_requests 1000000; access_log off; ${site.server}`, processes: 1 });
    const api = { post: (path) => gateway.post(path, '', { agent }), put: (path, body) => gateway.put(path, body, { agent }) };
    await untilReady(gateway);
    ok(await gateway.put('/_rivet/workers/w1', { address: '127.0.0.1:1' }));
    const actors = await inParallel(range(count), 16, async (i) => {
      await record(`a${i}`, { worker_id: 'w1', generation: 1, create_id: 'c' });
      return { id: `a${i}`, held: await takeOver(api, `a${i}`, 'w1', 1) };
    });
    await measure({ name, gateway, api, actors, record });
    await gateway.stop();
  }
}

export const saves = (lab) => onEachStore(lab, 16, async ({ name, gateway, api, actors }) => {
  const [data, rounds, start] = [Buffer.alloc(4096), scaled(250), performance.now()];
  const cost = await cpuPer(gateway, async () => {
    await Promise.all(actors.map(async (actor) => {
      for (let i = 0; i < rounds; i++) actor.held = await save(api, actor.id, actor.held, data);
    }));
    return rounds * actors.length;
  });
  figure(`${name}: saves`, rounds * actors.length / (performance.now() - start) * 1000, '/s');
  figure(`${name}: gateway CPU per save`, cost, 'µs');
});

export const alarms = (lab) => onEachStore(lab, scaled(10000), async ({ name, gateway, api, actors, record }) => {
  const stream = await listenAs(gateway, 'w1');
  const start = Date.now();
  const sample = actors.slice(0, actors.length / 20);
  await inParallel(sample, 16, async (actor) => {
    actor.held = await save(api, actor.id, actor.held, '', { alarm: start + 1e7 });
  });
  // Far enough ahead for all of them to be set.
  const second = Date.now() + 40 * (Date.now() - start) + 2000;
  await inParallel(actors, 16, async ({ id, held }, i) => {
    await save(api, id, held, '', { alarm: second + i % 1000 });
    await record(id, { worker_id: null, generation: 2, create_id: 'c' });
  });
  assert.ok(Date.now() < second, 'the alarms were not all set in time');

  const late = new Map();
  const due = [];
  await until(() => {
    for (const notice of stream.notices()) {
      if (!late.has(notice.actor)) due.push(notice);
      late.set(notice.actor, late.get(notice.actor) ?? Date.now() - notice.alarm);
    }
    stream.events.length = 0;
    return late.size === actors.length;
  }, { timeout: second - Date.now() + 300000, every: 20 });
  await inParallel(due, 16, async ({ actor, generation, alarm }) => {
    const held = await takeOver(api, actor, 'w1', generation);
    assert.equal(held.alarm, alarm);
    await save(api, actor, held, '');
  });
  figure(`${name}: alarms that fired`, late.size, '', { atLeast: actors.length });
  figure(`${name}: the first, after its time`, Math.min(...late.values()), 'ms', { atMost: 2000 });
  figure(`${name}: the last, after its time`, percentile(late.values(), 100), 'ms');
});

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
