#include "store/net/environment.h"
#include "core/text.h"


static ngx_int_t
ngx_rivet_environment_find(ngx_conf_t *cf, ngx_str_t name, u_char **text)
{
    ngx_str_t       *kept;
    ngx_uint_t       i;
    ngx_core_conf_t *ccf;

    ccf =
        (ngx_core_conf_t *) ngx_get_conf(cf->cycle->conf_ctx, ngx_core_module);

    name = ngx_rivet_text_copy(cf->pool, &name);
    if (name.data == NULL) {
        return NGX_ERROR;
    }

    *text = (u_char *) getenv((char *) name.data);
    kept = ccf->env.elts;

    for (i = 0; i < ccf->env.nelts; i++) {
        if (ngx_rivet_text_equal(&kept[i], &name)) {
            if (kept[i].data[name.len] == '=') {
                *text = &kept[i].data[name.len + 1];
            }

            return NGX_OK;
        }
    }

    if (*text == NULL) {
        return NGX_OK;
    }

    /* a binary upgrade hands on only the variables that "env" names */

    kept = ngx_array_push(&ccf->env);
    if (kept == NULL) {
        return NGX_ERROR;
    }

    *kept = name;

    return NGX_OK;
}


ngx_int_t
ngx_rivet_environment(ngx_conf_t *cf, const char *names, ngx_str_t *value)
{
    ngx_str_t name, rest = ngx_rivet_text_of(names);

    ngx_str_null(value);

    while (rest.len && value->len == 0) {
        name = ngx_rivet_text_cut(&rest, ' ');

        if (ngx_rivet_environment_find(cf, name, &value->data) != NGX_OK) {
            return NGX_ERROR;
        }

        if (value->data) {
            value->len = ngx_strlen(value->data);
            ngx_rivet_text_trim(value);
        }
    }

    *value = ngx_rivet_text_copy(cf->pool, value);

    return value->data ? NGX_OK : NGX_ERROR;
}
