/*
 * A purge by URL, prefix or actor changes the cache key. Tags are known only
 * from a response, so they are checked when a cached one is about to be used,
 * against the number of the latest purge before it was asked for.
 */

#include "http/cache/cache.h"
#include "http/cache/key.h"
#include "http/hooks/cache.h"
#include "http/hooks/upstream.h"
#include "http/cache/module.h"


/* Then the request goes past the cache, however fast purges come. */
#define NGX_HTTP_RIVET_RESTARTS 3


typedef struct {
    ngx_http_upstream_t  *upstream;
    ngx_http_rivet_ctx_t *actor;
    ngx_rivet_table_t    *table;
    ngx_rivet_bus_t      *bus;


    ngx_rivet_cached_t entry;
    u_char             suffix[NGX_HTTP_RIVET_SUFFIX_LEN];

    /* Purge numbers. */
    uint64_t keyed;  /* the one in the key */
    uint64_t latest; /* the table's, when the key was made */
    uint64_t filled; /* the table's when the response was asked for, or less */

    uint64_t   new_tags; /* a hash of those that came with a 304 */
    ngx_uint_t restarts;

    unsigned has_key : 1;
    unsigned asked : 1;  /* the upstream was */
    unsigned purged : 1; /* the response that is about to be sent is */
} ngx_http_rivet_cache_ctx_t;


static ngx_http_output_header_filter_pt ngx_http_next_header_filter;


#define ngx_http_rivet_cache_ctx(r)                                            \
    ((ngx_http_rivet_cache_ctx_t *) ngx_http_get_module_ctx(                   \
        r, ngx_http_rivet_purge_module))

#define ngx_http_rivet_tags_of(r)                                              \
    ((ngx_http_rivet_tags_t){ .headers = ngx_http_rivet_headers(               \
                                  &(r)->upstream->headers_in.headers) })


/*
 * A cache file has 16 bits to spare. They hold how far the table was past the
 * key's number, rounded down: too small a value costs only a miss.
 */

static ngx_uint_t
ngx_http_rivet_cache_pack(uint64_t distance)
{
    ngx_uint_t shift = 0;

    while (distance >> shift > 0x3ff) {
        shift++;
    }

    return shift << 10 | (ngx_uint_t) (distance >> shift);
}


static uint64_t
ngx_http_rivet_cache_unpack(ngx_uint_t note)
{
    return (uint64_t) (note & 0x3ff) << (note >> 10);
}


/* A sum, so that order makes no difference; 0 if there are no tags. */
static uint64_t
ngx_http_rivet_cache_hash_tags(ngx_http_request_t         *r,
                               ngx_http_rivet_cache_ctx_t *ctx)
{
    uint64_t              sum = 0;
    ngx_str_t             tag;
    ngx_http_rivet_tags_t tags = ngx_http_rivet_tags_of(r);

    while (ngx_http_rivet_tags_next(&tags, &tag)) {
        sum += ngx_rivet_table_hash_tag(ctx->table, &tag);
    }

    return sum;
}


static ngx_flag_t
ngx_http_rivet_cache_any_tag_is_newer(ngx_http_rivet_cache_ctx_t *ctx)
{
    return ngx_rivet_table_read(&ctx->table->largest[NGX_RIVET_PART_TAGS])
           > ctx->filled;
}


static ngx_flag_t
ngx_http_rivet_cache_tag_is_purged(ngx_http_request_t         *r,
                                   ngx_http_rivet_cache_ctx_t *ctx)
{
    ngx_str_t             tag;
    ngx_http_rivet_tags_t tags = ngx_http_rivet_tags_of(r);

    if (!ngx_http_rivet_cache_any_tag_is_newer(ctx)) {
        return 0;
    }

    while (ngx_http_rivet_tags_next(&tags, &tag)) {
        if (ngx_rivet_table_tag_is_newer(ctx->table, &tag, ctx->filled)) {
            return 1;
        }
    }

    return 0;
}


/* The request may have waited since, for a lock, the disk or the upstream. */
static ngx_flag_t
ngx_http_rivet_cache_key_is_purged(ngx_http_rivet_cache_ctx_t *ctx)
{
    return ngx_rivet_table_read(&ctx->table->number) != ctx->latest
           && ngx_rivet_table_find(ctx->table, &ctx->entry) != ctx->keyed;
}


static ngx_flag_t
ngx_http_rivet_cache_is_unusable(ngx_http_request_t         *r,
                                 ngx_http_rivet_cache_ctx_t *ctx)
{
    /* a body that is being streamed could not be read a second time */

    return ngx_rivet_bus_is_blind(ctx->bus) || r->request_body_no_buffering
           || ctx->restarts >= NGX_HTTP_RIVET_RESTARTS
           || (ctx->actor && ctx->actor->websocket);
}


