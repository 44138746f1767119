import assert from 'node:assert/strict';
import http2 from 'node:http2';
import { test } from 'node:test';
import { CachedSite, expired } from './site.mjs';
import { createLab, listen } from '../lib/index.mjs';

test('an expired response from an HTTP/2 upstream is checked for purged tags', async (t) => {
  const lab = await createLab(t);
  if (!(await lab.check({ server: 'proxy_http_version 2;' })).ok) {
    t.skip('needs nginx 1.29.4');
    return;
  }
  const origin = await listen(http2.createServer((req, res) => {
    res.writeHead(req.headers['if-none-match'] ? 304 : 200, { ...expired, 'cache-tag': 't', etag: '"1"' }).end('page');
  }), 0, '127.0.0.1');
  lab.defer(() => origin.close());
  const site = await CachedSite.start(lab, {
    gateways: 1,
    server: () => `location / {
      rivet_purge on; proxy_cache pages; proxy_cache_revalidate on;
      proxy_http_version 2; proxy_pass http://127.0.0.1:${origin.address().port};
    }`,
  });
  await site.expect('MISS', '/a');
  await site.purge({ tags: ['other'] });
  await site.expect('REVALIDATED', '/a');
  await site.purge({ tags: ['t'] });
  assert.equal((await site.expect('MISS', '/a'))[0].text, 'page');
});
