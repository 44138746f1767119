/* Asks the store where an actor lives, and gives it a worker if it needs one.
 */

#ifndef NGX_RIVET_FETCH_H
#define NGX_RIVET_FETCH_H

#include "directory/tables/tables.h"


typedef struct ngx_rivet_actor_fetch_s ngx_rivet_actor_fetch_t;

struct ngx_rivet_actor_fetch_s {
    /* The caller's. The handler runs once the tables have the result. */
    void (*handler)(ngx_rivet_actor_fetch_t *fetch);
    ngx_queue_t waiters;

    ngx_rivet_edit_t       *edit; /* whose pool this is in */
    ngx_rivet_fetch_slot_t *slot;
    uint64_t serial; /* the slot is this fetch's while it has the same */
    ngx_rivet_spec_t         spec;
    ngx_flag_t               creating;
    ngx_uint_t               client;  /* who is to pay if there is no actor */
    ngx_rivet_worker_ref_t   placing; /* the worker that it has chosen */
    ngx_rivet_fetch_result_t result;
};


/* With the lock; start its edit without. NULL if there is no room. */
ngx_rivet_actor_fetch_t *ngx_rivet_fetch_prepare(
    ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
    ngx_rivet_fetch_options_t options);

/* May this process start one more? */
ngx_flag_t ngx_rivet_fetch_has_room(void);

/* The slot's fetch, if it is running in this process. */
ngx_rivet_actor_fetch_t *ngx_rivet_fetch_local(ngx_rivet_directory_t  *dir,
                                               ngx_rivet_fetch_slot_t *slot);

/* Shows other processes that this one's fetches are not abandoned. */
void ngx_rivet_fetch_heartbeat(void);

#endif
