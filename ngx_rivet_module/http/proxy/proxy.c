/* Finds the worker, runs the proxy, and runs it again if nothing has run. */

#include "http/proxy/proxy.h"
#include "http/client/authorize.h"
#include "http/hooks/intercept.h"
#include "http/proxy/attempt.h"


static ngx_int_t
ngx_http_rivet_route_fail(ngx_http_rivet_router_t *router, const char *failure)
{
    ngx_str_t           reason;
    ngx_http_request_t *r = router->finder.request;

    reason = ngx_rivet_text_format(r->pool, "worker \"%V\" %s",
                                   &router->ctx->worker, failure);

    return ngx_http_rivet_door_turn_away(r, NGX_RIVET_UNAVAILABLE, &reason);
}


/* Returns as a content handler does. */

static ngx_int_t
ngx_http_rivet_route_heal(ngx_http_rivet_router_t *router, const char *failure)
{
    ngx_int_t                rc;
    ngx_http_rivet_finder_t *finder = &router->finder;

    if (router->failure == NULL) {
        /* the time that the client took over its body does not count */
        finder->deadline = 0;
        finder->pause = 0;
    }

    router->failure = failure;

    finder->lookup.route_failed = 1;
    finder->lookup.route = router->route;

    rc = ngx_http_rivet_find_again(finder);

    return rc == NGX_DECLINED ? ngx_http_rivet_route_fail(router, failure) : rc;
}


/* Copies from the peer what the request needs of it. */

