// What the client and the operator are told when a request fails.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { metric } from '../lib/api.mjs';
import { certificate } from '../lib/certificate.mjs';
import { createLab, until } from '../lib/index.mjs';
import { assertUnavailable, routedGateway, routedLab } from './site.mjs';

process.env.RIVET_LOG_LEVEL = 'silent';

test('each 503 names its cause, in the log and to the client', async (t) => {
  const { lab, gw, w1, w2, proxy } = await routedLab(t, { route: 'rivet_timeout 1s;' });
  w1.refuse = true;
  await w2.down();
  await lab.actor('far', w2);
  await lab.actor('asleep', null, { pool: 'empty' });
  await lab.bucket.put('actors/bad', '{');
  proxy.rule({ key: 'actors/hidden' }, { status: 403 });
  proxy.rule({ key: 'actors/slow' }, { hang: true });
  await Promise.all([
    ['a1', 'worker_refused', /worker does not take/],
    ['far', 'worker_unreachable', /worker cannot be reached/],
    ['asleep', 'no_worker', /No live worker/],
    ['bad', 'record', /record/],
    ['hidden', 'store', /store/],
    ['slow', 'store', /store/],
  ].map(async ([id, cause, message]) => {
    const res = await gw.get(`/gateway/${id}/`);
    assert.match(res.json.message, message);
    assertUnavailable(gw, res, id, cause);
  }));
});

test('a request to an unreachable worker logs two errors', async (t) => {
  const { gw, w1 } = await routedLab(t, { route: 'rivet_timeout 1s;' });
  await w1.down();
  assert.equal((await gw.get('/gateway/a1/')).status, 503);
  assert.ok(await metric(gw, 'rivet_replays_total') > 4, 'it was tried again and again');
  assert.deepEqual(gw.log.match(/(?<=\[error\].*)(connect\(\) failed|is unavailable)/g), ['connect() failed', 'is unavailable']);
});

test('a request to a worker whose certificate is wrong logs two errors', async (t) => {
  const lab = await createLab(t);
  const { file, ...tls } = await certificate(lab, 'other.test');
  await lab.actor('a1', await lab.worker('w1', { tls }));
  const gw = await routedGateway(lab, { scheme: 'https', http: `rivet_timeout 2s; proxy_ssl_verify on; proxy_ssl_trusted_certificate ${file};` });
  assert.equal((await gw.get('/gateway/a1/')).status, 503);
  assert.ok(await metric(gw, 'rivet_replays_total') > 2, 'it was tried again and again');
  assert.deepEqual(gw.log.match(/(?<=\[error\].*)(does not match|is unavailable)/g), ['does not match', 'is unavailable']);
});

test('a worker that is reached at last, and then fails, is logged', async (t) => {
  const { gw, w1 } = await routedLab(t);
  await w1.down();
  const answer = gw.get('/gateway/a1/');
  await until(async () => await metric(gw, 'rivet_replays_total') > 1);
  w1.refuse = ({ req }) => Boolean(req.socket.destroy());
  await w1.up();
  assert.equal((await answer).status, 502);
  assert.match(gw.log, /\[error\].* while reading response header from upstream/);
});

test('a socket that is denied closes as a matter of policy', async (t) => {
  const { gw } = await routedLab(t, { route: 'deny all;' });
  const { code, reason } = await (await gw.websocket('/gateway/a1/')).closed;
  assert.deepEqual([code, reason.split('#')[0]], [1008, 'auth.insufficient_permissions']);
});

test("a handshake that a worker dies on is not sent again, and Rivet's client makes a new one", async (t) => {
  const { gw, w1 } = await routedLab(t);
  w1.refuse = ({ req }) => w1.requests.length <= 2 && Boolean(req.socket.destroy());
  const { reason } = await (await gw.websocket('/gateway/a1/')).closed;
  assert.deepEqual([reason.split('#')[0], w1.requests.length], ['ws.going_away', 1]);
  await until(() => / 502 /.test(gw.accessLog));

  const { createClient } = await import('rivetkit/client');
  const connection = createClient({ endpoint: gw.url, encoding: 'json' }).room.getForId('a1').connect();
  try {
    await until(() => w1.sockets.size === 1, { timeout: 8000 });
    assert.equal(new Set(w1.requests.map((seen) => seen.headers['x-rivet-ray-id'])).size, 3);
  } finally {
    void connection.dispose(); // on Node 22 it may never end
  }
});

test('a reload does not drop a REST call that waits for the store', async (t) => {
  const { gw, proxy } = await routedLab(t, { route: 'rivet_create on; rivet_destroy on;' });
  const held = proxy.rule({ method: 'GET', key: /^actors\// }, { hold: 'reply' });
  const calls = Promise.all([gw.put('/actors', { name: 'room', key: 'k' }), gw.delete('/actors/a1')]);
  calls.catch(() => {});
  await held.reached(2);
  await gw.reload();
  await until(() => gw.log.match(/gracefully shutting down/g).length === 2);
  await gw.get('/api/status');
  held.release();
  assert.deepEqual((await calls).map((res) => res.status), [200, 200]);
});
