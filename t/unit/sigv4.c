#include "store/s3/sigv4.h"
#include "store/net/endpoint.h"
#include "unit.h"


static ngx_rivet_keys_t keys;


/* The listing that Amazon's manual works through. */

static ngx_str_t
sign_example(ngx_rivet_signer_t *signer, const char *secret, time_t time,
             ngx_pool_t *pool)
{
    ngx_rivet_sigv4_t request = { .method = "GET",
                                  .path = ngx_string("/"),
                                  .query = ngx_string("max-keys=2&prefix=J"),
                                  .time = time };

    ngx_rivet_sigv4_header(&request, "host",
                           *STR("examplebucket.s3.amazonaws.com"));

    CHECK(!ngx_rivet_keys_set(&keys, *STR("ID"), *STR(secret), *STR("")));
    CHECK_INT(ngx_rivet_sigv4_sign(signer, &keys, &request, pool), NGX_OK);

    return request.headers[request.nheaders - 1].value;
}


#define EXAMPLE_SECRET "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
#define EXAMPLE_TIME   1369353600
#define EXAMPLE_HEADER                                                         \
    "AWS4-HMAC-SHA256 Credential=ID/20130524/us-east-1/s3/aws4_request, "      \
    "SignedHeaders=host;x-amz-content-sha256;x-amz-date, Signature="           \
    "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"


TEST(the_signature_is_amazons_whatever_day_or_secret_came_before)
{
    ngx_rivet_signer_t signer = { .region = ngx_string("us-east-1") };

    CHECK_STR(sign_example(&signer, EXAMPLE_SECRET, EXAMPLE_TIME, pool),
              EXAMPLE_HEADER);

    (void) sign_example(&signer, EXAMPLE_SECRET, EXAMPLE_TIME - 1, pool);
    CHECK_STR(sign_example(&signer, EXAMPLE_SECRET, EXAMPLE_TIME, pool),
              EXAMPLE_HEADER);

    (void) sign_example(&signer, EXAMPLE_SECRET "2", EXAMPLE_TIME, pool);
    CHECK_STR(sign_example(&signer, EXAMPLE_SECRET, EXAMPLE_TIME, pool),
              EXAMPLE_HEADER);
}


TEST(a_body_and_a_session_token_are_signed_or_memory_runs_out)
{
    ngx_int_t          rc;
    ngx_uint_t         n = 0;
    ngx_rivet_signer_t signer = { .region = ngx_string("eu-west-1") };
    ngx_rivet_sigv4_t  request = { .method = "PUT",
                                   .path = ngx_string("/b/a%20b"),
                                   .payload = ngx_string("body"),
                                   .time = 1709251199 };

    CHECK(!ngx_rivet_keys_set(&keys, *STR("ID"), *STR("secret"),
                              *STR("to/ken=")));

    do {
        request.nheaders = 0;
        ngx_rivet_sigv4_header(&request, "content-type",
                               (ngx_str_t) ngx_null_string);
        ngx_rivet_sigv4_header(&request, "host",
                               (ngx_str_t) ngx_string("127.0.0.1:9000"));

        fail_allocation(++n);
        rc = ngx_rivet_sigv4_sign(&signer, &keys, &request, pool);
        CHECK_INT(rc, allocation_failed() ? NGX_ERROR : NGX_OK);
    } while (rc != NGX_OK);

    CHECK_STR(request.headers[2].value, "20240229T235959Z");
    CHECK_STR(
        request.headers[4].value,
        "AWS4-HMAC-SHA256 Credential=ID/20240229/eu-west-1/s3/"
        "aws4_request, SignedHeaders=host;x-amz-content-sha256;"
        "x-amz-date;x-amz-security-token, Signature="
        "1caab56164890a88ab5a48f25253b1f73f06dc6180fda999b7125a15de6e18ea");
}


TEST(only_unreserved_bytes_stay_unescaped)
{
    u_char    buf[128];
    ngx_str_t text = ngx_string("aZ0-._~/ +=%*\0\xe9"), out = { 0, buf };

    out.len = ngx_rivet_endpoint_escape(buf, &text) - buf;
    CHECK_STR(out, "aZ0-._~%2F%20%2B%3D%25%2A%00%E9");

    out.len = ngx_rivet_sigv4_escape_path(buf, &text) - buf;
    CHECK_STR(out, "aZ0-._~/%20%2B%3D%25%2A%00%E9");
}
