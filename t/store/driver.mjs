// Drives the store alone, under sanitizers, through store-driver.c.

import { Gateway } from '../lib/gateway.mjs';
import { build, mustRun, root } from '../lib/util.mjs';

const asan = 'detect_leaks=0:detect_odr_violation=0:verify_asan_link_order=0';

let built;

function buildDriver() {
  const targets = ['build/store-driver.so', 'build/store-network.so'];
  built ??= mustRun('make', ['-f', 'Makefile', '-f', 't/store/driver.mk', ...targets], { cwd: root });
  return built;
}

class Store {
  constructor(gateway) {
    this.gateway = gateway;
  }

  /** Options are `create`, `ifMatch`, `limit`, `after`, `hold`, `detach`, and a `signal` that cancels. */
  async send(method, key, { body, signal, ...flags } = {}) {
    const query = Object.entries({ method, key, ...flags }).filter(([, value]) => value !== undefined)
      .map(([name, value]) => `${name}=${encodeURIComponent(value)}`).join('&');
    const { json, status, text } = await this.gateway.post(`/?${query}`, body ?? '', { signal, timeout: 40000 });
    if (status !== 200) throw new Error(`the driver answered ${status}: ${text}`);
    if (json.result === undefined) return json;
    const bytes = Buffer.from(json.body, 'base64');
    return { ...json, body: bytes, text: bytes.toString(), names: json.objects.map(({ name }) => name).sort() };
  }

  get(key, options) { return this.send('GET', key, options); }
  put(key, body, options) { return this.send('PUT', key, { body, ...options }); }
  delete(key, options) { return this.send('DELETE', key, options); }
  list(key, options) { return this.send('LIST', key, options); }

  /** `{GET: {OK: 2}, …}` */
  stats() { return this.send('STATS', ''); }

  /** The error log's lines that match. */
  logged(pattern) {
    return this.gateway.log.split('\n').filter((line) => pattern.test(line));
  }
}

/**
 * Gateway options for the driver. `line` is all that follows "rivet_store";
 * or else that is the lab's bucket, `via` a proxy, and the words in `store`.
 * The time-out suits a busy machine, unless the words set another.
 */
export async function driverOptions(lab, { line, via = lab.s3, store = '', env, ...options } = {}) {
  await buildDriver();
  const [place, ...words] = (line ?? `${lab.bucket.url} endpoint=${via.endpoint} ${store}`).split(' ');
  return {
    processes: 1,
    ...options,
    module: `${build}/store-driver.so`,
    env: { LD_PRELOAD: `${build}/store-network.so ${build}/sanitized/libasan.so`, ASAN_OPTIONS: asan, ...env },
    conf: (gateway) => `
      http {
        ${Gateway.paths}
        rivet_store ${place} timeout=30s ${words.join(' ')};
        client_max_body_size 16m;
        client_body_buffer_size 16m;
        server {
          listen 127.0.0.1:${gateway.port} backlog=4096 ${options.processes > 1 ? 'reuseport' : ''};
          location / { store_driver; }
        }
      }`,
  };
}

export async function openStore(lab, options) {
  return new Store(await lab.gateway(await driverOptions(lab, options)));
}
