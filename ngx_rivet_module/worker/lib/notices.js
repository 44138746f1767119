// The stream on which gateways tell a worker of alarms, destroyed actors and handovers.

import { createInterface } from 'node:readline';

/**
 * @import { IncomingMessage } from 'node:http'
 * @import { Api } from './api.js'
 *
 * @typedef {{ actor: string, generation: number, alarm?: number, destroyed?: boolean, to?: string }} Notice
 * @typedef {{ keep: number, interval_ms: number }} Share
 * @typedef {{ notice(notice: Notice | Share): void, gap(): void }} NoticeListener
 */

const SILENCE = 45000;
const RETRY = 200;

export class Notices {
  #api;
  #listener;
  /** @type {{ worker: string, url: string, response?: IncomingMessage } | undefined} */
  #stream;

  /**
   * @param {Api} api
   * @param {NoticeListener} listener
   */
  constructor(api, listener) {
    this.#api = api;
    this.#listener = listener;
  }

  /**
   * Opens the stream in place of any other, and opens it again whenever it ends.
   * @param {string} worker
   */
  async open(worker) {
    this.close();
    /** @type {{ worker: string, url: string, response?: IncomingMessage }} */
    const stream = { worker, url: this.#api.url };
    this.#stream = stream;
    const again = () => setTimeout(() => this.#stream === stream && this.open(worker), RETRY).unref();

    const reply = await this.#api.call('GET', `alarms/${worker}`, { urgent: true }, (response) => {
      if (this.#stream !== stream) {
        response.destroy();
        return;
      }
      stream.response = response.setTimeout(SILENCE).on('close', again);
      this.#read(response);
    });
    if (reply.status !== 200) again();
    return reply;
  }

  /** A gateway that has stopped answering calls may have left its stream open, so follow the calls. */
  follow() {
    if (this.#stream && this.#stream.url !== this.#api.url) this.open(this.#stream.worker);
  }

  close() {
    this.#stream?.response?.destroy();
    this.#stream = undefined;
  }

  /** @param {IncomingMessage} response */
  #read(response) {
    let event = '';
    let data = '';
    createInterface({ input: response }).on('error', () => {}).on('line', (line) => {
      if (line.startsWith('event:')) event = line.slice(6).trim();
      if (line.startsWith('data:')) data = line.slice(5);
      if (line !== '') return;
      if (event === 'gap') this.#listener.gap();
      else if (data.trimStart().startsWith('{')) this.#listener.notice(JSON.parse(data));
      event = data = '';
    });
  }
}
