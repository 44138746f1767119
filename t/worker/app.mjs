// An ordinary RivetKit app. Its notes go to standard output, where tests can see them without waking an actor.

import { createHash } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { actor, queue, setup, UserError } from 'rivetkit';
import { db } from 'rivetkit/db';
import { db as drizzle, integer, sqliteTable, text } from 'rivetkit/db/drizzle';
import { workflow } from 'rivetkit/workflow';

const note = (c, what) => console.log(`note ${c.key[0]} ${what}`);

const counting = {
  createState: (_c, input) => ({ count: input?.count ?? 0, wakes: 0, fired: [] }),
  onWake(c) {
    c.state.wakes++;
    note(c, 'woke');
  },
  onSleep: (c) => note(c, 'slept'),
  onDestroy: (c) => note(c, 'destroyed'),
  actions: {
    add(c, amount) {
      c.state.count += amount;
      c.broadcast('changed', c.state.count);
      return c.state.count;
    },
    async addAndSave(c, amount) {
      const count = c.state.count += amount;
      await c.saveState({ immediate: true });
      return count;
    },
    echo: (_c, value) => value,
    identity: (c) => ({ name: c.name, key: c.key }),
    state: (c) => c.state,
    params: (c) => c.conn.params,
    pid: () => process.pid,
    variable: (_c, name) => process.env[name] ?? null,
    refuse() { throw new UserError('not today', { code: 'declined' }); },
    slow: (c, ms) => (note(c, 'began'), sleep(ms, 'done')),
    sleep: (c) => c.sleep(),
    destroy: (c) => c.destroy(),
    put: (c, key, value) => c.kv.put(key, value),
    get: (c, key) => c.kv.get(key),
    after: (c, ms, label) => c.schedule.after(ms, 'fire', label),
    at: (c, time, label) => c.schedule.at(time, 'fire', label),
    async plan(c) {
      const now = Date.now();
      await c.schedule.cancel(await c.schedule.at(now + 9000, 'fire', 'cancelled'));
      await c.schedule.at(now + 10000, 'fire', 'late');
      await c.schedule.at(now + 2000, 'fire', 'early');
    },
    every: (c, label) => c.cron.every({ name: label, interval: 5000, action: 'fire', args: [label] }),
    fire(c, label) {
      c.state.fired.push(label);
      note(c, `fired ${label}`);
    },
    tick(c) { setInterval(() => note(c, 'tick'), 20); },
    call: (c, key, amount) => c.client().counter.getOrCreate([key]).add(amount),
    async callOverSocket(c, key, amount) {
      const connection = c.client().counter.getOrCreate([key]).connect();
      return connection.add(amount).finally(() => connection.dispose());
    },
  },
};

function stream(c, pieces) {
  return new Response(new ReadableStream({
    async pull(controller) {
      const { done, value } = await pieces.next();
      if (done) controller.close();
      else controller.enqueue(Buffer.from(value));
    },
    cancel: () => note(c, 'cancelled'),
  }));
}

const routes = {
  async echo(_c, request, query) {
    const { method, headers, url } = request;
    const body = { method, url: url.slice(url.indexOf('/echo')), header: headers.get('x-test'), body: await request.text() };
    return Response.json(body, { status: Number(query.get('status') ?? 200), headers: JSON.parse(query.get('headers') ?? '{}') });
  },
  empty: () => new Response(null, { status: 204 }),
  count: (c) => new Response(String(++c.vars.runs), { status: 421, headers: { 'x-rivet-error': 'app.mine' } }),
  async upload(c, request, query) {
    const hash = createHash('sha256');
    await sleep(Number(query.get('wait')));
    let first = true;
    for await (const chunk of request.body) {
      if (first) note(c, 'uploading');
      first = false;
      hash.update(chunk);
    }
    return new Response(hash.digest('hex'));
  },
  download: (c, _request, query) => stream(c, (function* megabytes() {
    for (let i = 0; i < Number(query.get('mb')); i++) {
      c.vars.produced++;
      yield Buffer.alloc(1 << 20, i);
    }
  })()),
  produced: (c) => Response.json(c.vars.produced),
  lines: (c, _request, query) => stream(c, (async function* lines() {
    for (let i = 0; i < Number(query.get('count')); i++) yield `${await sleep(50, i)}\n`;
  })()),
  broken: (c) => stream(c, (async function* broken() {
    yield 'begun';
    await sleep(50);
    throw new Error('the stream broke');
  })()),
};

