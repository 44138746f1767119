#include "store/net/amazon.h"
#include "core/text.h"
#include "store/net/environment.h"


/* 1, 0 or NGX_ERROR. */

static ngx_int_t
ngx_rivet_amazon_flag(ngx_conf_t *cf, const char *name)
{
    ngx_str_t value;

    if (ngx_rivet_environment(cf, name, &value) != NGX_OK) {
        return NGX_ERROR;
    }

    if (ngx_rivet_text_is_nocase(&value, "true")) {
        return 1;
    }

    if (value.len == 0 || ngx_rivet_text_is_nocase(&value, "false")) {
        return 0;
    }

    ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                       "invalid %s \"%V\", expected \"true\" or \"false\"",
                       name, &value);

    return NGX_ERROR;
}


ngx_str_t
ngx_rivet_amazon_url(ngx_conf_t *cf, const char *service,
                     const ngx_str_t *region)
{
    ngx_int_t   fips, dual;
    ngx_str_t   rest;
    ngx_flag_t  china = ngx_rivet_text_after(region, "cn-", &rest);
    const char *stack = "";
    const char *domain = china ? "amazonaws.com.cn" : "amazonaws.com";

    fips = ngx_rivet_amazon_flag(cf, "AWS_USE_FIPS_ENDPOINT");
    dual = ngx_rivet_amazon_flag(cf, "AWS_USE_DUALSTACK_ENDPOINT");

    if (fips == NGX_ERROR || dual == NGX_ERROR) {
        return (ngx_str_t) ngx_null_string;
    }

    if (ngx_strcmp(service, "s3") == 0) {
        stack = dual ? ".dualstack" : "";

    } else if (dual) {
        domain = china ? "api.amazonwebservices.com.cn" : "api.aws";

    } else if (ngx_rivet_text_after(region, "us-gov-", &rest)) {
        fips = 0; /* there the usual name is the one for FIPS */
    }

    return ngx_rivet_text_format(cf->pool, "https://%s%s%s.%V.%s", service,
                                 fips ? "-fips" : "", stack, region, domain);
}


static ngx_flag_t
ngx_rivet_amazon_is_domain(const ngx_str_t *name)
{
    return ngx_rivet_text_is(name, "amazonaws.com")
           || ngx_rivet_text_is(name, "amazonaws.com.cn");
}


/* s3[-KIND][.dualstack][.REGION].DOMAIN; a load balancer's has ".elb" too. */

ngx_flag_t
ngx_rivet_amazon_is_s3(const ngx_str_t *name)
{
    ngx_str_t kind, rest = *name, service = ngx_rivet_text_cut(&rest, '.');

    if (!ngx_rivet_text_is(&service, "s3")
        && !ngx_rivet_text_after(&service, "s3-", &kind))
    {
        return 0;
    }

    (void) ngx_rivet_text_after(&rest, "dualstack.", &rest);

    if (rest.len && !ngx_rivet_amazon_is_domain(&rest)) {
        (void) ngx_rivet_text_cut(&rest, '.');
    }

    return ngx_rivet_amazon_is_domain(&rest);
}
