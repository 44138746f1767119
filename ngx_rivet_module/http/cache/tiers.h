/*
 * A gateway behind another, which may not have heard of a purge yet. The one in
 * front says how long ago it applied its last. The one behind uses its cache
 * only if it has polled since. They compare durations, and no clocks.
 */

#ifndef NGX_HTTP_RIVET_CACHE_TIERS_H
#define NGX_HTTP_RIVET_CACHE_TIERS_H

#include "http/cache/module.h"


/* In a request: that time, in ms. */
#define NGX_HTTP_RIVET_PURGED "x-rivet-purged"

/* In a response that is served although it has been purged softly. */
#define NGX_HTTP_RIVET_STALE "x-rivet-stale"


typedef struct ngx_http_rivet_tier_s ngx_http_rivet_tier_t;


/* For the precontent phase. Holds such a request until the next poll. */
ngx_int_t ngx_http_rivet_tier_handler(ngx_http_request_t *r);

/* NULL without the header. It may look at every cleanup of the pool. */
ngx_http_rivet_tier_t *ngx_http_rivet_tier_find(ngx_http_request_t *r);

/* May the request's sender know of a purge that this gateway does not? */
ngx_flag_t ngx_http_rivet_tier_is_behind(ngx_http_rivet_tier_t *tier);

#endif
