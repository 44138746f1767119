#include "directory/placement/choose.h"
#include "directory/placement/rebalance.h"
#include "directory/traffic/traffic.h"
#include "unit.h"


static ngx_rivet_worker_slot_t *
add(ngx_pool_t *pool, ngx_rivet_workers_t *workers, ngx_uint_t n)
{
    ngx_str_t                id = ngx_rivet_text_format(pool, "w%ui", n);
    ngx_rivet_worker_slot_t *slot = ngx_rivet_workers_add(workers, &id);
    ngx_rivet_worker_t       record = { .address = ngx_string("h:1"),
                                        .pool = ngx_string("p") };

    if (slot) {
        (void) ngx_rivet_workers_update(workers, slot, &record);
    }

    return slot;
}


TEST(the_table_takes_10000_workers_and_a_reused_place_has_a_new_ref)
{
    ngx_uint_t               i;
    ngx_rivet_worker_slot_t *slot;
    ngx_rivet_worker_ref_t   ref;
    ngx_rivet_workers_t     *workers = ngx_pcalloc(pool, sizeof(*workers));

    for (i = 0; i < NGX_RIVET_WORKERS_MAX; i++) {
        CHECK(add(pool, workers, i) != NULL);
    }

    CHECK(add(pool, workers, i) == NULL);

    slot = ngx_rivet_workers_find(workers, STR("w9999"));
    ref = slot->ref;
    CHECK(ngx_rivet_workers_at(workers, ref) == slot);

    ngx_rivet_workers_remove(workers, slot);
    CHECK(ngx_rivet_workers_find(workers, STR("w9999")) == NULL);
    CHECK(add(pool, workers, i) == slot);
    CHECK(ngx_rivet_workers_at(workers, ref) == NULL);
}


TEST(repair_drops_only_the_worker_that_was_being_changed)
{
    ngx_rivet_workers_t     *workers = ngx_pcalloc(pool, sizeof(*workers));
    ngx_rivet_worker_slot_t *first = add(pool, workers, 0);
    ngx_rivet_worker_slot_t *second = add(pool, workers, 1);

    workers->changing = 1;
    ngx_memset(workers->buckets, 0x7f, sizeof(workers->buckets));

    ngx_rivet_workers_repair(workers);

    CHECK(ngx_rivet_workers_find(workers, STR("w0")) == NULL);
    CHECK(ngx_rivet_workers_find(workers, STR("w1")) == second);
    CHECK(add(pool, workers, 2) == first);
}


TEST(placement_is_even_and_a_new_worker_takes_only_its_share)
{
    static uint64_t traffic[1024 * 1024];

    ngx_str_t                id;
    ngx_uint_t               i, counts[11] = { 0 };
    ngx_rivet_worker_slot_t *before, *after, *newcomer;
    ngx_rivet_tables_t      *sh = ngx_pcalloc(pool, sizeof(*sh));

    sh->routes.counts = sh->counts;

    /* placement asks for each worker's health, which is kept here */
    ngx_rivet_traffic_start(&(ngx_rivet_zone_t){ .block = traffic },
                            ngx_cycle->log);

    for (i = 0; i < 10; i++) {
        (void) add(pool, &sh->workers, i);
    }

    newcomer = add(pool, &sh->workers, 10);
    newcomer->info.placement.weight = 3;

    for (i = 0; i < 13000; i++) {
        id = ngx_rivet_text_format(pool, "actor%ui", i);

        before = ngx_rivet_placement_choose(sh, STR("p"), &id, STR("w10"));
        after = ngx_rivet_placement_choose(sh, STR("p"), &id, NULL);

        CHECK(before != newcomer && (after == before || after == newcomer));
        counts[after - sh->workers.slots]++;
    }

    for (i = 0; i < 10; i++) {
        CHECK(counts[i] > 880 && counts[i] < 1120);
    }

    CHECK(counts[10] > 2800 && counts[10] < 3200);
    CHECK(ngx_rivet_placement_choose(sh, STR("other"), &id, NULL) == NULL);
}


TEST(shares_add_up_and_keep_to_capacity_and_a_second_division_moves_none)
{
    uint64_t               total;
    ngx_uint_t             round, i, n;
    ngx_rivet_share_t      shares[8];
    ngx_rivet_placement_t *p;

    for (round = 0; round < 5000; round++) {
        n = 1 + unit_random(8);
        total = 0;

        for (i = 0; i < n; i++) {
            p = &shares[i].placement;
            p->weight = unit_random(4);
            p->actors = unit_random(50);
            p->capacity = unit_random(2) ? 0 : p->actors + unit_random(20);
            total += p->actors;
        }

        (void) ngx_rivet_rebalance_divide(shares, n);

        for (i = 0; i < n; i++) {
            p = &shares[i].placement;
            p->actors = shares[i].share;
            total -= p->actors;

            CHECK(p->capacity == 0 || p->actors <= p->capacity);
        }

        CHECK_INT(total, 0);
        CHECK_INT(ngx_rivet_rebalance_divide(shares, n), 0);
    }
}


TEST(a_lease_that_turns_out_longer_is_not_ended_on_the_old_probe)
{
    ngx_msec_t                 again;
    ngx_rivet_workers_t       *workers = ngx_pcalloc(pool, sizeof(*workers));
    ngx_rivet_worker_slot_t   *slot = add(pool, workers, 0);
    ngx_rivet_lease_evidence_t evidence = { 12000, 0, 10000, 10000 };
    ngx_rivet_worker_t         record = { .address = ngx_string("h:1"),
                                          .pool = ngx_string("p"),
                                          .lease = 10000 };

    (void) ngx_rivet_workers_update(workers, slot, &record);

    CHECK_INT(ngx_rivet_lease_check(&slot->lease, &evidence, &again),
              NGX_RIVET_LEASE_EXPIRED);

    record.lease = 60000;
    evidence.listed = 59500;

    (void) ngx_rivet_workers_update(workers, slot, &record);

    CHECK_INT(ngx_rivet_lease_check(&slot->lease, &evidence, &again),
              NGX_RIVET_LEASE_NEEDS_PROBE);
}
