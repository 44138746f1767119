#include "directory/placement/rebalance.h"
#include "directory/placement/choose.h"


#define ngx_rivet_rebalance_room(p)                                            \
    ((p)->capacity ? ngx_max((p)->capacity, (p)->actors) : (uint64_t) 1 << 50)


/* First those that fill up first. The last are rounded up, so the busiest. */

static int ngx_libc_cdecl
ngx_rivet_rebalance_compare(const void *one, const void *two)
{
    const ngx_rivet_placement_t *a = &((ngx_rivet_share_t *) one)->placement;
    const ngx_rivet_placement_t *b = &((ngx_rivet_share_t *) two)->placement;

    int order = ngx_rivet_order(
        ngx_rivet_rebalance_room(a) * ngx_rivet_placement_weight(b),
        ngx_rivet_rebalance_room(b) * ngx_rivet_placement_weight(a));

    if (order == 0) {
        order = ngx_rivet_order(ngx_rivet_placement_weight(a),
                                ngx_rivet_placement_weight(b));
    }

    return order ? order : ngx_rivet_order(a->actors, b->actors);
}


uint64_t
ngx_rivet_rebalance_divide(ngx_rivet_share_t *shares, ngx_uint_t n)
{
    uint64_t               actors = 0, weights = 0, excess = 0, weight;
    ngx_uint_t             i;
    ngx_rivet_placement_t *p;

    for (i = 0; i < n; i++) {
        actors += shares[i].placement.actors;
        weights += ngx_rivet_placement_weight(&shares[i].placement);
    }

    ngx_qsort(shares, n, sizeof(ngx_rivet_share_t),
              ngx_rivet_rebalance_compare);

    for (i = 0; i < n && weights; i++) {
        p = &shares[i].placement;
        weight = ngx_rivet_placement_weight(p);

        shares[i].share =
            ngx_min(actors * weight / weights, ngx_rivet_rebalance_room(p));

        actors -= shares[i].share;
        weights -= weight;
        excess += p->actors - ngx_min(p->actors, shares[i].share);
    }

    return excess;
}


ngx_array_t *
ngx_rivet_rebalance_plan(ngx_rivet_directory_t *dir, const ngx_str_t *name,
                         ngx_pool_t *pool)
{
    uint64_t                 newest = 0;
    ngx_uint_t               top = dir->sh->workers.top;
    ngx_array_t             *plan;
    ngx_rivet_share_t       *shares;
    ngx_rivet_placement_t   *p;
    ngx_rivet_worker_slot_t *slot;

    plan = ngx_array_create(pool, top + 1, sizeof(ngx_rivet_share_t));
    if (plan == NULL) {
        return NULL;
    }

    shares = plan->elts;

    ngx_rivet_directory_lock(dir);

    for (slot = dir->sh->workers.slots; slot < dir->sh->workers.slots + top;
         slot++) {
        p = &slot->info.placement;

        if (!ngx_rivet_placement_is_ready(slot, name)
            || ngx_rivet_placement_fitness(slot, 0) != NGX_RIVET_FIT
            || p->version < newest)
        {
            continue;
        }

        if (p->version > newest) {
            newest = p->version;
            plan->nelts = 0;
        }

        if (p->reports) {
            shares[plan->nelts++] = (ngx_rivet_share_t){ slot->info.id, *p, 0 };
        }
    }

    ngx_rivet_directory_unlock(dir);

    return plan;
}


ngx_flag_t
ngx_rivet_rebalance_can_ask(ngx_rivet_directory_t *dir, const ngx_str_t *worker)
{
    ngx_flag_t               leased;
    ngx_rivet_worker_slot_t *slot;

    ngx_rivet_directory_lock(dir);

    slot = ngx_rivet_workers_find(&dir->sh->workers, worker);
    leased = slot && slot->alive && slot->info.lease;

    ngx_rivet_directory_unlock(dir);

    return leased;
}


ngx_rivet_name_t
ngx_rivet_rebalance_heir(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                         ngx_rivet_actor_t *actor, const ngx_str_t *wanted)
{
    ngx_str_t                pool = actor->pool;
    ngx_rivet_name_t         heir = { 0 };
    ngx_rivet_worker_slot_t *slot;

    ngx_rivet_directory_lock(dir);

    slot = ngx_rivet_workers_find(&dir->sh->workers, &actor->worker);

    if (pool.len == 0 && slot) {
        pool = ngx_rivet_name_text(&slot->info.pool);
    }

    slot = wanted->len
               ? ngx_rivet_workers_find(&dir->sh->workers, wanted)
               : ngx_rivet_placement_choose(dir->sh, &pool, id, &actor->worker);

    if (slot && ngx_rivet_placement_is_ready(slot, &pool)
        && !ngx_rivet_placement_is_full(&slot->info.placement)
        && !ngx_rivet_name_is(&slot->info.id, &actor->worker)
        && (wanted->len
            || ngx_rivet_placement_fitness(slot, 0) == NGX_RIVET_FIT))
    {
        heir = slot->info.id;
    }

    ngx_rivet_directory_unlock(dir);

    return heir;
}
