/* Taking URLs and lists apart. */

#ifndef NGX_HTTP_RIVET_ADDRESS_TEXT_H
#define NGX_HTTP_RIVET_ADDRESS_TEXT_H

#include <ngx_config.h>
#include <ngx_core.h>


/*
 * Returns what "text" has before "separator", and leaves in it what follows.
 * If there is no separator, that is all of it, and its data becomes NULL.
 */
ngx_str_t ngx_http_rivet_cut(ngx_str_t *text, u_char separator);

/* Takes one byte, percent-encoded or not, off text that is not empty. */
u_char ngx_http_rivet_take_byte(ngx_str_t *text);

/*
 * Undoes percent-encoding, and for a "form" turns "+" into a space. A broken
 * escape stands for itself. The bytes are copied only if they change.
 */
ngx_int_t ngx_http_rivet_decode(ngx_pool_t *pool, ngx_str_t *text,
                                ngx_flag_t form);

/* Takes "prefix", however it is encoded, off "text" if that begins with it. */
ngx_flag_t ngx_http_rivet_take_encoded(ngx_str_t       *text,
                                       const ngx_str_t *prefix);

#endif
