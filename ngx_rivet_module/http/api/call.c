/* From a request to its endpoint: who may call, and with what. */

#include "directory/traffic/traffic.h"
#include "http/api/api.h"
#include "http/client/cors.h"


#define NGX_HTTP_RIVET_READS (NGX_HTTP_GET | NGX_HTTP_HEAD)
#define NGX_HTTP_RIVET_EDITS (NGX_HTTP_PUT | NGX_HTTP_DELETE)

#define NGX_HTTP_RIVET_RECORD                                                  \
    .methods = NGX_HTTP_RIVET_READS | NGX_HTTP_RIVET_EDITS,                    \
    .allow = ngx_string("GET, HEAD, PUT, DELETE"),                             \
    .is_valid = ngx_rivet_name_is_valid, .rule = NGX_RIVET_NAME_RULE

#define NGX_HTTP_RIVET_VIEW                                                    \
    .methods = NGX_HTTP_RIVET_READS, .allow = ngx_string("GET, HEAD")

#define ngx_http_rivet_api_limit(call)                                         \
    ((call)->endpoint->admit ? NGX_RIVET_SAVE_MAX : NGX_RIVET_RECORD_MAX)


typedef struct ngx_http_rivet_endpoint_s {
    ngx_str_t segment; /* also the scope that a token needs */
    ngx_int_t (*handler)(ngx_http_rivet_call_t *call);
    ngx_uint_t methods;
    ngx_str_t  allow;

    /* Of what follows in the path; NULL if nothing does. */
    const char *noun;
    ngx_flag_t (*is_valid)(const ngx_str_t *name);
    const char *rule;

    /* If set, it checks the query, before a body of up to 1 MiB is read. */
    ngx_int_t (*admit)(ngx_http_rivet_call_t *call);

    unsigned open : 1;     /* needs no token */
    unsigned handover : 1; /* takes "from", "generation" and "force" */
    unsigned waits : 1;    /* takes "wait" */
    unsigned listing : 1;  /* no slash follows; it reads its own query */
} ngx_http_rivet_endpoint_t;


static const ngx_http_rivet_endpoint_t ngx_http_rivet_endpoints[] = {

    { ngx_string("publish"), ngx_http_rivet_api_publish,
      .methods = NGX_HTTP_POST, .allow = ngx_string("POST"), .noun = "subject",
      .is_valid = ngx_rivet_subject_is_valid, .rule = NGX_RIVET_SUBJECT_RULE,
      .waits = 1 },

    { ngx_string("notice"), ngx_http_rivet_api_notice, .methods = NGX_HTTP_POST,
      .allow = ngx_string("POST"), .open = 1 },

    { ngx_string("subscribe"), ngx_http_rivet_api_subscribe,
      NGX_HTTP_RIVET_VIEW, .noun = "pattern",
      .is_valid = ngx_rivet_pattern_is_valid,
      .rule = "a subject in which any token may be \"*\" and the last \">\"" },

    { ngx_string("workers"), ngx_http_rivet_api_all_workers,
      NGX_HTTP_RIVET_VIEW, .listing = 1 },

    { ngx_string("actors"), ngx_http_rivet_api_page,
      .methods = NGX_HTTP_RIVET_READS | NGX_HTTP_DELETE,
      .allow = ngx_string("GET, HEAD, DELETE"), .listing = 1 },

    { ngx_string("reindex"), ngx_http_rivet_api_page, .methods = NGX_HTTP_POST,
      .allow = ngx_string("POST"), .listing = 1 },

    { ngx_string("workers"), ngx_http_rivet_api_workers, NGX_HTTP_RIVET_RECORD,
      .noun = "worker ID" },

    { ngx_string("actors"), ngx_http_rivet_api_actors, NGX_HTTP_RIVET_RECORD,
      .noun = "actor ID", .handover = 1 },

    { ngx_string("rebalance"), ngx_http_rivet_api_rebalance,
      .methods = NGX_HTTP_POST, .allow = ngx_string("POST") },

    { ngx_string("state"), ngx_http_rivet_api_state,
      .methods = NGX_HTTP_RIVET_READS | NGX_HTTP_POST | NGX_HTTP_PUT,
      .allow = ngx_string("GET, HEAD, POST, PUT"), .noun = "actor ID or part",
      .is_valid = ngx_http_rivet_api_is_state_name,
      .rule = NGX_RIVET_NAME_RULE ", and for a part /" NGX_RIVET_PART_RULE,
      .admit = ngx_http_rivet_api_state_admit },

    { ngx_string("alarms"), ngx_http_rivet_api_alarms, NGX_HTTP_RIVET_VIEW,
      .noun = "worker ID", .is_valid = ngx_rivet_name_is_valid,
      .rule = NGX_RIVET_NAME_RULE },

    { ngx_string("config"), ngx_http_rivet_api_config, NGX_HTTP_RIVET_RECORD,
      .noun = "setting name" },

    { ngx_string("status"), ngx_http_rivet_api_status, NGX_HTTP_RIVET_VIEW },

    { ngx_string("metrics"), ngx_http_rivet_api_metrics, NGX_HTTP_RIVET_VIEW },

    { ngx_string("dashboard"), ngx_http_rivet_api_dashboard,
      NGX_HTTP_RIVET_VIEW, .open = 1 },

    { ngx_string("ready"), ngx_http_rivet_api_ready, NGX_HTTP_RIVET_VIEW,
      .open = 1 },

    { .handler = NULL }
};


