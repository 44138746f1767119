/*
 * An nginx module that puts store.h behind HTTP, with nothing else of the
 * gateway: "rivet_store" as usual, and "store_driver" in a location. The query
 * describes one operation, and the answer its outcome; see driver.mjs.
 */

#include "core/json.h"
#include "core/text.h"
#include "store/store.h"

#include <ngx_http.h>


typedef struct {
    ngx_rivet_store_t *store;
} driver_conf_t;

typedef struct {
    ngx_http_request_t *request;
    ngx_rivet_op_t     *op;
} driver_call_t;


extern ngx_module_t driver_module;

static const char *methods[] = { "GET", "PUT", "DELETE", "LIST" };
static const char *results[] = { "OK",        "MISSING",   "CONFLICT",
                                 "TOO_LARGE", "THROTTLED", "DENIED",
                                 "FAILED" };


static ngx_rivet_store_t *
driver_store(volatile ngx_cycle_t *cycle)
{
    driver_conf_t *conf =
        ngx_http_cycle_get_module_main_conf(cycle, driver_module);

    return conf->store;
}


static ngx_str_t
driver_argument(ngx_http_request_t *r, const char *name)
{
    u_char   *from, *to;
    ngx_str_t value = ngx_null_string;

    if (ngx_http_arg(r, (u_char *) name, ngx_strlen(name), &value) == NGX_OK) {
        from = value.data;
        value = ngx_rivet_text_copy(r->pool, &value);
        to = value.data;

        ngx_unescape_uri(&to, &from, value.len, 0);
        value.len = to - value.data;
    }

    return value;
}


static void
driver_reply(ngx_http_request_t *r, ngx_rivet_json_t *json)
{
    static ngx_str_t type = ngx_string("application/json");

    ngx_http_complex_value_t text = { 0 };

    ngx_http_finalize_request(
        r, ngx_rivet_json_print(json, &text.value) == NGX_OK
               ? ngx_http_send_response(r, NGX_HTTP_OK, &type, &text)
               : NGX_HTTP_INTERNAL_SERVER_ERROR);
}


static void
driver_describe(ngx_rivet_json_t *json, ngx_rivet_op_t *op)
{
    ngx_str_t           body;
    ngx_uint_t          i;
    ngx_rivet_json_t   *objects, *entry;
    ngx_rivet_object_t *object = op->objects.elts;

    body.data = ngx_pnalloc(op->pool, ngx_base64_encoded_length(op->body.len));
    ngx_encode_base64(&body, &op->body);

    ngx_rivet_json_set_literal(json, "result", results[op->result]);
    ngx_rivet_json_set_string(json, "reason", &op->reason);
    ngx_rivet_json_set_string(json, "etag", &op->etag);
    ngx_rivet_json_set_string(json, "body", &body);
    ngx_rivet_json_set_uint(json, "modified", op->modified);
    ngx_rivet_json_set_uint(json, "date", op->date);
    ngx_rivet_json_set_uint(json, "pid", ngx_pid);

    objects = ngx_rivet_json_set(json, "objects", NGX_RIVET_JSON_ARRAY);

    for (i = 0; i < op->objects.nelts; i++) {
        entry = ngx_rivet_json_set(objects, NULL, NGX_RIVET_JSON_OBJECT);

        ngx_rivet_json_set_string(entry, "name", &object[i].name);
        ngx_rivet_json_set_string(entry, "etag", &object[i].etag);
        ngx_rivet_json_set_uint(entry, "modified", object[i].modified);
        ngx_rivet_json_set_uint(entry, "size", object[i].size);
    }
}


static void
driver_done(ngx_rivet_op_t *op)
{
    driver_call_t      *call = op->data;
    ngx_http_request_t *r = call->request;
    ngx_connection_t   *c = r->connection;
    ngx_rivet_json_t *json = ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT);

    call->op = NULL;

    driver_describe(json, op);
    driver_reply(r, json);

    ngx_http_run_posted_requests(c);
}


static void
driver_done_detached(ngx_rivet_op_t *op)
{
    ngx_log_error(NGX_LOG_NOTICE, ngx_cycle->log, 0, "detached %V: %s",
                  &op->key, results[op->result]);
}


static void
driver_cancel(void *data)
{
    driver_call_t *call = data;

    if (call->op) {
        ngx_rivet_store_cancel(call->op);
    }
}


