/* The directives "rivet_node" and "rivet_broadcast". */

#include "broadcast/read/pace.h"
#include "core/conf.h"
#include "store/net/address.h"
#include "store/net/endpoint.h"


#define NGX_RIVET_NODE_MAX (NGX_RIVET_NAME_MAX - 1 - NGX_RIVET_LOG_RANDOM)

#ifndef NGX_RIVET_BATCH_PAUSE
#define NGX_RIVET_BATCH_PAUSE 100 /* ms */
#endif

#define NGX_RIVET_BATCH_BURST 50 /* events */


static ngx_int_t
ngx_rivet_bus_time_or_off(ngx_conf_t *cf, ngx_str_t *value, void *field)
{
    if (ngx_rivet_text_is(value, "off")) {
        *(ngx_msec_t *) field = 0;
        return NGX_OK;
    }

    return ngx_rivet_conf_time(cf, value, field);
}


static ngx_int_t
ngx_rivet_bus_url(ngx_conf_t *cf, ngx_str_t *value, void *field)
{
    ngx_int_t            rc;
    ngx_str_t            host, *url = field;
    ngx_addr_t           address;
    ngx_rivet_endpoint_t endpoint;

    *url = *value;

    while (url->len && url->data[url->len - 1] == '/') {
        url->len--;
    }

    rc = ngx_rivet_url_is_valid(url)
             ? ngx_rivet_endpoint_parse(&endpoint, value, cf->pool)
             : NGX_DECLINED;
    if (rc != NGX_OK) {
        return rc;
    }

    host = endpoint.name;

    if (host.data[0] == '[') {
        host = (ngx_str_t){ host.len - 2, host.data + 1 };
    }

    /* such as the 0.0.0.0 of a "listen", to which no peer would send */

    return ngx_parse_addr(cf->pool, &address, host.data, host.len) != NGX_OK
                   || ngx_rivet_address_is_allowed(address.sockaddr, NULL)
               ? NGX_OK
               : NGX_DECLINED;
}


static const ngx_rivet_param_t ngx_rivet_node_params[] = {
    { "url=", ngx_rivet_bus_url, offsetof(ngx_rivet_bus_t, url),
      NGX_RIVET_URL_RULE },
    { NULL, NULL, 0, NULL }
};


static const ngx_rivet_param_t ngx_rivet_timing_params[] = {
    { "poll=", ngx_rivet_conf_time, offsetof(ngx_rivet_timing_t, poll),
      "a time, such as 250ms" },
    { "hint=", ngx_rivet_bus_time_or_off, offsetof(ngx_rivet_timing_t, hint),
      "a time, such as 100ms, or \"off\"" },
    { "batch=", ngx_rivet_conf_time, offsetof(ngx_rivet_timing_t, batch),
      "a time, such as 100ms" },
    { "retain=", ngx_rivet_conf_time, offsetof(ngx_rivet_timing_t, retain),
      "a time, such as 1h" },
    { "max_lag=", ngx_rivet_bus_time_or_off,
      offsetof(ngx_rivet_timing_t, max_lag),
      "a time, such as 30s, or \"off\"" },
    { NULL, NULL, 0, NULL }
};


ngx_rivet_bus_t *
ngx_rivet_bus_create(ngx_conf_t *cf)
{
    ngx_rivet_bus_t *bus = ngx_pcalloc(cf->pool, sizeof(ngx_rivet_bus_t));

    if (bus) {
        ngx_str_set(&bus->url, "");

        bus->timing.poll = NGX_RIVET_POLL_FAST;
        bus->timing.hint = NGX_CONF_UNSET_MSEC;
        bus->timing.retain = (ngx_msec_t) 3600 * 1000;
        bus->timing.max_lag = 30000;
    }

    return bus;
}


