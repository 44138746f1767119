// No response is older than a purge that its gateway had applied before the request.

import assert from 'node:assert/strict';
import http from 'node:http';
import { test } from 'node:test';
import { CachedSite, cacheStatus, expired } from './site.mjs';
import { untilReady } from '../lib/api.mjs';
import { createLab, mutant, random, range, sleep, until, withCrash } from '../lib/index.mjs';

const seed = Number(process.env.RIVET_SEED ?? 4);
const [pages, groups, writers, readers] = [12, 3, 4, 8];

const options = {
  processes: 3,
  // nginx says this, and misses, when another process has just stored a longer header.
  allow: [/cache file .* has too long header/],
  http: `
    upstream actors { rivet_workers; }
    rivet_purge on;
    proxy_cache pages;
    proxy_cache_revalidate on;
    proxy_cache_use_stale error updating http_503;`,
  server: (origin) => `
    location /plain/      { proxy_pass ${origin}; }
    location /background/ { proxy_pass ${origin}; proxy_cache_background_update on; }
    location /lock/       { proxy_pass ${origin}; proxy_cache_lock on; proxy_cache_lock_timeout 20ms; }
    location /gateway/    { rivet_route on; rivet_tokens off; proxy_pass http://actors; }`,
};

/** Serves each page's version, late at times, and with an ETag that never changes unless purges can be soft. */
function servePages(site, r, soft) {
  return range(pages).map((n) => {
    const group = n % groups;
    const location = ['/plain', '/background', '/lock', `/gateway/g${group}`][n % 4];
    const page = { group, prefix: `${location}/g${group}/`, url: `${location}/g${group}/${n}`, version: 0, floor: 0, softFloor: 0 };
    site.page(page.url.replace(/^\/gateway\/\w+/, ''), { 'cache-tag': `p${n}, g${group}`, vary: 'x-variant' }, async (seen, res) => {
      const body = String(page.version);
      const etag = `"${soft ? body : 'same'}"`;
      res.setHeader('etag', etag);
      if (r.chance(0.3)) res.setHeaders(new Map(Object.entries(expired)));
      if (r.chance(0.5)) await sleep(r.int(40));
      if (r.chance(0.1)) res.writeHead(503).end();
      else if (seen.headers['if-none-match'] === etag && r.chance(0.7)) res.writeHead(304).end();
      else res.end(body);
    });
    return Object.assign(page, { tag: `p${n}` });
  });
}

/** An event, and the pages that it must purge. */
function pickPurge(all, r) {
  const page = r.pick(all);
  const actor = `g${page.group}`;
  return r.pick([
    [{ urls: [page.url] }, [page]],
    [{ tags: [page.tag] }, [page]],
    [{ tags: [actor] }, all.filter(({ group }) => group === page.group)],
    [{ prefixes: [page.prefix] }, all.filter(({ url }) => url.startsWith(page.prefix))],
    [{ actors: [actor] }, all.filter(({ url }) => url.startsWith(`/gateway/${actor}/`))],
  ]);
}

/** Puts a shield between the site's gateways and its origin. It hears of purges 150 ms after they do. */
async function addShield(site) {
  const proxy = await site.lab.proxy();
  proxy.rule({}, { delay: 50 });
  const shield = await site.lab.gateway({ ...site.options, via: proxy });
  await untilReady(shield);
  const server = site.options.server.replaceAll(site.origin.address, `127.0.0.1:${shield.port}`);
  await Promise.all(site.gateways.map((gateway) => gateway.reload({ server })));
}

