/* GET metrics, in Prometheus's text format. No label holds a user's text. */

#include "http/api/api.h"


#define NGX_HTTP_RIVET_METRICS_SIZE 8192


static void
ngx_http_rivet_metric_print(ngx_buf_t *b, const char *fmt, ...)
{
    va_list args;

    va_start(args, fmt);
    b->last = ngx_vslprintf(b->last, b->end, fmt, args);
    va_end(args);
}


static void
ngx_http_rivet_metric_describe(ngx_buf_t *b, const char *name, const char *help)
{
    ngx_http_rivet_metric_print(
        b, "# HELP rivet_%s %s\n# TYPE rivet_%s %s\n", name, help, name,
        ngx_strstr(name, "_total") ? "counter" : "gauge");
}


static void
ngx_http_rivet_metric(ngx_buf_t *b, const char *name, uint64_t value,
                      const char *help)
{
    ngx_http_rivet_metric_describe(b, name, help);
    ngx_http_rivet_metric_print(b, "rivet_%s %uL\n", name, value);
}


static void
ngx_http_rivet_metrics_directory(ngx_buf_t                   *b,
                                 ngx_rivet_directory_stats_t *stats)
{
    ngx_http_rivet_metric_describe(b, "lookups_total",
                                   "Lookups of an actor's route.");
    ngx_http_rivet_metric_print(b,
                                "rivet_lookups_total{result=\"hit\"} %uA\n"
                                "rivet_lookups_total{result=\"miss\"} %uA\n",
                                stats->hits, stats->misses);

    ngx_http_rivet_metric(b, "replays_total", stats->replays,
                          "Requests sent again after a refusal or a failed "
                          "connect.");
    ngx_http_rivet_metric(b, "evictions_total", stats->evictions,
                          "Routes dropped to make room.");
    ngx_http_rivet_metric(b, "placements_total", stats->placements,
                          "Actors that this gateway gave to a worker.");
    ngx_http_rivet_metric(b, "worker_expiries_total", stats->expiries,
                          "Workers that this gateway declared dead.");
    ngx_http_rivet_metric(b, "routes", stats->routes, "Routes in the zone.");
    ngx_http_rivet_metric(b, "routes_capacity", stats->capacity,
                          "Routes that the zone has places for.");
}


static void
ngx_http_rivet_metrics_workers(ngx_buf_t *b, ngx_array_t *workers)
{
    ngx_uint_t               i, count[NGX_RIVET_DEAD + 1] = { 0 };
    ngx_rivet_worker_info_t *info = workers->elts;

    for (i = 0; i < workers->nelts; i++) {
        count[info[i].state]++;
    }

    ngx_http_rivet_metric_describe(b, "workers", "Known workers.");

    for (i = 0; i <= NGX_RIVET_DEAD; i++) {
        ngx_http_rivet_metric_print(b, "rivet_workers{state=\"%s\"} %ui\n",
                                    ngx_rivet_states[i], count[i]);
    }
}


static void
ngx_http_rivet_metrics_bus(ngx_buf_t *b, ngx_rivet_bus_t *bus)
{
    ngx_msec_t             age = ngx_rivet_bus_poll_age(bus);
    ngx_rivet_bus_stats_t *stats = ngx_rivet_bus_stats(bus);

    ngx_http_rivet_metric_describe(b, "poll_age_seconds",
                                   "Time since the last full poll.");
    ngx_http_rivet_metric_print(b, "rivet_poll_age_seconds %M.%03M\n",
                                age / 1000, age % 1000);

    ngx_http_rivet_metric(b, "blind", ngx_rivet_bus_is_blind(bus) != 0,
                          "1 while no cached response is served.");
    ngx_http_rivet_metric(b, "polls_total", stats->polls, "Polls of the logs.");
    ngx_http_rivet_metric(b, "gaps_total", stats->gaps,
                          "Times that events may have been missed.");
    ngx_http_rivet_metric(b, "events_published_total", stats->events_published,
                          "Events that this gateway published.");
    ngx_http_rivet_metric(b, "events_delivered_total", stats->events_delivered,
                          "Events applied here, from all logs.");
    ngx_http_rivet_metric(b, "batches_written_total", stats->batches_written,
                          "Batches that this gateway wrote.");
    ngx_http_rivet_metric(b, "notices_sent_total", stats->notices_sent,
                          "Notices sent to other gateways.");
    ngx_http_rivet_metric(b, "notices_failed_total", stats->notices_failed,
                          "Notices that their gateway did not confirm.");
    ngx_http_rivet_metric(b, "notices_refused_total", stats->notices_refused,
                          "Notices that came here and were not believed.");
}


static void
ngx_http_rivet_metrics_store(ngx_buf_t *b, ngx_rivet_store_stats_t *stats)
{
    static const char *const methods[NGX_RIVET_METHODS] = {
        [NGX_RIVET_GET] = "get",
        [NGX_RIVET_PUT] = "put",
        [NGX_RIVET_DELETE] = "delete",
        [NGX_RIVET_LIST] = "list",
    };

    static const char *const results[NGX_RIVET_STORE_RESULTS] = {
        [NGX_RIVET_STORE_OK] = "ok",
        [NGX_RIVET_STORE_MISSING] = "missing",
        [NGX_RIVET_STORE_CONFLICT] = "conflict",
        [NGX_RIVET_STORE_TOO_LARGE] = "too_large",
        [NGX_RIVET_STORE_THROTTLED] = "throttled",
        [NGX_RIVET_STORE_DENIED] = "denied",
        [NGX_RIVET_STORE_FAILED] = "failed",
    };

    ngx_uint_t m, r;

    ngx_http_rivet_metric_describe(b, "store_requests_total",
                                   "Requests to the store.");

    for (m = 0; m < NGX_RIVET_METHODS; m++) {
        for (r = 0; r < NGX_RIVET_STORE_RESULTS; r++) {
            ngx_http_rivet_metric_print(b,
                                        "rivet_store_requests_total{operation="
                                        "\"%s\",result=\"%s\"} %uA\n",
                                        methods[m], results[r],
                                        stats->requests[m][r]);
        }
    }
}


ngx_int_t
ngx_http_rivet_api_metrics(ngx_http_rivet_call_t *call)
{
    ngx_buf_t                  *b;
    ngx_array_t                *positions, *workers;
    ngx_http_request_t         *r = call->request;
    ngx_http_rivet_main_conf_t *gateway = call->gateway;

    b = ngx_create_temp_buf(r->pool, NGX_HTTP_RIVET_METRICS_SIZE);
    positions = ngx_rivet_bus_positions(gateway->bus, r->pool);
    workers = ngx_rivet_workers_list(gateway->directory, r->pool);

    if (b == NULL || positions == NULL || workers == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_http_rivet_metric(b, "ready", ngx_http_rivet_api_is_ready(call),
                          "1 once the first poll is done.");
    ngx_http_rivet_metric(b, "logs", positions->nelts,
                          "Logs that this gateway follows.");

    ngx_http_rivet_metrics_bus(b, gateway->bus);
    ngx_http_rivet_metrics_directory(
        b, ngx_rivet_directory_stats(gateway->directory));
    ngx_http_rivet_metrics_workers(b, workers);
    ngx_http_rivet_metrics_store(b, ngx_rivet_store_stats(gateway->store));

    return ngx_http_rivet_send(r, NGX_HTTP_OK, "text/plain; version=0.0.4",
                               &(ngx_str_t){ b->last - b->pos, b->pos });
}
