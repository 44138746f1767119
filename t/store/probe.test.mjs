// A store that ignores write conditions is found out before the first write.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createLab, range, sleep } from '../lib/index.mjs';
import { openStore } from './driver.mjs';

const probe = { key: 'probes/conditions' };

async function assertRefused(lab, store) {
  await lab.bucket.put('actors/a', 'kept');
  const writes = [store.put('actors/a', 'x'), store.put('actors/b', 'x', { create: 1 }), store.delete('actors/a')];
  for (const { result, reason } of await Promise.all(writes)) {
    assert.equal(result, 'DENIED');
    assert.match(reason, /ignores write conditions/);
  }
  assert.equal((await store.get('actors/a')).text, 'kept');
  assert.deepEqual(await lab.bucket.keys(), ['actors/a', probe.key]);
  assert.equal(store.logged(/ignores write conditions.*readonly/).length, 1);
}

describe('write conditions', { concurrency: 4 }, () => {
  for (const header of ['if-none-match', 'if-match']) {
    test(`a store that ignores ${header} is read and never written`, async (t) => {
      const lab = await createLab(t);
      const proxy = await lab.proxy();
      proxy.rule({}, ({ headers }, forward) => forward({
        headers: Object.fromEntries(Object.entries(headers).filter(([name]) => name !== header)),
      }));
      const store = await openStore(lab, { via: proxy, processes: 2 });
      await assertRefused(lab, store);

      proxy.reset();
      await store.gateway.reload();
      assert.equal((await store.put('actors/a', 'x')).result, 'DENIED');
      assert.equal(proxy.count(), 0);
    });
  }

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

  test('gateways that check at the same time all pass, and leave one object', async (t) => {
    const lab = await createLab(t);
    const stores = await Promise.all(range(4).map(() => openStore(lab, { processes: 2 })));
    const outcomes = await Promise.all(range(16).map((i) => stores[i % 4].put(`actors/${i}`, 'x')));
    assert.deepEqual([...new Set(outcomes.map(({ result }) => result))], ['OK']);
    assert.deepEqual(await lab.bucket.keys('probes/'), [probe.key]);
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
    assert.deepEqual(proxy.find(probe).map(({ status }) => status), [200, 412, 412]);
  });

  test('a fault during the check is no verdict, either way', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const store = await openStore(lab, { via: proxy });
    for (const [status, result] of [[500, 'FAILED'], [409, 'THROTTLED'], [403, 'DENIED'], [501, 'DENIED']]) {
      const rule = proxy.rule(probe, { status });
      const outcome = await store.put('actors/a', 'x', { create: 1 });
      assert.equal(outcome.result, result);
      assert.match(outcome.reason, new RegExp(`answered ${status}`));
      rule.release();
    }
    assert.equal(proxy.count({ key: 'actors/a' }), 0);

    proxy.rule({ ...probe, times: 1 }, async (seen, forward) => {
      const reply = await forward();
      await lab.bucket.delete(probe.key);
      return reply;
    });
    assert.equal((await store.put('actors/a', 'x', { create: 1 })).result, 'OK');
  });
});
