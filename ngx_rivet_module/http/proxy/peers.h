/* What one process keeps for each worker: its address and idle connections. */

#ifndef NGX_HTTP_RIVET_PROXY_PEERS_H
#define NGX_HTTP_RIVET_PROXY_PEERS_H

#include "directory/traffic/traffic.h"
#include "http/module.h"


/* Never freed, but used for another worker if the directory's place is. */
typedef struct {
    ngx_uint_t version; /* of "info" */
    ngx_uint_t
        connections_version; /* rises when they are no longer to be kept */
    ngx_queue_t idle;        /* the last one used comes first */
    ngx_uint_t  nidle;

    ngx_flag_t down; /* unreachable, and silent since */
    ngx_msec_t down_since;

    ngx_uint_t unanswered; /* attempts that are connecting, or have been sent */
    ngx_msec_t silent_since; /* its last answer, or when they began to wait */
    ngx_uint_t trials;       /* attempts let through in spite of a silence */
    ngx_msec_t trials_since; /* that silence's start */

    ngx_rivet_tally_t tally;

    ngx_rivet_address_t endpoint; /* "socklen" is 0 while it is unresolved */
    ngx_flag_t          named;    /* by a host name */
    ngx_flag_t          failed;   /* at that address */
    time_t              resolved; /* until */
    ngx_resolver_ctx_t *resolving;
    ngx_queue_t waiters; /* requests that have no address until it ends */

#if (NGX_HTTP_SSL)
    ngx_ssl_session_t *session;
    uint64_t           session_identity;
#endif

    ngx_rivet_worker_ref_t  ref;
    ngx_rivet_worker_info_t info;
} ngx_http_rivet_peer_t;

/* Goes with a connection, in the connection's pool. */
typedef struct {
    ngx_queue_t            queue;
    ngx_connection_t      *connection;
    ngx_http_rivet_peer_t *peer;
    uint64_t               identity; /* of its TLS settings; 0 without */
    ngx_msec_t             expires;
} ngx_http_rivet_conn_t;


/* Up to date. NULL if the worker is gone, or memory ran out. */
ngx_http_rivet_peer_t *ngx_http_rivet_peer(ngx_rivet_directory_t *dir,
                                           ngx_rivet_worker_ref_t ref);

/* Its address has changed: closes its idle connections. */
void ngx_http_rivet_peer_reset(ngx_http_rivet_peer_t *peer);

/* In resolve.c; its waiters go on. */
void ngx_http_rivet_resolve_cancel(ngx_http_rivet_peer_t *peer);

/* An idle connection, or NULL. */
ngx_http_rivet_conn_t *ngx_http_rivet_peer_take(ngx_http_rivet_peer_t *peer,
                                                uint64_t identity);

/* Takes the conn's connection over; at most "max" of the peer's stay idle. */
void ngx_http_rivet_peer_keep(ngx_http_rivet_conn_t *conn, ngx_uint_t max);

#endif
