// The S3 store when the network, the server or the configuration is wrong.

import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { createLab, isAlive, range, s3Error, sleep, until } from '../lib/index.mjs';
import { openStore } from './driver.mjs';

async function proxied(t, options, proxyOptions) {
  const lab = await createLab(t);
  const proxy = await lab.proxy(proxyOptions);
  await lab.bucket.put('actors/a', 'record');
  return { lab, proxy, store: await openStore(lab, { via: proxy, ...options }) };
}

const reply = (status, body, headers = {}) => () => ({ status, headers, body });
const connections = (requests) => new Set(requests.map((seen) => seen.connection)).size;

describe('retries', { concurrency: 4 }, () => {
  test('a read outlasts two faults, gives up at the third, and counts each request', async (t) => {
    const { proxy, store } = await proxied(t);
    proxy.rule({ times: 1 }, { status: 500 });
    proxy.rule({ times: 1 }, { status: 503 });
    assert.equal((await store.get('actors/a')).text, 'record');
    proxy.rule({}, { status: 503 });
    assert.equal((await store.list('actors/')).result, 'THROTTLED');
    assert.deepEqual(await store.stats(), {
      GET: { OK: 1, THROTTLED: 1, FAILED: 1 }, PUT: {}, DELETE: {}, LIST: { THROTTLED: 3 },
    });
  });

  test('a conditional write is sent once, and each answer has its meaning', async (t) => {
    const { proxy, store } = await proxied(t);
    const { etag } = await store.put('actors/b', 'x');
    const answers = [
      [500, 'InternalError', 'FAILED'], [503, 'SlowDown', 'THROTTLED'], [429, 'TooManyRequests', 'THROTTLED'],
      [503, 'ServiceUnavailable', 'FAILED'], [400, 'RequestTimeout', 'FAILED'], [403, 'AccessDenied', 'DENIED'],
      [409, 'ConditionalRequestConflict', 'CONFLICT'], [404, 'NoSuchKey', 'CONFLICT'], [404, 'NoSuchBucket', 'DENIED'],
    ];
    for (const [status, code, result] of answers) {
      const rule = proxy.rule({}, { status, code });
      const outcome = await store.put('actors/b', 'y', { ifMatch: etag });
      assert.deepEqual([outcome.result, outcome.reason, rule.hits.length], [result, `the store answered ${status} ${code}`, 1]);
    }
  });

  test('a write whose answer is lost is never reported as refused outright', async (t) => {
    const { lab, proxy, store } = await proxied(t);
    await store.put('actors/warm', 'x');
    proxy.rule({ times: 1 }, { loseReply: true });
    assert.match((await store.put('actors/b', 'mine', { create: 1 })).result, /CONFLICT|FAILED/);
    assert.equal((await lab.bucket.get('actors/b')).text, 'mine');
  });

  test('a later page that fails is asked for again, and a listing is never cut short', async (t) => {
    const { lab, proxy, store } = await proxied(t);
    const page = (name, token) => `<ListBucketResult><IsTruncated>${Boolean(token)}</IsTruncated>
      ${token ? `<NextContinuationToken>${token}</NextContinuationToken>` : ''}
      <Contents><Key>${lab.bucket.prefix}/heads/${name}</Key><ETag>e</ETag><Size>1</Size>
      <LastModified>2024-01-01T00:00:00.000Z</LastModified></Contents></ListBucketResult>`;
    const second = { when: ({ url }) => url.includes('continuation-token=a%2Bb%2F%3D&') };
    proxy.rule({}, reply(200, page('one', 'a+b/=')));
    proxy.rule(second, reply(200, page('two')));
    proxy.rule({ ...second, times: 2 }, reply(200, page('two').slice(0, -5)));
    assert.deepEqual((await store.list('heads/')).names, ['one', 'two']);
    proxy.rule(second, { status: 500 });
    assert.equal((await store.list('heads/')).result, 'FAILED');
  });

  test('a server that is not S3 never makes a key missing or a listing empty', async (t) => {
    const { proxy, store } = await proxied(t);
    for (const fault of [reply(404, 'Not Found'), reply(200, '<html></html>'), reply(302, '', { location: '/' })]) {
      proxy.rule({}, fault);
      for (const outcome of [await store.get('actors/a'), await store.list('heads/')]) {
        assert.match(outcome.result, /DENIED|FAILED/);
      }
    }
    assert.match(store.gateway.log, /answered 404.*is an S3 server/);
  });
});

