/* Reading a request into its context. */

#include "core/digest.h"
#include "http/client/client.h"
#include "http/headers.h"
#include "http/mask.h"


static u_char ngx_http_rivet_ray[NGX_HTTP_RIVET_RAY_LEN];


ngx_int_t
ngx_http_rivet_parse_init_process(ngx_cycle_t *cycle)
{
    return ngx_rivet_random_hex(ngx_http_rivet_ray, NGX_HTTP_RIVET_RAY_LEN);
}


/* Each process counts on from a random number. */
static void
ngx_http_rivet_parse_new_ray(u_char *ray)
{
    u_char *p = ngx_http_rivet_ray + NGX_HTTP_RIVET_RAY_LEN - 1;

    ngx_memcpy(ray, ngx_http_rivet_ray, NGX_HTTP_RIVET_RAY_LEN);

    while (*p == 'f' && p > ngx_http_rivet_ray) {
        *p-- = '0';
    }

    *p = *p == '9' ? 'a' : *p == 'f' ? '0' : *p + 1;
}


ngx_http_rivet_ctx_t *
ngx_http_rivet_ctx_nearest(ngx_http_request_t *r)
{
    ngx_http_rivet_ctx_t *ctx = NULL;

    for (/* void */; r && ctx == NULL; r = r->parent) {
        ctx = ngx_http_rivet_ctx(r);
    }

    return ctx;
}


static void
ngx_http_rivet_parse_actor(ngx_http_rivet_address_input_t *in, ngx_str_t *actor)
{
    /* two that differ make one that is invalid */

    if (in->actor.len && !ngx_rivet_text_equal(&in->actor, actor)) {
        ngx_str_set(&in->actor, ",");
        return;
    }

    in->actor = *actor;
}


static void
ngx_http_rivet_parse_protocols(ngx_http_rivet_ctx_t *ctx, ngx_table_elt_t *h,
                               ngx_http_rivet_address_input_t *in)
{
    ngx_str_t list = h->value, item;

    while (list.data) {
        item = ngx_rivet_text_cut(&list, ',');
        ngx_rivet_text_trim(&item);

        if (ngx_rivet_text_is(&item, "rivet")) {
            ctx->offers_rivet = 1;

        } else if (ngx_rivet_text_is(&item, "rivet_target.actor")) {
            in->targeted = 1;

        } else if (ngx_rivet_text_after(&item, "rivet_actor.", &item)) {
            ngx_http_rivet_parse_actor(in, &item);

        } else if (ngx_rivet_text_after(&item, "rivet_token.", &item)
                   && ctx->protocol_header == NULL)
        {
            ctx->protocol_header = h;
            ctx->token = item;
        }
    }
}


static void
ngx_http_rivet_parse_header(ngx_http_rivet_ctx_t *ctx, ngx_table_elt_t *h,
                            ngx_http_rivet_address_input_t *in)
{
    if (ngx_rivet_text_is_nocase(&h->key, "origin")) {
        ctx->origin = ctx->origin ? ctx->origin : h;

    } else if (ngx_rivet_text_is_nocase(&h->key, "x-rivet-token")) {
        ctx->token_header = ctx->token_header ? ctx->token_header : h;

    } else if (ngx_rivet_text_is_nocase(&h->key, "x-rivet-actor")) {
        ngx_http_rivet_parse_actor(in, &h->value);

    } else if (ngx_rivet_text_is_nocase(&h->key, "x-rivet-target")) {
        in->targeted |= ngx_rivet_text_is(&h->value, "actor");

    } else if (ngx_rivet_text_is_nocase(&h->key, "sec-websocket-protocol")) {
        ngx_http_rivet_parse_protocols(ctx, h, in);
    }
}


static void
ngx_http_rivet_parse_headers(ngx_http_rivet_ctx_t           *ctx,
                             ngx_http_rivet_address_input_t *in)
{
    ngx_table_elt_t         *h;
    ngx_http_request_t      *r = ctx->request;
    ngx_http_rivet_headers_t at =
        ngx_http_rivet_headers(&r->headers_in.headers);

    while ((h = ngx_http_rivet_next_header(&at))) {
        ngx_http_rivet_parse_header(ctx, h, in);
    }

    ctx->websocket = ngx_http_rivet_asks_for_websocket(r) && r == r->main
                     && r->method == NGX_HTTP_GET
                     && r->http_version == NGX_HTTP_VERSION_11;
}


/* The first that is present. A subprotocol's is in the context already. */
static void
ngx_http_rivet_parse_token(ngx_http_rivet_ctx_t *ctx)
{
    ngx_str_t *token = &ctx->token;

    if (ctx->address.token.len) {
        *token = ctx->address.token;

    } else if (ctx->token_header && ctx->token_header->value.len) {
        *token = ctx->token_header->value;

    } else if (token->len == 0) {
        *token = ngx_http_rivet_bearer(ctx->request);
    }
}


