#include "fuzz.h"
#include "broadcast/purge_event.h"
#include "core/text.h"
#include "purge/url.h"


static void
check_path(ngx_pool_t *pool, ngx_str_t *target)
{
    ngx_str_t path, prefix, again;

    REQUIRE(ngx_rivet_url_path(pool, target, 1, &prefix) == NGX_OK);
    REQUIRE(prefix.len > 0 && prefix.data[0] == '/');

    REQUIRE(ngx_rivet_url_path(pool, target, 0, &path) == NGX_OK);
    REQUIRE(path.len > 0 && path.len <= target->len + 1 && path.data[0] == '/');
    REQUIRE(!memmem(path.data, path.len, "//", 2));
    REQUIRE(!memmem(path.data, path.len, "/./", 3));
    REQUIRE(!memmem(path.data, path.len, "/../", 4));

    /* escaped again, it is the same path */

    again.data = ngx_pnalloc(pool, 3 * path.len);
    again.len = (u_char *) ngx_escape_uri(again.data, path.data, path.len,
                                          NGX_ESCAPE_URI)
                - again.data;

    REQUIRE(ngx_rivet_url_path(pool, &again, 0, &prefix) == NGX_OK);
    REQUIRE(ngx_rivet_text_equal(&prefix, &path));
}


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    ngx_str_t authority, rest, host;

    check_path(pool, input);

    if (ngx_rivet_purge_split_url(input, &authority, &rest) == NGX_OK) {
        REQUIRE(ngx_rivet_url_host(pool, &authority, &host) == NGX_OK);
        REQUIRE(host.len <= authority.len);
    }
}