char *
ngx_rivet_bus_set_node(ngx_conf_t *cf, ngx_rivet_bus_t *bus)
{
    ngx_str_t *args = cf->args->elts;

    if (bus->node.data) {
        return "is duplicate";
    }

    if (!ngx_rivet_name_is_valid(&args[1]) || args[1].len > NGX_RIVET_NODE_MAX)
    {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid node name \"%V\", expected 1 to %d "
                           "characters of A-Z a-z 0-9 . _ -, not dots alone",
                           &args[1], NGX_RIVET_NODE_MAX);
        return NGX_CONF_ERROR;
    }

    bus->node = args[1];

    return ngx_rivet_conf_params(cf, 2, ngx_rivet_node_params, bus);
}


char *
ngx_rivet_bus_set_timing(ngx_conf_t *cf, ngx_rivet_bus_t *bus)
{
    ngx_rivet_timing_t *timing = &bus->timing;

    if (bus->has_timing) {
        return "is duplicate";
    }

    bus->has_timing = 1;
    timing->poll = 0;

    if (ngx_rivet_conf_params(cf, 1, ngx_rivet_timing_params, timing)
        != NGX_CONF_OK)
    {
        return NGX_CONF_ERROR;
    }

    timing->fixed_poll = timing->poll != 0;

    if (!timing->fixed_poll) {
        timing->poll = NGX_RIVET_POLL_FAST;
    }

    if (timing->poll > NGX_RIVET_RETIRED_STAY / 2) {
        return "needs a \"poll\" of at most 30m";
    }

    if (timing->retain < 2 * timing->poll) {
        return "needs a \"retain\" of at least twice \"poll\"";
    }

    if (timing->max_lag && timing->max_lag < 2 * timing->poll) {
        return "needs a \"max_lag\" of at least twice \"poll\", or \"off\"";
    }

    if (timing->batch > NGX_RIVET_PUBLISH_WAIT / 2) {
        return "needs a \"batch\" of at most 5s";
    }

    return NGX_CONF_OK;
}


static void
ngx_rivet_bus_init_timing(ngx_rivet_timing_t *timing, ngx_flag_t has_url)
{
    ngx_msec_t limit = timing->retain;

    timing->fixed_hint = timing->hint != NGX_CONF_UNSET_MSEC;
    ngx_conf_init_msec_value(timing->hint, NGX_RIVET_HINT_FAST);

    timing->burst = timing->batch ? 1 : NGX_RIVET_BATCH_BURST;
    timing->batch = timing->batch ? timing->batch : NGX_RIVET_BATCH_PAUSE;

    if (timing->fixed_poll) {
        return;
    }

    /* two listings, and time for their answers, fit in both */

    if (timing->max_lag) {
        limit = ngx_min(limit, timing->max_lag);
    }

    timing->poll = has_url ? NGX_RIVET_POLL_NOTICED : NGX_RIVET_POLL_HINTED;
    timing->poll = ngx_min(timing->poll, limit / 5 * 2);
    timing->poll = ngx_max(timing->poll, NGX_RIVET_POLL_FAST);
}


ngx_int_t
ngx_rivet_bus_init(ngx_conf_t *cf, ngx_rivet_bus_t *bus,
                   ngx_rivet_store_t *store)
{
    if (bus->node.data == NULL) {
        bus->node = cf->cycle->hostname;
        bus->node.len = ngx_min(bus->node.len, NGX_RIVET_NODE_MAX);
    }

    if (!ngx_rivet_name_is_valid(&bus->node)) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "the host name \"%V\" cannot name a log, "
                      "set \"rivet_node\"",
                      &bus->node);
        return NGX_ERROR;
    }

    if (bus->url.len && ngx_rivet_store_is_readonly(store)) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "a \"readonly\" gateway cannot write its URL to the "
                      "bucket, remove \"url=\" from \"rivet_node\"");
        return NGX_ERROR;
    }

    ngx_rivet_bus_init_timing(&bus->timing, bus->url.len != 0);

    bus->store = store;
    bus->zone.size = sizeof(ngx_rivet_bus_zone_t);
    bus->zone.init = ngx_rivet_shared_init;

    return ngx_rivet_zone_add(cf, &bus->zone, "bus",
                              ngx_rivet_store_identity(store));
}
