/* The directory's zone: its tables, and the one lock over them. */

#ifndef NGX_RIVET_TABLES_H
#define NGX_RIVET_TABLES_H

#include "core/zone.h"
#include "directory/tables/changes.h"
#include "directory/tables/fetches.h"
#include "directory/tables/workers.h"


typedef struct {
    ngx_rivet_routes_t routes;
    ngx_rivet_routes_t absences; /* apart, so that they push no route out */
    u_char             salt[16];

    /* On other cache lines than the above, which every request reads. */
    u_char padding[NGX_CPU_CACHE_LINE];

    ngx_rivet_lock_t            lock;
    ngx_rivet_directory_stats_t stats;
    ngx_rivet_directory_stats_t absence_stats;
    ngx_flag_t reloaded; /* broadcasts still go to the zone that it replaces */

    ngx_rivet_changes_t changes;
    ngx_rivet_fetches_t fetches;
    ngx_rivet_workers_t workers;

    ngx_rivet_route_count_t counts[NGX_RIVET_WORKERS_MAX];
} ngx_rivet_tables_t;

/* Constant once started. What a process changes is static in its own file. */
struct ngx_rivet_directory_s {
    ngx_rivet_zone_t           zone;
    ngx_rivet_directory_conf_t conf;
    ngx_rivet_store_t         *store;
    ngx_rivet_bus_t           *bus;
    ngx_rivet_tables_t        *sh;
};


#define ngx_rivet_directory_unlock(dir) ngx_rivet_unlock(&(dir)->sh->lock)

/* With the lock: is it for this gateway to end the worker's lease? */
#define ngx_rivet_directory_watches(dir, slot)                                 \
    ((slot)->alive && !(slot)->broken && (slot)->lease.length                  \
     && !ngx_rivet_store_is_readonly((dir)->store))

/* A fetch alone may fail for one bad object, and a listing for lack of rights.
 */
#define ngx_rivet_directory_has_outage(dir)                                    \
    ((dir)->sh->fetches.failing && (dir)->sh->workers.unlistable)


/* Repairs the tables if the last holder died. The rest take it as needed. */
void ngx_rivet_directory_lock(ngx_rivet_directory_t *dir);

/* Tells the watchers in every process. */
void ngx_rivet_directory_changed(ngx_rivet_directory_t *dir,
                                 ngx_rivet_topic_t      topic);

/* With the lock: actors that found no worker may find one now. */
void ngx_rivet_directory_readied(ngx_rivet_directory_t *dir);

ngx_int_t ngx_rivet_directory_fingerprint(ngx_rivet_directory_t   *dir,
                                          const ngx_str_t         *id,
                                          ngx_rivet_fingerprint_t *fingerprint);

/*
 * Drops what is known of an actor; without "id", makes all routes doubtful.
 * Watchers are told at the next wakeup, which is for the caller.
 */
void ngx_rivet_directory_forget(ngx_rivet_directory_t *dir,
                                const ngx_str_t       *id);

/*
 * Takes in a worker's record, from a request that began at "clock". With an
 * empty "etag" there is none; without "record" it is invalid. "replaced" is
 * NULL for a read, and for a write the ETag that it was conditional on.
 */
void ngx_rivet_directory_set_worker(ngx_rivet_directory_t *dir,
                                    const ngx_str_t       *id,
                                    ngx_atomic_uint_t      clock,
                                    ngx_str_t *replaced, ngx_str_t *etag,
                                    size_t size, ngx_rivet_worker_t *record);

/* Was the worker read less than a lease ago, and last seen with this ETag? */
ngx_flag_t ngx_rivet_worker_had_etag(ngx_rivet_directory_t *dir,
                                     const ngx_str_t       *id,
                                     const ngx_str_t       *etag);

#endif
