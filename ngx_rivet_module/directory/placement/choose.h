/* Which worker gets an actor. No I/O. */

#ifndef NGX_RIVET_CHOOSE_H
#define NGX_RIVET_CHOOSE_H

#include "directory/tables/tables.h"


#define ngx_rivet_order(a, b) (((a) > (b)) - ((a) < (b)))


/* From the worst to the best. */
typedef enum {
    NGX_RIVET_UNFIT_FAILING = 0,
    NGX_RIVET_UNFIT_LATE, /* with its renewal */
    NGX_RIVET_FIT
} ngx_rivet_fitness_e;


/* These need the directory's lock. */

ngx_flag_t ngx_rivet_placement_is_ready(ngx_rivet_worker_slot_t *slot,
                                        const ngx_str_t         *pool);

/* With "trial", a failing worker is fit whenever it is due to be tried again.
 */
ngx_rivet_fitness_e ngx_rivet_placement_fitness(ngx_rivet_worker_slot_t *slot,
                                                ngx_flag_t               trial);

/*
 * NULL if the pool has no ready worker with room. "except" is NULL, or the
 * owner of a running actor, which is not to be used for a trial.
 */
ngx_rivet_worker_slot_t *ngx_rivet_placement_choose(ngx_rivet_tables_t *sh,
                                                    const ngx_str_t    *pool,
                                                    const ngx_str_t    *actor,
                                                    const ngx_str_t    *except);

/*
 * Between these two, an actor counts for the worker although it has no route
 * yet. The second zeroes the reference, and does nothing if it is zero.
 */
ngx_rivet_worker_ref_t ngx_rivet_placement_begin(ngx_rivet_worker_slot_t *slot);
void                   ngx_rivet_placement_end(ngx_rivet_tables_t     *sh,
                                               ngx_rivet_worker_ref_t *ref);

#endif
