import assert from 'node:assert/strict';
import { PassThrough } from 'node:stream';
import { after, before, test } from 'node:test';
import { assertRefused, leaveDuring } from '../lib/api.mjs';
import { bearer, clientSite, keyedId, routed, token } from './site.mjs';
import { createLab, random, range, until } from '../lib/index.mjs';

const none = { actors: [], pagination: { cursor: null } };
let lab, proxy, gw, worker, engine;

before(async () => {
  lab = await createLab();
  proxy = await lab.proxy();
  worker = await lab.worker('w1');
  engine = await lab.worker('engine', { record: false });
  const site = clientSite(`
    ${routed('/', 'rivet_create on; rivet_destroy on; client_body_buffer_size 1k;')}
    ${routed('/hasty/', 'rivet_create on; rivet_timeout 300ms;')}
    ${routed('/open/', 'rivet_create on;', { tokens: 'off' })}
    ${routed('/plain/')}
    ${routed('/named/actors', 'rivet_destroy on;')}
    ${routed('/front/', 'rivet_fallback @engine;')}
    ${routed('/lobbied/', 'rivet_fallback @lobby;')}
    ${routed('@lobby', 'rivet_timeout 100ms;', { route: 'actor=lobby' })}
    location @engine {
      proxy_pass http://${engine.address}; proxy_http_version 1.1;
      proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $rivet_connection;
    }
  `);
  gw = await lab.gateway({ ...site, via: proxy });
});

after(() => lab.close());

const call = (method, path, body) => gw.request(path, { method, body, headers: bearer });
const room = (key, members) => ({ name: 'room', key, pool: 'default', crash_policy: 'sleep', ...members });

test('an actor is made, found, destroyed and made again under the same ID', async () => {
  const id = keyedId('room', 'a,b', 'prod');
  const put = () => call('PUT', '/actors?namespace=prod', room('a/b', { input: 'oA==', padding: 'x'.repeat(20000) }));
  const lookups = async () => [(await call('GET', `/actors?actor_ids=${id}&namespace=prod`)).json, (await call('GET', '/actors?name=room&key=a%2Fb&namespace=prod')).json];
  assert.deepEqual(await lookups(), [none, none]);

  const made = (await put()).json;
  const record = await lab.bucket.json(`actors/${id}`);
  const actor = {
    actor_id: id, name: 'room', key: 'a/b', namespace: 'prod', pool: 'default', create_ts: record.create_ts,
    start_ts: null, sleep_ts: null, destroy_ts: null, connectable_ts: null,
  };
  assert.deepEqual([made, record.input, record.worker_id], [{ actor, created: true }, 'oA==', 'w1']);
  assert.deepEqual((await put()).json, { actor, created: false });
  assert.deepEqual(await lookups(), range(2).map(() => ({ ...none, actors: [actor] })));
  assertRefused(await call('POST', '/actors?namespace=prod', room('a/b')), 409, 'actor.duplicate_key');

  assert.deepEqual((await call('GET', `/actors?actor_ids=${id}&namespace=other`)).json, none);
  assertRefused(await call('DELETE', `/actors/${id}?namespace=other`), 404, 'actor.not_found');
  assert.equal((await call('GET', `/gateway/${id}`)).status, 200);

  for (const prefix of ['/named', '']) assert.deepEqual((await call('DELETE', `${prefix}/actors/${id}?namespace=prod`)).json, {});
  assertRefused(await call('GET', `/gateway/${id}`), 404, 'actor.not_found');
  assert.deepEqual(await lookups(), [none, none]);
  const again = (await call('POST', '/actors?namespace=prod', room('a/b'))).json;
  assert.deepEqual([again.created, again.actor.actor_id], [true, id]);
  assertRefused(await call('DELETE', '/actors/never'), 404, 'actor.not_found');
});

test('each actor without a key is a new one', async () => {
  const made = await Promise.all([undefined, null].map(async (key) => (await call('POST', '/actors', room(key))).json));
  assert.notEqual(made[0].actor.actor_id, made[1].actor.actor_id);
  for (const { actor, created } of made) {
    assert.deepEqual([created, actor.key], [true, '']);
    assert.equal((await call('GET', `/gateway/${actor.actor_id}`)).status, 200);
  }
});

