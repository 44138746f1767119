/* Rivet's headers on every response, and its errors in place of nginx's. */

#include "http/client/cors.h"
#include "http/reply.h"

static ngx_http_output_header_filter_pt ngx_http_rivet_next_header_filter;


/* Is nginx about to send an error page of its own, where we answer for it? */
static ngx_flag_t
ngx_http_rivet_is_error_page(ngx_http_rivet_ctx_t *ctx)
{
    ngx_http_request_t *r = ctx->request;

    if (!ngx_http_rivet_sends_error_page(r)) {
        return 0;
    }

    if (ctx->conf == ngx_http_rivet_loc_conf(r)) {
        return !ctx->answered;
    }

    return r->loc_conf == ctx->conf->fallback_loc_conf
           && ctx->address.addressee != NGX_HTTP_RIVET_FOR_NOBODY;
}


static ngx_int_t
ngx_http_rivet_add_generation(ngx_http_request_t *r, uint64_t n)
{
    ngx_str_t text = { 0, ngx_pnalloc(r->pool, NGX_INT64_LEN) };

    if (text.data == NULL) {
        return NGX_ERROR;
    }

    text.len = ngx_sprintf(text.data, "%uL", n) - text.data;

    return ngx_http_rivet_add_header(r, "x-rivet-actor-generation", &text)
               ? NGX_OK
               : NGX_ERROR;
}


/* A worker's own copies would be doubled, or stale when cached. */
static void
ngx_http_rivet_drop_copies(ngx_http_rivet_ctx_t *ctx)
{
    ngx_table_elt_t         *h;
    ngx_http_rivet_headers_t at =
        ngx_http_rivet_headers(&ctx->request->headers_out.headers);

    while ((h = ngx_http_rivet_next_header(&at))) {

        if (h->hash
            && (ngx_rivet_text_is_nocase(&h->key, "x-rivet-ray-id")
                || ngx_rivet_text_is_nocase(&h->key, "x-rivet-actor")
                || ngx_rivet_text_is_nocase(&h->key, "x-rivet-actor-generation")
                || ngx_rivet_text_is_nocase(&h->key,
                                            "access-control-allow-origin")
                || ngx_rivet_text_is_nocase(
                    &h->key, "access-control-allow-credentials")))
        {
            h->hash = 0;
        }
    }
}


static ngx_int_t
ngx_http_rivet_add_headers(ngx_http_rivet_ctx_t *ctx)
{
    ngx_str_t           ray = { NGX_HTTP_RIVET_RAY_LEN, ctx->ray };
    ngx_http_request_t *r = ctx->request;

    ngx_http_rivet_drop_copies(ctx);

    if (ngx_http_rivet_add_header(r, "x-rivet-ray-id", &ray) == NULL) {
        return NGX_ERROR;
    }

    if (ctx->answered
        && (!ngx_http_rivet_add_header(r, "x-rivet-actor", &ctx->address.id)
            || ngx_http_rivet_add_generation(r, ctx->generation) != NGX_OK))
    {
        return NGX_ERROR;
    }

    return ngx_http_rivet_cors_headers(ctx);
}


static ngx_int_t
ngx_http_rivet_header_filter(ngx_http_request_t *r)
{
    ngx_int_t             rc;
    ngx_http_rivet_ctx_t *ctx;

    ctx = r == r->main ? ngx_http_rivet_ctx(r) : NULL;

    /* "return" and "client_max_body_size" answer before the preaccess phase */

    if (r == r->main && (ctx == NULL || !ctx->final)) {
        ctx =
            ngx_http_rivet_loc_conf(r)->route ? ngx_http_rivet_parse(r) : NULL;
    }

    if (ctx == NULL) {
        return ngx_http_rivet_next_header_filter(r);
    }

    if (ngx_http_rivet_is_error_page(ctx)) {
        ctx->ran_before |= ctx->fell_back && r->upstream;
        ctx->fell_back = 0;

        /* this comes back here */
        rc = ngx_http_rivet_body_is_too_large(r)
                 ? ngx_http_rivet_fail(ctx, r->err_status,
                                       "guard.invalid_request",
                                       "The body is at most 65536 bytes.")
                 : ngx_http_rivet_fail_with_status(ctx, r->err_status);

        return ngx_http_rivet_omit_error_page(r, rc);
    }

    /* a fallback's response is its own */

    if (!ctx->fell_back && ngx_http_rivet_add_headers(ctx) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_http_rivet_next_header_filter(r);
}


void
ngx_http_rivet_add_response_filter(void)
{
    ngx_http_rivet_next_header_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = ngx_http_rivet_header_filter;
}
