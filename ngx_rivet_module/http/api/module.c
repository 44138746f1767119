/* The directives "rivet_api" and "rivet_config". */

#include "http/api/api.h"
#include "http/api/records/renewals.h"
#include "core/conf.h"
#include "http/hooks/phases.h"


static ngx_int_t
ngx_http_rivet_api_size(ngx_conf_t *cf, ngx_str_t *value, void *field)
{
    ssize_t size = value->len ? ngx_parse_size(value) : NGX_ERROR;

    if (size < NGX_RIVET_EVENT_MAX) {
        return NGX_DECLINED;
    }

    *(size_t *) field = size;

    return NGX_OK;
}


static const ngx_rivet_param_t ngx_http_rivet_api_params[] = {
    { "backlog=", ngx_http_rivet_api_size,
      offsetof(ngx_http_rivet_feed_conf_t, backlog), "a size of 64k or more" },

    { "heartbeat=", ngx_rivet_conf_time,
      offsetof(ngx_http_rivet_feed_conf_t, heartbeat), "a time such as 15s" },

    { NULL, NULL, 0, NULL }
};


static char *
ngx_http_rivet_api(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_core_loc_conf_t      *clcf;
    ngx_http_rivet_api_loc_conf_t *alcf = conf;

    if (alcf->prefix.data) {
        return "is duplicate";
    }

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    if (clcf->exact_match || clcf->named
#if (NGX_PCRE)
        || clcf->regex
#endif
    )
    {
        return "needs a prefix location, such as \"location /_rivet/\"";
    }

    alcf->prefix = clcf->name;

    if (alcf->prefix.len && alcf->prefix.data[alcf->prefix.len - 1] == '/') {
        alcf->prefix.len--;
    }

    alcf->feed = ngx_palloc(cf->pool, sizeof(ngx_http_rivet_feed_conf_t));
    if (alcf->feed == NULL) {
        return NGX_CONF_ERROR;
    }

    alcf->feed->backlog = 8 * 1024 * 1024;
    alcf->feed->heartbeat = 15000;

    return ngx_rivet_conf_params(cf, 1, ngx_http_rivet_api_params, alcf->feed);
}


static void *
ngx_http_rivet_api_create_main_conf(ngx_conf_t *cf)
{
    ngx_http_rivet_api_main_conf_t *amcf;

    amcf = ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_api_main_conf_t));
    if (amcf == NULL) {
        return NULL;
    }

    amcf->settings = ngx_rivet_settings_create(cf);

    return amcf->settings ? amcf : NULL;
}


static char *
ngx_http_rivet_api_init_main_conf(ngx_conf_t *cf, void *conf)
{
    ngx_http_rivet_main_conf_t     *rmcf;
    ngx_http_rivet_api_main_conf_t *amcf = conf;

    if (amcf->followed
        && ngx_http_rivet_require_store(cf, "rivet_config") == NULL) {
        return NGX_CONF_ERROR;
    }

    rmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_module);

    rmcf->saved = (ngx_rivet_saved_t){ .store = rmcf->store,
                                       .bus = rmcf->bus,
                                       .directory = rmcf->directory };

    if (rmcf->store
        && (ngx_rivet_settings_init(cf, amcf->settings, rmcf->store, rmcf->bus,
                                    rmcf->directory_conf.revalidate)
                != NGX_OK
            || ngx_http_rivet_renewals_init(cf, &amcf->renewals, rmcf->store)
                   != NGX_OK))
    {
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


static void *
ngx_http_rivet_api_create_loc_conf(ngx_conf_t *cf)
{
    return ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_api_loc_conf_t));
}


/* Nested blocks serve the API too, unless they have a handler of their own. */

