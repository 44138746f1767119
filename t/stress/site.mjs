// A gateway of two processes, whose store is 25 ms away.

import { LUA, stockNginx } from '../bench/fleet.mjs';
import { createLab, s3Error, sleep } from '../lib/index.mjs';
import { routedSite } from '../routing/site.mjs';

const DELAY = 25;

/** Actors' and workers' records, in memory: an S3 server would need the whole machine for these loads. */
class Records {
  #objects = new Map();
  #version = 0;

  constructor(bucket) {
    this.prefix = bucket.prefix;
  }

  set(key, record) {
    const body = Buffer.isBuffer(record) ? record.toString() : JSON.stringify(record);
    this.#objects.set(key, { body, etag: `"${++this.#version}"` });
  }

  get(key) {
    return JSON.parse(this.#objects.get(key).body);
  }

  /** Gives a record that is not dead a new ETag. */
  renew(key) {
    const object = this.#objects.get(key);
    if (!object.body.includes('"dead"')) object.etag = `"${++this.#version}"`;
  }

  #list(prefix, url) {
    const from = Number(new URLSearchParams(url.split('?')[1]).get('continuation-token'));
    const keys = [...this.#objects.keys()].filter((key) => key.startsWith(prefix));
    const more = keys.length > from + 1000;
    const modified = new Date().toISOString();
    const contents = keys.slice(from, from + 1000).map((key) => {
      const { body, etag } = this.#objects.get(key);
      return `<Contents><Key>${this.prefix}/${key}</Key><LastModified>${modified}</LastModified>`
        + `<ETag>${etag}</ETag><Size>${body.length}</Size></Contents>`;
    });
    return `<ListBucketResult><IsTruncated>${more}</IsTruncated>${contents.join('')}`
      + `${more ? `<NextContinuationToken>${from + 1000}</NextContinuationToken>` : ''}</ListBucketResult>`;
  }

  answer({ method, key, url, headers, body }) {
    if (method === 'LIST') return { status: 200, body: this.#list(key, url) };
    if (method === 'PUT') {
      const etag = this.#objects.get(key)?.etag;
      if (headers['if-none-match'] ? etag : (headers['if-match'] ?? etag) !== etag) return s3Error(412);
      this.set(key, body);
    }
    const object = this.#objects.get(key);
    return object ? { status: 200, headers: { etag: object.etag }, body: method === 'GET' ? object.body : '' } : s3Error(404);
  }
}

export class Site {
  static async create(t) {
    const lab = await createLab(t);
    const site = Object.assign(new Site(), { lab, proxy: await lab.proxy(), records: new Records(lab.bucket) });
    site.proxy.rule({}, async (seen, forward) => {
      await sleep(DELAY);
      return /^(actors|workers)\//.test(seen.key) ? site.records.answer(seen) : forward();
    });
    return site;
  }

  /** A stock nginx that answers 200. */
  async server() {
    const server = await stockNginx(this.lab, { connections: 19000, server: 'return 200 ok;' });
    return Object.assign(server, { address: `127.0.0.1:${server.port}` });
  }

  /** Renews the leases of the workers that `ids()` gives, twice a second. */
  keepRenewing(ids) {
    const timer = setInterval(() => ids().forEach((id) => this.records.renew(`workers/${id}`)), 500);
    this.lab.defer(() => clearInterval(timer));
  }

  /** A cheaper front for the store, by which actor N is on worker N % `workers`. */
  async ruledStore(workers) {
    const { name, prefix } = this.lab.bucket;
    const front = await stockNginx(this.lab, {
      main: LUA,
      server: `
        location / { proxy_pass ${this.proxy.endpoint}; proxy_http_version 1.1; proxy_set_header Host $http_host; }
        location /${name}/${prefix}/actors/ {
          content_by_lua_block {
            local record = '{"worker_id": "w' .. ngx.var.uri:match("%d+$") % ${workers} .. '"}'
            ngx.sleep(${DELAY / 1000})
            ngx.header["ETag"] = '"1"'
            ngx.header["Content-Length"] = #record
            ngx.print(record)
          }
        }`,
    });
    return Object.assign(front, { endpoint: front.url });
  }

  gateway({ route = '', ...options } = {}) {
    return this.lab.gateway(routedSite({
      via: this.proxy, connections: 19000, listen: 'reuseport', logLevel: 'warn', route: `access_log off; ${route}`, ...options,
    }));
  }

  reads(key) {
    return this.proxy.count({ method: 'GET', key });
  }
}
