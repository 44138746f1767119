#include "store/credentials/source.h"
#include "core/text.h"
#include "store/net/amazon.h"
#include "store/net/endpoint.h"
#include "store/net/environment.h"


typedef struct {
    ngx_conf_t         *cf;
    ngx_rivet_source_t *source;
    ngx_str_t          *region;
    ngx_rivet_keys_t   *keys;
    ngx_flag_t          failed;
} ngx_rivet_choice_t;


static ngx_str_t
ngx_rivet_source_keep(ngx_rivet_choice_t *choice, ngx_str_t text)
{
    if (text.data == NULL) {
        choice->failed = 1;
        ngx_str_set(&text, "");
    }

    return text;
}


#define ngx_rivet_source_format(choice, ...)                                   \
    ngx_rivet_source_keep(                                                     \
        choice, ngx_rivet_text_format((choice)->cf->pool, __VA_ARGS__))


static ngx_str_t
ngx_rivet_source_variable(ngx_rivet_choice_t *choice, const char *names,
                          const char *otherwise)
{
    ngx_str_t value;

    if (ngx_rivet_environment(choice->cf, names, &value) != NGX_OK) {
        choice->failed = 1;
        value.len = 0;
    }

    return value.len ? value : ngx_rivet_text_of(otherwise);
}


static ngx_flag_t
ngx_rivet_source_url(ngx_rivet_choice_t *choice, ngx_str_t url,
                     ngx_rivet_endpoint_t *endpoint)
{
    ngx_int_t rc = ngx_rivet_endpoint_parse(endpoint, &url, choice->cf->pool);

    choice->source->url = url;
    choice->failed |= rc == NGX_ERROR;

    if (rc != NGX_OK) {
        choice->source->error = "the service's URL is missing or not valid";
    }

    return rc == NGX_OK;
}


/* Each of these sets its source up, and says if the environment asks for it. */

