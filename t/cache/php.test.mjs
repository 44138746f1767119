// The manual's PHP site, with its configuration and commands as they are printed; and uwsgi and SCGI.

import assert from 'node:assert/strict';
import net from 'node:net';
import { test } from 'node:test';
import { CachedSite, cacheStatus } from './site.mjs';
import { blocks, localised, startPhp } from './php.mjs';
import { createLab, listen, mustRun, provide, request } from '../lib/index.mjs';

const block = (language) => blocks('docs/purging.md', language)[0];

test("the manual's PHP site is cached, and each of its commands purges both gateways", async (t) => {
  const lab = await createLab(t);
  await startPhp(lab, {
    'index.php': `${block('php')}
      if (isset($_GET['expired'])) header('X-Accel-Expires: @1');
      if ($_SERVER['REQUEST_URI'] === '/about') header_remove('Cache-Tag');
      echo hrtime(true);`,
  });
  const site = await CachedSite.start(lab, { server: () => '', conf: localised(lab, block('nginx').replace(/^.*?\nhttp \{|\}\s*$/gs, '')), apiPort: 'h2Port' });
  await site.expectRefill('/about');
  const [page] = await site.expectRefill('/blog/hello');
  assert.match(page.text, /^\d+$/);
  assert.equal(page.headers['cache-tag'], undefined);
  await site.expect('BYPASS', '/blog/hello', { headers: { cookie: 'session=1' } });
  await site.expect('MISS', '/stale?expired');

  const commands = block('sh').trim().split('\n');
  assert.equal(commands.length, 4);
  for (const command of commands) {
    await site.expect('HIT', '/about');
    const local = command.replace('curl', `${provide('curl')} -sf --noproxy '*'`)
      .replace(':8081', `:${site.gateway.h2Port}`);
    await site.applied(JSON.parse((await mustRun('sh', ['-c', local])).stdout));
    await site.expectRefill('/blog/hello');
  }
  await site.expect('HIT', '/about');
  await site.expect('MISS', '/stale?expired');
  await site.purge({ tags: ['unrelated'] });
  await site.expect('EXPIRED', '/stale?expired');

  await site.expectRefill('/');
  await site.applied((await request(site.gateway.h2Port, '/', { method: 'PURGE' })).json);
  await site.expectRefill('/');

  await site.gateway.restart();
  await site.ready();
  await site.expect('HIT', '/about');
});

for (const protocol of ['uwsgi', 'scgi']) {
  test(`${protocol}_cache obeys purges`, async (t) => {
    const lab = await createLab(t);
    let serial = 0;
    const origin = await listen(net.createServer((socket) => {
      socket.on('error', () => {}).once('data', () => socket.end(`Status: 200 OK\r\nSurrogate-Key: t\r\n\r\n${++serial}`));
    }), 0, '127.0.0.1');
    lab.defer(() => origin.close());
    const site = await CachedSite.start(lab, {
      gateways: 1,
      http: `${protocol}_cache_path other keys_zone=other:1m;`,
      server: () => `location / {
        rivet_purge on; ${protocol}_pass 127.0.0.1:${origin.address().port};
        ${protocol}_cache other; ${protocol}_cache_key $uri; ${protocol}_cache_valid 1h;
      }`,
    });
    await site.expectRefill('/a');
    for (const data of [{ urls: ['/a'] }, { tags: ['t'] }]) {
      await site.purge(data);
      assert.equal(cacheStatus(await site.gateway.get('/a')), 'MISS');
      await site.expect('HIT', '/a');
    }
  });
}
