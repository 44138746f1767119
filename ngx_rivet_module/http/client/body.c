/* The body of a REST call, which is read before nginx's access checks. */

#include "http/client/client.h"
#include "http/reply.h"


static ngx_http_request_body_filter_pt ngx_http_rivet_next_body_filter;


/* nginx holds a body of unknown length only to "client_max_body_size". */
static ngx_int_t
ngx_http_rivet_body_filter(ngx_http_request_t *r, ngx_chain_t *in)
{
    ngx_chain_t          *cl;
    ngx_http_rivet_ctx_t *ctx;

    ctx = ngx_http_get_module_ctx(r, ngx_http_rivet_module);

    if (ctx && ctx->reads_body) {

        for (cl = in; cl; cl = cl->next) {
            ctx->body_size += ngx_buf_size(cl->buf);
        }

        if (ctx->body_size > (off_t) NGX_HTTP_RIVET_BODY_MAX) {
            r->lingering_close = 1;
            return NGX_HTTP_REQUEST_ENTITY_TOO_LARGE;
        }
    }

    return ngx_http_rivet_next_body_filter(r, in);
}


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
    ngx_int_t           rc;
    ngx_http_request_t *r = ctx->request;

    ctx->reads_body = 1;

    rc = ngx_http_rivet_read_body(r, NGX_HTTP_RIVET_BODY_MAX,
                                  ngx_http_rivet_body_handler);

    if (rc == NGX_DECLINED) {
        ctx->body_size = r->headers_in.content_length_n;
        return NGX_HTTP_REQUEST_ENTITY_TOO_LARGE;
    }

    return rc;
}


void
ngx_http_rivet_add_body_filter(void)
{
    ngx_http_rivet_next_body_filter = ngx_http_top_request_body_filter;
    ngx_http_top_request_body_filter = ngx_http_rivet_body_filter;
}
