/* The body of a REST call, which is read before nginx's access checks. */

#include "http/client/client.h"
#include "http/reply.h"


static void
ngx_http_rivet_body_handler(ngx_http_request_t *r)
{
    ngx_str_t             body;
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_ctx(r);

    if (ngx_http_rivet_body_text(r, NGX_HTTP_RIVET_BODY_MAX, &body) != NGX_OK
        || ngx_http_rivet_address_body(&ctx->address, &body) != NGX_OK)
    {
        ngx_http_finalize_request(r, NGX_HTTP_INTERNAL_SERVER_ERROR);
        return;
    }

    ngx_http_rivet_continue_phases(r);
}


ngx_int_t
ngx_http_rivet_read_rest_body(ngx_http_rivet_ctx_t *ctx)
{
    ngx_int_t rc = ngx_http_rivet_read_body(
        ctx->request, NGX_HTTP_RIVET_BODY_MAX, ngx_http_rivet_body_handler);

    return rc == NGX_DECLINED ? NGX_HTTP_REQUEST_ENTITY_TOO_LARGE : rc;
}