const socketing = {
  onWebSocket(c, socket) {
    socket.addEventListener('message', ({ data }) => {
      if (data === 'close') socket.close(4001, 'as asked');
      else if (data === 'flood') for (let i = 0; i < 80; i++) socket.send(Buffer.alloc(1 << 19));
      else socket.send(data);
    });
    socket.addEventListener('close', ({ code, reason }) => note(c, `closed ${code} ${reason}`));
  },
};

const people = sqliteTable('people', { id: integer().primaryKey(), name: text() });
const migrations = {
  journal: { entries: [{ idx: 0, tag: '0000_people', when: 1 }] },
  migrations: { m0000: 'CREATE TABLE people (id integer PRIMARY KEY, name text);' },
};

const use = {
  counter: actor(counting),
  napper: actor({ ...counting, options: { sleepTimeout: 100 } }),
  stubborn: actor({ ...counting, options: { sleepGracePeriod: 6000 }, onSleep: (c) => { c.state.count += 100; } }),
  web: actor({
    ...counting,
    ...socketing,
    createVars: () => ({ runs: 0, produced: 0 }),
    onRequest(c, request) {
      const { pathname, searchParams } = new URL(request.url);
      return routes[pathname.replace(/^\/(request\/)?/, '').split('/')[0]](c, request, searchParams);
    },
  }),
  hibernator: actor({
    ...counting,
    ...socketing,
    options: { canHibernateWebSocket: true },
    onDisconnect: (c, conn) => { if (conn.params?.watched) note(c, 'disconnected'); },
  }),
  unstartable: actor({ onCreate() { throw new Error('no start today'); }, actions: { add() {} } }),

  sql: actor({
    ...counting,
    db: db({ onMigrate: (database) => database.execute('CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, label TEXT UNIQUE, body BLOB)') }),
    actions: {
      ...counting.actions,
      run: (c, sql, ...values) => c.db.execute(sql, ...values),
      rollBack: (c) => c.db.transaction(async (tx) => {
        await tx.execute("INSERT INTO items (label) VALUES ('undone')");
        throw new UserError('undone');
      }),
    },
  }),
  orm: actor({
    ...counting,
    db: drizzle({ schema: { people }, migrations }),
    actions: {
      ...counting.actions,
      insert: async (c, name) => { await c.db.insert(people).values({ name }); },
      list: (c) => c.db.select().from(people),
    },
  }),

  // The runtime removes a schedule before it runs it, so a job that must survive a crash is also looked for at each wake.
  reminder: actor({
    state: { due: Number.MAX_SAFE_INTEGER },
    options: { sleepTimeout: 100 },
    onWake: (c) => { if (c.state.due <= Date.now()) note(c, 'rang'); },
    actions: {
      async set(c, ms) {
        c.state.due = Date.now() + ms;
        await c.saveState({ immediate: true });
        await c.schedule.at(c.state.due, 'ring');
      },
      ring: (c) => note(c, 'rang'),
    },
  }),

  consumer: actor({
    ...counting,
    queues: { jobs: queue() },
    async run(c) {
      for await (const message of c.queue.iter({ completable: true })) await message.complete(c.state.count += message.body);
    },
  }),
  flow: actor({
    ...counting,
    run: workflow(async (flow) => {
      await flow.step('first', async (c) => note(c, 'first step'));
      await flow.sleep('pause', 6000);
      await flow.step('second', async (c) => note(c, 'second step'));
    }),
  }),
  runner: actor({
    ...counting,
    async run(c) {
      note(c, `runs in ${process.pid}`);
      await c.keepAwake(new Promise((resolve) => c.abortSignal.addEventListener('abort', resolve)));
    },
  }),
};

setup({ use, noWelcome: true }).start();
