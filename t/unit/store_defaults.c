/* Amazon's own addresses are only worked out here; nothing is started. */

#include "core/text.h"
#include "store/s3/s3.h"
#include "store/credentials/source.h"
#include "store/net/amazon.h"
#include "unit.h"


static ngx_rivet_keys_t keys;


/* "variables" stands for "env NAME=VALUE" lines. */

static ngx_conf_t *
conf_with(ngx_pool_t *pool, const char **variables)
{
    static void           *contexts[1];
    static ngx_conf_t      cf;
    static ngx_cycle_t     cycle;
    static ngx_core_conf_t core;

    ngx_str_t *line;

    CHECK(clearenv() == 0 && ngx_core_module.index == 0);
    CHECK(ngx_array_init(&core.env, pool, 8, sizeof(ngx_str_t)) == NGX_OK);

    for (/* void */; *variables; variables++) {
        line = ngx_array_push(&core.env);
        line->data = (u_char *) *variables;
        line->len = strcspn(*variables, "=");
    }

    contexts[0] = &core;
    cycle.conf_ctx = (void ****) contexts;
    cf = (ngx_conf_t){ .cycle = &cycle, .pool = pool, .log = pool->log };

    return &cf;
}


#define CONF(...) conf_with(pool, (const char *[]){ __VA_ARGS__, NULL })


static void
check_bucket(ngx_conf_t *cf, const char *place, const char *origin,
             const char *path)
{
    ngx_rivet_s3_t     *s3;
    ngx_rivet_store_t   store = { 0 };
    ngx_rivet_s3_conf_t conf = { .credentials = ngx_string("env") };

    CHECK_INT(ngx_rivet_s3_configure(cf, &store, STR(place), &conf), NGX_OK);

    s3 = store.data;

    CHECK_STR(s3->origin, origin);
    CHECK_STR(s3->bucket, path);
}


static ngx_rivet_source_t
choose(ngx_conf_t *cf, const char *name)
{
    ngx_rivet_source_t source;

    CHECK_INT(ngx_rivet_source_choose(cf, &source, STR(name), STR("eu-west-1"),
                                      &keys),
              NGX_OK);

    return source;
}


TEST(a_bucket_is_a_host_name_at_amazon_unless_tls_would_fail)
{
    check_bucket(CONF("A=b"), "b-1/p", "https://b-1.s3.us-east-1.amazonaws.com",
                 "");
    check_bucket(CONF("AWS_REGION=eu-west-1", "AWS_DEFAULT_REGION=other"),
                 "a.b", "https://s3.eu-west-1.amazonaws.com", "/a.b");
    check_bucket(CONF("AWS_REGION=", "AWS_DEFAULT_REGION=cn-north-1"), "b",
                 "https://b.s3.cn-north-1.amazonaws.com.cn", "");
    check_bucket(CONF("AWS_ENDPOINT_URL=HTTPS://LocalHost:443/s3/"), "b",
                 "https://localhost", "/s3/b");
}


#define AT(host) CONF("AWS_ENDPOINT_URL=https://" host)

#define CHECK_VIRTUAL(host) check_bucket(AT(host), "b", "https://b." host, "")
#define CHECK_PATH(host)    check_bucket(AT(host), "b", "https://" host, "/b")


TEST(so_it_is_at_an_endpoint_that_names_amazons_s3_and_at_no_other)
{
    CHECK_VIRTUAL("s3.amazonaws.com");
    CHECK_VIRTUAL("s3.eu-west-1.amazonaws.com");
    CHECK_VIRTUAL("s3-eu-west-1.amazonaws.com");
    CHECK_VIRTUAL("s3-fips.dualstack.us-east-2.amazonaws.com");
    CHECK_VIRTUAL("s3-accelerate.dualstack.amazonaws.com");
    CHECK_VIRTUAL("s3.cn-north-1.amazonaws.com.cn");

    CHECK_PATH("s3");
    CHECK_PATH("s3.test");
    CHECK_PATH("s3.amazonaws.com.test");
    CHECK_PATH("s3.notamazonaws.com");
    CHECK_PATH("s3-1234.us-east-1.elb.amazonaws.com");
    CHECK_PATH("ec2-192-0-2-1.compute-1.amazonaws.com");

    check_bucket(AT("s3.amazonaws.com"), "a.b", "https://s3.amazonaws.com",
                 "/a.b");
}


#define FIPS "AWS_USE_FIPS_ENDPOINT=true"
#define DUAL "AWS_USE_DUALSTACK_ENDPOINT=True"


