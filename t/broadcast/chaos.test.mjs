import assert from 'node:assert/strict';
import { Agent } from 'node:http';
import { test } from 'node:test';
import { Node, batchOf, readLog, subscribe } from './node.mjs';
import { Peer, acquainted, describeNotice, forge, sendNotice } from './peer.mjs';
import { createLab, mutant, random, range, sleep, until } from '../lib/index.mjs';

const PUBLISHERS = 200; // on each gateway

/** Stays subscribed through kills and reloads. Returns the subscriptions that it has had. */
function witness(node, run) {
  const subscriptions = [];
  const done = (async () => {
    while (!run.over) {
      if (subscriptions.at(-1)?.stream.ended ?? true) {
        await subscribe(node.gateway).then((subscription) => subscriptions.push(subscription), () => {});
      }
      await sleep(10);
    }
  })();
  return { subscriptions, done };
}

/** Publishes one event after another, and never the same one twice. */
async function publisher(node, name, run) {
  const agent = new Agent({ keepAlive: true });
  for (let n = 0; run.goesOn(); n++) {
    const reply = await node.tryPublish(`${name}:${n}`, { agent, timeout: 30000 }).catch(() => sleep(20));
    if (reply?.status === 200) run.acknowledged.push({ data: `${name}:${n}`, log: reply.json.log });
  }
  agent.destroy();
}

async function vandal(nodes, rng, run) {
  for (let turn = 0; run.goesOn(); turn++) {
    await sleep(200 + rng.int(400));
    const { gateway, leader } = rng.pick(nodes);
    if (turn % 3 === 2) await gateway.reload();
    else await gateway.kill(turn % 3 === 0 && gateway.pids.includes(leader) ? leader : rng.pick(gateway.pids));
  }
}

function checkLogs(logs, acknowledged) {
  const place = new Map();
  const latest = new Map();
  for (const [log, values] of logs) {
    values.forEach((data, index) => {
      assert.ok(!place.has(data), `${data} is in the bucket twice`);
      place.set(data, { log, index });
    });
  }
  for (const { data, log } of acknowledged) {
    assert.equal(place.get(data)?.log, log, `${data} was acknowledged and is lost`);
    const [name] = data.split(':');
    assert.ok(!(latest.get(name) >= place.get(data).index), `${data} is out of order`);
    latest.set(name, place.get(data).index);
  }
  return place;
}

/** Within a subscription, the events of each log follow one another as they do in the bucket. */
function checkSubscription(heard, place) {
  const next = new Map();
  for (const data of heard) {
    assert.ok(place.has(data), `${data} was delivered, but is not in the bucket`);
    const { log, index } = place.get(data);
    assert.equal(index, next.get(log) ?? index, `${data} was delivered out of order`);
    next.set(log, index + 1);
  }
}

const startNode = (lab, name, module) => Node.start(lab, { node: name, timing: 'poll=250ms batch=20ms', module });

async function trial(t, { goal, module, faults, start = startNode }) {
  const lab = await createLab(t);
  const rng = random(7);
  const deadline = performance.now() + 150000;
  const run = { acknowledged: [], over: false };
  run.goesOn = () => !run.over && run.acknowledged.length < goal && performance.now() < deadline;
  const nodes = await Promise.all(range(3).map((i) => start(lab, `gw${i}`, module)));
  await Promise.all(nodes.map((node, i) => node.publish(`first${i}:0`)));
  const rules = nodes.map((node) => node.proxy.chaos({ seed: rng.int(1e9), rate: 0.15, maxDelay: 100 }));
  const { during } = await faults?.(nodes, { lab, rng, run }) ?? {};
  const witnesses = nodes.map((node) => witness(node, run));
  try {
    await Promise.all([
      vandal(nodes, rng, run),
      during?.(),
      ...nodes.flatMap((node, i) => range(PUBLISHERS).map((j) => publisher(node, `${i}.${j}`, run))),
    ]);
    assert.ok(run.acknowledged.length >= goal, 'too few events were acknowledged');
    rules.forEach((rule) => rule.release());
    await Promise.all(nodes.map((node, i) => node.publish(`last${i}:0`)));
    await Promise.all(nodes.map((node) => node.polls(2)));
  } finally {
    run.over = true;
    await Promise.all(witnesses.map(({ done }) => done));
  }

  const names = (await lab.bucket.keys('heads/')).map((key) => key.slice('heads/'.length));
  const logs = await Promise.all(names.map(async (name) => [name, await readLog(lab.bucket, name)]));
  const place = checkLogs(logs, run.acknowledged);
  for (const [i, node] of nodes.entries()) {
    await until(async () => await node.metric('events_delivered') >= place.size).catch(() => {});
    assert.equal(await node.metric('events_delivered'), place.size, 'deliveries are not one for each event');
    assert.equal(await node.metric('gaps'), 1, 'there was a gap after the first poll');
    witnesses[i].subscriptions.forEach(({ heard }) => checkSubscription(heard(), place));
  }

  const heard = witnesses.flatMap(({ subscriptions }) => subscriptions.flatMap((s) => s.heard())).length;
  assert.ok(heard > place.size, `subscribers heard only ${heard} events`);
  t.diagnostic(`${run.acknowledged.length} acknowledged, ${place.size} written, ${heard} heard; `
    + `${rules.flatMap(({ hits }) => hits).length} store faults, `
    + `${nodes.reduce((sum, node) => sum + node.logged(/now polls/) - 1, 0)} takeovers`);
}

