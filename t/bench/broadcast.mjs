// Rows about the log: delay, the bill, the poller, throughput and fan-out.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { Bucket, createLab, deferred, freePort, inParallel, range, sleep, until } from '../lib/index.mjs';
import { metric, rivetNginx } from './contenders.mjs';
import { DURATION, cpuPer, median, pathFile, percentile, scaled, sum, wrk } from './measure.mjs';
import { plainPoller, plainPublisher } from './plain-protocol.mjs';
import { figure } from './report.mjs';

const DOLLARS = { LIST: 5e-6, PUT: 5e-6, GET: 4e-7, HEAD: 4e-7, DELETE: 0 };
const MONTH = 30 * 24 * 3600;

async function slowStore(lab) {
  const proxy = await lab.proxy();
  proxy.rule({}, { delay: 25 });
  return proxy;
}

/** Calls back with the data of each event, as soon as it has been read. */
async function subscribe(gateway, pattern, deliver) {
  const stream = await gateway.events(`/api/subscribe/${pattern}`);
  assert.equal((await stream.next()).event, 'gap');
  let taken = 1;
  stream.response.on('data', () => {
    while (taken < stream.events.length) deliver(JSON.parse(stream.events[taken++].data));
  });
}

/** A lab with a bucket prefix of its own, closed with its parent. */
async function subLab(parent) {
  const lab = await createLab();
  parent.defer(() => lab.close());
  return lab;
}

const purge = async (gateway, data) => assert.equal((await gateway.post('/api/publish/cache.purge', data)).status, 200);

