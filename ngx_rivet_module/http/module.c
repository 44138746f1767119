/* The main module: its directives, and each process's start and end. */

#include "core/wakeup.h"
#include "core/conf.h"
#include "http/hooks/intercept.h"
#include "http/reply.h"
#include "http/proxy/proxy.h"
#include "http/proxy/attempt.h"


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


static ngx_command_t ngx_http_rivet_commands[] = {

    { ngx_string("rivet_store"), NGX_HTTP_MAIN_CONF | NGX_CONF_1MORE,
      ngx_http_rivet_store, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_node"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1,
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

    { ngx_string("rivet_timeout"),
      NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF
          | NGX_CONF_TAKE1,
      ngx_conf_set_msec_slot, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_loc_conf_t, timeout), NULL },

    ngx_null_command
};


static void *
ngx_http_rivet_create_main_conf(ngx_conf_t *cf)
{
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf = ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_main_conf_t));

    if (rmcf == NULL
        || ngx_array_init(&rmcf->upstreams, cf->pool, 1, sizeof(void *))
               != NGX_OK)
    {
        return NULL;
    }

    rmcf->directory_conf.revalidate = (ngx_msec_t) 5 * 60 * 1000;
    rmcf->directory_conf.unknown = 1000;
    rmcf->bus = ngx_rivet_bus_create(cf);

    return rmcf->bus ? rmcf : NULL;
}


static char *
ngx_http_rivet_init_main_conf(ngx_conf_t *cf, void *conf)
{
    ngx_http_rivet_main_conf_t *rmcf = conf;

    if (rmcf->store == NULL) {
        return NGX_CONF_OK;
    }

    if (rmcf->directory_conf.size == 0) {
        rmcf->directory_conf.size = (size_t) 32 * 1024 * 1024;
    }

    if (ngx_rivet_bus_init(cf, rmcf->bus, rmcf->store) != NGX_OK) {
        return NGX_CONF_ERROR;
    }

    rmcf->directory = ngx_rivet_directory_create(cf, &rmcf->directory_conf,
                                                 rmcf->store, rmcf->bus);

    return rmcf->directory ? NGX_CONF_OK : NGX_CONF_ERROR;
}


static void *
ngx_http_rivet_create_loc_conf(ngx_conf_t *cf)
{
    ngx_http_rivet_loc_conf_t *rlcf;

    rlcf = ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_loc_conf_t));
    if (rlcf == NULL) {
        return NULL;
    }

    rlcf->route = NGX_CONF_UNSET;
    rlcf->timeout = NGX_CONF_UNSET_MSEC;

    return rlcf;
}


static char *
ngx_http_rivet_merge_loc_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_core_loc_conf_t   *clcf;
    ngx_http_rivet_loc_conf_t  *prev = parent, *conf = child;
    ngx_http_rivet_main_conf_t *rmcf;

    ngx_conf_merge_msec_value(conf->timeout, prev->timeout, 15000);

    /* like "proxy_pass", it holds in "if" and "limit_except" but no deeper */

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    if (conf->route == NGX_CONF_UNSET) {
        conf->route = clcf->noname && prev->route == 1;
        conf->actor = conf->route ? prev->actor : NULL;
    }

    if (!conf->route) {
        return NGX_CONF_OK;
    }

    rmcf = ngx_http_rivet_require_store(cf, "rivet_route");
    if (rmcf == NULL) {
        return NGX_CONF_ERROR;
    }

    conf->proxy = ngx_http_rivet_wrap_handler(cf, ngx_http_rivet_route_handler,
                                              prev->proxy);

    if (conf->proxy == NULL || rmcf->upstreams.nelts == 0) {
        ngx_log_error(
            NGX_LOG_EMERG, cf->log, 0,
            "\"rivet_route\" in location \"%V\" needs a \"proxy_pass\" "
            "to an upstream with \"rivet_workers\"",
            &clcf->name);
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


ngx_http_rivet_main_conf_t *
ngx_http_rivet_require_store(ngx_conf_t *cf, const char *directive)
{
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_module);

    if (rmcf->store == NULL) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "\"%s\" needs \"rivet_store\" in the \"http\" block",
                      directive);
        return NULL;
    }

    return rmcf;
}


