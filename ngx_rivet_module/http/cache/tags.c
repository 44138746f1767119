#include "http/cache/tags.h"
#include "http/cache/key.h"
#include "purge/request.h"
#include "purge/tags.h"


typedef struct {
    ngx_http_rivet_headers_t headers;
    ngx_array_t             *others;
    ngx_rivet_tags_t         list;
} ngx_http_rivet_tags_t;


#define ngx_http_rivet_tags_of(r)                                              \
    ((ngx_http_rivet_tags_t){                                                  \
        .headers = ngx_http_rivet_headers(&(r)->upstream->headers_in.headers), \
        .others = ngx_http_rivet_purge_conf(r)->tag_headers })


static ngx_flag_t
ngx_http_rivet_tags_next(ngx_http_rivet_tags_t *tags, ngx_str_t *tag)
{
    ngx_table_elt_t *h;

    while (!tags->list.syntax || !ngx_rivet_tags_next(&tags->list, tag)) {
        h = ngx_http_rivet_next_header(&tags->headers);

        if (h == NULL) {
            return 0;
        }

        tags->list.rest = h->value;
        tags->list.syntax = ngx_rivet_tags_syntax(
            &(ngx_str_t){ h->key.len, h->lowcase_key }, tags->others);
    }

    return 1;
}


ngx_http_rivet_latest_t
ngx_http_rivet_tags_find(ngx_http_request_t *r, ngx_rivet_history_t *h,
                         uint64_t n)
{
    uint64_t                site, hash;
    ngx_str_t               tag, host;
    ngx_flag_t              hard = ngx_rivet_table_has_tags_after(&h->hard, n);
    ngx_flag_t              soft = ngx_rivet_table_has_tags_after(&h->soft, n);
    ngx_http_rivet_tags_t   tags;
    ngx_http_rivet_latest_t latest = { n, n };

    if (!hard && !soft) {
        return latest;
    }

    tags = ngx_http_rivet_tags_of(r);
    host = ngx_http_rivet_host(r);
    site = ngx_rivet_table_site(&h->hard, &host);

    while (ngx_http_rivet_tags_next(&tags, &tag)) {
        hash = ngx_rivet_table_hash_tag(&h->hard, &tag);

        if (hard) {
            latest.hard =
                ngx_rivet_table_find_tag(&h->hard, hash, site, latest.hard);
        }

        if (soft) {
            latest.soft =
                ngx_rivet_table_find_tag(&h->soft, hash, site, latest.soft);
        }
    }

    return latest;
}


uint64_t
ngx_http_rivet_tags_hash(ngx_http_request_t *r, ngx_rivet_table_t *t)
{
    uint64_t              sum = 0;
    ngx_str_t             tag;
    ngx_http_rivet_tags_t tags = ngx_http_rivet_tags_of(r);

    while (ngx_http_rivet_tags_next(&tags, &tag)) {
        sum += ngx_rivet_table_hash_tag(t, &tag);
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
