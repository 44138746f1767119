// The dashboard, in Chromium. RIVET_SCREENSHOTS names a folder for pictures of it.

import assert from 'node:assert/strict';
import path from 'node:path';
import { after, before, describe, test } from 'node:test';
import { chromium } from 'playwright-core';
import { createLab, provide, range, sleep, until } from '../lib/index.mjs';
import { actorsOn, answering, busyGateway, largeFleet, statusOf } from '../monitoring/site.mjs';

const locked = {
  node: 'edge-1',
  route: 'rivet_timeout 3s;',
  server: 'location /ops/rivet/ { rivet_api; rivet_tokens tokens; }',
  files: { tokens: 'admin-token\nviewer-token status metrics\nscraper-token metrics\n' },
};
let browser;

before(async () => {
  browser = await chromium.launch({
    executablePath: provide('chromium'),
    args: ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'],
  });
});

after(() => browser.close());

/** A tab. The test fails if the page throws, breaks its own policy or asks for anything but the API. */
async function openPage(lab, gw, { api = '/ops/rivet/', ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  const faults = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on('request', (request) => request.url().startsWith(gw.url + api) || faults.push(request.url()));
  lab.defer(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${gw.url}${api}dashboard`);

  return Object.assign(page, {
    async signIn(token) {
      await page.locator('#token:focus').waitFor();
      await page.keyboard.type(`${token}\n`);
    },
    shows: (selector, pattern) => until(async () => {
      assert.match(await page.locator(`${selector}:visible`).innerText({ timeout: 1000 }), pattern);
      return true;
    }, { timeout: 30000, every: 200, what: `${selector} to match` }),
    async tabTo(selector) {
      for (let i = 0; !await page.locator(selector).evaluate((target) => target === document.activeElement); i++) {
        assert.ok(i < 60, `the keyboard does not reach ${selector}`);
        await page.keyboard.press('Tab');
      }
    },
    async picture(name) {
      const folder = process.env.RIVET_SCREENSHOTS;
      if (folder) await page.screenshot({ path: path.join(folder, `${name}.png`), fullPage: true });
    },
  });
}

/** Asks for the paths in turn until the test ends. */
function trickle(lab, gw, paths) {
  const state = { running: true };
  const done = (async () => {
    for (let i = 0; state.running; i++) await Promise.all([gw.get(paths[i % paths.length]), sleep(20)]);
  })();
  lab.defer(() => Object.assign(state, { running: false }) && done);
}

describe('the dashboard', { concurrency: 2 }, () => {
  test('shows three workers, and looks up, drains and purges by keyboard alone', async (t) => {
    const lab = await createLab(t);
    const workers = await Promise.all([lab.worker('chat-1'), lab.worker('chat-2', { handler: answering(500) }), lab.worker('gpu-1', { record: { pool: 'gpu' } })]);
    const paths = await Promise.all(workers.map((worker) => actorsOn(lab, worker, 10)));
    const markup = '<img src=x onerror=alert(1)></dd><script>alert(2)</script>';
    await lab.actor('odd', workers[0], { generation: 3, name: markup, [markup]: 1, create_ts: 1767225600000 });
    const gw = await busyGateway(lab, { ...locked, processes: 2 });
    const purges = await gw.events('/api/subscribe/cache.purge');
    await Promise.all([purges.next(), gw.websocket(paths[0][0])]);
    trickle(lab, gw, range(10).flatMap((i) => paths.map((list) => list[i])));

    const page = await openPage(lab, gw);
    await page.signIn('admin-token');
    await page.shows('#worker-rows', /^chat-2\s+127\S+\s+▲ failing.*100%.*chat-1\s+\S+\s+● healthy.*gpu-1/s);
    await page.shows('#pool-rows', /^default\s+1 of 2/);
    await page.shows('#requests', /[1-9][\d.]*\/s\s+1 open socket.*peak/s);
    await page.shows('#errors', /% fail at a worker/);
    await page.shows('#store', /Working/);
    await page.shows('#bill', /\$[1-9][\d.]*\/month/);
    await page.shows('#lag', /Caught up/);
    assert.equal(await page.locator('#requests polyline, #errors polyline, #worker-rows polyline').count(), 5);

    await page.tabTo('[aria-label="Drain chat-1"]');
    await page.keyboard.press('Enter');
    await page.shows('#confirm', /Drain chat-1\?/);
    await page.keyboard.press('Escape');
    await page.tabTo('[aria-label="Drain chat-2"]');
    for (const key of ['Enter', 'Tab', 'Enter']) await page.keyboard.press(key);
    await page.shows('#worker-rows', /failing, draining/);
    assert.deepEqual([(await statusOf(gw, 'chat-1')).state, (await statusOf(gw, 'chat-2')).state], ['ready', 'draining']);

    await page.tabTo('#actor');
    await page.keyboard.type(' odd \n');
    await page.shows('#found', /On worker chat-1/);
    assert.equal((await page.locator('#found').innerText()).split(markup).length, 3);
    assert.equal(await page.locator('#found :is(img, script)').count(), 0);

    await page.tabTo('#values');
    await page.keyboard.type('/news/a \n\n/news/b');
    await page.tabTo('#purge button');
    await page.keyboard.press('Enter');
    await page.shows('#purged', /Published/);
    assert.deepEqual(JSON.parse((await purges.next()).data), { urls: ['/news/a', '/news/b'] });
    await page.picture('three');

    await page.fill('#values', '/news/*');
    await page.click('#purge button');
    await page.shows('#purged', /The purge failed: .*urls/);
    for (const [id, pattern] of [['nobody', /lookup failed: .*nobody/], ['../status', /an ID has only/]]) {
      await page.fill('#actor', id);
      await page.keyboard.press('Enter');
      await page.shows('#found', pattern);
    }

    assert.deepEqual(await page.evaluate(() => [localStorage.length, sessionStorage.length, document.cookie, location.search]), [0, 0, '', '']);
    await page.click('#forget');
    await page.shows('#sign-in', /Enter an API token/);
  });

  test('says what is wrong with a token, and when the store or the gateway is down', async (t) => {
    const lab = await createLab(t);
    const [proxy] = await Promise.all([lab.proxy(), lab.worker('w1')]);
    const gw = await busyGateway(lab, { ...locked, processes: 2, via: proxy });
    const { headers, text } = await gw.get('/ops/rivet/dashboard');
    assert.match(headers['content-security-policy'], /^default-src 'none'; style-src 'sha256-\S+'; script-src 'sha256-\S+'; .*frame-ancestors 'none'/);
    assert.ok(!text.includes('edge-1'));

    const page = await openPage(lab, gw);
    for (const [token, pattern] of [['żółw', /only printable ASCII/], ['scraper-token', /scopes lack "status"/], ['wrong', /Refused: the token is not known/]]) {
      await page.signIn(token);
      await page.shows('#token-error', pattern);
    }
    await page.picture('wrong-token');
    await page.signIn(' viewer-token ');
    await page.click('[aria-label="Drain w1"]');
    await page.click('#yes');
    await page.shows('#drained', /Draining w1 failed: the token's scopes lack "workers"/);

    await proxy.down();
    await page.shows('#alerts', /The store is down/);
    await page.shows('#lag', /Polls overdue/);
    await page.shows('#worker-rows', /w1/);
    await page.picture('store-down');
    await proxy.up();
    await page.shows('#store', /Working/);

    await gw.stop('SIGTERM');
    await page.shows('#alerts', /out of date: the gateway did not answer/);
    await gw.start({ files: { tokens: 'another\n' } });
    await page.shows('#token-error', /not known/);
  });

  test('puts the troubled first among 1,000 workers, and needs no token where the API does not', async (t) => {
    const lab = await createLab(t);
    const [good, bad, gone] = await Promise.all([{}, { handler: answering(500) }, {}].map((script) => lab.worker('any', { record: false, ...script })));
    await gone.down();
    const id = (i) => `worker-${i}.5f0c9a7e41d2b863`;
    const { gw, actor } = await largeFleet(lab, Object.fromEntries(range(1000).map((i) => [id(i), {
      address: ({ 417: bad, 902: gone }[i] ?? good).address,
      pool: ['default', 'chat', 'gpu', 'batch'][i % 4],
      version: i % 3 ? 41 : 42,
      weight: 1 + i % 2,
      state: { 5: 'draining', 6: 'dead' }[i % 200] ?? 'ready',
    }])), { ...locked, processes: 2 });
    await Promise.all([gw.get(actor('lost', id(902))), ...range(12).map((i) => gw.get(actor(`bad${i}`, id(417))))]);
    trickle(lab, gw, [0, 1, 2, 3, 3, 3, 7, 8, 9, 417].map((i) => actor(`a${i}`, id(i))));

    const page = await openPage(lab, gw, { api: '/api/', colorScheme: 'dark' });
    await page.shows('#census', /1 unreachable.*1 failing.*5 draining.*988 healthy.*5 dead/);
    await page.shows('#worker-rows', /^worker-902\.\w+\s+\S+\s+✕ unreachable\s+gpu\s+41\s.*\nworker-417\..*\nworker-5\./s);
    await page.shows('#shown', /^1 to 20 of 1,000$/);
    await page.shows('#requests', /peak/);
    await page.picture('thousand');

    await page.click('#next');
    await page.shows('#shown', /^21 to 40 /);
    await page.click('text="Req/s" >> nth=0');
    await page.shows('#worker-rows', /^worker-3\./);
    await page.fill('#filter', 'GPU worker-99');
    await page.shows('#shown', /^1 to 3 of 3$/);

    await page.setViewportSize({ width: 400, height: 800 });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 400);
    await page.picture('narrow');
  });
});
