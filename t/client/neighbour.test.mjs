// A site that has none of the module's directives, with the module and without.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { clientSite, routed } from './site.mjs';
import { apiSite } from '../lib/api.mjs';
import { createLab, freePort, raw, request2, until } from '../lib/index.mjs';

const format = '$request|$status|$body_bytes_sent|$request_uri|$uri|$args|$arg_q|$http_referer|$http_authorization';

/** What looks like Rivet's forms and is not. */
const lookalikes = [
  '/page',
  '/payment-gateway/logo@2x.png',
  '/gateways/logo@2x.png',
  '/gateway/img/logo@2x.png',
  '/gateway?mail=me@example.com',
  '/rvt-token=PAYLOAD',
  '/a&rvt-token=PAYLOAD',
  '/x?q=rvt-token=PAYLOAD',
  '/x?my-rvt-token=PAYLOAD',
  '/x?q=1?rvt-token=PAYLOAD',
  '/x?q=1%26rvt-token%3DPAYLOAD',
  '/x?q=/gateway/a@PAYLOAD',
  '/gateway/a@%2F..%2F..%2FPAYLOAD',
  '/gateway/a%2F..%2F..%2Fadmin@PAYLOAD',
  '/rivet_token.PAYLOAD',
  '/x,rivet_token.PAYLOAD',
  '/"x-rivet-token:PAYLOAD',
  '/moved/x?q=1',
  '/down/x',
];
const exact = ['/gateway/logo@2x.png', '/x?rvt-token=abc'];

/** Starts nginx with the site beside whatever `options` has, and returns all that it answers and logs for `paths`. */
async function visit(lab, nobody, options, paths) {
  const [port, h2Port] = [await freePort(), await freePort()];
  const gw = await lab.gateway({
    ...options,
    processes: 1,
    files: { ...options.files, 'html/page': 'a page' },
    http: `${options.http ?? ''}
      log_format site '${format}';
      server {
        listen 127.0.0.1:${port}; listen 127.0.0.1:${h2Port} http2;
        access_log site.log site; error_log site-error.log notice;
        root html; etag off; rewrite_log on; client_max_body_size 100k; lingering_timeout 50ms;
        location /moved/ { rewrite ^/moved(.*) $1 last; }
        location /down/ { proxy_pass http://127.0.0.1:${nobody}; }
      }`,
  });
  const answers = [];
  const send = async (head, body = '') => answers.push(
    (await raw(port, `${head}\r\nHost: site\r\nConnection: close\r\n\r\n${body}`)).replace(/(Date|Last-Modified): .*/g, ''),
  );
  for (const path of paths) {
    const headers = { ':authority': 'site', referer: `http://site${path}`, authorization: 'Bearer theirs' };
    await send(`GET ${path} HTTP/1.1\r\nReferer: ${headers.referer}\r\nAuthorization: ${headers.authorization}`);
    const res = await request2(h2Port, path, { headers });
    answers.push([res.status, Object.keys(res.headers), res.text]);
  }
  await send('POST /down/ HTTP/1.1\r\nTransfer-Encoding: chunked', `11170\r\n${'x'.repeat(70000)}\r\n0\r\n\r\n`);
  await send('POST /down/ HTTP/1.1\r\nContent-Length: 200000');
  await send('GET /%zz HTTP/1.1');
  await gw.stop();
  const errors = gw.read('site-error.log').replace(/^\S+ \S+ (\S+) \S+ \*\d+/gm, '$1').replaceAll(gw.dir, '');
  return { answers, access: gw.read('site.log'), errors };
}

const setups = {
  'the module is only loaded': [{ store: false }, [...lookalikes, ...exact]],
  'another server has the API': [{ server: apiSite(), http: 'rivet_config $mode mode;' }, [...lookalikes, ...exact]],
  'another server routes actors': [clientSite(routed('/')), lookalikes],
};

