// The other tests are worth only as much as the harness's own checks.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Bucket, createLab, isAlive, mutant, signal, until } from '../lib/index.mjs';

const stock = { module: false, store: false };

test('the bucket client honours conditions and lists its own prefix', async (t) => {
  const { bucket } = await createLab(t);
  const etag = await bucket.put('heads/a', '1', { ifNoneMatch: '*' });
  assert.equal(await bucket.put('heads/a', '2', { ifNoneMatch: '*' }), null);
  assert.equal(await bucket.put('heads/a', '2', { ifMatch: '"0"' }), null);
  assert.deepEqual(await bucket.list(), [{ key: 'heads/a', etag }]);
  await bucket.delete('heads/a');
  assert.equal(await bucket.get('heads/a'), null);
});

test('the fault proxy tells a dropped request from a lost reply and a duplicate', async (t) => {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  const behind = new Bucket({ ...lab.s3, port: proxy.port }, lab.bucket.prefix);
  proxy.rule({ key: 'dropped' }, { drop: true });
  proxy.rule({ key: 'lost' }, { loseReply: true });
  proxy.rule({ key: 'twice' }, { duplicate: true });
  proxy.rule({ key: 'slow', times: 1 }, { status: 503 });
  const held = proxy.rule({ key: 'held' }, { hold: 'request' });

  await assert.rejects(behind.put('dropped', 'x'));
  await assert.rejects(behind.put('lost', 'x'));
  assert.equal(await behind.put('twice', 'x', { ifNoneMatch: '*' }), null);
  await assert.rejects(behind.put('slow', 'x'), /SlowDown/);
  const pending = behind.put('held', 'x');
  await held.reached();
  assert.deepEqual(await behind.keys(), ['lost', 'twice']);
  held.release();
  assert.ok(await pending);
  assert.equal(proxy.count({ method: 'PUT' }), 5);
  assert.equal(proxy.count({ method: 'LIST' }), 1);

  await proxy.down();
  await assert.rejects(behind.get('held'));
  await proxy.up();
  assert.equal((await until(() => behind.get('held'))).text, 'x');
});

test('the clients send paths byte for byte, through reloads, kills and upgrades', async (t) => {
  const lab = await createLab(t);
  const worker = await lab.worker('w1');
  const gateway = await lab.gateway({
    ...stock,
    server: `location / {
      proxy_pass http://${worker.address};
      proxy_buffering off;
      proxy_http_version 1.1;
      proxy_set_header Upgrade $http_upgrade;
      proxy_set_header Connection $http_connection;
    }`,
  });
  const path = '/a/../b//%2e?x=%20+';
  assert.equal((await gateway.get(path)).json.url, path);
  assert.equal((await gateway.h2(path, { method: 'POST', body: 'abc' })).json.url, path);

  const socket = await gateway.websocket(path);
  assert.equal(worker.requests.at(-1).url, path);
  const stream = await gateway.events('/events');
  await gateway.reload();
  assert.notDeepEqual(gateway.oldPids, []);
  socket.send('hello');
  assert.equal(await socket.next(), 'hello');
  worker.streams.forEach((res) => res.write('event: e\ndata: 1\ndata: 2\n\n'));
  assert.deepEqual(await stream.next(), { event: 'e', data: '1\n2' });
  socket.close();
  stream.close();

  await gateway.kill();
  const { master } = gateway;
  await gateway.upgrade();
  await until(() => !isAlive(master));
  await gateway.restart();
  worker.refuse = true;
  assert.equal((await gateway.post('/', 'abc')).status, 421);
});

test('a crash or a refused reload that the test did not declare fails it', async (t) => {
  const lab = await createLab(t);
  const gateway = await lab.gateway(stock);
  signal(gateway.pids[0], 'SIGKILL');
  await gateway.untilLog(/signal 9/);
  await assert.rejects(gateway.reload({ http: 'nonsense;' }), /unknown directive "nonsense"/);
  await assert.rejects(gateway.close(), /exited on signal 9/);
  gateway.allow(/signal 9/, /nonsense/);
});

test('a mutant whose text is not in the source is an error', async () => {
  await assert.rejects(mutant('conf/rivet_params', 'no such text', ''), /0 occurrences/);
});
