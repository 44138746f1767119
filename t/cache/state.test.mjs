// The cache over stops, crashes and upgrades, and while the store cannot be reached.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { test } from 'node:test';
import { CachedSite, cacheStatus, expired } from './site.mjs';
import { createLab, isAlive, signal, until } from '../lib/index.mjs';

const server = (origin) => `
  location /         { rivet_purge on; proxy_pass ${origin}; proxy_cache pages; proxy_cache_use_stale error; }
  location /gateway/ { rivet_route on; rivet_tokens off; proxy_pass http://actors; proxy_cache pages; }`;

async function startSite(t, { state = 'rivet_state state;', ...options } = {}, lab = undefined) {
  lab ??= await createLab(t);
  await lab.actor('a1', 'w1');
  const site = await CachedSite.start(lab, { gateways: 1, http: `upstream actors { rivet_workers; } ${state}`, server, ...options });
  site.page('/tagged', { 'cache-tag': 'Tag' });
  return Object.assign(site, {
    file: site.gateway.path('state'),
    async start() {
      await site.gateway.start();
      await site.ready();
    },
  });
}

const paths = ['/url', '/some/long/prefix/a', '/tagged', '/gateway/a1/x', '/whole'];
const everyKind = { urls: ['/url', 'http://127.0.0.1/whole'], prefixes: ['/some/long/pre'], tags: ['tag'], actors: ['a1'] };

async function fill(site) {
  for (const path of [...paths, '/kept']) await site.expectRefill(path);
}

async function expectOnlyKept(site) {
  await site.expect('HIT', '/kept');
  for (const path of paths) await site.expectRefill(path);
}

const sha256 = (bytes) => createHash('sha256').update(bytes).digest();
const sealed = (body) => Buffer.concat([body, sha256(body)]);

function integer(size, value) {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(value));
  return bytes.subarray(0, size);
}

function patched(bytes, offset, field) {
  const body = Buffer.from(bytes.subarray(0, -32));
  field.copy(body, offset);
  return sealed(body);
}

test('a clean stop keeps the hits, and the purges from before it and meanwhile', async (t) => {
  const site = await startSite(t);
  await fill(site);
  await site.purge(everyKind);
  await site.gateway.stop();
  assert.equal(fs.statSync(site.file).mode & 0o777, 0o600);
  await site.start();
  assert.equal(fs.existsSync(site.file), false);
  await expectOnlyKept(site);

  await site.gateway.stop('SIGTERM');
  await site.lab.publish('cache.purge', everyKind);
  await site.start();
  await expectOnlyKept(site);
});

