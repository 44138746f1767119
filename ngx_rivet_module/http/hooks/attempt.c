#include "http/hooks/attempt.h"


typedef struct {
    ngx_http_request_t        *request;
    ngx_output_chain_filter_pt filter;
    void                      *ctx;
} ngx_http_rivet_output_t;


static ngx_int_t
ngx_http_rivet_init_upstream(ngx_conf_t *cf, ngx_http_upstream_srv_conf_t *uscf)
{
    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_claim_upstream(ngx_http_upstream_srv_conf_t *uscf)
{
    ngx_http_upstream_server_t *placeholder = ngx_array_push(uscf->servers);

    if (placeholder == NULL) {
        return NGX_ERROR;
    }

    *placeholder = (ngx_http_upstream_server_t){ .down = 1 };
    uscf->peer.init_upstream = ngx_http_rivet_init_upstream;

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_set_balancer(ngx_http_upstream_srv_conf_t  *uscf,
                            ngx_http_upstream_init_peer_pt init)
{
#if (NGX_HTTP_UPSTREAM_ZONE)
    if (uscf->shm_zone) {
        return NGX_DECLINED;
    }
#endif

    if (uscf->peer.init_upstream != ngx_http_rivet_init_upstream
        || uscf->servers->nelts != 1)
    {
        return NGX_DECLINED;
    }

    uscf->peer.init = init;

    return NGX_OK;
}


void
ngx_http_rivet_forbid_retry(ngx_peer_connection_t *pc)
{
    pc->tries = 0;
    pc->cached = 0;
}


void
ngx_http_rivet_log_errors(ngx_http_request_t *r)
{
    ngx_http_core_loc_conf_t *clcf;

    clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);
    ngx_set_connection_log(r->connection, clcf->error_log);
}


static ngx_int_t
ngx_http_rivet_connected(void *data, ngx_chain_t *in)
{
    ngx_http_rivet_output_t *output = data;

    ngx_http_rivet_log_errors(output->request);

    return output->filter(output->ctx, in);
}


ngx_int_t
ngx_http_rivet_connect_quietly(ngx_http_request_t *r)
{
    ngx_log_t               *log = r->connection->log;
    ngx_output_chain_ctx_t  *chain = &r->upstream->output;
    ngx_http_rivet_output_t *output;

    output = ngx_palloc(r->pool, sizeof(ngx_http_rivet_output_t));
    if (output == NULL) {
        return NGX_ERROR;
    }

    *output =
        (ngx_http_rivet_output_t){ r, chain->output_filter, chain->filter_ctx };

    chain->output_filter = ngx_http_rivet_connected;
    chain->filter_ctx = output;

    if (log->log_level >= NGX_LOG_ERR && log->log_level < NGX_LOG_DEBUG) {
        log->log_level = NGX_LOG_CRIT;
    }

    return NGX_OK;
}


ngx_flag_t
ngx_http_rivet_would_use_stale(ngx_http_request_t *r)
{
    ngx_http_upstream_t *u = r->upstream;

    return u->cache_status == NGX_HTTP_CACHE_EXPIRED
           && ((u->conf->cache_use_stale & NGX_HTTP_UPSTREAM_FT_ERROR)
               || r->cache->stale_error);
}


void
ngx_http_rivet_abandon(ngx_http_request_t *r, ngx_flag_t in_peer_free)
{
    ngx_http_upstream_t *u = r->upstream;

    /*
     * nginx finalizes the upstream twice: now, and when the caller fails the
     * attempt. Each gives up a reference, and the attempt's own is kept.
     */

    r->main->count += 2;

    /* or nginx would answer with a stale response */
    u->cache_status = 0;

    /* or it would free the peer once more */
    if (in_peer_free) {
        u->peer.sockaddr = NULL;
    }

    ngx_http_rivet_forbid_retry(&u->peer);

    (*u->cleanup)(r);
}


ngx_int_t
ngx_http_rivet_time_out(ngx_http_upstream_t *u)
{
    ngx_connection_t *c = u->peer.connection;

    if (c == NULL || c->read->timedout) {
        return NGX_DECLINED;
    }

    c->read->delayed = 0;
    c->read->timedout = 1;
    ngx_post_event(c->read, &ngx_posted_events);

    return NGX_OK;
}
