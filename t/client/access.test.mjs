import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { assertRefused } from '../lib/api.mjs';
import { bearer, clientSite, keyedId, routed, token } from './site.mjs';
import { createLab, inParallel, range, until } from '../lib/index.mjs';

const ray = /^[0-9a-f]{32}$/;
const off = { tokens: 'off' };
let lab, proxy, gw, worker, judge;

before(async () => {
  lab = await createLab();
  proxy = await lab.proxy();
  worker = await lab.worker('w1');
  judge = await lab.worker('judge', { record: false });
  await lab.actor('a1', worker, { generation: 3 });

  worker.handler = (seen, res) => {
    if (seen.url === '/drop') return res.destroy();
    if (seen.url === '/hang') return undefined;
    if (seen.url === '/teapot') return res.writeHead(503, { 'content-type': 'text/html' }).end('mine');
    res.setHeader('cache-control', 'max-age=60');
    for (const name of ['X-Rivet-Ray-Id', 'x-rivet-actor', 'x-rivet-actor-generation', 'x-rivet-actor-key', 'access-control-allow-origin']) {
      res.setHeader(name, 'theirs');
    }
    return worker.echo(seen, res);
  };
  judge.handler = ({ headers }, res) => {
    res.writeHead({ mine: 204, who: 401 }[headers['x-key']] ?? 403, { 'x-actor': 'a1' }).end();
  };

  const facts = '$rivet_operation|$rivet_actor|$rivet_namespace|$rivet_name|$rivet_key|$rivet_token';
  const site = clientSite(`
    ${routed('/', 'proxy_hide_header x-none; client_max_body_size 1k;')}
    ${routed('/slow/', 'proxy_read_timeout 100ms;').replace('include rivet_params;', '')}
    ${routed('/cached/', 'proxy_cache cache; add_header x-cache $upstream_cache_status;')}
    ${routed('/judged/', 'auth_request /judge; rivet_create on; rivet_destroy on;')}
    ${routed('/assigned/', 'auth_request /assign; auth_request_set $assigned $upstream_http_x_actor;', { route: 'actor=$assigned' })}
    ${routed('/changed/', 'auth_request /judge-all; auth_request_set $more x;', { route: 'actor=a1$more' })}
    ${routed('/spare/', 'error_page 502 = /gateway/none/;')}
    ${routed('/denied/', 'deny all;')}
    ${routed('/either/', 'satisfy any; allow 127.0.0.1; deny all;')}
    ${routed('/limited/', 'limit_req zone=keys; limit_req_status 429;')}
    ${routed('/busy/', 'limit_req zone=keys;')}
    ${routed('/early/', 'if ($rivet_name = admin) { return 403; }')}
    ${routed('/paged/', 'error_page 502 /page;')}
    ${routed('/lost/', 'error_page 502 /50x.html;')}
    ${routed('/retried/', 'error_page 502 = /busy/gateway/a1/;')}
    ${routed('/open/', '', off)}
    ${routed('/listed/', 'rivet_origins https://App.example:443 capacitor://localhost;', off)}
    ${routed('/anyone/', 'rivet_origins any;', off)}
    ${routed('/told/', 'add_header x-route "$rivet_worker|$rivet_generation|$rivet_route_status|$rivet_lookup_time|$rivet_ray_id";')}
    location = /judge {
      internal;
      proxy_pass http://${judge.address}; proxy_pass_request_body off; proxy_set_header content-length "";
      proxy_set_header x-key $rivet_key; proxy_set_header x-facts "${facts}";
    }
    location = /assign { internal; proxy_pass http://${judge.address}; proxy_set_header x-key mine; }
    location = /judge-all { internal; return 200 $rivet_actor; }
    location = /page { return 200 "${facts}|$rivet_worker"; }
    location = /plain { return 404; }
  `, {
    http: 'limit_req_zone $rivet_actor zone=keys:1m rate=1r/m; proxy_cache_path cache keys_zone=cache:1m;',
    tokens: `${token}\nwatcher metrics status\nplayer publish gateway\n`,
  });
  gw = await lab.gateway({ ...site, via: proxy });
  await until(async () => (await get('/cached/gateway/a1/warm')).headers['x-cache'] === 'HIT');
});

after(() => lab.close());

const get = (path, headers) => gw.get(path, { headers: { ...bearer, ...headers } });
const corsOf = ({ headers }) => Object.fromEntries(Object.entries(headers).filter(([name]) => name.startsWith('access-control-')));
const preflight = (path, origin) => gw.request(path, {
  method: 'OPTIONS',
  headers: { origin, 'access-control-request-method': 'PUT', 'access-control-request-headers': 'x-a, x-b' },
});

