/* The front door's directives, and its place among nginx's phases. */

#include "http/client/cors.h"
#include "http/client/request.h"
#include "http/client/mask.h"


/* Every configuration level, for what can be done only once all are merged. */
typedef struct {
    ngx_http_core_srv_conf_t   *server;
    ngx_http_core_loc_conf_t   *location;
    ngx_http_rivet_door_conf_t *door; /* NULL without "rivet_route" */
} ngx_http_rivet_level_t;


static char *
ngx_http_rivet_door_tokens(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    static ngx_http_rivet_tokens_t off = { .off = 1 };

    ngx_str_t                  *args = cf->args->elts;
    ngx_http_rivet_door_conf_t *dcf = conf;

    if (dcf->tokens) {
        return "is duplicate";
    }

    dcf->tokens = ngx_rivet_text_is(&args[1], "off")
                      ? &off
                      : ngx_http_rivet_tokens_load(cf, &args[1]);

    return dcf->tokens ? NGX_CONF_OK : NGX_CONF_ERROR;
}


static char *
ngx_http_rivet_door_fallback(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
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
    ngx_http_core_loc_conf_t   *clcf;
    ngx_http_rivet_door_conf_t *dcf;

    clcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    dcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_rivet_door_module);

    if (dcf->tokens == NULL) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "\"%s\" in location \"%V\" needs \"rivet_tokens FILE\", "
                      "or \"rivet_tokens off\" to leave the check to other "
                      "modules",
                      directive, &clcf->name);
    }

    return dcf->tokens;
}


static void *
ngx_http_rivet_door_create_main_conf(ngx_conf_t *cf)
{
    return ngx_array_create(cf->pool, 8, sizeof(ngx_http_rivet_level_t));
}


static void *
ngx_http_rivet_door_create_conf(ngx_conf_t *cf)
{
    ngx_http_rivet_door_conf_t *conf;

    conf = ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_door_conf_t));

    if (conf) {
        conf->create = NGX_CONF_UNSET;
        conf->destroy = NGX_CONF_UNSET;
    }

    return conf;
}


/* The name, up to a segment "gateway". Other kinds of location have none. */
static ngx_str_t
ngx_http_rivet_door_prefix(ngx_http_core_loc_conf_t *clcf, ngx_str_t inherited)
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


static char *
ngx_http_rivet_door_merge_conf(ngx_conf_t *cf, void *parent, void *child)
{
    ngx_http_rivet_level_t     *level;
    ngx_http_rivet_loc_conf_t  *rlcf;
    ngx_http_rivet_door_conf_t *prev = parent, *conf = child;

    level = ngx_array_push(
        ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_door_module));
    if (level == NULL) {
        return NGX_CONF_ERROR;
    }

    rlcf = ngx_http_conf_get_module_loc_conf(cf, ngx_http_rivet_module);

    level->server = ngx_http_conf_get_module_srv_conf(cf, ngx_http_core_module);
    level->location =
        ngx_http_conf_get_module_loc_conf(cf, ngx_http_core_module);
    level->door = rlcf->route ? conf : NULL;

    conf->tokens = conf->tokens ? conf->tokens : prev->tokens;
    conf->origins = conf->origins ? conf->origins : prev->origins;
    conf->prefix = ngx_http_rivet_door_prefix(level->location, prev->prefix);

    ngx_conf_merge_value(conf->create, prev->create, 0);
    ngx_conf_merge_value(conf->destroy, prev->destroy, 0);
    ngx_conf_merge_str_value(conf->fallback, prev->fallback, "");

    if (!rlcf->route) {
        return NGX_CONF_OK;
    }

    if (conf->create && conf->fallback.len) {
        ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                      "\"rivet_fallback\" cannot be combined with "
                      "\"rivet_create on\" in location \"%V\", as one key "
                      "could become two actors",
                      &level->location->name);
        return NGX_CONF_ERROR;
    }

    return ngx_http_rivet_tokens_require(cf, "rivet_route") ? NGX_CONF_OK
                                                            : NGX_CONF_ERROR;
}


static ngx_int_t
ngx_http_rivet_door_find_fallback(ngx_conf_t *cf, ngx_http_rivet_level_t *level)
{
    ngx_http_core_loc_conf_t **named = level->server->named_locations;

    for (/* void */; named && *named; named++) {
        if (ngx_rivet_text_equal(&(*named)->name, &level->door->fallback)) {
            level->door->fallback_loc_conf = (*named)->loc_conf;
            return NGX_OK;
        }
    }

    ngx_log_error(NGX_LOG_EMERG, cf->log, 0,
                  "\"rivet_fallback\" in location \"%V\" needs a "
                  "\"location %V\" in the same server",
                  &level->location->name, &level->door->fallback);

    return NGX_ERROR;
}


