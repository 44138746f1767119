// For tests of health and metrics.

import fs from 'node:fs';
import path from 'node:path';
import { metric } from '../lib/api.mjs';
import { range, until } from '../lib/index.mjs';
import { routedGateway } from '../routing/site.mjs';

/** Four processes, among which the kernel spreads connections. */
export const busyGateway = (lab, options) => routedGateway(lab, { processes: 4, listen: 'reuseport', ...options });

export const statusOf = async (gw, id) => (await gw.get('/api/status')).json.workers.find((worker) => worker.id === id);

export const untilHealth = (gw, id, health, options) => until(async () => (await statusOf(gw, id)).health === health, { what: `${id} to be ${health}`, ...options });

export const answering = (status) => (_seen, res) => res.writeHead(status).end();

/** Gives the worker this many actors, and returns their paths. */
export function actorsOn(lab, worker, count) {
  return Promise.all(range(count).map(async (i) => {
    await lab.actor(`${worker.id}-${i}`, worker);
    return `/gateway/${worker.id}-${i}/`;
  }));
}

/**
 * A gateway with these workers' records. They are in a directory store, which takes thousands quickly.
 * `actor(id, owner)` writes an actor's record, and returns its path.
 */
export async function largeFleet(lab, records, { http = '', ...options } = {}) {
  const dir = path.join(lab.dir, 'store');
  const write = (key, record) => fs.writeFileSync(path.join(dir, key), JSON.stringify(record));
  for (const folder of ['workers', 'actors']) fs.mkdirSync(path.join(dir, folder), { recursive: true });
  Object.entries(records).forEach(([id, record]) => write(`workers/${id}`, record));

  const gw = await busyGateway(lab, { store: false, http: `rivet_store file://${dir}; ${http}`, ...options });
  await until(async () => await metric(gw, 'rivet_workers') === Object.keys(records).length, { timeout: 60000, every: 200 });
  const actor = (id, owner) => {
    write(`actors/${id}`, { worker_id: owner });
    return `/gateway/${id}/`;
  };
  return { gw, actor };
}
