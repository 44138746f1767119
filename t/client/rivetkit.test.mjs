// Rivet's own client, as it is published, against the example worker.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { apiSite } from '../lib/api.mjs';
import { clientSite, keyedId, keys, routed, token } from './site.mjs';
import { exampleWorker } from '../routing/example-worker.mjs';
import { createLab, until } from '../lib/index.mjs';

process.env.RIVET_LOG_LEVEL = 'silent';
const { createClient } = await import('rivetkit/client');

let lab, gw, client;
const connect = (options) => createClient({ endpoint: gw.url, token, encoding: 'json', ...options });

before(async () => {
  lab = await createLab();
  gw = await lab.gateway(clientSite(routed('/', 'rivet_create on;') + routed('/api/rivet/') + apiSite()));
  await Promise.all([exampleWorker(lab, gw), exampleWorker(lab, gw)]);
  client = connect();
});

after(() => lab.close());

async function firstMessage(socket) {
  const { data } = await new Promise((resolve, reject) => {
    socket.addEventListener('message', resolve);
    socket.addEventListener('close', (event) => reject(new Error(`${event.code} ${event.reason}`)));
  });
  socket.close();
  return JSON.parse(data);
}

for (const [key, canonical] of keys) {
  test(`every kind of handle reaches the one actor with the key ${JSON.stringify(key)}`, async () => {
    const id = keyedId('counter', canonical);
    assert.equal(await client.counter.getOrCreate(key).increment(2), 2);
    assert.equal(await client.counter.getOrCreate(key).resolve(), id);
    assert.equal(await client.counter.get(key).resolve(), id);
    assert.equal(await client.counter.get(key).increment(3), 5);
    assert.equal(await client.counter.getForId(id).increment(4), 9);

    for (const handle of [client.counter.getOrCreate(key), client.counter.get(key), client.counter.getForId(id)]) {
      const res = await handle.fetch('/count?x=1');
      assert.deepEqual([res.headers.get('x-rivet-actor'), (await res.json()).count], [id, 9]);
      assert.deepEqual(await firstMessage(await handle.webSocket()), { count: 9 });
    }

    const made = await client.other.create(key, { input: { start: 1 } });
    assert.equal(await made.resolve(), keyedId('other', canonical));
    assert.equal(await made.increment(1), 1);
    assert.equal(await client.other.get(key).getCount(), 1);
    await assert.rejects(client.other.create(key), { group: 'actor', code: 'duplicate_key' });
  });
}

test('an input is stored alike whether a URL or a REST call brings it', async () => {
  const input = { bytes: '\xff\xfe???>>>' };
  await client.counter.getOrCreate(['url'], { createWithInput: input }).getCount();
  await client.counter.getOrCreate(['rest'], { createWithInput: input }).resolve();
  const [url, rest] = await Promise.all(['url', 'rest'].map((key) => lab.bucket.json(`actors/${keyedId('counter', key)}`)));
  assert.ok(Buffer.from(url.input, 'base64').includes(input.bytes));
  assert.equal(url.input, rest.input);
});

test('the client works under a prefix, and with addressing by headers and subprotocols', async () => {
  const id = await client.counter.getOrCreate(['prefixed']).resolve();
  const { counter } = connect({ endpoint: `${gw.url}/api/rivet` });
  assert.equal(await counter.getOrCreate(['prefixed']).increment(1), 1);
  assert.equal(await counter.get(['prefixed']).resolve(), id);

  const direct = { skipReadyWait: true };
  assert.equal((await (await counter.getForId(id).fetch('/direct', direct)).json()).count, 1);
  assert.deepEqual(await firstMessage(await counter.getForId(id).webSocket('', undefined, direct)), { count: 1 });
  await until(() => ['request/direct', 'websocket'].every((path) => gw.accessLog.includes(`GET /api/rivet/${path}`)));
});

test("the gateway's errors reach the caller as the client's own", async () => {
  const stranger = connect({ token: 'wrong' }).counter.getOrCreate(['k']);
  await assert.rejects(stranger.increment(1), { group: 'auth', code: 'invalid_token' });
  await assert.rejects(stranger.resolve(), { group: 'auth', code: 'invalid_token' });
  await assert.rejects(firstMessage(await stranger.webSocket()), /1008 auth\.invalid_token#/);
  await assert.rejects(client.counter.get(['none']).resolve(), { group: 'actor', code: 'not_found' });
  await assert.rejects(client.counter.getOrCreate(['k'.repeat(1025)]).increment(1), { group: 'actor', code: 'invalid_key' });
  await assert.rejects(connect({ endpoint: `${gw.url}/api/rivet` }).counter.getOrCreate(['new']).increment(1), /rivet_create on/);
});

test('a handle follows its actor to another worker when its own is killed', async () => {
  const doomed = await exampleWorker(lab, gw, { lease: 1000 });
  const handle = client.counter.getOrCreate(['survivor']);
  await gw.put(`/_rivet/actors/${await handle.resolve()}?force`, { worker_id: doomed.id });
  assert.equal((await (await handle.fetch('/', { method: 'POST' })).json()).worker, doomed.id);
  doomed.kill('SIGKILL');
  await doomed.exited;
  assert.equal(await handle.increment(1), 2);
});
