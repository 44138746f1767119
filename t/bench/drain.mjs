// A worker of each kind that is told to stop while it holds many idle actors.

import http from 'node:http';
import { counterPath, kinds } from '../fleet/pool.mjs';
import { untilReady } from '../lib/api.mjs';
import { inParallel, range, until } from '../lib/index.mjs';
import { ok, stateSite } from '../state/site.mjs';
import { scaled } from './measure.mjs';
import { figure } from './report.mjs';

export async function drain(lab) {
  const agent = new http.Agent({ keepAlive: true });
  lab.defer(() => agent.destroy());
  const proxy = await lab.proxy();
  const gateway = await lab.gateway({ ...stateSite(), via: proxy, processes: 1 });
  await untilReady(gateway);

  for (const [index, [kind, start]] of Object.entries(kinds).entries()) {
    const worker = await start(lab, gateway, {}, 30000);
    await inParallel(range(scaled(10000)), 32, async (i) => ok(await gateway.get(counterPath(`${index}.${i}`), { agent })));

    const distance = proxy.rule({}, { delay: 25 });
    proxy.reset();
    const signalled = performance.now();
    worker.kill('SIGTERM');
    await until(async () => (await lab.bucket.json(`workers/${worker.id}`)).state === 'dead', { every: 20, timeout: 120000 });
    figure(`${kind}: until every actor is free`, (performance.now() - signalled) / 1000, 's');
    figure(`${kind}: writes to the store meanwhile`, proxy.count({ method: 'PUT' }), '');
    figure(`${kind}: store requests about actors`, proxy.count({ key: /^(actors|state)\// }), '');
    await worker.exited;
    figure(`${kind}: until it has exited`, (performance.now() - signalled) / 1000, 's', { under: 10 });
    distance.release();
  }
}
