import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import * as client from './client.mjs';
import { isAlive, killGroupOnExit, processGroup, signal } from './processes.mjs';
import { build, freePort, provide, root, run, until } from './util.mjs';

export const modulePath = process.env.RIVET_MODULE ?? path.join(build, 'ngx_http_rivet_module.so');

// nginx leaves its memory to exit(), which LeakSanitizer would report.
const sanitizers = { ASAN_OPTIONS: 'detect_leaks=0:detect_odr_violation=0', UBSAN_OPTIONS: 'print_stacktrace=1' };

const trouble = /\[(alert|crit|emerg)\]|Sanitizer|runtime error:/;
const patience = { timeout: 30000 };

/** One real nginx, with a directory and ports of its own. */
export class Gateway {
  master;
  #group;
  #cancelGuard;
  #allowed = [];
  #clients = new Set();

  static async create(dir, bucket, options) {
    const gateway = Object.assign(new Gateway(), { dir, bucket, options: {} });
    gateway.port = await freePort();
    gateway.h2Port = await freePort();
    gateway.url = `http://127.0.0.1:${gateway.port}`;
    fs.mkdirSync(dir, { recursive: true });
    fs.copyFileSync(path.join(root, 'ngx_rivet_module/conf/rivet_params'), gateway.path('rivet_params'));
    gateway.configure(options);
    return gateway;
  }

  path(name) {
    return path.join(this.dir, name);
  }

  write(name, content) {
    fs.mkdirSync(path.dirname(this.path(name)), { recursive: true });
    fs.writeFileSync(this.path(name), content);
  }

  read(name) {
    return fs.existsSync(this.path(name)) ? fs.readFileSync(this.path(name), 'utf8') : '';
  }

  get log() { return this.read('error.log'); }
  get accessLog() { return this.read('access.log'); }

  /** Merges options into the present ones, and writes nginx.conf. */
  configure(options = {}) {
    Object.assign(this.options, options);
    this.allow(...options.allow ?? []);
    Object.entries(options.files ?? {}).forEach(([name, content]) => this.write(name, content));
    this.write('nginx.conf', this.#config());
  }

  #snippet(name) {
    const value = this.options[name] ?? '';
    return typeof value === 'function' ? value(this) : value;
  }