describe('outages', { concurrency: 4 }, () => {
  test('an unreachable store fails without waiting for the time-out, and is logged once', async (t) => {
    const { proxy, store } = await proxied(t, { processes: 2, store: 'timeout=10m' });
    await store.get('actors/a');
    await proxy.down();
    for (const { result, reason } of await Promise.all(range(20).map(() => store.get('actors/a')))) {
      assert.deepEqual([result, reason], ['FAILED', 'the store is unreachable: cannot connect']);
    }
    await proxy.up();
    await until(async () => await store.get('actors/a') && store.logged(/store is back/).length, { every: 100 });
    assert.equal(store.logged(/rivet store/).length, 2);
  });

  test('a hanging store times out, for requests that wait for a connection too', async (t) => {
    const { proxy, store } = await proxied(t, { store: 'timeout=500ms connections=8' });
    const rule = proxy.hang();
    const outcomes = await Promise.all([...range(100).map(() => store.get('actors/a')), store.put('actors/b', 'x')]);
    assert.deepEqual([...new Set(outcomes.map(({ reason }) => reason))], ['the store timed out']);
    assert.ok(rule.hits.length < 100, 'each request had a time-out of its own, in turn');
    rule.release();
    await until(async () => (await store.put('actors/b', 'x')).result === 'OK');
  });

  test('by default, a hanging store is given up on', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    proxy.hang();
    const gateway = await lab.gateway({ via: proxy });
    await gateway.untilLog(/rivet store fails for reads: the store timed out/);
  });

  test('a long queue does not time out while the store answers', async (t) => {
    const { proxy, store } = await proxied(t, { store: 'timeout=4s connections=8' });
    proxy.rule({}, () => sleep(200, { status: 200, headers: { etag: '"e"' }, body: 'record' }));
    const outcomes = await Promise.all(range(150).map(() => store.get('actors/a')));
    assert.deepEqual([...new Set(outcomes.map(({ result }) => result))], ['OK']);
  });

  test('a process that shuts down waits for held requests only', async (t) => {
    const { lab, proxy, store } = await proxied(t, { store: 'timeout=10m' });
    const hung = proxy.rule({ key: 'actors/a' }, { hang: true });
    const held = proxy.rule({ key: 'batches/log/1' }, { hold: 'request' });
    await store.get('actors/a', { detach: 1 });
    await store.put('batches/log/1', 'event', { detach: 1, hold: 1 });
    await Promise.all([hung.reached(), held.reached()]);

    const [old] = store.gateway.pids;
    await store.gateway.reload();
    assert.deepEqual(store.gateway.oldPids, [old]);
    held.release();
    await until(() => !isAlive(old));
    assert.deepEqual(store.logged(/detached/).map((line) => line.split('detached ')[1]), ['batches/log/1: OK']);
    assert.equal((await lab.bucket.get('batches/log/1')).text, 'event');
  });
});

describe('connections', { concurrency: 4 }, () => {
  test('are kept, and no proxy from the environment is used', async (t) => {
    const main = 'env http_proxy=http://127.0.0.1:1; env ALL_PROXY=http://127.0.0.1:1;';
    const { proxy, store } = await proxied(t, { main });
    for (const key of ['actors/a', 'actors/none', 'actors/a']) await store.get(key);
    await store.put('actors/b', 'x'.repeat(1 << 20));
    await store.list('actors/');
    assert.equal((await store.delete('actors/b')).result, 'OK');
    assert.equal(connections(proxy.requests), connections(proxy.find({ key: /^probes/ })));
    assert.ok(connections(proxy.requests) <= 3, "more than the probe's race needs");
  });

  test('are bounded, and a flood under one prefix leaves room for the others', async (t) => {
    const { proxy, store } = await proxied(t, { store: 'connections=12 timeout=10m' });
    const rule = proxy.rule({ method: 'GET', key: /^actors/ }, { hold: 'request' });
    for (const i of range(100)) await store.get(`actors/${i}`, { detach: 1 });
    await rule.reached(8);

    assert.equal((await store.list('heads/')).result, 'OK');
    assert.equal((await store.put('batches/log/1', 'x', { create: 1 })).result, 'OK');
    assert.equal((await store.put('actors/b', 'x')).result, 'OK');
    assert.equal(rule.hits.length, 8);

    rule.release();
    await until(() => store.logged(/detached.*MISSING/).length === 100);
    assert.ok(connections(proxy.requests) <= 12);
  });

  test('come back when requests are cancelled, sent or waiting', async (t) => {
    const { proxy, store } = await proxied(t, { store: 'connections=9 timeout=10m' });
    for (const round of range(3)) {
      const rule = proxy.rule({ key: `actors/${round}` }, { hang: true });
      const leaving = new AbortController();
      const calls = range(9).map(() => store.get(`actors/${round}`, { signal: leaving.signal }));
      await rule.reached(6);
      leaving.abort();
      await Promise.allSettled(calls);
    }
    assert.equal((await store.get('actors/a')).text, 'record');
  });

  test("are not taken from the clients' worker_connections", async (t) => {
    const { proxy, store } = await proxied(t, { connections: 32 });
    const rule = proxy.rule({}, { hold: 'request' });
    for (const i of range(40)) await store.get(`actors/${i}`, { detach: 1 });
    await rule.reached(40);
  });
});

