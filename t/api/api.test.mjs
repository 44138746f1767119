// The control API: its directive, who may call, publish, status, metrics and ready.

import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { apiSite, assertRefused, metrics, untilReady } from '../lib/api.mjs';
import { actorSite, createLab, inParallel, range, until } from '../lib/index.mjs';

const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });
const nested = (depth) => '['.repeat(depth) + ']'.repeat(depth);

const untilUnavailable = (gw, expected) => until(async () => {
  const now = await metrics(gw);
  for (const [cause, n] of Object.entries(expected)) assert.equal(now[`rivet_unavailable_total{cause="${cause}"}`], n, cause);
  return true;
});

test('a wrong rivet_api or rivet_config fails nginx -t, and says what is expected', async (t) => {
  const lab = await createLab(t);
  const api = (head, lines) => ({ server: `location ${head} { rivet_tokens off; ${lines} }` });
  await inParallel([
    [{ server: 'location /x/ { rivet_api; }' }, /"rivet_api" in location "\/x\/" needs "rivet_tokens/],
    [{ server: apiSite(), store: false }, /rivet_api.*rivet_store/],
    [api('= /x', 'rivet_api;'), /needs a prefix location/],
    [api('~ ^/x', 'rivet_api;'), /needs a prefix location/],
    [api('@x', 'rivet_api;'), /needs a prefix location/],
    [api('/x', 'rivet_api; rivet_api;'), /is duplicate/],
    [api('/x', 'rivet_api; proxy_pass http://127.0.0.1:9;'), /another content handler/],
    [api('/x', 'rivet_api backlog=65535;'), /a size of 64k or more/],
    [api('/x', 'rivet_api backlog=;'), /a size of 64k or more/],
    [api('/x', 'rivet_api heartbeat=0;'), /a time such as/],
    [api('/x', 'rivet_api on;'), /backlog=/],
    [{ http: 'rivet_config $a a;', store: false }, /rivet_config.*rivet_store/],
    [{ http: 'rivet_config a a;' }, /expected "\$name"/],
    [{ http: 'rivet_config $a ../a;' }, /invalid setting name/],
    [{ http: 'rivet_config $a a b;' }, /default=/],
    [{ http: 'rivet_config $a a; rivet_config $a b;' }, /duplicate "a" variable/],
    [{ http: 'rivet_config $uri a;' }, /duplicate "uri" variable/],
  ], 4, async ([options, message]) => {
    const { ok, output } = await lab.check(options);
    assert.match(output, message);
    assert.equal(ok, false);
  });
});

describe('the control API', () => {
  let lab, proxy, gw;

  before(async () => {
    lab = await createLab();
    proxy = await lab.proxy();
    const site = actorSite();
    gw = await lab.gateway({
      ...site,
      via: proxy,
      node: 'one',
      files: { tokens: 'admin\ndeploy publish config\nmonitor metrics\n' },
      server: `${site.server} ${apiSite()}
        location /locked {
          rivet_api;
          rivet_tokens tokens;
          location = /locked/status { rivet_tokens off; }
        }
        location /limited/ {
          rivet_api;
          rivet_tokens off;
          limit_except GET { allow 127.0.0.1; deny all; }
          if ($http_x_any) { set $any 1; }
        }`,
    });
    await untilReady(gw);
  });

  after(() => lab.close());

  async function writesNothing(action) {
    proxy.reset();
    await action();
    assert.equal((await gw.post('/_rivet/publish/fence', '"only this"')).status, 200);
    const events = proxy.find({ method: 'PUT', key: /^batches\// }).flatMap((put) => JSON.parse(put.body));
    assert.deepEqual(events.map((event) => event.subject), ['fence']);
    assert.equal(proxy.count({ method: ['PUT', 'DELETE'], key: /^(actors|workers|config)\// }), 0);
  }

  test('publish answers with the batch that holds the event', async () => {
    const { status, json } = await gw.post('/_rivet/publish/chat.room1', '\ufeff{\r\n  "n": 1.50,\r\n  "s": "é"\r\n}\r\n');
    assert.equal(status, 200);
    assert.match(json.log, /^one\./);
    const batch = await lab.bucket.get(`batches/${json.log}/${json.batch}`);
    assert.equal(batch.json[0].subject, 'chat.room1');
    assert.match(batch.text, /"data":\{"n":1\.50,"s":"é"\}/);
  });

  test('an event may come in chunks, over HTTP/2, 60,000 bytes long or 32 levels deep', async () => {
    const stream = await gw.events('/_rivet/subscribe/big');
    await stream.next();
    const long = JSON.stringify('x'.repeat(60000));
    async function* chunks() { yield* [long.slice(0, 9), long.slice(9)]; }
    for (const [send, data] of [
      [() => gw.post('/_rivet/publish/big', chunks()), long],
      [() => gw.h2('/_rivet/publish/big', { method: 'POST', body: long }), long],
      [() => gw.post('/_rivet/publish/big', nested(32)), nested(32)],
    ]) {
      assert.equal((await send()).status, 200);
      assert.deepEqual(await stream.next(), { event: 'big', data });
    }
  });

  test('bad input gets a 4xx that names the cause, and writes nothing', () => writesNothing(async () => {
    async function* tooLong() { yield* ['"', 'x'.repeat(65535), '"']; }
    for (const [target, body, status, code, message] of [
      ['publish/a', '{"a":', 400, 'invalid_json', /invalid JSON/],
      ['publish/a', '1 2', 400, 'invalid_json', /trailing/],
      ['publish/a', '', 400, 'invalid_json', /empty/],
      ['publish/a', Buffer.from('"\xff"', 'latin1'), 400, 'invalid_json', /UTF8/],
      ['publish/a', nested(33), 400, 'invalid_json', /32 levels/],
      ['publish/a', `"${'x'.repeat(65535)}"`, 413, 'too_large', /64 KiB/],
      ['publish/a', tooLong(), 413, 'too_large', /64 KiB/],
      ['publish/gap', '1', 400, 'invalid_name', /reserved/],
      ...['', 'a..b', 'a.', 'a.*', 'a.%3E', 'a%20b', 'a%0Aevent:%20gap', '%ff', 'a'.repeat(2000)]
        .map((subject) => [`publish/${subject}`, '1', 400, 'invalid_name', /invalid subject/]),
      ['publish/a?force', '1', 400, 'invalid_query', /"force"/],
      ['status', '1', 405, 'method_not_allowed', /GET/],
      ['status/more', '1', 404, 'no_endpoint', /publish\/SUBJECT/],
      ['', '1', 404, 'no_endpoint', /publish\/SUBJECT/],
    ]) {
      assertRefused(await gw.post(`/_rivet/${target}`, body), status, `api.${code}`, message);
    }
    assert.equal((await gw.get('/_rivet/publish/a')).headers.allow, 'POST');
    assertRefused(await gw.get('/_rivet/subscribe/a.>.b'), 400, 'api.invalid_name', /invalid pattern/);
  }));

  test('all but ready needs a token, and a scoped token opens only its endpoints', () => writesNothing(async () => {
    for (const target of ['metrics', 'subscribe/a', 'workers/w', 'actors/a', 'config/c', 'nothing']) {
      assertRefused(await gw.get(`/locked/${target}`), 401, 'auth.invalid_token', /Bearer/);
    }
    assertRefused(await gw.post('/locked/publish/a', '1', bearer('admi')), 401, 'auth.invalid_token', /not known/);
    assertRefused(await gw.post('/locked/publish/a', '1', bearer('monitor')), 403, 'api.forbidden', /"publish"/);
    for (const target of ['workers/w', 'config/../workers/w', 'config%2f..%2fworkers/w']) {
      assertRefused(await gw.delete(`/locked/${target}`, bearer('deploy')), 403, 'api.forbidden', /"workers"/);
    }
    assert.equal((await gw.get('/locked/metrics', bearer('monitor'))).status, 200);
    assert.equal((await gw.get('/locked/metrics', bearer('admin'))).status, 200);
    assertRefused(await gw.get('/locked/config/c', bearer('deploy')), 404, 'config.not_found');
    assert.equal((await gw.get('/locked/ready')).text, '{"ready":true}');
    assert.equal((await gw.get('/lockedmetrics', bearer('admin'))).status, 404);
  }));

  test('nested locations, "if" and limit_except serve the API too', async () => {
    assert.equal((await gw.get('/locked/status')).json.node, 'one');
    assert.equal((await gw.get('/limited/status', { headers: { 'x-any': 1 } })).json.node, 'one');
    assert.equal((await gw.post('/limited/publish/a', '1')).status, 200);
  });

  test("without tokens, another site's page cannot write", async () => {
    await writesNothing(async () => {
      for (const headers of [
        { origin: 'https://other.example' },
        { origin: 'null' },
        { origin: 'http://127.0.0.1:1' },
        { origin: `${gw.url}.other.example` },
        { origin: gw.url.replace('http', 'https'), 'sec-fetch-site': 'cross-site' },
      ]) {
        assertRefused(await gw.post('/_rivet/publish/cache.purge', '1', { headers }), 403, 'api.cross_origin');
        assertRefused(await gw.put('/_rivet/config/c', '1', { headers }), 403, 'api.cross_origin');
      }
      const preflight = await gw.request('/_rivet/config/c', {
        method: 'OPTIONS', headers: { origin: 'https://other.example', 'access-control-request-method': 'PUT' },
      });
      assert.equal(preflight.headers['access-control-allow-origin'], undefined);
    });
    assert.equal((await gw.post('/_rivet/publish/a', '1', { headers: { origin: gw.url } })).status, 200);
  });

  test('status shows logs, workers and the zone, and metrics count what happened', async () => {
    const worker = await lab.worker('w1', { record: { pool: 'blue', lease_ms: 600000 } });
    await lab.actor('a1', worker);
    await lab.log('other').append([{ subject: 'a' }, { subject: 'b' }]);
    await until(async () => (await gw.get('/_rivet/status')).json.logs.some((log) => log.name === 'other' && log.batch === 1));

    const start = await metrics(gw);
    await gw.post('/_rivet/publish/a', '1');
    proxy.rule({ method: 'PUT', key: 'config/denied' }, { status: 403 });
    await gw.put('/_rivet/config/denied', '1');
    for (let i = 0; i < 3; i++) await gw.get('/gateway/a1/');

    const { json } = await gw.get('/_rivet/status');
    assert.deepEqual([json.ready, json.blind, json.readonly, json.zone.routes], [true, false, false, 1]);
    assert.ok(json.poll_age_ms < 30000 && json.zone.capacity > 100000);
    assert.deepEqual(json.workers.map(({ id, address, pool, state, lease_ms }) => ({ id, address, pool, state, lease_ms })), [{ id: 'w1', address: worker.address, pool: 'blue', state: 'ready', lease_ms: 600000 }]);

    const expected = {
      rivet_events_published_total: 1,
      rivet_events_delivered_total: 1,
      rivet_batches_written_total: 1,
      rivet_gaps_total: 0,
      rivet_routes: 1,
      'rivet_lookups_total{result="miss"}': 1,
      'rivet_lookups_total{result="hit"}': 2,
      'rivet_store_requests_total{operation="put",result="denied"}': 1,
    };
    await until(async () => {
      const now = await metrics(gw);
      assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, now[name] - start[name]])), expected);
      return now['rivet_workers{state="ready"}'] === 1 && now.rivet_logs === 2;
    });
  });
});

test('a gateway is not ready until it has polled, and stays ready through an outage', async (t) => {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  await proxy.down();
  const gw = await lab.gateway({ server: apiSite(), via: proxy });
  const early = await gw.get('/_rivet/ready');
  assert.deepEqual([early.status, early.json], [503, { ready: false }]);

  await proxy.up();
  await untilReady(gw);
  await proxy.down();
  await gw.reload({ http: 'rivet_config $added added;' });
  assert.equal((await gw.get('/_rivet/ready')).status, 200);

  for (const res of await Promise.all([gw.get('/_rivet/actors/a'), gw.put('/_rivet/config/c', '1'), gw.get('/_rivet/config/c')])) {
    assertRefused(res, 503, 'api.unavailable');
    assert.equal(res.headers['retry-after'], '1');
  }
  await untilUnavailable(gw, { store: 3, overload: 0 });
});

test('a readonly gateway refuses every write by name', async (t) => {
  const lab = await createLab(t);
  const gw = await lab.gateway({ server: apiSite(), store: 'readonly' });
  for (const res of [await gw.post('/_rivet/publish/a', '1'), await gw.put('/_rivet/config/c', '1'), await gw.delete('/_rivet/actors/a')]) {
    assertRefused(res, 403, 'api.read_only', /readonly/);
  }
  assert.deepEqual(await lab.bucket.keys(), []);
});

test('a full queue answers 503 with Retry-After, and what it had taken goes out', async (t) => {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  const gw = await lab.gateway({ server: apiSite(), via: proxy });
  await gw.post('/_rivet/publish/warm', '1');
  const hold = proxy.rule({ method: 'PUT', key: /^batches\// }, { hold: 'request' });
  const calls = range(80).map(() => gw.post('/_rivet/publish/a', `"${'x'.repeat(60000)}"`));
  const first = await Promise.race(calls);
  hold.release();
  assertRefused(first, 503, 'api.unavailable', /not published: the queue .* is full/);
  assert.equal(first.headers['retry-after'], '1');

  const taken = (await Promise.all(calls)).filter((res) => res.status === 200).length;
  assert.ok(taken > 60);
  assert.equal((await metrics(gw)).rivet_events_delivered_total, taken + 1);
  await untilUnavailable(gw, { store: 0, overload: calls.length - taken });
});

test('calls that are under way at a reload are answered', async (t) => {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  const gw = await lab.gateway({ server: apiSite(), http: 'rivet_config $c c;', via: proxy });
  await gw.post('/_rivet/publish/warm', '1');
  const holds = [/^batches\//, /^config\//, /^workers\//].map((key) => proxy.rule({ method: 'PUT', key }, { hold: 'request' }));
  const writes = Promise.all([
    gw.post('/_rivet/publish/a', '1'), gw.put('/_rivet/config/c', '1'), gw.put('/_rivet/workers/w', { address: '127.0.0.1:9' }),
  ]);
  await Promise.all(holds.map((hold) => hold.reached()));
  await gw.reload();
  holds.forEach((hold) => hold.release());
  assert.deepEqual((await writes).map((res) => res.status), [200, 200, 200]);

  const hold = proxy.rule({ key: 'actors/a' }, { hold: 'request' });
  const read = gw.get('/_rivet/actors/a');
  await hold.reached();
  await gw.reload();
  await until(() => gw.oldPids.length === 1);
  hold.release();
  assert.equal((await read).status, 404);
  await until(() => gw.oldPids.length === 0);
});
