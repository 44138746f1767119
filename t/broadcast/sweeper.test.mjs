import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Node, batchOf, labWithNode } from './node.mjs';
import { createLab, range, until } from '../lib/index.mjs';

const timing = 'poll=50ms batch=20ms retain=2s';

/** Moves the times at which the store says that objects were written, and its present if `now` is set. */
function shiftTimes(node, seconds, now) {
  const shift = (time) => new Date(Date.parse(time) + seconds * 1000);
  return node.proxy.rule({ method: ['GET', 'LIST'] }, async (seen, forward) => {
    const { status, headers, text } = await forward();
    for (const name of ['last-modified', now && 'date']) headers[name] &&= shift(headers[name]).toUTCString();
    return { status, headers, body: text.replace(/(?<=<LastModified>)[^<]+/g, (time) => shift(time).toISOString()) };
  });
}

const later = (node, seconds) => shiftTimes(node, -seconds);

describe('sweeping', { concurrency: 4 }, () => {
  test('a log that never rests loses its old batches, then retires, and no gateway has a gap', async (t) => {
    const { lab, bucket, node } = await labWithNode(t, { timing });
    const reader = await Node.start(lab, { timing });
    node.proxy.rule({ method: 'PUT', key: /^heads/ }, { delay: 40 });
    const start = performance.now();
    const { log } = await node.publish(0);
    let count = 1;
    await until(async () => {
      await node.publish(count++);
      return node.proxy.count({ method: 'DELETE', key: `batches/${log}/1` }) > 0;
    }, { every: 0 });
    assert.ok(performance.now() - start >= 2000);

    await until(async () => (await bucket.keys('batches/')).length === 0, { every: 100, timeout: 30000 });
    assert.deepEqual(await bucket.json(`heads/${log}`), { first: count + 1, last: count, retired: true });
    assert.notEqual((await node.publish(count++)).log, log);
    await node.hears(range(count));
    await reader.hears(range(count));
  });

  test('the log of a node that has gone is retired, and removed an hour later; a bare head is left', async (t) => {
    const lab = await createLab(t);
    const { bucket } = lab;
    await Promise.all(range(3).map((i) => bucket.put(`batches/gone.1/${i + 1}`, batchOf(i))));
    await bucket.put('heads/gone.1', { first: 1, last: 2, note: 'kept' });
    await lab.publish('test', 'bare');
    const node = await Node.start(lab, { timing: 'poll=50ms retain=1s' });

    await until(async () => (await bucket.keys('batches/gone.1/')).length === 1, { every: 50 });
    assert.deepEqual(await bucket.json('heads/gone.1'), { first: 3, last: 2, note: 'kept', retired: true });
    later(node, 3590);
    await node.polls(8);
    assert.ok(await bucket.get('heads/gone.1'));

    later(node, 3700);
    await until(async () => (await node.status()).logs.length === 1);
    assert.deepEqual(await bucket.keys('heads/'), ['heads/by-hand']);
    assert.deepEqual(await bucket.keys('batches/'), ['batches/by-hand/1']);
    assert.equal(await bucket.json('heads/by-hand'), 1);
    assert.deepEqual(node.heard(), []);
  });

  test('a log that is written just as it would be retired is left alone', async (t) => {
    const lab = await createLab(t);
    const { bucket } = lab;
    await bucket.put('batches/slow.1/1', batchOf(1));
    await bucket.put('heads/slow.1', { first: 1, last: 1 });
    const node = await Node.create(lab, { timing: 'poll=50ms' });
    const clock = later(node, 7200);
    const retirement = node.proxy.rule({ method: 'PUT', key: 'heads/slow.1' }, { hold: 'request' });
    await node.start();
    await retirement.reached();
    clock.release();
    await bucket.put('batches/slow.1/2', batchOf(2));
    await bucket.put('heads/slow.1', { first: 1, last: 2 });
    retirement.release();
    await until(() => node.proxy.find({ method: 'LIST', key: 'batches/slow.1/' })[0]?.status);
    await node.polls();
    assert.deepEqual(await bucket.json('heads/slow.1'), { first: 1, last: 2 });
    assert.equal((await bucket.keys('batches/')).length, 2);
    await node.hears([2]);
  });

  for (const offset of [-600, 600]) {
    test(`gateways whose clocks are ${offset} s from the store's lose nothing, and sweep nothing early`, async (t) => {
      const lab = await createLab(t);
      const nodes = [await Node.create(lab, { timing: 'poll=50ms retain=1m' }), await Node.create(lab)];
      for (const node of nodes) {
        shiftTimes(node, offset, true);
        await node.start();
      }
      const { log } = await nodes[0].publish(1);
      await nodes[0].gateway.reload();
      await nodes[0].polls();
      assert.deepEqual(await nodes[0].publish(2), { log, batch: 2 });
      await nodes[1].hears([1, 2]);
      assert.equal((await lab.bucket.keys('batches/')).length, 2);
    });
  }
});
