import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { untilReady } from '../lib/api.mjs';
import { inParallel, range, until } from '../lib/index.mjs';
import { createCluster, entryKey, listenAs, moveTo, ok, save, stateSite, takeOver } from './site.mjs';

const sleepOn = async (gw, actor) => ok(await gw.put(`/_rivet/actors/${actor}?force`, { worker_id: null }));
const nextNotice = async (stream) => JSON.parse((await stream.next()).data);
const untilNoEntries = (lab) => until(async () => (await lab.bucket.keys('alarms/')).length === 0, { every: 50 });

/** A cluster in which only w1 can be given actors. */
async function setUp(t, options) {
  const cluster = await createCluster(t, options);
  ok(await cluster.gw.delete('/_rivet/workers/w2'));
  return cluster;
}

describe('an alarm', { concurrency: 3 }, () => {
  test('wakes a sleeping actor, not early, also if the gateway that took it dies at once, and again until it is cleared', async (t) => {
    const { lab, proxy, gw, other } = await setUp(t);
    const stream = await listenAs(other, 'w1');
    const first = await moveTo(gw, 'a1', 'w1');
    proxy.rule({ method: 'PUT', key: /^batches\// }, { delay: 300 });
    const alarm = Date.now() + 4000;
    await save(gw, 'a1', first, 'data', { alarm });
    await gw.stop('SIGKILL');
    await sleepOn(other, 'a1');

    assert.deepEqual(await nextNotice(stream), { actor: 'a1', generation: 3, alarm, gateway: 'b' });
    assert.ok(Date.now() >= alarm);
    const held = await takeOver(other, 'a1', 'w1', 3);
    assert.equal(held.alarm, alarm);
    assert.equal((await nextNotice(stream)).alarm, alarm);
    await save(other, 'a1', held, 'done');
    await untilNoEntries(lab);
  });

  test('is stored although no event can be', async (t) => {
    const { proxy, gw } = await setUp(t);
    const first = await moveTo(gw, 'a1', 'w1');
    const slow = proxy.rule({ method: 'PUT', key: /^batches\// }, { hold: true });
    const held = await save(gw, 'a1', first, '', { alarm: 1 });
    proxy.rule({ method: 'PUT', key: /^batches\// }, { status: 403 });
    slow.release();
    await save(gw, 'a1', held, '', { alarm: 2 });
    assert.equal((await takeOver(gw, 'a1', 'w1', 1)).alarm, 2);
  });

  test('that was moved or cleared does not fire, even if its entry could not be deleted', async (t) => {
    const { lab, proxy, gw, other } = await setUp(t);
    await other.stop();
    const stream = await listenAs(gw, 'w1');
    const unusable = proxy.rule({ method: ['LIST', 'DELETE'], key: /^alarms\// }, { status: 500 });
    const [alarm, later] = [Date.now() + 1000, Date.now() + 1500];
    const [cleared, moved] = [await moveTo(gw, 'cleared', 'w1'), await moveTo(gw, 'moved', 'w1')];
    await save(gw, 'cleared', await save(gw, 'cleared', cleared, '', { alarm }), '');
    await save(gw, 'moved', await save(gw, 'moved', moved, '', { alarm }), '', { alarm: later });
    assert.equal((await lab.bucket.keys('alarms/')).length, 3);
    unusable.release();
    await until(async () => stream.notices().length && (await lab.bucket.keys('alarms/')).length === 1, { every: 50 });
    assert.deepEqual(new Set(stream.notices().map((notice) => `${notice.actor} ${notice.alarm}`)), new Set([`moved ${later}`]));
  });

  test('is not stored unless its entry is, and costs no write while it stays the same', async (t) => {
    const { proxy, gw } = await setUp(t);
    const alarm = Date.now() + 1e7;
    const first = await moveTo(gw, 'a1', 'w1');
    const down = proxy.rule({ method: 'PUT', key: /^alarms\// }, { status: 500 });
    await assert.rejects(save(gw, 'a1', first, '', { alarm }), /api.*unavailable/);
    assert.equal((await takeOver(gw, 'a1', 'w1', 1)).version, first.version);
    down.release();
    const held = await save(gw, 'a1', first, '', { alarm });
    proxy.reset();
    await save(gw, 'a1', held, 'more', { alarm });
    assert.deepEqual(proxy.find({ key: /a1$/ }).map(({ method, key }) => [method, key]), [['PUT', 'state/heads/a1']]);
  });

  test('goes to another worker when its own dies, with no caller', async (t) => {
    const { gw, other } = await setUp(t);
    const [doomed, heir] = [await listenAs(gw, 'a..b'), await listenAs(other, 'w1')];
    ok(await gw.put('/_rivet/workers/a..b', { address: '127.0.0.1:1', lease_ms: 3000 }));
    await save(gw, 'a1', await moveTo(gw, 'a1', 'a..b'), '', { alarm: 0 });
    assert.equal((await nextNotice(doomed)).generation, 1);
    assert.equal((await nextNotice(heir)).generation, 2);
  });

  test('survives a crash of every gateway, and waits for a worker', async (t) => {
    const { gw, other } = await setUp(t);
    await save(gw, 'a1', await moveTo(gw, 'a1', 'w1'), '', { alarm: 1 });
    ok(await gw.delete('/_rivet/workers/w1'));
    await Promise.all([gw.stop('SIGKILL'), other.stop('SIGKILL')]);
    await untilReady(await other.start());
    const stream = await listenAs(other, 'w3');
    ok(await other.put('/_rivet/workers/w3', { address: '127.0.0.1:1' }));
    assert.equal((await nextNotice(stream)).actor, 'a1');
  });

  test('fires behind more than a page of other objects, and later ones are listed no further than a page', async (t) => {
    const { lab, proxy, gw, other } = await setUp(t);
    await other.stop();
    const stream = await listenAs(gw, 'w1');
    const held = await moveTo(gw, 'a1', 'w1');
    await inParallel(range(1050), 8, (i) => Promise.all([`alarms/-stray${i}`, entryKey(Date.now() + 1e7, 1, `later${i}`)].map((key) => lab.bucket.put(key, ''))));
    proxy.reset();
    await save(gw, 'a1', held, '', { alarm: 1 });
    assert.equal((await nextNotice(stream)).actor, 'a1');
    const pages = proxy.find({ method: 'LIST', key: 'alarms/' }).map(({ url }) => /start-after=[^&]*%2F(-?[a-z0-9])/.exec(url)?.[1]);
    assert.deepEqual(new Set(pages), new Set([undefined, '-s']));
  });

  for (const [others, version] of [['that are being delivered again', 1], ['clean-ups', 0]]) {
    test(`is not held up by many ${others}`, async (t) => {
      const { lab, proxy, gw, other } = await setUp(t);
      await other.stop();
      const stream = await listenAs(gw, 'w1');
      const held = await moveTo(gw, 'a1', 'w1');
      const time = version ? 1 : Date.now();
      await inParallel(range(1000), 8, (i) => lab.bucket.put(entryKey(time, version, `old${i}`), ''));
      proxy.rule({ method: 'GET', key: /^state\/heads\/old/ }, { delay: 1000 });
      const retried = () => proxy.count({ method: 'GET', key: /^state\/heads\/old/ });
      await lab.publish('alarm.set', { alarm: time });
      await until(retried);
      await save(gw, 'a1', held, '', { alarm: Date.now() + 500 });
      assert.equal((await nextNotice(stream)).actor, 'a1');
      assert.ok(retried() < 1000, 'it came before the others were through');
    });
  }

  test('that is far off makes an idle gateway list nothing between its half-minutes', async (t) => {
    const { proxy, gw } = await setUp(t, { http: `${stateSite().http} rivet_broadcast poll=250ms;` });
    await until(() => proxy.count({ key: 'alarms/' }));
    await save(gw, 'a1', await moveTo(gw, 'a1', 'w1'), '', { alarm: Date.now() + 1e7 });
    const untilPolls = (n) => until(() => proxy.count({ method: 'LIST', key: 'heads/' }) >= n);
    proxy.reset();
    await untilPolls(4);
    proxy.reset();
    await untilPolls(12);
    assert.equal(proxy.count({ key: /^(alarms|state)\// }), 0);
  });
});
