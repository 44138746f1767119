// The control API's workers/ID and actors/ID.

import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { apiSite, assertRefused, leaveDuring, untilReady } from '../lib/api.mjs';
import { actorSite, createLab, range, until } from '../lib/index.mjs';

let lab, proxy, gw, other, heard;

before(async () => {
  lab = await createLab();
  proxy = await lab.proxy();
  const site = { ...actorSite(), server: actorSite().server + apiSite() };
  [gw, other] = await Promise.all([lab.gateway({ ...site, via: proxy }), lab.gateway(site)]);
  await Promise.all([gw, other].map(untilReady));
  heard = await gw.events('/_rivet/subscribe/>');
  await Promise.all(['plain1', 'plain2'].map((id) => lab.worker(id)));
  await lab.worker('leased', { record: { lease_ms: 600000 } });
  await lab.worker('draining', { record: { state: 'draining' } });
  await lab.worker('dead', { record: { state: 'dead', lease_ms: 1000 } });
});

after(() => lab.close());

const put = (target, body, headers) => gw.put(`/_rivet/${target}`, body, { headers });
const address = '127.0.0.1:9';

async function ok(request) {
  const res = await request;
  assert.equal(res.status, 200, res.text);
  return res.json;
}

async function broadcasts(id) {
  const mark = String(performance.now());
  await ok(gw.post('/_rivet/publish/mark', mark));
  await until(() => heard.events.some(({ data }) => data === mark));
  return heard.events.filter(({ data }) => data.includes(`"${id}"`)).map(({ event }) => event);
}

async function refusesAll(key, cases) {
  const stored = (await lab.bucket.get(key))?.text;
  proxy.reset();
  for (const [request, ...refusal] of cases) assertRefused(await request(), ...refusal);
  assert.equal(proxy.count({ method: 'PUT', key }), 0);
  assert.equal((await lab.bucket.get(key))?.text, stored);
}

describe('workers', () => {
  test('register, renew, drain and retire, and only a renewal is not broadcast', async () => {
    const record = { address, lease_ms: 600000, zone: { rack: 7 } };
    assert.deepEqual(await ok(put('workers/w1', record)), { ...record, renewal: 1 });
    assert.ok((await gw.get('/_rivet/status')).json.workers.some(({ id }) => id === 'w1'));
    assert.deepEqual(await ok(put('workers/w1', {})), { ...record, renewal: 2 });
    assert.deepEqual(await ok(put('workers/w1', { ...record, renewal: 0 })), { ...record, renewal: 3 });
    assert.deepEqual(await broadcasts('w1'), ['pool.update']);

    await ok(put('workers/w1', { state: 'draining', zone: null }));
    assert.deepEqual(await ok(put('workers/w1', {})), { address, lease_ms: 600000, renewal: 5, state: 'draining' });
    assert.equal((await ok(gw.delete('/_rivet/workers/w1'))).state, 'dead');
    assert.deepEqual(await ok(other.get('/_rivet/workers/w1')), await lab.bucket.json('workers/w1'));
    assert.equal((await broadcasts('w1')).length, 3);
  });

  test('that repeat a drain have it broadcast, as the first may not have been', async () => {
    await lab.bucket.put('workers/w5', { address, state: 'draining' });
    await ok(put('workers/w5', { state: 'draining' }));
    assert.deepEqual(await broadcasts('w5'), ['pool.update']);
  });

  test('that are dead or swept cannot renew', async () => {
    await refusesAll('workers/dead', [{}, { address, state: 'ready' }].map((body) => [() => put('workers/dead', body), 409, 'worker.dead', /new ID/]));
    await refusesAll('workers/swept', [
      [() => put('workers/swept', {}), 409, 'worker.dead', /no record/],
      [() => gw.get('/_rivet/workers/swept'), 404, 'worker.not_found'],
      [() => gw.delete('/_rivet/workers/swept'), 404, 'worker.not_found'],
    ]);
  });

  test('stay dead when a renewal is overtaken', async () => {
    await ok(put('workers/w2', { address }));
    const hold = proxy.rule({ method: 'PUT', key: 'workers/w2' }, { hold: 'request' });
    const renewal = put('workers/w2', {});
    await hold.reached();
    await ok(other.delete('/_rivet/workers/w2'));
    hold.release();
    assertRefused(await renewal, 409, 'worker.dead');
    assert.equal((await lab.bucket.json('workers/w2')).state, 'dead');
  });

  test('with a bad body are refused, naming the member', async () => {
    const members = (n) => Object.fromEntries(range(n).map((i) => [`m${i}`, i]));
    await refusesAll('workers/w3', [
      ...[
        [{ pool: 'p' }, /"address"/],
        [{ address: 'nowhere' }, /"address"/],
        [{ address, lease_ms: '10s' }, /"lease_ms"/],
        [{ address, lease_ms: -1 }, /"lease_ms"/],
        [{ address, state: 'Ready' }, /"state"/],
        [{ address, pool: 'a/b' }, /"pool"/],
        [{ address, 'state\0x': 1 }, /NUL/],
        [{ address, ...members(64) }, /64 members/],
        [[], /an object/],
      ].map(([body, message]) => [() => put('workers/w3', body), 400, 'api.invalid_request', message]),
      ...['', '...', 'a/b', 'a%20b', 'a'.repeat(129)].map((id) => [() => put(`workers/${id}`, { address }), 400, 'api.invalid_name', /worker ID/]),
    ]);
    await ok(put(`workers/${'a'.repeat(128)}`, { address, ...members(63) }));
  });

  test('cannot grow past the size of a record', async () => {
    await ok(put('workers/w4', { address, one: 'x'.repeat(40000) }));
    await refusesAll('workers/w4', [[() => put('workers/w4', { two: 'x'.repeat(40000) }), 413, 'api.too_large', /64 KiB/]]);
  });
});

