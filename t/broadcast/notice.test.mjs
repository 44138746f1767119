import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Node, apiSite, batchOf } from './node.mjs';
import { acquainted, describeNotice, forge, sendNotice, startPeers } from './peer.mjs';
import { certificate } from '../lib/certificate.mjs';
import { createLab, deferred, mutant, range, until, withMacros } from '../lib/index.mjs';

// With these, a gateway learns of nothing by polling once it has joined.
const deaf = { timing: 'poll=10m max_lag=off hint=off' };
const objectReads = { method: 'GET', key: /^(heads|batches)\/./ };

/** A gateway lists three times after it has joined, even a deaf one, and may greet the others with an empty batch. */
function hasJoined({ proxy, log }) {
  const [head] = proxy.find({ method: 'PUT', key: `heads/${log}` });
  return proxy.count({ method: 'LIST', key: 'heads/', when: ({ time }) => time > head.time }) >= 3
    && proxy.requests.every(({ status }) => status);
}

async function cluster(t, names, options) {
  const lab = await createLab(t);
  const peers = await startPeers(lab, names, options);
  if (options?.timing === deaf.timing) await until(() => peers.every(hasJoined));
  return [lab, ...peers];
}

/** Publishes, and returns the names of the gateways that have and have not applied it. */
async function publishAndWait(node, data) {
  const reply = await node.gateway.post('/publish/test?wait', JSON.stringify(data));
  assert.equal(reply.status, 200, reply.text);
  const names = (list) => list.map((peer) => peer.node).sort();
  return { applied: names(reply.json.applied), unconfirmed: names(reply.json.unconfirmed) };
}

