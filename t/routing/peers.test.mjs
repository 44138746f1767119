import assert from 'node:assert/strict';
import { test } from 'node:test';
import { certificate } from '../lib/certificate.mjs';
import { nameServer } from '../lib/dns.mjs';
import { createLab, until, withMacros } from '../lib/index.mjs';
import { routedGateway, routedSite } from './site.mjs';

/** Registers a worker, and an actor of the same name on it. */
async function register(lab, id, address) {
  await lab.bucket.put(`workers/${id}`, { address });
  await lab.actor(id, id);
}

test("workers' host names", async (t) => {
  const lab = await createLab(t);
  const worker = await lab.worker('here');
  await lab.actor('plain', worker);
  const dns = await nameServer(lab, {
    'one.test': ['127.0.0.1'], 'two.test': ['127.0.0.2', '127.0.0.1'], 'moving.test': ['127.0.0.2'],
  });
  for (const id of ['one', 'two', 'moving', 'unknown', 'stalled']) await register(lab, id, `${id}.test:${worker.port}`);
  const gw = await routedGateway(lab, {
    processes: 1,
    route: `resolver ${dns.address} ipv6=off;`,
    server: `
      location /quick/ {
        rivet_route on; rivet_tokens off; rivet_timeout 300ms; proxy_pass http://actors; resolver ${dns.address};
      }
      location /none/ { rivet_route on; rivet_tokens off; proxy_pass http://actors; }`,
  });

  await t.test('need a resolver', async () => {
    assert.equal((await gw.get('/none/gateway/one/')).status, 503);
    assert.match(gw.log, /worker "one" has a host name, and no "resolver" is defined/);
  });

  await t.test('lead to whichever of their addresses answers', async () => {
    for (const id of ['one', 'two']) assert.equal((await gw.get(`/gateway/${id}/`)).json.worker, 'here');
  });

  await t.test('are resolved again when their address fails', async () => {
    const answer = gw.get('/gateway/moving/');
    await until(() => dns.asked.includes('moving.test'));
    dns.names['moving.test'] = ['127.0.0.1'];
    assert.equal((await answer).json.worker, 'here');
  });

  await t.test('that do not exist give 503', async () => {
    assert.equal((await gw.get('/quick/gateway/unknown/')).headers['x-rivet-error'], 'guard.service_unavailable');
    assert.match(gw.log, /"unknown.test" could not be resolved/);
  });

  await t.test('hold up no other request while the name server is silent', async () => {
    dns.silent = true;
    const stalled = gw.get('/quick/gateway/stalled/');
    await until(() => dns.asked.includes('stalled.test'));
    assert.equal((await gw.get('/gateway/plain/')).status, 200);
    assert.equal((await stalled).status, 503);

    const asked = dns.asked.length;
    await until(async () => {
      assert.equal((await gw.get('/quick/gateway/one/')).status, 200, 'its last address stands meanwhile');
      return dns.asked.slice(asked).includes('one.test');
    }, { every: 100 });
    assert.doesNotMatch(gw.accessLog, /quick\/gateway\/one\/ HTTP\/1.1" 503/);
  });
});

test('TLS to workers is verified, and two names at one address share no connection', async (t) => {
  const lab = await createLab(t);
  const { file, ...tls } = await certificate(lab, 'a.test', 'b.test', 'actors');
  const worker = await lab.worker('tls', { tls, record: false });
  worker.handler = ({ req, connection }) => ({ name: req.socket.servername, connection });
  const dns = await nameServer(lab, Object.fromEntries(['a', 'b', 'c'].map((id) => [`${id}.test`, ['127.0.0.1']])));
  for (const id of ['a', 'b', 'c']) await register(lab, id, `${id}.test:${worker.port}`);
  await register(lab, 'ip', worker.address);
  const gw = await routedGateway(lab, {
    processes: 1,
    scheme: 'https',
    http: `resolver ${dns.address} ipv6=off; rivet_timeout 300ms;
      proxy_ssl_verify on; proxy_ssl_server_name on; proxy_ssl_trusted_certificate ${file};`,
    server: `location /named/ {
      rivet_route on; rivet_tokens off; proxy_pass https://actors; include rivet_params; proxy_ssl_name $arg_name;
    }`,
  });

  const seen = [];
  for (const path of ['/gateway/a/', '/gateway/b/', '/gateway/ip/', '/named/gateway/ip/?name=a.test',
    '/named/gateway/ip/?name=b.test']) {
    const [first, second] = [(await gw.get(path)).json, (await gw.get(path)).json];
    assert.deepEqual(second, first, 'the connection is reused');
    seen.push(first);
  }
  assert.deepEqual(seen.map(({ name }) => name), ['a.test', 'b.test', 'actors', 'a.test', 'b.test']);
  assert.equal(new Set(seen.map(({ connection }) => connection)).size, seen.length);

  const served = worker.requests.length;
  for (const path of ['/gateway/c/', '/named/gateway/ip/?name=c.test']) assert.equal((await gw.get(path)).status, 503);
  assert.match(gw.log, /certificate does not match "c.test"/);
  assert.equal(worker.requests.length, served);
});

test('an address that the guard refuses is not connected to, by name either, unless it is allowed', async (t) => {
  // A build that takes the loopback addresses 127.0/16 for link-local ones.
  const module = await withMacros('store/net/address.c', { NGX_RIVET_LINK_LOCAL: '0x7f00' });
  const lab = await createLab(t);
  const worker = await lab.worker('guarded', { host: '127.0.0.2' });
  await lab.actor('guarded', worker);
  const dns = await nameServer(lab, { 'named.test': ['127.0.0.2'] });
  await register(lab, 'named', `named.test:${worker.port}`);
  const http = `resolver ${dns.address} ipv6=off;`;
  const gw = await routedGateway(lab, { module, http });
  const statuses = () => Promise.all(['guarded', 'named'].map(async (id) => (await gw.get(`/gateway/${id}/`)).status));

  assert.deepEqual(await statuses(), [503, 503]);
  assert.match(gw.log, /"rivet_workers" does not allow it/);
  assert.equal(worker.connections, 0);

  await gw.reload(routedSite({ module, http, workers: 'allow=127.0.0.2' }));
  assert.deepEqual(await statuses(), [200, 200]);
});
