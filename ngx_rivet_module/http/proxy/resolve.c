/*
 * Workers' host names, through the location's "resolver". Requests wait only
 * for a worker's first address; later ones are fetched in the background.
 */

#include "http/proxy/attempt.h"


/* Keeps the address that is in use while the name still has it. */

static void
ngx_http_rivet_resolve_take(ngx_http_rivet_peer_t *peer,
                            ngx_resolver_ctx_t    *ctx)
{
    ngx_uint_t           i;
    ngx_rivet_address_t *endpoint = &peer->endpoint;

    for (i = 0; endpoint->socklen && !peer->failed && i < ctx->naddrs; i++) {
        if (ngx_cmp_sockaddr(&endpoint->sockaddr.sockaddr, endpoint->socklen,
                             ctx->addrs[i].sockaddr, ctx->addrs[i].socklen, 0)
            == NGX_OK)
        {
            return;
        }
    }

    /* the resolver shuffles them */

    ngx_http_rivet_peer_reset(peer);

    endpoint->socklen = ctx->addrs[0].socklen;

    ngx_memcpy(&endpoint->sockaddr, ctx->addrs[0].sockaddr, endpoint->socklen);
    ngx_inet_set_port(&endpoint->sockaddr.sockaddr, endpoint->port);
}


/* The answer, or the last address if there was none, stands for a second. */

static void
ngx_http_rivet_resolve_end(ngx_http_rivet_peer_t *peer, time_t valid)
{
    ngx_http_rivet_proxy_t *proxy;

    peer->resolving = NULL;
    peer->failed = 0;
    peer->resolved = ngx_max(valid, ngx_time() + 1);

    while (!ngx_queue_empty(&peer->waiters)) {
        proxy = ngx_queue_data(ngx_queue_head(&peer->waiters),
                               ngx_http_rivet_proxy_t, queue);

        ngx_http_rivet_resolve_leave(proxy);
        ngx_http_rivet_wake(&proxy->finder);
    }
}


static void
ngx_http_rivet_resolve_handler(ngx_resolver_ctx_t *ctx)
{
    ngx_http_rivet_peer_t *peer = ctx->data;

    if (ctx->state == NGX_OK) {
        ngx_http_rivet_resolve_take(peer, ctx);

    } else {
        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0,
                      "worker's host \"%V\" could not be resolved (%i: %s)",
                      &ctx->name, ctx->state,
                      ngx_resolver_strerror(ctx->state));
    }

    ngx_http_rivet_resolve_end(peer, ctx->state == NGX_OK ? ctx->valid : 0);
    ngx_resolve_name_done(ctx);
}


void
ngx_http_rivet_resolve_cancel(ngx_http_rivet_peer_t *peer)
{
    if (peer->resolving) {
        ngx_resolve_name_done(peer->resolving);
        ngx_http_rivet_resolve_end(peer, 0);
    }
}


ngx_int_t
ngx_http_rivet_resolve(ngx_http_request_t *r, ngx_http_rivet_peer_t *peer)
{
    ngx_resolver_ctx_t       *ctx;
    ngx_http_core_loc_conf_t *clcf;

    if (peer->resolving || (!peer->failed && peer->resolved >= ngx_time())) {
        return NGX_OK;
    }

    clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
    ctx = ngx_resolve_start(clcf->resolver, NULL);

    if (ctx == NULL || ctx == NGX_NO_RESOLVER) {
        return ctx ? NGX_DECLINED : NGX_OK;
    }

    ctx->name = peer->endpoint.host;
    ctx->handler = ngx_http_rivet_resolve_handler;
    ctx->data = peer;
    ctx->timeout = clcf->resolver_timeout;
    ctx->cancelable = 1;

    /* first, because the handler may run at once */

    peer->resolving = ctx;

    if (ngx_resolve_name(ctx) != NGX_OK) {
        ngx_http_rivet_resolve_end(peer, 0);
    }

    return NGX_OK;
}


void
ngx_http_rivet_resolve_leave(void *data)
{
    ngx_http_rivet_proxy_t *proxy = data;

    if (proxy->resolving) {
        proxy->resolving = 0;
        ngx_queue_remove(&proxy->queue);
    }
}


ngx_int_t
ngx_http_rivet_resolve_wait(ngx_http_rivet_proxy_t *proxy)
{
    ngx_int_t           rc;
    ngx_http_cleanup_t *cln;

    cln = ngx_http_cleanup_add(proxy->finder.request, 0);
    if (cln == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    cln->handler = ngx_http_rivet_resolve_leave;
    cln->data = proxy;

    rc = ngx_http_rivet_sleep(&proxy->finder);

    if (rc == NGX_DONE) {
        proxy->resolving = 1;
        ngx_queue_insert_tail(&proxy->attempt->peer->waiters, &proxy->queue);
    }

    return rc;
}
