/*
 * GET metrics, in Prometheus's text format. The only users' text in a label is
 * a valid name, which needs no escapes.
 */

#include "directory/traffic/traffic.h"
#include "http/api/api.h"


/* Workers that get series of their own. */
#define NGX_HTTP_RIVET_METRICS_WORKERS 100

/* Room for the fixed series, and for those of one worker or pool. */
#define NGX_HTTP_RIVET_METRICS_SIZE ((size_t) 16384)
#define NGX_HTTP_RIVET_SERIES_SIZE                                             \
    ((size_t) (NGX_RIVET_BUCKETS + 8) * (128 + 2 * NGX_RIVET_NAME_MAX))


/* A worker or a pool. */
typedef struct {
    ngx_str_t           labels;
    ngx_rivet_traffic_t traffic;
    ngx_uint_t          workers[NGX_RIVET_HEALTHS]; /* a pool's ready ones */
} ngx_http_rivet_series_t;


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
ngx_http_rivet_histogram_describe(ngx_buf_t *b, const char *name,
                                  const char *help)
{
    ngx_http_rivet_metric_print(
        b, "# HELP rivet_%s %s\n# TYPE rivet_%s histogram\n", name, help, name);
}


static void
ngx_http_rivet_histogram_print(ngx_buf_t *b, const char *name, ngx_str_t labels,
                               ngx_rivet_histogram_t *h)
{
    uint64_t    count = 0;
    ngx_msec_t  bound;
    ngx_uint_t  i;
    const char *open = labels.len ? "{" : "", *close = labels.len ? "}" : "";

    for (i = 0; i < NGX_RIVET_BUCKETS; i++) {
        count += h->buckets[i];

        ngx_http_rivet_metric_print(b, "rivet_%s_bucket{%V%s", name, &labels,
                                    labels.len ? "," : "");

        if (i == NGX_RIVET_BUCKETS - 1) {
            ngx_http_rivet_metric_print(b, "le=\"+Inf\"} %uL\n", count);

        } else {
            bound = ngx_rivet_histogram_bound(i);
            ngx_http_rivet_metric_print(b, "le=\"%M.%03M\"} %uL\n",
                                        bound / 1000, bound % 1000, count);
        }
    }

    ngx_http_rivet_metric_print(
        b, "rivet_%s_sum%s%V%s %uL.%03uL\nrivet_%s_count%s%V%s %uL\n", name,
        open, &labels, close, h->sum / 1000, h->sum % 1000, name, open, &labels,
        close, count);
}


