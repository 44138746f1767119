/*
 * A request is parsed before nginx's access checks, which may go by what it
 * says. It is authorized after them: "satisfy any" cannot skip the content
 * phase, and "limit_req" counts those who guess at tokens.
 */

#include "http/handler.h"

#include "http/client/client.h"
#include "http/proxy/proxy.h"


ngx_int_t
ngx_http_rivet_preaccess_handler(ngx_http_request_t *r)
{
    ngx_int_t             rc;
    ngx_http_rivet_ctx_t *ctx;

    if (!ngx_http_rivet_loc_conf(r)->route) {
        return NGX_DECLINED;
    }

    ctx = ngx_http_rivet_parse(r);
    if (ctx == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_http_rivet_proxy_prepare(ctx);

    rc = ngx_http_rivet_preaccess(ctx);
    if (rc == NGX_DECLINED) {
        return NGX_DECLINED;
    }

    ngx_http_finalize_request(r, rc);

    return NGX_DONE;
}


/* It runs again after each wait; steps that are done then return at once. */
ngx_int_t
ngx_http_rivet_content_handler(ngx_http_request_t *r)
{
    ngx_int_t                rc;
    ngx_http_rivet_ctx_t    *ctx;
    ngx_http_rivet_outcome_t outcome;

    ctx = ngx_http_rivet_parse(r);
    if (ctx == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rc = ngx_http_rivet_authorize(ctx);
    if (rc != NGX_DECLINED) {
        return rc;
    }

    if (ctx->address.addressee == NGX_HTTP_RIVET_FOR_REST) {
        return ngx_http_rivet_rest(ctx);
    }

    outcome = ngx_http_rivet_proxy(ctx);

    return outcome.failed ? ngx_http_rivet_fail_lookup(ctx, outcome.failed)
                          : outcome.rc;
}
