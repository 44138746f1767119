// Gateways, and workers of either kind that host counters.

import assert from 'node:assert/strict';
import { untilReady } from '../lib/api.mjs';
import { createLab, inParallel, range, until } from '../lib/index.mjs';
import { exampleWorker } from '../routing/example-worker.mjs';
import { directorySite, ok } from '../state/site.mjs';
import { startNode } from '../worker/cluster.mjs';

const LEASE = 6000;

/** Each starts a worker with `stated` in its record, and resolves once it has registered. */
export const kinds = {
  'the library': (lab, gateway, stated, lease = LEASE) => startNode(lab, [
    new URL('counter-worker.mjs', import.meta.url).pathname,
    JSON.stringify({ api: [`${gateway.url}/_rivet/`], leaseMs: lease, ...stated }),
  ]).untilLog(/ready as/),

  'the example': (lab, gateway, stated = {}, lease = LEASE) => exampleWorker(lab, gateway, {
    lease, args: Object.entries(stated).map(([name, value]) => `--${name}=${value}`),
  }),
};

export const counterPath = (key, rest = '') => `/gateway/counter/request/${rest}?rvt-method=getOrCreate&rvt-key=${key}`;

/** How many of the answers each worker gave. */
export const spread = (answers, workers) => workers.map(({ id }) => answers.filter(({ worker }) => worker === id).length);

/** Two gateways of two processes on one directory, whose workers are of one kind. */
export async function createPool(t, kind) {
  const lab = await createLab(t);
  const gateways = await Promise.all(['a', 'b'].map((node) => lab.gateway({ ...directorySite(`${lab.dir}/store`), node })));
  await Promise.all(gateways.map(untilReady));
  const [gw] = gateways;
  const record = async (key) => ok(await gw.get(`/_rivet/${key}`)).json;
  const untilKnown = (worker, state) => Promise.all(gateways.map((gateway) => until(
    async () => (await gateway.get('/_rivet/status')).json.workers.some((known) => known.id === worker.id && known.state === state),
    { every: 50, timeout: 30000, what: `${worker.id} to be ${state}` },
  )));
  let started = 0;

  return {
    lab, gw, gateways, record, untilKnown,

    async start(stated) {
      const worker = await kinds[kind](lab, gateways[started++ % 2], stated);
      await untilKnown(worker, 'ready');
      return worker;
    },

    /** Reads counters 0 to n - 1, through the gateways in turn. */
    read: (n) => inParallel(range(n), 8, async (i) => ok(await gateways[i % 2].get(counterPath(i))).json),

    untilReported: (workers, total) => until(async () => {
      const records = await Promise.all(workers.map(({ id }) => record(`workers/${id}`)));
      return records.reduce((sum, { actors }) => sum + actors, 0) === total;
    }, { every: 100, what: `workers to report ${total} actors` }),

    /** Adds to n counters, round after round, until the test ends. Every answer must be the next count. */
    load(n) {
      const owners = range(n).map(() => []);
      let [rounds, going, failure] = [0, true];
      const done = (async () => {
        for (; going; rounds++) {
          await inParallel(range(n), 8, async (i) => {
            const { count, worker } = ok(await gateways[(i + rounds) % 2].post(counterPath(i))).json;
            assert.equal(count, rounds + 1);
            if (owners[i].at(-1) !== worker) owners[i].push(worker);
          });
        }
      })().catch((error) => { failure = error; });
      const stop = async () => {
        going = false;
        await done;
        assert.ifError(failure);
      };
      lab.defer(stop);
      return {
        owners,
        stop,
        spread: (workers) => spread(owners.map((list) => ({ worker: list.at(-1) })), workers),
        /** Until each counter has been asked anew, through both gateways. */
        async settle() {
          const goal = rounds + 3;
          await until(() => failure || rounds >= goal, { timeout: 60000 });
          assert.ifError(failure);
        },
      };
    },
  };
}
