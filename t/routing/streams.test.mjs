import assert from 'node:assert/strict';
import { test } from 'node:test';
import { inParallel, range, until } from '../lib/index.mjs';
import { broadcast, routedLab, routedSite } from './site.mjs';

async function assertOpen(socket) {
  socket.send('ping');
  assert.equal(await socket.next(), 'ping');
}

for (const cache of ['off', 'cache']) {
  test(`events are not buffered, and a client's leaving reaches the worker (proxy_cache ${cache})`, async (t) => {
    const { gw, w1 } = await routedLab(t, {
      http: 'proxy_cache_path cache keys_zone=cache:1m;',
      route: `proxy_cache ${cache}; proxy_cache_valid 1h;`,
    });
    const stream = await gw.events('/gateway/a1/events');
    for (const data of ['one', 'two']) {
      [...w1.streams][0].write(`data: ${data}\n\n`);
      assert.equal((await stream.next()).data, data);
    }
    stream.close();
    await until(() => w1.streams.size === 0);
  });
}

test("a worker's going closes its clients' sockets, and the other way round", async (t) => {
  const { gw, w1 } = await routedLab(t);
  const [leaving, staying] = [await gw.websocket('/gateway/a1/'), await gw.websocket('/gateway/a1/')];
  leaving.terminate();
  await until(() => w1.sockets.size === 1);
  await assertOpen(staying);
  await w1.down();
  await staying.closed;
});

test('sockets and streams of an older generation are closed, and no others', async (t) => {
  const { lab, gw, w1, w2 } = await routedLab(t, { processes: 3, listen: 'reuseport' });
  const changes = {
    moved: { worker_id: 'w2', generation: 2 },
    again: { worker_id: 'w1', generation: 3 },
    asleep: { worker_id: null, generation: 2 },
    destroyed: { worker_id: 'w1', generation: 2, destroyed: true },
  };
  const bystander = await gw.websocket('/gateway/a1/');

  for (const [id, record] of Object.entries(changes)) {
    await lab.actor(id, w1, { generation: 1 });
    const sockets = await Promise.all(range(5).map(() => gw.websocket(`/gateway/${id}/`)));
    const stream = await gw.events(`/gateway/${id}/events`);
    await lab.bucket.put(`actors/${id}`, record);
    await lab.publish('cache.purge', { actors: [id, 'a1'] });
    await Promise.all(sockets.map((socket) => socket.closed));
    await until(() => stream.ended);
    assert.deepEqual(await lab.bucket.json(`actors/${id}`), record, 'looking wakes nobody');
  }

  await assertOpen(bystander);
  assert.equal(w2.requests.length, 0);
});

test('a move that one request finds out about closes the sockets in every process, old ones too', async (t) => {
  const { lab, gw, w1, w2 } = await routedLab(t);
  const old = await gw.websocket('/gateway/a1/');
  await gw.reload();
  const young = await gw.websocket('/gateway/a1/');
  await assertOpen(old);
  await lab.actor('a1', w2, { generation: 2 });
  w1.refuse = true;
  assert.equal((await gw.get('/gateway/a1/')).json.worker, 'w2');
  await Promise.all([old.closed, young.closed]);
  await until(() => gw.oldPids.length === 0);
});

for (const [event, cause] of [
  ['a binary upgrade', (gw) => gw.upgrade()],
  ['a reload that replaces the zone', (gw, via) => gw.reload(routedSite({ http: 'rivet_zone 1m;', via }))],
]) {
  test(`after ${event}, old processes close their sockets to a dead worker`, async (t) => {
    const { lab, gw, proxy } = await routedLab(t);
    const socket = await gw.websocket('/gateway/a1/');
    await lab.worker('leased', { record: { lease_ms: 600000 } });
    await broadcast(lab, gw, 'pool.update', { workers: ['leased'] });
    await cause(gw, proxy);
    await assertOpen(socket);
    assert.equal((await gw.delete('/api/workers/w1')).status, 200);
    await until(() => socket.readyState === socket.CLOSED && gw.oldPids.length === 0, { timeout: 8000 });
  });
}

test('purging everything, or losing the store, closes no socket whose actor stayed', async (t) => {
  const { lab, gw, w1, proxy, reads } = await routedLab(t, { processes: 1 });
  const sockets = await inParallel(range(300), 8, async (i) => {
    await lab.actor(`s${i}`, w1);
    return gw.websocket(`/gateway/s${i}/`);
  });
  const failing = proxy.rule({ key: /^actors\// }, { status: 403 });
  await broadcast(lab, gw, 'cache.purge', { all: true });
  await failing.reached(300);
  failing.release();
  proxy.reset();
  await until(() => range(300).every((i) => reads(`s${i}`) > 0));
  await Promise.all(sockets.map(assertOpen));
});

test('an ordinary response that is under way outlives a move', async (t) => {
  const { lab, gw, w1, w2 } = await routedLab(t);
  const responses = [];
  w1.handler = (seen, res) => {
    if (seen.url === '/begun') res.writeHead(200, { 'content-length': 4 }).write('do');
    responses.push(() => res.end(seen.url === '/begun' ? 'ne' : 'done'));
  };
  const answers = Promise.all([gw.get('/gateway/a1/begun'), gw.get('/gateway/a1/pending')]);
  await until(() => responses.length === 2);
  w1.handler = w1.echo;
  const stream = await gw.events('/gateway/a1/events');
  await lab.actor('a1', w2, { generation: 2 });
  await lab.publish('cache.purge', { actors: ['a1'] });
  await until(() => stream.ended);
  responses.forEach((end) => end());
  assert.deepEqual((await answers).map((res) => res.text), ['done', 'done']);
});

test('an offer of h2c is an ordinary request, and opens no tunnel to the worker', async (t) => {
  const { gw } = await routedLab(t);
  const res = await gw.get('/gateway/a1/', { headers: { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c' } });
  assert.deepEqual([res.status, res.json.headers.connection], [200, undefined]);
});
