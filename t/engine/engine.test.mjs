// The real Rivet engine behind rivet_fallback, and as the model for our answers.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { bearer, clientSite, keyedId, routed, token } from '../client/site.mjs';
import { createLab, request, until, websocket } from '../lib/index.mjs';
import { patiently, startEngine } from './engine.mjs';

process.env.RIVET_LOG_LEVEL = 'silent';
const { createClient } = await import('rivetkit/client');

let lab, worker, enginePort, front, alone;

before(async () => {
  lab = await createLab();
  worker = await lab.worker('w1');
  ({ port: enginePort } = await startEngine(lab, new URL('host.mjs', import.meta.url).pathname));
  alone = await lab.gateway(clientSite(routed('/', 'rivet_create on; rivet_destroy on;')));
  front = await lab.gateway(clientSite(`
    ${routed('/', 'rivet_fallback @engine;')}
    location @engine { proxy_pass http://127.0.0.1:${enginePort}; include rivet_params; }
  `));
});

after(() => lab.close());

test("the engine's actors answer actions and send events through nginx", async (t) => {
  const client = createClient({ endpoint: front.url, token });
  t.after(() => client.dispose());
  const handle = client.counter.getOrCreate(['room', 'a,b/c']);
  assert.equal(await patiently(() => handle.increment(2)), 2);

  const heard = [];
  const connection = client.counter.getForId(await patiently(() => handle.resolve())).connect();
  connection.on('changed', (count) => heard.push(count));
  assert.equal(await connection.increment(3), 5);
  assert.equal(await patiently(() => client.counter.get(['room', 'a,b/c']).increment(1)), 6);
  await until(() => heard.length === 2);
  assert.deepEqual(heard, [5, 6]);
  const made = await patiently(() => client.counter.create(['made']));
  assert.equal(await patiently(() => made.increment(1)), 1);
  assert.ok(!(front.accessLog + front.log).includes(token));
});

test('an actor is taken over by writing its record', async () => {
  const ask = async (key) => (await patiently(
    () => front.get(`/gateway/counter/request/?rvt-namespace=default&rvt-method=getOrCreate&rvt-key=${key}`, { headers: bearer }),
  )).json;
  assert.deepEqual([await ask('moves'), await ask('stays')], [{ engine: true }, { engine: true }]);
  await lab.actor(keyedId('counter', 'moves'), worker);
  await lab.publish('cache.purge', { actors: [keyedId('counter', 'moves')] });
  await until(async () => (await ask('moves')).worker === worker.id);
  assert.deepEqual(await ask('stays'), { engine: true });
});

const actors = '/actors?namespace=default';
const counter = (key, members) => ({ name: 'counter', key, pool: 'default', crash_policy: 'sleep', ...members });
const named = (query) => `/gateway/counter/request/?rvt-namespace=default&${query}`;
const nobody = { headers: {} };
const origin = 'https://a.example';

/** Makes a live and a destroyed actor, and returns a function that gives the outcome of a request in which LIVE and GONE stand for them. */
async function prepare(port, key) {
  const send = (method, target, { headers = bearer, body } = {}) => patiently(
    () => request(port, target, { method, body, headers: { ...headers, 'content-type': 'application/json' } }),
  );
  const [live, gone] = await Promise.all([key, `${key}-gone`].map(async (k) => {
    const res = await send('PUT', actors, { body: counter(k) });
    assert.equal(res.status, 200, res.text);
    return res.json.actor.actor_id;
  }));
  await send('DELETE', `/actors/${gone}?namespace=default`);

  return async (row) => {
    const [method, target, options] = JSON.parse(JSON.stringify(row).replaceAll('LIVE', live).replaceAll('GONE', gone));
    if (method === 'SOCKET') {
      const socket = await websocket(port, target, { protocols: ['rivet', 'rivet_encoding.json', ...options?.protocols ?? []] });
      const { code, reason } = await socket.closed;
      return `${socket.protocol} ${code} ${reason.split('#')[0]}`;
    }
    const res = await send(method, target, options ?? {});
    const cors = Object.entries(res.headers).filter(([name]) => options?.headers?.origin && name.startsWith('access-control-allow-')).sort().flat();
    const listed = res.status === 200 && target.startsWith('/actors') ? [res.json.created, res.json.actors?.length, res.json.actor?.key] : [];
    return [res.status, res.headers['x-rivet-error'], ...listed, ...cors].filter((part) => part !== undefined).join(' ');
  };
}

