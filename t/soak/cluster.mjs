// The soak's servers and its traffic, each loop with its own checks.

import assert from 'node:assert/strict';
import http from 'node:http';
import { build, freePort, inParallel, random, range, sleep, until, wholeSite } from '../lib/index.mjs';

const rng = random(1);
const patience = { timeout: 60000, every: 50 };

export class Cluster {
  running = true;
  /** Faults that may fail a request: how many there have been, and whether one is on. */
  faults = 0;
  faulty = false;
  counts = {};

  /** Half of the actors are on workers that refuse for others; the rest rely on broadcasts. */
  actors = range(200).map((i) => ({ id: `a${i}`, guarded: i % 2 === 0, owner: `w${i % 4}`, settled: 0 }));
  pages = range(50).map((i) => ({ path: `/pages/${i}`, version: 0, settled: 0 }));
  acknowledged = new Set();
  #lastRun = new Map();

  async start(lab) {
    this.lab = lab;
    this.proxy = await lab.proxy();
    this.workers = await Promise.all(range(4).map((i) => this.#startWorker(`w${i}`)));
    this.spare = await lab.worker('spare', { record: { pool: 'spare' } });
    this.nowhere = `127.0.0.1:${await freePort()}`;
    this.origin = await lab.worker('origin', {
      record: false,
      handler: ({ url }, res) => {
        res.setHeader('cache-tag', `tag${url}`);
        return { url, version: this.pages.find((page) => page.path === url).version };
      },
    });
    await Promise.all(this.actors.map(({ id, owner }) => lab.actor(id, owner)));
    const options = {
      ...wholeSite(this.origin, { http: 'rivet_broadcast retain=60s; rivet_lookups unknown=100;' }),
      via: this.proxy,
      processes: 3,
      connections: 512,
      logLevel: 'warn',
      main: 'env LD_PRELOAD; worker_shutdown_timeout 10s;',
      env: { LD_PRELOAD: `${build}/die_locked.so` },
    };
    // New processes hide a leak, so one gateway keeps its own to the end.
    this.gateways = [this.steady, this.rough] = [await lab.gateway(options), await lab.gateway(options)];
    await this.#everywhere(async (gateway) => (await gateway.get('/api/ready')).status === 200);
    this.gapsAtStart = (await this.steady.get('/api/status')).json.gaps;
    return this;
  }

  #startWorker(id) {
    return this.lab.worker(id, {
      refuse: (seen) => {
        const actor = this.actors[seen.actor.slice(1)];
        return actor?.guarded && actor.owner !== id;
      },
      handler: (seen) => {
        const { caller, n } = JSON.parse(seen.body);
        if (this.#lastRun.get(caller) === n) this.count('RAN TWICE');
        this.#lastRun.set(caller, n);
        return { worker: id, named: seen.headers['x-rivet-worker'], actor: seen.actor, generation: seen.generation };
      },
    });
  }

  count(what) {
    this.counts[what] = (this.counts[what] ?? 0) + 1;
  }

  forget() {
    [...this.workers, this.spare, this.origin, this.proxy].forEach((server) => { server.requests = []; });
  }

  /** Returns the response, or nothing if it failed while a fault was on. */
  async #attempt(send, status = 200) {
    const [faults, faulty] = [this.faults, this.faulty];
    const res = await send().catch((error) => ({ status: 599, text: error.message }));
    if (res.status === status) return res;
    assert.ok(res.status >= 500 && (faulty || faults !== this.faults), `with no fault on: ${res.status} ${res.text}`);
    this.count('requests failed by a fault');
    await sleep(20);
    return undefined;
  }

  async #insist(send) {
    while (!await this.#attempt(() => send(rng.pick(this.gateways))));
  }

  #everywhere(condition) {
    return Promise.all(this.gateways.map((gateway) => until(() => condition(gateway), patience)));
  }

  #calls = 0;

