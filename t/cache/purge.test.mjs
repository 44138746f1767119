// What a purge matches, in ordinary locations.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { after, before, test } from 'node:test';
import { CachedSite, cacheStatus } from './site.mjs';
import { build, createLab, range } from '../lib/index.mjs';

const host = (name) => ({ headers: { host: name } });
const large = Buffer.alloc(300000, 'video');

let lab;
let site;

before(async () => {
  lab = await createLab();
  site = await CachedSite.start(lab, {
    allow: [/absent\.sock/],
    http: `
      rivet_purge on;
      proxy_cache pages;
      proxy_cache_path second keys_zone=second:1m;`,
    server: (origin) => `
      location /          { proxy_pass ${origin}; proxy_cache_key $host$request_uri; }
      location /default/  { proxy_pass ${origin}; }
      location /fixed/    { proxy_pass ${origin}; proxy_cache_key one; }
      location /zones/    { proxy_pass ${origin}; proxy_cache $arg_zone; }
      location /off/      { proxy_pass ${origin}; rivet_purge off; }
      location /hidden/   { proxy_pass ${origin}; proxy_hide_header Cache-Tag; }
      location /rewrite/  { rewrite ^/rewrite/(.*) /default/rewritten/$1 last; }
      location /try/      { try_files $uri /default/tried$uri; }
      location /named/    { try_files $uri @origin; }
      location @origin    { proxy_pass ${origin}; }
      location /error/    { error_page 404 = /default/error-page; return 404; }
      location /accel/    { proxy_pass ${origin}; proxy_cache off; }
      location /if/       { proxy_pass ${origin}; if ($arg_a) { set $a 1; } }
      location /if-pass/  { if ($arg_a) { proxy_pass ${origin}; } }
      location /limit/    { proxy_pass ${origin}; limit_except POST { allow all; } }
      location /ssi/      { ssi on; default_type text/html; return 200 '<!--# include virtual="/default/part" -->'; }
      location /store/    { proxy_pass ${origin}; proxy_cache off; proxy_store on; }
      location /memcached/ { set $memcached_key k; memcached_pass unix:absent.sock; }
      location /guarded/  { auth_request /default/auth; proxy_pass ${origin}; }`,
  });
});

after(() => lab.close());

test('a URL is purged on every gateway, with any query, and its neighbours stay', async () => {
  const [gone, kept] = [['/url/a', '/url/a?x=1'], ['/url/a/', '/url/ab', '/url/A', '/url']];
  for (const path of [...gone, ...kept]) await site.expectRefill(path);
  await site.purge({ urls: ['/url/a?other'] });
  for (const path of gone) await site.expectRefill(path);
  for (const path of kept) await site.expect('HIT', path);
});

test('a path is purged on any host, and a whole URL on its own host only', async () => {
  for (const name of ['a.test', 'b.test']) await site.expectRefill('/host', host(name));
  await site.purge({ urls: ['https://A.Test.:443/host'] });
  await site.expectRefill('/host', host('a.TEST:80'));
  await site.expect('HIT', '/host', host('b.test'));
  await site.purge({ prefixes: ['//b.test/ho'] });
  await site.expect('HIT', '/host', host('a.test'));
  await site.expectRefill('/host', host('b.test'));
  await site.purge({ urls: ['/host'] });
  for (const name of ['a.test', 'b.test']) await site.expectRefill('/host', host(name));
});

test('all spellings of a URL are purged together', async () => {
  const spellings = ['/s/~%C3%A9', '/s/%7E%c3%a9', '/s//~%C3%A9', '/s/x/../~%C3%A9', '/./%73%2F~%C3%A9'];
  for (const path of spellings) await site.expectRefill(path);
  await site.purge({ urls: ['/s/%7eé'] });
  for (const path of spellings) await site.expectRefill(path);
});

