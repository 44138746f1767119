import assert from 'node:assert/strict';
import { test } from 'node:test';
import { deferred, mutant, random, range, until } from '../lib/index.mjs';
import { metric, routedLab, routedSite } from './site.mjs';

const methods = ['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE'];
const eager = 'proxy_next_upstream error timeout invalid_header http_500 http_503 non_idempotent;';

/** Sends each method on a reused connection to a worker that reads it and closes, the first time. */
async function deliveries({ gw, w1 }) {
  const sent = (url) => w1.requests.filter((seen) => seen.url === url);
  w1.handler = ({ url, req }) => (url !== '/warm' && sent(url).length === 1 ? req.socket.destroy() : 'ok');
  const outcomes = [];
  for (const method of methods) {
    await gw.get('/gateway/a1/warm');
    const res = await gw.request(`/gateway/a1/${method}`, { method });
    assert.equal(sent(`/${method}`)[0].connection, sent('/warm').at(-1).connection);
    outcomes.push([sent(`/${method}`).length, res.headers['x-rivet-error']]);
  }
  return outcomes;
}

test('a request that a worker read before it closed is delivered once, whatever the method', async (t) => {
  const outcomes = await deliveries(await routedLab(t, { processes: 1, route: eager }));
  assert.deepEqual(outcomes, methods.map(() => [1, 'guard.upstream_error']));
});

test("that check fails if nginx's own second try is left in", async (t) => {
  const module = await mutant('http/hooks/attempt.c', 'pc->cached = 0;', '');
  const outcomes = await deliveries(await routedLab(t, { processes: 1, route: eager, module }));
  assert.deepEqual(outcomes, methods.map(() => [2, undefined]));
});

test('errors, time-outs and a bare 421 of the worker are not replayed', async (t) => {
  const { gw, w1 } = await routedLab(t, { route: `${eager} location /slow/ {
    rivet_route on; proxy_pass http://actors; proxy_read_timeout 200ms; }` });
  w1.handler = (seen, res) => {
    if (seen.url !== '/hang') res.writeHead(Number(seen.url.slice(1))).end('own');
  };
  for (const status of [421, 500, 503]) {
    const res = await gw.get(`/gateway/a1/${status}`);
    assert.deepEqual([res.status, res.text], [status, 'own']);
  }
  const slow = await gw.get('/slow/gateway/a1/hang');
  assert.deepEqual([slow.status, slow.headers['x-rivet-error']], [504, 'guard.request_timeout']);
  assert.equal(w1.requests.length, 4);
});

test('"nothing ran" is not passed on from an actor that relays it', async (t) => {
  const { gw, w1 } = await routedLab(t);
  w1.handler = (seen, res) => res.writeHead(503, { 'x-rivet-error': 'guard.service_unavailable' }).end('{}');
  const res = await gw.post('/gateway/a1/', 'x');
  assert.deepEqual([res.status, res.json.code, w1.requests.length], [502, 'upstream_error', 1]);
});

