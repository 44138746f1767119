// Which gateways watch leases, what that costs, and what happens when they fail.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createLab, range, sleep, until } from '../lib/index.mjs';
import { broadcast, metric, routedGateway } from './site.mjs';

const LEASE = 4000;
const listing = { method: 'LIST', key: 'workers/' };
const turnWrite = { method: 'PUT', key: /^workers\/~turn/ };
const turnsOf = ({ proxy }) => proxy.find(turnWrite).filter((seen) => seen.status === 200);

/** Renews until it is stopped; that returns when the last renewal was sent. */
function keepRenewing(lab, renew) {
  let running = true;
  let sent, renewal;
  const done = (async () => {
    for (let n = 0; running; n++) {
      sent = performance.now();
      await (renewal = renew(n));
      await sleep(500);
    }
  })();
  const stop = async () => {
    running = false;
    await renewal;
    return sent;
  };
  lab.defer(() => Promise.all([stop(), done]));
  return stop;
}

/** Gateways, each behind its own proxy; then two workers with leases. The actor a1 is on w1. */
async function cluster(t, options, { byApi } = {}) {
  const lab = await createLab(t);
  const [w1] = await Promise.all([lab.worker('w1'), lab.worker('w2')]);
  await lab.actor('a1', w1, { generation: 1 });
  const nodes = await Promise.all(options.map(async (each) => {
    const proxy = await lab.proxy();
    return { proxy, gw: await routedGateway(lab, { via: proxy, processes: 1, ...each }) };
  }));
  const change = (id, members) => lab.bucket.update(`workers/${id}`, (record) => ({ ...record, ...members }));
  const [stop] = await Promise.all(['w1', 'w2'].map(async (id) => {
    await change(id, { lease_ms: LEASE, renewal: 1000 });
    return keepRenewing(lab, byApi
      ? (n) => nodes[n % nodes.length].gw.put(`/api/workers/${id}`, {})
      : (n) => change(id, { renewal: 1001 + n }));
  }));
  await broadcast(lab, nodes.map(({ gw }) => gw), 'pool.update', { workers: ['w1', 'w2'] });
  await until(() => nodes.filter((node) => turnsOf(node).length).length === 2, { what: 'two gateways to take turns' });
  const watchers = nodes.filter((node) => turnsOf(node).length);
  const others = nodes.filter((node) => !watchers.includes(node));
  await until(() => others.some(({ proxy }) => performance.now() - proxy.find(listing).at(-1).time > 2500),
    { what: 'a gateway to stand by' });
  return { lab, w1, stop, nodes, watchers, others };
}

const three = [{}, {}, {}];
const stateAt = async ({ gw }, id) => (await gw.get('/api/status')).json.workers.find((w) => w.id === id).state;

/**
 * Ends w1's renewals just after the first watcher has listed, so that the second is the next to look.
 * With no request for its actors, `node` must learn of its death in time.
 */
async function assertDeclared(t, { lab, stop, watchers: [{ proxy }] }, node, fail = () => {}) {
  await proxy.rule({ ...listing, times: 1 }, {}).reached();
  const renewed = await stop();
  await fail();
  await until(async () => await stateAt(node, 'w1') === 'dead', { every: 50, what: 'w1 to be dead' });
  const took = Math.round(performance.now() - renewed);
  t.diagnostic(`known to be dead ${took - LEASE} ms after its lease`);
  assert.ok(took > LEASE && took <= LEASE + 3000, `it took ${took} ms`);
  assert.equal((await lab.bucket.json('workers/w2')).state, undefined);
}

function signalAll({ gw }, signal) {
  gw.pids.forEach((pid) => process.kill(pid, signal));
}

const failures = {
  'dies': ({ gw }) => gw.stop('SIGKILL'),
  'freezes': (node, lab) => {
    signalAll(node, 'SIGSTOP');
    lab.defer(() => signalAll(node, 'SIGCONT'));
  },
  'reloads': ({ gw }) => gw.reload(),
  'is cut off from the store': ({ proxy }) => proxy.rule({}, { drop: true }),
  'may no longer write': ({ proxy }) => proxy.rule({ method: 'PUT' }, { status: 403 }),
};