static ngx_int_t
ngx_http_rivet_route_aim(ngx_http_rivet_router_t *router)
{
    u_char                       *p;
    ngx_str_t                     id;
    ngx_http_rivet_ctx_t         *ctx = router->ctx;
    ngx_http_rivet_peer_t        *peer = router->peer;
    ngx_http_rivet_destination_t *to;

    id = ngx_rivet_name_text(&peer->info.id);

    if (router->pinned
        && (ctx->generation != router->route.generation
            || !ngx_rivet_text_equal(&ctx->worker, &id)))
    {
        ngx_log_error(NGX_LOG_ERR, router->finder.request->connection->log, 0,
                      "actor \"%V\" moved in the middle of a response",
                      &ctx->actor);
        return NGX_ERROR;
    }

    to = ngx_palloc(router->finder.request->pool,
                    sizeof(ngx_http_rivet_destination_t)
                        + peer->info.address_len + id.len);
    if (to == NULL) {
        return NGX_ERROR;
    }

    p = (u_char *) (to + 1);

    to->name = (ngx_str_t){ peer->info.address_len, p };
    to->host_len = peer->named ? peer->endpoint.host.len : 0;
    to->socklen = peer->endpoint.socklen;
    ngx_memcpy(&to->sockaddr, &peer->endpoint.sockaddr, to->socklen);

    p = ngx_cpymem(p, peer->info.address, to->name.len);
    ngx_memcpy(p, id.data, id.len);

    ctx->worker = (ngx_str_t){ id.len, p };
    ctx->generation = router->route.generation;

    router->destination = to;
    router->era = peer->era;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_route_attempt(ngx_http_rivet_router_t *router)
{
    ngx_int_t                  rc;
    ngx_http_request_t        *r = router->finder.request;
    ngx_http_rivet_peer_t     *peer;
    ngx_http_rivet_loc_conf_t *rlcf;

    peer = ngx_http_rivet_peer(router->directory, router->route.worker);
    if (peer == NULL) {
        return ngx_http_rivet_route_heal(router, "is gone");
    }

    router->peer = peer;

    rc = peer->named ? ngx_http_rivet_resolve(r, peer) : NGX_OK;

    if (ngx_http_rivet_route_aim(router) != NGX_OK) {
        return NGX_ERROR;
    }

    if (rc == NGX_DECLINED) {
        return ngx_http_rivet_route_fail(
            router, "has a host name, and no \"resolver\" is defined");
    }

    if (peer->resolving && peer->endpoint.socklen == 0) {
        rc = ngx_http_rivet_resolve_wait(router);

        if (rc != NGX_DECLINED) {
            return rc;
        }
    }

    if (peer->endpoint.socklen == 0) {
        return ngx_http_rivet_route_heal(
            router, "has a host name that could not be resolved");
    }

    if (router->failure) {
        (void) ngx_atomic_fetch_add(
            &ngx_rivet_directory_stats(router->directory)->replays, 1);
    }

    rlcf = ngx_http_get_module_loc_conf(r, ngx_http_rivet_module);

    return ngx_http_rivet_intercept(r, rlcf->proxy, ngx_http_rivet_forward);
}


static ngx_str_t
ngx_http_rivet_route_status(ngx_http_rivet_router_t *router)
{
    if (router->failure) {
        return (ngx_str_t) ngx_string("MOVED");
    }

    if (router->finder.event) {
        return (ngx_str_t) ngx_string("MISS");
    }

    return router->finder.lookup.stale ? (ngx_str_t) ngx_string("STALE")
                                       : (ngx_str_t) ngx_string("HIT");
}


static ngx_int_t
ngx_http_rivet_route_found(ngx_http_rivet_finder_t *finder)
{
    ngx_rivet_lookup_t      *lookup = &finder->lookup;
    ngx_http_rivet_router_t *router = finder->data;

    ngx_http_rivet_resolve_leave(router);

    router->ctx->lookup_time = finder->waited;
    router->ctx->status = ngx_http_rivet_route_status(router);

    if (router->hopeless) {
        return ngx_http_rivet_route_fail(router, router->failure);
    }

    if (lookup->answer == NGX_RIVET_FOUND) {
        router->route = lookup->route;
        return ngx_http_rivet_route_attempt(router);
    }

    /* while the store is down, the route that is known is the best there is */

    if (lookup->answer == NGX_RIVET_UNAVAILABLE && router->failure
        && ngx_rivet_worker_is_alive(router->directory, router->route.worker))
    {
        return ngx_http_rivet_route_attempt(router);
    }

    if (router->failure == NULL) {
        ngx_str_set(&router->ctx->status, "MISS");

    } else if (lookup->answer == NGX_RIVET_NO_RECORD
               && finder->request->reading_body)
    {
        /* a fallback would take what has come of the body for all of it */
        return ngx_http_rivet_route_fail(router, router->failure);
    }

    return ngx_http_rivet_door_turn_away(finder->request, lookup->answer,
                                         &lookup->reason);
}


void
ngx_http_rivet_replay(ngx_http_rivet_router_t *router, const char *failure)
{
    ngx_http_request_t *r = router->finder.request;

    /* what was streamed is gone, but the route is still to be healed */

    router->hopeless |=
        r->upstream->request_sent && r->request_body_no_buffering;

    ngx_http_rivet_abandon(r);

    ngx_http_finalize_request(r, ngx_http_rivet_route_heal(router, failure));
}


ngx_int_t
ngx_http_rivet_route_handler(ngx_http_request_t *r)
{
    ngx_int_t                   rc;
    ngx_http_rivet_ctx_t       *ctx;
    ngx_http_rivet_router_t    *router;
    ngx_http_rivet_main_conf_t *rmcf;

    rc = ngx_http_rivet_door_admit(r, &ctx);
    if (rc != NGX_DECLINED) {
        return rc;
    }

    router = ngx_pcalloc(r->pool, sizeof(ngx_http_rivet_router_t));
    if (router == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rmcf = ngx_http_get_module_main_conf(r, ngx_http_rivet_module);

    router->ctx = ctx;
    router->directory = rmcf->directory;
    router->pinned =
        r != r->main && !r->background && ctx->router
        && (ctx->router->finder.request != r || ctx->router->pinned);

    router->finder.request = r;
    router->finder.found = ngx_http_rivet_route_found;
    router->finder.data = router;
    router->finder.lookup.id = ctx->actor;
    router->finder.lookup.create = ctx->create;

    ctx->router = router;

    return ngx_http_rivet_find(&router->finder);
}
