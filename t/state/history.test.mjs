// Saves and alarms on a bad day, judged by their history.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { untilReady } from '../lib/api.mjs';
import { createLab, random, range, signal, sleep, until } from '../lib/index.mjs';
import { checkHistory, withoutFence, withReadBack } from './history.mjs';
import { entryKey, moveTo, ok, stateSite, unframe } from './site.mjs';
import { ListWorker } from './worker.mjs';

class Cluster {
  history = { saves: [], takeovers: [] };
  workers = [];
  actors = range(4).map((i) => `a${i}`);
  #items = 0;

  static async start(t, seed, module) {
    const lab = await createLab(t);
    const cluster = Object.assign(new Cluster(), { lab, rng: random(seed), proxy: await lab.proxy() });
    cluster.gateways = await Promise.all(range(3).map((i) => lab.gateway({
      ...stateSite(), via: cluster.proxy, node: `g${i}`, processes: 1, module,
    })));
    await Promise.all(cluster.gateways.map(untilReady));
    await Promise.all([cluster.addWorker(), cluster.addWorker()]);
    await Promise.all(cluster.actors.map((actor) => lab.actor(actor, null, { pool: 'default', create_id: actor })));
    return cluster;
  }

  get alive() {
    return this.workers.filter((worker) => !worker.dead && !worker.expired);
  }

  async addWorker() {
    const gateways = [...this.gateways];
    gateways.push(...gateways.splice(0, this.rng.int(3)));
    const id = `w${this.#items++}`;
    this.workers.push(await ListWorker.start(this.lab, id, { gateways, history: this.history, lease: 2500 }));
  }

  /** What a client's request would do: has a gateway place the actor, and gives its worker an item. */
  async call(actor) {
    const { json } = await this.rng.pick(this.gateways).get(`/gateway/${actor}/`, { timeout: 1000 }).catch(() => ({}));
    const worker = this.workers.find(({ id }) => id === json?.worker);
    const alarm = this.rng.chance(0.2) ? Date.now() + this.rng.int(500) : null;
    const appended = worker?.append(actor, Number(json.generation), `item ${this.#items++}`, alarm);
    await Promise.race([appended, sleep(300)]);
    await sleep(this.rng.int(40));
  }

  untilSaves(n) {
    const count = () => this.history.saves.filter(({ status }) => status === 200).length;
    const goal = count() + n;
    return until(() => count() >= goal, { timeout: 40000, what: `${n} more saves` });
  }

  /** A worker that hosts something. */
  victim() {
    return until(() => this.rng.pick(this.alive.filter(({ actors }) => actors.length > 0)));
  }

  async killWorker() {
    await (await this.victim()).kill();
    await this.addWorker();
  }

  /** The worker wakes up after its actors have moved, and saves them all the same. */
  async freezeWorker() {
    const worker = await this.victim();
    worker.freeze();
    await this.addWorker();
    await until(async () => (await this.lab.bucket.json(`workers/${worker.id}`)).state === 'dead', { every: 100, timeout: 40000 });
    await this.untilSaves(20);
    const late = worker.actors.map((actor) => worker.append(actor, 0, `item ${this.#items++}`));
    worker.thaw();
    await Promise.all(late);
  }

  /** An actor is taken from a worker that is running it, and goes on saving it. */
  async moveActor() {
    const [worker, actor] = await until(() => this.alive.flatMap((owner) => owner.actors.map((id) => [owner, id]))
      .find(([owner, id]) => this.history.takeovers.findLast((view) => view.actor === id).worker === owner.id));
    const since = this.history.takeovers.length;
    await until(async () => {
      if (this.alive.length < 2) await this.addWorker();
      const heir = this.alive.find((other) => other !== worker);
      await this.rng.pick(this.gateways).put(`/_rivet/actors/${actor}?force`, { worker_id: heir.id });
      return this.history.takeovers.slice(since).some((view) => view.actor === actor && view.worker !== worker.id);
    }, { every: 200, timeout: 40000 });
    await worker.append(actor, 0, `item ${this.#items++}`);
  }

