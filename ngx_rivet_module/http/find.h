/*
 * A request that waits for its actor to have a worker. When a wait is over,
 * the content handler runs again, and finds the finder's "state" set.
 */

#ifndef NGX_HTTP_RIVET_FIND_H
#define NGX_HTTP_RIVET_FIND_H

#include "http/module.h"

typedef enum {
    NGX_HTTP_RIVET_FIND_IDLE = 0,
    NGX_HTTP_RIVET_FIND_WOKEN,
    NGX_HTTP_RIVET_FIND_ANSWERED,
    NGX_HTTP_RIVET_FIND_TIMED_OUT
} ngx_http_rivet_find_e;

/* Zeroed, and from the request's pool. */
typedef struct {
    ngx_rivet_lookup_t    lookup; /* the caller sets "id" and "create" */
    ngx_http_request_t   *request;
    ngx_http_rivet_find_e state;
    ngx_msec_t            waited;

    /* The finder's own. */
    ngx_event_t *event; /* NULL unless it has had to wait */
    ngx_msec_t   deadline;
    ngx_msec_t   since;
    ngx_msec_t   pause;
} ngx_http_rivet_finder_t;

/*
 * Looks the actor up, again and again while it has no worker, for at most
 * "rivet_timeout". NGX_OK: the lookup has its outcome. Anything else is for the
 * content handler to return; after NGX_DONE it must call this again.
 */
ngx_int_t ngx_http_rivet_find(ngx_http_rivet_finder_t *finder);

/*
 * These wait too: for a pause that grows with each call, or for
 * ngx_http_rivet_wake(). They return NGX_DECLINED if the time is up.
 */
ngx_int_t ngx_http_rivet_back_off(ngx_http_rivet_finder_t *finder);
ngx_int_t ngx_http_rivet_sleep(ngx_http_rivet_finder_t *finder);

void ngx_http_rivet_wake(ngx_http_rivet_finder_t *finder);

#endif
