// Passes the app's own calls to actors on to a gateway, with the client token in place of the app's.

import { pipeline } from 'node:stream';
import { clientFor } from '../lib/api.js';
import { ActorError, fail } from '../lib/replies.js';

/**
 * @import { IncomingMessage, ServerResponse } from 'node:http'
 * @import { Duplex } from 'node:stream'
 */

export class Relay {
  #url;
  #agent;
  #appToken;
  #token;
  #log;
  #trouble = '';

  /**
   * @param {string} gateway
   * @param {string} appToken
   * @param {string} token
   * @param {(line: string) => void} log
   */
  constructor(gateway, appToken, token, log) {
    this.#url = new URL(gateway);
    this.#agent = new (clientFor(this.#url).Agent)({ keepAlive: true, timeout: 4000 });
    this.#appToken = appToken;
    this.#token = token;
    this.#log = log;
  }

  /**
   * @param {IncomingMessage} request
   * @param {ServerResponse} response
   */
  request(request, response) {
    const outgoing = this.#forward(request);
    outgoing.on('response', (answer) => {
      response.writeHead(answer.statusCode ?? 502, answer.rawHeaders).flushHeaders();
      pipeline(answer, response, () => {});
    });
    outgoing.on('error', (/** @type {NodeJS.ErrnoException} */ error) => {
      // Rivet's client repeats a call after the first of these.
      fail(request, response, error.syscall === 'connect'
        ? new ActorError(503, 'guard.service_unavailable', 'The gateway cannot be reached.')
        : new ActorError(502, 'guard.upstream_error', 'The gateway did not answer.'));
    });
    response.on('close', () => outgoing.destroy());
    request.pipe(outgoing);
  }

  /**
   * @param {IncomingMessage} request
   * @param {Duplex} socket
   */
  upgrade(request, socket) {
    const outgoing = this.#forward(request);
    outgoing.on('upgrade', ({ rawHeaders }, upstream, head) => {
      const lines = rawHeaders.map((text, i) => (i % 2 ? `${text}\r\n` : `${text}: `));
      socket.write(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1');
      socket.write(head);
      pipeline(socket, upstream, socket, () => {});
    });
    outgoing.on('response', () => socket.destroy()).on('error', () => socket.destroy());
    socket.on('close', () => outgoing.destroy());
    outgoing.end();
  }

  /** @param {IncomingMessage} request */
  #forward({ method, url = '', headers }) {
    const { host, pathname } = this.#url;
    const swapped = Object.entries(headers).map(([name, value]) => [name, String(value).replaceAll(this.#appToken, () => this.#token)]);
    const path = pathname.replace(/\/+$/, '') + url.replaceAll(this.#appToken, encodeURIComponent(this.#token));

    return clientFor(this.#url).request(this.#url, { method, path, headers: { ...Object.fromEntries(swapped), host }, agent: this.#agent })
      .on('response', (answer) => this.#report(answer.statusCode === 401 && answer.headers['x-rivet-error'] === 'auth.invalid_token'
        ? "refuses the app's calls to actors. Set RIVET_CLIENT_TOKEN to a token from the rivet_tokens file of its rivet_route location."
        : ''))
      .on('error', (/** @type {NodeJS.ErrnoException} */ { syscall, code }) => {
        if (syscall === 'connect' || syscall === 'getaddrinfo') this.#report(`cannot be reached (${code}). Check --gateway.`);
      });
  }

  /** @param {string} trouble */
  #report(trouble) {
    if (trouble && trouble !== this.#trouble) this.#log(`the gateway at ${this.#url.origin} ${trouble}`);
    this.#trouble = trouble;
  }
}
