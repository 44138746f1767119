/* Where the masking gets between nginx and its logs, in every location. */

#include "http/client/request.h"
#include "http/client/mask.h"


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
ngx_http_rivet_redact_borrow(ngx_http_request_t *r, ngx_str_t *text)
{
    ngx_http_rivet_places_t *masked = &ngx_http_rivet_masked;

    if (r->internal && text->len) {
        masked->place[masked->count] = *text;
        masked->saved[masked->count] = ngx_rivet_text_copy(r->pool, text);
        masked->count++;
    }

    return text;
}


static ngx_int_t
ngx_http_rivet_redact_restore(ngx_http_request_t *r)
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
ngx_http_rivet_redact_whole(ngx_http_request_t *r, ngx_str_t text)
{
    if (text.len) {
        ngx_memset(ngx_http_rivet_redact_borrow(r, &text)->data, '*', text.len);
    }
}


/* In HTTP/1 most of these strings are parts of the request line. */
static size_t
ngx_http_rivet_redact_part(ngx_http_request_t *r, ngx_str_t *text,
                           ngx_flag_t any_path, size_t least)
{
    ngx_str_t *line = &r->request_line;

    if (text != line
        && (uintptr_t) text->data - (uintptr_t) line->data < line->len) {
        return least;
    }

    return ngx_http_rivet_redact_url(ngx_http_rivet_redact_borrow(r, text),
                                     any_path, least);
}


static void
ngx_http_rivet_redact_uris(ngx_http_request_t *r, ngx_flag_t any_path)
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

    len = ngx_http_rivet_redact_part(r, &r->request_line, 0, 0);
    raw = ngx_http_rivet_redact_part(r, &r->unparsed_uri, any_path, 0);

    (void) ngx_http_rivet_redact_part(r, &r->uri, 0, raw ? raw : len);
    (void) ngx_http_rivet_redact_part(r, &r->args, 0, 0);

    if (r->headers_in.referer) {
        (void) ngx_http_rivet_redact_part(r, &r->headers_in.referer->value, 0,
                                          0);
    }
}


static ngx_int_t
ngx_http_rivet_redact_request(ngx_http_request_t *r)
{
    ngx_http_rivet_visit_t *visit = ngx_http_rivet_visit_nearest(r);

    /* "return 444" ends a request before anything has read it */

    if (visit == NULL && ngx_http_rivet_route_conf(r)->route) {
        visit = ngx_http_rivet_visit_open(r);
    }

    ngx_http_rivet_redact_uris(r, visit && visit->odd_path);

    if (r->headers_in.authorization
        && (visit || ngx_http_rivet_door_conf(r)->tokens))
    {
        ngx_http_rivet_redact_whole(r, ngx_http_rivet_bearer(r));
    }

    if (visit == NULL) {
        return NGX_OK;
    }

    ngx_http_rivet_redact_whole(r, visit->ctx.token);

    if (visit->token_header) {
        ngx_http_rivet_redact_whole(r, visit->token_header->value);
    }

    if (visit->protocol_header) {
        ngx_http_rivet_redact_line(
            ngx_http_rivet_redact_borrow(r, &visit->protocol_header->value));
    }

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_redact_access_logs(ngx_conf_t *cf)
{
    ngx_array_t               *phase;
    ngx_http_handler_pt       *h;
    ngx_http_core_main_conf_t *cmcf;

    cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);
    phase = &cmcf->phases[NGX_HTTP_LOG_PHASE].handlers;

    if (ngx_array_push_n(phase, 2) == NULL) {
        return NGX_ERROR;
    }

    h = phase->elts;
    ngx_memmove(&h[1], &h[0], (phase->nelts - 2) * sizeof(ngx_http_handler_pt));

    h[0] = ngx_http_rivet_redact_request;
    h[phase->nelts - 1] = ngx_http_rivet_redact_restore;

    return NGX_OK;
}


static void
ngx_http_rivet_redact_writer(ngx_log_t *log, ngx_uint_t level, u_char *buf,
                             size_t len)
{
    ngx_str_t line = { len, buf };

    ngx_http_rivet_redact_line(&line);
}


/*
 * nginx formats a line once and hands the same buffer to each log of a chain,
 * so one at the head can edit it for the rest. Unlike a request's log handler,
 * it sees the message too, and requests that fail before any module runs.
 */
ngx_int_t
ngx_http_rivet_redact_error_log(ngx_pool_t *pool, ngx_log_t *log)
{
    ngx_log_t *real;

    if (log->writer == ngx_http_rivet_redact_writer) {
        return NGX_OK;
    }

    real = ngx_palloc(pool, sizeof(ngx_log_t));
    if (real == NULL) {
        return NGX_ERROR;
    }

    *real = *log;

    log->writer = ngx_http_rivet_redact_writer;
    log->next = real;

    return NGX_OK;
}
