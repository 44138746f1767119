// The cache in actor locations.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, before, test } from 'node:test';
import { CachedSite, cacheStatus, expired } from './site.mjs';
import { createLab, until } from '../lib/index.mjs';

const [red, blue] = ['red-secret-token', 'blue-secret-token'];
const as = (headers) => ({ headers: { 'x-rivet-token': red, ...headers } });

let lab;
let site;
let actors = 0;

async function newActor() {
  const id = `a${++actors}`;
  await lab.actor(id, 'w1');
  return id;
}

before(async () => {
  lab = await createLab();
  const route = (how, extra = '') => `{
    rivet_route ${how}; rivet_tokens tokens; proxy_pass http://actors; include rivet_params;
    proxy_buffering on; proxy_cache pages; add_header x-cache $upstream_cache_status always; ${extra}
  }`;
  site = await CachedSite.start(lab, {
    files: { tokens: `${red}\n${blue}\n` },
    http: 'upstream actors { rivet_workers; }',
    server: () => `
      location /            ${route('on', 'proxy_cache_use_stale error;')}
      location /fixed/      ${route('on', 'proxy_cache_key one;')}
      location /uri/        ${route('on', 'proxy_cache_key $request_uri$http_x_variant;')}
      location /both/       ${route('on', 'rivet_purge on; if ($arg_a) { set $a 1; }')}
      location /background/ ${route('on', 'proxy_cache_use_stale updating; proxy_cache_background_update on;')}
      location /slice/      ${route('on', 'slice 4; proxy_set_header Range $slice_range; proxy_cache_key $slice_range;')}
      location /rooms/      ${route('actor=$arg_room')}`,
  });
});

after(() => lab.close());

test("purging an actor takes its responses and no other actor's", async () => {
  const [gone, kept] = [await newActor(), await newActor()];
  const paths = (id) => [`/gateway/${id}`, `/gateway/${id}/x?y`, `/both/gateway/${id}/z?a=1`];
  for (const target of [...paths(gone), ...paths(kept)]) await site.expectRefill(target, as());
  await site.purge({ actors: [gone] });
  for (const target of paths(gone)) await site.expectRefill(target, as());
  for (const target of paths(kept)) await site.expect('HIT', target, as());
});

test('responses go by /gateway/ID/…, however the actor was addressed', async () => {
  const id = await newActor();
  const forms = [
    [`/gateway/${id}@${blue}/rooms/%7Ep`],
    [`/uri/gateway/${id}/rooms/~p?rvt-token=${red}`],
    [`/rooms/~p?room=${id}`, as()],
    ['/x/%7ep', as({ 'x-rivet-target': 'actor', 'x-rivet-actor': id })],
  ];
  const url = [`/gateway/${id}/rooms/~p`, `/gateway/${id}/x/~p`];
  for (const form of forms) await site.expectRefill(...form);
  for (const data of [{ urls: url }, { prefixes: [`/gateway/${id}/`] }]) {
    await site.purge(data);
    for (const form of forms) await site.expectRefill(...form);
  }
});

test("an actor's root is purged with or without its slash", async () => {
  const root = `/gateway/${await newActor()}`;
  await site.expectRefill(root, as());
  for (const url of [root, `${root}/`]) {
    await site.purge({ urls: [url] });
    await site.expectRefill(root, as());
  }
});

test('with the default key, two ways of addressing share a response', async () => {
  const id = await newActor();
  await site.expectRefill(`/gateway/${id}@${red}/p`);
  await site.expect('HIT', `/gateway/${id}/p?rvt-token=${red}`);
});

test("with actor=, the client's own path matches too", async () => {
  const target = `/rooms/own?room=${await newActor()}`;
  await site.expectRefill(target, as());
  await site.purge({ urls: ['/rooms/own'] });
  await site.expectRefill(target, as());
});

test("a purged tag starts the request again, and the actor's headers come once", async () => {
  const id = await newActor();
  site.page('/tagged', { 'cache-tag': 'tagged' });
  await site.expectRefill(`/gateway/${id}/tagged`, as());
  await site.purge({ tags: ['tagged'] });
  for (const res of await site.expectRefill(`/gateway/${id}/tagged`, as())) assert.equal(res.headers['x-rivet-actor'], id);
});

test('a stale copy that is purged while the worker fails gives an error, and nothing is sent twice', async () => {
  const target = `/gateway/${await newActor()}/stale`;
  site.page('/stale', { 'cache-tag': 'stale', ...expired });
  await site.gateway.get(target, as());
  const failure = site.hold('/stale', {}, (seen, res) => void res.destroy());
  const slow = site.gateway.get(target, as());
  await failure.reached;
  await site.purge({ tags: ['stale'] });
  failure.release();
  const res = await slow;
  assert.deepEqual([res.status, res.headers['x-rivet-error']], [502, 'guard.upstream_error']);
  assert.equal(site.asked('/stale').length, 2);
});

