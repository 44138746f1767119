// The envoy protocol's messages as bytes.
//
// The protocol package allocates several buffers for each message, which costs more than the rest of an action.
// So the messages that carry requests and sockets are written and read here, and the package does the others.

import { decodeToRivet, encodeToEnvoy } from '@rivetkit/engine-envoy-protocol';

/**
 * @import * as Envoy from '@rivetkit/engine-envoy-protocol'
 *
 * @typedef {{ id: number, index: number }} Address A request or socket, and the number of its next message.
 * @typedef {{ tag: 'ToRivetResponseStart', status: number, headers: string[], body: Buffer | null, stream: boolean }} ResponseStart
 * @typedef {{ tag: 'ToRivetResponseChunk' | 'ToRivetWebSocketMessage', data: Buffer, flag: boolean }} Data
 *   The flag marks the last chunk, or a binary message.
 * @typedef {{ tag: 'ToRivetWebSocketMessageAck', index: number }} Ack
 * @typedef {ResponseStart | Data | Ack
 *   | Exclude<Envoy.ToRivetTunnelMessageKind, { tag: (ResponseStart | Data | Ack)['tag'] }>} TunnelMessage
 */

const TO_ENVOY_TUNNEL = 4;
const REQUEST_START = 0;
const REQUEST_CHUNK = 1;
const CLIENT_MESSAGE = 6;

const TO_RIVET_TUNNEL = 6;
const RESPONSE_START = 0;
const RESPONSE_CHUNK = 1;
const ACTOR_MESSAGE = 6;
const MESSAGE_ACK = 7;

/** A tunnel message begins with its tag, a gateway's ID, a request's ID, an index and its kind. */
const ID_AT = 5;
const KIND_AT = 11;
const BLOCK = 64 << 10;

/** The runtime saves the IDs of hibernating sockets, so they must not be those of an earlier worker. */
const gatewayId = crypto.getRandomValues(new Uint32Array(1));

/** What concerns only the connection from the gateway. */
const notForwarded = new Set(['connection', 'keep-alive', 'transfer-encoding', 'upgrade', 'x-rivet-actor', 'x-rivet-actor-generation', 'x-rivet-worker']);

/** @param {import('node:http').IncomingHttpHeaders} headers */
export function forwardedHeaders(headers) {
  const list = [];
  for (const name in headers) if (!notForwarded.has(name)) list.push(name, String(headers[name]));
  return list;
}

/** @param {number} id */
export function requestIds(id) {
  const requestId = new ArrayBuffer(4);
  new DataView(requestId).setUint32(0, id, true);
  return { gatewayId: gatewayId.buffer, requestId };
}

/** @param {Envoy.ToEnvoy} message */
export const encode = (message) => encodeToEnvoy(message, { maxBufferLength: 2 ** 30 });

/**
 * @param {Address} address
 * @param {Envoy.ToEnvoyTunnelMessageKind} messageKind
 */
export function encodeTunnel({ id, index }, messageKind) {
  return encode({ tag: 'ToEnvoyTunnelMessage', val: { messageId: { ...requestIds(id), messageIndex: index }, messageKind } });
}

// Messages are written one after another into a block, and each is handed out as a view of it.
let block = Buffer.allocUnsafeSlow(BLOCK);
let start = 0;
let end = 0;
const gatewayBytes = new Uint8Array(gatewayId.buffer);

/**
 * @param {Address} address
 * @param {number} kind
 * @param {number} size At least what will follow, not counting 64 bytes for lengths and flags.
 */
function begin({ id, index }, kind, size) {
  if (end + size + 64 > block.length) {
    block = Buffer.allocUnsafeSlow(Math.max(BLOCK, size + 64));
    end = 0;
  }
  start = end;
  block[start] = TO_ENVOY_TUNNEL;
  block.set(gatewayBytes, start + 1);
  block.writeUInt16LE(index, block.writeUInt32LE(id, start + ID_AT));
  block[start + KIND_AT] = kind;
  end = start + KIND_AT + 1;
}

/** @param {number} value */
function putLength(value) {
  for (; value > 127; value >>>= 7) block[end++] = value | 128;
  block[end++] = value;
}

/** @param {Uint8Array} data */
function putData(data) {
  putLength(data.length);
  block.set(data, end);
  end += data.length;
}

