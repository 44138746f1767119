// Ways to wait: for a while, for a turn, or for a signal.

/**
 * Waits for `promise`, but no longer than `ms`.
 * @param {number} ms
 * @param {Promise<unknown>} promise
 * @returns {Promise<void>}
 */
export function atMost(ms, promise) {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(resolve, Math.max(ms, 0));
    promise.then(() => resolve(), reject).finally(() => clearTimeout(timer));
  });
}

export class Signal {
  fire = () => {};
  /** @type {Promise<void>} */
  fired = new Promise((resolve) => { this.fire = resolve; });
}

/** Runs tasks in the order of their arrival, a limited number at a time. */
export class Limit {
  #free;
  /** @type {Set<(value?: unknown) => void>} */
  #waiting = new Set();

  /** @param {number} width */
  constructor(width) {
    this.#free = width;
  }

  /**
   * @template T
   * @param {() => T | Promise<T>} task
   * @returns {Promise<T>}
   */
  async run(task) {
    if (this.#free > 0) this.#free--;
    else await new Promise((resolve) => this.#waiting.add(resolve));
    try {
      return await task();
    } finally {
      const [next] = this.#waiting;
      if (this.#waiting.delete(next)) next();
      else this.#free++;
    }
  }
}
