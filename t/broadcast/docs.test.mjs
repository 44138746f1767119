import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { test } from 'node:test';
import { labWithNode } from './node.mjs';
import { mustRun, provide, range, root, until } from '../lib/index.mjs';

const page = (name) => fs.readFileSync(`${root}docs/${name}`, 'utf8');

test('the shell recipe in bucket.md publishes an event', async (t) => {
  if (!(await mustRun(provide('curl'), ['--help', 'all'])).stdout.includes('--aws-sigv4')) {
    t.skip('this curl cannot sign');
    return;
  }
  const { lab, bucket, node } = await labWithNode(t);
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

test('the tables in costs.md follow from its formula and the times in the code', () => {
  const header = fs.readFileSync(`${root}ngx_rivet_module/broadcast/read/pace.h`, 'utf8');
  const rate = (name) => 1000 / new RegExp(`NGX_RIVET_${name} +(\\d+)`).exec(header)[1];
  const dollars = (writes, reads) => 30 * 86400 * (writes * 5e-6 + reads * 4e-7);
  const workersAndAlarms = 2 / 30;
  const leases = dollars(1, 0);
  const usual = dollars(rate('POLL_HINTED') + workersAndAlarms, rate('HINT_FAST'));
  const withUrl = dollars(rate('POLL_NOTICED') + workersAndAlarms + 2 / 1200, rate('HINT_NOTICED'));
  const idle = {
    'With `url=`': [withUrl, 0],
    'With `url=` and leases': [withUrl, leases],
    'Default': [usual, 0],
    'Default, with leases': [usual, leases],
    'With a bare head in the bucket': [dollars(rate('POLL_FAST') + workersAndAlarms, rate('HINT_FAST')), 0],
  };
  const busy = {
    'A batch a minute, with `url=`': () => dollars(3 / 60, 0),
    'A batch a minute, by default': (g) => dollars((3 + 3 * g) / 60, 2 * (g - 1) / 60),
    'A batch a second, with `url=`': () => dollars(3, 0),
    'A batch a second, by default': (g) => dollars(3 + 3 * g, 2 * (g - 1)),
  };
  const cells = (cost) => [3, 10, 100].map((g) => Math.round(cost(g)).toLocaleString('en')).join(' | ');
  const rows = [
    ...Object.entries(idle).map(([name, [each, once]]) => (
      `| ${name} | ${(each + once).toFixed(2)} | ${cells((g) => g * each + once)} |`)),
    ...Object.entries(idle).map(([name, [each, once]]) => `| ${name} | ${Math.ceil((150 - once) / each)} gateways |`),
    ...Object.entries(busy).map(([name, cost]) => `| ${name} | ${cells(cost)} |`),
  ];
  assert.deepEqual(rows.filter((row) => !page('costs.md').includes(row)), []);
});
