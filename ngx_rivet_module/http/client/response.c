/* What the client gets: Rivet's errors, and its headers on every response. */

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_sha1.h>

#include "http/client/cors.h"
#include "http/client/request.h"
#include "http/reply.h"


#define NGX_HTTP_RIVET_SHA1_LEN 20

/* From RFC 6455. */
#define NGX_HTTP_RIVET_WS_GUID     "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
#define NGX_HTTP_RIVET_WS_CLOSE    0x88
#define NGX_HTTP_RIVET_WS_POLICY   1008
#define NGX_HTTP_RIVET_WS_INTERNAL 1011
#define NGX_HTTP_RIVET_WS_FRAME    127 /* the longest control frame */


typedef struct {
    ngx_uint_t  status;
    const char *error;
    const char *message;
} ngx_http_rivet_error_t;


static const ngx_http_rivet_error_t ngx_http_rivet_errors[] = {
    { 401, "auth.invalid_token", "The credentials are missing or wrong." },
    { 403, "auth.insufficient_permissions", "Access is denied." },
    { 404, "guard.no_route", "Nothing is here." },
    { 413, "guard.invalid_request",
      "The body is larger than \"client_max_body_size\"." },
    { 429, "guard.rate_limit", "There are too many requests." },
    { 502, "guard.upstream_error",
      "The worker gave no answer. The request may have run." },
    { 503, "guard.service_unavailable",
      "The gateway is turning requests away." },
    { 504, "guard.request_timeout",
      "The worker did not answer in time. The request may have run." },
    { 0, NULL, NULL }
};

static ngx_http_output_header_filter_pt ngx_http_rivet_next_header_filter;


static ngx_int_t
ngx_http_rivet_socket_accept(ngx_http_rivet_visit_t *visit, ngx_str_t *key)
{
    static const ngx_str_t websocket = ngx_string("websocket");
    static const ngx_str_t rivet = ngx_string("rivet");

    u_char              hash[NGX_HTTP_RIVET_SHA1_LEN];
    ngx_str_t           bytes = { sizeof(hash), hash }, accept;
    ngx_sha1_t          sha1;
    ngx_http_request_t *r = visit->request;

    ngx_sha1_init(&sha1);
    ngx_sha1_update(&sha1, key->data, key->len);
    ngx_sha1_update(&sha1, NGX_HTTP_RIVET_WS_GUID,
                    sizeof(NGX_HTTP_RIVET_WS_GUID) - 1);
    ngx_sha1_final(hash, &sha1);

    accept.data = ngx_pnalloc(r->pool, ngx_base64_encoded_length(bytes.len));
    if (accept.data == NULL) {
        return NGX_ERROR;
    }

    ngx_encode_base64(&accept, &bytes);

    if (ngx_http_rivet_add_header(r, "upgrade", &websocket) == NULL
        || ngx_http_rivet_add_header(r, "sec-websocket-accept", &accept) == NULL
        || (visit->offers_rivet
            && !ngx_http_rivet_add_header(r, "sec-websocket-protocol", &rivet)))
    {
        return NGX_ERROR;
    }

    r->headers_out.status = NGX_HTTP_SWITCHING_PROTOCOLS;
    ngx_str_set(&r->headers_out.status_line, "101 Switching Protocols");

    r->headers_out.content_type.len = 0;
    ngx_http_clear_content_length(r);

    /* a reset, on the client's own closing frame, could overtake ours */

    r->keepalive = 0;
    r->lingering_close = 1;

    return ngx_http_send_header(r);
}