async function race(t, { purges, module, kill, soft, tiers }) {
  const lab = await createLab(t);
  await Promise.all(range(groups).map((n) => lab.actor(`g${n}`, 'w1')));
  const site = await CachedSite.start(lab, { ...options, ...module && { module } });
  if (tiers) await addShield(site);
  const all = servePages(site, random(seed), soft);
  const result = { stale: [], reads: 0, hits: 0, purges: 0 };
  let over = false;
  lab.defer(() => { over = true; });
  const going = () => !over && (result.purges < purges || result.reads < 6 * purges) && result.stale.length === 0;
  const lenient = (promise) => (kill ? promise.catch(() => undefined) : promise);

  const write = async (r) => {
    while (going()) {
      // Behind a shield, a read just after a purge is slow, and purges would leave no time for hits.
      if (tiers) await until(() => result.reads >= 10 * result.purges || !going());
      const [event, purged] = pickPurge(all, r);
      const versions = purged.map((page) => ++page.version);
      const floor = soft && r.chance(0.7) ? 'softFloor' : 'floor';
      await site.purge({ ...event, soft: floor === 'softFloor' });
      purged.forEach((page, i) => { page[floor] = Math.max(page[floor], versions[i]); });
      if (++result.purges % 20 === 0 && kill && going()) await kill(site);
    }
  };

  const read = async (r) => {
    const agent = new http.Agent({ keepAlive: true });
    while (going()) {
      const page = r.pick(all);
      const { floor: hardFloor, softFloor } = page;
      const res = await lenient(r.pick(site.gateways).get(page.url, { headers: { 'x-variant': r.int(2) }, agent: r.chance(0.8) && agent }));
      if (res?.status !== 200) continue;
      result.reads++;
      if (cacheStatus(res) === 'HIT') result.hits++;
      // What was purged softly may be served, but only if it says so, and never as a hit.
      const floor = res.headers['x-rivet-stale'] && cacheStatus(res) !== 'HIT' ? hardFloor : Math.max(hardFloor, softFloor);
      if (Number(res.text) < floor) result.stale.push(`${page.url}: ${cacheStatus(res)} of ${res.text} after ${floor}`);
    }
    agent.destroy();
  };

  await Promise.all([...range(writers).map((n) => write(random(seed + 100 + n))), ...range(tiers ? 3 * readers : readers).map((n) => read(random(seed + 200 + n)))]);
  t.diagnostic(`seed ${seed}: ${result.reads} reads, ${result.hits} hits, ${result.purges} purges, ${result.stale.length} stale`);
  return result;
}

test('readers that race writers and purges get nothing stale', async (t) => {
  const { stale, hits } = await race(t, { purges: 200 });
  assert.deepEqual(stale, []);
  assert.ok(hits > 0);
});

test('nor do they while processes are killed', async (t) => {
  let turn = Promise.resolve();
  const kill = (site) => (turn = turn.then(async () => {
    for (const pid of site.gateways[1].pids) await site.gateways[1].kill(pid);
  }));
  assert.deepEqual((await race(t, { purges: 60, kill })).stale, []);
});

test('the race finds stale responses once the check on tags is taken out', async (t) => {
  const module = await mutant('http/cache/tags.c', '!ngx_rivet_table_has_tags_after(&h->hard, n)', '1');
  assert.notDeepEqual((await race(t, { purges: 300, module })).stale, []);
});

for (const [what, how, broken] of [
  ['soft purges', { soft: true }, ['http/cache/cache.c', 'ngx_http_rivet_cache_find(r, ctx).soft > ctx->filled', '(ctx->filled = ngx_http_rivet_cache_find(r, ctx).soft, 0)']],
  ['a shield that lags', { tiers: true }, ['http/cache/tiers.c', 'if (h == NULL) {', 'if (1) {']],
  ['soft purges and such a shield', { soft: true, tiers: true }, ['http/cache/cache.c', 'r->upstream->cacheable = 0;', '']],
]) {
  test(`readers get nothing stale with ${what}`, async (t) => {
    const { stale, hits } = await race(t, { ...how, purges: 100 });
    assert.deepEqual(stale, []);
    assert.ok(hits > 0);
  });

  test(`the race with ${what} finds stale responses in a broken variant`, async (t) => {
    assert.notDeepEqual((await race(t, { ...how, purges: 3000, module: await mutant(...broken) })).stale, []);
  });
}

test('a purge whose process dies half way through is completed by another', async (t) => {
  const module = await withCrash('purge/history.c');
  const lab = await createLab(t);
  await lab.actor('g0', 'w1');
  const site = await CachedSite.start(lab, { ...options, gateways: 1, module, allow: [/exited on signal 9/] });
  const paths = ['/gateway/g0/a', '/plain/tag', '/plain/url'];
  site.page('/plain/tag', { 'cache-tag': 't' });
  for (const path of paths) await site.expectRefill(path);
  site.gateway.write('die', '');
  await lab.publish('cache.purge', { actors: ['g0'], tags: ['t'], urls: ['/plain/url'] });
  await site.applied({ log: 'by-hand', batch: 1 });
  assert.match(site.gateway.log, /exited on signal 9/);
  for (const path of paths) await site.expectRefill(path);
});