test('a prefix is any leading bytes, however long', async () => {
  const long = `/p/${'x'.repeat(2000)}`;
  const [gone, kept] = [['/p/ab', '/p/abc', '/p/a%62/c?d', `${long}yz`], ['/p/a', '/p/ac', '/q/p/ab', `${long}z`]];
  for (const path of [...gone, ...kept]) await site.expectRefill(path);
  await site.purge({ prefixes: ['/p/ab', `${long}y`] });
  for (const path of gone) await site.expectRefill(path);
  for (const path of kept) await site.expect('HIT', path);
});

test('tags come from every Cache-Tag and Surrogate-Key header, hidden or not', async () => {
  const gone = {
    '/t/commas': { 'Cache-Tag': 'one , two words,three' },
    '/t/spaces': { 'surrogate-key': 'four\tfive  six' },
    '/t/repeated': { 'cache-tag': ['seven', 'Eight'] },
    '/hidden/tag': { 'cache-tag': 'nine' },
  };
  const kept = { '/t/other': { 'cache-tag': 'twofold, fivefold' }, '/t/none': {} };
  for (const [path, headers] of Object.entries({ ...gone, ...kept })) {
    site.page(path, headers);
    await site.expectRefill(path);
  }
  await site.purge({ tags: ['two words', 'five', 'eight', 'nine'] });
  for (const path of Object.keys(gone)) await site.expectRefill(path);
  for (const path of Object.keys(kept)) await site.expect('HIT', path);
});

test('a purged tag spares other queries of the same path', async () => {
  site.page('/by-query', {}, (seen, res) => void res.setHeader('cache-tag', seen.url));
  for (const path of ['/by-query?1', '/by-query?2']) await site.expectRefill(path);
  await site.purge({ tags: ['/by-query?1'] });
  await site.expectRefill('/by-query?1');
  await site.expect('HIT', '/by-query?2');
});

test('a new URL whose tag was purged earlier is a hit at its second request', async () => {
  await site.purge({ tags: ['earlier'] });
  site.page('/t/new', { 'cache-tag': 'earlier' });
  await site.expectRefill('/t/new');
});

test('tags are still told apart after thousands of purges', async () => {
  const events = range(5000).map((n) => ({ subject: 'cache.purge', data: { tags: [n === 4000 ? 'worn' : 'filler'] } }));
  await lab.log('many').append(events);
  await site.applied({ log: 'many', batch: 1 });
  site.page('/t/worn', { 'cache-tag': 'worn' });
  await site.expectRefill('/t/worn');
  await site.purge({ tags: ['worn'] });
  await site.expectRefill('/t/worn');

  // So far past its key's number, a fill's is rounded down, and the latest purge may cost it one more miss.
  site.page('/t/rounded', { 'cache-tag': 'worn' });
  await site.expect('MISS', '/t/rounded');
  await Promise.all(site.gateways.map((gateway) => gateway.get('/t/rounded')));
  await site.expect('HIT', '/t/rounded');
  await site.purge({ all: true });
});

test('nothing of a purged response shows in the one that replaces it', async () => {
  const stale = { 'cache-tag': 'leak', 'x-old': '1', 'content-type': 'text/old', etag: '"old"' };
  const headers = { 'if-none-match': '"old"' };
  for (const ask of [(p) => site.gateway.get(p, { headers }), (p) => site.gateway.h2(p, { headers })]) {
    const path = `/leak/${site.origin.requests.length}`;
    site.page(path, stale);
    await site.expectRefill(path, host('127.0.0.1'));
    site.page(path, { 'content-type': 'text/new' }, () => 'the new body');
    await site.purge({ tags: ['leak'] });
    const res = await ask(path);
    assert.deepEqual([res.status, res.text, res.headers['content-type']], [200, 'the new body', 'text/new']);
    assert.deepEqual([res.headers['x-old'], res.headers.etag, cacheStatus(res)], [undefined, undefined, 'MISS']);
  }
});

