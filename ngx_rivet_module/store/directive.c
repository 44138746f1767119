/* The arguments of "rivet_store". */

#include "core/conf.h"
#include "core/text.h"
#include "store/file/file.h"
#include "store/s3/s3.h"


#define NGX_RIVET_STORE_TIMEOUT 3000


typedef struct {
    ngx_rivet_s3_conf_t s3;
    ngx_msec_t          timeout;
    ngx_flag_t          readonly;
} ngx_rivet_store_conf_t;


static ngx_int_t
ngx_rivet_store_connections(ngx_conf_t *cf, ngx_str_t *value, void *field)
{
    ngx_uint_t *n = field;

    return ngx_rivet_conf_number(cf, value, n) == NGX_OK && *n >= 8
                   && *n <= 4096
               ? NGX_OK
               : NGX_DECLINED;
}


#define ngx_rivet_store_field(name) offsetof(ngx_rivet_store_conf_t, name)

static const ngx_rivet_param_t ngx_rivet_store_params[] = {
    { "endpoint=", ngx_rivet_conf_text, ngx_rivet_store_field(s3.endpoint),
      "a URL" },
    { "region=", ngx_rivet_conf_text, ngx_rivet_store_field(s3.region),
      "a region's name" },
    { "addressing=", ngx_rivet_conf_text, ngx_rivet_store_field(s3.addressing),
      "\"path\" or \"virtual\"" },
    { "credentials=", ngx_rivet_conf_text,
      ngx_rivet_store_field(s3.credentials), "a source of credentials" },
    { "ca=", ngx_rivet_conf_text, ngx_rivet_store_field(s3.ca),
      "a file's name" },
    { "connections=", ngx_rivet_store_connections,
      ngx_rivet_store_field(s3.connections), "a number from 8 to 4096" },
    { "timeout=", ngx_rivet_conf_time, ngx_rivet_store_field(timeout),
      "a time such as \"3s\"" },
    { "readonly", ngx_rivet_conf_flag, ngx_rivet_store_field(readonly), NULL },
    { NULL, NULL, 0, NULL }
};


static ngx_int_t
ngx_rivet_store_configure(ngx_conf_t *cf, ngx_rivet_store_t *store,
                          ngx_rivet_store_conf_t *conf)
{
    static const ngx_rivet_s3_conf_t none;

    ngx_str_t *args = cf->args->elts, place;

    if (ngx_rivet_text_after(&args[1], "s3://", &place)) {
        return ngx_rivet_s3_configure(cf, store, &place, &conf->s3);
    }

    if (ngx_rivet_text_after(&args[1], "file://", &place)) {
        if (ngx_memcmp(&conf->s3, &none, sizeof(none)) == 0) {
            return ngx_rivet_file_configure(cf, store, &place);
        }

        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid parameter for a directory, expected only "
                           "\"timeout=\" or \"readonly\"");
        return NGX_ERROR;
    }

    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                       "invalid store \"%V\", expected s3://BUCKET[/PREFIX] "
                       "or file:///DIR",
                       &args[1]);

    return NGX_ERROR;
}


ngx_rivet_store_t *
ngx_rivet_store_create(ngx_conf_t *cf)
{
    ngx_rivet_store_t     *store;
    ngx_rivet_store_conf_t conf = { .timeout = NGX_RIVET_STORE_TIMEOUT };

    store = ngx_pcalloc(cf->pool, sizeof(ngx_rivet_store_t));

    if (store == NULL
        || ngx_rivet_conf_params(cf, 2, ngx_rivet_store_params, &conf)
               != NGX_CONF_OK
        || ngx_rivet_store_configure(cf, store, &conf) != NGX_OK)
    {
        return NULL;
    }

    store->timeout = conf.timeout;
    store->readonly = conf.readonly;
    store->log = &cf->cycle->new_log;
    store->zone.size = sizeof(ngx_rivet_store_shared_t);

    ngx_queue_init(&store->jobs);

    if (ngx_rivet_zone_add(cf, &store->zone, "store", &store->identity)
        != NGX_OK) {
        return NULL;
    }

    return store;
}
