// Rows for RivetKit apps on the npm package.

import { range } from '../lib/index.mjs';
import { connectClient, fill, launcher, site } from '../worker/cluster.mjs';
import { interleave, scaled } from './measure.mjs';
import { medians, ratio } from './report.mjs';

export async function commits(lab) {
  const gateway = await lab.gateway(site());
  await launcher(lab, gateway);
  const client = connectClient(lab, gateway.url);
  const large = client.sql.getOrCreate(['large']);
  for (let mb = 0; mb < scaled(100); mb += 10) await fill(large, 10);

  // The labels are indexed. Rising ones go to one page of the index, and random ones to any.
  let serial = 0;
  const labels = { 'rising keys': () => `z${1e9 + serial++}`, 'random keys': () => Math.random().toString(16).slice(2).toUpperCase() };

  for (const [kind, label] of Object.entries(labels)) {
    const mean = async (handle) => {
      await handle.run('SELECT 1');
      const start = performance.now();
      for (const text of range(50).map(label)) await handle.run('INSERT INTO items (label) VALUES (?)', text);
      return (performance.now() - start) / 50;
    };
    const samples = await interleave({
      [`${kind}, 100 MB`]: () => mean(large),
      [`${kind}, empty`]: () => mean(client.sql.getOrCreate([`empty${serial++}`])),
    });
    medians(samples, 'ms');
    ratio(samples, ...Object.keys(samples), { atMost: 2 });
  }
}
