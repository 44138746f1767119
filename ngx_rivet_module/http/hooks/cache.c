#include "http/hooks/cache.h"

#include "core/text.h"
#include "http/hooks/upstream.h"


/* Points u->conf at a copy that may be changed. */
static ngx_http_upstream_conf_t *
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
ngx_http_rivet_peek(ngx_http_request_t *r, ngx_http_handler_pt look)
{
    ngx_int_t            rc = NGX_ERROR;
    ngx_http_upstream_t *u = r->upstream, upstream = *u;
    ngx_http_cache_t    *c = r->cache, cache = *c;

    /* as nginx does to send it; the headers' handlers write to both structs */

    u->buffer = *c->buf;
    u->buffer.pos += c->header_start;
    r->cached = 1;

    if (ngx_list_init(&u->headers_in.headers, r->pool, 8,
                      sizeof(ngx_table_elt_t))
        == NGX_OK)
    {
        rc = ngx_http_rivet_stock_process_header(r) == NGX_OK ? look(r)
                                                              : NGX_DECLINED;
    }

    if (ngx_http_rivet_stock_reinit_request(r) != NGX_OK) {
        rc = NGX_ERROR;
    }

    r->cached = 0;
    *u = upstream;
    *c = cache;

    return rc;
}


void
ngx_http_rivet_expire(ngx_http_request_t *r)
{
    r->cache->valid_sec = ngx_time() - 1;

    ngx_http_file_cache_update_header(r);
}


ngx_int_t
ngx_http_rivet_lend_header(ngx_http_request_t *r, const char *name,
                           const ngx_str_t *value)
{
    ngx_table_elt_t *h = ngx_palloc(r->pool, sizeof(ngx_table_elt_t));
    ngx_list_part_t *rest = ngx_palloc(r->pool, sizeof(ngx_list_part_t));

    if (h == NULL || rest == NULL) {
        return NGX_ERROR;
    }

    *h = (ngx_table_elt_t){ .key = ngx_rivet_text_of(name),
                            .value = *value,
                            .lowcase_key = (u_char *) name };
    h->hash = ngx_hash_key(h->key.data, h->key.len);

    /* a subrequest shares the list's later parts, so nothing is appended */

    *rest = r->headers_in.headers.part;
    r->headers_in.headers.part = (ngx_list_part_t){ h, 1, rest };

    return NGX_OK;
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


ngx_flag_t
ngx_http_rivet_caches_status_only(ngx_http_request_t *r)
{
    ngx_uint_t                i;
    ngx_http_err_page_t      *pages;
    ngx_http_core_loc_conf_t *clcf;

    clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);

    if (!r->upstream->conf->intercept_errors || clcf->error_pages == NULL) {
        return 0;
    }

    pages = clcf->error_pages->elts;

    for (i = 0; i < clcf->error_pages->nelts; i++) {
        if (pages[i].status == (ngx_int_t) r->upstream->headers_in.status_n) {
            return 1;
        }
    }

    return 0;
}


ngx_int_t
ngx_http_rivet_forbid_store(ngx_http_request_t *r)
{
    ngx_http_upstream_conf_t *conf = ngx_http_rivet_own_conf(r);

    if (conf == NULL) {
        return NGX_ERROR;
    }

    conf->store = 0;

    return NGX_OK;
}
