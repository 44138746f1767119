/* A request that waits for its actor to have a worker. */

#ifndef NGX_HTTP_RIVET_FIND_H
#define NGX_HTTP_RIVET_FIND_H

#include "http/module.h"


typedef struct ngx_http_rivet_finder_s ngx_http_rivet_finder_t;

/* Zeroed, and from the request's pool. */
struct ngx_http_rivet_finder_s {
    ngx_rivet_lookup_t  lookup; /* the caller sets "id" and "create" */
    ngx_http_request_t *request;

    /* Takes the lookup's outcome, and returns as a content handler does. */
    ngx_int_t (*found)(ngx_http_rivet_finder_t *finder);
    void *data;

    ngx_msec_t waited;

    /* The finder's own. */

    ngx_event_t *event; /* NULL unless it has had to wait */
    ngx_msec_t   deadline;
    ngx_msec_t   since;
    ngx_msec_t   pause;
};


/*
 * Looks the actor up, again and again while it has no worker, for at most
 * "rivet_timeout". Returns as a content handler does: with the result of
 * found(), or with NGX_DONE, and then finalizes the request with that result
 * later. If the client leaves, found() is not called.
 */
ngx_int_t ngx_http_rivet_find(ngx_http_rivet_finder_t *finder);

/*
 * These return as a content handler does too, and look the actor up again
 * later: after a pause that grows with each call, or on ngx_http_rivet_wake().
 * They return NGX_DECLINED, and do nothing, if the time is up.
 */
ngx_int_t ngx_http_rivet_find_again(ngx_http_rivet_finder_t *finder);
ngx_int_t ngx_http_rivet_sleep(ngx_http_rivet_finder_t *finder);

void ngx_http_rivet_wake(ngx_http_rivet_finder_t *finder);

#endif
