/* POST publish/SUBJECT */

#include "broadcast/notice/confirm.h"
#include "http/api/api.h"
#include "broadcast/purge_event.h"
#include "state/notice.h"


typedef struct {
    ngx_rivet_publication_t  publication;
    ngx_rivet_confirmation_t confirmation;
    ngx_rivet_watch_t        watch;
    ngx_http_rivet_call_t   *call;
} ngx_http_rivet_publish_t;


static void
ngx_http_rivet_api_publish_cancel(void *data)
{
    ngx_http_rivet_publish_t *publish = data;

    ngx_rivet_bus_cancel(publish->call->gateway->bus, &publish->publication);
    ngx_rivet_bus_unwatch(&publish->watch);
}


/* The tree points into the array. */

static void
ngx_http_rivet_api_publish_peers(ngx_rivet_json_t *json, ngx_array_t *reports)
{
    ngx_str_t                node, url;
    ngx_uint_t               i;
    ngx_rivet_json_t        *applied, *unconfirmed, *peer;
    ngx_rivet_peer_report_t *report = reports->elts;

    applied = ngx_rivet_json_set(json, "applied", NGX_RIVET_JSON_ARRAY);
    unconfirmed = ngx_rivet_json_set(json, "unconfirmed", NGX_RIVET_JSON_ARRAY);

    for (i = 0; i < reports->nelts; i++) {
        peer = ngx_rivet_json_set(report[i].applied ? applied : unconfirmed,
                                  NULL, NGX_RIVET_JSON_OBJECT);
        node = ngx_rivet_name_text(&report[i].node);
        url = ngx_rivet_name_text(&report[i].url);

        ngx_rivet_json_set_string(peer, "node", &node);
        ngx_rivet_json_set_string(peer, "url", &url);
    }
}


