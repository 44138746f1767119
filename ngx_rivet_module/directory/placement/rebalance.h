/* Which workers are to give actors up, and to whom. No I/O. */

#ifndef NGX_RIVET_REBALANCE_H
#define NGX_RIVET_REBALANCE_H

#include "directory/directory.h"


typedef struct {
    ngx_rivet_name_t      worker;
    ngx_rivet_placement_t placement;
    uint64_t              share; /* how many actors it should have */
} ngx_rivet_share_t;


/*
 * An array of ngx_rivet_share_t, or NULL: the fit and ready workers of the
 * newest version in pool "name" that report their actors.
 */
ngx_array_t *ngx_rivet_rebalance_plan(ngx_rivet_directory_t *dir,
                                      const ngx_str_t *name, ngx_pool_t *pool);

/*
 * Sets the shares, which add up to the actors, and reorders the array. Returns
 * how many actors are above their worker's share.
 */
uint64_t ngx_rivet_rebalance_divide(ngx_rivet_share_t *shares, ngx_uint_t n);

/* Is the worker alive, with a lease? No other is bound to hand over. */
ngx_flag_t ngx_rivet_rebalance_can_ask(ngx_rivet_directory_t *dir,
                                       const ngx_str_t       *worker);

/*
 * The worker to which an actor should go from its owner: "wanted", unless that
 * is empty. The name is empty if there is none that can take it.
 */
ngx_rivet_name_t ngx_rivet_rebalance_heir(ngx_rivet_directory_t *dir,
                                          const ngx_str_t       *id,
                                          ngx_rivet_actor_t     *actor,
                                          const ngx_str_t       *wanted);

#endif