for (const location of ['', '/fixed', '/uri']) {
  test(`actors, paths and callers stay apart under ${location || 'the default key'}`, async () => {
    const [one, other] = [await newActor(), await newActor()];
    const at = (id, rest = '/p') => `${location}/gateway/${id}${rest}`;
    const byHeader = (id) => [`${location}/q`, as({ 'x-rivet-target': 'actor', 'x-rivet-actor': id })];
    const bearer = (token) => [at(one), { headers: { authorization: `Bearer ${token}` } }];
    const callers = [
      [at(one), as()], [at(other), as()], [at(one, '/p2'), as()], [at(one, '/p?q'), as()], [at(one, '/P'), as()],
      byHeader(one), byHeader(other), bearer(red), bearer(blue),
      [at(one), as({ 'x-rivet-token': blue })], [at(`${one}@${red}`)], [at(`${one}@${blue}`)],
      ...['authorization', 'cookie', 'x-rivet-conn-params'].flatMap((name) => ['a', 'b', ''].map((value) => [at(one), as({ [name]: value })])),
      ...[['a', 'b'], ['a', 'c'], ['ab', 'c'], ['a', 'bc']].map((values) => [at(one), as({ 'x-rivet-conn-params': values })]),
    ];
    for (const caller of callers) await site.expectRefill(...caller);
    const cookies = (last) => site.gateway.raw(`GET ${at(one)} HTTP/1.0\r\nHost: h\r\nx-rivet-token: ${red}\r\nCookie: a\r\nCOOKIE: ${last}\r\n\r\n`);
    for (const [last, status] of [['b', 'MISS'], ['c', 'MISS'], ['b', 'HIT']]) assert.match(await cookies(last), new RegExp(`x-cache: ${status}`));
  });
}

test("the operator's key still tells responses apart", async () => {
  const target = `/uri/gateway/${await newActor()}/p`;
  for (const variant of ['1', '2']) await site.expectRefill(target, as({ 'x-variant': variant }));
});

test('a cached response needs a good token', async () => {
  const target = `/fixed/gateway/${await newActor()}/p`;
  await site.expectRefill(target, as());
  assert.equal((await site.gateway.get(target, as({ 'x-rivet-token': 'wrong' }))).status, 401);
});

test('a WebSocket handshake is not answered from the cache', async () => {
  const target = `/gateway/${await newActor()}@${red}/socket`;
  await site.expectRefill(target);
  const socket = await site.gateway.websocket(target);
  socket.send('hello');
  assert.equal(await socket.next(), 'hello');
});

test('a new owner or generation serves nothing from before, even with no broadcast', async () => {
  const id = await newActor();
  const target = `/gateway/${id}/p`;
  const w2 = await lab.worker('w2');
  await site.expectRefill(target, as());
  for (const [owner, generation] of [['w2', 0], ['w1', 1]]) {
    await lab.actor(id, owner, { generation });
    site.origin.refuse = (seen) => seen.actor === id && owner !== 'w1';
    w2.refuse = owner !== 'w2';
    await Promise.all(site.gateways.map((gateway) => gateway.post(target, 'heals the route', as())));
    await site.expectRefill(target, as());
  }
});

test('a destroyed actor serves nothing', async () => {
  const id = await newActor();
  await site.expectRefill(`/gateway/${id}/p`, as());
  assert.equal((await site.gateway.delete(`/_rivet/actors/${id}`)).status, 200);
  await site.purge({ urls: [] });
  for (const gateway of site.gateways) assert.equal((await gateway.get(`/gateway/${id}/p`, as())).status, 404);
});

test("an actor's slices and background updates are cached and purged", async () => {
  const id = await newActor();
  const read = async () => (await site.gateway.get(`/slice/gateway/${id}/film`, as())).text;
  const serve = (text) => site.page('/film', { 'cache-tag': 'film' }, (seen, res) => {
    const [from, to] = seen.headers.range.match(/\d+/g).map(Number);
    res.writeHead(206, { 'content-range': `bytes ${from}-${to}/8` }).end(text.slice(from, to + 1));
  });
  serve('aaaabbbb');
  await read();
  for (const [data, old, text] of [[{ actors: [id] }, 'aaaabbbb', 'ccccdddd'], [{ tags: ['film'] }, 'ccccdddd', 'eeeeffff']]) {
    serve(text);
    assert.equal(await read(), old);
    await site.purge(data);
    assert.equal(await read(), text);
  }

  const target = `/background/gateway/${id}@${red}/news`;
  site.page('/news', expired);
  await site.gateway.get(target);
  site.page('/news', {}, () => 'updated');
  assert.equal(cacheStatus(await site.gateway.get(target)), 'STALE');
  await until(async () => (await site.gateway.get(target)).text === 'updated');
  assert.equal(site.asked('/news').length, 2);
});

test('no token is in a cache file or a log', async () => {
  const id = await newActor();
  for (const target of [`/gateway/${id}@${red}/t`, `/uri/gateway/${id}/t?rvt-token=${blue}`]) await site.expectRefill(target);
  const dir = site.gateway.path('cache');
  const files = fs.readdirSync(dir).map((name) => fs.readFileSync(path.join(dir, name), 'latin1'));
  assert.equal(files.filter((text) => text.includes(`KEY: /gateway/${id} `)).length, 2);
  for (const text of [...files, site.gateway.log, site.gateway.accessLog]) assert.doesNotMatch(text, /secret-token/);
});
