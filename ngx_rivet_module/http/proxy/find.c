#include "http/proxy/find.h"
#include "core/clock.h"


#define NGX_HTTP_RIVET_PAUSE_MIN 10
#define NGX_HTTP_RIVET_PAUSE_MAX 320


static ngx_int_t ngx_http_rivet_find_conclude(ngx_http_rivet_finder_t *finder);


static void
ngx_http_rivet_find_stop(void *data)
{
    ngx_http_rivet_finder_t *finder = data;

    ngx_rivet_lookup_cancel(&finder->lookup);

    if (finder->event->timer_set) {
        ngx_del_timer(finder->event);
    }

    if (finder->event->posted) {
        ngx_delete_posted_event(finder->event);
    }
}


static void
ngx_http_rivet_find_resume(ngx_http_rivet_finder_t *finder,
                           ngx_int_t (*step)(ngx_http_rivet_finder_t *finder))
{
    ngx_http_request_t *r = finder->request;
    ngx_connection_t   *c = r->connection;

    ngx_http_set_log_request(c->log, r);
    ngx_http_rivet_find_stop(finder);

    finder->waited += ngx_current_msec - finder->since;
    r->read_event_handler = ngx_http_block_reading;

    ngx_http_finalize_request(r, step(finder));
    ngx_http_run_posted_requests(c);
}


static void
ngx_http_rivet_find_on_lookup(ngx_rivet_lookup_t *lookup)
{
    ngx_http_rivet_find_resume(lookup->data, ngx_http_rivet_find_conclude);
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

    return finder->found(finder);
}


static void
ngx_http_rivet_find_on_event(ngx_event_t *ev)
{
    ngx_http_rivet_finder_t *finder = ev->data;

    ngx_http_rivet_find_resume(finder, finder->lookup.waiting
                                           ? ngx_http_rivet_find_too_late
                                           : ngx_http_rivet_find);
}


/* Only a request that has to wait pays for this. */

static ngx_int_t
ngx_http_rivet_find_equip(ngx_http_rivet_finder_t *finder)
{
    ngx_http_cleanup_t *cln;
    ngx_http_request_t *r = finder->request;

    cln = ngx_http_cleanup_add(r, sizeof(ngx_event_t));
    if (cln == NULL) {
        return NGX_ERROR;
    }

    finder->event = cln->data;

    *finder->event = (ngx_event_t){ .handler = ngx_http_rivet_find_on_event,
                                    .data = finder,
                                    .log = r->connection->log };

    cln->handler = ngx_http_rivet_find_stop;
    cln->data = finder;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_find_suspend(ngx_http_rivet_finder_t *finder, ngx_msec_t delay)
{
    ngx_msec_int_t             left;
    ngx_http_request_t        *r = finder->request;
    ngx_http_rivet_loc_conf_t *rlcf;

    if (finder->deadline == 0) {
        rlcf = ngx_http_get_module_loc_conf(r, ngx_http_rivet_module);
        finder->deadline = (ngx_current_msec + rlcf->timeout) | 1;
    }

    left = -ngx_rivet_since(finder->deadline);

    if (left <= 0) {
        return NGX_DECLINED;
    }

    if (finder->event == NULL && ngx_http_rivet_find_equip(finder) != NGX_OK) {
        ngx_rivet_lookup_cancel(&finder->lookup);
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (delay) {
        ngx_add_timer(finder->event, ngx_min(delay, (ngx_msec_t) left));

    } else {
        ngx_http_rivet_wake(finder);
    }

    finder->since = ngx_current_msec;

    r->connection->log->action = "looking for the actor's worker";
    r->read_event_handler = ngx_http_test_reading;
    r->write_event_handler = ngx_http_request_empty_handler;
    r->main->count++;

    return NGX_DONE;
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
ngx_http_rivet_find_again(ngx_http_rivet_finder_t *finder)
{
    ngx_msec_t pause = finder->pause;

    finder->pause = pause ? ngx_min(2 * pause, NGX_HTTP_RIVET_PAUSE_MAX)
                          : NGX_HTTP_RIVET_PAUSE_MIN;

    /* so that the requests that one failure stopped do not move in step */

    return ngx_http_rivet_find_suspend(
        finder, pause - (ngx_msec_t) ngx_random() % (pause / 4 + 1));
}


static ngx_int_t
ngx_http_rivet_find_conclude(ngx_http_rivet_finder_t *finder)
{
    ngx_int_t rc;

    if (finder->lookup.answer == NGX_RIVET_NO_WORKER && !finder->lookup.passive)
    {
        rc = ngx_http_rivet_find_again(finder);

        if (rc != NGX_DECLINED) {
            return rc;
        }
    }

    return finder->found(finder);
}


ngx_int_t
ngx_http_rivet_find(ngx_http_rivet_finder_t *finder)
{
    ngx_int_t                   rc;
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf =
        ngx_http_get_module_main_conf(finder->request, ngx_http_rivet_module);

    finder->lookup.handler = ngx_http_rivet_find_on_lookup;
    finder->lookup.data = finder;

    if (ngx_rivet_lookup(rmcf->directory, &finder->lookup) == NGX_OK) {
        return ngx_http_rivet_find_conclude(finder);
    }

    rc = ngx_http_rivet_sleep(finder);

    if (rc != NGX_DECLINED) {
        return rc;
    }

    ngx_rivet_lookup_cancel(&finder->lookup);

    return ngx_http_rivet_find_too_late(finder);
}
