// Keeps the app running, and connected.

import { setTimeout as sleep } from 'node:timers/promises';
import { atMost, Signal } from '../lib/waiting.js';
import { Child } from './child.js';
import { startEndpoint } from './endpoint.js';
import { Link } from './link.js';

/**
 * @import { Duplex } from 'node:stream'
 * @import { WebSocket } from 'ws'
 * @import { Options } from './options.js'
 */

/** After this many runs in a row that end before they connect, another worker had better have the actors. */
const MAX_FAILED_RUNS = 3;
const SLOW_START = 15000;
const EXIT_WAIT = 5000;

export class App {
  /** @type {Link | undefined} */
  link;
  /** @type {Child | undefined} */
  #child;
  #connected = new Signal();
  #incompatible = '';
  #frozen = false;
  #restarts = true;
  #options;
  #log;

  /**
   * @param {Options} options
   * @param {(line: string) => void} log
   */
  constructor(options, log) {
    this.#options = options;
    this.#log = log;
  }

  /** Resolves when the app first is ready for actors. */
  get connected() {
    return this.#connected.fired;
  }

  /** Runs the app again whenever it ends. Rejects if it cannot be kept running. */
  async run() {
    const { RIVET_API_TOKEN: _api, RIVET_CLIENT_TOKEN: _client, RIVET_ENGINE: _engine, ...inherited } = process.env;
    const endpoint = await startEndpoint(this.#options, {
      connected: (socket, transport) => this.#accept(socket, transport),
      incompatible: (cause) => {
        this.#incompatible = cause;
        this.kill();
      },
      log: this.#log,
    });
    const env = { ...inherited, ...endpoint, RIVET_POOL: this.#options.pool };

    for (let failures = MAX_FAILED_RUNS - 1; this.#restarts;) {
      const { outcome, wasReady } = await this.#runOnce(env);
      if (this.#incompatible) throw new Error(this.#incompatible);
      if (!this.#restarts) return;
      failures = wasReady ? 0 : failures + 1;
      if (failures === MAX_FAILED_RUNS) {
        throw new Error(`the app ${outcome} before it was ready. Its command must call registry.start(), and keep running.`);
      }
      this.#log(`the app ${outcome}, and is started again`);
      await sleep(100 + 1000 * failures);
    }
  }

  /** @param {NodeJS.ProcessEnv} env */
  async #runOnce(env) {
    const hint = setTimeout(() => {
      if (!this.link) this.#log('the app has not connected yet. It must call registry.start(), with no "endpoint" in setup().');
    }, SLOW_START);
    this.link = undefined;
    this.#child = new Child(this.#options.command, env);
    this.freeze(this.#frozen);

    const outcome = await this.#child.ended;
    const link = /** @type {Link | undefined} */ (this.link);
    clearTimeout(hint);
    link?.close();
    return { outcome, wasReady: link?.names !== undefined };
  }

  /**
   * @param {WebSocket} socket
   * @param {Duplex} transport
   */
  #accept(socket, transport) {
    if (this.link) {
      this.#log('a second runtime connected, and is refused. Run one ngx-rivet-worker for each process of the app.');
      socket.terminate();
      return;
    }
    const child = this.#child;
    this.link = new Link(socket, transport, {
      ready: this.#connected.fire,
      // Its actors are given up now, so it must not go on running them. One that had none may be about to exit.
      closed: () => setTimeout(() => child?.signal('SIGKILL'), this.link?.hosts.size ? 0 : EXIT_WAIT),
    });
  }

  /** @param {boolean} frozen */
  freeze(frozen) {
    this.#frozen = frozen;
    this.#child?.signal(frozen ? 'SIGSTOP' : 'SIGCONT');
  }

  /** Ends this run at once. */
  kill() {
    this.#frozen = false;
    if (this.link) this.link.ready = false;
    this.#child?.signal('SIGKILL');
  }

  /** The present run is the last. */
  stopRestarting() {
    this.#restarts = false;
  }

  async stop() {
    this.stopRestarting();
    if (this.#frozen) this.kill();
    this.#child?.signal('SIGTERM');
    await atMost(EXIT_WAIT, Promise.resolve(this.#child?.ended));
    this.kill();
  }
}
