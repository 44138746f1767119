// One file alone: node t/unit/unit.test.mjs NAME

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { programs, runInNginx, scratch } from '../lib/host.mjs';

for (const name of programs('unit')) {
  test(`unit/${name}.c runs to its end with no sanitizer report`, async (t) => {
    const { ok, stdout, output } = await runInNginx('unit', name, scratch(t));
    const results = [...stdout.matchAll(/^(?:not )?ok (\w+)(?:: (.*))?$/gm)];
    for (const [, title, failure] of results) {
      await t.test(title.replaceAll('_', ' '), () => assert.ifError(failure));
    }
    assert.ok(ok && results.length > 0, output);
  });
}