for (const [fault, cause] of [
  ['a refusal', (worker) => { worker.refuse = true; }],
  ['a failed connect', (worker) => worker.down()],
]) {
  test(`${fault} heals the route without a broadcast`, async (t) => {
    const { lab, gw, w1, w2 } = await routedLab(t, {
      http: 'client_max_body_size 4m;',
      route: 'auth_request /auth;',
      server: 'location = /auth { log_subrequest on; access_log auth.log; return 204; }',
      workers: 'keepalive=0',
    });
    const body = random(2).bytes(2 << 20);
    const cases = {
      get: (path) => gw.get(path),
      post: (path) => gw.post(path, body),
      h2: (path) => gw.h2(path, { method: 'POST', body }),
      small: (path) => gw.post(path, 'small'),
    };
    const ids = [...Object.keys(cases), 'socket'];
    for (const id of ids) {
      await lab.actor(id, w1, { generation: 1 });
      await gw.get(`/gateway/${id}/`);
      await lab.actor(id, w2, { generation: 2 });
    }
    await cause(w1);

    for (const [id, send] of Object.entries(cases)) {
      const res = await send(`/gateway/${id}/x`);
      assert.deepEqual([res.json.worker, res.json.generation, res.headers['x-route']], ['w2', 2, 'MOVED'], id);
    }
    assert.deepEqual(w2.served.map((seen) => seen.body.length), [0, body.length, body.length, 5]);
    assert.ok(w2.served[1].body.equals(body) && w2.served[2].body.equals(body));

    const socket = await gw.websocket('/gateway/socket/websocket/');
    socket.send('hello');
    assert.equal(await socket.next(), 'hello');
    assert.equal(w2.sockets.size, 1);

    assert.equal(await metric(gw, 'rivet_replays_total'), 5);
    assert.equal(gw.read('auth.log').trim().split('\n').length, 2 * ids.length, 'access is checked once a request');
    for (let i = 0; i < 8; i++) assert.equal((await gw.get('/gateway/get/')).headers['x-route'], 'HIT');
  });
}

test('a request waits out a hand-over, with back-off', async (t) => {
  const { lab, gw, w1, w2 } = await routedLab(t);
  w1.refuse = true;
  const started = performance.now();
  const answer = gw.post('/gateway/a1/', 'once');
  await until(() => w1.requests.length >= 7);
  assert.ok(performance.now() - started > 200, 'the pauses grow');
  await lab.actor('a1', w2, { generation: 2 });
  assert.equal((await answer).json.worker, 'w2');
  assert.equal(w2.served.length, 1);
});

test('a worker that comes back at another address is found there', async (t) => {
  const { lab, gw, w1 } = await routedLab(t, { workers: 'keepalive=0' });
  await gw.get('/gateway/a1/');
  const again = await lab.worker('w1-again', { record: false });
  await w1.down();
  await lab.bucket.put('workers/w1', { address: again.address });
  assert.equal((await gw.get('/gateway/a1/')).json.worker, 'w1-again');
});

test('past the deadline the client learns that nothing ran, and never sees the refusal', async (t) => {
  const { lab, gw, w1, w2 } = await routedLab(t, { route: 'rivet_timeout 400ms;' });
  await lab.actor('a2', w2);
  w1.refuse = true;
  await w2.down();
  for (const id of ['a1', 'a2']) {
    const res = await gw.post(`/gateway/${id}/`, 'x');
    assert.deepEqual([res.status, res.headers['x-rivet-error']], [503, 'guard.service_unavailable']);
  }
  assert.match(gw.log, /worker "w1" refused the request/);
  assert.match(gw.log, /worker "w2" could not be reached/);
});

test('a client that leaves during a replay ends it', async (t) => {
  const { gw, w1 } = await routedLab(t);
  w1.refuse = true;
  const abort = new AbortController();
  const answer = gw.get('/gateway/a1/', { signal: abort.signal });
  await until(() => w1.requests.length >= 3);
  abort.abort();
  await assert.rejects(answer);
  await until(() => / 499 /.test(gw.accessLog), { timeout: 5000 });
});

test('an unbuffered body streams, and is replayed only while none of it has left', async (t) => {
  const { lab, gw, w1, w2 } = await routedLab(t, { route: 'proxy_request_buffering off;', workers: 'keepalive=0' });

  /** The second half follows once the worker has the request. */
  async function* halves(worker) {
    const before = worker.requests.length;
    yield 'first ';
    await until(() => worker.requests.length > before);
    yield 'second';
  }

  for (const [id, send] of [['h1', gw.request.bind(gw)], ['h2', gw.h2.bind(gw)]]) {
    for (const actor of [`${id}-refused`, `${id}-down`]) {
      await lab.actor(actor, w1);
      assert.equal((await send(`/gateway/${actor}/`, { method: 'POST', body: halves(w1) })).json.size, 12);
      await lab.actor(actor, w2, { generation: 1 });
    }

    w1.refuse = true;
    const served = w2.requests.length;
    const refused = await send(`/gateway/${id}-refused/`, { method: 'POST', body: halves(w1) });
    assert.deepEqual([refused.status, refused.headers['x-rivet-error']], [503, 'guard.service_unavailable']);
    assert.equal(w2.requests.length, served);
    assert.equal((await gw.get(`/gateway/${id}-refused/`)).headers['x-route'], 'HIT', 'the route is healed');

    await w1.down();
    await send(`/gateway/${id}-down/`, { method: 'POST', body: halves(w2) });
    assert.equal(w2.served.at(-1).body.toString(), 'first second');

    w1.refuse = false;
    await w1.up();
  }
});

