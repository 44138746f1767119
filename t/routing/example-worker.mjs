import fs from 'node:fs';
import path from 'node:path';
import { startProgram } from '../lib/processes.mjs';
import { freePort, provide, root, until } from '../lib/util.mjs';

let started = 0;

/** Starts docs/examples/worker.py, and resolves once it has registered. Gateways need apiSite(). */
export async function exampleWorker(lab, gateways, { name = `w${++started}`, lease = 10000, token, args = [] } = {}) {
  provide('aiohttp');
  const log = path.join(lab.dir, `${name}.log`);
  const port = await freePort();
  const child = startProgram(path.join(root, 'docs/examples/worker.py'), [
    ...[gateways].flat().map((gateway) => `--api=${gateway.url}/_rivet/`),
    `--port=${port}`, `--name=${name}`, `--lease-ms=${lease}`, ...args,
  ], { log, env: { RIVET_TOKEN: token } });
  lab.defer(() => child.stop());

  const lines = (word) => fs.readFileSync(log, 'utf8').split('\n').slice(0, -1)
    .map((line) => line.split(' ')).filter(([first]) => first === word);
  const worker = {
    name,
    port,
    exited: child.exited,
    kill: (signal) => child.kill(signal),
    get log() { return fs.readFileSync(log, 'utf8'); },
    /** It takes a new ID when it finds itself dead. */
    get id() { return lines('ready').at(-1)?.[1]; },
    /** Every HTTP request that it has carried out. */
    get runs() {
      return lines('ran').map(([, id, actor, generation, url]) => ({ worker: id, actor, generation: Number(generation), url }));
    },
  };
  await until(() => {
    if (!worker.id) throw new Error(worker.log);
    return true;
  }, { timeout: 30000, what: `worker ${name} to register` });
  return worker;
}
