// Metrics by worker and pool, and what Prometheus's own tool makes of them and of the manual's alerts.

import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { describe, test } from 'node:test';
import { metric, metrics } from '../lib/api.mjs';
import { createLab, inParallel, provide, range, root, sleep, until } from '../lib/index.mjs';
import { actorsOn, answering, busyGateway, largeFleet, statusOf, untilHealth } from './site.mjs';

const promtool = (args, input) => spawnSync(provide('promtool'), args, { input, encoding: 'utf8' });

async function assertAccepted(gw) {
  const { text } = await gw.get('/api/metrics');
  const { status, stderr } = promtool(['check', 'metrics'], text);
  assert.equal(status, 0, stderr);
  return text;
}

function untilMetrics(gw, expected) {
  return until(async () => {
    const now = await metrics(gw, '/api');
    assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, now[`rivet_${name}`]])), expected);
    return now;
  });
}

describe('metrics', { concurrency: 3 }, () => {
  test('requests, errors and latency add up over all processes, and over a reload', async (t) => {
    const lab = await createLab(t);
    const handler = async ({ url }, res) => {
      if (url === '/slow') await sleep(120);
      res.writeHead(url === '/bad' ? 500 : 200).end();
    };
    const workers = await Promise.all(['a.1', 'a-2'].map((id) => lab.worker(id, { handler, record: { pool: 'blue' } })));
    const [[one], [two]] = await Promise.all(workers.map((worker) => actorsOn(lab, worker, 1)));
    const gw = await busyGateway(lab);

    const paths = [...Array(150).fill(one), ...Array(30).fill(`${one}bad`), ...Array(5).fill(`${two}slow`)];
    await inParallel(paths, 8, (target) => gw.get(target));
    await gw.reload();
    const now = await untilMetrics(gw, {
      'worker_requests_total{pool="blue",worker="a.1"}': 180,
      'worker_errors_total{pool="blue",worker="a.1"}': 30,
      'worker_healthy{pool="blue",worker="a.1"}': 1,
      'worker_response_seconds_bucket{pool="blue",worker="a-2",le="0.100"}': 0,
      'worker_response_seconds_bucket{pool="blue",worker="a-2",le="+Inf"}': 5,
      'pool_requests_total{pool="blue"}': 185,
      'pool_errors_total{pool="blue"}': 30,
      'pool_response_seconds_count{pool="blue"}': 185,
      'pool_workers{pool="blue",health="healthy"}': 2,
      lookup_seconds_count: 185,
    });
    assert.ok(now['rivet_worker_response_seconds_sum{pool="blue",worker="a-2"}'] >= 0.55);

    const text = await assertAccepted(gw);
    assert.notEqual(promtool(['check', 'metrics'], text.replace('le="+Inf"', 'le=+Inf')).status, 0);

    await gw.delete('/api/workers/a.1');
    await untilMetrics(gw, { 'worker_requests_total{pool="blue",worker="a.1"}': undefined, 'pool_requests_total{pool="blue"}': 185 });
  });

  test('open sockets count old processes too, and not those of one that was killed', async (t) => {
    const lab = await createLab(t);
    const worker = await lab.worker('w1');
    const [target] = await actorsOn(lab, worker, 1);
    const gw = await busyGateway(lab);
    const untilSockets = (n) => untilMetrics(gw, { 'worker_sockets{pool="default",worker="w1"}': n, 'pool_sockets{pool="default"}': n });

    const old = await Promise.all(range(5).map(() => gw.websocket(target)));
    await gw.reload();
    await Promise.all(range(40).map(() => gw.websocket(target)));
    await untilSockets(45);
    old.forEach((socket) => socket.close());
    await untilSockets(40);
    for (const pid of gw.pids) await gw.kill(pid);
    await untilSockets(0);
  });

  test("the module's own 503s are counted by cause, and waiting for the store shows in the lookups", async (t) => {
    const lab = await createLab(t);
    const [gone, proxy] = await Promise.all([lab.worker('gone'), lab.proxy(), lab.actor('homeless', null, { pool: 'empty' })]);
    await Promise.all([gone.down(), lab.actor('stranded', gone)]);
    const gw = await busyGateway(lab, { via: proxy, route: 'rivet_timeout 3s;' });

    proxy.rule({ key: 'actors/slow' }, { delay: 300 });
    await gw.get('/gateway/slow/');
    await untilMetrics(gw, { 'lookup_seconds_bucket{le="0.250"}': 0, lookup_seconds_count: 1 });

    proxy.rule({ key: 'actors/denied' }, { status: 403 });
    await Promise.all(['homeless', 'homeless', 'stranded', 'denied'].map((id) => gw.get(`/gateway/${id}/`)));
    await untilMetrics(gw, {
      'unavailable_total{cause="no_worker"}': 2,
      'unavailable_total{cause="worker_unreachable"}': 1,
      'unavailable_total{cause="store"}': 1,
      'unavailable_total{cause="overload"}': 0,
      'worker_healthy{pool="default",worker="gone"}': 0,
      'pool_workers{pool="default",health="unreachable"}': 1,
    });
    assert.equal((await statusOf(gw, 'gone')).responses, 0);
  });

  test("a broadcast's delay is measured from its publisher, and status shows a log that is behind", async (t) => {
    const lab = await createLab(t);
    const proxy = await lab.proxy();
    const [sender, receiver] = await Promise.all([busyGateway(lab, { processes: 2 }), busyGateway(lab, { processes: 2, via: proxy })]);
    const hold = proxy.rule({ key: /^batches\// }, { hold: 'request' });
    const { json: { log } } = await sender.post('/api/publish/a', '1');
    const behind = async () => (await receiver.get('/api/status')).json.logs.find(({ name }) => name === log).behind;
    await until(async () => await behind() === 1);
    await sleep(260);
    hold.release();
    await untilMetrics(receiver, { 'broadcast_delay_seconds_bucket{le="0.250"}': 0, broadcast_delay_seconds_count: 1 });
    assert.equal(await behind(), 0);
    assert.equal(await metric(sender, 'rivet_broadcast_delay_seconds_count'), 0);

    // A time that is no number is ignored, and one from the future is no delay.
    for (const ts of ['1', [1], -5, Date.now() + 1e9]) await lab.log(`log${JSON.stringify(ts).length}-${typeof ts}`).append([{ subject: 'a', ts }]);
    await untilMetrics(receiver, { events_delivered_total: 5, 'broadcast_delay_seconds_bucket{le="0.001"}': 1, broadcast_delay_seconds_count: 2 });
  });

  test('10,000 workers in 500 pools make a bounded number of series, which include the unhealthy', async (t) => {
    const lab = await createLab(t);
    const long = (name) => name.padEnd(128, 'x');
    const bad = await lab.worker('zz', { record: false, handler: answering(500) });
    const records = Object.fromEntries(range(9999).map((i) => [long(`w${i}-`), { address: bad.address, pool: long(`p${i % 500}-`) }]));
    const { gw, actor } = await largeFleet(lab, { ...records, zz: { address: bad.address, pool: 'last' } });
    await Promise.all(range(12).map((i) => gw.get(actor(`a${i}`, 'zz'))));
    await untilHealth(gw, 'zz', 'failing', { every: 200 });

    await assertAccepted(gw);
    const all = await metrics(gw, '/api');
    t.diagnostic(`${Object.keys(all).length} series`);
    assert.ok(Object.keys(all).length < 3300);
    assert.equal(all['rivet_worker_healthy{pool="last",worker="zz"}'], 0);
    assert.ok(all['rivet_pool_workers{pool="(other)",health="healthy"}'] > 8000);
    assert.equal(await metric(gw, 'rivet_pool_workers'), 10000);
    assert.ok('rivet_store_requests_total{operation="list",result="failed"}' in all);
  });

  test("the manual's alerts load, and fire only when they should", async (t) => {
    const lab = await createLab(t);
    const manual = fs.readFileSync(path.join(root, 'docs/monitoring.md'), 'utf8');
    const write = (name, text) => {
      fs.writeFileSync(path.join(lab.dir, name), text);
      return path.join(lab.dir, name);
    };
    const rules = write('rules.yml', /```yaml\n(groups:.*?)```/s.exec(manual)[1]);
    assert.match(promtool(['check', 'rules', rules]).stdout, /SUCCESS/);

    const quiet = {
      rivet_poll_age_seconds: '12+0x20',
      'rivet_worker_healthy{pool="p",worker="w"}': '1+0x20',
      'rivet_pool_requests_total{pool="p"}': '0+1000x20',
      'rivet_pool_errors_total{pool="p"}': '0+10x20',
      'rivet_unavailable_total{cause="store"}': '3+0x20',
    };
    const cases = [
      [{}],
      [{ 'rivet_worker_healthy{pool="p",worker="w"}': '0+0x20' }, 'RivetWorkerUnhealthy'],
      [{ 'rivet_pool_errors_total{pool="p"}': '0+100x20' }, 'RivetPoolErrors'],
      [{ 'rivet_unavailable_total{cause="store"}': '0+60x20' }, 'RivetUnavailable'],
      [{ rivet_poll_age_seconds: '0+60x20' }, 'RivetPollLate'],
    ];
    const tests = cases.map(([change, alert]) => ({
      interval: '1m',
      input_series: Object.entries({ ...quiet, ...change }).map(([series, values]) => ({ series, values })),
      promql_expr_test: [{
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: '15m',
        exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
      }],
    }));
    const { status, stdout, stderr } = promtool(['test', 'rules', write('tests.yml', JSON.stringify({ rule_files: [rules], tests }))]);
    assert.equal(status, 0, stdout + stderr);
  });
});
