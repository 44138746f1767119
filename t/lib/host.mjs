// Runs the C files of t/unit and t/fuzz inside nginx; see host.h.

import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { build, mustRun, provide, root, run } from './util.mjs';

/** The names of the C files in t/KIND, or those on the command line. */
export function programs(kind) {
  const dir = path.join(root, 't', kind);
  const all = (fs.existsSync(dir) ? fs.readdirSync(dir) : []).filter((file) => file.endsWith('.c')).map((file) => file.slice(0, -2));
  return process.argv.length > 2 ? process.argv.slice(2) : all;
}

export function scratch(t) {
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), 'rivet-test-'));
  t.after(() => fs.rmSync(dir, { recursive: true }));
  return dir;
}

export async function runInNginx(kind, name, dir, { env = {}, seconds = 120 } = {}) {
  const module = path.join(build, kind, `${name}.so`);
  await mustRun('make', [path.relative(root, module)], { cwd: root });
  fs.writeFileSync(`${dir}/nginx.conf`, `
    load_module ${module};
    daemon off;
    master_process off;
    pid nginx.pid;
    error_log stderr;
    ${Object.keys(env).map((variable) => `env ${variable};`).join(' ')}
    events {}
  `);
  return run(provide('nginx'), ['-p', dir, '-c', 'nginx.conf', '-e', 'stderr'], {
    cwd: dir,
    // This also ends the wait for a child of nginx that keeps its output open.
    timeout: seconds * 1000,
    killSignal: 'SIGKILL',
    env: {
      PATH: process.env.PATH,
      LD_PRELOAD: path.join(build, 'sanitized/libasan.so'),
      ASAN_OPTIONS: 'detect_odr_violation=0',
      UBSAN_OPTIONS: 'print_stacktrace=1',
      ...env,
    },
  });
}
