/*
 * Lookups that are under way or have just ended, in shared memory: what lets
 * all processes share one read, and remember its answer for a moment without
 * touching the routes. Everything here needs the directory's lock.
 */

#ifndef NGX_RIVET_FLIGHTS_H
#define NGX_RIVET_FLIGHTS_H

#include "directory/directory.h"


#define NGX_RIVET_FLIGHTS 4096

/* How long an answer stands, from when the store was asked. */
#define NGX_RIVET_REMEMBER 200


typedef struct {
    unsigned create : 1;
    unsigned place : 1;
    unsigned route_failed : 1;
} ngx_rivet_errand_t;

typedef struct {
    ngx_rivet_errand_t errand;
    ngx_msec_t         started;
    ngx_rivet_answer_e answer;
    ngx_rivet_route_t  route;
    size_t             reason_len;
    u_char             reason[256];
} ngx_rivet_outcome_t;

typedef struct {
    ngx_rivet_fingerprint_t fingerprint;
    uint64_t                serial; /* 0 if the place was never used */
    uint32_t                epoch;  /* of the routes, at its start */
    ngx_pid_t               pid;
    ngx_msec_t              beat; /* its process sets this, without the lock */
    unsigned                running : 1;
    unsigned overtaken : 1; /* by a purge: only who already waits may use it */
    unsigned watched : 1;   /* by another process */
    ngx_rivet_outcome_t outcome;
} ngx_rivet_flight_t;

typedef struct {
    uint64_t           serial;
    ngx_rivet_flight_t places[NGX_RIVET_FLIGHTS];
} ngx_rivet_flights_t;


/* The actor's latest flight, unless it is overtaken or abandoned. */
ngx_rivet_flight_t *ngx_rivet_flights_find(ngx_rivet_flights_t     *flights,
                                           ngx_rivet_fingerprint_t *fingerprint,
                                           uint32_t                 epoch);

/* NULL if there is no room. An earlier flight for the actor is overtaken. */
ngx_rivet_flight_t *ngx_rivet_flights_start(
    ngx_rivet_flights_t *flights, ngx_rivet_fingerprint_t *fingerprint,
    uint32_t epoch);

void ngx_rivet_flights_overtake(ngx_rivet_flights_t     *flights,
                                ngx_rivet_fingerprint_t *fingerprint);

/* Is it running in a process that has died or stopped? */
ngx_flag_t ngx_rivet_flight_is_abandoned(ngx_rivet_flight_t *flight);

#endif
