/* Keeps tokens out of the access logs, in every location. */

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
 * Variables point at the request's own bytes, so those are what is masked. A
 * subrequest shares them with a request that is still running, and a redirect's
 * may be the configuration's: they are put back afterwards.
 */
static ngx_str_t *
ngx_http_rivet_mask_borrow(ngx_http_request_t *r, ngx_str_t *text)
{
    ngx_http_rivet_places_t *masked = &ngx_http_rivet_masked;

    if (r->internal && text->len) {
        masked->place[masked->count] = *text;
        masked->saved[masked->count] = ngx_rivet_text_copy(r->pool, text);
        masked->count++;
    }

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

        if (saved->data && !ngx_rivet_text_equal(place, saved)) {
            ngx_memcpy(place->data, saved->data, saved->len);
        }
    }

    return NGX_OK;
}


static void
ngx_http_rivet_mask_whole(ngx_http_request_t *r, ngx_str_t text)
{
    if (text.len) {
        ngx_memset(ngx_http_rivet_mask_borrow(r, &text)->data, '*', text.len);
    }
}


/* In HTTP/1 most of these strings are parts of the request line. */
static size_t
ngx_http_rivet_mask_part(ngx_http_request_t *r, ngx_str_t *text,
                         ngx_flag_t any_path, size_t least)
{
    ngx_str_t *line = &r->request_line;

    if (text != line
        && (uintptr_t) text->data - (uintptr_t) line->data < line->len) {
        return least;
    }

    return ngx_http_rivet_mask_url(ngx_http_rivet_mask_borrow(r, text),
                                   any_path, least);
}


static void
ngx_http_rivet_mask_uris(ngx_http_request_t *r, ngx_flag_t any_path)
{
    size_t  len, raw;
    u_char *p;

    /* what "$request" shows of a request line that nginx could not parse */

    if (r->request_line.data == NULL && r->request_start) {
        p = r->request_start;

        while (p < r->header_in->last && *p != CR && *p != LF) {
            p++;
        }

        r->request_line = (ngx_str_t){ p - r->request_start, r->request_start };
    }

    len = ngx_http_rivet_mask_part(r, &r->request_line, 0, 0);
    raw = ngx_http_rivet_mask_part(r, &r->unparsed_uri, any_path, 0);

    (void) ngx_http_rivet_mask_part(r, &r->uri, 0, raw ? raw : len);
    (void) ngx_http_rivet_mask_part(r, &r->args, 0, 0);

    if (r->headers_in.referer) {
        (void) ngx_http_rivet_mask_part(r, &r->headers_in.referer->value, 0, 0);
    }
}


ngx_int_t
ngx_http_rivet_mask_request(ngx_http_request_t *r)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_ctx_nearest(r);

    /* "return 444" ends a request before anything has read it */

    if (ctx == NULL && ngx_http_rivet_loc_conf(r)->route) {
        ctx = ngx_http_rivet_parse_early(r);
    }

    ngx_http_rivet_mask_uris(r, ctx && ctx->odd_path);

    if (r->headers_in.authorization
        && (ctx || ngx_http_rivet_loc_conf(r)->tokens)) {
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
