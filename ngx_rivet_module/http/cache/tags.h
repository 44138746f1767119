/* The tags of an upstream's response, and the groups that it invalidates. */

#ifndef NGX_HTTP_RIVET_CACHE_TAGS_H
#define NGX_HTTP_RIVET_CACHE_TAGS_H

#include "http/cache/module.h"


/* For any of the tags. Both are at least "n". */
ngx_rivet_latest_t ngx_http_rivet_tags_find(ngx_http_request_t  *r,
                                            ngx_rivet_history_t *h, uint64_t n);

/* A sum, so that order makes no difference; 0 if there are no tags. */
uint64_t ngx_http_rivet_tags_hash(ngx_http_request_t *r, ngx_rivet_table_t *t);

/* Obeys the response's Cache-Group-Invalidation (RFC 9875). */
void ngx_http_rivet_invalidate_groups(ngx_http_request_t *r);

#endif
