// A store whose write conditions do not hold is found out before the first write.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { s3Request } from '../lib/bucket.mjs';
import { createLab, deferred, range, s3Error, sleep, until } from '../lib/index.mjs';
import { openStore } from './driver.mjs';

const probe = { key: 'probes/conditions' };
const racing = { key: 'probes/race', when: ({ headers }) => headers['if-match'] };

/** A proxy for a store that sees the conditions as `change` leaves them, or that answers as it does. */
async function storeThat(lab, change) {
  const proxy = await lab.proxy();
  proxy.rule({ method: 'PUT' }, ({ url, headers, body }) => {
    const changed = change({ 'if-match': headers['if-match'], 'if-none-match': headers['if-none-match'] });
    if (changed.status) return changed;
    return s3Request(lab.s3, 'PUT', url, { body, headers: Object.fromEntries(Object.entries(changed).filter(([, value]) => value)) });
  });
  return proxy;
}

const isQuoted = (conditions) => conditions['if-match']?.startsWith('"');

async function assertRefused(lab, store, why = 'ignores write conditions') {
  await lab.bucket.put('actors/a', 'kept');
  const writes = [store.put('actors/a', 'x'), store.put('actors/b', 'x', { create: 1 }), store.delete('actors/a')];
  for (const { result, reason } of await Promise.all(writes)) {
    assert.equal(result, 'DENIED');
    assert.match(reason, new RegExp(why));
  }
  assert.equal((await store.get('actors/a')).text, 'kept');
  assert.deepEqual(await lab.bucket.keys('actors/'), ['actors/a']);
  assert.equal(store.logged(new RegExp(`${why}.*readonly`)).length, 1);
}

