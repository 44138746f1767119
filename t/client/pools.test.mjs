// Which pools clients may create actors in, and the manual's recipe for authorization.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, before, test } from 'node:test';
import { assertRefused } from '../lib/api.mjs';
import { createLab, root } from '../lib/index.mjs';
import { bearer, clientSite, keyedId, routed } from './site.mjs';

const off = { tokens: 'off' };
const recipe = /## Deciding who may.*?```nginx\n(.*?)```/s.exec(fs.readFileSync(path.join(root, 'docs/clients.md'), 'utf8'))[1];
let lab, gw, service, worker;
let serial = 0;

before(async () => {
  lab = await createLab();
  [worker, service] = await Promise.all([
    lab.worker('default'),
    lab.worker('service', { record: false }),
    ...['gpu', 'vip'].map((pool) => lab.worker(pool, { record: { pool } })),
  ]);
  gw = await lab.gateway(clientSite(`
    ${recipe.replace('127.0.0.1:9000', service.address)}
    ${routed('/token/', 'rivet_create on;')}
    ${routed('/open/', 'rivet_create on;', off)}
    ${routed('/any/', 'rivet_create on; rivet_pools any;', off)}
    location /listed/ { rivet_pools other gpu; ${routed('/listed/in/', 'rivet_create on;')} }`));
});

after(() => lab.close());

const byUrl = (name) => (site, key, pool) => gw.get(`${site}/gateway/room?rvt-method=getOrCreate&rvt-key=${key}${pool ? `&${name}=${pool}` : ''}`, { headers: bearer });
const byBody = (method) => (site, key, pool) => gw.request(`${site}/actors`, { method, headers: bearer, body: { name: 'room', key, pool } });
const ways = [byUrl('rvt-pool'), byUrl('rvt-runner'), byBody('PUT'), byBody('POST')];
const recordOf = async (key) => (await gw.get(`/token/actors?actor_ids=${keyedId('room', key)}`, { headers: bearer })).json.actors[0];

for (const [site, allowed, refused] of [
  ['/token', [undefined, 'gpu'], []],
  ['/open', [undefined, 'default'], ['gpu', 'Default']],
  ['/any', [undefined, 'gpu'], []],
  ['/listed/in', ['gpu'], [undefined, 'vip', 'gp', 'gpu2']],
]) {
  test(`${site} creates actors in ${allowed.map((pool) => pool ?? 'no pool').join(' and ')}, by any way of asking`, async () => {
    for (const create of ways) {
      for (const pool of [...allowed, ...refused]) {
        const key = `k${serial++}`;
        const res = await create(site, key, pool);
        if (refused.includes(pool)) assertRefused(res, 403, 'auth.insufficient_permissions', /rivet_pools/);
        assert.equal((await recordOf(key))?.pool, refused.includes(pool) ? undefined : pool ?? 'default');
      }
    }
  });
}

test('an actor that exists is reached whatever pool is named, but is not brought back in one that is not allowed', async () => {
  await ways[0]('/token', 'made', 'vip');
  assert.equal((await ways[0]('/open', 'made', 'vip')).json.worker, 'vip');
  assert.equal((await ways[2]('/open', 'made', 'gpu')).json.actor.pool, 'vip');

  await lab.actor(keyedId('room', 'gone'), null, { destroyed: true, pool: 'vip' });
  assertRefused(await ways[0]('/open', 'gone', 'vip'), 403, 'auth.insufficient_permissions');
  assert.equal((await ways[0]('/open', 'gone')).json.worker, 'default');
});

test('a wrong list of pools fails nginx -t', async () => {
  for (const [lines, message] of [
    ['rivet_pools a,b;', /invalid pool "a,b"/],
    ['rivet_pools gpu any;', /"any" alone/],
    ['rivet_pools a; rivet_pools b;', /duplicate/],
  ]) assert.match((await lab.check(clientSite(routed('/', lines)))).output, message);
});

test("the recipe's service sees the pool of an actor that may be created, and of no other", async () => {
  service.handler = (_seen, res) => res.writeHead(403).end();
  const seen = async (call) => {
    assertRefused(await call, 403, 'auth.insufficient_permissions');
    return service.requests.at(-1).headers['x-pool'];
  };
  for (const create of ways) {
    assert.equal(await seen(create('', 'asked', 'gpu')), 'gpu');
    assert.equal(await seen(create('', 'asked')), 'default');
  }
  assert.equal(await seen(gw.get('/gateway/room?rvt-method=get&rvt-pool=gpu')), undefined);
  assert.equal(await seen(gw.get('/gateway/room?rvt-method=getOrCreate&rvt-pool=a%0D%0Ax-user:+b')), undefined);
});

test("with the recipe the worker learns the user from the service alone, and a socket's is checked once", async () => {
  const get = (options) => gw.get('/gateway/chat/', options);
  const headers = { 'x-user': 'admin' };
  await lab.actor('chat', worker);

  service.handler = (_seen, res) => res.writeHead(204).end();
  assert.equal((await get({ headers })).json.headers['x-user'], undefined);
  service.handler = (_seen, res) => res.writeHead(204, { 'x-user': 'user-7' }).end();
  assert.equal((await get({ headers })).json.headers['x-user'], 'user-7');
  const socket = await gw.websocket('/gateway/chat/', { headers });
  assert.equal(worker.requests.at(-1).headers['x-user'], 'user-7');

  service.handler = (_seen, res) => res.writeHead(403).end();
  assert.equal((await get()).status, 403);
  socket.send('still here');
  assert.equal(String(await socket.next()), 'still here');
});
