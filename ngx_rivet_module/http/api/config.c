/*
 * GET, PUT and DELETE config/NAME. A write is stored, broadcast and, if a
 * variable here follows the name, read back: two writes may be answered in
 * another order than the store took them in.
 */

#include "http/api/api.h"
#include "settings/text.h"


typedef struct ngx_http_rivet_config_s ngx_http_rivet_config_t;

/* In the pool of the write, which is broadcast even if its caller has left. */
typedef struct {
    ngx_http_rivet_config_t *config; /* or NULL */
    ngx_rivet_bus_t         *bus;
    ngx_rivet_json_t        *event;
} ngx_http_rivet_config_write_t;

struct ngx_http_rivet_config_s {
    ngx_http_rivet_call_t         *call;
    ngx_http_rivet_config_write_t *write;
    ngx_rivet_publication_t        publication;
    ngx_rivet_op_t                *read;
};


static const char ngx_http_rivet_config_not_applied[] =
    "the setting is stored, but repeat the request to have it applied";


static void
ngx_http_rivet_config_cancel(void *data)
{
    ngx_http_rivet_config_t *config = data;

    if (config->write) {
        config->write->config = NULL;
    }

    if (config->read) {
        ngx_rivet_store_cancel(config->read);
    }

    ngx_rivet_bus_cancel(config->call->gateway->bus, &config->publication);
}


static ngx_int_t
ngx_http_rivet_config_acknowledge(ngx_http_rivet_call_t *call)
{
    ngx_http_request_t *r = call->request;

    return ngx_http_rivet_send_json(
        r, NGX_HTTP_OK, ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT));
}


static ngx_int_t
ngx_http_rivet_config_show(ngx_http_rivet_call_t *call, ngx_rivet_op_t *op)
{
    ngx_str_t           value;
    ngx_http_request_t *r = call->request;

    if (op->result == NGX_RIVET_STORE_MISSING) {
        return ngx_http_rivet_send_error(r, NGX_HTTP_NOT_FOUND,
                                         "config.not_found",
                                         "there is no \"%V\"", &op->key);
    }

    if (op->result == NGX_RIVET_STORE_TOO_LARGE
        || (op->result == NGX_RIVET_STORE_OK
            && !ngx_rivet_setting_is_text(&op->body)))
    {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_CONFLICT, "api.invalid_record",
            "\"%V\" is not UTF-8 text of at most 64 KiB", &op->key);
    }

    if (op->result != NGX_RIVET_STORE_OK) {
        return ngx_http_rivet_api_unavailable(
            call, "the setting could not be read", &op->reason);
    }

    value = ngx_rivet_text_copy(r->pool, &op->body);
    if (value.data == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_rivet_text_trim(&value);

    return ngx_http_rivet_send(r, NGX_HTTP_OK, "text/plain; charset=utf-8",
                               &value);
}


static void
ngx_http_rivet_config_on_read(void *data, ngx_rivet_op_t *op)
{
    ngx_int_t                rc;
    ngx_http_rivet_config_t *config = data;
    ngx_http_rivet_call_t   *call = config->call;

    config->read = NULL;

    if (call->request->method & (NGX_HTTP_GET | NGX_HTTP_HEAD)) {
        rc = ngx_http_rivet_config_show(call, op);

    } else if (op->result == NGX_RIVET_STORE_OK
               || op->result == NGX_RIVET_STORE_MISSING)
    {
        rc = ngx_http_rivet_config_acknowledge(call);

    } else {
        rc = ngx_http_rivet_api_unavailable(
            call, ngx_http_rivet_config_not_applied, &op->reason);
    }

    ngx_http_rivet_finish(call->request, rc);
}


static ngx_int_t
ngx_http_rivet_config_read(ngx_http_rivet_config_t *config)
{
    config->read =
        ngx_rivet_settings_read(config->call->settings, &config->call->name,
                                ngx_http_rivet_config_on_read, config);

    return config->read ? ngx_http_rivet_suspend(config->call->request)
                        : NGX_HTTP_INTERNAL_SERVER_ERROR;
}


