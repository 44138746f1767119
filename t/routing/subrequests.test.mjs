// Actors that nginx itself asks for: each wait and replay must give its reference to the request back.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until } from '../lib/index.mjs';
import { routedLab } from './site.mjs';

const callers = {
  ssi: `ssi on; default_type text/html;
    return 200 '<!--# include virtual="/actor" --><!--# include virtual="/actor?second" -->';`,
  auth: 'auth_request /actor; empty_gif;',
  mirror: 'mirror /actor; empty_gif;',
  error: 'error_page 404 = /actor; return 404;',
  accel: 'proxy_pass http://unix:self.sock:/redirect;',
};

test('subrequests and redirects wait, heal and end like any request', async (t) => {
  const { lab, gw, w1, w2, proxy } = await routedLab(t, {
    processes: 1,
    workers: 'keepalive=0',
    server: `
      listen unix:self.sock;
      ${Object.entries(callers).map(([name, body]) => `location /${name} { ${body} }`).join('\n')}
      location /redirect { add_header x-accel-redirect /actor; return 204; }
      location /status   { stub_status; }
      location = /actor {
        rivet_route actor=$http_x_actor; rivet_tokens off; proxy_pass http://actors; include rivet_params;
      }`,
  });
  const gone = await lab.worker('gone');
  const settled = () => until(async () => /Writing: 1 /.test((await gw.get('/status')).text), { every: 5 });

  for (const name of Object.keys(callers)) {
    for (const client of ['get', 'h2']) {
      const ask = (id, options) => gw[client](`/${name}`, { headers: { 'x-actor': id }, ...options });
      const served = (id) => w2.served.filter((seen) => seen.actor === id).length;

      for (const [old, cause, mend] of [
        [w1, () => { w1.refuse = true; }, () => { w1.refuse = false; }],
        [gone, () => gone.down(), () => gone.up()],
      ]) {
        const id = `${name}-${client}-${old.id}`;
        await lab.actor(id, old);
        assert.equal((await ask(id)).status, 200, id);
        await settled();
        await Promise.all([lab.actor(id, w2, { generation: 1 }), cause()]);
        assert.equal((await ask(id)).status, 200, id);
        await settled();
        assert.equal(served(id), name === 'ssi' ? 2 : 1, id);
        await mend();
      }

      await ask('unknown');
      await settled();
    }

    const held = proxy.rule({ key: `actors/${name}` }, { hold: 'reply' });
    const abort = new AbortController();
    const left = gw.get(`/${name}`, { headers: { 'x-actor': name }, signal: abort.signal }).catch(() => {});
    await held.reached();
    abort.abort();
    await left;
    held.release();
    await settled();
  }
});
