/*
 * Finds the worker, runs the stock proxy, and runs it again if nothing has run.
 * The steps return as a content handler does, or NGX_DECLINED if the lookup's
 * answer is the outcome.
 */

#include "http/hooks/upstream.h"
#include "http/proxy/attempt.h"


static void
ngx_http_rivet_proxy_note(ngx_http_rivet_proxy_t *proxy,
                          ngx_rivet_cause_e cause, const char *text)
{
    if (proxy->failure.text == NULL) {
        /* the time that the client took over its body does not count */
        proxy->finder.deadline = 0;
        proxy->finder.pause = 0;
    }

    proxy->failure = (ngx_http_rivet_failure_t){ cause, text };

    if (cause == NGX_RIVET_CAUSE_UNREACHABLE) {
        ngx_http_rivet_count_unreachable(proxy->attempt);
    }
}


/* Makes the latest failure the outcome. */
static ngx_int_t
ngx_http_rivet_proxy_fail(ngx_http_rivet_proxy_t *proxy)
{
    ngx_flag_t            crowded = proxy->finder.crowded;
    ngx_rivet_lookup_t   *lookup = &proxy->finder.lookup;
    ngx_http_rivet_ctx_t *ctx = proxy->ctx;

    /* refusals are part of every handover, unless they never end */

    if (proxy->failure.cause == NGX_RIVET_CAUSE_REFUSED
        && proxy->finder.timed_out) {
        ngx_http_rivet_count_no_answer(proxy->attempt);
    }

    lookup->answer = NGX_RIVET_UNAVAILABLE;
    lookup->cause = proxy->failure.cause;
    lookup->reason = ngx_rivet_text_format(
        ctx->request->pool, "worker \"%V\" %s%s", &ctx->worker,
        proxy->failure.text,
        crowded ? ", and too many requests are waiting for it" : "");

    return NGX_DECLINED;
}


/* After a failure: waits a little, and then has the records read again. */
static ngx_int_t
ngx_http_rivet_proxy_retry(ngx_http_rivet_proxy_t *proxy)
{
    ngx_int_t              rc;
    ngx_flag_t             unreachable;
    ngx_rivet_lookup_t    *lookup = &proxy->finder.lookup;
    ngx_http_rivet_peer_t *peer;

    lookup->route_failed = 1;
    lookup->route = proxy->route;
    lookup->failed_at = ngx_current_msec;

    /* that is one failure for all the worker's requests, unlike a refusal */

    unreachable = proxy->failure.cause == NGX_RIVET_CAUSE_UNREACHABLE;

    if (unreachable) {
        peer = proxy->attempt->peer;

        if (!peer->down) {
            peer->down = 1;
            peer->down_since = ngx_current_msec;
        }

        lookup->failed_at = peer->down_since;
    }

    rc = ngx_http_rivet_back_off(&proxy->finder, unreachable);

    return rc == NGX_DECLINED ? ngx_http_rivet_proxy_fail(proxy) : rc;
}


