// The module is built with sanitizers, and each place that allocates fails
// once for each way of reaching it; see lib/allocations.c.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { build, createLab, mustRun, root, until, wholeSite } from '../lib/index.mjs';

const module = 'build/sanitized/ngx_http_rivet_module.so';

class Failed extends Error {}

/** A request may fail outright, but its answer may not be wrong. */
async function answer(sending, status = 200) {
  const res = await sending.catch((error) => ({ status: 599, text: error.message }));
  if (res.status === status) return res;
  assert.ok(res.status >= 500, `expected ${status} or a failure: ${res.status} ${res.text}`);
  throw new Failed(`${res.status} ${res.text}`);
}

function scenarios(lab, gateway, [w1, w2], origin) {
  const options = { timeout: 3000, headers: { origin: gateway.url } };
  const get = (path, status) => answer(gateway.get(path, options), status);
  const send = (method, path, body) => answer(gateway.request(path, { ...options, method, body }));
  const purge = async (path, how) => {
    await get(path);
    const version = origin.version += 1;
    await how();
    assert.ok((await get(path)).json.version >= version, 'a purged response was served');
  };
  return {
    async cold(id) {
      await lab.actor(id, w1);
      assert.equal((await send('POST', `/gateway/${id}/x?rvt-skip-ready-wait=true&a=1`, 'body')).json.url, '/x?a=1');
      assert.equal((await answer(gateway.h2(`/gateway/${id}/`))).json.actor, id);
    },
    unknown: (id) => get(`/gateway/${id}/`, 404),
    async refused(id) {
      await lab.actor(id, w1);
      await get(`/gateway/${id}/`);
      await lab.actor(id, w2, { generation: 1 });
      assert.equal((await send('POST', `/gateway/${id}/moved`, 'body')).json.worker, 'w2');
    },
    byKey: (id) => get(`/gateway/room/?rvt-method=getOrCreate&rvt-key=${id},b`),
    async rest(id) {
      const { actor } = (await send('PUT', '/actors?namespace=default', { name: 'room', key: id })).json;
      assert.equal((await get(`/actors?namespace=default&actor_ids=${actor.actor_id}`)).json.actors.length, 1);
      await send('DELETE', `/actors/${actor.actor_id}?namespace=default`);
    },
    async socket(id) {
      await lab.actor(id, w1);
      const socket = await gateway.websocket(`/gateway/${id}/`, { protocols: ['rivet'], handshakeTimeout: 3000 })
        .catch((error) => { throw new Failed(error.message); });
      socket.close();
    },
    async workers(id) {
      await send('PUT', `/api/workers/${id}`, { address: w1.address, pool: 'spare' });
      await send('DELETE', `/api/workers/${id}`);
    },
    async renewal(id) {
      await send('PUT', `/api/workers/${id}`, { address: w1.address, pool: 'spare', lease_ms: 600000 });
      assert.ok((await send('PUT', `/api/workers/${id}`, {})).json.renewal > 1);
    },
    async tenant(id) {
      await lab.actor(`${id}-a`, null, { namespace: id });
      await send('POST', `/api/reindex?limit=1&cursor=${Buffer.from(id).toString('base64url')}`);
      for (const method of ['GET', 'DELETE']) assert.equal((await send(method, `/api/actors?namespace=${id}`)).json.actors[0].id, `${id}-a`);
    },
    async actors(id) {
      await send('PUT', `/api/actors/${id}`, { worker_id: 'w2' });
      assert.equal((await get(`/api/actors/${id}`)).json.worker_id, 'w2');
    },
    async state(id) {
      await lab.actor(id, w1);
      const takeOver = async () => (await send('POST', `/api/state/${id}?worker=w1&generation=0`)).text.split('\n');
      const { ticket } = JSON.parse((await takeOver())[0]);
      await send('PUT', `/api/state/${id}/1.a`, 'part');
      await send('PUT', `/api/state/${id}`, `${JSON.stringify({ ticket, parts: ['1.a'], alarm: 1 })}\n${id}`);
      assert.deepEqual([(await takeOver())[1], (await get(`/api/state/${id}/1.a`)).text], [id, 'part']);
      await send('DELETE', `/api/actors/${id}`);
    },
    async settings(id) {
      await send('PUT', '/api/config/colour', id);
      assert.equal((await get('/api/config/colour')).text, id);
    },
    async events(id) {
      const stream = await answer(gateway.events('/api/subscribe/test.>', options));
      await lab.publish('test.by-hand', [id]);
      await send('POST', '/api/publish/test.event', { id }).finally(stream.close);
    },
    status: () => get('/api/status'),
    metrics: () => get('/api/metrics'),
    purgeByUrl: (id) => purge(`/pages/${id}`, () => send('PURGE', `/pages/${id}`)),
    purgeByTag: (id) => purge(`/pages/${id}`, () => send('POST', '/api/publish/cache.purge', { tags: [`/pages/${id}`] })),
  };
}

test('whichever allocation fails, nothing crashes, no answer is wrong, and the gateway recovers', async (t) => {
  await mustRun('make', [module], { cwd: root });
  const lab = await createLab(t);
  const workers = [await lab.worker('w1', { refuse: ({ url }) => url === '/moved' }), await lab.worker('w2')];
  const origin = await lab.worker('origin', {
    record: false,
    version: 0,
    handler(seen, res) {
      res.setHeader('cache-tag', seen.url);
      return { version: origin.version };
    },
  });

  const file = `${lab.dir}/failed`;
  fs.writeFileSync(file, Buffer.alloc(8));
  const failures = () => fs.readFileSync(file).readUInt32LE(0);
  const gateway = await lab.newGateway({
    ...wholeSite(origin, {
      route: 'rivet_create on; rivet_destroy on;',
      http: 'rivet_broadcast poll=20ms batch=1ms; rivet_config $colour colour; rivet_state state;',
    }),
    module: `${root}/${module}`,
    env: { LD_PRELOAD: `${build}/sanitized/libasan.so`, FAILED_ALLOCATIONS: file },
    // nginx's own words for a failure that a handler passed up
    allow: [/exited with fatal code 2/],
  });

  await t.test('while the configuration is read', async () => {
    for (let before = 0, result; !(result = await gateway.check()).ok; before = failures()) {
      assert.ok(failures() > before, result.output);
    }
  });

  await t.test('while processes start', async () => {
    for (let before = -1; failures() > before;) {
      before = failures();
      await gateway.start().catch((error) => assert.doesNotMatch(error.message, /Sanitizer|runtime error/));
      await gateway.stop('SIGTERM');
    }
    await gateway.start();
  });

  await t.test('while requests are served', async () => {
    let n = 0;
    const pass = async ([name, scenario]) => {
      try {
        await scenario(`${name}${++n}`);
        return true;
      } catch (error) {
        if (error instanceof Failed) return false;
        throw error;
      }
    };
    // Each pass of a scenario gets one allocation further.
    const all = Object.entries(scenarios(lab, gateway, workers, origin));
    await Promise.all(all.map(async (entry) => {
      for (let passes = 0, quiet = 0; quiet < 2; passes++) {
        assert.ok(passes < 1000, `"${entry[0]}" still fails`);
        const before = failures();
        quiet = await pass(entry) && failures() === before ? quiet + 1 : 0;
      }
    }));
    await until(async () => (await gateway.get('/api/status')).json.blind === false);
  });

  t.diagnostic(`${failures()} allocations failed`);
  assert.ok(failures() > 100);
});
