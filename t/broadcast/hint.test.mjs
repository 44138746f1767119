import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Node, batchOf, labWithNode } from './node.mjs';
import { until } from '../lib/index.mjs';

const listing = { method: 'LIST', key: 'heads/' };

/** Writes the hint, and waits until the gateway has read it and asked again. */
async function hint(bucket, node, body) {
  await bucket.put('hint', body);
  const reads = node.proxy.count({ key: 'hint' });
  await until(() => node.proxy.count({ key: 'hint' }) > reads + 1);
}

describe('the hint', { concurrency: 4 }, () => {
  test('an event arrives by the hint alone, with head and batch read in one round trip', async (t) => {
    const { lab, bucket, node } = await labWithNode(t, { timing: 'poll=10m max_lag=off' });
    node.proxy.rule(listing, { hold: 'request' });
    const head = node.proxy.rule({ key: 'heads/by-hand' }, { hold: 'reply' });
    await lab.publish('test', 1);
    await bucket.put('hint', { log: 'by-hand', batch: 1 });
    await until(() => node.proxy.find({ key: 'batches/by-hand/1' })[0]?.status === 200);
    assert.deepEqual(node.heard(), []);
    head.release();
    await node.hears([1]);
    assert.equal(node.proxy.count({ key: 'batches/by-hand/1' }), 1);
  });

  test('a gateway writes the hint beside the batch, and a hint that hangs delays nothing', async (t) => {
    const { lab, node } = await labWithNode(t);
    const reader = await Node.start(lab);
    const batch = node.proxy.rule({ method: 'PUT', key: /^batches/ }, { hold: 'request' });
    const hung = node.proxy.rule({ method: 'PUT', key: 'hint' }, { hang: true });
    const published = node.publish(1);
    const { body } = await hung.reached();
    batch.release();
    assert.deepEqual(JSON.parse(body), await published);
    await reader.hears([1]);
  });

  test('no hint, however wrong, delivers, repeats or reorders an event, or makes a gap', async (t) => {
    const { bucket, node } = await labWithNode(t, { timing: 'poll=100ms hint=10ms' });
    await bucket.put('batches/log/1', batchOf(1));
    await bucket.put('heads/log', '1');
    await bucket.put('batches/log/2', batchOf('never covered'));
    await bucket.put('batches/headless/1', batchOf('never covered'));
    await node.hears([1]);
    const wrong = [
      { log: 'log', batch: 2 }, { log: 'log', batch: 1 }, { log: 'log', batch: 0 }, { log: 'log', batch: 2 ** 53 },
      { log: 'headless', batch: 1 }, { log: 'nowhere', batch: 3 }, { log: '../actors/a', batch: 1 }, 'not JSON', '', [],
    ];
    for (const body of wrong) await hint(bucket, node, body);
    await node.polls();
    await bucket.put('batches/log/2', batchOf(2));
    await bucket.put('batches/log/3', batchOf(3));
    await bucket.put('heads/log', '3');
    await hint(bucket, node, { log: 'log', batch: 3 });
    await node.hears([1, 2, 3]);
    assert.deepEqual((await node.status()).logs.map(({ name }) => name), ['log']);
    assert.equal(node.logged(/\[(warn|error)\]/), 0);
  });

  test('with listings far apart, a hint that was overwritten brings the next one forward', async (t) => {
    const { lab, bucket, node } = await labWithNode(t, { timing: 'poll=10m max_lag=off' });
    await lab.log('overwritten').publish('test', 'x');
    await lab.log('named').publish('test', 'x');
    await bucket.put('hint', { log: 'named', batch: 1 });
    await node.hears(['x', 'x']);
  });

  test('with hint=off it is neither read nor written', async (t) => {
    const { node } = await labWithNode(t, { timing: 'poll=50ms hint=off' });
    await node.publish(1);
    await node.polls();
    assert.equal(node.proxy.count({ key: 'hint' }), 0);
  });

  test('a hint that comes long before its head is followed until the head is there', async (t) => {
    const { bucket, node } = await labWithNode(t, { timing: 'poll=10m max_lag=off' });
    await until(() => node.proxy.count({ key: 'hint' }) > 1);
    node.proxy.rule(listing, { hold: 'request' });
    await hint(bucket, node, { log: 'slow', batch: 1 });
    await until(() => node.proxy.count({ key: 'heads/slow' }) > 2);
    await bucket.put('batches/slow/1', batchOf(1));
    await bucket.put('heads/slow', { last: 1 });
    await node.hears([1]);
  });
});
