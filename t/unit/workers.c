#include "directory/tables/workers.h"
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
    ngx_str_t                id;
    ngx_uint_t               i, counts[11] = { 0 };
    ngx_rivet_worker_slot_t *before, *after, *newcomer;
    ngx_rivet_workers_t     *workers = ngx_pcalloc(pool, sizeof(*workers));

    for (i = 0; i < 10; i++) {
        (void) add(pool, workers, i);
    }

    newcomer = add(pool, workers, 10);

    for (i = 0; i < 11000; i++) {
        id = ngx_rivet_text_format(pool, "actor%ui", i);

        newcomer->info.state = NGX_RIVET_DRAINING;
        before = ngx_rivet_workers_choose(workers, STR("p"), &id);

        newcomer->info.state = NGX_RIVET_READY;
        after = ngx_rivet_workers_choose(workers, STR("p"), &id);

        CHECK(before != newcomer && (after == before || after == newcomer));
        counts[after - workers->slots]++;
    }

    for (i = 0; i < 11; i++) {
        CHECK(counts[i] > 880 && counts[i] < 1120);
    }

    CHECK(ngx_rivet_workers_choose(workers, STR("other"), &id) == NULL);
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
