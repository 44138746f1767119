// rivet_config, and the control API's config/NAME.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { apiSite, assertRefused, leaveDuring, untilReady } from '../lib/api.mjs';
import { createLab, range, until } from '../lib/index.mjs';

const site = (more = '') => ({
  http: `rivet_config $mode mode default=normal; rivet_config $bare mode; ${more}`,
  server: `${apiSite()} location /show { add_header x-mode $bare; return 200 $mode; }`,
  listen: 'reuseport',
});

async function start(t, value, options) {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  if (value !== undefined) await lab.bucket.put('config/mode', value);
  const gw = await lab.gateway({ ...site(), via: proxy, ...options });
  await untilReady(gw);
  return { lab, proxy, gw };
}

const show = async (gw) => (await gw.get('/show')).text;
const untilShown = (gw, value) => until(async () => await show(gw) === value, { what: `the value "${value}"` });
const set = (gw, value) => gw.put('/_rivet/config/mode', value);

describe('a setting', { concurrency: 3 }, () => {
  test('is applied in every process before a write is answered, and reaches other gateways', async (t) => {
    const { lab, gw } = await start(t, undefined, { processes: 3 });
    const other = await lab.gateway(site());
    const unset = await gw.get('/show');
    assert.deepEqual([unset.text, unset.headers['x-mode']], ['normal', undefined]);

    for (const value of ['one', '', 'é'.repeat(1000), 'two']) {
      assert.equal((await set(gw, value)).status, 200);
      assert.deepEqual(await Promise.all(range(8).map(() => show(gw))), range(8).map(() => value));
    }
    await untilShown(other, 'two');
    assert.equal((await other.get('/_rivet/config/mode')).text, 'two');

    assert.equal((await other.delete('/_rivet/config/mode')).status, 200);
    assert.equal(await show(other), 'normal');
    await untilShown(gw, 'normal');
  });

  test('is known once the gateway is ready, even if its first reads failed', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    await lab.bucket.put('config/mode', 'stored');
    const fault = proxy.rule({ key: 'config/mode' }, { status: 403 });
    const gw = await lab.gateway({ ...site(), via: proxy });
    await until(async () => !(await gw.get('/_rivet/status')).json.blind);
    assert.equal((await gw.get('/_rivet/ready')).status, 503);
    fault.release();
    await untilReady(gw);
    assert.equal(await show(gw), 'stored');
  });

  test('gives the clean value however it was saved, and cannot break a header or a log line', async (t) => {
    const { lab, gw } = await start(t, '\ufeffon \r\n', {
      ...site('log_format raw escape=none "[$mode]"; access_log raw.log raw;'),
    });
    assert.equal(await show(gw), 'on');
    assert.equal((await gw.get('/_rivet/config/mode')).text, 'on');
    await set(gw, '\ufeff off\n');
    assert.equal((await lab.bucket.get('config/mode')).text, 'off');

    const hostile = 'a  b \r\nSet-Cookie: c\n\n\x1b[0m\x7fd';
    const folded = 'a  b Set-Cookie: c [0m d';
    await set(gw, hostile);
    const { headers } = await gw.get('/show');
    assert.deepEqual([headers['x-mode'], headers['set-cookie']], [folded, undefined]);
    await until(() => gw.read('raw.log').endsWith(`\n[${folded}]\n`));
    assert.equal((await gw.get('/_rivet/config/mode')).text, hostile);
  });

  test('that is not text or is too large is refused, and in the bucket leaves the last value', async (t) => {
    const { lab, gw } = await start(t, 'good', { server: `${apiSite()} location /show { return 200 $mode; }` });
    const utf16 = Buffer.from('\ufeffon', 'utf16le');
    for (const value of [utf16, Buffer.from('on', 'utf16le'), Buffer.from('d9d9', 'hex')]) {
      assertRefused(await set(gw, value), 400, 'api.invalid_request', /UTF-8/);
    }
    assertRefused(await set(gw, 'x'.repeat(65537)), 413, 'api.too_large');
    assertRefused(await gw.put('/_rivet/config/mode', 'x', { headers: { 'if-match': '"1"' } }), 400, 'api.invalid_request', /If-Match/);
    assert.equal((await lab.bucket.get('config/mode')).text, 'good');

    for (const [value, message] of [[utf16, /"config\/mode" is not UTF-8/], ['x'.repeat(65537), /"config\/mode" is larger than 64 KiB/]]) {
      await lab.bucket.put('config/mode', value);
      await lab.publish('config.update', { names: ['mode'] });
      await gw.untilLog(message);
      assertRefused(await gw.get('/_rivet/config/mode'), 409, 'api.invalid_record');
      assert.equal(await show(gw), 'good');
    }
    await set(gw, 'x'.repeat(65536));
    assert.equal((await show(gw)).length, 65536);
  });

  test('survives a reload during an outage, and a name that the reload adds is read', async (t) => {
    const { lab, proxy, gw } = await start(t, 'kept');
    await lab.bucket.put('config/added', 'new');
    await proxy.down();
    await gw.reload({ ...site('rivet_config $added added default=unknown;'), server: 'location /show { return 200 "$mode $added"; }' });
    assert.equal(await show(gw), 'kept unknown');
    await proxy.up();
    await untilShown(gw, 'kept new');
  });

  test('survives reloads that follow more names in all than the zone holds', async (t) => {
    const { lab, gw } = await start(t, 'kept', { processes: 1 });
    for (const round of range(3)) {
      await lab.bucket.put(`config/n${round}-99`, `round ${round}`);
      const names = range(100).map((n) => `rivet_config $n${n} n${round}-${n};`).join(' ');
      await gw.reload({ ...site(names), server: 'location /show { return 200 "$mode $n99"; }' });
      assert.match(await show(gw), /^kept /);
      await untilShown(gw, `kept round ${round}`);
    }
  });

  test('is read again after a failed read, a gap, or an update that is not understood', async (t) => {
    const { lab, proxy, gw } = await start(t, 'first');
    const fault = proxy.rule({ key: 'config/mode' }, { status: 403 });
    await lab.publish('config.update', { names: ['mode'] });
    await fault.reached();
    await lab.bucket.put('config/mode', 'second');
    await fault.reached(2);
    assert.equal(await show(gw), 'first');
    fault.release();
    await untilShown(gw, 'second');

    for (const data of [undefined, { names: 'mode' }, { names: [7] }]) {
      await lab.bucket.put('config/mode', `after ${JSON.stringify(data)}`);
      await lab.publish('config.update', data);
      await untilShown(gw, `after ${JSON.stringify(data)}`);
    }

    await lab.bucket.put('config/mode', 'after a gap');
    await lab.bucket.put('heads/by-hand', { first: 9, last: 8 });
    await untilShown(gw, 'after a gap');
  });

  test('is not set back by an older read that answers late', async (t) => {
    const { proxy, gw } = await start(t, 'old');
    const hold = proxy.rule({ method: 'GET', key: 'config/mode', times: 1 }, { hold: 'reply' });
    const late = gw.get('/_rivet/config/mode');
    await hold.reached();
    await set(gw, 'new');
    hold.release();
    await late;
    assert.equal(await show(gw), 'new');
  });

  test('is broadcast when its writer leaves, or the reply to the write is lost', async (t) => {
    const { proxy, gw } = await start(t, 'first');
    await leaveDuring(gw, proxy.rule({ method: 'PUT', key: 'config/mode' }, { hold: 'request' }), '/_rivet/config/mode', 'second');
    await untilShown(gw, 'second');

    proxy.rule({ method: 'PUT', key: 'config/mode' }, { status: 500, stored: true });
    assertRefused(await set(gw, 'third'), 503, 'api.unavailable', /may or may not/);
    await untilShown(gw, 'third');
  });

  test('costs one read for an update, however many processes there are', async (t) => {
    const { lab, proxy, gw } = await start(t, 'first', { ...site('rivet_config $other other;'), processes: 4 });

    // Returns the reads that came after the event's batch. An earlier one may bring the value too.
    const update = async (value) => {
      await lab.bucket.put('config/mode', value);
      proxy.reset();
      await lab.publish('config.update', { names: ['mode'] });
      const batch = await until(() => proxy.find({ key: /^batches\// })[0]);
      const after = () => proxy.find({ key: /^config\//, when: ({ time }) => time > batch.time });
      await until(() => after().length && after().every(({ status }) => status));
      await untilShown(gw, value);
      return after().map(({ key }) => key);
    };
    await update('second');
    await update('third');
    assert.deepEqual(await update('fourth'), ['config/mode']);
  });
});
