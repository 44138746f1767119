#include "http/client/cors.h"

#include "http/reply.h"


/* Browsers leave the scheme's own port out of an origin. */
static void
ngx_http_rivet_cors_drop_port(ngx_str_t *text, ngx_flag_t tls)
{
    const char *port = tls ? ":443" : ":80";
    size_t      len = ngx_strlen(port);

    if (text->len > len
        && ngx_memcmp(text->data + text->len - len, port, len) == 0) {
        text->len -= len;
    }
}


/* Any scheme will do, as apps in a web view have their own. */
static ngx_int_t
ngx_http_rivet_cors_read_origin(ngx_str_t *origin)
{
    u_char   *host = (u_char *) ngx_strstr(origin->data, "://");
    ngx_str_t rest;

    if (host == NULL || host == origin->data || host[3] == '\0'
        || strpbrk((char *) host + 3, "/*?#@, "))
    {
        return NGX_ERROR;
    }

    ngx_strlow(origin->data, origin->data, origin->len);
    ngx_http_rivet_cors_drop_port(
        origin, ngx_rivet_text_after(origin, "https:", &rest));

    return NGX_OK;
}


char *
ngx_http_rivet_cors_origins(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t                 *args = cf->args->elts, *origin;
    ngx_uint_t                 i;
    ngx_http_rivet_loc_conf_t *rlcf = conf;

    if (rlcf->origins) {
        return "is duplicate";
    }

    rlcf->origins = ngx_array_create(cf->pool, 2, sizeof(ngx_str_t));
    if (rlcf->origins == NULL) {
        return NGX_CONF_ERROR;
    }

    if (cf->args->nelts == 2 && ngx_rivet_text_is(&args[1], "any")) {
        return NGX_CONF_OK;
    }

    for (i = 1; i < cf->args->nelts; i++) {
        origin = ngx_array_push(rlcf->origins);
        if (origin == NULL) {
            return NGX_CONF_ERROR;
        }

        *origin = args[i];

        if (ngx_http_rivet_cors_read_origin(origin) != NGX_OK) {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "invalid origin \"%V\", expected "
                               "SCHEME://HOST[:PORT] with no path or wildcard, "
                               "or \"any\" alone",
                               &args[i]);
            return NGX_CONF_ERROR;
        }
    }

    return NGX_CONF_OK;
}


ngx_flag_t
ngx_http_rivet_cors_is_own(ngx_http_request_t *r, const ngx_str_t *origin)
{
    ngx_str_t        theirs, ours;
    ngx_flag_t       tls = ngx_rivet_text_after(origin, "https://", &theirs);
    ngx_table_elt_t *site;

    /* a browser's own word holds even where a proxy has changed "Host" */

    site = ngx_http_rivet_find_header(r, "sec-fetch-site");

    if (site) {
        return ngx_rivet_text_is(&site->value, "same-origin");
    }

    ours = ngx_http_rivet_authority(r);

    if (ours.len == 0
        || !(tls || ngx_rivet_text_after(origin, "http://", &theirs))) {
        return 0;
    }

    /* the other way round is no sign: a load balancer may have ended TLS */

#if (NGX_SSL)
    if (r->connection->ssl && !tls) {
        return 0;
    }
#endif

    ngx_http_rivet_cors_drop_port(&ours, tls);

    return ngx_rivet_text_equal_nocase(&ours, &theirs);
}


ngx_flag_t
ngx_http_rivet_cors_allows(ngx_http_rivet_ctx_t *ctx)
{
    ngx_str_t   *listed;
    ngx_uint_t   i;
    ngx_array_t *origins = ctx->conf->origins;

    if (ctx->origin == NULL
        || (origins ? origins->nelts == 0 : !ctx->conf->tokens->off))
    {
        return 1;
    }

    for (i = 0; origins && i < origins->nelts; i++) {
        listed = origins->elts;

        if (ngx_rivet_text_equal_nocase(&listed[i], &ctx->origin->value)) {
            return 1;
        }
    }

    return ngx_http_rivet_cors_is_own(ctx->request, &ctx->origin->value);
}


ngx_flag_t
ngx_http_rivet_cors_is_preflight(ngx_http_rivet_ctx_t *ctx)
{
    ngx_table_elt_t    *h;
    ngx_http_request_t *r = ctx->request;

    if (ctx->origin == NULL || r != r->main
        || !ngx_http_rivet_find_header(r, "access-control-request-method"))
    {
        return 0;
    }

    if (ctx->address.addressee != NGX_HTTP_RIVET_FOR_NOBODY
        || ctx->address.rest_path || ctx->conf->fallback.len == 0)
    {
        return 1;
    }

    /* all that shows of addressing by headers */

    h = ngx_http_rivet_find_header(r, "access-control-request-headers");

    return h
           && ngx_strlcasestrn(h->value.data, h->value.data + h->value.len,
                               (u_char *) "x-rivet-target", 14 - 1);
}


static ngx_flag_t
ngx_http_rivet_cors_add(ngx_http_request_t *r, const char *name,
                        const char *value)
{
    ngx_str_t text = ngx_rivet_text_of(value);

    return ngx_http_rivet_add_header(r, name, &text) != NULL;
}


static ngx_flag_t
ngx_http_rivet_cors_echo(ngx_http_request_t *r, const char *asked,
                         const char *name)
{
    ngx_table_elt_t *h = ngx_http_rivet_find_header(r, asked);

    return h == NULL || ngx_http_rivet_add_header(r, name, &h->value);
}


ngx_int_t
ngx_http_rivet_cors_preflight(ngx_http_request_t *r)
{
    static const ngx_str_t nothing = ngx_null_string;

    if (ngx_http_rivet_cors_echo(r, "access-control-request-method",
                                 "access-control-allow-methods")
        && ngx_http_rivet_cors_echo(r, "access-control-request-headers",
                                    "access-control-allow-headers")
        && ngx_http_rivet_cors_add(r, "access-control-max-age", "86400")
        && ngx_http_rivet_cors_add(r, "vary",
                                   "access-control-request-method, "
                                   "access-control-request-headers"))
    {
        return ngx_http_rivet_send(r, NGX_HTTP_NO_CONTENT, NULL, &nothing);
    }

    return NGX_HTTP_INTERNAL_SERVER_ERROR;
}


ngx_int_t
ngx_http_rivet_cors_headers(ngx_http_rivet_ctx_t *ctx)
{
    ngx_http_request_t *r = ctx->request;

    /* without an origin too, or a cache would give this answer to a page */

    if (!ngx_http_rivet_cors_add(r, "vary", "origin")) {
        return NGX_ERROR;
    }

    if (ctx->origin == NULL || !ngx_http_rivet_cors_allows(ctx)) {
        return NGX_OK;
    }

    if (ngx_http_rivet_add_header(r, "access-control-allow-origin",
                                  &ctx->origin->value)
        && ngx_http_rivet_cors_add(r, "access-control-allow-credentials",
                                   "true")
        && ngx_http_rivet_cors_add(
            r, "access-control-expose-headers",
            "x-rivet-ray-id, x-rivet-error, retry-after"))
    {
        return NGX_OK;
    }

    return NGX_ERROR;
}
