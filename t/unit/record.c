#include "directory/record.h"
#include "core/conf.h"
#include "store/net/address.h"
#include "unit.h"


static ngx_rivet_json_t *
parse(ngx_pool_t *pool, const char *text)
{
    ngx_str_t         error;
    ngx_rivet_json_t *json = ngx_rivet_json_parse(pool, STR(text), 32, &error);

    CHECK(json != NULL);

    return json;
}


static ngx_str_t
print(ngx_rivet_json_t *json)
{
    ngx_str_t text;

    CHECK_INT(ngx_rivet_json_print(json, &text), NGX_OK);

    return text;
}


TEST(a_worker_needs_only_an_address)
{
    ngx_rivet_worker_t worker;

    CHECK(ngx_rivet_worker_read(&worker, parse(pool, "{\"address\":\"h:1\"}"))
          == NULL);
    CHECK_STR(worker.pool, "default");
    CHECK_INT(worker.lease, 0);
    CHECK_INT(worker.state, NGX_RIVET_READY);
}


TEST(an_invalid_worker_names_the_member_at_fault)
{
    static const char *const cases[][2] = {
        { "{}", "address" },
        { "{\"address\":\"http://h:1\"}", "address" },
        { "{\"address\":\"h:1\",\"pool\":\"a b\"}", "pool" },
        { "{\"address\":\"h:1\",\"lease_ms\":0}", "lease_ms" },
        { "{\"address\":\"h:1\",\"lease_ms\":\"5\"}", "lease_ms" },
        { "{\"address\":\"h:1\",\"lease_ms\":86400001}", "lease_ms" },
        { "{\"address\":\"h:1\",\"renewal\":1.5}", "renewal" },
        { "{\"address\":\"h:1\",\"state\":\"Dead\"}", "state" },
    };

    size_t             i;
    const char        *fault;
    ngx_rivet_worker_t worker;

    for (i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
        fault = ngx_rivet_worker_read(&worker, parse(pool, cases[i][0]));
        CHECK(fault && strstr(fault, cases[i][1]) == fault + 1);
    }
}


TEST(the_generation_rises_with_each_change_of_owner_and_never_restarts)
{
    ngx_rivet_actor_t actor;

    CHECK(ngx_rivet_actor_read(&actor,
                               parse(pool, "{\"x\":[1e2],\"worker_id\":\"a\"}"))
          == NULL);

    ngx_rivet_actor_assign(&actor, STR("a"));
    CHECK_INT(actor.generation, 0);

    ngx_rivet_actor_assign(&actor, STR(""));
    CHECK_STR(print(actor.json),
              "{\"x\":[1e2],\"worker_id\":null,\"generation\":1}");

    ngx_rivet_actor_assign(&actor, STR("b"));
    ngx_rivet_actor_destroy(&actor);
    ngx_rivet_actor_destroy(&actor);
    CHECK_INT(actor.generation, 3);

    ngx_rivet_actor_assign(&actor, STR("b"));
    CHECK_STR(print(actor.json),
              "{\"x\":[1e2],\"worker_id\":\"b\",\"generation\":4}");
}


TEST(a_keyed_id_is_the_start_of_a_sha256)
{
    u_char           id[NGX_RIVET_KEYED_ID_LEN];
    ngx_str_t        text = { sizeof(id), id };
    ngx_rivet_spec_t spec = { .space = ngx_string("default"),
                              .name = ngx_string("room"),
                              .key = ngx_string("a,b") };

    /* printf 'default\0room\0a,b' | sha256sum */

    CHECK_INT(ngx_rivet_actor_id(id, &spec), NGX_OK);
    CHECK_STR(text, "ea460a096bfb929cd59be87f7df17d00");
}


TEST(an_address_is_a_host_and_a_port)
{
    static const char *const good[] = { "127.0.0.1:1", "[::1]:65535",
                                        "w-1.pool_a.test.:80", "3com:80" };
    static const char *const bad[] = {
        "",        ":",       ":80",    "h",          "h:",
        "h:0",     "h:65536", "h:8 0",  "::1:80",     "[:80",
        "[]:80",   "[::1]",   "[h]:80", "127.0.0:80", "1.2.3.456:80",
        "a..b:80", ".a:80",   "a/b:80", "unix:/a:80", " h:80",
        "h\r\n:80"
    };

    size_t              i;
    ngx_rivet_address_t address;

    for (i = 0; i < sizeof(good) / sizeof(good[0]); i++) {
        CHECK_INT(ngx_rivet_address_parse(&address, STR(good[i])), NGX_OK);
        CHECK_INT(address.socklen != 0, i < 2);
    }

    for (i = 0; i < sizeof(bad) / sizeof(bad[0]); i++) {
        if (ngx_rivet_address_parse(&address, STR(bad[i])) == NGX_OK) {
            FAIL("\"%s\" was taken", bad[i]);
        }
    }
}


static ngx_flag_t
allowed(const char *text, ngx_array_t *allow)
{
    ngx_rivet_address_t address;

    CHECK_INT(ngx_rivet_address_parse(&address, STR(text)), NGX_OK);

    return ngx_rivet_address_is_allowed(&address.sockaddr.sockaddr, allow);
}


TEST(link_local_multicast_and_unspecified_addresses_need_allowing)
{
    static const char *const special[] = {
        "169.254.7.7:1", "[::ffff:169.254.7.7]:1",
        "0.0.0.0:1",     "224.0.0.1:1",
        "[::]:1",        "[fe80::1]:1",
        "[ff02::1]:1"
    };

    size_t       i;
    ngx_conf_t   cf = { .pool = pool };
    ngx_array_t *allow = NULL;

    CHECK_INT(ngx_rivet_conf_cidr(&cf, STR("169.254.7.0/24"), &allow), NGX_OK);

    for (i = 0; i < sizeof(special) / sizeof(special[0]); i++) {
        CHECK(!allowed(special[i], NULL));
        CHECK_INT(allowed(special[i], allow), i < 2);
    }

    CHECK(allowed("127.0.0.1:1", NULL) && allowed("[::1]:1", allow));
    CHECK(allowed("169.253.0.1:1", allow) && allowed("223.0.0.1:1", NULL));
}