static void
ngx_http_rivet_histogram(ngx_buf_t *b, const char *name,
                         ngx_rivet_histogram_t *h, const char *help)
{
    ngx_http_rivet_histogram_describe(b, name, help);
    ngx_http_rivet_histogram_print(b, name, (ngx_str_t) ngx_string(""), h);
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
ngx_http_rivet_metrics_totals(ngx_buf_t *b)
{
    ngx_uint_t                 i;
    ngx_rivet_traffic_totals_t totals;

    ngx_rivet_traffic_totals(&totals);

    ngx_http_rivet_histogram(b, "lookup_seconds", &totals.lookups,
                             "How long requests waited for a route.");
    ngx_http_rivet_metric_describe(b, "unavailable_total",
                                   "The module's own 503s.");

    for (i = 0; i < NGX_RIVET_CAUSES; i++) {
        ngx_http_rivet_metric_print(
            b, "rivet_unavailable_total{cause=\"%s\"} %uL\n",
            ngx_rivet_causes[i], totals.unavailable[i]);
    }
}


/* "names" are those of requests, errors, sockets and latency. */

static void
ngx_http_rivet_metrics_traffic(ngx_buf_t *b, const char *const names[4],
                               ngx_array_t *list)
{
    static const char *const helps[] = {
        "Attempts at a worker.",
        "Attempts that got no connection, no answer or a status of 5xx.",
        "Open WebSockets."
    };

    ngx_uint_t               m;
    ngx_http_rivet_series_t *s, *first = list->elts, *end = first + list->nelts;

    for (m = 0; m < 3; m++) {
        ngx_http_rivet_metric_describe(b, names[m], helps[m]);

        for (s = first; s < end; s++) {
            uint64_t values[] = { s->traffic.counts.requests,
                                  s->traffic.counts.errors,
                                  s->traffic.sockets };

            ngx_http_rivet_metric_print(b, "rivet_%s{%V} %uL\n", names[m],
                                        &s->labels, values[m]);
        }
    }

    ngx_http_rivet_histogram_describe(b, names[m],
                                      "Time until the head of a response.");

    for (s = first; s < end; s++) {
        ngx_http_rivet_histogram_print(b, names[m], s->labels,
                                       &s->traffic.counts.latency);
    }
}


static void
ngx_http_rivet_metrics_by_worker(ngx_buf_t *b, ngx_array_t *list)
{
    static const char *const names[] = { "worker_requests_total",
                                         "worker_errors_total",
                                         "worker_sockets",
                                         "worker_response_seconds" };

    ngx_uint_t               i;
    ngx_http_rivet_series_t *s = list->elts;

    ngx_http_rivet_metrics_traffic(b, names, list);
    ngx_http_rivet_metric_describe(b, "worker_healthy",
                                   "0 while new actors avoid the worker.");

    for (i = 0; i < list->nelts; i++) {
        ngx_http_rivet_metric_print(b, "rivet_worker_healthy{%V} %d\n",
                                    &s[i].labels,
                                    s[i].traffic.health == NGX_RIVET_HEALTHY);
    }
}


static void
ngx_http_rivet_metrics_by_pool(ngx_buf_t *b, ngx_array_t *list)
{
    static const char *const names[] = { "pool_requests_total",
                                         "pool_errors_total", "pool_sockets",
                                         "pool_response_seconds" };

    ngx_uint_t               i, h;
    ngx_http_rivet_series_t *s = list->elts;

    ngx_http_rivet_metrics_traffic(b, names, list);
    ngx_http_rivet_metric_describe(b, "pool_workers", "Ready workers.");

    for (i = 0; i < list->nelts; i++) {
        for (h = 0; h < NGX_RIVET_HEALTHS; h++) {
            ngx_http_rivet_metric_print(
                b, "rivet_pool_workers{%V,health=\"%s\"} %ui\n", &s[i].labels,
                ngx_rivet_healths[h], s[i].workers[h]);
        }
    }
}


/* The live workers, as many as there is room for, and the unhealthy first. */

static ngx_int_t
ngx_http_rivet_series_of_workers(ngx_array_t *list, ngx_array_t *workers)
{
    ngx_str_t                id, pool;
    ngx_uint_t               i, pass;
    ngx_rivet_traffic_t      traffic;
    ngx_http_rivet_series_t *s;
    ngx_rivet_worker_info_t *info = workers->elts;
    uint8_t                  taken[NGX_RIVET_WORKERS_MAX] = { 0 };

    for (pass = 0; pass < 2; pass++) {
        for (i = 0; i < workers->nelts && list->nelts < list->nalloc; i++) {
            ngx_rivet_traffic_of_worker(info[i].ref, &traffic);

            if (taken[i] || info[i].state == NGX_RIVET_DEAD
                || (pass == 0 && traffic.health == NGX_RIVET_HEALTHY))
            {
                continue;
            }

            taken[i] = 1;
            id = ngx_rivet_name_text(&info[i].id);
            pool = ngx_rivet_name_text(&info[i].pool);

            s = (ngx_http_rivet_series_t *) list->elts + list->nelts++;
            s->traffic = traffic;
            s->labels = ngx_rivet_text_format(
                list->pool, "pool=\"%V\",worker=\"%V\"", &pool, &id);

            if (s->labels.data == NULL) {
                return NGX_ERROR;
            }
        }
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_series_of_pools(ngx_array_t *list, ngx_array_t *workers)
{
    ngx_uint_t               i;
    ngx_rivet_name_t         name;
    ngx_rivet_traffic_t      traffic;
    ngx_http_rivet_series_t *s = list->elts;
    ngx_rivet_worker_info_t *info = workers->elts;

    ngx_memzero(s, NGX_RIVET_POOLS * sizeof(ngx_http_rivet_series_t));

    for (i = 0; i < workers->nelts; i++) {
        if (info[i].state == NGX_RIVET_READY) {
            ngx_rivet_traffic_of_worker(info[i].ref, &traffic);
            s[ngx_rivet_traffic_pool(&info[i].pool)].workers[traffic.health]++;
        }
    }

    for (i = 0; i < NGX_RIVET_POOLS; i++) {
        ngx_rivet_traffic_of_pool(i, &name, &s[i].traffic);

        if (name.len == 0) {
            break;
        }

        list->nelts++;
        s[i].labels = ngx_rivet_text_format(list->pool, "pool=\"%*s\"",
                                            (size_t) name.len, name.data);
        if (s[i].labels.data == NULL) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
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
    ngx_http_rivet_histogram(b, "broadcast_delay_seconds", &stats->delay,
                             "From another gateway's accepting an event to "
                             "its being applied here.");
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
    ngx_array_t                *positions, *workers, by_worker, by_pool;
    ngx_http_request_t         *r = call->request;
    ngx_http_rivet_main_conf_t *gateway = call->gateway;

    positions = ngx_rivet_bus_positions(gateway->bus, r->pool);
    workers = ngx_rivet_workers_list(gateway->directory, r->pool);

    if (positions == NULL || workers == NULL
        || ngx_array_init(&by_worker, r->pool, NGX_HTTP_RIVET_METRICS_WORKERS,
                          sizeof(ngx_http_rivet_series_t))
               != NGX_OK
        || ngx_array_init(&by_pool, r->pool, NGX_RIVET_POOLS,
                          sizeof(ngx_http_rivet_series_t))
               != NGX_OK
        || ngx_http_rivet_series_of_workers(&by_worker, workers) != NGX_OK
        || ngx_http_rivet_series_of_pools(&by_pool, workers) != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    b = ngx_create_temp_buf(r->pool, NGX_HTTP_RIVET_METRICS_SIZE
                                         + (by_worker.nelts + by_pool.nelts)
                                               * NGX_HTTP_RIVET_SERIES_SIZE);
    if (b == NULL) {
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
    ngx_http_rivet_metrics_totals(b);
    ngx_http_rivet_metrics_by_pool(b, &by_pool);
    ngx_http_rivet_metrics_by_worker(b, &by_worker);
    ngx_http_rivet_metrics_store(b, ngx_rivet_store_stats(gateway->store));

    return ngx_http_rivet_send(r, NGX_HTTP_OK, "text/plain; version=0.0.4",
                               &(ngx_str_t){ b->last - b->pos, b->pos });
}
