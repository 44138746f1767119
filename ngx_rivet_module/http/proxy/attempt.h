/* What the files of the proxy share: a request's attempts at its worker. */

#ifndef NGX_HTTP_RIVET_PROXY_ATTEMPT_H
#define NGX_HTTP_RIVET_PROXY_ATTEMPT_H

#include "http/find.h"
#include "http/hooks/attempt.h"
#include "http/proxy/peers.h"
#include "http/proxy/proxy.h"

/* "rivet_workers" */
typedef struct {
    ngx_uint_t   keepalive;
    ngx_msec_t   idle;
    ngx_array_t *allow;
} ngx_http_rivet_workers_conf_t;

typedef struct ngx_http_rivet_attempt_s ngx_http_rivet_attempt_t;

/* Why an attempt did not take. */
typedef struct {
    ngx_rivet_cause_e cause;
    const char       *text; /* follows the worker's name; NULL if none failed */
} ngx_http_rivet_failure_t;

/* What lasts from one attempt to the next. */
typedef struct ngx_http_rivet_proxy_s {
    ngx_http_rivet_finder_t   finder;
    ngx_http_rivet_ctx_t     *ctx;
    ngx_rivet_directory_t    *directory;
    ngx_rivet_route_t         route;   /* the latest that was tried */
    ngx_http_rivet_attempt_t *attempt; /* the latest, or NULL */
    ngx_http_rivet_failure_t  failure; /* the latest */
    ngx_queue_t queue; /* among a peer's waiters, while "resolving" */

    unsigned pinned : 1; /* a slice: only its parent's route will do */
    unsigned resolving : 1;
    unsigned cannot_replay : 1;
} ngx_http_rivet_proxy_t;

/* One run of the stock proxy, at one address. */
struct ngx_http_rivet_attempt_s {
    ngx_http_rivet_proxy_t        *proxy;
    ngx_http_upstream_t           *upstream;
    ngx_http_rivet_workers_conf_t *conf;
    ngx_http_rivet_peer_t         *peer;
    ngx_uint_t peer_version; /* its "connections_version" at the start */

    /* Copies, because the logs want them and the peer may change before. */
    ngx_str_t address;
    size_t    host_len; /* of a host name that "address" begins with; else 0 */
    socklen_t socklen;
    ngx_sockaddr_t sockaddr;

    ngx_http_rivet_conn_t *conn;
    uint64_t               identity;
    ngx_msec_t             idle; /* how long the connection may be kept */

    /* count.c's */
    ngx_msec_t began;
    unsigned   unanswered : 1;
    unsigned   counted : 1;
    unsigned   socket : 1;

    /* watch.c's */
    ngx_rivet_watcher_t worker;
    ngx_rivet_watcher_t actor; /* if the response has no end in sight */
    ngx_queue_t         queue; /* among those to be checked, if "planned" */
    ngx_msec_t          must_close_since;
    unsigned            must_close : 1;
    unsigned            planned : 1;

    unsigned refused : 1;
    unsigned abandoned : 1; /* while it is being given up for another */
};

/* proxy.c: from an upstream's callback, gives the attempt up for another. */
void ngx_http_rivet_replay(ngx_http_rivet_attempt_t *attempt,
                           ngx_rivet_cause_e cause, const char *text,
                           ngx_flag_t in_peer_free);

/* forward.c: hooks the request's new upstream. */
ngx_int_t ngx_http_rivet_forward(ngx_http_request_t *r);

/*
 * scrub.c: takes the gateway token and the addressing out of a header that is
 * about to go to the worker. NGX_OK: send it, with "value" perhaps pointed
 * elsewhere. NGX_DECLINED: leave it out. NGX_ERROR: memory ran out.
 */
ngx_int_t ngx_http_rivet_scrub(ngx_http_rivet_ctx_t *ctx, ngx_str_t *name,
                               ngx_str_t *value);

/* balancer.c: NULL unless the upstream is one of "rivet_workers". */
ngx_http_rivet_workers_conf_t *ngx_http_rivet_balancer_conf(
    ngx_http_upstream_t *u);

/* count.c: what an attempt adds to its worker's load, metrics and health. */
void ngx_http_rivet_count_begin(ngx_http_rivet_attempt_t *attempt);
void ngx_http_rivet_count_answer(ngx_http_rivet_attempt_t *attempt);
void ngx_http_rivet_count_end(ngx_http_rivet_attempt_t *attempt,
                              ngx_flag_t                failed);
void ngx_http_rivet_count_unreachable(ngx_http_rivet_attempt_t *attempt);
void ngx_http_rivet_count_no_answer(ngx_http_rivet_attempt_t *attempt);

/*
 * Is the worker silent, with too many of this process's connections? Ask once
 * for each attempt.
 */
ngx_flag_t ngx_http_rivet_count_is_stalled(ngx_http_rivet_peer_t *peer);

/* resolve.c */

/* Starts to, if it is time. NGX_DECLINED if the location has no resolver. */
ngx_int_t ngx_http_rivet_resolve(ngx_http_request_t    *r,
                                 ngx_http_rivet_peer_t *peer);

/* While its peer is being resolved. Returns as ngx_http_rivet_sleep() does. */
ngx_int_t ngx_http_rivet_resolve_wait(ngx_http_rivet_proxy_t *proxy);
void      ngx_http_rivet_resolve_leave(void *data);

/* watch.c: ends requests whose worker died, and streams whose actor left. */
void ngx_http_rivet_watch(ngx_http_rivet_attempt_t *attempt);
void ngx_http_rivet_watch_stream(ngx_http_rivet_attempt_t *attempt);
void ngx_http_rivet_unwatch(ngx_http_rivet_attempt_t *attempt);

#endif
