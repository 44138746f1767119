/* Purges as cache plug-ins ask for them: PURGE /path, BAN /, and so on. */

#include "http/api/api.h"
#include "http/cache/module.h"
#include "core/conf.h"
#include "http/hooks/phases.h"
#include "purge/request.h"


static ngx_int_t
ngx_http_rivet_purge_set_value(ngx_conf_t *cf, ngx_str_t *value, void *field)
{
    ngx_http_compile_complex_value_t ccv = { .cf = cf, .value = value };

    if (value->len == 0) {
        return NGX_DECLINED;
    }

    ccv.complex_value = ngx_palloc(cf->pool, sizeof(ngx_http_complex_value_t));
    if (ccv.complex_value == NULL) {
        return NGX_ERROR;
    }

    *(ngx_http_complex_value_t **) field = ccv.complex_value;

    return ngx_http_compile_complex_value(&ccv);
}


static ngx_int_t
ngx_http_rivet_purge_set_tokens(ngx_conf_t *cf, ngx_str_t *value, void *field)
{
    ngx_http_rivet_tokens_t **tokens = field;

    if (value->len == 0) {
        return NGX_DECLINED;
    }

    *tokens = ngx_http_rivet_tokens_load(cf, value);

    return *tokens ? NGX_OK : NGX_ERROR;
}


static const ngx_rivet_param_t ngx_http_rivet_purge_params[] = {
    { "url=", ngx_http_rivet_purge_set_value,
      offsetof(ngx_http_rivet_purge_requests_t, url), "a path or a URL" },
    { "host=", ngx_http_rivet_purge_set_value,
      offsetof(ngx_http_rivet_purge_requests_t, host), "a host name" },
    { "allow=", ngx_rivet_conf_cidr,
      offsetof(ngx_http_rivet_purge_requests_t, allow),
      "an address or a CIDR block" },
    { "tokens=", ngx_http_rivet_purge_set_tokens,
      offsetof(ngx_http_rivet_purge_requests_t, tokens), "a file" },
    { NULL, NULL, 0, NULL }
};


char *
ngx_http_rivet_purge_requests(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_rivet_purge_requests_t  *requests;
    ngx_http_rivet_purge_loc_conf_t  *plcf = conf;
    ngx_http_rivet_purge_main_conf_t *pmcf;
    ngx_http_rivet_purge_srv_conf_t  *pscf;

    if (plcf->requests != NGX_CONF_UNSET_PTR) {
        return "is duplicate";
    }

    requests = ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_purge_requests_t));

    if (requests == NULL
        || ngx_rivet_conf_params(cf, 1, ngx_http_rivet_purge_params, requests)
               != NGX_CONF_OK)
    {
        return NGX_CONF_ERROR;
    }

    if (requests->allow == NULL && requests->tokens == NULL) {
        return "needs \"allow=\" or \"tokens=\"";
    }

    if (requests->url && cf->cmd_type == NGX_HTTP_SRV_CONF) {
        return "with \"url=\" takes every request, so it must be in a location";
    }

    if (requests->host && requests->host->lengths == NULL
        && !ngx_rivet_name_is_valid(&requests->host->value))
    {
        return "needs one host name in \"host=\", without a scheme or a port";
    }

    pscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_rivet_purge_module);
    pscf->requests = 1;

    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_purge_module);
    pmcf->requests = 1;
    plcf->requests = requests;

    return NGX_CONF_OK;
}


/* NGX_DECLINED lets the request go on; anything else finalizes it. */
static ngx_int_t
ngx_http_rivet_purge_check(ngx_http_request_t              *r,
                           ngx_http_rivet_purge_requests_t *conf)
{
    static const ngx_str_t scope = ngx_string("purge");

    ngx_int_t rc;

    if (conf->allow
        && ngx_cidr_match(r->connection->sockaddr, conf->allow) != NGX_OK)
    {
        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
                      "purge is refused: the client is not in \"allow=\"");

        return ngx_http_rivet_send_error(r, NGX_HTTP_FORBIDDEN, "api.forbidden",
                                         "%V may not purge",
                                         &r->connection->addr_text);
    }

    rc = conf->tokens ? ngx_http_rivet_api_check_token(r, conf->tokens, &scope)
                      : NGX_DECLINED;

    return rc == NGX_DECLINED ? ngx_http_rivet_api_check_writable(r) : rc;
}