static ngx_int_t
ngx_http_rivet_connection_variable(ngx_http_request_t        *r,
                                   ngx_http_variable_value_t *v, uintptr_t data)
{
    static ngx_http_variable_value_t upgrade = ngx_http_variable("upgrade");

    /* through an "h2c" tunnel, a client could send the worker any header */

    *v = ngx_http_rivet_asks_for_websocket(r) ? upgrade
                                              : ngx_http_variable_null_value;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_add_variables(ngx_conf_t *cf)
{
    static ngx_str_t name = ngx_string("rivet_connection");

    ngx_http_variable_t *var = ngx_http_add_variable(cf, &name, 0);

    if (var == NULL) {
        return NGX_ERROR;
    }

    var->get_handler = ngx_http_rivet_connection_variable;

    return NGX_OK;
}


static ngx_http_rivet_main_conf_t *
ngx_http_rivet_configured(ngx_cycle_t *cycle)
{
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_rivet_module);

    return rmcf && rmcf->store ? rmcf : NULL;
}


ngx_http_rivet_main_conf_t *
ngx_http_rivet_gateway(ngx_cycle_t *cycle)
{
    /* the cache manager and loader are started like the others */

    if (ngx_process != NGX_PROCESS_WORKER && ngx_process != NGX_PROCESS_SINGLE)
    {
        return NULL;
    }

    return ngx_http_rivet_configured(cycle);
}


static ngx_int_t
ngx_http_rivet_init_module(ngx_cycle_t *cycle)
{
    return ngx_http_rivet_configured(cycle) ? ngx_rivet_wakeup_create(cycle->log)
                                            : NGX_OK;
}


static ngx_int_t
ngx_http_rivet_init_process(ngx_cycle_t *cycle)
{
    ngx_http_rivet_main_conf_t *rmcf = ngx_http_rivet_gateway(cycle);

    if (rmcf == NULL) {
        return NGX_OK;
    }

    if (ngx_rivet_wakeup_start(cycle->log) != NGX_OK
        || ngx_rivet_store_start(rmcf->store, cycle) != NGX_OK
        || ngx_rivet_bus_start(rmcf->bus, cycle) != NGX_OK
        || ngx_rivet_directory_start(rmcf->directory, cycle) != NGX_OK)
    {
        return NGX_ERROR;
    }

    ngx_http_rivet_watch_start(rmcf->directory);

    return NGX_OK;
}


static void
ngx_http_rivet_exit_process(ngx_cycle_t *cycle)
{
    ngx_http_rivet_main_conf_t *rmcf = ngx_http_rivet_gateway(cycle);

    if (rmcf) {
        ngx_rivet_bus_stop(rmcf->bus);
        ngx_rivet_store_stop(rmcf->store);
        ngx_rivet_wakeup_stop();
    }
}


static ngx_http_module_t ngx_http_rivet_module_ctx = {
    .preconfiguration = ngx_http_rivet_add_variables,
    .postconfiguration = ngx_http_rivet_balancer_check,
    .create_main_conf = ngx_http_rivet_create_main_conf,
    .init_main_conf = ngx_http_rivet_init_main_conf,
    .create_loc_conf = ngx_http_rivet_create_loc_conf,
    .merge_loc_conf = ngx_http_rivet_merge_loc_conf,
};


ngx_module_t ngx_http_rivet_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_http_rivet_module_ctx,
    .commands = ngx_http_rivet_commands,
    .type = NGX_HTTP_MODULE,
    .init_module = ngx_http_rivet_init_module,
    .init_process = ngx_http_rivet_init_process,
    .exit_process = ngx_http_rivet_exit_process,
};
