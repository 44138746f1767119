// A worker of each kind that is told to stop while it holds many idle actors.

import http from 'node:http';
import { counterPath, kinds } from '../fleet/pool.mjs';
import { untilReady } from '../lib/api.mjs';
import { inParallel, range, until } from '../lib/index.mjs';
import { ok, stateSite } from '../state/site.mjs';
import { atTenfold, scaled } from './measure.mjs';
import { figure, growth } from './report.mjs';

export async function drain(lab) {
  const agent = new http.Agent({ keepAlive: true });
  lab.defer(() => agent.destroy());
  const proxy = await lab.proxy();
  const gateway = await lab.gateway({ ...stateSite(), via: proxy, processes: 1 });
  await untilReady(gateway);

  let made = 0;

  /** Returns the milliseconds for each actor until the worker has exited. */
  async function stopWorker(kind, actors) {
    const worker = await kinds[kind](lab, gateway, {}, 30000);
    await inParallel(range(actors), 32, async () => ok(await gateway.get(counterPath(made++), { agent })));

    const distance = proxy.rule({}, { delay: 25 });
    proxy.reset();
    const [label, signalled] = [`${kind}, ${actors}`, performance.now()];
    worker.kill('SIGTERM');
    await until(async () => (await lab.bucket.json(`workers/${worker.id}`)).state === 'dead', { every: 20, timeout: 120000 });
    figure(`${label}: until every actor is free`, (performance.now() - signalled) / 1000, 's');
    figure(`${label}: writes to the store meanwhile`, proxy.count({ method: 'PUT' }), '');
    figure(`${label}: store requests about actors`, proxy.count({ key: /^(actors|state)\// }), '');
    await worker.exited;
    const took = performance.now() - signalled;
    figure(`${label}: until it has exited`, took / 1000, 's', { under: 10 });
    distance.release();
    return took / actors;
  }

  for (const kind of Object.keys(kinds)) {
    growth(`${kind}, per actor`, await atTenfold(scaled(1000), (actors) => stopWorker(kind, actors)), 'ms');
  }
}