static ngx_int_t
ngx_http_rivet_cache_key_created(ngx_http_request_t *r, void *data)
{
    ngx_http_rivet_cache_ctx_t *ctx = data;

    if (ngx_http_rivet_cache_describe(r, ctx->actor, &ctx->entry) != NGX_OK) {
        return NGX_ERROR;
    }

    /* first, so that the purges which end a blind spell are all seen below */

    if (ngx_http_rivet_cache_is_unusable(r, ctx)
        && ngx_http_rivet_bypass_cache(r) != NGX_OK)
    {
        return NGX_ERROR;
    }

    ctx->latest = ngx_rivet_table_read(&ctx->table->number);
    ctx->keyed = ngx_rivet_table_find(ctx->table, &ctx->entry);
    ctx->has_key = 1;

    return ngx_http_rivet_cache_seal(
        r, &ctx->entry, ctx->table->epoch + ctx->keyed, ctx->suffix);
}


static void
ngx_http_rivet_cache_read_note(ngx_http_request_t         *r,
                               ngx_http_rivet_cache_ctx_t *ctx)
{
    ctx->filled =
        ctx->keyed + ngx_http_rivet_cache_unpack(ngx_http_rivet_cache_note(r));
}


static ngx_int_t
ngx_http_rivet_cache_test_expired(ngx_http_request_t *r)
{
    return ngx_http_rivet_cache_tag_is_purged(r, ngx_http_rivet_cache_ctx(r))
               ? NGX_DECLINED
               : NGX_OK;
}


/* An expired response that is purged is neither revalidated nor a fallback. */
static ngx_int_t
ngx_http_rivet_cache_check_expired(ngx_http_request_t         *r,
                                   ngx_http_rivet_cache_ctx_t *ctx)
{
    ngx_int_t rc = NGX_OK;

    ngx_http_rivet_cache_read_note(r, ctx);

    if (ngx_http_rivet_cache_key_is_purged(ctx)
        || ngx_rivet_bus_is_blind(ctx->bus)) {
        rc = NGX_DECLINED;

    } else if (ngx_http_rivet_cache_any_tag_is_newer(ctx)) {
        rc = ngx_http_rivet_peek(r, ngx_http_rivet_cache_test_expired);
    }

    if (rc == NGX_DECLINED) {
        ngx_http_rivet_forget_expired(r);
    }

    return rc == NGX_ERROR ? NGX_ERROR : NGX_OK;
}


static ngx_int_t
ngx_http_rivet_cache_before_request(ngx_http_request_t *r, void *data)
{
    ngx_http_rivet_cache_ctx_t *ctx = data;

    if (r->upstream->cache_status == NGX_HTTP_CACHE_EXPIRED
        && ngx_http_rivet_cache_check_expired(r, ctx) != NGX_OK)
    {
        return NGX_ERROR;
    }

    ctx->filled = ngx_rivet_table_read(&ctx->table->number);
    ctx->asked = 1;

    return NGX_OK;
}


static void
ngx_http_rivet_cache_check_fresh(ngx_http_request_t         *r,
                                 ngx_http_rivet_cache_ctx_t *ctx)
{
    if (r->upstream->headers_in.status_n == NGX_HTTP_NOT_MODIFIED) {
        ctx->new_tags = ngx_http_rivet_cache_hash_tags(r, ctx);
    }

    /* of such an error nginx keeps the status alone, and no tags */

    if (ngx_http_rivet_caches_status_only(r)
        && ngx_http_rivet_cache_hash_tags(r, ctx))
    {
        r->upstream->cacheable = 0;
    }
}


static void
ngx_http_rivet_cache_drop(ngx_http_rivet_cache_ctx_t *ctx)
{
    ngx_rivet_table_purge_key(ctx->table, &ctx->entry,
                              ngx_rivet_table_next(ctx->table));
}


static void
ngx_http_rivet_cache_check_stored(ngx_http_request_t         *r,
                                  ngx_http_rivet_cache_ctx_t *ctx)
{
    ngx_http_rivet_cache_read_note(r, ctx);

    /*
     * The upstream has vouched for it, as it does for a fill that a purge
     * overtakes. But nginx keeps the old tags, which new purges would miss.
     */

    if (r->upstream->cache_status == NGX_HTTP_CACHE_REVALIDATED) {
        if (ctx->new_tags
            && ctx->new_tags != ngx_http_rivet_cache_hash_tags(r, ctx)) {
            ngx_http_rivet_cache_drop(ctx);
        }

        return;
    }

    if (ngx_rivet_bus_is_blind(ctx->bus)
        || ngx_http_rivet_cache_key_is_purged(ctx)) {
        ctx->purged = 1;

    } else if (ngx_http_rivet_cache_tag_is_purged(r, ctx)) {
        ngx_rivet_table_purge_key(ctx->table, &ctx->entry,
                                  ngx_rivet_table_read(&ctx->table->number));
        ctx->purged = 1;
    }

    if (ctx->purged) {
        ngx_http_rivet_withhold(r);
    }
}


