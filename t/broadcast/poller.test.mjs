import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Node, apiSite, batchOf, labWithNode } from './node.mjs';
import { createLab, inParallel, range, s3Error, until, withMacros } from '../lib/index.mjs';

const timing = 'poll=50ms hint=off';
const brisk = (t, options) => labWithNode(t, { timing, ...options });

/** Makes listings of the heads show these names instead, in pages. */
function fakeListing(node, bucket, names) {
  return node.proxy.rule({ method: 'LIST', key: 'heads/' }, ({ url }) => {
    const from = Number(new URL(url, 'http://127.0.0.1').searchParams.get('continuation-token'));
    const more = from + 1000 < names.length;
    const page = names.slice(from, from + 1000).map((name) => `<Contents><Key>${bucket.prefix}/heads/${name}</Key>
      <LastModified>2020-01-01T00:00:00Z</LastModified><ETag>"e"</ETag><Size>1</Size></Contents>`);
    const next = more ? `<NextContinuationToken>${from + 1000}</NextContinuationToken>` : '';
    return { status: 200, body: `<ListBucketResult><IsTruncated>${more}</IsTruncated>${next}${page.join('')}</ListBucketResult>` };
  });
}

describe('reading logs', { concurrency: 4 }, () => {
  test('the first poll is one gap, and replays nothing', async (t) => {
    const lab = await createLab(t);
    const logs = range(40).map((i) => lab.log(`old${i}`));
    await Promise.all(logs.map((log) => log.publish('test', 'old')));
    const node = await Node.create(lab, { timing });
    const held = node.proxy.rule({ key: 'heads/old7' }, { hold: 'request' });
    await node.gateway.start();
    await held.reached();
    await node.listen();
    assert.equal((await node.gateway.get('/ready')).status, 503);
    held.release();
    await node.ready();
    assert.equal((await node.status()).gaps, 1);
    await logs[7].publish('test', 'new');
    await node.hears(['gap', 'new']);
    assert.equal(node.proxy.count({ key: /^batches/ }), 1);
  });

  test('an event published during the first poll is delivered', async (t) => {
    const lab = await createLab(t);
    const node = await Node.create(lab, { timing });
    const held = node.proxy.rule({ method: 'LIST', key: 'heads/' }, { hold: 'reply' });
    await node.gateway.start();
    await held.reached();
    await node.listen();
    await lab.publish('test', 'early');
    held.release();
    await node.hears(['gap', 'early']);
  });

  test('an idle gateway only lists: unchanged heads are not read', async (t) => {
    const { lab, node } = await brisk(t);
    await lab.publish('test', 1);
    await node.hears([1]);
    await node.polls();
    node.proxy.reset();
    await node.polls();
    assert.deepEqual(node.proxy.find({ key: /^(heads\/.|batches|hint)/ }), []);
  });

  test('batches are fetched together, a bounded number at a time, and delivered in order', async (t) => {
    const { bucket, node } = await brisk(t);
    await inParallel(range(30), 8, (i) => bucket.put(`batches/late/${i + 1}`, batchOf(2 * i, 2 * i + 1)));
    const held = node.proxy.rule({ key: 'batches/late/1' }, { hold: 'request' });
    await bucket.put('heads/late', '30');
    await until(() => node.proxy.count({ key: /^batches/ }) >= 8 && node.proxy.count({ key: 'heads/' }) > 0);
    const listings = node.proxy.count({ key: 'heads/' });
    await until(() => node.proxy.count({ key: 'heads/' }) > listings + 2);
    assert.equal(new Set(node.proxy.find({ key: /^batches/ }).map(({ key }) => key)).size, 8);
    assert.deepEqual(node.heard(), []);
    held.release();
    await node.hears(range(60));
  });

  test('a byte order mark, line ends, member order and unknown members make no difference', async (t) => {
    const { bucket, node } = await brisk(t);
    const heads = ['\ufeff1\r\n', ' 2 ', '\ufeff{\r\n"note": [], "last": 3,\r\n"first": 1}\r\n', '{"last":4.0,"retired":false}'];
    for (const [i, head] of heads.entries()) {
      await bucket.put(`batches/typed/${i + 1}`, `\ufeff[\r\n\t{"data": {"n":\r\n${i}}, "by": "me", "subject": "a.b"}\r\n]\r\n`);
      await bucket.put('heads/typed', head);
      await node.hears(range(i + 1).map((n) => ({ n })));
    }
  });

  test('more than 1,000 heads are all followed', async (t) => {
    const lab = await createLab(t);
    await inParallel(range(1010), 8, (i) => lab.bucket.put(`heads/log${1000 + i}`, '0'));
    const node = await Node.start(lab);
    assert.equal((await node.status()).logs.length, 1010);
    await lab.log('log2009').publish('test', 'on the second page');
    await node.hears(['on the second page']);
  });

  test('10,000 logs are followed; with one more no poll is full, and the log says why', async (t) => {
    const lab = await createLab(t);
    const names = range(10000).map((i) => `log${i}`);
    const node = await Node.create(lab, { timing: 'poll=500ms hint=off max_lag=1s' });
    fakeListing(node, lab.bucket, names);
    node.proxy.rule({ key: /^heads\/log/ }, () => ({ status: 200, headers: { etag: '"e"' }, body: '0' }));
    await node.start();
    assert.equal((await node.status()).logs.length, 10000);

    names.push('log10000');
    await node.gateway.untilLog(/"heads\/" is over the limit of 10000 logs/);
    await until(async () => (await node.status()).poll_age_ms > 1500);
    const polls = await node.metric('polls');
    const { log } = await node.publish('still acknowledged');
    assert.equal(await node.metric('polls'), polls);

    await lab.bucket.put(`heads/${log}`, { first: 2, last: 1, retired: true });
    await until(async () => (await node.status()).logs.some(({ retired }) => retired));
    await lab.bucket.delete(`heads/${log}`);
    names.pop();
    await node.polls(1);
    await node.hears(['still acknowledged']);
    assert.equal(node.logged(/over the limit/), 1);
  });
});

