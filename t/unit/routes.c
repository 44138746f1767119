#include "directory/tables/routes.h"
#include "core/digest.h"
#include "unit.h"


static ngx_rivet_routes_t          routes;
static ngx_rivet_directory_stats_t stats;


static void
init(ngx_pool_t *pool, size_t size)
{
    stats = (ngx_rivet_directory_stats_t){ 0 };
    routes.counts = NULL;

    ngx_rivet_routes_init(&routes, ngx_pcalloc(pool, size), size, &stats);
}


static ngx_rivet_route_entry_t
entry(uint64_t n)
{
    u_char                  digest[NGX_RIVET_DIGEST_LEN];
    ngx_str_t               id = { sizeof(n), (u_char *) &n };
    ngx_rivet_route_entry_t e = { .generation = n };

    CHECK_INT(ngx_rivet_digest(digest, &id, 1), NGX_OK);
    ngx_memcpy(&e.fingerprint, digest, sizeof(e.fingerprint));

    return e;
}


TEST(routes_of_64_bytes_each_all_fit)
{
    uint64_t                i, n = 100000;
    ngx_rivet_route_entry_t e, found;

    init(pool, n * 64);

    for (i = 0; i < n; i++) {
        e = entry(i);
        ngx_rivet_routes_put(&routes, &e);
    }

    CHECK_INT(stats.evictions, 0);

    for (i = 0; i < n; i++) {
        e = entry(i);
        CHECK_INT(ngx_rivet_routes_get(&routes, &e.fingerprint, &found),
                  NGX_OK);
        CHECK_INT(found.generation, i);
    }
}


TEST(a_full_table_may_forget_but_never_gives_an_old_or_foreign_route)
{
    uint32_t                i, n, action, model[2000] = { 0 };
    ngx_int_t               rc;
    ngx_rivet_route_entry_t e, found;

    init(pool, (size_t) 16 * 1024);

    for (i = 1; i < 200000; i++) {
        n = unit_random(2000);
        e = entry(n);
        action = unit_random(10000);

        if (action == 0) {
            ngx_rivet_routes_clear(&routes);
            ngx_memzero(model, sizeof(model));

        } else if (action < 1000) {
            ngx_rivet_routes_drop(&routes, &e.fingerprint);
            model[n] = 0;

        } else if (action < 5000) {
            e.worker = model[n] = i;
            ngx_rivet_routes_put(&routes, &e);
        }

        rc = ngx_rivet_routes_get(&routes, &e.fingerprint, &found);

        CHECK(rc == NGX_OK ? found.worker == model[n] && found.generation == n
                           : model[n] != i);
        CHECK(stats.routes <= stats.capacity);
    }

    CHECK(stats.evictions > 0);
}


TEST(the_routes_to_each_worker_are_counted_through_moves_and_evictions)
{
    uint32_t                i, n, counted[4] = { 0 };
    ngx_rivet_route_entry_t e, found;

    init(pool, (size_t) 16 * 1024);
    routes.counts = ngx_pcalloc(pool, 4 * sizeof(ngx_rivet_route_count_t));

    for (i = 0; i < 20000; i++) {
        e = entry(i * 7919 % 1999);
        e.worker = 1 + i % 3;

        if (i % 5) {
            ngx_rivet_routes_put(&routes, &e);

        } else {
            ngx_rivet_routes_drop(&routes, &e.fingerprint);
        }
    }

    for (n = 0; n < 1999; n++) {
        e = entry(n);

        if (ngx_rivet_routes_get(&routes, &e.fingerprint, &found) == NGX_OK) {
            counted[found.worker]++;
        }
    }

    CHECK(stats.evictions > 0);

    for (i = 1; i < 4; i++) {
        CHECK_INT(ngx_rivet_routes_to(&routes, i), counted[i]);
    }

    /* the next worker in the same place */
    CHECK_INT(ngx_rivet_routes_to(&routes, 1 << 14 | 1), 0);
}


TEST(a_change_that_was_cut_short_is_never_read_and_clearing_mends_it)
{
    ngx_rivet_route_entry_t e = entry(1), found;

    init(pool, sizeof(ngx_rivet_route_set_t));

    ngx_rivet_routes_put(&routes, &e);
    routes.sets[0].sequence++;
    CHECK_INT(ngx_rivet_routes_get(&routes, &e.fingerprint, &found), NGX_AGAIN);

    ngx_rivet_routes_clear(&routes);
    CHECK_INT(ngx_rivet_routes_get(&routes, &e.fingerprint, &found),
              NGX_DECLINED);

    ngx_rivet_routes_put(&routes, &e);
    CHECK_INT(ngx_rivet_routes_get(&routes, &e.fingerprint, &found), NGX_OK);
}


TEST(doubt_keeps_every_route_and_lasts_until_each_is_put_again)
{
    uint64_t                i;
    ngx_rivet_route_entry_t e, found;

    init(pool, sizeof(ngx_rivet_route_set_t));

    for (i = 0; i < 30; i++) {
        if (i == 20) {
            ngx_rivet_routes_doubt(&routes);
        }

        e = entry(i < 20 ? i : i - 20);
        e.due = (uint32_t) ngx_current_msec + 1000;
        ngx_rivet_routes_put(&routes, &e);
    }

    for (i = 0; i < 20; i++) {
        e = entry(i);
        CHECK_INT(ngx_rivet_routes_get(&routes, &e.fingerprint, &found),
                  NGX_OK);
        CHECK_INT(found.doubtful, i >= 10);
        CHECK_INT(ngx_rivet_route_is_due(&found, 1000), i >= 10);
    }
}


TEST(a_route_is_due_however_long_it_lay_unused)
{
    ngx_msec_t              days, now = ngx_current_msec, period = 300000;
    ngx_rivet_route_entry_t e = { .due = (uint32_t) (now + period) };

    CHECK(!ngx_rivet_route_is_due(&e, period));

    for (days = 0; days < 100; days++) {
        e.due = (uint32_t) (now - days * 24 * 60 * 60 * 1000);
        CHECK(ngx_rivet_route_is_due(&e, period));
    }
}