test('10,000 events reach three gateways once and in order, through store faults, kills and reloads', (t) => (
  trial(t, { goal: 10000 })
));

/** Follows each write of a head with a late copy of the one before, as a slow network may. */
function echoHeads(nodes) {
  for (const { proxy } of nodes) {
    let previous;
    proxy.rule({ method: 'PUT', key: /^heads\// }, async (seen, forward) => {
      const reply = await forward();
      await previous?.();
      previous = forward;
      return reply;
    });
  }
}

test('late copies of writes do no harm, unless the fence on the head is taken out', async (t) => {
  await trial(t, { goal: 600, faults: echoHeads });
  const module = await mutant('broadcast/write/writer.c', 'op->if_match = ngx_rivet_name_text(&writer->etag);', '');
  await assert.rejects(trial(t, { goal: 600, faults: echoHeads, module }), /is lost|a gap|not one for each|not in the bucket/);
});

/** Two gateways with a URL and one without. */
function startMixed(lab, name, module) {
  const options = { timing: 'batch=20ms max_lag=3s', module };
  return name === 'gw2' ? Node.start(lab, { node: name, ...options }) : Peer.start(lab, name, options);
}

/** Loses, delays, repeats and forges notices, while a fourth gateway is killed and started again. */
const badNetwork = (counts) => async (nodes, { lab, rng, run }) => {
  const victim = await Peer.start(lab, 'victim');
  await acquainted(nodes, [nodes[0], nodes[1], victim]);
  for (const peer of nodes.slice(0, 2)) {
    const inject = (text) => sendNotice(peer, peer.key, text).catch(() => {});
    const faults = Object.entries({
      sound: (text, forward) => forward(),
      lost: () => undefined,
      late: (text, forward) => sleep(rng.int(700)).then(forward),
      repeated: (text, forward) => Promise.all([forward(), inject(text), inject(rng.pick(peer.notices))]).then(([reply]) => reply),
      altered: (text) => inject(text.replace('"data":"', '"data":"forged ')),
      forged(text, forward) {
        const { last, ...members } = describeNotice(text);
        return forward().finally(() => inject(forge({ ...members, batch: last + 1, last: last + 1 }, batchOf('forged'))));
      },
    });
    peer.fault = (text, forward) => {
      const [name, fault] = rng.pick(faults);
      counts[name] = (counts[name] ?? 0) + 1;
      return fault(text, forward);
    };
  }
  return {
    async during() {
      do {
        await sleep(300 + rng.int(500));
        await victim.gateway.stop('SIGKILL');
        await victim.gateway.start();
        counts.killed = (counts.killed ?? 0) + 1;
      } while (run.goesOn());
    },
  };
};

test('the same with notices lost, late, repeated and forged, and peers killed, unless signatures go unchecked', async (t) => {
  const counts = {};
  await trial(t, { goal: 10000, start: startMixed, faults: badNetwork(counts) });
  t.diagnostic(JSON.stringify(counts));
  assert.equal(Object.keys(counts).length, 7);
  const module = await mutant('broadcast/notice/inbox.c', 'ngx_rivet_notice_verify(&a->text, state->contact.key)', 'NGX_OK');
  await assert.rejects(trial(t, { goal: 4000, start: startMixed, faults: badNetwork({}), module }), /a gap|not one for each|not in the bucket|out of order/);
});
