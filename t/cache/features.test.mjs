// Purges against the features of nginx's cache, and against requests under way.

import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { CachedSite, cacheStatus, expired } from './site.mjs';
import { createLab, open, range, readAll, until } from '../lib/index.mjs';

let lab;
let site;

before(async () => {
  lab = await createLab();
  site = await CachedSite.start(lab, {
    processes: 3,
    http: 'rivet_purge on; proxy_cache pages;',
    server: (origin) => `
      location /            { proxy_pass ${origin}; }
      location /threads/    { proxy_pass ${origin}; aio threads; }
      location /lock/       { proxy_pass ${origin}; proxy_cache_lock on; proxy_cache_lock_timeout 1m; proxy_cache_lock_age 1m; }
      location /revalidate/ { proxy_pass ${origin}; proxy_cache_revalidate on; }
      location /stale/      { proxy_pass ${origin}; proxy_cache_use_stale error http_503; }
      location /updating/   { proxy_pass ${origin}; proxy_cache_use_stale updating; }
      location /background/ { proxy_pass ${origin}; proxy_cache_use_stale updating; proxy_cache_background_update on; }
      location /errors/     { proxy_pass ${origin}; proxy_cache_valid any 1h; proxy_intercept_errors on; error_page 404 @sorry; }
      location @sorry       { return 404 sorry; }
      location /slice/ {
        slice 4;
        proxy_pass ${origin};
        proxy_set_header Range $slice_range;
        proxy_cache_key $uri$slice_range;
      }`,
  });
});

after(() => lab.close());

const fail = (status) => (seen, res) => void res.writeHead(status).end('failed');
const cut = (seen, res) => void res.destroy();
const notModified = (seen, res) => void (seen.headers['if-none-match'] && res.writeHead(304).end());

/** A sliced response ends before its last slice is in the cache, but is logged after. */
async function getAndStore(gateway, path, options) {
  const logged = () => gateway.accessLog.split(` ${path} `).length;
  const earlier = logged();
  const res = await gateway.get(path, options);
  await until(() => logged() > earlier);
  return res;
}

const getAll = (path, options) => Promise.all(site.gateways.map((gateway) => getAndStore(gateway, path, options)));

const sliceOf = (text) => (seen, res) => {
  const [from, to] = seen.headers.range.match(/\d+/g).map(Number);
  res.writeHead(206, { 'content-range': `bytes ${from}-${to}/${text.length}` }).end(text.slice(from, to + 1));
};

