import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { assertRefused } from '../lib/api.mjs';
import { bearer, clientSite, keyedId, keys, routed, token } from './site.mjs';
import { createLab } from '../lib/index.mjs';

const odd = 'a/b+c=@//?%d';
const byHeader = (actor) => ({ 'x-rivet-target': 'actor', 'x-rivet-actor': actor });
let lab, proxy, gw, worker;

before(async () => {
  lab = await createLab();
  proxy = await lab.proxy();
  worker = await lab.worker('w1');
  await Promise.all(['a1', 'a2', 'secret'].map((id) => lab.actor(id, worker, { generation: 3 })));
  const site = clientSite(`
    ${routed('/', 'rivet_create on;')}
    ${routed('/api/rivet/')}
    ${routed('/only/gateway/')}
    ${routed('"/mit ö/"')}
    ${routed('/cut/', 'rewrite ^/cut(/.*) $1 break;')}
    ${routed('~ ^/rooms/(?<room>[^/]*)', '', { route: 'actor=$room' })}
    location /gateway/secret { return 403; }
    location /short/ { rewrite ^/short/(.*) /gateway/$1 last; }
    location /named/ { rewrite ^/named/(.*) /gateway/a1/$1?extra=1 last; }
  `, { tokens: `${token}\n${odd}\n`, http: 'large_client_header_buffers 4 64k;' });
  gw = await lab.gateway({ ...site, via: proxy });
});

after(() => lab.close());

const get = (path, headers) => gw.get(path, { headers: { 'x-rivet-token': token, ...headers } });
const byKey = (query, name = 'room') => get(`/gateway/${name}?rvt-method=getOrCreate&${query}`);

test('each form of address reaches its actor, with the rest of the URI byte for byte', async () => {
  await lab.actor(keyedId('room', 'k'), worker);
  for (const [path, actor, url, headers] of [
    ['/gateway/a1', 'a1', '/'],
    ['/gateway/a1/', 'a1', '/'],
    ['/gateway/a1?', 'a1', '/?'],
    ['/gateway/a1?x', 'a1', '/?x'],
    ['/gateway/%61%31/p', 'a1', '/p'],
    ['/%67ateway/a1/p', 'a1', '/p'],
    [`/gateway/a1@${token}/a%2Fb//%20c?x=%20+&y`, 'a1', '/a%2Fb//%20c?x=%20+&y'],
    [`/gateway/a1@${encodeURIComponent(odd)}/p`, 'a1', '/p'],
    ['/gateway/a1/x/../me@home', 'a1', '/x/../me@home'],
    ['/gateway/a1/p?rvt-skip-ready-wait=true', 'a1', '/p'],
    [`/gateway/a1/p?&a&&rvt-token=${token}&xrvt-key=1&b=rvt-&`, 'a1', '/p?&a&&xrvt-key=1&b=rvt-&'],
    ['/gateway/room/p?a=1&rvt-namespace=default&rvt-method=get&rvt-key=k&b=2', keyedId('room', 'k'), '/p?a=1&b=2'],
    [`/gateway/r%6Fom@${token}?rvt-key=%6B&rvt-method=get`, keyedId('room', 'k'), '/'],
    ['/p%2F?q', 'a2', '/p%2F?q', byHeader('a2')],
    ['/actors', 'a2', '/actors', byHeader('a2')],
    ['/gateway/a1/p', 'a1', '/p', byHeader('a2')],
    ['/api/rivet/gateway/a1/gateway/a2', 'a1', '/gateway/a2'],
    ['/api/rivet/request/p', 'a2', '/request/p', byHeader('a2')],
    ['/only/gateway/a1/p', 'a1', '/p'],
    ['/mit%20%C3%B6/gateway/a1/p', 'a1', '/p'],
    [`/cut/gateway/a1@${token}/a%2Fb?x=%20`, 'a1', '/a%2Fb?x=%20'],
    [`/short/a1@${token}/a%20b%0D%3F?x`, 'a1', '/a%20b%0D%3F?x'],
    ['/named/p?x=1', 'a1', '/p?extra=1&x=1'],
    [`/rooms/a2//p?rvt-key=1&rvt-token=${token}`, 'a2', '/rooms/a2//p?rvt-key=1'],
  ]) {
    const res = await get(path, headers);
    assert.deepEqual([res.status, res.json.actor, res.json.url], [200, actor, url], path);
  }
  const absolute = await gw.raw(`GET http://h/gateway/a1@${token}/p HTTP/1.0\r\n\r\n`);
  assert.match(absolute, /"actor":"a1".*"url":"\/p"/);
  assert.equal((await gw.h2(`/gateway/a1@${token}/a%2F//b?c`)).json.url, '/a%2F//b?c');
});

