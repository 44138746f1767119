// What a directory has to deal with and a bucket does not.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, test } from 'node:test';
import { createLab, inParallel, mustRun, range, startProgram, until } from '../lib/index.mjs';
import { openStore } from './driver.mjs';

async function setUp(t, words = '', processes = 1) {
  const lab = await createLab(t);
  const dir = `${lab.dir}/store`;
  fs.mkdirSync(`${dir}/heads`, { recursive: true });
  return { lab, dir, store: await openStore(lab, { line: `file://${dir}/ ${words}`, processes }) };
}

describe('a directory', { concurrency: 4 }, () => {
  test('that is not there is an error, never an empty store, and is not made', async (t) => {
    const { dir, store } = await setUp(t);
    fs.rmSync(dir, { recursive: true });
    const calls = [store.get('actors/a'), store.list('heads/'), store.put('actors/a', 'x'), store.put('a', 'x'), store.delete('actors/a')];
    for (const { result, reason } of await Promise.all(calls)) {
      assert.deepEqual([result, reason], ['DENIED', "the store's directory cannot be used: No such file or directory"]);
    }
    assert.ok(!fs.existsSync(dir));
  });

  test('may hold links, pipes, huge files and what a killed writer left', async (t) => {
    const { dir, store } = await setUp(t);
    fs.writeFileSync(`${dir}/heads/plain`, '1');
    fs.linkSync(`${dir}/heads/plain`, `${dir}/heads/.rivet~0badf00d`);
    fs.symlinkSync('plain', `${dir}/heads/link`);
    fs.symlinkSync('nowhere', `${dir}/heads/broken`);
    fs.symlinkSync('loop', `${dir}/heads/loop`);
    fs.writeFileSync(`${dir}/heads/huge`, '');
    fs.truncateSync(`${dir}/heads/huge`, 2 ** 33);
    await mustRun('mkfifo', [`${dir}/heads/pipe`]);

    assert.deepEqual((await store.list('heads/')).names, ['huge', 'link', 'plain']);
    for (const key of ['heads/pipe', 'heads', 'heads/plain/a']) assert.equal((await store.get(key)).result, 'MISSING');
    assert.equal((await store.get('heads/huge')).result, 'TOO_LARGE');
    assert.equal((await store.put('heads/new', '2')).result, 'OK');
    assert.equal((await store.get('heads/link')).text, '1');
    assert.ok(!fs.existsSync(`${dir}/heads/.rivet~0badf00d`));
  });

  test('keeps no empty directory for a swept log, and nothing that all may write', async (t) => {
    const { dir, store } = await setUp(t, '', 2);
    await inParallel(range(60), 3, async (i) => {
      assert.equal((await store.put(`batches/log/${i}`, 'x', { create: 1 })).result, 'OK');
      for (const name of ['batches', 'batches/log', `batches/log/${i}`]) assert.equal(fs.statSync(`${dir}/${name}`).mode & 2, 0);
      assert.equal((await store.delete(`batches/log/${i}`)).result, 'OK');
    });
    assert.deepEqual(fs.readdirSync(`${dir}/batches`), []);
  });

  test('whose lock another program holds is read meanwhile, and written when it is free', async (t) => {
    const { lab, dir, store } = await setUp(t, 'timeout=500ms');
    const script = 'exec 9< "$1" && flock 9 && echo 1 > "$1/held" && exec sleep 60';
    const holder = startProgram('/bin/sh', ['-c', script, '-', `${dir}/heads`], { log: `${lab.dir}/holder.log`, env: process.env });
    lab.defer(() => holder.stop());
    await until(async () => (await store.get('heads/held')).result === 'OK');
    assert.equal((await store.put('heads/a', 'x')).reason, 'the store timed out');
    await holder.stop();

    // The write that timed out may yet happen, and on a busy disk any write can time out.
    const patient = await openStore(lab, { line: `file://${dir}/` });
    assert.equal((await patient.put('heads/b', 'x', { create: 1 })).result, 'OK');
  });

  test('shows an edit in place that keeps the size and the time, also of a file that has long been still', async (t) => {
    const { dir, store } = await setUp(t);
    const file = `${dir}/heads/a`;
    const write = (text) => {
      fs.writeFileSync(file, text);
      fs.utimesSync(file, 1e9, 1e9);
    };
    const assertListed = async () => assert.equal((await store.list('heads/')).objects[0].etag, (await store.get('heads/a')).etag);
    write('0');
    await until(() => Date.now() - fs.statSync(file).ctimeMs > 2100);
    await assertListed();
    for (const i of range(10)) {
      write(String(i));
      await assertListed();
    }
  });

  test('lists every one of 3,000 objects while they are being replaced', async (t) => {
    const { dir, store } = await setUp(t, '', 2);
    const name = (i) => `heads/a-gateway-with-a-long-name-${i}`;
    for (const i of range(3000)) fs.writeFileSync(`${dir}/${name(i)}`, '1');
    await inParallel(range(60), 3, async (i) => {
      if (i % 20) await store.put(name(i * 50), '2');
      else assert.equal(new Set((await store.list('heads/')).names).size, 3000);
    });
  });
});
