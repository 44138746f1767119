/* Who gets in. */

#include "http/client/cors.h"


static ngx_int_t
ngx_http_rivet_check_token(ngx_http_rivet_ctx_t *ctx)
{
    static const ngx_str_t scope = ngx_string("gateway");

    return ngx_http_rivet_tokens_check(ctx->conf->tokens, &ctx->token, &scope);
}


static ngx_int_t
ngx_http_rivet_fail_origin(ngx_http_rivet_ctx_t *ctx)
{
    return ngx_http_rivet_fail(ctx, NGX_HTTP_FORBIDDEN,
                               "auth.insufficient_permissions",
                               "This origin is not in \"rivet_origins\".");
}


/* The name and key of these calls are in the body. */
static ngx_flag_t
ngx_http_rivet_needs_body(ngx_http_rivet_ctx_t *ctx)
{
    ngx_http_rivet_address_t *address = &ctx->address;

    return address->addressee == NGX_HTTP_RIVET_FOR_REST
           && ngx_http_rivet_address_creates(address) && address->id.len == 0
           && ngx_http_rivet_check_token(ctx) == NGX_OK;
}


ngx_int_t
ngx_http_rivet_preaccess(ngx_http_rivet_ctx_t *ctx)
{
    ngx_flag_t          preflight;
    ngx_http_request_t *r = ctx->request;

    preflight =
        r->method == NGX_HTTP_OPTIONS && ngx_http_rivet_cors_is_preflight(ctx);

    if (preflight || ctx->address.operation == NGX_HTTP_RIVET_OP_METADATA) {

        if (!ngx_http_rivet_cors_allows(ctx)) {
            return ngx_http_rivet_fail_origin(ctx);
        }

        return preflight ? ngx_http_rivet_cors_preflight(r)
                         : ngx_http_rivet_rest_metadata(r);
    }

    return ngx_http_rivet_needs_body(ctx) ? ngx_http_rivet_read_rest_body(ctx)
                                          : NGX_DECLINED;
}


static ngx_int_t
ngx_http_rivet_no_route(ngx_http_rivet_ctx_t *ctx)
{
    if (ctx->conf->fallback.len) {
        return ngx_http_rivet_fall_back(ctx);
    }

    /* an "error_page" has led here, for want of a location of its own */

    if (ctx->request->err_status >= NGX_HTTP_BAD_REQUEST) {
        return ngx_http_rivet_fail_with_status(ctx, ctx->request->err_status);
    }

    return ngx_http_rivet_fail(ctx, NGX_HTTP_NOT_FOUND, "guard.no_route",
                               "The request names no actor.");
}


/* NGX_DECLINED if nothing is wrong. */
static ngx_int_t
ngx_http_rivet_check_request(ngx_http_rivet_ctx_t *ctx)
{
    ngx_int_t                 rc;
    ngx_http_rivet_address_t *address = &ctx->address;

    if (ctx->origin && !ngx_http_rivet_cors_allows(ctx)) {
        return ngx_http_rivet_fail_origin(ctx);
    }

    rc = ngx_http_rivet_check_token(ctx);

    if (rc == NGX_HTTP_UNAUTHORIZED) {
        return ngx_http_rivet_fail(ctx, rc, "auth.invalid_token",
                                   "The token is missing or wrong.");
    }

    if (rc != NGX_OK) {
        return ngx_http_rivet_fail(ctx, rc, "auth.insufficient_permissions",
                                   "The token is limited to scopes other "
                                   "than \"gateway\".");
    }

    if (address->fault.error) {
        return ngx_http_rivet_fail(ctx, NGX_HTTP_BAD_REQUEST,
                                   address->fault.error,
                                   address->fault.message);
    }

    return NGX_DECLINED;
}


static ngx_flag_t
ngx_http_rivet_pool_is_allowed(ngx_http_rivet_ctx_t *ctx)
{
    ngx_str_t   *names, *pool = &ctx->address.spec.pool;
    ngx_uint_t   i;
    ngx_array_t *pools = ctx->conf->pools;

    if (pools == NULL) {
        return !ctx->conf->tokens->off
               || ngx_rivet_text_is(pool, NGX_RIVET_DEFAULT_POOL);
    }

    for (names = pools->elts, i = 0; i < pools->nelts; i++) {
        if (ngx_rivet_text_equal(&names[i], pool)) {
            return 1;
        }
    }

    return pools->nelts == 0;
}


/* For "rivet_route actor=". An empty value is for a fallback, if any. */
static ngx_int_t
ngx_http_rivet_fix_actor(ngx_http_rivet_ctx_t *ctx)
{
    ngx_http_rivet_address_t *address = &ctx->address;
    ngx_str_t                 seen = address->id;

    address->id.len = 0;

    if (ngx_http_rivet_evaluate_actor(ctx) != NGX_OK) {
        return NGX_ERROR;
    }

    /* access was checked for the one, and the configuration means the other */

    if (seen.len && !ngx_rivet_text_equal(&seen, &address->id)) {
        ngx_log_error(NGX_LOG_ERR, ctx->request->connection->log, 0,
                      "\"rivet_route actor=\" changed from \"%V\" to \"%V\" "
                      "after $rivet_actor was read",
                      &seen, &address->id);
        return NGX_ERROR;
    }

    if (address->id.len || address->fault.error) {
        return NGX_OK;
    }

    if (ctx->conf->fallback.len) {
        address->addressee = NGX_HTTP_RIVET_FOR_NOBODY;
    }

    ngx_http_rivet_address_set_id(address, &address->id);

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_authorize(ngx_http_rivet_ctx_t *ctx)
{
    ngx_int_t rc;

    if (ctx->authorized) {
        return NGX_DECLINED;
    }

    if (ctx->conf->actor && ngx_http_rivet_fix_actor(ctx) != NGX_OK) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (ctx->address.addressee == NGX_HTTP_RIVET_FOR_NOBODY) {
        return ngx_http_rivet_no_route(ctx);
    }

    rc = ngx_http_rivet_check_request(ctx);

    if (rc == NGX_DECLINED) {
        ctx->authorized = 1;
        ctx->may_create = ctx->conf->create
                          && ngx_http_rivet_address_creates(&ctx->address)
                          && ngx_http_rivet_pool_is_allowed(ctx);
    }

    return rc;
}
