// What clients get from a process that has yet to read its settings.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createLab, range } from '../lib/index.mjs';

const follow = 'rivet_config $mode mode default=off;';
const others = (count) => range(count).map((n) => `rivet_config $n${n} n${n};`).join(' ');
const server = 'set $seen $mode; location / { return 200 $seen; }';
const unused = { http: '', server: 'return 200 unused;' };

async function prepare(t) {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  await lab.bucket.put('config/mode', 'on');
  const gw = await lab.newGateway({ http: follow, server, via: proxy, store: 'timeout=30s' });
  return { lab, proxy, gw };
}

const show = async (gw) => (await gw.get('/')).text;

/** Takes a step while the store is slow to give the setting, and returns what clients get right after it. */
async function shownAfter({ proxy, gw }, step) {
  const hold = proxy.rule({ key: 'config/mode' }, { hold: 'request' });
  await step();
  const answers = Promise.all([gw.get('/'), gw.h2('/'), gw.post('/', 'a body')]);
  // nginx refuses a bad request at once, after it has taken those that came before.
  await Promise.race([answers, hold.reached().then(() => gw.raw('bad\r\n\r\n'))]);
  hold.release();
  return [...new Set((await answers).map(({ text }) => text))];
}

describe('a default is not served in place of a stored value', { concurrency: 3 }, () => {
  test('after a first start', async (t) => {
    const site = await prepare(t);
    assert.deepEqual(await shownAfter(site, () => site.gw.start()), ['on']);
  });

  test('after a binary upgrade', async (t) => {
    const site = await prepare(t);
    await site.gw.start();
    assert.deepEqual(await shownAfter(site, () => site.gw.upgrade()), ['on']);
  });

  test('after a reload that follows a new name', async (t) => {
    const site = await prepare(t);
    await site.gw.start(unused);
    assert.deepEqual(await shownAfter(site, () => site.gw.reload({ http: follow, server })), ['on']);
  });

  test('after a reload across a multiple of 128 names, even if the store is down', async (t) => {
    const site = await prepare(t);
    const { proxy, gw } = site;
    await gw.start({ store: 'timeout=2s' });
    assert.deepEqual(await shownAfter(site, () => gw.reload({ http: follow + others(128) })), ['on']);
    await proxy.down();
    await gw.reload({ http: follow });
    assert.equal(await show(gw), 'on');
  });
});

test('requests wait for a silent store once, and no longer than its time-out', async (t) => {
  const { proxy, gw } = await prepare(t);
  proxy.hang();
  await gw.start({ store: 'timeout=500ms' });
  assert.equal(await show(gw), 'off');
  await gw.reload({ store: 'timeout=60s' });
  assert.equal((await gw.get('/', { timeout: 10000 })).text, 'off');
});

test('a request that waits for the settings outlives a reload', async (t) => {
  const { proxy, gw } = await prepare(t);
  const hold = proxy.rule({ key: 'config/mode' }, { hold: 'request' });
  await gw.start({ processes: 1 });
  const answer = show(gw);
  await hold.reached();
  await gw.raw('bad\r\n\r\n');
  await gw.reload();
  hold.release();
  assert.equal(await answer, 'on');
});
