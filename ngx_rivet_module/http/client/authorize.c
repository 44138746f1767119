/*
 * Who gets in. The request is read before nginx's access checks, which may go
 * by what it says. It is judged after them: "satisfy any" cannot skip the
 * content phase, and "limit_req" counts those who guess at tokens.
 */

#include "http/client/cors.h"
#include "http/client/request.h"


static ngx_int_t
ngx_http_rivet_door_check_token(ngx_http_rivet_visit_t *visit)
{
    static const ngx_str_t scope = ngx_string("gateway");

    return ngx_http_rivet_tokens_check(visit->conf->tokens, &visit->ctx.token,
                                       &scope);
}


static ngx_int_t
ngx_http_rivet_door_refuse_origin(ngx_http_rivet_visit_t *visit)
{
    return ngx_http_rivet_refuse(visit, NGX_HTTP_FORBIDDEN,
                                 "auth.insufficient_permissions",
                                 "This origin is not in \"rivet_origins\".");
}


/* The name and key of these calls are in the body. */
static ngx_flag_t
ngx_http_rivet_door_needs_body(ngx_http_rivet_visit_t *visit)
{
    ngx_http_rivet_address_t *address = &visit->address;

    return address->addressee == NGX_HTTP_RIVET_FOR_REST
           && (address->operation == NGX_HTTP_RIVET_OP_GET_OR_CREATE
               || address->operation == NGX_HTTP_RIVET_OP_CREATE)
           && address->id.len == 0
           && ngx_http_rivet_door_check_token(visit) == NGX_OK;
}


/* NGX_DECLINED, or what to finalize the request with. */
static ngx_int_t
ngx_http_rivet_door_greet(ngx_http_rivet_visit_t *visit)
{
    ngx_flag_t          preflight;
    ngx_http_request_t *r = visit->request;

    preflight = r->method == NGX_HTTP_OPTIONS
                && ngx_http_rivet_cors_is_preflight(visit);

    if (preflight || visit->address.operation == NGX_HTTP_RIVET_OP_METADATA) {

        if (!ngx_http_rivet_cors_allows(visit)) {
            return ngx_http_rivet_door_refuse_origin(visit);
        }

        return preflight ? ngx_http_rivet_cors_preflight(r)
                         : ngx_http_rivet_rest_metadata(r);
    }

    return ngx_http_rivet_door_needs_body(visit)
               ? ngx_http_rivet_door_read_body(visit)
               : NGX_DECLINED;
}


