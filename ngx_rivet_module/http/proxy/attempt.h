/* What the parts of the router share: one request's attempts. */

#ifndef NGX_HTTP_RIVET_ROUTER_H
#define NGX_HTTP_RIVET_ROUTER_H

#include "http/proxy/find.h"
#include "http/proxy/peers.h"


/* "rivet_workers" */
typedef struct {
    ngx_uint_t   keepalive;
    ngx_msec_t   idle;
    ngx_array_t *allow;
} ngx_http_rivet_pool_conf_t;

/* A copy, because the logs want it and the peer may change before that. */
typedef struct {
    ngx_str_t name;
    size_t    host_len; /* of a host name that "name" begins with; else 0 */
    socklen_t socklen;
    ngx_sockaddr_t sockaddr;
} ngx_http_rivet_destination_t;

typedef struct ngx_http_rivet_router_s ngx_http_rivet_router_t;

struct ngx_http_rivet_router_s {
    ngx_http_rivet_finder_t finder;
    ngx_http_rivet_ctx_t   *ctx;
    ngx_rivet_directory_t  *directory;
    const char *failure; /* why the last attempt did not take, if one has not */

    /* Of the attempt that is under way. */

    ngx_http_upstream_t          *upstream;
    ngx_rivet_route_t             route;
    ngx_http_rivet_peer_t        *peer;
    ngx_uint_t                    era;
    ngx_http_rivet_destination_t *destination;
    ngx_http_rivet_pool_conf_t   *pool;
    ngx_http_rivet_link_t        *link;
    uint64_t                      identity;
    ngx_msec_t idle; /* how long the connection may be kept */

    ngx_http_handler_pt create_request;
    ngx_http_handler_pt reinit_request;
    ngx_http_handler_pt process_header;

    ngx_queue_t queue; /* among the watched, or a peer's waiters */
    ngx_msec_t  doomed_at;

    unsigned pinned : 1; /* a slice: only its parent's route will do */
    unsigned resolving : 1;
    unsigned refused : 1;
    unsigned hopeless : 1; /* it cannot be sent again */
    unsigned stream : 1;   /* its response has no end in sight */
    unsigned doomed : 1;
    unsigned checking : 1;
};


/* route.c */

/* From an upstream's callback: gives the attempt up for another. */
void ngx_http_rivet_replay(ngx_http_rivet_router_t *router,
                           const char              *failure);

/* forward.c: hooks the request's new upstream. */

ngx_int_t ngx_http_rivet_forward(ngx_http_request_t *r);

/* balancer.c */

char *ngx_http_rivet_workers(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);

/* After configuration. */
ngx_int_t ngx_http_rivet_balancer_check(ngx_conf_t *cf);

/* NULL unless the upstream is one of "rivet_workers". */
ngx_http_rivet_pool_conf_t *ngx_http_rivet_balancer_conf(
    ngx_http_upstream_t *u);

/* resolve.c */

/* Starts to, if it is time. NGX_DECLINED if the location has no resolver. */
ngx_int_t ngx_http_rivet_resolve(ngx_http_request_t    *r,
                                 ngx_http_rivet_peer_t *peer);

/* While its peer is being resolved. Returns as ngx_http_rivet_sleep() does. */
ngx_int_t ngx_http_rivet_resolve_wait(ngx_http_rivet_router_t *router);
void      ngx_http_rivet_resolve_leave(void *data);

/* watch.c: ends requests whose worker died, and streams whose actor left. */

void ngx_http_rivet_watch_start(ngx_rivet_directory_t *dir);
void ngx_http_rivet_watch(ngx_http_rivet_router_t *router);
void ngx_http_rivet_unwatch(ngx_http_rivet_router_t *router);

#endif
