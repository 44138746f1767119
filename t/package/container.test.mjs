// Runs the images that make-images has built, with the settings of the Kubernetes example.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import { test } from 'node:test';
import { apiSite } from '../lib/api.mjs';
import { build, createLab, mustRun, provide, request, root, signal, startProgram, until, websocket } from '../lib/index.mjs';

const objects = JSON.parse((await mustRun(provide('yq'), ['-s', '.', `${root}/ngx_rivet_module/packaging/container/kubernetes.yaml`])).stdout);
const podOf = (kind) => objects.find((object) => object.kind === kind).spec.template.spec;
const pods = { gateway: podOf('StatefulSet'), worker: podOf('Deployment') };
const [example] = pods.gateway.containers;
const port = Object.fromEntries(example.ports.map(({ name, containerPort }) => [name, containerPort]));

/** Fills in what a cluster would, with loopback for each host name. */
const inPod = (text, address) => text.replace(/(?<=http:\/\/)[^:]+/, '127.0.0.1').replace('$(POD_NAME)', 'pod-0').replace('$(POD_IP)', address);
const exampleEnv = Object.fromEntries(example.env.filter(({ value }) => value).map(({ name, value }) => [name, inPod(value)]));

const bearer = (token) => ({ headers: { authorization: `Bearer ${token}` } });
const status = async (...args) => (await request(...args)).status;
const probe = ({ httpGet }) => status(port[httpGet.port], httpGet.path);

/** Starts an image's entry point. `stop()` sends its stop signal, and resolves with the exit code. */
function start(lab, name, env, args = []) {
  const { config } = JSON.parse(fs.readFileSync(`${build}/images/${name}.json`)).OCIv1;
  const [volume, log] = [`${lab.dir}/volume`, `${fs.mkdtempSync(`${lab.dir}/${name}-`)}/log`];
  fs.mkdirSync(volume, { recursive: true });
  fs.writeFileSync(log, '');
  for (const file of [volume, log]) fs.chownSync(file, ...config.User.split(':').map(Number));

  const child = startProgram(`${root}/t/package/run-image`,
    [fs.realpathSync(`${build}/images/${name}`), volume, config.User, ...config.Entrypoint, ...args],
    { log, env: { PATH: '/usr/sbin:/usr/bin:/sbin:/bin', ...env } });
  const running = () => child.exitCode === null && child.signalCode === null;
  const exited = () => until(() => !running(), { timeout: 30000 }).then(() => child.exitCode);
  const stop = (how = config.StopSignal ?? 'SIGTERM') => {
    const first = running() && Number(fs.readFileSync(`/proc/${child.pid}/task/${child.pid}/children`));
    if (first) signal(first, how);
    return exited();
  };
  lab.defer(() => stop('SIGKILL'));
  return { exited, stop, get log() { return fs.readFileSync(log, 'utf8'); } };
}

const gatewayEnv = (lab, via = lab.s3) => ({
  ...exampleEnv,
  RIVET_STORE: `${lab.bucket.url} endpoint=${via.endpoint}`,
  RIVET_CLIENT_TOKEN: 'client-token',
  RIVET_API_TOKEN: 'api-token',
  AWS_ACCESS_KEY_ID: lab.s3.key,
  AWS_SECRET_ACCESS_KEY: lab.s3.secret,
});

async function readyGateway(lab, env) {
  const gateway = start(lab, 'gateway', { ...gatewayEnv(lab), ...env });
  await until(async () => await probe(example.readinessProbe) === 200).catch(() => assert.fail(gateway.log));
  return gateway;
}

test('a gateway is alive but not ready until it has read its store', async (t) => {
  const lab = await createLab(t);
  const proxy = await lab.proxy();
  await proxy.down();
  start(lab, 'gateway', gatewayEnv(lab, proxy));
  await until(async () => await probe(example.livenessProbe) === 200);
  assert.equal(await probe(example.readinessProbe), 503);
  await proxy.up();
  await until(async () => await probe(example.readinessProbe) === 200);
});

test('the port for probes serves nothing else of the API, even with its token', async (t) => {
  await readyGateway(await createLab(t));
  for (const path of ['/status', '/metrics', '/ready/../status']) {
    assert.equal(await status(port.api, path, bearer('api-token')), 200, path);
    assert.equal(await status(port.probes, path, bearer('api-token')), 404, path);
  }
  assert.equal(await status(port.probes, '/status/../ready'), 200);
  assert.equal(await status(port.api, '/status', bearer('client-token')), 401);
});

