/* What goes to the worker, and what the gateway reads out of its answer. */

#include "http/cache/cache.h"
#include "http/headers.h"
#include "http/hooks/upstream.h"
#include "http/proxy/attempt.h"


#define NGX_HTTP_RIVET_REFUSAL 421

#define NGX_HTTP_RIVET_ACTOR      "x-rivet-actor: "
#define NGX_HTTP_RIVET_GENERATION CRLF "x-rivet-actor-generation: "
#define NGX_HTTP_RIVET_WORKER     CRLF "x-rivet-worker: "
#define NGX_HTTP_RIVET_RAY        CRLF "x-rivet-ray-id: "

#define ngx_http_rivet_put(p, literal)                                         \
    ngx_cpymem(p, literal, sizeof(literal) - 1)


/* Is it a header that only the gateway may send to a worker? */

static ngx_flag_t
ngx_http_rivet_forward_is_reserved(ngx_str_t *name)
{
    return (name->data[0] | 0x20) == 'x'
           && (ngx_rivet_text_is_nocase(name, "x-rivet-actor")
               || ngx_rivet_text_is_nocase(name, "x-rivet-actor-generation")
               || ngx_rivet_text_is_nocase(name, "x-rivet-actor-key")
               || ngx_rivet_text_is_nocase(name, "x-rivet-worker")
               || ngx_rivet_text_is_nocase(name, "x-rivet-ray-id")
               || ngx_rivet_text_begins_nocase(name, "x-rivet-internal-"));
}


/* "end" is where the line's CRLF is. The copy is no longer than the line. */

static u_char *
ngx_http_rivet_forward_line(ngx_http_rivet_ctx_t *ctx, u_char *p, u_char *line,
                            u_char *end)
{
    size_t    len;
    u_char   *colon;
    ngx_str_t name, value;

    colon = ngx_strlchr(line, end, ':');
    if (colon == NULL || end - colon < 2) {
        return p;
    }

    name = (ngx_str_t){ colon - line, line };
    value = (ngx_str_t){ end - colon - 2, colon + 2 };
    len = value.len;

    if (ngx_http_rivet_forward_is_reserved(&name)
        || ngx_http_rivet_scrub(ctx, &name, &value) != NGX_OK
        || value.len > len)
    {
        return p;
    }

    p = ngx_cpymem(p, line, name.len + 2);
    p = ngx_cpymem(p, value.data, value.len);

    return ngx_http_rivet_put(p, CRLF);
}


static u_char *
ngx_http_rivet_forward_own(ngx_http_rivet_ctx_t *ctx, u_char *p)
{
    p = ngx_http_rivet_put(p, NGX_HTTP_RIVET_ACTOR);
    p = ngx_cpymem(p, ctx->address.id.data, ctx->address.id.len);
    p = ngx_http_rivet_put(p, NGX_HTTP_RIVET_GENERATION);
    p = ngx_sprintf(p, "%uL", ctx->generation);
    p = ngx_http_rivet_put(p, NGX_HTTP_RIVET_WORKER);
    p = ngx_cpymem(p, ctx->worker.data, ctx->worker.len);
    p = ngx_http_rivet_put(p, NGX_HTTP_RIVET_RAY);
    p = ngx_cpymem(p, ctx->ray, NGX_HTTP_RIVET_RAY_LEN);

    return ngx_http_rivet_put(p, CRLF);
}


/*
 * Rewrites the head that the proxy made, and not the request that it made it
 * from: so no "proxy_set_header" can undo it, and logs see what the client
 * sent.
 */

static ngx_int_t
ngx_http_rivet_forward_head(ngx_http_request_t *r, void *data)
{
    size_t                size;
    u_char               *start, *p, *line, *end, *uri, *version;
    ngx_buf_t            *b = ngx_http_rivet_request_head(r);
    ngx_http_rivet_ctx_t *ctx = ((ngx_http_rivet_attempt_t *) data)->proxy->ctx;

    end = memchr(b->pos, LF, b->last - b->pos);
    uri = end ? ngx_strlchr(b->pos, end, ' ') : NULL;

    if (uri == NULL || end - uri < (ssize_t) sizeof(" HTTP/1.1\r")
        || ngx_memcmp(end - 10, " HTTP/1.", 8) != 0)
    {
        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
                      "\"rivet_route\" needs HTTP/1.x to workers");
        return NGX_ERROR;
    }

    version = end - 10;

    size = (b->last - version) + (uri - b->pos) + ctx->address.target.len
           + sizeof(NGX_HTTP_RIVET_ACTOR NGX_HTTP_RIVET_GENERATION
                        NGX_HTTP_RIVET_WORKER NGX_HTTP_RIVET_RAY CRLF)
           + ctx->address.id.len + NGX_INT64_LEN + ctx->worker.len
           + NGX_HTTP_RIVET_RAY_LEN;

    start = ngx_pnalloc(r->pool, size);
    if (start == NULL) {
        return NGX_ERROR;
    }

    p = ngx_cpymem(start, b->pos, uri + 1 - b->pos);
    p = ngx_cpymem(p, ctx->address.target.data, ctx->address.target.len);
    p = ngx_cpymem(p, version, end + 1 - version);

    for (line = end + 1;; line = end + 1) {
        end = memchr(line, LF, b->last - line);

        if (end == NULL || end - line < 2) {
            break;
        }

        p = ngx_http_rivet_forward_line(ctx, p, line, end - 1);
    }

    p = ngx_http_rivet_forward_own(ctx, p);

    /* the empty line, and the body of "proxy_set_body" */

    b->last = ngx_cpymem(p, line, b->last - line);
    b->start = b->pos = start;
    b->end = start + size;

    r->upstream->uri = ctx->address.target;

    return NGX_OK;
}


