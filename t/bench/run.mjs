// make bench [ROWS="warm cold"] [ROUNDS=15] [DURATION=1] [SCALE=1]

import os from 'node:os';
import { createLab } from '../lib/index.mjs';
import * as broadcast from './broadcast.mjs';
import * as cache from './cache.mjs';
import { drain } from './drain.mjs';
import { againstEngine } from './engine.mjs';
import { largeBatch } from './large-batch.mjs';
import { listing } from './listing.mjs';
import { DURATION, LOAD_CORE, ROUNDS, pin } from './measure.mjs';
import { missed } from './report.mjs';
import * as rivetkit from './rivetkit.mjs';
import { roundTrip } from './round-trip.mjs';
import * as routing from './routing.mjs';
import { site } from './site.mjs';
import * as state from './state.mjs';
import * as streams from './streams.mjs';

const rows = {
  warm: [routing.warm, 'Gateway CPU per request: 100,000 actors, 8 workers'],
  site: [site, 'The same with a token file and an access log, also over TLS and HTTP/2'],
  large: [routing.large, 'Gateway CPU per request: 1,000,000 actors, 1,000 workers'],
  memory: [routing.routeMemory, 'Memory per route, with IDs of 32 characters'],
  messages: [streams.messages, 'Gateway CPU per WebSocket message of 64 bytes and its echo'],
  bodies: [streams.bodies, 'Gateway CPU per body of 1 MB'],
  sockets: [streams.idleSockets, 'Gateway CPU and memory per socket, with 10,000 idle'],
  cold: [routing.cold, 'Cold lookups'],
  'round-trip': [roundTrip, 'Round trip to a worker, p50, one request at a time'],
  delay: [broadcast.delay, 'From publishing to purged on another gateway, with 25 ms added to each store request'],
  gateways: [broadcast.manyGateways, 'The same among 20 gateways with url='],
  'in-a-row': [broadcast.inARow, '40 purges, one after another, with 25 ms added to each store request'],
  bill: [broadcast.bill, 'The monthly bill of an idle gateway, from its counted requests'],
  poller: [broadcast.poller, 'The poller, with 1,000 idle logs'],
  publish: [broadcast.publishing, 'Events through one gateway, from 1,500 connections'],
  batch: [largeBatch, 'Requests while a batch of 8 MiB of small numbers is read'],
  subscribers: [broadcast.subscribers, 'Delivery to 1,000 subscribers'],
  purge: [cache.purgeCost, 'Gateway CPU per purge, request and broadcast included'],
  hit: [cache.cacheHit, 'Gateway CPU per cache hit'],
  survival: [cache.survival, 'The cache after 100,000 purges of other URLs'],
  engine: [againstEngine, "A RivetKit app on gateway and launcher, and on Rivet's engine: 16 callers, or 4 for new actors and 1 for wakes"],
  commits: [rivetkit.commits, "A small INSERT into a RivetKit actor's database"],
  saves: [state.saves, 'Saves by many actors at once, each one after another'],
  drain: [drain, 'A worker with 1,000 or 10,000 idle actors gets SIGTERM, with 25 ms added to each store request'],
  alarms: [state.alarms, '1,000 and 10,000 alarms of sleeping actors, due in the same second'],
  'alarm-delay': [state.alarmDelay, 'From the time of an alarm to its worker, with two gateways'],
  listing: [listing, 'Reindexing, listing and erasing a tenant of 200 actors, and one of 2,000'],
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(rows);
const unknown = chosen.find((name) => !rows[name]);
if (unknown) {
  console.error(`no row "${unknown}": expected ${Object.keys(rows).join(', ')}`);
  process.exit(2);
}

console.log(`${os.cpus()[0].model}, ${os.cpus().length} cores, Linux ${os.release()}, load ${os.loadavg()[0]}`);
console.log(`Medians of ${ROUNDS} interleaved rounds of ${DURATION} s, with quartiles`);
if (process.env.SCALE) console.log(`A trial run: sizes are ${process.env.SCALE} of those stated`);

// Whatever this process starts stays on its core, unless moved to the gateway's.
await pin(process.pid, LOAD_CORE);

for (const name of chosen) {
  const [measure, title] = rows[name];
  const [start, lab] = [performance.now(), await createLab()];
  console.log(`\n${name}: ${title}`);
  try {
    await measure(lab).finally(() => lab.close());
    console.log(`  (${Math.round((performance.now() - start) / 1000)} s)`);
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
}

console.log(missed.length > 0 ? `\nMissed:\n  ${missed.join('\n  ')}` : '\nNo target missed');