describe('mistakes are logged with their reason', { concurrency: 4 }, () => {
  const mistakes = {
    'a wrong key': [() => ({ env: { AWS_ACCESS_KEY_ID: 'nobody' } }), /403 InvalidAccessKeyId.*check the credentials/],
    'a wrong secret': [() => ({ env: { AWS_SECRET_ACCESS_KEY: 'the-wrong-secret' } }), /403 SignatureDoesNotMatch/],
    'a wrong bucket': [({ s3 }) => ({ line: `s3://no-such-bucket endpoint=${s3.endpoint}` }), /404 NoSuchBucket/],
    'an unknown host': [() => ({ via: { endpoint: 'http://unknown.test' } }), /does not resolve.*unknown\.test/],
  };
  for (const [name, [options, pattern]] of Object.entries(mistakes)) {
    test(name, async (t) => {
      const lab = await createLab(t);
      const store = await openStore(lab, options(lab));
      for (const outcome of [await store.get('actors/a'), await store.get('actors/b'), await store.list('heads/')]) {
        assert.match(outcome.result, /DENIED|FAILED/);
      }
      assert.equal(store.logged(/rivet store/).length, 1);
      assert.match(store.gateway.log, pattern);
      assert.doesNotMatch(store.gateway.log, new RegExp(`the-wrong-secret|${lab.s3.secret}`));
    });
  }

  test('a wrong region, then a wrong clock', async (t) => {
    const { proxy, store } = await proxied(t);
    proxy.rule({}, () => ({ ...s3Error(301), headers: { 'x-amz-bucket-region': 'eu-north-1' } }));
    assert.equal((await store.get('actors/a')).result, 'DENIED');
    assert.match(store.gateway.log, /301 PermanentRedirect.*in region eu-north-1; check "region="/);
    proxy.rule({}, { status: 403, code: 'RequestTimeTooSkewed' });
    await until(async () => await store.get('actors/a') && store.logged(/TooSkewed.*clock/).length, { every: 100 });
  });

  test('but not with a token or a line end that the store sent back', async (t) => {
    const token = 'session-0123456789-token';
    const { proxy, store } = await proxied(t, { env: { AWS_SESSION_TOKEN: token } });
    proxy.rule({}, reply(400, `<Error><Code>Bad\n[alert]Token</Code><Message>not valid: ${token}</Message></Error>`));
    store.gateway.allow(/Bad\?\[alert\]Token/);
    assert.equal((await store.get('actors/a')).reason, 'the store answered 400 Bad?[alert]Token');
    assert.equal(proxy.requests[0].headers['x-amz-security-token'], token);
    assert.doesNotMatch(store.gateway.log, /0123456789/);
  });
});

describe('addressing', { concurrency: 4 }, () => {
  test('a virtual host carries the bucket', async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    proxy.rule({}, { status: 403 });
    const store = await openStore(lab, { line: `s3://b/p/ endpoint=http://localhost:${proxy.port} addressing=virtual` });
    await store.get('actors/a');
    await store.list('heads/');
    assert.deepEqual(proxy.requests.map(({ headers, url }) => `${headers.host}${url}`), [
      `b.localhost:${proxy.port}/p/actors/a`,
      `b.localhost:${proxy.port}/?encoding-type=url&list-type=2&prefix=p%2Fheads%2F`,
    ]);
  });

  test('the AWS variables name the endpoint and region, through a reload and a binary upgrade', async (t) => {
    const lab = await createLab(t);
    await lab.bucket.put('actors/a', 'record');
    const store = await openStore(lab, {
      line: lab.bucket.url,
      main: 'env LD_PRELOAD;',
      env: {
        AWS_ENDPOINT_URL_S3: `${lab.s3.endpoint}/`,
        AWS_ENDPOINT_URL: 'http://127.0.0.1:1',
        AWS_REGION: undefined,
        AWS_DEFAULT_REGION: `${lab.s3.region}\r`,
      },
    });
    for (const change of ['check', 'reload', 'upgrade']) {
      await store.gateway[change]();
      assert.equal((await store.get('actors/a')).text, 'record', change);
    }
  });
});
