#include "purge/request.h"
#include "broadcast/purge_event.h"
#include "core/text.h"
#include "purge/pattern.h"
#include "purge/tags.h"


/* What nginx-helper asks for, in its site's folder. */
#define NGX_RIVET_PURGE_ALL "purgeall"


typedef ngx_int_t (*ngx_rivet_purge_header_pt)(ngx_rivet_purge_request_t *req,
                                               const ngx_str_t *value);


static ngx_flag_t
ngx_rivet_purge_is_among(const ngx_str_t *text, const char *const *list)
{
    while (*list && !ngx_rivet_text_is_nocase(text, *list)) {
        list++;
    }

    return *list != NULL;
}


#define ngx_rivet_purge_is_any(text, ...)                                      \
    ngx_rivet_purge_is_among(text, (const char *const[]){ __VA_ARGS__, NULL })

#define ngx_rivet_purge_is_ban(method)                                         \
    ngx_rivet_purge_is_any(method, "BAN", "URIBAN")

#define ngx_rivet_purge_is_by_tags(method)                                     \
    ngx_rivet_purge_is_any(method, "PURGEKEYS", "PURGETAGS")


ngx_flag_t
ngx_rivet_purge_is_method(const ngx_str_t *method)
{
    return ngx_rivet_text_is(method, "PURGE") || ngx_rivet_purge_is_ban(method)
           || ngx_rivet_purge_is_by_tags(method);
}


static ngx_int_t
ngx_rivet_purge_refuse(ngx_rivet_purge_request_t *req, const char *fault)
{
    req->fault = fault;

    return NGX_DECLINED;
}


static ngx_int_t
ngx_rivet_purge_add_tags(ngx_rivet_purge_request_t *req, const ngx_str_t *list,
                         ngx_rivet_tags_e syntax)
{
    ngx_str_t        tag;
    ngx_rivet_tags_t tags = { .rest = *list, .syntax = syntax };

    if (!ngx_rivet_tags_next(&tags, &tag)) {
        return ngx_rivet_purge_refuse(req, "names no tag");
    }

    /* an event cannot hold it */

    if (!ngx_rivet_text_is_utf8(list)) {
        req->everything = 1;
        req->widened = *list;
        return NGX_OK;
    }

    if (req->tags == NULL) {
        req->tags = ngx_rivet_json_new(req->pool, NGX_RIVET_JSON_ARRAY);
    }

    do {
        ngx_rivet_json_set_string(req->tags, NULL, &tag);
    } while (ngx_rivet_tags_next(&tags, &tag));

    return req->tags && !req->tags->doc->failed ? NGX_OK : NGX_ERROR;
}


static ngx_int_t
ngx_rivet_purge_soft_words(ngx_rivet_purge_request_t *req,
                           const ngx_str_t           *value)
{
    req->soft_tags = 1;

    return ngx_rivet_purge_add_tags(req, value, NGX_RIVET_TAGS_WORDS);
}


static ngx_int_t
ngx_rivet_purge_words(ngx_rivet_purge_request_t *req, const ngx_str_t *value)
{
    req->hard_tags = 1;

    return ngx_rivet_purge_add_tags(req, value, NGX_RIVET_TAGS_WORDS);
}


static ngx_int_t
ngx_rivet_purge_groups(ngx_rivet_purge_request_t *req, const ngx_str_t *value)
{
    req->hard_tags = 1;

    return ngx_rivet_purge_add_tags(req, value, NGX_RIVET_TAGS_QUOTED);
}


static ngx_int_t
ngx_rivet_purge_tag_pattern(ngx_rivet_purge_request_t *req,
                            const ngx_str_t           *value)
{
    ngx_str_t tags = { 0, ngx_pnalloc(req->pool, value->len + 1) };

    if (tags.data == NULL) {
        return NGX_ERROR;
    }

    switch (value->len ? ngx_rivet_pattern_tags(value, &tags) : NGX_OK) {

    case NGX_OK:
        return ngx_rivet_purge_words(req, &tags);

    case NGX_DECLINED:
        req->everything = 1;

        if (!ngx_rivet_text_is(value, ".*")) {
            req->widened = *value;
        }

        return NGX_OK;

    default:
        return ngx_rivet_purge_refuse(req, "has unmatched parentheses");
    }
}


/* In "a|b" the bar may join two tags, or be part of one. */
static ngx_int_t
ngx_rivet_purge_words_or_pattern(ngx_rivet_purge_request_t *req,
                                 const ngx_str_t           *value)
{
    ngx_int_t rc = NGX_OK;

    if (ngx_rivet_pattern_has(value, NGX_RIVET_PATTERN_SIGNS)) {
        rc = ngx_rivet_purge_tag_pattern(req, value);

        if (value->data[0] == '(') {
            return rc;
        }
    }

    return rc == NGX_OK ? ngx_rivet_purge_words(req, value) : rc;
}


