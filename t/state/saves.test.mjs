import assert from 'node:assert/strict';
import fs from 'node:fs';
import net from 'node:net';
import { after, before, test } from 'node:test';
import { assertRefused } from '../lib/api.mjs';
import { mustRun, provide, random, range, root, until } from '../lib/index.mjs';
import { createCluster, frame, moveTo, ok, runCleanups, save, takeOver, trySave, tryTakeOver } from './site.mjs';

const MiB = 2 ** 20;
let lab, proxy, gw, other;

before(async () => ({ lab, proxy, gw, other } = await createCluster(undefined, { processes: 1 })));
after(() => lab.close());

/** What the first gateway asks of the store about an actor while `work` runs. */
async function requestsOf(actor, work) {
  proxy.reset();
  await work();
  return proxy.find({ key: new RegExp(`\\b${actor}\\b`) }).map(({ method, key }) => `${method} ${key}`).sort();
}

test('the next owner gets the bytes, parts and alarm that were saved, and the old one is fenced', async () => {
  const first = await moveTo(gw, 'a1', 'w1');
  assert.deepEqual([first.data.length, first.parts, first.alarm, first.actor.worker_id], [0, [], null, 'w1']);
  const [data, part] = [random(1).bytes(MiB - 200), random(2).bytes(MiB)];
  const line = { parts: [`${first.version}.x`], alarm: 2 ** 53 };
  ok(await gw.put(`/_rivet/state/a1/${line.parts[0]}`, part));
  const saved = await save(other, 'a1', first, data, line);

  const second = await moveTo(other, 'a1', 'w2');
  assert.deepEqual([second.parts, second.alarm, second.data.equals(data)], [line.parts, line.alarm, true]);
  assert.ok(ok(await other.get(`/_rivet/state/a1/${line.parts[0]}`)).body.equals(part));
  assertRefused(await trySave(gw, 'a1', saved, 'late'), 409, 'state.fenced', /generation 2/);
  assertRefused(await tryTakeOver(gw, 'a1', 'w1', 1), 409, 'actor.not_owner');
  assert.ok((await takeOver(gw, 'a1', 'w2', 2)).data.equals(data));
  assert.doesNotMatch(gw.log + other.log, /temporary file/);
});

test('a new actor is taken over without a write, and a save is one write', async () => {
  await lab.actor('a2', 'w1', { generation: 1, create_id: 'c' });
  let held;
  assert.deepEqual(await requestsOf('a2', async () => { held = await takeOver(gw, 'a2', 'w1', 1); }), ['GET actors/a2', 'GET state/heads/a2']);
  for (const data of ['same', 'same']) {
    assert.deepEqual(await requestsOf('a2', async () => { held = await save(gw, 'a2', held, data); }), ['PUT state/heads/a2']);
  }
});

test('an owner that has never saved is fenced too', async () => {
  await lab.actor('a3', 'w1', { generation: 1, create_id: 'c' });
  const first = await takeOver(gw, 'a3', 'w1', 1);
  await moveTo(gw, 'a3', 'w2');
  assertRefused(await trySave(gw, 'a3', first, 'late'), 409, 'state.fenced');
});

test('a take-over that stalls before its write does not undo a newer one', async () => {
  await save(gw, 'a4', await moveTo(gw, 'a4', 'w1'), 'one');
  await lab.actor('a4', 'w2', { generation: 2 });
  const hold = proxy.rule({ method: 'PUT', key: 'state/heads/a4' }, { hold: true });
  const stalled = tryTakeOver(gw, 'a4', 'w2', 2);
  await hold.reached();
  const third = await moveTo(other, 'a4', 'w1');
  hold.release();
  assertRefused(await stalled, 409, 'state.fenced');
  await save(gw, 'a4', third, 'three');
});

test('the gateway resolves a lost, failed or repeated write, and a save may be repeated through another', async () => {
  let held = await moveTo(gw, 'a5', 'w1');
  for (const fault of [{ loseReply: true }, { drop: true }, { duplicate: true }, { status: 500, stored: true }, { status: 409 }]) {
    const rule = proxy.rule({ method: 'PUT', key: 'state/heads/a5', times: 1 }, fault);
    const next = await save(gw, 'a5', held, JSON.stringify(fault));
    assert.deepEqual([rule.hits.length, next.version], [1, held.version + 1]);
    assert.deepEqual(await save(other, 'a5', held, JSON.stringify(fault)), next);
    assertRefused(await trySave(gw, 'a5', held, 'something else'), 412, 'state.stale');
    held = next;
  }
  const down = proxy.rule({ method: 'PUT', key: 'state/heads/a5' }, { status: 500 });
  assertRefused(await trySave(gw, 'a5', held, 'last'), 503, 'api.unavailable', /may or may not/);
  down.release();
  await save(gw, 'a5', held, 'last');
});

test('a record that is rewritten without its other members keeps its state', async () => {
  await lab.actor('a6', 'w1', { generation: 1, create_id: 'c' });
  await save(gw, 'a6', await takeOver(gw, 'a6', 'w1', 1), 'kept');
  await lab.actor('a6', 'w2', { generation: 2 });
  assert.equal(String((await takeOver(gw, 'a6', 'w2', 2)).data), 'kept');
});

