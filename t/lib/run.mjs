// Runs the given test files against one S3 server, and prints the totals.

import os from 'node:os';
import { finished } from 'node:stream/promises';
import { run } from 'node:test';
import { spec as Spec } from 'node:test/reporters';
import { s3Server } from './s3-server.mjs';

process.env.RIVET_SHARED_S3 = JSON.stringify(await s3Server());

const totals = { passed: 0, failed: 0 };

async function runFiles(files, concurrency) {
  if (files.length === 0) return;
  const report = run({ files, concurrency, timeout: 900000 })
    .on('test:pass', ({ details, skip, todo }) => {
      if (details.type !== 'suite' && !skip && !todo) totals.passed++;
    })
    .on('test:fail', ({ details }) => {
      if (details.error.failureType !== 'subtestsFailed') totals.failed++;
    })
    .compose(new Spec());
  report.pipe(process.stdout, { end: false });
  await finished(report);
}

const cores = os.availableParallelism();

// Each file runs in the first group that takes it, and the groups run one after another.
const groups = [
  // These keep a core or the store busy, which would hold up the others' short waits.
  [/(chaos|history|model|race|fuzz|allocations|database|wordpress|dashboard)\.test\.mjs$/, cores],
  // These time a failover against its promised bound, so each gets the machine to itself.
  [/(failover|leases)\.test\.mjs$/, 1],
  // The rest mostly wait, for polls and leases, so more files than cores fit.
  [/./, Number(process.env.RIVET_JOBS || cores + 1)],
];

const files = process.argv.slice(2);
for (const group of groups) {
  await runFiles(files.filter((file) => groups.find(([pattern]) => pattern.test(file)) === group), group[1]);
}

console.log(`\n${totals.passed} passed, ${totals.failed} failed`);
process.exitCode = totals.failed > 0 || totals.passed === 0 ? 1 : 0;
