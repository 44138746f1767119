#include "http/cache/key.h"
#include "core/digest.h"
#include "http/hooks/cache.h"


#define NGX_HTTP_RIVET_GATEWAY "/gateway/"

/* Bytes of the digest that an actor's key shows. */
#define NGX_HTTP_RIVET_KEY_DIGEST 16


static ngx_str_t ngx_http_rivet_caller_headers[] = {
    ngx_string("authorization"), ngx_string("cookie"),
    ngx_string("x-rivet-conn-params"), ngx_string("x-rivet-token"),
    ngx_null_string
};


/* With its length, so that no two lists of fields are the same bytes. */
static ngx_int_t
ngx_http_rivet_add_field(ngx_array_t *parts, ngx_str_t *field)
{
    ngx_str_t *part = ngx_array_push_n(parts, 2);

    if (part == NULL) {
        return NGX_ERROR;
    }

    part[0] = (ngx_str_t){ sizeof(field->len), (u_char *) &field->len };
    part[1] = *field;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_add_caller(ngx_http_request_t *r, ngx_http_rivet_ctx_t *actor,
                          ngx_array_t *parts)
{
    ngx_str_t               *name;
    ngx_table_elt_t         *h;
    ngx_http_rivet_headers_t at =
        ngx_http_rivet_headers(&r->headers_in.headers);

    while ((h = ngx_http_rivet_next_header(&at))) {
        for (name = ngx_http_rivet_caller_headers; name->len; name++) {
            if (ngx_rivet_text_equal_nocase(&h->key, name)
                && (ngx_http_rivet_add_field(parts, name) != NGX_OK
                    || ngx_http_rivet_add_field(parts, &h->value) != NGX_OK))
            {
                return NGX_ERROR;
            }
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_digest_request(ngx_http_request_t   *r,
                              ngx_http_rivet_ctx_t *actor, u_char *digest)
{
    ngx_uint_t  i;
    ngx_array_t parts;
    ngx_str_t   generation = { sizeof(actor->generation),
                               (u_char *) &actor->generation };

    /* the target stands for the URI, however the actor was named */

    ngx_str_t *fields[] = { &actor->worker, &generation, &actor->address.target,
                            &actor->token, r->cache->keys.elts };

    if (ngx_array_init(&parts, r->pool, 24, sizeof(ngx_str_t)) != NGX_OK) {
        return NGX_ERROR;
    }

    for (i = 0; i < sizeof(fields) / sizeof(fields[0]); i++) {
        if (ngx_http_rivet_add_field(&parts, fields[i]) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    if (ngx_http_rivet_add_caller(r, actor, &parts) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_rivet_digest(digest, parts.elts, parts.nelts);
}


/* The key becomes "/gateway/ID DIGEST", and the path "/gateway/ID/PATH". */
static ngx_int_t
ngx_http_rivet_describe_actor(ngx_http_request_t   *r,
                              ngx_http_rivet_ctx_t *actor,
                              ngx_rivet_url_t      *urls)
{
    size_t stem = sizeof(NGX_HTTP_RIVET_GATEWAY) - 1 + actor->address.id.len;
    u_char digest[NGX_RIVET_DIGEST_LEN], *p;
    ngx_str_t *key = r->cache->keys.elts, *path = &urls[0].path, own;

    if (ngx_http_rivet_digest_request(r, actor, digest) != NGX_OK
        || ngx_rivet_url_path(r->pool, &actor->address.target, 0, &own)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    path->len = stem + own.len;
    key->len = stem + 1 + (size_t) 2 * NGX_HTTP_RIVET_KEY_DIGEST;

    path->data = ngx_pnalloc(r->pool, path->len + key->len);
    if (path->data == NULL) {
        return NGX_ERROR;
    }

    p = ngx_cpymem(path->data, NGX_HTTP_RIVET_GATEWAY,
                   sizeof(NGX_HTTP_RIVET_GATEWAY) - 1);
    p = ngx_cpymem(p, actor->address.id.data, actor->address.id.len);
    key->data = ngx_cpymem(p, own.data, own.len);

    p = ngx_cpymem(key->data, path->data, stem);
    *p++ = ' ';
    (void) ngx_hex_dump(p, digest, NGX_HTTP_RIVET_KEY_DIGEST);

    ngx_http_rivet_drop_uri_from_key(r);

    /* "/gateway/ID" is another spelling of "/gateway/ID/" */

    if (own.len == 1 && urls[1].path.len == 0) {
        urls[1].path = (ngx_str_t){ stem, path->data };
    }

    return NGX_OK;
}


ngx_str_t
ngx_http_rivet_host(ngx_http_request_t *r)
{
    ngx_http_core_srv_conf_t *cscf;

    if (r->headers_in.server.len) {
        return r->headers_in.server;
    }

    cscf = ngx_http_get_module_srv_conf(r, ngx_http_core_module);

    return cscf->server_name;
}


ngx_int_t
ngx_http_rivet_cache_describe(ngx_http_request_t   *r,
                              ngx_http_rivet_ctx_t *actor,
                              ngx_rivet_cached_t   *entry)
{
    ngx_rivet_url_t           *url = entry->urls;
    ngx_http_request_t        *origin;
    ngx_http_rivet_loc_conf_t *rlcf;

    url[0].host = ngx_http_rivet_host(r);
    url[1].host = url[0].host;

    entry->key = r->cache->keys.elts;

    if (actor == NULL) {
        entry->key_parts = r->cache->keys.nelts;
        origin = ngx_http_rivet_original(r);

        if (origin != r->main) {
            url[1].path = origin->uri;
        }

        return ngx_rivet_url_path(r->pool, &r->unparsed_uri, 0, &url[0].path);
    }

    entry->key_parts = 1;
    entry->actor = actor->address.id;

    rlcf = ngx_http_get_module_loc_conf(r, ngx_http_rivet_module);

    if (rlcf->actor
        && ngx_rivet_url_path(r->pool, &r->unparsed_uri, 0, &url[1].path)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_http_rivet_describe_actor(r, actor, url);
}


ngx_int_t
ngx_http_rivet_cache_seal(ngx_http_request_t *r, ngx_rivet_cached_t *entry,
                          uint64_t version,
                          u_char   suffix[NGX_HTTP_RIVET_SUFFIX_LEN])
{
    ngx_str_t  bits = { sizeof(version), (u_char *) &version };
    ngx_str_t  text = { 0, suffix + 1 };
    ngx_str_t *key = ngx_array_push(&r->cache->keys);

    if (key == NULL) {
        return NGX_ERROR;
    }

    /* so that no key of an ordinary location is ever an actor's */
    suffix[0] = entry->actor.len ? '@' : ' ';

    ngx_encode_base64url(&text, &bits);

    *key = (ngx_str_t){ NGX_HTTP_RIVET_SUFFIX_LEN, suffix };

    return NGX_OK;
}
