// A plain Node.js worker on the library: counters that can count later.

import { setTimeout as sleep } from 'node:timers/promises';
import { ActorError, startWorker } from '../../ngx_rivet_module/worker/lib/index.js';

const [leaseMs, ...api] = process.argv.slice(2);

function start(actor) {
  if (actor.name === 'unwanted') throw new ActorError(403, 'app.unwanted', 'Not here.');
  const note = (what) => console.log(`note ${actor.key[0]} ${what}`);
  let count = Number(actor.data.toString());
  const add = async (changes) => {
    const reached = ++count;
    await actor.save({ data: Buffer.from(String(reached)), ...changes });
    return reached;
  };

  const actions = {
    add,
    worker: () => worker.id,
    slow: (ms) => (note('began'), sleep(ms, 'done')),
    after: (ms) => actor.save({ alarm: Date.now() + ms }),
    release: () => void actor.release(),
    destroy: () => void actor.destroy(),
    crash() { throw new Error('a secret cause'); },
  };

  return {
    async request(request, response) {
      const { args } = JSON.parse(Buffer.concat(await request.toArray()));
      response.end(JSON.stringify({ output: await actions[request.url.split('/')[2]](...args) }));
    },
    socket(socket) {
      socket.on('message', (data) => (note(`heard ${data}`), socket.send(String(data))));
    },
    alarm: async () => note(`counted ${await add({ alarm: null })}`),
    stop: (reason) => note(`stopped: ${reason}`),
  };
}

const worker = await startWorker({ api, token: process.env.RIVET_API_TOKEN, listen: { host: '127.0.0.1', port: 0 }, leaseMs: Number(leaseMs), start });
process.on('SIGTERM', () => worker.drain());
