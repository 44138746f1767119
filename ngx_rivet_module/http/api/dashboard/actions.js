// What the page can do: look an actor up, drain a worker and send a purge.

import { call, reason } from './api.js';
import { byId, confirmed, element, field, write } from './view.js';

/**
 * Runs a write, and says how it went.
 * @param {string} id where to say it
 * @param {string} what
 * @param {() => Promise<string>} action
 */
async function report(id, what, action) {
  write(byId(id), 'Sending…', 'note');
  try {
    write(byId(id), await action(), 'good');
  } catch (error) {
    write(byId(id), `${what} failed: ${reason(error)}.`, 'bad');
  }
}

/** @param {string} id */
export async function drain(id) {
  if (!await confirmed(`Drain ${id}?`, 'No gateway will give it a new actor.', 'Drain')) return;
  await report('drained', `Draining ${id}`, async () => {
    await call(`workers/${id}`, { method: 'PUT', body: { state: 'draining' } });
    return `${id} is draining.`;
  });
  byId('drained').scrollIntoView({ block: 'nearest' });
}

/** @param {Record<string, unknown>} record */
function describeActor(record) {
  const summary = record.destroyed ? 'Destroyed' : record.worker_id ? `On worker ${record.worker_id}` : 'Asleep';
  const members = Object.entries(record).flatMap(([name, value]) => {
    const text = name.endsWith('_ts') && typeof value === 'number' ? new Date(value).toLocaleString()
      : typeof value === 'string' ? value : JSON.stringify(value);
    return [element('dt', '', name), element('dd', '', text.length > 1100 ? `${text.slice(0, 1100)}…` : text)];
  });
  return [element('strong', '', summary), element('dl', '', ...members)];
}

async function lookUp() {
  const id = field('actor').value.trim();
  const result = element('div', 'note', 'Reading…');
  byId('found').replaceChildren(result);
  try {
    // A slash or dots alone would lead to another endpoint.
    if (!/^(?!\.+$)[\w.-]+$/.test(id)) throw new Error('an ID has only A-Z a-z 0-9 . _ -');
    result.replaceChildren(...describeActor(JSON.parse(await call(`actors/${id}`))));
    result.className = '';
  } catch (error) {
    write(result, `The lookup failed: ${reason(error)}.`, 'bad');
  }
}

async function purge() {
  const kind = field('kind').value;
  const values = field('values').value.split('\n').map((line) => line.trim()).filter(Boolean);
  const body = { [kind]: kind === 'all' || values, soft: field('soft').checked || undefined };
  if (kind === 'all' && !await confirmed('Purge everything?', 'This affects every cached response on every gateway.', 'Purge everything')) return;
  await report('purged', 'The purge', async () => {
    if (kind !== 'all' && values.length === 0) throw new Error('it names nothing');
    const { batch } = JSON.parse(await call('publish/cache.purge', { method: 'POST', body }));
    return `Published in batch ${batch}. Every running gateway will apply it.`;
  });
}

/**
 * @param {string} id
 * @param {() => unknown} action
 */
export function onSubmit(id, action) {
  byId(id).onsubmit = (event) => {
    event.preventDefault();
    action();
  };
}

export function setUpActions() {
  onSubmit('lookup', lookUp);
  onSubmit('purge', purge);
  byId('kind').onchange = () => { field('values').disabled = field('kind').value === 'all'; };
}
