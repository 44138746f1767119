// What real purge clients send, across two gateways.

import assert from 'node:assert/strict';
import net from 'node:net';
import { after, before, test } from 'node:test';
import { CachedSite, cacheStatus } from './site.mjs';
import { createLab, until } from '../lib/index.mjs';

const on = (host) => ({ headers: { host } });

let lab;
let proxy;
let site;

before(async () => {
  lab = await createLab();
  proxy = await lab.proxy();
  site = await CachedSite.start(lab, {
    via: proxy,
    http: 'proxy_cache pages; proxy_cache_key $host$request_uri; rivet_tag_headers X-Labels;',
    server: (origin) => `
      rivet_purge_requests host=$http_x_site allow=127.0.0.1;
      location /         { proxy_pass ${origin}; }
      location /uncached { proxy_pass ${origin}; proxy_cache off; }
      location ~ ^/purge(/.*) { rivet_purge_requests url=$1 allow=127.0.0.1; }`,
  });
});

after(() => lab.close());

async function fill(...pages) {
  await site.purge({ all: true });
  for (const page of pages) await site.expectRefill(...[page].flat());
}

const fosBan = { 'x-host': '.*', 'x-url': '.*', 'x-content-type': '.*' };

for (const [client, method, target, headers, gone, kept] of [
  ['W3 Total Cache', 'PURGE', '/blog/.*', {}, ['/blog/', '/blog/a/b'], ['/blogs', '/']],
  ['Proxy Cache Purge', 'PURGE', '/blog/.*', { 'x-purge-method': 'regex' }, ['/blog/', '/blog/a'], ['/blogs', '/']],
  ['Proxy Cache Purge', 'PURGE', '/blog/', { 'x-purge-method': 'default' }, ['/blog/'], ['/blog/a', '/']],
  ['a pattern that is understood in part', 'PURGE', '/blog/x?[0-9]+', { 'x-purge-method': 'regex' }, ['/blog/1', '/blog/x1'], ['/']],
  ['Nginx Helper', 'GET', '/purge/blog/', {}, ['/blog/'], ['/blog/a']],
  ['Nginx Helper in a folder', 'PURGE', '/blog/purgeall', {}, ['/blog/', '/blog/a'], ['/']],
  ['FOSHttpCache', 'PURGE', '/p', {}, ['/p'], ['/page']],
  ['FOSHttpCache', 'BAN', '/', { ...fosBan, 'x-url': '^/blog/.*' }, ['/blog/a'], ['/']],
  ["Drupal's Varnish purger", 'URIBAN', '/blog/', {}, ['/blog/', '/blog/a'], ['/']],
  ['a client with a key and a tracer', 'PURGE', '/p', { 'x-purge-key': 'k', 'x-datadog-tags': 'a=b' }, ['/p'], ['/']],
]) {
  test(`${client}: ${method} ${target} ${JSON.stringify(headers)} purges its paths`, async () => {
    await fill(...gone, ...kept);
    await site.send(method, target, headers);
    for (const path of gone) await site.expectRefill(path);
    for (const path of kept) await site.expect('HIT', path);
  });
}

for (const [client, method, target, headers] of [
  ['W3 Total Cache', 'PURGE', '/.*', {}],
  ["W3 Total Cache's sitemaps", 'PURGE', '/([a-z0-9_\\-]*?)sitemap([a-z0-9_\\-]*)?\\.xml', {}],
  ['Proxy Cache Purge', 'PURGE', '/.*', { 'x-purge-method': 'regex' }],
  ['Nginx Helper', 'PURGE', '/purgeall', {}],
  ['Magento', 'PURGE', '/', { 'x-magento-tags-pattern': '.*' }],
  ['a pattern of tags with a wildcard', 'PURGE', '/', { 'x-magento-tags-pattern': '((^|,)cat_p_[0-9]+(,|$))' }],
  ['FOSHttpCache', 'BAN', '/', fosBan],
  ['FOSHttpCache', 'PURGE', '/', { 'clear-cache': 'true' }],
  ['Shopware with Redis', 'BAN', '/', {}],
]) {
  test(`${client}: ${method} ${target} ${JSON.stringify(headers)} purges one site, or all`, async () => {
    await fill(['/a/b', on('a.test')], ['/a/b', on('b.test')]);
    await site.send(method, target, { ...headers, 'x-site': 'a.test' });
    await site.expectRefill('/a/b', on('a.test'));
    await site.expect('HIT', '/a/b', on('b.test'));
    assert.deepEqual(await site.send(method, target, headers), { prefixes: ['/'] });
    for (const host of ['a.test', 'b.test']) await site.expectRefill('/a/b', on(host));
  });
}

