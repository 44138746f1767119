/*
 * What a gateway remembers of purges: the hard ones, the soft ones, and when
 * each came. Any process may add to it, and nothing here takes a lock.
 */

#ifndef NGX_RIVET_HISTORY_H
#define NGX_RIVET_HISTORY_H

#include "broadcast/purge_event.h"
#include "purge/table.h"


#define NGX_RIVET_HISTORY_SLOTS 65536


typedef struct {
    ngx_rivet_table_t hard; /* its number counts the purges of both */
    ngx_rivet_table_t soft; /* no part of any cache key */

    /* Monotonic times, in ms. */
    uint64_t started;
    uint64_t unkeyed; /* of the latest purge that was soft or had tags */
    uint64_t times[NGX_RIVET_HISTORY_SLOTS]; /* by number, in a ring */

    /* By cache key: above the number under which an error was cached. */
    uint64_t largest_error;
    uint64_t errors[NGX_RIVET_HISTORY_SLOTS];

    /* Counts of purges that were applied here and could not be broadcast. */
    uint64_t unsent;
    uint64_t made_up; /* by a broadcast purge of all responses */
} ngx_rivet_history_t;


/* For zeroed memory. */
void ngx_rivet_history_init(ngx_rivet_history_t *h, uint64_t epoch);

/* Purges everything if memory runs out. */
void ngx_rivet_history_add(ngx_rivet_history_t     *h,
                           ngx_rivet_purge_event_t *event, ngx_pool_t *pool);

/* The number for a purge, to be taken after its event has arrived. */
uint64_t ngx_rivet_history_next(ngx_rivet_history_t *h);

/* At least this many ms have passed since purge "n", and all before it. */
uint64_t ngx_rivet_history_age(ngx_rivet_history_t *h, uint64_t n);

/* The same for all the purges that change no cache key. */
uint64_t ngx_rivet_history_unkeyed_age(ngx_rivet_history_t *h);

/* The number that goes into the cache key. */
uint64_t ngx_rivet_history_key(ngx_rivet_history_t      *h,
                               const ngx_rivet_cached_t *entry);

/*
 * nginx has cached an error without a file, which cannot be marked as expired.
 * A soft purge then changes the key, as a hard one does.
 */
void ngx_rivet_history_note_error(ngx_rivet_history_t      *h,
                                  const ngx_rivet_cached_t *entry,
                                  uint64_t                  keyed);

#endif