  async loseReplies() {
    await this.proxy.rule({ method: 'PUT', key: /^state\/heads\//, times: 8 }, { loseReply: true }).reached(8);
    await this.untilSaves(5);
  }

  async killGateway() {
    const gateway = this.rng.pick(this.gateways);
    await gateway.stop('SIGKILL');
    await this.untilSaves(5);
    await gateway.start();
  }

  async freezeGateway() {
    const [pid] = this.rng.pick(this.gateways).pids;
    signal(pid, 'SIGSTOP');
    await this.untilSaves(15).finally(() => signal(pid, 'SIGCONT'));
  }

  /** A write reaches the store again, long after it was answered. */
  replayWrites(share) {
    const late = [];
    const rule = this.proxy.rule({ method: ['PUT', 'DELETE'], key: /^(state|alarms)\//, when: () => this.rng.chance(share) }, (seen, forward) => {
      late.push(sleep(this.rng.int(1500)).then(() => forward()).catch(() => {}));
      return forward();
    });
    return () => {
      rule.release();
      return Promise.all(late);
    };
  }

  /** Has unused parts removed now, while saves go on. */
  async clean() {
    const time = Date.now();
    await Promise.all(this.actors.map((actor) => this.lab.bucket.put(entryKey(time, 0, actor), '')));
    await this.lab.publish('alarm.set', { alarm: time });
  }

  async run(strikes) {
    let running = true;
    const chaos = this.proxy.chaos({ seed: this.rng.int(1e6), rate: 0.1, maxDelay: 100 });
    const endReplays = this.replayWrites(0.05);
    const callers = this.actors.map(async (actor) => {
      while (running) await this.call(actor);
    });
    try {
      for (const strike of strikes) {
        if (this.alive.length === 0) await this.addWorker();
        await this.untilSaves(10);
        await Promise.all([this[strike](), this.clean()]);
      }
    } finally {
      running = false;
      await Promise.all([...callers, endReplays()]);
      chaos.release();
    }
    return chaos.hits.length;
  }

  /** With no caller left, lets the alarms ring. Then reads every list as a last owner. */
  async finish() {
    await this.addWorker();
    const head = async (actor) => unframe((await this.lab.bucket.get(`state/heads/${actor}`)).body);
    const silent = async () => (await Promise.all(this.actors.map(head))).every(({ alarm }) => alarm === null);
    await until(silent, { every: 100, timeout: 40000 });
    await Promise.all(this.workers.map((worker) => worker.kill()));
    const [gateway] = this.gateways;
    await this.lab.worker('last');
    for (const actor of this.actors) {
      const sent = performance.now();
      const { parts, data } = await moveTo(gateway, actor, 'last');
      const chunks = await Promise.all(parts.map(async (part) => ok(await gateway.get(`/_rivet/state/${actor}/${part}`)).json));
      this.history.takeovers.push({ actor, generation: Infinity, sent, answered: performance.now(), items: [...chunks.flat(), ...JSON.parse(data)] });
    }
    return checkHistory(this.history);
  }
}

const strikes = ['moveActor', 'loseReplies', 'killWorker', 'killGateway', 'freezeWorker', 'freezeGateway'];

describe('kills, freezes and store faults', { concurrency: 2 }, () => {
  test('lose no acknowledged save, let no old owner write, and silence no alarm', async (t) => {
    const cluster = await Cluster.start(t, 14);
    const injected = await cluster.run([...strikes, ...range(3).map(() => cluster.rng.pick(strikes))]);
    assert.deepEqual(await cluster.finish(), []);

    const count = (wanted) => cluster.history.saves.filter(wanted).length;
    const counts = {
      saved: count(({ status }) => status === 200),
      fenced: count(({ status }) => status === 409),
      alarms: count(({ item }) => item.startsWith('rang')),
      removed: cluster.proxy.count({ method: 'DELETE', key: /^state\/parts\// }),
      injected,
    };
    t.diagnostic(JSON.stringify(counts));
    assert.ok(Object.values(counts).every((n) => n > 0));
  });

  for (const [variant, build, fault] of [
    ['without the fence', withoutFence, /^old owner: /m],
    ['that takes an unsure write for done', () => withReadBack('found'), /^(lost|old owner): /m],
    ['that takes an unsure write for lost', () => withReadBack('0'), /^stale: /m],
  ]) {
    test(`show the fault of a build ${variant}`, async (t) => {
      const cluster = await Cluster.start(t, 14, await build());
      await cluster.run(strikes.slice(0, 2));
      assert.match(checkHistory(cluster.history).join('\n'), fault);
    });
  }
});

test('the checker finds an alarm that never rang', () => {
  const saves = [{ actor: 'a', generation: 1, item: 'x', alarm: 7, sent: 1, answered: 2, status: 200 }];
  const check = (...items) => checkHistory({ saves, takeovers: [{ actor: 'a', generation: 2, sent: 3, answered: 4, items }] });
  assert.deepEqual([check('x', 'rang 7 on w1'), check('x')], [[], ['silent: alarm 7 of a']]);
});