test('bad calls are refused by name, and leave the ticket good', async () => {
  const held = await moveTo(gw, 'a7', 'w1');
  for (const [line, message] of [
    [{ ticket: undefined }, /"ticket"/],
    [{ ticket: held.ticket.replace('.1.', '.2.') }, /"ticket"/],
    [{ ticket: (await moveTo(gw, 'a8', 'w1')).ticket }, /this actor's/],
    [{ alarm: 1.5 }, /"alarm"/],
    [{ alarm: '1' }, /"alarm"/],
    [{ parts: '1.a' }, /"parts"/],
    [{ parts: ['1.a/../b'] }, /VERSION.SUFFIX/],
    [{ parts: range(8193).map((i) => `1.${i}`) }, /8192/],
  ]) assertRefused(await trySave(gw, 'a7', held, '', line), 400, 'api.invalid_request', message);
  assertRefused(await gw.put('/_rivet/state/a7', ''), 400, 'api.invalid_request', /first line/);
  assertRefused(await gw.post('/_rivet/state/a7?worker=w1'), 400, 'api.invalid_query', /generation=N/);
  assertRefused(await gw.get('/_rivet/state/a7'), 405, 'api.method_not_allowed', /POST, PUT/);
  assertRefused(await gw.put('/_rivet/state/a7/part', 'x'), 400, 'api.invalid_name');
  assertRefused(await gw.get('/_rivet/state/a7/1.none'), 404, 'state.no_part');
  assertRefused(await tryTakeOver(gw, 'none', 'w1', 0), 409, 'actor.not_owner');
  for (const bytes of ['x', 'x']) ok(await gw.put('/_rivet/state/a7/1.a', bytes));
  assertRefused(await gw.put('/_rivet/state/a7/1.a', 'y'), 409, 'state.part_exists');
  ok(await gw.put('/_rivet/state/a7', `\ufeff${JSON.stringify(held, ['ticket'])}\r\n`));

  await lab.bucket.put('state/heads/a7', frame({ format: 2 }));
  assertRefused(await tryTakeOver(gw, 'a7', 'w1', 1), 409, 'state.invalid', /"format" must be 1/);
});

test('parts are removed once no save can list them, and not before', async () => {
  let held = await moveTo(gw, 'a9', 'w1');
  const upload = async (suffix) => {
    ok(await gw.put(`/_rivet/state/a9/${held.version}.${suffix}`, suffix));
    return `${held.version}.${suffix}`;
  };
  const stored = async () => (await lab.bucket.keys('state/parts/a9/')).map((key) => key.split('/').pop());
  await Promise.all((await lab.bucket.keys('alarms/')).map((key) => lab.bucket.delete(key)));

  const [kept, dropped] = [await upload('kept'), await upload('dropped'), await upload('forgotten')];
  held = await save(gw, 'a9', held, '', { parts: [kept, dropped] });
  held = await save(gw, 'a9', held, '', { parts: [kept] });
  const pending = await upload('pending');
  // The gateway would not enter the clean-up that it entered last again, and the test is about to move that one.
  ok(await gw.put('/_rivet/state/none/1.a', ''));
  await runCleanups(lab);
  assert.deepEqual(await stored(), [kept, pending]);

  await moveTo(gw, 'a9', 'w2');
  await runCleanups(lab);
  assert.deepEqual([await stored(), await lab.bucket.keys('alarms/')], [[kept], []]);
});

test('stalled uploads are bounded, and hold up no small save, lease or lookup', async (t) => {
  const held = await moveTo(gw, 'b1', 'w1');
  const sockets = range(40).map((i) => net.connect(gw.port, '127.0.0.1').on('error', () => {}).on('data', function note(text) { this.answer = String(text); })
    .on('connect', function send() { this.write(`PUT /_rivet/state/b1/1.p${i} HTTP/1.1\r\nHost: a\r\nContent-Length: ${MiB}\r\n\r\nx`); }));
  t.after(() => sockets.forEach((socket) => socket.destroy()));
  await until(() => sockets.filter(({ answer }) => answer?.startsWith('HTTP/1.1 503')).length === 8);
  await save(gw, 'b1', held, 'small');
  sockets.forEach((socket) => socket.destroy());
  await until(async () => (await gw.put('/_rivet/state/b1/1.big', Buffer.alloc(MiB))).status === 200);

  const hold = proxy.rule({ key: /^state\/parts\// }, { hold: true });
  const stalled = range(200).flatMap((i) => [gw.put(`/_rivet/state/b1/1.q${i}`, 'x'), gw.get(`/_rivet/state/b1/1.r${i}`)]);
  await hold.reached(32);
  await lab.actor('b2', 'w1');
  for (const res of await Promise.all([gw.put('/_rivet/workers/w1', {}), gw.get('/gateway/b2/'), gw.post('/_rivet/publish/a', {})])) ok(res);
  hold.release();
  await Promise.all(stalled);
});

test('the examples in docs/state.md print what the page shows', async () => {
  const page = fs.readFileSync(`${root}/docs/state.md`, 'utf8');
  const lines = [...page.matchAll(/^```console\n(.*?)^```/gms)].flatMap(([, block]) => block.trimEnd().split('\n'));
  const commands = lines.filter((line) => line.startsWith('$ ')).map((line) => `${line.slice(2)}; echo`);
  const shown = lines.filter((line) => !line.startsWith('$ ')).join('\n').replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replaceAll('…', '.+');
  ok(await gw.put('/_rivet/actors/room', { worker_id: 'w1' }));
  const script = `api() { ${provide('curl')} -sS "${gw.url}/_rivet/$1" "\${@:2}"; }\n${commands.join('\n')}`;
  const { stdout } = await mustRun('bash', ['-c', script], { env: { PATH: '/usr/bin:/bin' } });
  assert.match(stdout.replace(/\n+/g, '\n').trim(), new RegExp(`^${shown}$`));
});
