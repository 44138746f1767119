#include "directory/tables/lease.h"
#include "unit.h"


/* Lists as often as it is asked to, from "start"; returns when it expires. */

static ngx_msec_t
expiry(ngx_msec_t start, ngx_msec_t length, ngx_msec_t steady,
       ngx_msec_t writable)
{
    ngx_msec_t                 again;
    ngx_rivet_lease_t          lease = { .length = length };
    ngx_rivet_lease_evidence_t evidence = { .listed = start,
                                            .steady = start + steady,
                                            .probe_sent = start - 1 };

    ngx_rivet_lease_renew(&lease, start);

    for (;;) {
        switch (ngx_rivet_lease_check(&lease, &evidence, &again)) {

        case NGX_RIVET_LEASE_EXPIRED:
            return evidence.listed - start;

        case NGX_RIVET_LEASE_NEEDS_PROBE:
            if (evidence.listed - start >= writable) {
                evidence.probe_sent = evidence.probe_done = evidence.listed;
            }

            evidence.listed += 100;
            break;

        default:
            CHECK(ngx_rivet_after(again, evidence.listed) > 0);
            evidence.listed = again;
        }
    }
}


TEST(a_lease_expires_after_its_length_and_soon_even_as_the_clock_wraps)
{
    ngx_uint_t i;
    ngx_msec_t length, took;

    for (i = 0; i < 1000; i++) {
        length = 1 + unit_random(20000);
        took = expiry((ngx_msec_t) 0 - unit_random(30000), length, 0, 0);

        CHECK(took > length && took <= length + 1200);
    }
}


TEST(an_outage_gives_a_whole_lease_again)
{
    CHECK_INT(expiry(5000, 10000, 60000, 0), 70200);
}


TEST(nothing_expires_until_a_while_after_the_store_took_a_write)
{
    CHECK_INT(expiry(5000, 10000, 0, 30000), 31200);
}


TEST(a_renewal_voids_the_probe)
{
    ngx_msec_t                 again;
    ngx_rivet_lease_t          lease = { .length = 1000 };
    ngx_rivet_lease_evidence_t evidence = { 9000, 0, 1000, 1000 };

    CHECK_INT(ngx_rivet_lease_check(&lease, &evidence, &again),
              NGX_RIVET_LEASE_EXPIRED);

    ngx_rivet_lease_renew(&lease, 5000);

    CHECK_INT(ngx_rivet_lease_check(&lease, &evidence, &again),
              NGX_RIVET_LEASE_NEEDS_PROBE);

    /* a new probe does not bring the old result back */

    evidence.probe_sent = evidence.probe_done = 9000;

    CHECK_INT(ngx_rivet_lease_check(&lease, &evidence, &again),
              NGX_RIVET_LEASE_HOLDS);
    CHECK(lease.has_probe && !lease.expired);
}
