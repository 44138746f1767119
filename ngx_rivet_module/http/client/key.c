#include "http/client/key.h"

#include "core/text.h"


/* Rewrites the part at "*in", and leaves that at its separator or the end. */
static u_char *
ngx_http_rivet_key_part(u_char *out, u_char **in, u_char *end, u_char from,
                        u_char to)
{
    u_char *p = *in;

    if (end - p >= 2 && p[0] == '\\' && p[1] == '0'
        && (p + 2 == end || p[2] == from))
    {
        p += 2;
    }

    if (p == end || *p == from) {
        *out++ = '\\';
        *out++ = '0';
    }

    for (/* void */; p < end && *p != from; p++) {

        if (*p == '\\' && p + 1 < end && (p[1] == '\\' || p[1] == from)) {
            p++;
        }

        if (*p == '\\' || *p == to) {
            *out++ = '\\';
        }

        *out++ = *p;
    }

    *in = p;

    return out;
}


static ngx_int_t
ngx_http_rivet_key_respell(ngx_pool_t *pool, const ngx_str_t *text, u_char from,
                           u_char to, ngx_str_t *result)
{
    u_char *p = text->data, *end = p + text->len, *start, *out;

    /* at worst, every part is empty */

    start = ngx_pnalloc(pool, 3 * text->len + 2);
    if (start == NULL) {
        return NGX_ERROR;
    }

    out = ngx_http_rivet_key_part(start, &p, end, from, to);

    while (p < end) {
        p++;
        *out++ = to;
        out = ngx_http_rivet_key_part(out, &p, end, from, to);
    }

    result->data = start;
    result->len = out - start;

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_key_from_commas(ngx_pool_t *pool, const ngx_str_t *text,
                               ngx_str_t *key)
{
    if (text->len == 0) {
        ngx_str_set(key, "");
        return NGX_OK;
    }

    return ngx_http_rivet_key_respell(pool, text, ',', ',', key);
}


ngx_int_t
ngx_http_rivet_key_from_slashes(ngx_pool_t *pool, const ngx_str_t *text,
                                ngx_str_t *key)
{
    ngx_str_t again;

    if (text->len == 0) {
        return NGX_DECLINED;
    }

    if (ngx_rivet_text_is(text, "/")) {
        ngx_str_set(key, "");
        return NGX_OK;
    }

    if (ngx_http_rivet_key_respell(pool, text, '/', ',', key) != NGX_OK
        || ngx_http_rivet_key_to_slashes(pool, key, &again) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_rivet_text_equal(text, &again) ? NGX_OK : NGX_DECLINED;
}


ngx_int_t
ngx_http_rivet_key_to_slashes(ngx_pool_t *pool, const ngx_str_t *key,
                              ngx_str_t *text)
{
    if (key->len == 0) {
        ngx_str_set(text, "/");
        return NGX_OK;
    }

    return ngx_http_rivet_key_respell(pool, key, ',', '/', text);
}