test('a gateway gets the notices of another, at the URL that the example gives it', async (t) => {
  const lab = await createLab(t);
  await readyGateway(lab);
  const other = await lab.gateway({ server: apiSite() });
  const { node } = await until(async () => (await other.post('/_rivet/publish/news?wait', '1')).json.applied[0], { every: 100 });
  assert.equal(node, 'pod-0');
});

test('workers take over from each other with no failed request, and keep the count', async (t) => {
  const lab = await createLab(t);
  const gateway = await readyGateway(lab);
  const startWorker = async (address) => {
    const args = pods.worker.containers[0].args.map((arg) => inPod(arg, address));
    const worker = start(lab, 'worker', { RIVET_TOKEN: 'api-token' }, args);
    await until(() => /^ready /m.test(worker.log)).catch(() => assert.fail(worker.log));
    return worker;
  };
  let count = 0;
  const increment = async () => {
    const res = await request(port.clients, '/gateway/counter/action/increment?rvt-method=getOrCreate&rvt-key=mine',
      { method: 'POST', body: { args: [1] }, ...bearer('client-token') });
    assert.deepEqual([res.status, res.json], [200, { output: ++count }]);
  };

  const old = await startWorker('127.0.0.2');
  await increment();
  await startWorker('127.0.0.3');
  let code;
  old.stop().then((value) => { code = value; }, (error) => { code = error; });
  while (code === undefined) await increment();
  assert.equal(code, 0);
  await increment();
  assert.match(gateway.log, /"POST \/gateway\/counter\/.* 200 /);
  assert.doesNotMatch(gateway.log, /\[(error|crit|alert|emerg)\]|-token/);
});

test('a stop lets sockets work until the time-out, then saves the state for the next start', async (t) => {
  const lab = await createLab(t);
  const gaps = async () => (await request(port.api, '/status', bearer('api-token'))).json.gaps;
  await lab.actor('a1', await lab.worker('w1'));
  const gateway = await readyGateway(lab, { RIVET_SHUTDOWN_TIMEOUT: '3s' });
  assert.equal(await gaps(), 1);
  const socket = await websocket(port.clients, '/gateway/a1/', bearer('client-token'));

  const stopped = gateway.stop();
  await until(() => probe(example.livenessProbe).then(() => false, (error) => error.code === 'ECONNREFUSED'));
  socket.send('still open');
  assert.equal(await socket.next(), 'still open');
  assert.equal(await stopped, 0);
  assert.equal((await socket.closed).code, 1006);
  assert.doesNotMatch(gateway.log, /\[(crit|alert|emerg)\]/);

  await readyGateway(lab);
  assert.equal(await gaps(), 0);
});

test('the example gives a gateway time to stop by itself', () => {
  const needed = Number(example.lifecycle.preStop.exec.command[1]) + Number(/^(\d+)s$/.exec(exampleEnv.RIVET_SHUTDOWN_TIMEOUT)[1]);
  assert.ok(needed + 5 <= pods.gateway.terminationGracePeriodSeconds);
});

test('a missing or wrong setting stops the gateway, and is named', async (t) => {
  const lab = await createLab(t);
  for (const [name, value, message] of [
    ['RIVET_STORE', '', /RIVET_STORE: must name the bucket/],
    ['RIVET_CLIENT_TOKEN', undefined, /RIVET_CLIENT_TOKEN: must hold/],
    ['RIVET_API_TOKEN', '', /RIVET_API_TOKEN: must hold/],
    ['RIVET_CREATE', 'true', /invalid value "true" in "rivet_create"/],
    ['RIVET_SHUTDOWN_TIMEOUT', 'soon', /"worker_shutdown_timeout" directive invalid value/],
  ]) {
    const gateway = start(lab, 'gateway', { ...gatewayEnv(lab), [name]: value });
    assert.equal(await gateway.exited(), 1);
    assert.match(gateway.log, message);
  }
});

test('tokens may end in a line break, and may be several, with scopes', async (t) => {
  await readyGateway(await createLab(t), { RIVET_NODE: undefined, RIVET_API_TOKEN: 'api-token\r\nscraper metrics\n' });
  assert.equal(await status(port.api, '/status', bearer('api-token')), 200);
  assert.equal(await status(port.api, '/metrics', bearer('scraper')), 200);
  assert.equal(await status(port.api, '/status', bearer('scraper')), 403);
});
