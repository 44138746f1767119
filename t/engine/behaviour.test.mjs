import { test } from 'node:test';
import { createLab } from '../lib/index.mjs';
import { actorBehaviour } from '../worker/behaviour.mjs';
import { app } from '../worker/cluster.mjs';
import { startEngine } from './engine.mjs';

// The same suite on this module.
import '../worker/behaviour.test.mjs';

test("actors on Rivet's engine", { concurrency: 4 }, async (t) => {
  const lab = await createLab(t);
  await actorBehaviour(t, { lab, ...await startEngine(lab, app), onEngine: true });
});
