import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Node, labWithNode, readLog, subscribe } from './node.mjs';
import { isAlive, open, signal, until, withCrash } from '../lib/index.mjs';

const timing = 'poll=50ms';

/** The moments of an append at which its process can be lost. */
const moments = {
  'before its batch is stored': [/^batches\//, 'request'],
  'between the batch and the head': [/^batches\//, 'reply'],
  'with the head on its way': [/^heads\//, 'request'],
  'after the head is stored': [/^heads\//, 'reply'],
};

/** Holds the second append of a gateway, whose publisher and subscriber are in another process. */
async function heldAppend(t, [key, hold]) {
  const { lab, bucket, node } = await labWithNode(t, { timing });
  const reader = await Node.start(lab, { timing });
  await node.listen(await node.besideLeader());
  const beside = await node.besideLeader();
  const { log } = await node.publish('same', beside);
  const held = node.proxy.rule({ method: 'PUT', key, times: 1 }, { hold });
  const second = node.publish('same', beside);
  await held.reached();

  async function check() {
    await node.publish('end');
    const all = ['same', 'same', 'same', 'end'];
    assert.deepEqual(await readLog(bucket, log), all);
    await node.hears(all);
    await reader.hears(all);
  }
  return { node, beside, held, second, check };
}

/** Publishes and hangs up, once the gateway has the event. */
async function publishAndLeave(node, data) {
  const abort = new AbortController();
  const before = await node.metric('events_published');
  const reply = node.tryPublish(data, { signal: abort.signal });
  await until(async () => await node.metric('events_published') > before);
  abort.abort();
  await assert.rejects(reply);
}

describe('losing the process that polls and writes', { concurrency: 4 }, () => {
  for (const [name, moment] of Object.entries(moments)) {
    test(`a writer killed ${name} loses and repeats nothing`, async (t) => {
      const { node, beside, held, second, check } = await heldAppend(t, moment);
      await node.gateway.kill(node.leader);
      assert.equal((await second).batch, 2);
      await node.publish('same', beside);
      held.release();
      await check();
    });

    test(`a writer frozen ${name} wakes to a log with equal events, and loses and repeats nothing`, async (t) => {
      const { node, beside, held, second, check } = await heldAppend(t, moment);
      const frozen = node.leader;
      const sleeper = await subscribe(node.gateway, await node.through((pid) => pid === frozen));
      signal(frozen, 'SIGSTOP');
      assert.equal((await second).batch, 2);
      await node.publish('same', beside);
      held.release();
      await until(() => held.hits[0].status);
      signal(frozen, 'SIGCONT');
      await check();
      await until(() => sleeper.heard().at(-1) === 'end');
      assert.notEqual(node.leader, frozen);
    });
  }

  test('a poller frozen with a batch on its way does not deliver it again when it wakes', async (t) => {
    const { lab, node } = await labWithNode(t, { timing });
    const frozen = node.leader;
    const sleeper = await subscribe(node.gateway, await node.through((pid) => pid === frozen));
    await node.listen(await node.besideLeader());
    const held = node.proxy.rule({ key: /^batches/, times: 1 }, { hold: 'reply' });
    await lab.publish('test', 1);
    await held.reached();
    signal(frozen, 'SIGSTOP');
    held.release();
    await node.hears([1]);
    signal(frozen, 'SIGCONT');
    await sleeper.hears([1]);
    await lab.publish('test', 2);
    await node.hears([1, 2]);
    await sleeper.hears([1, 2]);
    assert.equal(node.logged(new RegExp(`process ${frozen} has not run`)), 1);
  });

  test('a poller that dies with the lock, half way through a delivery, loses and repeats nothing', async (t) => {
    const module = await withCrash('broadcast/shared.c', 'i == 1 && journal->pending == 3');
    const { lab, node } = await labWithNode(t, { timing, module, allow: [/exited on signal 9/] });
    await node.listen(await node.besideLeader());
    node.gateway.write('die', '');
    await lab.publish('test', 1);
    await node.gateway.untilLog(/died while it held a rivet lock/);
    await lab.publish('test', 2);
    await node.hears([1, 2]);
  });

  test('a reload hands the poller over while old processes linger, and loses nothing accepted', async (t) => {
    const { lab, bucket, node } = await labWithNode(t, { timing });
    const old = node.leader;
    const endless = async function* body() { yield '1'; await new Promise(() => {}); };
    const lingering = await node.through((pid) => pid === old);
    open(node.gateway.port, '/publish/test', { ...lingering, method: 'POST', body: endless(), timeout: 0 }).catch(() => {});
    const held = node.proxy.rule({ method: 'PUT', key: /^batches/, times: 1 }, { hang: true });
    const accepted = node.publish('accepted');
    await held.reached();
    await node.gateway.reload();
    assert.deepEqual(await readLog(bucket, (await accepted).log), ['accepted']);
    assert.ok(node.gateway.pids.includes(node.leader));
    assert.ok(isAlive(old));
    await lab.publish('test', 'after');
    await until(async () => await node.metric('events_delivered') === 2);
    assert.equal(node.logged(/has not run/), 0);
    assert.equal((await node.status()).gaps, 1);
    lingering.agent.destroy();
    await until(() => !isAlive(old));
  });

  test('a graceful stop writes what was accepted, though nobody waits for it', async (t) => {
    const { bucket, node } = await labWithNode(t, { timing });
    const { log } = await node.publish(1);
    const held = node.proxy.rule({ method: 'PUT', key: /^batches/ }, { hold: 'request' });
    await publishAndLeave(node, 2);
    await publishAndLeave(node, 3);
    const stopped = node.gateway.stop();
    await until(() => node.gateway.pids.length === 0);
    held.release();
    await stopped;
    assert.deepEqual(await readLog(bucket, log), [1, 2, 3]);
  });

  test('50 reloads while the store hangs leave no old process and one poller', async (t) => {
    const { lab, node } = await labWithNode(t, { timing: 'poll=100ms' });
    await node.publish(1);
    const hang = node.proxy.hang();
    await publishAndLeave(node, 2);
    await lab.publish('test', 3);
    for (let i = 0; i < 50; i++) await node.gateway.reload();
    await until(() => node.gateway.oldPids.length === 0);
    hang.release();
    await until(async () => await node.metric('events_delivered') === 3);

    node.proxy.reset();
    const start = performance.now();
    const listings = () => node.proxy.count({ method: 'LIST', key: 'heads/' });
    await until(() => listings() >= 10);
    assert.ok(listings() <= 2 + (performance.now() - start) / 100);
    assert.equal(await node.metric('events_delivered'), 3);
    assert.equal((await node.status()).gaps, 1);
  });
});
