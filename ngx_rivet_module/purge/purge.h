/* The gateway's history of purges: kept up by broadcasts, saved over a stop. */

#ifndef NGX_RIVET_PURGE_H
#define NGX_RIVET_PURGE_H

#include "broadcast/bus.h"
#include "core/zone.h"
#include "purge/history.h"

#include <ngx_event.h>


typedef struct {
    ngx_rivet_store_t     *store;
    ngx_rivet_bus_t       *bus;
    ngx_rivet_zone_t       zone; /* its block is the history */
    ngx_rivet_subscriber_t subscriber;

    ngx_event_t             retry;
    ngx_rivet_publication_t make_up;
    uint64_t                unsent; /* the count that "make_up" covers */
} ngx_rivet_purge_t;


/* While configuring. */
ngx_rivet_purge_t *ngx_rivet_purge_create(ngx_conf_t        *cf,
                                          ngx_rivet_store_t *store,
                                          ngx_rivet_bus_t   *bus);

/* In each process, once the bus has started. */
void ngx_rivet_purge_start(ngx_rivet_purge_t *purge);

/*
 * For a purge whose cause cannot wait for the store: applies it here at once,
 * and broadcasts it unless the store is read-only. A NULL "data" is everything.
 */
void ngx_rivet_purge_now(ngx_rivet_purge_t *purge, ngx_rivet_json_t *data,
                         ngx_pool_t *pool);


/*
 * In the master, while no other process runs. "name" ends in a NUL. Failures
 * are logged, and cost only a cold cache.
 */

/* Removes the file, and takes over what it holds if that is safe. */
void ngx_rivet_purge_load(ngx_rivet_purge_t *purge, ngx_str_t *name,
                          ngx_log_t *log);
void ngx_rivet_purge_save(ngx_rivet_purge_t *purge, ngx_str_t *name,
                          ngx_log_t *log);

#endif
