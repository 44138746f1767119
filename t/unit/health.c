#include "directory/traffic/health.h"
#include "unit.h"


/* The actors from "first" to "last" each have this outcome. */

static ngx_rivet_health_e
report(ngx_rivet_health_t *health, ngx_msec_t now, uint64_t first,
       uint64_t last, ngx_flag_t good)
{
    ngx_rivet_outcomes_t news = { 0 };

    while (first <= last) {
        ngx_rivet_outcomes_vote(&news, first++, good);
    }

    ngx_rivet_health_update(health, &news, now);

    return health->state;
}


TEST(a_minority_of_actors_does_not_condemn_however_busy)
{
    ngx_msec_t         now;
    ngx_rivet_health_t health = { 0 };

    for (now = 0; now < 100000; now += 100) {
        if (now % 5000 == 0) {
            (void) report(&health, now, 10, 19, 1);
        }

        CHECK_INT(report(&health, now, 0, 8, 0), NGX_RIVET_HEALTHY);
    }
}


TEST(old_successes_do_not_hide_a_failure)
{
    ngx_rivet_health_t health = { 0 };

    (void) report(&health, 50000, 0, 63, 1);

    CHECK_INT(report(&health, 51000, 0, 4, 0), NGX_RIVET_HEALTHY);
    CHECK_INT(report(&health, 71000, 0, 4, 0), NGX_RIVET_FAILING);
}


TEST(rare_failures_add_up_only_without_a_success_in_between)
{
    ngx_msec_t         i;
    ngx_rivet_health_t quiet = { 0 }, mixed = { 0 };

    for (i = 1; i <= 20; i++) {
        CHECK_INT(report(&quiet, i * 600000, i, i, 0),
                  i < 3 ? NGX_RIVET_HEALTHY : NGX_RIVET_FAILING);

        CHECK_INT(report(&mixed, i * 600000, i, i, 0), NGX_RIVET_HEALTHY);
        (void) report(&mixed, i * 600000 + 300000, 0, 0, 1);
    }
}


TEST(failed_connects_count_in_a_row_across_reports)
{
    ngx_rivet_health_t   health = { 0 };
    ngx_rivet_outcomes_t two = { .failed_connects = 2 };

    ngx_rivet_health_update(&health, &two, 1);
    (void) report(&health, 2, 0, 0, 1);
    ngx_rivet_health_update(&health, &two, 3);
    CHECK_INT(health.state, NGX_RIVET_HEALTHY);

    ngx_rivet_health_update(&health, &two, 4);
    CHECK_INT(health.state, NGX_RIVET_UNREACHABLE);
    CHECK_INT(report(&health, 5, 0, 0, 1), NGX_RIVET_HEALTHY);
}


TEST(trials_come_one_at_a_time_and_ever_more_seldom_as_the_clock_wraps)
{
    ngx_msec_t pauses[] = { 10000, 20000, 40000, 80000, 160000, 160000 };
    ngx_msec_t now = (ngx_msec_t) -50000;
    ngx_uint_t i;
    ngx_rivet_health_t health = { 0 };

    (void) report(&health, now, 0, 9, 0);

    for (i = 0; i < sizeof(pauses) / sizeof(pauses[0]); i++) {
        now += pauses[i];

        CHECK_INT(report(&health, now - 1, 0, 9, 0), NGX_RIVET_FAILING);
        CHECK(ngx_rivet_health_avoids(&health, now - 1));
        CHECK(!ngx_rivet_health_avoids(&health, now));

        ngx_rivet_health_placed(&health, now);
        CHECK(ngx_rivet_health_avoids(&health, now));
    }

    CHECK_INT(report(&health, now, 20, 20, 1), NGX_RIVET_HEALTHY);
    CHECK(!ngx_rivet_health_avoids(&health, now));
}
