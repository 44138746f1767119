// The command on a bad day: crashes, outages, handovers, slow peers and mistakes.

import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { bearer, keyedId } from '../client/site.mjs';
import { collect } from '../lib/client.mjs';
import { createLab, freePort, isAlive, open, range, run, signal, sleep, until } from '../lib/index.mjs';
import { inspect } from '../lib/processes.mjs';
import { act, asWorker, command, connectClient, launch, launcher, notes, record, site, untilNoted } from './cluster.mjs';

async function setUp(t, options) {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  const gw = await lab.gateway({ ...site(), via: proxy });
  return { lab, proxy, gw, client: connectClient(lab, gw.url), worker: await launcher(lab, gw, options) };
}

const web = (key, path) => `/gateway/web${path}${path.includes('?') ? '&' : '?'}rvt-method=getOrCreate&rvt-key=${key}`;

/** Waits until `read` has given the same value ten times running, and returns it. */
async function settled(read) {
  const seen = [];
  await until(async () => seen.push(await read()) >= 10 && new Set(seen.slice(-10)).size === 1, { every: 50 });
  return seen.at(-1);
}

test('the command', { concurrency: 3 }, (t) => Promise.all([
  t.test('hands over on SIGTERM: no call fails, a stream ends, connections follow and work goes on', async (t) => {
    const { lab, gw, client, worker } = await setUp(t);
    const app = await client.counter.getOrCreate(['a']).pid();
    await client.runner.getOrCreate(['runner']).state();
    const heard = [];
    const connection = client.counter.getOrCreate(['heard']).connect();
    connection.on('changed', (count) => heard.push(count));
    await connection.add(1);
    await client.web.getOrCreate(['stream']).state();
    const heir = await launcher(lab, gw);

    let going = true;
    const load = (async () => {
      for (let count = 1; going; count++) assert.deepEqual((await act(gw, 'counter', 'a', 'add', 1)).json, { output: count });
    })();
    const stream = await open(gw.port, web('stream', '/request/lines?count=40'), { headers: bearer });
    worker.kill('SIGTERM');
    assert.equal((await collect(stream)).text, range(40).map((i) => `${i}\n`).join(''));
    await worker.untilLog(/has retired/);
    await untilNoted(heir, 'a', 'woke');
    going = false;
    await load;

    await until(() => connection.connStatus === 'connected');
    assert.deepEqual([await connection.add(1), heard], [2, [1, 2]]);
    await untilNoted(heir, 'runner', `runs in ${await client.counter.get(['a']).pid()}`);
    assert.deepEqual([await worker.exited, isAlive(app)], [[0, null], false]);
  }),

  t.test('cuts a stream off after the grace period, and saves when the app gets SIGTERM too', async (t) => {
    const { lab, gw, client, worker } = await setUp(t, { args: ['--grace-ms=300'] });
    const stream = await open(gw.port, web('endless', '/request/lines?count=1e9'), { headers: bearer });
    const app = await client.counter.getOrCreate(['a']).pid();
    await launcher(lab, gw);
    await client.counter.get(['a']).add(7);
    signal(app, 'SIGTERM');
    worker.kill('SIGTERM');
    await assert.rejects(collect(stream), { code: 'ECONNRESET' });
    await worker.untilLog(/has retired/);
    assert.deepEqual(notes(worker, 'endless').sort(), ['cancelled', 'slept', 'woke']);
    assert.equal(await client.counter.get(['a']).add(0), 7);
  }),

  t.test('restarts a crashed app, and never leaves one behind', async (t) => {
    const { gw, client, worker } = await setUp(t);
    const counter = client.counter.getOrCreate(['a']);
    await counter.addAndSave(3);
    const connection = counter.connect();
    const [first, { id }] = [await connection.pid(), worker];
    const slow = act(gw, 'counter', 'a', 'slow', 60000);
    await untilNoted(worker, 'a', 'began');

    signal(first, 'SIGKILL');
    assert.equal((await slow).json.code, 'upstream_error');
    assert.deepEqual([await counter.add(0), await connection.add(1), worker.id], [3, 4, id]);
    assert.equal(notes(worker, 'a').filter((note) => note === 'began').length, 1);

    const second = await counter.pid();
    worker.kill('SIGKILL');
    await until(() => !isAlive(second));
  }),

  t.test('starts a new generation while the lost one still tries to save', async (t) => {
    const { gw, client, worker } = await setUp(t);
    const counter = client.stubborn.getOrCreate(['a']);
    await counter.addAndSave(1);
    await gw.put(`/_rivet/actors/${keyedId('stubborn', 'a')}?force`, { worker_id: null }, asWorker);
    assert.equal(await counter.addAndSave(1), 2);
    assert.doesNotMatch(worker.log, /grace deadline/);

    // The end of the old one leaves the new one alone.
    await worker.untilLog(/grace deadline/);
    assert.equal(await counter.addAndSave(1), 3);
    assert.equal(notes(worker, 'a').filter((note) => note === 'woke').length, 2);
  }),

  t.test('freezes the app while its lease has lapsed, and closes sockets only once it is dead', async (t) => {
    const { proxy, gw, client, worker } = await setUp(t, { lease: 2000 });
    const counter = client.web.getOrCreate(['a']);
    const [app, { id }] = [await counter.pid(), worker];
    const socket = await gw.websocket(web('a', '/websocket/'), { headers: bearer });
    await counter.tick();

    await proxy.down();
    await sleep(2000); // the lease, as a busy machine may have paused the worker before
    await worker.untilLog(/paused/);
    await until(() => inspect(app).state === 'T');
    socket.send('meanwhile');
    await settled(() => notes(worker, 'a').length);
    assert.deepEqual(socket.messages, []);
    await proxy.up();
    assert.deepEqual([await socket.next(), await counter.pid(), worker.id], ['meanwhile', app, id]);

    await gw.delete(`/_rivet/workers/${id}`, asWorker);
    await socket.closed;
    await until(() => !isAlive(app) && worker.id !== id);
    assert.notEqual(await counter.pid(), app);
  }),

  t.test('releases a sleeping actor, and answers a schedule only once its alarm is stored', async (t) => {
    const { lab, proxy, gw, client, worker } = await setUp(t);
    const id = keyedId('napper', 'a');
    await client.napper.getOrCreate(['a']).add(1);
    await until(async () => (await record(gw, `actors/${id}`)).worker_id === null);

    // A hibernating socket keeps its actor here, until the client leaves.
    const owner = async () => (await record(gw, `actors/${keyedId('hibernator', 'h')}`)).worker_id;
    const socket = await gw.websocket('/gateway/hibernator/websocket/?rvt-method=getOrCreate&rvt-key=h', { headers: bearer });
    socket.send('hello');
    await socket.next();
    await client.hibernator.get(['h']).sleep();
    await untilNoted(worker, 'h', 'slept');
    assert.equal(await settled(owner), worker.id);
    socket.close();
    await until(async () => await owner() === null);

    const hold = proxy.rule({ method: 'PUT', key: /^alarms\// }, { hold: true });
    let answered = false;
    const scheduled = client.napper.get(['a']).after(0, 'now').then(() => { answered = true; });
    await hold.reached();
    await client.counter.getOrCreate(['other']).addAndSave(1);
    assert.equal(answered, false);
    hold.release();
    await scheduled;

    // The alarm is cleared, or the actor would be woken for ever.
    await untilNoted(worker, 'a', 'fired now');
    await until(async () => (await record(gw, `actors/${id}`)).worker_id === null && (await lab.bucket.keys('alarms/')).length === 0, { timeout: 30000, every: 100 });
  }),

  t.test('makes fast senders wait for slow readers, and cuts off a socket that reads nothing', async (t) => {
    const { gw, worker } = await setUp(t);
    const download = await open(gw.port, web('down', '/request/download?mb=200'), { headers: bearer });
    const produced = await settled(async () => (await gw.get(web('down', '/request/produced'), { headers: bearer })).json);
    assert.ok(produced < 50, `${produced} MB were produced for a client that reads nothing`);
    download.destroy();

    let sent = 0;
    async function* endless() {
      for (; sent < 200; sent++) yield Buffer.alloc(1 << 20);
    }
    const abort = new AbortController();
    gw.post(`/unbuffered${web('up', '/request/upload?wait=60000')}`, endless(), { headers: bearer, signal: abort.signal }).catch(() => {});
    await until(() => sent > 0);
    assert.ok(await settled(() => sent) < 50, `${sent} MB were taken for an actor that reads nothing`);
    abort.abort();

    const socket = await gw.websocket(web('flood', '/websocket/'), { headers: bearer });
    socket.send('flood');
    await once(socket, 'message');
    socket.pause();
    await untilNoted(worker, 'flood', 'closed 1011 ws.downstream_closed');
  }),

  t.test('keeps its tokens from the app, and says what to do about a wrong client token or an unknown name', async (t) => {
    const { gw, client, worker } = await setUp(t, { env: { RIVET_CLIENT_TOKEN: 'wrong\r\n' } });
    const counter = client.counter.getOrCreate(['a']);
    assert.deepEqual([await counter.variable('RIVET_API_TOKEN'), await counter.variable('RIVET_CLIENT_TOKEN')], [null, null]);
    await assert.rejects(counter.call('b', 1));
    await worker.untilLog(/Set RIVET_CLIENT_TOKEN to/);
    await assert.rejects(client.absent.getOrCreate(['a']).add(1), { code: 'unknown_name', message: /no actor named "absent".*add the actor to "use"/ });
    const socket = await gw.websocket('/gateway/absent/connect?rvt-method=get&rvt-key=a', { headers: bearer });
    assert.deepEqual(await socket.closed, { code: 1011, reason: 'actor.unknown_name' });
  }),

  t.test('says what to do when it cannot start', async (t) => {
    const lab = await createLab(t);
    const gw = await lab.gateway(site());
    const runtime = (version) => [process.execPath, new URL('bare-runtime.mjs', import.meta.url).pathname, version];
    const cases = [
      [gw, { env: { RIVET_API_TOKEN: 'wrong' } }, /401.*Set the API token \(RIVET_API_TOKEN\)/],
      [gw, { env: { RIVET_API_TOKEN: 'no-state' } }, /403.*the scopes "workers actors state alarms"/],
      [{ url: `${gw.url}/elsewhere` }, {}, /names a location with rivet_api/],
      [gw, { run: runtime('9') }, /speaks version 9 of Rivet's envoy protocol.*speaks version 8.*Install rivetkit 3\.0\.0/],
      [gw, { run: ['true'] }, /exited with status 0 before it was ready.*registry\.start\(\)/],
      [gw, { run: ['no-such-program'] }, /could not be started \(spawn no-such-program ENOENT\)/],
      [gw, { args: [`--listen=127.0.0.1:${gw.port}`] }, /EADDRINUSE/],
    ];
    for (const [gateway, options, message] of cases) {
      const worker = launch(lab, gateway, { run: runtime('8'), ...options });
      assert.deepEqual(await worker.exited, [1, null], worker.log);
      assert.match(worker.log, message);
    }

    const late = await lab.newGateway(site());
    const waiting = await launch(lab, late, { run: runtime('8') }).untilLog(/will keep trying.*ECONNREFUSED.*Check that the gateway is running/);
    await late.start();
    await waiting.untilLog(/ready as/);
  }),

  t.test('names the option that is wrong', async () => {
    const url = `http://127.0.0.1:${await freePort()}`;
    const good = [`--api=${url}`, `--gateway=${url}`, '--listen=127.0.0.1:0'];
    for (const [args, message, env] of [
      [[], /--api is missing/],
      [good, /the command that runs the app is missing/],
      [[...good, '--api=127.0.0.1:1', 'true'], /--api must be a URL/],
      [[...good, '--listen=7000', 'true'], /--listen must be HOST:PORT/],
      [[...good, '--version=1.2.3', 'true'], /--version must be a whole number from 0 to/],
      [[...good, '--lease-ms=10s', 'true'], /--lease-ms must be a whole number from 100 to/],
      [[...good, '--lease=1', 'true'], /Unknown option '--lease'/],
      [[...good, 'true'], /RIVET_API_TOKEN must be one token/, { RIVET_API_TOKEN: 'token workers' }],
    ]) {
      const { code, stderr } = await run(process.execPath, [command, ...args], { env });
      assert.equal(code, 2);
      assert.match(stderr, message);
    }
  }),
]));