  #config() {
    const { module = modulePath, processes = 2, connections = 4096, logLevel, conf } = this.options;
    return `
      ${module ? `load_module ${module};` : ''}
      ${this.#snippet('main')}
      ${process.getuid() === 0 ? 'user root;' : ''}
      ${Object.keys(sanitizers).map((name) => `env ${name};`).join(' ')}
      pid nginx.pid;
      error_log error.log ${process.env.RIVET_LOG ?? logLevel ?? 'info'};
      worker_processes ${processes};
      worker_rlimit_nofile ${Math.min(connections * 2, hardFileLimit())};
      events { worker_connections ${connections}; }
      ${conf === undefined ? this.#httpBlock() : this.#snippet('conf')}
    `;
  }

  #httpBlock() {
    const { store = '', via = this.bucket.server, node, listen = '' } = this.options;
    return `
      http {
        ${Gateway.paths}
        ${store === false ? '' : `rivet_store ${this.bucket.url} endpoint=${via.endpoint} ${store};`}
        ${node ? `rivet_node ${node};` : ''}
        ${this.#snippet('http')}
        server {
          listen 127.0.0.1:${this.port} backlog=4096 ${listen};
          listen 127.0.0.1:${this.h2Port} http2;
          ${this.#snippet('server')}
        }
      }`;
  }

  /** Lines for an http block that keep nginx inside the gateway's directory. */
  static paths = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi']
    .map((name) => `${name}_temp_path ${name}_temp;`).concat('access_log access.log;').join('\n');

  #nginx(...args) {
    const { key, secret, region } = this.bucket.server;
    const env = {
      HOME: this.dir,
      AWS_ACCESS_KEY_ID: key,
      AWS_SECRET_ACCESS_KEY: secret,
      AWS_REGION: region,
      ...sanitizers,
      ...this.options.env,
      ASAN_OPTIONS: `${sanitizers.ASAN_OPTIONS}:${this.options.env?.ASAN_OPTIONS ?? ''}`,
    };
    // A module that a test names, such as a mutant, is built for the installed nginx.
    const binary = (!this.options.module && process.env.RIVET_NGINX) || provide('nginx');
    return run(binary, ['-p', `${this.dir}/`, '-c', this.path('nginx.conf'), '-e', 'stderr', ...args], { env, cwd: this.dir });
  }

  /** Runs `nginx -t` (or -T), and returns `{ok, output}`. */
  async check(flag = '-t') {
    const result = await this.#nginx(flag);
    assert.doesNotMatch(result.output, /Sanitizer|runtime error:/);
    assert.ok(result.ok || result.code === 1, `nginx ${flag} crashed:\n${result.output}`);
    return result;
  }

  async start(options) {
    this.configure(options);
    fs.rmSync(this.path('nginx.pid'), { force: true });
    const logged = this.log.length;
    const { ok, output } = await this.#nginx();
    if (!ok) {
      this.allow(/\[emerg\]/);
      throw new Error(`nginx did not start:\n${output}`);
    }
    this.master = this.#group = await until(() => Number(this.read('nginx.pid')), patience);
    this.#cancelGuard = killGroupOnExit(this.#group);
    await this.#untilReplaced([], logged);
    return this;
  }

  /** Every live process: masters, workers old and new, the cache manager. */
  get processes() {
    return this.#group ? processGroup(this.#group) : [];
  }

  /** The IDs of the processes that accept requests. */
  get pids() {
    return this.processes.filter((p) => p.parent === this.master && p.title === 'nginx: worker process')
      .map((p) => p.pid);
  }

  /** The IDs of old processes that still finish their requests. */
  get oldPids() {
    return this.processes.filter((p) => p.title.endsWith('is shutting down')).map((p) => p.pid);
  }

  async #untilReplaced(old, logged = this.log.length) {
    let refusal;
    await until(() => {
      const { pids } = this;
      if (pids.length === (this.options.processes ?? 2) && !pids.some((pid) => old.includes(pid))) return true;
      refusal = /.*(\[emerg\]|exited with fatal code).*/.exec(this.log.slice(logged));
      return refusal;
    }, { ...patience, what: "nginx's new processes" });
    if (refusal) throw new Error(refusal[0]);
  }

  /** Resolves once only new processes accept; rejects if nginx refuses the configuration. */
  async reload(options) {
    this.configure(options);
    const [old, logged] = [this.pids, this.log.length];
    signal(this.master, 'SIGHUP');
    await this.#untilReplaced(old, logged);
  }

  /** Replaces the binary, and tells the old master to quit. */
  async upgrade() {
    const [old, oldPids] = [this.master, this.pids];
    signal(old, 'SIGUSR2');
    this.master = await until(() => {
      const pid = Number(this.read('nginx.pid'));
      return pid !== old && pid;
    }, { ...patience, what: 'the new master' });
    await this.#untilReplaced([]);
    signal(old, 'SIGQUIT');
    await until(() => !this.processes.some((p) => oldPids.includes(p.pid) && p.title === 'nginx: worker process'), patience);
  }

  /** Has one process killed by SIGKILL, and waits for its replacement. */
  async kill(pid = this.pids[0], how = 'SIGKILL') {
    this.allow(
      new RegExp(`process ${pid} exited on signal 9`),
      new RegExp(`shared memory zone .* was locked by ${pid}$`),
    );
    signal(pid, how);
    await until(() => !isAlive(pid));
    await this.#untilReplaced([pid]);
  }

  /** Stops gracefully; SIGTERM stops fast, and SIGKILL is a crash of every process. */
  async stop(how = 'SIGQUIT') {
    if (!this.#group) return;
    if (how === 'SIGKILL') signal(-this.#group, how);
    else this.processes.filter((p) => p.title.startsWith('nginx: master')).forEach((p) => signal(p.pid, how));
    try {
      await until(() => this.processes.length === 0, { ...patience, what: `nginx to exit on ${how}` });
    } finally {
      if (this.processes.length > 0) signal(-this.#group, 'SIGKILL');
      this.#cancelGuard();
      this.#group = this.master = undefined;
    }
  }

  async restart(options) {
    await this.stop();
    await this.start(options);
  }

  /** Declares [alert], [crit] or [emerg] lines that the test causes on purpose. */
  allow(...patterns) {
    this.#allowed.push(...patterns);
  }

  untilLog(pattern, options) {
    return until(() => this.log.match(pattern), { what: `${pattern} in the error log`, ...options });
  }

  request(target, options) { return client.request(this.port, target, options); }
  get(target, options) { return this.request(target, options); }
  post(target, body, options) { return this.request(target, { method: 'POST', body, ...options }); }
  put(target, body, options) { return this.request(target, { method: 'PUT', body, ...options }); }
  delete(target, options) { return this.request(target, { method: 'DELETE', ...options }); }
  h2(target, options) { return client.request2(this.h2Port, target, options); }
  raw(bytes) { return client.raw(this.port, bytes); }

  #closeAtEnd(emitter, close) {
    this.#clients.add(close);
    emitter.on('close', () => this.#clients.delete(close));
  }

  async events(target, options) {
    const stream = await client.events(this.port, target, options);
    this.#closeAtEnd(stream.response, () => stream.close());
    return stream;
  }

  async websocket(target, options) {
    const socket = await client.websocket(this.port, target, options);
    this.#closeAtEnd(socket, () => socket.terminate());
    return socket;
  }

  /** Stops nginx, and fails on any trouble in its log that was not declared. */
  async close() {
    this.#clients.forEach((close) => close());
    if (this.#group) signal(-this.#group, 'SIGCONT');
    // Older nginx takes the connections of a process that was still finishing them for leaks.
    this.allow(...this.oldPids.map((pid) => new RegExp(`\\] ${pid}#\\d+: (\\*\\d+ open socket #|aborting$)`)));
    await this.stop('SIGTERM');
    const lines = this.log.split('\n');
    const first = lines.findIndex((line) => trouble.test(line) && !this.#allowed.some((ok) => ok.test(line)));
    if (first >= 0) assert.fail(`trouble in ${this.path('error.log')}:\n${lines.slice(first, first + 40).join('\n')}`);
  }
}

function hardFileLimit() {
  return Number(/Max open files +\S+ +(\d+)/.exec(fs.readFileSync('/proc/self/limits', 'latin1'))[1]);
}
