// Soft purges.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { CachedSite, cacheStatus } from './site.mjs';
import { createLab, range, until } from '../lib/index.mjs';

let lab;
let site;

before(async () => {
  lab = await createLab();
  site = await CachedSite.start(lab, {
    http: 'rivet_purge on; rivet_state state; proxy_cache pages; proxy_cache_revalidate on; proxy_cache_use_stale http_503 updating;',
    server: (origin) => `
      location /            { proxy_pass ${origin}; }
      location /background/ { proxy_pass ${origin}; proxy_cache_background_update on; }
      location /errors/     { proxy_pass ${origin}; proxy_cache_valid any 1h; proxy_intercept_errors on; error_page 404 @sorry; }
      location @sorry       { return 404 sorry; }`,
  });
});

after(() => lab.close());

const fail = (status) => (seen, res) => void res.writeHead(status).end();
const notModified = (seen, res) => void (seen.headers['if-none-match'] && res.writeHead(304).end());

/** The file's header is rewritten after a revalidated response is sent, and before it is logged. */
async function expectRevalidated(path, options) {
  const logged = () => site.gateways.map((gateway) => gateway.accessLog.split(` ${path} `).length);
  const earlier = logged();
  await site.expect('REVALIDATED', path, options);
  await until(() => logged().every((lines, i) => lines > earlier[i]));
}

for (const kind of ['urls', 'prefixes', 'tags', 'all']) {
  const subject = (name) => {
    const path = `/${name}/${kind}`;
    const data = { [kind]: kind === 'all' || [path] };
    return { path, tag: { 'cache-tag': path }, hard: () => site.purge(data), soft: () => site.purge({ ...data, soft: true }) };
  };

  test(`a soft purge by ${kind} has the response revalidated once, in each variant`, async () => {
    const { path, tag, soft } = subject('revalidated');
    const variants = ['de', 'en'].map((language) => ({ headers: { 'accept-language': language } }));
    site.page(path, { ...tag, etag: '"1"', vary: 'Accept-Language' }, notModified);
    for (const variant of variants) await site.expectRefill(path, variant);
    await site.expectRefill(`/kept/${kind}`);
    await soft();
    for (const variant of variants) {
      await expectRevalidated(path, variant);
      await site.expect('HIT', path, variant);
    }
    await site.expect(kind === 'all' ? 'EXPIRED' : 'HIT', `/kept/${kind}`);
  });

  test(`a soft purge by ${kind} leaves a copy for a failing origin, until a hard one`, async () => {
    const { path, tag, soft, hard } = subject('failing');
    site.page(path, tag);
    await site.expectRefill(path);
    site.page(path, tag, fail(503));
    await soft();
    for (const res of await site.expect('STALE', path)) assert.equal(res.headers['x-rivet-stale'], '1');
    await hard();
    await soft();
    for (const res of await site.expect('MISS', path)) assert.equal(res.status, 503);
  });

  test(`a soft purge by ${kind} wins over a slow fill`, async () => {
    const { path, tag, soft } = subject('slow');
    const fill = site.hold(path, tag);
    const slow = site.gateway.get(path);
    await fill.reached;
    await soft();
    fill.release();
    await slow;
    assert.equal(cacheStatus(await site.gateway.get(path)), 'EXPIRED');
  });
}

test('a crowd after a soft purge gets the old page at once, and the origin one request', async () => {
  const path = '/background/crowd';
  const [old] = await site.expectRefill(path);
  const update = site.hold(path, {});
  await site.purge({ urls: [path], soft: true });
  const crowd = Promise.all(range(20).map(() => site.gateway.get(path)));
  await update.reached;
  await until(() => site.gateway.accessLog.split(` ${path} `).length > 2 + 19);
  update.release();
  assert.deepEqual([...new Set((await crowd).map((res) => res.text))], [old.text]);
  await until(async () => cacheStatus(await site.gateway.get(path)) === 'HIT');
  assert.equal(site.asked(path).length, 3);
});

test('a soft purge drops an error that nginx caches without a file', async () => {
  await site.purge({ all: true });
  site.page('/errors/a', {}, fail(404));
  await site.gateway.get('/errors/a');
  await until(() => site.gateway.accessLog.includes('/errors/a'));
  site.page('/errors/a', {});
  assert.equal((await site.gateway.get('/errors/a')).status, 404);
  await site.purge({ urls: ['/errors/a'], soft: true });
  await until(async () => (await site.gateway.get('/errors/a')).status === 200);
});

test('after thousands of purges, a soft one is neither missed nor made hard, and hits come back', async () => {
  await lab.log('many').append(range(20000).map(() => ({ subject: 'cache.purge', data: { urls: ['/filler'] } })));
  await site.applied({ log: 'many', batch: 1 });
  site.page('/worn', { etag: '"1"' }, notModified);
  await site.expectRefill('/worn');
  for (let round = 0; round < 2; round++) {
    await site.purge({ urls: ['/worn'], soft: true });
    await expectRevalidated('/worn');
    for (const gateway of site.gateways) {
      await until(async () => {
        const status = cacheStatus(await gateway.get('/worn'));
        assert.notEqual(status, 'MISS');
        return status === 'HIT';
      }, { every: 100 });
    }
  }
});

test('a restart forgets no soft purge', async () => {
  await site.purge({ all: true });
  site.page('/saved/tag', { xkey: 'saved' });
  const paths = ['/saved/url', '/saved/prefix/a', '/saved/tag'];
  for (const path of [...paths, '/saved/kept']) await site.expectRefill(path);
  await site.purge({ urls: ['/saved/url'], prefixes: ['/saved/prefix/'], tags: ['saved'], soft: true });
  for (const gateway of site.gateways) await gateway.restart();
  await site.ready();
  for (const path of paths) await site.expectRefill(path);
  await site.expect('HIT', '/saved/kept');
});
