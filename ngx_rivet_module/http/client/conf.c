/* The directives that say who may call, and where the rest goes. */

#include "http/client/client.h"


char *
ngx_http_rivet_set_tokens(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    static ngx_http_rivet_tokens_t off = { .off = 1 };

    ngx_str_t                 *args = cf->args->elts;
    ngx_http_rivet_loc_conf_t *rlcf = conf;

    if (rlcf->tokens) {
        return "is duplicate";
    }

    rlcf->tokens = ngx_rivet_text_is(&args[1], "off")
                       ? &off
                       : ngx_http_rivet_tokens_load(cf, &args[1]);

    return rlcf->tokens ? NGX_CONF_OK : NGX_CONF_ERROR;
}


char *
ngx_http_rivet_set_pools(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t                 *args = cf->args->elts, *name;
    ngx_uint_t                 i;
    ngx_http_rivet_loc_conf_t *rlcf = conf;

    if (rlcf->pools) {
        return "is duplicate";
    }

    rlcf->pools = ngx_array_create(cf->pool, 2, sizeof(ngx_str_t));
    if (rlcf->pools == NULL) {
        return NGX_CONF_ERROR;
    }

    if (cf->args->nelts == 2 && ngx_rivet_text_is(&args[1], "any")) {
        return NGX_CONF_OK;
    }

    for (i = 1; i < cf->args->nelts; i++) {
        if (!ngx_rivet_name_is_valid(&args[i])
            || ngx_rivet_text_is(&args[i], "any")) {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "invalid pool \"%V\", expected \"any\" alone, "
                               "or names of " NGX_RIVET_NAME_RULE,
                               &args[i]);
            return NGX_CONF_ERROR;
        }

        name = ngx_array_push(rlcf->pools);
        if (name == NULL) {
            return NGX_CONF_ERROR;
        }

        *name = args[i];
    }

    return NGX_CONF_OK;
}


char *
ngx_http_rivet_set_fallback(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_str_t *args = cf->args->elts;

    if (args[1].len < 2 || args[1].data[0] != '@') {
        return "expects a named location, such as \"@engine\"";
    }

    return ngx_conf_set_str_slot(cf, cmd, conf);
}


ngx_http_rivet_tokens_t *
ngx_http_rivet_tokens_require(ngx_conf_t *cf, const char *directive)
{
    ngx_http_core_loc_conf_t  *clcf;
    ngx_http_rivet_loc_conf_t *rlcf;

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    rlcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_rivet_module);

    if (rlcf->tokens == NULL) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "\"%s\" in location \"%V\" needs \"rivet_tokens FILE\", "
                      "or \"rivet_tokens off\" to leave the check to other "
                      "modules",
                      directive, &clcf->name);
    }

    return rlcf->tokens;
}


/* The name, up to a segment "gateway". Other kinds of location have none. */
static ngx_str_t
ngx_http_rivet_prefix(ngx_http_core_loc_conf_t *clcf, ngx_str_t inherited)
{
    ngx_str_t prefix = { 0, clcf->name.data }, rest = clcf->name, after;

#if (NGX_PCRE)
    if (clcf->regex) {
        return inherited;
    }
#endif

    if (clcf->noname || clcf->named) {
        return inherited;
    }

    while (rest.len && !ngx_rivet_text_is(&rest, "/")
           && !ngx_rivet_text_is(&rest, "/gateway")
           && !ngx_rivet_text_after(&rest, "/gateway/", &after))
    {
        prefix.len++;
        rest.data++;
        rest.len--;
    }

    return prefix;
}


static ngx_int_t
ngx_http_rivet_add_route_tokens(ngx_array_t             *all,
                                ngx_http_rivet_tokens_t *tokens)
{
    ngx_http_rivet_tokens_t **slot = all->elts;

    if (all->nelts && slot[all->nelts - 1] == tokens) {
        return NGX_OK;
    }

    slot = ngx_array_push(all);
    if (slot == NULL) {
        return NGX_ERROR;
    }

    *slot = tokens;

    return NGX_OK;
}


char *
ngx_http_rivet_client_merge(ngx_conf_t *cf, ngx_http_rivet_loc_conf_t *prev,
                            ngx_http_rivet_loc_conf_t *conf)
{
    ngx_http_core_loc_conf_t   *clcf;
    ngx_http_rivet_main_conf_t *rmcf;

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    rmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_module);

    conf->tokens = conf->tokens ? conf->tokens : prev->tokens;
    conf->origins = conf->origins ? conf->origins : prev->origins;
    conf->pools = conf->pools ? conf->pools : prev->pools;
    conf->prefix = ngx_http_rivet_prefix(clcf, prev->prefix);

    ngx_conf_merge_value(conf->create, prev->create, 0);
    ngx_conf_merge_value(conf->destroy, prev->destroy, 0);
    ngx_conf_merge_str_value(conf->fallback, prev->fallback, "");

    if (!conf->route) {
        return NGX_CONF_OK;
    }

    if (conf->create && conf->fallback.len) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "\"rivet_fallback\" cannot be combined with "
                      "\"rivet_create on\" in location \"%V\", as one key "
                      "could become two actors",
                      &clcf->name);
        return NGX_CONF_ERROR;
    }

    if (ngx_http_rivet_tokens_require(cf, "rivet_route") == NULL
        || ngx_http_rivet_add_route_tokens(&rmcf->route_tokens, conf->tokens)
               != NGX_OK)
    {
        return NGX_CONF_ERROR;
    }

    return NGX_CONF_OK;
}


ngx_int_t
ngx_http_rivet_find_fallback(ngx_conf_t *cf, ngx_http_conf_ctx_t *level)
{
    ngx_http_core_srv_conf_t  *cscf;
    ngx_http_core_loc_conf_t  *clcf, **named;
    ngx_http_rivet_loc_conf_t *conf = ngx_http_rivet_loc_conf(level);

    if (!conf->route || conf->fallback.len == 0) {
        return NGX_OK;
    }

    cscf = ngx_http_get_module_srv_conf(level, ngx_http_core_module);
    clcf = ngx_http_get_module_loc_conf(level, ngx_http_core_module);

    for (named = cscf->named_locations; named && *named; named++) {
        if (ngx_rivet_text_equal(&(*named)->name, &conf->fallback)) {
            conf->fallback_loc_conf = (*named)->loc_conf;
            return NGX_OK;
        }
    }

    ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                  "\"rivet_fallback\" in location \"%V\" needs a "
                  "\"location %V\" in the same server",
                  &clcf->name, &conf->fallback);

    return NGX_ERROR;
}
