// For tests that call the control API.

import assert from 'node:assert/strict';
import http2 from 'node:http2';
import { toBytes, until } from './util.mjs';

/** A location for a gateway's `server` option. */
export const apiSite = (words = '', lines = '') => `location /_rivet/ { rivet_api ${words}; rivet_tokens off; ${lines} }`;

export const untilReady = (gateway) => until(async () => (await gateway.get('/_rivet/ready')).status === 200);

export function assertRefused(res, status, error, message = /./) {
  assert.deepEqual([res.status, res.headers['x-rivet-error']], [status, error], res.text);
  assert.match(res.json.message, message);
}

/** The samples by name and labels. Fails on a line that is not in Prometheus's format. */
export async function metrics(gateway, api = '/_rivet') {
  const { text } = await gateway.get(`${api}/metrics`);
  const samples = {};
  let family;
  assert.ok(text.endsWith('\n'));
  for (const line of text.trimEnd().split('\n').filter((line) => !line.startsWith('# HELP '))) {
    const type = /^# TYPE (\w+) (counter|gauge|histogram)$/.exec(line);
    family = type?.[1] ?? family;
    if (type) continue;
    assert.match(line, new RegExp(`^${family}(_bucket|_sum|_count)?(\\{\\w+="[\\w.()+-]+"(,\\w+="[\\w.()+-]+")*\\})? \\d+(\\.\\d+)?$`));
    samples[line.split(' ')[0]] = Number(line.split(' ')[1]);
  }
  return samples;
}

/** The sum of the series of `name` whose labels contain `label`, from the API at /api/. `name` may include the labels. */
export async function metric(gateway, name, label = '') {
  const series = Object.entries(await metrics(gateway, '/api')).filter(([key]) => key === name || key.startsWith(`${name}{`));
  assert.ok(series.length > 0, `no metric ${name}`);
  return series.filter(([key]) => key.slice(name.length).includes(label)).reduce((total, [, value]) => total + value, 0);
}

/** Sends a PUT over HTTP/2, resets it while the store's `hold` has it, then lets the store go on. */
export async function leaveDuring(gateway, hold, target, body) {
  const session = http2.connect(`http://127.0.0.1:${gateway.h2Port}`).on('error', () => {});
  session.request({ ':method': 'PUT', ':path': target }).on('error', () => {}).end(toBytes(body));
  await hold.reached();
  session.destroy();
  await until(() => gateway.accessLog.includes(`PUT ${target} HTTP/2`));
  hold.release();
}
