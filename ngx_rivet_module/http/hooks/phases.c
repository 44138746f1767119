#include "http/hooks/phases.h"


ngx_int_t
ngx_http_rivet_add_first_handler(ngx_conf_t *cf, ngx_http_phases phase,
                                 ngx_http_handler_pt handler)
{
    ngx_http_handler_pt       *h;
    ngx_http_core_main_conf_t *cmcf;

    cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);

    h = ngx_array_push(&cmcf->phases[phase].handlers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = handler;

    return NGX_OK;
}


void
ngx_http_rivet_continue_phases(ngx_http_request_t *r)
{
    r->preserve_body = 1;
    r->write_event_handler = ngx_http_core_run_phases;
    r->phase_handler++;

    ngx_http_core_run_phases(r);
}


void
ngx_http_rivet_repeat_phase(void *request)
{
    ngx_http_request_t *r = request;
    ngx_connection_t   *c = r->connection;

    r->write_event_handler = ngx_http_core_run_phases;

    ngx_http_core_run_phases(r);
    ngx_http_run_posted_requests(c);
}


/* Its address tells these contexts from the pool's other cleanups. */
static void
ngx_http_rivet_lasting_ctx_end(void *data)
{
    *(ngx_http_request_t **) data = NULL;
}


void *
ngx_http_rivet_lasting_ctx_create(ngx_http_request_t *r, ngx_module_t *module,
                                  size_t size)
{
    ngx_pool_cleanup_t *cln = ngx_pool_cleanup_add(r->pool, size);

    if (cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_http_rivet_lasting_ctx_end;

    ngx_memzero(cln->data, size);
    *(ngx_http_request_t **) cln->data = r;

    return r->ctx[module->ctx_index] = cln->data;
}


void *
ngx_http_rivet_lasting_ctx(ngx_http_request_t *r, ngx_module_t *module)
{
    ngx_pool_cleanup_t *cln;

    if (r->ctx[module->ctx_index] || !(r->internal || r->filter_finalize)) {
        return r->ctx[module->ctx_index];
    }

    for (cln = r->pool->cleanup; cln; cln = cln->next) {
        if (cln->handler == ngx_http_rivet_lasting_ctx_end
            && *(ngx_http_request_t **) cln->data == r)
        {
            return r->ctx[module->ctx_index] = cln->data;
        }
    }

    return NULL;
}


ngx_http_request_t *
ngx_http_rivet_original(ngx_http_request_t *r)
{

    while (r != r->main && r->uri.data == r->parent->uri.data
           && r->loc_conf == r->parent->loc_conf)
    {
        r = r->parent;
    }

    return r;
}


ngx_int_t
ngx_http_rivet_omit_error_page(ngx_http_request_t *r, ngx_int_t rc)
{
    r->header_only = 1;

    return rc > NGX_OK ? NGX_ERROR : rc;
}
