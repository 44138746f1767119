// The control API's calls that go page by page.

import { ok } from '../state/site.mjs';

/** Follows the cursor to its end, asking the gateways in turn, and returns the actors of all pages. */
export async function allPages(gateways, method, target, options) {
  const actors = [];
  for (let cursor = '', page = 0; cursor !== null; page++) {
    const url = `/_rivet/${target}${target.includes('?') ? '&' : '?'}cursor=${cursor}`;
    const { json } = ok(await gateways[page % gateways.length].get(url, { ...options, method }));
    actors.push(...json.actors);
    cursor = json.cursor;
  }
  return actors;
}

/** Creates an actor as a client does, and returns its ID. */
export async function create(gw, namespace, name, key, options) {
  const body = { name, key, input: Buffer.from(`input of ${key}`).toString('base64') };
  return ok(await gw.put(`/actors?${new URLSearchParams({ namespace })}`, body, options)).json.actor.actor_id;
}

export const ids = (actors) => actors.map(({ id }) => id).sort();
