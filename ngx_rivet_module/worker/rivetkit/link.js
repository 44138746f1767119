// The WebSocket to one run of the app, on which this side plays Rivet's engine.

import { batchWrites } from './batch.js';
import { answerKv, answerSqlite } from './storage.js';
import { decode, decodeTunnel, encode, tunnelOf } from './wire.js';

/**
 * @import { Duplex } from 'node:stream'
 * @import * as Envoy from '@rivetkit/engine-envoy-protocol'
 * @import { WebSocket } from 'ws'
 * @import { ActorHost } from './host.js'
 * @import { TunnelMessage } from './wire.js'
 *
 * @typedef {object} Tunnel A request or a client's socket.
 * @property {ActorHost} host
 * @property {(message: TunnelMessage) => void} receive
 */

const PING_INTERVAL = 5000;
/** With this many bytes unsent, clients' uploads and messages wait. */
const CONGESTED = 4 << 20;
const binary = { binary: true };

export class Link {
  /** @type {string[] | undefined} The app's actors, once it has listed them. */
  names;
  /** Whether the app would answer a start. */
  ready = false;
  /** @type {Map<string, ActorHost>} */
  hosts = new Map();
  /** @type {Map<number, Tunnel>} */
  tunnels = new Map();
  #socket;
  #transport;
  #onReady;
  #lastTunnel = 0;
  #lastGeneration = 0;
  /** @type {Set<{ resume(): unknown }>} */
  #waiting = new Set();

  /**
   * @param {WebSocket} socket
   * @param {Duplex} transport What `socket` runs on.
   * @param {{ ready(): void, closed(): void }} listener
   */
  constructor(socket, transport, listener) {
    this.#socket = socket;
    this.#transport = transport;
    this.#onReady = listener.ready;

    const pings = setInterval(() => this.#ping(), PING_INTERVAL);
    transport.on('drain', () => this.#resumeWaiting());
    socket.on('message', (bytes) => this.#receive(/** @type {Buffer} */ (bytes)));
    socket.on('error', () => {});
    socket.on('close', () => {
      clearInterval(pings);
      this.ready = false;
      this.hosts.forEach((host) => host.appEnded());
      this.#resumeWaiting();
      listener.closed();
    });
  }

  /** The runtime ignores a start in a generation that it has seen, so each start takes a new one. */
  newGeneration() {
    return ++this.#lastGeneration;
  }

  /** @param {Tunnel} tunnel */
  addTunnel(tunnel) {
    // The IDs stay small integers, which the map finds fastest.
    do this.#lastTunnel = (this.#lastTunnel + 1) & 0x3fffffff; while (this.tunnels.has(this.#lastTunnel));
    this.tunnels.set(this.#lastTunnel, tunnel);
    return this.#lastTunnel;
  }

  /** @param {Envoy.ToEnvoy} message */
  send(message) {
    this.write(encode(message));
  }

  /** @param {Uint8Array} message */
  write(message) {
    batchWrites(this.#transport);
    this.#socket.send(message, binary);
  }

  get congested() {
    return this.#transport.writableLength > CONGESTED;
  }

  /** @param {{ resume(): unknown }} sender Is resumed once the link has room again. */
  waitForRoom(sender) {
    this.#waiting.add(sender);
  }

  close() {
    this.#socket.terminate();
  }

  #resumeWaiting() {
    const senders = [...this.#waiting];
    this.#waiting.clear();
    senders.forEach((sender) => sender.resume());
  }

  #ping() {
    this.send({ tag: 'ToEnvoyPing', val: { ts: BigInt(Date.now()) } });
  }

  /** @param {Buffer} bytes */
  #receive(bytes) {
    const id = tunnelOf(bytes);
    if (id === -1) {
      this.#control(decode(bytes));
    } else {
      const tunnel = this.tunnels.get(id);
      tunnel?.host.deliver(tunnel, decodeTunnel(bytes));
    }
  }

  /** @param {Envoy.ToRivet} message */
  #control(message) {
    switch (message.tag) {
      case 'ToRivetMetadata':
        this.names = [...message.val.prepopulateActorNames?.keys() ?? []];
        this.send({
          tag: 'ToEnvoyInit',
          val: { metadata: { envoyLostThreshold: 1000n, actorStopThreshold: 1800000n, maxResponsePayloadSize: 20n << 20n } },
        });
        this.#ping();
        this.ready = true;
        this.#onReady();
        break;

      case 'ToRivetEvents':
        this.send({ tag: 'ToEnvoyAckEvents', val: { lastEventCheckpoints: message.val.map(({ checkpoint }) => checkpoint) } });
        for (const { checkpoint, inner } of message.val) this.hosts.get(checkpoint.actorId)?.event(checkpoint.generation, inner);
        break;

      // The app got a signal of its own. It waits for its actors to be stopped.
      case 'ToRivetStopping':
        this.ready = false;
        this.hosts.forEach((host) => host.actor.handOver());
        break;

      case 'ToRivetKvRequest':
        this.send({ tag: 'ToEnvoyKvResponse', val: { requestId: message.val.requestId, data: answerKv(message.val.data) } });
        break;

      case 'ToRivetAckCommands':
      case 'ToRivetPong':
      case 'ToRivetTunnelMessage':
        break;

      default: {
        const { data } = message.val;
        const host = this.hosts.get(data.actorId);
        const current = host && Number('generation' in data ? data.generation : data.expectedGeneration) === host.generation;
        if (current && 'nowMs' in data) host.committing(Number(data.nowMs));
        answerSqlite(this, message, current ? host : undefined);
      }
    }
  }
}
