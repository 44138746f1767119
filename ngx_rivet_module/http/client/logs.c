/* Keeps tokens out of the access logs. */

#include "core/percent.h"
#include "http/cache/module.h"
#include "http/client/client.h"
#include "http/mask.h"


#define NGX_HTTP_RIVET_PLACES 12


/* The strings of a request that a log format can show, and a token be in. */
typedef struct {
    ngx_uint_t count;
    ngx_str_t  place[NGX_HTTP_RIVET_PLACES];
    ngx_str_t  saved[NGX_HTTP_RIVET_PLACES];
} ngx_http_rivet_places_t;


/* Nothing else runs between the first log handler and the last. */
static ngx_http_rivet_places_t ngx_http_rivet_masked;


/*
 * Variables point at the request's own bytes, so those are what is masked. They
 * may be the configuration's, or shared with a request that is still running,
 * so they are put back afterwards. One that cannot be saved is left empty.
 */
static ngx_str_t *
ngx_http_rivet_mask_borrow(ngx_http_request_t *r, ngx_str_t *text)
{
    ngx_str_t                saved;
    ngx_http_rivet_places_t *masked = &ngx_http_rivet_masked;

    if (text->len == 0) {
        return text;
    }

    saved = ngx_rivet_text_copy(r->pool, text);

    if (saved.data == NULL) {
        text->len = 0;
        return text;
    }

    masked->place[masked->count] = *text;
    masked->saved[masked->count++] = saved;

    return text;
}


ngx_int_t
ngx_http_rivet_mask_restore(ngx_http_request_t *r)
{
    ngx_str_t               *place, *saved;
    ngx_http_rivet_places_t *masked = &ngx_http_rivet_masked;

    while (masked->count) {
        masked->count--;

        place = &masked->place[masked->count];
        saved = &masked->saved[masked->count];

        /* a string that needed no masking may be read-only */

        if (!ngx_rivet_text_equal(place, saved)) {
            ngx_memcpy(place->data, saved->data, saved->len);
        }
    }

    return NGX_OK;
}


static void
ngx_http_rivet_mask_whole(ngx_http_request_t *r, ngx_str_t text)
{
    if (ngx_http_rivet_mask_borrow(r, &text)->len) {
        ngx_memset(text.data, '*', text.len);
    }
}


static ngx_flag_t
ngx_http_rivet_mask_is_known(void *data, ngx_str_t value)
{
    static const ngx_str_t no_scope = ngx_string("");

    ngx_uint_t                i;
    ngx_http_request_t       *r = data;
    ngx_array_t              *all = &ngx_http_rivet_main_conf(r)->route_tokens;
    ngx_http_rivet_tokens_t **tokens = all->elts;

    if (ngx_rivet_percent_decode(r->pool, &value, 0) != NGX_OK) {
        return 1;
    }

    for (i = 0; i < all->nelts; i++) {
        if (!tokens[i]->off
            && ngx_http_rivet_tokens_check(tokens[i], &value, &no_scope)
                   != NGX_HTTP_UNAUTHORIZED)
        {
            return 1;
        }
    }

    return 0;
}


static ngx_flag_t
ngx_http_rivet_is_part_of(ngx_str_t *whole, ngx_str_t *text)
{
    return (uintptr_t) text->data - (uintptr_t) whole->data < whole->len;
}


/* Most strings are parts of the request line, or in HTTP/2 of the raw URI. */
static ngx_flag_t
ngx_http_rivet_is_in_raw(ngx_http_request_t *r, ngx_str_t *text)
{
    return ngx_http_rivet_is_part_of(&r->request_line, text)
           || ngx_http_rivet_is_part_of(&r->unparsed_uri, text);
}


static void
ngx_http_rivet_mask_request_uris(ngx_http_request_t   *r,
                                 ngx_http_rivet_ctx_t *ctx)
{
    size_t                len, raw = 0;
    u_char               *p;
    ngx_http_rivet_mask_t mask = { .data = r };

    /* an application gets these values, so its log must show what is odd */

    if (ctx == NULL || ctx->address.addressee == NGX_HTTP_RIVET_FOR_NOBODY) {
        mask.is_token = ngx_http_rivet_mask_is_known;
    }

    /* what "$request" shows of a request line that nginx could not parse */

    if (r->request_line.data == NULL && r->request_start) {
        p = r->request_start;

        while (p < r->header_in->last && *p != CR && *p != LF) {
            p++;
        }

        r->request_line = (ngx_str_t){ p - r->request_start, r->request_start };
    }

    len = ngx_http_rivet_mask_uri(
        &mask, ngx_http_rivet_mask_borrow(r, &r->request_line));

    if (r->headers_in.referer) {
        (void) ngx_http_rivet_mask_uri(
            &mask,
            ngx_http_rivet_mask_borrow(r, &r->headers_in.referer->value));
    }

    if (!ngx_http_rivet_is_part_of(&r->request_line, &r->unparsed_uri)) {
        mask.any_path = ctx && ctx->odd_path;
        raw = ngx_http_rivet_mask_uri(
            &mask, ngx_http_rivet_mask_borrow(r, &r->unparsed_uri));
    }

    if (!ngx_http_rivet_is_in_raw(r, &r->args)) {
        ngx_http_rivet_mask_query(&mask,
                                  *ngx_http_rivet_mask_borrow(r, &r->args));
    }

    if (!ngx_http_rivet_is_in_raw(r, &r->uri)) {
        mask.any_path = 0;
        mask.least = raw ? raw : len;
        mask.is_token = mask.least ? NULL : mask.is_token;

        (void) ngx_http_rivet_mask_uri(&mask,
                                       ngx_http_rivet_mask_borrow(r, &r->uri));
    }
}


ngx_flag_t
ngx_http_rivet_takes_tokens(void **loc_conf)
{
    ngx_http_rivet_loc_conf_t       *rlcf;
    ngx_http_rivet_purge_loc_conf_t *plcf;

    rlcf = loc_conf[ngx_http_rivet_module.ctx_index];
    plcf = loc_conf[ngx_http_rivet_purge_module.ctx_index];

    return rlcf->tokens || (plcf->requests && plcf->requests->tokens);
}


ngx_int_t
ngx_http_rivet_mask_request(ngx_http_request_t *r)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_ctx_nearest(r);

    /* "return 444" ends a request before anything has read it */

    if (ctx == NULL && ngx_http_rivet_loc_conf(r)->route) {
        ctx = ngx_http_rivet_parse_early(r);
    }

    if (ngx_http_rivet_routes_actors(ngx_http_rivet_main_conf(r))) {
        ngx_http_rivet_mask_request_uris(r, ctx);
    }

    if (r->headers_in.authorization
        && (ctx || ngx_http_rivet_takes_tokens(r->loc_conf)))
    {
        ngx_http_rivet_mask_whole(r, ngx_http_rivet_bearer(r));
    }

    if (ctx == NULL) {
        return NGX_OK;
    }

    ngx_http_rivet_mask_whole(r, ctx->token);

    if (ctx->token_header) {
        ngx_http_rivet_mask_whole(r, ctx->token_header->value);
    }

    if (ctx->protocol_header) {
        ngx_http_rivet_mask_line(
            ngx_http_rivet_mask_borrow(r, &ctx->protocol_header->value));
    }

    return NGX_OK;
}
