/* "rivet_workers": an upstream whose one peer is the actor's worker. */

#include "core/conf.h"
#include "core/digest.h"
#include "http/client/authorize.h"
#include "http/proxy/attempt.h"


static ngx_int_t
ngx_http_rivet_balancer_get(ngx_peer_connection_t *pc, void *data)
{
    ngx_http_rivet_router_t *router = data;

    pc->name = &router->destination->name;

    /* a body or a cache lock may have taken long since the lookup */

    if (!ngx_rivet_worker_is_alive(router->directory, router->route.worker)) {
        ngx_http_rivet_replay(router, "is dead");
        return NGX_ERROR;
    }

    if (!ngx_rivet_address_is_allowed(&router->destination->sockaddr.sockaddr,
                                      router->pool->allow))
    {
        router->hopeless = 1;

        ngx_http_rivet_replay(
            router, "has a link-local, multicast or unspecified address, "
                    "and \"rivet_workers\" does not allow it");

        return NGX_ERROR;
    }

    pc->sockaddr = &router->destination->sockaddr.sockaddr;
    pc->socklen = router->destination->socklen;

    ngx_http_rivet_watch(router);

    router->link =
        router->era == router->peer->era
            ? ngx_http_rivet_peer_take(router->peer, router->identity)
            : NULL;

    if (router->link == NULL) {
        return NGX_OK;
    }

    pc->connection = router->link->connection;
    pc->cached = 1;

    return NGX_DONE;
}


static void
ngx_http_rivet_balancer_keep(ngx_peer_connection_t   *pc,
                             ngx_http_rivet_router_t *router)
{
    ngx_connection_t      *c = pc->connection;
    ngx_http_upstream_t   *u = router->finder.request->upstream;
    ngx_http_rivet_link_t *link = router->link;

    if (c == NULL || !u->keepalive || !u->request_body_sent || c->read->eof
        || c->read->error || c->read->timedout || c->write->error
        || c->write->timedout || ngx_exiting || ngx_terminate
        || router->idle == 0 || router->pool->keepalive == 0
        || router->era != router->peer->era
        || ngx_handle_read_event(c->read, 0) != NGX_OK)
    {
        return;
    }

    if (link == NULL) {
        link = ngx_palloc(c->pool, sizeof(ngx_http_rivet_link_t));
        if (link == NULL) {
            return;
        }

        link->connection = c;
        link->peer = router->peer;
        link->identity = router->identity;
    }

    link->expires = ngx_current_msec + router->idle;
    pc->connection = NULL;

    ngx_http_rivet_peer_keep(link, router->pool->keepalive);
}


/* Has it failed before, and has the operator asked for stale responses? */

static ngx_flag_t
ngx_http_rivet_balancer_prefers_stale(ngx_http_rivet_router_t *router)
{
#if (NGX_HTTP_CACHE)
    ngx_http_request_t  *r = router->finder.request;
    ngx_http_upstream_t *u = r->upstream;

    return router->failure && u->cache_status == NGX_HTTP_CACHE_EXPIRED
           && ((u->conf->cache_use_stale & NGX_HTTP_UPSTREAM_FT_ERROR)
               || r->cache->stale_error);
#else
    return 0;
#endif
}


static void
ngx_http_rivet_balancer_free(ngx_peer_connection_t *pc, void *data,
                             ngx_uint_t state)
{
    ngx_http_rivet_router_t *router = data;
    ngx_http_upstream_t     *u = router->finder.request->upstream;

    ngx_http_rivet_unwatch(router);

    /* nginx sends a request again if a reused connection fails, tries or no */

    pc->tries = 0;
    pc->cached = 0;

    if (u->request_sent && !router->refused) {
        router->ctx->may_have_run = 1;
    }

    if (!(state & NGX_PEER_FAILED)) {
        ngx_http_rivet_balancer_keep(pc, router);
        return;
    }

    if (u->request_sent || ngx_http_rivet_balancer_prefers_stale(router)) {
        return;
    }

    /* a host name may have another address */

    router->peer->failed = 1;

    /* or ending the attempt would free the peer once more */

    pc->sockaddr = NULL;

    ngx_http_rivet_replay(router, "could not be reached");
}


#if (NGX_HTTP_SSL)

static ngx_int_t
ngx_http_rivet_balancer_set_session(ngx_peer_connection_t *pc, void *data)
{
    ngx_http_rivet_router_t *router = data;
    ngx_http_rivet_peer_t   *peer = router->peer;

    if (router->era != peer->era || router->identity != peer->session_identity)
    {
        return NGX_OK;
    }

    return ngx_ssl_set_session(pc->connection, peer->session);
}


static void
ngx_http_rivet_balancer_save_session(ngx_peer_connection_t *pc, void *data)
{
    ngx_http_rivet_router_t *router = data;
    ngx_http_rivet_peer_t   *peer = router->peer;

    if (router->era != peer->era) {
        return;
    }

    if (peer->session) {
        ngx_ssl_free_session(peer->session);
    }

    peer->session = ngx_ssl_get_session(pc->connection);
    peer->session_identity = router->identity;
}


