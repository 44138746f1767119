/* What a cached response goes by: its cache key and its URLs. */

#ifndef NGX_HTTP_RIVET_CACHE_KEY_H
#define NGX_HTTP_RIVET_CACHE_KEY_H

#include "http/context.h"
#include "http/headers.h"
#include "purge/table.h"


/* A separator, and 64 bits in base64. */
#define NGX_HTTP_RIVET_SUFFIX_LEN 12


/* The host that purges must name. */
ngx_str_t ngx_http_rivet_host(ngx_http_request_t *r);

/*
 * After the stock create_key(). For an actor, first replaces the key with one
 * that tells callers apart and shows no secret. "actor" may be NULL.
 */
ngx_int_t ngx_http_rivet_cache_describe(ngx_http_request_t   *r,
                                        ngx_http_rivet_ctx_t *actor,
                                        ngx_rivet_cached_t   *entry);

/* Ends the key with "version". "suffix" must live as long as the request. */
ngx_int_t ngx_http_rivet_cache_seal(ngx_http_request_t *r,
                                    ngx_rivet_cached_t *entry, uint64_t version,
                                    u_char suffix[NGX_HTTP_RIVET_SUFFIX_LEN]);

#endif
