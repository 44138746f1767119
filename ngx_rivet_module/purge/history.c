#include "purge/history.h"
#include "core/text.h"
#include "core/zone.h"
#include "purge/tags.h"


/* Read anew, as nginx's cached time may be from before an event was stored. */
static uint64_t
ngx_rivet_history_now(void)
{
    struct timespec now;

    (void) clock_gettime(CLOCK_MONOTONIC, &now);

    return (uint64_t) now.tv_sec * 1000 + now.tv_nsec / 1000000;
}


void
ngx_rivet_history_init(ngx_rivet_history_t *h, uint64_t epoch)
{
    h->hard.epoch = epoch;
    h->soft.epoch = epoch;
    h->started = ngx_rivet_history_now();
}


/* The time is noted first, so whoever sees a number can find it. */
uint64_t
ngx_rivet_history_next(ngx_rivet_history_t *h)
{
    uint64_t last = ngx_rivet_table_read(&h->hard.number);

    do {
        ngx_rivet_raise(&h->times[(last + 1) % NGX_RIVET_HISTORY_SLOTS],
                        ngx_rivet_history_now());

    } while (!__atomic_compare_exchange_n(&h->hard.number, &last, last + 1, 0,
                                          __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));

    return last + 1;
}


static uint64_t
ngx_rivet_history_since(ngx_rivet_history_t *h, uint64_t *field)
{
    uint64_t time = ngx_rivet_table_read(field);

    return ngx_rivet_history_now() - ngx_max(time, h->started);
}


uint64_t
ngx_rivet_history_age(ngx_rivet_history_t *h, uint64_t n)
{
    return ngx_rivet_history_since(h, &h->times[n % NGX_RIVET_HISTORY_SLOTS]);
}


uint64_t
ngx_rivet_history_unkeyed_age(ngx_rivet_history_t *h)
{
    return ngx_rivet_history_since(h, &h->unkeyed);
}


static ngx_int_t
ngx_rivet_history_read_url(ngx_pool_t *pool, ngx_str_t *text, ngx_flag_t prefix,
                           ngx_rivet_url_t *url)
{
    ngx_str_t authority, rest;

    if (ngx_rivet_purge_split_url(text, &authority, &rest) != NGX_OK
        || ngx_rivet_url_host(pool, &authority, &url->host) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_rivet_url_path(pool, &rest, prefix, &url->path);
}


static ngx_int_t
ngx_rivet_history_add_url(ngx_rivet_table_t *t, ngx_str_t *text,
                          ngx_flag_t prefix, uint64_t n, ngx_pool_t *pool)
{
    ngx_rivet_url_t url;

    if (ngx_rivet_history_read_url(pool, text, prefix, &url) != NGX_OK) {
        return NGX_ERROR;
    }

    if (prefix) {
        ngx_rivet_table_purge_prefix(t, &url, n);

    } else {
        ngx_rivet_table_purge_url(t, &url, n);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_history_add_urls(ngx_rivet_table_t *t, ngx_rivet_json_t *item,
                           ngx_flag_t prefix, uint64_t n, ngx_pool_t *pool)
{
    ngx_str_t rest, whole;

    for (/* void */; item; item = item->next) {
        if (ngx_rivet_history_add_url(t, &item->text, prefix, n, pool)
            != NGX_OK) {
            return NGX_ERROR;
        }

        if (!ngx_rivet_text_after(&item->text, "//", &rest)) {
            continue;
        }

        /* "//a/b" is a path, or a URL whose scheme was left out */

        whole = (ngx_str_t){ item->text.len + 1,
                             ngx_pnalloc(pool, item->text.len + 1) };
        if (whole.data == NULL) {
            return NGX_ERROR;
        }

        whole.data[0] = ':';
        ngx_memcpy(whole.data + 1, item->text.data, item->text.len);

        if (ngx_rivet_history_add_url(t, &whole, prefix, n, pool) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static void
ngx_rivet_history_add_tags(ngx_rivet_table_t *t, ngx_rivet_json_t *item,
                           ngx_rivet_tags_e syntax, uint64_t site, uint64_t n)
{
    ngx_str_t        tag;
    ngx_rivet_tags_t tags;

    for (/* void */; item; item = item->next) {
        tags = (ngx_rivet_tags_t){ .rest = item->text, .syntax = syntax };

        while (ngx_rivet_tags_next(&tags, &tag)) {
            ngx_rivet_table_purge_tag(t, &tag, site, n);
        }
    }
}


static ngx_int_t
ngx_rivet_history_add_prefixes(ngx_rivet_table_t       *t,
                               ngx_rivet_purge_event_t *event, uint64_t n,
                               ngx_pool_t *pool)
{
    ngx_rivet_url_t url;

    if (event->tagged == NULL) {
        return ngx_rivet_history_add_urls(t, event->prefixes, 1, n, pool);
    }

    if (ngx_rivet_history_read_url(pool, &event->prefixes->text, 1, &url)
        != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_rivet_history_add_tags(t, event->tagged, NGX_RIVET_TAGS_ONE,
                               ngx_rivet_table_site(t, &url.host), n);

    return NGX_OK;
}


void
ngx_rivet_history_add(ngx_rivet_history_t *h, ngx_rivet_purge_event_t *event,
                      ngx_pool_t *pool)
{
    uint64_t           n;
    ngx_rivet_json_t  *item;
    ngx_rivet_table_t *t = event->soft ? &h->soft : &h->hard;

    if (event->soft || event->tags || event->tagged) {
        ngx_rivet_raise(&h->unkeyed, ngx_rivet_history_now());
    }

    n = ngx_rivet_history_next(h);
    ngx_rivet_raise(&t->number, n);

    for (item = event->actors; item; item = item->next) {
        ngx_rivet_table_purge_actor(t, &item->text, n);
    }

    ngx_rivet_crash_point();

    ngx_rivet_history_add_tags(t, event->tags, NGX_RIVET_TAGS_JOINED, 0, n);

    if (event->all
        || ngx_rivet_history_add_urls(t, event->urls, 0, n, pool) != NGX_OK
        || ngx_rivet_history_add_prefixes(t, event, n, pool) != NGX_OK)
    {
        ngx_rivet_table_purge_all(t, n);
    }
}


static uint64_t *
ngx_rivet_history_error(ngx_rivet_history_t *h, const ngx_rivet_cached_t *entry)
{
    return &h->errors[ngx_rivet_table_hash_key(&h->hard, entry)
                      % NGX_RIVET_HISTORY_SLOTS];
}


void
ngx_rivet_history_note_error(ngx_rivet_history_t      *h,
                             const ngx_rivet_cached_t *entry, uint64_t keyed)
{
    ngx_rivet_raise(&h->largest_error, keyed + 1);
    ngx_rivet_raise(ngx_rivet_history_error(h, entry), keyed + 1);
}


uint64_t
ngx_rivet_history_key(ngx_rivet_history_t *h, const ngx_rivet_cached_t *entry)
{
    uint64_t n = ngx_rivet_table_find(&h->hard, entry);

    if (ngx_rivet_table_read(&h->soft.number) > n
        && ngx_rivet_table_read(&h->largest_error) > n
        && ngx_rivet_table_read(ngx_rivet_history_error(h, entry)) > n
        && ngx_rivet_table_find(&h->soft, entry) > n)
    {
        n = ngx_rivet_table_read(&h->hard.number);
        ngx_rivet_table_purge_key(&h->hard, entry, n);
    }

    return n;
}
