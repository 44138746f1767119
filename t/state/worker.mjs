// A scripted worker that appends to a list for each actor, and records what it does.

import { events, request, sleep } from '../lib/index.mjs';
import { frame, unframe } from './site.mjs';

const TAIL = 4;

/**
 * An actor's list is its parts, then the tail in its data. An item whose name begins with "rang" answers an alarm.
 * The worker checks no lease before it saves, so only the gateway's fence stands between it and a newer owner.
 */
export class ListWorker {
  #held = new Map();
  #turns = new Map();
  #thawed;
  #thaw;
  #stream;
  #gateway = 0;
  #names = 0;
  dead = false;

  /** `history` has the arrays `saves` and `takeovers`. */
  static async start(lab, id, { gateways, history, lease }) {
    const worker = Object.assign(new ListWorker(), { id, gateways, history, lease });
    const { address } = await lab.worker(id, { record: false });
    worker.listening = worker.#listen();
    await worker.#insist('PUT', `workers/${id}`, { address, lease_ms: lease });
    worker.renewing = worker.#renew();
    lab.defer(() => worker.kill());
    return worker;
  }

  freeze() {
    this.#thawed = new Promise((resolve) => { this.#thaw = resolve; });
  }

  thaw() {
    this.#thaw?.();
  }

  async kill() {
    this.dead = true;
    this.thaw();
    this.#stream?.close();
    await Promise.all([this.listening, this.renewing]);
  }

  get actors() {
    return [...this.#held.keys()];
  }

  /** Repeats a call, through one gateway after another, until it gets an answer below 500. */
  async #insist(method, path, body) {
    for (;;) {
      await this.#thawed;
      if (this.dead) throw new Error('killed');
      const { port } = this.gateways[this.#gateway % this.gateways.length];
      const res = await request(port, `/_rivet/${path}`, { method, body, timeout: 1000 }).catch(() => ({ status: 503 }));
      if (res.status < 500) return res;
      this.#gateway++;
      await sleep(10);
    }
  }

  async #renew() {
    while (!this.expired) {
      await sleep(this.lease / 5);
      this.expired = await this.#insist('PUT', `workers/${this.id}`, {}).then(({ status }) => status !== 200, () => true);
    }
  }

  async #listen() {
    for (let i = 0; !this.dead; i++) {
      const stream = await events(this.gateways[i % this.gateways.length].port, `/_rivet/alarms/${this.id}`, { timeout: 1000 }).catch(() => {});
      stream?.response.setTimeout(0);
      this.#stream = stream;
      while (stream && !stream.ended && !this.dead) {
        for (const { actor, generation, alarm } of stream.events.splice(0).map(({ data }) => JSON.parse(data))) {
          if (alarm) this.#turn(actor, generation, (held) => held.alarm === alarm && this.#save(held, `rang ${alarm} on ${this.id} ${this.#names++}`, null));
        }
        await sleep(10);
      }
      stream?.close();
      await sleep(20);
    }
  }

  /** Runs `work` on the actor, after earlier work. Any failure makes the worker drop the actor. */
  #turn(actor, generation, work) {
    const turn = (this.#turns.get(actor) ?? Promise.resolve()).then(async () => {
      if (!(this.#held.get(actor)?.generation >= generation)) await this.#takeOver(actor, generation);
      return work(this.#held.get(actor));
    }).catch(() => void this.#held.delete(actor));
    this.#turns.set(actor, turn);
    return turn;
  }

  async #expect(method, path, body) {
    const res = await this.#insist(method, path, body);
    if (res.status !== 200) throw new Error(res.text);
    return res;
  }

  async #takeOver(actor, generation) {
    const sent = performance.now();
    const { ticket, version, parts, alarm, data } = unframe((await this.#expect('POST', `state/${actor}?worker=${this.id}&generation=${generation}`)).body);
    const answered = performance.now();
    const tail = JSON.parse(String(data) || '[]');
    const chunks = await Promise.all(parts.map(async (part) => (await this.#expect('GET', `state/${actor}/${part}`)).json));
    this.history.takeovers.push({ worker: this.id, actor, generation, sent, answered, items: [...chunks.flat(), ...tail] });
    this.#held.set(actor, { actor, generation, ticket, version, parts, alarm, chunks, tail });
  }

  /** Adds an item. A long tail is merged with the last part into a new one, which leaves that part unused. */
  async #save(held, item, alarm) {
    const { actor, generation, ticket } = held;
    let { parts, chunks, tail } = held;
    tail = [...tail, item];
    if (tail.length > TAIL) {
      const kept = chunks.at(-1)?.length < 3 * TAIL ? chunks.length - 1 : chunks.length;
      chunks = [...chunks.slice(0, kept), [...chunks.slice(kept).flat(), ...tail]];
      parts = [...parts.slice(0, kept), `${held.version}.${this.id}-${this.#names++}`];
      tail = [];
      await this.#expect('PUT', `state/${actor}/${parts.at(-1)}`, chunks.at(-1));
    }
    const save = { actor, generation, item, alarm: alarm !== held.alarm && alarm, sent: performance.now() };
    this.history.saves.push(save);
    const res = await this.#insist('PUT', `state/${actor}`, frame({ ticket, parts, alarm }, JSON.stringify(tail)));
    Object.assign(save, { status: res.status, answered: performance.now() });
    if (res.status !== 200) throw new Error(res.text);
    Object.assign(held, res.json, { parts, chunks, tail, alarm });
    return true;
  }

  /** Adds an item, and sets an alarm if the actor has none. Resolves to whether that was saved. */
  append(actor, generation, item, alarm = null) {
    return this.#turn(actor, generation, (held) => this.#save(held, item, held.alarm ?? alarm));
  }
}