/** @param {string} text Latin-1, as Node gives the head of a request. It takes at most 2 bytes a character, and 5. */
function putString(text) {
  const before = end;
  putLength(text.length);
  let seen = 0;
  for (let i = 0; i < text.length; i++) seen |= block[end++] = text.charCodeAt(i);
  if (seen < 128) return;
  end = before;
  putData(Buffer.from(text));
}

/**
 * @param {Address} address
 * @param {{ id: string, generation: number }} actor
 * @param {string} method
 * @param {string} path
 * @param {string[]} headers Names and values by turns.
 * @param {Uint8Array | null} body
 * @param {boolean} stream Whether chunks follow.
 */
export function encodeRequestStart(address, actor, method, path, headers, body, stream) {
  let size = 2 * (actor.id.length + method.length + path.length) + (body?.length ?? 0);
  for (const text of headers) size += 2 * text.length + 5;

  begin(address, REQUEST_START, size);
  putString(actor.id);
  block[end++] = 1;
  end = block.writeUInt32LE(actor.generation, end);
  putString(method);
  putString(path);
  putLength(headers.length / 2);
  for (const text of headers) putString(text);
  block[end++] = body ? 1 : 0;
  if (body) putData(body);
  block[end++] = stream ? 1 : 0;
  block[end++] = 1; // the response may be a stream
  return block.subarray(start, end);
}

/**
 * @param {number} kind
 * @returns {(address: Address, data: Uint8Array, flag: boolean) => Buffer}
 */
const dataEncoder = (kind) => (address, data, flag) => {
  begin(address, kind, data.length);
  putData(data);
  block[end++] = flag ? 1 : 0;
  return block.subarray(start, end);
};

/** The flag marks the last chunk. */
export const encodeRequestChunk = dataEncoder(REQUEST_CHUNK);
/** The flag marks a binary message. */
export const encodeSocketMessage = dataEncoder(CLIENT_MESSAGE);

/**
 * The package would read a Buffer wrongly, because its `slice` makes no copy.
 * @param {Buffer} bytes
 */
export const decode = (bytes) => decodeToRivet(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length));

/**
 * The request or socket that a message is for, or -1 if it is not a tunnel message.
 * @param {Buffer} bytes
 */
export const tunnelOf = (bytes) => (bytes[0] === TO_RIVET_TUNNEL ? bytes.readUInt32LE(ID_AT) : -1);

let at = 0;

/** @param {Buffer} bytes */
function takeLength(bytes) {
  let value = 0;
  for (let shift = 0; ; shift += 7) {
    const byte = bytes[at++];
    value |= (byte & 127) << shift;
    if (!(byte & 128)) return value;
  }
}

/** @param {Buffer} bytes */
function takeData(bytes) {
  const length = takeLength(bytes);
  return bytes.subarray(at, at += length);
}

/**
 * The result's data are views of `bytes`. Headers are read as Latin-1, so that Node sends the same bytes on.
 * @param {Buffer} bytes
 * @returns {TunnelMessage}
 */
export function decodeTunnel(bytes) {
  at = KIND_AT + 1;
  switch (bytes[KIND_AT]) {
    case RESPONSE_START: {
      const status = bytes.readUInt16LE(at);
      const headers = [];
      at += 2;
      for (let left = 2 * takeLength(bytes); left > 0; left--) {
        const length = takeLength(bytes);
        headers.push(bytes.toString('latin1', at, at += length));
      }
      const body = bytes[at++] ? takeData(bytes) : null;
      return { tag: 'ToRivetResponseStart', status, headers, body, stream: bytes[at] === 1 };
    }
    case RESPONSE_CHUNK:
      return { tag: 'ToRivetResponseChunk', data: takeData(bytes), flag: bytes[at] === 1 };
    case ACTOR_MESSAGE:
      return { tag: 'ToRivetWebSocketMessage', data: takeData(bytes), flag: bytes[at] === 1 };
    case MESSAGE_ACK:
      return { tag: 'ToRivetWebSocketMessageAck', index: bytes.readUInt16LE(at) };
    default:
      return /** @type {TunnelMessage} */ (/** @type {Envoy.ToRivetTunnelMessage} */ (decode(bytes).val).messageKind);
  }
}