  #call(gateway, actor, caller) {
    return gateway.post(`/gateway/${actor.id}/work`, { caller, n: ++this.#calls });
  }

  async callActor(caller) {
    const actor = rng.pick(this.actors);
    const { settled } = actor;
    const res = await this.#attempt(() => this.#call(rng.pick(this.gateways), actor, caller));
    if (!res) return;
    assert.equal(res.json.actor, actor.id);
    assert.equal(res.json.named, res.json.worker);
    assert.ok(res.json.generation >= settled, `${actor.id} went back to ${res.json.worker}`);
    this.count('actor calls');
  }

  async callUnknownActor() {
    await this.#attempt(() => rng.pick(this.gateways).get(`/gateway/unknown${rng.int(1e9)}/`), 404);
    await sleep(50);
  }

  /** From an address of its own, which the other callers must not suffer for. */
  async flood() {
    const agent = new http.Agent({ keepAlive: true, localAddress: '127.0.0.2' });
    await inParallel(range(1500), 30, async () => {
      const res = await this.rough.get(`/gateway/unknown${rng.int(1e9)}/`, { agent });
      assert.ok([404, 503].includes(res.status), res.text);
      this.count(`unknown IDs answered ${res.status}`);
    }).finally(() => agent.destroy());
  }

  /** Has more requests wait for a dead worker than may, and then retires it. Nobody else may notice. */
  async crowd() {
    const id = `crowded${this.counts.crowds ?? 0}`;
    await this.lab.bucket.put(`workers/${id}`, { address: this.nowhere, state: 'draining', pool: 'spare' });
    await Promise.all(range(20).map((i) => this.lab.actor(`${id}-${i}`, id)));
    const answers = [];
    const refused = () => answers.some((res) => res.status === 503);
    const calls = [];
    for (let i = 0; i < 1000 && !refused(); i++) {
      calls.push(this.rough.get(`/gateway/${id}-${i % 20}/`, { localAddress: '127.0.0.3' }).then((res) => answers.push(res)));
      await sleep(1);
    }
    await until(refused, { ...patience, what: 'a request to find no room' });
    await this.#insist((gateway) => gateway.delete(`/api/workers/${id}`));
    await Promise.all(calls);
    assert.deepEqual(new Set(answers.map((res) => res.json.worker ?? res.status)), new Set([503, 'spare']));
    this.count('crowds');
  }

  async purgeEverything() {
    await this.#insist((gateway) => gateway.post('/api/publish/cache.purge', { all: true }));
    this.count('purges of everything');
  }

  async useSocket() {
    const socket = await rng.pick(this.gateways).websocket(`/gateway/${rng.pick(this.actors).id}/`).catch(() => undefined);
    await sleep(50);
    socket?.send('hello');
    socket?.close();
    await socket?.closed;
  }

  async moveActor() {
    const actor = rng.pick(this.actors);
    actor.owner = rng.pick(this.workers.filter(({ id }) => id !== actor.owner)).id;
    if (actor.guarded) {
      await this.lab.bucket.update(`actors/${actor.id}`, (old) => ({ worker_id: actor.owner, generation: (old.generation ?? 0) + 1 }));
    } else {
      await this.#insist((gateway) => gateway.put(`/api/actors/${actor.id}`, { worker_id: actor.owner }));
    }
    await this.#everywhere(async (gateway) => (await this.#call(gateway, actor, gateway.port)).json.worker === actor.owner);
    actor.settled = (await this.lab.bucket.json(`actors/${actor.id}`)).generation;
    this.count('moves');
    await sleep(100);
  }

  async readPage() {
    const page = rng.pick(this.pages);
    const { settled } = page;
    const res = await this.#attempt(() => rng.pick(this.gateways).get(page.path));
    if (!res) return;
    assert.equal(res.json.url, page.path);
    assert.ok(res.json.version >= settled, `a purged ${page.path} came back`);
    this.count('page reads');
  }

  async purgePage() {
    const page = rng.pick(this.pages);
    const data = rng.pick([{ urls: [page.path] }, { prefixes: [page.path] }, { tags: [`tag${page.path}`] }]);
    page.version++;
    await this.#insist((gateway) => gateway.post('/api/publish/cache.purge', data));
    // A blind gateway has the new version too, whether or not it has the event.
    await this.#everywhere(async (gateway) => !(await gateway.get('/api/status')).json.blind
      && (await gateway.get(page.path)).json.version === page.version);
    page.settled = page.version;
    this.count('purges');
    await sleep(100);
  }

  #published = 0;

  async publish() {
    const n = ++this.#published;
    if (await this.#attempt(() => this.rough.post('/api/publish/soak.event', n))) {
      this.acknowledged.add(n);
      this.count('events acknowledged');
    }
  }

  /** Listens for a while, and checks that no acknowledged event was left out or repeated between gaps. */
  async subscribe(gateway) {
    const stream = await gateway.events('/api/subscribe/soak.*').catch(() => undefined);
    const end = performance.now() + 20000;
    await until(() => !stream || stream.ended || !this.running || performance.now() > end, patience);
    stream?.close();
    const stretches = [];
    for (const { event, data } of stream?.events ?? []) {
      if (event === 'gap') stretches.push([]);
      else if (this.acknowledged.has(Number(data))) stretches.at(-1).push(Number(data));
    }
    for (const heard of stretches.filter((stretch) => stretch.length > 0)) {
      const span = range(Math.max(...heard) - Math.min(...heard) + 1).map((i) => Math.min(...heard) + i);
      assert.deepEqual([...heard].sort((a, b) => a - b), span.filter((n) => this.acknowledged.has(n)));
      heard.forEach(() => this.count('events heard'));
    }
  }
}
