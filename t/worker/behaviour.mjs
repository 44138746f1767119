// What an app and its clients can see of where the app runs. These tests run on this module and on Rivet's engine.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { bearer, keys, token } from '../client/site.mjs';
import { open, random, range, request, until, websocket } from '../lib/index.mjs';
import { connectClient, fill, notes, untilNoted } from './cluster.mjs';

/**
 * Runs the suite as subtests of `t`. `host` is the program whose log has the app's notes, and `streaming` the prefix
 * under which request bodies are not buffered.
 */
export function actorBehaviour(t, { lab, port, host, streaming = '', onEngine = false }) {
  const endpoint = `http://127.0.0.1:${port}`;
  const client = connectClient(lab, endpoint);
  const noted = (...args) => untilNoted(host, ...args);
  const target = (name, key, path) => `/gateway/${name}${path}${path.includes('?') ? '&' : '?'}rvt-namespace=default&rvt-method=getOrCreate&rvt-key=${key}`;
  const web = (key, path, options) => request(port, target('web', key, `/request/${path}`), { ...options, headers: { ...bearer, ...options?.headers } });
  const socketTo = async (name, key) => {
    const socket = await websocket(port, `${target(name, key, '/websocket/')}&rvt-token=${token}`, { protocols: ['rivet'] });
    lab.defer(() => socket.terminate());
    return socket;
  };
  const putToSleep = async (handle, key) => {
    const before = notes(host, key).filter((note) => note === 'slept').length;
    await handle.sleep();
    await noted(key, 'slept', before + 1);
  };

  const tests = {
    async 'actions, errors, connections and events work in every encoding'() {
      for (const encoding of ['json', 'cbor', 'bare']) {
        const handle = connectClient(lab, endpoint, { encoding }).counter.getOrCreate([encoding], { params: { user: 'zoe' } });
        const value = { text: 'żółw 🐢', list: [1, null, 2.5], long: 'x'.repeat(40000) };
        assert.deepEqual(await handle.echo(value), value);
        assert.deepEqual(await handle.params(), { user: 'zoe' });
        await assert.rejects(handle.refuse(), { group: 'user', code: 'declined', message: 'not today' });
        await assert.rejects(handle.missing(), { code: 'action_not_found' });

        const heard = [];
        const connection = handle.connect();
        connection.on('changed', (count) => heard.push(count));
        assert.equal(await connection.add(2), 2);
        assert.equal(await handle.add(3), 5);
        assert.deepEqual(await connection.echo(value), value);
        assert.deepEqual(await connection.params(), { user: 'zoe' });
        await assert.rejects(connection.refuse(), { code: 'declined' });
        assert.deepEqual(heard, [2, 5]);
      }
    },

    async 'an actor gets its name, key and input'() {
      for (const [key] of keys) assert.deepEqual(await client.counter.getOrCreate(key).identity(), { name: 'counter', key });
      assert.equal(await (await client.counter.create(['made'], { input: { count: 40 } })).add(2), 42);
      assert.equal(await client.counter.getOrCreate(['given'], { createWithInput: { count: 6 } }).add(1), 7);
    },

    async 'onRequest gets the request, and the client its response'() {
      const headers = encodeURIComponent('{"x-answer": "yes"}');
      const res = await web('echo', `echo/a%20b?status=201&headers=${headers}`, { method: 'PUT', body: 'é', headers: { 'x-test': 'sent' } });
      assert.deepEqual([res.status, res.headers['x-answer']], [201, 'yes']);
      assert.deepEqual(res.json, { method: 'PUT', url: `/echo/a%20b?status=201&headers=${headers}`, header: 'sent', body: 'é' });
      assert.equal((await web('echo', 'empty')).status, 204);
      assert.deepEqual(await web('echo', 'echo', { method: 'HEAD' }).then(({ status, text }) => [status, text]), [200, '']);
      assert.equal((await (await client.web.getOrCreate(['echo']).fetch('echo')).json()).method, 'GET');
      assert.equal((await web('echo', 'missing')).status, 500);
    },

    async "an app's own 421 runs once"() {
      assert.deepEqual(await web('own', 'count').then(({ status, text }) => [status, text]), [421, '1']);
    },

    async 'a request body is streamed'() {
      const piece = random().bytes(100001);
      const hash = createHash('sha256');
      async function* body() {
        for (const i of range(50)) {
          hash.update(piece);
          yield piece;
          if (i === 20) await noted('up', 'uploading');
        }
      }
      const res = await request(port, streaming + target('web', 'up', '/request/upload'), { method: 'POST', headers: bearer, body: body() });
      assert.equal(res.text, hash.digest('hex'));
      assert.equal((await web('up', 'upload', { method: 'POST', body: piece })).text, createHash('sha256').update(piece).digest('hex'));
      assert.equal((await web('up', 'empty', { method: 'POST', body: Buffer.alloc(3 << 20) })).status, 204);
    },

    async 'a response is streamed, and ends with its reader or its writer'() {
      const { body } = await web('down', 'download?mb=5');
      assert.ok(body.equals(Buffer.concat(range(5).map((i) => Buffer.alloc(1 << 20, i)))));

      const endless = await open(port, target('web', 'down', '/request/lines?count=1e9'), { headers: bearer });
      assert.match(String(await once(endless, 'data')), /^0\n/);
      endless.destroy();
      await noted('down', 'cancelled');

      // Which of the two depends on whether the response's head was out when the stream broke.
      assert.match(await web('down', 'broken').then(({ status }) => String(status), ({ code }) => code), /^(502|ECONNRESET)$/);
    },

    async 'onWebSocket carries text, bytes and close codes both ways'() {
      const socket = await socketTo('web', 'socket');
      const bytes = random().bytes(50000);
      for (const message of ['żółw', bytes, ...range(2000).map(String), 'close']) socket.send(message);
      assert.deepEqual(await socket.closed, { code: 4001, reason: 'as asked' });
      assert.deepEqual(socket.messages, ['żółw', bytes, ...range(2000).map(String)]);

      const leaving = await socketTo('web', 'leaving');
      leaving.send('hello');
      await leaving.next();
      leaving.close(4002, 'bye');
      await noted('leaving', onEngine ? 'closed 1001 gateway disconnected' : 'closed 4002 bye');
    },

    async 'state and c.kv outlast sleep'() {
      const handle = client.counter.getOrCreate(['kept']);
      await handle.add(5);
      await handle.put('colour', 'red');
      await putToSleep(handle, 'kept');
      assert.deepEqual([await handle.state(), await handle.get('colour')], [{ count: 5, wakes: 2, fired: [] }, 'red']);
    },

    async 'no action is lost or repeated while an actor keeps falling asleep'() {
      const handle = client.hibernator.getOrCreate(['busy']);
      const connection = onEngine ? handle : handle.connect();
      // One action at a time on the connection: after two that end out of order, the runtime closes it at the next wake.
      for (let i = 0; i < 20; i++) await Promise.all([handle.add(1), handle.sleep(), connection.add(1), handle.add(1)]);
      const { count, wakes } = await handle.state();
      assert.equal(count, 60);
      assert.ok(wakes > 5);
    },

    async 'SQLite has transactions, small and large, that outlast sleep'() {
      const handle = client.sql.getOrCreate(['tables']);
      await handle.run("INSERT INTO items (label) VALUES ('first')");
      await assert.rejects(handle.rollBack(), { message: 'undone' });
      await fill(handle, 6);
      const summary = "SELECT count(*) AS count, sum(length(body)) AS bytes, group_concat(hex(substr(body, -2)), '') AS ends FROM items";
      const before = await handle.run(summary);
      assert.deepEqual([before[0].count, before[0].bytes], [601, 6000000]);
      await putToSleep(handle, 'tables');
      assert.deepEqual(await handle.run(summary), before);
      assert.deepEqual(await handle.run('PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);
    },

    async 'drizzle migrates once, and its rows outlast sleep'() {
      const handle = client.orm.getOrCreate(['orm']);
      await handle.insert('Ada');
      await putToSleep(handle, 'orm');
      assert.deepEqual(await handle.list(), [{ id: 1, name: 'Ada' }]);
    },

    async 'schedules wake a sleeping actor in order, unless cancelled'() {
      await client.napper.getOrCreate(['timed']).plan();
      await noted('timed', 'fired late');
      const all = notes(host, 'timed');
      assert.deepEqual(all.filter((note) => note.startsWith('fired')), ['fired early', 'fired late']);
      assert.ok(all.indexOf('slept') < all.indexOf('fired late'));
    },

    async 'a schedule may lie before 1970, or very far ahead'() {
      const handle = client.napper.getOrCreate(['extreme']);
      await handle.at(1e17, 'never');
      await handle.at(-5, 'overdue');
      await noted('extreme', 'fired overdue');
      assert.deepEqual((await handle.state()).fired, ['overdue']);
    },

    async 'a recurring job wakes a sleeping actor each time'() {
      await client.napper.getOrCreate(['cron']).every('beat');
      await noted('cron', 'fired beat');
      await noted('cron', 'fired beat', 2);
      assert.ok(notes(host, 'cron').filter((note) => note === 'slept').length >= 2);
    },

    async 'a queue is consumed in order, and answers a sender that waits'() {
      const handle = client.consumer.getOrCreate(['queue']);
      await handle.send('jobs', 1);
      await handle.send('jobs', 2);
      assert.deepEqual(await handle.send('jobs', 3, { wait: true, timeout: 10000 }), { status: 'completed', response: 6 });
    },

    async 'a workflow sleeps, and goes on without a caller'() {
      const handle = client.flow.getOrCreate(['flow']);
      await handle.state();
      await noted('flow', 'first step');
      await handle.slow(1500); // until the workflow waits
      await handle.sleep();
      await noted('flow', 'second step');
      assert.deepEqual(notes(host, 'flow').filter((note) => /step|slept/.test(note)).slice(0, 2), ['first step', 'slept']);
      assert.deepEqual(notes(host, 'flow').filter((note) => note.endsWith('step')), ['first step', 'second step']);
    },

    async 'c.client() reaches other actors, over HTTP and over a connection'() {
      const handle = client.counter.getOrCreate(['caller']);
      assert.deepEqual([await handle.call('callee', 2), await handle.callOverSocket('callee', 3)], [2, 5]);
    },

    async 'a connection hibernates with its subscriptions, where the engine has it reconnect'() {
      const connection = client.hibernator.getOrCreate(['linked'], { params: { watched: true } }).connect();
      const other = client.hibernator.get(['linked']);
      const seen = [];
      connection.on('changed', (count) => seen.push(count));
      connection.onClose(() => seen.push('closed'));
      await connection.add(1);

      for (const caller of [connection, other]) {
        const before = seen.length;
        await putToSleep(other, 'linked');
        if (onEngine) await until(() => seen.length > before).then(() => connection.add(0));
        const count = await caller.add(1);
        await until(() => seen.includes(count));
      }
      assert.deepEqual(seen, onEngine ? [1, 'closed', 1, 2, 'closed', 2, 3] : [1, 2, 3]);
      await connection.dispose();
      await noted('linked', 'disconnected');
    },

    async 'a socket that can hibernate outlasts sleep, where the engine closes it'() {
      const socket = await socketTo('hibernator', 'bear');
      for (const round of onEngine ? [1] : [1, 2, 3]) {
        socket.send(`round ${round}`);
        assert.equal(await socket.next(), `round ${round}`);
        await putToSleep(client.hibernator.get(['bear']), 'bear');
      }
      if (onEngine) assert.deepEqual(await socket.closed, { code: 1012, reason: 'actor.stopped' });
      else assert.deepEqual([socket.messages.length, socket.readyState], [3, socket.OPEN]);
    },

    async 'any other socket is closed when its actor sleeps'() {
      const socket = await socketTo('web', 'plain');
      socket.send('hello');
      await socket.next();
      await client.web.get(['plain']).sleep();
      assert.deepEqual(await socket.closed, { code: 1012, reason: 'actor.stopped' });
    },

    async 'c.destroy() erases an actor, and its key starts afresh'() {
      const handle = client.counter.getOrCreate(['doomed']);
      await handle.addAndSave(5);
      await handle.put('colour', 'red');
      const id = await handle.resolve();
      await handle.destroy();
      await noted('doomed', 'destroyed');
      await until(async () => (await request(port, `/gateway/${id}/health`, { headers: bearer })).status === 404);
      const again = client.counter.getOrCreate(['doomed']);
      assert.deepEqual([await again.add(1), await again.get('colour')], [1, null]);
    },

    async 'DELETE stops a running actor, runs onDestroy and closes its sockets'() {
      const handle = client.web.getOrCreate(['deleted']);
      await handle.addAndSave(5);
      const socket = await socketTo('web', 'deleted');
      await request(port, `/actors/${await handle.resolve()}?namespace=default`, { method: 'DELETE', headers: bearer });
      await Promise.all([noted('deleted', 'destroyed'), socket.closed]);
      await until(async () => await client.web.getOrCreate(['deleted']).add(0) === 0);
    },

    async 'an actor that cannot start, or that the app lacks, fails as docs/rivetkit.md lists'() {
      const outcome = async (name) => {
        const res = await request(port, target(name, 'k', '/action/add'), { method: 'POST', body: { args: [1] }, headers: bearer, timeout: 60000 });
        return `${res.status} ${res.headers['x-rivet-error']}`;
      };
      assert.deepEqual(await Promise.all(['unstartable', 'absent'].map(outcome)), onEngine
        ? ['503 guard.actor_stopped_while_waiting', '500 core.internal_error']
        : ['500 actor.start_failed', '400 actor.unknown_name']);
    },
  };

  return Promise.all(Object.entries(tests).map(([name, body]) => t.test(name, { timeout: 90000 }, body)));
}
