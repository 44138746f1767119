/* The $rivet_* variables that describe a request and its route. */

#include "http/client/client.h"
#include "http/headers.h"


#define ngx_http_rivet_field(member) offsetof(ngx_http_rivet_ctx_t, member)


/* Indexed by ngx_http_rivet_operation_e. */
static const ngx_str_t ngx_http_rivet_operations[] = {
    ngx_null_string,           ngx_string("getForId"), ngx_string("get"),
    ngx_string("getOrCreate"), ngx_string("create"),   ngx_string("destroy"),
    ngx_string("list"),        ngx_string("metadata")
};


/* Leaves the variable without a value, and returns where to get one, if so. */
static ngx_http_rivet_ctx_t *
ngx_http_rivet_variable_source(ngx_http_request_t        *r,
                               ngx_http_variable_value_t *v)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_ctx(r);

    v->not_found = 1;

    /* "if" and "set" ask before the preaccess phase */

    if (ngx_http_rivet_loc_conf(r)->route
        && (ctx == NULL
            || (!ctx->final
                && (ctx->uri != r->uri.data
                    || ctx->conf != ngx_http_rivet_loc_conf(r)))))
    {
        return ngx_http_rivet_parse_early(r);
    }

    return ctx ? ctx : ngx_http_rivet_ctx_nearest(r);
}


static ngx_int_t
ngx_http_rivet_variable_set(ngx_http_variable_value_t *v, ngx_str_t text)
{
    v->data = text.data;
    v->len = text.len;
    v->valid = 1;
    v->not_found = text.data == NULL;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_variable_print(ngx_http_variable_value_t *v, ngx_str_t text)
{
    return text.data ? ngx_http_rivet_variable_set(v, text) : NGX_ERROR;
}


static ngx_int_t
ngx_http_rivet_variable_string(ngx_http_request_t        *r,
                               ngx_http_variable_value_t *v, uintptr_t offset)
{
    u_char *ctx = (u_char *) ngx_http_rivet_variable_source(r, v);

    return ctx ? ngx_http_rivet_variable_set(v, *(ngx_str_t *) (ctx + offset))
               : NGX_OK;
}


/*
 * A client's text, fit for a header: it cannot end the line, and two texts stay
 * two even after the header's value has been trimmed.
 */
static ngx_int_t
ngx_http_rivet_variable_escaped(ngx_http_request_t        *r,
                                ngx_http_variable_value_t *v, uintptr_t offset)
{
    u_char *start, *p, c;
    size_t  i, len;

    (void) ngx_http_rivet_variable_string(r, v, offset);

    if (v->not_found || v->len == 0) {
        return NGX_OK;
    }

    len = v->len;

    start = ngx_pnalloc(r->pool, 3 * len);
    if (start == NULL) {
        return NGX_ERROR;
    }

    for (p = start, i = 0; i < len; i++) {
        c = v->data[i];

        if (c < ' ' || c == 0x7f || c == '%'
            || (c == ' ' && (i == 0 || i == len - 1))) {
            p = ngx_sprintf(p, "%%%02Xd", c);

        } else {
            *p++ = c;
        }
    }

    return ngx_http_rivet_variable_set(v, (ngx_str_t){ p - start, start });
}


/* A real token is printable. Not copying it lets the logs' masking reach it. */
static ngx_int_t
ngx_http_rivet_variable_token(ngx_http_request_t        *r,
                              ngx_http_variable_value_t *v, uintptr_t offset)
{
    size_t i;

    (void) ngx_http_rivet_variable_string(r, v, offset);

    for (i = 0; !v->not_found && i < v->len; i++) {
        v->not_found = v->data[i] < ' ' || v->data[i] == 0x7f;
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_variable_actor(ngx_http_request_t        *r,
                              ngx_http_variable_value_t *v, uintptr_t data)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_variable_source(r, v);

    if (ctx == NULL) {
        return NGX_OK;
    }

    if (ngx_http_rivet_evaluate_actor(ctx) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_http_rivet_variable_set(v, ctx->address.id);
}


static ngx_int_t
ngx_http_rivet_variable_operation(ngx_http_request_t        *r,
                                  ngx_http_variable_value_t *v, uintptr_t data)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_variable_source(r, v);

    if (ctx == NULL) {
        return NGX_OK;
    }

    return ngx_http_rivet_variable_set(
        v, ngx_http_rivet_operations[ctx->address.operation]);
}


static ngx_int_t
ngx_http_rivet_variable_pool(ngx_http_request_t        *r,
                             ngx_http_variable_value_t *v, uintptr_t data)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_variable_source(r, v);

    /* it is a valid name once the address has an ID */

    if (ctx == NULL || ctx->address.id.len == 0
        || !ngx_http_rivet_address_creates(&ctx->address))
    {
        return NGX_OK;
    }

    return ngx_http_rivet_variable_set(v, ctx->address.spec.pool);
}


static ngx_int_t
ngx_http_rivet_variable_ray(ngx_http_request_t *r, ngx_http_variable_value_t *v,
                            uintptr_t data)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_variable_source(r, v);

    if (ctx == NULL) {
        return NGX_OK;
    }

    return ngx_http_rivet_variable_set(
        v, (ngx_str_t){ NGX_HTTP_RIVET_RAY_LEN, ctx->ray });
}


