/*
 * What the gateway's requests have met with, by worker and by pool. A process
 * counts in its own memory, and adds that to a zone ten times a second.
 */

#ifndef NGX_RIVET_TRAFFIC_H
#define NGX_RIVET_TRAFFIC_H

#include "core/stats/histogram.h"
#include "core/zone.h"
#include "directory/directory.h"
#include "directory/traffic/health.h"


/* With the last, which stands for all that have no place of their own. */
#define NGX_RIVET_POOLS 65


typedef struct {
    uint64_t              requests; /* attempts, that is */
    uint64_t              errors;
    ngx_rivet_histogram_t latency; /* until the head of the response */
} ngx_rivet_counts_t;

/* One process's counts for one worker. Zeroed, and never freed. */
typedef struct ngx_rivet_tally_s ngx_rivet_tally_t;

struct ngx_rivet_tally_s {
    ngx_flag_t           listed; /* among those to be reported */
    ngx_rivet_outcomes_t outcomes;
    ngx_rivet_counts_t   counts;

    ngx_rivet_tally_t       *next;
    ngx_uint_t               sockets;
    ngx_msec_t               second; /* in which they were last reported */
    ngx_rivet_worker_ref_t   ref;
    ngx_rivet_worker_info_t *info;
};

/* The whole gateway's, for a worker or a pool. */
typedef struct {
    ngx_rivet_counts_t counts;
    ngx_uint_t         sockets; /* up to two seconds ago */
    ngx_rivet_health_e health;  /* of a worker */
} ngx_rivet_traffic_t;

typedef struct {
    ngx_rivet_histogram_t lookups;
    uint64_t              unavailable[NGX_RIVET_CAUSES];
} ngx_rivet_traffic_totals_t;


/* "size" is that of the table of routes, with which references change. */
ngx_int_t ngx_rivet_traffic_create(ngx_conf_t *cf, ngx_rivet_zone_t *zone,
                                   ngx_rivet_store_t *store, size_t size);
void      ngx_rivet_traffic_start(ngx_rivet_zone_t *zone, ngx_log_t *log);

/* Adds what this process has counted. It is called by a timer too. */
void ngx_rivet_traffic_report(void);


/* Counting. Successes take no lock, and touch no shared memory. */

/* Before the first count, and before "info" changes. It must last. */
void ngx_rivet_tally_assign(ngx_rivet_tally_t       *tally,
                            ngx_rivet_worker_ref_t   ref,
                            ngx_rivet_worker_info_t *info);

void ngx_rivet_tally_answer(ngx_rivet_tally_t       *tally,
                            ngx_rivet_fingerprint_t *actor, ngx_flag_t good,
                            ngx_msec_t latency);
void ngx_rivet_tally_no_answer(ngx_rivet_tally_t       *tally,
                               ngx_rivet_fingerprint_t *actor);
void ngx_rivet_tally_no_connection(ngx_rivet_tally_t *tally);
void ngx_rivet_tally_sockets(ngx_rivet_tally_t *tally, ngx_int_t change);

void ngx_rivet_traffic_count_lookup(ngx_msec_t waited);
void ngx_rivet_traffic_count_unavailable(ngx_rivet_cause_e cause);


/* Placement. Both may be called with the directory's lock. */

/* Should the worker get no new actor, if another can? Takes no lock. */
ngx_flag_t ngx_rivet_traffic_avoids(ngx_rivet_worker_ref_t ref);

/* An unhealthy worker is tried again with one actor at a time. */
void ngx_rivet_traffic_placed(ngx_rivet_worker_ref_t ref);


/* Reading. These make copies. */

void ngx_rivet_traffic_of_worker(ngx_rivet_worker_ref_t ref,
                                 ngx_rivet_traffic_t   *traffic);
void ngx_rivet_traffic_totals(ngx_rivet_traffic_totals_t *totals);

/* A pool's place, below NGX_RIVET_POOLS. It keeps it while it is in use. */
ngx_uint_t ngx_rivet_traffic_pool(ngx_rivet_name_t *name);

/* The name is empty if the place has never been used. */
void ngx_rivet_traffic_of_pool(ngx_uint_t place, ngx_rivet_name_t *name,
                               ngx_rivet_traffic_t *traffic);

#endif
