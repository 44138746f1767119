// One generation of an actor, and its saved state.

import { randomBytes } from 'node:crypto';
import { explain } from './api.js';
import { Limit } from './waiting.js';

/**
 * @import { Api } from './api.js'
 * @import { Slot } from './slot.js'
 * @import * as Public from './types.js'
 */

/**
 * Splits a key that is spelled with commas.
 * @param {string} text
 */
export function parseKey(text) {
  if (text === '') return [];
  return [...`${text},`.matchAll(/((?:\\.|[^\\,])*),/gs)]
    .map(([, part]) => (part === '\\0' ? '' : part.replace(/\\(.)/gs, '$1')));
}

/** @implements {Public.Actor} */
export class Actor {
  #api;
  #slot;
  #ticket;
  #version;
  #changed = false;
  /** Saves and the naming of parts take turns, because a name holds the version. */
  #turns = new Limit(1);
  /** @type {Set<string>} Parts that the caller has not listed yet. Saves list them, or they would be removed. */
  #newParts = new Set();

  /**
   * @param {Api} api
   * @param {Slot} slot
   * @param {Buffer} taken The API's answer to the take-over.
   */
  constructor(api, slot, taken) {
    const lineEnd = taken.indexOf('\n');
    const { ticket, version, alarm, parts, actor: record } = JSON.parse(taken.toString('utf8', 0, lineEnd));
    this.#api = api;
    this.#slot = slot;
    /** @type {string} */
    this.#ticket = ticket;
    /** @type {number} */
    this.#version = version;

    this.id = slot.id;
    this.generation = slot.generation;
    /** @type {string | undefined} */
    this.namespace = record.namespace;
    /** @type {string | undefined} */
    this.name = record.name;
    this.key = typeof record.key === 'string' ? parseKey(record.key) : undefined;
    this.input = typeof record.input === 'string' ? Buffer.from(record.input, 'base64') : undefined;
    /** @type {number} */
    this.createdAt = record.create_ts ?? 0;
    /** @type {string | undefined} */
    this.pool = record.pool ?? undefined;

    this.data = taken.subarray(lineEnd + 1);
    /** @type {readonly string[]} */
    this.parts = parts;
    /** @type {number | null} */
    this.alarm = alarm;
  }

  /** @param {Partial<Public.SavedState>} changes */
  save({ data, parts, alarm }) {
    if (Number.isNaN(alarm)) throw new RangeError('the alarm is not a number');
    if (data) this.data = Buffer.from(data.buffer, data.byteOffset, data.length);
    if (alarm !== undefined) this.alarm = alarm === null ? null : Math.min(Math.max(Math.ceil(alarm), 1), Number.MAX_SAFE_INTEGER);
    if (parts) {
      this.parts = parts;
      if (this.#newParts.size > 0) parts.forEach((name) => this.#newParts.delete(name));
    }
    this.#changed = true;
    return this.#turns.run(() => this.#write());
  }

  /** Resolves once no save is under way. */
  saved() {
    return this.#turns.run(() => {});
  }

  /** Saves that waited for the same write are all stored by the first of them. */
  async #write() {
    this.#checkOwned();
    if (!this.#changed) return;
    this.#changed = false;
    const line = JSON.stringify({ ticket: this.#ticket, alarm: this.alarm, parts: [...this.parts, ...this.#newParts] });
    const answer = await this.#call('PUT', '', Buffer.concat([Buffer.from(`${line}\n`), this.data]));
    ({ ticket: this.#ticket, version: this.#version } = JSON.parse(answer.toString()));
  }

  /** @param {Uint8Array} bytes */
  async putPart(bytes) {
    const name = await this.#turns.run(() => {
      const chosen = `${this.#version}.${randomBytes(6).toString('base64url')}`;
      this.#newParts.add(chosen);
      return chosen;
    });
    await this.#call('PUT', `/${name}`, bytes);
    return name;
  }

  /** @param {string} name */
  discardPart(name) {
    this.#newParts.delete(name);
  }

  /** @param {string} name */
  getPart(name) {
    return this.#call('GET', `/${name}`);
  }

  release() {
    return this.#slot.release('released');
  }

  handOver() {
    return this.#slot.handOver();
  }

  destroy() {
    return this.#slot.release('destroyed');
  }

  #checkOwned() {
    if (!this.#slot.owned) throw new Error(`this worker no longer owns actor ${this.id}`);
  }

  /**
   * After any failure, memory may differ from the store, so the actor is dropped.
   * @param {string} method
   * @param {string} path
   * @param {Uint8Array} [body]
   */
  async #call(method, path, body) {
    this.#checkOwned();
    const reply = await this.#api.insist(method, `state/${this.id}${path}`, { body }, () => this.#slot.owned);
    if (reply.status === 200) return reply.body;
    this.#slot.drop(reply.error === 'actor.destroyed' ? 'destroyed' : 'lost', explain(reply));
    throw new Error(explain(reply));
  }
}