test('a HEAD request and the next on its connection are answered well after a tag purge', async () => {
  site.page('/head', { 'cache-tag': 'head' }, () => 'body');
  await site.expectRefill('/head', host('h'));
  await site.purge({ tags: ['head'] });
  const text = await site.gateway.raw('HEAD /head HTTP/1.1\r\nHost: h\r\n\r\nGET /none HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n');
  assert.match(text, /^HTTP\/1.1 200 OK\r\n(.+\r\n)*x-cache: MISS\r\n\r\nHTTP\/1.1 200 OK/);
});

test('"all", and data in the bucket that is not understood, purge everything', async () => {
  await site.expectRefill('/all');
  for (const data of [{ all: true }, null, {}, { url: ['/x'] }, { urls: '/x' }, { prefixes: ['no-slash'] }, { tags: [1] }]) {
    await site.store(data);
    await site.expectRefill('/all');
  }
  assert.match(site.gateway.log, /purging everything .* "prefixes" is not an array of paths or whole URLs/);
  await site.store({ urls: [], tags: null, all: false, reason: 'nothing' });
  await site.expect('HIT', '/all');
});

test('the API refuses a purge that it does not fully understand, and names the member', async () => {
  await site.expectRefill('/strict');
  const written = await lab.bucket.keys('batches/');
  for (const [body, message] of [
    ['{"tag": "x"}', /"tag" is not known/],
    ['{"tags": ["x"], "url": ["/a"]}', /"url" is not known/],
    ['{"purge_everything": true}', /"purge_everything" is not known/],
    ['{"all": true, "files": []}', /"files" is not known/],
    ['{"tags": {"0": "a", "2": "b"}}', /"tags" must be an array/],
    ['{"tags": [42]}', /"tags" must be an array of strings/],
    ['{"tags": "a"}', /"tags" must be an array/],
    ['{"tags": [" "]}', /"tags" .* not empty/],
    ['{"tags": ["post-*"]}', /"tags" .* no wildcards/],
    ['{"tags": ["a"], "tags": ["b"]}', /"tags" is given twice/],
    ['{"urls": ["/blog/*"]}', /"urls" .* no wildcards/],
    ['{"prefixes": ["example.com/blog"]}', /"prefixes" must be/],
    ['{"actors": ["a/b"]}', /"actors" must be/],
    ['{"all": 1}', /"all" must be true or false/],
    ['{"urls": ["/a"], "soft": "true"}', /"soft" must be true or false/],
    ['{"tagged": ["a"]}', /"tagged" needs/],
    ['{"prefixes": ["/blog/"], "tagged": ["a"]}', /"tagged" needs/],
    ['{"soft": true}', /names nothing/], ['{"all": false}', /names nothing/], ['{}', /names nothing/],
    ['[]', /must be an object/], ['null', /must be an object/],
  ]) {
    const res = await site.gateway.post('/_rivet/publish/cache.purge', body);
    assert.equal(res.status, 400, body);
    assert.match(res.json.message, message);
  }
  assert.deepEqual(await lab.bucket.keys('batches/'), written);
  await site.purge({ urls: ['/other?q=*'], tags: null, prefixes: [], all: false, soft: false });
  await site.expect('HIT', '/strict');
});

test('tags that a client has joined into one string are each purged', async () => {
  for (const tag of ['j1', 'j2', 'j3']) {
    site.page(`/joined/${tag}`, { xkey: tag });
    await site.expectRefill(`/joined/${tag}`);
  }
  await site.purge({ tags: ['j1,j2 j3'] });
  for (const tag of ['j1', 'j2', 'j3']) await site.expectRefill(`/joined/${tag}`);
});

const indirect = [
  ['the default key', '/default/a', '/default/a'],
  ['a key that ignores the URL', '/fixed/a', '/fixed/a'],
  ['a zone named by a variable', '/zones/a?zone=second', '/zones/a'],
  ['a rewrite', '/rewrite/a', '/default/rewritten/a'],
  ['try_files', '/try/a', '/default/tried/try/a'],
  ['a named location', '/named/a', '/named/a'],
  ['an error page', '/error/a', '/default/error-page'],
  ['X-Accel-Redirect', '/accel/a', '/default/accelerated'],
  ['an "if" block', '/if/a?a=1', '/if/a'],
  ['proxy_pass in an "if" block', '/if-pass/a?a=1', '/if-pass/a'],
  ['limit_except', '/limit/a', '/limit/a'],
  ['a cached auth_request', '/guarded/a', '/guarded/a'],
];

