/* Reading percent-encoded text. */

#ifndef NGX_RIVET_PERCENT_H
#define NGX_RIVET_PERCENT_H

#include <ngx_config.h>
#include <ngx_core.h>


/* Takes one byte, percent-encoded or not, off text that is not empty. */
u_char ngx_rivet_percent_take_byte(ngx_str_t *text);

/*
 * Undoes percent-encoding, and for a "form" turns "+" into a space. A broken
 * escape stands for itself. The bytes are copied only if they change.
 */
ngx_int_t ngx_rivet_percent_decode(ngx_pool_t *pool, ngx_str_t *text,
                                   ngx_flag_t form);

/* Takes "prefix", however it is encoded, off "text" if that begins with it. */
ngx_flag_t ngx_rivet_percent_take_prefix(ngx_str_t       *text,
                                         const ngx_str_t *prefix);

#endif
