// The server that gateways talk to. It lets a request in only for an actor that it owns.

import { once } from 'node:events';
import http from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocketServer } from 'ws';
import { Api } from './api.js';
import { Lease } from './lease.js';
import { Notices } from './notices.js';
import { refuse, refuseHandshake } from './replies.js';
import { Shedder } from './shedder.js';
import { ownedPath, releaseTo, Slot } from './slot.js';
import { atMost, Limit, Signal } from './waiting.js';

/**
 * @import { AddressInfo } from 'node:net'
 * @import { Duplex } from 'node:stream'
 * @import { WebSocket } from 'ws'
 * @import { Notice } from './notices.js'
 * @import { SlotContext } from './slot.js'
 * @import * as Public from './types.js'
 */

export const defaults = { name: 'worker', pool: 'default', leaseMs: 10000, graceMs: 10000 };

const MAX_MESSAGE = 16 << 20;
/** How long a request waits for a stopping actor before it is refused. */
const STOP_WAIT = 1000;
/** A drain gives up once no actor has stopped for this long, and the grace period. */
const STOP_LIMIT = 20000;
/** Longer than a gateway keeps an idle connection. */
const LINGER = 5000;

/** @param {string} line */
export const logToStderr = (line) => console.error(`ngx-rivet-worker: ${line}`);

