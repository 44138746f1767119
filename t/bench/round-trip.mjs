import fs from 'node:fs';
import { freePort, provide, request, root, startProgram, until } from '../lib/index.mjs';
import { checkRoutes, onGatewayCore, rivet, staticNginx, visitAll } from './contenders.mjs';
import { LUA, byId, startFleet, stockNginx } from './fleet.mjs';
import { interleave, wrk } from './measure.mjs';
import { medians, ratio } from './report.mjs';

/** HTTP to nginx, which asks a responder through nats-server. */
async function natsGateway(lab, fleet) {
  const port = await freePort();
  const log = `${lab.dir}/nats.log`;
  const server = startProgram(provide('nats-server'), ['-a', '127.0.0.1', '-p', String(port)], { log });
  lab.defer(() => server.stop());
  await until(() => fs.readFileSync(log, 'utf8').includes('Server is ready'));

  const http = `init_by_lua_block { nats = dofile("${root}/t/bench/nats.lua"); nats.port = ${port} }`;
  await stockNginx(lab, { main: LUA, http: `${http} init_worker_by_lua_block { ngx.timer.at(0, nats.respond) }` });
  const gateway = await onGatewayCore(stockNginx(lab, {
    main: LUA,
    http: `${http} lua_socket_read_timeout 2s;`,
    server: 'location / { content_by_lua_block { nats.request() } }',
  }));
  await until(async () => (await request(gateway.port, byId(fleet.ids[0]))).text === 'ok');
  return gateway;
}

export async function roundTrip(lab) {
  const fleet = await startFleet(lab, { actors: 1000, workers: 8 });
  const nats = await natsGateway(lab, fleet);
  const [plain, ours] = [await staticNginx(lab, fleet), await rivet(lab, fleet)];
  await visitAll(ours, fleet);
  const p50 = (port) => async () => (await wrk(port, fleet.paths, { connections: 1 })).p50;
  const samples = await interleave({
    'nginx and NATS': p50(nats.port), 'static nginx': p50(plain.port), rivet: p50(ours.port),
  });
  await checkRoutes(ours, fleet);
  medians(samples, 'µs');
  ratio(samples, 'rivet', 'static nginx');
  ratio(samples, 'rivet', 'nginx and NATS');
}
