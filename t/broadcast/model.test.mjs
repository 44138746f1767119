import assert from 'node:assert/strict';
import { test } from 'node:test';
import { mustRun, root } from '../lib/index.mjs';

test('the model of the log holds, and fails without any one of its safeguards', async () => {
  const { stdout } = await mustRun(`${root}t/model/check`, []);
  assert.match(stdout, /^sound: \d+ states\n(\w+: counterexample\n){14}$/);
});
