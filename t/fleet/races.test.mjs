// Writes to the store that fail in part or are answered late, and news that has yet to arrive.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { assertRefused, metrics, untilReady } from '../lib/api.mjs';
import { createLab, inParallel, range, until } from '../lib/index.mjs';
import { createCluster, ok, stateSite } from '../state/site.mjs';
import { allPages, create, ids } from './pages.mjs';

const stateOf = async (gw, worker) => (await gw.get('/_rivet/workers')).json.workers.find(({ id }) => id === worker)?.state;
const address = '127.0.0.1:9';

describe('races', { concurrency: 2 }, () => {
  test('a rebalancing fails if only its first events are lost', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const workers = range(40).map((i) => `w${i}`.padEnd(128, '-'));
    await inParallel(workers, 8, (id, i) => lab.bucket.put(`workers/${id}`, { address, lease_ms: 600000, actors: i ? 100 : 0 }));
    const gw = await lab.gateway({ ...stateSite(), via: proxy, store: 'timeout=60s' });
    await untilReady(gw);
    await until(async () => (await gw.get('/_rivet/workers')).json.workers.length === 40);
    const untilQueued = (n) => until(async () => (await metrics(gw)).rivet_events_published_total >= n);
    const batches = { method: 'PUT', key: /^batches\// };

    // Behind a batch that is held, other events leave about 3,000 bytes of the next one's MiB.
    const hold = proxy.rule(batches, { hold: 'request' });
    const others = [gw.post('/_rivet/publish/first', '1')];
    await hold.reached();
    others.push(...range(20).map(() => gw.post('/_rivet/publish/filler', `"${'x'.repeat(52180)}"`)));
    await untilQueued(21);
    const answer = gw.post('/_rivet/rebalance');
    await untilQueued(22);

    const lost = proxy.rule({ ...batches, when: ({ body }) => body.includes('"filler"') }, { status: 403 });
    hold.release();
    assert.match(String((await lost.reached()).body.subarray(-1000)), /"keep"/);
    await until(() => proxy.count({ ...batches, when: ({ body, status }) => status === 200 && body.includes('"keep"') }));
    assertRefused(await answer, 503, 'api.unavailable', /may or may not have been asked/);
    await Promise.all(others);
    lost.release();
    assert.ok(ok(await gw.post('/_rivet/rebalance')).json.moves > 0);
  });

  /** Worker "held" has a lease. Only broadcasts tell the first gateway of changes, and it has read them all. */
  async function withoutListings(t) {
    const cluster = await createCluster(t, { store: 'timeout=60s' });
    const listings = cluster.proxy.rule({ method: 'LIST', key: 'workers/' }, { status: 403 });
    ok(await cluster.gw.put('/_rivet/workers/held', { address, lease_ms: 600000 }));
    await listings.reached();
    await until(() => cluster.proxy.count({ method: 'GET', key: 'workers/held', when: ({ status }) => status === 200 }));
    return cluster;
  }

  test("a late reply to a renewal does not hide the worker's death", async (t) => {
    const { proxy, gw, other } = await withoutListings(t);
    const hold = proxy.rule({ method: 'PUT', key: 'workers/held' }, { hold: 'reply' });
    const renewal = gw.put('/_rivet/workers/held', {});
    await hold.reached();
    ok(await other.delete('/_rivet/workers/held'));
    await until(async () => await stateOf(gw, 'held') === 'dead');
    hold.release();
    ok(await renewal);
    assert.equal(await stateOf(gw, 'held'), 'dead');
  });

  test('a late reply to a renewal does not hide a death that is still being read', async (t) => {
    const { lab, proxy, gw } = await withoutListings(t);
    const write = proxy.rule({ method: 'PUT', key: 'workers/held' }, { hold: 'reply' });
    const renewal = gw.put('/_rivet/workers/held', {});
    await write.reached();
    await lab.bucket.update('workers/held', (record) => ({ ...record, state: 'dead' }));
    const read = proxy.rule({ method: 'GET', key: 'workers/held' }, { hold: 'reply' });
    const reading = gw.get('/_rivet/workers/held');
    await read.reached();
    write.release();
    ok(await renewal);
    read.release();
    assert.equal(ok(await reading).json.state, 'dead');
    assert.equal(await stateOf(gw, 'held'), 'dead');
  });

  for (const order of ['before', 'after']) {
    test(`a read that a drain overlaps does not undo it, if it is answered ${order} the drain`, async (t) => {
      const { proxy, gw } = await withoutListings(t);
      const write = proxy.rule({ method: 'PUT', key: 'workers/held' }, { hold: 'request' });
      const drain = gw.put('/_rivet/workers/held', { state: 'draining' });
      await write.reached();
      const read = proxy.rule({ method: 'GET', key: 'workers/held' }, { hold: 'reply' });
      const reading = gw.get('/_rivet/workers/held');
      await read.reached();

      // The drain's broadcast has the record read again, which would put things right.
      proxy.rule({ method: 'GET', key: 'workers/held' }, { status: 403 });
      const steps = [[read, reading], [write, drain]];
      for (const [hold, answer] of order === 'before' ? steps : steps.reverse()) {
        hold.release();
        ok(await answer);
      }
      assert.equal(await stateOf(gw, 'held'), 'draining');
    });
  }

  test("a worker's first lease holds on a gateway that has not heard of it", async (t) => {
    const { lab, proxy, gw, other } = await createCluster(t);
    await lab.actor('a1', 'w1');
    ok(await gw.get('/_rivet/workers/w1'));
    proxy.rule({ method: 'LIST', key: 'workers/' }, { status: 403 });
    proxy.rule({ method: 'GET', key: /^batches\// }, { hold: 'request' });
    ok(await other.put('/_rivet/workers/w1', { lease_ms: 600000 }));
    assertRefused(await gw.put('/_rivet/actors/a1', { worker_id: 'w2' }), 409, 'actor.owned');
  });

  test('an actor whose entry a crash has lost is erased with its tenant after a reindex', async (t) => {
    const { proxy, gw, other } = await createCluster(t);
    proxy.rule({ method: 'PUT', key: /^index\// }, { hang: true });
    const id = await create(gw, 'acme', 'room', 'k');
    await gw.stop('SIGKILL');
    assert.deepEqual(await allPages([other], 'GET', 'actors?namespace=acme'), []);
    await allPages([other], 'POST', 'reindex');
    assert.deepEqual(ids(await allPages([other], 'DELETE', 'actors?namespace=acme')), [id]);
  });
});
