/*
 * The requests that are with a worker. One whose worker is declared dead is
 * ended, and so is a socket or stream whose actor has a new generation.
 */

#include "core/wakeup.h"
#include "core/timer.h"
#include "http/proxy/attempt.h"


/* Between rounds: over streams that are in order, otherwise, and at least. */
#define NGX_HTTP_RIVET_ROUND_IDLE  10000
#define NGX_HTTP_RIVET_ROUND       1000
#define NGX_HTTP_RIVET_ROUND_PAUSE 50

/* For a response that is on its way, before its request is ended. */
#define NGX_HTTP_RIVET_GRACE 500

/* Lookups at once, for streams whose route is no longer known. */
#define NGX_HTTP_RIVET_CHECKS 256


static struct {
    ngx_queue_t          attempts;
    ngx_rivet_listener_t listener;
    ngx_event_t          timer;
    ngx_atomic_uint_t    changes;
    ngx_uint_t           checks;
} ngx_http_rivet_watched;


static void
ngx_http_rivet_watch_soon(ngx_msec_t delay)
{
    ngx_event_t *timer = &ngx_http_rivet_watched.timer;

    if (timer->timer_set) {
        if (-ngx_rivet_since(timer->timer.key) <= (ngx_msec_int_t) delay) {
            return;
        }

        ngx_del_timer(timer);
    }

    ngx_add_timer(timer, delay);
}


/* As a time-out, which every state of an upstream knows how to take. */

static void
ngx_http_rivet_watch_end(ngx_http_rivet_attempt_t *attempt)
{
    ngx_http_rivet_ctx_t *ctx = attempt->proxy->ctx;

    if (ngx_http_rivet_time_out(attempt->upstream) == NGX_OK) {
        ngx_log_error(
            NGX_LOG_WARN, ctx->request->connection->log, 0,
            "ending a request: actor \"%V\" is no longer on worker \"%V\"",
            &ctx->address.id, &ctx->worker);
    }
}


static void
ngx_http_rivet_watch_close(ngx_http_rivet_attempt_t *attempt)
{
    if (!attempt->must_close) {
        attempt->must_close = 1;
        attempt->must_close_since = ngx_current_msec;
    }

    if (attempt->upstream->upgrade || !attempt->upstream->request_sent
        || ngx_rivet_since(attempt->must_close_since) >= NGX_HTTP_RIVET_GRACE)
    {
        ngx_http_rivet_watch_end(attempt);

    } else {
        ngx_http_rivet_watch_soon(NGX_HTTP_RIVET_GRACE);
    }
}


static void
ngx_http_rivet_watch_stop_check(ngx_http_rivet_attempt_t *attempt)
{
    ngx_rivet_lookup_cancel(&attempt->proxy->finder.lookup);

    ngx_http_rivet_watched.checks -= attempt->checking;
    attempt->checking = 0;
}


static void
ngx_http_rivet_watch_on_lookup(ngx_rivet_lookup_t *lookup)
{
    ngx_http_rivet_attempt_t *attempt = lookup->data;

    ngx_http_rivet_watch_stop_check(attempt);

    if (lookup->answer != NGX_RIVET_UNAVAILABLE
        && (lookup->answer != NGX_RIVET_FOUND
            || !ngx_rivet_route_equal(&lookup->route, &attempt->proxy->route)))
    {
        ngx_http_rivet_watch_close(attempt);
    }
}


static void
ngx_http_rivet_watch_check(ngx_http_rivet_attempt_t *attempt)
{
    ngx_rivet_lookup_t *lookup = &attempt->proxy->finder.lookup;

    if (attempt->must_close
        || !ngx_rivet_worker_is_alive(attempt->proxy->directory,
                                      attempt->proxy->route.worker))
    {
        ngx_http_rivet_watch_close(attempt);
        return;
    }

    if (attempt->stream && !attempt->checking
        && ngx_rivet_lookup_holds(attempt->proxy->directory, lookup))
    {
        return;
    }

    ngx_http_rivet_watch_soon(NGX_HTTP_RIVET_ROUND);

    if (!attempt->stream || attempt->checking) {
        return;
    }

    if (ngx_http_rivet_watched.checks == NGX_HTTP_RIVET_CHECKS) {
        ngx_http_rivet_watch_soon(NGX_HTTP_RIVET_ROUND_PAUSE);
        return;
    }

    ngx_http_rivet_watched.checks++;
    attempt->checking = 1;

    *lookup = (ngx_rivet_lookup_t){ .id = lookup->id,
                                    .route = attempt->proxy->route,
                                    .handler = ngx_http_rivet_watch_on_lookup,
                                    .data = attempt,
                                    .passive = 1 };

    if (ngx_rivet_lookup(attempt->proxy->directory, lookup) == NGX_OK) {
        ngx_http_rivet_watch_on_lookup(lookup);
    }
}


static void
ngx_http_rivet_watch_round(ngx_event_t *ev)
{
    ngx_queue_t *q, *attempts = &ngx_http_rivet_watched.attempts;

    for (q = ngx_queue_head(attempts); q != ngx_queue_sentinel(attempts);
         q = ngx_queue_next(q))
    {
        ngx_http_rivet_watch_check(
            ngx_queue_data(q, ngx_http_rivet_attempt_t, queue));
    }

    if (!ngx_queue_empty(attempts)) {
        ngx_http_rivet_watch_soon(NGX_HTTP_RIVET_ROUND_IDLE);
    }
}


static void
ngx_http_rivet_watch_on_wakeup(void *directory)
{
    ngx_atomic_uint_t changes = ngx_rivet_directory_changes(directory);

    if (changes != ngx_http_rivet_watched.changes) {
        ngx_http_rivet_watched.changes = changes;
        ngx_http_rivet_watch_soon(NGX_HTTP_RIVET_ROUND_PAUSE);
    }
}


void
ngx_http_rivet_watch_start(ngx_rivet_directory_t *dir)
{
    ngx_event_t          *timer = &ngx_http_rivet_watched.timer;
    ngx_rivet_listener_t *listener = &ngx_http_rivet_watched.listener;

    ngx_queue_init(&ngx_http_rivet_watched.attempts);

    ngx_rivet_timer_init(timer, ngx_http_rivet_watch_round,
                         &ngx_http_rivet_watched, ngx_cycle->log);

    listener->handler = ngx_http_rivet_watch_on_wakeup;
    listener->data = dir;

    ngx_rivet_wakeup_listen(listener);
}


void
ngx_http_rivet_watch(ngx_http_rivet_attempt_t *attempt)
{
    ngx_queue_insert_tail(&ngx_http_rivet_watched.attempts, &attempt->queue);

    ngx_http_rivet_watch_soon(NGX_HTTP_RIVET_ROUND);
}


void
ngx_http_rivet_unwatch(ngx_http_rivet_attempt_t *attempt)
{
    ngx_queue_remove(&attempt->queue);

    if (attempt->checking) {
        ngx_http_rivet_watch_stop_check(attempt);
    }
}