for (const [what, path, atOrigin] of indirect) {
  test(`the client's path and the tags are obeyed with ${what}`, async () => {
    site.page('/accel/a', { 'x-accel-redirect': '/default/accelerated', 'cache-control': 'public' });
    site.page('/default/auth', { 'cache-tag': what });
    site.page(atOrigin, { 'cache-tag': what, 'cache-control': 'max-age=600' });
    await site.expectRefill(path);
    for (const data of [{ urls: [path] }, { tags: [what] }]) {
      await site.purge(data);
      await site.expectRefill(path);
    }
  });
}

test('a rewritten path does not match', async () => {
  await site.expectRefill('/rewrite/b');
  await site.purge({ urls: ['/default/rewritten/b'] });
  await site.expect('HIT', '/rewrite/b');
});

test('an included part goes by its own path, its page and its tags', async () => {
  site.page('/default/part', { 'cache-tag': 'part' });
  const read = async () => (await site.gateway.get('/ssi/page')).text;
  let last = await read();
  for (const data of [{ urls: ['/default/part'] }, { urls: ['/ssi/page'] }, { tags: ['part'] }]) {
    assert.equal(await read(), last);
    await site.purge(data);
    const now = await read();
    assert.ok(Number(now) > Number(last), JSON.stringify(data));
    last = now;
  }
});

test('"rivet_purge off" leaves a cache alone', async () => {
  await site.expectRefill('/off/a');
  await site.purge({ all: true });
  await site.expect('HIT', '/off/a');
});

test('proxy_store keeps no file that a purge could not remove', async () => {
  assert.equal((await site.gateway.get('/store/a')).status, 200);
  await site.gateway.untilLog(/"proxy_store" is ignored/);
  assert.equal(fs.existsSync(site.gateway.path('html/store/a')), false);
});

test('a handler that sends a file by itself is not disturbed', async () => {
  // Naming the module picks the installed nginx, which has flv.
  const module = `${build}/ngx_http_rivet_module.so`;
  const gateway = await lab.gateway({ module, files: { 'html/film.flv': large }, server: 'location / { rivet_purge on; flv; }' });
  assert.ok((await gateway.get('/film.flv')).body.equals(large));
});

test('an upstream that discards the body starts while that is still coming', async () => {
  const res = await site.gateway.get('/memcached/', { headers: { 'content-length': 5 }, body: '', timeout: 5000 });
  assert.equal(res.status, 502);
});

test('a request whose body comes late is cached and purged', async () => {
  const late = () => ({ headers: { 'transfer-encoding': 'chunked' }, body: (async function* () { yield* range(40).map(() => large.subarray(0, 9000)); })() });
  const ask = async () => cacheStatus(await site.gateway.get('/late', late()));
  site.page('/late', { 'cache-tag': 'late' });
  assert.deepEqual([await ask(), await ask()], ['MISS', 'HIT']);
  await site.purge({ tags: ['late'] });
  assert.deepEqual([await ask(), await ask()], ['MISS', 'HIT']);
  assert.deepEqual(site.asked('/late').map((seen) => seen.body.length), [360000, 360000]);
});

test('a reload keeps both the hits and the purges', async () => {
  site.page('/reload/tag', { 'cache-tag': 'reload' });
  for (const path of ['/reload/url', '/reload/tag', '/reload/kept']) await site.expectRefill(path);
  await site.purge({ urls: ['/reload/url'], tags: ['reload'] });
  await Promise.all(site.gateways.map((gateway) => gateway.reload()));
  await site.expectRefill('/reload/url');
  await site.expectRefill('/reload/tag');
  await site.expect('HIT', '/reload/kept');
  await site.purge({ urls: ['/reload/kept'] });
  await site.expectRefill('/reload/kept');
});