describe('leases in a cluster', { concurrency: 3 }, () => {
  test('when both watchers are gone, one failed request is enough, and others take their turns', async (t) => {
    const { lab, w1, stop, watchers, others } = await cluster(t, range(5).map(() => ({ route: 'rivet_timeout 500ms;' })));
    await Promise.all([stop(), w1.down(), ...watchers.map(failures.dies)]);
    const sent = performance.now();
    assert.equal((await others[0].gw.get('/gateway/a1/')).status, 503);
    await until(async () => await stateAt(others[0], 'w1') === 'dead', { every: 50, what: 'w1 to be dead' });
    const waited = performance.now() - sent;
    assert.ok(waited > LEASE && waited <= LEASE + 3000, `it took ${waited} ms`);

    await until(() => others.filter((node) => turnsOf(node).length).length === 2, { timeout: 45000, every: 200 });
    assert.equal((await lab.bucket.json('workers/w2')).state, undefined);
  });

  test('five gateways that pass on renewals list once a second between them, and keep their turns', async (t) => {
    const { nodes, watchers, others } = await cluster(t, range(5).map(() => ({})), { byApi: true });
    await sleep(2000);
    nodes.forEach(({ proxy }) => proxy.reset());
    const start = performance.now();
    await sleep(38000);
    const rounds = (performance.now() - start) / 2000;
    const counts = (some, match) => some.map(({ proxy }) => proxy.count(match));
    t.diagnostic(`listings in 38 s: ${counts(watchers, listing)} and ${counts(others, listing)}`);
    counts(watchers, listing).forEach((n) => assert.ok(Math.abs(n - rounds) <= 1.5, `a watcher listed ${n} times`));
    counts(others, listing).forEach((n) => assert.ok(n >= 1 && n <= 2, `another listed ${n} times`));
    assert.deepEqual([counts(watchers, turnWrite), counts(others, turnWrite)], [[1, 1], [0, 0, 0]]);
    counts(nodes, { method: 'PUT', key: 'workers/w1' }).forEach((n) => assert.ok(n >= 5, 'each passes on renewals'));
    assert.deepEqual(counts(nodes, { key: 'workers/~probe' }), [0, 0, 0, 0, 0]);

    const [even, odd] = watchers.map(({ proxy }) => proxy.find(listing).map(({ time }) => time));
    const apart = even.map((time) => Math.min(...odd.map((other) => Math.abs(other - time)))).sort((a, b) => a - b);
    assert.ok(apart[apart.length >> 1] > 700, 'they alternate');
  });

  test('a gateway that stands by hears of a death, and a read-only one takes no turn', async (t) => {
    const all = await cluster(t, [{ store: 'readonly' }, ...three]);
    assert.equal(all.nodes[0].proxy.count({ method: 'PUT' }), 0);
    await assertDeclared(t, all, all.others[0]);
    await until(async () => await stateAt(all.others[1], 'w1') === 'dead');
    assert.equal(await metric(all.others[1].gw, 'rivet_worker_expiries_total'), 0);
  });

  for (const [name, fail] of Object.entries(failures)) {
    test(`a worker is declared dead in time although a watcher ${name} with it`, async (t) => {
      const all = await cluster(t, three);
      await assertDeclared(t, all, all.others[0], () => fail(all.watchers[0], all.lab));
    });
  }

  test('a store that refuses renewals for longer than the lease kills no healthy worker', async (t) => {
    const { lab, nodes, watchers } = await cluster(t, three, { byApi: true });
    const rules = nodes.map(({ proxy }) => proxy.rule({ method: 'PUT', key: /^workers\// }, { status: 500 }));
    await until(() => watchers.every(({ proxy }) => proxy.count({ key: 'workers/~probe' }) >= 6));
    rules.forEach((rule) => rule.release());
    const listings = () => watchers.map(({ proxy }) => proxy.count(listing));
    const before = listings();
    await until(() => listings().every((n, i) => n >= before[i] + 4));
    const records = await Promise.all(['w1', 'w2'].map((id) => lab.bucket.json(`workers/${id}`)));
    assert.deepEqual(records.map(({ state }) => state), [undefined, undefined]);
  });

  test('a worker is declared dead in time although both watchers reload', async (t) => {
    const all = await cluster(t, three);
    await assertDeclared(t, all, all.others[0], () => Promise.all(all.watchers.map(failures.reloads)));
  });

  test('a gateway of an earlier release ignores the turns', { skip: !process.env.RIVET_RELEASED }, async (t) => {
    const all = await cluster(t, three);
    const gw = await all.lab.gateway({
      module: process.env.RIVET_RELEASED, server: 'location /api/ { rivet_api; rivet_tokens off; }',
    });
    await until(async () => (await gw.get('/api/status')).json.workers.length === 2);
    await assertDeclared(t, all, all.others[0], () => Promise.all(all.watchers.map(failures.dies)));
    assert.doesNotMatch(gw.log, /~turn/);
  });
});
