import { test } from 'node:test';
import { createLab } from '../lib/index.mjs';
import { actorBehaviour } from './behaviour.mjs';
import { launcher, site } from './cluster.mjs';

test('actors on ngx-rivet-worker', { concurrency: true }, async (t) => {
  const lab = await createLab(t);
  const gateway = await lab.gateway(site());
  await actorBehaviour(t, { lab, port: gateway.port, host: await launcher(lab, gateway), streaming: '/unbuffered' });
});