ngx_int_t
ngx_http_rivet_door_preaccess(ngx_http_request_t *r)
{
    ngx_int_t               rc;
    ngx_http_rivet_visit_t *visit;

    if (!ngx_http_rivet_route_conf(r)->route) {
        return NGX_DECLINED;
    }

    visit = ngx_http_rivet_visit_enter(r);
    if (visit == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rc = ngx_http_rivet_door_greet(visit);

    if (rc == NGX_DECLINED) {
        return NGX_DECLINED;
    }

    ngx_http_finalize_request(r, rc);

    return NGX_DONE;
}


ngx_int_t
ngx_http_rivet_door_fall_back(ngx_http_rivet_visit_t *visit)
{
    visit->admitted = 0;
    visit->fell_back = 1;

    return ngx_http_named_location(visit->request, &visit->conf->fallback);
}


static ngx_int_t
ngx_http_rivet_door_no_route(ngx_http_rivet_visit_t *visit)
{
    if (visit->conf->fallback.len) {
        return ngx_http_rivet_door_fall_back(visit);
    }

    /* an "error_page" has led here, for want of a location of its own */

    if (visit->request->err_status >= NGX_HTTP_BAD_REQUEST) {
        return ngx_http_rivet_refuse_as(visit, visit->request->err_status);
    }

    return ngx_http_rivet_refuse(visit, NGX_HTTP_NOT_FOUND, "guard.no_route",
                                 "The request names no actor.");
}


/* NGX_DECLINED if nothing is wrong. */
static ngx_int_t
ngx_http_rivet_door_judge(ngx_http_rivet_visit_t *visit)
{
    ngx_int_t                 rc;
    ngx_http_rivet_address_t *address = &visit->address;

    if (visit->origin && !ngx_http_rivet_cors_allows(visit)) {
        return ngx_http_rivet_door_refuse_origin(visit);
    }

    rc = ngx_http_rivet_door_check_token(visit);

    if (rc == NGX_HTTP_UNAUTHORIZED) {
        return ngx_http_rivet_refuse(visit, rc, "auth.invalid_token",
                                     "The token is missing or wrong.");
    }

    if (rc != NGX_OK) {
        return ngx_http_rivet_refuse(visit, rc, "auth.insufficient_permissions",
                                     "The token is limited to scopes other "
                                     "than \"gateway\".");
    }

    if (address->fault.error) {
        return ngx_http_rivet_refuse(visit, NGX_HTTP_BAD_REQUEST,
                                     address->fault.error,
                                     address->fault.message);
    }

    return NGX_DECLINED;
}


/* For "rivet_route actor=". An empty value is for a fallback, if any. */
static ngx_int_t
ngx_http_rivet_door_settle(ngx_http_rivet_visit_t *visit)
{
    ngx_http_rivet_address_t *address = &visit->address;
    ngx_str_t                 seen = address->id;

    address->id.len = 0;

    if (ngx_http_rivet_visit_evaluate(visit) != NGX_OK) {
        return NGX_ERROR;
    }

    /* access was checked for the one, and the configuration means the other */

    if (seen.len && !ngx_rivet_text_equal(&seen, &address->id)) {
        ngx_log_error(NGX_LOG_ERR, visit->request->connection->log, 0,
                      "\"rivet_route actor=\" changed from \"%V\" to \"%V\" "
                      "after $rivet_actor was read",
                      &seen, &address->id);
        return NGX_ERROR;
    }

    if (address->id.len || address->fault.error) {
        return NGX_OK;
    }

    if (visit->conf->fallback.len) {
        address->addressee = NGX_HTTP_RIVET_FOR_NOBODY;
    }

    ngx_http_rivet_address_set_id(address, &address->id);

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_door_admit(ngx_http_request_t *r, ngx_http_rivet_ctx_t **ctx)
{
    ngx_int_t                 rc;
    ngx_http_rivet_visit_t   *visit = ngx_http_rivet_visit_enter(r);
    ngx_http_rivet_address_t *address;

    if (visit == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    *ctx = &visit->ctx;
    address = &visit->address;

    if (visit->admitted) {
        return NGX_DECLINED;
    }

    if (ngx_http_rivet_route_conf(r)->actor
        && ngx_http_rivet_door_settle(visit) != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (address->addressee == NGX_HTTP_RIVET_FOR_NOBODY) {
        return ngx_http_rivet_door_no_route(visit);
    }

    rc = ngx_http_rivet_door_judge(visit);

    if (rc != NGX_DECLINED) {
        return rc;
    }

    visit->ctx.actor = address->id;
    visit->ctx.target = address->target;

    if (address->addressee == NGX_HTTP_RIVET_FOR_REST) {
        return ngx_http_rivet_rest_handler(visit);
    }

    if (address->operation == NGX_HTTP_RIVET_OP_GET_OR_CREATE
        && visit->conf->create)
    {
        visit->ctx.create = &address->spec;
    }

    visit->admitted = 1;

    return NGX_DECLINED;
}


ngx_http_rivet_ctx_t *
ngx_http_rivet_ctx(ngx_http_request_t *r)
{
    ngx_http_rivet_visit_t *visit = ngx_http_rivet_visit_find(r);

    if (visit && visit->admitted && visit->conf == ngx_http_rivet_door_conf(r))
    {
        return &visit->ctx;
    }

    return NULL;
}


ngx_int_t
ngx_http_rivet_door_turn_away(ngx_http_request_t *r, ngx_rivet_answer_e answer,
                              ngx_str_t *reason)
{
    ngx_http_rivet_visit_t    *visit = ngx_http_rivet_visit_find(r);
    ngx_http_rivet_operation_e operation = visit->address.operation;

    if (answer == NGX_RIVET_NO_RECORD && visit->conf->fallback.len
        && !visit->cloned)
    {
        return ngx_http_rivet_door_fall_back(visit);
    }

    /* the reason may name the bucket, so it is for the operator alone */

    if (answer != NGX_RIVET_NO_RECORD && answer != NGX_RIVET_DESTROYED) {
        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
                      "actor \"%V\" is unavailable: %V", &visit->ctx.actor,
                      reason);

        return ngx_http_rivet_refuse(
            visit, NGX_HTTP_SERVICE_UNAVAILABLE, "guard.service_unavailable",
            answer == NGX_RIVET_NO_WORKER
                ? "No live worker has taken the actor."
                : "The actor's record cannot be read or written.");
    }

    if (!visit->conf->create
        && (operation == NGX_HTTP_RIVET_OP_GET_OR_CREATE
            || operation == NGX_HTTP_RIVET_OP_CREATE))
    {
        return ngx_http_rivet_refuse(visit, NGX_HTTP_FORBIDDEN,
                                     "auth.insufficient_permissions",
                                     "Creating an actor needs "
                                     "\"rivet_create on\".");
    }

    /* clients send a request again on this, as on a 503 */

    if (visit->ran_before) {
        return ngx_http_rivet_refuse_as(visit, NGX_HTTP_BAD_GATEWAY);
    }

    return ngx_http_rivet_refuse(visit, NGX_HTTP_NOT_FOUND, "actor.not_found",
                                 "There is no such actor.");
}