/* Tags here are often URLs, so no other sign makes a pattern of them too. */
static ngx_int_t
ngx_rivet_purge_words_and_branches(ngx_rivet_purge_request_t *req,
                                   const ngx_str_t           *value)
{
    ngx_int_t rc = ngx_rivet_purge_words(req, value);

    return rc == NGX_OK
                   && (value->data[0] == '('
                       || ngx_rivet_pattern_has(value, "|"))
               ? ngx_rivet_purge_tag_pattern(req, value)
               : rc;
}


static ngx_int_t
ngx_rivet_purge_path_pattern(ngx_rivet_purge_request_t *req,
                             const ngx_str_t           *value)
{
    if (value->len == 0 || req->pattern.len) {
        return ngx_rivet_purge_refuse(req, "must be the one pattern of paths");
    }

    req->pattern = *value;

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_purge_manner(ngx_rivet_purge_request_t *req, const ngx_str_t *value)
{
    if (ngx_rivet_text_is_nocase(value, "regex")) {
        req->regex = 1;

    } else if (ngx_rivet_text_is_nocase(value, "tags")) {
        req->needs_tags = 1;

    } else if (!ngx_rivet_purge_is_any(value, "default", "exact")) {
        return ngx_rivet_purge_refuse(req,
                                      "must be default, exact, regex or tags");
    }

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_purge_clear(ngx_rivet_purge_request_t *req, const ngx_str_t *value)
{
    req->everything = 1;

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_purge_soften(ngx_rivet_purge_request_t *req, const ngx_str_t *value)
{
    req->soft = ngx_rivet_text_is(value, "1");

    return NGX_OK;
}


static const struct {
    const char               *name;
    ngx_rivet_purge_header_pt read;
} ngx_rivet_purge_headers[] = {
    { "cache-tag", ngx_rivet_purge_words_and_branches },
    { "surrogate-key", ngx_rivet_purge_words_and_branches },
    { "xkey", ngx_rivet_purge_words_and_branches },
    { "xkey-purge", ngx_rivet_purge_words_and_branches },
    { "xkey-softpurge", ngx_rivet_purge_soft_words },
    { "cache-groups", ngx_rivet_purge_groups },
    { "cache-group-invalidation", ngx_rivet_purge_groups },
    { "x-magento-tags-pattern", ngx_rivet_purge_tag_pattern },
    { "x-cache-tags-pattern", ngx_rivet_purge_tag_pattern },
    { "apiplatform-ban-regex", ngx_rivet_purge_tag_pattern },
    { "x-url", ngx_rivet_purge_path_pattern },
    { "x-purge-regex", ngx_rivet_purge_path_pattern },
    { "x-purge-method", ngx_rivet_purge_manner },
    { "x-vc-purge-method", ngx_rivet_purge_manner },
    { "clear-cache", ngx_rivet_purge_clear },
    { "fastly-soft-purge", ngx_rivet_purge_soften },
    { NULL, NULL }
};


/* By its name, does this header say what to purge? */
static ngx_flag_t
ngx_rivet_purge_may_select(ngx_str_t name)
{
    ngx_str_t  word = ngx_null_string;
    ngx_flag_t selects = 0;

    /* a tracer adds it to every request that an application makes */

    if (ngx_rivet_text_is_nocase(&name, "x-datadog-tags")) {
        return 0;
    }

    while (name.len) {
        word = ngx_rivet_text_cut(&name, '-');
        selects |= ngx_rivet_purge_is_any(&word, "tag", "tags", "keys", "ban",
                                          "regex", "pattern", "invalidate",
                                          "invalidates", "pool");
    }

    return ngx_rivet_text_is_nocase(&word, "purge")
           || (selects
               && !ngx_rivet_purge_is_any(&word, "key", "secret", "token"));
}


ngx_int_t
ngx_rivet_purge_request_header(ngx_rivet_purge_request_t *req,
                               const ngx_str_t *name, const ngx_str_t *value)
{
    ngx_uint_t i;

    req->culprit = *name;

    for (i = 0; ngx_rivet_purge_headers[i].name; i++) {
        if (ngx_rivet_text_is_nocase(name, ngx_rivet_purge_headers[i].name)) {
            return ngx_rivet_purge_headers[i].read(req, value);
        }
    }

    if (ngx_rivet_tags_syntax(name, req->tag_headers)) {
        return ngx_rivet_purge_words_or_pattern(req, value);
    }

    return ngx_rivet_purge_may_select(*name) ? ngx_rivet_purge_refuse(
               req, "is not a known header; if it lists tags, name it in "
                    "\"rivet_tag_headers\"")
                                             : NGX_OK;
}


/* Escapes what is not printable ASCII, and the bytes of "also". */
static u_char *
ngx_rivet_purge_escape(u_char *p, const ngx_str_t *text, const char *also)
{
    size_t i;
    u_char c;

    for (i = 0; i < text->len; i++) {
        c = text->data[i];

        if (c <= ' ' || c >= 0x7f || ngx_strchr(also, c)) {
            *p++ = '%';
            p = ngx_hex_dump(p, &c, 1);

        } else {
            *p++ = c;
        }
    }

    return p;
}


static ngx_int_t
ngx_rivet_purge_add_url(ngx_rivet_json_t *list, ngx_pool_t *pool,
                        ngx_str_t *host, ngx_str_t *path, const char *also)
{
    u_char *start, *p;

    start = p =
        ngx_pnalloc(pool, sizeof("https://") + 3 * (host->len + path->len));
    if (p == NULL) {
        return NGX_ERROR;
    }

    if (host->len) {
        p = ngx_cpymem(p, "https://", sizeof("https://") - 1);
        p = ngx_rivet_purge_escape(p, host, "/?#*");
    }

    p = ngx_rivet_purge_escape(p, path, also);

    ngx_rivet_json_set_string(list, NULL, &(ngx_str_t){ p - start, start });

    return NGX_OK;
}


/* Returns 1 if "path" has become a prefix. */
static ngx_flag_t
ngx_rivet_purge_read_path(ngx_rivet_purge_request_t *req, ngx_str_t *path)
{
    size_t    len = sizeof(NGX_RIVET_PURGE_ALL) - 1;
    ngx_str_t rest = *path, bare = ngx_rivet_text_cut(&rest, '?');

    if (req->everything || req->tags) {
        ngx_str_set(path, "/");

    } else if (req->pattern.len) {
        ngx_rivet_pattern_prefix(&req->pattern, 1, path);

    } else if (bare.len > len
               && ngx_memcmp(bare.data + bare.len - len - 1,
                             "/" NGX_RIVET_PURGE_ALL, len + 1)
                      == 0)
    {
        path->len = bare.len - len;

    } else if (req->regex || ngx_rivet_purge_is_ban(&req->method)
               || ngx_rivet_pattern_in_path(path))
    {
        ngx_rivet_pattern_prefix(path, req->regex, path);

    } else {
        /* a decoded path may end in spaces, which have been trimmed */
        return req->url.data[req->url.len - 1] <= ' ';
    }

    return 1;
}


ngx_int_t
ngx_rivet_purge_request_event(ngx_rivet_purge_request_t *req,
                              ngx_rivet_json_t         **data)
{
    ngx_str_t         host, path;
    ngx_rivet_json_t *list;

    if (ngx_rivet_purge_split_url(&req->url, &host, &path) != NGX_OK) {
        ngx_str_set(&req->culprit, "url=");
        return ngx_rivet_purge_refuse(req, "is not a path or a whole URL");
    }

    if ((req->needs_tags || ngx_rivet_purge_is_by_tags(&req->method))
        && !req->tags && !req->everything)
    {
        req->culprit = req->method;
        return ngx_rivet_purge_refuse(req, "asks for tags, and names none");
    }

    /* "https://host", "https://host?query" or "https://host*" */

    if (path.len == 0 || path.data[0] != '/') {
        ngx_str_set(&path, "/");

        if (host.len && host.data[host.len - 1] == '*') {
            host.len--;
            req->everything = 1;
        }
    }

    host = host.len ? host : req->host;

    *data = ngx_rivet_json_new(req->pool, NGX_RIVET_JSON_OBJECT);

    list = ngx_rivet_json_set(
        *data, ngx_rivet_purge_read_path(req, &path) ? "prefixes" : "urls",
        NGX_RIVET_JSON_ARRAY);

    if (ngx_rivet_purge_add_url(list, req->pool, &host, &path, "") != NGX_OK
        || (req->decoded && ngx_rivet_pattern_has(&path, "%?#")
            && ngx_rivet_purge_add_url(list, req->pool, &host, &path, "%?#")
                   != NGX_OK))
    {
        return NGX_ERROR;
    }

    /* a reader that knows fewer tag headers then purges the whole site */

    if (req->tags && !req->everything) {
        ngx_rivet_json_set_value(*data, "tagged", req->tags);
    }

    if (req->soft || (req->soft_tags && !req->hard_tags && !req->everything)) {
        ngx_rivet_json_set_flag(*data, "soft", 1);
    }

    return *data && !(*data)->doc->failed ? NGX_OK : NGX_ERROR;
}
