/* The main module: its configuration, and each process's start and end. */

#include "core/wakeup.h"
#include "directory/traffic/traffic.h"
#include "http/client/client.h"
#include "http/handler.h"
#include "http/hooks/logs.h"
#include "http/hooks/upstream.h"
#include "http/mask.h"
#include "http/proxy/proxy.h"
#include "http/reply.h"


static void *
ngx_http_rivet_create_main_conf(ngx_conf_t *cf)
{
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf = ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_main_conf_t));

    if (rmcf == NULL
        || ngx_array_init(&rmcf->upstreams, cf->pool, 1, sizeof(void *))
               != NGX_OK
        || ngx_array_init(&rmcf->route_tokens, cf->pool, 1, sizeof(void *))
               != NGX_OK
        || ngx_array_init(&rmcf->levels, cf->pool, 8,
                          sizeof(ngx_http_conf_ctx_t))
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

    if (ngx_rivet_bus_init(cf, rmcf->bus, rmcf->store) != NGX_OK
        || ngx_rivet_traffic_create(cf, &rmcf->traffic, rmcf->store,
                                    rmcf->directory_conf.size)
               != NGX_OK)
    {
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
    rlcf->create = NGX_CONF_UNSET;
    rlcf->destroy = NGX_CONF_UNSET;

    return rlcf;
}


/* Puts the module's content handler in the place of "proxy_pass". */
static ngx_int_t
ngx_http_rivet_wrap_proxy(ngx_conf_t *cf, ngx_http_rivet_loc_conf_t *prev,
                          ngx_http_rivet_loc_conf_t *conf, ngx_str_t *location)
{
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf = ngx_http_rivet_require_store(cf, "rivet_route");
    if (rmcf == NULL) {
        return NGX_ERROR;
    }

    conf->proxy = ngx_http_rivet_wrap_handler(
        cf, ngx_http_rivet_content_handler, prev->proxy);

    if (conf->proxy == NULL || rmcf->upstreams.nelts == 0) {
        ngx_log_error(
            NGX_LOG_EMERG, cf->log, 0,
            "\"rivet_route\" in location \"%V\" needs a \"proxy_pass\" "
            "to an upstream with \"rivet_workers\"",
            location);
        return NGX_ERROR;
    }

    return NGX_OK;
}


static char *
ngx_http_rivet_merge_loc_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_conf_ctx_t       *level;
    ngx_http_core_loc_conf_t  *clcf;
    ngx_http_rivet_loc_conf_t *prev = parent, *conf = child;

    level = ngx_array_push(
        &ngx_http_rivet_main_conf((ngx_http_conf_ctx_t *) cf->ctx)->levels);
    if (level == NULL) {
        return NGX_CONF_ERROR;
    }

    *level = *(ngx_http_conf_ctx_t *) cf->ctx;

    ngx_conf_merge_msec_value(conf->timeout, prev->timeout, 15000);

    /* like "proxy_pass", it holds in "if" and "limit_except" but no deeper */
    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    if (conf->route == NGX_CONF_UNSET) {
        conf->route = clcf->noname && prev->route == 1;
        conf->actor = conf->route ? prev->actor : NULL;
    }

    if (conf->route
        && ngx_http_rivet_wrap_proxy(cf, prev, conf, &clcf->name) != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    return ngx_http_rivet_client_merge(cf, prev, conf);
}


static ngx_int_t
ngx_http_rivet_init(ngx_conf_t *cf)
{
    ngx_uint_t                  i;
    ngx_http_conf_ctx_t        *levels;
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_module);
    levels = rmcf->levels.elts;

    for (i = 0; i < rmcf->levels.nelts; i++) {
        if (ngx_http_rivet_find_fallback(cf, &levels[i]) != NGX_OK) {
            return NGX_ERROR;
        }

        rmcf->has_tokens |= ngx_http_rivet_takes_tokens(levels[i].loc_conf);
    }

    if (ngx_http_rivet_balancer_check(cf) != NGX_OK) {
        return NGX_ERROR;
    }

    if (ngx_http_rivet_routes_actors(rmcf) || rmcf->has_api) {
        ngx_http_rivet_add_limit_filters();
    }

    if (ngx_http_rivet_routes_actors(rmcf)) {
        ngx_http_rivet_add_response_filter();

        if (ngx_http_rivet_add_first_handler(cf, NGX_HTTP_PREACCESS_PHASE,
                                             ngx_http_rivet_preaccess_handler)
            != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    if (!rmcf->has_tokens) {
        return NGX_OK;
    }

    return ngx_http_rivet_around_access_logs(cf, ngx_http_rivet_mask_request,
                                             ngx_http_rivet_mask_restore);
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


ngx_http_rivet_main_conf_t *
ngx_http_rivet_gateway(ngx_cycle_t *cycle)
{
    ngx_http_rivet_main_conf_t *rmcf;

    /* the cache manager and loader are started like the others */

    if (ngx_process != NGX_PROCESS_WORKER && ngx_process != NGX_PROCESS_SINGLE)
    {
        return NULL;
    }

    rmcf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_rivet_module);

    return rmcf && rmcf->store ? rmcf : NULL;
}


static ngx_int_t
ngx_http_rivet_init_module(ngx_cycle_t *cycle)
{
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf = ngx_http_cycle_get_module_main_conf(cycle, ngx_http_rivet_module);
    if (rmcf == NULL) {
        return NGX_OK;
    }

    if (rmcf->store && ngx_rivet_wakeup_create(cycle->log) != NGX_OK) {
        return NGX_ERROR;
    }

    if (!rmcf->has_tokens) {
        return NGX_OK;
    }

    return ngx_http_rivet_edit_error_logs(cycle, &rmcf->levels,
                                          ngx_http_rivet_routes_actors(rmcf)
                                              ? ngx_http_rivet_mask_line
                                              : ngx_http_rivet_mask_bearer);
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

    ngx_rivet_traffic_start(&rmcf->traffic, cycle->log);
    ngx_http_rivet_watch_start();

    return ngx_http_rivet_parse_init_process(cycle);
}


static void
ngx_http_rivet_exit_process(ngx_cycle_t *cycle)
{
    ngx_http_rivet_main_conf_t *rmcf = ngx_http_rivet_gateway(cycle);

    if (rmcf) {
        ngx_rivet_traffic_report();
        ngx_rivet_bus_stop(rmcf->bus);
        ngx_rivet_store_stop(rmcf->store);
        ngx_rivet_wakeup_stop();
    }
}


static ngx_http_module_t ngx_http_rivet_module_ctx = {
    .preconfiguration = ngx_http_rivet_variables_add,
    .postconfiguration = ngx_http_rivet_init,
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
