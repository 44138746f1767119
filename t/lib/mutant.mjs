import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { build, mustRun, root } from './util.mjs';

const sourceOf = (file) => fs.readFileSync(path.join(root, 'ngx_rivet_module', file), 'utf8');

/** Builds the module with `source` in the place of `file`, and returns its path, for a gateway's `module` option. */
async function buildWith(file, source) {
  // Test files run at the same time, so each has builds of its own.
  const dir = path.join(build, 'mutants', createHash('sha256').update(process.argv[1] + source).digest('hex').slice(0, 12));
  fs.mkdirSync(dir, { recursive: true });
  fs.writeFileSync(path.join(dir, 'mutant.c'), source);
  await mustRun('make', ['mutant', `MUTANT=${dir}`, `ORIGINAL=ngx_rivet_module/${file}`], { cwd: root });
  return path.join(dir, 'mutant.so');
}

/** A broken module, to show that a test can fail: the one occurrence of `from` in `file` is replaced. */
export async function mutant(file, from, to) {
  const parts = sourceOf(file).split(from);
  if (parts.length !== 2) throw new Error(`${file} has ${parts.length - 1} occurrences, not one, of: ${from}`);
  return buildWith(file, parts.join(to));
}

/** The module with `file` compiled under other values for the macros that it defines inside `#ifndef`. */
export function withMacros(file, macros) {
  const lines = Object.entries(macros).map(([name, value]) => `#define ${name} ${value}\n`);
  return buildWith(file, lines.join('') + sourceOf(file));
}

/**
 * The module with the `ngx_rivet_crash_point()` of `file` armed. The first process that reaches it, while the C
 * expression `when` holds and the gateway's directory has a file "die", removes that file and is killed.
 */
export const withCrash = (file, when = '1') => withMacros(file, {
  'ngx_rivet_crash_point()': `if ((${when}) && unlink("die") == 0) raise(SIGKILL)`,
});