// The response header, three of its values, and a request that purges the first two.
for (const [client, header, values, method, headers] of [
  ['Magento', 'X-Magento-Tags', ['store,cat_p_1', 'cat_c_2,store', 'cat_p_11,store'], 'PURGE', { 'x-magento-tags-pattern': '((^|,)cat_p_1(,|$))|((^|,)cat_c_2(,|$))' }],
  ['Drupal', 'Cache-Tags', ['rendered node:1', 'node_list rendered', 'node:11 rendered'], 'BAN', { 'cache-tags': 'node:1 node_list' }],
  ['Drupal', 'Cache-Tags', ['rendered node:1', 'node_list rendered', 'node:11 rendered'], 'PURGE', { 'cache-tags': 'node:1 node_list' }],
  ['Drupal', 'Purge-Cache-Tags', ['a config:system.site', 'node_list a', 'config:system a'], 'BAN', { 'purge-cache-tags': 'config:system.site|node_list' }],
  ['API Platform', 'Surrogate-Key', ['/books, /books/1', '/books/3,/books', '/books/11'], 'PURGE', { 'surrogate-key': '/books/1, /books/3' }],
  ['API Platform', 'xkey', ['x a', 'b x', 'ab x'], 'PURGE', { xkey: 'a b' }],
  ['API Platform', 'Cache-Tags', ['/a,/b-c/1', '/d.json,/a', '/a'], 'BAN', { 'apiplatform-ban-regex': '(/b\\-c/1|/d\\.json)($|\\,)' }],
  ['FOSHttpCache', 'X-Cache-Tags', ['x,a-1', 'b,x', 'a,x'], 'BAN', { ...fosBan, 'x-cache-tags': '(^|,)(a\\-1|b)(,|$)' }],
  ['FOSHttpCache 1', 'X-Cache-Tags', ['x,a', 'b,x', 'x'], 'BAN', { ...fosBan, 'x-cache-tags': '(a|b)(,.+)?$' }],
  ['FOSHttpCache', 'xkey', ['x a', 'b x', 'x'], 'PURGEKEYS', { 'xkey-purge': 'a b' }],
  ['FOSHttpCache', 'X-Cache-Tags', ['x,a', 'b|c,x', 'x'], 'PURGETAGS', { 'x-cache-tags': 'a,b|c' }],
  ['Proxy Cache Purge', 'X-Cache-Tags', ['x,p-1', 'home,x', 'p-11'], 'PURGE', { 'x-purge-method': 'tags', 'x-cache-tags-pattern': 'p\\-1|home' }],
  ["Cloudflare's convention", 'Cache-Tag', ['x,a', 'b x', 'x'], 'PURGE', { 'cache-tag': 'a,b' }],
  ['FOSHttpCache', 'Cache-Tag', ['x,a-1', 'b,x', 'a,x'], 'BAN', { ...fosBan, 'cache-tag': '(^|,)(a\\-1|b)(,|$)' }],
  ['FOSHttpCache 1', 'xkey', ['x a', 'a', 'x'], 'BAN', { ...fosBan, xkey: '(a)(,.+)?$' }],
  ['Drupal', 'Surrogate-Key', ['x node:1', 'node_list x', 'x'], 'BAN', { 'surrogate-key': 'node:1|node_list' }],
  ['a tag in parentheses', 'Surrogate-Key', ['(none)', 'x (none)', 'x'], 'PURGE', { 'surrogate-key': '(none)' }],
  ['tags that are URLs', 'Surrogate-Key', ['/a?b=1', '/c(1)', '/a'], 'PURGE', { 'surrogate-key': '/a?b=1 /c(1)' }],
  ['RFC 9875', 'Cache-Groups', ['"x", "a"', '"b c";p=1', '"b", "x"'], 'PURGE', { 'cache-groups': '"a", "b c"' }],
  ['rivet_tag_headers', 'X-Labels', ['x a', 'b,x', 'x'], 'PURGE', { 'x-labels': 'a b' }],
]) {
  test(`${client}: ${method} / ${JSON.stringify(headers)} purges by ${header}, and not the home page`, async () => {
    values.forEach((value, i) => site.page(`/tagged/${i}`, { [header]: value }));
    await fill('/', '/tagged/0', '/tagged/1', '/tagged/2');
    await site.send(method, '/', headers);
    for (const path of ['/tagged/0', '/tagged/1']) await site.expectRefill(path);
    for (const path of ['/', '/tagged/2']) await site.expect('HIT', path);
  });
}

for (const [client, method, target, headers] of [
  ['Fastly', 'PURGE', '/soft', { 'fastly-soft-purge': '1' }],
  ['Fastly', 'PURGE', '/', { 'fastly-soft-purge': '1', 'surrogate-key': 's' }],
  ['FOSHttpCache', 'PURGEKEYS', '/', { 'xkey-softpurge': 's' }],
]) {
  test(`${client}: ${method} ${target} ${JSON.stringify(headers)} marks a page as expired`, async () => {
    site.page('/soft', { xkey: 's' });
    await fill('/soft', '/');
    await site.send(method, target, headers);
    await site.expect('EXPIRED', '/soft');
    for (const path of ['/soft', '/']) await site.expect('HIT', path);
  });
}

