/* Makes nginx's response cache obey purges. */

#ifndef NGX_HTTP_RIVET_CACHE_CACHE_H
#define NGX_HTTP_RIVET_CACHE_CACHE_H

#include "http/context.h"


/*
 * For each attempt, before it starts and before any other hooks are added.
 * "actor" is NULL in an ordinary location.
 */
ngx_int_t ngx_http_rivet_cache_prepare(ngx_http_request_t   *r,
                                       ngx_http_rivet_ctx_t *actor);

/* No filter that changes a response may come before this one. */
void ngx_http_rivet_cache_add_filter(void);

#endif
