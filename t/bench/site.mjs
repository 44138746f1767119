// A warm request as a real site serves it: with a token in its path, and a line in the access log.

import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { certificate } from '../lib/certificate.mjs';
import { freePort, range } from '../lib/index.mjs';
import { checkRoutes, rivet, staticNginx, visitAll } from './contenders.mjs';
import { byId, startFleet } from './fleet.mjs';
import { cpuPerRequest, h2load, interleave, pathFile, scaled } from './measure.mjs';
import { medians, ratio } from './report.mjs';

export async function site(lab) {
  const fleet = await startFleet(lab, { actors: scaled(100000), workers: 8 });
  const tokens = range(100).map(() => randomBytes(16).toString('hex'));
  const pathOf = (i, path) => byId(`${fleet.ids[i]}@${tokens[i % tokens.length]}`, path);
  const paths = pathFile(lab, 'with-tokens', fleet.ids.map((_, i) => pathOf(i)));
  const { key, cert } = await certificate(lab, '127.0.0.1');

  async function start(contender, options) {
    const tlsPort = await freePort();
    const gateway = await contender(lab, fleet, {
      beside: `listen 127.0.0.1:${tlsPort} ssl http2; ssl_certificate cert; ssl_certificate_key key;`,
      location: 'access_log site.log;',
      files: { key, cert, tokens: tokens.join('\n') },
      ...options,
    });
    return Object.assign(gateway, { tlsPort });
  }

  const [plain, ours] = [await start(staticNginx), await start(rivet, { tokens: 'tokens' })];
  await visitAll(ours, { ...fleet, paths });

  const protocols = {
    'HTTP/1.1': () => ({}),
    TLS: ({ tlsPort }) => ({ port: tlsPort, scheme: 'https' }),
    'HTTP/2': ({ tlsPort }) => ({ port: tlsPort, load: h2load }),
  };
  for (const [protocol, optionsFor] of Object.entries(protocols)) {
    const load = (gateway) => () => {
      fs.truncateSync(gateway.path('site.log'));
      return cpuPerRequest(gateway, paths, optionsFor(gateway));
    };
    const samples = await interleave({ [`static, ${protocol}`]: load(plain), [`rivet, ${protocol}`]: load(ours) });
    medians(samples, 'µs');
    ratio(samples, `rivet, ${protocol}`, `static, ${protocol}`, { atMost: 1.05 });
  }

  await checkRoutes(ours, fleet, pathOf);
  assert.match(ours.read('site.log'), /@\*{32}\//);
  assert.equal((await ours.get(byId(fleet.ids[0]))).status, 401);
}
