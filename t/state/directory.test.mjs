// State in a directory store, whose writes are made in threads.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { untilReady } from '../lib/api.mjs';
import { createLab, inParallel, mustRun, range, root, until } from '../lib/index.mjs';
import { directorySite, entryKey, listenAs, moveTo, ok, save, takeOver, trySave } from './site.mjs';

async function setUp(t, { slow, ...options } = {}) {
  const lab = await createLab(t);
  const [dir, preload] = [`${lab.dir}/store`, `${lab.dir}/slow-disk.so`];
  if (slow) await mustRun('cc', ['-shared', '-fPIC', '-o', preload, `${root}/t/state/slow-disk.c`]);
  const env = slow && { LD_PRELOAD: preload, ASAN_OPTIONS: 'verify_asan_link_order=0' };
  const gw = await lab.gateway({ ...directorySite(dir), env, ...options });
  await untilReady(gw);
  ok(await gw.put('/_rivet/workers/w1', { address: (await lab.worker('w1', { record: false })).address }));
  return { lab, dir, gw };
}

test('a flush that stalls holds up no other request', async (t) => {
  const { gw } = await setUp(t, { slow: true, processes: 1 });
  ok(await gw.put('/_rivet/actors/a1', { worker_id: 'w1' }));
  gw.write('stall', '');
  const write = gw.put('/_rivet/config/banner', 'on');
  try {
    await until(() => fs.existsSync(gw.path('stalled')));
    ok(await gw.get('/gateway/a1/', { timeout: 4000 }));
  } finally {
    fs.rmSync(gw.path('stall'));
  }
  ok(await write);
});

test('a save that is killed in its flush leaves the last one whole, and nothing behind', async (t) => {
  const { dir, gw } = await setUp(t, { slow: true, processes: 1 });
  const held = await save(gw, 'a1', await moveTo(gw, 'a1', 'w1'), 'saved');
  gw.write('stall', '');
  const lost = assert.rejects(trySave(gw, 'a1', held, 'lost'));
  await until(() => fs.readdirSync(`${dir}/state/heads`).length === 2);
  await gw.kill();
  fs.rmSync(gw.path('stall'));
  await lost;
  assert.equal(String((await takeOver(gw, 'a1', 'w1', 1)).data), 'saved');
  await save(gw, 'a1', held, 'next');
  assert.deepEqual(fs.readdirSync(`${dir}/state/heads`), ['a1']);
});

test('of the saves that race with one ticket, in threads of two processes, exactly one is stored', async (t) => {
  const { gw } = await setUp(t, { listen: 'reuseport' });
  await inParallel(range(4), 4, async (n) => {
    let held = await moveTo(gw, `a${n}`, 'w1');
    for (let round = 0; round < 10; round++) {
      const replies = await Promise.all(range(8).map((i) => trySave(gw, `a${n}`, held, String(i))));
      assert.deepEqual(replies.map(({ status }) => status).sort(), [200, ...Array(7).fill(412)]);
      held = await takeOver(gw, `a${n}`, 'w1', 1);
      assert.equal(replies[held.data].status, 200);
    }
  });
});

test('an alarm fires from among thousands of later ones', async (t) => {
  const { dir, gw } = await setUp(t);
  const stream = await listenAs(gw, 'w1');
  fs.mkdirSync(`${dir}/alarms`);
  for (const i of range(3000)) fs.writeFileSync(`${dir}/${entryKey(Date.now() + 1e7, 1, `later${i}`)}`, '');
  await save(gw, 'a1', await moveTo(gw, 'a1', 'w1'), '', { alarm: Date.now() + 200 });
  assert.equal(JSON.parse((await stream.next()).data).actor, 'a1');
});