TEST(the_variables_for_fips_and_ipv6_choose_amazons_names)
{
    check_bucket(CONF(FIPS), "b", "https://b.s3-fips.us-east-1.amazonaws.com",
                 "");
    check_bucket(CONF(FIPS, DUAL), "b",
                 "https://b.s3-fips.dualstack.us-east-1.amazonaws.com", "");
    check_bucket(
        CONF(DUAL, "AWS_USE_FIPS_ENDPOINT=false", "AWS_REGION=cn-north-1"), "b",
        "https://b.s3.dualstack.cn-north-1.amazonaws.com.cn", "");
    check_bucket(CONF(FIPS, DUAL, "AWS_ENDPOINT_URL=http://localhost"), "b",
                 "http://localhost", "/b");

    CHECK_STR(choose(CONF(FIPS), "web_identity").url,
              "https://sts-fips.eu-west-1.amazonaws.com");
    CHECK_STR(choose(CONF(FIPS, DUAL), "web_identity").url,
              "https://sts-fips.eu-west-1.api.aws");
    CHECK_STR(ngx_rivet_amazon_url(CONF(FIPS), "sts", STR("us-gov-west-1")),
              "https://sts.us-gov-west-1.amazonaws.com");
    CHECK_STR(ngx_rivet_amazon_url(CONF(DUAL), "sts", STR("cn-north-1")),
              "https://sts.cn-north-1.api.amazonwebservices.com.cn");
}


static ngx_int_t
configure(ngx_conf_t *cf, const char *place)
{
    return ngx_rivet_s3_configure(
        cf, &(ngx_rivet_store_t){ 0 }, STR(place),
        &(ngx_rivet_s3_conf_t){ .credentials = ngx_string("env") });
}


TEST(fips_is_never_dropped_in_silence)
{
    CHECK_INT(configure(CONF(FIPS), "a-b"), NGX_OK);
    CHECK_INT(configure(CONF(FIPS), "a.b"), NGX_ERROR);
    CHECK_INT(configure(CONF("AWS_USE_FIPS_ENDPOINT=1"), "b"), NGX_ERROR);
}


TEST(the_first_source_that_is_set_up_counts_even_if_it_is_wrong)
{
    static const char *variables[] = {
        "AWS_SECRET_ACCESS_KEY=half",
        "AWS_WEB_IDENTITY_TOKEN_FILE=/token",
        "AWS_PROFILE=prod",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=/v2/x",
        "HOME=/no/such/home",
        NULL
    };

    ngx_uint_t kind;

    for (kind = 0; kind < NGX_RIVET_SOURCE_IMDS; kind++) {
        CHECK_INT(choose(conf_with(pool, &variables[kind]), "").kind, kind);
    }

    CHECK(choose(conf_with(pool, &variables[kind]), "").error != NULL);
    CHECK(choose(conf_with(pool, variables), "").error != NULL);
}


TEST(services_have_their_usual_addresses)
{
    CHECK_STR(choose(CONF("A=b"), "web_identity").url,
              "https://sts.eu-west-1.amazonaws.com");
    CHECK_STR(choose(CONF("A=b"), "imds").url, "http://169.254.169.254");
    CHECK_STR(choose(CONF("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=@evil/x"),
                     "container")
                  .url,
              "http://169.254.170.2/@evil/x");
}


TEST(without_home_the_shared_file_is_still_the_users)
{
    ngx_str_t path = ngx_rivet_text_format(pool, "%s/.aws/credentials",
                                           getpwuid(geteuid())->pw_dir);

    CHECK_STR(choose(CONF("AWS_PROFILE=p"), "file").path, (char *) path.data);
}


#define FULL_URI(url)                                                          \
    choose(CONF("AWS_CONTAINER_CREDENTIALS_FULL_URI=" url), "container").error


TEST(a_containers_token_goes_in_the_clear_only_to_its_own_machine)
{
    CHECK(!FULL_URI("http://127.0.0.2:80/a"));
    CHECK(!FULL_URI("http://[::1]/a"));
    CHECK(!FULL_URI("http://169.254.170.23/v1/credentials"));
    CHECK(!FULL_URI("http://[fd00:ec2::23]/v1/credentials"));
    CHECK(!FULL_URI("https://keys.test/a"));

    CHECK(FULL_URI("http://keys.test/a"));
    CHECK(FULL_URI("http://192.0.2.1/a"));
    CHECK(FULL_URI("http://127.0.0.1.keys.test/a"));
    CHECK(FULL_URI("http://127.0.0.1@keys.test/a"));
    CHECK(FULL_URI("file:///etc/keys"));
}
