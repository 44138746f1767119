/* Purges as cache plug-ins ask for them: PURGE /path, or GET /purge/path. */

#include "http/api/api.h"
#include "http/cache/module.h"
#include "core/conf.h"
#include "http/hooks/phases.h"


static ngx_int_t
ngx_http_rivet_purge_set_url(ngx_conf_t *cf, ngx_str_t *value, void *field)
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
    { "url=", ngx_http_rivet_purge_set_url,
      offsetof(ngx_http_rivet_purge_requests_t, url), "a path or a URL" },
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
        return ngx_http_rivet_send_error(r, NGX_HTTP_FORBIDDEN, "api.forbidden",
                                         "%V may not purge",
                                         &r->connection->addr_text);
    }

    rc = conf->tokens ? ngx_http_rivet_api_check_token(r, conf->tokens, &scope)
                      : NGX_DECLINED;

    return rc == NGX_DECLINED ? ngx_http_rivet_api_check_writable(r) : rc;
}


/* Escapes what is not printable ASCII, and the bytes of "also". */
static ngx_str_t
ngx_http_rivet_purge_escape(ngx_pool_t *pool, ngx_str_t *url, const char *also)
{
    size_t    i;
    u_char   *p, c;
    ngx_str_t text = { 0, ngx_pnalloc(pool, 3 * url->len + 1) };

    if (text.data == NULL) {
        return text;
    }

    for (p = text.data, i = 0; i < url->len; i++) {
        c = url->data[i];

        if (c <= ' ' || c >= 0x7f || ngx_strchr(also, c)) {
            *p++ = '%';
            p = ngx_hex_dump(p, &c, 1);

        } else {
            *p++ = c;
        }
    }

    text.len = p - text.data;

    return text;
}


/* Takes off a "*" that ends the URL or its path. */
static ngx_flag_t
ngx_http_rivet_purge_take_star(ngx_str_t *url)
{
    u_char *query = ngx_strlchr(url->data, url->data + url->len, '?');

    if (query && query > url->data && query[-1] == '*') {
        url->len = query - url->data;
    }

    if (url->data[url->len - 1] != '*') {
        return 0;
    }

    url->len--;

    return 1;
}


static ngx_int_t
ngx_http_rivet_purge_write_event(ngx_pool_t *pool, ngx_str_t *url,
                                 ngx_flag_t maybe_decoded, ngx_str_t *event)
{
    ngx_str_t         raw, decoded;
    ngx_rivet_json_t *data, *list;

    data = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);
    list = ngx_rivet_json_set(
        data, ngx_http_rivet_purge_take_star(url) ? "prefixes" : "urls",
        NGX_RIVET_JSON_ARRAY);

    raw = ngx_http_rivet_purge_escape(pool, url, "");
    decoded = ngx_http_rivet_purge_escape(pool, url, "%?#");

    if (raw.data == NULL || decoded.data == NULL) {
        return NGX_ERROR;
    }

    ngx_rivet_json_set_string(list, NULL, &raw);

    /* nginx has decoded a capture such as $1, but not $request_uri */

    if (maybe_decoded && decoded.len != raw.len) {
        ngx_rivet_json_set_string(list, NULL, &decoded);
    }

    return ngx_rivet_json_print(data, event);
}


static ngx_int_t
ngx_http_rivet_purge_publish(ngx_http_rivet_call_t           *call,
                             ngx_http_rivet_purge_requests_t *conf)
{
    ngx_int_t           rc;
    ngx_http_request_t *r = call->request;
    ngx_str_t           url = r->unparsed_uri, authority, rest;

    if (conf->url && ngx_http_complex_value(r, conf->url, &url) != NGX_OK) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_rivet_text_trim(&url);

    if (ngx_rivet_purge_split_url(&url, &authority, &rest) != NGX_OK) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_BAD_REQUEST, "api.invalid_url",
            "cannot purge \"%V\", expected a path or a whole URL", &url);
    }

    if (ngx_http_rivet_purge_write_event(r->pool, &url, conf->url != NULL,
                                         &call->body)
        != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rc = ngx_http_discard_request_body(r);

    return rc == NGX_OK ? ngx_http_rivet_api_publish(call) : rc;
}


static ngx_int_t
ngx_http_rivet_purge_content_handler(ngx_http_request_t *r)
{
    ngx_int_t                        rc;
    ngx_http_rivet_call_t           *call = ngx_http_rivet_api_call(r);
    ngx_http_rivet_purge_loc_conf_t *plcf;

    if (call == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_str_set(&call->name, NGX_RIVET_PURGE_SUBJECT);

    plcf = ngx_http_get_module_loc_conf(r, ngx_http_rivet_purge_module);
    rc = ngx_http_rivet_purge_check(r, plcf->requests);

    return rc == NGX_DECLINED
               ? ngx_http_rivet_purge_publish(call, plcf->requests)
               : rc;
}


ngx_int_t
ngx_http_rivet_purge_requests_handler(ngx_http_request_t *r)
{
    ngx_http_rivet_purge_loc_conf_t *plcf;

    plcf = ngx_http_get_module_loc_conf(r, ngx_http_rivet_purge_module);

    if (plcf->requests == NULL
        || (plcf->requests->url == NULL
            && !ngx_rivet_text_is(&r->method_name, "PURGE")))
    {
        return NGX_DECLINED;
    }

    return ngx_http_rivet_take_content(r, ngx_http_rivet_purge_content_handler);
}
