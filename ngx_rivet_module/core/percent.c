#include "core/percent.h"


ngx_int_t
ngx_rivet_percent_decode(ngx_pool_t *pool, ngx_str_t *text, ngx_flag_t form)
{
    u_char    *out, c;
    ngx_str_t  rest = *text;
    ngx_flag_t plus;

    if (rest.len == 0
        || (memchr(rest.data, '%', rest.len) == NULL
            && !(form && memchr(rest.data, '+', rest.len))))
    {
        return NGX_OK;
    }

    out = ngx_pnalloc(pool, rest.len);
    if (out == NULL) {
        return NGX_ERROR;
    }

    text->data = out;

    while (rest.len) {
        plus = form && rest.data[0] == '+';
        c = ngx_rivet_percent_take_byte(&rest);
        *out++ = plus ? ' ' : c;
    }

    text->len = out - text->data;

    return NGX_OK;
}


ngx_flag_t
ngx_rivet_percent_take_prefix(ngx_str_t *text, const ngx_str_t *prefix)
{
    size_t    i;
    ngx_str_t rest = *text;

    for (i = 0; i < prefix->len; i++) {
        if (rest.len == 0
            || ngx_rivet_percent_take_byte(&rest) != prefix->data[i]) {
            return 0;
        }
    }

    *text = rest;

    return 1;
}
