#!/usr/bin/env node
// The command ngx-rivet-worker.

import { logToStderr as log, startWorker } from '../lib/worker.js';
import { App } from './app.js';
import { ActorHost } from './host.js';
import { parseOptions, usage } from './options.js';

/**
 * @import { Worker } from '../lib/types.js'
 * @import { Link } from './link.js'
 * @import { Options } from './options.js'
 */

/**
 * Resolves at the first signal to stop. A second one does not wait for the handover.
 * @returns {Promise<void>}
 */
function signalled() {
  let count = 0;
  return new Promise((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => (count++ === 0 ? resolve() : process.exit(1)));
  });
}

/** @param {Options} options */
async function run(options) {
  const app = new App(options, log);
  const ended = Promise.race([signalled(), app.run()]);
  /** @type {Link | undefined} */
  let link;
  /** @type {Worker | void} */
  let worker = undefined;

  try {
    worker = await Promise.race([ended, app.connected.then(() => startWorker({
      ...options,
      canStart() {
        link = app.link ?? link;
        return link?.ready ?? false;
      },
      start: (actor) => new ActorHost(/** @type {Link} */ (link), actor, { maxDatabaseMb: options.maxDatabaseMb, log }),
      // Only a stopped process is sure to run none of the app's timers.
      onPause: () => app.freeze(true),
      onResume: () => app.freeze(false),
      onDead: () => app.kill(),
    }))]);
    await ended;
  } catch (error) {
    log(/** @type {Error} */ (error).message);
    process.exitCode = 1;
  }

  app.stopRestarting();
  if (worker) log('handing the actors over');
  await worker?.drain();
  await app.stop();
}

try {
  const options = parseOptions(process.argv.slice(2), process.env);
  if (options) await run(options);
  else console.log(usage);
} catch (error) {
  log(`${/** @type {Error} */ (error).message}\nTry ngx-rivet-worker --help.`);
  process.exitCode = 2;
}
process.exit();