describe('gaps', { concurrency: 4 }, () => {
  const cases = {
    'batches that were swept unread': [/swept before they were read/, async (bucket) => {
      await bucket.put('batches/log/4', batchOf('after'));
      await bucket.put('heads/log', { first: 4, last: 4 });
    }],
    'a missing batch': [/batch 2 is missing/, async (bucket) => {
      await bucket.put('batches/log/3', batchOf('after'));
      await bucket.put('heads/log', '3');
    }],
    'a batch that is not JSON': [/invalid batch "batches\/log\/2": invalid JSON/, async (bucket) => {
      await bucket.put('batches/log/2', '[{"subject": ');
      await bucket.put('batches/log/3', batchOf('after'));
      await bucket.put('heads/log', '3');
    }],
    'an invalid event beside a valid one': [/invalid batch "batches\/log\/2": event 1: "subject"/, async (bucket) => {
      await bucket.put('batches/log/2', [{ subject: 'a\nevent: b' }, ...batchOf('after')]);
      await bucket.put('heads/log', '2');
    }],
    'a head that went back': [/its head went back/, async (bucket, node) => {
      await bucket.put('heads/log', '0');
      await node.hears(['before', 'gap']);
      await bucket.put('batches/log/1', batchOf('after'));
      await bucket.put('heads/log', '1');
    }],
    'a head that vanished unretired': [/its head has vanished/, async (bucket, node, lab) => {
      await bucket.delete('heads/log');
      await node.hears(['before', 'gap']);
      await lab.publish('test', 'after');
    }],
    'a head that is broken for a while': [/invalid head "heads\/log": "last" must be/, async (bucket, node) => {
      await bucket.put('heads/log', { last: 'two' });
      await node.hears(['before', 'gap']);
      await node.polls();
      await bucket.put('batches/log/2', batchOf('after'));
      await bucket.put('heads/log', '2');
    }],
    'a head of more than 64 KiB': [/invalid head "heads\/log": .* limit of 64 KiB/, async (bucket, node, lab) => {
      await bucket.put('heads/log', '1'.padEnd(65537));
      await node.hears(['before', 'gap']);
      await lab.publish('test', 'after');
    }],
    'a head far beyond its batches': [/batch 2 is missing/, async (bucket, node) => {
      await bucket.put('heads/log', '9000000000');
      await until(async () => await node.position('log') === 9e9);
      await node.polls(1);
      await bucket.put('batches/log/9000000001', batchOf('after'));
      await bucket.put('heads/log', '9000000001');
    }],
    'a log that first appears with its beginning swept': [/"other" .* swept before/, async (bucket) => {
      await bucket.put('batches/other/2', batchOf('after'));
      await bucket.put('heads/other', { first: 2, last: 2 });
    }],
  };

  for (const [name, [line, cause]] of Object.entries(cases)) {
    test(`${name}: a gap, logged once, and the gateway carries on`, async (t) => {
      const { lab, bucket, node } = await brisk(t);
      await lab.log('log').publish('test', 'before');
      await node.hears(['before']);
      await cause(bucket, node, lab);
      await until(() => node.heard().at(-1) === 'after');
      assert.deepEqual([...new Set(node.heard())], ['before', 'gap', 'after']);
      const { gaps } = await node.status();
      assert.equal(gaps, node.heard().length - 1);
      await node.gateway.reload();
      await node.polls();
      assert.equal((await node.status()).gaps, gaps);
      assert.equal(node.logged(line), 1);
    });
  }

  test('a batch of 8 MiB is read, and one byte more is a gap', async (t) => {
    const { bucket, node } = await brisk(t);
    const padded = (data, size) => JSON.stringify(batchOf(data)).padEnd(size);
    await bucket.put('batches/log/1', padded('fits', 8 << 20));
    await bucket.put('batches/log/2', padded('does not', (8 << 20) + 1));
    await bucket.put('heads/log', '2');
    await node.hears(['fits', 'gap']);
    assert.equal(node.logged(/"batches\/log\/2": .* limit of 8 MiB/), 1);
  });

  test('a retired log that was read to its end vanishes without a gap', async (t) => {
    const { lab, bucket, node } = await brisk(t);
    await bucket.put('batches/log/1', batchOf('last'));
    await bucket.put('heads/log', { first: 1, last: 1, retired: true });
    await node.hears(['last']);
    await bucket.delete('heads/log');
    await until(async () => (await node.status()).logs.length === 0);
    await lab.publish('test', 'after');
    await node.hears(['last', 'after']);
  });

  test('an hour without a poll is a gap', async (t) => {
    const module = await withMacros('broadcast/read/poller.c', { NGX_RIVET_ABSENCE_MAX: 3000 });
    const { node } = await brisk(t, { module });
    await node.proxy.down();
    await until(async () => (await node.status()).poll_age_ms > 3000);
    await node.proxy.up();
    await node.hears(['gap']);
    assert.equal(node.logged(/no poll for an hour/), 1);
  });

  test('an hour that passes by the store\'s clock alone, as over a suspend, is a gap', async (t) => {
    const { node } = await brisk(t);
    node.proxy.rule({ method: 'LIST' }, async (seen, forward) => {
      const { status, headers, body } = await forward();
      return { status, body, headers: { ...headers, date: new Date(Date.now() + 3605000).toUTCString() } };
    });
    await node.hears(['gap']);
    await node.polls();
    assert.equal(node.logged(/no poll for an hour/), 1);
  });

  test('an object that cannot be a log is logged once, and is no gap', async (t) => {
    const { bucket, node } = await brisk(t);
    await bucket.put('heads/my log', '1');
    await node.gateway.untilLog(/ignoring "heads\/my%20log"/);
    await node.polls();
    assert.equal(node.logged(/ignoring "heads/), 1);
    assert.deepEqual(node.heard(), []);
  });

  for (const key of ['heads/stuck', 'batches/stuck/1']) {
    test(`while ${key} cannot be fetched the gateway is blind, other logs go on, and nothing is lost`, async (t) => {
      const { lab, node } = await brisk(t, { timing: `${timing} max_lag=500ms` });
      const fault = node.proxy.rule({ key }, () => s3Error(500));
      await lab.log('stuck').publish('test', 'stuck');
      await fault.reached();
      await until(async () => (await node.status()).poll_age_ms > 1000);
      await lab.publish('test', 'other');
      await node.hears(['other']);
      assert.equal((await node.status()).blind, true);
      fault.release();
      await node.hears(['other', 'stuck']);
      await until(async () => !(await node.status()).blind);
    });
  }

  test('a head that is deleted and brought back by its writer repeats nothing', async (t) => {
    const { bucket, node } = await brisk(t);
    await bucket.put('batches/gw.1/1', batchOf(1));
    await bucket.put('heads/gw.1', { first: 1, last: 1 });
    await node.hears([1]);
    await bucket.delete('heads/gw.1');
    await node.hears([1, 'gap']);
    await node.polls();
    await bucket.put('batches/gw.1/2', batchOf(2));
    await bucket.put('heads/gw.1', { first: 1, last: 2 });
    await node.hears([1, 'gap', 'gap', 2]);
  });

  test('a head or batch that stays unreadable leaves the gateway neither unready nor blind', async (t) => {
    const lab = await createLab(t);
    const locked = lab.log('locked');
    await locked.publish('test', 'old');
    const node = await Node.create(lab, { timing: `${timing} retain=500ms` });
    node.proxy.rule({ key: /^(heads\/locked|batches\/log\/[12])$/ }, () => s3Error(403));
    await node.gateway.start();
    await until(async () => (await node.status()).ready);
    await node.listen();
    await locked.publish('test', 'unread');
    await node.hears(['gap']);
    for (const n of [1, 2, 3]) await lab.bucket.put(`batches/log/${n}`, batchOf(n));
    await lab.bucket.put('heads/log', '3');
    await until(() => node.heard().at(-1) === 3);
    assert.equal(node.heard().at(-2), 'gap');
    assert.equal(node.logged(/batch 1 stays unreadable/), 1);
    await lab.bucket.delete('heads/locked');
    await until(async () => (await node.status()).logs.length === 1);
    await node.polls();
  });

  test('a batch is not given up for the time in which the whole store failed', async (t) => {
    const { lab, node } = await brisk(t, { timing: `${timing} retain=2s` });
    const fault = node.proxy.rule({ key: /^batches/ }, () => s3Error(403));
    await lab.publish('test', 1);
    await fault.reached();
    const outage = node.proxy.rule({ method: 'LIST' }, () => s3Error(403));
    await until(async () => (await node.status()).poll_age_ms > 2500);
    outage.release();
    await fault.reached(fault.hits.length + 2);
    fault.release();
    await node.hears([1]);
  });

  test('a listing or a head that is older than our own write is no gap', async (t) => {
    const { bucket, node } = await brisk(t);
    const listing = node.proxy.rule({ method: 'LIST', key: 'heads/' }, { hold: 'reply' });
    await listing.reached();
    const { log } = await node.publish(1);
    listing.release();
    await node.polls();

    const head = node.proxy.rule({ method: 'GET', key: `heads/${log}`, times: 1 }, { hold: 'reply' });
    const stale = fakeListing(node, bucket, [log]);
    await head.reached();
    stale.release();
    await node.publish(2);
    head.release();
    await node.polls();
    await node.hears([1, 2]);
  });
});

test('wrong directives are refused with what is expected', async (t) => {
  const lab = await createLab(t);
  const refusals = {
    'rivet_broadcast poll=0;': /invalid parameter "poll=0", expected a time/,
    'rivet_broadcast hint=soon;': /expected a time, such as 100ms, or "off"/,
    'rivet_broadcast pol=1s;': /expected one of: poll= hint= batch= retain= max_lag=/,
    'rivet_broadcast poll=20s;': /"max_lag" of at least twice "poll"/,
    'rivet_broadcast retain=499ms;': /"retain" of at least twice "poll"/,
    'rivet_broadcast poll=31m retain=1d max_lag=off;': /"poll" of at most 30m/,
    'rivet_broadcast batch=5001ms;': /"batch" of at most 5s/,
    'rivet_broadcast poll=1s; rivet_broadcast poll=1s;': /is duplicate/,
    'rivet_node a/b;': /invalid node name "a\/b", expected 1 to 111 characters/,
    [`rivet_node ${'n'.repeat(112)};`]: /invalid node name/,
    'rivet_node a; rivet_node b;': /is duplicate/,
  };
  for (const [http, message] of Object.entries(refusals)) {
    const { ok, output } = await lab.check({ ...apiSite(), http });
    assert.equal(ok, false, http);
    assert.match(output, message);
  }
  const node = await Node.start(lab, { node: 'n'.repeat(111), timing: 'poll=15s retain=30s batch=5s' });
  assert.equal((await node.publish(1)).log.length, 128);
});
