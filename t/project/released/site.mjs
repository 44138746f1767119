// What the fixtures' generator and their test share.

import { createHash } from 'node:crypto';
import fs from 'node:fs';

export const fixture = (name) => new URL(name, import.meta.url);
export const sha256 = (bytes) => createHash('sha256').update(bytes).digest();

/** What ties a state file to a store. The generator checks that the release wrote the same. */
export const storeDigest = ({ server, name, prefix }) => sha256(`${server.endpoint}/${name}/${prefix}/`);

export const site = (origin, timing = 'poll=20ms') => ({
  http: `
    rivet_broadcast ${timing} hint=20ms batch=1ms;
    rivet_state state;
    rivet_config $banner banner;
    upstream actors { rivet_workers; }
    proxy_cache_path cache keys_zone=pages:1m;
    proxy_cache_key $uri;
    proxy_cache_valid 1h;
    add_header x-cache $upstream_cache_status;`,
  server: `
    location /        { rivet_route on; rivet_tokens off; rivet_create on; proxy_pass http://actors; include rivet_params; }
    location /gateway/cached/ { rivet_route on; rivet_tokens off; proxy_pass http://actors; proxy_cache pages; }
    location /pages/  { rivet_purge on; proxy_pass http://${origin.address}; proxy_cache pages; }
    location /banner  { return 200 $banner; }
    location /_rivet/ { rivet_api; rivet_tokens off; }`,
});

export const cacheFiles = (gateway) => fs.readdirSync(gateway.path('cache')).filter((name) => /^\w{32}$/.test(name));
