import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { assertRefused } from '../lib/api.mjs';
import { until } from '../lib/index.mjs';
import { createCluster, listenAs, moveTo, ok, runCleanups, save, takeOver, trySave, tryTakeOver, unframe } from './site.mjs';

const viaApi = (gw) => gw.delete('/_rivet/actors/a1?force');
const viaRest = (gw) => gw.delete('/actors/a1');

/** An actor on w1 with data, a part and an alarm, and with no clean-up pending. */
async function setUp(t, alarm = Date.now() + 1e7) {
  const cluster = await createCluster(t);
  const { lab, other } = cluster;
  const first = await moveTo(other, 'a1', 'w1');
  const parts = [`${first.version}.p`];
  ok(await other.put(`/_rivet/state/a1/${parts[0]}`, 'secret'));
  const held = await save(other, 'a1', first, 'secret', { parts, alarm });
  for (const key of await lab.bucket.keys('alarms/')) if (key.includes('.0.')) await lab.bucket.delete(key);
  return { ...cluster, held, stream: await listenAs(other, 'w1') };
}

const untilErased = (lab) => until(async () => {
  const { erased, data, parts } = unframe((await lab.bucket.get('state/heads/a1')).body);
  assert.deepEqual([erased, data.length, parts, await lab.bucket.keys('state/parts/')], [true, 0, [], []]);
  return (await lab.bucket.keys('alarms/')).every((key) => key.includes('.0.'));
}, { every: 50 });

async function assertEmpty(taking) {
  const { data, parts, alarm } = await taking;
  assert.deepEqual([data.length, parts, alarm], [0, [], null]);
}

describe('destroying an actor', { concurrency: 3 }, () => {
  for (const destroy of [viaApi, viaRest]) {
    test(`${destroy.name} tells its worker, erases its state and leaves a fence`, async (t) => {
      const { lab, gw, held, stream } = await setUp(t);
      ok(await destroy(gw));
      assert.deepEqual(JSON.parse((await stream.next()).data), { actor: 'a1', generation: 2, destroyed: true });
      await untilErased(lab);
      assertRefused(await trySave(gw, 'a1', held, 'late'), 410, 'actor.destroyed');
      assertRefused(await tryTakeOver(gw, 'a1', 'w1', 1), 410, 'actor.destroyed');
      await assertEmpty(moveTo(gw, 'a1', 'w1'));
    });

    test(`${destroy.name} is finished by another gateway if the first dies with the record just written`, async (t) => {
      const { lab, proxy, gw, stream } = await setUp(t);
      const hold = proxy.rule({ method: 'PUT', key: 'actors/a1' }, { hold: 'reply' });
      const cut = assert.rejects(destroy(gw));
      await hold.reached();
      await gw.stop('SIGKILL');
      await cut;
      await runCleanups(lab);
      await untilErased(lab);
      assert.equal(JSON.parse((await stream.next()).data).destroyed, true);
    });
  }

  test('does not happen if its clean-up cannot be entered', async (t) => {
    const { lab, proxy, gw } = await setUp(t);
    proxy.rule({ method: 'PUT', key: /^alarms\// }, { status: 500 });
    assertRefused(await viaApi(gw), 503, 'api.unavailable', /the store answered 500/);
    assert.equal((await lab.bucket.json('actors/a1')).destroyed, undefined);
  });

  test('erases nothing if the record is not written', async (t) => {
    const { lab, proxy, gw, other, held } = await setUp(t);
    proxy.rule({ method: 'PUT', key: 'actors/a1' }, { status: 403 });
    assert.equal((await viaApi(gw)).status, 503);
    await runCleanups(lab);
    assert.equal((await takeOver(other, 'a1', 'w1', 1)).version, held.version);
    assert.equal((await lab.bucket.keys('state/parts/')).length, 1);
  });

  test('spares a new actor that is made before the erasure, which starts empty', async (t) => {
    const { lab, proxy, gw, other } = await setUp(t);
    const hold = proxy.rule({ method: 'PUT', key: 'state/heads/a1' }, { hold: true });
    ok(await viaApi(gw));
    await hold.reached();
    const fresh = moveTo(other, 'a1', 'w2');
    await assertEmpty(fresh);
    const parts = [`${(await fresh).version}.q`];
    ok(await other.put(`/_rivet/state/a1/${parts[0]}`, 'new'));
    await save(other, 'a1', await fresh, 'new', { parts });
    hold.release();
    await runCleanups(lab);
    assert.equal(String((await takeOver(other, 'a1', 'w2', 3)).data), 'new');
    assert.deepEqual(await lab.bucket.keys('state/parts/'), [`state/parts/a1/${parts[0]}`]);
  });

  test('in the bucket, with no gateway, is noticed when its alarm is due', async (t) => {
    const alarm = Date.now() + 4000;
    const { lab } = await setUp(t, alarm);
    await lab.bucket.update('actors/a1', (record) => ({ ...record, destroyed: true }));
    await untilErased(lab);
  });
});
