#include "http/proxy/peers.h"
#include "core/timer.h"


/*
 * One sweep closes what has been idle too long, which spares each request a
 * timer. A connection is never used after it expired, swept or not.
 */
#define NGX_HTTP_RIVET_SWEEP 500


static ngx_http_rivet_peer_t *ngx_http_rivet_peers[NGX_RIVET_WORKERS_MAX];
static ngx_uint_t             ngx_http_rivet_npeers;
static ngx_event_t            ngx_http_rivet_sweeper;


static void
ngx_http_rivet_conn_remove(ngx_http_rivet_conn_t *conn)
{
    ngx_queue_remove(&conn->queue);
    conn->peer->nidle--;
}


static void
ngx_http_rivet_conn_close(ngx_http_rivet_conn_t *conn)
{
    ngx_connection_t *c = conn->connection;

    ngx_http_rivet_conn_remove(conn);

#if (NGX_HTTP_SSL)
    if (c->ssl) {
        c->ssl->no_wait_shutdown = 1;
        c->ssl->no_send_shutdown = 1;
        (void) ngx_ssl_shutdown(c);
    }
#endif

    ngx_destroy_pool(c->pool);
    ngx_close_connection(c);
}


/* Closes all its idle connections, or the expired; nginx may take the rest. */

static void
ngx_http_rivet_peer_prune(ngx_http_rivet_peer_t *peer, ngx_flag_t all)
{
    ngx_queue_t           *q, *next;
    ngx_http_rivet_conn_t *conn;

    for (q = ngx_queue_head(&peer->idle); q != ngx_queue_sentinel(&peer->idle);
         q = next)
    {
        next = ngx_queue_next(q);
        conn = ngx_queue_data(q, ngx_http_rivet_conn_t, queue);

        if (all || ngx_rivet_since(conn->expires) >= 0) {
            ngx_http_rivet_conn_close(conn);

        } else if (!conn->connection->reusable) {
            ngx_reusable_connection(conn->connection, 1);
        }
    }
}


void
ngx_http_rivet_peer_reset(ngx_http_rivet_peer_t *peer)
{
    ngx_http_rivet_peer_prune(peer, 1);

    peer->connections_version++;

#if (NGX_HTTP_SSL)
    if (peer->session) {
        ngx_ssl_free_session(peer->session);
        peer->session = NULL;
    }
#endif
}


static ngx_http_rivet_peer_t *
ngx_http_rivet_peer_refresh(ngx_rivet_directory_t *dir,
                            ngx_http_rivet_peer_t *peer,
                            ngx_rivet_worker_ref_t ref)
{
    ngx_str_t               was, address;
    ngx_flag_t              same;
    ngx_rivet_worker_info_t info;

    peer->version = ngx_rivet_worker_copy(dir, ref, &info);
    if (peer->version == 0) {
        return NULL;
    }

    was = (ngx_str_t){ peer->info.address_len, peer->info.address };
    address = (ngx_str_t){ info.address_len, info.address };
    same = peer->ref == ref && ngx_rivet_text_equal(&was, &address);

    if (!same) {
        ngx_http_rivet_resolve_cancel(peer);
    }

    ngx_rivet_tally_assign(&peer->tally, ref, &peer->info);

    peer->ref = ref;
    peer->info = info;

    if (!same) {
        ngx_http_rivet_peer_reset(peer);

        /* it was valid when the record was read */

        address.data = peer->info.address;
        (void) ngx_rivet_address_parse(&peer->endpoint, &address);

        peer->named = peer->endpoint.socklen == 0;
        peer->resolved = 0;
    }

    return peer;
}


