/*
 * A purge by URL, prefix or actor changes the cache key. Tags are known only
 * from a response, so they are checked when a cached one is about to be used,
 * against the number of the latest purge before it was asked for.
 * So are soft purges, which then mark its file as expired.
 */

#include "http/cache/cache.h"
#include "http/cache/key.h"
#include "http/cache/tags.h"
#include "http/cache/tiers.h"
#include "http/hooks/cache.h"
#include "http/hooks/upstream.h"
#include "purge/note.h"


/* Then the request goes past the cache, however fast purges come. */
#define NGX_HTTP_RIVET_RESTARTS 3

#define NGX_HTTP_RIVET_SAFE_METHODS                                            \
    (NGX_HTTP_GET | NGX_HTTP_HEAD | NGX_HTTP_OPTIONS | NGX_HTTP_TRACE)


typedef struct {
    ngx_http_upstream_t   *upstream;
    ngx_http_rivet_ctx_t  *actor;
    ngx_http_cache_t      *cache;
    ngx_rivet_history_t   *history;
    ngx_rivet_table_t     *table; /* its hard one */
    ngx_rivet_bus_t       *bus;
    ngx_http_rivet_tier_t *tier;

    ngx_rivet_cached_t entry;
    u_char             suffix[NGX_HTTP_RIVET_SUFFIX_LEN];

    /* Purge numbers. */
    uint64_t keyed;  /* the one in the key */
    uint64_t latest; /* the table's, when the key was made */
    uint64_t sent;   /* the table's, when the upstream was asked */
    uint64_t filled; /* the table's when the response was asked for, or less */

    uint64_t   new_tags; /* a hash of those that came with a 304 */
    ngx_uint_t restarts;

    unsigned has_key : 1;
    unsigned asked : 1; /* the upstream was */
    unsigned lent : 1;  /* the request has a header of ours */

    /* The response that is about to be sent is purged, hard or softly. */
    unsigned purged : 1;
    unsigned stale : 1;
} ngx_http_rivet_cache_ctx_t;


static ngx_http_output_header_filter_pt ngx_http_next_header_filter;


#define ngx_http_rivet_cache_ctx(r)                                            \
    ((ngx_http_rivet_cache_ctx_t *) ngx_http_get_module_ctx(                   \
        r, ngx_http_rivet_purge_module))


#define ngx_http_rivet_cache_tag_is_purged(r, ctx)                             \
    (ngx_http_rivet_tags_find(r, (ctx)->history, (ctx)->filled).hard           \
     > (ctx)->filled)


/* The response's latest purges that change no key, but at least "filled". */
static ngx_rivet_latest_t
ngx_http_rivet_cache_find(ngx_http_request_t         *r,
                          ngx_http_rivet_cache_ctx_t *ctx)
{
    uint64_t           n;
    ngx_rivet_latest_t latest;

    latest = ngx_http_rivet_tags_find(r, ctx->history, ctx->filled);

    if (ngx_rivet_table_read(&ctx->history->soft.number) > latest.soft) {
        n = ngx_rivet_table_find(&ctx->history->soft, &ctx->entry);
        latest.soft = ngx_max(latest.soft, n);
    }

    return latest;
}


/*
 * Where the note is too coarse to tell, the file's date does. A response that
 * was asked for before a purge and is dated after it has a note of 0.
 */
static ngx_flag_t
ngx_http_rivet_cache_is_stale(ngx_http_request_t         *r,
                              ngx_http_rivet_cache_ctx_t *ctx, uint64_t n)
{
    int64_t        age;
    struct timeval now;

    if (n == ctx->filled) {
        return 0;
    }

    if (ngx_rivet_note_pack(n - ctx->keyed) != ngx_http_rivet_cache_note(r)) {
        return 1;
    }

    age = (int64_t) ngx_rivet_history_age(ctx->history, n);

    ngx_gettimeofday(&now);

    return age <= (int64_t) (now.tv_sec - ngx_http_rivet_cache_date(r)) * 1000
                      + now.tv_usec / 1000 + 2;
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
           || (ctx->actor && ctx->actor->websocket)
           || ngx_http_rivet_tier_is_behind(ctx->tier);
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
    ctx->keyed = ngx_rivet_history_key(ctx->history, &ctx->entry);
    ctx->cache = r->cache;
    ctx->has_key = 1;

    return ngx_http_rivet_cache_seal(
        r, &ctx->entry, ctx->table->epoch + ctx->keyed, ctx->suffix);
}


static void
ngx_http_rivet_cache_read_note(ngx_http_request_t         *r,
                               ngx_http_rivet_cache_ctx_t *ctx)
{
    ctx->filled =
        ctx->keyed + ngx_rivet_note_unpack(ngx_http_rivet_cache_note(r));
}


