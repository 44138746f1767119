import assert from 'node:assert/strict';
import { request } from '../lib/client.mjs';
import { deferred, range, until } from '../lib/util.mjs';

/** An X-Accel-Expires that has nginx store a response which has already expired. */
export const expired = { 'x-accel-expires': '@1' };

export const cacheStatus = (res) => res.headers['x-cache'];

/** Gateways that cache in front of one origin, whose every answer is a new number. */
export class CachedSite {
  #pages = new Map();
  #serial = 0;
  #stored = 0;

  /** `server` is a function of the origin's URL; the origin is also worker w1. `apiPort` names a gateway's port. */
  static async start(lab, { gateways = 2, server, http = '', timing = '', apiPort = 'port', ...options }) {
    const site = Object.assign(new CachedSite(), { lab, apiPort, origin: await lab.worker('w1') });
    site.origin.handler = (seen, res) => site.#answer(seen, res);
    site.options = {
      http: `
        rivet_broadcast  poll=20ms batch=10ms ${timing};
        proxy_cache_path cache keys_zone=pages:4m;
        proxy_cache_valid 200 206 1h;
        proxy_hide_header x-cache;
        add_header x-cache $upstream_cache_status always;
        ${http}`,
      server: `
        location /_rivet/ { rivet_api; rivet_tokens off; }
        ${server(`http://${site.origin.address}`)}`,
      ...options,
    };
    site.gateways = await Promise.all(range(gateways).map(() => lab.gateway(site.options)));
    [site.gateway] = site.gateways;
    await site.ready();
    return site;
  }

  async ready() {
    await until(async () => (await this.#statuses()).every((status) => status.ready && !status.blind), { every: 5 });
  }

  #call(gateway, path, options) {
    return request(gateway[this.apiPort], `/_rivet/${path}`, options);
  }

  #statuses() {
    return Promise.all(this.gateways.map(async (gateway) => (await this.#call(gateway, 'status')).json));
  }

  async #answer(seen, res) {
    const { headers = {}, handler } = this.#pages.get(seen.url.split('?')[0]) ?? {};
    const serial = String(++this.#serial);
    // Without a length, a client sees the end only after nginx has put the cache file in place.
    res.removeHeader('content-length');
    Object.entries(headers).forEach(([name, value]) => res.setHeader(name, value));
    return await handler?.(seen, res) ?? (res.headersSent ? undefined : serial);
  }

  /** Sets the headers of a path at the origin, and perhaps a handler that may return the body. */
  page(path, headers, handler) {
    this.#pages.set(path, { headers, handler });
  }

  /** Makes the origin sit on its next request for a path, and then go on with `handler`. */
  hold(path, headers, handler) {
    const [reached, released] = [deferred(), deferred()];
    this.page(path, headers, async (seen, res) => {
      this.page(path, headers, handler);
      reached.resolve();
      await released.promise;
      return handler?.(seen, res);
    });
    return { reached: reached.promise, release: released.resolve };
  }

  /** What the origin was asked for a path. */
  asked(path) {
    return this.origin.requests.filter((seen) => seen.url.split('?')[0] === path);
  }

  /** Resolves once every gateway has applied a batch. */
  applied({ log, batch }) {
    return until(async () => (await this.#statuses())
      .every(({ logs }) => logs.some((position) => position.name === log && position.batch >= batch)), { every: 5 });
  }

  async purge(data) {
    const res = await this.#call(this.gateway, 'publish/cache.purge', { method: 'POST', body: JSON.stringify(data) });
    assert.equal(res.status, 200, res.text);
    await this.applied(res.json);
  }

  /** Writes a purge to the bucket, as the API might not. */
  async store(data) {
    await this.lab.publish('cache.purge', data);
    await this.applied({ log: 'by-hand', batch: ++this.#stored });
  }

  /** Sends a purge request, and resolves with its event's data once every gateway has applied it. */
  async send(method, target, headers) {
    const res = await request(this.gateway[this.apiPort], target, { method, headers });
    assert.equal(res.status, 200, res.text);
    await this.applied(res.json);
    return (await this.lab.bucket.json(`batches/${res.json.log}/${res.json.batch}`))[0].data;
  }

  /** Asks each gateway, and asserts where the responses came from. */
  async expect(status, path, options) {
    const responses = await Promise.all(this.gateways.map((gateway) => gateway.get(path, options)));
    assert.deepEqual(responses.map(cacheStatus), responses.map(() => status), `${path} ${JSON.stringify(options) ?? ''}`);
    return responses;
  }

  /** Asserts that a path is fetched anew, and is a hit from then on. */
  async expectRefill(path, options) {
    const fresh = await this.expect('MISS', path, options);
    const cached = await this.expect('HIT', path, options);
    assert.deepEqual(cached.map((res) => res.text), fresh.map((res) => res.text));
    return fresh;
  }
}
