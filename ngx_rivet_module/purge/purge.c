#include "purge/purge.h"

#include <openssl/rand.h>


static ngx_int_t
ngx_rivet_purge_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_rivet_table_t *t = zone->block;

    if (RAND_bytes((u_char *) &t->epoch, sizeof(t->epoch)) != 1) {
        ngx_log_error(NGX_LOG_EMERG, log, 0, "RAND_bytes() failed");
        return NGX_ERROR;
    }

    return NGX_OK;
}


ngx_rivet_purge_t *
ngx_rivet_purge_create(ngx_conf_t *cf, ngx_rivet_store_t *store,
                       ngx_rivet_bus_t *bus)
{
    ngx_rivet_purge_t *purge;

    purge = ngx_pcalloc(cf->pool, sizeof(ngx_rivet_purge_t));
    if (purge == NULL) {
        return NULL;
    }

    purge->store = store;
    purge->bus = bus;
    purge->zone.size = sizeof(ngx_rivet_table_t);
    purge->zone.init = ngx_rivet_purge_init_zone;

    if (ngx_rivet_zone_add(cf, &purge->zone, "purge",
                           ngx_rivet_store_identity(store))
        != NGX_OK)
    {
        return NULL;
    }

    return purge;
}


static ngx_int_t
ngx_rivet_purge_apply_url(ngx_rivet_table_t *t, ngx_str_t *text,
                          ngx_flag_t prefix, uint64_t n, ngx_pool_t *pool)
{
    ngx_str_t       authority, rest;
    ngx_rivet_url_t url;

    if (ngx_rivet_purge_split_url(text, &authority, &rest) != NGX_OK
        || ngx_rivet_url_host(pool, &authority, &url.host) != NGX_OK
        || ngx_rivet_url_path(pool, &rest, prefix, &url.path) != NGX_OK)
    {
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
ngx_rivet_purge_apply_urls(ngx_rivet_table_t *t, ngx_rivet_json_t *item,
                           ngx_flag_t prefix, uint64_t n, ngx_pool_t *pool)
{
    ngx_str_t rest, whole;

    for (/* void */; item; item = item->next) {
        if (ngx_rivet_purge_apply_url(t, &item->text, prefix, n, pool)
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

        if (ngx_rivet_purge_apply_url(t, &whole, prefix, n, pool) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


void
ngx_rivet_purge_apply(ngx_rivet_table_t *t, ngx_rivet_purge_event_t *event,
                      ngx_pool_t *pool)
{
    uint64_t          n = ngx_rivet_table_next(t);
    ngx_str_t         text, tag;
    ngx_rivet_json_t *item;

    for (item = event->actors; item; item = item->next) {
        ngx_rivet_table_purge_actor(t, &item->text, n);
    }

    ngx_rivet_crash_point();

    for (item = event->tags; item; item = item->next) {
        text = item->text;

        while (ngx_rivet_tag_next(&text, '\0', &tag)) {
            ngx_rivet_table_purge_tag(t, &tag, n);
        }
    }

    if (event->all
        || ngx_rivet_purge_apply_urls(t, event->urls, 0, n, pool) != NGX_OK
        || ngx_rivet_purge_apply_urls(t, event->prefixes, 1, n, pool) != NGX_OK)
    {
        ngx_rivet_table_purge_all(t, n);
    }
}


static void
ngx_rivet_purge_on_event(ngx_rivet_subscriber_t *s, ngx_rivet_event_t *event)
{
    ngx_rivet_purge_event_t request;

    ngx_rivet_purge_event_read(event->data, &request);

    if (request.fault) {
        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0,
                      "purging everything for a \"cache.purge\" event "
                      "that is not understood: %s",
                      request.fault);
    }

    ngx_rivet_purge_apply(s->data, &request, event->pool);
}


static void
ngx_rivet_purge_on_gap(ngx_rivet_subscriber_t *s)
{
    ngx_rivet_table_purge_all(s->data, ngx_rivet_table_next(s->data));
}


void
ngx_rivet_purge_start(ngx_rivet_purge_t *purge)
{
    ngx_rivet_subscriber_t *s = &purge->subscriber;

    ngx_str_set(&s->pattern, NGX_RIVET_PURGE_SUBJECT);
    s->scope = NGX_RIVET_GATEWAY;
    s->event = ngx_rivet_purge_on_event;
    s->gap = ngx_rivet_purge_on_gap;
    s->data = purge->zone.block;

    ngx_rivet_bus_subscribe(purge->bus, s);
}
