// The manual's pages on the control API say what the gateway does.

import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import { after, before, test } from 'node:test';
import { untilReady } from '../lib/api.mjs';
import { createLab, provide, root, run, until } from '../lib/index.mjs';

const read = (name) => fs.readFileSync(path.join(root, name), 'utf8');
const blocks = (page, language) => [...page.matchAll(new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\``, 'gms'))].map((match) => match[1]);
const found = (text, pattern) => [...new Set([...text.matchAll(pattern)].map((match) => match[1]))].sort();
const [api, monitoring] = [read('docs/api.md'), read('docs/monitoring.md')];
let lab, gw;

before(async () => {
  lab = await createLab();
  gw = await lab.gateway({
    files: { 'rivet-api.tokens': blocks(api, 'text')[0] },
    server: `${blocks(api, 'nginx')[0].replace('/etc/nginx/', '')}
      location /open/ { rivet_api; rivet_tokens off; }`,
  });
  await untilReady(gw);
});

after(() => lab.close());

test('the examples in docs/api.md print what the page shows', async () => {
  const [define, ...examples] = blocks(api, 'console').join('').split(/^\$ /m).slice(1);
  const env = { PATH: `${path.dirname(provide('curl'))}:/bin`, API: `${gw.url}/_rivet`, TOKEN: blocks(api, 'text')[0].split('\n')[0] };
  assert.ok(examples.length > 10);
  for (const example of examples) {
    const [command, ...lines] = example.trim().split('\n');
    const shown = lines.join('\n').replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replaceAll('…', '.+');
    assert.match((await run('bash', ['-c', define + command], { env })).stdout.trim(), new RegExp(`^${shown}$`), command);
  }
});

test('docs/api.md lists every error of the API, and no other', () => {
  const dir = 'ngx_rivet_module/http/api';
  const source = fs.readdirSync(path.join(root, dir), { recursive: true }).filter((name) => name.endsWith('.c'))
    .map((name) => read(`${dir}/${name}`)).join('');
  assert.deepEqual(
    found(api.split('## Errors')[1], /`((?!group)\w+\.\w+)`/g),
    found(source, /"((?:api|auth|actor|worker|config|state)\.(?!update)\w+)"/g),
  );
});

test('docs/monitoring.md lists every metric, and its alerts use only those', async () => {
  const names = found((await gw.get('/open/metrics')).text, /^# TYPE (\w+)/gm);
  assert.deepEqual(found(monitoring, /\| `(rivet_\w+)`(?= \|)/g), names);
  const alerts = blocks(monitoring, 'yaml')[1].replace(/summary: .*/g, '');
  assert.deepEqual(found(alerts, /(rivet_\w+)/g).filter((name) => !names.includes(name)), []);
});

test('docs/monitoring.md shows every member of status', async () => {
  const shape = (value) => (typeof value === 'object' ? Object.entries(value).map(([name, member]) => [name, shape(member)]) : typeof value);
  await gw.put('/open/workers/shown', { address: '127.0.0.1:9', lease_ms: 60000 });
  const { logs, workers, ...rest } = await until(async () => {
    const { json } = await gw.get('/open/status');
    return json.logs.length > 0 && json;
  });
  const status = { ...rest, logs: logs.slice(0, 1), workers: workers.filter(({ id }) => id === 'shown') };
  assert.deepEqual(shape(status).sort(), shape(JSON.parse(blocks(monitoring, 'json')[0])).sort());
});
