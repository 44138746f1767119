// One HTTP request to an actor, and its response.

import { fail, refuse } from '../lib/replies.js';
import { batchWrites } from './batch.js';
import { encodeRequestChunk, encodeRequestStart, encodeTunnel, forwardedHeaders } from './wire.js';

/**
 * @import { IncomingMessage, ServerResponse } from 'node:http'
 * @import * as Envoy from '@rivetkit/engine-envoy-protocol'
 * @import { ActorError } from '../lib/replies.js'
 * @import { ActorHost } from './host.js'
 * @import { ResponseStart, TunnelMessage } from './wire.js'
 */

/** A longer body, or one of unknown length, is streamed in chunks of at most this size. */
const CHUNK = 64 << 10;
/** How far each side may send ahead of what the other has consumed. */
const WINDOW = 1 << 20;
const cancelled = /** @type {Envoy.HttpStreamAbortReasonKind} */ ('Cancelled');
const nothing = Buffer.alloc(0);

/**
 * @param {ResponseStart} start
 * @param {boolean} hasBody
 */
function responseHeaders({ status, headers, body, stream }, hasBody) {
  const list = [];
  let length;
  let cacheable = false;

  for (let i = 0; i < headers.length; i += 2) {
    const name = headers[i].toLowerCase();
    // The gateway names the actor itself, and would take the last case for a refusal and run the request again.
    if (name.startsWith('x-rivet-actor') || name === 'connection' || name === 'transfer-encoding'
      || (status === 421 && name === 'x-rivet-error')) continue;
    if (name === 'cache-control') cacheable = /max-?age=0*[1-9]/i.test(headers[i + 1]);
    if (name === 'content-length') length = headers[i + 1];
    else list.push(name, headers[i + 1]);
  }

  if (hasBody && !stream) length = String(body?.length ?? 0);
  if (length !== undefined) list.push('content-length', length);
  // nginx holds a stream's chunks back until its buffer is full, and it caches only what it buffers.
  else if (stream && !cacheable) list.push('x-accel-buffering', 'no');
  return list;
}

export class Exchange {
  id = -1;
  index = 0;
  #request;
  #response;
  /** @type {Buffer | null} */
  #body = null;
  /** Bytes of the request's body that the runtime has been sent, and has consumed. */
  #sent = 0;
  #consumed = 0;
  #uploading = false;
  /** Bytes of the response's body that have gone to the gateway, and that the runtime knows to have gone. */
  #delivered = 0;
  #reported = 0;

