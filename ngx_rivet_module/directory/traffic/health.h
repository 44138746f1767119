/*
 * Whether a worker is failing, judged by its traffic. No I/O and no locks.
 *
 * Actors are hashed to 64 bits, and each bit holds only the latest outcome. So
 * an actor has one vote, however many requests it gets.
 */

#ifndef NGX_RIVET_HEALTH_H
#define NGX_RIVET_HEALTH_H

#include <ngx_config.h>
#include <ngx_core.h>


typedef enum {
    NGX_RIVET_HEALTHY = 0,
    NGX_RIVET_FAILING, /* most of its actors get errors */
    NGX_RIVET_UNREACHABLE,
    NGX_RIVET_HEALTHS
} ngx_rivet_health_e;

extern const char *const ngx_rivet_healths[NGX_RIVET_HEALTHS];

typedef struct {
    uint64_t good;
    uint64_t bad;
    uint32_t failed_connects; /* in a row */
    uint32_t reached;         /* a connection was made before those */
} ngx_rivet_outcomes_t;

/* Zeroed at first. */
typedef struct {
    ngx_rivet_health_e   state;
    ngx_rivet_outcomes_t outcomes;
    uint64_t             recent; /* the votes since "aged" */
    ngx_msec_t           aged;
    ngx_msec_t           pause; /* between trials */
    ngx_msec_t           trial; /* when the next is due */
} ngx_rivet_health_t;


/* "actor" is a hash. */

static ngx_inline void
ngx_rivet_outcomes_vote(ngx_rivet_outcomes_t *outcomes, uint64_t actor,
                        ngx_flag_t good)
{
    uint64_t bit = (uint64_t) 1 << actor % 64;

    outcomes->good = good ? outcomes->good | bit : outcomes->good & ~bit;
    outcomes->bad = good ? outcomes->bad & ~bit : outcomes->bad | bit;
    outcomes->failed_connects = 0;
    outcomes->reached = 1;
}


/* Takes in what one process has seen since its last report. */
void ngx_rivet_health_update(ngx_rivet_health_t         *health,
                             const ngx_rivet_outcomes_t *news, ngx_msec_t now);

/* Should the worker get no new actor now? */
ngx_flag_t ngx_rivet_health_avoids(ngx_rivet_health_t *health, ngx_msec_t now);

/* It has got one. If that was a trial, the next is due later. */
void ngx_rivet_health_placed(ngx_rivet_health_t *health, ngx_msec_t now);

#endif
