import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { scratch } from '../lib/host.mjs';
import { provide, root, run } from '../lib/index.mjs';

test("nginx's configure names each library that is missing or too old", async (t) => {
  const dir = scratch(t);
  fs.mkdirSync(`${dir}/curl`);
  fs.writeFileSync(`${dir}/curl/curl.h`, `
    #include_next <curl/curl.h>
    #undef LIBCURL_VERSION_NUM
    #define LIBCURL_VERSION_NUM 0x074900
  `);
  fs.writeFileSync(`${dir}/expat.h`, '#error not installed\n');

  // Only what configure has set by the time that it reads a module's "config".
  const env = {
    PATH: process.env.PATH,
    CC: 'cc',
    CC_TEST_FLAGS: `-I ${dir}`,
    NGX_AUTOTEST: `${dir}/autotest`,
    NGX_AUTOCONF_ERR: `${dir}/errors`,
    ngx_addon_dir: root,
  };
  const { code, output } = await run('sh', ['-c', `. ${root}/config`], { cwd: path.dirname(provide('nginx-dev')), env });
  assert.match(output, /error: ngx_rivet_module requires libcurl 7\.74 or later, expat 2\.$/m);
  assert.equal(code, 1);
});
