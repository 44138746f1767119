// Several gateways and example workers under load, judged by their history.

import assert from 'node:assert/strict';
import http from 'node:http';
import { describe, test } from 'node:test';
import { apiSite } from '../lib/api.mjs';
import { exampleWorker } from './example-worker.mjs';
import { checkHistory } from './history.mjs';
import { actorSite, createLab, deferred, mutant, random, range, sleep, until } from '../lib/index.mjs';

class Cluster {
  calls = [];
  workers = [];
  #agent = new http.Agent({ keepAlive: true });

  static async start(t, { gateways = 3, workers = 4, actors = 12, lease, module, faults = true }) {
    const lab = await createLab(t);
    const cluster = Object.assign(new Cluster(), { lab, lease, proxy: faults ? await lab.proxy() : undefined });
    const site = actorSite();
    lab.defer(() => cluster.#agent.destroy());
    cluster.gateways = await Promise.all(range(gateways).map(() => lab.gateway({
      ...site, server: site.server + apiSite(), via: cluster.proxy, module,
    })));
    cluster.actors = range(actors).map((i) => `a${i}`);
    await Promise.all(cluster.actors.map((actor) => lab.actor(actor, null, { pool: 'default' })));
    await Promise.all(range(workers).map(() => cluster.addWorker()));
    await cluster.untilKnown(cluster.workers, 'ready');
    return cluster;
  }

  async addWorker() {
    const worker = await exampleWorker(this.lab, this.gateways, { lease: this.lease });
    this.workers.push(worker);
    return worker;
  }

  untilKnown(workers, state) {
    return until(async () => {
      const views = await Promise.all(this.gateways.map((gateway) => gateway.get('/_rivet/status')));
      return views.every(({ json }) => workers.every(({ id }) => json.workers.some((w) => w.id === id && w.state === state)));
    }, { every: 50, what: `workers to be ${state}` });
  }

  async increment(gateway, actor) {
    const call = { actor, url: `/request/${this.calls.length}`, sent: performance.now() };
    this.calls.push(call);
    try {
      const res = await gateway.post(`/gateway/${actor}${call.url}`, '', { agent: this.#agent });
      Object.assign(call, { status: res.status }, res.json);
    } catch (error) {
      call.status = error.message;
    }
    return Object.assign(call, { answered: performance.now() });
  }

  /** Runs `scenario` while each actor has one caller at each gateway. */
  async underLoad(scenario) {
    const rng = random(5);
    let running = true;
    const callers = this.gateways.flatMap((gateway) => this.actors.map(async (actor) => {
      while (running) {
        await this.increment(gateway, actor);
        await sleep(rng.int(400));
      }
    }));
    try {
      await this.untilAllAnswer();
      await scenario();
      await this.untilAllAnswer();
    } finally {
      running = false;
      await Promise.all(callers);
    }
  }

  /**
   * Asks every gateway for every actor until it answers, and returns how long the slowest took.
   * With `frozen` it asks again without waiting, as a request on a frozen worker is stuck.
   */
  async untilAllAnswer({ frozen } = {}) {
    const start = performance.now();
    const times = await Promise.all(this.gateways.flatMap((gateway) => this.actors.map(async (actor) => {
      const probes = [];
      const served = deferred();
      let call;
      while (!call) {
        assert.ok(performance.now() - start < 40000, `${actor} is out of reach: ${this.summary}`);
        probes.push(this.increment(gateway, actor).then((probe) => probe.status === 200 && served.resolve(probe)));
        const patience = frozen && probes.length < 20 ? undefined : probes.at(-1);
        call = await Promise.race([served.promise, Promise.all([sleep(250), patience]).then(() => undefined)]);
      }
      await Promise.all(probes);
      return call.answered;
    })));
    return Math.round(Math.max(...times) - start);
  }

  /** The worker that now answers for the most actors. */
  get busiest() {
    const owners = this.actors.map((actor) => this.calls.findLast((call) => call.actor === actor && call.worker).worker);
    const load = (worker) => owners.filter((id) => id.startsWith(`${worker.name}-`)).length;
    return this.workers.toSorted((a, b) => load(b) - load(a))[0];
  }

  check() {
    const claims = this.proxy?.find({ method: 'PUT', key: /^actors\// }).filter((put) => put.storeStatus === 200)
      .map(({ key, body }) => ({ actor: key.split('/')[1], ...JSON.parse(body) }))
      .map(({ actor, generation, worker_id: worker }) => ({ actor, generation, worker }));
    this.workers.forEach((worker) => assert.doesNotMatch(worker.log, /Traceback/));
    return checkHistory({ calls: this.calls, runs: this.workers.flatMap((worker) => worker.runs), claims });
  }

  get summary() {
    const count = (status) => this.calls.filter((call) => call.status === status).length;
    const statuses = [...new Set(this.calls.map((call) => call.status))].map((status) => `${count(status)} x ${status}`);
    return `${statuses.join(', ')}; highest generation ${Math.max(...this.calls.map((call) => call.generation ?? 0))}`;
  }
}

/** One gateway's claim reaches the store only after another's, for another worker, has served. */
async function lateClaim(t, module) {
  const cluster = await Cluster.start(t, { gateways: 2, workers: 2, actors: 1, module });
  const [first, second] = cluster.gateways;
  const hold = cluster.proxy.rule({ method: 'PUT', key: 'actors/a0', times: 1 }, { hold: 'request' });
  const late = cluster.increment(first, 'a0');
  const { worker_id: id } = JSON.parse((await hold.reached()).body);
  assert.equal((await second.put(`/_rivet/workers/${id}`, { state: 'draining' })).status, 200);
  assert.equal((await cluster.increment(second, 'a0')).status, 200);
  hold.release();
  await late;
  await until(() => hold.hits[0].storeStatus);
  return cluster.check();
}

// Alone, as it is timed.
test('killed workers, frozen workers and store faults break no guarantee', async (t) => {
  const lease = 2000;
  const cluster = await Cluster.start(t, { lease });

  async function strike(signal) {
    const victim = cluster.busiest;
    const { id } = victim;
    victim.kill(signal);
    const outage = await cluster.untilAllAnswer({ frozen: signal === 'SIGSTOP' });
    t.diagnostic(`${signal}: every actor answered at every gateway after ${outage} ms`);
    if (signal === 'SIGSTOP') {
      victim.kill('SIGCONT');
      await until(() => victim.id !== id, { what: 'the woken worker to start afresh' });
    } else {
      await cluster.addWorker();
    }
    return outage;
  }

  await cluster.underLoad(async () => {
    for (const signal of ['SIGKILL', 'SIGSTOP']) {
      const outage = await strike(signal);
      assert.ok(outage <= lease + 3000, `actors were out of reach for ${outage} ms after ${signal}`);
    }
    const chaos = cluster.proxy.chaos({ seed: 7, rate: 0.1 });
    await strike('SIGSTOP');
    await strike('SIGKILL');
    chaos.release();
    t.diagnostic(`${chaos.hits.length} store faults`);
  });

  t.diagnostic(cluster.summary);
  assert.deepEqual(cluster.check(), []);
  // A worker that is struck between its header and its body leaves an aborted response.
  assert.deepEqual(cluster.calls.filter((call) => ![200, 502, 503, 504, 'aborted'].includes(call.status)), []);
});

describe('example workers behind several gateways', { concurrency: 2 }, () => {
  test('a rolling restart of all workers fails no request and loses no count', async (t) => {
    const cluster = await Cluster.start(t, { faults: false });
    const old = [...cluster.workers];

    await cluster.underLoad(async () => {
      for (const worker of old) {
        worker.kill('SIGTERM');
        await Promise.all([cluster.addWorker(), cluster.untilKnown([worker], 'dead')]);
      }
      assert.deepEqual(await Promise.all(old.map((worker) => worker.exited)), old.map(() => [0, null]));
    });

    t.diagnostic(cluster.summary);
    assert.deepEqual(cluster.calls.filter((call) => call.status !== 200), []);
    assert.deepEqual(cluster.check(), []);
    for (const actor of cluster.actors) {
      const counts = cluster.calls.filter((call) => call.actor === actor).map((call) => call.count);
      assert.equal(Math.max(...counts), counts.length);
    }
  });

  test('a claim that reaches the store late takes nothing from the owner', async (t) => {
    assert.deepEqual(await lateClaim(t), []);
  });

  test('the checker fails on a build that claims without a condition', async (t) => {
    const module = await mutant('directory/edit.c', 'op->if_match = edit->etag;', '');
    assert.match((await lateClaim(t, module)).join('\n'), /generation 1 of a0 has two owners/);
  });
});

test('the checker finds each kind of fault in a made-up history', () => {
  const call = (n, more) => ({
    url: `/${n}`, actor: 'a', sent: 10 * n, answered: 10 * n + 5, status: 200, worker: 'w2', generation: 2, count: n, ...more,
  });
  const check = (second, runs = []) => checkHistory({ calls: [call(1), call(2, second)], runs });

  assert.deepEqual(check({}, [call(1), call(2)]), []);
  assert.deepEqual(check({ sent: 12, worker: 'w1', generation: 1, count: 0 }), []);
  assert.deepEqual(check({}, [call(2), call(2)]), ['/2 ran 2 times']);
  assert.deepEqual(check({ status: 503 }, [call(2)]), ['/2 ran, but was answered 503']);
  assert.deepEqual(check({ worker: 'w1' }), ['generation 2 of a has two owners: w2, w1']);
  assert.deepEqual(check({ worker: 'w1', generation: 1 }), ['/2 got generation 1 after 2 had answered']);
  assert.deepEqual(check({ count: 0 }), ['/2 got count 0 after 1 had answered']);
  assert.deepEqual(check({ count: 1 }), ['a counted to 1 2 times']);
});