describe('actors', () => {
  test('are assigned, moved, put to sleep, destroyed and made again, with a rising generation', async () => {
    const served = async (gateway) => (await gateway.get('/gateway/a1/')).json;
    assert.deepEqual(await ok(put('actors/a1', { worker_id: 'plain1', note: 'kept' })), { worker_id: 'plain1', note: 'kept', pool: 'default', generation: 1 });
    assert.deepEqual([(await served(gw)).worker, (await served(other)).worker], ['plain1', 'plain1']);

    assert.deepEqual(await ok(put('actors/a1', { worker_id: 'plain2', generation: 0 })), { worker_id: 'plain2', note: 'kept', pool: 'default', generation: 2 });
    assert.equal((await served(gw)).worker, 'plain2');
    await until(async () => (await served(other)).worker === 'plain2');

    assert.equal((await ok(put('actors/a1', { worker_id: 'plain2' }))).generation, 2);
    assert.equal((await ok(put('actors/a1', { worker_id: null }))).generation, 3);
    for (let i = 0; i < 2; i++) {
      const { destroyed, generation } = await ok(gw.delete('/_rivet/actors/a1'));
      assert.deepEqual([destroyed, generation], [true, 4]);
    }
    assert.equal((await served(gw)).code, 'not_found');
    const { create_id: identity, ...remade } = await ok(put('actors/a1', { worker_id: 'plain1' }));
    assert.deepEqual(remade, { worker_id: 'plain1', pool: 'default', generation: 5 });
    assert.match(identity, /^[0-9a-f]{16}$/);
    assert.equal((await broadcasts('a1')).length, 7);
  });

  test("that name no pool keep their worker's when they are put to sleep", async () => {
    await lab.worker('blue', { record: { pool: 'blue', lease_ms: 600000 } });
    await lab.actor('a0', 'blue');
    assert.equal((await ok(put('actors/a0?from=blue', { worker_id: null }))).pool, 'blue');
    assert.equal((await gw.get('/gateway/a0/')).json.worker, 'blue');
  });

  test('are read from the bucket, not from the cache', async () => {
    await lab.actor('a2', 'plain1');
    await gw.get('/gateway/a2/');
    await lab.actor('a2', 'plain2');
    assert.deepEqual(await ok(gw.get('/_rivet/actors/a2')), { worker_id: 'plain2' });
    assertRefused(await gw.get('/_rivet/actors/none'), 404, 'actor.not_found');
    await refusesAll('actors/none', [[() => gw.delete('/_rivet/actors/none'), 404, 'actor.not_found']]);
  });

  test('are taken from a leased worker only by that worker or by force', async () => {
    await lab.actor('a3', 'leased');
    await refusesAll('actors/a3', [
      [() => put('actors/a3', { worker_id: 'plain1' }), 409, 'actor.owned', /\?from=leased.*\?force/],
      [() => put('actors/a3', { worker_id: null }), 409, 'actor.owned'],
      [() => gw.delete('/_rivet/actors/a3'), 409, 'actor.owned'],
      [() => put('actors/a3?from=plain1', { worker_id: null }), 409, 'actor.not_owner'],
      ...['force=false', 'form=leased', 'from=', 'from=leased&from=leased', 'generation=', 'generation=-1', 'generation=0&generation=0']
        .map((query) => [() => put(`actors/a3?${query}`, { worker_id: null }), 400, 'api.invalid_query']),
    ]);
    await ok(put('actors/a3', { worker_id: 'leased', note: 1 }));
    for (const [owner, query] of [['leased', '?from=leased'], ['leased', '?force'], ['dead', ''], ['swept', '']]) {
      await lab.actor('a3', owner);
      assert.equal((await ok(put(`actors/a3${query}`, { worker_id: 'plain1' }))).worker_id, 'plain1');
    }
  });

  test('that came back to a worker are not taken by its late handover', async () => {
    await lab.actor('g1', 'leased', { generation: 3 });
    await refusesAll('actors/g1', [
      [() => put('actors/g1?from=leased&generation=1', { worker_id: null }), 409, 'actor.not_owner', /generation 3, not 1/],
      [() => gw.delete('/_rivet/actors/g1?generation=0&from=leased'), 409, 'actor.not_owner'],
    ]);
    for (let i = 0; i < 2; i++) assert.equal((await ok(put('actors/g1?from=leased&generation=3', { worker_id: null }))).generation, 4);
  });

  test('that were destroyed do not come back by a late handover', async () => {
    await lab.actor('a4', 'leased', { destroyed: true });
    await refusesAll('actors/a4', [[() => put('actors/a4?from=leased', { worker_id: null }), 409, 'actor.not_owner']]);
  });

  test('that were destroyed under a leased worker are made again elsewhere only by force', async () => {
    await lab.actor('c1', 'leased', { destroyed: true });
    await refusesAll('actors/c1', ['plain1', null].map((id) => [() => put('actors/c1', { worker_id: id, destroyed: false }), 409, 'actor.owned', /\?force/]));
    for (const [query, id] of [['', 'leased'], ['?force', 'plain1']]) {
      await lab.actor('c1', 'leased', { destroyed: true });
      assert.equal((await ok(put(`actors/c1${query}`, { worker_id: id }))).destroyed, undefined);
    }
  });

  test('have a handover broadcast when it is repeated, as the first may not have been', async () => {
    for (const [id, record, repeat] of [
      ['c2', { worker_id: null }, () => put('actors/c2?from=leased', { worker_id: null })],
      ['c3', { worker_id: 'plain1' }, () => put('actors/c3?from=leased', { worker_id: 'plain1' })],
      ['c4', { worker_id: 'leased', destroyed: true }, () => gw.delete('/_rivet/actors/c4?from=leased')],
    ]) {
      await lab.bucket.put(`actors/${id}`, { ...record, generation: 2 });
      assert.equal((await ok(repeat())).generation, 2);
      assert.deepEqual(await broadcasts(id), ['cache.purge']);
    }
    await refusesAll('actors/c5', [[() => put('actors/c5?from=leased', { worker_id: null }), 409, 'actor.not_owner']]);
  });

  test('with a bad body or an unfit worker are refused', () => refusesAll('actors/a5', [
    [{}, 400, 'api.invalid_request', /"worker_id" is missing/],
    [{ worker_id: 7 }, 400, 'api.invalid_request', /"worker_id" must/],
    [{ worker_id: '../w' }, 400, 'api.invalid_request', /"worker_id" must/],
    [{ worker_id: null, pool: '' }, 400, 'api.invalid_request', /"pool"/],
    [{ worker_id: null, destroyed: true }, 400, 'api.invalid_request', /DELETE/],
    [{ worker_id: 'draining' }, 409, 'worker.not_ready', /is draining/],
    [{ worker_id: 'dead' }, 409, 'worker.not_ready', /is dead/],
    [{ worker_id: 'typo' }, 409, 'worker.not_ready', /not registered/],
  ].map(([body, ...refusal]) => [() => put('actors/a5', body), ...refusal])));

  test('with an invalid record are left alone, as the generation would restart', async () => {
    await lab.bucket.put('actors/a6', '{"worker_id": null, "generation": "9"}');
    await refusesAll('actors/a6', [[() => put('actors/a6?force', { worker_id: null }), 409, 'api.invalid_record', /actors\/a6.*"generation"/]]);
  });

  test("are not taken while their owner's record cannot be read", async () => {
    await lab.actor('a7', 'leased');
    const fault = proxy.rule({ method: 'GET', key: 'workers/leased' }, { status: 403 });
    await refusesAll('actors/a7', [[() => put('actors/a7', { worker_id: null }), 503, 'api.unavailable', /nothing was written/]]);
    fault.release();
  });

  test('honour If-Match and If-None-Match, so that one of many racing writers wins', async () => {
    assertRefused(await put('actors/a8', { worker_id: null }, { 'if-match': '*' }), 412, 'api.precondition_failed');
    let { etag } = (await put('actors/a8', { worker_id: null }, { 'if-none-match': '*' })).headers;
    assertRefused(await put('actors/a8', { worker_id: null }, { 'if-none-match': '*' }), 412, 'api.precondition_failed');
    assert.equal(etag, (await lab.bucket.get('actors/a8')).etag);

    for (const [n, spell] of [(e) => `W/${e}`, (e) => e.slice(1, -1), (e) => `"x", ${e}`].entries()) {
      const res = await put('actors/a8', { worker_id: null, n }, { 'if-match': spell(etag) });
      assert.equal(res.status, 200);
      etag = res.headers.etag;
    }

    const race = await Promise.all(range(8).map((racer) => [gw, other][racer % 2]
      .put('/_rivet/actors/a8', { worker_id: 'plain1', racer }, { headers: { 'if-match': etag } })));
    assert.deepEqual(race.map((res) => res.status).sort(), [200, ...range(7).map(() => 412)]);
    assert.deepEqual(await lab.bucket.json('actors/a8'), race.find((res) => res.status === 200).json);
  });

  test('move once when the reply to the write is lost', async () => {
    const etag = await lab.actor('a9', 'leased', { generation: 1 });
    proxy.rule({ method: 'PUT', key: 'actors/a9', times: 1 }, { loseReply: true });
    assert.equal((await ok(put('actors/a9?from=leased', { worker_id: 'plain1' }, { 'if-match': etag }))).generation, 2);
  });

  test('are broadcast if written, wherever the caller leaves', async () => {
    for (const [id, match, owner, asked = 'plain2'] of [
      ['b1', { method: 'GET', key: 'actors/b1' }, 'plain1'],
      ['b2', { method: 'GET', key: 'workers/unheard-of' }, 'plain1', 'unheard-of'],
      ['b3', { method: 'PUT', key: 'actors/b3' }, 'plain2'],
    ]) {
      await lab.actor(id, 'plain1');
      const hold = proxy.rule(match, { hold: 'request' });
      await leaveDuring(gw, hold, `/_rivet/actors/${id}`, { worker_id: asked });
      await until(async () => (await broadcasts(id)).length === Number(owner === 'plain2'));
      assert.equal((await lab.bucket.json(`actors/${id}`)).worker_id, owner);
    }
  });
});
