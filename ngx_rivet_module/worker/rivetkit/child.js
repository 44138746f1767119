// One run of the app's command. It has a process group of its own, so that signals reach whatever it starts.

import { spawn } from 'node:child_process';

export class Child {
  /** @type {Promise<string>} How it ended. */
  ended;
  #group;

  /**
   * @param {string[]} command
   * @param {NodeJS.ProcessEnv} env
   */
  constructor([program, ...args], env) {
    const child = spawn(program, args, { env, detached: true, stdio: ['ignore', 'inherit', 'inherit'] });
    this.#group = child.pid;

    // If this process is killed, the pipe closes, and the shell ends the app.
    const guard = child.pid && spawn('/bin/sh', ['-c', `read -r _ || kill -s KILL -- -${child.pid}`], { detached: true, stdio: ['pipe', 'ignore', 'ignore'] });

    this.ended = new Promise((resolve) => {
      child.on('error', (error) => resolve(`could not be started (${error.message})`));
      child.on('exit', (code, signal) => {
        this.signal('SIGKILL');
        this.#group = undefined;
        if (guard) guard.kill('SIGKILL');
        resolve(signal ? `was ended by ${signal}` : `exited with status ${code}`);
      });
    });
  }

  /** @param {NodeJS.Signals} signal */
  signal(signal) {
    try {
      if (this.#group) process.kill(-this.#group, signal);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'ESRCH') throw error;
    }
  }
}
