// How long the largest batch keeps a gateway's requests waiting.

import { metric, rivetNginx } from './contenders.mjs';
import { ROUNDS, median } from './measure.mjs';
import { figure } from './report.mjs';

const EVENTS = 127;
const event = `{"subject":"a","data":[${'0,'.repeat(32766)}0]}`;

export async function largeBatch(lab) {
  const gateway = await rivetNginx(lab);
  const [stalls, parses] = [[], []];
  const batch = `[${Array(EVENTS).fill(event)}]`;
  for (let round = 1; round <= ROUNDS; round++) {
    await lab.bucket.put(`batches/large/${round}`, batch);
    await lab.bucket.put('heads/large', `${round}`);
    let [longest, delivered] = [0, 0];
    while (delivered < round * EVENTS) {
      const sent = performance.now();
      delivered = await metric(gateway, 'rivet_events_delivered_total');
      longest = Math.max(longest, performance.now() - sent);
    }
    stalls.push(longest);
    const start = performance.now();
    JSON.parse(batch);
    parses.push(performance.now() - start);
  }
  figure('slowest request', median(stalls), 'ms');
  figure("slowest request / Node.js's JSON.parse of the batch", median(stalls.map((ms, i) => ms / parses[i])), '×');
}