/* A browser cannot read the status of a failed handshake, but reads this. */
static ngx_int_t
ngx_http_rivet_socket_close(ngx_http_rivet_visit_t *visit, ngx_str_t *key,
                            ngx_uint_t status, const char *error)
{
    ngx_buf_t          *b;
    ngx_int_t           rc;
    ngx_uint_t          code;
    ngx_chain_t         out = { NULL, NULL };
    ngx_http_request_t *r = visit->request;

    b = ngx_create_temp_buf(r->pool, NGX_HTTP_RIVET_WS_FRAME);
    if (b == NULL) {
        return NGX_ERROR;
    }

    rc = ngx_http_rivet_socket_accept(visit, key);

    if (rc == NGX_ERROR || rc > NGX_OK) {
        return rc;
    }

    /* for the access log, where a 101 would hide the refusal */
    r->err_status = status;

    code = status == NGX_HTTP_UNAUTHORIZED ? NGX_HTTP_RIVET_WS_POLICY
                                           : NGX_HTTP_RIVET_WS_INTERNAL;

    b->last = ngx_slprintf(b->pos + 4, b->end, "%s#%*s", error,
                           (size_t) NGX_HTTP_RIVET_RAY_LEN, visit->ctx.ray);

    b->pos[0] = NGX_HTTP_RIVET_WS_CLOSE;
    b->pos[1] = (u_char) (b->last - b->pos - 2);
    b->pos[2] = (u_char) (code >> 8);
    b->pos[3] = (u_char) code;

    b->last_buf = 1;
    out.buf = b;

    return ngx_http_output_filter(r, &out);
}


ngx_int_t
ngx_http_rivet_refuse(ngx_http_rivet_visit_t *visit, ngx_uint_t status,
                      const char *error, const char *message)
{
    static const ngx_str_t one = ngx_string("1");

    ngx_table_elt_t    *key;
    ngx_http_request_t *r = visit->request;

    /* clients send a request again on a 503 */

    if (status == NGX_HTTP_SERVICE_UNAVAILABLE
        && (visit->ctx.may_have_run || visit->ran_before))
    {
        return ngx_http_rivet_refuse_as(visit, NGX_HTTP_BAD_GATEWAY);
    }

    ngx_log_error(NGX_LOG_INFO, r->connection->log, 0,
                  "request is refused with \"%s\"", error);

    r->err_status = 0;
    r->headers_out.status_line.len = 0;
    visit->ctx.answered = 0;

    if (status == NGX_HTTP_SERVICE_UNAVAILABLE
        && ngx_http_rivet_add_header(r, "retry-after", &one) == NULL)
    {
        return NGX_ERROR;
    }

    key = visit->ctx.websocket
              ? ngx_http_rivet_find_header(r, "sec-websocket-key")
              : NULL;

    if (key) {
        return ngx_http_rivet_socket_close(visit, &key->value, status, error);
    }

    return ngx_http_rivet_send_error(r, status, error, message,
                                     &visit->address.fault.detail);
}


ngx_int_t
ngx_http_rivet_refuse_as(ngx_http_rivet_visit_t *visit, ngx_uint_t status)
{
    const ngx_http_rivet_error_t *e;

    if ((status == NGX_HTTP_BAD_GATEWAY || status == NGX_HTTP_GATEWAY_TIME_OUT)
        && visit->admitted && !visit->ctx.may_have_run && !visit->ran_before)
    {
        return ngx_http_rivet_refuse(visit, NGX_HTTP_SERVICE_UNAVAILABLE,
                                     "guard.service_unavailable",
                                     "The worker cannot be reached.");
    }

    if (visit->body_size > (off_t) NGX_HTTP_RIVET_BODY_MAX) {
        return ngx_http_rivet_refuse(visit, status, "guard.invalid_request",
                                     "The body is at most 65536 bytes.");
    }

    for (e = ngx_http_rivet_errors; e->status; e++) {
        if (e->status == status) {
            return ngx_http_rivet_refuse(visit, status, e->error, e->message);
        }
    }

    if (status < NGX_HTTP_INTERNAL_SERVER_ERROR) {
        return ngx_http_rivet_refuse(
            visit, status, "guard.invalid_request",
            "The gateway does not accept the request.");
    }

    return ngx_http_rivet_refuse(visit, status, "core.internal_error",
                                 "The gateway failed; its error log says why.");
}


