/* The directives of purging, and the state file's loading and saving. */

#include "http/cache/cache.h"
#include "http/hooks/upstream.h"
#include "http/cache/tiers.h"


static ngx_int_t
ngx_http_rivet_purge_prepare(ngx_http_request_t *r)
{
    return ngx_http_rivet_cache_prepare(r, NULL);
}


static ngx_int_t
ngx_http_rivet_purge_handler(ngx_http_request_t *r)
{
    return ngx_http_rivet_intercept(r, ngx_http_rivet_purge_conf(r)->handler,
                                    ngx_http_rivet_purge_prepare);
}


static char *
ngx_http_rivet_purge_state(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    char                             *rv;
    ngx_http_rivet_purge_main_conf_t *pmcf = conf;

    rv = ngx_conf_set_str_slot(cf, cmd, conf);
    if (rv != NGX_CONF_OK) {
        return rv;
    }

    if (pmcf->state.len == 0 || pmcf->state.data[pmcf->state.len - 1] == '/') {
        return "needs the name of a file";
    }

    return ngx_conf_full_name(cf->cycle, &pmcf->state, 0) == NGX_OK
               ? NGX_CONF_OK
               : NGX_CONF_ERROR;
}


static char *
ngx_http_rivet_tag_headers(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t                       *name, *value = cf->args->elts;
    ngx_uint_t                       i;
    ngx_http_rivet_purge_loc_conf_t *plcf = conf;

    if (plcf->tag_headers != NGX_CONF_UNSET_PTR) {
        return "is duplicate";
    }

    plcf->tag_headers = ngx_array_create(cf->pool, 1, sizeof(ngx_str_t));

    for (i = 1; i < cf->args->nelts; i++) {
        if (!ngx_rivet_name_is_valid(&value[i])) {
            return "takes the names of headers, with spaces between them";
        }

        name = plcf->tag_headers ? ngx_array_push(plcf->tag_headers) : NULL;
        if (name == NULL) {
            return NGX_CONF_ERROR;
        }

        *name = value[i];
    }

    return NGX_CONF_OK;
}


static void *
ngx_http_rivet_purge_create_main_conf(ngx_conf_t *cf)
{
    return ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_purge_main_conf_t));
}


static void *
ngx_http_rivet_purge_create_srv_conf(ngx_conf_t *cf)
{
    return ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_purge_srv_conf_t));
}


static void *
ngx_http_rivet_purge_create_loc_conf(ngx_conf_t *cf)
{
    ngx_http_rivet_purge_loc_conf_t *plcf;

    plcf = ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_purge_loc_conf_t));
    if (plcf == NULL) {
        return NULL;
    }

    plcf->enable = NGX_CONF_UNSET;
    plcf->requests = NGX_CONF_UNSET_PTR;
    plcf->tag_headers = NGX_CONF_UNSET_PTR;

    return plcf;
}


static char *
ngx_http_rivet_purge_merge_loc_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_rivet_loc_conf_t        *rlcf;
    ngx_http_rivet_purge_loc_conf_t  *prev = parent, *conf = child;
    ngx_http_rivet_purge_srv_conf_t  *pscf;
    ngx_http_rivet_purge_main_conf_t *pmcf;

    ngx_conf_merge_value(conf->enable, prev->enable, NGX_CONF_UNSET);
    ngx_conf_merge_ptr_value(conf->requests, prev->requests, NULL);
    ngx_conf_merge_ptr_value(conf->tag_headers, prev->tag_headers, NULL);

    pscf = ngx_http_conf_get_module_srv_conf(cf, ngx_http_rivet_purge_module);
    conf->obeys =
        conf->enable == NGX_CONF_UNSET ? pscf->requests : conf->enable;

    if ((conf->enable == 1 && !ngx_http_rivet_require_store(cf, "rivet_purge"))
        || (conf->requests
            && !ngx_http_rivet_require_store(cf, "rivet_purge_requests")))
    {
        return NGX_CONF_ERROR;
    }

    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_purge_module);
    pmcf->obeys |= conf->obeys;

    rlcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_rivet_module);

    /* the proxy prepares the cache by itself */

    if (conf->obeys && !rlcf->route) {
        conf->handler = ngx_http_rivet_wrap_handler(
            cf, ngx_http_rivet_purge_handler, prev->handler);
    }

    return NGX_CONF_OK;
}


