import { actorSite } from './lab.mjs';

/** Gateway options for a site with every part: actors, the API at /api/, and `origin` cached at /pages/. */
export function wholeSite(origin, { route = '', http = '' } = {}) {
  const actors = actorSite(route);
  return {
    http: `${actors.http} proxy_cache_path cache keys_zone=cache:4m max_size=16m inactive=1h; ${http}`,
    server: `
      ${actors.server}
      location /api/ { rivet_api; rivet_tokens off; }
      location /pages/ {
        rivet_purge on;
        rivet_purge_requests allow=127.0.0.1;
        proxy_pass http://${origin.address};
        proxy_cache cache;
        proxy_cache_valid 1h;
      }`,
  };
}