test('a bad address is refused by name, and nothing is read from the store', async () => {
  const [invalid, params] = ['guard.invalid_request', 'guard.query_invalid_params'];
  const named = '/gateway/room?rvt-method=getOrCreate';
  proxy.reset();
  for (const [path, error, message, headers] of [
    ['/gateway/a%20b', invalid, /actor ID is 1 to 128/],
    ['/gateway/a%2Fb', invalid, /actor ID/],
    ['/gateway/...', invalid, /actor ID/],
    ['/gateway/%C3%A4', invalid, /actor ID/],
    [`/gateway/${'a'.repeat(129)}`, invalid, /actor ID/],
    [`/gateway/@${token}/p`, invalid, /actor/],
    ['/gateway/a1/p#x', invalid, /fragment/],
    ['/rooms/', invalid, /actor ID/],
    ['/rooms/a%20b', invalid, /actor ID/],
    ['/p', invalid, /actor ID/, byHeader('../workers/w1')],
    ['/p', invalid, /actor ID/, byHeader(['a1', 'a2'])],
    ['/p', 'guard.missing_header', /x-rivet-actor/, { 'x-rivet-target': 'actor' }],
    ['/p?rvt-method=get', params, /rvt-method/, byHeader('a1')],
    ['/gateway/room?rvt-method=create', params, /getOrCreate/],
    ['/gateway/room?rvt-method', params, /getOrCreate/],
    ['/gateway/room?rvt-key=k', params, /"rvt-key" goes with/],
    ['/gateway/a1?rvt-\xff"=1', params, /"rvt-\?"" is unknown/],
    [`${named}&rvt-key=&rvt-key=`, params, /"rvt-key" is repeated/],
    [`${named}&rvt-key=${'k'.repeat(1025)}`, 'actor.invalid_key', /1024/],
    [`${named}&rvt-key=${','.repeat(342)}`, 'actor.invalid_key', /1024/],
    ...['%FF', '%C0%80', '%ED%A0%80', '%F4%90%80%80', '%F8%90%80%80', '%E2%82', '%D9%D9', '%80'].map((bytes) => [`${named}&rvt-key=${bytes}`, 'actor.invalid_key', /UTF-8/]),
    [`/gateway/${'n'.repeat(65)}?rvt-method=get`, 'actor.invalid_name', /64/],
    ['/gateway/%FF?rvt-method=get', 'actor.invalid_name', /UTF-8/],
    [`${named}&rvt-namespace=default%00room`, invalid, /namespace/],
    [`${named}&rvt-namespace=`, invalid, /namespace/],
    [`${named}&rvt-pool=a/b`, invalid, /pool/],
    ...['%2B', 'a', 'oA=oA'].map((input) => [`${named}&rvt-input=${input}`, invalid, /base64url/]),
    [`${named}&rvt-input=${Buffer.alloc(32769).toString('base64url')}`, invalid, /32768/],
  ]) {
    assertRefused(await get(path, headers), 400, error, message);
  }
  for (const path of ['/', '/gateway', '/gateway/', '/gatewayx/a1', '/x/gateway/a1', '/api/rivet/x', '/actors/names']) {
    assertRefused(await get(path, { 'x-rivet-actor': 'a1' }), 404, 'guard.no_route');
  }
  assert.equal(proxy.count({ key: /^actors\// }), 0);
});

test('the actor that chose the location is the one that is reached', async () => {
  assert.equal((await get('/gateway/secret/p')).status, 403);
  for (const path of [
    '/gateway/secret/../a1/p', '/gateway/secret/%2e%2e/a1', '/gateway/secret@x%2F..%2Fa1', '/gateway/secret/../../p',
    '/gateway/secret/../../api/rivet/gateway/a1', '/gateway/a1/../a12', '//gateway/a1', '/gateway//a1', '/x/../gateway/a1',
  ]) {
    const res = await get(path, byHeader('secret'));
    assert.ok([400, 401].includes(res.status), path);
    if (res.status === 400) assertRefused(res, 400, 'guard.invalid_request', /normalised/);
  }
  assert.equal(worker.requests.filter((seen) => seen.actor === 'secret').length, 0);
});

test('every spelling of a key is the same actor', async () => {
  for (const [, commas, slashes] of keys) {
    const id = keyedId('room', commas);
    assert.equal((await byKey(new URLSearchParams({ 'rvt-key': commas }))).json.actor, id, commas);
    assert.equal((await lab.bucket.json(`actors/${id}`)).key, commas);
    const { actors } = (await get(`/actors?${new URLSearchParams({ name: 'room', key: slashes })}`)).json;
    assert.deepEqual(actors.map((actor) => [actor.actor_id, actor.key]), [[id, slashes]]);
  }
  for (const [query, key] of [
    ['', ''], ['rvt-key', ''], ['rvt-key=a,,b', 'a,\\0,b'], ['rvt-key=,', '\\0,\\0'], ['rvt-key=a\\b\\', 'a\\\\b\\\\'],
    ['rvt-key=\\0x', '\\\\0x'], ['rvt-key=a+b%2B%zz%', 'a b+%zz%'], ['rvt-key=a%00%0A', 'a\0\n'],
  ]) {
    assert.equal((await byKey(query)).json.actor, keyedId('room', key), query);
  }
});

test('what creates an actor goes into its record, up to each limit', async () => {
  await lab.worker('w2', { record: { pool: 'gpu' } });
  const input = Buffer.alloc(32768, 0xfb);
  const [name, namespace, key] = ['\x01'.repeat(64), '\x02'.repeat(64), '\x03'.repeat(1024)];
  const query = new URLSearchParams({
    'rvt-key': key, 'rvt-namespace': namespace, 'rvt-runner': 'old', 'rvt-pool': 'gpu', 'rvt-region': 'x',
    'rvt-crash-policy': 'sleep', 'rvt-input': input.toString('base64url'),
  });
  const { actor } = (await byKey(query, encodeURIComponent(name))).json;
  const record = await lab.bucket.json(`actors/${actor}`);
  assert.equal(actor, keyedId(name, key, namespace));
  assert.deepEqual(record, { ...record, worker_id: 'w2', pool: 'gpu', name, namespace, key, input: input.toString('base64') });
  assert.equal((await byKey('rvt-key=older&rvt-runner=gpu')).json.worker, 'w2');

  await lab.actor('a'.repeat(128), worker);
  assert.equal((await get(`/gateway/${'a'.repeat(128)}`)).status, 200);
});

test('the first token that is present counts, and none reaches the worker', async () => {
  const sources = [
    (request, value) => { request.at = `@${value}`; },
    (request, value) => { request.query = `?rvt-token=${value}`; },
    (request, value) => { request.headers['x-rivet-token'] = value; },
    (request, value) => { request.headers['sec-websocket-protocol'] = `chat, rivet_token.${value}`; },
    (request, value) => { request.headers.authorization = `bearer  ${value}`; },
  ];
  const send = (values) => {
    const request = { at: '', query: '', headers: { referer: `http://h/gateway/a1@${token}/p?rvt-token=${token}` } };
    values.forEach((value, i) => value && sources[i](request, value));
    return gw.get(`/gateway/a1${request.at}/p${request.query}`, request);
  };
  for (const first of sources.keys()) {
    const values = (own, later) => sources.map((_, i) => (i === first ? own : i > first && later));
    assertRefused(await send(values('wrong', token)), 401, 'auth.invalid_token');
    assert.equal((await send(values(token, 'wrong'))).status, 200);
    const res = await send(values(token, token));
    assert.equal(res.status, 200);
    assert.ok(!res.text.includes(token), res.text);
  }
  assertRefused(await send([]), 401, 'auth.invalid_token');
  assert.equal((await get('/gateway/a1', { authorization: 'Bearer app' })).json.headers.authorization, 'Bearer app');
  assert.equal((await gw.get('/gateway/a1', { headers: bearer })).json.headers.authorization, undefined);
  assert.equal((await gw.get(`/gateway/a1?${new URLSearchParams({ 'rvt-token': odd })}`)).status, 200);
});

test('a WebSocket is addressed by its subprotocols, which the worker does not see', async () => {
  const protocols = ['rivet', 'rivet_target.actor', 'rivet_actor.a2', `rivet_token.${token}`, 'rivet_encoding.json'];
  const socket = await gw.websocket('/p?q', { protocols });
  socket.send('hello');
  assert.equal(await socket.next(), 'hello');
  const seen = worker.requests.at(-1);
  assert.deepEqual([seen.actor, seen.url, seen.headers['sec-websocket-protocol']], ['a2', '/p?q', 'rivet,rivet_encoding.json']);
  assert.deepEqual([socket.protocol, socket.headers['x-rivet-actor']], ['rivet', 'a2']);
});