for (const kind of ['urls', 'prefixes', 'tags']) {
  describe(`a purge by ${kind}`, () => {
    /** A path that no other test uses, which is also its tag. */
    const subject = (location, name = 'a') => {
      const path = `/${location}/${kind}/${name}`;
      return { path, tag: { 'cache-tag': path }, purge: () => site.purge({ [kind]: [path] }) };
    };

    test('takes every Vary variant', async () => {
      const { path, tag, purge } = subject('vary');
      const variants = ['de', 'en', 'fr'].map((language) => ({ headers: { 'accept-language': language } }));
      site.page(path, { ...tag, vary: 'Accept-Language' });
      for (const variant of variants) await site.expectRefill(path, variant);
      await purge();
      for (const variant of variants.reverse()) await site.expectRefill(path, variant);
      for (const variant of variants) await site.expect('HIT', path, variant);
    });

    test('works when cache files are read by threads', async () => {
      const { path, tag, purge } = subject('threads');
      site.page(path, tag);
      await site.expectRefill(path);
      await purge();
      await site.expectRefill(path);
    });

    test('takes every slice', async () => {
      const { path, tag, purge } = subject('slice');
      site.page(path, tag, sliceOf('aaaabbbbcccc'));
      assert.deepEqual((await getAll(path)).map((res) => res.text), ['aaaabbbbcccc', 'aaaabbbbcccc']);
      site.page(path, tag, sliceOf('AAAABBBBCCCC'));
      assert.equal((await getAndStore(site.gateway, path)).text, 'aaaabbbbcccc');
      await purge();
      assert.equal((await getAndStore(site.gateway, path, { headers: { range: 'bytes=5-6' } })).text, 'BB');
      assert.deepEqual((await getAll(path)).map((res) => res.text), ['AAAABBBBCCCC', 'AAAABBBBCCCC']);
      await site.expect('HIT', path);
      assert.equal(site.asked(path).length, 12);
    });

    for (const [outcome, name, validator] of [
      ['cuts off a sliced response that has no validator', 'bare', {}],
      ['lets an unchanged sliced response go on', 'dated', { 'last-modified': 'Mon, 01 Jan 2024 00:00:00 GMT' }],
    ]) {
      test(outcome, async () => {
        const { path, tag, purge } = subject('slice', name);
        const headers = { ...tag, ...validator };
        let second;
        site.page(path, headers, (seen, res) => {
          second = site.hold(path, headers, sliceOf('aaaabbbbcccc'));
          sliceOf('aaaabbbbcccc')(seen, res);
        });
        const body = open(site.gateway.port, path).then(readAll).then(String, () => 'cut off');
        await (await until(() => second)).reached;
        await purge();
        second.release();
        assert.equal(await body, name === 'bare' ? 'cut off' : 'aaaabbbbcccc');
        site.page(path, headers, sliceOf('AAAABBBBCCCC'));
        assert.equal((await site.gateway.get(path)).text.slice(0, 8), 'AAAABBBB');
      });
    }

    test('wins over a slow fill', async () => {
      const { path, tag, purge } = subject('fill');
      const fill = site.hold(path, tag);
      const slow = site.gateway.get(path);
      await fill.reached;
      await purge();
      fill.release();
      await slow;
      await site.expectRefill(path);
    });

    test('wins over a slow fill that others wait for', async () => {
      const { path, tag, purge } = subject('lock', 'waited');
      const fill = site.hold(path, tag);
      const slow = site.gateway.get(path);
      await fill.reached;
      const waiters = Promise.all(range(4).map(() => site.gateway.get(path)));
      await purge();
      fill.release();
      const old = Number((await slow).text);
      assert.ok((await waiters).every((res) => Number(res.text) > old));
      assert.equal(site.asked(path).length, 2);
    });

    test('wins over a slow 304', async () => {
      const { path, tag, purge } = subject('revalidate', 'slow');
      site.page(path, { ...tag, ...expired, etag: '"1"' });
      await site.gateway.get(path);
      const revalidation = site.hold(path, { ...tag, 'x-accel-expires': '600', etag: '"1"' }, notModified);
      const slow = site.gateway.get(path);
      await revalidation.reached;
      await purge();
      revalidation.release();
      assert.equal(cacheStatus(await slow), 'REVALIDATED');
      await site.expectRefill(path);
      assert.equal(site.asked(path).length, 4, 'no request was sent twice');
    });

    test('leaves nothing to revalidate', async () => {
      const { path, tag, purge } = subject('revalidate');
      site.page(path, { ...tag, ...expired, etag: '"1"' }, notModified);
      await site.expect('MISS', path);
      await site.purge({ tags: ['unrelated'] });
      await site.expect('REVALIDATED', path);
      await purge();
      site.page(path, { ...tag, etag: '"1"' }, notModified);
      await site.expectRefill(path);
      assert.equal(site.asked(path).length, 6, 'no request was sent twice');
    });

    for (const [name, handler, status] of [['503', fail(503), 503], ['broken connection', cut, 502]]) {
      test(`leaves no stale copy to hide a ${name}, even one that is under way`, async () => {
        const { path, tag, purge } = subject('stale', status);
        site.page(path, { ...tag, ...expired });
        await site.expect('MISS', path);
        site.page(path, {}, handler);
        await site.expect('STALE', path);
        const failure = site.hold(path, {}, handler);
        const slow = site.gateway.get(path);
        await failure.reached;
        await purge();
        failure.release();
        const responses = [await slow, ...await getAll(path)];
        assert.deepEqual(responses.map((res) => [res.status, res.headers['cache-tag']]), range(3).map(() => [status, undefined]));
        assert.equal(site.asked(path).length, 7, 'no request was sent twice');
      });
    }

    test('leaves no stale copy to serve while another request updates it', async () => {
      const { path, tag, purge } = subject('updating');
      site.page(path, { ...tag, ...expired });
      await site.gateway.get(path);
      const update = site.hold(path, tag);
      const slow = site.gateway.get(path);
      await update.reached;
      assert.equal(cacheStatus(await site.gateway.get(path)), 'UPDATING');
      await purge();
      const [fresh] = await site.expectRefill(path);
      update.release();
      await slow;
      assert.equal((await site.gateway.get(path)).text, fresh.text);
    });

    test('leaves no stale copy to serve during a background update, and that update still works', async () => {
      const { path, tag, purge } = subject('background');
      site.page(path, { ...tag, ...expired });
      const old = await site.gateway.get(path);
      await purge();
      assert.ok(Number((await site.gateway.get(path)).text) > Number(old.text));
      site.page(path, tag, () => 'updated');
      await until(async () => {
        const res = await site.gateway.get(path);
        assert.notEqual(cacheStatus(res), 'MISS');
        return cacheStatus(res) === 'HIT' && res.text === 'updated';
      });
    });

    for (const [name, handler] of [['an intercepted 404', fail(404)], ['a 410', fail(410)]]) {
      test(`leaves no trace of ${name}`, async () => {
        const { path, tag, purge } = subject('errors', name.slice(-3));
        site.page(path, tag, handler);
        await getAll(path);
        site.page(path, tag);
        await purge();
        assert.equal((await site.expectRefill(path))[0].status, 200);
      });
    }
  });
}

test('an error that nginx caches without a file is purged', async () => {
  for (const [path, handler, status] of [['/errors/cut', cut, 502], ['/errors/missing', fail(404), 404]]) {
    site.page(path, {}, handler);
    await getAll(path);
    site.page(path, {});
    assert.equal((await site.gateway.get(path)).status, status);
    await site.purge({ urls: [path] });
    assert.equal((await site.expectRefill(path))[0].status, 200);
  }
});

test('a crowd that finds a purged tag makes one request under the cache lock', async () => {
  site.page('/lock/crowd', { 'cache-tag': 'crowd' });
  await site.expectRefill('/lock/crowd');
  await site.purge({ tags: ['crowd'] });
  const responses = await Promise.all(range(20).map(() => site.gateway.get('/lock/crowd')));
  assert.equal(new Set(responses.map((res) => res.text)).size, 1);
  assert.equal(site.asked('/lock/crowd').length, 3);
});

test('a tag that a 304 adds can be purged, and a 304 with the same tags costs nothing', async () => {
  const path = '/revalidate/retagged';
  site.page(path, { ...expired, 'cache-tag': 'x, y', etag: '"1"' });
  await site.expect('MISS', path);
  site.page(path, { ...expired, 'cache-tag': 'y,x', etag: '"1"' }, notModified);
  await site.expect('REVALIDATED', path);
  site.page(path, { 'x-accel-expires': '600', 'cache-tag': 'x, added', etag: '"1"' }, notModified);
  await site.expect('REVALIDATED', path);
  await site.purge({ tags: ['added'] });
  await site.expectRefill(path);
});
