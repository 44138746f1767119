/* GET status, GET workers and GET ready */

#include "directory/traffic/traffic.h"
#include "http/api/api.h"


/* The tree points into the array. */

static void
ngx_http_rivet_status_logs(ngx_rivet_json_t *list, ngx_array_t *positions)
{
    ngx_str_t             name;
    ngx_uint_t            i;
    ngx_rivet_json_t     *log;
    ngx_rivet_position_t *position = positions->elts;

    for (i = 0; i < positions->nelts; i++) {
        log = ngx_rivet_json_set(list, NULL, NGX_RIVET_JSON_OBJECT);
        name = ngx_rivet_name_text(&position[i].log);

        ngx_rivet_json_set_string(log, "name", &name);
        ngx_rivet_json_set_uint(log, "batch", position[i].batch);
        ngx_rivet_json_set_uint(log, "behind", position[i].behind);
        ngx_rivet_json_set_flag(log, "retired", position[i].retired);
    }
}


static void
ngx_http_rivet_status_traffic(ngx_rivet_json_t      *worker,
                              ngx_rivet_worker_ref_t ref)
{
    uint64_t            responses = 0;
    ngx_uint_t          i;
    ngx_rivet_traffic_t traffic;

    ngx_rivet_traffic_of_worker(ref, &traffic);

    for (i = 0; i < NGX_RIVET_BUCKETS; i++) {
        responses += traffic.counts.latency.buckets[i];
    }

    ngx_rivet_json_set_literal(worker, "health",
                               ngx_rivet_healths[traffic.health]);
    ngx_rivet_json_set_uint(worker, "requests", traffic.counts.requests);
    ngx_rivet_json_set_uint(worker, "errors", traffic.counts.errors);
    ngx_rivet_json_set_uint(worker, "responses", responses);
    ngx_rivet_json_set_uint(worker, "response_ms", traffic.counts.latency.sum);
    ngx_rivet_json_set_uint(worker, "sockets", traffic.sockets);
}


static void
ngx_http_rivet_status_stated(ngx_rivet_json_t *worker, const char *name,
                             uint64_t n)
{
    if (n) {
        ngx_rivet_json_set_uint(worker, name, n);
    }
}


static void
ngx_http_rivet_status_workers(ngx_rivet_json_t *list, ngx_array_t *workers)
{
    ngx_str_t                id, address, pool;
    ngx_uint_t               i;
    ngx_rivet_json_t        *worker;
    ngx_rivet_worker_info_t *info = workers->elts;

    for (i = 0; i < workers->nelts; i++) {
        worker = ngx_rivet_json_set(list, NULL, NGX_RIVET_JSON_OBJECT);

        id = ngx_rivet_name_text(&info[i].id);
        pool = ngx_rivet_name_text(&info[i].pool);
        address = (ngx_str_t){ info[i].address_len, info[i].address };

        ngx_rivet_json_set_string(worker, "id", &id);
        ngx_rivet_json_set_string(worker, "address", &address);
        ngx_rivet_json_set_string(worker, "pool", &pool);
        ngx_rivet_json_set_literal(worker, "state",
                                   ngx_rivet_states[info[i].state]);

        ngx_http_rivet_status_stated(worker, "lease_ms", info[i].lease);
        ngx_http_rivet_status_stated(worker, "version",
                                     info[i].placement.version);
        ngx_http_rivet_status_stated(worker, "weight",
                                     info[i].placement.weight);
        ngx_http_rivet_status_stated(worker, "capacity",
                                     info[i].placement.capacity);

        ngx_http_rivet_status_traffic(worker, info[i].ref);
    }
}


ngx_int_t
ngx_http_rivet_api_status(ngx_http_rivet_call_t *call)
{
    ngx_pool_t                  *pool = call->request->pool;
    ngx_array_t                 *positions, *workers;
    ngx_rivet_bus_t             *bus = call->gateway->bus;
    ngx_rivet_json_t            *json, *zone;
    ngx_rivet_directory_stats_t *stats;

    positions = ngx_rivet_bus_positions(bus, pool);
    workers = ngx_rivet_workers_list(call->gateway->directory, pool);

    if (positions == NULL || workers == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(json, "node", ngx_rivet_bus_node(bus));
    ngx_rivet_json_set_flag(json, "ready", ngx_http_rivet_api_is_ready(call));
    ngx_rivet_json_set_flag(json, "blind", ngx_rivet_bus_is_blind(bus));
    ngx_rivet_json_set_flag(json, "readonly",
                            ngx_rivet_store_is_readonly(call->gateway->store));
    ngx_rivet_json_set_uint(json, "poll_age_ms", ngx_rivet_bus_poll_age(bus));
    ngx_rivet_json_set_uint(json, "gaps", ngx_rivet_bus_stats(bus)->gaps);

    ngx_http_rivet_status_logs(
        ngx_rivet_json_set(json, "logs", NGX_RIVET_JSON_ARRAY), positions);
    ngx_http_rivet_status_workers(
        ngx_rivet_json_set(json, "workers", NGX_RIVET_JSON_ARRAY), workers);

    stats = ngx_rivet_directory_stats(call->gateway->directory);
    zone = ngx_rivet_json_set(json, "zone", NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_uint(zone, "size", call->gateway->directory_conf.size);
    ngx_rivet_json_set_uint(zone, "routes", stats->routes);
    ngx_rivet_json_set_uint(zone, "capacity", stats->capacity);

    return ngx_http_rivet_send_json(call->request, NGX_HTTP_OK, json);
}


ngx_int_t
ngx_http_rivet_api_all_workers(ngx_http_rivet_call_t *call)
{
    ngx_pool_t       *pool = call->request->pool;
    ngx_array_t      *workers;
    ngx_rivet_json_t *json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);

    workers = ngx_rivet_workers_list(call->gateway->directory, pool);
    if (workers == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_http_rivet_status_workers(
        ngx_rivet_json_set(json, "workers", NGX_RIVET_JSON_ARRAY), workers);

    (void) ngx_rivet_json_set(json, "cursor", NGX_RIVET_JSON_NULL);

    return ngx_http_rivet_send_json(call->request, NGX_HTTP_OK, json);
}


ngx_int_t
ngx_http_rivet_api_ready(ngx_http_rivet_call_t *call)
{
    ngx_flag_t        ready = ngx_http_rivet_api_is_ready(call);
    ngx_rivet_json_t *json;

    json = ngx_rivet_json_new(call->request->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_flag(json, "ready", ready);

    return ngx_http_rivet_send_json(
        call->request, ready ? NGX_HTTP_OK : NGX_HTTP_SERVICE_UNAVAILABLE,
        json);
}
