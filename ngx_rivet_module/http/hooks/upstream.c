#include "http/hooks/upstream.h"

/* The cache's hooks, and the proxy's. */
#define NGX_HTTP_RIVET_HOOKS 2

#define ngx_http_rivet_hooked(r)                                               \
    ((ngx_http_rivet_hooked_t *) ngx_http_get_module_ctx(                      \
        r, ngx_http_rivet_hooks_module))

#define ngx_http_rivet_run_hooks(r, name)                                      \
    ngx_http_rivet_run_hooks_at(r, offsetof(ngx_http_rivet_hooks_t, name))

typedef struct {
    ngx_http_upstream_t *upstream;

    ngx_http_handler_pt create_key;
    ngx_http_handler_pt create_request;
    ngx_http_handler_pt reinit_request;
    ngx_http_handler_pt process_header;

    ngx_uint_t                    count;
    const ngx_http_rivet_hooks_t *hooks[NGX_HTTP_RIVET_HOOKS];
    void                         *data[NGX_HTTP_RIVET_HOOKS];
} ngx_http_rivet_hooked_t;

static ngx_http_module_t ngx_http_rivet_hooks_module_ctx;

/* It does nothing but own a place among a request's contexts. */
ngx_module_t ngx_http_rivet_hooks_module = {
    NGX_MODULE_V1, .ctx = &ngx_http_rivet_hooks_module_ctx,
    .type = NGX_HTTP_MODULE
};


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


static ngx_inline ngx_int_t
ngx_http_rivet_run_hooks_at(ngx_http_request_t *r, size_t offset)
{
    ngx_int_t                rc = NGX_OK, (*hook)(ngx_http_request_t *, void *);
    ngx_uint_t               i;
    ngx_http_rivet_hooked_t *hooked = ngx_http_rivet_hooked(r);

    for (i = 0; rc == NGX_OK && i < hooked->count; i++) {
        ngx_memcpy(&hook, (u_char *) hooked->hooks[i] + offset, sizeof(hook));
        rc = hook ? hook(r, hooked->data[i]) : NGX_OK;
    }

    return rc;
}


static ngx_int_t
ngx_http_rivet_call_stock(ngx_http_request_t *r, ngx_http_handler_pt stock)
{
    ngx_int_t                rc;
    ngx_http_upstream_t     *u = r->upstream;
    ngx_http_handler_pt      wrapper = u->process_header;
    ngx_http_rivet_hooked_t *hooked = ngx_http_rivet_hooked(r);

    u->process_header = hooked->process_header;
    rc = stock(r);
    hooked->process_header = u->process_header;
    u->process_header = wrapper;

    return rc;
}


ngx_int_t
ngx_http_rivet_stock_process_header(ngx_http_request_t *r)
{
    return ngx_http_rivet_call_stock(r,
                                     ngx_http_rivet_hooked(r)->process_header);
}


ngx_int_t
ngx_http_rivet_stock_reinit_request(ngx_http_request_t *r)
{
    return ngx_http_rivet_call_stock(r,
                                     ngx_http_rivet_hooked(r)->reinit_request);
}


static ngx_int_t
ngx_http_rivet_create_key(ngx_http_request_t *r)
{
    ngx_int_t rc = ngx_http_rivet_hooked(r)->create_key(r);

    return rc == NGX_OK ? ngx_http_rivet_run_hooks(r, key_created) : rc;
}


static ngx_int_t
ngx_http_rivet_create_request(ngx_http_request_t *r)
{
    if (ngx_http_rivet_run_hooks(r, before_request) != NGX_OK
        || ngx_http_rivet_hooked(r)->create_request(r) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_http_rivet_run_hooks(r, request_created);
}


static ngx_int_t
ngx_http_rivet_process_header(ngx_http_request_t *r)
{
    ngx_int_t rc = ngx_http_rivet_stock_process_header(r);

    return rc == NGX_OK ? ngx_http_rivet_run_hooks(r, header_parsed) : rc;
}


ngx_int_t
ngx_http_rivet_add_hooks(ngx_http_request_t           *r,
                         const ngx_http_rivet_hooks_t *hooks, void *data)
{
    ngx_http_upstream_t     *u = r->upstream;
    ngx_http_rivet_hooked_t *hooked = ngx_http_rivet_hooked(r);

    if (hooked == NULL || hooked->upstream != u) {
        hooked = ngx_palloc(r->pool, sizeof(ngx_http_rivet_hooked_t));
        if (hooked == NULL) {
            return NGX_ERROR;
        }

        *hooked =
            (ngx_http_rivet_hooked_t){ .upstream = u,
                                       .create_key = u->create_key,
                                       .create_request = u->create_request,
                                       .reinit_request = u->reinit_request,
                                       .process_header = u->process_header };
        ngx_http_set_ctx(r, hooked, ngx_http_rivet_hooks_module);

        u->create_key = ngx_http_rivet_create_key;
        u->create_request = ngx_http_rivet_create_request;
        u->reinit_request = ngx_http_rivet_stock_reinit_request;
        u->process_header = ngx_http_rivet_process_header;

        /* nginx leaves it set after an attempt that the cache answered */
        r->cached = 0;
    }

    hooked->hooks[hooked->count] = hooks;
    hooked->data[hooked->count++] = data;

    return NGX_OK;
}
