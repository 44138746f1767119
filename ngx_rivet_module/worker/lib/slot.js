// An actor's stay on this worker, from its take-over to its release.

import { inspect } from 'node:util';
import { Actor } from './actor.js';
import { explain, mayPass } from './api.js';
import { ActorError, closeSocket, fail } from './replies.js';
import { atMost, Signal } from './waiting.js';

/**
 * @import { IncomingMessage, ServerResponse } from 'node:http'
 * @import { WebSocket } from 'ws'
 * @import { Api } from './api.js'
 * @import { Host, StopReason } from './types.js'
 *
 * @typedef {object} SlotContext What the slots of one worker share.
 * @property {Api} api
 * @property {number} graceMs
 * @property {(actor: Actor) => Host | Promise<Host>} start
 * @property {(slot: Slot) => void} forget
 * @property {(line: string) => void} log
 */

const internalError = new ActorError(500, 'actor.internal_error', "The actor failed. Its worker's log has the cause.");
const noSockets = new ActorError(404, 'actor.no_websocket', 'The actor takes no WebSockets.');

/** @type {(id: string, worker: string, generation: number) => string} For its owner to change an actor's record. */
export const ownedPath = (id, worker, generation) => `actors/${id}?from=${worker}&generation=${generation}`;

/** @param {string | null} [heir] */
export const releaseTo = (heir = null) => ({ body: JSON.stringify({ worker_id: heir }) });

export class Slot {
  /** Whether requests are let in. */
  open = false;
  /** False once the actor can no longer save. */
  owned = true;
  /** @type {ActorError | undefined} Why the actor did not start. */
  failure;
  /** @type {Set<WebSocket>} */
  sockets = new Set();
  /** @type {Set<ServerResponse>} */
  #responses = new Set();
  #context;
  #worker;
  /** @type {Actor | undefined} */
  #actor;
  /** @type {Host | undefined} */
  #host;
  /** @type {StopReason | undefined} */
  #reason;
  /** @type {string | undefined} The worker that is to have the actor next. */
  #heir;
  /** The worker is about to retire, which frees the actor without a write. */
  #retiring = false;
  #alarmRunning = false;
  #dropped = new Signal();
  #gone = new Signal();
  #onClose;

  /**
   * @param {SlotContext} context
   * @param {string} worker
   * @param {string} id
   * @param {number} generation
   */
  constructor(context, worker, id, generation) {
    this.#context = context;
    this.#worker = worker;
    this.id = id;
    this.generation = generation;
    const responses = this.#responses;
    /** @this {ServerResponse} */
    this.#onClose = function onClose() { responses.delete(this); };
    this.started = this.#start();
  }

  get gone() {
    return this.#gone.fired;
  }

  /** How many clients would notice a handover. */
  get clients() {
    return this.#responses.size + this.sockets.size;
  }

