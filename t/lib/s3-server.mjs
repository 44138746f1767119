import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { s3Request } from './bucket.mjs';
import { startProgram } from './processes.mjs';
import { freePort, mustRun, provide, root, until } from './util.mjs';

// Garage accepts keys of this shape only.
const identity = { key: `GK${'12'.repeat(12)}`, secret: '5ec2e7'.repeat(10) + 'abcd', region: 'us-east-1' };
const bucket = 'rivet-test';

const commands = {
  minio: async (dir, port) => ({
    program: provide('minio'),
    args: ['server', '--quiet', '--address', `127.0.0.1:${port}`, '--certs-dir', `${dir}/certs`, `${dir}/data`],
    env: {
      MINIO_ROOT_USER: identity.key,
      MINIO_ROOT_PASSWORD: identity.secret,
      MINIO_UPDATE: 'off',
      MINIO_BROWSER: 'off',
      MINIO_CALLHOME_ENABLE: 'off',
      MINIO_API_ODIRECT: 'off',
    },
  }),

  async seaweedfs(dir, port) {
    const ports = [`-s3.port=${port}`, `-s3.port.grpc=${await freePort()}`];
    for (const part of ['master', 'volume', 'filer']) {
      ports.push(`-${part}.port=${await freePort()}`, `-${part}.port.grpc=${await freePort()}`);
    }
    return {
      program: provide('weed'),
      args: [
        'server', `-dir=${dir}`, '-ip=127.0.0.1', '-ip.bind=127.0.0.1', '-master.telemetry=false',
        '-master.peers=none', '-master.volumeSizeLimitMB=64', '-volume.max=0', '-volume.preStopSeconds=0',
        '-s3', '-s3.port.iceberg=0', ...ports,
      ],
      env: { AWS_ACCESS_KEY_ID: identity.key, AWS_SECRET_ACCESS_KEY: identity.secret },
    };
  },

  async garage(dir, port) {
    const rpc = `127.0.0.1:${await freePort()}`;
    fs.writeFileSync(`${dir}/garage.toml`, `
      metadata_dir = "${dir}/meta"
      data_dir = "${dir}/data"
      db_engine = "sqlite"
      replication_factor = 1
      rpc_bind_addr = "${rpc}"
      rpc_public_addr = "${rpc}"
      rpc_secret = "${identity.secret}"
      [s3_api]
      s3_region = "${identity.region}"
      api_bind_addr = "127.0.0.1:${port}"
    `);
    return { program: provide('garage'), args: ['server'], env: { GARAGE_CONFIG_FILE: `${dir}/garage.toml` }, prepare: prepareGarage };
  },

  ceph: (dir, port) => ceph('sid', dir, port),
  'old-ceph': (dir, port) => ceph('trixie', dir, port),
};

async function ceph(suite, dir, port) {
  const program = `${root}/t/store/ceph`;
  await mustRun(program, [suite, 'install']);
  const { HOME, XDG_CACHE_HOME } = process.env;
  return {
    program,
    args: [suite, 'serve', dir, port, await freePort(), identity.key, identity.secret].map(String),
    env: { HOME, XDG_CACHE_HOME },
  };
}

async function prepareGarage(env) {
  const garage = (...args) => mustRun(provide('garage'), args, { env });
  const [node] = await until(async () => /^[0-9a-f]{16}/m.exec((await garage('status')).stdout), { every: 100 });
  await garage('layout', 'assign', '-z', 'test', '-c', '1G', node);
  await garage('layout', 'apply', '--version', '1');
  await garage('key', 'import', '--yes', identity.key, identity.secret);
  await garage('key', 'allow', '--create-bucket', identity.key);
}

async function start(kind) {
  if (!commands[kind]) throw new Error(`unknown S3 server "${kind}": expected ${Object.keys(commands).join(', ')}`);
  const dir = fs.mkdtempSync(path.join(os.tmpdir(), `rivet-${kind}-`));
  const port = await freePort();
  const { program, args, env, prepare } = await commands[kind](dir, port);
  const child = startProgram(program, args, { cwd: dir, log: `${dir}/log`, env: { HOME: dir, ...env } });
  child.unref();
  process.on('exit', () => {
    child.kill('SIGKILL');
    fs.rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  });

  const server = { kind, port, endpoint: `http://127.0.0.1:${port}`, bucket, pid: child.pid, ...identity };
  try {
    await prepare?.(env);
    await until(async () => {
      await s3Request(server, 'PUT', `/${bucket}`);
      // SeaweedFS takes a first write, then stalls the next ones while it makes volumes.
      const write = (i) => s3Request(server, 'PUT', `/${bucket}/ready/${i}`, { body: 'yes' });
      return (await write(0)).status === 200 && (await Promise.all([1, 2, 3].map(write))).every(({ status }) => status === 200);
    }, { timeout: 120000, every: 100, what: `${kind} to start` });
  } catch (error) {
    error.message += `\n${fs.readFileSync(`${dir}/log`, 'utf8').slice(-2000)}`;
    throw error;
  }
  return server;
}

const servers = new Map();

/** The run's server of that kind, or else one that lasts as long as this process. */
export function s3Server(kind = process.env.RIVET_S3 || 'minio') {
  if (!servers.has(kind)) {
    const shared = JSON.parse(process.env.RIVET_SHARED_S3 ?? 'null');
    servers.set(kind, shared?.kind === kind ? Promise.resolve(shared) : start(kind));
  }
  return servers.get(kind);
}
