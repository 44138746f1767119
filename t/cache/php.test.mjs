// The manual's PHP site, with its configuration and commands as they are printed; and uwsgi and SCGI.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import path from 'node:path';
import { test } from 'node:test';
import { CachedSite, cacheStatus } from './site.mjs';
import { Gateway, createLab, listen, mustRun, provide, root, startProgram, until } from '../lib/index.mjs';

const manual = fs.readFileSync(path.join(root, 'docs/purging.md'), 'utf8');
const block = (language) => new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, 's').exec(manual)[1];

async function startPhp(lab) {
  const file = (name) => path.join(lab.dir, name);
  fs.mkdirSync(file('html'));
  fs.writeFileSync(file('html/index.php'), `${block('php')}
    if (isset($_GET['expired'])) header('X-Accel-Expires: @1');
    echo hrtime(true);`);
  fs.writeFileSync(file('php.conf'), `[global]\nerror_log = ${file('php.log')}\n[site]\nlisten = ${file('php.sock')}\npm = static\npm.max_children = 2\n`);
  const php = startProgram(provide('php-fpm'), ['-n', '-F', '-R', '-y', file('php.conf')], { log: file('php.out') });
  lab.defer(() => php.stop());
  await until(() => fs.existsSync(file('php.sock')));
}

/** The manual's http block, moved to the test's bucket, port and directories. */
const localised = (lab) => (gateway) => block('nginx').replace(/^.*?\nhttp \{/s, `http { ${Gateway.paths}`)
  .replace('s3://my-bucket/prod', `${lab.bucket.url} endpoint=${lab.s3.endpoint}`)
  .replace(':8081', `:${gateway.h2Port}`)
  .replace('listen 80', `listen 127.0.0.1:${gateway.port}`)
  .replace('/rivet/state', '/state')
  .replaceAll('/var/lib/nginx', gateway.dir)
  .replace('/var/www', lab.dir)
  .replace('/run/php/php-fpm.sock', `${lab.dir}/php.sock`)
  .replace(/include +/g, 'include /etc/nginx/');

test("the manual's PHP site is cached, and each of its commands purges both gateways", async (t) => {
  const lab = await createLab(t);
  await startPhp(lab);
  const site = await CachedSite.start(lab, { server: () => '', conf: localised(lab), apiPort: 'h2Port' });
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
      .replace(':8081', `:${site.gateway.h2Port}`).replace('http://127.0.0.1/', `${site.gateway.url}/`);
    await site.applied(JSON.parse((await mustRun('sh', ['-c', local])).stdout));
    await site.expectRefill('/blog/hello');
  }
  await site.expectRefill('/about');
  await site.expect('MISS', '/stale?expired');
  await site.purge({ tags: ['unrelated'] });
  await site.expect('EXPIRED', '/stale?expired');

  await site.expectRefill('/');
  await site.applied((await site.gateway.request('/', { method: 'PURGE' })).json);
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