static ngx_int_t
ngx_http_rivet_purge_read(ngx_http_request_t *r, ngx_rivet_purge_request_t *req,
                          ngx_rivet_json_t **data)
{
    ngx_int_t                        rc = NGX_OK;
    ngx_table_elt_t                 *h;
    ngx_http_rivet_headers_t         at;
    ngx_http_rivet_purge_loc_conf_t *plcf = ngx_http_rivet_purge_conf(r);
    ngx_http_rivet_purge_requests_t *conf = plcf->requests;

    /* nginx has decoded a capture such as $1, but not $request_uri */

    *req = (ngx_rivet_purge_request_t){ .pool = r->pool,
                                        .method = r->method_name,
                                        .url = r->unparsed_uri,
                                        .decoded = conf->url != NULL,
                                        .tag_headers = plcf->tag_headers };

    if ((conf->url && ngx_http_complex_value(r, conf->url, &req->url) != NGX_OK)
        || (conf->host
            && ngx_http_complex_value(r, conf->host, &req->host) != NGX_OK))
    {
        return NGX_ERROR;
    }

    at = ngx_http_rivet_headers(&r->headers_in.headers);

    while (rc == NGX_OK && (h = ngx_http_rivet_next_header(&at))) {
        rc = ngx_rivet_purge_request_header(
            req, &(ngx_str_t){ h->key.len, h->lowcase_key }, &h->value);
    }

    return rc == NGX_OK ? ngx_rivet_purge_request_event(req, data) : rc;
}


static ngx_int_t
ngx_http_rivet_purge_publish(ngx_http_rivet_call_t *call)
{
    ngx_int_t                 rc;
    ngx_rivet_json_t         *data;
    ngx_http_request_t       *r = call->request;
    ngx_rivet_purge_request_t req;

    rc = ngx_http_rivet_purge_read(r, &req, &data);

    if (rc == NGX_DECLINED) {
        ngx_log_error(NGX_LOG_ERR, r->connection->log, 0,
                      "purge is refused: \"%V\" %s", &req.culprit, req.fault);

        return ngx_http_rivet_send_error(r, NGX_HTTP_BAD_REQUEST,
                                         "api.invalid_request", "\"%V\" %s",
                                         &req.culprit, req.fault);
    }

    if (rc != NGX_OK || ngx_rivet_json_print(data, &call->body) != NGX_OK) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (req.widened.len) {
        ngx_log_error(NGX_LOG_WARN, r->connection->log, 0,
                      "purging the whole site, as \"%V\" is no list of tags",
                      &req.widened);
    }

    rc = ngx_http_discard_request_body(r);

    return rc == NGX_OK ? ngx_http_rivet_api_publish(call) : rc;
}


static ngx_int_t
ngx_http_rivet_purge_content_handler(ngx_http_request_t *r)
{
    ngx_int_t              rc;
    ngx_http_rivet_call_t *call = ngx_http_rivet_api_call(r);

    if (call == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_str_set(&call->name, NGX_RIVET_PURGE_SUBJECT);

    rc = ngx_http_rivet_purge_check(r, ngx_http_rivet_purge_conf(r)->requests);

    return rc == NGX_DECLINED ? ngx_http_rivet_purge_publish(call) : rc;
}


ngx_int_t
ngx_http_rivet_purge_requests_handler(ngx_http_request_t *r)
{
    ngx_http_rivet_purge_requests_t *conf;

    conf = ngx_http_rivet_purge_conf(r)->requests;

    if (conf == NULL
        || (conf->url == NULL
            && (r->method != NGX_HTTP_UNKNOWN
                || !ngx_rivet_purge_is_method(&r->method_name))))
    {
        return NGX_DECLINED;
    }

    return ngx_http_rivet_take_content(r, ngx_http_rivet_purge_content_handler);
}
