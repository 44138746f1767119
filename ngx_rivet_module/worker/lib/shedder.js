// Gives actors up at a steady pace, when a rebalancing asks for that.

import { setTimeout as sleep } from 'node:timers/promises';

/**
 * @import { Share } from './notices.js'
 * @import { Slot } from './slot.js'
 */

export class Shedder {
  #slots;
  /** @type {Share | undefined} */
  #share;
  /** @type {Set<Slot>} */
  #leaving = new Set();

  /** @param {Map<string, Slot>} slots */
  constructor(slots) {
    this.#slots = slots;
  }

  /**
   * Takes the place of any earlier share. Actors with the fewest clients go first.
   * @param {Share} share
   */
  async shed(share) {
    this.#share = share;
    const excess = () => this.#slots.size - this.#leaving.size - share.keep;
    const chosen = [...this.#slots.values()].filter((slot) => !this.#leaving.has(slot))
      .sort((a, b) => a.clients - b.clients)
      .slice(0, Math.max(excess(), 0));

    // All of a pool's workers are asked at the same moment.
    let pause = share.interval_ms * Math.random();
    for (const slot of chosen) {
      await sleep(pause, undefined, { ref: false });
      if (this.#share !== share || excess() <= 0) return;
      this.#leaving.add(slot);
      slot.handOver({ optional: true }).then(() => this.#leaving.delete(slot));
      pause = share.interval_ms;
    }
  }
}
