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
    ngx_rivet_lookup_t    lookup; /* the caller says what to look for */
    ngx_http_request_t   *request;
    ngx_http_rivet_find_e state;
    ngx_msec_t            waited;

    /* Why it may wait no more. */
    unsigned timed_out : 1;
    unsigned crowded : 1; /* too many others are waiting */

    /* The finder's own. */
    struct ngx_http_rivet_waiter_s *waiter; /* NULL unless it has had to wait */
    ngx_msec_t                      deadline;
    ngx_msec_t                      pause;
} ngx_http_rivet_finder_t;

/* Those of "worker_connections" that are free, or that nginx may take back. */
#define ngx_http_rivet_spare_connections()                                     \
    (ngx_cycle->free_connection_n + ngx_cycle->reusable_connections_n)

/*
 * Looks the actor up, again and again while it has no worker, for at most
 * "rivet_timeout". NGX_OK: the lookup has its outcome. Anything else is for the
 * content handler to return; after NGX_DONE it must call this again.
 */
ngx_int_t ngx_http_rivet_find(ngx_http_rivet_finder_t *finder);

/*
 * These wait too, or return NGX_DECLINED if the request may wait no more.
 *
 * The first pauses, longer with each call, and no longer than until the actor
 * or its failed worker changes. With "shared", the lookup's whole group waits
 * for one thing, so the more they are, the less often each tries.
 *
 * The second waits for ngx_http_rivet_wake().
 */
ngx_int_t ngx_http_rivet_back_off(ngx_http_rivet_finder_t *finder,
                                  ngx_flag_t               shared);
ngx_int_t ngx_http_rivet_sleep(ngx_http_rivet_finder_t *finder);

void ngx_http_rivet_wake(ngx_http_rivet_finder_t *finder);

#endif
