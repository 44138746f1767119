import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { createLab, inParallel, root } from '../lib/index.mjs';

const local = 'endpoint=http://127.0.0.1:1';
const prefix = (length) => `${'p'.repeat(99)}/`.repeat(5) + 'p'.repeat(length - 500);

const lines = [
  [`s3://b ${local}`],
  [`s3://my.bucket/a/b/ ${local}/s3 region=auto addressing=path credentials=file:keys timeout=1s readonly`],
  [`s3://b/${prefix(512)} ${local} connections=8`],
  ['s3://b endpoint=https://[::1]:1 connections=4096'],
  ['file:///no/such/directory timeout=1s readonly'],
  ['my-bucket', /expected s3:\/\/BUCKET\[\/PREFIX\] or file:\/\/\/DIR/],
  [`s3:// ${local}`, /invalid bucket "", expected 1 to 128/],
  [`s3://b/../c ${local}`, /invalid part of the prefix "\.\."/],
  [`s3://b//c ${local}`, /invalid part of the prefix ""/],
  [`s3://b/${prefix(513)} ${local}`, /at most 512 bytes/],
  ['s3://b endpoint=127.0.0.1:1', /invalid endpoint, expected http\[s\]:\/\/HOST/],
  ['s3://b endpoint=ftp://127.0.0.1', /invalid endpoint/],
  ['s3://b endpoint=http://me:hush@127.0.0.1', /invalid endpoint/],
  [`s3://b ${local}/?a=b`, /invalid endpoint/],
  [`s3://b ${local} region=eu/west`, /invalid region "eu\/west"/],
  [`s3://b ${local} addressing=dns`, /expected "path" or "virtual"/],
  [`s3://b ${local} addressing=virtual`, /needs an endpoint with a host name/],
  [`s3://b ${local} credentials=key:hush`, /expected env, web_identity, file, file:PATH, container or imds/],
  [`s3://b ${local} credentials=file:`, /expected env/],
  [`s3://b ${local} ca=none.pem`, /cannot read the CA file ".*none\.pem"/],
  [`s3://b ${local} connections=7`, /expected a number from 8 to 4096/],
  [`s3://b ${local} connections=4097`, /expected a number from 8 to 4096/],
  [`s3://b ${local} timeout=0`, /expected a time/],
  [`s3://b ${local} read-only`, /expected one of:.* readonly/],
  ['file://relative', /expected file:\/\/\/DIR/],
  ['file:///', /expected file:\/\/\/DIR/],
  ['file:///tmp region=auto', /expected only "timeout=" or "readonly"/],
];

test('nginx -t takes a right rivet_store, with no keys too, and says what is wrong with another', async (t) => {
  const lab = await createLab(t);
  const env = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
  await inParallel(lines, 2, async ([line, error]) => {
    const { ok, output } = await lab.check({ store: false, http: `rivet_store ${line};`, env });
    assert.equal(ok, !error, `${line}\n${output}`);
    if (error) assert.match(output, error);
    assert.doesNotMatch(output, /hush/);
  });
});

test('the manual names every parameter and variable that the store reads', () => {
  const read = (files) => files.map((file) => fs.readFileSync(`${root}/${file}`, 'utf8')).join('');
  const names = (text, pattern) => [...new Set(text.match(pattern))].sort();
  const manual = read(['docs/stores.md', 'docs/reference/store.md']);
  const code = read(['directive', 's3/conf', 'net/amazon', 'credentials/source'].map((name) => `ngx_rivet_module/store/${name}.c`));
  assert.deepEqual(names(manual, /AWS_\w+/g), names(code, /AWS_\w+/g));
  assert.deepEqual(names(manual, /(?<= \[)[a-z]+(?==|\][;\]])/g), names(code, /(?<=\{ ")\w+(?==?", ngx_rivet_(conf|store)_)/g));
});