static ngx_int_t
ngx_http_rivet_purge_init(ngx_conf_t *cf)
{
    ngx_http_rivet_main_conf_t       *rmcf;
    ngx_http_rivet_purge_main_conf_t *pmcf;

    rmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_module);
    pmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_purge_module);

    if (pmcf->state.len && !ngx_http_rivet_require_store(cf, "rivet_state")) {
        return NGX_ERROR;
    }

    if (rmcf->store == NULL) {
        return NGX_OK;
    }

    pmcf->purge = ngx_rivet_purge_create(cf, rmcf->store, rmcf->bus);
    if (pmcf->purge == NULL) {
        return NGX_ERROR;
    }

    if (!pmcf->obeys && !pmcf->requests && !ngx_http_rivet_routes_actors(rmcf))
    {
        return NGX_OK;
    }

    ngx_http_rivet_cache_add_filter();

    if (ngx_http_rivet_add_first_handler(cf, NGX_HTTP_PRECONTENT_PHASE,
                                         ngx_http_rivet_tier_handler)
        != NGX_OK)
    {
        return NGX_ERROR;
    }

    if (!pmcf->requests) {
        return NGX_OK;
    }

    return ngx_http_rivet_add_first_handler(
        cf, NGX_HTTP_PRECONTENT_PHASE, ngx_http_rivet_purge_requests_handler);
}


static ngx_int_t
ngx_http_rivet_purge_init_module(ngx_cycle_t *cycle)
{
    ngx_http_rivet_purge_main_conf_t *pmcf;

    pmcf =
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_rivet_purge_module);

    /* a reload keeps the table, and in an upgrade the old master has it */

    if (pmcf && pmcf->state.len && !ngx_test_config && !ngx_inherited
        && ngx_is_init_cycle(cycle->old_cycle))
    {
        ngx_rivet_purge_load(pmcf->purge, &pmcf->state, cycle->log);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_purge_init_process(ngx_cycle_t *cycle)
{
    ngx_http_rivet_purge_main_conf_t *pmcf;

    if (ngx_http_rivet_gateway(cycle)) {
        pmcf = ngx_http_cycle_get_module_main_conf(cycle,
                                                   ngx_http_rivet_purge_module);
        ngx_rivet_purge_start(pmcf->purge);
    }

    return NGX_OK;
}


static void
ngx_http_rivet_purge_exit_master(ngx_cycle_t *cycle)
{
    ngx_http_rivet_purge_main_conf_t *pmcf;

    pmcf =
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_rivet_purge_module);

    /* after an upgrade the file is the new master's to write */

    if (pmcf && pmcf->state.len && !ngx_new_binary) {
        ngx_rivet_purge_save(pmcf->purge, &pmcf->state, cycle->log);
    }
}


static ngx_command_t ngx_http_rivet_purge_commands[] = {

    { ngx_string("rivet_purge"),
      NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF
          | NGX_CONF_FLAG,
      ngx_conf_set_flag_slot, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_purge_loc_conf_t, enable), NULL },

    { ngx_string("rivet_purge_requests"),
      NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF | NGX_CONF_ANY,
      ngx_http_rivet_purge_requests, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_tag_headers"),
      NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF
          | NGX_CONF_1MORE,
      ngx_http_rivet_tag_headers, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_state"), NGX_HTTP_MAIN_CONF | NGX_CONF_TAKE1,
      ngx_http_rivet_purge_state, NGX_HTTP_MAIN_CONF_OFFSET,
      offsetof(ngx_http_rivet_purge_main_conf_t, state), NULL },

    ngx_null_command
};


static ngx_http_module_t ngx_http_rivet_purge_module_ctx = {
    .postconfiguration = ngx_http_rivet_purge_init,
    .create_main_conf = ngx_http_rivet_purge_create_main_conf,
    .create_srv_conf = ngx_http_rivet_purge_create_srv_conf,
    .create_loc_conf = ngx_http_rivet_purge_create_loc_conf,
    .merge_loc_conf = ngx_http_rivet_purge_merge_loc_conf
};


ngx_module_t ngx_http_rivet_purge_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_http_rivet_purge_module_ctx,
    .commands = ngx_http_rivet_purge_commands,
    .type = NGX_HTTP_MODULE,
    .init_module = ngx_http_rivet_purge_init_module,
    .init_process = ngx_http_rivet_purge_init_process,
    .exit_master = ngx_http_rivet_purge_exit_master,
};