test('Magento purges though it closes without reading', async () => {
  site.page('/product', { 'x-magento-tags': 'cat_p_1' });
  await fill('/product', '/');
  const socket = net.connect(site.gateway.port, '127.0.0.1');
  socket.write('PURGE / HTTP/1.1\r\nHost: cache\r\nX-Magento-Tags-Pattern: ((^|,)cat_p_1(,|$))\r\n\r\n', () => socket.destroy());
  for (const gateway of site.gateways) await until(async () => cacheStatus(await gateway.get('/product')) === 'MISS');
  await site.expect('HIT', '/');
});

test('tags can be kept to one site, and a reader that ignores "tagged" purges all of that site', async () => {
  site.page('/shared', { xkey: 'a' });
  await fill(['/shared', on('a.test')], ['/shared', on('b.test')], ['/', on('a.test')]);
  assert.deepEqual(await site.send('PURGE', '/', { xkey: 'a', 'x-site': 'A.test' }), { prefixes: ['https://A.test/'], tagged: ['a'] });
  await site.expectRefill('/shared', on('a.test'));
  await site.expect('HIT', '/shared', on('b.test'));
  await site.expect('HIT', '/', on('a.test'));
});

test('what is not understood gets a 400 and a line in the log, and publishes nothing', async () => {
  const written = await lab.bucket.keys('batches/');
  for (const [method, headers, message] of [
    ['PURGE', { 'x-pool': 'blue' }, /"x-pool" is not a known header/],
    ['PURGE', { 'x-litespeed-purge': '*' }, /"x-litespeed-purge" is not a known header/],
    ['BAN', { 'varnish-ban-typo3-pid': '1' }, /"varnish-ban-typo3-pid" is not a known header/],
    ['PURGE', { 'x-purge-method': 'fuzzy' }, /"x-purge-method" must be/],
    ['PURGE', { 'x-purge-method': 'tags' }, /"PURGE" asks for tags, and names none/],
    ['PURGEKEYS', {}, /"PURGEKEYS" asks for tags, and names none/],
    ['PURGE', { 'surrogate-key': ',' }, /"surrogate-key" names no tag/],
    ['PURGE', { 'surrogate-key': 'post-*' }, /no wildcards/],
    ['PURGE', { 'x-magento-tags-pattern': '' }, /"x-magento-tags-pattern" names no tag/],
    ['PURGE', { 'x-magento-tags-pattern': '((^|,)a(,|$)' }, /unmatched parentheses/],
  ]) {
    const res = await site.gateway.request('/', { method, headers });
    assert.equal(res.status, 400, String(message));
    assert.match(res.json.message, message);
    assert.match(site.gateway.log, message);
  }
  assert.deepEqual(await lab.bucket.keys('batches/'), written);
});

test('Cache-Group-Invalidation purges its groups on its own host, unless the method is safe', async () => {
  site.page('/grouped', { 'cache-groups': '"other", "g"' });
  site.page('/uncached', { 'cache-group-invalidation': '"g"' });
  await fill(['/grouped', on('a.test')], ['/grouped', on('b.test')], ['/', on('a.test')]);
  await site.gateway.get('/uncached', on('a.test'));
  await site.expect('HIT', '/grouped', on('a.test'));

  const write = proxy.rule({ method: 'PUT', key: /^batches\// }, { hold: 'request' });
  await site.gateway.post('/uncached', '', on('a.test'));
  assert.equal(cacheStatus(await site.gateway.get('/grouped', on('a.test'))), 'MISS');
  write.release();
  await until(async () => cacheStatus(await site.gateways[1].get('/grouped', on('a.test'))) === 'MISS');
  await site.expect('HIT', '/grouped', on('b.test'));
  await site.expect('HIT', '/', on('a.test'));
});

test('groups that the store refused are made up for once it takes writes again, after a reload too', async () => {
  site.page('/edit', { 'cache-group-invalidation': '"g"' });
  site.page('/grouped', { 'cache-groups': '"g"' });
  await fill('/grouped');
  const refusal = proxy.rule({ method: 'PUT', key: /^batches\// }, { status: 403 });
  assert.equal((await site.gateway.post('/edit', '')).status, 200);
  await site.gateway.untilLog(/a purge was not broadcast/, { timeout: 30000 });
  await site.gateway.reload();
  refusal.release();
  await until(async () => cacheStatus(await site.gateways[1].get('/grouped')) === 'MISS', { every: 50 });
});
