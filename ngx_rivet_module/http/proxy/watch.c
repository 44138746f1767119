/*
 * The requests that are with a worker. One whose worker is declared dead is
 * ended, and so is a socket or stream whose actor has a new generation. A
 * change leads only to the requests that it concerns.
 */

#include "core/timer.h"
#include "http/proxy/attempt.h"


/* For a response that is on its way, before its request is ended. */
#define NGX_HTTP_RIVET_GRACE 500


/* Attempts that are to be checked within "delay". */
typedef struct {
    ngx_msec_t  delay;
    ngx_queue_t attempts;
    ngx_event_t timer;
} ngx_http_rivet_round_t;


/* After a change; while a route is not known; to have it revalidated. */
static ngx_http_rivet_round_t ngx_http_rivet_soon = { .delay = 50 };
static ngx_http_rivet_round_t ngx_http_rivet_later = { .delay = 1000 };
static ngx_http_rivet_round_t ngx_http_rivet_seldom = { .delay = 10000 };


static void
ngx_http_rivet_watch_unplan(ngx_http_rivet_attempt_t *attempt)
{
    if (attempt->planned) {
        attempt->planned = 0;
        ngx_queue_remove(&attempt->queue);
    }
}


static void
ngx_http_rivet_watch_plan(ngx_http_rivet_attempt_t *attempt,
                          ngx_http_rivet_round_t   *round)
{
    ngx_http_rivet_watch_unplan(attempt);

    attempt->planned = 1;
    ngx_queue_insert_tail(&round->attempts, &attempt->queue);

    if (!round->timer.timer_set) {
        ngx_add_timer(&round->timer, round->delay);
    }
}


static void
ngx_http_rivet_watch_close(ngx_http_rivet_attempt_t *attempt)
{
    ngx_http_rivet_ctx_t *ctx = attempt->proxy->ctx;

    if (!attempt->must_close) {
        attempt->must_close = 1;
        attempt->must_close_since = ngx_current_msec;
    }

    if (!attempt->upstream->upgrade && attempt->upstream->request_sent
        && ngx_rivet_since(attempt->must_close_since) < NGX_HTTP_RIVET_GRACE)
    {
        ngx_http_rivet_watch_plan(attempt, &ngx_http_rivet_soon);
        return;
    }

    if (ngx_http_rivet_time_out(attempt->upstream) == NGX_OK) {
        ngx_log_error(
            NGX_LOG_WARN, ctx->request->connection->log, 0,
            "ending a request: actor \"%V\" is no longer on worker \"%V\"",
            &ctx->address.id, &ctx->worker);
    }
}


static void
ngx_http_rivet_watch_on_lookup(ngx_rivet_lookup_t *lookup)
{
    ngx_http_rivet_attempt_t *attempt = lookup->data;

    if (lookup->answer != NGX_RIVET_UNAVAILABLE
        && (lookup->answer != NGX_RIVET_FOUND
            || !ngx_rivet_route_equal(&lookup->route, &attempt->proxy->route)))
    {
        ngx_http_rivet_watch_close(attempt);

    } else if (!attempt->planned) {
        ngx_http_rivet_watch_plan(attempt, &ngx_http_rivet_later);
    }
}


static void
ngx_http_rivet_watch_check(ngx_http_rivet_attempt_t *attempt)
{
    ngx_rivet_lookup_t    *lookup = &attempt->proxy->finder.lookup;
    ngx_rivet_directory_t *dir = attempt->proxy->directory;

    if (attempt->must_close
        || !ngx_rivet_worker_is_alive(dir, attempt->proxy->route.worker))
    {
        ngx_http_rivet_watch_close(attempt);
        return;
    }

    if (!attempt->actor.topic || lookup->waiting) {
        return;
    }

    lookup->route = attempt->proxy->route;

    if (ngx_rivet_lookup_holds(dir, lookup)) {
        ngx_http_rivet_watch_plan(attempt, &ngx_http_rivet_seldom);
        return;
    }

    *lookup = (ngx_rivet_lookup_t){ .id = lookup->id,
                                    .route = attempt->proxy->route,
                                    .handler = ngx_http_rivet_watch_on_lookup,
                                    .data = attempt,
                                    .passive = 1 };

    if (ngx_rivet_lookup(dir, lookup) == NGX_OK) {
        ngx_http_rivet_watch_on_lookup(lookup);
    }
}


static void
ngx_http_rivet_watch_round(ngx_event_t *ev)
{
    ngx_queue_t               due;
    ngx_http_rivet_round_t   *round = ev->data;
    ngx_http_rivet_attempt_t *attempt;

    if (ngx_queue_empty(&round->attempts)) {
        return;
    }

    ngx_queue_init(&due);
    ngx_queue_add(&due, &round->attempts);
    ngx_queue_init(&round->attempts);

    while (!ngx_queue_empty(&due)) {
        attempt = ngx_queue_data(ngx_queue_head(&due), ngx_http_rivet_attempt_t,
                                 queue);

        ngx_http_rivet_watch_unplan(attempt);
        ngx_http_rivet_watch_check(attempt);
    }
}


static void
ngx_http_rivet_watch_on_worker(ngx_rivet_watcher_t *watcher)
{
    ngx_http_rivet_watch_plan(
        ngx_queue_data(watcher, ngx_http_rivet_attempt_t, worker),
        &ngx_http_rivet_soon);
}


static void
ngx_http_rivet_watch_on_actor(ngx_rivet_watcher_t *watcher)
{
    ngx_http_rivet_watch_plan(
        ngx_queue_data(watcher, ngx_http_rivet_attempt_t, actor),
        &ngx_http_rivet_soon);
}


static void
ngx_http_rivet_round_init(ngx_http_rivet_round_t *round)
{
    ngx_queue_init(&round->attempts);
    ngx_rivet_timer_init(&round->timer, ngx_http_rivet_watch_round, round,
                         ngx_cycle->log);
}


void
ngx_http_rivet_watch_start(void)
{
    ngx_http_rivet_round_init(&ngx_http_rivet_soon);
    ngx_http_rivet_round_init(&ngx_http_rivet_later);
    ngx_http_rivet_round_init(&ngx_http_rivet_seldom);
}


void
ngx_http_rivet_watch(ngx_http_rivet_attempt_t *attempt)
{
    attempt->worker.handler = ngx_http_rivet_watch_on_worker;

    ngx_rivet_watch(&attempt->worker,
                    ngx_rivet_worker_topic(attempt->proxy->route.worker));
}


void
ngx_http_rivet_watch_stream(ngx_http_rivet_attempt_t *attempt)
{
    attempt->actor.handler = ngx_http_rivet_watch_on_actor;

    ngx_rivet_watch(
        &attempt->actor,
        ngx_rivet_actor_topic(&attempt->proxy->finder.lookup.fingerprint));

    /* the actor may have moved since the lookup */

    if (!attempt->planned) {
        ngx_http_rivet_watch_plan(attempt, &ngx_http_rivet_later);
    }
}


void
ngx_http_rivet_unwatch(ngx_http_rivet_attempt_t *attempt)
{
    if (attempt->actor.topic) {
        ngx_rivet_lookup_cancel(&attempt->proxy->finder.lookup);
        ngx_rivet_unwatch(&attempt->actor);
    }

    ngx_rivet_unwatch(&attempt->worker);
    ngx_http_rivet_watch_unplan(attempt);
}
