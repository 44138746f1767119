// An edge in front of a shield.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { CachedSite, cacheStatus } from './site.mjs';
import { apiSite, metrics, untilReady } from '../lib/api.mjs';
import { createLab, until } from '../lib/index.mjs';

/** The site's one gateway is the edge. Each shield has a proxy to the store, and the last one asks the origin. */
async function startTiers(t, count = 1) {
  const lab = await createLab(t);
  const site = await CachedSite.start(lab, {
    gateways: 1,
    timing: 'max_lag=off',
    http: 'rivet_purge on; proxy_cache pages; proxy_cache_use_stale http_503;',
    server: (origin) => `
      location /         { proxy_pass ${origin}; }
      location /try/     { try_files $uri @origin; }
      location @origin   { proxy_pass ${origin}; }`,
  });
  const shields = [];
  let { server } = site.options;
  while (shields.length < count) {
    const store = await lab.proxy();
    const gateway = await lab.gateway({ ...site.options, server, via: store });
    await untilReady(gateway);
    shields.unshift({ gateway, store });
    server = site.options.server.replaceAll(site.origin.address, `127.0.0.1:${gateway.port}`);
  }
  await site.gateway.reload({ server });
  return { site, shields, edge: site.gateway };
}

for (const count of [1, 2]) {
  test(`an edge does not refill from a shield that lags, with ${count} of them`, async (t) => {
    const { site, shields, edge } = await startTiers(t, count);
    const purges = { '/url': { urls: ['/url'] }, '/try/a': { prefixes: ['/try/'] }, '/tag': { tags: ['t'] }, '/soft': { urls: ['/soft'], soft: true }, '/all': { all: true } };
    site.page('/tag', { xkey: 't' });
    const old = {};
    for (const path of Object.keys(purges)) old[path] = (await edge.get(path)).text;
    for (const { store } of shields) await store.down();

    for (const [path, data] of Object.entries(purges)) {
      await site.purge(data);
      const fresh = (await edge.get(path)).text;
      assert.ok(Number(fresh) > Number(old[path]), path);
      assert.equal((await edge.get(path)).text, fresh);
      assert.equal((await shields[0].gateway.get(path)).text, old[path], 'the shield has not heard of it');
    }
  });
}

test('a shield that keeps up still shields the origin, from purged pages and others', async (t) => {
  const { site, shields: [{ gateway: shield }], edge } = await startTiers(t);
  const other = await site.lab.gateway(edge.options);
  site.gateways.push(other);
  await site.ready();
  for (const path of ['/purged', '/kept']) await shield.get(path);
  await site.purge({ urls: ['/purged'], tags: ['t'] });
  for (const gateway of [edge, other]) for (const path of ['/purged', '/kept']) await gateway.get(path);
  assert.deepEqual([site.asked('/purged').length, site.asked('/kept').length], [2, 1]);
});

test('an edge does not keep what a shield serves after a soft purge', async (t) => {
  const { site, edge } = await startTiers(t);
  const old = (await edge.get('/a')).text;
  site.page('/a', {}, (seen, res) => void res.writeHead(503).end());
  await site.purge({ urls: ['/a'], soft: true });
  assert.equal((await edge.get('/a')).text, old);
  site.page('/a', {});
  assert.notEqual((await edge.get('/a')).text, old);
});

test('an edge does not keep the status of an error that a shield serves after a soft purge', async (t) => {
  const { site, shields: [{ gateway: shield }], edge } = await startTiers(t);
  await edge.reload({
    server: `${edge.options.server}
      location /new   { proxy_pass ${shield.url}; proxy_intercept_errors on; error_page 404 @sorry; }
      location @sorry { return 404 sorry; }`,
  });
  site.page('/new', { 'cache-control': 'max-age=3600' }, (seen, res) => void res.writeHead(404).end());
  await until(async () => cacheStatus(await shield.get('/new')) === 'HIT');
  site.page('/new', {}, (seen, res) => void res.writeHead(503).end());
  await site.purge({ urls: ['/new'], soft: true });
  for (let i = 0; i < 3; i++) await until(async () => (await edge.get('/new')).text === 'sorry');
  site.page('/new', {});
  assert.equal((await edge.get('/new')).status, 200);
});

