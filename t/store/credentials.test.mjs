// Every service here is a mock on loopback, and the driver can reach no other.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import { describe, test } from 'node:test';
import { createLab, listen, range, readAll, root, s3Error, s3Request, until } from '../lib/index.mjs';
import { openStore } from './driver.mjs';

const noKeys = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined };
const profile = (id, name = 'default') => `[${name}]\naws_access_key_id = ${id}\naws_secret_access_key = hush-hush\n`;

/** Plays STS, a container's agent and IMDSv2, and gives out new keys each time. */
async function keyService(lab) {
  const service = { requests: [], issued: 0, lifetime: 3600, fault: undefined };
  const issue = () => ({
    AccessKeyId: `key${++service.issued}`,
    SecretAccessKey: 'hush-hush',
    Token: `hush/token+${service.issued}=`,
    Expiration: new Date(Date.now() + service.lifetime * 1000).toISOString(),
  });
  const asXml = ({ Token, ...keys }) => `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
    ${Object.entries({ ...keys, SessionToken: Token }).map(([name, text]) => `<${name}>${text}</${name}>`).join('\n')}
    </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`;
  const roles = '/latest/meta-data/iam/security-credentials/';
  const inSession = (headers, answer) => headers['x-aws-ec2-metadata-token'] === 'hush-session' && answer();
  const routes = {
    'POST /': () => asXml(issue()),
    'GET /keys?id=1': () => JSON.stringify(issue()),
    'PUT /latest/api/token': (headers) => headers['x-aws-ec2-metadata-token-ttl-seconds'] && 'hush-session',
    [`GET ${roles}`]: (headers) => inSession(headers, () => 'gate+way\n'),
    [`GET ${roles}gate+way`]: (headers) => inSession(headers, () => JSON.stringify(issue())),
  };
  const server = await listen(http.createServer(async (req, res) => {
    const [route, form] = [`${req.method} ${req.url}`, new URLSearchParams(String(await readAll(req)))];
    service.requests.push({ route, headers: req.headers, form });
    if (service.fault) return service.fault(res);
    const answer = routes[route]?.(req.headers);
    return res.writeHead(answer ? 200 : 401).end(answer || '');
  }), 0, '127.0.0.1');
  lab.defer(() => server.close().closeAllConnections());
  return Object.assign(service, { url: `http://127.0.0.1:${server.address().port}` });
}

/** `signer()` makes a request, and tells the key that it was signed with. */
async function setUp(t, options, lifetime) {
  const lab = await createLab(t);
  const [proxy, service] = [await lab.proxy(), await keyService(lab)];
  service.lifetime = lifetime ?? service.lifetime;
  proxy.rule({}, () => s3Error(404));
  const tokenFile = `${lab.dir}/token`;
  fs.writeFileSync(tokenFile, 'hush+token/one\n');
  const { env, ...rest } = options({ url: service.url, tokenFile });
  const store = await openStore(lab, {
    via: proxy,
    env: { ...noKeys, AWS_ENDPOINT_URL_STS: service.url, AWS_EC2_METADATA_SERVICE_ENDPOINT: `${service.url}/`, ...env },
    ...rest,
  });
  const signer = async () => {
    const { result } = await store.get('actors/a');
    return result === 'MISSING' ? /Credential=(.*?)\//.exec(proxy.requests.at(-1).headers.authorization)[1] : result;
  };
  const untilSigned = (id) => until(async () => id.test(await signer()), { every: 100 });
  return { lab, proxy, service, store, tokenFile, signer, untilSigned };
}

const sources = {
  'web identity': ({ tokenFile }) => ({
    env: { AWS_WEB_IDENTITY_TOKEN_FILE: tokenFile, AWS_ROLE_ARN: 'arn:aws:iam::1:role/a&b' },
  }),
  'a container': ({ url, tokenFile }) => ({
    env: {
      AWS_CONTAINER_CREDENTIALS_FULL_URI: `${url}/keys?id=1`,
      AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE: tokenFile,
      AWS_CONTAINER_AUTHORIZATION_TOKEN: 'hush-unused',
    },
  }),
  IMDSv2: () => ({ store: 'credentials=imds' }),
};

