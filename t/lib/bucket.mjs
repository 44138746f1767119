import { createHash, createHmac } from 'node:crypto';
import http from 'node:http';
import { collect, open } from './client.mjs';
import { toBytes } from './util.mjs';

const agent = new http.Agent({ keepAlive: true, timeout: 4000 });

const sha256 = (data) => createHash('sha256').update(data).digest('hex');
const hmac = (key, data) => createHmac('sha256', key).update(data).digest();
const encode = (text) => encodeURIComponent(text)
  .replace(/[!'()*]/g, (c) => `%${c.charCodeAt(0).toString(16).toUpperCase()}`);

const entities = { '&quot;': '"', '&#34;': '"', '&lt;': '<', '&gt;': '>', '&#39;': "'", '&amp;': '&' };
const element = (xml, name) => new RegExp(`<${name}>(.*?)</${name}>`, 's').exec(xml)?.[1]
  .replace(/&[^;]+;/g, (entity) => entities[entity]);

export async function sendToStore(server, target, options) {
  const res = await open(server.port, target, { agent, ...options });
  // MinIO closes the connection after a refused PUT, without saying so.
  if (options.method === 'PUT' && res.statusCode >= 300) res.req.shouldKeepAlive = false;
  return collect(res);
}

/** Sends one signed, path-style request to an S3 server. Names of headers are lower-case. */
export function s3Request(server, method, path, { query = {}, headers, body = '', service = 's3' } = {}) {
  body = toBytes(body);
  const uri = path.split('/').map(encode).join('/');
  const search = Object.keys(query).sort().map((name) => `${name}=${encode(query[name])}`).join('&');
  const date = new Date().toISOString().replace(/[-:]|\.\d+/g, '');
  const scope = [date.slice(0, 8), server.region, service, 'aws4_request'];
  const all = { ...headers, host: `127.0.0.1:${server.port}`, 'x-amz-content-sha256': sha256(body), 'x-amz-date': date };
  const signed = Object.fromEntries(Object.keys(all).sort().map((name) => [name, all[name]]));
  const names = Object.keys(signed).join(';');
  const canonical = [
    method, uri, search, ...Object.entries(signed).map((pair) => pair.join(':')), '', names, sha256(body),
  ].join('\n');
  const signature = hmac(
    scope.reduce(hmac, `AWS4${server.secret}`),
    ['AWS4-HMAC-SHA256', date, scope.join('/'), sha256(canonical)].join('\n'),
  ).toString('hex');
  const authorization = `AWS4-HMAC-SHA256 Credential=${server.key}/${scope.join('/')}, `
    + `SignedHeaders=${names}, Signature=${signature}`;
  return sendToStore(server, search ? `${uri}?${search}` : uri, {
    method, body, headers: { ...signed, authorization },
  });
}

/** One prefix of the test bucket. Keys are relative to it. */
export class Bucket {
  constructor(server, prefix) {
    this.server = server;
    this.name = server.bucket;
    this.prefix = prefix;
    this.url = `s3://${this.name}/${prefix}`;
  }

  async #call(method, key, options, expected = []) {
    const path = key === null ? `/${this.name}` : `/${this.name}/${this.prefix}/${key}`;
    const res = await s3Request(this.server, method, path, options);
    if (expected.includes(res.status)) return null;
    if (res.status >= 300) throw new Error(`S3 ${method} ${path}: ${res.status} ${res.text}`);
    return Object.assign(res, { etag: res.headers.etag });
  }

  /** Returns the new ETag, or null if a condition failed. */
  async put(key, body, { ifMatch, ifNoneMatch } = {}) {
    const headers = { ...ifMatch && { 'if-match': ifMatch }, ...ifNoneMatch && { 'if-none-match': ifNoneMatch } };
    const refusals = ifMatch || ifNoneMatch ? [404, 409, 412] : [];
    return (await this.#call('PUT', key, { body, headers }, refusals))?.etag ?? null;
  }

  /** Returns `{text, json, body, etag}`, or null if there is no such key. */
  get(key) {
    return this.#call('GET', key, {}, [404]);
  }

  async json(key) {
    return (await this.get(key))?.json ?? null;
  }

  async delete(key) {
    await this.#call('DELETE', key, {}, [404]);
  }

  /** Rewrites a JSON object conditionally, again if it changed meanwhile. */
  async update(key, change) {
    for (;;) {
      const old = await this.get(key);
      const value = change(old?.json ?? null);
      if (await this.put(key, value, old ? { ifMatch: old.etag } : { ifNoneMatch: '*' })) return value;
    }
  }

  /** Returns `[{key, etag}]`, over all pages. */
  async list(prefix = '') {
    const found = [];
    const query = { 'list-type': '2', prefix: `${this.prefix}/${prefix}` };
    do {
      const { text } = await this.#call('GET', null, { query });
      for (const [entry] of text.matchAll(/<Contents>.*?<\/Contents>/gs)) {
        found.push({ key: element(entry, 'Key').slice(this.prefix.length + 1), etag: element(entry, 'ETag') });
      }
      query['continuation-token'] = element(text, 'NextContinuationToken');
    } while (query['continuation-token']);
    return found;
  }

  async keys(prefix) {
    return (await this.list(prefix)).map((entry) => entry.key);
  }
}

/** A log written by hand, whose head is a bare number. */
export class HandLog {
  last = 0;
  #tail = Promise.resolve();

  constructor(bucket, name) {
    this.bucket = bucket;
    this.name = name;
  }

  /** Writes one batch of `[{subject, data}]`, then the head. */
  append(events) {
    this.#tail = this.#tail.then(async () => {
      await this.bucket.put(`batches/${this.name}/${++this.last}`, events);
      await this.bucket.put(`heads/${this.name}`, String(this.last));
      return this.last;
    });
    return this.#tail;
  }

  publish(subject, data) {
    return this.append([{ subject, data }]);
  }
}
