import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { test } from 'node:test';
import { labWithNode } from './node.mjs';
import { mustRun, provide, range, root, until } from '../lib/index.mjs';

const page = (name) => fs.readFileSync(`${root}docs/${name}`, 'utf8');

test('the shell recipe in bucket.md publishes an event', async (t) => {
  const { lab, bucket, node } = await labWithNode(t);
  provide('curl');
  await mustRun('sh', ['-c', /```sh\n(.*?)```/s.exec(page('bucket.md'))[1]], {
    env: {
      PATH: process.env.PATH,
      STORE: `${lab.s3.endpoint}/${bucket.name}/${bucket.prefix}`,
      AWS_ACCESS_KEY_ID: lab.s3.key,
      AWS_SECRET_ACCESS_KEY: lab.s3.secret,
      AWS_REGION: lab.s3.region,
    },
  });
  await node.hears([{ prefixes: ['/assets/'] }]);
  assert.equal(node.stream.events[1].event, 'cache.purge');
  assert.deepEqual(await bucket.keys('heads/'), [`heads/${(await bucket.json('hint')).log}`]);
});

/** The five steps of bucket.md. */
async function append(bucket, log, data) {
  const body = JSON.stringify([{ id: randomUUID(), subject: 'test', data }]);
  let head = await bucket.get(`heads/${log}`);
  let n = (head?.json ?? 0) + 1;
  while (!await bucket.put(`batches/${log}/${n}`, body, { ifNoneMatch: '*' })) {
    const found = await bucket.get(`batches/${log}/${n}`);
    if (found?.text === body) break;
    if (found) n++;
  }
  while ((head?.json ?? 0) < n) {
    if (await bucket.put(`heads/${log}`, String(n), head ? { ifMatch: head.etag } : { ifNoneMatch: '*' })) break;
    head = await bucket.get(`heads/${log}`);
  }
}

test('writers that share a log by the steps in bucket.md are each heard once and in order', async (t) => {
  const { bucket, node } = await labWithNode(t);
  await append(bucket, 'shared', 'first');
  await Promise.all(range(3).map(async (writer) => {
    for (const n of range(5)) await append(bucket, 'shared', { writer, n });
  }));
  await until(() => node.heard().length >= 16);
  for (const writer of range(3)) {
    assert.deepEqual(node.heard().filter((data) => data.writer === writer).map(({ n }) => n), range(5));
  }
  assert.equal(node.heard().length, 16);
});

test('the table in costs.md follows from its formula and the defaults in the reference', () => {
  const reference = page('reference/broadcast.md');
  const [, poll, hint] = /^Default: rivet_broadcast poll=(\d+)ms hint=(\d+)ms/m.exec(reference);
  const [, slowPoll, slowHint] = /^rivet_broadcast poll=(\d+)s hint=(\d+)ms;/m.exec(reference);
  const dollars = (writes, reads) => Math.round(30 * 86400 * (writes * 5e-6 + reads * 4e-7)).toLocaleString('en');
  const rows = {
    'Default': (g) => dollars(g * (1000 / poll + 1 / 30), g * 1000 / hint),
    'Default, with leases': (g) => dollars(g * (1000 / poll + 1), g * 1000 / hint),
    'Thrifty': (g) => dollars(g * (1 / slowPoll + 1 / 30), g * 1000 / slowHint),
    'Thrifty, with leases': (g) => dollars(g * (1 / slowPoll + 1), g * 1000 / slowHint),
    'Add for a batch a minute': (g) => dollars(3 / 60, 2 * (g - 1) / 60),
    'Add for a batch a second': (g) => dollars(3, 2 * (g - 1)),
  };
  for (const [name, cost] of Object.entries(rows)) {
    const row = `| ${name} | ${[3, 10, 100].map(cost).join(' | ')} |`;
    assert.ok(page('costs.md').includes(row), row);
  }
});
