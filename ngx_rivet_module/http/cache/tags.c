#include "http/cache/tags.h"
#include "http/cache/key.h"
#include "purge/request.h"
#include "purge/tags.h"


/* Moves on to the next header that has tags. Returns 0 if there is none. */
static ngx_flag_t
ngx_http_rivet_tags_next_list(ngx_http_request_t       *r,
                              ngx_http_rivet_headers_t *at,
                              ngx_rivet_tags_t         *list)
{
    ngx_table_elt_t *h;
    ngx_rivet_tags_e syntax;
    ngx_array_t     *others = ngx_http_rivet_purge_conf(r)->tag_headers;

    while ((h = ngx_http_rivet_next_header(at))) {
        syntax = ngx_rivet_tags_syntax(
            &(ngx_str_t){ h->key.len, h->lowcase_key }, others);

        if (syntax) {
            *list = (ngx_rivet_tags_t){ .rest = h->value, .syntax = syntax };
            return 1;
        }
    }

    return 0;
}


ngx_rivet_latest_t
ngx_http_rivet_tags_find(ngx_http_request_t *r, ngx_rivet_history_t *h,
                         uint64_t n)
{
    ngx_str_t                host;
    ngx_rivet_tags_t         list;
    ngx_rivet_latest_t       latest = { n, n };
    ngx_http_rivet_headers_t at;

    if (!ngx_rivet_table_has_tags_after(&h->hard, n)
        && !ngx_rivet_table_has_tags_after(&h->soft, n))
    {
        return latest;
    }

    at = ngx_http_rivet_headers(&r->upstream->headers_in.headers);

    while (ngx_http_rivet_tags_next_list(r, &at, &list)) {
        host = ngx_http_rivet_host(r);

        ngx_rivet_table_find_tags(&h->hard, &h->soft, &list,
                                  ngx_rivet_table_site(&h->hard, &host),
                                  &latest);
    }

    return latest;
}


uint64_t
ngx_http_rivet_tags_hash(ngx_http_request_t *r, ngx_rivet_table_t *t)
{
    uint64_t                 sum = 0;
    ngx_str_t                tag;
    ngx_rivet_tags_t         list;
    ngx_http_rivet_headers_t at;

    at = ngx_http_rivet_headers(&r->upstream->headers_in.headers);

    while (ngx_http_rivet_tags_next_list(r, &at, &list)) {
        while (ngx_rivet_tags_next(&list, &tag)) {
            sum += ngx_rivet_table_hash_tag(t, &tag);
        }
    }

    return sum;
}


void
ngx_http_rivet_invalidate_groups(ngx_http_request_t *r)
{
    ngx_table_elt_t          *h;
    ngx_rivet_json_t         *data;
    ngx_http_rivet_headers_t  at;
    ngx_rivet_purge_request_t req = { .pool = r->pool,
                                      .url = ngx_string("/"),
                                      .host = ngx_http_rivet_host(r) };

    at = ngx_http_rivet_headers(&r->upstream->headers_in.headers);

    while ((h = ngx_http_rivet_next_header(&at))) {
        if (ngx_rivet_text_is_nocase(&h->key, "cache-group-invalidation")
            && ngx_rivet_purge_request_header(&req, &h->key, &h->value)
                   == NGX_ERROR)
        {
            req.everything = 1;
        }
    }

    if (req.tags || req.everything) {
        ngx_rivet_purge_now(
            ngx_http_rivet_purge(r),
            ngx_rivet_purge_request_event(&req, &data) == NGX_OK ? data : NULL,
            r->pool);
    }
}
