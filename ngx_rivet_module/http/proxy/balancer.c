/* "rivet_workers": an upstream whose one peer is the actor's worker. */

#include "core/conf.h"
#include "core/digest.h"
#include "http/proxy/attempt.h"
#include "store/net/address.h"


static ngx_int_t
ngx_http_rivet_balancer_get(ngx_peer_connection_t *pc, void *data)
{
    ngx_http_rivet_attempt_t *attempt = data;

    pc->name = &attempt->address;

    /* a body or a cache lock may have taken long since the lookup */

    if (!ngx_rivet_worker_is_alive(attempt->proxy->directory,
                                   attempt->proxy->route.worker))
    {
        ngx_http_rivet_replay(attempt, NGX_RIVET_CAUSE_NO_WORKER, "is dead", 0);
        return NGX_ERROR;
    }

    if (!ngx_rivet_address_is_allowed(&attempt->sockaddr.sockaddr,
                                      attempt->conf->allow))
    {
        attempt->proxy->cannot_replay = 1;

        ngx_http_rivet_replay(
            attempt, NGX_RIVET_CAUSE_RECORD,
            "has a link-local, multicast or unspecified address, "
            "and \"rivet_workers\" does not allow it",
            0);

        return NGX_ERROR;
    }

    if (ngx_http_rivet_count_is_stalled(attempt->peer)) {
        if (ngx_http_rivet_would_use_stale(attempt->proxy->ctx->request)) {
            return NGX_BUSY;
        }

        /* only a request that has already waited for a worker may go on */

        attempt->proxy->cannot_replay |= attempt->proxy->failure.text == NULL;

        ngx_http_rivet_replay(
            attempt, NGX_RIVET_CAUSE_UNREACHABLE,
            "has stopped answering, and \"worker_connections\" "
            "are running out",
            0);
        return NGX_ERROR;
    }

    pc->sockaddr = &attempt->sockaddr.sockaddr;
    pc->socklen = attempt->socklen;

    ngx_http_rivet_count_begin(attempt);
    ngx_http_rivet_watch(attempt);

    /* one line for each request is enough */

    if (attempt->proxy->failure.cause == NGX_RIVET_CAUSE_UNREACHABLE
        && ngx_http_rivet_connect_quietly(attempt->proxy->ctx->request)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    attempt->conn =
        attempt->peer_version == attempt->peer->connections_version
            ? ngx_http_rivet_peer_take(attempt->peer, attempt->identity)
            : NULL;

    if (attempt->conn == NULL) {
        return NGX_OK;
    }

    pc->connection = attempt->conn->connection;
    pc->cached = 1;

    return NGX_DONE;
}


static void
ngx_http_rivet_balancer_keep(ngx_peer_connection_t    *pc,
                             ngx_http_rivet_attempt_t *attempt)
{
    ngx_connection_t      *c = pc->connection;
    ngx_http_upstream_t   *u = attempt->upstream;
    ngx_http_rivet_conn_t *conn = attempt->conn;

    if (c == NULL || !u->keepalive || !u->request_body_sent || c->read->eof
        || c->read->error || c->read->timedout || c->write->error
        || c->write->timedout || ngx_exiting || ngx_terminate
        || attempt->idle == 0 || attempt->conf->keepalive == 0
        || attempt->peer_version != attempt->peer->connections_version
        || ngx_handle_read_event(c->read, 0) != NGX_OK)
    {
        return;
    }

    if (conn == NULL) {
        conn = ngx_palloc(c->pool, sizeof(ngx_http_rivet_conn_t));
        if (conn == NULL) {
            return;
        }

        conn->connection = c;
        conn->peer = attempt->peer;
        conn->identity = attempt->identity;
    }

    conn->expires = ngx_current_msec + attempt->idle;
    pc->connection = NULL;

    ngx_http_rivet_peer_keep(conn, attempt->conf->keepalive);
}


static void
ngx_http_rivet_balancer_free(ngx_peer_connection_t *pc, void *data,
                             ngx_uint_t state)
{
    ngx_http_rivet_attempt_t *attempt = data;
    ngx_http_upstream_t      *u = attempt->upstream;

    if (attempt->proxy->failure.text) {
        ngx_http_rivet_log_errors(attempt->proxy->ctx->request);
    }

    ngx_http_rivet_unwatch(attempt);
    ngx_http_rivet_count_end(attempt, (state & NGX_PEER_FAILED) != 0);

    ngx_http_rivet_forbid_retry(pc);

    if (u->request_sent && !attempt->refused) {
        attempt->proxy->ctx->may_have_run = 1;
    }

    if (!(state & NGX_PEER_FAILED)) {
        ngx_http_rivet_balancer_keep(pc, attempt);
        return;
    }

    /* a stale response is for a worker that has failed twice */
    if (u->request_sent
        || (attempt->proxy->failure.text
            && ngx_http_rivet_would_use_stale(attempt->proxy->ctx->request)))
    {
        return;
    }

    /* a host name may have another address */

    attempt->peer->failed = 1;

    ngx_http_rivet_replay(attempt, NGX_RIVET_CAUSE_UNREACHABLE,
                          "could not be reached", 1);
}


#if (NGX_HTTP_SSL)

static ngx_int_t
ngx_http_rivet_balancer_set_session(ngx_peer_connection_t *pc, void *data)
{
    ngx_http_rivet_attempt_t *attempt = data;
    ngx_http_rivet_peer_t    *peer = attempt->peer;

    if (attempt->peer_version != peer->connections_version
        || attempt->identity != peer->session_identity)
    {
        return NGX_OK;
    }

    return ngx_ssl_set_session(pc->connection, peer->session);
}


static void
ngx_http_rivet_balancer_save_session(ngx_peer_connection_t *pc, void *data)
{
    ngx_http_rivet_attempt_t *attempt = data;
    ngx_http_rivet_peer_t    *peer = attempt->peer;

    if (attempt->peer_version != peer->connections_version) {
        return;
    }

    if (peer->session) {
        ngx_ssl_free_session(peer->session);
    }

    peer->session = ngx_ssl_get_session(pc->connection);
    peer->session_identity = attempt->identity;
}


/* A connection serves only requests that would have made the same one. */

static ngx_int_t
ngx_http_rivet_balancer_init_tls(ngx_http_request_t       *r,
                                 ngx_http_rivet_attempt_t *attempt)
{
    u_char                    digest[NGX_RIVET_DIGEST_LEN];
    ngx_http_upstream_t      *u = r->upstream;
    ngx_http_upstream_conf_t *conf = u->conf;
    uintptr_t settings[] = { (uintptr_t) conf->ssl, conf->ssl_verify,
                             conf->ssl_server_name, 0 };
    ngx_str_t parts[3] = { { sizeof(settings), (u_char *) settings } };

    if (attempt->host_len) {
        u->ssl_name.data = attempt->address.data;
        u->ssl_name.len = attempt->host_len;
    }

    parts[1] = u->ssl_name;

    if ((conf->ssl_name
         && ngx_http_complex_value(r, conf->ssl_name, &parts[1]) != NGX_OK)
        || (conf->ssl_certificate
            && ngx_http_complex_value(r, conf->ssl_certificate, &parts[2])
                   != NGX_OK))
    {
        return NGX_ERROR;
    }

    settings[3] = parts[1].len;

    if (ngx_rivet_digest(digest, parts, 3) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_memcpy(&attempt->identity, digest, sizeof(attempt->identity));
    attempt->identity |= 1;

    u->peer.set_session = ngx_http_rivet_balancer_set_session;
    u->peer.save_session = ngx_http_rivet_balancer_save_session;

    return NGX_OK;
}

#endif


static ngx_int_t
ngx_http_rivet_balancer_init_peer(ngx_http_request_t           *r,
                                  ngx_http_upstream_srv_conf_t *uscf)
{
    ngx_http_upstream_t      *u = r->upstream;
    ngx_http_rivet_ctx_t     *ctx = ngx_http_rivet_ctx(r);
    ngx_http_rivet_attempt_t *attempt;

    attempt = ctx && ctx->proxy ? ctx->proxy->attempt : NULL;

    if (attempt == NULL || attempt->upstream != u) {
        ngx_log_error(
            NGX_LOG_ERR, r->connection->log, 0,
            "upstream \"%V\" serves only locations with \"rivet_route\"",
            &uscf->host);
        return NGX_ERROR;
    }

    u->peer.data = attempt;
    u->peer.get = ngx_http_rivet_balancer_get;
    u->peer.free = ngx_http_rivet_balancer_free;
    u->peer.tries = 1;

#if (NGX_HTTP_SSL)
    if (u->ssl) {
        return ngx_http_rivet_balancer_init_tls(r, attempt);
    }
#endif

    return NGX_OK;
}


ngx_http_rivet_workers_conf_t *
ngx_http_rivet_balancer_conf(ngx_http_upstream_t *u)
{
    ngx_http_upstream_srv_conf_t *uscf = u->conf->upstream;

    if (u->resolved || uscf == NULL
        || uscf->peer.init != ngx_http_rivet_balancer_init_peer)
    {
        return NULL;
    }

    return uscf->peer.data;
}


ngx_int_t
ngx_http_rivet_balancer_check(ngx_conf_t *cf)
{
    ngx_uint_t                     i;
    ngx_http_rivet_main_conf_t    *rmcf;
    ngx_http_upstream_srv_conf_t **uscf;

    rmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_module);
    uscf = rmcf->upstreams.elts;

    for (i = 0; i < rmcf->upstreams.nelts; i++) {
        if (ngx_http_rivet_set_balancer(uscf[i],
                                        ngx_http_rivet_balancer_init_peer)
            != NGX_OK)
        {
            ngx_log_error(
                NGX_LOG_EMERG, cf->log, 0,
                "\"rivet_workers\" must be alone in upstream \"%V\" in %s:%ui",
                &uscf[i]->host, uscf[i]->file_name, uscf[i]->line);
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static const ngx_rivet_param_t ngx_http_rivet_workers_params[] = {
    { "keepalive=", ngx_rivet_conf_number,
      offsetof(ngx_http_rivet_workers_conf_t, keepalive), "a number" },
    { "idle=", ngx_rivet_conf_time,
      offsetof(ngx_http_rivet_workers_conf_t, idle), "a time, such as 4s" },
    { "allow=", ngx_rivet_conf_cidr,
      offsetof(ngx_http_rivet_workers_conf_t, allow),
      "an address or a CIDR block" },
    { NULL, NULL, 0, NULL }
};


char *
ngx_http_rivet_workers(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{

    ngx_http_rivet_main_conf_t    *rmcf = conf;
    ngx_http_rivet_workers_conf_t *wcf;
    ngx_http_upstream_srv_conf_t  *uscf, **listed;

    uscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_upstream_module);

    if (uscf->peer.init_upstream) {
        return "must be alone in its upstream";
    }

    wcf = ngx_palloc(cf->pool, sizeof(ngx_http_rivet_workers_conf_t));
    listed = ngx_array_push(&rmcf->upstreams);


    if (wcf == NULL || listed == NULL
        || ngx_http_rivet_claim_upstream(uscf) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    *wcf = (ngx_http_rivet_workers_conf_t){ .keepalive = 256, .idle = 4000 };
    *listed = uscf;

    uscf->peer.data = wcf;

    return ngx_rivet_conf_params(cf, 1, ngx_http_rivet_workers_params, wcf);
}
