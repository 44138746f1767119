// One target, for longer: FUZZ_SECONDS=600 node t/fuzz/fuzz.test.mjs NAME

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { programs, runInNginx, scratch } from '../lib/host.mjs';
import { build, root } from '../lib/index.mjs';

const seconds = process.env.FUZZ_SECONDS;
const length = seconds ? [`-max_total_time=${seconds}`] : ['-seed=1', '-runs=20000', '-max_total_time=3'];

function writeSeeds(name, corpus) {
  const file = `${root}/t/fuzz/${name}.seeds`;
  const lines = fs.existsSync(file) ? fs.readFileSync(file, 'latin1').split('\n') : [];
  const unescape = (_, hex, letter) => (hex ? String.fromCharCode(parseInt(hex, 16)) : { n: '\n', r: '\r' }[letter]);
  fs.mkdirSync(corpus);
  lines.forEach((line, i) => fs.writeFileSync(`${corpus}/${i}`, line.replace(/\\x(\w\w)|\\([nr])/g, unescape), 'latin1'));
}

for (const name of programs('fuzz')) {
  test(`fuzz/${name}.c finds no fault`, async (t) => {
    const dir = scratch(t);
    writeSeeds(name, `${dir}/corpus`);
    const args = [...length, '-timeout=20', `-artifact_prefix=${build}/fuzz/${name}-`, `${dir}/corpus`];
    const { ok, output } = await runInNginx('fuzz', name, dir, { env: { FUZZ_ARGS: args.join('\n') }, seconds: 120 + Number(seconds ?? 0) });
    assert.ok(ok, output.replace(/^#\d+\t.*\n/gm, ''));
    assert.match(output, /^Done \d+ runs/m);
  });
}
