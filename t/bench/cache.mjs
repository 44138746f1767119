// Rows about purging the response cache.

import assert from 'node:assert/strict';
import http from 'node:http';
import { inParallel, range } from '../lib/index.mjs';
import { onGatewayCore, rivetNginx } from './contenders.mjs';
import { TUNING, stockNginx } from './fleet.mjs';
import { ROUNDS, atTenfold, cpuPer, cpuPerRequest, interleave, pathFile, scaled, wrk } from './measure.mjs';
import { figure, growth, medians, ratio } from './report.mjs';

const agent = new http.Agent({ keepAlive: true });
const page = (i, section = 'pages') => `/${section}/${String(i).padStart(7, '0')}`;

const startOrigin = (lab) => stockNginx(lab, {
  server: `
    location / { return 200 ok; }
    location /many/ { add_header Cache-Tags "${range(20).map((i) => `node:${i}`).join(' ')} page$uri"; return 200 ok; }
    location /pages/ { add_header Cache-Tag "site,page$uri"; return 200 ok; }`,
});

const cachingSite = (origin, extra = '') => ({
  http: `
    proxy_cache_path cache levels=1:2 keys_zone=cache:32m inactive=1h use_temp_path=off;
    upstream origin { server 127.0.0.1:${origin.port}; keepalive 64; ${TUNING} }`,
  server: `
    location / {
      proxy_pass http://origin;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_cache cache;
      proxy_cache_valid 1h;
      add_header X-Cache $upstream_cache_status;
      ${extra}
    }`,
});

const purgingGateway = (lab, origin) => rivetNginx(lab, cachingSite(origin, 'rivet_purge on;'));
const cacheStatus = async (gateway, path) => (await gateway.get(path, { agent })).headers['x-cache'];

async function fill(lab, gateway, entries, section = 'pages') {
  const paths = pathFile(lab, section, range(entries).map((i) => page(i, section)));
  await wrk(gateway.port, paths, { first: 0, count: entries + 64 });
  assert.equal(await cacheStatus(gateway, page(0, section)), 'HIT');
  return paths;
}

async function purge(gateway, data) {
  assert.equal((await gateway.post('/api/publish/cache.purge', data, { agent })).status, 200);
}

const kinds = {
  URL: (i) => ({ urls: [page(i)] }),
  prefix: () => ({ prefixes: ['/pages/'] }),
  tag: () => ({ tags: ['site'] }),
  actor: (i) => ({ actors: [`actor${i}`] }),
  all: () => ({ all: true }),
  'soft, by tag': () => ({ tags: ['site'], soft: true }),
};

export async function purgeCost(lab) {
  const origin = await startOrigin(lab);
  const gateways = {};
  for (const entries of [1000, 100000].map(scaled)) {
    // A bucket prefix each, so that neither hears the other's purges.
    const store = `rivet_store ${lab.bucket.url}/${entries} endpoint=${lab.s3.endpoint};`;
    const site = cachingSite(origin, 'rivet_purge on;');
    const gateway = await rivetNginx(lab, { ...site, store: false, http: `${store} ${site.http}` });
    await fill(lab, gateway, entries);
    gateways[entries] = gateway;
  }
  for (const [kind, data] of Object.entries(kinds)) {
    const samples = await interleave(Object.fromEntries(Object.entries(gateways).map(([entries, gateway]) => [
      `${kind}, ${entries} entries`,
      async () => {
        await cacheStatus(gateway, page(0));
        await cacheStatus(gateway, page(0));
        assert.equal(await cacheStatus(gateway, page(0)), 'HIT');
        const cost = await cpuPer(gateway, async () => (await Promise.all(range(200).map((i) => purge(gateway, data(i))))).length);
        assert.equal(await cacheStatus(gateway, page(0)), { actor: 'HIT', 'soft, by tag': 'EXPIRED' }[kind] ?? 'MISS');
        return cost;
      },
    ])), ROUNDS);
    medians(samples, 'µs');
    ratio(samples, ...Object.keys(samples).reverse());
  }

  const [gateway] = Object.values(gateways);
  const perUrl = (urls) => cpuPer(gateway, async () => {
    for (const event of range(100)) await purge(gateway, { urls: range(urls).map((i) => page(event * urls + i)), soft: true });
    return 100 * urls;
  });
  growth('soft, per URL, by URLs in a purge', await atTenfold(100, perUrl), 'µs');
}

export async function cacheHit(lab) {
  const origin = await startOrigin(lab);
  const gateways = { stock: await onGatewayCore(stockNginx(lab, cachingSite(origin))), rivet: await purgingGateway(lab, origin) };
  await purge(gateways.rivet, { urls: ['/other'], prefixes: ['/old/', '/archive/2020/'], tags: ['other'] });
  const contenders = {};
  for (const [name, gateway] of Object.entries(gateways)) {
    for (const [section, label] of [['plain', name], ['pages', `${name}, two tags`], ['many', `${name}, 21 tags`]]) {
      const paths = await fill(lab, gateway, 1000, section);
      contenders[label] = () => cpuPerRequest(gateway, paths, { warm: 1000 });
    }
  }
  // After the fill, so that each hit has its tags checked, against both kinds of purge.
  for (const soft of [false, true]) await purge(gateways.rivet, { urls: ['/later'], tags: ['later'], soft });
  await origin.stop('SIGTERM'); // so that anything but a hit is an error
  const samples = await interleave(contenders);
  medians(samples, 'µs');
  ratio(samples, 'rivet', 'stock', { atMost: 1.05 });
  ratio(samples, 'rivet, two tags', 'stock, two tags', { atMost: 1.05 });
  ratio(samples, 'rivet, 21 tags', 'stock, 21 tags', { atMost: 1.05 });
}

export async function survival(lab) {
  const gateway = await purgingGateway(lab, await startOrigin(lab));
  const entries = scaled(10000);
  await fill(lab, gateway, entries);
  await inParallel(range(scaled(100)), 10, (event) => purge(gateway, {
    urls: range(1000).map((i) => page(event * 1000 + i, 'other')),
  }));
  const statuses = await inParallel(range(entries), 16, (i) => cacheStatus(gateway, page(i)));
  figure('untouched entries that are still hits', 100 * statuses.filter((s) => s === 'HIT').length / entries, '%', { atLeast: 90 });
}
