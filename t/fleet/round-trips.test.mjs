// What moving an actor and renewing a lease ask of the store.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRefused } from '../lib/api.mjs';
import { range, until } from '../lib/index.mjs';
import { createCluster, ok } from '../state/site.mjs';

const leased = { address: '127.0.0.1:9', lease_ms: 600000 };
const renew = (gw, body = {}) => gw.put('/_rivet/workers/held', body);

/** Worker "held" has a lease, and neither gateway has a record left to read. */
async function setUp(t) {
  const cluster = await createCluster(t, { processes: 3 });
  const { gw, other, proxy } = cluster;
  ok(await renew(gw, { ...leased, zone: 'kept' }));
  await until(async () => (await other.get('/_rivet/status')).json.workers.length === 3);
  await until(async () => {
    proxy.reset();
    for (const worker of ['w1', 'w2', 'held']) ok(await gw.put('/_rivet/actors/trial?force', { worker_id: worker }));
    return proxy.count({ method: 'GET', key: /^workers\// }) === 0;
  });
  return cluster;
}

test('a handover, or a forced move or sleep, is a read, a write, a batch and a head', async (t) => {
  const { lab, proxy, gw } = await setUp(t);
  const polling = { method: 'GET', key: /^(heads|batches)\// };
  proxy.rule(polling, { hold: 'request' });
  for (const [owner, query, next] of [
    ['w1', '?from=w1', 'w2'], ['w1', '?force', null], ['held', '?from=held', 'w1'], ['held', '?from=held', null], ['held', '?force', 'w2'], [null, '', 'held'],
  ]) {
    await lab.actor('a1', owner);
    proxy.reset();
    assert.equal(ok(await gw.put(`/_rivet/actors/a1${query}`, { worker_id: next })).json.pool, 'default');
    // The hint is written beside the batch, and polling is held, so it is not waited for.
    // A turn at watching the lease may be taken at any time.
    const asked = proxy.find({ method: ['GET', 'PUT'], when: (seen) => !/^hint$|probe|~turn/.test(seen.key) && !proxy.find(polling).includes(seen) });
    assert.deepEqual(asked.map(({ method, key }) => `${method} ${key.split('/')[0]}`), ['GET actors', 'PUT actors', 'PUT batches', 'PUT heads']);
  }
});

test('a renewal is one write, in any process and after a reload', async (t) => {
  const { lab, proxy, gw } = await setUp(t);
  ok(await renew(gw));
  proxy.reset();
  for (const i of range(20)) {
    if (i === 10) await gw.reload();
    assert.equal(ok(await renew(gw)).json.renewal, i + 3);
  }
  assert.equal(proxy.count({ method: 'PUT', key: 'workers/held' }), 20);
  // A listing that a renewal overtakes has the record read.
  assert.ok(proxy.count({ method: 'GET', key: 'workers/held' }) <= 4);
  assert.deepEqual(await lab.bucket.json('workers/held'), { ...leased, zone: 'kept', renewal: 22 });
});

test('a renewal that guesses wrong still changes the record, and never revives a worker', async (t) => {
  const { lab, proxy, gw, other } = await setUp(t);
  proxy.rule({ method: 'LIST', key: 'workers/' }, { hold: 'request' });
  const { renewal } = ok(await renew(gw)).json;
  ok(await renew(other));
  assert.equal(ok(await renew(gw)).json.renewal, renewal + 2);
  assert.equal(proxy.count({ key: 'workers/held', when: ({ status }) => status === 412 }), 1);

  await lab.bucket.update('workers/held', (record) => ({ ...record, state: 'dead' }));
  assertRefused(await renew(gw), 409, 'worker.dead');
  await lab.bucket.delete('workers/held');
  assertRefused(await renew(gw), 409, 'worker.dead');
  assert.equal(await lab.bucket.json('workers/held'), null);
});
