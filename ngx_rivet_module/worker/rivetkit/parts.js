// The traffic of parts for all of a worker's actors, and a cache of them, within fixed memory.

import { Limit } from '../lib/waiting.js';

/** @import { Actor } from '../lib/types.js' */

const CACHED_PARTS = 128;

/** Whoever reads or builds a part does so in a turn of this. */
export const transfers = new Limit(16);

/** @type {Map<string, Buffer>} The least recently used comes first. */
const cache = new Map();

/**
 * @param {string} key
 * @param {Buffer} part
 */
function remember(key, part) {
  cache.delete(key);
  cache.set(key, part);
  if (cache.size > CACHED_PARTS) cache.delete(/** @type {string} */ (cache.keys().next().value));
}

/**
 * @param {Actor} actor
 * @param {string} name
 */
export async function readPart(actor, name) {
  const key = `${actor.id}/${name}`;
  const part = cache.get(key) ?? await actor.getPart(name);
  remember(key, part);
  return part;
}

/**
 * @param {Actor} actor
 * @param {Buffer} part
 * @param {string} [replaced] The part that this one succeeds.
 */
export async function writePart(actor, part, replaced) {
  const name = await actor.putPart(part);
  cache.delete(`${actor.id}/${replaced}`);
  remember(`${actor.id}/${name}`, part);
  return name;
}