static ngx_int_t
ngx_http_rivet_cache_header_parsed(ngx_http_request_t *r, void *data)
{
    ngx_http_rivet_cache_ctx_t *ctx = data;

    if (!ctx->has_key) {
        return NGX_OK;
    }

    if (r->cached) {
        ngx_http_rivet_cache_check_stored(r, ctx);

    } else {
        ngx_http_rivet_cache_check_fresh(r, ctx);
    }

    return NGX_OK;
}


/* Would this slice join a response that has been purged, and has changed? */
static ngx_flag_t
ngx_http_rivet_cache_is_torn(ngx_http_request_t *r)
{
    ngx_http_request_t             *first = ngx_http_rivet_original(r);
    ngx_http_rivet_cache_ctx_t     *ctx = ngx_http_rivet_cache_ctx(first);
    ngx_http_upstream_headers_in_t *old;

    if (first == r || r->background || ctx == NULL || !ctx->has_key) {
        return 0;
    }

    old = &ctx->upstream->headers_in;

    /* the slice module compares ETags itself */

    if (old->etag
        || (old->last_modified && r->upstream->headers_in.last_modified
            && ngx_rivet_text_equal(
                &old->last_modified->value,
                &r->upstream->headers_in.last_modified->value)))
    {
        return 0;
    }

    return ngx_http_rivet_cache_key_is_purged(ctx)
           || ngx_http_rivet_cache_tag_is_purged(first, ctx);
}


static ngx_int_t
ngx_http_rivet_cache_refuse(ngx_http_request_t         *r,
                            ngx_http_rivet_cache_ctx_t *ctx)
{
    ctx->purged = 0;

    if (ctx->actor) {
        ctx->actor->answered = 0;
    }

    if (ctx->asked) {
        return ngx_http_rivet_fail_stale(r);
    }

    ctx->restarts++;

    return ngx_http_rivet_restart(r);
}


static ngx_int_t
ngx_http_rivet_cache_header_filter(ngx_http_request_t *r)
{
    ngx_http_rivet_cache_ctx_t *ctx = ngx_http_rivet_cache_ctx(r);

    ngx_http_rivet_release(r);

    if (ctx == NULL || !ctx->has_key) {
        return ngx_http_next_header_filter(r);
    }

    if (ctx->purged) {
        return ngx_http_rivet_cache_refuse(r, ctx);
    }

    if (r != r->main && ngx_http_rivet_cache_is_torn(r)) {
        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
                      "sliced response was purged while it was being sent");
        return NGX_ERROR;
    }

    if (r->cache && ctx->asked && !r->cached) {
        ngx_http_rivet_cache_note(r) =
            ngx_http_rivet_cache_pack(ctx->filled - ctx->keyed);
    }

    return ngx_http_next_header_filter(r);
}


void
ngx_http_rivet_cache_add_filter(void)
{
    ngx_http_next_header_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = ngx_http_rivet_cache_header_filter;
}


static ngx_int_t
ngx_http_rivet_cache_forbid_store(ngx_http_request_t *r)
{
    static ngx_flag_t told;


    if (!told) {
        told = 1;
        ngx_log_error(NGX_LOG_WARN, r->connection->log, 0,
                      "\"%V_store\" is ignored where purges are obeyed, "
                      "as no purge could remove its files",
                      &r->upstream->conf->module);
    }

    return ngx_http_rivet_forbid_store(r);
}


ngx_int_t
ngx_http_rivet_cache_prepare(ngx_http_request_t *r, ngx_http_rivet_ctx_t *actor)
{
    static const ngx_http_rivet_hooks_t hooks = {
        .key_created = ngx_http_rivet_cache_key_created,
        .before_request = ngx_http_rivet_cache_before_request,
        .header_parsed = ngx_http_rivet_cache_header_parsed,
    };

    ngx_http_upstream_t              *u = r->upstream;
    ngx_http_rivet_cache_ctx_t       *ctx, *earlier;
    ngx_http_rivet_purge_main_conf_t *pmcf;

    if (!u->conf->cache) {
        return u->conf->store ? ngx_http_rivet_cache_forbid_store(r) : NGX_OK;
    }

    ctx = ngx_pcalloc(r->pool, sizeof(ngx_http_rivet_cache_ctx_t));
    if (ctx == NULL) {
        return NGX_ERROR;
    }

    earlier = ngx_http_rivet_cache_ctx(r);
    ctx->restarts = earlier ? earlier->restarts : 0;

    ngx_http_set_ctx(r, ctx, ngx_http_rivet_purge_module);

    pmcf = ngx_http_get_module_main_conf(r, ngx_http_rivet_purge_module);

    ctx->upstream = u;
    ctx->actor = actor;
    ctx->table = pmcf->purge->zone.block;
    ctx->bus = pmcf->purge->bus;

    return ngx_http_rivet_add_hooks(r, &hooks, ctx);
}
