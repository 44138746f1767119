// Requests at a fixed rate, whether or not earlier ones have been answered.

import net from 'node:net';
import { sleep, until } from '../lib/index.mjs';

const CONNECTIONS = 12000;

export class Load {
  /** `{sent, took, status}` for each request; the status of a broken connection is 0. */
  results = [];
  peak = 0;
  #idle = [];
  #sockets = new Set();
  #pending = 0;

  /** `path` is a function of the request's number. At most `spare` connections are kept idle. */
  constructor(port, { rate, path, from, spare = Infinity }) {
    Object.assign(this, { port, rate, path, from, spare });
  }

  #connect() {
    const socket = net.connect({ port: this.port, host: '127.0.0.1', localAddress: this.from, noDelay: true });
    let text = '';
    this.#sockets.add(socket);
    socket.setEncoding('latin1').on('error', () => {});
    socket.on('close', () => {
      this.#sockets.delete(socket);
      this.#finish(socket, 0);
    });
    socket.on('data', (chunk) => {
      text += chunk;
      const end = text.indexOf('\r\n\r\n');
      if (end < 0 || text.length < end + 4 + Number(/content-length: (\d+)/i.exec(text)[1])) return;
      this.#finish(socket, Number(text.slice(9, 12)));
      if (this.#idle.length < this.spare && !/connection: close/i.test(text)) this.#idle.push(socket);
      else socket.resetAndDestroy();
      text = '';
    });
    return socket;
  }

  #finish(socket, status) {
    if (socket.sent === undefined) return;
    this.results.push({ sent: socket.sent, took: performance.now() - socket.sent, status });
    socket.sent = undefined;
    this.#pending--;
  }

  #send(n) {
    let socket;
    do socket = this.#idle.pop(); while (socket && !socket.writable);
    socket ??= this.#connect();
    socket.sent = performance.now();
    socket.write(`GET ${this.path(n)} HTTP/1.1\r\nHost: a\r\n\r\n`);
    this.peak = Math.max(this.peak, ++this.#pending);
  }

  /** Sends while `scenario` runs, for at most two minutes, and then waits for the answers. */
  async during(scenario) {
    const start = performance.now();
    let n = 0;
    const timer = setInterval(() => {
      const due = Math.floor(Math.min(performance.now() - start, 120000) * this.rate / 1000);
      for (; n < due; n++) {
        // What is long overdue is left out, and shows as a lower rate.
        if (this.#pending < CONNECTIONS && due - n <= this.rate / 4) this.#send(n);
      }
    }, 2);
    try {
      await scenario();
      clearInterval(timer);
      this.seconds = (performance.now() - start) / 1000;
      await until(() => this.#pending === 0, { timeout: 60000, what: 'the last answers' });
    } finally {
      clearInterval(timer);
      this.#sockets.forEach((socket) => socket.destroy());
    }
    return this;
  }

  for(seconds) {
    return this.during(() => sleep(seconds * 1000));
  }

  /** How many got each status. */
  statuses(which = () => true) {
    const counts = {};
    for (const { status } of this.results.filter(which)) counts[status] = (counts[status] ?? 0) + 1;
    return counts;
  }

  slowest(status) {
    return Math.round(this.results.reduce((most, one) => (one.status === status ? Math.max(most, one.took) : most), 0));
  }

  /** The share of the rate that was reached. */
  get reached() {
    return this.results.length / this.seconds / this.rate;
  }

  toString() {
    return `${JSON.stringify(this.statuses())} at ${Math.round(this.reached * this.rate)}/s of ${this.rate}/s, `
      + `up to ${this.peak} at once`;
  }
}
