// The library against a scripted API, which can send gaps at will.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { createLab, deferred, range, request, until } from '../lib/index.mjs';
import { startNode, untilNoted } from './cluster.mjs';

test('gaps that come while an actor waits for its check share that check', async (t) => {
  const lab = await createLab(t);
  const api = await lab.worker('api', { record: false });
  const [checked, answers] = [[], deferred()];
  let stream;
  api.handler = async ({ url }, res) => {
    const [, endpoint, id] = url.split(/[/?]/);
    if (endpoint === 'alarms') return void (stream = res).flushHeaders();
    if (endpoint === 'actors' && checked.push(id)) await answers.promise;
    return void res.end(`${JSON.stringify({ generation: 1, actor: { key: id }, parts: [] })}\n`);
  };

  const worker = await startNode(lab, [new URL('plain.mjs', import.meta.url).pathname, 60000, `http://${api.address}/`]).untilLog(/ready as/);
  const port = Number(/ready as \S+ on \S+:(\d+)/.exec(worker.log)[1]);
  const start = (actor) => request(port, '/action/worker', {
    method: 'POST', body: { args: [] }, headers: { 'x-rivet-worker': worker.id, 'x-rivet-actor': actor, 'x-rivet-actor-generation': 1 },
  });
  const gap = 'event: gap\ndata: {}\n\n';
  const actors = range(20).map((n) => `a${n}`);
  for (const actor of [...actors, 'doomed']) await start(actor);

  stream.write(gap);
  await until(() => checked.length === 8);
  const underWay = [...checked];
  await start('last');
  stream.write(`${gap.repeat(10)}data: {"actor": "doomed", "generation": 2, "destroyed": true}\n\n`);
  await untilNoted(worker, 'doomed', 'stopped: destroyed');
  answers.resolve();

  // A check that was under way may be older than those gaps. The check of "last" is behind all others.
  const expected = [...actors, ...underWay, 'last'];
  await until(() => checked.length >= expected.length);
  assert.deepEqual(checked.slice(0, expected.length).sort(), expected.sort());
});
