/* Rivet's errors. */

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_sha1.h>

#include "directory/traffic/traffic.h"
#include "http/client/client.h"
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


/* The reason may name the bucket, so this is all that a client is told. */
static const char *const ngx_http_rivet_cause_messages[NGX_RIVET_CAUSES] = {
    [NGX_RIVET_CAUSE_STORE] = "The store is failing.",
    [NGX_RIVET_CAUSE_RECORD] = "The actor's record, or its worker's, is wrong.",
    [NGX_RIVET_CAUSE_NO_WORKER] = "No live worker has taken the actor.",
    [NGX_RIVET_CAUSE_UNREACHABLE] = "The worker cannot be reached.",
    [NGX_RIVET_CAUSE_REFUSED] = "The worker does not take the request.",
    [NGX_RIVET_CAUSE_UNKNOWN_IDS] = "Too many unknown actors were asked for.",
    [NGX_RIVET_CAUSE_OVERLOAD] = "Too many requests are waiting.",
};


static ngx_int_t
ngx_http_rivet_socket_accept(ngx_http_rivet_ctx_t *ctx, ngx_str_t *key)
{
    static const ngx_str_t websocket = ngx_string("websocket");
    static const ngx_str_t rivet = ngx_string("rivet");

    u_char              hash[NGX_HTTP_RIVET_SHA1_LEN];
    ngx_str_t           bytes = { sizeof(hash), hash }, accept;
    ngx_sha1_t          sha1;
    ngx_http_request_t *r = ctx->request;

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
        || (ctx->offers_rivet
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
ngx_http_rivet_socket_close(ngx_http_rivet_ctx_t *ctx, ngx_str_t *key,
                            ngx_uint_t status, const char *error)
{
    ngx_buf_t          *b;
    ngx_int_t           rc;
    ngx_uint_t          code;
    ngx_chain_t         out = { NULL, NULL };
    ngx_http_request_t *r = ctx->request;

    b = ngx_create_temp_buf(r->pool, NGX_HTTP_RIVET_WS_FRAME);
    if (b == NULL) {
        return NGX_ERROR;
    }

    rc = ngx_http_rivet_socket_accept(ctx, key);

    if (rc == NGX_ERROR || rc > NGX_OK) {
        return rc;
    }

    /* a 101 would hide the refusal */
    ngx_http_rivet_log_status_as(r, status);

    code = status == NGX_HTTP_UNAUTHORIZED || status == NGX_HTTP_FORBIDDEN
               ? NGX_HTTP_RIVET_WS_POLICY
               : NGX_HTTP_RIVET_WS_INTERNAL;

    /* on this, Rivet's client connects again but sends no action again */

    if (status == NGX_HTTP_BAD_GATEWAY || status == NGX_HTTP_GATEWAY_TIME_OUT) {
        error = "ws.going_away";
    }

    b->last = ngx_slprintf(b->pos + 4, b->end, "%s#%*s", error,
                           (size_t) NGX_HTTP_RIVET_RAY_LEN, ctx->ray);

    b->pos[0] = NGX_HTTP_RIVET_WS_CLOSE;
    b->pos[1] = (u_char) (b->last - b->pos - 2);
    b->pos[2] = (u_char) (code >> 8);
    b->pos[3] = (u_char) code;

    b->last_buf = 1;
    out.buf = b;

    return ngx_http_output_filter(r, &out);
}


ngx_int_t
ngx_http_rivet_fail(ngx_http_rivet_ctx_t *ctx, ngx_uint_t status,
                    const char *error, const char *message)
{
    static const ngx_str_t one = ngx_string("1");

    ngx_table_elt_t    *key;
    ngx_http_request_t *r = ctx->request;

    /* clients send a request again on a 503 */

    if (status == NGX_HTTP_SERVICE_UNAVAILABLE
        && (ctx->may_have_run || ctx->ran_before))
    {
        return ngx_http_rivet_fail_with_status(ctx, NGX_HTTP_BAD_GATEWAY);
    }

    ngx_log_error(NGX_LOG_INFO, r->connection->log, 0,
                  "request is refused with \"%s\"", error);

    r->err_status = 0;
    r->headers_out.status_line.len = 0;
    ctx->answered = 0;

    if (status == NGX_HTTP_SERVICE_UNAVAILABLE
        && ngx_http_rivet_add_header(r, "retry-after", &one) == NULL)
    {
        return NGX_ERROR;
    }

    key = ctx->websocket ? ngx_http_rivet_find_header(r, "sec-websocket-key")
                         : NULL;

    if (key) {
        return ngx_http_rivet_socket_close(ctx, &key->value, status, error);
    }

    return ngx_http_rivet_send_error(r, status, error, message,
                                     &ctx->address.fault.detail);
}


/* Every 503 of the module's own to a client comes from here. */
static ngx_int_t
ngx_http_rivet_unavailable(ngx_http_rivet_ctx_t *ctx, ngx_rivet_cause_e cause,
                           const ngx_str_t *reason)
{
    ngx_log_error(NGX_LOG_ERR, ctx->request->connection->log, 0,
                  "actor \"%V\" is unavailable (%s): %V", &ctx->address.id,
                  ngx_rivet_causes[cause], reason);

    ngx_rivet_traffic_count_unavailable(cause);

    return ngx_http_rivet_fail(ctx, NGX_HTTP_SERVICE_UNAVAILABLE,
                               "guard.service_unavailable",
                               ngx_http_rivet_cause_messages[cause]);
}


ngx_int_t
ngx_http_rivet_fail_with_status(ngx_http_rivet_ctx_t *ctx, ngx_uint_t status)
{
    static const ngx_str_t unsent = ngx_string("the request could not be sent");

    const ngx_http_rivet_error_t *e;

    if ((status == NGX_HTTP_BAD_GATEWAY || status == NGX_HTTP_GATEWAY_TIME_OUT)
        && ctx->authorized && !ctx->may_have_run && !ctx->ran_before)
    {
        return ngx_http_rivet_unavailable(ctx, NGX_RIVET_CAUSE_UNREACHABLE,
                                          &unsent);
    }

    for (e = ngx_http_rivet_errors; e->status; e++) {
        if (e->status == status) {
            return ngx_http_rivet_fail(ctx, status, e->error, e->message);
        }
    }

    if (status < NGX_HTTP_INTERNAL_SERVER_ERROR) {
        return ngx_http_rivet_fail(ctx, status, "guard.invalid_request",
                                   "The gateway does not accept the request.");
    }

    return ngx_http_rivet_fail(ctx, status, "core.internal_error",
                               "The gateway failed; its error log says why.");
}


ngx_int_t
ngx_http_rivet_fall_back(ngx_http_rivet_ctx_t *ctx)
{
    ctx->authorized = 0;
    ctx->fell_back = 1;

    return ngx_http_named_location(ctx->request, &ctx->conf->fallback);
}


ngx_int_t
ngx_http_rivet_fail_lookup(ngx_http_rivet_ctx_t *ctx,
                           ngx_rivet_lookup_t   *lookup)
{
    ngx_rivet_answer_e answer = lookup->answer;

    if (answer == NGX_RIVET_NO_RECORD && ctx->conf->fallback.len
        && !ctx->cloned) {
        return ngx_http_rivet_fall_back(ctx);
    }

    if (answer != NGX_RIVET_NO_RECORD && answer != NGX_RIVET_DESTROYED) {
        return ngx_http_rivet_unavailable(ctx, lookup->cause, &lookup->reason);
    }

    if (ngx_http_rivet_address_creates(&ctx->address) && !ctx->may_create) {
        return ngx_http_rivet_fail(
            ctx, NGX_HTTP_FORBIDDEN, "auth.insufficient_permissions",
            ctx->conf->create ? "This pool is not in \"rivet_pools\"."
                              : "Creating an actor needs \"rivet_create on\".");
    }

    /* clients send a request again on this, as on a 503 */

    if (ctx->ran_before) {
        return ngx_http_rivet_fail_with_status(ctx, NGX_HTTP_BAD_GATEWAY);
    }

    return ngx_http_rivet_fail(ctx, NGX_HTTP_NOT_FOUND, "actor.not_found",
                               "There is no such actor.");
}
