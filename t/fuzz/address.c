/* The input is a URI, then after a line feed perhaps a REST call's body. */

#include "fuzz.h"

#include <ngx_http.h>

#include "http/client/address.h"
#include "core/percent.h"
#include "http/client/key.h"


static void
check_spec(ngx_pool_t *pool, ngx_rivet_spec_t *spec)
{
    ngx_str_t         text, error;
    ngx_rivet_actor_t actor;

    REQUIRE(ngx_rivet_actor_init(&actor, pool) == NGX_OK);
    ngx_rivet_actor_describe(&actor, spec);

    REQUIRE(ngx_rivet_json_print(actor.json, &text) == NGX_OK);
    REQUIRE(text.len < 65536 - 1024);
    REQUIRE(ngx_rivet_json_parse(pool, &text, 2, &error) != NULL);
}


static void
check(ngx_pool_t *pool, ngx_http_rivet_address_t *address)
{
    ngx_str_t query = address->target, piece;

    if (address->fault.error) {
        REQUIRE(address->fault.message != NULL);
        return;
    }

    REQUIRE(address->id.len == 0 || ngx_rivet_name_is_valid(&address->id));

    if (address->spec.name.len) {
        check_spec(pool, &address->spec);
    }

    if (address->addressee != NGX_HTTP_RIVET_FOR_ACTOR) {
        return;
    }

    REQUIRE(address->id.len && query.len && query.data[0] == '/');

    (void) ngx_rivet_text_cut(&query, '?');

    while (query.data) {
        piece = ngx_rivet_text_cut(&query, '&');
        REQUIRE(!ngx_rivet_text_after(&piece, "rvt-", &piece));
    }
}


static void
check_key(ngx_pool_t *pool, ngx_str_t *text)
{
    ngx_str_t key, slashes, again;

    REQUIRE(ngx_http_rivet_key_from_commas(pool, text, &key) == NGX_OK);
    REQUIRE(ngx_http_rivet_key_from_commas(pool, &key, &again) == NGX_OK);
    REQUIRE(ngx_rivet_text_equal(&key, &again));

    REQUIRE(ngx_http_rivet_key_to_slashes(pool, &key, &slashes) == NGX_OK);
    REQUIRE(ngx_http_rivet_key_from_slashes(pool, &slashes, &again) == NGX_OK);
    REQUIRE(ngx_rivet_text_equal(&key, &again));
}


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    static const ngx_uint_t methods[] = { NGX_HTTP_GET, NGX_HTTP_POST,
                                          NGX_HTTP_DELETE, NGX_HTTP_OPTIONS };

    ngx_str_t                      body = *input, args, spelled;
    ngx_uint_t                     i;
    ngx_http_rivet_address_t       address;
    ngx_http_rivet_address_input_t in = { .prefix = ngx_string("/api"),
                                          .actor = ngx_string("a1") };

    check_key(pool, input);

    in.uri = args = ngx_rivet_text_cut(&body, LF);
    in.seen = ngx_rivet_text_cut(&args, '?');

    if (in.uri.len == 0 || in.uri.data[0] != '/') {
        return;
    }

    REQUIRE(ngx_rivet_percent_decode(pool, &in.seen, 0) == NGX_OK);
    REQUIRE(
        ngx_http_rivet_address_spell(pool, &in.uri, &in.seen, &args, &spelled)
        == NGX_OK);

    for (i = 0; i < 4; i++) {
        address = (ngx_http_rivet_address_t){ .pool = pool };
        in.method = methods[i];
        in.targeted = in.method == NGX_HTTP_OPTIONS;

        REQUIRE(ngx_http_rivet_address_parse(&address, &in) == NGX_OK);

        if (address.operation == NGX_HTTP_RIVET_OP_CREATE && body.data) {
            REQUIRE(ngx_http_rivet_address_body(&address, &body) == NGX_OK);
        }

        check(pool, &address);
    }
}