static void
ngx_http_rivet_config_on_published(ngx_rivet_publication_t *p)
{
    ngx_int_t                rc;
    ngx_http_rivet_config_t *config = p->data;
    ngx_http_rivet_call_t   *call = config->call;

    if (p->result != NGX_OK) {
        rc = ngx_http_rivet_api_unavailable(
            call, ngx_http_rivet_config_not_applied, &p->reason);

    } else if (ngx_rivet_settings_follows(call->settings, &call->name)) {
        rc = ngx_http_rivet_config_read(config);

    } else {
        rc = ngx_http_rivet_config_acknowledge(call);
    }

    ngx_http_rivet_finish(call->request, rc);
}


static void
ngx_http_rivet_config_on_written(ngx_rivet_op_t *op)
{
    static const ngx_str_t subject = ngx_string("config.update");

    ngx_int_t                      rc = NGX_OK;
    ngx_rivet_publication_t       *p = NULL;
    ngx_http_rivet_config_write_t *write = op->data;
    ngx_http_rivet_config_t       *config = write->config;

    if (config && op->result == NGX_RIVET_STORE_OK) {
        p = &config->publication;
        p->handler = ngx_http_rivet_config_on_published;
        p->data = config;
    }

    /* a write that failed may have happened */

    if (op->result == NGX_RIVET_STORE_OK
        || op->result == NGX_RIVET_STORE_FAILED) {
        rc = ngx_rivet_bus_publish(write->bus, &subject, write->event, p);
    }

    if (config == NULL) {
        return;
    }

    config->write = NULL;

    if (p == NULL) {
        rc = ngx_http_rivet_api_unavailable(
            config->call, "the setting may or may not be stored", &op->reason);

    } else if (rc == NGX_OK) {
        return;

    } else {
        rc = ngx_http_rivet_api_unavailable(
            config->call, ngx_http_rivet_config_not_applied, &p->reason);
    }

    ngx_http_rivet_finish(config->call->request, rc);
}


static ngx_int_t
ngx_http_rivet_config_write(ngx_http_rivet_config_t *config)
{
    ngx_str_t                      name;
    ngx_rivet_op_t                *op;
    ngx_http_rivet_call_t         *call = config->call;
    ngx_http_rivet_config_write_t *write;

    op = ngx_rivet_store_op(
        call->gateway->store,
        call->request->method == NGX_HTTP_PUT ? NGX_RIVET_PUT
                                              : NGX_RIVET_DELETE,
        ngx_http_rivet_config_on_written, NULL, "config/%V", &call->name);
    if (op == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    name = ngx_rivet_text_copy(op->pool, &call->name);
    write = ngx_palloc(op->pool, sizeof(ngx_http_rivet_config_write_t));

    if (name.data == NULL || write == NULL) {
        ngx_rivet_store_cancel(op);
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    write->config = config;
    write->bus = call->gateway->bus;
    write->event = ngx_rivet_json_new(op->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(
        ngx_rivet_json_set(write->event, "names", NGX_RIVET_JSON_ARRAY), NULL,
        &name);

    config->write = write;

    op->data = write;
    op->hold = 1;

    if (op->method == NGX_RIVET_PUT) {
        op->body = call->body;
        ngx_rivet_text_trim(&op->body);
    }

    ngx_rivet_store_send(op);

    return ngx_http_rivet_suspend(call->request);
}


ngx_int_t
ngx_http_rivet_api_config(ngx_http_rivet_call_t *call)
{
    ngx_http_request_t      *r = call->request;
    ngx_http_rivet_config_t *config;

    config = ngx_http_rivet_wait_create(r, sizeof(ngx_http_rivet_config_t),
                                        ngx_http_rivet_config_cancel);
    if (config == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    config->call = call;

    if (r->method & (NGX_HTTP_GET | NGX_HTTP_HEAD)) {
        return ngx_http_rivet_config_read(config);
    }

    if (r->headers_in.if_match || r->headers_in.if_none_match) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_BAD_REQUEST, "api.invalid_request",
            "a setting cannot be written with If-Match or If-None-Match");
    }

    if (!ngx_rivet_setting_is_text(&call->body)) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_BAD_REQUEST, "api.invalid_request",
            "the value is not UTF-8 text; was it saved as UTF-16?");
    }

    return ngx_http_rivet_config_write(config);
}
