#include "unit.h"

#include <ngx_http.h>

#include "http/client/address.h"
#include "http/mask.h"


static ngx_int_t
parse(ngx_http_rivet_address_t *address, ngx_pool_t *pool, const char *uri,
      const char *seen, const char *body)
{
    ngx_int_t                      rc;
    ngx_http_rivet_address_input_t in = { .uri = *STR(uri),
                                          .seen = *STR(seen),
                                          .method = NGX_HTTP_PUT };

    *address = (ngx_http_rivet_address_t){ .pool = pool };

    rc = ngx_http_rivet_address_parse(address, &in);

    return rc == NGX_OK && body
               ? ngx_http_rivet_address_body(address, STR(body))
               : rc;
}


static void
check_without_memory(ngx_pool_t *pool, const char *uri, const char *seen,
                     const char *body)
{
    ngx_int_t                rc;
    ngx_uint_t               n = 0;
    ngx_http_rivet_address_t address;

    do {
        fail_allocation(++n);
        rc = parse(&address, pool, uri, seen, body);

        CHECK_INT(rc, allocation_failed() ? NGX_ERROR : NGX_OK);
    } while (rc != NGX_OK);

    CHECK(n > 3);
    CHECK_STR(address.spec.key, "a,b");
    CHECK_STR(address.spec.input, "oA==");
    CHECK_STR(address.id, "ea460a096bfb929cd59be87f7df17d00");
}


TEST(a_lack_of_memory_is_an_error_and_never_another_address)
{
    check_without_memory(pool,
                         "/gateway/r%6Fom@%74?rvt-method=get&rvt-key=a%2Cb"
                         "&rvt-input=oA",
                         "/gateway/room@t", NULL);
    check_without_memory(
        pool, "/actors?namespace=d%65fault", "/actors",
        "{\"name\":\"room\",\"key\":\"a/b\",\"input\":\"oA==\"}");
}


TEST(masking_takes_a_token_and_leaves_the_rest_of_the_line)
{
    static const char *const lines[][2] = {
        { "GET /gateway/a@tok/me@home?a@b HTTP/1.1",
          "GET /gateway/a@***/me@home?a@b HTTP/1.1" },
        { "\"/gateway/a@t\"k\", \"/?rvt-token=t\"",
          "\"/gateway/a@***\", \"/?rvt-token=*\"" },
        { "\"/gateway/a@t/k/x\" \"/gateway/a@t%2Fk/x\"",
          "\"/gateway/a@***/x\" \"/gateway/a@*****/x\"" },
        { "/gateway/a?mail=a@b /@me /a@2x.png rvt-token",
          "/gateway/a?mail=a@b /@me /a@2x.png rvt-token" }
    };

    ngx_str_t  line;
    ngx_uint_t i;

    for (i = 0; i < sizeof(lines) / sizeof(lines[0]); i++) {
        line = ngx_rivet_text_copy(pool, STR(lines[i][0]));
        ngx_http_rivet_mask_line(&line);

        CHECK_STR(line, lines[i][1]);
    }
}
