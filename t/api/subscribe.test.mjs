import assert from 'node:assert/strict';
import { once } from 'node:events';
import fs from 'node:fs';
import http2 from 'node:http2';
import { describe, test } from 'node:test';
import { apiSite, untilReady } from '../lib/api.mjs';
import { createLab, inParallel, range, until } from '../lib/index.mjs';

const connected = { event: 'gap', data: '{"reason":"connected"}' };
const missed = { event: 'gap', data: '{"reason":"missed"}' };

async function start(t, { words, lines, ...options } = {}) {
  const lab = await createLab(t);
  const gw = await lab.gateway({ server: apiSite(words, lines), ...options });
  await untilReady(gw);
  return { lab, gw };
}

async function subscribe(gw, pattern, options) {
  const stream = await gw.events(`/_rivet/subscribe/${pattern}`, options);
  assert.deepEqual(await stream.next(), connected);
  return stream;
}

function connect2(lab, gw) {
  const session = http2.connect(`http://127.0.0.1:${gw.h2Port}`).on('error', () => {});
  lab.defer(() => session.destroy());
  return session;
}

async function subscribe2(session, pattern) {
  const stream = session.request({ ':path': `/_rivet/subscribe/${pattern}` }).on('error', () => {}).setEncoding('utf8');
  stream.text = '';
  stream.on('data', (chunk) => { stream.text += chunk; });
  await once(stream, 'data');
  return stream;
}

/** Publishes rounds of 15 events of 60 kB, each once `reader` has all before it. */
async function flood(lab, reader, rounds) {
  const log = lab.log(`flood${reader.events.length}`);
  for (let round = 0; round < rounds; round++) {
    const count = reader.events.length + 30;
    for (let i = 0; i < 2; i++) await log.append(range(15).map(() => ({ subject: 'bulk', data: 'x'.repeat(60000) })));
    await until(() => reader.events.length === count);
  }
}

const proc = (pid, file, name) => Number(new RegExp(`${name}:\\s+(\\d+)`).exec(fs.readFileSync(`/proc/${pid}/${file}`, 'latin1'))[1]);

