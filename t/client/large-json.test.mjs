// JSON of many small values, from the bucket and from clients.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { clientSite, routed } from './site.mjs';
import { apiSite, metrics, untilReady } from '../lib/api.mjs';
import { createLab, range, until } from '../lib/index.mjs';

const MiB = 1 << 20;
const zeros = (bytes) => `[${'0,'.repeat(bytes / 2 - 2)}0]`;
const peak = (gw) => 1024 * /VmHWM:\s+(\d+)/.exec(fs.readFileSync(`/proc/${gw.pids[0]}/status`, 'latin1'))[1];
const repeat = (item) => {
  const count = Math.floor((8 * MiB - 2) / (item.length + 1));
  return [`[${Array(count).fill(item)}]`, count];
};

// AddressSanitizer keeps freed memory aside.
const options = { processes: 1, env: { ASAN_OPTIONS: 'quarantine_size_mb=0' } };

const batches = {
  'events of small numbers': repeat(`{"subject":"a","data":${zeros(65536)}}`),
  'purges with small numbers': repeat(`{"subject":"cache.purge","data":{"tags":["t"],"x":${zeros(65000)}}}`),
  'the smallest events': repeat('{"subject":"a"}'),
  'one unknown member': [`[{"subject":"a","x":${zeros(8 * MiB - 100)}}]`, 1],
};

for (const [name, [batch, count]] of Object.entries(batches)) {
  test(`a batch with 8 MiB of ${name} takes a few times its size, and many turns of the event loop`, async (t) => {
    const lab = await createLab(t);
    const gw = await lab.gateway({ ...options, server: apiSite(), main: 'error_log turns.log debug_event;' });
    await untilReady(gw);
    const before = peak(gw);
    await lab.bucket.put('batches/big/1', batch);
    await lab.bucket.put('heads/big', '1');
    await until(async () => (await metrics(gw)).rivet_events_delivered_total === count);
    const times = (peak(gw) - before) / batch.length;
    t.diagnostic(`${times.toFixed(1)} times its size`);
    assert.ok(times < 10, `${times} times its size`);
    assert.doesNotMatch(gw.log, /invalid batch/);
    if ((await gw.check('-V')).output.includes('--with-debug')) {
      assert.ok(gw.read('turns.log').split('posted next event').length > 7);
    }
  });
}

const bytesRead = (gw) => Number(/rchar: (\d+)/.exec(fs.readFileSync(`/proc/${gw.pids[0]}/io`, 'latin1'))[1]);

// The last of each counts the calls that have been parsed. A REST call's body is read back from a file.
const calls = {
  'a publication': ['/_rivet/publish/a', () => zeros(65536), async (gw) => (await metrics(gw)).rivet_events_published_total],
  'a REST call': ['/actors', (n) => `{"name":"n","key":"k${n}","x":${zeros(65000)}}`, (gw) => bytesRead(gw) / 65000],
};

for (const [name, [path, body, parsed]] of Object.entries(calls)) {
  test(`${name} that waits for the store holds a few times its body`, async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    await lab.worker('w1');
    const site = clientSite(apiSite() + routed('/', 'rivet_create on;', { tokens: 'off' }));
    const gw = await lab.gateway({ ...site, ...options, via: proxy });
    await untilReady(gw);
    assert.equal((await gw.post(path, body('first'))).status, 200);
    const before = peak(gw);
    const hold = proxy.rule({ method: 'PUT' }, { hold: 'request' });
    const start = await parsed(gw);
    const answers = Promise.all(range(50).map((n) => gw.post(path, body(n))));
    await until(async () => await parsed(gw) - start >= 50, { what: 'the bodies to be parsed' });
    hold.release();
    assert.deepEqual((await answers).map(({ status }) => status), Array(50).fill(200));
    const times = (peak(gw) - before) / (50 * 65536);
    t.diagnostic(`${times.toFixed(1)} times its size`);
    assert.ok(times < 10, `${times} times its size`);
  });
}