static ngx_int_t
ngx_http_rivet_api_publish_reply(ngx_http_rivet_publish_t *publish)
{
    ngx_array_t             *reports;
    ngx_rivet_json_t        *json;
    ngx_http_rivet_call_t   *call = publish->call;
    ngx_rivet_publication_t *p = &publish->publication;
    ngx_str_t                log = ngx_rivet_name_text(&p->log);

    if (p->result != NGX_OK) {
        return ngx_http_rivet_api_unavailable(
            call, "the event may or may not arrive", &p->reason);
    }

    json = ngx_rivet_json_new(call->request->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(json, "log", &log);
    ngx_rivet_json_set_uint(json, "batch", p->batch);

    if (call->wait) {
        reports = ngx_rivet_confirmation_report(
            call->gateway->bus, &publish->confirmation, call->request->pool);
        if (reports == NULL) {
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        }

        ngx_http_rivet_api_publish_peers(json, reports);
    }

    return ngx_http_rivet_send_json(call->request, NGX_HTTP_OK, json);
}


static void
ngx_http_rivet_api_publish_finish(ngx_http_rivet_publish_t *publish)
{
    ngx_rivet_bus_unwatch(&publish->watch);
    ngx_http_rivet_finish(publish->call->request,
                          ngx_http_rivet_api_publish_reply(publish));
}


static void
ngx_http_rivet_api_publish_check(void *data)
{
    ngx_http_rivet_publish_t *publish = data;

    if (!ngx_rivet_confirmation_is_pending(publish->call->gateway->bus,
                                           &publish->confirmation))
    {
        ngx_http_rivet_api_publish_finish(publish);
    }
}


static void
ngx_http_rivet_api_on_published(ngx_rivet_publication_t *p)
{
    ngx_http_rivet_publish_t *publish = p->data;

    if (p->result != NGX_OK || !publish->call->wait) {
        ngx_http_rivet_api_publish_finish(publish);
        return;
    }

    publish->confirmation.publication = p;
    publish->confirmation.since = ngx_current_msec;
    publish->watch.handler = ngx_http_rivet_api_publish_check;
    publish->watch.data = publish;

    ngx_rivet_bus_watch(publish->call->gateway->bus, &publish->watch);
}


/* Returns NGX_DECLINED to let the event go on, or else has answered. */
static ngx_int_t
ngx_http_rivet_api_check_purge(ngx_http_rivet_call_t *call,
                               ngx_rivet_json_t      *data)
{
    ngx_str_t           member;
    const char         *fault;
    ngx_http_request_t *r = call->request;

    if (!ngx_rivet_text_is(&call->name, NGX_RIVET_PURGE_SUBJECT)) {
        return NGX_DECLINED;
    }

    fault = ngx_rivet_purge_event_check(data, &member);
    if (fault == NULL) {
        return NGX_DECLINED;
    }

    /* a member's name may have line breaks, so it is not logged */

    ngx_log_error(NGX_LOG_ERR, r->connection->log, 0, "purge is refused: %s%s",
                  member.data ? "a member " : "", fault);

    return member.data
               ? ngx_http_rivet_send_error(r, NGX_HTTP_BAD_REQUEST,
                                           "api.invalid_request", "\"%V\" %s",
                                           &member, fault)
               : ngx_http_rivet_send_error(r, NGX_HTTP_BAD_REQUEST,
                                           "api.invalid_request", "%s", fault);
}


/*
 * Workers stop and hand over their actors on these events, so they are for a
 * token that could do as much directly. Returns as the check of a purge does.
 */

static ngx_int_t
ngx_http_rivet_api_check_worker_event(ngx_http_rivet_call_t *call)
{
    static const ngx_str_t pattern = ngx_string(NGX_RIVET_WORKER_SUBJECT "*");
    static const ngx_str_t scope = ngx_string("actors");

    ngx_http_rivet_api_loc_conf_t *alcf;

    if (!ngx_rivet_pattern_matches(&pattern, &call->name)) {
        return NGX_DECLINED;
    }

    alcf =
        ngx_http_get_module_loc_conf(call->request, ngx_http_rivet_api_module);

    return ngx_http_rivet_api_check_token(call->request, alcf->tokens, &scope);
}


static ngx_int_t
ngx_http_rivet_api_publish_body(ngx_http_rivet_call_t *call, ngx_pool_t *pool)
{
    ngx_int_t                 rc;
    ngx_rivet_json_t         *data;
    ngx_http_request_t       *r = call->request;
    ngx_rivet_publication_t  *p;
    ngx_http_rivet_publish_t *publish;

    data = ngx_http_rivet_api_json(call, pool, &rc);
    if (data == NULL) {
        return rc;
    }

    rc = ngx_http_rivet_api_check_purge(call, data);
    if (rc != NGX_DECLINED) {
        return rc;
    }

    publish = ngx_http_rivet_wait_create(r, sizeof(ngx_http_rivet_publish_t),
                                         ngx_http_rivet_api_publish_cancel);
    if (publish == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    publish->call = call;

    p = &publish->publication;
    p->handler = ngx_http_rivet_api_on_published;
    p->data = publish;

    switch (ngx_rivet_bus_publish(call->gateway->bus, &call->name, data, p)) {

    case NGX_OK:
        return ngx_http_rivet_suspend(r);

    case NGX_DECLINED:
        return ngx_http_rivet_send_error(r, NGX_HTTP_REQUEST_ENTITY_TOO_LARGE,
                                         "api.too_large", "%V", &p->reason);

    case NGX_ERROR:
        return NGX_HTTP_INTERNAL_SERVER_ERROR;

    default:
        return ngx_http_rivet_api_fail(call, NGX_RIVET_CAUSE_OVERLOAD,
                                       "the event was not published",
                                       &p->reason);
    }
}


ngx_int_t
ngx_http_rivet_api_publish(ngx_http_rivet_call_t *call)
{
    ngx_int_t           rc;
    ngx_pool_t         *pool;
    ngx_http_request_t *r = call->request;

    if (ngx_rivet_text_is(&call->name, NGX_HTTP_RIVET_GAP)) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_BAD_REQUEST, "api.invalid_name",
            "the subject \"%V\" is reserved for the gateway", &call->name);
    }

    rc = ngx_http_rivet_api_check_worker_event(call);
    if (rc != NGX_DECLINED) {
        return rc;
    }

    if (call->wait && ngx_rivet_bus_is_blind(call->gateway->bus)) {
        return ngx_http_rivet_api_unavailable(
            call, "the event was not published",
            &ngx_rivet_text_of("without a recent poll, this gateway does not "
                               "know which others to wait for"));
    }

    /* for the tree, which is not kept while the request waits */

    pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, r->connection->log);
    if (pool == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rc = ngx_http_rivet_api_publish_body(call, pool);
    ngx_destroy_pool(pool);

    return rc;
}
