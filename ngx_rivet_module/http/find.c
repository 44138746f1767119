#include "http/find.h"

#include "core/timer.h"
#include "http/wait.h"


#define NGX_HTTP_RIVET_PAUSE_MIN 10
#define NGX_HTTP_RIVET_PAUSE_MAX 320

/* Between the tries of all that share a wait, in one process. */
#define NGX_HTTP_RIVET_PAUSE_SHARED 20

/* For the store's answer, before a doubtful route is used. */
#define NGX_HTTP_RIVET_PROMPT 500


/* Only a request that has to wait pays for this. */
typedef struct ngx_http_rivet_waiter_s {
    ngx_http_rivet_finder_t *finder;
    ngx_event_t              event;
    ngx_rivet_watcher_t      actor;
    ngx_rivet_watcher_t      worker;
    ngx_msec_t               since;
    uint32_t                *group; /* the count of the last that let it in */
    unsigned                 counted : 1;
    unsigned                 pausing : 1;
    unsigned                 changed : 1; /* since its last pause */
} ngx_http_rivet_waiter_t;


/* This process's requests that are waiting. */
static struct {
    ngx_uint_t total;
    uint32_t   groups[NGX_RIVET_GROUPS];
} ngx_http_rivet_waiting;


#define ngx_http_rivet_find_directory(finder)                                  \
    ngx_http_rivet_main_conf((finder)->request)->directory

#define ngx_http_rivet_find_group(finder)                                      \
    (&ngx_http_rivet_waiting.groups[ngx_rivet_lookup_group(                    \
        ngx_http_rivet_find_directory(finder), &(finder)->lookup)])


static void
ngx_http_rivet_waiter_stop(ngx_http_rivet_waiter_t *waiter)
{
    ngx_rivet_lookup_cancel(&waiter->finder->lookup);
    ngx_rivet_event_cancel(&waiter->event);

    if (waiter->counted) {
        ngx_http_rivet_waiting.total--;
        --*waiter->group;
    }

    waiter->counted = 0;
    waiter->pausing = 0;
}


static void
ngx_http_rivet_waiter_cleanup(void *data)
{
    ngx_http_rivet_waiter_t *waiter = data;

    ngx_http_rivet_waiter_stop(waiter);

    ngx_rivet_unwatch(&waiter->actor);
    ngx_rivet_unwatch(&waiter->worker);
}


static void
ngx_http_rivet_find_resume(ngx_http_rivet_finder_t *finder,
                           ngx_http_rivet_find_e    state)
{
    ngx_http_request_t *r = finder->request;

    ngx_http_rivet_waiter_stop(finder->waiter);
    finder->waited += ngx_current_msec - finder->waiter->since;
    finder->state = state;

    ngx_http_rivet_resume(r);
    ngx_http_rivet_finish(r, r->content_handler(r));
}


static void
ngx_http_rivet_find_on_lookup(ngx_rivet_lookup_t *lookup)
{
    ngx_http_rivet_find_resume(lookup->data, NGX_HTTP_RIVET_FIND_ANSWERED);
}


static void
ngx_http_rivet_waiter_on_event(ngx_event_t *ev)
{
    ngx_http_rivet_waiter_t *waiter = ev->data;
    ngx_http_rivet_finder_t *finder = waiter->finder;

    finder->timed_out = ngx_rivet_since(finder->deadline) >= 0;

    /* nobody has told of a change, so only the records can */

    if (ev->timedout) {
        ev->timedout = 0;
        finder->lookup.failed_at = ngx_current_msec;
    }

    ngx_http_rivet_find_resume(
        finder, finder->lookup.waiting || (waiter->pausing && finder->timed_out)
                    ? NGX_HTTP_RIVET_FIND_TIMED_OUT
                    : NGX_HTTP_RIVET_FIND_WOKEN);
}


static void
ngx_http_rivet_waiter_on_change(ngx_http_rivet_waiter_t *waiter)
{
    if (waiter->pausing) {
        ngx_http_rivet_wake(waiter->finder);

    } else {
        waiter->changed = 1;
    }
}


static void
ngx_http_rivet_waiter_on_actor(ngx_rivet_watcher_t *watcher)
{
    ngx_http_rivet_waiter_on_change(
        ngx_queue_data(watcher, ngx_http_rivet_waiter_t, actor));
}


