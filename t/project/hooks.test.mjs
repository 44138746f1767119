import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { root } from '../lib/index.mjs';

const dir = path.join(root, 'ngx_rivet_module/http/hooks');

/** The declarations of a header that name no test, or one that does not exist. */
function untested(header) {
  return header.split('\n\n').filter((block) => /ngx_http_rivet_\w+\(/.test(block)).filter((block) => {
    const cited = [...block.replaceAll('\n * ', ' ').matchAll(/Test: ([\w/-]+), "(.*?)"/g)];
    return cited.length === 0 || cited.some(([, file, name]) => !fs.readFileSync(path.join(root, `t/${file}.test.mjs`), 'utf8').includes(name));
  });
}

test("each assumption about nginx's inner order names a test that exists", () => {
  const headers = fs.readdirSync(dir).filter((name) => name.endsWith('.h'));
  assert.ok(headers.length > 0);
  for (const name of headers) assert.deepEqual(untested(fs.readFileSync(path.join(dir, name), 'utf8')), [], name);
});

test('an assumption without a test, or with one that is gone, is found', () => {
  assert.equal(untested('/* */\nvoid ngx_http_rivet_a(void);\n\n/* Test: cache/purge, "no such" */\nvoid ngx_http_rivet_b(void);').length, 2);
});
