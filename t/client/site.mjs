// For tests of what clients see.

import { createHash } from 'node:crypto';

export const token = 's3cret-T0ken';
export const bearer = { authorization: `Bearer ${token}` };

export const routed = (name, lines = '', { tokens = 'tokens', route = 'on' } = {}) => `
  location ${name} {
    rivet_route ${route}; rivet_tokens ${tokens}; proxy_pass http://actors; include rivet_params;
    ${lines}
  }`;

/** Gateway options for the given locations, with `token` in the file "tokens". */
export const clientSite = (server, { http = '', tokens = `${token}\n` } = {}) => ({
  http: `upstream actors { rivet_workers; } ${http}`,
  server,
  files: { tokens },
});

/** The ID of the actor with this canonical key. */
export const keyedId = (name, key, namespace = 'default') => createHash('sha256')
  .update(`${namespace}\0${name}\0${key}`).digest('hex').slice(0, 32);

/** Keys as a client has them, and spelled with commas and with slashes. */
export const keys = [
  [[], '', '/'],
  [[''], '\\0', '\\0'],
  [['room', 'a,b/c'], 'room,a\\,b/c', 'room/a,b\\/c'],
  [['a', '', 'b', ''], 'a,\\0,b,\\0', 'a/\\0/b/\\0'],
  [['\\', '\\0', 'x\\,'], '\\\\,\\\\0,x\\\\\\,', '\\\\/\\\\0/x\\\\,'],
  [['/'], '/', '\\/'],
  [['żółw 🐢', '100% +&=#?'], 'żółw 🐢,100% +&=#?', 'żółw 🐢/100% +&=#?'],
];
