/*
 * Fetches that are under way or have just ended, in shared memory: what lets
 * all processes share one read, and remember its answer for a moment without
 * touching the routes. Everything here needs the directory's lock.
 */

#ifndef NGX_RIVET_FETCHES_H
#define NGX_RIVET_FETCHES_H

#include "directory/tables/routes.h"


#define NGX_RIVET_FETCHES 4096

/* How long an answer stands, from when the store was asked. */
#define NGX_RIVET_REMEMBER 200


typedef struct {
    unsigned create : 1;
    unsigned place : 1;
    unsigned route_failed : 1;
} ngx_rivet_fetch_options_t;

typedef struct {
    ngx_rivet_fetch_options_t options;
    ngx_msec_t                started;
    ngx_rivet_answer_e        answer;
    ngx_rivet_route_t         route;
    size_t                    reason_len;
    u_char                    reason[256];
} ngx_rivet_fetch_result_t;

typedef struct {
    ngx_rivet_fingerprint_t fingerprint;
    uint64_t                serial; /* 0 if the slot was never used */
    uint32_t                epoch;  /* of the routes, at its start */
    ngx_pid_t               pid;
    ngx_msec_t heartbeat; /* its process sets this, without the lock */
    unsigned   running : 1;
    unsigned   obsolete : 1; /* by a purge: only who already waits may use it */
    unsigned   watched : 1;  /* by another process */
    ngx_rivet_fetch_result_t result; /* once it has ended */
} ngx_rivet_fetch_slot_t;

typedef struct {
    uint64_t               serial;
    ngx_msec_t             second; /* when "unknown" began to count */
    ngx_uint_t             unknown;
    ngx_rivet_fetch_slot_t slots[NGX_RIVET_FETCHES];
} ngx_rivet_fetches_t;


/* The actor's latest fetch, unless it is obsolete or abandoned. */
ngx_rivet_fetch_slot_t *ngx_rivet_fetches_find(
    ngx_rivet_fetches_t *fetches, ngx_rivet_fingerprint_t *fingerprint,
    uint32_t epoch);

/* NULL if there is no room. An earlier fetch of the actor is obsolete. */
ngx_rivet_fetch_slot_t *ngx_rivet_fetches_start(
    ngx_rivet_fetches_t *fetches, ngx_rivet_fingerprint_t *fingerprint,
    uint32_t epoch);

void ngx_rivet_fetches_invalidate(ngx_rivet_fetches_t     *fetches,
                                  ngx_rivet_fingerprint_t *fingerprint);

/* The count of this second's fetches that found no actor. */
ngx_uint_t *ngx_rivet_fetches_unknown(ngx_rivet_fetches_t *fetches);

/* Is it running in a process that has died or stopped? */
ngx_flag_t ngx_rivet_fetch_is_abandoned(ngx_rivet_fetch_slot_t *slot);

#endif
