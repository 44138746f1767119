import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { scratch } from '../lib/host.mjs';
import { mustRun, root, run, startProgram, until } from '../lib/index.mjs';

const demo = path.join(root, 'docs/examples/demo');
const sixthCount = /gateway b: \{"count": 6, "worker": "w[12]-\w+", "generation": 3\}/;

async function assertStopped(output) {
  for (const [url] of output.matchAll(/http:\/\/127\.0\.0\.1:\d+/g)) {
    await assert.rejects(fetch(url), undefined, `${url} still answers`);
  }
}

test('the demo', { concurrency: true }, (t) => Promise.all([
  t.test('stays up with KEEP=1, its curl lines work, and it leaves nothing behind', async (t) => {
    const dir = scratch(t);
    const log = path.join(dir, 'log');
    const child = startProgram(demo, [], { log, env: { ...process.env, KEEP: '1', TMPDIR: dir } });
    t.after(() => child.kill('SIGTERM'));
    await until(() => child.exitCode !== null || /Ctrl-C/.test(fs.readFileSync(log, 'utf8')), { timeout: 120000, every: 100 });

    const output = fs.readFileSync(log, 'utf8');
    assert.match(output, /MinIO/);
    assert.match(output, sixthCount);
    const answers = [];
    for (const [line] of output.matchAll(/curl -H .*/g)) {
      answers.push(JSON.parse((await mustRun('bash', ['-c', `${line} --fail --noproxy '*'`])).stdout));
    }
    assert.equal(answers.length, 6);
    assert.match(output, /Killed c[12],.*\n +worker c[12] said: Still here\n/);
    assert.deepEqual(answers[5].output, ['Hello', 'Anyone here?', 'Still here']);
    assert.deepEqual([answers[0].output, answers[1].count], [16, 1]);

    child.kill('SIGTERM');
    assert.deepEqual(await child.exited, [0, null]);
    assert.deepEqual(fs.readdirSync(dir), ['log']);
    await assertStopped(output);
  }),

  t.test('uses a directory where no S3 server can be had, says so, and ends by itself', async (t) => {
    const bin = scratch(t);
    for (const name of fs.readdirSync('/usr/bin').filter((name) => !/^(minio|micromamba|mamba|conda)$/.test(name))) {
      fs.symlinkSync(`/usr/bin/${name}`, `${bin}/${name}`);
    }
    const { ok, output } = await run(demo, [], { env: { PATH: bin, HOME: scratch(t) } });
    assert.ok(ok, output);
    assert.match(output, /No S3 server could be had.*file:\/\//);
    assert.match(output, sixthCount);
    await assertStopped(output);
  }),
]));