describe('notices', { concurrency: 3 }, () => {
  test('a batch reaches each peer by one request, with no read of the store, and only after its head', async (t) => {
    const [, a, ...others] = await cluster(t, ['a', 'b', 'c'], deaf);
    await publishAndWait(a, 0);
    const stores = others.map(({ proxy }) => proxy.hang());
    const head = a.proxy.rule({ method: 'PUT', key: /^heads/ }, { hold: 'request' });
    const sent = await a.metric('notices_sent');
    const published = a.publish(1);
    await head.reached();
    assert.equal(await a.metric('notices_sent'), sent);
    head.release();
    await published;
    await a.publish(2);
    for (const peer of others) await peer.hears([0, 1, 2]);
    assert.equal(await a.metric('notices_sent'), sent + 4);
    // A peer may still be writing the empty batch with which it greets the others.
    assert.deepEqual(stores.flatMap(({ hits }) => hits).filter(({ method, key }) => method === 'GET' && key.startsWith('batches/')), []);
  });

  test('a batch too large for a notice, and one whose notice was lost, are fetched from the bucket', async (t) => {
    const [, a, b] = await cluster(t, ['a', 'b'], deaf);
    const large = 'x'.repeat(20000);
    assert.deepEqual(await publishAndWait(a, large), { applied: ['b'], unconfirmed: [] });
    assert.ok(b.notices.at(-1).length < 1000);
    b.fault = () => undefined;
    assert.deepEqual(await publishAndWait(a, 'lost'), { applied: [], unconfirmed: ['b'] });
    b.fault = (text, forward) => forward();
    await a.publish('next');
    await b.hears([large, 'lost', 'next']);
    await a.gateway.untilLog(/confirms notices again/);
    assert.equal(a.logged(/did not confirm a notice/), 1);
  });

  test('a peer that gets no notices finds events by polling, and then polls as if it had no URL', async (t) => {
    const [, a, b] = await cluster(t, ['a', 'b']);
    b.unplug();
    await a.publish(1);
    await b.hears([1]);
    b.proxy.reset();
    await until(() => b.proxy.count({ key: 'hint' }) >= 20);
  });

  test('no notice is believed without a pass, or without the signature of its log', async (t) => {
    const [lab, a, b] = await cluster(t, ['a', 'b'], deaf);
    await publishAndWait(a, 'true');
    const real = b.notices.findLast((text) => text.includes('"true"'));
    const { batch } = describeNotice(real);
    const next = { ...describeNotice(real), batch: batch + 1, last: batch + 1 };
    const refused = await b.metric('notices_refused');
    b.proxy.reset();
    const replies = [
      await b.gateway.post('/notice', real),
      await sendNotice(b, a.key, real),
      await sendNotice(b, b.key, real.replace('"true"', '"fake"')),
      await sendNotice(b, b.key, real.replaceAll(`:${batch},`, `:${batch + 1},`)),
      await sendNotice(b, b.key, forge(next, batchOf('fake'))),
      await sendNotice(b, b.key, 'nonsense'),
      await sendNotice(b, '00'.repeat(32), forge({ ...next, log: 'unknown' }, batchOf('fake'))),
    ];
    assert.deepEqual(replies.map(({ headers }) => headers['x-rivet-error']), replies.map(() => 'api.invalid_notice'));
    assert.equal(await b.metric('notices_refused'), refused + replies.length);
    assert.deepEqual(b.proxy.find(objectReads), []);

    await lab.bucket.put('batches/headless/1', batchOf('fake'));
    const headless = await sendNotice(b, b.key, forge({ ...next, log: 'headless', batch: 1 }, batchOf('fake')));
    assert.equal(headless.status, 503);
    await a.publish('next');
    await b.hears(['true', 'next']);
  });

  test('an old notice has no effect, not after its head went back, nor once its log is gone', async (t) => {
    const [{ bucket }, a, b] = await cluster(t, ['a', 'b'], { timing: 'poll=100ms hint=off' });
    await publishAndWait(a, 1);
    const old = b.notices.findLast((text) => text.includes('"data":1'));
    await a.gateway.stop();
    assert.equal((await sendNotice(b, b.key, old)).status, 200);

    await bucket.update(`heads/${a.log}`, (head) => ({ ...head, last: 1 }));
    await b.hears([1, 'gap']);
    assert.equal((await sendNotice(b, b.key, old)).status, 503);

    await bucket.put(`heads/${a.log}`, { first: 2, last: 1, retired: true });
    await b.polls();
    await bucket.delete(`heads/${a.log}`);
    b.proxy.rule({ method: 'LIST' }, async (seen, forward) => {
      const { status, headers, body } = await forward();
      return { status, body, headers: { ...headers, date: new Date(Date.now() + 3700000).toUTCString() } };
    });
    await b.hears([1, 'gap', 'gap']);
    await until(async () => await b.position(a.log) === undefined);
    b.proxy.reset();
    assert.equal((await sendNotice(b, b.key, old)).status, 403);
    assert.equal(b.proxy.count({ key: new RegExp(a.log) }), 0);
    await b.hears([1, 'gap', 'gap']);
  });

  test('a peer that hangs delays no publisher and no other peer, and holds few connections', async (t) => {
    const [, a, b, hung] = await cluster(t, ['a', 'b', 'hung'], deaf);
    await publishAndWait(a, 'first');
    const failed = await a.metric('notices_failed');
    const release = deferred();
    hung.fault = () => release.promise;
    await a.publish(0);
    await b.hears(['first', 0]);
    assert.equal(await a.metric('notices_failed'), failed);
    assert.deepEqual(await publishAndWait(a, 1), { applied: ['b'], unconfirmed: ['hung'] });
    await until(async () => await a.metric('notices_failed') === failed + 2);

    // Now that it is known to be silent, the answer comes while its one notice is still on the way.
    assert.deepEqual(await publishAndWait(a, 2), { applied: ['b'], unconfirmed: ['hung'] });
    assert.equal(await a.metric('notices_failed'), failed + 2);
    const before = hung.notices.length;
    for (const n of range(10)) await a.publish(3 + n);
    await b.hears(['first', ...range(13)]);
    assert.ok(hung.notices.length - before <= 1 + await a.metric('notices_failed') - (failed + 2));
    release.resolve();
  });

  test('a publisher that waits is answered after the peers have applied its event, and told who has not', async (t) => {
    const [, a, b, dead, wrong] = await cluster(t, ['a', 'b', 'dead', 'wrong'], deaf);
    await dead.gateway.stop('SIGKILL');
    dead.unplug();
    wrong.fault = () => ({ status: 200, body: 'any other site' });
    const batch = b.proxy.rule({ method: 'GET', key: new RegExp(`^batches/${a.log}/`) }, { hold: 'request' });
    let reply;
    const waited = a.gateway.post('/publish/test?wait', JSON.stringify('x'.repeat(20000)), await a.besideLeader())
      .then((answer) => { reply = answer; });
    await batch.reached();
    await a.status();
    assert.equal(reply, undefined);
    batch.release();
    await waited;
    assert.equal(await b.metric('events_delivered'), 1);
    assert.deepEqual(reply.json.applied, [{ node: 'b', url: b.url }]);
    assert.deepEqual(reply.json.unconfirmed.map(({ node }) => node).sort(), ['dead', 'wrong']);
    assert.equal((await a.gateway.post('/publish/test?wiat', '1')).headers['x-rivet-error'], 'api.invalid_query');
  });

  test('a peer that is behind has at most four notices on their way, the newest among them', async (t) => {
    const module = await mutant('broadcast/notice/sender.c', 'call->timeout = NGX_RIVET_NOTICE_WAIT', 'call->timeout = 60000');
    const [, a, b] = await cluster(t, ['a', 'b'], { ...deaf, module });
    await publishAndWait(a, 'first');
    const release = deferred();
    b.fault = (text, forward) => release.promise.then(forward);
    for (const n of range(6)) {
      const { batch } = await a.publish(n);
      await until(() => b.waiting.has(batch));
    }
    await until(() => b.waiting.size === 4);
    release.resolve();
    await b.hears(['first', ...range(6)]);
    assert.equal(await a.metric('notices_failed'), 0);
  });

  test('gateways that start together come to know each other, however late one of them writes its head', async (t) => {
    const lab = await createLab(t);
    const late = await Node.create(lab, deaf);
    late.gateway.configure({ node: `late url=${late.gateway.url}` });
    const head = late.proxy.rule({ method: 'PUT', key: /^heads/ }, { hold: 'request' });
    await late.start();
    await head.reached();
    const [early] = await startPeers(lab, ['early'], deaf);
    await until(async () => await early.metric('polls') >= 4);
    head.release();
    await until(async () => (await early.status()).logs.length === 2);
    assert.deepEqual(await publishAndWait(early, 1), { applied: ['late'], unconfirmed: [] });
  });

  test('a gateway that does not know its peers yet refuses to wait, and publishes nothing', async (t) => {
    const node = await Node.create(await createLab(t));
    node.proxy.rule({ method: 'LIST' }, { hang: true });
    await node.gateway.start();
    assert.equal((await node.gateway.post('/publish/test?wait', '1')).status, 503);
    assert.equal(await node.metric('events_published'), 0);
  });

  test('a gateway without a URL tells those that have one, and hears them by the hint', async (t) => {
    const [lab, a] = await cluster(t, ['a'], deaf);
    await a.gateway.reload({ http: 'rivet_broadcast poll=10m max_lag=off hint=10m;' });
    await a.listen();
    const plain = await Node.start(lab, { timing: 'poll=10m max_lag=off' });
    assert.deepEqual(await publishAndWait(plain, 1), { applied: ['a'], unconfirmed: [] });
    assert.deepEqual(await publishAndWait(a, 2), { applied: [], unconfirmed: [] });
    await plain.hears([1, 2]);
    await a.hears([1, 2]);
  });

  test('peers follow a restart, a kill of the leader, and a reload that takes the URL away', async (t) => {
    const [{ bucket }, a, b, c] = await cluster(t, ['a', 'b', 'c'], deaf);
    await b.gateway.stop('SIGKILL');
    await b.start();
    await acquainted([a], [await b.joined()]);
    assert.deepEqual(await publishAndWait(a, 1), { applied: ['b', 'c'], unconfirmed: [] });
    await a.gateway.kill(a.leader);
    await b.gateway.kill(b.leader);
    assert.deepEqual(await publishAndWait(a, 2), { applied: ['b', 'c'], unconfirmed: [] });
    await c.gateway.reload({ node: 'c' });
    await until(async () => {
      const { url, last } = await bucket.json(`heads/${c.log}`);
      return !url && await a.position(c.log) === last;
    });
    assert.deepEqual(await publishAndWait(a, 3), { applied: ['b'], unconfirmed: [] });
  });

  test('an idle peer outlasts "retain", and one that has gone is forgotten after it', async (t) => {
    const [, a, b, gone] = await cluster(t, ['a', 'b', 'gone'], { timing: 'retain=3s' });
    await gone.gateway.stop();
    await until(async () => (await a.status()).logs.find(({ name }) => name === gone.log).retired);
    assert.deepEqual(await publishAndWait(a, 1), { applied: ['b'], unconfirmed: [] });
    await b.hears([1]);
  });

  for (const [change, giveUp] of Object.entries({
    'gives it up': (twin) => twin.gateway.reload({ node: 'twin' }),
    'has gone': async (twin, bucket) => {
      const { name } = (await twin.status()).logs.find((log) => log.name.startsWith('twin.'));
      await twin.gateway.stop();
      await bucket.update(`heads/${name}`, (head) => ({ ...head, retired: true }));
    },
  })) {
    test(`a gateway is told when another takes its URL, and gets notices again once that one ${change}`, async (t) => {
      const [lab, a, b] = await cluster(t, ['a', 'b'], { timing: 'poll=100ms hint=off' });
      const twin = await Node.start(lab, { node: `twin url=${a.url}` });
      await a.gateway.untilLog(/another gateway has the URL/);
      await until(async () => (await publishAndWait(b, 1)).unconfirmed.includes('twin'), { every: 100 });
      await until(async () => (await twin.status()).logs.length === 3);
      await giveUp(twin, lab.bucket);
      await until(async () => (await publishAndWait(b, 2)).applied.includes('a'), { every: 100 });
      assert.equal(a.logged(/another gateway has the URL/), 1);
    });
  }

  test('notices do not keep a gateway that cannot list the logs from going blind', async (t) => {
    const [, a, b] = await cluster(t, ['a', 'b'], { timing: 'max_lag=1s' });
    await b.proxy.down();
    await until(async () => await a.publish(1) && b.heard().length > 1 && (await b.status()).blind, { every: 100 });
  });

  test('a notice needs no token of the API', async (t) => {
    const [, a, b] = await cluster(t, ['a', 'b'], deaf);
    await b.gateway.reload({ server: apiSite().server.replace('off', 'tokens'), files: { tokens: '0123456789abcdef\n' } });
    assert.equal((await b.gateway.get('/status')).status, 401);
    assert.deepEqual(await publishAndWait(a, 1), { applied: ['b'], unconfirmed: [] });
  });

  test('an https:// peer gets notices only if its certificate is trusted, and is for its name', async (t) => {
    const lab = await createLab(t);
    const [trusted, unknown] = await Promise.all(range(2).map(() => certificate(lab, 'localhost')));
    const peers = await Promise.all([['good', trusted, 'localhost'], ['misnamed', trusted], ['unknown', unknown, 'localhost']]
      .map(async ([name, tls, host]) => (await startPeers(lab, [name], { tls, host }))[0]));

    // This file stands in for the system's authorities.
    const module = await mutant('broadcast/notice/sender.c', 'sender->logs = logs;', 'sender->logs = logs; ngx_str_set(&sender->client.ca, "ca.pem");');
    const a = await Node.start(lab, { module, files: { 'ca.pem': trusted.cert } });
    await until(async () => (await publishAndWait(a, 1)).applied.includes('good'));
    await until(() => a.logged(/did not confirm a notice: the certificate is not trusted/) === 2);
    await until(async () => (await publishAndWait(peers[0], 2)).unconfirmed.includes('unknown'));
    await peers[0].gateway.untilLog(new RegExp(`${peers[2].url}/notice" did not confirm a notice: the certificate is not trusted`));
    assert.deepEqual(peers.map(({ notices }) => notices.length > 0), [true, false, false]);
  });

  test('no notice goes to an address that is forbidden, however the URL spells it', async (t) => {
    // In this build, the range that is forbidden as link-local is 127.0/16.
    const module = await withMacros('store/net/address.c', { NGX_RIVET_LINK_LOCAL: '0x7f00' });
    const [lab, b] = await cluster(t, ['b']);
    const hosts = ['127.0.0.1', '0x7f000001', '[::ffff:127.0.0.1]'];
    const head = { ...await lab.bucket.json(`heads/${b.log}`), first: 1, last: 0 };
    const a = await Node.start(lab, { module });
    for (const [i, host] of hosts.slice(1).entries()) await lab.bucket.put(`heads/c${i}`, { ...head, url: b.url.replace(hosts[0], host) });
    await a.polls();
    assert.deepEqual(await publishAndWait(a, 1), { applied: [], unconfirmed: ['b', 'c0', 'c1'] });
    await until(() => a.logged(/did not confirm a notice: its address is link-local/) === hosts.length);
    // b is an ordinary build, and may tell its own aliases of its batches.
    assert.deepEqual(b.notices.filter((notice) => !notice.includes(`{"log":"${b.log}"`)), []);
    // To libcurl 7.74 the hexadecimal spelling is a name, which only a connection can check.
    for (const host of [hosts[0], hosts[2]]) {
      assert.match((await lab.check({ module, node: `a url=http://${host}` })).output, /invalid parameter "url=/, host);
    }
  });

  test('a URL that peers could not use is refused', async (t) => {
    const lab = await createLab(t);
    const urls = ['', '127.0.0.1:1', 'ftp://127.0.0.1', 'http://', 'http://u@127.0.0.1', 'http://127.0.0.1/?a', 'http://127.0.0.1:x',
      `http://127.0.0.1/${'x'.repeat(112)}`];
    for (const url of urls) assert.match((await lab.check({ node: `a url=${url}` })).output, /invalid parameter "url=/, url);
    assert.match((await lab.check({ node: 'a url=http://127.0.0.1', store: 'readonly' })).output, /"readonly" gateway cannot/);
  });
});
