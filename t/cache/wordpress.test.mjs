// Debian's WordPress behind two gateways, by the recipe.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { test } from 'node:test';
import { blocks, recipe, startPhp } from './php.mjs';
import { CachedSite, cacheStatus } from './site.mjs';
import { createLab, mustRun, root, startProgram, until } from '../lib/index.mjs';

const visitor = { headers: { host: 'blog.test' } };

// "php" is named so that apt does not choose Apache's module for WordPress.
const { stdout } = await mustRun(path.join(root, 'ngx_rivet_module/packaging/provide'), ['wordpress', 'mariadbd', 'wordpress-theme', 'php-fpm', 'php-meta']);
const [wordpress, mariadbd] = stdout.split('\n');

/** Returns its socket. It has no port. */
async function startDatabase(lab) {
  const [data, socket] = ['db', 'db.sock'].map((name) => path.join(lab.dir, name));
  fs.mkdirSync(path.join(data, 'blog'), { recursive: true });
  const db = startProgram(mariadbd, [
    '--no-defaults', `--datadir=${data}`, `--socket=${socket}`, `--user=${os.userInfo().username}`,
    '--skip-networking', '--skip-grant-tables', '--skip-innodb', '--default-storage-engine=MyISAM',
  ], { log: path.join(lab.dir, 'db.log') });
  lab.defer(() => db.stop());
  await until(() => fs.existsSync(socket), { timeout: 60000 });
  return socket;
}

/** WordPress finds its configuration beside its own files, so those at the top are copied. */
function siteFiles(lab, socket) {
  const html = path.join(lab.dir, 'html');
  fs.mkdirSync(path.join(html, 'wp-content'), { recursive: true });
  for (const name of fs.readdirSync(wordpress).filter((file) => file.endsWith('.php'))) fs.copyFileSync(path.join(wordpress, name), path.join(html, name));
  for (const name of ['wp-admin', 'wp-includes', 'wp-content/themes']) fs.symlinkSync(path.join(wordpress, name), path.join(html, name));
  return {
    'wp-config.php': `<?php
      foreach (['DB_NAME' => 'blog', 'DB_USER' => 'blog', 'DB_PASSWORD' => '', 'DB_HOST' => 'localhost:${socket}',
        'WP_HOME' => 'http://blog.test', 'WP_SITEURL' => 'http://blog.test', 'WP_ENVIRONMENT_TYPE' => 'local',
        'DISABLE_WP_CRON' => true] as $name => $value) define($name, $value);
      $table_prefix = 'wp_';
      require_once ABSPATH . 'wp-settings.php';`,
    'wp-content/mu-plugins/offline.php': `<?php
      function wp_mail() { return false; }
      add_filter('pre_http_request', fn($no, $args, $url) => str_starts_with($url, 'http://127.0.0.1:') ? $no : new WP_Error('offline'), 0, 3);`,
    'install.php': `<?php
      define('WP_INSTALLING', true);
      require 'wp-load.php';
      require 'wp-admin/includes/upgrade.php';
      $user = wp_install('Blog', 'editor', 'editor@blog.test', false)['user_id'];
      update_option('permalink_structure', '/%postname%/');
      delete_option('rewrite_rules');
      update_option('using_application_passwords', true);
      echo WP_Application_Passwords::create_new_application_password($user, ['name' => 'test'])[0];`,
  };
}

test('an edit in WordPress makes both gateways serve the new post', async (t) => {
  const lab = await createLab(t);
  await startPhp(lab, siteFiles(lab, await startDatabase(lab)), ['-d', 'opcache.enable=0']);
  const site = await CachedSite.start(lab, recipe(lab, '## WordPress'));
  const password = (await site.gateway.post('/install.php', '', visitor)).text;
  assert.match(password, /^\w{24}$/);
  const edit = async (content) => {
    const headers = { ...visitor.headers, authorization: `Basic ${btoa(`editor:${password}`)}`, 'content-type': 'application/json' };
    const res = await site.gateway.post('/wp-json/wp/v2/posts/1', { content }, { headers });
    assert.equal(res.status, 200, res.text);
  };
  const read = () => Promise.all(site.gateways.map((gateway) => gateway.get('/hello-world/', visitor)));

  await edit('The first text');
  await until(async () => (await read()).every((res) => cacheStatus(res) === 'HIT'));
  await edit('An edit that purges nothing');
  for (const res of await site.expect('HIT', '/hello-world/', visitor)) assert.match(res.text, /The first text/);
  await site.expect('BYPASS', '/hello-world/', { headers: { ...visitor.headers, cookie: 'wordpress_logged_in_0=x' } });

  const plugin = blocks('docs/recipes.md', 'php', '## WordPress')[0].replace(':8081', `:${site.gateway.h2Port}`);
  fs.writeFileSync(path.join(lab.dir, 'html/wp-content/mu-plugins/purge.php'), plugin);
  await edit('The second text');
  await until(async () => (await read()).every((res) => cacheStatus(res) === 'HIT' && res.text.includes('The second text')));
});
