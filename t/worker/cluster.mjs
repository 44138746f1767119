// Gateways, and workers that run the npm package.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { bearer, clientSite, routed, token } from '../client/site.mjs';
import { root, startProgram, until } from '../lib/index.mjs';

process.env.RIVET_LOG_LEVEL = 'silent';
const { createClient } = await import('rivetkit/client');

export const command = path.join(root, 'ngx_rivet_module/worker/rivetkit/main.js');
export const app = path.join(root, 't/worker/app.mjs');
export const apiToken = 'for-w0rkers';
export const asWorker = { headers: { authorization: `Bearer ${apiToken}` } };

/** Gateway options for actors at /, and the API at /_rivet/. */
export function site(lines = '') {
  const options = clientSite(`
    ${routed('/', `rivet_create on; rivet_destroy on; client_max_body_size 0; ${lines}`)}
    ${routed('/unbuffered/', 'rivet_create on; client_max_body_size 0; proxy_request_buffering off;')}
    location /_rivet/ { rivet_api; rivet_tokens api-tokens; }`);
  options.files['api-tokens'] = `${apiToken} workers actors state alarms\nno-state workers actors\n`;
  return options;
}

/** A record, from the API. */
export const record = async (gateway, key) => (await gateway.get(`/_rivet/${key}`, asWorker)).json;

/** Calls an action once, which Rivet's client would repeat after some failures. */
export const act = (gateway, name, key, action, ...args) => gateway.post(
  `/gateway/${name}/action/${action}?rvt-method=getOrCreate&rvt-key=${key}`,
  { args },
  { headers: { ...bearer, 'x-rivet-encoding': 'json' } },
);

export function connectClient(lab, endpoint, options) {
  const client = createClient({ endpoint, token, ...options });
  // Not awaited: on Node 22 it never ends if a connection is just being made again.
  lab.defer(() => void client.dispose());
  return client;
}

/** Adds about `mb` megabytes to the database of an actor named "sql", in one transaction. */
export const fill = (handle, mb) => handle.run(
  'WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?) INSERT INTO items (label, body) SELECT hex(randomblob(8)), randomblob(10000) FROM n',
  100 * mb,
);

/** What the actor with this key has noted in any of the programs' logs. */
export const notes = (programs, key) => [programs].flat()
  .flatMap(({ log }) => log.split('\n').filter((line) => line.startsWith(`note ${key} `)).map((line) => line.slice(key.length + 6)));

export const untilNoted = (programs, key, what, times = 1) => until(
  () => notes(programs, key).filter((note) => note === what).length >= times,
  { timeout: 30000, every: 25, what: `${key} to note "${what}"` },
);

let started = 0;

/** Starts a Node.js program, whose output is in `log`. */
export function startNode(lab, args, { env, cwd } = {}) {
  const file = path.join(lab.dir, `node${++started}.log`);
  const child = startProgram(process.execPath, args, { log: file, env, cwd });
  lab.defer(() => child.stop());
  return {
    pid: child.pid,
    exited: child.exited,
    kill: (signal) => child.kill(signal),
    get log() { return fs.readFileSync(file, 'utf8'); },
    /** A worker takes a new ID when it finds itself dead. */
    get id() { return [...this.log.matchAll(/ready as (\S+),/g)].at(-1)?.[1]; },
    async untilLog(pattern) {
      await until(() => child.exitCode !== null || pattern.test(this.log), { timeout: 60000, every: 25, what: pattern }).catch(() => {});
      assert.match(this.log, pattern);
      return this;
    },
  };
}

/** Starts the command without waiting for it. */
export function launch(lab, gateways, { lease = 10000, args = [], env, run = [process.execPath, app], bin = command, cwd } = {}) {
  const all = [gateways].flat();
  return startNode(lab, [
    bin, ...all.map(({ url }) => `--api=${url}/_rivet`), `--gateway=${all[0].url}`, '--listen=127.0.0.1:0', `--lease-ms=${lease}`, ...args, '--', ...run,
  ], { cwd, env: { RIVET_API_TOKEN: apiToken, RIVET_CLIENT_TOKEN: token, ...env } });
}

export const launcher = (...args) => launch(...args).untilLog(/ready as/);
