/* POST notice, from another gateway */

#include "broadcast/notice/inbox.h"
#include "http/api/api.h"


typedef struct {
    ngx_rivet_watch_t      watch;
    ngx_rivet_arrival_t    arrival;
    ngx_http_rivet_call_t *call;
} ngx_http_rivet_notice_t;


static void
ngx_http_rivet_api_notice_cancel(void *data)
{
    ngx_rivet_bus_unwatch(&((ngx_http_rivet_notice_t *) data)->watch);
}


static ngx_int_t
ngx_http_rivet_api_notice_reply(ngx_http_rivet_notice_t *n, ngx_int_t rc)
{
    ngx_str_t           text;
    ngx_http_request_t *r = n->call->request;
    ngx_rivet_hint_t batch = { n->arrival.notice.log, n->arrival.notice.batch };

    if (rc == NGX_DECLINED) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_FORBIDDEN, "api.invalid_notice",
            "this is no notice from a gateway of the bucket to this one");
    }

    if (rc == NGX_BUSY) {
        return ngx_http_rivet_api_unavailable(
            n->call, "a notice is not confirmed",
            &ngx_rivet_text_of("its batch has not been applied in time"));
    }

    if (rc != NGX_OK || ngx_rivet_hint_print(r->pool, &batch, &text) != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_rivet_send(r, NGX_HTTP_OK, "application/json", &text);
}


static void
ngx_http_rivet_api_notice_check(void *data)
{
    ngx_http_rivet_notice_t *n = data;
    ngx_int_t rc = ngx_rivet_arrival_check(n->call->gateway->bus, &n->arrival);

    if (rc != NGX_AGAIN) {
        ngx_rivet_bus_unwatch(&n->watch);
        ngx_http_rivet_finish(n->call->request,
                              ngx_http_rivet_api_notice_reply(n, rc));
    }
}


ngx_int_t
ngx_http_rivet_api_notice(ngx_http_rivet_call_t *call)
{
    ngx_int_t                rc;
    ngx_http_request_t      *r = call->request;
    ngx_str_t                pass = ngx_http_rivet_bearer(r);
    ngx_http_rivet_notice_t *n;

    n = ngx_http_rivet_wait_create(r, sizeof(ngx_http_rivet_notice_t),
                                   ngx_http_rivet_api_notice_cancel);
    if (n == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    n->call = call;
    n->arrival.pool = r->pool;
    n->arrival.text = call->body;

    rc = ngx_rivet_arrival_begin(call->gateway->bus, &n->arrival, &pass);

    if (rc != NGX_AGAIN) {
        return ngx_http_rivet_api_notice_reply(n, rc);
    }

    n->watch.handler = ngx_http_rivet_api_notice_check;
    n->watch.data = n;

    ngx_rivet_bus_watch(call->gateway->bus, &n->watch);

    return ngx_http_rivet_suspend(r);
}
