import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Node, labWithNode } from './node.mjs';
import { startPeers } from './peer.mjs';
import { createLab, until } from '../lib/index.mjs';

const listing = { method: 'LIST', key: 'heads/' };

/** The times between the next requests that match. Load stretches them, so lower bounds go by the mean and upper ones by the least. */
async function period({ proxy }, match, n) {
  const from = proxy.count(match) + 1;
  await until(() => proxy.count(match) > from + n, { timeout: 60000 });
  const times = proxy.find(match).slice(from).map(({ time }) => time);
  const periods = times.slice(1).map((time, i) => time - times[i]);
  return { mean: (times.at(-1) - times[0]) / periods.length, least: Math.min(...periods) };
}

/** Waits until a listing has come that was not brought forward. */
async function quiet({ proxy }) {
  await until(() => proxy.count({ method: 'GET', key: 'hint', when: ({ status }) => status === 200 }) > 0);
  await until(() => performance.now() - proxy.find(listing).at(-1).time > 1000);
}

describe('how often a gateway polls', { concurrency: 4 }, () => {
  test('by default, listings and hints cost under $17 a month, and a plain log is found within 2 seconds', async (t) => {
    const { node } = await labWithNode(t);
    await node.publish(1);
    await quiet(node);
    const [poll, hint] = await Promise.all([period(node, listing, 3), period(node, { key: 'hint' }, 50)]);
    assert.ok(12960 / poll.mean + 1037 / hint.mean < 17, `${poll.mean} and ${hint.mean} ms`);
    assert.ok(poll.least < 1900, `${poll.least} ms`);
  });

  test('with a URL they cost under $1.50, also after events', async (t) => {
    const [a, b] = await startPeers(await createLab(t), ['a', 'b']);
    await Promise.all([a, b].map(quiet));
    await a.publish(1);
    await b.hears([1]);
    const [last] = b.proxy.find(listing).slice(-1);
    const hint = await period(b, { key: 'hint' }, 2);
    const poll = (await until(() => b.proxy.find(listing).find(({ time }) => time > last.time))).time - last.time;
    assert.ok(12960 / poll + 1037 / hint.mean < 1.5, `${poll} and ${hint.mean} ms`);
    assert.equal((await b.status()).blind, false);
  });

  test('a log with a bare head is listed four times a second, unless "poll" is given', async (t) => {
    const { lab, node } = await labWithNode(t);
    await lab.publish('test', 1);
    await node.hears([1]);
    const [fixed, [peer]] = [await Node.start(lab, { timing: 'poll=1s' }), await startPeers(lab, ['a'], { timing: 'hint=off' })];
    const [plain, withUrl, given] = await Promise.all([period(node, listing, 12), period(peer, listing, 12), period(fixed, listing, 3)]);
    assert.ok(plain.mean > 200 && plain.least < 300 && withUrl.least < 300 && given.mean > 800, JSON.stringify({ plain, withUrl, given }));
  });

  test('without the hint, and under a short "max_lag", listings stay frequent', async (t) => {
    const lab = await createLab(t);
    const nodes = await Promise.all(['hint=off', 'max_lag=500ms'].map((timing) => Node.start(lab, { timing })));
    for (const poll of await Promise.all(nodes.map((node) => period(node, listing, 8)))) assert.ok(poll.least < 300, `${poll.least} ms`);
  });
});