  /**
   * @param {ActorHost} host
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  constructor(host, request, response) {
    this.host = host;
    this.#request = request;
    this.#response = response;
  }

  /** A short body is read first, so that the request is one message. */
  begin() {
    const request = this.#request;
    const length = Number(request.headers['content-length'] ?? 0);
    this.#response.on('close', () => this.#abort());
    this.#uploading = length > CHUNK || request.headers['transfer-encoding'] !== undefined;

    if (this.#uploading || length === 0) {
      this.host.admit(this);
      return;
    }
    request.on('data', (/** @type {Buffer} */ chunk) => {
      this.#body = this.#body ? Buffer.concat([this.#body, chunk]) : chunk;
      if (this.#body.length === length) this.host.admit(this);
    });
  }

  /** Sends the request to the running actor. */
  open() {
    const { host } = this;
    const request = this.#request;
    if (this.#response.destroyed) return;
    this.id = host.link.addTunnel(this);
    host.exchanges.add(this);
    this.#write(encodeRequestStart(this, host, request.method ?? '', request.url ?? '', forwardedHeaders(request.headers), this.#body, this.#uploading));
    this.#body = null;
    if (this.#uploading) request.on('readable', () => this.resume()).on('end', () => this.#endUpload());
  }

  /**
   * Answers a request that the runtime has not seen.
   * @param {ActorError} [error] Without one, the gateway sends the request again.
   */
  turnAway(error) {
    if (error) fail(this.#request, this.#response, error);
    else refuse(this.#request, this.#response);
  }

  /** The actor has stopped without a whole answer. The gateway tells the client that the request may have run. */
  cutOff() {
    this.#finish();
    this.#response.destroy();
  }

  /** Sends as much of the body as the window and the link allow. */
  resume() {
    const { link } = this.host;
    while (this.#uploading && this.#sent - this.#consumed <= WINDOW - CHUNK) {
      if (link.congested) {
        link.waitForRoom(this);
        return;
      }
      const chunk = this.#request.read(Math.min(this.#request.readableLength, CHUNK) || undefined);
      if (chunk === null) return;
      this.#sent += chunk.length;
      this.#write(encodeRequestChunk(this, chunk, false));
    }
  }

  /** @param {TunnelMessage} message */
  receive(message) {
    if (this.id === -1) return;
    try {
      this.#handle(message);
    } catch (error) {
      this.host.log(`sent a response that is not valid HTTP: ${/** @type {Error} */ (error).message}`);
      this.#response.destroy();
    }
  }

  /** @param {TunnelMessage} message */
  #handle(message) {
    const response = this.#response;
    switch (message.tag) {
      case 'ToRivetResponseStart': {
        const hasBody = this.#request.method !== 'HEAD' && message.status !== 204 && message.status !== 304;
        response.sendDate = false; // nginx sends its own
        response.writeHead(message.status, responseHeaders(message, hasBody));
        if (!message.stream) {
          this.#end(message.body);
          break;
        }
        response.strictContentLength = true;
        if (response.socket) batchWrites(response.socket);
        response.flushHeaders();
        if (message.body) response.write(message.body);
        break;
      }
      case 'ToRivetResponseChunk':
        if (message.flag) this.#end(message.data);
        else response.write(message.data, () => this.#count(message.data.length));
        break;
      case 'ToRivetResponseAbort':
        this.cutOff();
        break;
      case 'ToRivetRequestBodyWindowUpdate':
        this.#consumed = Number(message.val.consumedBytes);
        this.resume();
        break;
      case 'ToRivetRequestBodyCancel':
        this.#discardUpload();
        break;
      default:
    }
  }

  /** @param {Buffer | null} body */
  #end(body) {
    this.#response.end(body);
    if (this.#uploading) this.#send({ tag: 'ToEnvoyRequestBodyCancel', val: null });
    this.#finish();
  }

  /** @param {number} delivered */
  #count(delivered) {
    this.#delivered += delivered;
    if (this.id === -1 || this.#delivered - this.#reported < WINDOW / 4) return;
    this.#reported = this.#delivered;
    this.#send({ tag: 'ToEnvoyResponseBodyWindowUpdate', val: { consumedBytes: BigInt(this.#delivered) } });
  }

  #endUpload() {
    if (this.#uploading) this.#write(encodeRequestChunk(this, nothing, true));
    this.#uploading = false;
  }

  #discardUpload() {
    this.#uploading = false;
    this.#request.removeAllListeners('readable').on('data', () => {});
  }

  #abort() {
    if (this.id === -1) return;
    const { id: actorId, generation: actorGeneration } = this.host;
    this.#send({ tag: 'ToEnvoyRequestAbort', val: { actorId, actorGeneration, reason: { kind: cancelled, detail: null } } });
    this.#finish();
  }

  #finish() {
    if (this.#uploading) this.#discardUpload();
    this.host.link.tunnels.delete(this.id);
    this.host.exchanges.delete(this);
    this.id = -1;
  }

  /** @param {Envoy.ToEnvoyTunnelMessageKind} message */
  #send(message) {
    this.#write(encodeTunnel(this, message));
  }

  /** @param {Uint8Array} message */
  #write(message) {
    this.host.link.write(message);
    this.index = (this.index + 1) & 0xffff;
  }
}