/** @implements {Public.Worker} */
class Worker {
  #options;
  #server;
  #api;
  #lease;
  /** @type {SlotContext} */
  #context;
  /** @type {Map<string, Slot>} */
  #slots = new Map();
  /** @type {Set<string>} The actors whose alarm waits for its turn. */
  #waking = new Set();
  /** @type {Set<Slot>} The actors whose check after a gap waits for its turn. */
  #unchecked = new Set();
  /** @type {Map<string, Promise<unknown>>} The actors that are being released without having started. */
  #declining = new Map();
  #retired = new Signal();
  #wakes = new Limit(64);
  #checks = new Limit(8);
  /** @type {WebSocket[]} */
  #pausedSockets = [];
  /** @type {Promise<void> | undefined} */
  #drained;
  #handshakes = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: MAX_MESSAGE,
    handleProtocols: (offered) => (offered.has('rivet') ? 'rivet' : [...offered][0]),
  });

  /**
   * @param {Public.WorkerOptions} options
   * @param {http.Server} server
   * @param {string} address
   */
  constructor(options, server, address) {
    const { name = defaults.name, pool = defaults.pool, leaseMs = defaults.leaseMs, graceMs = defaults.graceMs, log = logToStderr } = options;
    this.address = address;
    this.#options = options;
    this.#server = server;
    this.#api = new Api(options.api, options.token);
    this.#context = { api: this.#api, graceMs, log, start: (actor) => options.start(actor), forget: ({ id }) => this.#slots.delete(id) };

    const shedder = new Shedder(this.#slots);
    const notices = new Notices(this.#api, {
      notice: (notice) => ('keep' in notice ? shedder.shed(notice) : this.#notice(notice)),
      gap: () => this.#slots.forEach((slot) => this.#check(slot)),
    });
    const { version, weight, capacity } = options;
    this.#lease = new Lease(this.#api, notices, name, { address, pool, lease_ms: leaseMs, version, weight, capacity }, {
      actors: () => this.#slots.size,
      paused: () => this.#pause(),
      resumed: () => this.#resume(),
      died: () => this.#die(),
      log,
    });

    server.on('request', (request, response) => this.#request(request, response));
    server.on('upgrade', (request, socket, head) => this.#upgrade(request, socket, head));
  }

  get id() {
    return this.#lease.id;
  }

  async register() {
    try {
      await this.#lease.start();
    } catch (error) {
      this.#close();
      throw error;
    }
  }

  drain() {
    this.#drained ??= this.#drain();
    return this.#drained;
  }

  async #drain() {
    await this.#lease.drain();
    const handovers = new Limit(256);
    const all = [...this.#slots.values()].map((slot) => slot.handOver({ retiring: true, inTurn: (task) => handovers.run(task) }));
    const stalled = new Signal();
    const patience = setTimeout(stalled.fire, this.#context.graceMs + STOP_LIMIT);
    await Promise.race([stalled.fired, Promise.all(all.map((stopped) => stopped.then(() => patience.refresh())))]);
    clearTimeout(patience);
    this.#slots.forEach((slot) => slot.drop('lost', 'it did not stop in time'));
    this.#retired.fire();
    await this.#lease.retire();
    await sleep(LINGER);
    this.#close();
  }

  #close() {
    this.#lease.end();
    this.#server.close().closeAllConnections();
    this.#api.close();
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {http.ServerResponse} response
   */
  #request(request, response) {
    const { headers } = request;
    const slot = this.#slots.get(/** @type {string} */ (headers['x-rivet-actor']));

    // Nearly every request takes this path, which makes no promise.
    if (slot?.open && slot.generation === Number(headers['x-rivet-actor-generation'])
      && headers['x-rivet-worker'] === this.#lease.id && this.#lease.valid) {
      slot.request(request, response);
      return;
    }

    this.#slotFor(request).then((found) => {
      if (request.socket.destroyed) return;
      if (this.#admits(found)) found.request(request, response);
      else refuse(request, response);
    });
  }

  /**
   * @param {http.IncomingMessage} request
   * @param {Duplex} socket
   * @param {Buffer} head
   */
  async #upgrade(request, socket, head) {
    socket.on('error', () => {});
    const slot = await this.#slotFor(request);
    if (this.#admits(slot)) this.#handshakes.handleUpgrade(request, socket, head, (accepted) => slot.socket(accepted, request));
    else refuseHandshake(socket);
  }

  /**
   * @param {Slot | undefined} slot
   * @returns {slot is Slot}
   */
  #admits(slot) {
    return slot !== undefined && (slot.open || slot.failure !== undefined) && this.#lease.valid;
  }

  /** @param {http.IncomingMessage} request */
  async #slotFor({ headers }) {
    if (headers['x-rivet-worker'] !== this.#lease.id) return undefined;
    return this.#take(String(headers['x-rivet-actor']), Number(headers['x-rivet-actor-generation']));
  }

  /**
   * Finds or starts that generation of the actor. The caller checks whether the slot admits anything.
   * @param {string} id
   * @param {number} generation
   */
  async #take(id, generation) {
    if (!/^[\w.-]+$/.test(id) || !Number.isSafeInteger(generation)) return undefined;
    const worker = this.#lease.id;
    const older = this.#slots.get(id);
    if (older && older.generation < generation) {
      older.drop('lost');
      await atMost(STOP_WAIT, older.gone);
    }
    if (!this.#lease.valid || worker !== this.#lease.id) return undefined;

    let slot = this.#slots.get(id);
    if (!slot) {
      if (this.#drained || this.#lease.full || this.#declining.has(id)) return this.#decline(id, generation);
      if (this.#options.canStart?.() === false) return undefined;
      slot = new Slot(this.#context, worker, id, generation);
      this.#slots.set(id, slot);
      this.#lease.reportIfFull();
    }
    if (slot.generation !== generation) return undefined;

    await slot.started;
    if (!slot.open && !slot.failure) await atMost(STOP_WAIT, slot.gone);
    return slot;
  }

  /**
   * Releases an actor that is wanted, but will not run here.
   * @param {string} id
   * @param {number} generation
   */
  async #decline(id, generation) {
    if (!this.#declining.has(id)) {
      const release = this.#api.call('PUT', ownedPath(id, this.#lease.id, generation), releaseTo());
      this.#declining.set(id, release.then(() => this.#declining.delete(id)));
    }
    // A request that is still here when the worker has retired gets 504 in place of a replay.
    await (this.#drained ? Promise.race([this.#declining.get(id), this.#retired.fired]) : this.#declining.get(id));
    return undefined;
  }

  /** @param {Notice} notice */
  async #notice({ actor, generation, alarm, destroyed, to }) {
    if (destroyed) {
      const slot = this.#slots.get(actor);
      if (slot && slot.generation < generation) slot.drop('destroyed');
    } else if (to !== undefined) {
      const slot = await this.#take(actor, generation);
      slot?.handOver({ heir: to });
    } else if (alarm !== undefined && !this.#waking.has(actor)) {
      this.#waking.add(actor);
      const slot = await this.#wakes.run(() => this.#take(actor, generation));
      this.#waking.delete(actor);
      if (slot?.open && this.#lease.valid) slot.alarm(alarm);
    }
  }

  /** @param {Slot} slot */
  #check(slot) {
    if (this.#unchecked.has(slot)) return;
    this.#unchecked.add(slot);
    this.#checks.run(() => {
      this.#unchecked.delete(slot);
      return slot.verify();
    });
  }

  #pause() {
    this.#pausedSockets = [...this.#slots.values()].flatMap((slot) => [...slot.sockets]).filter((socket) => !socket.isPaused);
    this.#pausedSockets.forEach((socket) => socket.pause());
    this.#options.onPause?.();
  }

  #resume() {
    this.#options.onResume?.();
    this.#pausedSockets.splice(0).forEach((socket) => socket.resume());
  }

  #die() {
    this.#pausedSockets = [];
    this.#slots.forEach((slot) => slot.drop('lost'));
    this.#options.onDead?.();
  }
}

/** @type {typeof Public.startWorker} */
export async function startWorker(options) {
  // Gateways decide how long a request or an idle connection may last, and how large a head may be.
  // TCP's probes find a gateway that has vanished, and need no timer for each request.
  const server = http.createServer({ requestTimeout: 0, keepAliveTimeout: 0, keepAlive: true, keepAliveInitialDelay: 65000, maxHeaderSize: 1 << 20 });
  await once(server.listen({ ...options.listen, backlog: 4096 }), 'listening');

  const { address, family, port } = /** @type {AddressInfo} */ (server.address());
  if (!options.advertise && (address === '0.0.0.0' || address === '::')) {
    server.close();
    throw new Error(`gateways cannot connect to ${address}: listen on one address, or say which one to advertise`);
  }

  const worker = new Worker(options, server, options.advertise ?? `${family === 'IPv6' ? `[${address}]` : address}:${port}`);
  await worker.register();
  return worker;
}