static const ngx_http_rivet_endpoint_t *
ngx_http_rivet_api_endpoint(ngx_str_t path, const ngx_str_t *prefix,
                            ngx_str_t *name)
{
    ngx_str_t                        segment;
    const ngx_http_rivet_endpoint_t *e;

    /* a rewrite may have changed the URI without leaving the location */

    if (path.len <= prefix->len || path.data[prefix->len] != '/'
        || ngx_memcmp(path.data, prefix->data, prefix->len) != 0)
    {
        return NULL;
    }

    name->data = path.data + prefix->len + 1;
    name->len = path.len - prefix->len - 1;

    segment = ngx_rivet_text_cut(name, '/');

    for (e = ngx_http_rivet_endpoints; e->handler; e++) {
        if (ngx_rivet_text_equal(&segment, &e->segment)
            && !(e->listing && name->data)) {
            return e->noun || name->len == 0 ? e : NULL;
        }
    }

    return NULL;
}


ngx_int_t
ngx_http_rivet_api_check_token(ngx_http_request_t      *r,
                               ngx_http_rivet_tokens_t *tokens,
                               const ngx_str_t         *scope)
{
    static const ngx_str_t none = ngx_string(""), bearer = ngx_string("Bearer");

    ngx_str_t token = ngx_http_rivet_bearer(r);
    ngx_int_t rc =
        ngx_http_rivet_tokens_check(tokens, &token, scope ? scope : &none);

    if (rc == NGX_HTTP_UNAUTHORIZED) {
        if (ngx_http_rivet_add_header(r, "www-authenticate", &bearer) == NULL) {
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        }

        return ngx_http_rivet_send_error(
            r, rc, "auth.invalid_token", "%s",
            token.len ? "the token is not known"
                      : "send a token as \"Authorization: Bearer TOKEN\"");
    }

    if (rc == NGX_HTTP_FORBIDDEN && scope) {
        return ngx_http_rivet_send_error(
            r, rc, "api.forbidden", "the token's scopes lack \"%V\"", scope);
    }

    return NGX_DECLINED;
}


ngx_int_t
ngx_http_rivet_api_check_writable(ngx_http_request_t *r)
{
    if (ngx_rivet_store_is_readonly(ngx_http_rivet_main_conf(r)->store)) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_FORBIDDEN, "api.read_only",
            "this gateway's \"rivet_store\" is \"readonly\"");
    }

    return NGX_DECLINED;
}