static void
driver_stats(ngx_http_request_t *r)
{
    ngx_uint_t               i, j;
    ngx_rivet_json_t        *json, *row;
    ngx_rivet_store_stats_t *stats;

    stats = ngx_rivet_store_stats(driver_store(ngx_cycle));
    json = ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT);

    for (i = 0; i < NGX_RIVET_METHODS; i++) {
        row = ngx_rivet_json_set(json, methods[i], NGX_RIVET_JSON_OBJECT);

        for (j = 0; j < NGX_RIVET_STORE_RESULTS; j++) {
            if (stats->requests[i][j]) {
                ngx_rivet_json_set_uint(row, results[j], stats->requests[i][j]);
            }
        }
    }

    driver_reply(r, json);
}


static ngx_rivet_op_t *
driver_op(ngx_http_request_t *r, ngx_rivet_method_e method)
{
    ngx_str_t       key = driver_argument(r, "key");
    ngx_str_t       limit = driver_argument(r, "limit");
    ngx_chain_t    *cl;
    ngx_rivet_op_t *op;

    op = ngx_rivet_store_op(driver_store(ngx_cycle), method,
                            driver_done_detached, NULL, "%V", &key);

    op->if_match = driver_argument(r, "ifMatch");
    op->after = driver_argument(r, "after");
    op->create = driver_argument(r, "create").len != 0;
    op->hold = driver_argument(r, "hold").len != 0;

    if (limit.len) {
        op->limit = ngx_atosz(limit.data, limit.len);
    }

    op->body.data = ngx_pnalloc(r->pool, r->headers_in.content_length_n + 1);

    for (cl = r->request_body->bufs; cl; cl = cl->next) {
        ngx_memcpy(op->body.data + op->body.len, cl->buf->pos,
                   ngx_buf_size(cl->buf));
        op->body.len += ngx_buf_size(cl->buf);
    }

    return op;
}


static void
driver_run(ngx_http_request_t *r)
{
    ngx_str_t           name = driver_argument(r, "method");
    ngx_uint_t          i;
    driver_call_t      *call;
    ngx_http_cleanup_t *cleanup;

    for (i = 0; !ngx_rivet_text_is(&name, methods[i]); i++) {
        if (i == NGX_RIVET_LIST) {
            driver_stats(r);
            return;
        }
    }

    if (driver_argument(r, "detach").len) {
        ngx_rivet_store_send(driver_op(r, i));
        driver_reply(r, ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT));
        return;
    }

    cleanup = ngx_http_cleanup_add(r, sizeof(driver_call_t));
    cleanup->handler = driver_cancel;

    call = cleanup->data;
    call->request = r;
    call->op = driver_op(r, i);
    call->op->handler = driver_done;
    call->op->data = call;

    r->read_event_handler = ngx_http_test_reading;

    ngx_rivet_store_send(call->op);
}


static ngx_int_t
driver_handler(ngx_http_request_t *r)
{
    ngx_int_t rc = ngx_http_read_client_request_body(r, driver_run);

    return rc >= NGX_HTTP_SPECIAL_RESPONSE ? rc : NGX_DONE;
}


static char *
driver_set_store(ngx_conf_t *cf, ngx_command_t *cmd, void *data)
{
    driver_conf_t *conf = data;

    conf->store = ngx_rivet_store_create(cf);

    return conf->store ? NGX_CONF_OK : NGX_CONF_ERROR;
}


static char *
driver_set_handler(ngx_conf_t *cf, ngx_command_t *cmd, void *data)
{
    ngx_http_core_loc_conf_t *clcf =
        ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    clcf->handler = driver_handler;

    return NGX_CONF_OK;
}


static void *
driver_create_conf(ngx_conf_t *cf)
{
    return ngx_pcalloc(cf->pool, sizeof(driver_conf_t));
}


static ngx_int_t
driver_start(ngx_cycle_t *cycle)
{
    return ngx_rivet_store_start(driver_store(cycle), cycle);
}


static void
driver_stop(ngx_cycle_t *cycle)
{
    ngx_rivet_store_stop(driver_store(cycle));
}


static ngx_command_t driver_commands[] = {
    { ngx_string("rivet_store"), NGX_HTTP_MAIN_CONF | NGX_CONF_1MORE,
      driver_set_store, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },
    { ngx_string("store_driver"), NGX_HTTP_LOC_CONF | NGX_CONF_NOARGS,
      driver_set_handler, 0, 0, NULL },
    ngx_null_command
};

static ngx_http_module_t driver_context = { .create_main_conf =
                                                driver_create_conf };

ngx_module_t driver_module = { NGX_MODULE_V1,
                               .ctx = &driver_context,
                               .commands = driver_commands,
                               .type = NGX_HTTP_MODULE,
                               .init_process = driver_start,
                               .exit_process = driver_stop };

ngx_module_t *ngx_modules[] = { &driver_module, NULL };
char         *ngx_module_names[] = { "driver_module", NULL };
