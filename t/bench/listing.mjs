// Reindexing, listing and erasing a tenant, and one ten times as large.

import assert from 'node:assert/strict';
import http from 'node:http';
import { allPages } from '../fleet/pages.mjs';
import { untilReady } from '../lib/api.mjs';
import { inParallel, range } from '../lib/index.mjs';
import { stateSite } from '../state/site.mjs';
import { scaled } from './measure.mjs';
import { growth } from './report.mjs';

export async function listing(lab) {
  const agent = new http.Agent({ keepAlive: true });
  lab.defer(() => agent.destroy());
  const gateway = await lab.gateway(stateSite());
  await untilReady(gateway);

  const write = (namespace, count) => inParallel(range(count), 16, (i) => lab.actor(`${namespace}.${i}`, null, { namespace, name: 'room' }));
  const timed = async (method, target, count) => {
    const start = performance.now();
    assert.equal((await allPages([gateway], method, target, { agent })).length, count);
    return (performance.now() - start) / count;
  };

  // The first tenant stays, so it is listed once in a small bucket and once in a large one.
  const small = scaled(200);
  const times = [];
  await write('stays', small);
  for (const count of [small, 10 * small]) {
    await write(`t${count}`, count);
    times.push({
      reindexing: await timed('POST', 'reindex', small + count),
      listing: await timed('GET', `actors?namespace=t${count}`, count),
      'listing a neighbour': await timed('GET', 'actors?namespace=stays', small),
      erasing: await timed('DELETE', `actors?namespace=t${count}`, count),
    });
    // Destroyed actors' records would add to the next reindex.
    if (count === small) await inParallel(range(count), 16, (i) => lab.bucket.delete(`actors/t${count}.${i}`));
  }

  for (const name of Object.keys(times[0])) growth(`${name}, per actor`, { [small]: times[0][name], [10 * small]: times[1][name] }, 'ms');
}