static char *
ngx_http_rivet_api_merge_loc_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_core_loc_conf_t      *clcf;
    ngx_http_rivet_api_loc_conf_t *prev = parent, *conf = child;

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);

    if (conf->prefix.data && clcf->handler) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "\"rivet_api\" cannot share location \"%V\" with another "
                      "content handler, such as \"proxy_pass\"",
                      &clcf->name);
        return NGX_CONF_ERROR;
    }

    if (conf->prefix.data == NULL && clcf->handler == NULL) {
        *conf = *prev;
    }

    if (conf->prefix.data == NULL) {
        return NGX_CONF_OK;
    }

    ngx_http_rivet_main_conf((ngx_http_conf_ctx_t *) cf->ctx)->has_api = 1;

    /* a save must not go through a temporary file */

    clcf->client_body_buffer_size =
        ngx_max(clcf->client_body_buffer_size, NGX_RIVET_SAVE_MAX);

    clcf->handler = ngx_http_rivet_api_handler;
    conf->tokens = ngx_http_rivet_tokens_require(cf, "rivet_api");

    return conf->tokens && ngx_http_rivet_require_store(cf, "rivet_api")
               ? NGX_CONF_OK
               : NGX_CONF_ERROR;
}


static void
ngx_http_rivet_api_stop_waiting(void *waiter)
{
    ngx_rivet_settings_cancel(waiter);
}


/* A variable cannot wait, so requests do, before anything can have read one. */

static ngx_int_t
ngx_http_rivet_api_await_settings(ngx_http_request_t *r)
{
    ngx_rivet_listener_t           *waiter;
    ngx_http_rivet_api_main_conf_t *amcf;

    amcf = ngx_http_get_module_main_conf(r, ngx_http_rivet_api_module);

    if (!ngx_rivet_settings_are_awaited(amcf->settings)) {
        return NGX_DECLINED;
    }

    waiter = ngx_http_rivet_wait_create(r, sizeof(ngx_rivet_listener_t),
                                        ngx_http_rivet_api_stop_waiting);
    if (waiter == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    waiter->handler = ngx_http_rivet_repeat_phase;
    waiter->data = r;

    ngx_rivet_settings_await(amcf->settings, waiter);

    return ngx_http_rivet_pause_phases(r);
}


static ngx_int_t
ngx_http_rivet_api_init(ngx_conf_t *cf)
{
    ngx_http_rivet_api_main_conf_t *amcf;

    amcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_api_module);

    if (!amcf->followed) {
        return NGX_OK;
    }

    return ngx_http_rivet_add_first_handler(cf, NGX_HTTP_POST_READ_PHASE,
                                            ngx_http_rivet_api_await_settings);
}


static ngx_int_t
ngx_http_rivet_api_init_process(ngx_cycle_t *cycle)
{
    ngx_http_rivet_main_conf_t     *rmcf = ngx_http_rivet_gateway(cycle);
    ngx_http_rivet_api_main_conf_t *amcf;

    if (rmcf) {
        amcf = ngx_http_cycle_get_module_main_conf(cycle,
                                                   ngx_http_rivet_api_module);

        ngx_rivet_settings_start(amcf->settings, cycle);
        ngx_rivet_saved_start(&rmcf->saved, cycle);
    }

    return NGX_OK;
}


static ngx_command_t ngx_http_rivet_api_commands[] = {

    { ngx_string("rivet_api"),
      NGX_HTTP_LOC_CONF | NGX_CONF_NOARGS | NGX_CONF_TAKE12, ngx_http_rivet_api,
      NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_config"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE23,
      ngx_http_rivet_config, NGX_HTTP_MAIN_CONF_OFFSET, 0, NULL },

    ngx_null_command
};


static ngx_http_module_t ngx_http_rivet_api_module_ctx = {
    .postconfiguration = ngx_http_rivet_api_init,
    .create_main_conf = ngx_http_rivet_api_create_main_conf,
    .init_main_conf = ngx_http_rivet_api_init_main_conf,
    .create_loc_conf = ngx_http_rivet_api_create_loc_conf,
    .merge_loc_conf = ngx_http_rivet_api_merge_loc_conf
};


ngx_module_t ngx_http_rivet_api_module = {
    NGX_MODULE_V1, .ctx = &ngx_http_rivet_api_module_ctx,
    .commands = ngx_http_rivet_api_commands, .type = NGX_HTTP_MODULE,
    .init_process = ngx_http_rivet_api_init_process
};