static ngx_int_t
ngx_http_rivet_variable_generation(ngx_http_request_t        *r,
                                   ngx_http_variable_value_t *v, uintptr_t data)
{
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_variable_source(r, v);

    if (ctx == NULL || ctx->worker.len == 0) {
        return NGX_OK;
    }

    return ngx_http_rivet_variable_print(
        v, ngx_rivet_text_format(r->pool, "%uL", ctx->generation));
}


static ngx_int_t
ngx_http_rivet_variable_lookup_time(ngx_http_request_t        *r,
                                    ngx_http_variable_value_t *v,
                                    uintptr_t                  data)
{
    ngx_msec_t            ms;
    ngx_http_rivet_ctx_t *ctx = ngx_http_rivet_variable_source(r, v);

    if (ctx == NULL || ctx->status.len == 0) {
        return NGX_OK;
    }

    ms = ctx->lookup_time;

    return ngx_http_rivet_variable_print(
        v, ngx_rivet_text_format(r->pool, "%M.%03M", ms / 1000, ms % 1000));
}


static ngx_int_t
ngx_http_rivet_variable_connection(ngx_http_request_t        *r,
                                   ngx_http_variable_value_t *v, uintptr_t data)
{
    static ngx_http_variable_value_t upgrade = ngx_http_variable("upgrade");

    /* through an "h2c" tunnel, a client could send the worker any header */

    *v = ngx_http_rivet_asks_for_websocket(r) ? upgrade
                                              : ngx_http_variable_null_value;

    return NGX_OK;
}


/* The ":PORT" of an authority, or nothing. */
static ngx_str_t
ngx_http_rivet_authority_port(ngx_str_t authority)
{
    u_char *start = authority.data, *end = start + authority.len, *p;

    for (p = end; p > start && p[-1] >= '0' && p[-1] <= '9'; p--) {
        /* void */
    }

    return p > start && p < end && p[-1] == ':'
               ? (ngx_str_t){ end - p + 1, p - 1 }
               : (ngx_str_t) ngx_string("");
}


/* "$http_host" is empty in HTTP/3, and wrong beside an absolute URI. */
static ngx_int_t
ngx_http_rivet_variable_host(ngx_http_request_t        *r,
                             ngx_http_variable_value_t *v, uintptr_t data)
{
    ngx_str_t                 host = r->headers_in.server, port, both;
    ngx_http_core_srv_conf_t *cscf;

    if (host.len == 0) {
        cscf = ngx_http_get_module_srv_conf(r, ngx_http_core_module);
        return ngx_http_rivet_variable_set(v, cscf->server_name);
    }

    port = ngx_http_rivet_authority_port(ngx_http_rivet_authority(r));

    both.len = host.len + port.len;
    both.data = ngx_pnalloc(r->pool, both.len);

    if (both.data) {
        ngx_memcpy(ngx_cpymem(both.data, host.data, host.len), port.data,
                   port.len);
    }

    return ngx_http_rivet_variable_print(v, both);
}


static ngx_http_variable_t ngx_http_rivet_variables[] = {

    { ngx_string("rivet_host"), NULL, ngx_http_rivet_variable_host, 0, 0, 0 },

    { ngx_string("rivet_connection"), NULL, ngx_http_rivet_variable_connection,
      0, 0, 0 },

    { ngx_string("rivet_actor"), NULL, ngx_http_rivet_variable_actor, 0, 0, 0 },

    { ngx_string("rivet_namespace"), NULL, ngx_http_rivet_variable_escaped,
      ngx_http_rivet_field(address.spec.space), 0, 0 },

    { ngx_string("rivet_name"), NULL, ngx_http_rivet_variable_escaped,
      ngx_http_rivet_field(address.spec.name), 0, 0 },

    { ngx_string("rivet_key"), NULL, ngx_http_rivet_variable_escaped,
      ngx_http_rivet_field(address.spec.key), 0, 0 },

    { ngx_string("rivet_pool"), NULL, ngx_http_rivet_variable_pool, 0, 0, 0 },

    { ngx_string("rivet_operation"), NULL, ngx_http_rivet_variable_operation, 0,
      0, 0 },

    { ngx_string("rivet_token"), NULL, ngx_http_rivet_variable_token,
      ngx_http_rivet_field(token), 0, 0 },

    { ngx_string("rivet_ray_id"), NULL, ngx_http_rivet_variable_ray, 0, 0, 0 },

    { ngx_string("rivet_worker"), NULL, ngx_http_rivet_variable_string,
      ngx_http_rivet_field(worker), 0, 0 },

    { ngx_string("rivet_generation"), NULL, ngx_http_rivet_variable_generation,
      0, 0, 0 },

    { ngx_string("rivet_route_status"), NULL, ngx_http_rivet_variable_string,
      ngx_http_rivet_field(status), 0, 0 },

    { ngx_string("rivet_lookup_time"), NULL,
      ngx_http_rivet_variable_lookup_time, 0, 0, 0 },

    ngx_http_null_variable
};


ngx_int_t
ngx_http_rivet_variables_add(ngx_conf_t *cf)
{
    ngx_http_variable_t *v, *added;

    for (v = ngx_http_rivet_variables; v->name.len; v++) {
        added = ngx_http_add_variable(cf, &v->name, NGX_HTTP_VAR_NOCACHEABLE);
        if (added == NULL) {
            return NGX_ERROR;
        }

        added->get_handler = v->get_handler;
        added->data = v->data;
    }

    return NGX_OK;
}
