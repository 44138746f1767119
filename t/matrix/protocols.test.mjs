// Protocols that only a newer nginx has. "make test-matrix" runs them.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { after, before, describe, test } from 'node:test';
import { untilReady } from '../lib/api.mjs';
import { certificate } from '../lib/certificate.mjs';
import { createLab, freePort, mustRun, provide, random, startProgram, until } from '../lib/index.mjs';

const nginx = (await mustRun(process.env.RIVET_NGINX || provide('nginx'), ['-V'])).output;
const curl = provide('curl');
const hasHttp3 = nginx.includes('http_v3_module') && /\bHTTP3\b/.test((await mustRun(curl, ['-V'])).stdout);
const hasHttp2Proxy = /nginx\/([\d.]+)/.exec(nginx)[1].localeCompare('1.29.4', 'en', { numeric: true }) >= 0;

describe('over HTTP/3', { skip: !hasHttp3 && 'this nginx or curl has no HTTP/3' }, () => {
  const token = 's3cret-T0ken';
  let lab, gateway, worker, site, curlOptions;

  before(async () => {
    lab = await createLab();
    worker = await lab.worker('w1');
    const [port, { file, key, cert }] = [await freePort(), await certificate(lab, '127.0.0.1')];
    site = `https://127.0.0.1:${port}`;
    curlOptions = ['-sSN', '--http3-only', '--noproxy', '*', '--max-time', '30', '--cacert', file];
    const routed = 'rivet_route on; proxy_pass http://actors; include rivet_params;';
    gateway = await lab.gateway({
      // Without "reuseport", any process may get a connection's next packet.
      processes: 1,
      files: { 'site.pem': `${cert}${key}`, tokens: token },
      http: 'upstream actors { rivet_workers; } proxy_cache_path cache keys_zone=pages:1m;',
      server: `
        listen 127.0.0.1:${port} quic;
        ssl_certificate site.pem; ssl_certificate_key site.pem;
        rivet_tokens off;
        location /            { ${routed} }
        location /guarded/    { ${routed} rivet_tokens tokens; }
        location /_rivet/     { rivet_api; }
        location /pages/ {
          rivet_purge on; rivet_purge_requests allow=127.0.0.1;
          proxy_pass http://${worker.address}; proxy_cache pages; proxy_cache_valid 1h;
        }`,
    });
    await lab.actor('a1', worker);
    await untilReady(gateway);
  });

  after(() => lab.close());

  async function call(path, ...options) {
    const { stdout, stderr } = await mustRun(curl, [...curlOptions, '-w', '%{stderr}%{json}', ...options, site + path]);
    const { http_code: status, http_version: version } = JSON.parse(stderr);
    assert.equal(version, '3');
    return { status, text: stdout };
  }

  /** Starts a request that stays open, and returns what has come so far. */
  function stream(t, path) {
    const log = `${fs.mkdtempSync(`${lab.dir}/stream-`)}/out`;
    const child = startProgram(curl, [...curlOptions, site + path], { log });
    t.after(() => child.stop());
    return () => fs.readFileSync(log, 'utf8');
  }

  test("the site's own pages may call, and others may not", async () => {
    const origins = {
      [site]: 200, 'https://127.0.0.1': 403, 'https://127.0.0.1:1': 403, [site.replace('https', 'http')]: 403, 'https://a.example': 403,
    };
    for (const [origin, status] of Object.entries(origins)) {
      assert.equal((await call('/gateway/a1/', '-d', 'x', '-H', `origin: ${origin}`)).status, status, origin);
      assert.equal((await call('/_rivet/publish/a', '-d', '1', '-H', `origin: ${origin}`)).status, status, `the API, from ${origin}`);
    }
  });

  test('a worker gets the authority as its Host', async () => {
    assert.equal(JSON.parse((await call('/gateway/a1/')).text).headers.host, new URL(site).host);
  });

  test('a body arrives whole after a lookup and a refusal, with or without a length', async () => {
    const body = random().bytes(300000);
    const hash = (bytes) => createHash('sha256').update(bytes).digest('hex');
    fs.writeFileSync(`${lab.dir}/body`, body);

    for (const [actor, ...framing] of [['sized'], ['unsized', '-H', 'content-length:']]) {
      await lab.actor(actor, worker);
      const seen = () => worker.requests.filter((request) => request.actor === actor);
      worker.refuse = () => seen().length === 1;
      assert.equal((await call(`/gateway/${actor}/`, '--data-binary', `@${lab.dir}/body`, ...framing)).status, 200);
      assert.deepEqual(seen().map((request) => [request.refused, hash(request.body)]), [[true, hash(body)], [false, hash(body)]]);
    }
    worker.refuse = false;
  });

  test("a worker's events and broadcasts are not held back", async (t) => {
    const [events, broadcasts] = [stream(t, '/gateway/a1/events'), stream(t, '/_rivet/subscribe/news')];
    await until(() => events().includes(': open') && broadcasts().includes('connected'));
    worker.streams.forEach((res) => res.write('data: from the worker\n\n'));
    await call('/_rivet/publish/news', '-d', '"for all"');
    await until(() => events().includes('from the worker') && broadcasts().includes('for all'));
  });

  test('a token in the address is accepted, and masked in the logs', async () => {
    assert.equal((await call('/guarded/gateway/a1/')).status, 401);
    assert.equal((await call(`/guarded/gateway/a1@${token}/masked`)).status, 200);
    await until(() => gateway.accessLog.includes('/masked HTTP/3'));
    assert.ok(!(gateway.accessLog + gateway.log).includes(token));
  });

  test('a PURGE request removes the cached response', async () => {
    const fetched = async () => {
      assert.equal((await call('/pages/a')).status, 200);
      return worker.requests.filter((seen) => seen.url === '/pages/a').length;
    };
    assert.deepEqual([await fetched(), await fetched()], [1, 1]);
    assert.equal((await call('/pages/a', '-X', 'PURGE')).status, 200);
    assert.deepEqual([await fetched(), await fetched()], [2, 2]);
  });
});

test('HTTP/2 to workers is refused by name', { skip: !hasHttp2Proxy && 'this nginx has no HTTP/2 to upstreams' }, async (t) => {
  const lab = await createLab(t);
  const worker = await lab.worker('w1');
  await lab.actor('a1', worker);
  const gateway = await lab.gateway({
    http: 'upstream actors { rivet_workers; }',
    server: 'location / { rivet_route on; rivet_tokens off; proxy_pass http://actors; proxy_http_version 2; }',
  });
  assert.equal((await gateway.post('/gateway/a1/', 'a body')).status, 500);
  await gateway.untilLog(/"rivet_route" needs HTTP\/1\.x to workers/);
  assert.equal(worker.connections, 0);
});
