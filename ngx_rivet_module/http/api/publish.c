/* POST publish/SUBJECT */

#include "http/api/api.h"


static void
ngx_http_rivet_api_publish_cancel(void *data)
{
    ngx_rivet_publication_t *p = data;
    ngx_http_rivet_call_t   *call = p->data;

    ngx_rivet_bus_cancel(call->gateway->bus, p);
}


static ngx_int_t
ngx_http_rivet_api_publish_reply(ngx_rivet_publication_t *p)
{
    ngx_str_t              log = ngx_rivet_name_text(&p->log);
    ngx_rivet_json_t      *json;
    ngx_http_rivet_call_t *call = p->data;

    if (p->result != NGX_OK) {
        return ngx_http_rivet_api_unavailable(
            call, "the event may or may not arrive", &p->reason);
    }

    json = ngx_rivet_json_new(call->request->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(json, "log", &log);
    ngx_rivet_json_set_uint(json, "batch", p->batch);

    return ngx_http_rivet_send_json(call->request, NGX_HTTP_OK, json);
}


static void
ngx_http_rivet_api_on_published(ngx_rivet_publication_t *p)
{
    ngx_http_rivet_call_t *call = p->data;

    ngx_http_rivet_finish(call->request, ngx_http_rivet_api_publish_reply(p));
}


ngx_int_t
ngx_http_rivet_api_publish(ngx_http_rivet_call_t *call)
{
    ngx_int_t                rc;
    ngx_rivet_json_t        *data;
    ngx_http_request_t      *r = call->request;
    ngx_rivet_publication_t *p;

    if (ngx_rivet_text_is(&call->name, NGX_HTTP_RIVET_GAP)) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_BAD_REQUEST, "api.invalid_name",
            "the subject \"%V\" is reserved for the gateway", &call->name);
    }

    data = ngx_http_rivet_api_json(call, r->pool, &rc);
    if (data == NULL) {
        return rc;
    }

    p = ngx_http_rivet_wait_create(r, sizeof(ngx_rivet_publication_t),
                                   ngx_http_rivet_api_publish_cancel);
    if (p == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    p->handler = ngx_http_rivet_api_on_published;
    p->data = call;

    switch (ngx_rivet_bus_publish(call->gateway->bus, &call->name, data, p)) {

    case NGX_OK:
        return ngx_http_rivet_suspend(r);

    case NGX_DECLINED:
        return ngx_http_rivet_send_error(r, NGX_HTTP_REQUEST_ENTITY_TOO_LARGE,
                                         "api.too_large", "%V", &p->reason);

    case NGX_ERROR:
        return NGX_HTTP_INTERNAL_SERVER_ERROR;

    default:
        return ngx_http_rivet_api_unavailable(
            call, "the event was not published", &p->reason);
    }
}
