// Actors, their workers and their records, on the load's core.

import { keyedId } from '../client/site.mjs';
import { freePort, inParallel, range } from '../lib/index.mjs';
import { pathFile } from './measure.mjs';

export const LUA = ['ndk_http', 'ngx_http_lua'].map((name) => `load_module /usr/lib/nginx/modules/${name}_module.so;`).join('\n');
export const TUNING = 'keepalive_requests 1000000000; keepalive_timeout 1h;';

/** A stock nginx of one process that keeps no access log. */
export function stockNginx(lab, { http = '', server = '', ...options }) {
  return lab.gateway({
    module: false, store: false, processes: 1, connections: 10000, logLevel: 'warn',
    http: `${TUNING} ${http}`, server: `access_log off; ${server}`, ...options,
  });
}

const keyOf = (i) => String(i).padStart(7, '0');
export const actorId = (i) => keyedId('room', keyOf(i));
export const byId = (id, path = '/x') => `/gateway/${id}${path}`;
export const byKey = (i, path = '/x') => `/gateway/room${path}?rvt-namespace=default&rvt-method=get&rvt-key=${keyOf(i)}`;

/**
 * Stands in front of the S3 server and answers reads of actors' records by
 * rule, since loading a million of them into MinIO would take an hour.
 */
async function startRecords(lab, workers) {
  const records = await stockNginx(lab, {
    main: LUA,
    server: `
      location / {
        proxy_pass ${lab.s3.endpoint};
        proxy_http_version 1.1;
        proxy_set_header Host $http_host;
      }
      location /${lab.bucket.name}/${lab.bucket.prefix}/actors/ {
        content_by_lua_block {
          local id = ngx.var.uri:sub(-32)
          local record = '{"worker_id": "w' .. tonumber(id:sub(1, 6), 16) % ${workers} .. '", "generation": 1}'
          ngx.header["ETag"] = '"' .. id .. '"'
          ngx.header["Last-Modified"] = ngx.http_time(ngx.time())
          ngx.header["Content-Length"] = #record
          ngx.print(record)
        }
      }`,
  });
  return { endpoint: records.url };
}

/** Workers on `ports`, which are one nginx unless given, and `actors` actors spread over them. */
export async function startFleet(lab, { actors, workers, ports }) {
  if (!ports) {
    ports = await inParallel(range(workers), 1, freePort);
    await stockNginx(lab, {
      server: `
        ${ports.map((port) => `listen 127.0.0.1:${port};`).join('\n')}
        location / { return 200 ok; }
        location = /check { return 200 "$server_port $http_x_rivet_worker $http_x_rivet_actor"; }`,
    });
  }
  await inParallel(ports, 8, (port, i) => lab.bucket.put(`workers/w${i}`, { address: `127.0.0.1:${port}` }));
  const ids = range(actors).map(actorId);
  return {
    ids,
    ports,
    ownerOf: (id) => parseInt(id.slice(0, 6), 16) % ports.length,
    paths: pathFile(lab, 'by-id', ids.map((id) => byId(id))),
    records: await startRecords(lab, ports.length),
  };
}
