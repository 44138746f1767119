// Refusals and errors, as the gateway and Rivet's client understand them.

/**
 * @import { IncomingMessage, ServerResponse } from 'node:http'
 * @import { Duplex } from 'node:stream'
 * @import { WebSocket } from 'ws'
 */

export class ActorError extends Error {
  /**
   * @param {number} status
   * @param {string} code
   * @param {string} message
   */
  constructor(status, code, message) {
    super(message);
    this.status = status;
    this.code = code;
  }
}

const refusal = new ActorError(421, 'actor.wrong_worker', 'This worker does not own the actor now.');

/**
 * A response that has begun is cut off, which tells the client that it failed.
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 * @param {ActorError} error
 */
export function fail(request, response, { status, code, message }) {
  const answer = () => {
    if (response.headersSent) {
      if (!response.writableEnded) response.destroy();
      return;
    }
    const [group, name] = code.split('.');
    const body = JSON.stringify({ group, code: name, message });
    response.writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body), 'x-rivet-error': code });
    response.end(body);
  };
  if (request.complete) answer();
  else request.on('end', answer).resume();
}

/**
 * @param {IncomingMessage} request
 * @param {ServerResponse} response
 */
export function refuse(request, response) {
  fail(request, response, refusal);
}

/**
 * Without "Connection: close", the gateway would send its next request on the closed connection.
 * @param {Duplex} socket
 */
export function refuseHandshake(socket) {
  socket.resume().end(`HTTP/1.1 421 Misdirected Request\r\nx-rivet-error: ${refusal.code}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n`);
}

/**
 * @param {WebSocket} socket
 * @param {number} code
 * @param {string} reason Rivet's client connects again after "actor.stopped".
 */
export function closeSocket(socket, code, reason) {
  socket.resume(); // or it would never read the client's reply
  socket.close(code, reason);
}
