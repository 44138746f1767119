// The limit on a body of unknown length, and the host that a worker is given.

import assert from 'node:assert/strict';
import { PassThrough } from 'node:stream';
import { test } from 'node:test';
import { clientSite, routed } from './site.mjs';
import { apiSite, assertRefused } from '../lib/api.mjs';
import { createLab } from '../lib/index.mjs';

test('the API refuses an endless body at its limit, whatever client_max_body_size is', async (t) => {
  const lab = await createLab(t);
  const gw = await lab.gateway({ server: apiSite('', 'client_max_body_size 0;') });
  const sending = (size, end) => {
    const body = new PassThrough();
    body[end ? 'end' : 'write']('x'.repeat(size));
    return { method: 'PUT', body, timeout: 5000 };
  };
  for (const send of [gw.request.bind(gw), gw.h2.bind(gw)]) {
    assertRefused(await send('/_rivet/config/a', sending(100000)), 413, 'api.too_large', /64 KiB/);
    assertRefused(await send('/_rivet/config/a', sending(65537, true)), 413, 'api.too_large', /64 KiB/);
    assert.equal((await send('/_rivet/config/a', sending(65536, true))).status, 200);
  }
});

test('a worker gets the host and the port that the client asked for', async (t) => {
  const lab = await createLab(t);
  const worker = await lab.worker('w1');
  await lab.actor('a1', worker);
  worker.handler = (seen) => `<${seen.headers.host}>`;
  const gw = await lab.gateway(clientSite(`server_name own.example; ${routed('/', '', { tokens: 'off' })}`));
  const seenFor = async (head) => /<(.*)>/.exec(await gw.raw(`${head}\r\nConnection: close\r\n\r\n`))[1];

  for (const host of ['a.example:6420', 'a.example', '10.0.0.1', '10.0.0.1:80', '[::1]', '[::1]:6420']) {
    assert.equal(await seenFor(`GET /gateway/a1/ HTTP/1.1\r\nHost: ${host}`), host);
    assert.equal(await seenFor(`GET http://${host}/gateway/a1/ HTTP/1.1\r\nHost: other.example:1`), host);
    assert.equal((await gw.h2('/gateway/a1/', { headers: { ':authority': host } })).text, `<${host}>`);
  }
  assert.equal(await seenFor('GET /gateway/a1/ HTTP/1.1\r\nHost: A.Example:6420'), 'a.example:6420');
  assert.equal(await seenFor('GET /gateway/a1/ HTTP/1.0'), 'own.example');
});