test('a body that has begun to stream does not go to the fallback', async (t) => {
  const { lab, gw, w1, w2 } = await routedLab(t);
  await gw.reload(routedSite({
    workers: 'keepalive=0',
    route: 'proxy_request_buffering off; rivet_fallback @other;',
    server: `location @other { proxy_pass http://${w2.address}; }`,
  }));
  await gw.get('/gateway/a1/');
  await Promise.all([w1.down(), lab.bucket.delete('actors/a1')]);
  const res = await gw.raw('POST /gateway/a1/ HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nstart\r\n');
  assert.match(res, /^HTTP\/1.1 503 /);
  assert.equal(w2.requests.length, 0);
  assert.equal((await gw.post('/gateway/a1/', 'whole')).json.worker, 'w2');
});

test('a request whose worker died during its upload goes to the successor', async (t) => {
  const { lab, gw, w1 } = await routedLab(t);
  await gw.get('/gateway/a1/');
  async function* body() {
    yield 'before ';
    await until(async () => await metric(gw, 'rivet_lookups_total{result="hit"}') === 1);
    await lab.bucket.update('workers/w1', (record) => ({ ...record, state: 'dead' }));
    await lab.publish('pool.update', { workers: ['w1'] });
    await until(async () => (await gw.get('/api/status')).json.workers.some((worker) => worker.state === 'dead'));
    yield 'after';
  }
  const { json } = await gw.post('/gateway/a1/', body());
  assert.deepEqual([json.worker, json.size, w1.requests.length], ['w2', 12, 1]);
});

test('while the store is down, a worker that restarts is reached by the known route', async (t) => {
  const { gw, w1, proxy } = await routedLab(t, { workers: 'keepalive=0' });
  await gw.get('/gateway/a1/');
  await proxy.down();
  await w1.down();
  const answer = gw.get('/gateway/a1/');
  await until(async () => await metric(gw, 'rivet_replays_total') >= 1);
  await w1.up();
  assert.equal((await answer).json.worker, 'w1');
});

test('many refused requests share their lookups', async (t) => {
  const { lab, gw, w1, w2, reads } = await routedLab(t, { processes: 3 });
  await gw.get('/gateway/a1/');
  await lab.actor('a1', w2, { generation: 2 });
  const all = deferred();
  w1.refuse = () => all.promise;
  const answers = Promise.all(range(100).map(() => gw.get('/gateway/a1/')));
  await until(() => w1.requests.length === 101);
  all.resolve(true);
  assert.ok((await answers).every((res) => res.json.worker === 'w2'));
  assert.equal(reads('a1'), 2);
});

test('with proxy_cache_use_stale, a worker that is down gives the stale response', async (t) => {
  const { gw, w1 } = await routedLab(t, {
    http: 'proxy_cache_path cache keys_zone=cache:1m;',
    route: `proxy_cache cache; proxy_cache_valid 1s; proxy_cache_use_stale error;
      add_header x-cache $upstream_cache_status;`,
    workers: 'keepalive=0',
  });
  await gw.get('/gateway/a1/');
  await w1.down();
  await until(async () => {
    const res = await gw.get('/gateway/a1/');
    return res.json.worker === 'w1' && res.headers['x-cache'] === 'STALE';
  }, { every: 100 });
});