test('the engine and the gateway give the same status and error', async () => {
  const [theirs, ours] = [await prepare(enginePort, 'k'), await prepare(alone.port, 'k')];
  const targeted = { ...bearer, 'x-rivet-target': 'actor' };
  const rows = [
    ['GET', '/metadata', nobody],
    ['GET', '/gateway/LIVE/request/'],
    ['GET', `/gateway/LIVE@${token}/request/a%2Fb//c?x=%20+&y`, nobody],
    ['GET', `/gateway/LIVE/request/?rvt-token=${token}&rvt-skip-ready-wait=true`, nobody],
    ['GET', '/gateway/LIVE/request/', { headers: { 'x-rivet-token': token, authorization: 'Bearer app', origin } }],
    ['GET', '/gateway/LIVE/request/', { headers: { origin } }],
    ['GET', '/gateway/LIVE@wrong/request/'],
    ['GET', '/gateway/LIVE/request/?rvt-token=wrong'],
    ['GET', '/gateway/LIVE/request/?rvt-unknown=1', nobody],
    ['GET', '/gateway/LIVE/request/?rvt-unknown=1'],
    ['GET', '/gateway/GONE/request/'],
    ['GET', '/request/', { headers: { ...targeted, 'x-rivet-actor': 'LIVE' } }],
    ['GET', '/request/', { headers: targeted }],
    ['GET', '/gateway/LIVE/request/', { headers: { ...targeted, 'x-rivet-actor': 'GONE' } }],
    ['OPTIONS', '/gateway/LIVE/request/', nobody],
    ['OPTIONS', '/gateway/LIVE/request/', { headers: { origin, 'access-control-request-method': 'PUT', 'access-control-request-headers': 'x-a' } }],
    ...[
      'rvt-method=get&rvt-key=k', 'rvt-method=get&rvt-key=none', 'rvt-method=get&rvt-key=k-gone', 'rvt-method=get&rvt-key=%zz',
      'rvt-method=getOrCreate&rvt-key=a,,b&rvt-runner=default&rvt-input=oA', 'rvt-method=get&rvt-key=a,%5C0,b',
      'rvt-method=other', 'rvt-method=get&rvt-key=k&rvt-key=k', 'rvt-method=get&rvt-other=1',
      `rvt-method=getOrCreate&rvt-key=${'k'.repeat(1024)}`, `rvt-method=getOrCreate&rvt-key=${'k'.repeat(1025)}`,
    ].map((query) => ['GET', named(query)]),
    ...['actor_ids=LIVE', 'actor_ids=GONE', 'name=counter&key=k', 'name=counter&key=a/%5C0/b', 'name=counter&key=none', 'name=counter&key=', 'key=k', '']
      .map((query) => ['GET', `${actors}&${query}`]),
    ['GET', `${actors}&actor_ids=LIVE`, nobody],
    ...[counter('k'), counter('k-gone'), counter('a,b\\/c/\\0'), counter('a//b'), counter(','.repeat(513)), counter('k', { name: '' }), counter('k', { name: 'n'.repeat(65) })]
      .map((body) => ['PUT', actors, { body }]),
    ...[counter('k'), counter('new'), counter()].map((body) => ['POST', actors, { body }]),
    ['SOCKET', '/gateway/LIVE@wrong/websocket/'],
    ['SOCKET', '/websocket/', { protocols: ['rivet_target.actor', 'rivet_actor.LIVE', 'rivet_token.wrong'] }],
    ['SOCKET', `${named('rvt-method=get&rvt-key=none')}&rvt-token=${token}`],
    ['DELETE', '/actors/LIVE?namespace=default'],
    ['DELETE', '/actors/LIVE?namespace=default'],
    ['GET', '/gateway/LIVE/request/'],
  ];
  const differing = [];
  for (const row of rows) {
    const outcomes = [await theirs(row), await ours(row)];
    if (outcomes[0] !== outcomes[1]) differing.push([row[0], row[1].slice(0, 100), ...outcomes]);
  }
  assert.deepEqual(differing, []);
});

test('they differ as docs/clients.md lists', async () => {
  const [theirs, ours] = [await prepare(enginePort, 'd'), await prepare(alone.port, 'd')];
  const rows = [
    [['GET', '/nothing'], '404', '404 guard.no_route'],
    [['PATCH', actors], '405', '404 guard.no_route'],
    [['GET', '/gateway/b!d/request/'], '500 core.internal_error', '400 guard.invalid_request'],
    [['GET', named('rvt-method=getOrCreate&rvt-input=!!')], '500 core.internal_error', '400 guard.invalid_request'],
    [['GET', '/gateway/plain-id/request/'], '500 core.internal_error', '404 actor.not_found'],
    [['PUT', actors, { body: '{' }], '400', '400 guard.invalid_request'],
    [['GET', '/gateway/LIVE/request/?rvt-key=k'], '200', '400 guard.query_invalid_params'],
    [['GET', named('rvt-method=get&rvt-key=%FF')], '404 actor.not_found', '400 actor.invalid_key'],
    [['GET', named('rvt-method=getOrCreate&rvt-key=d&rvt-crash-policy=destroy')], '400 guard.query_invalid_params', '200'],
    [['GET', `/gateway/counter@${token}/request/?rvt-namespace=default&rvt-method=get&rvt-key=d`, nobody], '401 auth.invalid_token', '200'],
    [['GET', `${actors}&name=other`], '200 0', '400 actor.invalid_listing'],
  ];
  const outcomes = [];
  for (const [row] of rows) outcomes.push([row, await theirs(row), await ours(row)]);
  assert.deepEqual(outcomes, rows);
});
