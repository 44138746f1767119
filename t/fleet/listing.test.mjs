// GET actors, GET workers and POST reindex.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, test } from 'node:test';
import { assertRefused, untilReady } from '../lib/api.mjs';
import { createLab, inParallel, range, until } from '../lib/index.mjs';
import { createCluster, directorySite, ok } from '../state/site.mjs';
import { allPages, create, ids } from './pages.mjs';

const untilEntries = (lab, n) => until(async () => (await lab.bucket.keys('index/')).length === n, { every: 30 });

describe('listing', { concurrency: 2 }, () => {
  test('pages by namespace and name, and reads no other record', async (t) => {
    const { lab, proxy, gw, other } = await createCluster(t);
    const make = (space, name, n) => inParallel(range(n), 8, (i) => create([gw, other][i % 2], space, name, `k${i}`));
    const [rooms, users] = [await make('acme', 'room', 7), await make('acme', 'user', 3)];
    await make('acme2', 'room', 30);
    await untilEntries(lab, 40);

    assert.deepEqual(ids(await allPages([gw, other], 'GET', 'actors?namespace=acme&limit=3')), [...rooms, ...users].sort());
    assert.equal((await allPages([gw, other], 'GET', 'actors?namespace=&name=&limit=7')).length, 40);
    assert.deepEqual(ok(await gw.get('/_rivet/actors?name=room')).json, { actors: [], cursor: null });

    proxy.reset();
    const { actors, cursor } = ok(await gw.get('/_rivet/actors?namespace=acme&name=room')).json;
    assert.deepEqual([ids(actors), cursor], [rooms.sort(), null]);
    assert.deepEqual(proxy.find({ key: /^(index|actors)\// }).map(({ method }) => method), ['LIST', ...range(7).map(() => 'GET')]);

    const { id, ...shown } = actors[0];
    const { namespace, name, key, pool, worker_id: owner, generation, create_ts: created } = await lab.bucket.json(`actors/${id}`);
    assert.deepEqual(shown, { namespace, name, key, pool, worker_id: owner, generation, create_ts: created, asleep: false });
  });

  test('shows who sleeps, follows a renaming, and takes any text as a name', async (t) => {
    const { lab, proxy, gw, other } = await createCluster(t);
    const odd = '../a b+é&~/%00';
    const list = (namespace) => allPages([other], 'GET', `actors?${new URLSearchParams({ namespace })}`);
    ok(await gw.put('/_rivet/actors/a1', { worker_id: 'w1', namespace: odd }));
    ok(await gw.put('/_rivet/actors/a1', { worker_id: null }));
    assert.deepEqual((await list(odd)).map(({ id, asleep }) => [id, asleep]), [['a1', true]]);
    await gw.get('/gateway/a1/');
    assert.equal((await list(odd))[0].asleep, false);
    assert.equal(proxy.count({ method: 'PUT', key: /^index\// }), 1);

    ok(await gw.put('/_rivet/actors/a1', { worker_id: null, namespace: 'next' }));
    assert.deepEqual([ids(await list(odd)), ids(await list('next'))], [[], ['a1']]);
    await untilEntries(lab, 1);
  });

  test('does not hold up a creation, and tries an entry again', async (t) => {
    const { lab, proxy, gw } = await createCluster(t);
    const hold = proxy.rule({ method: 'PUT', key: /^index\//, times: 1 }, { hold: 'request', drop: true });
    const id = await create(gw, 'acme', 'room', 'k');
    await hold.reached();
    assert.deepEqual(proxy.find({ key: `actors/${id}` }).map(({ method }) => method), ['GET', 'PUT']);
    proxy.rule({ method: 'PUT', key: /^index\//, times: 4 }, { status: 500 });
    hold.release();
    await untilEntries(lab, 1);

    proxy.rule({ method: 'PUT', key: /^index\// }, { status: 403 });
    await gw.untilLog(new RegExp(`"${await create(gw, 'acme', 'room', 'k2')}" is missing from listings until a reindex`));
    assertRefused(await gw.post('/_rivet/reindex'), 503, 'api.unavailable', /same request again/);
  });

  test('has one entry for an actor that two gateways raced to create', async (t) => {
    const { lab, proxy, gw, other } = await createCluster(t);
    const hold = proxy.rule({ method: 'PUT', key: /^actors\// }, { hold: 'request' });
    const loser = create(gw, 'acme', 'room', 'k');
    await hold.reached();
    const id = await create(other, 'acme', 'room', 'k');
    await untilEntries(lab, 2);
    assert.deepEqual(ids(await allPages([other], 'GET', 'actors?namespace=acme')), [id]);
    hold.release();
    await loser;
    await untilEntries(lab, 1);
    assert.deepEqual(ids(await allPages([other], 'GET', 'actors?namespace=acme')), [id]);
  });

  test('finds records from the bucket after a reindex, which reports bad ones and scrubs destroyed ones', async (t) => {
    const { lab, gw, other } = await createCluster(t);
    await Promise.all([
      ...range(5).map((i) => lab.actor(`old${i}`, null, { namespace: 'acme', name: 'room' })),
      lab.actor('unnamed', 'w1'),
      lab.actor('no-namespace', 'w1', { name: 'room' }),
      lab.actor('gone', 'w1', { namespace: 'acme', key: 'ann@example.com', generation: 2, destroyed: true }),
      lab.bucket.put('actors/bad', '{"worker_id": 7}'),
      lab.bucket.put('actors/no id', '{}'),
    ]);
    const all = await allPages([gw], 'GET', 'actors?limit=1');
    assert.equal(all.length, 8);
    assert.deepEqual(await allPages([gw], 'GET', 'actors?namespace=acme'), []);
    for (let run = 0; run < 2; run++) {
      const done = await allPages([gw, other], 'POST', 'reindex?limit=3');
      assert.deepEqual(ids(done), ids(all));
      assert.match(done.find(({ id }) => id === 'bad').error, /"worker_id" must/);
      assert.deepEqual(ids(await allPages([other], 'GET', 'actors?namespace=acme')), range(5).map((i) => `old${i}`));
      assert.deepEqual(ids(await allPages([other], 'GET', 'actors?name=room')), ['no-namespace']);
    }
    assert.deepEqual(await lab.bucket.json('actors/gone'), { worker_id: 'w1', generation: 2, destroyed: true });
  });

  test('removes an entry that has long been stale, but not one that may be ahead of its record', async (t) => {
    const lab = await createLab(t);
    const dir = `${lab.dir}/store`;
    const gw = await lab.gateway(directorySite(dir));
    const entries = () => fs.readdirSync(`${dir}/index`, { recursive: true }).filter((name) => name.includes('~'));
    await untilReady(gw);
    for (const id of ['old', 'young']) ok(await gw.put(`/_rivet/actors/${id}`, { worker_id: null, namespace: 'acme' }));
    await until(() => entries().length === 2);
    for (const id of ['old', 'young']) fs.rmSync(`${dir}/actors/${id}`);
    fs.utimesSync(`${dir}/index/${entries().find((name) => name.includes('old~'))}`, 1e9, 1e9);
    assert.deepEqual(await allPages([gw], 'GET', 'actors?namespace=acme'), []);
    await until(() => entries().length === 1);
    assert.match(entries()[0], /young~/);
  });

  test('fails as a whole with the store, and refuses a bad query', async (t) => {
    const { lab, proxy, gw } = await createCluster(t);
    await lab.actor('a1', null);
    for (const match of [{ method: 'LIST', key: 'actors/' }, { key: 'actors/a1' }]) {
      const fault = proxy.rule(match, { status: 403 });
      assertRefused(await gw.get('/_rivet/actors'), 503, 'api.unavailable');
      fault.release();
    }
    for (const query of ['namespce=a', 'namespace', 'name=a&name=b', 'limit=0', 'limit=1001', 'limit=x', 'cursor=null', 'cursor=*', 'cursor=AAAA']) {
      assertRefused(await gw.get(`/_rivet/actors?${query}`), 400, 'api.invalid_query');
    }
    assertRefused(await gw.post('/_rivet/reindex?namespace=a'), 400, 'api.invalid_query');
  });

  test('shows the workers on every gateway', async (t) => {
    const { gw, other } = await createCluster(t);
    ok(await gw.put('/_rivet/workers/w3', { address: '127.0.0.1:9', pool: 'blue', state: 'draining' }));
    for (const gateway of [gw, other]) {
      const { workers } = await until(async () => {
        const { json } = ok(await gateway.get('/_rivet/workers'));
        return json.workers.length === 3 && json;
      });
      const { pool, state, address } = workers.find(({ id }) => id === 'w3');
      assert.deepEqual([ids(workers), pool, state, address], [['w1', 'w2', 'w3'], 'blue', 'draining', '127.0.0.1:9']);
    }
  });
});
