// The gateways that are compared. All send the same headers both ways.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { actorSite, freePort, provide, range, request, root, startProgram, until } from '../lib/index.mjs';
import { LUA, TUNING, actorId, byId, stockNginx } from './fleet.mjs';
import { GATEWAY_CORE, pin, wrk } from './measure.mjs';

export { metric } from '../lib/api.mjs';

const RAY = 'f'.repeat(32);

// rivet_params, with stock variables in place of the module's.
const PARAMS = fs.readFileSync(`${root}/ngx_rivet_module/conf/rivet_params`, 'utf8')
  .replace('$rivet_connection', '$upgrading').replace('$rivet_host', '$http_host');
const UPGRADING = 'map $http_upgrade $upgrading { "" ""; default upgrade; }';

const headers = (actor, worker) => `
  ${PARAMS}
  proxy_set_header x-rivet-actor ${actor};
  proxy_set_header x-rivet-actor-generation 1;
  proxy_set_header x-rivet-worker ${worker};
  proxy_set_header x-rivet-ray-id ${RAY};
  add_header x-rivet-actor ${actor};
  add_header x-rivet-actor-generation 1;
  add_header x-rivet-ray-id ${RAY};
  add_header vary origin;`;

// Enough that the pool never closes a connection for want of room.
const pool = (fleet) => `keepalive ${Math.max(1024, fleet.ports.length * 6)}; ${TUNING}`;

export async function onGatewayCore(starting) {
  const gateway = await starting;
  await Promise.all(gateway.processes.map(({ pid }) => pin(pid, GATEWAY_CORE)));
  return gateway;
}

/** A gateway with the module, ready, and with the control API under /api/. */
export async function rivetNginx(lab, { server = '', ...options } = {}) {
  const gateway = await onGatewayCore(stockNginx(lab, {
    module: undefined, store: '', server: `location /api/ { rivet_api; rivet_tokens off; } ${server}`, ...options,
  }));
  await until(async () => (await gateway.get('/api/ready')).status === 200, { timeout: 60000 });
  return gateway;
}

/** Asks for each actor once. */
export function visitAll(gateway, fleet) {
  return wrk(gateway.port, fleet.paths, { first: 0, count: fleet.ids.length + 64 });
}

export function rivet(lab, fleet, { zone = '32m', location, tokens = 'off', beside = '', ...options } = {}) {
  const site = actorSite(location);
  const server = `${beside} ${site.server.replace('rivet_tokens off', `rivet_tokens ${tokens}`)}`;
  return rivetNginx(lab, { via: fleet.records, server, http: `rivet_zone ${zone}; ${site.http}`, ...options });
}

/** Round robin with constant headers: it does not look at the actor at all. */
export function staticNginx(lab, fleet, { location = '', beside = '', ...options } = {}) {
  return onGatewayCore(stockNginx(lab, {
    http: `${UPGRADING}
      upstream workers { ${fleet.ports.map((port) => `server 127.0.0.1:${port};`).join('\n')} ${pool(fleet)} }`,
    server: `${beside} location / { proxy_pass http://workers; ${headers(actorId(0), 'w0')} ${location} }`,
    ...options,
  }));
}

function writeMap(lab, fleet) {
  fs.writeFileSync(`${lab.dir}/actors.map`, fleet.ids.map((id) => `${id} w${fleet.ownerOf(id)}\n`).join(''));
  return `${lab.dir}/actors.map`;
}

export function luaNginx(lab, fleet) {
  return onGatewayCore(stockNginx(lab, {
    main: `${LUA} pcre_jit on;`,
    files: { 'init.lua': `
      routes, set_peer = ngx.shared.routes, require("ngx.balancer").set_current_peer
      ports = { ${fleet.ports.map((port, i) => `w${i} = ${port},`).join('\n')} }
      for line in io.lines("${writeMap(lab, fleet)}") do assert(routes:safe_set(line:match("(%S+) (%S+)"))) end` },
    http: `${UPGRADING}
      lua_shared_dict routes ${Math.ceil(fleet.ids.length / 5000) + 1}m;
      init_by_lua_file init.lua;
      upstream workers {
        server 127.0.0.1:9;
        balancer_by_lua_block { set_peer("127.0.0.1", ports[ngx.var.worker]) }
        ${pool(fleet)}
      }`,
    server: `
      location ~ ^/gateway/(?<actor>[^/]+)(?<rest>/.*) {
        set_by_lua_block $worker { return (routes:get(ngx.var.actor)) }
        proxy_pass http://workers$rest$is_args$args;
        ${headers('$actor', '$worker')}
      }`,
  }));
}

export async function haproxy(lab, fleet) {
  const port = await freePort();
  fs.writeFileSync(`${lab.dir}/haproxy.cfg`, `
    global
      nbthread 1
      maxconn 8000
    defaults
      mode http
      http-reuse always
      timeout connect 2s
      timeout client 1h
      timeout server 1h
      default-server pool-purge-delay 1h
    frontend gateway
      bind 127.0.0.1:${port}
      option forwardfor
      http-request set-var(txn.actor) path,field(3,/)
      http-request set-var(txn.worker) var(txn.actor),map_str(${writeMap(lab, fleet)})
      http-request set-path /%[path,field(4,/,0)]
      http-request set-header X-Real-IP %[src]
      http-request set-header X-Forwarded-Proto http
      http-request set-header x-rivet-actor %[var(txn.actor)]
      http-request set-header x-rivet-actor-generation 1
      http-request set-header x-rivet-worker %[var(txn.worker)]
      http-request set-header x-rivet-ray-id ${RAY}
      http-response add-header x-rivet-actor %[var(txn.actor)]
      http-response add-header x-rivet-actor-generation 1
      http-response add-header x-rivet-ray-id ${RAY}
      http-response add-header vary origin
      use_backend %[var(txn.worker)]
    ${fleet.ports.map((worker, i) => `backend w${i}\n server only 127.0.0.1:${worker}\n`).join('')}\n`);
  const child = startProgram(provide('haproxy'), ['-db', '-f', `${lab.dir}/haproxy.cfg`], { log: `${lab.dir}/haproxy.log` });
  lab.defer(() => child.stop());
  await until(() => request(port, '/'), { timeout: 120000, every: 100, what: 'HAProxy' });
  return onGatewayCore({ port, processes: [child] });
}

/** Checks, for a sample of actors, the worker that was reached and what it was told. */
export async function checkRoutes(gateway, fleet, pathOf = (i, path) => byId(fleet.ids[i], path)) {
  for (const i of range(200).map(() => Math.floor(Math.random() * fleet.ids.length))) {
    const owner = fleet.ownerOf(fleet.ids[i]);
    assert.equal((await request(gateway.port, pathOf(i, '/check'))).text, `${fleet.ports[owner]} w${owner} ${fleet.ids[i]}`);
  }
}
