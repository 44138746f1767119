#include "directory/placement/choose.h"
#include "directory/traffic/traffic.h"

#include <math.h>


/* A placement that has not ended by then was that of a process that died. */
#define NGX_RIVET_PLACING_TIME 30000


typedef struct {
    ngx_rivet_worker_slot_t *slot;
    ngx_rivet_fitness_e      fitness;
    uint64_t                 version;
    uint64_t                 load;
    uint64_t                 hash;
    uint64_t                 weight;
} ngx_rivet_candidate_t;


ngx_flag_t
ngx_rivet_placement_is_ready(ngx_rivet_worker_slot_t *slot,
                             const ngx_str_t         *pool)
{
    return slot->alive && !slot->broken && slot->info.state == NGX_RIVET_READY
           && ngx_rivet_name_is(&slot->info.pool, pool);
}


ngx_rivet_fitness_e
ngx_rivet_placement_fitness(ngx_rivet_worker_slot_t *slot, ngx_flag_t trial)
{
    ngx_rivet_traffic_t traffic;

    if (!trial) {
        ngx_rivet_traffic_of_worker(slot->ref, &traffic);
    }

    if (trial ? ngx_rivet_traffic_avoids(slot->ref)
              : traffic.health != NGX_RIVET_HEALTHY)
    {
        return NGX_RIVET_UNFIT_FAILING;
    }

    return slot->lease.overdue ? NGX_RIVET_UNFIT_LATE : NGX_RIVET_FIT;
}


static ngx_uint_t
ngx_rivet_placement_pending(ngx_rivet_worker_slot_t *slot)
{
    return ngx_rivet_since(slot->placed_at) < NGX_RIVET_PLACING_TIME
               ? slot->placing
               : 0;
}


static ngx_rivet_candidate_t
ngx_rivet_placement_rate(ngx_rivet_tables_t *sh, ngx_rivet_worker_slot_t *slot,
                         uint64_t actor, ngx_flag_t trial)
{
    uint64_t               x = slot->seed ^ actor;
    ngx_rivet_placement_t *p = &slot->info.placement;

    x = (x ^ (x >> 32)) * 0x9e3779b97f4a7c15;
    x = (x ^ (x >> 29)) * 0xbf58476d1ce4e5b9;
    x ^= x >> 32;

    return (ngx_rivet_candidate_t){
        .slot = slot,
        .fitness = ngx_rivet_placement_fitness(slot, trial),
        .version = p->version,
        .load = ngx_rivet_routes_to(&sh->routes, slot->ref)
                + ngx_rivet_placement_pending(slot),
        .hash = x >> 1,
        .weight = ngx_rivet_placement_weight(p),
    };
}


/* Rendezvous hashing, in which a worker wins in proportion to its weight. */

static ngx_flag_t
ngx_rivet_placement_wins_draw(ngx_rivet_candidate_t *a,
                              ngx_rivet_candidate_t *b)
{
    if (a->weight == b->weight) {
        return a->hash > b->hash;
    }

    return log(ldexp((double) a->hash, -63)) * (double) b->weight
           > log(ldexp((double) b->hash, -63)) * (double) a->weight;
}


static ngx_flag_t
ngx_rivet_placement_has_less(ngx_rivet_candidate_t *a, ngx_rivet_candidate_t *b)
{
    int order =
        ngx_rivet_order((b->load + 1) * a->weight, (a->load + 1) * b->weight);

    return order ? order > 0 : a->hash > b->hash;
}


static int
ngx_rivet_placement_rank(ngx_rivet_candidate_t *a, ngx_rivet_candidate_t *b)
{
    return a->fitness != b->fitness ? ngx_rivet_order(a->fitness, b->fitness)
                                    : ngx_rivet_order(a->version, b->version);
}


/*
 * Routes are a measure of load only where workers let idle actors go. Others
 * keep theirs for good, and a new one among them would get all the new actors.
 */

ngx_rivet_worker_slot_t *
ngx_rivet_placement_choose(ngx_rivet_tables_t *sh, const ngx_str_t *pool,
                           const ngx_str_t *actor, const ngx_str_t *except)
{
    int                      rank;
    uint64_t                 hash = ngx_rivet_workers_hash(actor);
    ngx_flag_t               by_load = 0;
    ngx_rivet_candidate_t    next, drawn = { 0 }, least = { 0 };
    ngx_rivet_worker_info_t *info;
    ngx_rivet_worker_slot_t *slot;

    for (slot = sh->workers.slots; slot < sh->workers.slots + sh->workers.top;
         slot++)
    {
        info = &slot->info;

        if (!ngx_rivet_placement_is_ready(slot, pool)
            || ngx_rivet_placement_is_full(&info->placement)
            || (except && ngx_rivet_name_is(&info->id, except)))
        {
            continue;
        }

        next = ngx_rivet_placement_rate(sh, slot, hash, except == NULL);
        rank = drawn.slot ? ngx_rivet_placement_rank(&next, &drawn) : 1;

        if (rank < 0) {
            continue;
        }

        if (rank > 0 || ngx_rivet_placement_wins_draw(&next, &drawn)) {
            drawn = next;
        }

        if (rank > 0 || ngx_rivet_placement_has_less(&next, &least)) {
            least = next;
        }

        by_load =
            (rank > 0 || by_load) && (next.version || info->placement.reports);
    }

    return by_load ? least.slot : drawn.slot;
}


ngx_rivet_worker_ref_t
ngx_rivet_placement_begin(ngx_rivet_worker_slot_t *slot)
{
    slot->placing = ngx_rivet_placement_pending(slot) + 1;
    slot->placed_at = ngx_current_msec;

    ngx_rivet_traffic_placed(slot->ref);

    return slot->ref;
}


void
ngx_rivet_placement_end(ngx_rivet_tables_t *sh, ngx_rivet_worker_ref_t *ref)
{
    ngx_rivet_worker_slot_t *slot = ngx_rivet_workers_at(&sh->workers, *ref);

    if (slot && slot->placing) {
        slot->placing--;
    }

    *ref = 0;
}
