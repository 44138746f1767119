// What every store must do, whether it is a bucket or a directory.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test, after, before } from 'node:test';
import { createLab, inParallel, random, range } from '../lib/index.mjs';
import { openStore } from './driver.mjs';

const kinds = {
  bucket: (lab) => ({ write: (key, text) => lab.bucket.put(key, text) }),
  directory(lab) {
    const dir = `${lab.dir}/store`;
    fs.mkdirSync(dir);
    return {
      line: `file://${dir}`,
      write(key, text) {
        fs.mkdirSync(path.dirname(`${dir}/${key}`), { recursive: true });
        fs.writeFileSync(`${dir}/${key}`, text);
      },
    };
  },
};

const results = (outcomes) => outcomes.map(({ result }) => result).sort();

for (const [kind, prepare] of Object.entries(kinds)) {
  describe(`a ${kind}`, () => {
    let lab, store, other, write, line;

    before(async () => {
      lab = await createLab();
      ({ write, line } = prepare(lab));
      [store, other] = await Promise.all(range(2).map(() => openStore(lab, { line, processes: 2 })));
    });
    after(() => lab.close());

    test('gives back the bytes that were written, with the same ETag', async () => {
      for (const size of [0, 1, 4095, 65536]) {
        const body = random(size).bytes(size);
        const written = await store.put('bytes/a', body);
        assert.equal(written.result, 'OK', written.reason);
        const read = await other.get('bytes/a');
        assert.deepEqual([read.result, read.body, read.etag], ['OK', body, written.etag]);
      }
    });

    test('tells the time by its own clock', async () => {
      await store.put('time/a', 'x');
      const [read, listed] = [await store.get('time/a'), await store.list('time/')];
      for (const time of [read.modified, read.date, listed.date, listed.objects[0].modified]) {
        assert.ok(Math.abs(time - Date.now() / 1000) < 60, `${time} is not about now`);
      }
    });

    test('says that a key is missing, and deletes nothing without complaint', async () => {
      await store.put('gone/a/1', 'x');
      assert.equal((await store.delete('gone/a/1')).result, 'OK');
      for (const key of ['gone/a/1', 'gone/b', 'never/a']) {
        assert.equal((await store.get(key)).result, 'MISSING');
        assert.equal((await store.delete(key)).result, 'OK');
      }
      assert.deepEqual((await store.list('gone/')).names, []);
    });

    test('changes an ETag when, and only when, the content changes', async () => {
      const etags = [];
      for (const text of ['1', '2', '1']) {
        await write('etags/a', text);
        etags.push((await store.list('etags/')).objects[0].etag);
        assert.equal((await store.get('etags/a')).etag, etags.at(-1));
      }
      assert.notEqual(etags[0], etags[1]);
      assert.equal(etags[0], etags[2]);
    });

    test('creates only what is not there', async () => {
      await write('create/by-hand', 'first');
      assert.equal((await store.put('create/a', 'first', { create: 1 })).result, 'OK');
      for (const key of ['create/a', 'create/by-hand']) {
        assert.equal((await other.put(key, 'second', { create: 1 })).result, 'CONFLICT');
        assert.equal((await store.get(key)).text, 'first');
      }
    });

    test('replaces only the version that was named', async () => {
      const first = await store.put('match/a', 'first');
      const second = await other.put('match/a', 'second', { ifMatch: first.etag });
      assert.equal(second.result, 'OK');
      for (const ifMatch of [first.etag, '"x"\r\nIf-Match: *', `"${'0'.repeat(200)}"`]) {
        assert.equal((await store.put('match/a', 'third', { ifMatch })).result, 'CONFLICT');
      }
      await write('match/a', 'by hand');
      assert.equal((await store.put('match/a', 'third', { ifMatch: second.etag })).result, 'CONFLICT');
      assert.equal((await store.get('match/a')).text, 'by hand');
    });

    test('does not replace what was deleted', async (t) => {
      if (kind === 'bucket' && lab.s3.kind === 'minio') return t.skip('MinIO ignores If-Match on a missing key');
      const { etag } = await store.put('deleted/a/1', 'first');
      await store.delete('deleted/a/1');
      assert.equal((await store.put('deleted/a/1', 'second', { ifMatch: etag })).result, 'CONFLICT');
      return assert.equal((await store.get('deleted/a/1')).result, 'MISSING');
    });

    test('lets one of many racing creators win', async () => {
      for (const round of range(5)) {
        const key = `race/${round}/1`;
        const outcomes = await Promise.all(range(8).map((i) => [store, other][i % 2].put(key, `${i}`, { create: 1 })));
        assert.deepEqual(results(outcomes), [...Array(7).fill('CONFLICT'), 'OK']);
        assert.equal(outcomes[(await store.get(key)).text].result, 'OK');
      }
    });

    test('loses no update among gateways that race, and shows no half of one', async () => {
      const pad = (n) => String(n).padEnd(20000, ' ');
      await store.put('counter/a', pad(0));
      await inParallel(range(40), 4, async (i) => {
        for (let outcome; outcome?.result !== 'OK';) {
          const { text, etag } = await [store, other][i % 2].get('counter/a');
          assert.equal(text.length, 20000);
          outcome = await [store, other][i % 2].put('counter/a', pad(Number(text) + 1), { ifMatch: etag });
          // Ceph 18 tells the loser of a close race that it had an internal error.
          if (lab.s3.kind === 'old-ceph' && outcome.reason === 'the store answered 500 UnknownError') continue;
          assert.match(outcome.result, /OK|CONFLICT/, outcome.reason);
        }
      });
      assert.equal(Number((await store.get('counter/a')).text), 40);
    });

    test('reads up to a limit, and not a byte past it', async () => {
      const { etag } = await store.put('large/a', 'x'.repeat(65537));
      const refused = await store.get('large/a');
      assert.deepEqual([refused.result, refused.text, refused.etag], ['TOO_LARGE', '', etag]);
      assert.equal((await store.get('large/a', { limit: 65537 })).text.length, 65537);

      await write('large/b', 'x'.repeat(8 << 20));
      assert.equal((await store.get('large/b', { limit: 8 << 20 })).text.length, 8 << 20);
      assert.equal((await store.get('large/b', { limit: (8 << 20) - 1 })).result, 'TOO_LARGE');
    });

    test('lists all below a prefix, and nothing beside it', async () => {
      for (const key of ['tree/a', 'tree/b/1', 'tree/b/2', 'tree/bb/1', 'treetop/c']) await store.put(key, key);
      assert.deepEqual((await store.list('tree/')).names, ['a', 'b/1', 'b/2', 'bb/1']);
      const { names, objects } = await store.list('tree/b/');
      assert.deepEqual([names, objects[0].size], [['1', '2'], 'tree/b/1'.length]);
      const empty = await store.list('nothing/');
      assert.deepEqual([empty.result, empty.names], ['OK', []]);
    });

    test('lists more than a page, up to a limit', async () => {
      const names = range(1003).map((i) => `log-${i}`).sort();
      await inParallel(names, 8, (name) => write(`many/${name}`, '1'));
      for (const [limit, result] of [[undefined, 'OK'], [1003, 'OK'], [1002, 'TOO_LARGE'], [1000, 'TOO_LARGE'], [3, 'TOO_LARGE']]) {
        const listed = await store.list('many/', { limit });
        assert.deepEqual([listed.result, new Set(listed.names).size], [result, limit ?? 1003]);
        if (result === 'OK') assert.deepEqual(listed.names, names);
      }
    });

    test('lists from after a name, which need not exist', async () => {
      // Folders have names of one length, as in the index: SeaweedFS sorts a folder "b" before a key "b+1".
      for (const name of ['a/1', 'b/+1', 'b/1', 'c/1']) await write(`paged/${name}`, '1');
      for (const [after, names] of [['a/1', ['b/+1', 'b/1', 'c/1']], ['b/+1', ['b/1', 'c/1']], ['b/2', ['c/1']], ['c/1', []]]) {
        assert.deepEqual((await store.list('paged/', { after })).names, names, after);
      }
      const page = await store.list('paged/', { after: 'a/1', limit: 2 });
      assert.deepEqual([page.result, page.names], ['TOO_LARGE', ['b/+1', 'b/1']]);
    });

    test('keeps odd names as they are', async () => {
      const names = ['a b', 'a+b', 'a%41', 'a&<b>', 'q?x=1#y', 'é☃', 'bell\x07', '...', 'A', 'a'].sort();
      for (const name of names) assert.equal((await store.put(`odd/${name}`, name)).result, 'OK', name);
      assert.deepEqual((await store.list('odd/')).names, names);
      for (const name of names) assert.equal((await store.get(`odd/${name}`)).text, name);
    });

    test('refuses keys that lead out of its prefix, or are too long', async () => {
      for (const key of ['', '../a', 'a/../../b', 'a/./b', '/a', 'a//b', 'a/', 'a\0b', 'a/'.repeat(512) + 'b']) {
        for (const outcome of [await store.get(key), await store.put(key, 'x'), await store.delete(key)]) {
          assert.deepEqual([outcome.result, outcome.reason], ['DENIED', 'invalid key'], key);
        }
      }
      for (const key of ['../', 'tree']) assert.equal((await store.list(key)).result, 'DENIED');
    });

    test('is read, and never written, by a readonly gateway', async () => {
      await write('kept/a', 'first');
      const reader = await openStore(lab, { line: line && `${line} readonly`, store: 'readonly' });
      for (const outcome of [await reader.put('kept/a', 'second'), await reader.delete('kept/a')]) {
        assert.equal(outcome.result, 'DENIED');
        assert.match(outcome.reason, /readonly/);
      }
      assert.equal((await reader.get('kept/a')).text, 'first');
      await reader.get('kept/b');
      await reader.list('kept/');
      assert.deepEqual(await reader.stats(), { GET: { OK: 1, MISSING: 1 }, PUT: {}, DELETE: {}, LIST: { OK: 1 } });
    });
  });
}
