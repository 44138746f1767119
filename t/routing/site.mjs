// What the tests of routing share.

import assert from 'node:assert/strict';
import { createLab } from '../lib/lab.mjs';
import { until } from '../lib/util.mjs';

export { metric } from '../lib/api.mjs';

/** Gateway options: actors at /, the API at /api/, and the route's status in a header. */
export function routedSite({ route = '', workers = '', http = '', server = '', scheme = 'http', ...options } = {}) {
  return {
    http: `upstream actors { rivet_workers ${workers}; } ${http}`,
    server: `
      location / {
        rivet_route  on;
        rivet_tokens off;
        proxy_pass   ${scheme}://actors;
        include      rivet_params;
        add_header   x-route $rivet_route_status always;
        ${route}
      }
      location /api/ { rivet_api; rivet_tokens off; }
      ${server}`,
    ...options,
  };
}

/** Starts such a gateway, and waits until it has polled and knows the workers that the bucket has. */
export async function routedGateway(lab, options) {
  const gw = await lab.gateway(routedSite(options));
  const workers = (await lab.bucket.keys('workers/')).filter((key) => !key.includes('~')).length;
  await until(async () => {
    const status = (await gw.get('/api/status')).json;
    return status.ready && status.workers.length >= workers;
  });
  return gw;
}

/** Two workers, the actor a1 on the first, and a gateway behind a fault proxy. */
export async function routedLab(t, { record, ...options } = {}) {
  const lab = await createLab(t);
  const [w1, w2, proxy] = await Promise.all([lab.worker('w1', { record }), lab.worker('w2', { record }), lab.proxy()]);
  await lab.actor('a1', w1, { generation: 1 });
  const gw = await routedGateway(lab, { via: proxy, ...options });
  const reads = (id) => proxy.count({ method: 'GET', key: `actors/${id}` });
  return { lab, w1, w2, proxy, gw, reads };
}

/** Publishes by hand, and waits until the gateways have applied it. */
export async function broadcast(lab, gateways, subject, data) {
  const batch = await lab.publish(subject, data);
  await Promise.all([gateways].flat().map((gw) => until(async () => (await gw.get('/api/status')).json.logs
    .some((log) => log.name === 'by-hand' && log.batch >= batch))));
}

/** Asserts that a request for the actor got 503, and that the error log gives this cause. */
export function assertUnavailable(gw, res, id, cause) {
  assert.deepEqual([res.status, res.headers['x-rivet-error']], [503, 'guard.service_unavailable']);
  assert.match(gw.log, new RegExp(`\\[error\\].* actor "${id}" is unavailable \\(${cause}\\): `));
}
