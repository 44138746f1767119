// What is left of a destroyed actor, and DELETE actors?namespace=.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import http2 from 'node:http2';
import path from 'node:path';
import { describe, test } from 'node:test';
import { apiSite, assertRefused, untilReady } from '../lib/api.mjs';
import { actorSite, inParallel, mustRun, provide, range, root, until } from '../lib/index.mjs';
import { createCluster, ok, runCleanups, save, takeOver } from '../state/site.mjs';
import { allPages, create, ids } from './pages.mjs';

/** An actor whose key, input, state and part all say "secret". */
async function createWithState(gw, namespace, name, i) {
  const id = await create(gw, namespace, name, `secret${i}@example.com`);
  const held = await takeOver(gw, id, ok(await gw.get(`/_rivet/actors/${id}`)).json.worker_id, 1);
  const parts = [`${held.version}.p`];
  ok(await gw.put(`/_rivet/state/${id}/${parts[0]}`, 'secret'));
  await save(gw, id, held, 'secret', { parts });
  return id;
}

/** Waits until the bucket has nothing of these actors but bare records and empty heads. */
const untilErased = (lab, actors) => until(async () => {
  for (const key of (await lab.bucket.keys('')).filter((key) => key.split(/[/.~]/).some((part) => actors.includes(part)))) {
    assert.match(key, /^(actors|state\/heads|alarms)\//);
    assert.doesNotMatch((await lab.bucket.get(key))?.text ?? '', /secret|acme/);
  }
  for (const id of actors) {
    assert.deepEqual(Object.keys(await lab.bucket.json(`actors/${id}`)).sort(), ['create_id', 'destroy_ts', 'destroyed', 'generation', 'worker_id']);
  }
  return true;
}, { every: 100 });

describe('erasing', { concurrency: 2 }, () => {
  test('leaves only a fence of an actor that the API or a client destroys', async (t) => {
    const { lab, gw, other } = await createCluster(t);
    const actors = await inParallel(range(2), 2, (i) => createWithState(gw, 'acme', 'room', i));
    ok(await other.delete(`/_rivet/actors/${actors[0]}`));
    ok(await other.delete(`/actors/${actors[1]}?namespace=acme`));
    await untilErased(lab, actors);
  });

  test('a late removal of an entry does not hide the actor that was made again', async (t) => {
    const { lab, proxy, gw, other } = await createCluster(t);
    const id = await create(gw, 'acme', 'room', 'k');
    const hold = proxy.rule({ method: 'DELETE', key: /^index\// }, { hold: 'request' });
    ok(await gw.delete(`/_rivet/actors/${id}`));
    const removal = await hold.reached();
    assert.deepEqual(await allPages([other], 'GET', 'actors?namespace=acme'), []);
    await create(other, 'acme', 'room', 'k');
    hold.release();
    await until(async () => removal.status && (await lab.bucket.keys('index/')).length === 1);
    assert.deepEqual(ids(await allPages([other], 'GET', 'actors?namespace=acme')), [id]);
  });

  test('a PUT that scrubs does not revive an actor, and a DELETE scrubs an old record', async (t) => {
    const { lab, gw, other } = await createCluster(t);
    const fence = { worker_id: 'w1', generation: 2, destroyed: true };
    await lab.actor('a1', 'w1', { ...fence, key: 'secret', input: 'c2VjcmV0' });
    for (const body of [
      { worker_id: null }, { worker_id: null, key: null, input: null }, { worker_id: 'w1', key: '' }, { ...fence, key: null }, { key: null },
    ]) {
      for (const query of ['', '?force']) assertRefused(await gw.put(`/_rivet/actors/a1${query}`, body), 410, 'actor.destroyed', /DELETE scrubs/);
    }
    assert.equal((await other.get('/gateway/a1/')).json.code, 'not_found');
    ok(await gw.delete('/_rivet/actors/a1'));
    assert.deepEqual(await lab.bucket.json('actors/a1'), fence);
    assert.deepEqual(ok(await other.put('/_rivet/actors/a1', { worker_id: null, destroyed: false })).json, { worker_id: null, generation: 3, pool: 'default' });
  });

  test('a tenant goes page by page, under leases too, and its neighbours stay', async (t) => {
    const { lab, gw, other } = await createCluster(t);
    for (const id of ['w1', 'w2']) ok(await gw.put(`/_rivet/workers/${id}`, { lease_ms: 600000 }));
    const rooms = await inParallel(range(5), 5, (i) => createWithState(gw, 'acme', 'room', i));
    const [user, kept] = [await createWithState(gw, 'acme', 'user', 0), await createWithState(gw, 'acme2', 'room', 0)];
    for (const id of rooms) ok(await other.get(`/gateway/${id}/`));

    for (const target of ['', '?namespace=', '?name=room', '?namespace=acme&name=', '?namespace=acme&nme=user']) {
      assertRefused(await gw.delete(`/_rivet/actors${target}`), 400, 'api.invalid_query');
    }
    assertRefused(await gw.delete('/_rivet/actors/?namespace=acme'), 400, 'api.invalid_name');

    assert.deepEqual(ids(await allPages([gw], 'DELETE', 'actors?namespace=acme&name=user')), [user]);
    assert.deepEqual(ids(await allPages([gw], 'DELETE', 'actors?namespace=acme&limit=2')), rooms.sort());
    await untilErased(lab, [...rooms, user]);
    for (const id of rooms) await until(async () => (await other.get(`/gateway/${id}/`)).json.code === 'not_found');
    assert.deepEqual(ids(await allPages([other], 'GET', 'actors')), [kept]);
    assert.match((await lab.bucket.get(`state/heads/${kept}`)).text, /secret/);
  });

  test('a tenant can be resumed after a store fault, a caller that left and a killed gateway', async (t) => {
    const { lab, proxy, gw, other } = await createCluster(t);
    const actors = (await inParallel(range(6), 6, (i) => createWithState(gw, 'acme', 'room', i))).sort();
    const target = '/_rivet/actors?namespace=acme';

    const fault = proxy.rule({ method: 'PUT', key: `actors/${actors[0]}` }, { status: 403 });
    assertRefused(await gw.delete(`${target}&limit=2`), 503, 'api.unavailable', /same request again/);
    fault.release();

    const entering = proxy.rule({ method: 'PUT', key: /^alarms\// }, { hold: 'request' });
    const session = http2.connect(`http://127.0.0.1:${gw.h2Port}`).on('error', () => {});
    session.request({ ':method': 'DELETE', ':path': target }).on('error', () => {}).end();
    await entering.reached();
    session.destroy();
    await until(() => gw.accessLog.includes(`DELETE ${target} HTTP/2`));
    entering.release();

    const writing = proxy.rule({ method: 'PUT', key: /^actors\// }, { hold: 'reply' });
    const cut = assert.rejects(gw.delete(`${target}&limit=3`));
    await writing.reached(2);
    await gw.stop('SIGKILL');
    await cut;

    await allPages([other], 'DELETE', 'actors?namespace=acme');
    await runCleanups(lab);
    await untilErased(lab, actors);
  });

  test("the manual's loops list, reindex and erase, past a store that fails once", async (t) => {
    const { lab, proxy, gw } = await createCluster(t);
    const manual = fs.readFileSync(`${root}/docs/api.md`, 'utf8');
    const script = [/^\$ (api\(\).*)/m.exec(manual), ...manual.matchAll(/^```sh\n(pages.*?)^```/gms)].map((match) => match[1]).join('\n');
    const actors = range(120).map((i) => `a${i}`).sort();
    await inParallel(actors, 8, (id) => lab.actor(id, null, { namespace: 'acme', key: 'secret' }));
    proxy.rule({ method: 'PUT', key: 'actors/a7', times: 1 }, { status: 403 });
    const env = { PATH: `${['curl', 'jq'].map((name) => path.dirname(provide(name))).join(':')}:/bin`, API: `${gw.url}/_rivet`, TOKEN: 'none' };
    await mustRun('bash', ['-ec', script], { env });
    assert.deepEqual(await allPages([gw], 'GET', 'actors'), []);
    await until(async () => (await lab.bucket.keys('index/')).length === 0);
    await untilErased(lab, ['a7', 'a99']);
  });

  // RIVET_RELEASED=PATH names the module of an earlier release.
  test('works beside a released gateway', { skip: !process.env.RIVET_RELEASED }, async (t) => {
    const { lab, gw, other } = await createCluster(t);
    const site = actorSite('rivet_create on; rivet_destroy on;');
    const old = await lab.gateway({
      ...site,
      module: process.env.RIVET_RELEASED,
      server: site.server.replace('include      rivet_params;', 'include released_params;') + apiSite(),
      files: { released_params: fs.readFileSync(`${root}/ngx_rivet_module/conf/rivet_params`, 'utf8').replace('$rivet_host', '$host') },
    });
    await untilReady(old);
    const actors = await inParallel([old, old, gw, gw], 1, (gateway, i) => create(gateway, 'acme', 'room', `secret${i}`));
    for (const id of [actors[0], actors[2]]) ok(await old.delete(`/actors/${id}`));
    await allPages([gw], 'POST', 'reindex');
    assert.deepEqual(ids(await allPages([other], 'DELETE', 'actors?namespace=acme')), [actors[1], actors[3]].sort());
    await untilErased(lab, actors);
    await until(async () => (await old.get(`/gateway/${actors[1]}/`)).json.code === 'not_found');
    assert.equal(await create(old, 'acme', 'room', 'secret1'), actors[1]);
    ok(await old.get(`/gateway/${actors[1]}/`));
    assert.doesNotMatch(old.log, /\[warn\]|invalid|index\//);
  });
});
