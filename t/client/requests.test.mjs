// The limit on a body of unknown length, and the host that a worker is given.

import assert from 'node:assert/strict';
import { PassThrough } from 'node:stream';
import { test } from 'node:test';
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
