#include "http/hooks/intercept.h"


/* Whose content handler is running with its upstream held back. */
static ngx_http_request_t *ngx_http_rivet_held;


ngx_http_handler_pt
ngx_http_rivet_wrap_handler(ngx_conf_t *cf, ngx_http_handler_pt wrapper,
                            ngx_http_handler_pt inherited)
{
    ngx_http_handler_pt       handler;
    ngx_http_core_loc_conf_t *clcf;

    /*
     * Done here and not per request, because a cloned subrequest (a slice, a
     * background update) takes its handler from the location again.
     */

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    handler = clcf->handler;

    if (handler == NULL) {
        return clcf->noname ? inherited : NULL;
    }

    clcf->handler = wrapper;

    return handler;
}


ngx_int_t
ngx_http_rivet_intercept(ngx_http_request_t *r, ngx_http_handler_pt handler,
                         ngx_http_handler_pt prepare)
{
    ngx_int_t            rc;
    ngx_http_upstream_t *before = r->upstream;

    /* while r->aio is set, ngx_http_upstream_init() returns at once */

    r->read_event_handler = ngx_http_block_reading;
    r->aio = 1;
    ngx_http_rivet_held = r;

    rc = handler(r);

    if (ngx_http_rivet_held != r) {
        /* it has answered, or has led to another handler of ours */
        return rc;
    }

    ngx_http_rivet_release(r);

    if (rc != NGX_DONE || r->upstream == before) {
        return rc;
    }

    if (prepare(r) != NGX_OK) {
        /* the reference that reading the body took */
        r->main->count--;
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    /*
     * If nginx is still buffering the body, it has set a read handler, and
     * will start the upstream itself. If it is discarding it, it will not.
     */

    if (r->read_event_handler == ngx_http_block_reading || r->discard_body) {
        ngx_http_upstream_init(r);
    }

    return NGX_DONE;
}


void
ngx_http_rivet_release(ngx_http_request_t *r)
{
    /* r->aio would stall the output of a file */

    if (ngx_http_rivet_held == r) {
        ngx_http_rivet_held = NULL;
        r->aio = 0;
    }
}


void
ngx_http_rivet_abandon(ngx_http_request_t *r)
{
    ngx_http_upstream_t *u = r->upstream;

    /*
     * nginx finalizes the upstream twice: now, and when the caller fails the
     * attempt. Each gives up a reference, and the attempt's own is kept.
     */

    r->main->count += 2;

#if (NGX_HTTP_CACHE)
    /* or nginx would answer with a stale response */
    u->cache_status = 0;
#endif

    u->peer.tries = 0;
    u->peer.cached = 0;

    (*u->cleanup)(r);
}


ngx_int_t
ngx_http_rivet_call_inner(ngx_http_request_t *r, ngx_http_handler_pt inner,
                          ngx_http_handler_pt *process_header)
{
    ngx_int_t            rc;
    ngx_http_upstream_t *u = r->upstream;
    ngx_http_handler_pt  wrapper = u->process_header;

    /* the stock modules set it anew as they parse, and on reinit */

    u->process_header = *process_header;

    rc = inner(r);

    *process_header = u->process_header;
    u->process_header = wrapper;

    return rc;
}


ngx_http_request_t *
ngx_http_rivet_original(ngx_http_request_t *r)
{
    /* a clone starts in the content phase, so nothing rewrites its URI */

    while (r != r->main && r->uri.data == r->parent->uri.data
           && r->loc_conf == r->parent->loc_conf)
    {
        r = r->parent;
    }

    return r;
}


ngx_http_upstream_conf_t *
ngx_http_rivet_own_conf(ngx_http_request_t *r)
{
    ngx_http_upstream_conf_t *conf;

    conf = ngx_palloc(r->pool, sizeof(ngx_http_upstream_conf_t));
    if (conf == NULL) {
        return NULL;
    }

    *conf = *r->upstream->conf;
    r->upstream->conf = conf;

    return conf;
}


ngx_int_t
ngx_http_rivet_bypass_cache(ngx_http_request_t *r)
{
    static ngx_http_complex_value_t yes = { .value = ngx_string("1") };
    static ngx_array_t              always = { .elts = &yes, .nelts = 1 };

    ngx_http_upstream_conf_t *conf = ngx_http_rivet_own_conf(r);

    if (conf == NULL) {
        return NGX_ERROR;
    }

    /* nginx tests both after it has made the key */

    conf->cache_bypass = &always;
    conf->no_cache = &always;

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_peek(ngx_http_request_t *r, ngx_http_handler_pt parse,
                    ngx_http_handler_pt reinit, ngx_http_handler_pt look)
{
    ngx_int_t            rc = NGX_ERROR;
    ngx_http_upstream_t *u = r->upstream, upstream = *u;
    ngx_http_cache_t    *c = r->cache, cache = *c;

    /* as nginx does to send it; the headers' handlers write to both structs */

    u->buffer = *c->buf;
    u->buffer.pos += c->header_start;

    if (ngx_list_init(&u->headers_in.headers, r->pool, 8,
                      sizeof(ngx_table_elt_t))
        == NGX_OK)
    {
        rc = parse(r) == NGX_OK ? look(r) : NGX_DECLINED;
    }

    if (reinit(r) != NGX_OK) {
        rc = NGX_ERROR;
    }

    *u = upstream;
    *c = cache;

    return rc;
}


void
ngx_http_rivet_withhold(ngx_http_request_t *r)
{
    ngx_list_t *headers = &r->upstream->headers_in.headers;

    /* nginx copies them to r->headers_out before any filter can object */

    headers->part.nelts = 0;
    headers->part.next = NULL;
    headers->last = &headers->part;
}


static void
ngx_http_rivet_forget_response(ngx_http_request_t *r)
{
    r->headers_out.status = 0;
    r->headers_out.status_line.len = 0;
    r->headers_out.content_length_n = -1;

    r->disable_not_modified = 0;
    r->allow_ranges = 0;
    r->cached = 0;
}


ngx_int_t
ngx_http_rivet_fail_stale(ngx_http_request_t *r)
{
    ngx_http_upstream_t *u = r->upstream;

    ngx_http_rivet_forget_response(r);

    u->cache_status = NGX_HTTP_CACHE_MISS;
    u->cacheable = 0;

    return u->state->status >= NGX_HTTP_SPECIAL_RESPONSE
               ? (ngx_int_t) u->state->status
               : NGX_HTTP_BAD_GATEWAY;
}


static void
ngx_http_rivet_run_again(ngx_http_request_t *r)
{
    r->write_event_handler = ngx_http_request_empty_handler;

    ngx_http_finalize_request(r, r->content_handler(r));
}


static void
ngx_http_rivet_run_again_with_body(ngx_http_request_t *r)
{
    r->header_only = 0;

    ngx_http_rivet_run_again(r);
}


ngx_int_t
ngx_http_rivet_restart(ngx_http_request_t *r)
{
    ngx_http_rivet_forget_response(r);
    ngx_http_file_cache_free(r->cache, NULL);

    if (ngx_http_post_request(r, NULL) != NGX_OK) {
        return NGX_ERROR;
    }

    /*
     * With header_only set, ngx_http_cache_send() passes on what the filter
     * returns, and on NGX_DONE the upstream leaves the request as it is.
     */

    r->write_event_handler = r->header_only
                                 ? ngx_http_rivet_run_again
                                 : ngx_http_rivet_run_again_with_body;
    r->header_only = 1;

    return NGX_DONE;
}
