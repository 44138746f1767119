/* "rivet_config": a variable that follows a shared setting. */

#include "http/api/api.h"
#include "core/conf.h"


typedef struct {
    ngx_rivet_setting_t *setting;
    ngx_str_t            fallback; /* data is NULL without "default=" */
} ngx_http_rivet_setting_t;


static ngx_int_t
ngx_http_rivet_setting_variable(ngx_http_request_t        *r,
                                ngx_http_variable_value_t *v, uintptr_t data)
{
    ngx_int_t                 rc;
    ngx_str_t                 value;
    ngx_http_rivet_setting_t *variable = (ngx_http_rivet_setting_t *) data;

    rc = ngx_rivet_setting_get(variable->setting, r->pool, &value);

    if (rc == NGX_ERROR) {
        return NGX_ERROR;
    }

    if (rc == NGX_DECLINED) {
        value = variable->fallback;
    }

    v->len = value.len;
    v->data = value.data;
    v->valid = value.data != NULL;
    v->not_found = value.data == NULL;
    v->no_cacheable = 0;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_setting_default(ngx_conf_t *cf, ngx_str_t *value, void *field)
{
    *(ngx_str_t *) field = *value;

    return NGX_OK;
}


static const ngx_rivet_param_t ngx_http_rivet_setting_params[] = {
    { "default=", ngx_http_rivet_setting_default,
      offsetof(ngx_http_rivet_setting_t, fallback), "any text" },

    { NULL, NULL, 0, NULL }
};


char *
ngx_http_rivet_config(ngx_conf_t *cf, ngx_command_t *cmd, void *conf)
{
    ngx_http_rivet_api_main_conf_t *amcf = conf;
    ngx_str_t                       name, *value = cf->args->elts;
    ngx_http_variable_t            *v;
    ngx_http_rivet_setting_t       *variable;

    if (!ngx_rivet_text_after(&value[1], "$", &name)) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid variable name \"%V\", expected \"$name\"",
                           &value[1]);
        return NGX_CONF_ERROR;
    }

    if (!ngx_rivet_name_is_valid(&value[2])) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid setting name \"%V\", expected %s",
                           &value[2], NGX_RIVET_NAME_RULE);
        return NGX_CONF_ERROR;
    }

    variable = ngx_pcalloc(cf->pool, sizeof(ngx_http_rivet_setting_t));
    if (variable == NULL) {
        return NGX_CONF_ERROR;
    }

    amcf->followed = 1;
    variable->setting =
        ngx_rivet_settings_follow(cf, amcf->settings, &value[2]);

    v = ngx_http_add_variable(cf, &name, 0);

    if (variable->setting == NULL || v == NULL) {
        return NGX_CONF_ERROR;
    }

    if (v->get_handler) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "the duplicate \"%V\" variable", &name);
        return NGX_CONF_ERROR;
    }

    v->get_handler = ngx_http_rivet_setting_variable;
    v->data = (uintptr_t) variable;

    return ngx_rivet_conf_params(cf, 3, ngx_http_rivet_setting_params,
                                 variable);
}
