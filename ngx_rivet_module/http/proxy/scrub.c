/* Keeps the gateway token and the addressing from the worker. */

#include "http/mask.h"
#include "http/proxy/attempt.h"


static ngx_int_t
ngx_http_rivet_scrub_protocols(ngx_pool_t *pool, ngx_str_t *value)
{
    u_char   *p;
    ngx_str_t list = *value, item, bare;

    p = ngx_pnalloc(pool, list.len + 1);
    if (p == NULL) {
        return NGX_ERROR;
    }

    value->data = p;

    while (list.data) {
        item = ngx_rivet_text_cut(&list, ',');

        bare = item;
        ngx_rivet_text_trim(&bare);

        if (!ngx_rivet_text_after(&bare, "rivet_token.", &bare)
            && !ngx_rivet_text_after(&bare, "rivet_target.", &bare)
            && !ngx_rivet_text_after(&bare, "rivet_actor.", &bare))
        {
            p = ngx_cpymem(p, item.data, item.len);
            *p++ = ',';
        }
    }

    value->len = p > value->data ? p - value->data - 1 : 0;
    ngx_rivet_text_trim(value);

    return value->len ? NGX_OK : NGX_DECLINED;
}


ngx_int_t
ngx_http_rivet_scrub(ngx_http_rivet_ctx_t *ctx, ngx_str_t *name,
                     ngx_str_t *value)
{
    ngx_str_t bearer;

    if (ngx_rivet_text_is_nocase(name, "x-rivet-token")
        || ngx_rivet_text_is_nocase(name, "x-rivet-target"))
    {
        return NGX_DECLINED;
    }

    /* with "rivet_tokens off", the header is the application's to check */

    if (ngx_rivet_text_is_nocase(name, "authorization")) {
        bearer = ngx_http_rivet_bearer_of(value);

        return bearer.len && !ctx->conf->tokens->off
                       && ngx_rivet_text_equal(&bearer, &ctx->token)
                   ? NGX_DECLINED
                   : NGX_OK;
    }

    if (ngx_rivet_text_is_nocase(name, "sec-websocket-protocol")) {
        return ngx_http_rivet_scrub_protocols(ctx->request->pool, value);
    }

    if (ngx_rivet_text_is_nocase(name, "referer")) {
        *value = ngx_rivet_text_copy(ctx->request->pool, value);
        if (value->data == NULL) {
            return NGX_ERROR;
        }

        (void) ngx_http_rivet_mask_url(value, 0, 0);
    }

    return NGX_OK;
}