static ngx_int_t
ngx_http_rivet_door_init(ngx_conf_t *cf)
{
    ngx_uint_t                 i;
    ngx_array_t               *levels;
    ngx_http_handler_pt       *h;
    ngx_http_rivet_level_t    *level;
    ngx_http_core_main_conf_t *cmcf;

    levels = ngx_http_conf_get_module_main_conf(cf, ngx_http_rivet_door_module);

    for (i = 0, level = levels->elts; i < levels->nelts; i++, level++) {
        if (level->door && level->door->fallback.len
            && ngx_http_rivet_door_find_fallback(cf, level) != NGX_OK)
        {
            return NGX_ERROR;
        }
    }

    /* the last handler to be added runs first, so before "limit_req" */

    cmcf = ngx_http_conf_get_module_main_conf(cf, ngx_http_core_module);

    h = ngx_array_push(&cmcf->phases[NGX_HTTP_PREACCESS_PHASE].handlers);
    if (h == NULL) {
        return NGX_ERROR;
    }

    *h = ngx_http_rivet_door_preaccess;

    ngx_http_rivet_answer_init();
    ngx_http_rivet_door_body_init();

    return ngx_http_rivet_redact_access_logs(cf);
}


/* A connection logs as its listener does, and then as its location does. */
static ngx_int_t
ngx_http_rivet_door_init_module(ngx_cycle_t *cycle)
{
    ngx_int_t               rc = NGX_OK;
    ngx_uint_t              i;
    ngx_array_t            *levels;
    ngx_listening_t        *ls = cycle->listening.elts;
    ngx_http_rivet_level_t *level;

    levels =
        ngx_http_cycle_get_module_main_conf(cycle, ngx_http_rivet_door_module);
    if (levels == NULL) {
        return NGX_OK;
    }

    level = levels->elts;

    for (i = 0; rc == NGX_OK && i < levels->nelts; i++) {
        rc = ngx_http_rivet_redact_error_log(cycle->pool,
                                             level[i].location->error_log);
    }

    for (i = 0; rc == NGX_OK && i < cycle->listening.nelts; i++) {
        if (ls[i].handler == ngx_http_init_connection) {
            rc = ngx_http_rivet_redact_error_log(cycle->pool, &ls[i].log);
        }
    }

    return rc;
}


#define NGX_HTTP_RIVET_ANY_CONF                                                \
    (NGX_HTTP_MAIN_CONF | NGX_HTTP_SRV_CONF | NGX_HTTP_LOC_CONF)


static ngx_command_t ngx_http_rivet_door_commands[] = {

    { ngx_string("rivet_tokens"), NGX_HTTP_RIVET_ANY_CONF | NGX_CONF_TAKE1,
      ngx_http_rivet_door_tokens, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_origins"), NGX_HTTP_RIVET_ANY_CONF | NGX_CONF_1MORE,
      ngx_http_rivet_cors_origins, NGX_HTTP_LOC_CONF_OFFSET, 0, NULL },

    { ngx_string("rivet_create"), NGX_HTTP_LOC_CONF | NGX_CONF_FLAG,
      ngx_conf_set_flag_slot, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_door_conf_t, create), NULL },

    { ngx_string("rivet_destroy"), NGX_HTTP_LOC_CONF | NGX_CONF_FLAG,
      ngx_conf_set_flag_slot, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_door_conf_t, destroy), NULL },

    { ngx_string("rivet_fallback"), NGX_HTTP_LOC_CONF | NGX_CONF_TAKE1,
      ngx_http_rivet_door_fallback, NGX_HTTP_LOC_CONF_OFFSET,
      offsetof(ngx_http_rivet_door_conf_t, fallback), NULL },

    ngx_null_command
};


static ngx_http_module_t ngx_http_rivet_door_module_ctx = {
    .preconfiguration = ngx_http_rivet_variables_add,
    .postconfiguration = ngx_http_rivet_door_init,
    .create_main_conf = ngx_http_rivet_door_create_main_conf,
    .create_loc_conf = ngx_http_rivet_door_create_conf,
    .merge_loc_conf = ngx_http_rivet_door_merge_conf
};


ngx_module_t ngx_http_rivet_door_module = {
    NGX_MODULE_V1,
    .ctx = &ngx_http_rivet_door_module_ctx,
    .commands = ngx_http_rivet_door_commands,
    .type = NGX_HTTP_MODULE,
    .init_module = ngx_http_rivet_door_init_module,
    .init_process = ngx_http_rivet_visit_init_process
};