test('of calls that race for a key, one creates it', async () => {
  const posts = await Promise.all(range(20).map(() => call('POST', '/actors', room('post-race'))));
  assert.deepEqual(posts.map((res) => res.status).sort(), [200, ...range(19).map(() => 409)]);
  const puts = await Promise.all(range(20).map(() => call('PUT', '/actors', room('put-race'))));
  assert.deepEqual(puts.map((res) => res.json.created).sort(), [...range(19).map(() => false), true]);
});

test('looking at a sleeping actor does not wake it', async () => {
  await lab.actor('asleep', null);
  const { actors } = (await call('GET', '/actors?actor_ids=asleep')).json;
  assert.deepEqual(actors.map((actor) => [actor.actor_id, actor.name, actor.create_ts]), [['asleep', '', 0]]);
  assert.equal((await lab.bucket.json('actors/asleep')).worker_id, null);
});

test('creating and destroying are refused by the name of their directive', async () => {
  const { actor } = (await call('PUT', '/actors', room('there'))).json;
  assert.deepEqual((await call('PUT', '/plain/actors', room('there'))).json, { actor, created: false });
  assert.equal((await call('GET', '/plain/gateway/room?rvt-method=getOrCreate&rvt-key=there')).status, 200);
  proxy.reset();
  for (const [res, directive] of [
    [await call('GET', '/plain/gateway/room?rvt-method=getOrCreate&rvt-key=new'), /rivet_create on/],
    [await call('PUT', '/plain/actors', room('new')), /rivet_create on/],
    [await call('POST', '/plain/actors', room()), /rivet_create on/],
    [await call('DELETE', `/plain/actors/${actor.actor_id}`), /rivet_destroy on/],
  ]) {
    assertRefused(res, 403, 'auth.insufficient_permissions', directive);
  }
  assertRefused(await call('GET', '/gateway/room?rvt-method=get&rvt-key=new'), 404, 'actor.not_found');
  assert.equal(proxy.count({ method: 'PUT', key: /^actors\// }), 0);
});

test('a bad call names its fault and touches nothing', async () => {
  const invalid = 'guard.invalid_request';
  proxy.reset();
  for (const [body, error, message] of [
    ['', invalid, /not JSON/], ['{', invalid, /not JSON/], [[], invalid, /not a JSON object/],
    [room(7), invalid, /"key" must be a string/], [room('k', { input: '!' }), invalid, /base64/],
    [room('k', { pool: '' }), invalid, /pool/], [{ key: 'k' }, 'actor.invalid_name'], [room('k', { name: 'a\0b' }), 'actor.invalid_name'],
    [room(','.repeat(513)), 'actor.invalid_key'],
    ...['', 'a//b', 'a/', 'a\\', 'a\\x', 'a\\0'].map((key) => [room(key), 'actor.invalid_key_encoding']),
  ]) {
    assertRefused(await call('PUT', '/actors', body), 400, error, message);
  }
  for (const query of ['', 'name=room', 'key=k', 'actor_ids=a,b']) assertRefused(await call('GET', `/actors?${query}`), 400, 'actor.invalid_listing');
  assertRefused(await call('GET', '/actors?name=a&key=k&key=l'), 400, 'guard.query_invalid_params');
  assertRefused(await call('GET', '/actors?actor_ids=..'), 400, invalid);
  assertRefused(await call('DELETE', '/actors/a%20b'), 400, invalid);
  for (const method of ['GET', 'PUT', 'POST']) assertRefused(await gw.request('/actors?name=a&key=k', { method, body: room('k') }), 401, 'auth.invalid_token');

  const sized = (size) => JSON.stringify(room('large')).padEnd(size);
  assertRefused(await call('PUT', '/actors', sized(65537)), 413, invalid, /65536/);
  assertRefused(await call('PUT', '/actors', (async function* () { yield sized(65537); })()), 413, invalid, /65536/);
  assert.equal(proxy.count({ key: /^actors\// }), 0);
  assert.equal((await gw.h2('/actors', { method: 'PUT', headers: bearer, body: sized(65536) })).json.created, true);
});

test('a body of unknown length is refused as soon as it is too large', async () => {
  const options = () => {
    const body = new PassThrough();
    body.write('x'.repeat(100000));
    return { method: 'PUT', body, timeout: 10000 };
  };
  assertRefused(await gw.request('/open/actors?endless', options()), 413, 'guard.invalid_request', /65536/);
  assertRefused(await gw.h2('/open/actors?endless', options()), 413, 'guard.invalid_request', /65536/);
});

test('a call waits a bounded time for a worker', async () => {
  assertRefused(await call('PUT', '/hasty/actors', room('late', { pool: 'late' })), 503, 'guard.service_unavailable', /No live worker/);
  const waiting = call('POST', '/actors', room('late', { pool: 'late' }));
  await lab.worker('w2', { record: { pool: 'late' } });
  await lab.publish('pool.update', { workers: ['w2'] });
  assert.equal((await waiting).json.created, true);
});

test('a failing store gives 503 only if nothing was done, and its reason stays in the log', async () => {
  const key = `actors/${keyedId('room', 'shaky')}`;
  const denied = { status: 403, code: 'AccessDenied' };
  let rule = proxy.rule({ key }, denied);
  for (const res of [await call('PUT', '/actors', room('shaky')), await call('GET', '/actors?name=room&key=shaky')]) {
    assertRefused(res, 503, 'guard.service_unavailable');
    assert.doesNotMatch(res.text, /AccessDenied|actors\//);
  }
  assert.match(gw.log, /\[error\].*is unavailable.*AccessDenied/);
  rule.release();

  const unread = `actors/${keyedId('room', 'unread')}`;
  rule = proxy.rule({ method: 'GET', key: unread, when: () => proxy.count({ method: 'PUT', key: unread }) > 0 }, denied);
  const { actor, created } = (await call('POST', '/actors', room('unread'))).json;
  assert.deepEqual([created, actor.key], [true, 'unread']);
  rule.release();

  rule = proxy.rule({ method: 'PUT', key: unread }, { status: 500, code: 'InternalError' });
  assertRefused(await call('DELETE', `/${unread}`), 502, 'guard.upstream_error', /may or may not/);
  rule.release();
});

test('a creation that may have been stored is never answered with 503, which clients retry', async () => {
  for (const key of ['lost', undefined]) {
    proxy.reset();
    const writes = { method: 'PUT', key: /^actors\// };
    const rules = [
      proxy.rule(writes, { status: 500, code: 'InternalError', stored: true }),
      proxy.rule({ method: 'GET', key: writes.key, when: () => proxy.count(writes) > 0 }, { status: 500, code: 'InternalError' }),
    ];
    const answers = [await call('POST', '/actors', room(key)), await call('POST', '/actors', room(key))];
    rules.forEach((rule) => rule.release());
    assert.ok(await lab.bucket.get(proxy.find(writes)[0].key));
    assertRefused(answers[0], 502, 'guard.upstream_error', /may or may not/);
    assertRefused(answers[1], 503, 'guard.service_unavailable');
  }
});

test('a client may leave in the middle of a call', async () => {
  await leaveDuring(gw, proxy.rule({ key: `actors/${keyedId('room', 'left')}` }, { hold: 'reply' }), '/open/actors', room('left'));
  assert.equal((await call('PUT', '/actors', room('left'))).json.actor.key, 'left');
});

test('the fallback gets what is not ours, as it was sent', async () => {
  for (const [method, path, body] of [
    ['POST', `/front/gateway/theirs@${token}/a%2F//b?rvt-skip-ready-wait=1`, 'x'.repeat(100000)],
    ['GET', '/front/gateway/room?rvt-method=getOrCreate&rvt-key=theirs'],
    ['GET', '/front/actors?name=room&key=theirs'], ['GET', '/front/actors?actor_ids=theirs'], ['GET', '/front/actors?name=room'],
    ['PUT', '/front/actors', JSON.stringify(room('theirs'))], ['POST', '/front/actors', JSON.stringify(room())],
    ['DELETE', '/front/actors/theirs'], ['GET', '/front/actors/names'], ['GET', '/front/ui/'],
  ]) {
    const { json, headers } = await call(method, path, body);
    assert.deepEqual([json.worker, json.method, json.url, json.headers.authorization], ['engine', method, path, bearer.authorization]);
    assert.deepEqual([engine.requests.at(-1).body.toString(), headers['x-rivet-actor']], [body ?? '', undefined]);
  }
  const socket = await gw.websocket('/front/connect', { protocols: ['rivet', 'rivet_target.actor', 'rivet_actor.theirs', `rivet_token.${token}`] });
  await until(() => engine.sockets.size === 1);
  assert.ok(engine.requests.at(-1).headers['sec-websocket-protocol'].includes(token));
  socket.close();

  const preflight = (path, names) => gw.request(path, {
    method: 'OPTIONS', headers: { origin: 'https://a.example', 'access-control-request-method': 'PUT', 'access-control-request-headers': names },
  });
  assert.equal((await preflight('/front/ui/', 'x-a')).json.worker, 'engine');
  assert.equal((await preflight('/front/request/', 'x-a,x-rivet-target')).status, 204);
  assert.equal((await preflight('/front/actors', 'authorization')).status, 204);
  assert.equal((await gw.get('/front/health')).json.worker, 'engine');
});

test('a request that a worker refused reaches the fallback whole, once its record has gone', async (t) => {
  t.after(() => { worker.refuse = false; });
  for (const size of [100, 900000]) {
    const id = `returned-${size}`;
    const body = random(size).bytes(size);
    await lab.actor(id, worker);
    assert.equal((await call('GET', `/front/gateway/${id}`)).json.worker, worker.id);
    await lab.bucket.delete(`actors/${id}`);
    worker.refuse = (seen) => seen.actor === id;
    const res = await call('POST', `/front/gateway/${id}/p`, body);
    assert.deepEqual([res.json.worker, res.json.url], ['engine', `/front/gateway/${id}/p`]);
    assert.ok(engine.requests.at(-1).body.equals(body));
  }
});

test('a fallback may route to an actor of its choice', async () => {
  await lab.actor('lobby', null, { pool: 'empty' });
  assertRefused(await call('GET', '/lobbied/gateway/nobody'), 503, 'guard.service_unavailable');
  await lab.actor('lobby', worker);
  await until(async () => (await call('GET', '/lobbied/gateway/nobody')).json.actor === 'lobby');
});

test('a parameter whose name is percent-encoded cannot mean one actor here and another to the fallback', async () => {
  for (const path of [
    'gateway/room?rvt-method=get&rvt%2Dkey=theirs', 'gateway/room?%72vt-method=get&%72vt-key=theirs', 'gateway/theirs?rvt%2dnew=1',
    'actors?name=room&key=mine&n%61mespace=theirs', 'actors?name=room&key=mine&actor%5Fids=theirs',
  ]) {
    assertRefused(await call('GET', `/front/${path}`), 400, 'guard.query_invalid_params');
  }
  assert.equal((await call('GET', '/front/gateway/theirs?a%5B%5D=1&n%61me=2')).json.worker, 'engine');
});

test('the fallback never gets an actor that is ours, was ours, or may be', async () => {
  const [ours, gone] = await Promise.all(['ours', 'gone'].map(async (key) => (await call('PUT', '/actors', room(key))).json.actor.actor_id));
  await call('DELETE', `/actors/${gone}`);
  const rule = proxy.rule({ key: 'actors/unsure' }, { status: 403, code: 'AccessDenied' });
  const seen = engine.requests.length;
  assert.equal((await call('GET', `/front/gateway/${ours}`)).json.worker, worker.id);
  assert.equal((await call('PUT', '/front/actors', room('ours'))).json.actor.actor_id, ours);
  assertRefused(await call('POST', '/front/actors', room('ours')), 409, 'actor.duplicate_key');
  assertRefused(await call('DELETE', `/front/actors/${ours}`), 403, 'auth.insufficient_permissions');
  assertRefused(await call('GET', `/front/gateway/${gone}`), 404, 'actor.not_found');
  assertRefused(await call('PUT', '/front/actors', room('gone')), 403, 'auth.insufficient_permissions');
  assertRefused(await call('GET', '/front/gateway/unsure'), 503, 'guard.service_unavailable');
  assertRefused(await gw.get(`/front/gateway/${ours}@engines-own`), 401, 'auth.invalid_token');
  assert.equal(engine.requests.length, seen);
  rule.release();

  await engine.down();
  assertRefused(await call('GET', '/front/gateway/theirs'), 502, 'guard.upstream_error');
});

test('a flood of lookups for unknown actors makes a bounded number of reads', async () => {
  await gw.reload({ http: 'upstream actors { rivet_workers; } rivet_lookups unknown=5;' });
  await until(async () => (await call('GET', `/actors?actor_ids=${Math.random()}`)).status === 503, { every: 0 });
});
