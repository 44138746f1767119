// Actors' databases in the bucket: what a commit costs, and that pages come back as they were.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { startWorker } from '../../ngx_rivet_module/worker/lib/index.js';
import { Database } from '../../ngx_rivet_module/worker/rivetkit/database.js';
import { keyedId } from '../client/site.mjs';
import { createLab, random, range, until } from '../lib/index.mjs';
import { entryKey, runCleanups } from '../state/site.mjs';
import { act, apiToken, connectClient, fill, launcher, notes, record, site } from './cluster.mjs';

test('databases', { concurrency: true }, (t) => Promise.all([
  t.test('a commit costs what it changes, a wake what it reads, and growth past the limit is refused', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const gw = await lab.gateway({ ...site(), via: proxy });
    const worker = await launcher(lab, gw, { args: ['--max-database-mb=22'] });
    const handle = connectClient(lab, gw.url).sql.getOrCreate(['big']);
    const traffic = (method) => proxy.find({ method, key: /^state\// });
    await fill(handle, 20);

    proxy.reset();
    for (const i of range(30)) await handle.run('INSERT INTO items (label) VALUES (?)', `small ${i}`);
    const written = traffic('PUT').reduce((sum, { body }) => sum + body.length, 0);
    assert.ok(written < 30 * 64000, `30 small commits wrote ${written} bytes`);
    assert.ok(traffic('PUT').length < 40, `30 commits took ${traffic('PUT').length} writes`);

    await assert.rejects(fill(handle, 5));
    await worker.untilLog(/would grow past the limit of 22 MiB/);
    assert.deepEqual(notes(worker, 'big'), ['woke']);
    await handle.run("INSERT INTO items (label) VALUES ('fits')");
    await handle.sleep();
    await until(async () => (await record(gw, `actors/${keyedId('sql', 'big')}`)).worker_id === null);

    // Another worker has none of the parts in memory.
    await launcher(lab, gw);
    worker.kill('SIGTERM');
    await worker.untilLog(/has retired/);
    await runCleanups(lab);
    proxy.reset();
    assert.deepEqual(await handle.run("SELECT count(*) AS count FROM items WHERE label LIKE 'small 1_' AND label > 'small'"), [{ count: 10 }]);
    assert.ok(traffic('GET').length < 20, `a wake and a query took ${traffic('GET').length} reads of about 80 parts`);
    assert.deepEqual(await handle.run('SELECT count(*) AS count FROM items'), [{ count: 2031 }]);
    assert.deepEqual(await handle.run('PRAGMA integrity_check'), [{ integrity_check: 'ok' }]);
  }),

  t.test('random commits, large and small, growing and shrinking, read back after each move', async (t) => {
    const lab = await createLab(t);
    const gw = await lab.gateway(site());
    let actor, database;
    const worker = await startWorker({
      api: [`${gw.url}/_rivet`],
      token: apiToken,
      listen: { host: '127.0.0.1', port: 0 },
      log() {},
      start(taken) {
        [actor, database] = [taken, new Database(taken, 1024)];
        return { request: (_request, response) => void response.end() };
      },
    });
    lab.defer(() => worker.drain());
    const take = () => act(gw, 'pages', 'a', 'any');

    const rng = random(14);
    const model = new Map();
    let count = 0;
    const change = (numbers) => [...new Set(numbers)].sort((a, b) => a - b).map((pgno) => {
      const page = Buffer.alloc(4096, rng.bytes(11)).fill(0, rng.int(4096), rng.int(4096));
      model.set(pgno, page);
      return { pgno, bytes: new Uint8Array(page).buffer };
    });
    const some = (n) => range(n).map(() => 1 + rng.int(count));
    const check = async (numbers) => {
      for (const { pgno, bytes } of await database.read(numbers)) {
        if (pgno > count) assert.equal(bytes, null);
        else if (model.has(pgno)) assert.ok(model.get(pgno).equals(Buffer.from(bytes)), `page ${pgno}`);
      }
    };

    await take();
    for (const round of range(120)) {
      count = rng.chance(0.1) ? 1 + rng.int(count) : Math.min(count + 1 + rng.int(30), 500);
      for (const page of model.keys()) if (page > count) model.delete(page);
      if (rng.chance(0.1)) {
        await database.beginStaged();
        for (let left = 1 + rng.int(3); left > 0; left--) await database.stage(change(some(100)));
        await database.commitStaged(count);
      } else {
        await database.commit(change(some(rng.pick([1, 2, 5, 20, 250]))), count);
      }
      await check([...some(5), count + 1]);

      if (round % 15 === 14) {
        await actor.release();
        await lab.bucket.put(entryKey(Date.now() + 60000, 0, actor.id), '');
        await runCleanups(lab);
        await take();
        const stored = await lab.bucket.keys(`state/parts/${actor.id}`);
        assert.deepEqual(actor.parts.filter((name) => !stored.some((key) => key.endsWith(name))), []);
        assert.ok(actor.parts.length <= 16, `${actor.parts.length} parts are kept for at most 8 groups`);
        assert.equal(database.transaction, round + 1);
        await check(range(count + 70).map((i) => i + 1));
        assert.deepEqual(await database.readAhead([1]), await database.read(range(Math.min(count, 17)).map((i) => i + 1)));
      }
    }
  }),
]));
