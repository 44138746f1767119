// A real app's SQLite commits and schedules on a bad day, judged by their history.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { keyedId } from '../client/site.mjs';
import { createLab, random, range, signal, sleep, until } from '../lib/index.mjs';
import { checkHistory, withoutFence, withReadBack } from '../state/history.mjs';
import { act, asWorker, launcher, notes, site } from './cluster.mjs';

const patience = { timeout: 90000, every: 50 };

class Cluster {
  history = { saves: [], takeovers: [] };
  /** Actors that were given a schedule, and were never called again. */
  reminders = [];
  workers = [];
  actors = range(3).map((i) => `a${i}`);
  #gone = new Set();
  #serial = 0;

  static async start(t, module) {
    const lab = await createLab(t);
    const cluster = Object.assign(new Cluster(), { lab, rng: random(14), proxy: await lab.proxy() });
    cluster.gateways = await Promise.all(range(2).map((i) => lab.gateway({ ...site(), via: cluster.proxy, node: `g${i}`, processes: 1, module })));
    await Promise.all([cluster.addWorker(), cluster.addWorker()]);
    return cluster;
  }

  async addWorker() {
    this.workers.push(await launcher(this.lab, this.#serial++ % 2 ? this.gateways : this.gateways.toReversed(), { lease: 3000 }));
  }

  async #call(name, key, ...args) {
    const sent = performance.now();
    const res = await act(this.rng.pick(this.gateways), name, key, ...args).catch(() => undefined);
    const ok = res?.status === 200;
    const generation = ok ? Number(res.headers['x-rivet-actor-generation']) : Infinity;
    return { actor: key, sent, answered: performance.now(), status: res?.status, generation, output: ok ? res.json.output : undefined };
  }

  /** Most commits are small. Others fill parts, and some take several messages. */
  async insert(actor, size = this.rng.chance(0.02) ? 1500000 : this.rng.pick([10, 10, 3000, 30000])) {
    const item = `item ${this.#serial++}`;
    const call = await this.#call('sql', actor, 'run', 'INSERT INTO items (label, body) VALUES (?, randomblob(?))', item, size);
    this.history.saves.push({ ...call, item });
    return call;
  }

  query(actor, sql) {
    return until(() => this.#call('sql', actor, 'run', sql).then((call) => call.output && call), patience);
  }

  async view(actor) {
    const call = await this.query(actor, 'SELECT label FROM items');
    this.history.takeovers.push({ ...call, items: call.output.map(({ label }) => label) });
    return call;
  }

  async remind() {
    const key = `r${this.#serial++}`;
    if ((await this.#call('reminder', key, 'set', this.rng.int(2500))).status === 200) this.reminders.push(key);
  }

  async step(actor) {
    const draw = this.rng();
    if (draw < 0.1) await this.remind();
    else if (draw < 0.2) await this.view(actor);
    else if (draw < 0.25) await this.#call('sql', actor, 'sleep');
    else await this.insert(actor);
    await sleep(this.rng.int(100));
  }

  untilCommits(n) {
    const count = () => this.history.saves.filter(({ status }) => status === 200).length;
    const goal = count() + n;
    return until(() => count() >= goal, { ...patience, what: `${n} more commits` });
  }

  #ownerOf(actor) {
    return until(async () => {
      await this.query(actor, 'SELECT 1');
      const { worker_id: id } = await this.lab.bucket.json(`actors/${keyedId('sql', actor)}`);
      return this.workers.find((worker) => worker.id === id && !this.#gone.has(worker));
    }, patience);
  }

  async #replaceWorker(how) {
    const worker = await this.#ownerOf(this.rng.pick(this.actors));
    this.#gone.add(worker);
    worker.kill(how);
    await this.addWorker();
  }

  killWorker() { return this.#replaceWorker('SIGKILL'); }
  handOver() { return this.#replaceWorker('SIGTERM'); }

  async killApp() {
    const { output } = await until(() => this.#call('sql', this.rng.pick(this.actors), 'pid').then((call) => call.output && call), patience);
    signal(output, 'SIGKILL');
  }

  /** Its app runs on meanwhile. Both wake up to find the actors elsewhere. */
  async freezeWorker() {
    const actor = this.rng.pick(this.actors);
    const worker = await this.#ownerOf(actor);
    const { id } = worker;
    worker.kill('SIGSTOP');
    await until(async () => (await this.lab.bucket.json(`workers/${id}`)).state === 'dead', patience);
    await this.view(actor);
    worker.kill('SIGCONT');
  }

  async killGateway() {
    const gateway = this.rng.pick(this.gateways);
    await gateway.stop('SIGKILL');
    await this.untilCommits(5);
    await gateway.start();
  }

  async freezeGateway() {
    const [pid] = this.rng.pick(this.gateways).pids;
    signal(pid, 'SIGSTOP');
    await sleep(1500 + this.rng.int(1000));
    signal(pid, 'SIGCONT');
  }

  /** A commit reaches the store only after another worker has taken the actor by force. */
  async delayCommit() {
    const actor = `late${this.#serial++}`;
    const id = keyedId('sql', actor);
    this.actors.push(actor);
    await this.insert(actor, 10);
    const owner = await this.#ownerOf(actor);
    const { generation } = await this.view(actor);

    const label = `item ${this.#serial}`;
    const hold = this.proxy.rule({ method: 'PUT', key: new RegExp(id), when: ({ body }) => body.includes(label), times: 1 }, { hold: true });
    const late = this.insert(actor, 10);
    await Promise.race([late, hold.reached()]);
    await until(async () => {
      const heir = this.workers.find((worker) => worker !== owner && !this.#gone.has(worker));
      return (await this.gateways[0].put(`/_rivet/actors/${id}?force`, { worker_id: heir.id }, asWorker)).status === 200;
    }, patience);
    await until(async () => (await this.view(actor)).generation > generation, patience);
    hold.release();
    await late;
  }

  async run(strikes) {
    let running = true;
    const chaos = this.proxy.chaos({ seed: this.rng.int(1e6), rate: 0.08, maxDelay: 100 });
    const callers = this.actors.map(async (actor) => {
      while (running) await this.step(actor);
    });
    try {
      for (const strike of strikes) {
        await Promise.all([this.untilCommits(8), this.remind()]);
        await this[strike]();
      }
    } finally {
      running = false;
      await Promise.all(callers);
      chaos.release();
    }
    return chaos.hits.length;
  }

  /** Reads each database afresh from the store. */
  async faults() {
    const silent = () => this.reminders.filter((key) => !notes(this.workers, key).includes('rang'));
    await until(() => silent().length === 0, patience).catch(() => {});
    const faults = silent().map((key) => `silent: the alarm of ${key}`);

    for (const actor of this.actors) {
      const { generation } = await this.view(actor);
      await until(async () => (await this.gateways[0].put(`/_rivet/actors/${keyedId('sql', actor)}?force`, { worker_id: null }, asWorker)).status === 200, patience);
      await until(async () => (await this.view(actor)).generation > generation, patience);
      const { output } = await this.query(actor, 'PRAGMA integrity_check');
      if (output[0].integrity_check !== 'ok') faults.push(`damaged: ${actor}: ${JSON.stringify(output)}`);
    }
    return [...faults, ...checkHistory(this.history)];
  }
}

describe('kills, freezes and store faults, under a RivetKit app,', { concurrency: 2 }, () => {
  test('lose no acknowledged commit, let no old owner write, damage no database and silence no alarm', async (t) => {
    const cluster = await Cluster.start(t);
    const strikes = ['killWorker', 'killGateway', 'freezeWorker', 'freezeGateway', 'killApp', 'handOver', 'delayCommit']
      .map((strike) => [cluster.rng(), strike]).sort(([a], [b]) => a - b).map(([, strike]) => strike);
    const injected = await cluster.run(strikes);
    assert.deepEqual(await cluster.faults(), []);

    const counts = {
      commits: cluster.history.saves.filter(({ status }) => status === 200).length,
      unanswered: cluster.history.saves.filter(({ status }) => status !== 200).length,
      alarms: cluster.reminders.length,
      parts: cluster.proxy.count({ method: 'PUT', key: /^state\/parts\// }),
      injected,
    };
    t.diagnostic(JSON.stringify(counts));
    assert.ok(Object.values(counts).every((count) => count > 0));
  });

  for (const [lacking, build, fault] of [
    ['the fence', withoutFence, /^old owner: /m],
    ['the read-back', () => withReadBack('found'), /^lost: /m],
  ]) {
    test(`make a build without ${lacking} fail`, async (t) => {
      const cluster = await Cluster.start(t, await build());
      cluster.actors = [];
      await cluster.delayCommit();
      assert.match((await cluster.faults()).join('\n'), fault);
    });
  }
});