static void
ngx_http_rivet_waiter_on_worker(ngx_rivet_watcher_t *watcher)
{
    ngx_http_rivet_waiter_on_change(
        ngx_queue_data(watcher, ngx_http_rivet_waiter_t, worker));
}


static ngx_http_rivet_waiter_t *
ngx_http_rivet_waiter(ngx_http_rivet_finder_t *finder)
{
    ngx_http_rivet_waiter_t *waiter;

    if (finder->waiter) {
        return finder->waiter;
    }

    waiter = ngx_http_rivet_wait_create(finder->request,
                                        sizeof(ngx_http_rivet_waiter_t),
                                        ngx_http_rivet_waiter_cleanup);
    if (waiter == NULL) {
        ngx_rivet_lookup_cancel(&finder->lookup);
        return NULL;
    }

    waiter->finder = finder;
    waiter->event.handler = ngx_http_rivet_waiter_on_event;
    waiter->event.data = waiter;
    waiter->event.log = finder->request->connection->log;
    waiter->actor.handler = ngx_http_rivet_waiter_on_actor;
    waiter->worker.handler = ngx_http_rivet_waiter_on_worker;

    return finder->waiter = waiter;
}


/*
 * Waiting requests may have half of "worker_connections". A group gets two
 * thirds of what the others leave of that, so there is always room for the
 * next. Where little is spare, it gets only as many as could then connect to a
 * worker. A request that its group has let in is not turned away later.
 */

static ngx_flag_t
ngx_http_rivet_waiter_admit(ngx_http_rivet_waiter_t *waiter)
{
    uint32_t *group = ngx_http_rivet_find_group(waiter->finder);

    if (group != waiter->group
        && (*group + 2 * ngx_http_rivet_waiting.total >= ngx_cycle->connection_n
            || *group > ngx_http_rivet_spare_connections()))
    {
        return 0;
    }

    waiter->group = group;
    waiter->counted = 1;

    ngx_http_rivet_waiting.total++;
    ++*group;

    return 1;
}


