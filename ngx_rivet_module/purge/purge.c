#include "purge/purge.h"
#include "core/timer.h"

#include <openssl/rand.h>


#define NGX_RIVET_PURGE_RETRY 2000 /* ms */


static const ngx_str_t ngx_rivet_purge_subject =
    ngx_string(NGX_RIVET_PURGE_SUBJECT);


static ngx_int_t
ngx_rivet_purge_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    uint64_t epoch;

    if (RAND_bytes((u_char *) &epoch, sizeof(epoch)) != 1) {
        ngx_log_error(NGX_LOG_EMERG, log, 0, "RAND_bytes() failed");
        return NGX_ERROR;
    }

    ngx_rivet_history_init(zone->block, epoch);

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
    purge->zone.size = sizeof(ngx_rivet_history_t);
    purge->zone.init = ngx_rivet_purge_init_zone;

    if (ngx_rivet_zone_add(cf, &purge->zone, "purge",
                           ngx_rivet_store_identity(store))
        != NGX_OK)
    {
        return NULL;
    }

    return purge;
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

    ngx_rivet_history_add(s->data, &request, event->pool);
}


static void
ngx_rivet_purge_on_gap(ngx_rivet_subscriber_t *s)
{
    ngx_rivet_history_t *history = s->data;

    ngx_rivet_table_purge_all(&history->hard, ngx_rivet_history_next(history));
}


static void
ngx_rivet_purge_failed(ngx_rivet_purge_t *purge, const ngx_str_t *reason)
{
    ngx_rivet_history_t *h = purge->zone.block;

    if (__atomic_fetch_add(&h->unsent, 1, __ATOMIC_SEQ_CST)
        == ngx_rivet_table_read(&h->made_up))
    {
        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0,
                      "a purge was not broadcast, so all responses will be "
                      "purged once that is possible: %V",
                      reason);
    }
}


static void
ngx_rivet_purge_on_published(ngx_rivet_publication_t *p)
{
    if (p->result != NGX_OK) {
        ngx_rivet_purge_failed(p->data, &p->reason);
    }

    ngx_free(p);
}


/* "data" is NULL if memory ran out. */
static void
ngx_rivet_purge_publish(ngx_rivet_purge_t *purge, ngx_rivet_json_t *data)
{
    static const ngx_str_t no_memory = ngx_string("memory ran out");

    ngx_rivet_publication_t *p;

    p = data ? ngx_calloc(sizeof(ngx_rivet_publication_t), ngx_cycle->log)
             : NULL;

    if (p == NULL) {
        ngx_rivet_purge_failed(purge, &no_memory);
        return;
    }

    p->handler = ngx_rivet_purge_on_published;
    p->data = purge;

    if (ngx_rivet_bus_publish(purge->bus, &ngx_rivet_purge_subject, data, p)
        != NGX_OK)
    {
        ngx_rivet_purge_failed(purge, &p->reason);
        ngx_free(p);
    }
}


static void
ngx_rivet_purge_on_made_up(ngx_rivet_publication_t *p)
{
    ngx_rivet_purge_t   *purge = p->data;
    ngx_rivet_history_t *h = purge->zone.block;

    if (p->result == NGX_OK) {
        ngx_rivet_raise(&h->made_up, purge->unsent);
    }

    ngx_add_timer(&purge->retry, NGX_RIVET_PURGE_RETRY);
}


/* However many purges were not sent, one of all responses makes up for them. */
static ngx_int_t
ngx_rivet_purge_make_up(ngx_rivet_purge_t *purge)
{
    static const ngx_str_t event = ngx_string("{\"prefixes\":[\"/\"]}");

    ngx_int_t         rc;
    ngx_str_t         error;
    ngx_pool_t       *pool;
    ngx_rivet_json_t *data;

    pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, ngx_cycle->log);
    if (pool == NULL) {
        return NGX_ERROR;
    }

    purge->make_up.handler = ngx_rivet_purge_on_made_up;
    purge->make_up.data = purge;

    data = ngx_rivet_json_parse(pool, &event, 2, &error);

    rc = data ? ngx_rivet_bus_publish(purge->bus, &ngx_rivet_purge_subject,
                                      data, &purge->make_up)
              : NGX_ERROR;

    ngx_destroy_pool(pool);

    return rc;
}


/* The process in which a purge failed may have gone, as it does in a reload. */
static void
ngx_rivet_purge_retry(ngx_event_t *ev)
{
    ngx_rivet_purge_t   *purge = ev->data;
    ngx_rivet_history_t *h = purge->zone.block;

    purge->unsent = ngx_rivet_table_read(&h->unsent);

    if (purge->unsent <= ngx_rivet_table_read(&h->made_up)
        || !ngx_rivet_bus_is_leader(purge->bus)
        || ngx_rivet_purge_make_up(purge) != NGX_OK)
    {
        ngx_add_timer(ev, NGX_RIVET_PURGE_RETRY);
    }
}


void
ngx_rivet_purge_now(ngx_rivet_purge_t *purge, ngx_rivet_json_t *data,
                    ngx_pool_t *pool)
{
    ngx_rivet_purge_event_t event;

    ngx_rivet_purge_event_read(data, &event);
    ngx_rivet_history_add(purge->zone.block, &event, pool);

    if (!ngx_rivet_store_is_readonly(purge->store)) {
        ngx_rivet_purge_publish(purge, data);
    }
}


void
ngx_rivet_purge_start(ngx_rivet_purge_t *purge)
{
    ngx_rivet_subscriber_t *s = &purge->subscriber;

    s->pattern = ngx_rivet_purge_subject;
    s->scope = NGX_RIVET_GATEWAY;
    s->event = ngx_rivet_purge_on_event;
    s->gap = ngx_rivet_purge_on_gap;
    s->data = purge->zone.block;

    ngx_rivet_bus_subscribe(purge->bus, s);

    ngx_rivet_timer_init(&purge->retry, ngx_rivet_purge_retry, purge,
                         ngx_cycle->log);
    ngx_add_timer(&purge->retry, NGX_RIVET_PURGE_RETRY);
}