ngx_http_rivet_peer_t *
ngx_http_rivet_peer(ngx_rivet_directory_t *dir, ngx_rivet_worker_ref_t ref)
{
    ngx_uint_t             index = ngx_rivet_worker_index(ref);
    ngx_http_rivet_peer_t *peer = ngx_http_rivet_peers[index];

    if (peer == NULL) {
        peer = ngx_pcalloc(ngx_cycle->pool, sizeof(ngx_http_rivet_peer_t));
        if (peer == NULL) {
            return NULL;
        }

        ngx_queue_init(&peer->idle);
        ngx_queue_init(&peer->waiters);

        ngx_http_rivet_peers[index] = peer;
        ngx_http_rivet_npeers = ngx_max(ngx_http_rivet_npeers, index + 1);
    }

    if (peer->version && peer->version == ngx_rivet_worker_version(dir, ref)) {
        return peer;
    }

    return ngx_http_rivet_peer_refresh(dir, peer, ref);
}


ngx_http_rivet_conn_t *
ngx_http_rivet_peer_take(ngx_http_rivet_peer_t *peer, uint64_t identity)
{
    ngx_queue_t           *q;
    ngx_connection_t      *c;
    ngx_http_rivet_conn_t *conn;

    for (q = ngx_queue_head(&peer->idle); q != ngx_queue_sentinel(&peer->idle);
         q = ngx_queue_next(q))
    {
        conn = ngx_queue_data(q, ngx_http_rivet_conn_t, queue);

        if (conn->identity != identity || ngx_rivet_since(conn->expires) >= 0) {
            continue;
        }

        ngx_http_rivet_conn_remove(conn);

        c = conn->connection;
        c->idle = 0;
        c->sent = 0;

        if (c->reusable) {
            ngx_reusable_connection(c, 0);
        }

        return conn;
    }

    return NULL;
}


/* Between requests a worker has nothing to say but goodbye. */

static void
ngx_http_rivet_conn_on_read(ngx_event_t *ev)
{
    u_char            byte;
    ngx_connection_t *c = ev->data;

    if (c->close || c->recv(c, &byte, 1) != NGX_AGAIN
        || ngx_handle_read_event(ev, 0) != NGX_OK)
    {
        ngx_http_rivet_conn_close(c->data);
    }
}


static void
ngx_http_rivet_peers_sweep(ngx_event_t *ev)
{
    ngx_uint_t i, left = 0;

    for (i = 0; i < ngx_http_rivet_npeers; i++) {
        if (ngx_http_rivet_peers[i]) {
            ngx_http_rivet_peer_prune(ngx_http_rivet_peers[i], 0);
            left += ngx_http_rivet_peers[i]->nidle;
        }
    }

    if (left) {
        ngx_add_timer(ev, NGX_HTTP_RIVET_SWEEP);
    }
}


void
ngx_http_rivet_peer_keep(ngx_http_rivet_conn_t *conn, ngx_uint_t max)
{
    ngx_connection_t      *c = conn->connection;
    ngx_http_rivet_peer_t *peer = conn->peer;

    if (peer->nidle >= max) {
        ngx_http_rivet_conn_close(ngx_queue_data(ngx_queue_last(&peer->idle),
                                                 ngx_http_rivet_conn_t, queue));
    }

    ngx_queue_insert_head(&peer->idle, &conn->queue);
    peer->nidle++;

    ngx_rivet_timer_stop(c->read);

    ngx_rivet_timer_stop(c->write);

    c->data = conn;
    c->idle = 1;
    c->read->delayed = 0;
    c->read->handler = ngx_http_rivet_conn_on_read;
    c->write->handler = ngx_http_empty_handler;
    c->log = c->read->log = c->write->log = c->pool->log = ngx_cycle->log;

    /*
     * With many workers, idle connections must not crowd out clients. While
     * there is room that can wait for the sweep, which most never see.
     */

    if (ngx_cycle->free_connection_n < ngx_cycle->connection_n / 2) {
        ngx_reusable_connection(c, 1);
    }

    if (!ngx_http_rivet_sweeper.timer_set) {
        ngx_rivet_timer_init(&ngx_http_rivet_sweeper,
                             ngx_http_rivet_peers_sweep, (void *) ngx_cycle,
                             ngx_cycle->log);

        ngx_add_timer(&ngx_http_rivet_sweeper, NGX_HTTP_RIVET_SWEEP);
    }

    if (c->read->ready) {
        ngx_http_rivet_conn_on_read(c->read);
    }
}
