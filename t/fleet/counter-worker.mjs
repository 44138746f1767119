// A worker on the library that answers as the Python example does. Its argument is options, as JSON.

import { setTimeout as sleep } from 'node:timers/promises';
import { startWorker } from '../../ngx_rivet_module/worker/lib/index.js';

function start(actor) {
  let count = Number(actor.data.toString());
  return {
    async request(request, response) {
      const reached = request.method === 'POST' ? ++count : count;
      if (request.method === 'POST') await actor.save({ data: Buffer.from(String(reached)) });
      if (request.url.endsWith('/slow')) {
        console.log('slow began');
        await sleep(3000);
      }
      response.end(JSON.stringify({ count: reached, worker: worker.id, generation: actor.generation }));
    },
  };
}

const worker = await startWorker({ listen: { host: '127.0.0.1', port: 0 }, start, ...JSON.parse(process.argv[2]) });
process.on('SIGTERM', () => worker.drain());
