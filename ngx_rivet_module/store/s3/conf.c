/* Works out where the bucket is, from parameters, variables and defaults. */

#include "core/text.h"
#include "store/net/amazon.h"
#include "store/net/endpoint.h"
#include "store/net/environment.h"
#include "store/probe.h"
#include "store/s3/s3.h"


#define NGX_RIVET_S3_CONNECTIONS 96
#define NGX_RIVET_S3_PREFIX_MAX  512

#define NGX_RIVET_S3_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"


static ngx_int_t
ngx_rivet_s3_defaults(ngx_conf_t *cf, ngx_rivet_s3_conf_t *conf)
{
    if ((conf->region.len == 0
         && ngx_rivet_environment(cf, "AWS_REGION AWS_DEFAULT_REGION",
                                  &conf->region)
                != NGX_OK)
        || (conf->endpoint.len == 0
            && ngx_rivet_environment(cf, "AWS_ENDPOINT_URL_S3 AWS_ENDPOINT_URL",
                                     &conf->endpoint)
                   != NGX_OK)
        || (conf->ca.len == 0
            && ngx_rivet_environment(cf, "AWS_CA_BUNDLE", &conf->ca) != NGX_OK))
    {
        return NGX_ERROR;
    }

    if (conf->region.len == 0) {
        ngx_str_set(&conf->region, "us-east-1");
    }

    if (conf->connections == 0) {
        conf->connections = NGX_RIVET_S3_CONNECTIONS;
    }

    if (!ngx_rivet_name_is_valid(&conf->region)) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid region \"%V\", expected a name such as "
                           "\"eu-west-1\"",
                           &conf->region);
        return NGX_ERROR;
    }

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_s3_split(ngx_conf_t *cf, ngx_str_t place, ngx_str_t *bucket,
                   ngx_str_t *prefix)
{
    ngx_str_t part, rest;

    while (place.len && place.data[place.len - 1] == '/') {
        place.len--;
    }

    for (rest = place; rest.data; /* void */) {
        part = ngx_rivet_text_cut(&rest, '/');

        if (!ngx_rivet_name_is_valid(&part)) {
            ngx_conf_log_error(
                NGX_LOG_EMERG, cf, 0, "invalid %s \"%V\", expected %s",
                part.data == place.data ? "bucket" : "part of the prefix",
                &part, NGX_RIVET_NAME_RULE);
            return NGX_ERROR;
        }
    }

    *bucket = ngx_rivet_text_cut(&place, '/');

    if (place.len > NGX_RIVET_S3_PREFIX_MAX) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "the prefix is too long, expected at most %d bytes",
                           NGX_RIVET_S3_PREFIX_MAX);
        return NGX_ERROR;
    }

    *prefix = ngx_rivet_text_format(cf->pool, place.len ? "%V/" : "", &place);

    return prefix->data ? NGX_OK : NGX_ERROR;
}


static ngx_int_t
ngx_rivet_s3_endpoint(ngx_conf_t *cf, ngx_rivet_s3_conf_t *conf,
                      ngx_rivet_endpoint_t *endpoint)
{
    ngx_int_t rc;
    ngx_str_t url = conf->endpoint;

    if (url.len == 0) {
        url = ngx_rivet_amazon_url(cf, "s3", &conf->region);
    }

    rc = url.data ? ngx_rivet_endpoint_parse(endpoint, &url, cf->pool)
                  : NGX_ERROR;

    /* the URL is not shown, since a password may be what is wrong with it */

    if (rc == NGX_DECLINED || (rc == NGX_OK && endpoint->query.len)) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid endpoint, expected "
                           "http[s]://HOST[:PORT][/PATH]");
        return NGX_ERROR;
    }

    return rc;
}


/* These return 1 for the bucket in the host name, 0 for the path. */

static ngx_int_t
ngx_rivet_s3_usual_addressing(ngx_conf_t *cf, ngx_str_t *bucket,
                              ngx_str_t *host)
{
    if (!ngx_rivet_amazon_is_s3(host)) {
        return 0;
    }

    /* Amazon's certificates cover one label */

    if (strspn((char *) bucket->data, NGX_RIVET_S3_LABEL) == bucket->len) {
        return 1;
    }

    if (ngx_rivet_text_begins_nocase(host, "s3-fips.")) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid bucket \"%V\" for a FIPS endpoint, "
                           "expected only a-z 0-9 -",
                           bucket);
        return NGX_ERROR;
    }

    return 0;
}


