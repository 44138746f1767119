/* The path's share in an address. */

#include "http/client/address.h"

#include <ngx_http.h>

#include "core/percent.h"


static const ngx_str_t ngx_http_rivet_gateway_path = ngx_string("/gateway/");


void
ngx_http_rivet_address_fail(ngx_http_rivet_address_t *address,
                            const char *error, const char *message)
{
    if (address->fault.error == NULL) {
        address->fault.error = error;
        address->fault.message = message;
    }
}


void
ngx_http_rivet_address_set_id(ngx_http_rivet_address_t *address,
                              const ngx_str_t          *id)
{
    if (!ngx_rivet_name_is_valid(id)) {
        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    "An actor ID is " NGX_RIVET_NAME_RULE ".");
    }

    if (address->fault.error == NULL) {
        address->id = *id;
    }
}


/* Takes "prefix" off a decoded path, if that ends there or has a "stop". */
static ngx_flag_t
ngx_http_rivet_address_under(ngx_str_t *path, const ngx_str_t *prefix,
                             u_char stop)
{
    ngx_str_t head = { prefix->len, path->data };

    if (path->len < head.len || !ngx_rivet_text_equal(&head, prefix)
        || (path->len > head.len && path->data[head.len] != stop))
    {
        return 0;
    }

    path->data += head.len;
    path->len -= head.len;

    return 1;
}


/*
 * nginx chose the location, and with it the access rules, by the normalised
 * path. Dot segments or doubled slashes can make the raw one name another
 * actor, or none.
 */
static void
ngx_http_rivet_address_ambiguous(ngx_http_rivet_address_t *address)
{
    ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                "The path names another actor once it is "
                                "normalised.");
}


/* "path" and "seen" are what follows "/gateway/" in each. */
static ngx_int_t
ngx_http_rivet_address_gateway(ngx_http_rivet_address_t *address,
                               ngx_str_t path, ngx_str_t seen, ngx_str_t query)
{
    ngx_str_t rest = path, token, segment;

    token = ngx_rivet_text_cut(&rest, '/');

    path.data += token.len;
    path.len -= token.len;

    segment = ngx_rivet_text_cut(&token, '@');

    if (ngx_rivet_percent_decode(address->pool, &segment, 0) != NGX_OK
        || ngx_rivet_percent_decode(address->pool, &token, 0) != NGX_OK)
    {
        return NGX_ERROR;
    }

    address->token = token;
    address->token_in_path = token.len != 0;

    if (segment.len == 0
        || !ngx_http_rivet_address_under(&seen, &segment,
                                         token.data ? '@' : '/'))
    {
        ngx_http_rivet_address_ambiguous(address);
    }

    return ngx_http_rivet_address_query(address, &segment, 1, path, query);
}


/* Is "path" that of a REST call? It is left as the ID, if it has one. */
static ngx_flag_t
ngx_http_rivet_address_call(ngx_str_t *path, ngx_uint_t method,
                            ngx_http_rivet_operation_e *operation)
{
    ngx_flag_t reads = method & (NGX_HTTP_GET | NGX_HTTP_HEAD);

    if (ngx_rivet_text_is(path, "/metadata")) {
        *operation =
            reads ? NGX_HTTP_RIVET_OP_METADATA : NGX_HTTP_RIVET_OP_NONE;
        return 1;
    }

    if (ngx_rivet_text_is(path, "/actors")) {
        *operation = reads                     ? NGX_HTTP_RIVET_OP_LIST
                     : method == NGX_HTTP_PUT  ? NGX_HTTP_RIVET_OP_GET_OR_CREATE
                     : method == NGX_HTTP_POST ? NGX_HTTP_RIVET_OP_CREATE
                                               : NGX_HTTP_RIVET_OP_NONE;
        return 1;
    }

    if (ngx_rivet_text_after(path, "/actors/", path)
        && ngx_strlchr(path->data, path->data + path->len, '/') == NULL)
    {
        *operation = method == NGX_HTTP_DELETE ? NGX_HTTP_RIVET_OP_DESTROY
                                               : NGX_HTTP_RIVET_OP_NONE;
        return 1;
    }

    return 0;
}


/* "path" is the whole of the raw one. */
static ngx_int_t
ngx_http_rivet_address_rest(ngx_http_rivet_address_t *address,
                            ngx_uint_t method, ngx_str_t prefix, ngx_str_t path,
                            ngx_str_t query)
{
    ngx_str_t  rest = path;
    ngx_uint_t tries;

    /* a location may be named for the call itself, as "/api/actors" is */

    for (tries = 2; tries && !address->rest_path; tries--) {
        rest = path;

        address->rest_path =
            ngx_rivet_percent_take_prefix(&rest, &prefix)
            && ngx_http_rivet_address_call(&rest, method, &address->operation);

        while (prefix.len && prefix.data[--prefix.len] != '/') {
            /* void */
        }
    }

    if (address->operation == NGX_HTTP_RIVET_OP_NONE) {
        return NGX_OK;
    }

    address->addressee = NGX_HTTP_RIVET_FOR_REST;

    if (address->operation == NGX_HTTP_RIVET_OP_DESTROY) {
        if (ngx_rivet_percent_decode(address->pool, &rest, 0) != NGX_OK) {
            return NGX_ERROR;
        }

        ngx_http_rivet_address_set_id(address, &rest);
    }

    return ngx_http_rivet_address_rest_query(address, query);
}