/* The logs' masking knows a token by the "/gateway/" before it. */
static ngx_int_t
ngx_http_rivet_parse_odd_path(ngx_http_rivet_ctx_t *ctx)
{
    ngx_str_t           line;
    ngx_http_request_t *r = ctx->request;

    if (!ctx->address.token_in_path || r != r->main
        || (r->valid_unparsed_uri && !r->quoted_uri))
    {
        return NGX_OK;
    }

    line = ngx_rivet_text_copy(r->pool, &r->request_line);
    if (line.data == NULL) {
        return NGX_ERROR;
    }

    (void) ngx_http_rivet_mask_url(&line, 1, 0);

    r->request_line = line;
    ctx->odd_path = 1;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_parse_address(ngx_http_rivet_ctx_t *ctx)
{
    ngx_int_t                      rc;
    ngx_http_request_t            *r = ctx->request;
    ngx_http_rivet_address_input_t in = { .uri = r->unparsed_uri,
                                          .seen = r->uri,
                                          .prefix = ctx->conf->prefix,
                                          .method = r->method };

    ngx_http_rivet_parse_headers(ctx, &in);

    if (!r->valid_unparsed_uri
        && ngx_http_rivet_address_spell(r->pool, &r->unparsed_uri, &r->uri,
                                        &r->args, &in.uri)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    rc = ngx_http_rivet_loc_conf(r)->actor
             ? ngx_http_rivet_address_plain(&ctx->address, &in.uri)
             : ngx_http_rivet_address_parse(&ctx->address, &in);

    ngx_http_rivet_parse_token(ctx);

    return rc == NGX_OK ? ngx_http_rivet_parse_odd_path(ctx) : rc;
}


ngx_http_rivet_ctx_t *
ngx_http_rivet_parse_early(ngx_http_request_t *r)
{
    ngx_http_rivet_ctx_t *before = ngx_http_rivet_ctx_nearest(r), *ctx;

    ctx = ngx_http_rivet_lasting_ctx_create(r, &ngx_http_rivet_module,
                                            sizeof(ngx_http_rivet_ctx_t));
    if (ctx == NULL) {
        return NULL;
    }

    ctx->conf = ngx_http_rivet_loc_conf(r);
    ctx->uri = r->uri.data;
    ctx->address.pool = r->pool;

    ngx_http_rivet_parse_new_ray(ctx->ray);

    if (ngx_http_rivet_parse_address(ctx) != NGX_OK) {
        /* it is left as one that is for nobody, and is not final */
        ctx->address.addressee = NGX_HTTP_RIVET_FOR_NOBODY;
        return NULL;
    }

    if (before) {
        ngx_memcpy(ctx->ray, before->ray, NGX_HTTP_RIVET_RAY_LEN);

        ctx->ran_before = before->ran_before || before->may_have_run
                          || (before->fell_back && r->upstream);
        ctx->odd_path |= before->odd_path;

        if (ctx->token.len == 0) {
            ctx->token = before->token;
        }
    }

    return ctx;
}


/* A slice or a background update begins in its parent's content phase. */
static ngx_http_rivet_ctx_t *
ngx_http_rivet_parse_clone(ngx_http_request_t *r, ngx_http_rivet_ctx_t *parent)
{
    ngx_http_rivet_ctx_t *ctx;

    ctx = ngx_palloc(r->pool, sizeof(ngx_http_rivet_ctx_t));

    if (ctx) {
        *ctx = *parent;
        ctx->request = r;
        ctx->cloned = 1;

        ngx_http_set_ctx(r, ctx, ngx_http_rivet_module);
    }

    return ctx;
}


ngx_http_rivet_ctx_t *
ngx_http_rivet_parse(ngx_http_request_t *r)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_ctx_nearest(r);

    if (ctx && ctx->final && ctx->uri == r->uri.data
        && ctx->conf == ngx_http_rivet_loc_conf(r))
    {
        return ctx->request == r ? ctx : ngx_http_rivet_parse_clone(r, ctx);
    }

    ctx = ngx_http_rivet_parse_early(r);

    if (ctx) {
        ctx->final = 1;
    }

    return ctx;
}


ngx_int_t
ngx_http_rivet_evaluate_actor(ngx_http_rivet_ctx_t *ctx)
{
    ngx_str_t                 id;
    ngx_http_request_t       *r = ctx->request;
    ngx_http_complex_value_t *actor = ngx_http_rivet_loc_conf(r)->actor;

    if (actor == NULL || ctx->address.id.len
        || ctx->conf != ngx_http_rivet_loc_conf(r))
    {
        return NGX_OK;
    }

    if (ngx_http_complex_value(r, actor, &id) != NGX_OK) {
        return NGX_ERROR;
    }

    /* an empty one may yet be set, by "auth_request_set" */

    if (id.len) {
        ngx_http_rivet_address_set_id(&ctx->address, &id);
    }

    return NGX_OK;
}
