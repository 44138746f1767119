// A frozen worker answers nothing, and its kernel takes connections only until the listen queue is full.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createLab, freePort, range, request, sleep, startProgram, until } from '../lib/index.mjs';
import { inspect } from '../lib/processes.mjs';
import { assertUnavailable, routedGateway, routedLab } from './site.mjs';

const SERVER = `require('http').createServer((req, res) => res.end('thawed'))
  .listen({ host: '127.0.0.1', port: Number(process.argv[1]), backlog: Number(process.argv[2]) })`;

for (const [stuck, backlog] of [['connecting to', 1], ['sent to', 511]]) {
  test(`requests that are ${stuck} a frozen worker leave connections for other sites and other actors`, async (t) => {
    const lab = await createLab(t);
    const port = await freePort();
    const frozen = startProgram(process.execPath, ['-e', SERVER, port, backlog]);
    lab.defer(() => frozen.stop());
    await lab.bucket.put('workers/frozen', { address: `127.0.0.1:${port}` });
    await Promise.all([lab.actor('a1', 'frozen'), lab.actor('cold', await lab.worker('w2'))]);
    const proxy = await lab.proxy();
    const gw = await routedGateway(lab, {
      via: proxy, store: 'timeout=60s', processes: 1, connections: 200, route: 'rivet_timeout 60s;', server: 'location /other { return 200; }',
    });
    await until(async () => (await request(port, '/')).status === 200);
    assert.equal((await gw.get('/gateway/a1/')).text, 'thawed');
    frozen.kill('SIGSTOP');
    await until(() => inspect(frozen.pid).state === 'T');
    // Requests that are turned away have the record read again, and wait for that too.
    const slowRead = proxy.rule({ key: 'actors/a1' }, { hold: 'request' });

    const answers = [];
    const send = () => gw.get('/gateway/a1/', { timeout: 60000 }).catch((error) => error).then((res) => answers.push(res));
    const first = send();
    await gw.get('/other');
    await sleep(200); // longer than a worker may be silent
    const rest = [];
    while (rest.length < 250) {
      rest.push(send());
      assert.equal((await gw.get('/other')).status, 200);
    }
    await until(() => answers.length >= 100);
    assert.deepEqual([...new Set(answers.map((res) => res.status))], [503]);
    assertUnavailable(gw, answers[0], 'a1', 'worker_unreachable');
    assert.equal((await gw.get('/gateway/cold/')).json.worker, 'w2');

    slowRead.release();
    frozen.kill('SIGCONT');
    await first;
    // Stuck connections would take seconds to be tried again.
    if (backlog > 1) {
      await Promise.all(rest);
      assert.ok(answers.filter((res) => res.status === 200).length > 200 / 3);
      assert.deepEqual(await Promise.all(range(20).map(async () => (await gw.get('/gateway/a1/')).status)), range(20).map(() => 200));
    }
  });
}

/**
 * Has the worker hold long polls on four fifths of 400 connections, and answer another request after each.
 * The function that it returns sends one more, and gives the response unless the worker holds that too.
 */
async function holdPolls(gw, worker) {
  let held = 0;
  worker.handler = ({ url }) => (url === '/' ? 'done' : ++held);
  const poll = async (path) => {
    const before = held;
    let response;
    gw.get(`/gateway/a1/${path}`, { timeout: 0 }).catch((error) => error).then((res) => { response = res; });
    await until(() => response || held > before, { every: 1 });
    return response;
  };
  while (held < 162) {
    assert.equal(await poll('poll'), undefined);
    assert.equal((await gw.get('/gateway/a1/')).text, 'done');
  }
  return poll;
}

test('a worker that is silent only because it holds long polls still gets requests', async (t) => {
  const { gw, w1 } = await routedLab(t, { processes: 1, connections: 400, route: 'rivet_timeout 25s;' });
  await holdPolls(gw, w1);
  for (const round of range(6)) {
    await sleep(150); // longer than a worker may be silent
    assert.equal((await gw.get('/gateway/a1/')).text, 'done', `round ${round}`);
  }

  // A refusal is a sign of life too.
  let refusals = 0;
  w1.refuse = () => refusals++ < 8;
  await sleep(150);
  assert.equal((await gw.get('/gateway/a1/')).text, 'done');
});

test('with proxy_cache_use_stale, a worker that gets no more requests gives the stale response', async (t) => {
  const { gw, w1 } = await routedLab(t, {
    processes: 1,
    connections: 400,
    http: 'proxy_cache_path cache keys_zone=cache:1m;',
    route: 'proxy_cache cache; proxy_cache_use_stale error; add_header x-cache $upstream_cache_status;',
  });
  w1.handler = (seen, res) => res.setHeader('cache-control', 'max-age=1').end('cached');
  await gw.get('/gateway/a1/page');
  const expired = sleep(2100);
  const poll = await holdPolls(gw, w1);
  await expired;

  let res;
  while (!res) {
    await sleep(150);
    res = await poll('page');
  }
  assert.deepEqual([res.text, res.headers['x-cache']], ['cached', 'STALE']);
});