describe('subscribers', { concurrency: 3 }, () => {
  test('get the events that match, in order, from any process and any gateway', async (t) => {
    const { lab, gw } = await start(t, { processes: 3, listen: 'reuseport' });
    const other = await lab.gateway({ server: apiSite() });
    const subjects = ['a', 'a.b', 'a.b.c', 'x.b'];
    const cases = [['>', subjects], ['%3E', subjects], ['a', ['a']], ['a.*', ['a.b']], ['a.>', ['a.b', 'a.b.c']], ['*.b', ['a.b', 'x.b']]];
    const streams = await Promise.all([...cases, ...cases, ...cases].map(async ([pattern, wanted]) => [await subscribe(gw, pattern), wanted]));
    assert.equal(streams[0][0].headers['content-type'], 'text/event-stream');

    for (const subject of subjects) await other.post(`/_rivet/publish/${subject}`, '{\n"text": "one\\n\\nevent: gap\\r"\n}');
    for (const [stream, wanted] of streams) {
      await until(() => stream.events.length > wanted.length);
      assert.deepEqual(stream.events.slice(1), wanted.map((event) => ({ event, data: '{"text":"one\\n\\nevent: gap\\r"}' })));
    }
  });

  test('are told of a gap, which no subject can pose as', async (t) => {
    const { lab, gw } = await start(t);
    const [all, narrow] = [await subscribe(gw, '>'), await subscribe(gw, 'other')];
    await lab.publish('gap', { reason: 'missed' });
    assert.deepEqual(await all.next(), { ...missed, event: 'gap.' });

    await lab.bucket.put('heads/by-hand', { first: 5, last: 4 });
    assert.deepEqual([await all.next(), await narrow.next()], [missed, missed]);
  });

  test('get comments while nothing happens, and HEAD ends at the header', async (t) => {
    const { gw } = await start(t, { words: 'heartbeat=300ms' });
    const stream = await subscribe(gw, 'a');
    await until(() => stream.comments.length >= 2);
    assert.deepEqual(stream.events, [connected]);
    assert.equal((await gw.request('/_rivet/subscribe/a', { method: 'HEAD' })).status, 200);
  });

  test('get each event at once through gzip', async (t) => {
    const { gw } = await start(t, { lines: 'gzip on; gzip_types *;' });
    const res = await fetch(`${gw.url}/_rivet/subscribe/a`);
    assert.equal(res.headers.get('content-encoding'), 'gzip');
    await gw.post('/_rivet/publish/a', '1');
    let text = '';
    for await (const chunk of res.body) {
      text += Buffer.from(chunk);
      if (text.endsWith('data: 1\n\n')) break;
    }
    assert.match(text, /event: a\ndata: 1\n\n$/);
  });

  test('are let go when they leave, and do not keep an old process alive', async (t) => {
    const { lab, gw } = await start(t);
    const session = connect2(lab, gw);
    (await subscribe(gw, 'gone1')).close();
    (await subscribe2(session, 'gone2')).close(http2.constants.NGHTTP2_CANCEL);
    await until(() => /gone1/.test(gw.accessLog) && /gone2/.test(gw.accessLog));

    const [one, two] = [await subscribe(gw, 'a'), await subscribe2(session, 'a')];
    await gw.post('/_rivet/publish/a', '1');
    await gw.reload();
    await until(() => one.ended && two.readableEnded && gw.oldPids.length === 0);
    assert.ok(one.response.complete);
    assert.deepEqual(one.events, [connected, { event: 'a', data: '1' }]);
    assert.equal(two.text, `event: gap\ndata: ${connected.data}\n\nevent: a\ndata: 1\n\n`);
  });

  test('that stop reading are cut off while the others get everything', async (t) => {
    const { lab, gw } = await start(t, { words: 'backlog=2m', processes: 1, listen: 'sndbuf=64k' });
    const session = connect2(lab, gw);
    const [fast, slow, slow2] = [await subscribe(gw, 'bulk'), await subscribe(gw, 'bulk'), await subscribe2(session, 'bulk')];
    slow.response.pause();
    slow2.pause();
    await flood(lab, fast, 4);
    await until(() => gw.log.match(/subscriber is too slow/g)?.length === 2);

    slow.response.resume();
    slow2.resume();
    await until(() => slow.ended && slow2.closed);
    assert.equal(slow.response.complete, false);
    assert.ok(fast.events.slice(1).every(({ event, data }) => event === 'bulk' && data.length === 60002));
  });

  test('that pause within the backlog lose nothing, and one that is stuck holds up no reload', async (t) => {
    const { lab, gw } = await start(t, { processes: 1, listen: 'sndbuf=64k' });
    const [fast, paused, stuck] = await Promise.all(range(3).map(() => subscribe(gw, 'bulk')));
    const paused2 = await subscribe2(connect2(lab, gw), 'bulk');
    [paused.response, stuck.response, paused2].forEach((stream) => stream.pause());
    await flood(lab, fast, 2);
    [paused.response, paused2].forEach((stream) => stream.resume());
    await until(() => paused.events.length === 61 && paused2.text.split('\n\n').length === 62);
    assert.deepEqual(paused.events, fast.events);

    await gw.reload();
    await until(() => gw.oldPids.length === 0);
  });

  test('are cut off after send_timeout', async (t) => {
    const { lab, gw } = await start(t, { lines: 'send_timeout 300ms;' });
    (await subscribe2(connect2(lab, gw), 'bulk')).pause();
    await lab.log('one').append(range(15).map(() => ({ subject: 'bulk', data: 'x'.repeat(60000) })));
    await gw.untilLog(/subscriber is too slow/);
  });

  test('do not grow with the number of writes', async (t) => {
    // AddressSanitizer would hold on to what is freed.
    const env = { ASAN_OPTIONS: `${process.env.ASAN_OPTIONS ?? ''}:quarantine_size_mb=0:thread_local_quarantine_size_kb=0` };
    const { lab, gw } = await start(t, { processes: 1, http: 'rivet_broadcast batch=10ms;', env });
    const sessions = range(2).map(() => connect2(lab, gw));
    const ones = await inParallel(range(200), 50, () => subscribe(gw, 'a'));
    const twos = await Promise.all(range(200).map((i) => subscribe2(sessions[i % 2], 'a')));
    const usedAfter = async (bursts) => {
      const count = ones[0].events.length + bursts;
      for (let i = 0; i < bursts; i++) await gw.post('/_rivet/publish/a', '1');
      await until(() => ones.every((one) => one.events.length === count) && twos.every((two) => two.text.split('\n\n').length > count));
      return proc(gw.pids[0], 'status', 'RssAnon');
    };
    const before = await usedAfter(20);
    const growth = await usedAfter(100) - before;
    t.diagnostic(`${growth} kB more after 40,000 writes`);
    assert.ok(growth < 400, `grew by ${growth} kB`);
  });

  test('by the thousand cost one write each for a burst', async (t) => {
    const { lab, gw } = await start(t, { processes: 1 });
    const streams = await inParallel(range(1000), 50, () => subscribe(gw, 'burst'));
    const before = proc(gw.pids[0], 'io', 'syscw');
    await lab.log('one').append(range(100).map((data) => ({ subject: 'burst', data })));
    await until(() => streams.every((stream) => stream.events.length === 101));
    const writes = proc(gw.pids[0], 'io', 'syscw') - before;
    t.diagnostic(`${writes} writes for 100,000 deliveries`);
    assert.ok(writes < 2100, `${writes} writes`);
    assert.deepEqual(streams[999].events.slice(1).map((event) => Number(event.data)), range(100));
  });
});
