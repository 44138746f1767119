// rivet_purge_requests, and what is wrong in a configuration.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { CachedSite } from './site.mjs';
import { createLab, until } from '../lib/index.mjs';

const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });

let lab;
let proxy;
let site;

before(async () => {
  lab = await createLab();
  proxy = await lab.proxy();
  site = await CachedSite.start(lab, {
    via: proxy,
    files: { tokens: 'any\nscoped purge\nother status\n' },
    http: 'rivet_purge on; proxy_cache pages;',
    server: (origin) => `
      location /         { proxy_pass ${origin}; rivet_purge_requests allow=127.0.0.0/8; if ($arg_a) { set $a 1; } }
      location /try/     { try_files $uri /index$uri; rivet_purge_requests allow=127.0.0.1; }
      location /far/     { proxy_pass ${origin}; rivet_purge_requests allow=192.0.2.0/24 allow=::1; }
      location /token/   { proxy_pass ${origin}; rivet_purge_requests tokens=tokens; }
      location /both/    { proxy_pass ${origin}; rivet_purge_requests tokens=tokens allow=192.0.2.1; }
      location /denied/  { proxy_pass ${origin}; rivet_purge_requests allow=127.0.0.1; deny all; }
      location /plain/   { proxy_pass ${origin}; }
      location /by-arg   { rivet_purge_requests url=$arg_url allow=127.0.0.1; }
      location ~ ^/purge(/.*) { rivet_purge_requests url=$1$is_args$args allow=127.0.0.1; }
      location ~ ^/own(/.*)   { rivet_purge_requests url=https://$host$1 allow=127.0.0.1; }`,
  });
});

after(() => lab.close());

const send = (path, options) => site.gateway.request(path, { method: 'PURGE', ...options });

async function purge(path, options) {
  const res = await send(path, options);
  assert.equal(res.status, 200, res.text);
  await site.applied(res.json);
  return (await lab.bucket.json(`batches/${res.json.log}/${res.json.batch}`))[0];
}

for (const [method, target, gone, kept] of [
  ['PURGE', '/a', '/a?q', '/ab'],
  ['PURGE', '/b?a=1', '/b', '/b/'],
  ['PURGE', '/c*', '/cd/e', '/d'],
  ['PURGE', '/f/*?x', '/f/g', '/f'],
  ['PURGE', '/h%2A', '/h*', '/hi'],
  ['PURGE', '/j\xff"', '/j%FF%22', '/j'],
  ['PURGE', '/try/k', '/try/k', '/try/l'],
  ['GET', '/purge/m?n', '/m', '/mn'],
  ['GET', '/purge/o*', '/op', '/p'],
  ['GET', '/purge/q%2541%3F%FF', '/q%2541%3F%ff', '/q'],
  ['GET', '/purge/s%20', '/s%20', '/t'],
  ['GET', '/by-arg?url=http://127.0.0.1?x', '/', '/n'],
  ['POST', '/by-arg?url=/r%20s', '/r%20s', '/r'],
]) {
  test(`${method} ${JSON.stringify(target)} purges ${gone} on every gateway, and not ${kept}`, async () => {
    for (const path of [gone, kept]) await site.expectRefill(path);
    await purge(target, { method, headers: { host: 'elsewhere.test' } });
    await site.expectRefill(gone);
    await site.expect('HIT', kept);
  });
}

test('the event is in the bucket when the answer comes', async () => {
  const { subject, data } = await purge('/stored*', { body: 'ignored' });
  assert.deepEqual([subject, data], ['cache.purge', { prefixes: ['/stored'] }]);
  assert.deepEqual((await purge('/own/x', { headers: { host: 'a.test' } })).data, { urls: ['https://a.test/x'] });
  assert.deepEqual((await purge('/by-arg?url=http://a.test*')).data, { prefixes: ['https://a.test/'] });
  assert.equal((await site.gateway.h2('/x', { method: 'PURGE' })).status, 200);
});

test('other methods, and other locations, pass untouched', async () => {
  await site.gateway.post('/untouched', 'body');
  assert.equal(site.asked('/untouched').length, 1);
  await send('/plain/x');
  assert.deepEqual(site.asked('/plain/x').map((seen) => seen.method), ['PURGE']);
});

