#include "http/find.h"

#include "core/timer.h"
#include "http/wait.h"


#define NGX_HTTP_RIVET_PAUSE_MIN 10
#define NGX_HTTP_RIVET_PAUSE_MAX 320


static void
ngx_http_rivet_find_stop(void *data)
{
    ngx_http_rivet_finder_t *finder = ((ngx_event_t *) data)->data;

    ngx_rivet_lookup_cancel(&finder->lookup);

    ngx_rivet_event_cancel(finder->event);
}


static void
ngx_http_rivet_find_resume(ngx_http_rivet_finder_t *finder,
                           ngx_http_rivet_find_e    state)
{
    ngx_http_request_t *r = finder->request;

    ngx_http_rivet_find_stop(finder->event);
    finder->waited += ngx_current_msec - finder->since;
    finder->state = state;

    ngx_http_rivet_resume(r);
    ngx_http_rivet_finish(r, r->content_handler(r));
}


static void
ngx_http_rivet_find_on_lookup(ngx_rivet_lookup_t *lookup)
{
    ngx_http_rivet_find_resume(lookup->data, NGX_HTTP_RIVET_FIND_ANSWERED);
}


static ngx_int_t
ngx_http_rivet_find_too_late(ngx_http_rivet_finder_t *finder)
{
    if (finder->lookup.answer == NGX_RIVET_NO_WORKER) {
        ngx_str_set(&finder->lookup.reason,
                    "the actor's pool has no ready worker");

    } else {
        finder->lookup.answer = NGX_RIVET_UNAVAILABLE;
        ngx_str_set(&finder->lookup.reason, "the store did not answer in time");
    }

    return NGX_OK;
}


static void
ngx_http_rivet_find_on_event(ngx_event_t *ev)
{
    ngx_http_rivet_finder_t *finder = ev->data;

    ngx_http_rivet_find_resume(finder, finder->lookup.waiting
                                           ? NGX_HTTP_RIVET_FIND_TIMED_OUT
                                           : NGX_HTTP_RIVET_FIND_WOKEN);
}


/* Only a request that has to wait pays for this. */

static ngx_int_t
ngx_http_rivet_find_suspend(ngx_http_rivet_finder_t *finder, ngx_msec_t delay)
{
    ngx_msec_int_t      left;
    ngx_http_request_t *r = finder->request;

    if (finder->deadline == 0) {
        finder->deadline =
            (ngx_current_msec + ngx_http_rivet_loc_conf(r)->timeout) | 1;
    }

    left = -ngx_rivet_since(finder->deadline);
    if (left <= 0) {
        return NGX_DECLINED;
    }

    /* only a request that has to wait pays for this */
    if (finder->event == NULL) {
        finder->event = ngx_http_rivet_wait_create(r, sizeof(ngx_event_t),
                                                   ngx_http_rivet_find_stop);
        if (finder->event == NULL) {
            ngx_rivet_lookup_cancel(&finder->lookup);
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        }

        finder->event->handler = ngx_http_rivet_find_on_event;
        finder->event->data = finder;
        finder->event->log = r->connection->log;
    }

    if (delay) {
        ngx_add_timer(finder->event, ngx_min(delay, (ngx_msec_t) left));
    } else {
        ngx_http_rivet_wake(finder);
    }

    finder->since = ngx_current_msec;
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
    ngx_post_event(finder->event, &ngx_posted_events);
}


ngx_int_t
ngx_http_rivet_back_off(ngx_http_rivet_finder_t *finder)
{
    ngx_msec_t pause = finder->pause;

    finder->pause = pause ? ngx_min(2 * pause, NGX_HTTP_RIVET_PAUSE_MAX)
                          : NGX_HTTP_RIVET_PAUSE_MIN;

    /* so that the requests that one failure stopped do not move in step */

    return ngx_http_rivet_find_suspend(
        finder, pause - (ngx_msec_t) ngx_random() % (pause / 4 + 1));
}


ngx_int_t
ngx_http_rivet_find(ngx_http_rivet_finder_t *finder)
{
    ngx_int_t              rc;
    ngx_rivet_lookup_t    *lookup = &finder->lookup;
    ngx_http_rivet_find_e  state = finder->state;
    ngx_rivet_directory_t *dir =
        ngx_http_rivet_main_conf(finder->request)->directory;

    finder->state = NGX_HTTP_RIVET_FIND_IDLE;
    lookup->handler = ngx_http_rivet_find_on_lookup;
    lookup->data = finder;

    if (state == NGX_HTTP_RIVET_FIND_TIMED_OUT) {
        return ngx_http_rivet_find_too_late(finder);
    }

    if (state != NGX_HTTP_RIVET_FIND_ANSWERED
        && ngx_rivet_lookup(dir, lookup) != NGX_OK)
    {
        rc = ngx_http_rivet_sleep(finder);
        if (rc != NGX_DECLINED) {
            return rc;
        }

        ngx_rivet_lookup_cancel(lookup);
        return ngx_http_rivet_find_too_late(finder);
    }

    if (lookup->answer != NGX_RIVET_NO_WORKER || lookup->passive) {
        return NGX_OK;
    }

    rc = ngx_http_rivet_back_off(finder);

    return rc == NGX_DECLINED ? NGX_OK : rc;
}
