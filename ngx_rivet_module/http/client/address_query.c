/* The query's share in an address. */

#include "http/client/address.h"
#include "core/percent.h"
#include "http/client/key.h"


enum {
    NGX_HTTP_RIVET_RVT_TOKEN = 0,
    NGX_HTTP_RIVET_RVT_SKIP_READY_WAIT,

    /* The rest go with a name only. */
    NGX_HTTP_RIVET_RVT_METHOD,
    NGX_HTTP_RIVET_RVT_NAMESPACE,
    NGX_HTTP_RIVET_RVT_KEY,
    NGX_HTTP_RIVET_RVT_POOL,
    NGX_HTTP_RIVET_RVT_RUNNER,
    NGX_HTTP_RIVET_RVT_INPUT,
    NGX_HTTP_RIVET_RVT_REGION,
    NGX_HTTP_RIVET_RVT_CRASH_POLICY,
    NGX_HTTP_RIVET_RVT_COUNT
};

enum {
    NGX_HTTP_RIVET_ARG_TOKEN = 0,
    NGX_HTTP_RIVET_ARG_NAMESPACE,
    NGX_HTTP_RIVET_ARG_ACTOR_IDS,
    NGX_HTTP_RIVET_ARG_ACTOR_ID,
    NGX_HTTP_RIVET_ARG_NAME,
    NGX_HTTP_RIVET_ARG_KEY,
    NGX_HTTP_RIVET_ARG_COUNT
};

/* Picks parameters out of a query. A value that is absent has NULL data. */
typedef struct {
    const ngx_str_t *names;
    ngx_str_t       *values;
    ngx_uint_t       count;
    ngx_flag_t       strict; /* any other "rvt-*" is a fault */
} ngx_http_rivet_params_t;


static const ngx_str_t ngx_http_rivet_rvt_names[] = {
    ngx_string("rvt-token"),  ngx_string("rvt-skip-ready-wait"),
    ngx_string("rvt-method"), ngx_string("rvt-namespace"),
    ngx_string("rvt-key"),    ngx_string("rvt-pool"),
    ngx_string("rvt-runner"), ngx_string("rvt-input"),
    ngx_string("rvt-region"), ngx_string("rvt-crash-policy")
};

static const ngx_str_t ngx_http_rivet_arg_names[] = {
    ngx_string("rvt-token"), ngx_string("namespace"), ngx_string("actor_ids"),
    ngx_string("actor_id"),  ngx_string("name"),      ngx_string("key")
};


static void
ngx_http_rivet_params_fail(ngx_http_rivet_address_t *address,
                           const char *message, const ngx_str_t *detail)
{
    if (address->fault.error == NULL) {
        address->fault.detail = *detail;
    }

    ngx_http_rivet_address_fail(address, "guard.query_invalid_params", message);
}


/* Where the value of "name" goes, or NULL. */
static ngx_inline ngx_str_t *
ngx_http_rivet_params_find(ngx_http_rivet_params_t *params,
                           const ngx_str_t         *name)
{
    ngx_uint_t i;

    for (i = 0; i < params->count; i++) {
        if (ngx_rivet_text_equal(name, &params->names[i])) {
            return &params->values[i];
        }
    }

    return NULL;
}


/* A fallback would decode the name, and might take it for one of Rivet's. */
static ngx_int_t
ngx_http_rivet_params_other(ngx_http_rivet_address_t *address,
                            ngx_http_rivet_params_t  *params,
                            const ngx_str_t          *raw)
{
    ngx_str_t name = *raw, rest;

    if (ngx_rivet_percent_decode(address->pool, &name, 0) != NGX_OK) {
        return NGX_ERROR;
    }

    if (name.len != raw->len && ngx_http_rivet_params_find(params, &name)) {
        ngx_http_rivet_params_fail(
            address, "The name \"%V\" may not be percent-encoded.", &name);
        return NGX_OK;
    }

    if (params->strict && ngx_rivet_text_after(&name, "rvt-", &rest)) {
        ngx_http_rivet_params_fail(address, "\"%V\" is unknown.", &name);
        return NGX_OK;
    }

    return NGX_DECLINED;
}