/* Is nginx about to send an error page of its own, where we answer for it? */
static ngx_flag_t
ngx_http_rivet_is_error_page(ngx_http_rivet_visit_t *visit)
{
    ngx_http_request_t *r = visit->request;

    if (r->err_status < NGX_HTTP_BAD_REQUEST || r->filter_finalize) {
        return 0;
    }

    if (visit->conf == ngx_http_rivet_door_conf(r)) {
        return !visit->ctx.answered;
    }

    return r->loc_conf == visit->conf->fallback_loc_conf
           && visit->address.addressee != NGX_HTTP_RIVET_FOR_NOBODY;
}


static ngx_int_t
ngx_http_rivet_add_generation(ngx_http_request_t *r, uint64_t n)
{
    u_char   *end = ngx_pnalloc(r->pool, NGX_INT64_LEN);
    ngx_str_t text;

    if (end == NULL) {
        return NGX_ERROR;
    }

    end += NGX_INT64_LEN;
    text.data = end;

    do {
        *--text.data = (u_char) ('0' + n % 10);
        n /= 10;
    } while (n);

    text.len = end - text.data;

    return ngx_http_rivet_add_header(r, "x-rivet-actor-generation", &text)
               ? NGX_OK
               : NGX_ERROR;
}


/* A worker's own copies would be doubled, or stale when cached. */
static void
ngx_http_rivet_drop_copies(ngx_http_rivet_visit_t *visit)
{
    ngx_uint_t       i;
    ngx_list_part_t *part = &visit->request->headers_out.headers.part;
    ngx_table_elt_t *h;

    for (/* void */; part; part = part->next) {
        for (i = 0, h = part->elts; i < part->nelts; i++, h++) {

            if (h->hash
                && (ngx_http_rivet_name_is(&h->key, "x-rivet-ray-id")
                    || ngx_http_rivet_name_is(&h->key, "x-rivet-actor")
                    || ngx_http_rivet_name_is(&h->key,
                                              "x-rivet-actor-generation")
                    || ngx_http_rivet_name_is(&h->key,
                                              "access-control-allow-origin")
                    || ngx_http_rivet_name_is(
                        &h->key, "access-control-allow-credentials")))
            {
                h->hash = 0;
            }
        }
    }
}


static ngx_int_t
ngx_http_rivet_add_headers(ngx_http_rivet_visit_t *visit)
{
    ngx_str_t           ray = { NGX_HTTP_RIVET_RAY_LEN, visit->ctx.ray };
    ngx_http_request_t *r = visit->request;

    ngx_http_rivet_drop_copies(visit);

    if (ngx_http_rivet_add_header(r, "x-rivet-ray-id", &ray) == NULL) {
        return NGX_ERROR;
    }

    if (visit->ctx.answered
        && (!ngx_http_rivet_add_header(r, "x-rivet-actor", &visit->ctx.actor)
            || ngx_http_rivet_add_generation(r, visit->ctx.generation)
                   != NGX_OK))
    {
        return NGX_ERROR;
    }

    return ngx_http_rivet_cors_headers(visit);
}


static ngx_int_t
ngx_http_rivet_header_filter(ngx_http_request_t *r)
{
    ngx_int_t               rc;
    ngx_http_rivet_visit_t *visit;

    visit = r == r->main ? ngx_http_rivet_visit_find(r) : NULL;

    /* "return" and "client_max_body_size" answer before the door is reached */

    if (r == r->main && (visit == NULL || !visit->entered)) {
        visit = ngx_http_rivet_route_conf(r)->route
                    ? ngx_http_rivet_visit_enter(r)
                    : NULL;
    }

    if (visit == NULL) {
        return ngx_http_rivet_next_header_filter(r);
    }

    if (ngx_http_rivet_is_error_page(visit)) {
        visit->ran_before |= visit->fell_back && r->upstream;
        visit->fell_back = 0;

        /* this comes back here; after it, nginx leaves out its own page */

        rc = ngx_http_rivet_refuse_as(visit, r->err_status);
        r->header_only = 1;

        return rc > NGX_OK ? NGX_ERROR : rc;
    }

    /* a fallback's response is its own */

    if (!visit->fell_back && ngx_http_rivet_add_headers(visit) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_http_rivet_next_header_filter(r);
}


void
ngx_http_rivet_answer_init(void)
{
    ngx_http_rivet_next_header_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = ngx_http_rivet_header_filter;
}
