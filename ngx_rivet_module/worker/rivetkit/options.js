// The command line.

import { parseArgs } from 'node:util';
import { defaults } from '../lib/worker.js';
import { MAX_DATABASE_MB } from './database.js';

/** @typedef {NonNullable<ReturnType<typeof parseOptions>>} Options */

export const usage = `Usage: ngx-rivet-worker --api URL --gateway URL --listen HOST:PORT [OPTION...] -- COMMAND...

Runs COMMAND, a RivetKit app, and hosts its actors behind ngx_rivet_module.

  --api URL              a gateway's rivet_api location; repeat it for other gateways
  --gateway URL          a gateway's rivet_route location, for the app's own calls to actors
  --listen HOST:PORT     where to take requests, which only gateways may be able to reach
  --advertise HOST:PORT  what gateways connect to, if that is another address
  --pool NAME            the pool whose actors it hosts (${defaults.pool})
  --name NAME            how its IDs begin (${defaults.name})
  --version N            a number that rises with each deployment; actors go to the newest (0)
  --weight N             its share of the pool's actors (1)
  --capacity N           the most actors that it holds at once (no limit)
  --lease-ms N           how long a failover waits, and a store outage may last (${defaults.leaseMs})
  --grace-ms N           how long a handover waits for responses to end (${defaults.graceMs})
  --max-database-mb N    the largest database of an actor, in MiB (${MAX_DATABASE_MB}, which is also the most)

  RIVET_API_TOKEN        the token for --api, with the scopes workers, actors, state and alarms
  RIVET_CLIENT_TOKEN     the token for --gateway`;

/**
 * @param {string} option
 * @param {string | undefined} text
 * @param {string} expected
 * @returns {never}
 */
function reject(option, text, expected) {
  throw new Error(text === undefined ? `--${option} is missing: give ${expected}` : `--${option} must be ${expected}, not "${text}"`);
}

/** @type {(option: string, text: string | undefined) => string} */
const url = (option, text) => (text && /^https?:\/\//i.test(text) && URL.canParse(text) ? text : reject(option, text, 'a URL that begins with http:// or https://'));

/** @type {(option: string, text: string) => string} */
const name = (option, text) => (/^[\w.-]{1,100}$/.test(text) ? text : reject(option, text, 'up to 100 characters of A-Z a-z 0-9 . _ -'));

/** @type {(option: string, text: string, least: number, most: number) => number} */
const number = (option, text, least, most) => (/^\d+$/.test(text) && +text >= least && +text <= most ? +text : reject(option, text, `a whole number from ${least} to ${most}`));

/**
 * @param {string} option
 * @param {string | undefined} text
 */
function address(option, text) {
  const [, ipv6, host = ipv6, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d+)$/i.exec(text ?? '') ?? [];
  return host && +port <= 65535 ? { host, port: +port } : reject(option, text, 'HOST:PORT, such as 10.0.0.5:7000');
}

/**
 * A token that was read from a file may have a line end, or a byte order mark.
 * @param {NodeJS.ProcessEnv} env
 * @param {string} variable
 */
function token(env, variable) {
  const text = env[variable]?.trim() ?? '';
  if (!/^[!-~]*$/.test(text)) throw new Error(`${variable} must be one token, without the scopes or the other lines of its file`);
  return text;
}

/**
 * Returns nothing if help was asked for.
 * @param {string[]} args
 * @param {NodeJS.ProcessEnv} env
 */
export function parseOptions(args, env) {
  const { values, positionals: command } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      api: { type: 'string', multiple: true },
      gateway: { type: 'string' },
      listen: { type: 'string' },
      advertise: { type: 'string' },
      pool: { type: 'string', default: env.RIVET_POOL || defaults.pool },
      name: { type: 'string', default: defaults.name },
      version: { type: 'string' },
      weight: { type: 'string' },
      capacity: { type: 'string' },
      'lease-ms': { type: 'string', default: String(defaults.leaseMs) },
      'grace-ms': { type: 'string', default: String(defaults.graceMs) },
      'max-database-mb': { type: 'string', default: String(MAX_DATABASE_MB) },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) return undefined;
  if (values.advertise !== undefined) address('advertise', values.advertise);

  /** @type {(option: 'version' | 'weight' | 'capacity', least: number, most: number) => number | undefined} */
  const stated = (option, least, most) => (values[option] === undefined ? undefined : number(option, values[option], least, most));

  return {
    api: (values.api ?? [undefined]).map((text) => url('api', text)),
    gateway: url('gateway', values.gateway),
    listen: address('listen', values.listen),
    advertise: values.advertise,
    pool: name('pool', values.pool),
    name: name('name', values.name),
    version: stated('version', 0, Number.MAX_SAFE_INTEGER),
    weight: stated('weight', 1, 1000),
    capacity: stated('capacity', 1, 1e9),
    leaseMs: number('lease-ms', values['lease-ms'], 100, 86400000),
    graceMs: number('grace-ms', values['grace-ms'], 0, 86400000),
    maxDatabaseMb: number('max-database-mb', values['max-database-mb'], 1, MAX_DATABASE_MB),
    token: token(env, 'RIVET_API_TOKEN'),
    clientToken: token(env, 'RIVET_CLIENT_TOKEN') || 'none',
    command: command.length > 0 ? command : missingCommand(),
  };
}

/** @returns {never} */
function missingCommand() {
  throw new Error('the command that runs the app is missing: end with something like "-- node app.js"');
}
