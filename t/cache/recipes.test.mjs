// The recipes as they are printed, in front of a script that sends each application's headers.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { blocks, recipe, startPhp } from './php.mjs';
import { CachedSite } from './site.mjs';
import { createLab } from '../lib/index.mjs';

const applications = [
  ['Drupal', 'Cache-Tags', ' ', 'SSESS0a=1', ['BAN', { 'cache-tags': 'other|node_1' }], `
    header('Expires: Sun, 19 Nov 1978 05:00:00 GMT');
    header('Cache-Control: max-age=600, public');`],
  ['Magento', 'X-Magento-Tags', ',', 'X-Magento-Vary=0a', ['PURGE', { 'x-magento-tags-pattern': '((^|,)node_1(,|$))' }], `
    ${blocks('docs/recipes.md', 'php', '## Magento')[0].replace('<?php', '')}
    setcookie('PHPSESSID', 'secret');
    header('Cache-Control: max-age=600, public, s-maxage=600');`],
  ['Symfony', 'Surrogate-Key', ', ', 'PHPSESSID=1', ['PURGE', { 'surrogate-key': 'other, node_1' }], `
    header('Cache-Control: max-age=0, public, s-maxage=600');`],
];

for (const [name, header, separator, cookie, [method, headers], script] of applications) {
  test(`the ${name} recipe caches pages with 25 KB of tags, and only its own port purges them`, async (t) => {
    const lab = await createLab(t);
    await startPhp(lab, {
      'index.php': `<?php ${script}
        header('${header}: ' . str_repeat('filler${separator}', 3600) . 'node_' . basename($_SERVER['REQUEST_URI']));
        echo $_SERVER['HTTP_HOST'], ' ', hrtime(true);`,
    });
    const site = await CachedSite.start(lab, recipe(lab, `## ${name}`));
    const [page] = await site.expectRefill('/1');
    assert.deepEqual([page.headers[header.toLowerCase()], page.headers['set-cookie']], [undefined, undefined]);
    await site.expectRefill('/2');
    assert.notEqual((await site.gateway.get('/1', { headers: { cookie } })).text, page.text);

    await site.gateway.get('/3', { headers: { host: 'shop.test:1337' } });
    assert.match((await site.gateway.get('/3', { headers: { host: 'shop.test' } })).text, /^shop.test /);

    await site.gateway.request('/1', { method, headers });
    assert.deepEqual(await lab.bucket.keys('batches/'), []);

    await site.send(method, '/', headers);
    await site.expectRefill('/1');
    await site.expect('HIT', '/2');
  });
}

test("the Magento recipe does not cache one customer group's page as another's", async (t) => {
  const lab = await createLab(t);
  await startPhp(lab, {
    'index.php': `${blocks('docs/recipes.md', 'php', '## Magento')[0]}
      $group = $_COOKIE['PHPSESSID'] ?? '';
      if ($group || isset($_COOKIE['X-Magento-Vary'])) setcookie('X-Magento-Vary', $group);
      header('Cache-Control: max-age=600, public, s-maxage=600');
      echo $group ?: 'guest';`,
  });
  const site = await CachedSite.start(lab, { ...recipe(lab, '## Magento'), gateways: 1 });
  const [guest, trader] = [{}, { headers: { cookie: 'PHPSESSID=trade; X-Magento-Vary=trade' } }];
  for (const cookie of ['PHPSESSID=trade', 'X-Magento-Vary=trade', 'Not-X-Magento-Vary=trade']) {
    const path = `/?${encodeURIComponent(cookie)}`;
    await site.gateway.get(path, { headers: { cookie } });
    for (const [visitor, text] of [[guest, 'guest'], [trader, 'trade']]) {
      assert.equal((await site.gateway.get(path, visitor)).text, text, cookie);
      await site.expect('HIT', path, visitor);
    }
  }
});

test('the WordPress recipe runs no upload, and serves no dot file', async (t) => {
  const lab = await createLab(t);
  const statuses = { 'index.php': 200, '.well-known/a': 200, '.git/config': 404, 'wp-content/uploads/a.php': 404 };
  await startPhp(lab, Object.fromEntries(Object.keys(statuses).map((name) => [name, 'text'])));
  const { gateway } = await CachedSite.start(lab, { ...recipe(lab, '## WordPress'), gateways: 1 });
  for (const [name, status] of Object.entries(statuses)) assert.equal((await gateway.get(`/${name}`)).status, status, name);
});
