// Name lookups and TLS, where versions of libcurl differ. network.c plays the resolver.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { describe, test } from 'node:test';
import { certificate } from '../lib/certificate.mjs';
import { createLab, mustRun, provide, range, until } from '../lib/index.mjs';
import { openStore } from './driver.mjs';

/** A store at `host(port)`, where `ask()` gives 'MISSING' or else the reason. */
async function named(t, host, options) {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  proxy.rule({}, { status: 404 });
  const store = await openStore(lab, { via: { endpoint: `http://${host(proxy.port)}:${proxy.port}` }, ...options });
  const ask = async () => {
    const { result, reason } = await store.get('actors/a');
    return result === 'MISSING' ? result : reason;
  };
  const cutConnections = () => proxy.down().then(() => proxy.up());
  return { store, gateway: store.gateway, ask, cutConnections };
}

describe('name lookups', { concurrency: 6 }, () => {
  test('a stalled one holds up neither the event loop nor an exit, and takes one thread', async (t) => {
    const { store, ask } = await named(t, () => 'stalled.test', { store: 'timeout=300ms' });
    const started = Date.now();
    assert.deepEqual(await Promise.all(range(3).map(ask)), Array(3).fill('the store timed out'));
    await store.get('actors/a', { detach: 1 });
    await store.gateway.untilLog(/the resolver stalls/);
    await store.gateway.stop();
    assert.ok(Date.now() - started < 25000, 'the process waited for the resolver');
    assert.equal(store.logged(/the resolver stalls/).length, 1);
  });

  test('one that ends after nginx has closed its modules does not crash the process', async (t) => {
    const { gateway, ask } = await named(t, () => 'last.test', { store: 'timeout=300ms' });
    assert.equal(await ask(), 'the store timed out');
    await gateway.stop();
    assert.doesNotMatch(gateway.log, /exited on signal/);
  });

  test("a stalled one for a credentials service ends with that request's time-out", async (t) => {
    const env = { AWS_CONTAINER_CREDENTIALS_FULL_URI: 'https://stalled.test/keys' };
    const { gateway, ask } = await named(t, () => 'localhost', { store: 'credentials=container', env });
    assert.equal(await ask(), 'no credentials for the store');
    assert.match(gateway.log, /cannot refresh credentials.*: timed out/);
  });

  test('a failed one is forgotten at once', async (t) => {
    const { gateway, ask } = await named(t, () => 'file.test');
    assert.match(await ask(), /does not resolve/);
    gateway.write('address', '127.0.0.1');
    assert.equal(await ask(), 'MISSING');
  });

  test('the last addresses stay in use while they fail', async (t) => {
    const { store, gateway, ask, cutConnections } = await named(t, () => 'file.test', { files: { address: '127.0.0.1' } });
    assert.equal(await ask(), 'MISSING');
    fs.rmSync(gateway.path('address'));
    await until(async () => await ask() && store.logged(/cannot look up "file.test"/).length, { every: 200 });
    await cutConnections();
    assert.equal(await ask(), 'MISSING');
    assert.deepEqual(store.logged(/rivet store/), []);
  });

  test('a store that moves is followed', async (t) => {
    const { gateway, ask } = await named(t, () => 'file.test', { files: { address: '::1' } });
    assert.match(await ask(), /cannot connect/);
    gateway.write('address', '127.0.0.1');
    await until(async () => await ask() === 'MISSING', { every: 200 });
  });

  test('an address that is silent gives way to the next', async (t) => {
    const { ask } = await named(t, (port) => `${port}.half-dead.test`, { store: 'timeout=8s' });
    assert.equal(await ask(), 'MISSING');
  });
});

describe('TLS', { concurrency: 2 }, () => {
  async function secured(t) {
    const lab = await createLab(t);
    const { file: ca, ...tls } = await certificate(lab, '127.0.0.1');
    const via = await lab.proxy({ tls });
    const put = async (options) => (await openStore(lab, { via, ...options })).put('actors/a', 'x'.repeat(1 << 20));
    return { lab, ca, via, put };
  }

  test('is verified: the authority, and the name', async (t) => {
    const { ca, via, put } = await secured(t);
    assert.match((await put({})).reason, /certificate is not trusted/);
    const misnamed = { endpoint: `https://localhost:${via.port}` };
    assert.match((await put({ via: misnamed, store: `ca=${ca}` })).reason, /certificate is not trusted/);
    assert.equal(via.count(), 0);
    assert.equal((await put({ store: `ca=${ca}` })).result, 'OK');
    assert.equal((await put({ env: { AWS_CA_BUNDLE: ca } })).result, 'OK');
  });

  test("ca= takes the place of the system's authorities", async (t) => {
    const { lab, ca, put } = await secured(t);
    const hash = (await mustRun(provide('openssl'), ['x509', '-noout', '-hash', '-in', ca])).stdout.trim();
    const files = Object.fromEntries(['ca-certificates.crt', `${hash}.0`].map((name) => [`system-certs/${name}`, fs.readFileSync(ca)]));
    assert.equal((await put({ files })).result, 'OK');
    const other = await certificate(lab, 'other.test');
    assert.match((await put({ files, store: `ca=${other.file}` })).reason, /certificate is not trusted/);
  });
});
