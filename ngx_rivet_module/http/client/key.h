/*
 * An actor's key is a list of strings. Its canonical spelling, which is hashed
 * and stored, joins them with commas; the REST calls join them with slashes.
 * Results are in the pool or point into the input, and their data is not NULL.
 */

#ifndef NGX_HTTP_RIVET_CLIENT_KEY_H
#define NGX_HTTP_RIVET_CLIENT_KEY_H

#include <ngx_config.h>
#include <ngx_core.h>


#define NGX_HTTP_RIVET_KEY_MAX 1024 /* bytes, spelled canonically */


/* From any text with commas, such as "a,,b\c". */
ngx_int_t ngx_http_rivet_key_from_commas(ngx_pool_t      *pool,
                                         const ngx_str_t *text, ngx_str_t *key);

/* NGX_DECLINED unless "text" is just how some key is spelled with slashes. */
ngx_int_t ngx_http_rivet_key_from_slashes(ngx_pool_t      *pool,
                                          const ngx_str_t *text,
                                          ngx_str_t       *key);

ngx_int_t ngx_http_rivet_key_to_slashes(ngx_pool_t *pool, const ngx_str_t *key,
                                        ngx_str_t *text);

#endif
