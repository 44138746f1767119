/* What the parts of the directory share. */

#ifndef NGX_RIVET_DIRECTORY_INTERNAL_H
#define NGX_RIVET_DIRECTORY_INTERNAL_H

#include "core/wakeup.h"
#include "core/zone.h"
#include "directory/flights.h"
#include "directory/routes.h"
#include "directory/workers.h"


#define NGX_RIVET_POOL_SUBJECT "pool.update"


/* Shared, so that a new leader goes on where the last one was. */
typedef struct {
    ngx_rivet_evidence_t evidence;
    ngx_msec_t           answered; /* when the last listing came */
    ngx_msec_t           due;      /* the next one */
    ngx_uint_t           cursor;   /* no slot before it has a chore */
    unsigned             listed : 1;
    unsigned complete : 1; /* every listed record has been read, once */
} ngx_rivet_roster_t;

typedef struct {
    ngx_rivet_routes_t routes;
    u_char             salt[16];

    /* On other cache lines than the above, which every request reads. */
    u_char padding[NGX_CPU_CACHE_LINE];

    ngx_rivet_lock_t lock;
    ngx_atomic_t clock; /* orders the gateway's requests for worker records */
    ngx_atomic_t changes;
    ngx_rivet_directory_stats_t stats;

    ngx_msec_t second; /* when "unknown" began to count */
    ngx_uint_t unknown;
    ngx_flag_t reloaded; /* broadcasts still go to the zone that it replaces */

    ngx_rivet_roster_t  roster;
    ngx_rivet_flights_t flights;
    ngx_rivet_workers_t workers;
} ngx_rivet_shared_t;

typedef struct ngx_rivet_search_s ngx_rivet_search_t;

struct ngx_rivet_directory_s {
    ngx_rivet_zone_t           zone;
    ngx_rivet_directory_conf_t conf;
    ngx_rivet_store_t         *store;
    ngx_rivet_bus_t           *bus;
    ngx_rivet_shared_t        *sh;

    /* Of this process. */

    ngx_event_t            tick;
    ngx_rivet_listener_t   listener;
    ngx_rivet_subscriber_t purges;
    ngx_rivet_subscriber_t pools;
    ngx_uint_t             hits; /* not yet in the statistics */

    ngx_queue_t         searches;
    ngx_rivet_search_t *flying[NGX_RIVET_FLIGHTS];
    ngx_uint_t          revalidations;
    ngx_queue_t         watchers; /* lookups that wait for another process */
    ngx_rivet_outcome_t outcome;  /* what a lookup's reason points into */

    ngx_msec_t        listing_sent;
    ngx_atomic_uint_t listing_clock;
    ngx_msec_t        proof_wanted;
    ngx_msec_t        proof_sent;
    ngx_uint_t        chores;
    unsigned          leading : 1;
    unsigned          listing : 1;
    unsigned          proving : 1;
    unsigned          unproved : 1;
    unsigned          crowded : 1;
};

/* The store's side of a flight, in the process that started it. */
struct ngx_rivet_search_s {
    ngx_rivet_edit_t   *edit; /* whose pool this is in */
    ngx_rivet_spec_t    spec;
    ngx_rivet_outcome_t outcome;
    ngx_flag_t          creating;

    ngx_rivet_fingerprint_t fingerprint;
    ngx_rivet_flight_t     *flight;
    uint64_t                serial;
    ngx_flag_t              background;
    ngx_queue_t             waiters;
    ngx_queue_t             queue;
};


#define ngx_rivet_directory_unlock(dir) ngx_rivet_unlock(&(dir)->sh->lock)
#define ngx_rivet_directory_clock(dir)                                         \
    (ngx_atomic_fetch_add(&(dir)->sh->clock, 1) + 1)


/* directory.c */

void      ngx_rivet_directory_lock(ngx_rivet_directory_t *dir);
void      ngx_rivet_directory_changed(ngx_rivet_directory_t *dir);
ngx_int_t ngx_rivet_directory_fingerprint(ngx_rivet_directory_t   *dir,
                                          const ngx_str_t         *id,
                                          ngx_rivet_fingerprint_t *fingerprint);

/* Drops an actor's route, or without an ID all, and overtakes lookups. */
void ngx_rivet_directory_forget(ngx_rivet_directory_t *dir,
                                const ngx_str_t       *id);

/* lookup.c */

void ngx_rivet_lookup_land(ngx_rivet_directory_t *dir,
                           ngx_rivet_search_t    *search);
void ngx_rivet_lookup_wake(void *data);
void ngx_rivet_lookup_tick(ngx_rivet_directory_t *dir);

/* search.c: once its edit is started, it ends in ngx_rivet_lookup_land(). */

ngx_rivet_search_t *ngx_rivet_search_create(ngx_rivet_directory_t *dir,
                                            ngx_rivet_lookup_t    *lookup,
                                            ngx_rivet_outcome_t   *outcome);

/* roster.c */

void ngx_rivet_roster_tick(ngx_rivet_directory_t *dir);

/* With the lock: a listing is wanted within "delay". */
void ngx_rivet_roster_hasten(ngx_rivet_directory_t *dir, ngx_msec_t delay);

/* With the lock: that worker's record is to be read again. */
void ngx_rivet_roster_doubt(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot);

/*
 * Takes in a worker's record, as of "clock". Without "etag" there is none;
 * without "record" it is invalid.
 */
void ngx_rivet_roster_apply(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                            ngx_atomic_uint_t clock, ngx_str_t *etag,
                            size_t size, ngx_rivet_worker_t *record);

/* chores.c */

/* With the lock. */
void ngx_rivet_chores_add(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot,
                          ngx_rivet_chore_e chore);
void ngx_rivet_chores_run(ngx_rivet_directory_t *dir);

#endif
