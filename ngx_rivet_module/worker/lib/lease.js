// Registers a worker, renews its lease, and registers it anew when it has been declared dead.

import { randomBytes } from 'node:crypto';
import { explain, mayPass } from './api.js';
import { atMost, Signal } from './waiting.js';

/**
 * @import { Api, Reply } from './api.js'
 * @import { Notices } from './notices.js'
 *
 * @typedef {{ address: string, pool: string, lease_ms: number, version?: number, weight?: number, capacity?: number }} WorkerRecord
 *
 * @typedef {object} LeaseListener
 * @property {() => number} actors How many the worker has.
 * @property {() => void} paused
 * @property {() => void} resumed
 * @property {() => void} died
 * @property {(line: string) => void} log
 */

const RETRY = 250;

export class Lease {
  id = '';
  #api;
  #notices;
  #name;
  #record;
  #listener;
  #registered = false;
  #paused = false;
  #draining = false;
  #ended = false;
  #wakeup = new Signal();
  #validUntil = 0;
  #reported = 0;
  #trouble = '';
  /** @type {NodeJS.Timeout | undefined} */
  #lapse;

  /**
   * @param {Api} api
   * @param {Notices} notices
   * @param {string} name
   * @param {WorkerRecord} record
   * @param {LeaseListener} listener
   */
  constructor(api, notices, name, record, listener) {
    this.#api = api;
    this.#notices = notices;
    this.#name = name;
    this.#record = record;
    this.#listener = listener;
    this.#takeNewId();
  }

  get valid() {
    return performance.now() < this.#validUntil;
  }

  /**
   * Resolves at the first registration, and rejects if that is refused.
   * @returns {Promise<void>}
   */
  start() {
    return new Promise((resolve, reject) => {
      this.#keep(resolve).catch(reject);
    });
  }

  get full() {
    return this.#listener.actors() >= (this.#record.capacity ?? Infinity);
  }

  /** Gateways hear at once that the worker is full, and at the next renewal that it has room again. */
  reportIfFull() {
    if (this.full && this.#reported < (this.#record.capacity ?? 0)) this.#wakeup.fire();
  }

  /** Stops the placement of new actors. */
  async drain() {
    this.#draining = true;
    await this.#tell('PUT', '{"state":"draining"}');
  }

  /** Frees whatever actors the worker still has. */
  async retire() {
    if (this.#ended) return;
    this.end();
    await this.#tell('DELETE');
    this.#listener.log(`${this.id} has retired`);
  }

  end() {
    this.#ended = true;
    this.#validUntil = 0;
    clearTimeout(this.#lapse);
    this.#notices.close();
    this.#wakeup.fire();
  }

  /**
   * Gives up after one lease, by when the gateways see to it themselves.
   * @param {string} method
   * @param {string} [body]
   */
  async #tell(method, body) {
    const deadline = performance.now() + this.#record.lease_ms;
    await this.#api.insist(method, `workers/${this.id}`, { body, urgent: true }, () => performance.now() < deadline);
  }

  #takeNewId() {
    this.id = `${this.#name}-${randomBytes(4).toString('hex')}`;
    this.#registered = this.#paused = false;
    this.#validUntil = 0;
    clearTimeout(this.#lapse);
  }

  /** @param {() => void} registered */
  async #keep(registered) {
    const interval = this.#record.lease_ms / 3;

    for (let first = true; !this.#ended;) {
      const sent = performance.now();
      this.#wakeup = new Signal();
      const reply = await this.#write(Math.max(Math.ceil(interval), 1000));
      if (this.#ended) return;

      if (reply.status === 200) {
        this.#extend(sent + this.#record.lease_ms);
        first = false;
        registered();
      } else if (reply.error === 'worker.dead') {
        this.#die();
      } else if (first && !mayPass(reply)) {
        throw new Error(explain(reply));
      } else if (this.#trouble !== `${reply.status} ${reply.error}`) {
        this.#trouble = `${reply.status} ${reply.error}`;
        this.#listener.log(`cannot ${this.#registered ? 'renew the lease' : 'register'}, and will keep trying: ${explain(reply)}`);
      }

      if (!this.#ended) await atMost(sent + (reply.status === 200 ? interval : RETRY) - performance.now(), this.#wakeup.fired);
    }
  }

  /**
   * A renewal has no address, so it cannot register a dead ID anew.
   * @param {number} timeout
   * @returns {Promise<Reply>}
   */
  async #write(timeout) {
    if (!this.#registered) {
      const reply = await this.#notices.open(this.id);
      if (reply.status !== 200) return reply;
    }
    this.#reported = this.#listener.actors();
    const body = JSON.stringify({ ...(this.#registered ? {} : this.#record), actors: this.#reported });
    return this.#api.call('PUT', `workers/${this.id}`, { body, timeout, urgent: true });
  }

  /** @param {number} until */
  #extend(until) {
    this.#validUntil = until;
    this.#trouble = '';
    this.#notices.follow();
    if (!this.#registered) this.#listener.log(`ready as ${this.id}, on ${this.#record.address}`);
    this.#registered = true;
    if (!this.valid) return;

    clearTimeout(this.#lapse);
    this.#lapse = setTimeout(() => {
      this.#paused = true;
      this.#listener.log('paused, because the lease has lapsed');
      this.#listener.paused();
    }, until - performance.now());

    if (this.#paused) {
      this.#paused = false;
      this.#listener.log('resumed, because the lease was renewed');
      this.#listener.resumed();
    }
  }

  #die() {
    this.#listener.log(`${this.id} was declared dead, so it drops its actors`);
    if (this.#draining) this.end();
    else this.#takeNewId();
    this.#listener.died();
  }
}