describe('write conditions', { concurrency: 4 }, () => {
  for (const header of ['if-none-match', 'if-match']) {
    test(`a store that ignores ${header} is read and never written`, async (t) => {
      const lab = await createLab(t);
      const proxy = await storeThat(lab, (conditions) => ({ ...conditions, [header]: undefined }));
      const store = await openStore(lab, { via: proxy, processes: 2 });
      await assertRefused(lab, store);

      proxy.reset();
      await store.gateway.reload();
      assert.equal((await store.put('actors/a', 'x')).result, 'DENIED');
      assert.equal(proxy.count(), 0);
    });
  }

  test('a store that rejects a quoted If-Match gets it bare, from every process', async (t) => {
    const lab = await createLab(t);
    const via = await storeThat(lab, (conditions) => (isQuoted(conditions) ? s3Error(412) : conditions));
    const store = await openStore(lab, { via, processes: 2 });
    let { etag } = await store.put('actors/a', 'first');
    for (const i of range(8)) {
      if (i === 4) await store.gateway.reload();
      const written = await store.put('actors/a', `${i}`, { ifMatch: etag });
      assert.equal(written.result, 'OK');
      for (const ifMatch of [etag, '""', '"*"']) {
        assert.equal((await store.put('actors/a', 'stale', { ifMatch })).result, 'CONFLICT', ifMatch);
      }
      ({ etag } = written);
    }
    assert.deepEqual(store.logged(/rivet store/), []);
  });

  test('a store that rejects every If-Match is refused by name', async (t) => {
    const lab = await createLab(t);
    const via = await storeThat(lab, (conditions) => (conditions['if-match'] ? s3Error(412) : conditions));
    await assertRefused(lab, await openStore(lab, { via }), 'rejects a correct If-Match');
  });

  test('a store that rejects a quoted If-Match and ignores a bare one is refused', async (t) => {
    const lab = await createLab(t);
    const via = await storeThat(lab, (conditions) => (isQuoted(conditions) ? s3Error(412) : { ...conditions, 'if-match': undefined }));
    await assertRefused(lab, await openStore(lab, { via }));
  });

  test('a store that tests a condition, and writes a moment later, is refused', async (t) => {
    const lab = await createLab(t);
    const via = await lab.proxy();
    const [tested, written] = [[], []];
    via.rule(racing, async ({ key, headers, body }) => {
      const holds = (await lab.bucket.get(key)).etag === headers['if-match'];
      tested.push(holds);
      await until(() => tested.length >= 3);
      const reply = holds ? { status: 200, headers: { etag: await lab.bucket.put(key, body) } } : s3Error(412);
      written.push(reply);
      await until(() => written.length >= 3);
      return reply;
    });
    await assertRefused(lab, await openStore(lab, { via }), 'ignores write conditions when writes race');
  });

  test('writes do not wait for the losers of a race, and stop if one of those wins after all', async (t) => {
    const lab = await createLab(t);
    const via = await lab.proxy();
    const late = deferred();
    const losers = via.rule({ ...racing, skip: 1 }, () => late.promise);
    const store = await openStore(lab, { via, store: 'timeout=60s' });
    assert.equal((await store.put('actors/a', 'x')).result, 'OK');
    assert.deepEqual(losers.hits.map(({ status }) => status), [undefined, undefined]);

    late.resolve({ status: 200, headers: { etag: '"another"' } });
    await until(async () => /when writes race/.test((await store.put('actors/a', 'x')).reason));
  });

  test("an ETag that another gateway's check changes, as under SSE-KMS, is no verdict", async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    let rewrites = 0;
    proxy.rule({ ...probe, method: 'GET', times: 3 }, async (seen, forward) => {
      const reply = await forward();
      await lab.bucket.put(probe.key, `${++rewrites}`);
      return reply;
    });
    assert.equal((await (await openStore(lab, { via: proxy })).put('actors/a', 'x')).result, 'OK');
    assert.equal(rewrites, 3);
  });

  test('a store that allows a key one write a second passes, and nothing is logged', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const tooSoon = ({ time }) => proxy.find({ ...probe, method: 'PUT' }).some((seen) => seen.status === 200 && time - seen.time < 1000);
    proxy.rule({ ...probe, method: 'PUT', when: tooSoon }, { status: 429 });
    const store = await openStore(lab, { via: proxy });
    assert.equal((await store.put('actors/a', 'x')).result, 'OK');
    assert.deepEqual(store.logged(/rivet store/), []);
  });

  test('writes of the check that go through are not logged as a recovery', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const store = await openStore(lab, { via: proxy });
    proxy.rule(probe, { status: 403 });
    await store.put('actors/a', 'x');
    proxy.rule(probe, () => sleep(700, { status: 200, headers: { etag: '"e"' } }));
    assert.match((await store.put('actors/a', 'x')).reason, /ignores write conditions/);
    assert.deepEqual(store.logged(/is back/), []);
  });

  test('Garage is refused', { skip: !process.env.RIVET_S3 && 'run by make test-stores' }, async (t) => {
    const lab = await createLab(t, { s3: 'garage' });
    await assertRefused(lab, await openStore(lab));
  });

  test('gateways that check at the same time all pass, and leave two objects', async (t) => {
    const lab = await createLab(t);
    const stores = await Promise.all(range(4).map(() => openStore(lab, { processes: 2 })));
    const outcomes = await Promise.all(range(16).map((i) => stores[i % 4].put(`actors/${i}`, 'x')));
    assert.deepEqual([...new Set(outcomes.map(({ result }) => result))], ['OK']);
    assert.deepEqual(await lab.bucket.keys('probes/'), [probe.key, 'probes/race']);
  });

  test('reads make no check, and one check serves every process, through reloads', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const store = await openStore(lab, { via: proxy, processes: 2 });
    await store.get('actors/a');
    assert.equal(proxy.count(probe), 0);
    await store.put('actors/a', 'x');
    await store.gateway.reload();
    for (const i of range(8)) await store.put('actors/a', `${i}`);
    assert.deepEqual(
      proxy.find(probe).map(({ method, status }) => `${method} ${status}`),
      ['PUT 200', 'PUT 412', 'PUT 412', 'GET 200', 'PUT 200'],
    );
  });

  test('a fault during the check is no verdict, either way', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const store = await openStore(lab, { via: proxy });
    for (const [status, result] of [[500, 'FAILED'], [409, 'THROTTLED'], [503, 'THROTTLED'], [403, 'DENIED'], [501, 'DENIED']]) {
      const rule = proxy.rule(probe, { status });
      const outcome = await store.put('actors/a', 'x', { create: 1 });
      assert.equal(outcome.result, result);
      assert.match(outcome.reason, new RegExp(`answered ${status}`));
      rule.release();
    }
    assert.equal(proxy.count({ key: 'actors/a' }), 0);
    assert.match(store.gateway.log, /fails for writes: the store answered (409|503)/);

    proxy.rule({ ...probe, times: 1 }, async (seen, forward) => {
      const reply = await forward();
      await lab.bucket.delete(probe.key);
      return reply;
    });
    assert.equal((await store.put('actors/a', 'x', { create: 1 })).result, 'OK');
  });
});