static ngx_int_t
ngx_http_rivet_attempt_create(ngx_http_rivet_proxy_t *proxy,
                              ngx_http_rivet_peer_t  *peer)
{
    u_char                   *p;
    ngx_str_t                 id = ngx_rivet_name_text(&peer->info.id);
    ngx_http_rivet_ctx_t     *ctx = proxy->ctx;
    ngx_http_rivet_attempt_t *attempt;

    if (proxy->pinned
        && (ctx->generation != proxy->route.generation
            || !ngx_rivet_text_equal(&ctx->worker, &id)))
    {
        ngx_log_error(NGX_LOG_ERR, ctx->request->connection->log, 0,
                      "actor \"%V\" moved in the middle of a response",
                      &ctx->address.id);
        return NGX_ERROR;
    }

    attempt =
        ngx_palloc(ctx->request->pool, sizeof(ngx_http_rivet_attempt_t)
                                           + peer->info.address_len + id.len);
    if (attempt == NULL) {
        return NGX_ERROR;
    }

    p = (u_char *) (attempt + 1);

    *attempt = (ngx_http_rivet_attempt_t){
        .proxy = proxy,
        .peer = peer,
        .peer_version = peer->connections_version,
        .address = { peer->info.address_len, p },
        .host_len = peer->named ? peer->endpoint.host.len : 0,
        .socklen = peer->endpoint.socklen,
        .sockaddr = peer->endpoint.sockaddr,
    };

    p = ngx_cpymem(p, peer->info.address, peer->info.address_len);
    ngx_memcpy(p, id.data, id.len);

    ctx->worker = (ngx_str_t){ id.len, p };
    ctx->generation = proxy->route.generation;
    ctx->answered = 0;
    proxy->attempt = attempt;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_proxy_attempt(ngx_http_rivet_proxy_t *proxy)
{
    ngx_int_t              rc;
    ngx_http_request_t    *r = proxy->ctx->request;
    ngx_http_rivet_peer_t *peer;

    peer = ngx_http_rivet_peer(proxy->directory, proxy->route.worker);
    if (peer == NULL) {
        ngx_http_rivet_proxy_note(proxy, NGX_RIVET_CAUSE_NO_WORKER, "is gone");
        return ngx_http_rivet_proxy_retry(proxy);
    }

    rc = peer->named ? ngx_http_rivet_resolve(r, peer) : NGX_OK;

    if (ngx_http_rivet_attempt_create(proxy, peer) != NGX_OK) {
        return NGX_ERROR;
    }

    if (rc == NGX_DECLINED) {
        ngx_http_rivet_proxy_note(
            proxy, NGX_RIVET_CAUSE_UNREACHABLE,
            "has a host name, and no \"resolver\" is defined");
        return ngx_http_rivet_proxy_fail(proxy);
    }

    if (peer->resolving && peer->endpoint.socklen == 0) {
        rc = ngx_http_rivet_resolve_wait(proxy);
        if (rc != NGX_DECLINED) {
            return rc;
        }
    }

    if (peer->endpoint.socklen == 0) {
        ngx_http_rivet_proxy_note(proxy, NGX_RIVET_CAUSE_UNREACHABLE,
                                  "has a host name that could not be resolved");
        return ngx_http_rivet_proxy_retry(proxy);
    }

    if (proxy->failure.text) {
        (void) ngx_atomic_fetch_add(
            &ngx_rivet_directory_stats(proxy->directory)->replays, 1);
    }

    return ngx_http_rivet_intercept(r, proxy->ctx->conf->proxy,
                                    ngx_http_rivet_forward);
}


static ngx_str_t
ngx_http_rivet_proxy_status(ngx_http_rivet_proxy_t *proxy)
{
    if (proxy->failure.text) {
        return (ngx_str_t) ngx_string("MOVED");
    }

    if (proxy->finder.waiter || proxy->finder.lookup.answer != NGX_RIVET_FOUND)
    {
        return (ngx_str_t) ngx_string("MISS");
    }

    return proxy->finder.lookup.stale ? (ngx_str_t) ngx_string("STALE")
                                      : (ngx_str_t) ngx_string("HIT");
}


/* The lookup after a failure has found no better route. */
static ngx_int_t
ngx_http_rivet_proxy_try_again(ngx_http_rivet_proxy_t *proxy)
{
    ngx_rivet_lookup_t    *lookup = &proxy->finder.lookup;
    ngx_rivet_directory_t *dir = proxy->directory;

    if (!ngx_rivet_worker_is_alive(dir, proxy->route.worker)
        && lookup->answer == NGX_RIVET_UNAVAILABLE)
    {
        return proxy->finder.timed_out && !lookup->in_line
                   ? ngx_http_rivet_proxy_fail(proxy)
                   : NGX_DECLINED;
    }

    if (proxy->failure.cause == NGX_RIVET_CAUSE_REFUSED
        && ngx_rivet_worker_lacks_store(dir, proxy->route.worker))
    {
        ngx_http_rivet_proxy_note(
            proxy, NGX_RIVET_CAUSE_STORE,
            "refused the request, and the store is failing");
        return ngx_http_rivet_proxy_fail(proxy);
    }

    return ngx_http_rivet_proxy_attempt(proxy);
}


static ngx_int_t
ngx_http_rivet_proxy_run(ngx_http_rivet_proxy_t *proxy)
{
    ngx_int_t           rc;
    ngx_rivet_lookup_t *lookup = &proxy->finder.lookup;

    ngx_http_rivet_resolve_leave(proxy);

    rc = ngx_http_rivet_find(&proxy->finder);
    if (rc != NGX_OK) {
        return rc;
    }

    if (proxy->attempt == NULL) {
        ngx_rivet_traffic_count_lookup(proxy->finder.waited);
    }

    proxy->ctx->lookup_time = proxy->finder.waited;
    proxy->ctx->status = ngx_http_rivet_proxy_status(proxy);

    if (proxy->cannot_replay) {
        return ngx_http_rivet_proxy_fail(proxy);
    }

    if (proxy->failure.text
        && (lookup->answer == NGX_RIVET_FOUND
                ? ngx_rivet_route_equal(&lookup->route, &proxy->route)
                : lookup->answer == NGX_RIVET_UNAVAILABLE))
    {
        return ngx_http_rivet_proxy_try_again(proxy);
    }

    if (lookup->answer == NGX_RIVET_FOUND) {
        proxy->route = lookup->route;
        return ngx_http_rivet_proxy_attempt(proxy);
    }

    /* a fallback would take what has come of the body for all of it */
    if (lookup->answer == NGX_RIVET_NO_RECORD && proxy->failure.text
        && proxy->ctx->request->reading_body)
    {
        return ngx_http_rivet_proxy_fail(proxy);
    }

    return NGX_DECLINED;
}


void
ngx_http_rivet_replay(ngx_http_rivet_attempt_t *attempt,
                      ngx_rivet_cause_e cause, const char *text,
                      ngx_flag_t in_peer_free)
{
    ngx_http_request_t *r = attempt->proxy->ctx->request;

    /* what was streamed is gone, but the route is still to be corrected */
    attempt->proxy->cannot_replay |=
        r->upstream->request_sent && r->request_body_no_buffering;

    ngx_http_rivet_abandon(r, in_peer_free);

    attempt->abandoned = 1;
    ngx_http_rivet_proxy_note(attempt->proxy, cause, text);
    ngx_http_finalize_request(r, r->content_handler(r));
}


static ngx_http_rivet_proxy_t *
ngx_http_rivet_proxy_create(ngx_http_rivet_ctx_t *ctx)
{
    ngx_http_request_t     *r = ctx->request;
    ngx_http_rivet_proxy_t *proxy, *earlier = ctx->proxy;

    proxy = ngx_pcalloc(r->pool, sizeof(ngx_http_rivet_proxy_t));
    if (proxy == NULL) {
        return NULL;
    }

    proxy->ctx = ctx;
    proxy->directory = ngx_http_rivet_main_conf(r)->directory;
    proxy->pinned = r != r->main && !r->background && earlier
                    && (earlier->ctx != ctx || earlier->pinned);
    proxy->finder.request = r;
    proxy->finder.lookup.id = ctx->address.id;
    proxy->finder.lookup.prepared = ctx->prepared;
    proxy->finder.lookup.fingerprint = ctx->fingerprint;
    proxy->finder.lookup.keeps_absence = ctx->conf->fallback.len != 0;

    if (ctx->may_create) {
        proxy->finder.lookup.create = &ctx->address.spec;
    }

    return ctx->proxy = proxy;
}


void
ngx_http_rivet_proxy_prepare(ngx_http_rivet_ctx_t *ctx)
{
    /* with "actor=", the ID is not settled until the request is authorized */

    ctx->prepared = ctx->address.id.len && ctx->conf->actor == NULL
                    && ngx_rivet_lookup_prepare(
                        ngx_http_rivet_main_conf(ctx->request)->directory,
                        &ctx->address.id, &ctx->fingerprint);
}


ngx_http_rivet_outcome_t
ngx_http_rivet_proxy(ngx_http_rivet_ctx_t *ctx)
{
    ngx_int_t               rc;
    ngx_http_rivet_proxy_t *proxy = ctx->proxy;

    if (proxy && proxy->attempt && proxy->attempt->abandoned) {
        proxy->attempt->abandoned = 0;
        rc = ngx_http_rivet_proxy_retry(proxy);

    } else {
        if (proxy == NULL || proxy->finder.state == NGX_HTTP_RIVET_FIND_IDLE) {
            proxy = ngx_http_rivet_proxy_create(ctx);
        }

        rc = proxy ? ngx_http_rivet_proxy_run(proxy)
                   : NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return (ngx_http_rivet_outcome_t){
        rc == NGX_DECLINED ? &proxy->finder.lookup : NULL, rc
    };
}