static ngx_int_t
ngx_rivet_s3_is_virtual(ngx_conf_t *cf, ngx_rivet_s3_conf_t *conf,
                        ngx_str_t *bucket, ngx_str_t *host)
{
    if (conf->addressing.len == 0) {
        return ngx_rivet_s3_usual_addressing(cf, bucket, host);
    }

    if (ngx_rivet_text_is(&conf->addressing, "path")) {
        return 0;
    }

    if (!ngx_rivet_text_is(&conf->addressing, "virtual")) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid parameter \"addressing=%V\", expected "
                           "\"path\" or \"virtual\"",
                           &conf->addressing);
        return NGX_ERROR;
    }

    if (host->data[0] == '['
        || ngx_inet_addr(host->data, host->len) != INADDR_NONE) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "\"addressing=virtual\" needs an endpoint with a "
                           "host name");
        return NGX_ERROR;
    }

    return 1;
}


static ngx_int_t
ngx_rivet_s3_locate(ngx_conf_t *cf, ngx_rivet_store_t *store, ngx_str_t *place,
                    ngx_rivet_s3_conf_t *conf)
{
    ngx_int_t            is_virtual;
    ngx_str_t            bucket;
    ngx_pool_t          *pool = cf->pool;
    ngx_rivet_s3_t      *s3 = store->data;
    ngx_rivet_endpoint_t url;

    if (ngx_rivet_s3_split(cf, *place, &bucket, &s3->prefix) != NGX_OK
        || ngx_rivet_s3_endpoint(cf, conf, &url) != NGX_OK)
    {
        return NGX_ERROR;
    }

    is_virtual = ngx_rivet_s3_is_virtual(cf, conf, &bucket, &url.name);

    if (is_virtual == NGX_ERROR) {
        return NGX_ERROR;
    }

    if (is_virtual) {
        s3->host = ngx_rivet_text_format(pool, "%V.%V", &bucket, &url.host);
        s3->bucket = url.path;

    } else {
        s3->host = url.host;
        s3->bucket = ngx_rivet_text_format(pool, "%V/%V", &url.path, &bucket);
    }

    s3->origin = ngx_rivet_text_format(pool, "%V://%V", &url.scheme, &s3->host);

    store->identity =
        ngx_rivet_text_format(pool, "%V://%V%V/%V/%V", &url.scheme, &url.host,
                              &url.path, &bucket, &s3->prefix);

    return s3->host.data && s3->bucket.data && s3->origin.data
                   && store->identity.data
               ? NGX_OK
               : NGX_ERROR;
}


static ngx_int_t
ngx_rivet_s3_trust(ngx_conf_t *cf, ngx_str_t *ca)
{
    if (ca->len == 0) {
        return NGX_OK;
    }

    if (ngx_conf_full_name(cf->cycle, ca, 1) != NGX_OK) {
        return NGX_ERROR;
    }

    if (access((char *) ca->data, R_OK) == -1) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, ngx_errno,
                           "cannot read the CA file \"%V\"", ca);
        return NGX_ERROR;
    }

    return NGX_OK;
}


ngx_int_t
ngx_rivet_s3_configure(ngx_conf_t *cf, ngx_rivet_store_t *store,
                       ngx_str_t *place, ngx_rivet_s3_conf_t *conf)
{
    ngx_rivet_s3_t *s3 = ngx_pcalloc(cf->pool, sizeof(ngx_rivet_s3_t));

    store->backend = ngx_rivet_s3_backend;
    store->data = s3;
    store->probe = ngx_rivet_probe_create(cf->pool);

    if (s3 == NULL || store->probe == NULL
        || ngx_rivet_s3_defaults(cf, conf) != NGX_OK
        || ngx_rivet_s3_locate(cf, store, place, conf) != NGX_OK
        || ngx_rivet_s3_trust(cf, &conf->ca) != NGX_OK)
    {
        return NGX_ERROR;
    }

    s3->signer.region = conf->region;
    s3->client.ca = conf->ca;
    s3->client.connections = conf->connections;
    s3->queues.free = conf->connections;

    s3->credentials =
        ngx_rivet_credentials_create(cf, &conf->credentials, &conf->region);

    return s3->credentials ? NGX_OK : NGX_ERROR;
}
