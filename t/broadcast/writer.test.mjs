import assert from 'node:assert/strict';
import { Agent } from 'node:http';
import { describe, test } from 'node:test';
import { Node, batchOf, labWithNode, readLog } from './node.mjs';
import { createLab, inParallel, range, s3Error, until, withMacros } from '../lib/index.mjs';

const batchWrite = { method: 'PUT', key: /^batches\// };
const headWrite = { method: 'PUT', key: /^heads\// };

describe('writing the log', { concurrency: 4 }, () => {
  test('all processes feed one log, which lasts over a reload and not over a restart', async (t) => {
    const { bucket, node } = await labWithNode(t);
    assert.deepEqual(await bucket.keys('heads/'), []);
    const first = await node.publish(1, await node.through((pid) => pid === node.leader));
    assert.match(first.log, /^gw\.[0-9a-f]{16}$/);
    assert.deepEqual(await node.publish(2, await node.besideLeader()), { log: first.log, batch: 2 });
    await node.gateway.reload();
    assert.deepEqual(await node.publish(3), { log: first.log, batch: 3 });
    assert.deepEqual(await readLog(bucket, first.log), [1, 2, 3]);
    await node.gateway.restart();
    assert.notEqual((await node.publish(4)).log, first.log);
  });

  test('an event after a quiet spell is written at once, and the answer waits for the head', async (t) => {
    const { node } = await labWithNode(t, { timing: 'batch=5s' });
    const head = node.proxy.rule(headWrite, { hold: 'reply' });
    const start = performance.now();
    let answered = false;
    const published = node.publish('x').finally(() => { answered = true; });
    await head.reached();
    // The first write is the test of the store's conditions.
    assert.ok(node.proxy.find({ method: 'PUT' })[0].time - start < 5000);
    await node.polls(2);
    assert.equal(answered, false);
    head.release();
    await published;
    assert.equal(await node.metric('events_delivered'), 1);
  });

  test('a flood makes at most ten batches a second', async (t) => {
    const { bucket, node } = await labWithNode(t);
    const agent = new Agent({ keepAlive: true });
    const start = performance.now();
    const replies = await inParallel(range(2000), 250, (i) => node.publish(i, { agent }));
    assert.ok(node.proxy.count(batchWrite) <= 2 + (performance.now() - start) / 100);
    const written = await readLog(bucket, replies[0].log);
    assert.deepEqual([...written].sort((a, b) => a - b), range(2000));
    await node.hears(written);
  });

  test('40 events in a row take two writes each and wait for no timer, unless "batch" is given', async (t) => {
    const module = await withMacros('broadcast/conf.c', { NGX_RIVET_BATCH_PAUSE: 5000 });
    const { lab, node } = await labWithNode(t, { module });
    await node.publish('first');
    node.proxy.reset();
    for (const n of range(40)) await node.publish(n, { timeout: 4000 });
    assert.deepEqual([node.proxy.count(batchWrite), node.proxy.count(headWrite)], [40, 40]);

    const paced = await Node.start(lab, { timing: 'batch=100ms' });
    const start = performance.now();
    for (const n of range(6)) await paced.publish(n);
    assert.ok(performance.now() - start >= 495);
  });

  test('one publisher that never pauses is held to ten batches a second after its first 50', async (t) => {
    const { node } = await labWithNode(t);
    const start = performance.now();
    for (const n of range(80)) await node.publish(n);
    assert.ok(node.proxy.count(batchWrite) <= 51 + (performance.now() - start) / 100);
  });

  test('a full queue is refused at once, and what it holds goes out in batches of at most 1 MiB', async (t) => {
    const { bucket, node } = await labWithNode(t);
    const { log } = await node.publish('first');
    const stall = node.proxy.rule(batchWrite, { hold: 'request' });
    const refusals = [];
    const replies = range(64).map(async () => {
      const reply = await node.tryPublish('x'.repeat(65534), { timeout: 30000 });
      if (/queue .* is full/.test(reply.text)) refusals.push(reply);
    });
    const refusal = await until(() => refusals[0]);
    assert.equal(refusal.status, 503);
    assert.ok(refusal.headers['retry-after']);
    stall.release();
    await Promise.all(replies);
    assert.equal(refusals.length, 1);
    await until(async () => await node.metric('events_delivered') === 64);
    assert.equal((await readLog(bucket, log)).length, 64);
    const largest = Math.max(...node.proxy.find(batchWrite).map(({ body }) => body.length));
    assert.ok(largest <= 1 << 20 && largest > (1 << 20) - 66000, `${largest} bytes`);
  });

  test('whatever becomes of a request or its reply, each event is in the log once', async (t) => {
    const { bucket, node } = await labWithNode(t, { timing: 'batch=1ms' });
    const faults = [
      { drop: true }, { loseReply: true }, { duplicate: true }, { status: 409 }, { status: 409, stored: true },
      { status: 412, stored: true }, { status: 500 }, { status: 500, stored: true }, { status: 503, stored: true },
    ];
    const expected = [];
    let log;
    for (const fault of faults) {
      for (const match of [headWrite, batchWrite]) {
        const rule = node.proxy.rule({ ...match, times: 1 }, fault);
        const reply = await node.publish('same');
        log ??= reply.log;
        assert.deepEqual(reply, { log, batch: expected.push('same') });
        assert.equal(rule.hits.length, 1);
      }
    }
    assert.deepEqual(await readLog(bucket, log), expected);
    await node.hears(expected);
  });

  test('a batch that is already there is adopted, even one with equal events', async (t) => {
    const { bucket, node } = await labWithNode(t);
    const { log } = await node.publish('first');
    await bucket.put(`batches/${log}/2`, batchOf('same'));
    await bucket.put(`batches/${log}/3`, batchOf('orphan'));
    assert.equal((await node.publish('same')).batch, 4);
    assert.equal(await node.metric('events_delivered'), 4);
    await node.hears(['first', 'same', 'orphan', 'same']);
    assert.deepEqual(await readLog(bucket, log), node.heard());
  });

  test('a head that another writer has moved is not moved back, and keeps its unknown members', async (t) => {
    const { bucket, node } = await labWithNode(t);
    const { log } = await node.publish(1);
    const head = node.proxy.rule(headWrite, { hold: 'request' });
    const second = node.publish(2);
    await head.reached();
    await bucket.put(`batches/${log}/3`, batchOf(3));
    await bucket.put(`heads/${log}`, { note: 'kept', first: 1, last: 3 });
    head.release();
    assert.equal((await second).batch, 2);
    await node.publish(4);
    await node.publish(5);
    assert.deepEqual(await bucket.json(`heads/${log}`), { note: 'kept', first: 1, last: 5 });
    await node.hears([1, 2, 3, 4, 5]);
  });

  test('a log that is retired between batch and head is left, and the event goes to a new one', async (t) => {
    const { bucket, node } = await labWithNode(t);
    const { log } = await node.publish(1);
    const head = node.proxy.rule(headWrite, { hold: 'request' });
    const second = node.publish(2);
    await head.reached();
    const retired = { first: 2, last: 1, retired: true };
    await bucket.put(`heads/${log}`, retired);
    head.release();
    assert.notEqual((await second).log, log);
    assert.deepEqual(await bucket.json(`heads/${log}`), retired);
    await node.hears([1, 2]);
  });

  test('a log that was removed while the gateway was blind does not come back', async (t) => {
    const { bucket, node } = await labWithNode(t, { timing: 'poll=50ms' });
    const { log } = await node.publish(1);
    node.proxy.rule({ method: 'LIST' }, { status: 500 });
    await until(async () => (await node.status()).poll_age_ms > 1200);
    await bucket.delete(`heads/${log}`);
    assert.notEqual((await node.publish(2)).log, log);
    assert.equal(await bucket.get(`heads/${log}`), null);
  });

  test('a store that allows a key one write a second gets larger batches, and no publisher an error', async (t) => {
    const { lab, node } = await labWithNode(t);
    const reader = await Node.start(lab);
    const written = new Map();
    node.proxy.rule({ method: 'PUT', key: /^(heads|hint)/ }, ({ key, time }, forward) => {
      if (time - written.get(key) < 1000) return s3Error(429, 'TooManyRequests');
      written.set(key, time);
      return forward();
    });
    const agent = new Agent({ keepAlive: true });
    await inParallel(range(90), 30, (i) => node.publish(i, { agent }));
    assert.ok(node.proxy.count(batchWrite) <= 7, `${node.proxy.count(batchWrite)} batches`);
    await until(() => node.heard().length === 90);
    await reader.hears(node.heard());
  });

  test('a write that the store denies is refused with its reason, and a later one works', async (t) => {
    const { node } = await labWithNode(t);
    await node.publish(1);
    const denial = node.proxy.rule(batchWrite, { status: 403 });
    const reply = await node.tryPublish(2);
    assert.equal(reply.status, 503);
    assert.match(reply.text, /AccessDenied/);
    denial.release();
    await node.publish(3);
    await node.hears([1, 3]);
  });

  test('a store that ignores conditions is found out before any batch is written', async (t) => {
    const { bucket, node } = await labWithNode(t);
    node.proxy.rule({ method: 'PUT' }, () => ({ status: 200, headers: { etag: '"any"' } }));
    const reply = await node.tryPublish(1);
    assert.equal(reply.status, 503);
    assert.match(reply.text, /condition/);
    assert.equal(node.proxy.count({ method: 'PUT', key: /^(batches|heads|hint)/ }), 0);
    assert.deepEqual(await bucket.keys('heads/'), []);
  });

  test('a readonly gateway hears events, and neither publishes nor sweeps', async (t) => {
    const lab = await createLab(t);
    const node = await Node.start(lab, { store: 'readonly', timing: 'poll=50ms retain=100ms' });
    await lab.bucket.put('batches/gone.1/1', batchOf('heard'));
    await lab.bucket.put('heads/gone.1', { first: 1, last: 1 });
    await node.hears(['heard']);
    assert.match((await node.tryPublish(1)).text, /readonly/);
    await node.polls(10);
    assert.equal(node.proxy.count({ method: ['PUT', 'DELETE'] }), 0);
  });

  test('a publisher is answered in bounded time during an outage, and the event follows after it', async (t) => {
    const { node } = await labWithNode(t);
    await node.publish(1);
    await node.proxy.down();
    const reply = await node.tryPublish(2, { timeout: 20000 });
    assert.equal(reply.status, 503);
    assert.match(reply.text, /may still be delivered/);
    await node.proxy.up();
    await node.publish(3);
    await node.hears([1, 2, 3]);
  });
});
