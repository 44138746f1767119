/* The directives of the main module. */

#include "core/conf.h"
#include "http/client/cors.h"
#include "http/proxy/proxy.h"

#define NGX_HTTP_RIVET_ANY_CONF                                                \
    (NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF)

#define NGX_HTTP_RIVET_ZONE_MIN (16 * 1024)

/* The most that a route's 32-bit time can tell. */
#define NGX_HTTP_RIVET_REVALIDATE_MAX (7 * 24 * 60 * 60 * 1000)


static char *
ngx_http_rivet_store(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_rivet_main_conf_t *rmcf = conf;

    if (rmcf->store) {
        return "is duplicate";
    }

    rmcf->store = ngx_rivet_store_create(cf);

    return rmcf->store ? NGX_CONF_OK : NGX_CONF_ERROR;
}


static char *
ngx_http_rivet_node(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    return ngx_rivet_bus_set_node(cf,
                                  ((ngx_http_rivet_main_conf_t *) conf)->bus);
}


static char *
ngx_http_rivet_broadcast(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    return ngx_rivet_bus_set_timing(cf,
                                    ((ngx_http_rivet_main_conf_t *) conf)->bus);
}


static char *
ngx_http_rivet_zone(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ssize_t                     size;
    ngx_str_t                  *args = cf->args->elts;
    ngx_http_rivet_main_conf_t *rmcf = conf;

    if (rmcf->directory_conf.size) {
        return "is duplicate";
    }

    size = ngx_parse_size(&args[1]);

    if (size < NGX_HTTP_RIVET_ZONE_MIN) {
        return "expects a size of at least 16k";
    }

    rmcf->directory_conf.size = (size_t) size;

    return NGX_CONF_OK;
}


static char *
ngx_http_rivet_lookups(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    static const ngx_rivet_param_t params[] = {
        { "revalidate=", ngx_rivet_conf_time,
          offsetof(ngx_rivet_directory_conf_t, revalidate),
          "a time, such as 5m" },
        { "unknown=", ngx_rivet_conf_number,
          offsetof(ngx_rivet_directory_conf_t, unknown), "a number" },
        { NULL, NULL, 0, NULL }
    };

    ngx_rivet_directory_conf_t *dcf;

    dcf = &((ngx_http_rivet_main_conf_t *) conf)->directory_conf;

    if (ngx_rivet_conf_params(cf, 1, params, dcf) != NGX_CONF_OK) {
        return NGX_CONF_ERROR;
    }

    if (dcf->revalidate > NGX_HTTP_RIVET_REVALIDATE_MAX) {
        return "expects \"revalidate\" to be at most 7d";
    }

    return dcf->unknown ? NGX_CONF_OK : "expects \"unknown\" to be at least 1";
}


static char *
ngx_http_rivet_route(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t                       *args = cf->args->elts, value;
    ngx_http_rivet_loc_conf_t       *rlcf = conf;
    ngx_http_compile_complex_value_t ccv = { .cf = cf, .value = &value };

    if (rlcf->route != NGX_CONF_UNSET) {
        return "is duplicate";
    }

    rlcf->route = !ngx_rivet_text_is(&args[1], "off");

    if (!rlcf->route || ngx_rivet_text_is(&args[1], "on")) {
        return NGX_CONF_OK;
    }

    if (!ngx_rivet_text_after(&args[1], "actor=", &value) || value.len == 0) {
        return "expects \"on\", \"off\" or \"actor=VALUE\"";
    }

    rlcf->actor = ngx_palloc(cf->pool, sizeof(ngx_http_complex_value_t));
    ccv.complex_value = rlcf->actor;

    if (rlcf->actor == NULL || ngx_http_compile_complex_value(&ccv) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


ngx_command_t ngx_http_rivet_commands[] = {

    { ngx_string("rivet_store"), NGX_HTTP_MAIN_CONF | NGX_CONF_1MORE,
      ngx_http_rivet_store, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_node"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE12,
      ngx_http_rivet_node, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_broadcast"), NGX_HTTP_MAIN_CONF | NGX_CONF_1MORE,
      ngx_http_rivet_broadcast, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_zone"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1,
      ngx_http_rivet_zone, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_lookups"), NGX_HTTP_MAIN_CONF | NGX_CONF_1MORE,
      ngx_http_rivet_lookups, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_workers"), NGX_HTTP_UPS_CONF | NGX_CONF_ANY,
      ngx_http_rivet_workers, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_route"), NGX_HTTP_LOC_CONF | NGX_CONF_TAKE1,
      ngx_http_rivet_route, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_timeout"), NGX_HTTP_RIVET_ANY_CONF | NGX_CONF_TAKE1,
      ngx_conf_set_msec_slot, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_loc_conf_t, timeout), NULL },

    { ngx_string("rivet_tokens"), NGX_HTTP_RIVET_ANY_CONF | NGX_CONF_TAKE1,
      ngx_http_rivet_set_tokens, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_origins"), NGX_HTTP_RIVET_ANY_CONF | NGX_CONF_1MORE,
      ngx_http_rivet_cors_origins, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_pools"), NGX_HTTP_RIVET_ANY_CONF | NGX_CONF_1MORE,
      ngx_http_rivet_set_pools, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_create"), NGX_HTTP_LOC_CONF | NGX_CONF_FLAG,
      ngx_conf_set_flag_slot, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_loc_conf_t, create), NULL },

    { ngx_string("rivet_destroy"), NGX_HTTP_LOC_CONF | NGX_CONF_FLAG,
      ngx_conf_set_flag_slot, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_loc_conf_t, destroy), NULL },

    { ngx_string("rivet_fallback"), NGX_HTTP_LOC_CONF | NGX_CONF_TAKE1,
      ngx_http_rivet_set_fallback, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_loc_conf_t, fallback), NULL },

    ngx_null_command
};