/* NGX_DECLINED for a parameter that is the application's. */
static ngx_int_t
ngx_http_rivet_params_take(ngx_http_rivet_address_t *address,
                           ngx_http_rivet_params_t *params, ngx_str_t value)
{
    ngx_str_t  name = ngx_rivet_text_cut(&value, '=');
    ngx_str_t *place = ngx_http_rivet_params_find(params, &name);

    if (place == NULL) {
        return ngx_http_rivet_params_other(address, params, &name);
    }

    if (place->data) {
        ngx_http_rivet_params_fail(address, "\"%V\" is repeated.", &name);
        return NGX_OK;
    }

    *place = value.data ? value : (ngx_str_t) ngx_string("");

    return ngx_rivet_percent_decode(address->pool, place, 1);
}


/* The path and the other parameters, byte for byte, become the target. */
static ngx_int_t
ngx_http_rivet_params_read(ngx_http_rivet_address_t *address,
                           ngx_http_rivet_params_t *params, ngx_str_t path,
                           ngx_str_t query)
{
    u_char   *p, separator = '?';
    ngx_int_t rc;
    ngx_str_t piece;

    address->target = path.len ? path : (ngx_str_t) ngx_string("/");

    if (query.data == NULL) {
        return NGX_OK;
    }

    p = ngx_pnalloc(address->pool, address->target.len + 1 + query.len);
    if (p == NULL) {
        return NGX_ERROR;
    }

    ngx_memcpy(p, address->target.data, address->target.len);
    address->target.data = p;
    p += address->target.len;

    while (query.data) {
        piece = ngx_rivet_text_cut(&query, '&');
        rc = ngx_http_rivet_params_take(address, params, piece);

        if (rc == NGX_ERROR) {
            return NGX_ERROR;
        }

        if (rc == NGX_DECLINED) {
            *p++ = separator;
            p = ngx_cpymem(p, piece.data, piece.len);
            separator = '&';
        }
    }

    address->target.len = p - address->target.data;

    if (address->token.len == 0) {
        address->token = params->values[NGX_HTTP_RIVET_RVT_TOKEN];
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_address_by_key(ngx_http_rivet_address_t *address,
                              const ngx_str_t *name, ngx_str_t *rvt)
{
    ngx_str_t        *method = &rvt[NGX_HTTP_RIVET_RVT_METHOD];
    ngx_rivet_spec_t *spec = &address->spec;

    if (ngx_rivet_text_is(method, "get")) {
        address->operation = NGX_HTTP_RIVET_OP_GET;

    } else if (ngx_rivet_text_is(method, "getOrCreate")) {
        address->operation = NGX_HTTP_RIVET_OP_GET_OR_CREATE;

    } else {
        ngx_http_rivet_params_fail(
            address, "\"rvt-method\" is \"get\" or \"getOrCreate\".", method);
    }

    spec->name = *name;
    spec->space = rvt[NGX_HTTP_RIVET_RVT_NAMESPACE];
    spec->pool = rvt[NGX_HTTP_RIVET_RVT_POOL].data
                     ? rvt[NGX_HTTP_RIVET_RVT_POOL]
                     : rvt[NGX_HTTP_RIVET_RVT_RUNNER];

    if (ngx_http_rivet_key_from_commas(address->pool,
                                       &rvt[NGX_HTTP_RIVET_RVT_KEY], &spec->key)
            != NGX_OK
        || ngx_http_rivet_address_input(address, rvt[NGX_HTTP_RIVET_RVT_INPUT],
                                        1)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_http_rivet_address_identify(address);
}


ngx_int_t
ngx_http_rivet_address_query(ngx_http_rivet_address_t *address,
                             const ngx_str_t *segment, ngx_flag_t may_be_name,
                             ngx_str_t path, ngx_str_t query)
{
    ngx_str_t               rvt[NGX_HTTP_RIVET_RVT_COUNT] = { 0 };
    ngx_uint_t              i;
    ngx_http_rivet_params_t params = { ngx_http_rivet_rvt_names, rvt,
                                       NGX_HTTP_RIVET_RVT_COUNT, 1 };

    address->addressee = NGX_HTTP_RIVET_FOR_ACTOR;

    if (ngx_http_rivet_params_read(address, &params, path, query) != NGX_OK) {
        return NGX_ERROR;
    }

    if (may_be_name && rvt[NGX_HTTP_RIVET_RVT_METHOD].data) {
        return ngx_http_rivet_address_by_key(address, segment, rvt);
    }

    for (i = NGX_HTTP_RIVET_RVT_METHOD; query.len && i < params.count; i++) {
        if (rvt[i].data) {
            ngx_http_rivet_params_fail(address,
                                       "\"%V\" goes with /gateway/NAME and "
                                       "\"rvt-method\", not with an actor ID.",
                                       &params.names[i]);
        }
    }

    address->operation = NGX_HTTP_RIVET_OP_GET_FOR_ID;

    ngx_http_rivet_address_set_id(address, segment);

    return NGX_OK;
}


ngx_int_t
ngx_http_rivet_address_plain(ngx_http_rivet_address_t *address,
                             const ngx_str_t          *uri)
{
    ngx_str_t               token = ngx_null_string, query = *uri, path;
    ngx_http_rivet_params_t params = { ngx_http_rivet_rvt_names, &token, 1, 0 };

    address->addressee = NGX_HTTP_RIVET_FOR_ACTOR;
    address->operation = NGX_HTTP_RIVET_OP_GET_FOR_ID;

    path = ngx_rivet_text_cut(&query, '?');

    return ngx_http_rivet_params_read(address, &params, path, query);
}


/* A listing that can hold one actor at most is a lookup. */
static ngx_int_t
ngx_http_rivet_address_listing(ngx_http_rivet_address_t *address,
                               ngx_str_t                *args)
{
    ngx_str_t *ids = &args[NGX_HTTP_RIVET_ARG_ACTOR_IDS];

    if (args[NGX_HTTP_RIVET_ARG_ACTOR_ID].data) {
        return NGX_OK;
    }

    if (ids->data) {
        if (ngx_strlchr(ids->data, ids->data + ids->len, ',') == NULL) {
            address->operation = NGX_HTTP_RIVET_OP_GET_FOR_ID;
            ngx_http_rivet_address_set_id(address, ids);
        }

        return NGX_OK;
    }

    if (args[NGX_HTTP_RIVET_ARG_NAME].data == NULL
        || args[NGX_HTTP_RIVET_ARG_KEY].data == NULL)
    {
        return NGX_OK;
    }

    address->operation = NGX_HTTP_RIVET_OP_GET;
    address->spec.name = args[NGX_HTTP_RIVET_ARG_NAME];

    if (ngx_http_rivet_address_slash_key(address, &args[NGX_HTTP_RIVET_ARG_KEY])
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_http_rivet_address_identify(address);
}


ngx_int_t
ngx_http_rivet_address_rest_query(ngx_http_rivet_address_t *address,
                                  ngx_str_t                 query)
{
    ngx_str_t               args[NGX_HTTP_RIVET_ARG_COUNT] = { 0 };
    ngx_str_t               path = ngx_null_string;
    ngx_http_rivet_params_t params = { ngx_http_rivet_arg_names, args,
                                       NGX_HTTP_RIVET_ARG_COUNT, 0 };

    if (ngx_http_rivet_params_read(address, &params, path, query) != NGX_OK) {
        return NGX_ERROR;
    }

    address->spec.space = args[NGX_HTTP_RIVET_ARG_NAMESPACE];

    if (address->operation == NGX_HTTP_RIVET_OP_LIST) {
        return ngx_http_rivet_address_listing(address, args);
    }

    return NGX_OK;
}
