/* One spelling for the URLs and prefixes that purges are matched by. */

#ifndef NGX_RIVET_URL_H
#define NGX_RIVET_URL_H

#include <ngx_config.h>
#include <ngx_core.h>


typedef struct {
    ngx_str_t host; /* in lower case, with no port; empty stands for any */
    ngx_str_t path;
} ngx_rivet_url_t;


/*
 * Drops the query, decodes escapes, merges slashes and resolves "." and "..".
 * The end of a prefix is not the end of a segment, or of an escape. "path"
 * begins with a slash, and points into "target" or into the pool.
 */
ngx_int_t ngx_rivet_url_path(ngx_pool_t *pool, const ngx_str_t *target,
                             ngx_flag_t prefix, ngx_str_t *path);

/* "host" points into "authority" or into the pool. */
ngx_int_t ngx_rivet_url_host(ngx_pool_t *pool, const ngx_str_t *authority,
                             ngx_str_t *host);

#endif
