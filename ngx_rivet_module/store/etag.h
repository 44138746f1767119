#ifndef NGX_RIVET_ETAG_H
#define NGX_RIVET_ETAG_H

#include "store/store.h"


/* Can it stand in a header, and in a place of NGX_RIVET_ETAG_MAX bytes? */
ngx_flag_t ngx_rivet_etag_is_valid(const ngx_str_t *etag);

/*
 * Copies an ETag, with the quotes that some stores leave out of listings.
 * NGX_DECLINED if it is not valid.
 */
ngx_int_t ngx_rivet_etag_copy(ngx_pool_t *pool, const ngx_str_t *text,
                              ngx_str_t *etag);

/* Without its quotes, unless that would leave nothing or a "*". */
ngx_str_t ngx_rivet_etag_bare(ngx_str_t etag);

#endif
