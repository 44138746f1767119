/* Reading percent-encoded text. */

#ifndef NGX_RIVET_PERCENT_H
#define NGX_RIVET_PERCENT_H

#include <ngx_config.h>
#include <ngx_core.h>


/* Takes one byte, percent-encoded or not, off text that is not empty. */
static ngx_inline u_char
ngx_rivet_percent_take_byte(ngx_str_t *text)
{
    u_char    c = text->data[0];
    size_t    len = 1;
    ngx_int_t n;

    if (c == '%' && text->len >= 3) {
        n = ngx_hextoi(text->data + 1, 2);

        if (n != NGX_ERROR) {
            c = (u_char) n;
            len = 3;
        }
    }

    text->data += len;
    text->len -= len;

    return c;
}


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