test('a caller who may not purge is refused, and nothing is written', async () => {
  await site.expectRefill('/token/a');
  const written = (await lab.bucket.keys('batches/')).length;
  for (const [path, options, status] of [
    ['/far/a', {}, 403], ['/denied/a', {}, 403], ['/both/a', bearer('any'), 403],
    ['/token/a', {}, 401], ['/token/a', bearer('wrong'), 401], ['/token/a', bearer('other'), 403],
    ['/by-arg', {}, 400], ['/by-arg?url=example.com/a', {}, 400], ['/by-arg?url=*', {}, 400],
  ]) assert.equal((await send(path, options)).status, status, path);
  assert.equal((await lab.bucket.keys('batches/')).length, written);
  for (const token of ['any', 'scoped']) {
    await site.expect('HIT', '/token/a');
    await purge('/token/a', bearer(token));
    await site.expectRefill('/token/a');
  }
});

test('a caller who leaves does not stop the purge', async () => {
  await site.expectRefill('/left');
  const write = proxy.rule({ method: 'PUT', key: /^batches\// }, { hold: 'request' });
  const abort = new AbortController();
  const leaving = send('/left', { signal: abort.signal }).catch(() => 'left');
  await write.reached(1);
  abort.abort();
  assert.equal(await leaving, 'left');
  write.release();
  await purge('/later');
  await site.expectRefill('/left');
});

test('a read-only gateway obeys purges and sends none', async () => {
  const gateway = await lab.gateway({ ...site.options, store: 'readonly' });
  assert.match((await gateway.request('/a', { method: 'PURGE' })).json.message, /readonly/);
  site.gateways.push(gateway);
  await site.ready();
  await site.expectRefill('/readonly');
  await purge('/readonly');
  await site.expectRefill('/readonly');
});

test('in a server that takes purge requests anywhere, caches obey them unless they say otherwise', async (t) => {
  const own = await CachedSite.start(await createLab(t), {
    http: 'proxy_cache pages;',
    server: (origin) => `
      location /before/ { proxy_pass ${origin}; }
      location /off/    { proxy_pass ${origin}; rivet_purge off; }
      location /store/  { proxy_pass ${origin}; proxy_cache off; proxy_store on; }
      location /purge/  { rivet_purge_requests url=/* allow=127.0.0.1; }
      location /after/  { proxy_pass ${origin}; }`,
  });
  for (const path of ['/before/', '/off/', '/after/']) await own.expectRefill(path);
  await own.send('GET', '/purge/');
  for (const path of ['/before/', '/after/']) await own.expectRefill(path);
  await own.expect('HIT', '/off/');
  await own.gateway.get('/store/a');
  await until(() => own.gateway.read('html/store/a'));
});

test('a wrong directive fails nginx -t and says what is expected', async () => {
  const location = (text) => ({ server: `location / { ${text} }` });
  for (const [options, message] of [
    [location('rivet_purge_requests;'), /needs "allow=" or "tokens="/],
    [location('rivet_purge_requests url=$uri;'), /needs "allow=" or "tokens="/],
    [location('rivet_purge_requests allow=everyone;'), /expected an address or a CIDR block/],
    [location('rivet_purge_requests url= allow=::1;'), /expected a path or a URL/],
    [location('rivet_purge_requests from=::1;'), /expected one of: url= host= allow= tokens=/],
    [location('rivet_purge_requests tokens=missing;'), /missing/],
    [location('rivet_purge_requests allow=::1; rivet_purge_requests allow=::1;'), /is duplicate/],
    [location('rivet_purge_requests host=https://a.test allow=::1;'), /needs one host name/],
    [{ server: 'rivet_purge_requests url=$uri allow=::1;' }, /must be in a location/],
    [location('rivet_tag_headers A, B;'), /takes the names of headers/],
    [location('rivet_purge maybe;'), /must be "on" or "off"/],
    [{ http: 'rivet_state dir/;' }, /needs the name of a file/],
    [{ store: false, ...location('rivet_purge on;') }, /"rivet_purge".*"rivet_store"/],
    [{ store: false, ...location('rivet_purge_requests allow=::1;') }, /"rivet_purge_requests".*"rivet_store"/],
    [{ store: false, http: 'rivet_state state;' }, /"rivet_state".*"rivet_store"/],
  ]) {
    const { ok, output } = await lab.check(options);
    assert.equal(ok, false, String(message));
    assert.match(output, message);
  }
});
