// A cluster with the control API, and a worker's calls about state.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { apiSite, untilReady } from '../lib/api.mjs';
import { actorSite, createLab, until } from '../lib/index.mjs';

export function stateSite() {
  const site = actorSite('rivet_create on; rivet_destroy on;');
  return { ...site, server: site.server + apiSite() };
}

/** Gateway options for the same site on a directory. */
export function directorySite(dir) {
  fs.mkdirSync(dir, { recursive: true });
  const site = stateSite();
  return { ...site, store: false, http: `rivet_store file://${dir}; ${site.http}` };
}

export const frame = (line, data = '') => Buffer.concat([Buffer.from(`${JSON.stringify(line)}\n`), Buffer.from(data)]);

export function unframe(body) {
  const end = body.indexOf('\n');
  return { ...JSON.parse(body.subarray(0, end)), data: body.subarray(end + 1) };
}

export function ok(res) {
  assert.equal(res.status, 200, res.text);
  return res;
}

export const tryTakeOver = (gw, actor, worker, generation) => gw.post(`/_rivet/state/${actor}?worker=${worker}&generation=${generation}`);
export const trySave = (gw, actor, { ticket }, data, line, options) => gw.put(`/_rivet/state/${actor}`, frame({ ticket, ...line }, data), options);
export const takeOver = async (...args) => unframe(ok(await tryTakeOver(...args)).body);
export const save = async (...args) => ok(await trySave(...args)).json;

/** Gives the actor to the worker, which takes it over. */
export async function moveTo(gw, actor, worker) {
  const { generation } = ok(await gw.put(`/_rivet/actors/${actor}?force`, { worker_id: worker })).json;
  return takeOver(gw, actor, worker, generation);
}

/** A worker's stream, past its first gap. `notices()` are the events so far. */
export async function listenAs(gw, worker) {
  const stream = await gw.events(`/_rivet/alarms/${worker}`);
  assert.equal((await stream.next()).event, 'gap');
  stream.notices = () => stream.events.filter(({ event }) => event !== 'gap').map(({ data }) => JSON.parse(data));
  return stream;
}

export const entryKey = (time, version, actor) => `alarms/${String(time).padStart(16, '0')}.${version}.${actor}`;

/** Makes every pending clean-up long overdue, so that it is done at once, and waits until it is. */
export async function runCleanups(lab) {
  const pending = (await lab.bucket.keys('alarms/')).filter((key) => key.split('.')[1] === '0');
  assert.ok(pending.length > 0, 'no clean-up is pending');
  const time = Date.now() - 3600000;
  for (const key of pending) {
    await lab.bucket.put(entryKey(time, 0, key.split('.')[2]), '');
    await lab.bucket.delete(key);
  }
  await lab.publish('alarm.set', { alarm: time });
  await until(async () => !(await lab.bucket.keys('alarms/')).some((key) => key.includes(time)), { every: 50 });
}

/** Two gateways, the first behind a fault proxy, and the records of workers w1 and w2. */
export async function createCluster(t, options) {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  await Promise.all([lab.worker('w1'), lab.worker('w2')]);
  const [gw, other] = await Promise.all([
    lab.gateway({ ...stateSite(), via: proxy, node: 'a', ...options }),
    lab.gateway({ ...stateSite(), node: 'b', ...options }),
  ]);
  for (const gateway of [gw, other]) {
    await untilReady(gateway);
    await until(async () => (await gateway.get('/_rivet/status')).json.workers.length === 2);
  }
  return { lab, proxy, gw, other };
}