static ngx_int_t
ngx_http_rivet_address_targeted(ngx_http_rivet_address_t *address,
                                const ngx_str_t *actor, ngx_str_t path,
                                ngx_str_t query)
{
    if (actor->len == 0) {
        ngx_http_rivet_address_fail(address, "guard.missing_header",
                                    "\"x-rivet-target: actor\" needs "
                                    "\"x-rivet-actor\".");
    }

    return ngx_http_rivet_address_query(address, actor, 0, path, query);
}


ngx_int_t
ngx_http_rivet_address_parse(ngx_http_rivet_address_t             *address,
                             const ngx_http_rivet_address_input_t *in)
{
    ngx_str_t  query = in->uri, seen = in->seen, prefix = in->prefix;
    ngx_str_t  path = ngx_rivet_text_cut(&query, '?'), inner = path, rest;
    ngx_flag_t under;

    if (!ngx_http_rivet_address_under(&seen, &prefix, '/')) {
        prefix.len = 0;
    }

    if (!ngx_rivet_text_after(&seen, "/gateway/", &seen)) {
        seen.len = 0;
    }

    /* nginx ends the URI there, and a worker or a fallback might not */

    if (memchr(in->uri.data, '#', in->uri.len)) {
        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    "The URI has a fragment.");
    }

    under = ngx_rivet_percent_take_prefix(&inner, &prefix);
    rest = inner;

    if (under
        && (ngx_rivet_text_after(&rest, "/gateway/", &rest)
            || ngx_rivet_percent_take_prefix(&rest,
                                             &ngx_http_rivet_gateway_path))
        && rest.len)
    {
        return ngx_http_rivet_address_gateway(address, rest, seen, query);
    }

    if (seen.len) {
        ngx_http_rivet_address_ambiguous(address);
        return ngx_http_rivet_address_query(address, &seen, 0, path, query);
    }

    if (in->targeted) {
        return ngx_http_rivet_address_targeted(
            address, &in->actor,
            inner.len == 0 || inner.data[0] == '/' ? inner : path, query);
    }

    return ngx_http_rivet_address_rest(address, in->method, prefix, path,
                                       query);
}


/* Takes the client's own spelling of the end of "path" off it, or nothing. */
static ngx_int_t
ngx_http_rivet_address_tail(ngx_pool_t *pool, ngx_str_t original,
                            ngx_str_t *path, ngx_str_t *tail)
{
    u_char   *p;
    ngx_str_t raw = ngx_rivet_text_cut(&original, '?'), decoded;

    p = raw.len ? memmem(raw.data, raw.len, ngx_http_rivet_gateway_path.data,
                         ngx_http_rivet_gateway_path.len)
                : NULL;

    if (p == NULL) {
        return NGX_OK;
    }

    raw.len -= p - raw.data;
    raw.data = p;
    decoded = raw;

    if (ngx_rivet_percent_decode(pool, &decoded, 0) != NGX_OK) {
        return NGX_ERROR;
    }

    if (decoded.len <= path->len
        && ngx_memcmp(path->data + path->len - decoded.len, decoded.data,
                      decoded.len)
               == 0)
    {
        path->len -= decoded.len;
        *tail = raw;
    }

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_address_spell(ngx_pool_t *pool, const ngx_str_t *original,
                             const ngx_str_t *path, const ngx_str_t *args,
                             ngx_str_t *uri)
{
    u_char   *p;
    size_t    i;
    ngx_str_t head = *path, tail = ngx_string("");

    if (ngx_http_rivet_address_tail(pool, *original, &head, &tail) != NGX_OK) {
        return NGX_ERROR;
    }

    uri->data = ngx_pnalloc(pool, 3 * (head.len + args->len) + tail.len + 1);
    if (uri->data == NULL) {
        return NGX_ERROR;
    }

    p = (u_char *) ngx_escape_uri(uri->data, head.data, head.len,
                                  NGX_ESCAPE_URI);
    p = ngx_cpymem(p, tail.data, tail.len);

    if (args->len) {
        *p++ = '?';
    }

    /* "set $args" can put anything there, and this goes in a request line */

    for (i = 0; i < args->len; i++) {
        p = args->data[i] > ' ' ? ngx_cpymem(p, &args->data[i], 1)
                                : ngx_sprintf(p, "%%%02Xd", args->data[i]);
    }

    uri->len = p - uri->data;

    return NGX_OK;
}
