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
    unsigned keep_absence : 1;
} ngx_rivet_fetch_options_t;

typedef struct {
    ngx_rivet_fetch_options_t options;
    ngx_msec_t                started;
    ngx_flag_t                read; /* it has seen the actor's record */
    ngx_rivet_answer_e        answer;
    ngx_rivet_route_t         route;
    ngx_rivet_cause_e         cause;
    ngx_uint_t                readied; /* the workers', if it found none */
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

/* The fetches of one second that found no actor. */
typedef struct {
    ngx_msec_t began;
    ngx_uint_t total;
    ngx_uint_t clients; /* that have any */
    uint32_t   counts[NGX_RIVET_CLIENT_GROUPS];
} ngx_rivet_unknown_t;

typedef struct {
    uint64_t               serial;
    ngx_flag_t             failing;  /* the store failed the last to end */
    ngx_msec_t             last_try; /* the start of the last in an outage */
    ngx_rivet_unknown_t    unknown;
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

void ngx_rivet_unknown_count(ngx_rivet_unknown_t *unknown, ngx_uint_t client);

/* Is this second's limit reached, and has the client had its equal share? */
ngx_flag_t ngx_rivet_unknown_is_spent(ngx_rivet_unknown_t *unknown,
                                      ngx_uint_t client, ngx_uint_t limit);

/* Is it running in a process that has died or stopped? */
ngx_flag_t ngx_rivet_fetch_is_abandoned(ngx_rivet_fetch_slot_t *slot);

#endif
