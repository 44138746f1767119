// Workers are judged by their traffic, and new actors avoid those that fail.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createLab, inParallel, mutant, range, until } from '../lib/index.mjs';
import { actorsOn, answering, busyGateway, statusOf, untilHealth } from './site.mjs';

const route = 'rivet_create on; rivet_timeout 3s;';
const getAll = (gw, paths, options) => inParallel(paths, 4, (path) => gw.get(path, options));
let serial = 0;

/** Creates an actor and calls it. Returns its worker's ID. */
async function place(gw) {
  const { json: { actor: { actor_id: id } } } = await gw.put('/actors', { name: 'room', key: `k${serial++}` });
  await gw.get(`/gateway/${id}/`);
  return (await gw.get(`/api/actors/${id}`)).json.worker_id;
}

async function healthAfterOneActorFails(t, options) {
  const lab = await createLab(t);
  const worker = await lab.worker('w1', { handler: answering(500) });
  const [path] = await actorsOn(lab, worker, 1);
  const gw = await busyGateway(lab, options);
  await getAll(gw, Array(100).fill(path));
  return (await until(async () => {
    const status = await statusOf(gw, 'w1');
    return status.errors === 100 && status;
  })).health;
}

describe('health', { concurrency: 4 }, () => {
  test('new actors avoid a worker that is unreachable and one that only fails, and both are tried again', async (t) => {
    const lab = await createLab(t);
    const record = { lease_ms: 600000 };
    const [, broken, gone] = await Promise.all(['good', 'broken', 'gone'].map((id) => lab.worker(id, { record })));
    const { handler } = broken;
    broken.handler = answering(500);
    await gone.down();
    const gw = await busyGateway(lab, { route });
    const healths = async () => (await gw.get('/api/status')).json.workers.map(({ id, state, health }) => `${id} ${state} ${health}`).sort();

    const first = [];
    await until(async () => {
      first.push(await place(gw));
      assert.deepEqual(await healths(), ['broken ready failing', 'gone ready unreachable', 'good ready healthy']);
      return true;
    }, { timeout: 60000 });
    t.diagnostic(`placed before both verdicts: ${first}`);
    assert.match(gw.log, /\[warn\].* worker "gone" is unreachable, new actors will avoid it/);

    // Each may have had its one trial by now.
    const later = await inParallel(range(40), 8, () => place(gw));
    for (const id of ['broken', 'gone']) assert.ok(later.filter((owner) => owner === id).length <= 1, String(later));

    // No lease was broken.
    const owners = await Promise.all((await lab.bucket.keys('actors/')).map(async (key) => (await gw.get(`/api/${key}`)).json.worker_id));
    assert.deepEqual(owners.sort(), [...first, ...later].sort());

    broken.handler = handler;
    await gone.up();
    await until(async () => await place(gw) && (await healths()).every((line) => line.endsWith(' healthy')), { timeout: 60000, every: 200 });
    assert.match(gw.log, /worker "broken" is healthy again/);
  });

  test('a pool with no healthy worker still gets its actors, and a verdict outlasts a reload', async (t) => {
    const lab = await createLab(t);
    const worker = await lab.worker('w1', { handler: answering(503) });
    const paths = await actorsOn(lab, worker, 12);
    const gw = await busyGateway(lab, { route });
    await getAll(gw, paths);
    await untilHealth(gw, 'w1', 'failing');
    await gw.reload();
    assert.equal((await statusOf(gw, 'w1')).health, 'failing');
    assert.equal(await place(gw), 'w1');

    worker.handler = answering(404);
    await getAll(gw, paths);
    await untilHealth(gw, 'w1', 'healthy');
  });

  test("one actor's errors do not condemn its worker", async (t) => {
    assert.equal(await healthAfterOneActorFails(t), 'healthy');
    const module = await mutant('directory/traffic/health.c', 'bad >= NGX_RIVET_HEALTH_ACTORS', 'bad >= 1');
    assert.equal(await healthAfterOneActorFails(t, { module }), 'failing');
  });

  test('a worker is failing if it drops requests, refuses them all or hangs', async (t) => {
    const lab = await createLab(t);
    const scripts = { drops: { handler: (_seen, res) => res.destroy() }, refuses: { refuse: true }, hangs: { handler: () => {} } };
    const paths = await Promise.all(Object.entries(scripts).map(async ([id, script]) => actorsOn(lab, await lab.worker(id, script), 10)));
    const gw = await busyGateway(lab, { route: 'rivet_timeout 3s;' });
    await Promise.allSettled(paths.flat().map((path) => gw.get(path, { timeout: 13000 })));
    for (const id of Object.keys(scripts)) await untilHealth(gw, id, 'failing');
  });

  test('a client that leaves early is not held against the worker', async (t) => {
    const lab = await createLab(t);
    const worker = await lab.worker('w1', { handler: (seen) => (seen.url === '/last' ? 'done' : undefined) });
    const paths = await actorsOn(lab, worker, 10);
    const gw = await busyGateway(lab);
    const leaving = new AbortController();
    const calls = Promise.allSettled(paths.map((path) => gw.get(path, { signal: leaving.signal })));
    await until(() => worker.requests.length === 10);
    leaving.abort();
    await calls;
    await until(() => worker.requests.every(({ closed }) => closed));
    await gw.get(`${paths[0]}last`);
    await until(async () => (await statusOf(gw, 'w1')).responses === 1);
    assert.equal((await statusOf(gw, 'w1')).errors, 0);
  });
});