  async #start() {
    const { api, start } = this.#context;
    const reply = await api.call('POST', `state/${this.id}?worker=${this.#worker}&generation=${this.generation}`);
    if (reply.status !== 200) {
      const expected = mayPass(reply) || /^(actor\.|state\.fenced)/.test(reply.error);
      if (!expected) this.failure = internalError;
      this.drop('lost', expected ? undefined : explain(reply));
    }
    if (this.#reason) return;

    try {
      this.#actor = new Actor(api, this, reply.body);
      this.#host = await start(this.#actor);
      this.open = !this.#reason;
    } catch (error) {
      this.#log('did not start', error);
      this.failure = error instanceof ActorError ? error : internalError;
      this.release('released');
    }
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  request(request, response) {
    if (this.failure) {
      fail(request, response, this.failure);
      return;
    }
    this.#responses.add(response.on('close', this.#onClose));
    try {
      this.#host?.request(request, response)?.catch((error) => fail(request, response, this.#shown(error)));
    } catch (error) {
      fail(request, response, this.#shown(error));
    }
  }

  /**
   * @param {WebSocket} socket
   * @param {IncomingMessage} request
   */
  async socket(socket, request) {
    this.sockets.add(socket.on('error', () => {}).on('close', () => this.sockets.delete(socket)));
    try {
      if (!this.#host?.socket) throw this.failure ?? noSockets;
      await this.#host.socket(socket, request);
    } catch (error) {
      closeSocket(socket, 1011, this.#shown(error).code);
    }
  }

  /** @param {number} time A notice may be late or repeated, so it counts only if the alarm is still set. */
  async alarm(time) {
    if (this.#alarmRunning || (this.#actor?.alarm ?? Infinity) > time) return;
    this.#alarmRunning = true;
    try {
      await this.#host?.alarm?.();
    } catch (error) {
      this.#log('failed in its alarm', error);
    }
    this.#alarmRunning = false;
  }

  /**
   * Serves until the responses that are under way have ended, and then releases the actor.
   * @param {object} [how]
   * @param {string} [how.heir]
   * @param {boolean} [how.optional] Keeps the actor if that would cut a response off.
   * @param {boolean} [how.retiring]
   * @param {(task: () => Promise<void>) => Promise<void>} [how.inTurn] Paces the part that takes work.
   */
  async handOver({ heir, optional, retiring = false, inTurn = (task) => task() } = {}) {
    const deadline = performance.now() + this.#context.graceMs;
    const responses = [...this.#responses];
    await this.#responsesEnded(deadline);
    if (optional && responses.some((response) => this.#responses.has(response))) return;
    this.#heir ??= heir;
    this.#retiring ||= retiring;
    // It goes on serving until its turn, so that wait takes nothing from the grace period.
    const grace = deadline - performance.now();
    await inTurn(() => this.release('handover', optional ? undefined : performance.now() + grace));
  }

  /**
   * Stops the actor in good order, and then changes its record.
   * @param {StopReason} reason
   */
  release(reason, deadline = performance.now() + this.#context.graceMs) {
    if (!this.#reason) this.#end(reason, deadline);
    else if (this.owned && reason === 'destroyed') this.#reason = reason;
    return this.gone;
  }

  /**
   * Stops an actor that is no longer this worker's to run.
   * @param {'lost' | 'destroyed'} reason
   * @param {string} [cause]
   */
  drop(reason, cause) {
    if (!this.owned) return;
    if (cause && reason === 'lost') this.#context.log(`actor ${this.id} is dropped: ${cause}`);
    this.owned = false;
    this.#dropped.fire();
    if (this.#reason) this.#reason = reason;
    else this.#end(reason, 0);
  }

  /** Drops the actor if its record has changed unnoticed. */
  async verify() {
    if (!this.owned) return;
    const reply = await this.#context.api.insist('GET', `actors/${this.id}`, {}, () => this.owned);
    if (reply.status !== 200) return;
    const { generation = 0, destroyed } = JSON.parse(reply.body.toString());
    if (generation !== this.generation) this.drop(destroyed ? 'destroyed' : 'lost');
  }

  /**
   * Waits for the responses that are under way now.
   * @param {number} deadline
   */
  async #responsesEnded(deadline) {
    if (this.#responses.size === 0) return;
    const ends = [...this.#responses].map((response) => new Promise((resolve) => response.on('close', resolve)));
    await atMost(deadline - performance.now(), Promise.race([Promise.all(ends), this.#dropped.fired]));
  }

  /**
   * @param {StopReason} reason
   * @param {number} deadline
   */
  async #end(reason, deadline) {
    this.#reason = reason;
    this.open = false;
    await this.started;
    await this.#responsesEnded(deadline);
    for (const response of this.#responses) if (!response.writableEnded) response.destroy();
    try {
      await this.#host?.stop?.(this.#reason);
    } catch (error) {
      this.#log('failed to stop', error);
    }

    for (const socket of this.sockets) closeSocket(socket, 1012, 'actor.stopped');
    await this.#actor?.saved();
    // A record that names no pool would be lost with that of its worker, so it is released all the same.
    const freedAnyway = this.#retiring && this.#reason !== 'destroyed' && this.#actor?.pool;
    if (this.owned && !freedAnyway) await this.#changeRecord();
    this.owned = false;
    this.#context.forget(this);
    this.#gone.fire();
  }

  async #changeRecord() {
    const { api, log } = this.#context;
    /** @type {(method: string, options: { body?: string }) => ReturnType<Api['insist']>} */
    const change = (method, options) => api.insist(method, ownedPath(this.id, this.#worker, this.generation), options, () => this.owned);
    let reply = await (this.#reason === 'destroyed' ? change('DELETE', {}) : change('PUT', releaseTo(this.#heir)));
    if (reply.error === 'worker.not_ready') reply = await change('PUT', releaseTo());
    if (reply.status === 401 || reply.status === 403) log(`actor ${this.id} cannot be given up: ${explain(reply)}`);
  }

  /**
   * Returns what the client may see of a host's error, and logs what it may not.
   * @param {unknown} error
   */
  #shown(error) {
    if (error instanceof ActorError) return error;
    this.#log('failed', error);
    return internalError;
  }

  /**
   * @param {string} what
   * @param {unknown} error
   */
  #log(what, error) {
    this.#context.log(`actor ${this.id} ${what}: ${error instanceof ActorError ? error.message : inspect(error)}`);
  }
}
