// The package as a user gets it: packed, and installed away from the checkout.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { test } from 'node:test';
import { createLab, mustRun, root, run } from '../lib/index.mjs';
import { act, launcher, site } from './cluster.mjs';

test('from "npm pack", the command hosts an app, and the library of docs/rivetkit.md has its types', async (t) => {
  const lab = await createLab(t);
  const cwd = path.join(lab.dir, 'project');
  const inProject = (...names) => path.join(cwd, ...names);
  fs.mkdirSync(cwd);
  fs.writeFileSync(inProject('package.json'), '{"type": "module"}');
  const [{ filename }] = JSON.parse((await mustRun('npm', ['pack', '--json', path.join(root, 'ngx_rivet_module/worker')], { cwd })).stdout);
  await mustRun('npm', ['install', '--prefer-offline', '--no-audit', '--ignore-scripts', `./${filename}`], { cwd });

  // The app's own library is large, so it is borrowed.
  fs.symlinkSync(path.join(root, 't/node_modules/rivetkit'), inProject('node_modules/rivetkit'));
  fs.copyFileSync(path.join(root, 'docs/examples/chat.mjs'), inProject('chat.mjs'));
  const gw = await lab.gateway(site());
  await launcher(lab, gw, { cwd, bin: inProject('node_modules/.bin/ngx-rivet-worker'), run: [process.execPath, 'chat.mjs'] });
  await act(gw, 'room', 'lobby', 'say', 'hello');
  assert.deepEqual((await act(gw, 'room', 'lobby', 'history')).json, { output: ['hello'] });

  const [example] = /^import \{ startWorker \}[^]*?(?=^```)/m.exec(fs.readFileSync(path.join(root, 'docs/rivetkit.md'), 'utf8'));
  fs.writeFileSync(inProject('good.ts'), example);
  fs.writeFileSync(inProject('bad.ts'), example.replace('actor.save(', 'actor.store('));
  const tsc = path.join(root, 't/node_modules/.bin/tsc');
  const { stdout } = await run(tsc, ['--strict', '--noEmit', '--skipLibCheck', '--module', 'nodenext', '--lib', 'es2023', 'good.ts', 'bad.ts'], { cwd });
  assert.match(stdout, /^bad\.ts.*'store' does not exist on type 'Actor'\.\n$/);
});
