import assert from 'node:assert/strict';
import http from 'node:http';
import { test } from 'node:test';
import { actorSite, createLab, inParallel, random, range, until } from '../lib/index.mjs';
import { broadcast, routedGateway, routedLab } from './site.mjs';

test('requests reach the worker that the record names', async (t) => {
  const { lab, gw, w1, w2, proxy, reads } = await routedLab(t, {
    server: `
      location ~ ^/rooms/(?<room>[^/]+) {
        rivet_route actor=$room; rivet_tokens off; proxy_pass http://actors; include rivet_params;
      }
      location /forged/ {
        rivet_route on; rivet_tokens off; proxy_pass http://actors/elsewhere;
        proxy_pass_request_headers off;
        proxy_set_header X-Rivet-Actor other;
        proxy_set_header x-rivet-internal-x 1;
        proxy_set_body replaced;
      }
      location /branch/ {
        rivet_route on; rivet_tokens off; proxy_pass http://actors; include rivet_params;
        if ($arg_if) { set $unused 1; }
        limit_except GET { allow 127.0.0.1; }
      }
      location /stray { proxy_pass http://actors; }`,
  });
  await lab.actor('a2', w2, { generation: 9007199254740991 });

  await t.test('a cold request costs one read, and a warm one none', async () => {
    proxy.reset();
    const cold = await gw.get('/gateway/a1/x');
    const warm = await gw.get('/gateway/a1/x');
    assert.deepEqual([cold.json.worker, cold.headers['x-route'], warm.headers['x-route']], ['w1', 'MISS', 'HIT']);
    assert.equal(reads('a1'), 1);
    assert.equal(proxy.count({ method: 'GET', key: /^workers\// }), 0);
    assert.equal((await gw.get('/gateway/a2')).json.generation, 9007199254740991);
  });

  await t.test('the path and the query arrive byte for byte', async () => {
    const rest = '/a%2Fb//%20c?x=%20+&y';
    assert.equal((await gw.get(`/gateway/a1${rest}`)).json.url, rest);
  });

  await t.test("the gateway's headers replace the client's", async () => {
    const names = ['x-rivet-actor', 'x-rivet-actor-generation', 'x-rivet-worker', 'x-rivet-ray-id',
      'x-rivet-actor-key', 'X-Rivet-Internal-Role'];
    const res = await gw.get('/gateway/a1/', {
      headers: { ...Object.fromEntries(names.map((name) => [name, 'forged'])), 'x-rivet-encoding': 'json' },
    });
    const { headers } = res.json;
    assert.deepEqual(names.map((name) => headers[name.toLowerCase()]),
      ['a1', '1', 'w1', res.headers['x-rivet-ray-id'], undefined, undefined]);
    assert.equal(headers['x-rivet-encoding'], 'json');
  });

  await t.test('no proxy directive changes those headers or the path', async () => {
    const { json } = await gw.post('/forged/gateway/a1/p', 'original');
    assert.deepEqual([json.url, json.actor, json.headers['x-rivet-internal-x']], ['/p', 'a1', undefined]);
    assert.equal(w1.requests.at(-1).body.toString(), 'replaced');
  });

  await t.test('with actor= the URI is left alone', async () => {
    const { json } = await gw.get('/rooms/a2/x?y=1');
    assert.deepEqual([json.worker, json.url], ['w2', '/rooms/a2/x?y=1']);
  });

  await t.test('"if" and "limit_except" blocks route as their location does', async () => {
    assert.equal((await gw.get('/branch/gateway/a1/p?if=1')).json.url, '/p?if=1');
    assert.equal((await gw.post('/branch/gateway/a1/p', 'x')).json.url, '/p');
  });

  await t.test('the upstream serves no other location', async () => {
    assert.equal((await gw.get('/stray')).status, 500);
    assert.match(gw.log, /upstream "actors" serves only locations with "rivet_route"/);
  });

  await t.test('large and chunked bodies pass both ways, over HTTP/1.1 and HTTP/2', async () => {
    const body = random(1).bytes(900_000);
    async function* chunks() {
      for (let i = 0; i < body.length; i += 100_000) yield body.subarray(i, i + 100_000);
    }
    w2.handler = (seen) => seen.body;
    for (const send of [gw.request.bind(gw), gw.h2.bind(gw)]) {
      assert.ok((await send('/gateway/a2/', { method: 'POST', body })).body.equals(body));
      assert.ok((await send('/gateway/a2/', { method: 'POST', body: chunks() })).body.equals(body));
    }
  });
});

test('a broadcast makes every gateway follow a moved actor and a moved worker', async (t) => {
  const { lab, gw, w2 } = await routedLab(t);
  const gateways = [gw, await routedGateway(lab, { processes: 3 })];
  const answers = () => Promise.all(gateways.flatMap((g) => range(6).map(
    async () => (await g.get('/gateway/a1/')).json.worker,
  ))).then((workers) => [...new Set(workers)]);

  assert.deepEqual(await answers(), ['w1']);
  await lab.actor('a1', w2, { generation: 2 });
  assert.deepEqual(await answers(), ['w1']);
  await broadcast(lab, gateways, 'cache.purge', { actors: ['a1'] });
  assert.deepEqual(await answers(), ['w2']);

  const elsewhere = await lab.worker('w2-elsewhere', { record: false });
  await lab.bucket.put('workers/w2', { address: elsewhere.address });
  await lab.publish('pool.update', { workers: ['w2'] });
  await until(async () => (await answers()).join() === 'w2-elsewhere');

  for (const [generation, data] of [[3, { all: true }], [4, undefined], [5, { actors: 'a1' }]]) {
    await lab.actor('a1', w2, { generation });
    await broadcast(lab, gateways, 'cache.purge', data);
    for (const g of gateways) assert.equal((await g.get('/gateway/a1/')).json.generation, generation);
  }
});

test('each worker has a pool of connections, which are given up before the worker would', async (t) => {
  const lab = await createLab(t);
  const workers = await Promise.all(range(3).map((i) => lab.worker(`w${i}`, { keepAlive: i === 2 ? 1000 : 60000 })));
  await Promise.all(workers.map((worker, i) => lab.actor(`a${i}`, worker)));
  const gw = await routedGateway(lab, { processes: 1, workers: 'keepalive=2' });

  for (const i of range(30)) await gw.get(`/gateway/a${i % 2}/`);
  assert.deepEqual(workers.map((worker) => worker.connections), [1, 1, 0]);

  workers[0].handler = () => until(() => workers[0].requests.length === 20).then(() => 'late');
  await Promise.all(range(5).map(() => gw.get('/gateway/a0/')));
  await until(() => new Set(workers[0].requests.map((seen) => seen.req.socket).filter((s) => !s.destroyed)).size === 2);

  await gw.get('/gateway/a2/');
  const answered = performance.now();
  await until(() => performance.now() - answered > 600);
  await gw.get('/gateway/a2/');
  assert.equal(workers[2].connections, 2, 'half of "Keep-Alive: timeout=1" has passed');
});

test('idle connections to many workers make room for clients', async (t) => {
  const lab = await createLab(t);
  const worker = await lab.worker('w', { record: false });
  await inParallel(range(150), 8, async (i) => {
    await lab.bucket.put(`workers/w${i}`, { address: worker.address });
    await lab.actor(`a${i}`, `w${i}`);
  });
  const gw = await routedGateway(lab, { processes: 1, connections: 96 });
  for (const i of range(150)) assert.equal((await gw.get(`/gateway/a${i}/`)).json.headers['x-rivet-worker'], `w${i}`);
});

test('50 reloads under load fail no request, and keep the routes', async (t) => {
  const { gw, reads, w1 } = await routedLab(t);
  await gw.get('/gateway/a1/');
  let running = true;
  const statuses = [];
  const load = Promise.all(range(4).map(async () => {
    while (running && statuses.length < 200_000) statuses.push((await gw.post('/gateway/a1/', 'x')).status);
  }));
  try {
    for (let i = 0; i < 50; i++) await gw.reload();
  } finally {
    running = false;
    await load;
  }
  assert.deepEqual([...new Set(statuses)], [200]);
  assert.equal(w1.served.length, statuses.length + 1);
  assert.equal(reads('a1'), 1);
  await until(() => gw.oldPids.length === 0);
});

test('a client that keeps its connection gets each request routed by itself', async (t) => {
  const { lab, gw, w2 } = await routedLab(t);
  await lab.actor('a2', w2);
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
  t.after(() => agent.destroy());
  const workers = [];
  for (const id of ['a1', 'a2', 'none', 'a1']) workers.push((await gw.get(`/gateway/${id}/`, { agent })).json.worker);
  assert.deepEqual(workers, ['w1', 'w2', undefined, 'w1']);
});

test('a wrong directive fails nginx -t and says what is expected', async (t) => {
  const lab = await createLab(t);
  const upstream = (text) => ({ ...actorSite(), http: `upstream actors { ${text} }` });
  const location = (text) => ({ ...actorSite(), server: `location / { rivet_tokens off; ${text} }` });
  const cases = [
    [{ http: 'rivet_zone 1k;' }, /expects a size of at least 16k/],
    [{ http: 'rivet_zone big;' }, /expects a size of at least 16k/],
    [{ http: 'rivet_zone 1m; rivet_zone 2m;' }, /is duplicate/],
    [{ http: 'rivet_lookups revalidate=often;' }, /"revalidate=often", expected a time/],
    [{ http: 'rivet_lookups revalidate=8d;' }, /at most 7d/],
    [{ http: 'rivet_lookups unknown=0;' }, /at least 1/],
    [{ http: 'rivet_lookups ttl=1s;' }, /expected one of: revalidate= unknown=/],
    [upstream('rivet_workers keepalive=many;'), /expected a number/],
    [upstream('rivet_workers allow=nowhere;'), /expected an address or a CIDR block/],
    [upstream('rivet_workers; server 127.0.0.1:1;'), /must be alone/],
    [upstream('rivet_workers; rivet_workers;'), /must be alone/],
    [upstream('least_conn; rivet_workers;'), /must be alone/],
    [upstream('rivet_workers; zone z 1m;'), /must be alone/],
    [upstream('server 127.0.0.1:1;'), /needs a "proxy_pass" to an upstream with "rivet_workers"/],
    [location('rivet_route on;'), /needs a "proxy_pass"/],
    [location('rivet_route yes; proxy_pass http://actors;'), /expects "on", "off" or "actor=VALUE"/],
    [location('rivet_route actor=; proxy_pass http://actors;'), /expects "on", "off" or "actor=VALUE"/],
    [{ ...actorSite(), store: false }, /"rivet_route" needs "rivet_store"/],
  ];
  for (const [options, message] of cases) {
    const { ok, output } = await lab.check(options);
    assert.match(output, message);
    assert.ok(!ok);
  }
});

test('the module loads without an http block, and without a store', async (t) => {
  const lab = await createLab(t);
  assert.equal((await lab.gateway({ conf: '' })).pids.length, 2);
  const plain = await lab.gateway({ store: false, server: 'return 204;' });
  assert.equal((await plain.get('/')).status, 204);
});
