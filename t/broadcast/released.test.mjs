// RIVET_RELEASED=PATH names the module of an earlier release.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Node } from './node.mjs';
import { Peer } from './peer.mjs';
import { createLab, range, until } from '../lib/index.mjs';

const module = process.env.RIVET_RELEASED;

test('a released gateway works in one cluster with new ones, and sweeps their logs', { skip: !module }, async (t) => {
  const lab = await createLab(t);
  const old = await Node.start(lab, { module, timing: 'retain=4s' });
  const [plain, a, b] = [await Node.start(lab), await Peer.start(lab, 'a'), await Peer.start(lab, 'b', { timing: 'retain=4s' })];
  const nodes = [old, plain, a, b];
  for (const n of range(12)) {
    await nodes[n % 4].publish(n);
    for (const node of nodes) await node.hears(range(n + 1));
  }

  await until(async () => (await lab.bucket.json(`heads/${a.log}`)).retired, { every: 200 });
  await until(() => a.proxy.count({ method: 'PUT', key: /^heads\/a/, when: ({ key }) => key !== `heads/${a.log}` }), { timeout: 45000 });
  await a.joined();
  await until(async () => await b.position(a.log) > 0);
  const { json } = await b.gateway.post('/publish/test?wait', '12');
  assert.deepEqual([json.applied, json.unconfirmed], [[{ node: 'a', url: a.url }], []]);
  for (const node of nodes) await node.hears(range(13));
  assert.equal(old.logged(/\[(warn|error)\]/), 0);
});