describe('credentials', { concurrency: 6 }, () => {
  for (const [name, options] of Object.entries(sources)) {
    test(`from ${name} rotate, and a failed refresh keeps them, through a reload`, async (t) => {
      const { proxy, service, store, signer, untilSigned } = await setUp(t, options, 2);
      assert.equal(await signer(), 'key1');
      assert.equal(proxy.requests[0].headers['x-amz-security-token'], 'hush/token+1=');
      await untilSigned(/key[2-9]/);

      service.fault = (res) => res.writeHead(500).end();
      await until(async () => /key/.test(await signer()) && store.logged(/cannot refresh.*500.*stay in use/).length, { every: 100 });
      await store.gateway.reload();
      assert.equal(await signer(), `key${service.issued}`);

      Object.assign(service, { fault: undefined, issued: 99 });
      await untilSigned(/key1\d\d/);
      assert.doesNotMatch(store.gateway.log, /hush/);
    });
  }

  test('token files are read anew for each refresh', async (t) => {
    const sent = { 'web identity': ({ form }) => form.get('WebIdentityToken'), 'a container': ({ headers }) => headers.authorization };
    await Promise.all(Object.entries(sent).map(async ([name, token]) => {
      const { service, tokenFile, signer } = await setUp(t, sources[name], 2);
      await signer();
      assert.equal(token(service.requests[0]), 'hush+token/one');
      assert.equal(service.requests[0].form.get('RoleArn'), name === 'web identity' ? 'arn:aws:iam::1:role/a&b' : null);
      fs.writeFileSync(tokenFile, '\ufeffhush-two\r\n');
      await until(async () => await signer() && token(service.requests.at(-1)) === 'hush-two', { every: 100 });
    }));
  });

  test('one fetch serves all requests and processes, and nginx -t makes none', async (t) => {
    const { service, store, signer } = await setUp(t, sources['a container']);
    await store.gateway.check();
    assert.equal(service.requests.length, 0);
    assert.deepEqual([...new Set(await Promise.all(range(20).map(signer)))], ['key1']);
    await store.gateway.reload({ processes: 2 });
    for (const id of await Promise.all(range(20).map(signer))) assert.equal(id, 'key1');
    assert.equal(service.requests.length, 1);
  });

  test('keys that the store turns down are replaced before they expire', async (t) => {
    const { proxy, signer, untilSigned } = await setUp(t, sources['a container']);
    await signer();
    proxy.rule({ when: ({ headers }) => headers.authorization.includes('=key1/') }, { status: 400, code: 'ExpiredToken' });
    await untilSigned(/key2/);
  });

  test('a refresh that hangs delays no request, and no exit', async (t) => {
    const { service, store, signer } = await setUp(t, sources['a container'], 6);
    await signer();
    service.fault = () => {};
    await until(async () => await signer() === 'key1' && service.requests.length === 2, { every: 100 });
    await store.gateway.stop();
    assert.deepEqual(store.logged(/rivet store/), []);
  });

  test('a source that fails is never exchanged for another', async (t) => {
    const { proxy, service, store, signer } = await setUp(t, (where) => ({
      env: { ...sources['web identity'](where).env, ...sources['a container'](where).env },
      files: { '.aws/credentials': profile('other') },
    }));
    service.fault = (res) => res.writeHead(400).end(`<ErrorResponse><Error><Code>InvalidIdentityToken</Code>
      <Message>hush+token/one is too old</Message></Error></ErrorResponse>`);
    assert.deepEqual([await signer(), await signer()], ['DENIED', 'DENIED']);
    assert.deepEqual([...new Set(service.requests.map(({ route }) => route))], ['POST /']);
    assert.equal(proxy.count(), 0);
    assert.match(store.gateway.log, /no credentials.*web identity.*400 InvalidIdentityToken/);
    assert.doesNotMatch(store.gateway.log, /hush/);
  });

  test('without any, nothing is sent, and the instance metadata service is not tried', async (t) => {
    const { proxy, service, store, signer } = await setUp(t, () => ({}));
    assert.equal(await signer(), 'DENIED');
    assert.deepEqual([proxy.count(), service.requests.length], [0, 0]);
    assert.match(store.gateway.log, /no credentials.*set AWS_ACCESS_KEY_ID/);
  });

  test('a shared file is followed as it changes, and a broken one keeps the keys', async (t) => {
    const { store, signer, untilSigned } = await setUp(t, () => ({
      env: { AWS_PROFILE: 'prod' },
      files: { '.aws/credentials': profile('other') + profile('first', 'prod') },
    }));
    assert.equal(await signer(), 'first');
    store.gateway.write('.aws/credentials', profile('second', 'prod').padEnd(256 * 1024, '\n'));
    await untilSigned(/second/);

    store.gateway.write('.aws/credentials', profile('third', 'prod').padEnd(256 * 1024 + 1, '\n'));
    await until(async () => await signer() === 'second' && store.logged(/larger than 256 KiB/).length, { every: 100 });
    store.gateway.write('.aws/credentials', profile('other'));
    await store.gateway.reload();
    assert.equal(await signer(), 'second');
    assert.match(store.gateway.log, /profile "prod".*no such profile; the present ones stay in use/);
  });

  test('a shared file that only the master can read is read at each reload', { skip: process.getuid() !== 0 }, async (t) => {
    const { store, signer } = await setUp(t, () => ({ store: 'credentials=file:keys', files: { keys: profile('first') } }));
    const { gateway } = store;
    t.mock.method(gateway, 'configure', () => {});
    gateway.write('nginx.conf', gateway.read('nginx.conf').replace('user root;', 'user nobody nogroup;'));
    gateway.write('keys', profile('second'));
    await gateway.reload();
    assert.equal(await signer(), 'second');
    assert.match(gateway.log, /cannot refresh.*Permission denied/);
  });
});