ngx_int_t
ngx_http_rivet_api_not_allowed(ngx_http_request_t *r, const ngx_str_t *path,
                               const ngx_str_t *allow)
{
    if (ngx_http_rivet_add_header(r, "allow", allow) == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_rivet_send_error(r, NGX_HTTP_NOT_ALLOWED,
                                     "api.method_not_allowed",
                                     "\"%V\" takes %V", path, allow);
}


static ngx_int_t
ngx_http_rivet_api_check_target(ngx_http_rivet_call_t *call)
{
    ngx_http_request_t              *r = call->request;
    const ngx_http_rivet_endpoint_t *e = call->endpoint;

    if (e == NULL) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_NOT_FOUND, "api.no_endpoint",
            "no such endpoint, expected publish/SUBJECT, subscribe/PATTERN, "
            "workers, workers/ID, actors, actors/ID, state/ID, alarms/WORKER, "
            "config/NAME, reindex, rebalance, status, metrics, dashboard or "
            "ready");
    }

    if (!(r->method & e->methods)) {
        return ngx_http_rivet_api_not_allowed(r, &e->segment, &e->allow);
    }

    if (e->noun && !e->is_valid(&call->name)) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_BAD_REQUEST, "api.invalid_name",
            "invalid %s, expected %s", e->noun, e->rule);
    }

    return NGX_DECLINED;
}


/* Browsers name the page's origin in every request that may write. */

static ngx_flag_t
ngx_http_rivet_api_is_cross_site(ngx_http_request_t *r)
{
    ngx_table_elt_t *origin = ngx_http_rivet_find_header(r, "origin");

    return origin && !ngx_http_rivet_cors_is_own(r, &origin->value);
}


static ngx_flag_t
ngx_http_rivet_api_is_flag(const ngx_str_t *arg, const char *name)
{
    ngx_str_t rest;

    return ngx_rivet_text_after(arg, name, &rest)
           && (rest.len == 0 || ngx_rivet_text_is(&rest, "=true")
               || ngx_rivet_text_is(&rest, "=1"));
}


/* Each may be given once. */

static ngx_flag_t
ngx_http_rivet_api_take_condition(ngx_http_rivet_call_t *call, ngx_str_t arg)
{
    if (call->generation == -1
        && ngx_rivet_text_after(&arg, "generation=", &arg)) {
        call->generation = ngx_atoof(arg.data, arg.len);

        return call->generation != NGX_ERROR;
    }

    return call->from.len == 0
           && ngx_rivet_text_after(&arg, "from=", &call->from)
           && ngx_rivet_name_is_valid(&call->from);
}


/* A misspelt condition must not turn into a write without it. */

static ngx_int_t
ngx_http_rivet_api_check_query(ngx_http_rivet_call_t *call)
{
    ngx_str_t  rest = call->request->args, arg;
    ngx_flag_t handover = call->endpoint->handover;

    while (rest.len) {
        arg = ngx_rivet_text_cut(&rest, '&');

        if (handover && ngx_http_rivet_api_is_flag(&arg, "force")) {
            call->force = 1;

        } else if (call->endpoint->waits
                   && ngx_http_rivet_api_is_flag(&arg, "wait")) {
            call->wait = 1;

        } else if (!handover || !ngx_http_rivet_api_take_condition(call, arg)) {
            return ngx_http_rivet_send_error(
                call->request, NGX_HTTP_BAD_REQUEST, "api.invalid_query",
                "invalid parameter \"%V\", expected %s", &arg,
                handover                ? "from=WORKER, generation=N or force"
                : call->endpoint->waits ? "wait"
                                        : "none");
        }
    }

    return NGX_DECLINED;
}


static ngx_int_t
ngx_http_rivet_api_check_write(ngx_http_rivet_call_t   *call,
                               ngx_http_rivet_tokens_t *tokens)
{
    ngx_int_t           rc;
    ngx_http_request_t *r = call->request;

    if (tokens->off && ngx_http_rivet_api_is_cross_site(r)) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_FORBIDDEN, "api.cross_origin",
            "with \"rivet_tokens off\", a page of another origin cannot write");
    }

    rc = ngx_http_rivet_api_check_writable(r);

    return rc == NGX_DECLINED && call->endpoint->admit == NULL
                   && !call->endpoint->listing
               ? ngx_http_rivet_api_check_query(call)
               : rc;
}


static ngx_int_t
ngx_http_rivet_api_too_large(ngx_http_rivet_call_t *call)
{
    return ngx_http_rivet_send_error(
        call->request, NGX_HTTP_REQUEST_ENTITY_TOO_LARGE, "api.too_large",
        "the body is larger than %uz KiB",
        ngx_http_rivet_api_limit(call) / 1024);
}