/* A connection serves only requests that would have made the same one. */

static ngx_int_t
ngx_http_rivet_balancer_init_tls(ngx_http_request_t      *r,
                                 ngx_http_rivet_router_t *router)
{
    u_char                    digest[NGX_RIVET_DIGEST_LEN];
    ngx_http_upstream_t      *u = r->upstream;
    ngx_http_upstream_conf_t *conf = u->conf;
    uintptr_t settings[] = { (uintptr_t) conf->ssl, conf->ssl_verify,
                             conf->ssl_server_name, 0 };
    ngx_str_t parts[3] = { { sizeof(settings), (u_char *) settings } };

    if (router->destination->host_len) {
        u->ssl_name.data = router->destination->name.data;
        u->ssl_name.len = router->destination->host_len;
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

    ngx_memcpy(&router->identity, digest, sizeof(router->identity));
    router->identity |= 1;

    u->peer.set_session = ngx_http_rivet_balancer_set_session;
    u->peer.save_session = ngx_http_rivet_balancer_save_session;

    return NGX_OK;
}

#endif


static ngx_int_t
ngx_http_rivet_balancer_init_peer(ngx_http_request_t           *r,
                                  ngx_http_upstream_srv_conf_t *uscf)
{
    ngx_http_upstream_t  *u = r->upstream;
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_ctx(r);

    if (ctx == NULL || ctx->router == NULL || ctx->router->upstream != u) {
        ngx_log_error(
            NGX_LOG_ERR, r->connection->log, 0,
            "upstream \"%V\" serves only locations with \"rivet_route\"",
            &uscf->host);
        return NGX_ERROR;
    }

    u->peer.data = ctx->router;
    u->peer.get = ngx_http_rivet_balancer_get;
    u->peer.free = ngx_http_rivet_balancer_free;
    u->peer.tries = 1;

#if (NGX_HTTP_SSL)
    if (u->ssl) {
        return ngx_http_rivet_balancer_init_tls(r, ctx->router);
    }
#endif

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_balancer_init(ngx_conf_t *cf, ngx_http_upstream_srv_conf_t *uscf)
{
    uscf->peer.init = ngx_http_rivet_balancer_init_peer;

    return NGX_OK;
}


ngx_http_rivet_pool_conf_t *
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


static ngx_flag_t
ngx_http_rivet_balancer_is_alone(ngx_http_upstream_srv_conf_t *uscf)
{
#if (NGX_HTTP_UPSTREAM_ZONE)
    if (uscf->shm_zone) {
        return 0;
    }
#endif

    return uscf->peer.init_upstream == ngx_http_rivet_balancer_init
           && uscf->servers->nelts == 1;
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
        if (!ngx_http_rivet_balancer_is_alone(uscf[i])) {
            ngx_log_error(
                NGX_LOG_EMERG, cf->log, 0,
                "\"rivet_workers\" must be alone in upstream \"%V\" in %s:%ui",
                &uscf[i]->host, uscf[i]->file_name, uscf[i]->line);
            return NGX_ERROR;
        }

        /* since 1.29.7 nginx puts its own keepalive cache around each */

        uscf[i]->peer.init = ngx_http_rivet_balancer_init_peer;
    }

    return NGX_OK;
}


static const ngx_rivet_param_t ngx_http_rivet_workers_params[] = {
    { "keepalive=", ngx_rivet_conf_number,
      offsetof(ngx_http_rivet_pool_conf_t, keepalive), "a number" },
    { "idle=", ngx_rivet_conf_time, offsetof(ngx_http_rivet_pool_conf_t, idle),
      "a time, such as 4s" },
    { "allow=", ngx_rivet_conf_cidr,
      offsetof(ngx_http_rivet_pool_conf_t, allow),
      "an address or a CIDR block" },
    { NULL, NULL, 0, NULL }
};


char *
ngx_http_rivet_workers(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_upstream_server_t   *placeholder;
    ngx_http_rivet_main_conf_t   *rmcf = conf;
    ngx_http_rivet_pool_conf_t   *pool;
    ngx_http_upstream_srv_conf_t *uscf, **listed;

    uscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_upstream_module);

    if (uscf->peer.init_upstream) {
        return "must be alone in its upstream";
    }

    pool = ngx_palloc(cf->pool, sizeof(ngx_http_rivet_pool_conf_t));
    listed = ngx_array_push(&rmcf->upstreams);

    /* nginx wants a server in every upstream */

    placeholder = ngx_array_push(uscf->servers);

    if (pool == NULL || listed == NULL || placeholder == NULL) {
        return NGX_CONF_ERROR;
    }

    *pool = (ngx_http_rivet_pool_conf_t){ .keepalive = 256, .idle = 4000 };
    *placeholder = (ngx_http_upstream_server_t){ .down = 1 };
    *listed = uscf;

    uscf->peer.init_upstream = ngx_http_rivet_balancer_init;
    uscf->peer.data = pool;

    return ngx_rivet_conf_params(cf, 1, ngx_http_rivet_workers_params, pool);
}
