import assert from 'node:assert/strict';
import { Agent } from 'node:http';
import { metrics } from '../lib/api.mjs';
import { createLab, until } from '../lib/index.mjs';

/** Gateway options for a site that is only the control API, with `timing` for rivet_broadcast. */
export const apiSite = (timing) => ({
  http: timing ? `rivet_broadcast ${timing};` : '',
  server: 'location / { rivet_api; rivet_tokens off; } location = /pid { return 200 $pid; }',
  listen: 'reuseport',
});

/** One subscription to every subject. */
export async function subscribe(gateway, options) {
  const stream = await gateway.events('/subscribe/%3E', options);
  assert.equal((await stream.next()).event, 'gap');
  const heard = () => stream.events.slice(1).map(({ event, data }) => (event === 'gap' ? 'gap' : JSON.parse(data)));
  return {
    stream,
    /** The data of each event so far, and "gap" for each gap. */
    heard,
    /** Waits for as many as `expected` has, and compares. */
    async hears(expected) {
      await until(() => stream.events.length > expected.length).catch(() => {});
      assert.deepEqual(heard(), expected);
    },
  };
}

/** A gateway behind a proxy of its own, as the broadcast tests see it. */
export class Node {
  static async create(lab, { timing, ...options } = {}) {
    const proxy = await lab.proxy();
    const gateway = await lab.newGateway({ ...apiSite(timing), via: proxy, node: 'gw', ...options });
    return Object.assign(new Node(), { proxy, gateway });
  }

  static async start(lab, options) {
    return (await Node.create(lab, options)).start();
  }

  async start() {
    await this.gateway.start();
    await this.ready();
    return this.listen();
  }

  ready() {
    return until(async () => (await this.status()).ready, { timeout: 60000 });
  }

  async listen(options) {
    return Object.assign(this, await subscribe(this.gateway, options));
  }

  /** Request options that reach, over one kept connection, a process whose ID `accept` takes. */
  async through(accept) {
    for (;;) {
      const agent = new Agent({ keepAlive: true, maxSockets: 1 });
      if (accept(Number((await this.gateway.get('/pid', { agent })).text))) return { agent };
      agent.destroy();
    }
  }

  /** The same, for a process that outlasts whatever is done to the leader. */
  besideLeader() {
    return this.through((pid) => pid !== this.leader);
  }

  async status() {
    return (await this.gateway.get('/status')).json;
  }

  async position(name) {
    return (await this.status()).logs.find((log) => log.name === name)?.batch;
  }

  async metric(name) {
    return (await metrics(this.gateway, ''))[`rivet_${name}_total`];
  }

  /** Waits for `n` more full polls. */
  async polls(n = 3) {
    const goal = await this.metric('polls') + n;
    await until(async () => await this.metric('polls') >= goal, { every: 30 });
  }

  tryPublish(data, options) {
    return this.gateway.post('/publish/test', JSON.stringify(data), options);
  }

  /** Returns `{log, batch}`. */
  async publish(data, options) {
    const reply = await this.tryPublish(data, options);
    assert.equal(reply.status, 200, reply.text);
    return reply.json;
  }

  /** The ID of the process that polls. */
  get leader() {
    return Number([...this.gateway.log.matchAll(/ (\d+)#\d+: this process now polls/g)].at(-1)?.[1]);
  }

  /** How many lines of the error log match. */
  logged(pattern) {
    return this.gateway.log.split('\n').filter((line) => pattern.test(line)).length;
  }
}

/** A lab with one started node. */
export async function labWithNode(t, options) {
  const lab = await createLab(t);
  return { lab, bucket: lab.bucket, node: await Node.start(lab, options) };
}

/** A batch with one event for each value. */
export const batchOf = (...values) => values.map((data) => ({ subject: 'test', data }));

/** The data of every event that a log's head covers, in order. */
export async function readLog(bucket, name) {
  const { first, last } = await bucket.json(`heads/${name}`);
  const values = [];
  for (let n = first; n <= last; n++) values.push(...(await bucket.json(`batches/${name}/${n}`)).map(({ data }) => data));
  return values;
}
