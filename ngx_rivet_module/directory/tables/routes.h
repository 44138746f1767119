/*
 * The table of routes, in shared memory. It keeps an actor's fingerprint, not
 * its ID: 128 bits of a salted SHA-256, so every route takes the same room.
 * Changes need the directory's lock; reads do not.
 */

#ifndef NGX_RIVET_ROUTES_H
#define NGX_RIVET_ROUTES_H

#include "directory/directory.h"


#define NGX_RIVET_ROUTE_WAYS 48


typedef struct {
    ngx_rivet_fingerprint_t fingerprint;
    uint64_t                generation : 63;
    uint64_t                doubtful : 1; /* a change may have been missed */
    ngx_rivet_worker_ref_t  worker;
    uint32_t                due; /* for revalidation: the low bits of a time */
} ngx_rivet_route_entry_t;

/* A read touches two cache lines: the one before "entries", and an entry. */
typedef struct {
    uint32_t sequence; /* odd during a change */
    uint32_t epoch;    /* the table's, at the set's last change */
    uint64_t used;     /* a bit for each entry that was read of late */
    u_char
        tags[NGX_RIVET_ROUTE_WAYS]; /* a byte of each fingerprint; 0 if free */
    ngx_rivet_route_entry_t entries[NGX_RIVET_ROUTE_WAYS];
} ngx_rivet_route_set_t;

/* How many routes lead to the latest worker in one place of the table. */
typedef struct {
    ngx_rivet_worker_ref_t worker;
    uint32_t               routes;
} ngx_rivet_route_count_t;

typedef struct {
    ngx_rivet_route_set_t       *sets;
    ngx_uint_t                   nsets;
    uint32_t                     epoch; /* sets of earlier ones are doubtful */
    uint32_t                     cleared; /* sets before this epoch are empty */
    ngx_rivet_directory_stats_t *stats;
    ngx_rivet_route_count_t     *counts; /* one for each place; or NULL */
} ngx_rivet_routes_t;


#define ngx_rivet_fingerprint_equal(a, b)                                      \
    ((a)->word[0] == (b)->word[0] && (a)->word[1] == (b)->word[1])

/*
 * A time that is more than "period" ahead has wrapped, or was set before a
 * reload. The extra second is for a process whose "now" is behind.
 */
#define ngx_rivet_route_is_due(entry, period)                                  \
    ((uint32_t) ((entry)->due - ngx_current_msec - 1) >= (period) + 1000)

/* How long ago the store was asked for it. */
#define ngx_rivet_route_age(entry, period)                                     \
    ((uint32_t) (ngx_current_msec + (period) - (entry)->due))


/* "memory" is zeroed. */
void ngx_rivet_routes_init(ngx_rivet_routes_t *routes, void *memory,
                           size_t size, ngx_rivet_directory_stats_t *stats);

/* Has the CPU begin to load what a read will need. */
void ngx_rivet_routes_prefetch(ngx_rivet_routes_t      *routes,
                               ngx_rivet_fingerprint_t *fingerprint);

/* NGX_OK, NGX_DECLINED, or NGX_AGAIN if a change got in the way. */
ngx_int_t ngx_rivet_routes_get(ngx_rivet_routes_t      *routes,
                               ngx_rivet_fingerprint_t *fingerprint,
                               ngx_rivet_route_entry_t *entry);

void ngx_rivet_routes_put(ngx_rivet_routes_t      *routes,
                          ngx_rivet_route_entry_t *entry);
void ngx_rivet_routes_drop(ngx_rivet_routes_t      *routes,
                           ngx_rivet_fingerprint_t *fingerprint);

/* How many lead to this worker. The table must have "counts". */
ngx_uint_t ngx_rivet_routes_to(ngx_rivet_routes_t    *routes,
                               ngx_rivet_worker_ref_t worker);

/* In constant time: makes every route doubtful, and due. */
void ngx_rivet_routes_doubt(ngx_rivet_routes_t *routes);

/* In constant time. It also undoes a change that a dead process left. */
void ngx_rivet_routes_clear(ngx_rivet_routes_t *routes);

#endif