test("the manual's policies, on keys from MinIO's own STS, allow what a gateway does and no more", async (t) => {
  const lab = await createLab(t);
  if (lab.s3.kind !== 'minio') return t.skip('needs MinIO');
  fs.writeFileSync(`${lab.dir}/token`, 'x');
  const policies = [...fs.readFileSync(`${root}/docs/stores.md`, 'utf8').matchAll(/```json\n(.*?)```/gs)]
    .filter(([, text]) => text.includes('"Statement"'));

  const [reader, writer] = await Promise.all(policies.map(async ([, text]) => {
    const Policy = text.replaceAll('my-bucket', lab.bucket.name).replaceAll('/prod/', `/${lab.bucket.prefix}/`);
    const keys = await s3Request(lab.s3, 'POST', '/', {
      service: 'sts',
      headers: { 'content-type': 'application/x-www-form-urlencoded' },
      body: String(new URLSearchParams({ Action: 'AssumeRole', Version: '2011-06-15', Policy })),
    });
    assert.equal(keys.status, 200, keys.text);
    const service = Object.assign(await keyService(lab), { fault: (res) => res.end(keys.body) });
    const { env } = sources['web identity']({ tokenFile: `${lab.dir}/token` });
    return openStore(lab, { env: { ...noKeys, ...env, AWS_ENDPOINT_URL_STS: service.url } });
  }));

  const results = {};
  for (const key of ['actors/a', 'workers/w', 'heads/h', 'batches/h/1', 'config/c', 'index/n/n/a~c', 'hint']) {
    assert.equal((await reader.get(key)).result, 'MISSING');
    assert.equal((await reader.put(key, 'x')).result, 'DENIED');
    const { etag } = await writer.put(key, 'x', { create: 1 });
    assert.equal((await writer.put(key, 'y', { ifMatch: etag })).result, 'OK');
    assert.equal((await reader.get(key)).text, 'y');
    results[key] = (await writer.delete(key)).result;
  }
  assert.deepEqual(Object.keys(results).filter((key) => results[key] !== 'OK'), ['actors/a', 'hint']);
  return assert.deepEqual((await reader.list('actors/')).names, ['a']);
});