/** Gateways that know each other, each behind a slow store of its own, with or without a URL. */
async function cluster(lab, size, withUrl, options) {
  const nodes = await inParallel(range(size), 4, async (i) => {
    const [via, address] = [await slowStore(lab), `127.0.0.1:${await freePort()}`];
    const http = `rivet_node gw${i} ${withUrl ? `url=http://${address}` : ''};
      server { listen ${address}; location / { rivet_api; rivet_tokens off; } }`;
    return { via, gateway: await rivetNginx(lab, { via, http, ...options }) };
  });
  for (const { gateway } of nodes) {
    await until(async () => await metric(gateway, 'rivet_logs') === (withUrl ? size : 0));
  }
  return nodes;
}

async function plainPair(lab, deliver) {
  const behind = (proxy) => new Bucket({ ...lab.s3, port: proxy.port }, lab.bucket.prefix);
  const publish = plainPublisher(behind(await slowStore(lab)));
  lab.defer(plainPoller(behind(await slowStore(lab)), (event) => deliver(event.data)));
  return { readers: 1, publish: (data) => publish({ subject: 'cache.purge', data }) };
}

const gateways = (size, withUrl, options) => async (lab, deliver) => {
  const [publisher, ...readers] = await cluster(lab, size, withUrl, options);
  // A subscriber hears of a purge once its gateway has applied it.
  await Promise.all(readers.map(({ gateway }) => subscribe(gateway, 'cache.purge', deliver)));
  return { readers: readers.length, publish: (data) => purge(publisher.gateway, data) };
};

/** For each of `events` purges, the times until it is `stored`, and `applied` by the last reader. */
async function delays(parent, start, events) {
  let arrive;
  const { readers, publish } = await start(await subLab(parent), (data) => arrive(data));
  const times = { stored: [], applied: [] };
  for (const i of range(1 + events)) {
    await sleep(150 + Math.random() * 500);
    const [sent, heard, all, begin] = [{ urls: [`/page/${i}`] }, [], deferred(), performance.now()];
    arrive = (data) => heard.push(data) === readers && all.resolve(performance.now());
    const [applied, stored] = await Promise.all([all.promise, publish(sent).then(() => performance.now())]);
    heard.forEach((data) => assert.deepEqual(data, sent));
    if (i === 0) continue; // it makes the log, or the connections
    times.stored.push(stored - begin);
    times.applied.push(applied - begin);
  }
  return times;
}

export async function delay(lab) {
  const pairs = { 'plain': plainPair, 'default': gateways(2, false), 'url=': gateways(2, true) };
  if (process.env.RIVET_RELEASED) pairs.released = gateways(2, false, { module: process.env.RIVET_RELEASED });
  const results = await Promise.all(Object.values(pairs).map((start) => delays(lab, start, scaled(60))));
  Object.keys(pairs).forEach((name, i) => {
    figure(`${name}, p50`, median(results[i].applied), 'ms', { atMost: { 'default': 126, 'url=': 60 }[name] });
    figure(`${name}, p95`, percentile(results[i].applied, 95), 'ms');
    figure(`${name}, until the publisher is answered, p50`, median(results[i].stored), 'ms');
  });
  figure('default / plain, p50', median(results[1].applied) / median(results[0].applied), '×', { atMost: 0.5 });
}

export async function manyGateways(lab) {
  const { stored, applied } = await delays(lab, gateways(20, true), scaled(150));
  figure('until the publisher is answered, p50', median(stored), 'ms');
  figure('until the last of 19 others, p50', median(applied), 'ms');
  figure('until the last of 19 others, p99', percentile(applied, 99), 'ms', { atMost: 120 });
}

/** What a lease adds to the bill of five gateways, from the times between their requests. */
async function leaseBill(lab, seconds) {
  const nodes = await cluster(lab, 5, false);
  const renew = async (record) => assert.equal((await nodes[0].gateway.put('/api/workers/w', record)).status, 200);
  const renewFor = async (time) => {
    for (const end = performance.now() + time * 1000; performance.now() < end; await sleep(3000)) await renew({});
  };
  await renew({ address: `127.0.0.1:${await freePort()}`, lease_ms: 10000 });
  // In the first period of the turns, those that stand by may list once more.
  await renewFor(45);
  nodes.forEach(({ via }) => via.reset());
  await renewFor(Math.max(seconds - 25, 65));
  const dollars = (match) => sum(nodes.map(({ via }) => via.find(match)).filter((seen) => seen.length > 0)
    .map((seen) => DOLLARS[match.method] * MONTH * 1000 * (seen.length - 1) / (seen.at(-1).time - seen[0].time)));
  const listing = dollars({ method: 'LIST', key: 'workers/' });
  const writing = dollars({ method: 'PUT', key: /^workers\/~/ });
  const idle = nodes.length * DOLLARS.LIST * MONTH / 30;
  figure('leases, 5 gateways, LIST workers/', listing, '$');
  figure('leases, 5 gateways, PUT of the turns', writing, '$');
  figure('leases, 5 gateways, above their idle bill', listing + writing - idle, '$', { atMost: 13 });
}

/** Counts every request of an idle gateway, after each in its cluster has published. */
export async function bill(parent) {
  const seconds = 120 * DURATION;
  const idle = [['default', false, 18], ['url=', true, 3]].map(async ([name, withUrl, atMost]) => {
    const nodes = await cluster(await subLab(parent), 3, withUrl);
    await Promise.all(nodes.map(({ gateway }) => purge(gateway, { urls: ['/'] })));
    await sleep(5000);
    nodes.forEach(({ via }) => via.reset());
    await sleep(seconds * 1000);
    const requests = nodes.flatMap(({ via }) => via.requests);
    const dollars = (some) => sum(some.map(({ method }) => DOLLARS[method])) * MONTH / seconds / nodes.length;
    const kind = ({ method, key }) => `${method} ${key.replace(/\/.*/, '/')}`;
    for (const each of [...new Set(requests.map(kind))].sort()) {
      figure(`${name}, ${each}`, dollars(requests.filter((seen) => kind(seen) === each)), '$');
    }
    figure(`${name}, in all`, dollars(requests), '$', { atMost });
  });
  await Promise.all([...idle, leaseBill(await subLab(parent), seconds)]);
}

export async function inARow(lab) {
  const [{ gateway, via }] = await cluster(lab, 1, false);
  const direct = new Bucket({ ...lab.s3, port: via.port }, `${lab.bucket.prefix}-direct`);
  const timed = async (step) => {
    const start = performance.now();
    for (const i of range(40)) await step(i);
    return (performance.now() - start) / 40;
  };
  await purge(gateway, { urls: ['/first'] });
  via.reset();
  const ours = await timed((i) => purge(gateway, { urls: [`/page/${i}`] }));
  const writes = via.count({ method: 'PUT', key: /^(batches|heads)\// });
  const floor = await timed(async (i) => {
    await direct.put(`batches/log/${i}`, '[]', { ifNoneMatch: '*' });
    await direct.put('heads/log', String(i));
  });
  figure('each purge', ours, 'ms');
  figure('two writes by an S3 client', floor, 'ms');
  figure('purge / two writes', ours / floor, '×', { atMost: 1.1 });
  figure('writes that each purge waits for', writes / 40, '', { atMost: 2 });

  fs.mkdirSync(`${lab.dir}/bucket`);
  const local = await rivetNginx(lab, { store: false, http: `rivet_store file://${lab.dir}/bucket;` });
  figure('each purge, on a directory', await timed((i) => purge(local, { urls: [`/page/${i}`] })), 'ms');
}

export async function poller(lab) {
  const logs = scaled(1000);
  await inParallel(range(logs), 8, (i) => lab.log(`node${i}.0123456789abcdef`).publish('idle', i));
  const gateway = await rivetNginx(lab);
  await until(async () => (await gateway.get('/api/status')).json.logs.length === logs);
  const seconds = 10 * DURATION;
  const polls = await metric(gateway, 'rivet_polls_total');
  const perSecond = await cpuPer(gateway, () => sleep(seconds * 1000, seconds));
  const rate = (await metric(gateway, 'rivet_polls_total') - polls) / seconds;
  figure('polls', rate, '/s');
  figure('CPU', perSecond / 1e4, '%', { under: 2 });
  figure('CPU, scaled to four polls a second', perSecond / 1e4 * 4 / rate, '%', { under: 2 });
}

export async function publishing(lab) {
  const gateway = await rivetNginx(lab);
  const [body, seconds] = [`${lab.dir}/event`, 5 * DURATION];
  fs.writeFileSync(body, JSON.stringify({ room: 'lobby', members: 12 }));
  await gateway.post('/api/publish/bench.first', {});
  const paths = pathFile(lab, 'publish', ['/api/publish/bench.event']);
  const { requests, rate, p50, p99 } = await wrk(gateway.port, paths, { connections: 1500, seconds, body });
  const written = await metric(gateway, 'rivet_batches_written_total') - 1;
  const batches = await Promise.all((await lab.bucket.keys('batches/')).map((key) => lab.bucket.json(key)));
  assert.ok(batches.flat().length > requests, 'an acknowledged event is not in the bucket');
  figure('acknowledged events', rate, '/s', { atLeast: 5000 });
  // Two batches may open the run before it counts as a flood, and one more may follow its end.
  figure('batches', (written - 3) / (requests / rate), '/s', { atMost: 10 });
  figure('until acknowledged, p50', p50 / 1000, 'ms');
  figure('until acknowledged, p99', p99 / 1000, 'ms');
}

export async function subscribers(lab) {
  const gateway = await rivetNginx(lab);
  const [count, events, delays] = [scaled(1000), 100, []];
  const received = await inParallel(range(count), 50, async () => {
    const numbers = [];
    await subscribe(gateway, 'bench.*', ({ n, sent }) => {
      numbers.push(n);
      delays.push(performance.now() - sent);
    });
    return numbers;
  });
  const each = await cpuPer(gateway, async () => {
    for (const n of range(events)) await gateway.post('/api/publish/bench.event', { n, sent: performance.now() });
    await until(() => delays.length >= count * events);
    return delays.length;
  });
  received.forEach((numbers) => assert.deepEqual(numbers, range(events)));
  figure('subscribers that got every event once, in order', received.length, '');
  figure('gateway CPU per delivery', each, 'µs');
  figure('from publishing to delivery, p50', median(delays), 'ms');
  figure('from publishing to delivery, p99', percentile(delays, 99), 'ms');
}