test("an actor's response names its ray, actor and generation once, cached or not", async () => {
  const responses = [await get('/gateway/a1'), await get('/cached/gateway/a1/warm'), await get('/cached/gateway/a1/warm')];
  assert.equal(responses[2].headers['x-cache'], 'HIT');
  assert.equal(responses[0].headers['x-rivet-ray-id'], responses[0].json.headers['x-rivet-ray-id']);
  for (const { headers } of responses) {
    assert.match(headers['x-rivet-ray-id'], ray);
    assert.deepEqual([headers['x-rivet-actor'], headers['x-rivet-actor-generation'], headers['x-rivet-actor-key']], ['a1', '3', 'theirs']);
  }
  const rays = await inParallel(range(300), 4, async () => (await get('/metadata')).headers['x-rivet-ray-id']);
  assert.equal(new Set(rays.filter((id) => ray.test(id))).size, 300);
});

test("nginx's own errors become Rivet's, and an actor's stay as they are", async () => {
  for (const [res, status, error] of [
    [await get('/gateway/none'), 404, 'actor.not_found'],
    [await get('/gateway/a1/drop'), 502, 'guard.upstream_error'],
    [await gw.h2('/gateway/a1/drop', { headers: bearer }), 502, 'guard.upstream_error'],
    [await get('/slow/gateway/a1/hang'), 504, 'guard.request_timeout'],
    [await get('/lost/gateway/a1/drop'), 502, 'guard.upstream_error'],
    [await gw.post('/gateway/a1', 'x'.repeat(2000)), 413, 'guard.invalid_request'],
    [await get('/denied/gateway/a1'), 403, 'auth.insufficient_permissions'],
    [await get('/early/gateway/admin?rvt-method=get'), 403, 'auth.insufficient_permissions'],
  ]) {
    assertRefused(res, status, error);
    assert.equal(`${res.json.group}.${res.json.code}`, error);
    assert.deepEqual([res.headers['content-type'], res.headers['x-rivet-actor']], ['application/json', undefined]);
    assert.match(res.headers['x-rivet-ray-id'], ray);
  }
  const own = await get('/gateway/a1/teapot');
  assert.deepEqual([own.status, own.text, own.headers['x-rivet-error'], own.headers['x-rivet-actor']], [503, 'mine', undefined, 'a1']);
  const plain = await get('/plain');
  assert.deepEqual([plain.headers['content-type'], plain.headers['x-rivet-ray-id']], ['text/html', undefined]);

  const head = 'HEAD /denied/gateway/a1 HTTP/1.1\r\nhost: h\r\n\r\n';
  const pipelined = await gw.raw(`${head}${head.replace('HEAD', 'GET')}GET /metadata HTTP/1.0\r\n\r\n`);
  assert.match(pipelined, /^HTTP\/1.1 403[^{]*HTTP\/1.1 403[^{]*\{[^}]*\}HTTP\/1.1 200[^{]*\{[^}]*\}$/);
});

test('error_page takes over from those, and sees the variables', async () => {
  const res = await get('/paged/gateway/a1/drop', { origin: 'https://a.example' });
  assert.deepEqual([res.status, res.text], [502, `getForId|a1||||${token}|w1`]);
  assert.equal(res.headers['access-control-allow-origin'], 'https://a.example');
});

test('limit_req goes by actor, counts bad tokens, and never invites a retry of what may have run', async () => {
  assertRefused(await gw.get('/limited/gateway/a1@wrong'), 401, 'auth.invalid_token');
  assertRefused(await get('/limited/gateway/a1'), 429, 'guard.rate_limit');
  assertRefused(await get('/limited/gateway/other'), 404, 'actor.not_found');
  const busy = await get('/busy/gateway/a1');
  assertRefused(busy, 503, 'guard.service_unavailable');
  assert.equal(busy.headers['retry-after'], '1');
  for (const prefix of ['retried', 'spare']) assertRefused(await get(`/${prefix}/gateway/a1/drop`), 502, 'guard.upstream_error');
});

test('auth_request decides by name and key before anything is read or made', async () => {
  const rest = (method, key) => gw.request('/judged/actors?namespace=n', { method, headers: bearer, body: { name: 'room', key } });
  const calls = {
    getOrCreate: (key) => rest('PUT', key),
    create: (key) => rest('POST', key),
    get: (key) => get(`/judged/actors?namespace=n&name=room&key=${key}`),
    'getOrCreate ': (key) => get(`/judged/gateway/room?rvt-method=getOrCreate&rvt-namespace=n&rvt-key=${key}`),
  };
  proxy.reset();
  for (const [operation, call] of Object.entries(calls)) {
    assertRefused(await call('theirs'), 403, 'auth.insufficient_permissions');
    assert.equal(judge.requests.at(-1).headers['x-facts'], `${operation.trim()}|${keyedId('room', 'theirs', 'n')}|n|room|theirs|${token}`);
    assertRefused(await call('who'), 401, 'auth.invalid_token');
  }
  assertRefused(await gw.delete('/judged/actors/a1', { headers: bearer }), 403, 'auth.insufficient_permissions');
  assert.match(judge.requests.at(-1).headers['x-facts'], /^destroy\|a1\|/);
  assert.equal(proxy.count({ key: /^actors\// }), 0);

  const statuses = [];
  for (const call of Object.values(calls)) statuses.push((await call('mine')).status);
  assert.deepEqual(statuses, [200, 409, 200, 200]);
  assert.equal((await get('/assigned/x')).json.actor, 'a1');
});

test('a request whose actor changes after the access checks have seen it reaches neither', async () => {
  assertRefused(await get('/changed/x'), 500, 'core.internal_error');
  assert.match(gw.log, /changed from "a1" to "a1x"/);
});

test("a client's text stays one value in a header", async () => {
  for (const [key, value] of [['mine%0D%0Ax-evil:+1', 'mine%0D%0Ax-evil: 1'], ['+mine+', '%20mine%20'], ['%2520', '%2520'], ['a,,b', 'a,\\0,b']]) {
    assert.equal((await get(`/judged/gateway/room?rvt-method=get&rvt-key=${key}`)).status, 403);
    assert.equal(judge.requests.at(-1).headers['x-key'], value);
  }
  await gw.get('/judged/gateway/a1?rvt-token=x%0D%0Ax-key:+mine');
  assert.equal(judge.requests.at(-1).headers['x-facts'], 'getForId|a1||||');
});

test('the variables tell the route', async () => {
  await lab.actor('cold', worker, { generation: 7 });
  for (const status of ['MISS', 'HIT']) {
    const { headers } = await get('/told/gateway/cold');
    assert.match(headers['x-route'], new RegExp(`^w1\\|7\\|${status}\\|\\d+\\.\\d{3}\\|${headers['x-rivet-ray-id']}$`));
  }
});

test('"satisfy any" does not skip the token, and a scoped token needs the scope "gateway"', async () => {
  assertRefused(await gw.get('/either/gateway/a1'), 401, 'auth.invalid_token');
  assertRefused(await gw.get('/gateway/a1@watcher'), 403, 'auth.insufficient_permissions', /gateway/);
  assert.equal((await gw.get('/either/gateway/a1@player')).status, 200);
  assert.equal((await get('/open/gateway/a1')).json.headers.authorization, bearer.authorization);
});

test('/metadata and preflights are answered without a token, before access is checked', async () => {
  assert.deepEqual((await gw.get('/denied/metadata')).json, { runtime: 'engine', version: '3.0.0', envoyProtocolVersion: 8 });
  for (const path of ['/denied/gateway/a1/p', '/denied/actors', '/denied/request/']) {
    const res = await preflight(path, 'https://a.example');
    assert.deepEqual([res.status, corsOf(res)], [204, {
      'access-control-allow-origin': 'https://a.example',
      'access-control-allow-credentials': 'true',
      'access-control-allow-methods': 'PUT',
      'access-control-allow-headers': 'x-a, x-b',
      'access-control-expose-headers': 'x-rivet-ray-id, x-rivet-error, retry-after',
      'access-control-max-age': '86400',
    }]);
  }
  assert.equal((await gw.request('/gateway/a1', { method: 'OPTIONS', headers: bearer })).json.method, 'OPTIONS');
});

test('responses and errors echo the origin', async () => {
  for (const path of ['/gateway/a1', '/cached/gateway/a1/warm', '/gateway/a1@wrong', '/gateway/a1/drop', '/denied/gateway/a1', '/x']) {
    const res = await get(path, { origin: 'https://b.example' });
    assert.deepEqual([res.headers.vary, corsOf(res)], ['origin', {
      'access-control-allow-origin': 'https://b.example',
      'access-control-allow-credentials': 'true',
      'access-control-expose-headers': 'x-rivet-ray-id, x-rivet-error, retry-after',
    }], path);
  }
});

test("without tokens, only the site's own pages and the listed origins may call", async () => {
  for (const [prefix, origin, allowed] of [
    ['open', gw.url, true], ['open', 'https://app.example', false], ['open', 'null', false], ['open', 'http://127.0.0.1:1', false],
    ['listed', 'https://app.example', true], ['listed', 'capacitor://localhost', true], ['listed', gw.url, true],
    ['listed', 'http://app.example', false], ['listed', 'https://app.example.evil.example', false],
    ['anyone', 'https://evil.example', true],
  ]) {
    const path = `/${prefix}/gateway/a1`;
    const served = worker.requests.length;
    const responses = [await gw.post(path, 'x', { headers: { origin } }), await preflight(path, origin)];
    assert.deepEqual(responses.map((res) => res.status), allowed ? [200, 204] : [403, 403], origin);
    responses.forEach((res) => assert.equal(res.headers['access-control-allow-origin'], allowed ? origin : undefined));
    const socket = await gw.websocket(path, { origin });
    if (!allowed) assert.match((await socket.closed).reason, /^auth\.insufficient_permissions#/);
    assert.equal(worker.requests.length - served, allowed ? 2 : 0);
  }
  for (const [site, origin, status] of [['same-origin', 'https://public.example', 200], ['cross-site', gw.url, 403]]) {
    assert.equal((await get('/open/gateway/a1', { origin, 'sec-fetch-site': site })).status, status);
  }
});

test('a failed handshake is answered 101 and closed with the reason', async () => {
  for (const [path, code, error, protocols] of [
    ['/gateway/a1@wrong', 1008, 'auth.invalid_token', ['chat', 'rivet']],
    [`/gateway/none@${token}`, 1011, 'actor.not_found', ['rivet']],
    [`/gateway/a!@${token}`, 1011, 'guard.invalid_request'],
    ['/nothing', 1011, 'guard.no_route'],
  ]) {
    const socket = await gw.websocket(path, { protocols });
    assert.deepEqual(await socket.closed, { code, reason: `${error}#${socket.headers['x-rivet-ray-id']}` });
    assert.equal(socket.protocol, protocols ? 'rivet' : '');
  }
  await until(() => /"GET \/nothing HTTP\/1.1" 404 /.test(gw.accessLog));
});

test('a token file may be saved in any way, holds many tokens, and is read again on reload', async () => {
  const longest = 'x'.repeat(4096);
  const many = range(50000).map((i) => `token-${i}`).join('\n');
  const own = await lab.gateway(clientSite(routed('/'), { tokens: `\ufefffirst\r\n\r\n # note\r  second \t\rthird # old\nha#sh\n${many}\n${longest}` }));
  const status = async (value) => (await own.get('/gateway/a1', { headers: { 'x-rivet-token': value } })).status;
  for (const good of ['first', 'second', 'third', 'ha#sh', 'token-0', 'token-49999', longest]) assert.equal(await status(good), 200, good);
  for (const bad of ['', '#', 'note', 'old', 'firs', 'firstx', 'First', 'token-50000']) assert.equal(await status(bad), 401, bad);
  await own.reload({ files: { tokens: '# nobody\n' } });
  assert.deepEqual([await status('first'), await status('')], [401, 401]);
  assert.match(own.log, /\[warn\].*has no tokens/);
});

test('a wrong directive fails nginx -t and says what is expected', async () => {
  const engine = 'location @engine { return 204; }';
  await inParallel([
    [routed('/').replace('rivet_tokens tokens;', ''), /"rivet_route" in location "\/" needs "rivet_tokens FILE"/],
    [routed('/', 'rivet_tokens off;'), /"rivet_tokens" directive is duplicate/],
    [routed('/', '', { tokens: 'missing' }), /cannot open token file ".*\/missing"/],
    [routed('/', '', { tokens: '.' }), /expected a regular file/],
    [routed('/'), /invalid line 1 of token file .* saved as UTF-8/, Buffer.from('\ufeffsecret\r\n', 'utf16le')],
    [routed('/'), /invalid line 2 of token file .* printable ASCII/, 'good\r\nsecret\u00a0\r\n'],
    [routed('/'), /at most 4096 characters/, 'x'.repeat(4097)],
    ...['app.example', 'https://app.example/', 'https://*.example', '*', 'null', 'any https://a.example', 'https://']
      .map((origins) => [routed('/', `rivet_origins ${origins};`), /invalid origin .* expected SCHEME:\/\/HOST/]),
    [routed('/', 'rivet_create yes;'), /"on" or "off"/],
    [routed('/', 'rivet_fallback /engine;'), /expects a named location/],
    [routed('/', 'rivet_fallback @other;') + engine, /needs a "location @other"/],
    [routed('/', 'rivet_fallback @engine; rivet_create on;') + engine, /cannot be combined with "rivet_create on"/],
  ], 2, async ([server, message, tokens]) => {
    const { ok, output } = await lab.check(clientSite(server, { tokens }));
    assert.equal(ok, false, server);
    assert.match(output, message);
    assert.doesNotMatch(output, /secret/);
  });
});
