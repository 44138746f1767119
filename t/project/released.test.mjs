// What release 1917387 stored opens whole: bucket format 1 and state file format 1. See released/generate.mjs.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { assertRefused, metrics, untilReady } from '../lib/api.mjs';
import { createLab, until } from '../lib/index.mjs';
import { cacheFiles, fixture, sha256, site, storeDigest } from './released/site.mjs';

const objects = JSON.parse(fs.readFileSync(fixture('bucket.json')));
const cache = JSON.parse(fs.readFileSync(fixture('cache.json')));
const state = fs.readFileSync(fixture('state'));

const keys = Object.keys(objects);
const hint = JSON.parse(objects.hint);
const isLate = (key) => key === 'hint' || key.includes(hint.log);
const heads = keys.filter((key) => key.startsWith('heads/')).map((key) => [key.slice(6), JSON.parse(objects[key]).last]);
const positions = async (gw) => (await gw.get('/_rivet/status')).json.logs.map(({ name, batch }) => [name, batch]).sort();

/** Objects are as old as the store says, so these are new. Only the worker's port is changed. */
async function restore(t, wanted = keys) {
  const lab = await createLab(t);
  const worker = await lab.worker('w1', { record: false });
  await Promise.all(wanted.map((key) => lab.bucket.put(key, objects[key].replace(/127\.0\.0\.1:\d+/, worker.address))));
  return { lab, worker };
}

/** A gateway with the state file, as if it had just been written for this store: its time, store and checksum are new. */
async function resume(lab, options) {
  const body = Buffer.from(state.subarray(0, -32));
  assert.deepEqual(state.subarray(-32), sha256(body));
  body.writeBigUInt64LE(BigInt(Date.now() - 1000), 12);
  storeDigest(lab.bucket).copy(body, 20);
  const gw = await lab.gateway({ ...options, files: { state: Buffer.concat([body, sha256(body)]) } });
  await untilReady(gw);
  return gw;
}

async function assertCachedAs(gw, path, name) {
  const known = cacheFiles(gw);
  assert.equal((await gw.get(path)).headers['x-cache'], 'MISS');
  assert.equal(await until(() => cacheFiles(gw).find((file) => !known.includes(file))), name, path);
}

test('the released actors, workers and settings mean what they did', async (t) => {
  const { lab, worker } = await restore(t);
  const gw = await lab.gateway(site(worker));
  await untilReady(gw);

  for (const key of keys.filter((key) => /^(actors|workers)\//.test(key))) {
    assert.deepEqual((await gw.get(`/_rivet/${key}`)).json, await lab.bucket.json(key), key);
  }
  const workers = async () => (await gw.get('/_rivet/status')).json.workers.map(({ id, pool, state }) => [id, pool, state]).sort();
  await until(async () => (await workers()).length === 3);
  assert.deepEqual(await workers(), [['dead', 'spare', 'dead'], ['draining', 'spare', 'draining'], ['w1', 'default', 'ready']]);

  const route = async (path) => {
    const { json, headers } = await gw.get(`/gateway/${path}`);
    return [json.worker, json.actor, headers['x-rivet-actor-generation']];
  };
  const keyed = keys.find((key) => /^actors\/\w{32}$/.test(key)).slice(7);
  assert.deepEqual(await route('by-id/'), ['w1', 'by-id', '1']);
  assert.deepEqual(await route('room/?rvt-method=get&rvt-key=lobby'), ['w1', keyed, '1']);
  assert.deepEqual(await route('asleep/'), ['w1', 'asleep', '3']);
  assertRefused(await gw.get('/gateway/destroyed/'), 404, 'actor.not_found');

  assert.equal((await gw.get('/banner')).text, 'Grüße aus Köln');
  assert.equal((await gw.get('/_rivet/config/banner')).text, 'Grüße\naus Köln');
  assert.doesNotMatch(gw.log, /\[warn\]|\[error\].*invalid/);
});

test('the released state file and logs give the cache keys that the release used', async (t) => {
  const { lab, worker } = await restore(t);
  const gw = await resume(lab, site(worker));
  assert.doesNotMatch(gw.log, /\[(warn|error)\]/);
  assert.deepEqual(await positions(gw), heads);
  const counts = await metrics(gw);
  assert.deepEqual([counts.rivet_gaps_total, counts.rivet_events_delivered_total], [0, 1]);

  for (const [path, name] of Object.entries(cache.after)) {
    assert.equal(name === cache.before[path], path === '/pages/kept', `only what was purged has a new key: ${path}`);
    await assertCachedAs(gw, path, name);
  }
});

test('nothing of the released state file is lost when it is saved again', async (t) => {
  const { lab, worker } = await restore(t, keys.filter((key) => !isLate(key)));
  const gw = await resume(lab, site(worker));
  await gw.stop();
  assert.deepEqual(fs.readFileSync(gw.path('state')).subarray(52, -32), state.subarray(52, -32));
});

test('the released hint leads to its batch before the next poll', async (t) => {
  const { lab, worker } = await restore(t, keys.filter((key) => !isLate(key)));
  const gw = await resume(lab, site(worker, 'poll=20m max_lag=off'));
  await assertCachedAs(gw, '/pages/late', cache.before['/pages/late']);
  for (const key of keys.filter(isLate).sort()) await lab.bucket.put(key, objects[key]);
  await until(async () => (await positions(gw)).some(([name, batch]) => name === hint.log && batch === hint.batch));
  await assertCachedAs(gw, '/pages/late', cache.after['/pages/late']);
});