test('after a start no hit is served until the gateway has caught up', async (t) => {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  const site = await startSite(t, { via: proxy, timing: 'max_lag=off' }, lab);
  await fill(site);
  await site.gateway.stop();
  await lab.publish('cache.purge', everyKind);
  const batches = proxy.rule({ key: /^batches\// }, { hold: 'reply' });
  await site.gateway.start();
  await batches.reached(1);
  await site.expect('BYPASS', '/url');
  batches.release();
  await site.ready();
  await expectOnlyKept(site);
});

test('nginx -t and nginx -s leave the file for the next start', async (t) => {
  const site = await startSite(t);
  await site.expectRefill('/kept');
  await site.gateway.stop();
  const saved = fs.readFileSync(site.file);
  site.gateway.allow(/nginx\.pid/);
  for (const flag of ['-t', '-T', '-sreload']) await site.gateway.check(flag);
  assert.deepEqual(fs.readFileSync(site.file), saved);
  await site.start();
  await site.expect('HIT', '/kept');
});

test('a crash gives a cold cache, also after a start that used a file', async (t) => {
  const site = await startSite(t);
  await site.expectRefill('/kept');
  await site.gateway.stop();
  await site.start();
  await site.gateway.stop('SIGKILL');
  await site.start();
  await site.expectRefill('/kept');
});

test('without rivet_state a restart gives a cold cache', async (t) => {
  const site = await startSite(t, { state: '' });
  await site.expectRefill('/kept');
  await site.gateway.stop();
  await site.start();
  await site.expectRefill('/kept');
});

test('a binary upgrade gives a cold cache, and only the new master leaves a file', async (t) => {
  const site = await startSite(t);
  await site.expectRefill('/kept');
  const old = site.gateway.master;
  await site.gateway.upgrade();
  await until(() => !isAlive(old));
  assert.equal(fs.existsSync(site.file), false);
  await site.ready();
  await site.expectRefill('/kept');
  await site.gateway.stop();
  await site.start();
  await site.expect('HIT', '/kept');
});

test('a file that cannot be trusted gives a cold cache and says why', async (t) => {
  const site = await startSite(t);
  const day = 86400000;
  const cases = [
    ['it is damaged', (bytes) => bytes.subarray(0, -1)],
    ['it is damaged', () => ''],
    ['it is damaged', (bytes) => Buffer.concat([bytes.subarray(0, 12), Buffer.from([bytes[12] ^ 1]), bytes.subarray(13)])],
    ['its format is not 1', (bytes) => patched(bytes, 8, integer(4, 2))],
    ['it is too old', (bytes) => patched(bytes, 12, integer(8, Date.now() - day))],
    ['it was written in the future', (bytes) => patched(bytes, 12, integer(8, Date.now() + day))],
    ['it was written for another store', (bytes) => patched(bytes, 20, sha256('other'))],
  ];
  await site.expectRefill('/kept');
  for (const [reason, spoil] of cases) {
    await site.gateway.stop();
    fs.writeFileSync(site.file, spoil(fs.readFileSync(site.file)));
    const logged = site.gateway.log.length;
    await site.start();
    assert.match(site.gateway.log.slice(logged), new RegExp(`the cache starts cold: .* as ${reason}`));
    assert.equal(fs.existsSync(site.file), false);
    await site.expectRefill('/kept');
  }
});

test('a directory that is missing is reported at the start', async (t) => {
  const site = await startSite(t, { state: 'rivet_state nowhere/state;' });
  assert.match(site.gateway.log, /\[warn\].*its directory cannot be opened/);
});

test('a batch that was swept during the stop purges everything', async (t) => {
  const site = await startSite(t);
  await site.lab.publish('other', 1);
  await site.applied({ log: 'by-hand', batch: 1 });
  await site.expectRefill('/kept');
  await site.gateway.stop();
  await site.lab.bucket.put('batches/by-hand/3', []);
  await site.lab.bucket.put('heads/by-hand', { first: 3, last: 3 });
  await site.start();
  await site.expectRefill('/kept');
});

test('a file that is built from the documented layout is obeyed', async (t) => {
  const site = await startSite(t);
  await site.lab.publish('cache.purge', { all: true });
  await site.applied({ log: 'by-hand', batch: 1 });
  await fill(site);
  await site.gateway.stop();

  // Only what ties the file to this store and these cache files is taken from the gateway's own.
  const saved = fs.readFileSync(site.file);
  const store = saved.subarray(20, 52);
  const [epoch, number, all] = [0, 8, 16].map((offset) => saved.readBigUInt64LE(56 + 10 + 'by-hand'.length + offset));

  const times = (n) => BigInt.asUintN(64, n * 0x9e3779b97f4a7c15n);
  const fold = (n) => n ^ (n >> 32n);
  const mix = (h, w) => fold(times(fold(times(h ^ w))));
  const words = (text) => text.match(/.{1,8}/g).map((piece) => Buffer.from(piece.padEnd(8, '\0')).readBigUInt64LE());
  const hash = (h, text, or = 0n) => mix(words(text).map((w) => w | or).reduce(mix, h), BigInt(text.length));
  const slot = (part, bits, h, value = number + 1n) => [integer(1, part), integer(3, h >> BigInt(64 - bits)), integer(8, value)];

  const prefix = '/some/long/pre';
  const tag = hash(epoch, 'TAG', 0x2020202020202020n);
  fs.writeFileSync(site.file, sealed(Buffer.concat([
    Buffer.from('RIVETSTA'), integer(4, 1), integer(8, Date.now() - 1000), store,
    integer(4, 1), integer(8, 1), integer(1, 0), integer(1, 7), Buffer.from('by-hand'),
    integer(8, epoch), integer(8, number + 1n), integer(8, all), integer(8, prefix.length),
    ...slot(0, 21, hash(epoch, '/url')),
    ...slot(1, 21, hash(hash(epoch, '/whole'), '127.0.0.1')),
    ...slot(2, 18, hash(epoch, prefix)),
    ...slot(3, 17, words(prefix).slice(0, -1).reduce(mix, epoch), 1 << (prefix.length - 8 - 1)),
    ...slot(4, 18, hash(epoch, 'a1')),
    ...slot(5, 19, tag), ...slot(5, 19, mix(tag, 1n)),
  ])));
  await site.start();
  await expectOnlyKept(site);
});

test('blind gateways neither serve nor fill the cache, and catch up afterwards', async (t) => {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  const site = await startSite(t, { gateways: 2, via: proxy, timing: 'max_lag=2s' }, lab);
  await fill(site);
  site.page('/stale', expired);
  await site.expect('MISS', '/stale');
  const failure = site.hold('/stale', {}, (seen, res) => void res.destroy());
  const slow = site.gateway.get('/stale');
  await failure.reached;

  await proxy.down();
  await lab.publish('cache.purge', everyKind);
  for (const gateway of site.gateways) await until(async () => cacheStatus(await gateway.get('/kept')) === 'BYPASS');
  failure.release();
  assert.equal((await slow).status, 502);
  site.page('/kept', {}, () => 'while blind');
  for (const path of [...paths, '/kept', '/new', '/new']) await site.expect('BYPASS', path);

  await proxy.up();
  await site.ready();
  assert.notEqual((await site.gateway.get('/kept')).text, 'while blind');
  await expectOnlyKept(site);
  await site.expectRefill('/new');
});

test('a gateway that wakes from a freeze serves no hit before it has polled', async (t) => {
  const site = await startSite(t, { timing: 'max_lag=1s' });
  await site.expectRefill('/url');
  const { pids } = site.gateway;
  pids.forEach((pid) => signal(pid, 'SIGSTOP'));
  const frozen = performance.now();
  await site.lab.publish('cache.purge', everyKind);
  const waiting = site.gateway.get('/url');
  await until(() => performance.now() - frozen > 1100);
  pids.forEach((pid) => signal(pid, 'SIGCONT'));
  assert.notEqual(cacheStatus(await waiting), 'HIT');
});