static void
ngx_http_rivet_api_on_body(ngx_http_request_t *r)
{
    ngx_int_t              rc;
    ngx_http_rivet_call_t *call;

    call = ngx_http_get_module_ctx(r, ngx_http_rivet_api_module);

    rc = ngx_http_rivet_body_text(r, ngx_http_rivet_api_limit(call),
                                  &call->body);

    if (rc == NGX_OK) {
        rc = call->endpoint->handler(call);

    } else {
        rc = rc == NGX_DECLINED ? ngx_http_rivet_api_too_large(call)
                                : NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_http_finalize_request(r, rc);
}


ngx_http_rivet_call_t *
ngx_http_rivet_api_call(ngx_http_request_t *r)
{
    static const ngx_str_t no_store = ngx_string("no-store");

    ngx_http_rivet_call_t          *call;
    ngx_http_rivet_api_main_conf_t *amcf;

    call = ngx_pcalloc(r->pool, sizeof(ngx_http_rivet_call_t));

    if (call == NULL
        || ngx_http_rivet_add_header(r, "cache-control", &no_store) == NULL)
    {
        return NULL;
    }

    amcf = ngx_http_get_module_main_conf(r, ngx_http_rivet_api_module);

    call->request = r;
    call->generation = -1;
    call->gateway = ngx_http_rivet_main_conf(r);
    call->settings = amcf->settings;

    return call;
}


ngx_int_t
ngx_http_rivet_api_handler(ngx_http_request_t *r)
{
    ngx_int_t                        rc = NGX_DECLINED;
    ngx_http_rivet_call_t           *call = ngx_http_rivet_api_call(r);
    ngx_http_rivet_api_loc_conf_t   *alcf;
    const ngx_http_rivet_endpoint_t *e;

    if (call == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_http_set_ctx(r, call, ngx_http_rivet_api_module);

    alcf = ngx_http_get_module_loc_conf(r, ngx_http_rivet_api_module);
    e = ngx_http_rivet_api_endpoint(r->uri, &alcf->prefix, &call->name);
    call->endpoint = e;

    if (e == NULL || !e->open) {
        rc = ngx_http_rivet_api_check_token(r, alcf->tokens,
                                            e ? &e->segment : NULL);
    }

    if (rc == NGX_DECLINED) {
        rc = ngx_http_rivet_api_check_target(call);
    }

    if (rc == NGX_DECLINED && !(r->method & NGX_HTTP_RIVET_READS)) {
        rc = ngx_http_rivet_api_check_write(call, alcf->tokens);
    }

    if (rc == NGX_DECLINED && e->admit) {
        rc = e->admit(call);
    }

    if (rc != NGX_DECLINED) {
        return rc;
    }

    rc = ngx_http_rivet_read_body(r, ngx_http_rivet_api_limit(call),
                                  ngx_http_rivet_api_on_body);

    return rc == NGX_DECLINED ? ngx_http_rivet_api_too_large(call) : rc;
}


ngx_rivet_json_t *
ngx_http_rivet_api_json(ngx_http_rivet_call_t *call, ngx_pool_t *pool,
                        ngx_int_t *rc)
{
    ngx_str_t         error;
    ngx_rivet_json_t *json;

    json =
        ngx_rivet_json_parse(pool, &call->body, NGX_RIVET_JSON_DEPTH, &error);

    if (json) {
        return json;
    }

    if (call->body.len == 0) {
        ngx_str_set(&error, "the body is empty, expected JSON");
    }

    *rc = error.len
              ? ngx_http_rivet_send_error(call->request, NGX_HTTP_BAD_REQUEST,
                                          "api.invalid_json", "%V", &error)
              : NGX_HTTP_INTERNAL_SERVER_ERROR;

    return NULL;
}


ngx_int_t
ngx_http_rivet_api_fail(ngx_http_rivet_call_t *call, ngx_rivet_cause_e cause,
                        const char *what, const ngx_str_t *reason)
{
    static const ngx_str_t second = ngx_string("1");

    ngx_http_request_t *r = call->request;

    ngx_log_error(NGX_LOG_ERR, r->connection->log, 0, "%s: %V", what, reason);

    ngx_rivet_traffic_count_unavailable(cause);

    if (ngx_http_rivet_add_header(r, "retry-after", &second) == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_rivet_send_error(r, NGX_HTTP_SERVICE_UNAVAILABLE,
                                     "api.unavailable", "%s: %V", what, reason);
}
