// A client's WebSocket to an actor. One that can hibernate stays open while the actor sleeps.

import { closeSocket } from '../lib/replies.js';
import { batchWrites } from './batch.js';
import { encodeSocketMessage, encodeTunnel, forwardedHeaders } from './wire.js';

/**
 * @import { IncomingMessage } from 'node:http'
 * @import * as Envoy from '@rivetkit/engine-envoy-protocol'
 * @import { WebSocket } from 'ws'
 * @import { ActorError } from '../lib/replies.js'
 * @import { ActorHost } from './host.js'
 * @import { TunnelMessage } from './wire.js'
 */

/** With this much unsent or unacknowledged, the client has to wait. */
const MAX_PENDING = 1024;
const MAX_PENDING_BYTES = 1 << 20;
/** The protocol cannot make an actor wait, so a client that is this far behind is cut off. */
const MAX_BACKLOG = 16 << 20;
const asBinary = { binary: true };
const asText = { binary: false };

/** @param {number} code */
const maySend = (code) => (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) || (code >= 3000 && code <= 4999);

export class ClientSocket {
  id = -1;
  /** The message that opens the socket is number 0. */
  index = 1;
  canHibernate = false;
  #socket;
  #transport;
  /** @type {{ path: string, headers: string[] } | undefined} Until the runtime has been told of the socket. */
  #handshake;
  /** Whether the running actor has accepted the socket. */
  #attached = false;
  /** @type {Buffer[]} Messages, ending with number `index - 1`, that the runtime may not have handled. */
  #pending = [];
  #pendingBytes = 0;
  /** @type {Envoy.ToEnvoyWebSocketClose | undefined} */
  #clientClose;

  /**
   * @param {ActorHost} host
   * @param {WebSocket} socket
   * @param {IncomingMessage} request
   */
  constructor(host, socket, request) {
    this.host = host;
    this.id = host.link.addTunnel(this);
    this.#socket = socket;
    this.#transport = request.socket;
    this.#handshake = { path: request.url ?? '', headers: forwardedHeaders(request.headers) };
    socket.on('message', (data, binary) => this.#fromClient(/** @type {Buffer} */ (data), binary));
    socket.on('close', (code, reason) => this.#closedByClient(code, reason.toString()));
  }

  /** Whether a sleeping actor has to wake for it. */
  get hasMessages() {
    return this.#pending.length > 0;
  }

  /** Tells the running actor of the socket. */
  open() {
    const { id: actorId, generation: actorGeneration, link, sockets } = this.host;
    const { path = '', headers = [] } = this.#handshake ?? {};
    const pairs = new Map(headers.flatMap((name, i) => (i % 2 ? [] : [[name, headers[i + 1]]])));
    this.#handshake = undefined;
    sockets.add(this);
    link.write(encodeTunnel({ id: this.id, index: 0 }, { tag: 'ToEnvoyWebSocketOpen', val: { actorId, actorGeneration, path, headers: pairs } }));
  }

  /** @param {ActorError} [error] Without one, Rivet's client connects again. */
  turnAway(error) {
    this.close(error ? 1011 : 1012, error?.code ?? 'actor.stopped');
  }

  /** The actor has gone to sleep. */
  detach() {
    this.#attached = false;
    if (!this.canHibernate || (this.#clientClose && !this.hasMessages)) this.turnAway();
  }

  /**
   * @param {number} code
   * @param {string} reason
   */
  close(code, reason) {
    this.#forget();
    // A close frame has room for 123 bytes, and a character must not be cut.
    const { read } = new TextEncoder().encodeInto(reason, new Uint8Array(123));
    closeSocket(this.#socket, maySend(code) ? code : 1011, reason.slice(0, read));
  }

  /** Lets the client send again, if there is room. */
  resume() {
    if (this.#socket.isPaused && !this.#mustWait()) this.#socket.resume();
  }

  /** @param {TunnelMessage} message */
  receive(message) {
    if (this.id === -1) return;
    switch (message.tag) {
      case 'ToRivetWebSocketMessage':
        batchWrites(this.#transport);
        if (this.#transport.writableLength > MAX_BACKLOG) this.#socket.terminate();
        else this.#socket.send(message.data, message.flag ? asBinary : asText);
        break;
      case 'ToRivetWebSocketMessageAck':
        this.#keepLast((this.index - 1 - message.index) & 0xffff);
        break;
      case 'ToRivetWebSocketOpen':
        this.#attach(message.val.canHibernate);
        break;
      case 'ToRivetWebSocketClose':
        if (message.val.hibernate && this.canHibernate) {
          this.#attached = false;
        } else {
          this.#sendClose(message.val);
          this.close(message.val.code ?? 1000, message.val.reason ?? '');
        }
        break;
      default:
    }
  }

  /** @param {boolean} canHibernate */
  #attach(canHibernate) {
    this.#attached = true;
    this.canHibernate = canHibernate;
    for (const message of this.#pending) this.host.link.write(message);
    if (!canHibernate) this.#keepLast(0);
    this.#passCloseOn();
  }

  /**
   * @param {Buffer} data
   * @param {boolean} binary
   */
  #fromClient(data, binary) {
    if (this.id === -1) return;
    const { host } = this;
    const message = encodeSocketMessage(this, data, binary);
    const sending = this.#attached && host.running;
    this.index = (this.index + 1) & 0xffff;

    if (sending) host.link.write(message);
    if (!sending || this.canHibernate) {
      this.#pending.push(message);
      this.#pendingBytes += message.length;
    }
    if (!sending) host.wake();
    if (this.#mustWait()) this.#socket.pause();
  }

  #mustWait() {
    const { link } = this.host;
    if (link.congested) link.waitForRoom(this);
    return link.congested || this.#pending.length >= MAX_PENDING || this.#pendingBytes >= MAX_PENDING_BYTES;
  }

  /** @param {number} count */
  #keepLast(count) {
    while (this.#pending.length > count) this.#pendingBytes -= this.#pending.shift()?.length ?? 0;
    this.resume();
  }

  /**
   * @param {number} code
   * @param {string} reason
   */
  #closedByClient(code, reason) {
    if (this.id === -1) return;
    this.#clientClose = maySend(code) ? { code, reason } : { code: code === 1005 ? 1000 : 1011, reason: code === 1005 ? '' : 'ws.downstream_closed' };
    this.#passCloseOn();
    this.host.socketClosed(this);
  }

  #passCloseOn() {
    if (!this.#clientClose || !this.#attached || !this.host.running) return;
    this.#sendClose(this.#clientClose);
    this.#forget();
  }

  /** @param {Envoy.ToEnvoyWebSocketClose} close */
  #sendClose({ code, reason }) {
    this.host.link.write(encodeTunnel(this, { tag: 'ToEnvoyWebSocketClose', val: { code, reason } }));
  }

  #forget() {
    this.host.link.tunnels.delete(this.id);
    this.host.sockets.delete(this);
    this.id = -1;
  }
}
