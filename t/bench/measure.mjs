// Load, clocks and arithmetic for the rows.

import fs from 'node:fs';
import { mustRun, provide, root } from '../lib/index.mjs';

export const DURATION = Number(process.env.DURATION || 1);
export const ROUNDS = Number(process.env.ROUNDS || 15);

/** A count, shrunk by SCALE for a trial run. */
export const scaled = (n) => Math.ceil(n * Number(process.env.SCALE || 1));

export const GATEWAY_CORE = '0';
export const LOAD_CORE = '1';

export const pin = (pid, core) => mustRun('taskset', ['-a', '-p', '-c', core, String(pid)]);

export function percentile(values, p) {
  const sorted = [...values].sort((a, b) => a - b);
  const at = (sorted.length - 1) * p / 100;
  return sorted[Math.floor(at)] + (sorted[Math.ceil(at)] - sorted[Math.floor(at)]) * (at % 1);
}

export const median = (values) => percentile(values, 50);
export const sum = (values) => values.reduce((a, b) => a + b, 0);

// nginx's cache loader exits by itself, a minute after the start.
const pidsOf = (subject) => subject.processes.filter((p) => !p.title?.includes('cache loader')).map((p) => p.pid);

/** Microseconds of CPU, user and system, that all of a server's threads have had. */
export function cpu(subject) {
  return sum(pidsOf(subject).flatMap((pid) => fs.readdirSync(`/proc/${pid}/task`)
    .map((task) => parseInt(fs.readFileSync(`/proc/${pid}/task/${task}/schedstat`, 'latin1'), 10)))) / 1000;
}

/** Bytes of a server's private and shared memory; mapped files, such as its code, do not count. */
export function memory(subject, kinds = 'Anon|Shmem') {
  const lines = pidsOf(subject).map((pid) => fs.readFileSync(`/proc/${pid}/smaps_rollup`, 'latin1')).join('');
  return sum([...lines.matchAll(new RegExp(`^Pss_(?:${kinds}): +(\\d+)`, 'gm'))].map((match) => match[1] * 1024));
}

/** CPU per operation, where `work` returns how many it did. */
export async function cpuPer(subject, work) {
  const before = cpu(subject);
  const count = await work();
  return (cpu(subject) - before) / count;
}

/** Writes paths of one length to a file for `wrk`. */
export function pathFile(lab, name, paths) {
  fs.writeFileSync(`${lab.dir}/${name}`, `${paths.join('\n')}\n`);
  return `${lab.dir}/${name}`;
}

/**
 * Runs wrk on a file of paths; see load.lua. Returns `{requests, rate, p50,
 * p99}`, with latencies in µs. Any error or status of 400 and up is fatal.
 */
export async function wrk(port, paths, { connections = 64, seconds = DURATION, scheme = 'http', ...options } = {}) {
  const { stdout } = await mustRun(provide('wrk'), [
    '-t1', `-c${connections}`, `-d${options.count ? 900 : seconds}s`, '--timeout', '20s',
    '-s', `${root}/t/bench/load.lua`, `${scheme}://127.0.0.1:${port}`,
    '--', `paths=${paths}`, `seed=${Math.floor(Math.random() * 1e9)}`, ...Object.entries(options).map((pair) => pair.join('=')),
  ]);
  const result = JSON.parse(/^\{.*/m.exec(stdout)[0]);
  if (result.errors > 0 || result.requests === 0) throw new Error(`requests to port ${port} failed:\n${stdout}`);
  return result;
}

/** The same over HTTP/2 and TLS, with 64 streams on one connection and the paths in order. Returns `{requests}`. */
export async function h2load(port, paths, { count } = {}) {
  const { stdout } = await mustRun(provide('h2load'), [
    '-c1', '-m64', ...count ? ['-n', String(count)] : ['-D', String(DURATION)], '-B', `https://127.0.0.1:${port}`, '-i', paths,
  ]);
  const result = /status codes: ([1-9]\d*) 2xx, 0 3xx, 0 4xx, 0 5xx/.exec(stdout);
  if (!result || !/protocol: h2\b.* 0 failed/s.test(stdout)) throw new Error(`requests to port ${port} failed:\n${stdout}`);
  return { requests: Number(result[1]) };
}

/** Gateway CPU per request, after an unmeasured burst that opens its connections to workers. */
export async function cpuPerRequest(subject, paths, { warm = 5000, load = wrk, port = subject.port, ...options } = {}) {
  await load(port, paths, { ...options, count: scaled(warm) });
  return cpuPer(subject, async () => (await load(port, paths, options)).requests);
}

/** Runs each contender once a round, in an order that rotates. Returns their samples by name. */
export async function interleave(contenders, rounds = ROUNDS) {
  const names = Object.keys(contenders);
  const samples = Object.fromEntries(names.map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const i of names.keys()) {
      const name = names[(i + round) % names.length];
      samples[name].push(await contenders[name]());
    }
  }
  return samples;
}

/** Measures at a size, and then at ten times that. Returns the results by size. */
export const atTenfold = async (size, measure) => ({ [size]: await measure(size), [10 * size]: await measure(10 * size) });