static ngx_int_t
ngx_http_rivet_cache_test_expired(ngx_http_request_t *r)
{
    ngx_http_rivet_cache_ctx_t *ctx = ngx_http_rivet_cache_ctx(r);

    return ngx_http_rivet_cache_tag_is_purged(r, ctx) ? NGX_DECLINED : NGX_OK;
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

    } else if (ngx_rivet_table_has_tags_after(ctx->table, ctx->filled)) {
        rc = ngx_http_rivet_peek(r, ngx_http_rivet_cache_test_expired);
    }

    if (rc == NGX_DECLINED) {
        ngx_http_rivet_forget_expired(r);
    }

    return rc == NGX_ERROR ? NGX_ERROR : NGX_OK;
}


static void
ngx_http_rivet_cache_end(void *data)
{
    ngx_http_rivet_cache_ctx_t *ctx = data;

    if (ngx_http_rivet_keeps_error(ctx->cache)) {
        ngx_rivet_history_note_error(ctx->history, &ctx->entry, ctx->keyed);
    }
}


/* The upstream may be another gateway. Which tags it will send is not known. */
static ngx_int_t
ngx_http_rivet_cache_tell_upstream(ngx_http_request_t         *r,
                                   ngx_http_rivet_cache_ctx_t *ctx)
{
    uint64_t  keyed, unkeyed;
    ngx_str_t age;

    if (ctx->actor || !ngx_rivet_text_is(&r->upstream->conf->module, "proxy")) {
        return NGX_OK;
    }

    keyed = ngx_rivet_history_age(ctx->history, ctx->keyed);
    unkeyed = ngx_rivet_history_unkeyed_age(ctx->history);

    age = ngx_rivet_text_format(
        r->pool, "%uL",
        ngx_http_rivet_tier_is_behind(ctx->tier) ? 0 : ngx_min(keyed, unkeyed));

    if (age.data == NULL
        || ngx_http_rivet_lend_header(r, NGX_HTTP_RIVET_PURGED, &age) != NGX_OK)
    {
        return NGX_ERROR;
    }

    ctx->lent = 1;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_cache_before_request(ngx_http_request_t *r, void *data)
{
    ngx_pool_cleanup_t         *cln;
    ngx_http_rivet_cache_ctx_t *ctx = data;

    if (!ctx->has_key) {
        return NGX_OK;
    }

    if (r->upstream->cache_status == NGX_HTTP_CACHE_EXPIRED
        && ngx_http_rivet_cache_check_expired(r, ctx) != NGX_OK)
    {
        return NGX_ERROR;
    }

    cln = ngx_pool_cleanup_add(r->pool, 0);
    if (cln == NULL) {
        return NGX_ERROR;
    }

    cln->handler = ngx_http_rivet_cache_end;
    cln->data = ctx;

    ctx->sent = ngx_rivet_table_read(&ctx->table->number);
    ctx->filled = ctx->sent;
    ctx->asked = 1;

    return ngx_http_rivet_cache_tell_upstream(r, ctx);
}


static ngx_int_t
ngx_http_rivet_cache_request_created(ngx_http_request_t *r, void *data)
{
    ngx_http_rivet_cache_ctx_t *ctx = data;

    if (ctx->lent) {
        ctx->lent = 0;
        ngx_http_rivet_take_header_back(r);
    }

    return NGX_OK;
}


static void
ngx_http_rivet_cache_check_fresh(ngx_http_request_t         *r,
                                 ngx_http_rivet_cache_ctx_t *ctx)
{
    ngx_http_upstream_t *u = r->upstream;

    if (u->headers_in.status_n == NGX_HTTP_NOT_MODIFIED) {
        ctx->new_tags = ngx_http_rivet_tags_hash(r, ctx->table);
    }

    ctx->stale =
        ngx_http_rivet_header_in(&u->headers_in.headers, NGX_HTTP_RIVET_STALE)
        != NULL;

    /* nginx keeps its status alone, with no tags, and no filter sees it */

    if (ngx_http_rivet_caches_status_only(r)
        && (ctx->stale || ngx_http_rivet_tags_hash(r, ctx->table)))
    {
        u->cacheable = 0;
    }
}


/*
 * The upstream has vouched for it, as it does for a fill that a purge
 * overtakes. But nginx keeps the old note, and the old tags, which new purges
 * would miss.
 */
static void
ngx_http_rivet_cache_check_revalidated(ngx_http_request_t         *r,
                                       ngx_http_rivet_cache_ctx_t *ctx)
{
    ngx_rivet_latest_t latest = ngx_http_rivet_cache_find(r, ctx);

    if (ctx->new_tags
        && ctx->new_tags != ngx_http_rivet_tags_hash(r, ctx->table)) {
        ngx_rivet_table_purge_key(ctx->table, &ctx->entry,
                                  ngx_rivet_history_next(ctx->history));
    }

    if (latest.soft == ctx->filled) {
        return;
    }

    ngx_http_rivet_cache_note(r) =
        latest.soft > ctx->sent || ctx->stale || latest.hard > ctx->filled
            ? 0
            : ngx_rivet_note_pack(latest.soft - ctx->keyed);
}


static ngx_flag_t
ngx_http_rivet_cache_may_send(ngx_http_request_t         *r,
                              ngx_http_rivet_cache_ctx_t *ctx)
{
    ngx_rivet_latest_t latest;

    /* first, so that the purges which end a blind spell are all seen below */

    if (ngx_rivet_bus_is_blind(ctx->bus)
        || ngx_http_rivet_cache_key_is_purged(ctx)) {
        return 0;
    }

    latest = ngx_http_rivet_cache_find(r, ctx);

    if (latest.hard > ctx->filled) {
        ngx_rivet_table_purge_key(ctx->table, &ctx->entry,
                                  ngx_rivet_table_read(&ctx->table->number));
        return 0;
    }

    ctx->stale = ngx_http_rivet_cache_is_stale(r, ctx, latest.soft);

    if (ctx->stale && r->upstream->cache_status == NGX_HTTP_CACHE_HIT) {
        ngx_http_rivet_expire(r);
        return 0;
    }

    return 1;
}


static ngx_int_t
ngx_http_rivet_cache_header_parsed(ngx_http_request_t *r, void *data)
{
    ngx_http_rivet_cache_ctx_t *ctx = data;

    if (!r->cached && !(r->method & NGX_HTTP_RIVET_SAFE_METHODS)) {
        ngx_http_rivet_invalidate_groups(r);
    }

    if (!ctx->has_key) {
        return NGX_OK;
    }

    if (!r->cached) {
        ngx_http_rivet_cache_check_fresh(r, ctx);
        return NGX_OK;
    }

    ngx_http_rivet_cache_read_note(r, ctx);

    if (r->upstream->cache_status == NGX_HTTP_CACHE_REVALIDATED) {
        ngx_http_rivet_cache_check_revalidated(r, ctx);

    } else if (!ngx_http_rivet_cache_may_send(r, ctx)) {
        ctx->purged = 1;
        ngx_http_rivet_withhold(r);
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
    ctx->stale = 0;

    if (ctx->actor) {
        ctx->actor->answered = 0;
    }

    if (ctx->asked) {
        return ngx_http_rivet_fail_stale(r);
    }

    ctx->restarts++;

    return ngx_http_rivet_restart(r);
}


static void
ngx_http_rivet_cache_store(ngx_http_request_t         *r,
                           ngx_http_rivet_cache_ctx_t *ctx)
{
    if (ctx->stale) {
        r->upstream->cacheable = 0;
    }

    ngx_http_rivet_cache_note(r) =
        ngx_http_rivet_cache_find(r, ctx).soft > ctx->filled
            ? 0
            : ngx_rivet_note_pack(ctx->filled - ctx->keyed);
}


static ngx_int_t
ngx_http_rivet_cache_header_filter(ngx_http_request_t *r)
{
    static const ngx_str_t yes = ngx_string("1");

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
        ngx_http_rivet_cache_store(r, ctx);

    } else if (ctx->stale
               && !ngx_http_rivet_add_header(r, NGX_HTTP_RIVET_STALE, &yes))
    {
        return NGX_ERROR;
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
        .request_created = ngx_http_rivet_cache_request_created,
        .header_parsed = ngx_http_rivet_cache_header_parsed,
    };

    ngx_http_upstream_t             *u = r->upstream;
    ngx_http_rivet_cache_ctx_t      *ctx, *earlier;
    ngx_http_rivet_purge_loc_conf_t *plcf = ngx_http_rivet_purge_conf(r);

    if (u->conf->store && (actor || plcf->enable == 1)
        && ngx_http_rivet_cache_forbid_store(r) != NGX_OK)
    {
        return NGX_ERROR;
    }

    /* a response that is not cached may still invalidate groups */

    if (!u->conf->cache
        && (!plcf->obeys || (r->method & NGX_HTTP_RIVET_SAFE_METHODS)))
    {
        return NGX_OK;
    }

    ctx = ngx_pcalloc(r->pool, sizeof(ngx_http_rivet_cache_ctx_t));
    if (ctx == NULL) {
        return NGX_ERROR;
    }

    earlier = ngx_http_rivet_cache_ctx(r);
    ctx->restarts = earlier ? earlier->restarts : 0;

    /* not looked up for each slice, as each adds to the cleanups */

    earlier = ngx_http_rivet_cache_ctx(ngx_http_rivet_original(r));
    ctx->tier = earlier ? earlier->tier : ngx_http_rivet_tier_find(r);

    ngx_http_set_ctx(r, ctx, ngx_http_rivet_purge_module);

    ctx->upstream = u;
    ctx->actor = actor;
    ctx->history = ngx_http_rivet_purge(r)->zone.block;
    ctx->table = &ctx->history->hard;
    ctx->bus = ngx_http_rivet_purge(r)->bus;

    return ngx_http_rivet_add_hooks(r, &hooks, ctx);
}