/** One gateway with /a and /b in its cache. Its store is a directory, whose polls are quick on a busy machine too. */
async function startCached(t, timing) {
  const lab = await createLab(t);
  const origin = await lab.worker('w1', { record: false });
  const gateway = await lab.gateway({
    store: false,
    files: { 'bucket/.keep': '', 'html/both': '<!--# include virtual="/a" --><!--# include virtual="/b" -->' },
    http: ({ dir }) => `
      rivet_store file://${dir}/bucket; rivet_broadcast max_lag=off hint=1m ${timing};
      proxy_cache_path cache keys_zone=pages:1m; add_header x-cache $upstream_cache_status;`,
    server: `${apiSite()}
      location /both { ssi on; ssi_types *; root html; auth_request /a; }
      location /unguarded { ssi on; ssi_types *; alias html/both; }
      location / { rivet_purge on; proxy_cache pages; proxy_cache_valid 1h; proxy_pass http://${origin.address}; }`,
  });
  await untilReady(gateway);
  for (const path of ['/a', '/b']) await until(async () => cacheStatus(await gateway.get(path)) === 'HIT');
  return { gateway, origin };
}

const purged = (value) => ({ headers: { 'x-rivet-purged': value } });

test('a shield that lags fetches every slice anew', async (t) => {
  const { site, shields: [{ gateway: shield, store }] } = await startTiers(t);
  await shield.reload({
    server: `${shield.options.server}
      location /sliced {
        slice 1; proxy_cache_key $uri$slice_range; proxy_set_header Range $slice_range;
        proxy_pass http://${site.origin.address};
      }`,
  });
  const serve = (letter) => site.page('/sliced', {}, (seen, res) => {
    res.writeHead(206, { 'content-range': `${seen.headers.range.replace('=', ' ')}/3` }).end(letter);
  });
  serve('a');
  await until(async () => cacheStatus(await shield.get('/sliced')) === 'HIT');
  await store.down();
  serve('b');
  assert.equal((await shield.get('/sliced', purged('0'))).text, 'bbb');
});

describe('a visitor who sends the header', { concurrency: 2 }, () => {
  for (const [timing, pace] of [['', 1750], ['poll=10m', 3000]]) {
    test(`causes at most one poll in ${pace} ms, and does not get past the cache, with "${timing}"`, async (t) => {
      const { gateway } = await startCached(t, timing);
      const polls = async () => (await metrics(gateway)).rivet_polls_total;
      const [began, before] = [performance.now(), await polls()];
      await Promise.all(['0', '-1', 'x', '99999999999999999999', '5'].flatMap((value) => ['get', 'h2'].map(async (how) => {
        do assert.equal(cacheStatus(await gateway[how]('/a', purged(value))), 'HIT');
        while (performance.now() - began < 5000);
      })));
      // The start counts as a purge, which allows five more.
      const caused = await polls() - before;
      assert.ok(caused <= 5 + 3 + (performance.now() - began) / pace, `${caused} polls`);
    });
  }

  test('does not get past the cache through subrequests', async (t) => {
    const { gateway, origin } = await startCached(t, '');
    const [{ text }, asked] = [await gateway.get('/both'), origin.requests.length];
    assert.match(text, /"\/a".*"\/b"/);
    assert.equal((await gateway.get('/both', purged('0'))).text, text);
    assert.equal((await gateway.get('/unguarded', purged('0'))).text, text);
    assert.equal(origin.requests.length, asked);
  });

  test('waits less just after a purge, as an edge does', async (t) => {
    const { gateway } = await startCached(t, 'poll=10m');
    const waits = [];
    while (waits.length < 4) {
      assert.equal((await gateway.post('/_rivet/publish/cache.purge', { urls: ['/b'] })).status, 200);
      const began = performance.now();
      assert.equal(cacheStatus(await gateway.get('/a', purged('0'))), 'HIT');
      waits.push(performance.now() - began);
    }
    assert.ok(Math.min(...waits.slice(1)) < 2000, String(waits));
  });
});
