/* One page of a ListObjectsV2 answer. No I/O. */

#ifndef NGX_RIVET_S3_LISTING_H
#define NGX_RIVET_S3_LISTING_H

#include "store/store.h"


/*
 * Adds the page's objects below "prefix" to "objects", with strings from that
 * array's pool; the empty "folders" that consoles make are left out. "next" is
 * the following page's token, or empty. NGX_DECLINED if the page is not a
 * whole listing; on any failure "objects" has the length that it had.
 */
ngx_int_t ngx_rivet_listing_read(const ngx_str_t *page, const ngx_str_t *prefix,
                                 ngx_array_t *objects, ngx_str_t *next);

#endif