static ngx_int_t
ngx_http_rivet_find_suspend(ngx_http_rivet_finder_t *finder, ngx_msec_t delay)
{
    ngx_msec_int_t           left;
    ngx_http_request_t      *r = finder->request;
    ngx_http_rivet_waiter_t *waiter = ngx_http_rivet_waiter(finder);

    if (waiter == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (finder->deadline == 0) {
        finder->deadline =
            (ngx_current_msec + ngx_http_rivet_loc_conf(r)->timeout) | 1;
    }

    left = -ngx_rivet_since(finder->deadline);

    finder->timed_out = left <= 0;
    finder->crowded = left > 0 && delay && !ngx_http_rivet_waiter_admit(waiter);

    if (finder->timed_out || finder->crowded) {
        return NGX_DECLINED;
    }

    if (delay) {
        ngx_add_timer(&waiter->event, ngx_min(delay, (ngx_msec_t) left));

    } else {
        ngx_http_rivet_wake(finder);
    }

    waiter->since = ngx_current_msec;
    r->connection->log->action = "looking for the actor's worker";

    return ngx_http_rivet_suspend(r);
}


ngx_int_t
ngx_http_rivet_sleep(ngx_http_rivet_finder_t *finder)
{
    return ngx_http_rivet_find_suspend(finder, NGX_TIMER_INFINITE);
}


void
ngx_http_rivet_wake(ngx_http_rivet_finder_t *finder)
{
    ngx_event_t *event = &finder->waiter->event;

    ngx_post_event(event, &ngx_posted_events);
}


ngx_int_t
ngx_http_rivet_back_off(ngx_http_rivet_finder_t *finder, ngx_flag_t shared)
{
    ngx_int_t                rc;
    ngx_msec_t               pause = finder->pause;
    ngx_rivet_topic_t        topic;
    ngx_rivet_lookup_t      *lookup = &finder->lookup;
    ngx_http_rivet_waiter_t *waiter = ngx_http_rivet_waiter(finder);

    if (waiter == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    finder->pause = pause ? ngx_min(2 * pause, NGX_HTTP_RIVET_PAUSE_MAX)
                          : NGX_HTTP_RIVET_PAUSE_MIN;

    topic = lookup->route_failed && lookup->answer != NGX_RIVET_NO_WORKER
                ? ngx_rivet_worker_topic(lookup->route.worker)
                : NGX_RIVET_TOPIC_READY;

    /* only one who has missed no change can count on being woken */

    if (shared && topic == waiter->worker.topic && !waiter->changed) {
        pause = ngx_max(pause, (ngx_msec_t) *ngx_http_rivet_find_group(finder)
                                   * NGX_HTTP_RIVET_PAUSE_SHARED);
    }

    ngx_rivet_watch(&waiter->worker, topic);
    ngx_rivet_watch(&waiter->actor,
                    ngx_rivet_actor_topic(&lookup->fingerprint));

    /* so that the requests that one failure stopped do not move in step */

    rc = ngx_http_rivet_find_suspend(
        finder, pause - (ngx_msec_t) ngx_random() % (pause / 4 + 1));

    waiter->pausing = rc == NGX_DONE;
    waiter->changed = 0;

    return rc;
}


/* Gives the lookup an outcome without waiting for one. */

static ngx_int_t
ngx_http_rivet_find_give_up(ngx_http_rivet_finder_t *finder)
{
    ngx_rivet_lookup_t *lookup = &finder->lookup;

    ngx_rivet_lookup_cancel(lookup);

    if (lookup->doubtful) {
        lookup->answer = NGX_RIVET_FOUND;
        return NGX_OK;
    }

    if (lookup->answer == NGX_RIVET_NO_WORKER && !finder->crowded) {
        lookup->cause = NGX_RIVET_CAUSE_NO_WORKER;
        ngx_str_set(&lookup->reason,
                    "the actor's pool has no ready worker with room");
        return NGX_OK;
    }

    lookup->answer = NGX_RIVET_UNAVAILABLE;

    if (finder->crowded) {
        lookup->cause = NGX_RIVET_CAUSE_OVERLOAD;
        ngx_str_set(&lookup->reason, "too many requests are waiting, "
                                     "see \"worker_connections\"");

    } else if (lookup->in_line) {
        lookup->cause = NGX_RIVET_CAUSE_OVERLOAD;
        ngx_str_set(&lookup->reason, "too many lookups were ahead of it");

    } else if (lookup->cause != NGX_RIVET_CAUSE_UNKNOWN_IDS) {
        lookup->cause = NGX_RIVET_CAUSE_STORE;
        ngx_str_set(&lookup->reason, "the store did not answer in time");
    }

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_find(ngx_http_rivet_finder_t *finder)
{
    ngx_int_t             rc;
    ngx_rivet_lookup_t   *lookup = &finder->lookup;
    ngx_http_rivet_find_e state = finder->state;

    finder->state = NGX_HTTP_RIVET_FIND_IDLE;
    lookup->handler = ngx_http_rivet_find_on_lookup;
    lookup->data = finder;
    lookup->client = finder->request->connection->sockaddr;

    if (state == NGX_HTTP_RIVET_FIND_TIMED_OUT) {
        return ngx_http_rivet_find_give_up(finder);
    }

    if (state != NGX_HTTP_RIVET_FIND_ANSWERED
        && ngx_rivet_lookup(ngx_http_rivet_find_directory(finder), lookup)
               != NGX_OK)
    {
        lookup->cause = NGX_RIVET_CAUSE_STORE;

        rc = ngx_http_rivet_find_suspend(finder, lookup->doubtful
                                                     ? NGX_HTTP_RIVET_PROMPT
                                                     : NGX_TIMER_INFINITE);

    } else if (lookup->answer == NGX_RIVET_NO_WORKER && !lookup->record
               && (!lookup->passive || lookup->create))
    {
        rc = ngx_http_rivet_back_off(finder, 1);

    } else if (lookup->answer == NGX_RIVET_UNAVAILABLE && lookup->keeps_absence
               && lookup->cause == NGX_RIVET_CAUSE_UNKNOWN_IDS)
    {
        /* a fallback's actors are real, though they have no record */
        rc = ngx_http_rivet_back_off(finder, 0);

    } else {
        return NGX_OK;
    }

    return rc == NGX_DECLINED ? ngx_http_rivet_find_give_up(finder) : rc;
}