static ngx_flag_t
ngx_rivet_source_env(ngx_rivet_choice_t *choice)
{
    ngx_str_t id, secret, token;

    id = ngx_rivet_source_variable(choice, "AWS_ACCESS_KEY_ID", "");
    secret = ngx_rivet_source_variable(choice, "AWS_SECRET_ACCESS_KEY", "");
    token = ngx_rivet_source_variable(choice, "AWS_SESSION_TOKEN", "");

    ngx_str_set(&choice->source->name,
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");

    choice->source->error = ngx_rivet_keys_set(choice->keys, id, secret, token);

    return id.len || secret.len;
}


static ngx_flag_t
ngx_rivet_source_web_identity(ngx_rivet_choice_t *choice)
{
    ngx_str_t            url;
    ngx_rivet_source_t  *source = choice->source;
    ngx_rivet_endpoint_t endpoint;

    source->path =
        ngx_rivet_source_variable(choice, "AWS_WEB_IDENTITY_TOKEN_FILE", "");
    source->who = ngx_rivet_source_variable(choice, "AWS_ROLE_ARN", "");
    source->session =
        ngx_rivet_source_variable(choice, "AWS_ROLE_SESSION_NAME", "ngx-rivet");
    source->name =
        ngx_rivet_source_format(choice, "web identity \"%V\"", &source->who);

    url = ngx_rivet_source_variable(
        choice, "AWS_ENDPOINT_URL_STS AWS_ENDPOINT_URL", "");

    if (url.len == 0) {
        url = ngx_rivet_source_keep(
            choice, ngx_rivet_amazon_url(choice->cf, "sts", choice->region));
    }

    (void) ngx_rivet_source_url(choice, url, &endpoint);

    if (source->path.len == 0 || source->who.len == 0) {
        source->error = "AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN must "
                        "both be set";
    }

    return source->path.len != 0;
}


static ngx_flag_t
ngx_rivet_source_file(ngx_rivet_choice_t *choice)
{
    ngx_str_t           home;
    ngx_flag_t          named;
    struct passwd      *user;
    ngx_rivet_source_t *source = choice->source;

    if (source->path.len == 0) {
        source->path = ngx_rivet_source_variable(
            choice, "AWS_SHARED_CREDENTIALS_FILE", "");
    }

    source->who = ngx_rivet_source_variable(choice, "AWS_PROFILE", "");
    named = source->path.len || source->who.len;

    if (source->who.len == 0) {
        ngx_str_set(&source->who, "default");
    }

    if (source->path.len == 0) {

        /* systemd gives root's services no HOME */

        user = getpwuid(geteuid());
        home =
            ngx_rivet_source_variable(choice, "HOME", user ? user->pw_dir : "");
        source->path =
            ngx_rivet_source_format(choice, "%V/.aws/credentials", &home);
    }

    source->name = ngx_rivet_source_format(choice, "profile \"%V\" in \"%V\"",
                                           &source->who, &source->path);

    return named || access((char *) source->path.data, F_OK) == 0;
}


static ngx_flag_t
ngx_rivet_source_container(ngx_rivet_choice_t *choice)
{
    ngx_str_t            url;
    ngx_rivet_source_t  *source = choice->source;
    ngx_rivet_endpoint_t endpoint;

    source->path = ngx_rivet_source_variable(
        choice, "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "");
    source->token = ngx_rivet_source_variable(
        choice, "AWS_CONTAINER_AUTHORIZATION_TOKEN", "");

    ngx_str_set(&source->name, "the container's agent");

    url = ngx_rivet_source_variable(
        choice, "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "");

    if (url.len) {
        url = ngx_rivet_source_format(choice, "http://169.254.170.2%s%V",
                                      url.data[0] == '/' ? "" : "/", &url);

    } else {
        url = ngx_rivet_source_variable(
            choice, "AWS_CONTAINER_CREDENTIALS_FULL_URI", "");
    }

    if (ngx_rivet_source_url(choice, url, &endpoint)
        && !ngx_rivet_endpoint_may_give_keys(&endpoint))
    {
        source->error = "AWS_CONTAINER_CREDENTIALS_FULL_URI must be https, on "
                        "loopback, or the agent of ECS or EKS";
    }

    return url.len != 0;
}


static ngx_flag_t
ngx_rivet_source_imds(ngx_rivet_choice_t *choice)
{
    ngx_str_t            url;
    ngx_rivet_endpoint_t endpoint;

    ngx_str_set(&choice->source->name, "the instance metadata service");

    url = ngx_rivet_source_variable(choice, "AWS_EC2_METADATA_SERVICE_ENDPOINT",
                                    "http://169.254.169.254");

    if (ngx_rivet_source_url(choice, url, &endpoint)) {
        choice->source->url =
            ngx_rivet_source_format(choice, "%V://%V%V", &endpoint.scheme,
                                    &endpoint.host, &endpoint.path);
    }

    /* the machine's role may be far wider than this gateway should have */

    return 0;
}


/* In the order of ngx_rivet_source_e, which is that of Amazon's SDKs. */

static const struct {
    const char *name;
    ngx_flag_t (*set_up)(ngx_rivet_choice_t *choice);
} ngx_rivet_sources[] = { { "env", ngx_rivet_source_env },
                          { "web_identity", ngx_rivet_source_web_identity },
                          { "file", ngx_rivet_source_file },
                          { "container", ngx_rivet_source_container },
                          { "imds", ngx_rivet_source_imds },
                          { NULL, NULL } };


static void
ngx_rivet_source_detect(ngx_rivet_choice_t *choice)
{
    ngx_uint_t          i;
    ngx_rivet_source_t *source = choice->source;

    for (i = 0; i < NGX_RIVET_SOURCE_IMDS; i++) {
        source->kind = i;

        if (ngx_rivet_sources[i].set_up(choice)) {
            return;
        }

        ngx_memzero(source, sizeof(ngx_rivet_source_t));
    }

    ngx_str_set(&source->name, "the environment");
    source->error =
        "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, write "
        "~/.aws/credentials, or name a source with \"credentials=\"";
}


static ngx_int_t
ngx_rivet_source_by_name(ngx_rivet_choice_t *choice, ngx_str_t name)
{
    ngx_str_t *path = &choice->source->path;
    ngx_uint_t i;

    if (ngx_rivet_text_after(&name, "file:", path) && path->len) {
        if (ngx_conf_full_name(choice->cf->cycle, path, 1) != NGX_OK) {
            return NGX_ERROR;
        }

        ngx_str_set(&name, "file");
    }

    for (i = 0; ngx_rivet_sources[i].name; i++) {
        if (ngx_rivet_text_is(&name, ngx_rivet_sources[i].name)) {
            choice->source->kind = i;
            (void) ngx_rivet_sources[i].set_up(choice);
            return NGX_OK;
        }
    }

    /* the value is not shown, since it may be a key put in the wrong place */

    ngx_conf_log_error(NGX_LOG_EMERG, choice->cf, 0,
                       "invalid parameter \"credentials=\", expected env, "
                       "web_identity, file, file:PATH, container or imds");

    return NGX_ERROR;
}


ngx_int_t
ngx_rivet_source_choose(ngx_conf_t *cf, ngx_rivet_source_t *source,
                        ngx_str_t *name, ngx_str_t *region,
                        ngx_rivet_keys_t *keys)
{
    ngx_rivet_choice_t choice = { cf, source, region, keys, 0 };

    ngx_memzero(source, sizeof(ngx_rivet_source_t));

    if (name->len == 0) {
        ngx_rivet_source_detect(&choice);

    } else if (ngx_rivet_source_by_name(&choice, *name) != NGX_OK) {
        return NGX_ERROR;
    }

    return choice.failed ? NGX_ERROR : NGX_OK;
}
