import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';
import { apiSite, assertRefused } from '../lib/api.mjs';
import { exampleWorker } from './example-worker.mjs';
import { actorSite, createLab, range, request, until, websocket } from '../lib/index.mjs';

let lab, proxy, gw, one, two;

before(async () => {
  lab = await createLab();
  proxy = await lab.proxy();
  const site = actorSite('rivet_create on; rivet_timeout 3s;');
  gw = await lab.gateway({ ...site, server: site.server + apiSite(), via: proxy });
  [one, two] = await Promise.all([exampleWorker(lab, gw), exampleWorker(lab, gw)]);
});

after(() => lab.close());

const assign = async (actor, worker) => (await gw.put(`/_rivet/actors/${actor}?force`, { worker_id: worker.id })).json.generation;

const routedTo = (id, actor, generation) => ({ 'x-rivet-worker': id, 'x-rivet-actor': actor, 'x-rivet-actor-generation': generation });

/** What a gateway would send, whatever the records say. */
const direct = (worker, actor, generation, { id = worker.id, body } = {}) => request(worker.port, '/request/', {
  method: 'POST', body, headers: routedTo(id, actor, generation),
});

test('the example worker counts by action, raw request and socket', async () => {
  await assign('a1', one);
  const action = (name, args) => gw.post(`/gateway/a1/action/${name}`, { args });
  const sockets = [await gw.websocket('/gateway/a1/websocket/'), await gw.websocket('/gateway/a1/websocket/')];
  assert.deepEqual((await action('increment', [5])).json, { output: 5 });
  assert.deepEqual((await gw.post('/gateway/a1/request/')).json, { count: 6, worker: one.id, generation: 1 });
  sockets[0].send('-2');
  await until(() => sockets.every((socket) => socket.messages.length === 4));
  assert.deepEqual(sockets[1].messages.map((text) => JSON.parse(text).count), [0, 5, 6, 4]);

  assertRefused(await action('increment', ['5']), 400, 'actor.invalid_request', /whole number/);
  assertRefused(await action('other', []), 404, 'actor.action_not_found');
  assert.deepEqual((await action('getCount', [])).json, { output: 4 });

  await assign('a1', two);
  await Promise.all(sockets.map((socket) => socket.closed));
  assert.deepEqual((await action('increment', [])).json, { output: 5 });
});

test('it refuses what the record does not give it, and cannot save once a newer generation has taken over', async () => {
  await assign('a2', one);
  for (const refused of [direct(one, 'a2', 1, { id: two.id, body: 'x'.repeat(500000) }), direct(two, 'a2', 1), direct(one, 'a2', 2), direct(one, 'none', 0)]) {
    assertRefused(await refused, 421, 'actor.wrong_worker');
  }
  assert.equal((await direct(one, 'a2', 1)).json.count, 1);
  assert.equal((await direct(two, 'a2', await assign('a2', two))).json.count, 2);
  assertRefused(await direct(one, 'a2', 1), 502, 'actor.save_failed', /fenced/);
  assertRefused(await direct(one, 'a2', 1), 421, 'actor.wrong_worker');
  assert.equal((await direct(two, 'a2', 2)).json.count, 3);
});

test('an actor that is destroyed and made again counts from nothing', async () => {
  const count = () => gw.post('/gateway/counter/request/?rvt-method=getOrCreate&rvt-key=k');
  const actor = (await count()).headers['x-rivet-actor'];
  assert.equal((await count()).json.count, 2);
  await gw.delete(`/_rivet/actors/${actor}?force`);
  assert.equal((await count()).json.count, 1);
});

test('it stops an actor that is destroyed, also if it hears only of a gap, and keeps the others', async (t) => {
  const lab = await createLab(t);
  const gateway = await lab.gateway({ server: apiSite() });
  const worker = await exampleWorker(lab, gateway);
  await Promise.all(['told', 'untold', 'kept'].map((actor) => lab.actor(actor, worker, { generation: 1 })));
  // Straight to the worker, as a gateway would close the sockets by itself.
  const open = (actor) => websocket(worker.port, '/websocket/', { headers: routedTo(worker.id, actor, 1) });
  const [untold, kept] = [await open('untold'), await open('kept')];

  await lab.actor('untold', null, { generation: 2, destroyed: true });
  await gateway.reload();
  assert.equal((await until(() => Promise.race([untold.closed, null]), { timeout: 20000 })).code, 1012);

  const told = await open('told');
  assert.equal((await gateway.delete('/_rivet/actors/told?force')).status, 200);
  assert.equal((await until(() => Promise.race([told.closed, null]), { timeout: 20000 })).code, 1012);
  kept.send('3');
  await until(() => kept.messages.includes('{"count": 3}'));
});

test('requests that come together share one take-over, and their saves', async () => {
  await assign('a5', one);
  const hold = proxy.rule({ key: 'state/heads/a5' }, { delay: 200 });
  const replies = await Promise.all(range(20).map(() => direct(one, 'a5', 1)));
  hold.release();
  assert.deepEqual(replies.map(({ json }) => json.count - 1).sort((a, b) => a - b), range(20));
  assert.ok(hold.hits.length <= 6, `${hold.hits.length} requests to the store`);
  assert.equal((await direct(two, 'a5', await assign('a5', two))).json.count, 21);
});

test('while it drains, it releases an actor that is wanted, and one whose record names no pool', async () => {
  const worker = await exampleWorker(lab, gw);
  await Promise.all([lab.actor('poolless', worker, { generation: 1 }), assign('idle', worker), assign('wanted', worker)]);
  for (const actor of ['poolless', 'idle', 'wanted']) await gw.post(`/gateway/${actor}/request/`);
  const slow = proxy.rule({ method: 'PUT', key: 'actors/poolless' }, { hold: true });
  worker.kill('SIGTERM');
  await slow.reached();
  const { status, json } = await gw.post('/gateway/wanted/request/');
  slow.release();
  assert.deepEqual([status, json.count, json.worker === worker.id], [200, 2, false]);
  await until(async () => (await lab.bucket.json(`workers/${worker.id}`)).state === 'dead');
  assert.equal((await lab.bucket.json('actors/poolless')).pool, 'default');
  assert.equal((await lab.bucket.json('actors/idle')).generation, 1);
  assert.equal((await gw.post('/gateway/idle/request/')).json.count, 2);
});

test('it pauses when the store is down for longer than its lease, and resumes under the same ID', async () => {
  const worker = await exampleWorker(lab, gw, { lease: 2000 });
  const { id } = worker;
  await assign('a3', worker);
  assert.equal((await direct(worker, 'a3', 1)).status, 200);
  await proxy.down();
  await until(async () => (await direct(worker, 'a3', 1)).status === 421, { every: 100 });
  await proxy.up();
  await until(async () => (await direct(worker, 'a3', 1, { id })).status === 200, { every: 100 });
});

test('it leaves a gateway that hangs, and does not go back to it for every other call', async () => {
  const hung = await lab.worker('hung', { record: false });
  hung.handler = () => new Promise(() => {});
  const worker = await exampleWorker(lab, [{ url: `http://${hung.address}` }, gw], { lease: 3000 });
  await assign('a4', worker);
  const asked = hung.requests.length;
  assert.equal((await direct(worker, 'a4', 1)).status, 200);
  assert.equal(hung.requests.length, asked);
});
