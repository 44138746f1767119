// Calls to the gateways' control API.

import http from 'node:http';
import https from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';

/**
 * @typedef {object} Reply
 * @property {number} status 503 if no answer came.
 * @property {string} error The API's `GROUP.CODE`, if any.
 * @property {Buffer} body
 * @property {string} url
 *
 * @typedef {object} CallOptions
 * @property {Uint8Array | string} [body]
 * @property {number} [timeout] The longest silence, in milliseconds.
 * @property {boolean} [urgent] Does not wait for a connection behind other calls.
 */

const CONNECTIONS = 256;
const TIMEOUT = 5000;
const NO_ANSWER = 'no_answer';

/** @type {Record<string, string>} */
const advice = {
  [NO_ANSWER]: 'Check that the gateway is running, and that the API URL has its address.',
  'auth.invalid_token': "Set the API token (RIVET_API_TOKEN) to one from the rivet_tokens file of the gateway's rivet_api location.",
  'api.forbidden': 'Give the API token the scopes "workers actors state alarms".',
  'api.read_only': 'Use a gateway that is not readonly.',
  'api.no_endpoint': 'Check the path of the API URL, and that the gateway is recent enough to store state.',
  'api.unavailable': "The gateway's error log says why.",
};

/** @param {Reply} reply */
export const mayPass = ({ status }) => status >= 500 || status === 429;

/**
 * Says what went wrong, and what to do about it.
 * @param {Reply} reply
 */
export function explain({ status, error, body, url }) {
  if (error === NO_ANSWER) return `${url} does not answer (${body}). ${advice[error]}`;
  if (!/^(api|auth|actor|worker|state)\./.test(error)) {
    return `${url} answered ${status} ${error}. Check that the API URL names a location with rivet_api.`;
  }
  return `${url} answered ${status} ${body.toString().trim()} ${advice[error] ?? ''}`.trimEnd();
}

/** @param {URL} url */
export const clientFor = (url) => (url.protocol === 'https:' ? https : http);

class Gateway {
  /** @param {string} text */
  constructor(text) {
    const url = new URL(text);
    const { Agent, request } = clientFor(url);
    this.url = url.origin + url.pathname.replace(/\/*$/, '/');
    this.path = this.url.slice(url.origin.length);
    this.host = url.hostname.replace(/^\[|\]$/g, '');
    this.port = url.port;
    this.request = request;
    this.shared = new Agent({ keepAlive: true, maxSockets: CONNECTIONS });
    this.urgent = new Agent({ keepAlive: true });
  }
}

export class Api {
  #gateways;
  #headers;

  /**
   * @param {string[]} urls
   * @param {string | undefined} token
   */
  constructor(urls, token) {
    this.#gateways = urls.map((url) => new Gateway(url));
    this.#headers = token ? { authorization: `Bearer ${token}` } : {};
  }

  /** The URL that calls go to now. */
  get url() {
    return this.#gateways[0].url;
  }

  /**
   * Makes one attempt. After a failure that may pass, the next call goes to another gateway.
   * @param {string} method
   * @param {string} path
   * @param {CallOptions} [options]
   * @param {(response: http.IncomingMessage) => void} [stream] Takes a 200 response, whose body is then not collected.
   * @returns {Promise<Reply>}
   */
  call(method, path, { body, timeout = TIMEOUT, urgent } = {}, stream = undefined) {
    const gateway = this.#gateways[0];

    return new Promise((resolve) => {
      let settled = false;
      /** @type {(status: number, error: string, body: Buffer) => void} */
      const settle = (status, error, body) => {
        if (settled) return;
        settled = true;
        const reply = { status, error, body, url: gateway.url + path };
        if (mayPass(reply) && this.#gateways[0] === gateway) this.#gateways.push(...this.#gateways.splice(0, 1));
        resolve(reply);
      };
      /** @param {NodeJS.ErrnoException} error */
      const fail = (error) => settle(503, NO_ANSWER, Buffer.from(error.code ?? error.message));

      const request = gateway.request({
        host: gateway.host,
        port: gateway.port,
        path: gateway.path + path,
        agent: urgent ? gateway.urgent : gateway.shared,
        headers: this.#headers,
        method,
        timeout,
      }, (response) => {
        const status = response.statusCode ?? 0;
        response.on('error', fail);
        if (stream && status === 200) {
          stream(response);
          settle(status, '', Buffer.alloc(0));
          return;
        }
        /** @type {Buffer[]} */
        const chunks = [];
        response.on('data', (chunk) => chunks.push(chunk));
        response.on('end', () => settle(status, String(response.headers['x-rivet-error'] ?? ''), Buffer.concat(chunks)));
      });
      request.on('error', fail);
      request.on('timeout', () => request.destroy(new Error(`silent for ${timeout} ms`)));
      request.end(body);
    });
  }

  /**
   * Repeats a call while it fails in a way that may pass, and while `wanted` holds.
   * @param {string} method
   * @param {string} path
   * @param {CallOptions} options
   * @param {() => boolean | Promise<boolean>} wanted
   */
  async insist(method, path, options, wanted) {
    for (let pause = 10; ; pause = Math.min(pause * 2, 500)) {
      const reply = await this.call(method, path, options);
      if (!mayPass(reply)) return reply;
      await sleep(pause * (0.5 + Math.random()));
      if (!await wanted()) return reply;
    }
  }

  close() {
    for (const { shared, urgent } of this.#gateways) {
      shared.destroy();
      urgent.destroy();
    }
  }
}
