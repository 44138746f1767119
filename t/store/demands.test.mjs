// What some stores demand of a request, met by a whole gateway.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { describe, test } from 'node:test';
import { metric } from '../lib/api.mjs';
import { Bucket, createLab, range, s3Request, until } from '../lib/index.mjs';

const site = { server: 'location /api/ { rivet_api; rivet_tokens off; }' };

async function publishThrice(gateway) {
  for (const i of range(3)) {
    const res = await gateway.post('/api/publish/news', { i });
    assert.equal(res.status, 200, `${res.text}\n${gateway.log}`);
  }
}

const md5 = (body) => createHash('md5').update(body).digest('base64');

describe('stores that', { concurrency: 4 }, () => {
  test('reject a quoted If-Match take one event after another', async (t) => {
    const lab = await createLab(t);
    const via = await lab.proxy();
    via.rule({ when: ({ headers }) => headers['if-match']?.startsWith('"') }, { status: 412 });
    await publishThrice(await lab.gateway({ ...site, via }));
  });

  test('are Ceph 18 get a bare If-Match, and others a quoted one', async (t) => {
    const lab = await createLab(t);
    const via = await lab.proxy();
    await publishThrice(await lab.gateway({ ...site, via }));
    const { headers } = via.find({ method: 'PUT', key: /^heads/ }).at(-1);
    assert.match(headers['if-match'], lab.s3.kind === 'old-ceph' ? /^\w+$/ : /^".+"$/);
  });

  test('want every header signed, and a checksum, get them', async (t) => {
    const lab = await createLab(t);
    const via = await lab.proxy();
    await publishThrice(await lab.gateway({ ...site, via }));
    for (const { method, headers: { authorization, 'user-agent': agent, ...headers }, body } of via.requests) {
      assert.equal(agent, 'ngx_rivet_module');
      assert.deepEqual(/SignedHeaders=([^,]*)/.exec(authorization)[1].split(';'), Object.keys(headers).sort());
      assert.equal(headers['content-md5'], method === 'PUT' ? md5(body) : undefined);
    }
  });

  test('have Object Lock with a default retention take writes, if their conditions still hold', async (t) => {
    const lab = await createLab(t);
    const bucket = new Bucket({ ...lab.s3, bucket: lab.bucket.prefix.toLowerCase() }, 'p');
    const body = `<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>
      <Rule><DefaultRetention><Mode>GOVERNANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>`;
    for (const options of [
      { headers: { 'x-amz-bucket-object-lock-enabled': 'true' } },
      { query: { 'object-lock': '' }, headers: { 'content-md5': md5(body) }, body },
    ]) {
      const res = await s3Request(lab.s3, 'PUT', `/${bucket.name}`, options);
      assert.equal(res.status, 200, res.text);
    }
    // Amazon insists on a checksum here; MinIO does not.
    const via = await lab.proxy();
    via.rule({ method: 'PUT', when: ({ headers }) => !headers['content-md5'] }, { status: 400 });
    const gateway = await lab.gateway({ ...site, store: false, http: `rivet_store ${bucket.url} endpoint=${via.endpoint};` });
    // Once a bucket has versions, Ceph 18 ignores conditions, and Ceph 20 lets every racing write win.
    if (lab.s3.kind.endsWith('ceph')) await assert.rejects(publishThrice(gateway), /ignores write conditions/);
    else await publishThrice(gateway);
    assert.equal((await bucket.get('probes/conditions')).headers['x-amz-object-lock-mode'], 'GOVERNANCE');
  });

  test('throttle writes of the hint are not failing', async (t) => {
    const lab = await createLab(t);
    const via = await lab.proxy();
    const rule = via.rule({ method: 'PUT', key: 'hint' }, { status: 429, code: 'TooManyRequests' });
    const gateway = await lab.gateway({ ...site, via });
    await until(async () => {
      await publishThrice(gateway);
      return rule.hits.length >= 2;
    }, { every: 200 });
    assert.doesNotMatch(gateway.log, /rivet store/);
    assert.equal(await metric(gateway, 'rivet_store_requests_total', 'throttled'), 0);
  });
});
