#include "unit.h"
#include "purge/url.h"


static void
check_paths(ngx_pool_t *pool, const char *cases[][2], ngx_flag_t prefix)
{
    ngx_str_t path;

    for (/* void */; (*cases)[0]; cases++) {
        CHECK_INT(ngx_rivet_url_path(pool, STR((*cases)[0]), prefix, &path),
                  NGX_OK);
        CHECK_STR(path, (*cases)[1]);
    }
}


TEST(a_path_has_one_spelling)
{
    static const char *cases[][2] = {
        { "", "/" },
        { "?a", "/" },
        { "/a/b.c?d/../e", "/a/b.c" },
        { "/a#b", "/a" },
        { "/%7e%7E~", "/~~~" },
        { "/a%2Fb//c///", "/a/b/c/" },
        { "/a%3Fb%23c", "/a?b#c" },
        { "/%2525+", "/%25+" },
        { "/100%/%zz/%4", "/100%/%zz/%4" },
        { "/a/./b/.", "/a/b/" },
        { "/a/b/../c/%2e%2E", "/a/" },
        { "/../../a/..", "/" },
        { "/.a/..b/.../c..", "/.a/..b/.../c.." },
        { NULL, NULL },
    };

    check_paths(pool, cases, 0);
}


TEST(a_prefix_may_end_inside_a_segment_or_an_escape)
{
    static const char *cases[][2] = {
        { "/a/.", "/a/." }, { "/a/..", "/a/.." },   { "/a/../b", "/b" },
        { "/a/..?", "/" },  { "/a%", "/a" },        { "/a%2", "/a" },
        { "/a%20", "/a " }, { "/a//b?c=", "/a/b" }, { NULL, NULL },
    };

    check_paths(pool, cases, 1);
}


TEST(a_host_loses_its_case_port_and_user)
{
    static const char *cases[][2] = {
        { "", "" },
        { "Example.COM.:443", "example.com" },
        { "user:pass@example.com", "example.com" },
        { "[::A]:8080", "[::a]" },
        { "b\xc3\xbc"
          "cher.example",
          "" },
        { "*.example.com", "" },
    };

    size_t    i;
    ngx_str_t host;

    for (i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        CHECK_INT(ngx_rivet_url_host(pool, STR(cases[i][0]), &host), NGX_OK);
        CHECK_STR(host, cases[i][1]);
    }
}
