// An edge in front of a shield.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { CachedSite, cacheStatus } from './site.mjs';
import { untilReady } from '../lib/api.mjs';
import { createLab, range, until } from '../lib/index.mjs';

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

test('a visitor who sends the header waits for a poll, and does not get past the cache', async (t) => {
  const lab = await createLab(t);
  const gateway = await lab.gateway({
    http: 'proxy_cache_path cache keys_zone=pages:1m; add_header x-cache $upstream_cache_status;',
    server: `
      location /_rivet/ { rivet_api; rivet_tokens off; }
      location / { rivet_purge on; proxy_cache pages; proxy_cache_valid 1h; proxy_pass http://${(await lab.worker('w1')).address}; }`,
  });
  await untilReady(gateway);
  await until(async () => cacheStatus(await gateway.get('/a')) === 'HIT');
  const values = ['0', '-1', 'x', '99999999999999999999', ...range(10)];
  const responses = await Promise.all(values.flatMap((value) => ['get', 'h2'].map((how) => gateway[how]('/a', { headers: { 'x-rivet-purged': value } }))));
  assert.deepEqual([...new Set(responses.map(cacheStatus))], ['HIT']);
});