for (const [name, [options, paths]] of Object.entries(setups)) {
  test(`a site answers and logs as it does without the module, if ${name}`, async (t) => {
    const [lab, nobody] = [await createLab(t), await freePort()];
    const without = await visit(lab, nobody, { module: '', store: false }, paths);
    assert.equal(without.access.split('\n').length, 2 * paths.length + 4);
    assert.match(without.errors, /PAYLOAD/);
    assert.deepEqual(await visit(lab, nobody, options, paths), without);
  });

  test(`nginx reloads and stops cleanly at debug level, if ${name}`, async (t) => {
    const lab = await createLab(t);
    const gw = await lab.gateway({ ...options, logLevel: 'debug' });
    await gw.reload();
    await until(() => gw.log.match(/worker process \d+ exited/g)?.length === 2);
    await gw.stop();
    assert.deepEqual(gw.log.match(/(?<=worker process \d+ )exited.*/g), Array(4).fill('exited with code 0'));
  });
}

test('on a gateway, every server masks a token in an exact form, and shows a payload in its place', async (t) => {
  const odd = "odd!to'ken$";
  const paths = {
    '/gateway/a1@SECRET/x': '/gateway/a1@******/x',
    '/p/gateway/a%2Fb%40c@SECRET?y': '/p/gateway/a%2Fb%40c@******?y',
    '/x?a=1&rvt-token=SE%2FCRET%3D&b=2': '/x?a=1&rvt-token=************&b=2',
    [`/x?rvt-token=${odd}`]: '/x?rvt-token=***********',
    '/x?rvt-token=1;id=PAYLOAD': '/x?rvt-token=*;id=PAYLOAD',
    '/x?rvt-token=%3Cscript%3E': '/x?rvt-token=%3Cscript%3E',
    '/x?rvt-token=1%20OR%201=1': '/x?rvt-token=*%20OR%201=1',
    '/gateway/a@${jndi:PAYLOAD}': '/gateway/a@${jndi:PAYLOAD}',
    '/gateway/a@x%2F..%2F..%2Fadmin': '/gateway/a@*%2F..%2F..%2Fadmin',
  };
  const site = clientSite(routed('/'), { tokens: `${odd}\n` });
  const { access, errors } = await visit(await createLab(t), await freePort(), site, Object.keys(paths));
  const logged = access.split('\n').slice(0, -4).map((line) => line.split(' ')[1]);
  assert.deepEqual(logged, Object.values(paths).flatMap((path) => [path, path]));
  assert.doesNotMatch(access + errors, /CRET|ken\$/);
});

test("masking leaves the configuration's own strings as they are", async (t) => {
  const lab = await createLab(t);
  await lab.actor('a1', await lab.worker('w1'));
  const gw = await lab.gateway({
    processes: 1,
    ...clientSite(`
      ${routed('/', 'set $args rvt-token=GOOD;')}
      location /plain { set $args rvt-token=GOOD; return 200 $args; }
      location /mapped { set $args $fixed; return 200 $args; }
    `, { tokens: 'GOOD\n', http: 'map $uri $fixed { default rvt-token=GOOD; }' }),
  });
  for (let i = 0; i < 3; i++) {
    assert.equal((await gw.get('/plain')).text, 'rvt-token=GOOD');
    assert.equal((await gw.get('/mapped')).text, 'rvt-token=GOOD');
    assert.equal((await gw.get('/gateway/a1/')).status, 200);
  }
});

const bearers = {
  'the API': ['GET', 'rivet_api; rivet_tokens tokens;'],
  'purge requests': ['PURGE', 'rivet_purge_requests tokens=tokens;'],
};

for (const [name, [method, lines]] of Object.entries(bearers)) {
  test(`the tokens of ${name} stay out of the logs where no actor is routed`, async (t) => {
    const lab = await createLab(t);
    const gw = await lab.gateway({
      files: { tokens: 'SECRET\n' },
      http: 'log_format auth $status:$http_authorization; access_log auth.log auth;',
      server: `location / { ${lines} }`,
    });
    await gw.request('/status', { method, headers: { authorization: 'Bearer SECRET' } });
    await gw.raw(`${method} /status HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer SECRET\0\r\n\r\n`);
    await gw.stop();
    assert.match(gw.read('auth.log'), /^200:Bearer \*{6}$/m);
    assert.match(gw.log, /Authorization: Bearer \*/);
    assert.doesNotMatch(gw.log, /SECRET/);
  });
}
