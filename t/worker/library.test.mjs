// A worker's duties, as the library carries them out for a plain Node.js server.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startWorker } from '../../ngx_rivet_module/worker/lib/index.js';
import { bearer, keyedId } from '../client/site.mjs';
import { createLab, deferred, range, request, sleep, until } from '../lib/index.mjs';
import { act, apiToken, asWorker, notes, record, site, startNode, untilNoted } from './cluster.mjs';

const plain = (lab, gateways, lease = 10000) => startNode(
  lab,
  [new URL('plain.mjs', import.meta.url).pathname, lease, ...[gateways].flat().map(({ url }) => `${url}/_rivet/`)],
  { env: { RIVET_API_TOKEN: apiToken } },
).untilLog(/ready as/);

async function setUp(t, lease) {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  const gw = await lab.gateway({ ...site(), via: proxy });
  const output = async (...args) => {
    const res = await act(gw, 'counter', ...args);
    assert.equal(res.status, 200, res.text);
    return res.json.output;
  };
  return { lab, proxy, gw, output, worker: await plain(lab, gw, lease) };
}

const socketTo = (gw, key) => gw.websocket(`/gateway/counter/?rvt-method=getOrCreate&rvt-key=${key}`, { headers: bearer });

test('the library', { concurrency: 3 }, (t) => Promise.all([
  t.test('drains for as long as actors keep stopping, and takes no grace from one that waits for its turn', async (t) => {
    const lab = await createLab(t);
    const api = await lab.worker('api', { record: false });
    api.handler = ({ url }, res) => void (url.startsWith('/alarms/') ? res.flushHeaders() : res.end('{"actor": {"pool": "default"}, "parts": []}\n'));
    const [stopping, asked, turnFreed] = range(3).map(deferred);
    const saved = [];
    const worker = await startWorker({
      api: [`http://${api.address}/`],
      listen: { host: '127.0.0.1', port: 0 },
      leaseMs: 600000,
      graceMs: 1000,
      log() {},
      start: (actor) => ({
        async request({ url }, response) {
          if (url === '/slow') {
            asked.resolve();
            await turnFreed.promise;
            await sleep(50);
          }
          response.end('answered');
        },
        // The first turn is free after the grace period, and the last stop ends more than 20 seconds after that.
        async stop() {
          stopping.resolve();
          await asked.promise;
          await sleep(1100 + 80 * (actor.id % 256));
          await actor.save({}).then(() => saved.push(actor.id)).finally(turnFreed.resolve);
        },
      }),
    });
    lab.defer(() => worker.drain());
    const ask = (actor, path) => request(Number(worker.address.split(':')[1]), path, {
      headers: { 'x-rivet-worker': worker.id, 'x-rivet-actor': actor, 'x-rivet-actor-generation': 1 },
    }).then(({ text }) => text, ({ code }) => code);
    for (const actor of range(257)) await ask(actor, '/');

    const drained = worker.drain();
    await stopping.promise;
    const answer = await ask(256, '/slow');
    await drained;
    assert.deepEqual([answer, saved.length], ['answered', 257]);
  }),

  t.test('keeps state across a release, wakes for an alarm, and starts a destroyed actor afresh', async (t) => {
    const { gw, output, worker } = await setUp(t);
    assert.deepEqual((await Promise.all(range(20).map(() => output('a', 'add')))).sort((x, y) => x - y), range(20).map((i) => i + 1));
    await output('a', 'after', 1500);
    await output('a', 'release');
    await untilNoted(worker, 'a', 'counted 21');
    await output('a', 'destroy');
    await until(async () => (await record(gw, `actors/${keyedId('counter', 'a')}`)).destroyed);
    assert.equal(await output('a', 'add'), 1);
    assert.deepEqual(notes(worker, 'a').sort(), ['counted 21', 'stopped: destroyed', 'stopped: released']);
  }),

  t.test('refuses another worker, another generation, an unknown actor and a request without headers', async (t) => {
    const { gw, output, worker } = await setUp(t);
    await output('a', 'add');
    await output('a', 'release');
    await untilNoted(worker, 'a', 'stopped: released');
    await output('a', 'add');
    const { generation } = await record(gw, `actors/${keyedId('counter', 'a')}`);
    const port = Number((await record(gw, `workers/${worker.id}`)).address.split(':')[1]);
    const right = { 'x-rivet-actor': keyedId('counter', 'a'), 'x-rivet-actor-generation': generation, 'x-rivet-worker': worker.id };
    const status = async (headers) => (await request(port, '/action/add', { method: 'POST', body: { args: [] }, headers })).status;

    assert.equal(await status(right), 200);
    const wrong = [{ 'x-rivet-worker': 'other' }, { 'x-rivet-actor-generation': generation - 1 }, { 'x-rivet-actor-generation': generation + 1 }, { 'x-rivet-actor': 'nobody' }, { 'x-rivet-actor': '../status' }];
    for (const change of wrong) assert.equal(await status({ ...right, ...change }), 421, JSON.stringify(change));
    assert.equal(await status({}), 421);
    assert.equal(await output('a', 'add'), 4);
  }),

  t.test('ignores events on its subject that it cannot act on', async (t) => {
    const { lab, output, worker } = await setUp(t);
    await output('a', 'add');
    const useless = [null, 1, {}, { actor: 'a b', generation: 1, alarm: 1 }, { actor: 'a', generation: 'x y', to: 'w' }];
    const last = { actor: keyedId('counter', 'a'), generation: 2, destroyed: true };
    for (const data of [...useless, last]) await lab.publish(`worker.${worker.id}`, data);
    await untilNoted(worker, 'a', 'stopped: destroyed');
    assert.equal(await output('b', 'add'), 1);
  }),

  t.test("shows clients an ActorError, and keeps other errors' text for the log", async (t) => {
    const { gw, worker } = await setUp(t);
    assert.deepEqual((await act(gw, 'unwanted', 'a', 'add')).json, { group: 'app', code: 'unwanted', message: 'Not here.' });
    const crashed = await act(gw, 'counter', 'a', 'crash');
    assert.deepEqual([crashed.status, crashed.text.includes('secret')], [500, false]);
    await worker.untilLog(/failed: Error: a secret cause/);
  }),

  t.test('drops an actor that was taken by force, whose save then does not land', async (t) => {
    const { lab, proxy, gw, output, worker } = await setUp(t);
    await output('a', 'add');
    const heir = await plain(lab, gw);
    const hold = proxy.rule({ method: 'PUT', key: /^state\//, times: 1 }, { hold: true });
    const late = act(gw, 'counter', 'a', 'add');
    await hold.reached();
    await gw.put(`/_rivet/actors/${keyedId('counter', 'a')}?force`, { worker_id: heir.id }, asWorker);
    assert.deepEqual([await output('a', 'add'), await output('a', 'add')], [2, 3]);
    hold.release();
    assert.ok([500, 502].includes((await late).status));
    await untilNoted(worker, 'a', 'stopped: lost');
    await output('a', 'release');
    assert.equal(await output('a', 'add'), 4);
  }),

  t.test('holds requests and messages back while its lease has lapsed, and keeps the sockets', async (t) => {
    const { proxy, gw, output, worker } = await setUp(t, 1500);
    const socket = await socketTo(gw, 'a');
    const { id } = worker;
    await proxy.down();
    await sleep(1500); // the lease, as a busy machine may have paused the worker before
    await worker.untilLog(/paused/);
    socket.send('meanwhile');
    assert.equal((await act(gw, 'counter', 'a', 'slow', 0)).status, 503);
    assert.deepEqual(notes(worker, 'a'), []);

    await proxy.up();
    assert.deepEqual([await socket.next(), await until(() => output('a', 'slow', 0)), worker.id], ['meanwhile', 'done', id]);
  }),

  t.test('drops its actors when it is declared dead, and comes back under a new ID', async (t) => {
    const { gw, output, worker } = await setUp(t, 1500);
    await output('a', 'add');
    const { id } = worker;
    await gw.delete(`/_rivet/workers/${id}`, asWorker);
    await untilNoted(worker, 'a', 'stopped: lost');
    assert.equal(await output('a', 'add'), 2);
    assert.notEqual(await output('a', 'worker'), id);
  }),

  t.test('hears of a destruction that happened while its stream was down', async (t) => {
    const { lab, gw, output, worker } = await setUp(t);
    await output('a', 'add');
    const key = `actors/${keyedId('counter', 'a')}`;
    const now = await record(gw, key);
    await lab.bucket.put(key, { ...now, generation: now.generation + 1, destroyed: true });
    await gw.reload();
    await untilNoted(worker, 'a', 'stopped: destroyed');
  }),

  t.test('turns to another gateway, for its lease, its saves and its alarms', async (t) => {
    const lab = await createLab(t);
    const [first, second] = await Promise.all([lab.gateway(site()), lab.gateway(site())]);
    const worker = await plain(lab, [first, second], 6000);
    const { id } = worker;
    process.kill(-first.master, 'SIGSTOP');
    assert.equal((await act(second, 'counter', 'a', 'after', 100)).status, 200);
    await untilNoted(worker, 'a', 'counted 1');
    assert.equal(worker.id, id);
  }),

  t.test('hands over under load with no failed request, lets a slow one finish, and exits', async (t) => {
    const { lab, gw, output, worker } = await setUp(t);
    const keys = range(6).map((i) => `k${i}`);
    await Promise.all(keys.map((key) => output(key, 'add')));
    const unseen = `actors/${keyedId('counter', 'unseen')}`;
    await gw.put(`/_rivet/${unseen}`, { worker_id: worker.id, name: 'counter', key: 'unseen' }, asWorker);
    const socket = await socketTo(gw, 'k0');
    const slow = output('slow', 'slow', 4000);
    await untilNoted(worker, 'slow', 'began');
    const heir = await plain(lab, gw);

    let going = true;
    const load = keys.map(async (key) => {
      for (let count = 2; going; count++) assert.equal(await output(key, 'add'), count);
    });
    worker.kill('SIGTERM');
    await until(async () => (await record(gw, `workers/${worker.id}`)).state !== 'ready');
    assert.equal(await output('unseen', 'worker'), heir.id);
    assert.equal(await slow, 'done');
    await worker.untilLog(/has retired/);
    going = false;
    await Promise.all(load);

    for (const key of keys) assert.deepEqual([notes(worker, key), await output(key, 'worker')], [['stopped: handover'], heir.id]);
    assert.deepEqual(await socket.closed, { code: 1012, reason: 'actor.stopped' });
    assert.deepEqual(await worker.exited, [0, null]);
  }),
]));
