import assert from 'node:assert/strict';
import { test } from 'node:test';
import { clientSite, routed } from './site.mjs';
import { createLab, freePort, mutant, until } from '../lib/index.mjs';

// Each part would show by itself if masking stopped at a slash or an escape.
const token = 'SECRETa/SECRETb+SECRETc=';
const encoded = encodeURIComponent(token);
const format = '$request $request_uri $uri $args $arg_x $http_referer $rivet_token $http_x_rivet_token $http_authorization $http_sec_websocket_protocol';

/** Sends the token in every way, to good ends and bad, and returns all that was logged. */
async function logsOf(t, module) {
  const lab = await createLab(t);
  const worker = await lab.worker('w1');
  const engine = await lab.worker('engine', { record: false });
  await lab.actor('a1', worker);
  worker.handler = (seen, res) => (seen.url.startsWith('/drop') ? res.destroy() : 'ok');
  const nobody = await freePort();
  const gw = await lab.gateway({
    module,
    ...clientSite(`
      log_subrequest on; rewrite_log on;
      ${routed('/')}
      ${routed('/own/', 'error_log own.log info;')}
      ${routed('/denied/', 'deny all;')}
      ${routed('/silent/', 'return 444;')}
      ${routed('/down/', 'rivet_fallback @down;')}
      ${routed('/front/', 'rivet_fallback @engine; auth_request /yes;')}
      location /static/ { root html; }
      location /proxied/ { proxy_pass http://127.0.0.1:${nobody}/x/; }
      location /moved/ { rewrite_log off; rewrite ^/moved/(.*) /gateway/$1 last; }
      location /stripped/ { rewrite ^/stripped(/.*) $1 last; }
      location = /fixed { error_page 404 = /gateway/a1@fixed/; return 404; }
      location = /yes { return 204; }
      location @down { proxy_pass http://127.0.0.1:${nobody}; }
      location @engine { proxy_pass http://${engine.address}; }
    `, { tokens: `${token}\nfixed\n`, http: `log_format all '${format}'; access_log all.log all;` }),
  });

  const referer = `https://a.example/gateway/a1@${encoded}/page?rvt-token=${encoded}`;
  for (const prefix of ['', '/own', '/denied', '/down', '/front', '/static', '/proxied', '/stripped']) {
    for (const rest of ['a1@T/ok', 'a1@T/drop', 'none@T', 'a1%40T/x', 'bad!@T?x=1', 'a1/drop?x=1&rvt-token=T&y=2', 'none?rvt-token=T']) {
      const path = `${prefix}/gateway/${rest.replace('T', encoded)}`;
      await Promise.all([gw.get(path, { headers: { referer } }), gw.h2(path, { headers: { referer } })]);
    }
  }
  for (const path of ['/moved/a1@SECRET/x', `/%67ateway/a1@${encoded}/drop`, `/x/../gateway//a1@${encoded}`]) await gw.get(path);
  for (const headers of [{ 'x-rivet-token': token }, { authorization: `Bearer ${token}` }, { 'sec-websocket-protocol': `rivet, rivet_token.${token}` }]) {
    assert.equal((await gw.get('/gateway/a1/drop', { headers })).status, 502);
    await assert.rejects(gw.get('/silent/gateway/a1', { headers }));
  }
  for (const head of [
    `GET /gateway/a1@${encoded}/%zz HTTP/1.1`,
    `GET /gateway/a1?rvt-token=${encoded} HTTP/9.9`,
    `GET /gateway/a1@${encoded}/${'x'.repeat(9000)} HTTP/1.1`,
    `GET /gateway/a1@${encoded} HTTP/1.1\r\nno-host: 1`,
    `GET /gateway/a1@${encoded} HTTP/1.1\r\nhost: h\r\nx-rivet-token: ${token}\0`,
    `GET /gateway/a1@${encoded} HTTP/1.1\r\nhost: h\r\nAuthorization: Bearer ${token.repeat(400)}`,
  ]) {
    assert.match(await gw.raw(`${head}\r\n\r\n`).catch(() => ' 400 '), / (400|414|505) /);
  }

  // Masking must not spoil a token that is still needed.
  assert.equal((await gw.get(`/front/gateway/none@${encoded}`)).json.url, `/front/gateway/none@${encoded}`);
  for (let i = 0; i < 6; i++) assert.equal((await gw.get('/fixed')).text, 'ok');

  await gw.get('/static/@someone/logo@2x.png?last');
  await until(() => gw.read('all.log').includes('?last'));
  return Object.fromEntries(['access.log', 'all.log', 'error.log', 'own.log'].map((name) => [name, gw.read(name)]));
}

const leaks = (log) => log.split('\n').filter((line) => line.includes('SECRET'));

test('no token appears in any log, and the rest of each line does', async (t) => {
  const logs = await logsOf(t);
  for (const [name, log] of Object.entries(logs)) assert.deepEqual(leaks(log), [], name);
  assert.match(logs['access.log'], /"GET \/gateway\/a1@\*+\/ok HTTP\/1.1" 200 /);
  assert.match(logs['access.log'], /"GET \/gateway\/a1\/drop\?x=1&rvt-token=\*+&y=2 HTTP\/2.0" 502 /);
  assert.match(logs['access.log'], /GET \/static\/@someone\/logo@2x.png/);
  assert.match(logs['all.log'], / \/gateway\/a1@\*+\/ok \/gateway\/a1@\*+\/ok /);
  assert.match(logs['own.log'], /request: "GET \/own\/gateway\/a1@\*+\/drop HTTP\/1.1", upstream: /);
  assert.match(logs['error.log'], /upstream: "http:[^"]*\/down\/gateway\/none@\*+", host/);
  assert.match(logs['error.log'], /open\(\) "[^"]*\/static\/gateway\/a1@\*+[/ok]*" failed/);
});

test('the same requests leave tokens in every log of a build that does not mask', async (t) => {
  const logs = await logsOf(t, await mutant('http/mask.c', "ngx_memset(p, '*', len)", '(void) (p)'));
  for (const [name, log] of Object.entries(logs)) assert.notDeepEqual(leaks(log), [], name);
});
