/*
 * Anyone can send the header. So a request waits for a poll, and goes past the
 * cache only while polls do not come. Nor does the header set their pace: that
 * is fast only just after this gateway has applied a purge itself.
 */

#include "http/cache/tiers.h"
#include "core/timer.h"
#include "http/headers.h"
#include "http/hooks/phases.h"


/* In ms. */
#define NGX_HTTP_RIVET_TIER_CHECK 10
#define NGX_HTTP_RIVET_TIER_SKEW  1000 /* an edge applies a purge after us */
#define NGX_HTTP_RIVET_TIER_PACE  3000 /* between polls, with no purge */
#define NGX_HTTP_RIVET_TIER_WAIT  1000 /* for a poll that is due */


/* A request and its subrequests each have one, all with the same time. */
struct ngx_http_rivet_tier_s {
    ngx_http_request_t *request;
    ngx_msec_t          purged; /* by our clock, or later */
    ngx_event_t         check;
};


#define ngx_http_rivet_tier_polled(r)                                          \
    (ngx_current_msec - ngx_rivet_bus_poll_age(ngx_http_rivet_purge(r)->bus))


static void
ngx_http_rivet_tier_end(void *data)
{
    ngx_rivet_timer_stop(&((ngx_http_rivet_tier_t *) data)->check);
}


/* It is among the cleanups, so that redirects and subrequests keep it. */
ngx_http_rivet_tier_t *
ngx_http_rivet_tier_find(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t *cln = r->pool->cleanup;

    while (cln && cln->handler != ngx_http_rivet_tier_end) {
        cln = cln->next;
    }

    return cln ? cln->data : NULL;
}


ngx_flag_t
ngx_http_rivet_tier_is_behind(ngx_http_rivet_tier_t *tier)
{
    return tier
           && ngx_rivet_after(ngx_http_rivet_tier_polled(tier->request),
                              tier->purged)
                  <= 0;
}


/* Has this process waited too long, for any request, since the last poll? */
static ngx_flag_t
ngx_http_rivet_tier_poll_is_late(ngx_http_request_t *r)
{
    static ngx_msec_t last, awaited;

    if (ngx_http_rivet_tier_polled(r) != last) {
        last = ngx_http_rivet_tier_polled(r);
        awaited = ngx_current_msec;
    }

    return ngx_rivet_elapsed(awaited) >= NGX_HTTP_RIVET_TIER_WAIT;
}


static ngx_flag_t
ngx_http_rivet_tier_poll_is_due(ngx_rivet_purge_t *purge)
{
    ngx_msec_t           age = ngx_rivet_bus_poll_age(purge->bus);
    ngx_rivet_history_t *h = purge->zone.block;

    return age >= NGX_HTTP_RIVET_TIER_PACE
           || ngx_rivet_history_age(h, ngx_rivet_table_read(&h->hard.number))
                  < age + NGX_HTTP_RIVET_TIER_SKEW;
}


/* Sets the timer, unless the request may go on. */
static ngx_flag_t
ngx_http_rivet_tier_wait(ngx_http_rivet_tier_t *tier)
{
    ngx_http_request_t *r = tier->request;

    if (!ngx_http_rivet_tier_is_behind(tier)) {
        return 0;
    }

    if (ngx_http_rivet_tier_poll_is_due(ngx_http_rivet_purge(r))) {
        if (ngx_http_rivet_tier_poll_is_late(r)) {
            return 0;
        }

        ngx_rivet_bus_hasten_poll(ngx_http_rivet_purge(r)->bus);
    }

    ngx_add_timer(&tier->check, NGX_HTTP_RIVET_TIER_CHECK);

    return 1;
}


static void
ngx_http_rivet_tier_check(ngx_event_t *ev)
{
    ngx_http_rivet_tier_t *tier =
        ngx_queue_data(ev, ngx_http_rivet_tier_t, check);

    if (!ngx_http_rivet_tier_wait(tier)) {
        ngx_http_set_log_request(ev->log, tier->request);
        ngx_http_rivet_repeat_phase(tier->request);
    }
}


static ngx_msec_t
ngx_http_rivet_tier_read(ngx_str_t *value)
{
    ngx_int_t age = ngx_atoi(value->data, value->len);

    age = age < 0 ? 0 : ngx_min(age, NGX_MAX_INT32_VALUE / 2);

    /* the cached time may be from before the request was sent */
    ngx_time_update();

    /* clocks differ in speed, and both round down */

    return ngx_current_msec - age + age / 1024 + 1;
}


static ngx_http_rivet_tier_t *
ngx_http_rivet_tier_create(ngx_http_request_t *r, ngx_msec_t purged)
{
    ngx_pool_cleanup_t    *cln;
    ngx_http_rivet_tier_t *tier;

    cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_rivet_tier_t));
    if (cln == NULL) {
        return NULL;
    }

    tier = cln->data;
    *tier = (ngx_http_rivet_tier_t){ .request = r,
                                     .purged = purged,
                                     .check = { .handler =
                                                    ngx_http_rivet_tier_check,
                                                .data = r->connection,
                                                .log = r->connection->log } };

    cln->handler = ngx_http_rivet_tier_end;

    return tier;
}


ngx_int_t
ngx_http_rivet_tier_handler(ngx_http_request_t *r)
{
    ngx_table_elt_t       *h;
    ngx_http_rivet_tier_t *tier;

    if (!ngx_http_rivet_purge_conf(r)->obeys
        && !ngx_http_rivet_loc_conf(r)->route) {
        return NGX_DECLINED;
    }

    h = ngx_http_rivet_find_header(r, NGX_HTTP_RIVET_PURGED);
    if (h == NULL) {
        return NGX_DECLINED;
    }

    tier = ngx_http_rivet_tier_find(r);

    if (tier == NULL || tier->request != r) {
        tier = ngx_http_rivet_tier_create(
            r, tier ? tier->purged : ngx_http_rivet_tier_read(&h->value));

        if (tier == NULL) {
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        }
    }

    return ngx_http_rivet_tier_wait(tier) ? ngx_http_rivet_pause_phases(r)
                                          : NGX_DECLINED;
}
