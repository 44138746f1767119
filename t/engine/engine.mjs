// Rivet's own engine. It has a telemetry client built in, so start it only in a network that has nothing but loopback.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import os from 'node:os';
import path from 'node:path';
import { bearer, token } from '../client/site.mjs';
import { freePort, request, startProgram, until } from '../lib/index.mjs';
import { startNode } from '../worker/cluster.mjs';

/** The engine sets a volume up at its first use. Meanwhile it turns commands away, and asks for them again. */
export async function patiently(call) {
  const [outcome] = await until(async () => {
    const result = await call().catch((error) => error);
    const said = result instanceof Error ? result.message : result?.text;
    return !(typeof said === 'string' && said.includes('volume_transition')) && [result];
  }, { every: 100 });
  if (outcome instanceof Error) throw outcome;
  return outcome;
}

/** Starts the engine, and on it an app that has an actor named "counter". */
export async function startEngine(lab, app) {
  assert.deepEqual(Object.keys(os.networkInterfaces()), ['lo'], 'run this through "make test-engine" or "make bench"');
  const dir = path.join(lab.dir, 'engine');
  const address = async () => ({ host: '127.0.0.1', port: await freePort() });
  const config = {
    telemetry: { enabled: false },
    auth: { admin_token: token },
    guard: await address(),
    api_peer: await address(),
    metrics: await address(),
    storage: { log_directory: `${dir}/log`, balancing: { enabled: false }, auto_provision_partitions: true },
    object_storage: { primary: { file_system: { path: `${dir}/objects` } } },
  };
  for (const name of ['log', 'objects']) fs.mkdirSync(path.join(dir, name), { recursive: true });
  fs.writeFileSync(`${dir}/config.json`, JSON.stringify(config));

  const { port } = config.guard;
  const answers = (target) => until(async () => (await request(port, target, { headers: bearer })).status === 200, { timeout: 120000, every: 200, what: target });
  const binary = createRequire(import.meta.url).resolve('@rivetkit/engine-cli-linux-x64-musl/rivet-engine');
  const engine = startProgram(binary, ['--config', `${dir}/config.json`], { log: `${dir}/engine.log`, env: { HOME: dir }, cwd: dir });
  lab.defer(() => engine.stop());
  await answers('/actors?namespace=default&name=counter');

  const host = startNode(lab, [app], { env: { HOME: dir, RIVET_ENDPOINT: `http://127.0.0.1:${port}`, RIVET_TOKEN: token }, cwd: dir });
  await answers('/gateway/counter/health?rvt-namespace=default&rvt-method=getOrCreate&rvt-key=first');
  return { port, host, pid: engine.pid };
}
