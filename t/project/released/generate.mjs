// Records what a released module stores: node t/project/released/generate.mjs MODULE.so
// The files beside this one came from release 1917387. Never make them again with a later module.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { untilReady } from '../../lib/api.mjs';
import { createLab, until } from '../../lib/index.mjs';
import { cacheFiles, fixture, site, storeDigest } from './site.mjs';

const lab = await createLab();

async function ok(sending) {
  const res = await sending;
  assert.equal(res.status, 200, res.text);
  return res;
}

/** Fills an empty cache, and returns the name of each path's file, which is the hash of its key. */
async function fill(gateway, paths) {
  cacheFiles(gateway).forEach((name) => fs.rmSync(gateway.path(`cache/${name}`)));
  const names = {};
  for (const path of paths) {
    await ok(gateway.get(path));
    names[path] = await until(() => cacheFiles(gateway).find((name) => !Object.values(names).includes(name)));
  }
  return names;
}

try {
  const worker = await lab.worker('w1', { record: false });
  const options = { ...site(worker), module: process.argv[2] };
  const first = await lab.gateway({ ...options, node: 'first' });
  await untilReady(first);
  const put = (path, body) => ok(first.put(`/_rivet/${path}`, body));

  await put('workers/w1', { address: worker.address, lease_ms: 86400000 });
  await put('workers/draining', { address: worker.address, pool: 'spare', state: 'draining' });
  await put('workers/dead', { address: worker.address, pool: 'spare' });
  await ok(first.delete('/_rivet/workers/dead'));
  for (const id of ['by-id', 'cached', 'asleep', 'destroyed']) await put(`actors/${id}`, { worker_id: 'w1' });
  await put('actors/asleep?force', { worker_id: null });
  await ok(first.delete('/_rivet/actors/destroyed?force'));
  await ok(first.put('/actors?namespace=default', { name: 'room', key: 'lobby', input: 'aGk=' }));
  await put('config/banner', 'Grüße\naus Köln');

  const paths = ['/pages/kept', '/pages/url', '/pages/whole', '/pages/long/prefix/a', '/gateway/cached/a', '/pages/late'];
  const before = await fill(first, paths);
  await ok(first.post('/_rivet/publish/cache.purge', {
    urls: ['/pages/url', 'http://127.0.0.1/pages/whole'], prefixes: ['/pages/long/pre'], tags: ['tag'], actors: ['cached'],
  }));
  await first.stop();
  const state = fs.readFileSync(first.path('state'));
  assert.deepEqual(state.subarray(20, 52), storeDigest(lab.bucket));

  // One purge that the state file does not have.
  const second = await lab.gateway({ ...options, node: 'second' });
  await untilReady(second);
  const { log } = (await ok(second.post('/_rivet/publish/cache.purge', { urls: ['/pages/late'] }))).json;
  await until(async () => (await lab.bucket.json('hint')).log === log);
  await second.stop();

  const objects = {};
  for (const key of await lab.bucket.keys()) objects[key] = (await lab.bucket.get(key)).text;

  await first.start();
  await untilReady(first);
  const after = await fill(first, paths);

  fs.writeFileSync(fixture('state'), state);
  fs.writeFileSync(fixture('bucket.json'), `${JSON.stringify(objects, null, 2)}\n`);
  fs.writeFileSync(fixture('cache.json'), `${JSON.stringify({ before, after }, null, 2)}\n`);
} finally {
  await lab.close();
}
