// The gateway's counters over time, and the rates that follow from them.

import { call } from './api.js';
import { span, sum } from './view.js';

/**
 * @typedef {{ id: string, address: string, pool: string, state: string, health: string, version?: number,
 *   weight?: number, capacity?: number, requests: number, errors: number, responses: number, response_ms: number,
 *   sockets: number }} WorkerStatus
 * @typedef {{ node: string, ready: boolean, blind: boolean, readonly: boolean, poll_age_ms: number,
 *   logs: { name: string, behind: number, retired: boolean }[], workers: WorkerStatus[] }} Status
 * @typedef {{ time: number, status: Status, metrics: Map<string, number> }} Sample
 * @typedef {{ seconds: number, rises: Map<string, number> }} Step
 * @typedef {{ rates: number[], rate: number, errorRate: number, latency: number }} Load
 */

/** @returns {Promise<Sample>} */
export async function takeSample() {
  const [status, text] = await Promise.all(['status', 'metrics'].map((path) => call(path, { timeout: 8000 })));
  const metrics = new Map();
  for (const [, series, value] of text.matchAll(/^rivet_(?!worker_|\w+_bucket)(\S+) (\S+)$/gm)) {
    metrics.set(series, Number(value));
  }
  return { time: performance.now(), status: JSON.parse(status), metrics };
}

/**
 * The sum of the series that match.
 * @param {Map<string, number>} metrics
 * @param {RegExp} pattern
 */
export const total = (metrics, pattern) => sum([...metrics].filter(([series]) => pattern.test(series)).map(([, n]) => n));

export class Trends {
  /** @type {Sample | undefined} */
  last;
  /** @type {Step[]} */
  steps = [];
  /** @type {Map<string, Load>} */
  loads = new Map();
  /** Counters since the page began to watch, for what needs a long view. @type {Step} */
  whole = { seconds: 0, rises: new Map() };

  /**
   * Is it from the same run of the same gateway?
   * @param {Sample} sample
   */
  continues({ status, metrics }) {
    return this.last?.status.node === status.node
      && total(metrics, /^store_requests_total/) >= total(this.last.metrics, /^store_requests_total/);
  }

  /** @param {Sample} sample */
  add(sample) {
    const { last, whole } = this;
    this.last = sample;
    if (!last) return;

    const seconds = (sample.time - last.time) / 1000;
    const rises = new Map([...sample.metrics].map(([series, n]) => [series, Math.max(n - (last.metrics.get(series) ?? 0), 0)]));
    this.steps = [...this.steps, { seconds, rises }].slice(-span);
    whole.seconds += seconds;
    rises.forEach((n, series) => whole.rises.set(series, n + (whole.rises.get(series) ?? 0)));

    const before = new Map(last.status.workers.map((worker) => [worker.id, worker]));
    this.loads = new Map(sample.status.workers.map((worker) => {
      /** @param {'requests' | 'errors' | 'responses' | 'response_ms'} name */
      const rise = (name) => Math.max(worker[name] - (before.get(worker.id)?.[name] ?? 0), 0);
      const rate = rise('requests') / seconds;
      const rates = [...this.loads.get(worker.id)?.rates ?? [], rate].slice(-span);
      return [worker.id, { rates, rate, errorRate: rise('errors') / seconds, latency: rise('response_ms') / rise('responses') }];
    }));
  }

  /**
   * For each step, how fast the matching counters rose, a second.
   * @param {RegExp} pattern
   */
  rates(pattern) {
    return this.steps.map(({ seconds, rises }) => total(rises, pattern) / seconds);
  }

  /**
   * @param {WorkerStatus} worker
   * @returns {Load}
   */
  load(worker) {
    return this.loads.get(worker.id) ?? { rates: [], rate: NaN, errorRate: NaN, latency: NaN };
  }
}
