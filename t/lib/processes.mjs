import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';

/** What /proc says of a live process, or undefined. */
export function inspect(pid) {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, 'latin1');
    const [state, parent, group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
    if (state === 'Z' || state === 'X') return undefined;
    const title = fs.readFileSync(`/proc/${pid}/cmdline`, 'latin1').replaceAll('\0', ' ').trim();
    return { pid, state, parent: Number(parent), group: Number(group), title };
  } catch {
    return undefined;
  }
}

export const isAlive = (pid) => inspect(pid) !== undefined;

const strangers = new Map();

/** Tests poll this, and share a process with the proxy. So it passes over what it saw in other groups in the last second. */
export function processGroup(group) {
  if (!strangers.has(group)) {
    strangers.set(group, new Set());
    setTimeout(() => strangers.delete(group), 1000).unref();
  }
  const others = strangers.get(group);
  return fs.readdirSync('/proc').map(Number).filter((pid) => pid && !others.has(pid)).map((pid) => {
    const found = inspect(pid);
    if (found?.group !== group) others.add(pid);
    return found;
  }).filter((p) => p?.group === group);
}

export function signal(pid, name) {
  try {
    process.kill(pid, name);
  } catch (error) {
    if (error.code !== 'ESRCH') throw error;
  }
}

/** Starts a server that cannot outlive this process. `stop()` kills it. */
export function startProgram(program, args, { log, env, cwd } = {}) {
  const output = log ? fs.openSync(log, 'a') : 'ignore';
  const child = spawn('setpriv', ['--pdeathsig', 'KILL', program, ...args], {
    cwd,
    env: { PATH: process.env.PATH, ...env },
    stdio: ['ignore', output, output],
  });
  if (log) fs.closeSync(output);
  const exited = once(child, 'exit');
  return Object.assign(child, {
    exited,
    async stop() {
      child.ref();
      child.kill('SIGKILL');
      await exited;
    },
  });
}

/** Kills a daemon's process group if this process dies. Returns the cancel. */
export function killGroupOnExit(group) {
  const guard = spawn('bash', ['-c', `read -r || kill -KILL -- -${group}`], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  guard.unref();
  guard.stdin.unref();
  return () => guard.kill('SIGKILL');
}