/*
 * A request on a connection that the worker is just closing cannot be sent
 * again, so the gateway gives a connection up well before the worker would.
 */

static ngx_msec_t
ngx_http_rivet_forward_idle(ngx_http_upstream_t *u, ngx_msec_t idle)
{
    u_char          *p, *last;
    ngx_msec_t       hint = 0;
    ngx_table_elt_t *h =
        ngx_http_rivet_header_in(&u->headers_in.headers, "keep-alive");

    if (h == NULL) {
        return idle;
    }

    last = h->value.data + h->value.len;

    p = ngx_strlcasestrn(h->value.data, last, (u_char *) "timeout=", 8 - 1);
    if (p == NULL) {
        return idle;
    }

    for (p += 8; p < last && *p >= '0' && *p <= '9' && hint < 2 * idle; p++) {
        hint = hint * 10 + (ngx_msec_t) (*p - '0') * 1000;
    }

    hint -= ngx_min(1000, hint / 2);

    return ngx_min(idle, hint);
}


/* The head of the worker's response has come. */

static ngx_int_t
ngx_http_rivet_forward_answered(ngx_http_rivet_attempt_t *attempt,
                                ngx_http_upstream_t      *u)
{
    ngx_table_elt_t *type = u->headers_in.content_type, *error = NULL;

    attempt->idle = ngx_http_rivet_forward_idle(u, attempt->conf->idle);
    attempt->peer->silent_since = ngx_current_msec;

    if (attempt->peer->down) {
        attempt->peer->down = 0;
        ngx_rivet_topic_tell(ngx_rivet_worker_topic(attempt->peer->ref));
    }

    if (u->headers_in.status_n >= NGX_HTTP_BAD_REQUEST) {
        error =
            ngx_http_rivet_header_in(&u->headers_in.headers, "x-rivet-error");
    }

    if (error && u->headers_in.status_n == NGX_HTTP_RIVET_REFUSAL) {
        attempt->refused = 1;
        ngx_http_rivet_replay(attempt, NGX_RIVET_CAUSE_REFUSED,
                              "refused the request", 0);

        return NGX_ERROR;
    }

    /* an actor that relays this has run, and clients would send it again */

    if (error && ngx_rivet_text_is(&error->value, "guard.service_unavailable"))
    {
        ngx_log_error(
            NGX_LOG_ERR, attempt->proxy->ctx->request->connection->log, 0,
            "worker \"%V\" answered \"%V\", which only a gateway may say",
            &attempt->proxy->ctx->worker, &error->value);

        return NGX_HTTP_UPSTREAM_INVALID_HEADER;
    }

    ngx_http_rivet_count_answer(attempt);

    if (u->upgrade || u->headers_in.content_length_n == -1) {
        ngx_http_rivet_watch_stream(attempt);
    }

    if (type && ngx_rivet_text_begins_nocase(&type->value, "text/event-stream"))
    {
        ngx_http_rivet_stream_response(u);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_forward_header_parsed(ngx_http_request_t *r, void *data)
{
    ngx_int_t                 rc;
    ngx_http_rivet_attempt_t *attempt = data;

    rc = r->cached ? NGX_OK
                   : ngx_http_rivet_forward_answered(attempt, r->upstream);
    attempt->proxy->ctx->answered = rc == NGX_OK;

    return rc;
}


ngx_int_t
ngx_http_rivet_forward(ngx_http_request_t *r)
{
    static const ngx_http_rivet_hooks_t hooks = {
        .request_created = ngx_http_rivet_forward_head,
        .header_parsed = ngx_http_rivet_forward_header_parsed,
    };

    ngx_http_upstream_t      *u = r->upstream;
    ngx_http_rivet_ctx_t     *ctx = ngx_http_rivet_ctx(r);
    ngx_http_rivet_attempt_t *attempt = ctx->proxy->attempt;

    attempt->conf = ngx_http_rivet_balancer_conf(u);

    if (attempt->conf == NULL || !ngx_rivet_text_is(&u->conf->module, "proxy"))
    {
        ngx_log_error(
            NGX_LOG_ERR, r->connection->log, 0,
            "\"rivet_route\" needs a \"proxy_pass\", without variables, "
            "to an upstream with \"rivet_workers\"");
        return NGX_ERROR;
    }

    attempt->upstream = u;
    ngx_http_rivet_keep_streaming_body(r);

    if (ngx_http_rivet_cache_prepare(r, ctx) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_http_rivet_add_hooks(r, &hooks, attempt);
}
