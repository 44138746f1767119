/* Broadcasts: what publishers and subscribers see of the logs. */

#ifndef NGX_RIVET_BUS_H
#define NGX_RIVET_BUS_H

#include "broadcast/format.h"
#include "broadcast/subject.h"
#include "core/stats/histogram.h"
#include "store/store.h"


#define NGX_RIVET_LOGS_MAX 10000


typedef struct ngx_rivet_bus_s ngx_rivet_bus_t;

typedef enum {
    /*
     * For what changes shared memory. Every process subscribes, and the one
     * that delivers an event makes the call, before the event counts as
     * applied. If it dies meanwhile, another makes the call again.
     */
    NGX_RIVET_GATEWAY = 0,

    /* Called in this process, once, in order, after the event is applied. */
    NGX_RIVET_PROCESS
} ngx_rivet_scope_e;

typedef struct ngx_rivet_subscriber_s ngx_rivet_subscriber_t;

/* An event is valid during the callback only. */
struct ngx_rivet_subscriber_s {
    ngx_str_t         pattern;
    ngx_rivet_scope_e scope;
    void (*event)(ngx_rivet_subscriber_t *s, ngx_rivet_event_t *event);
    void (*gap)(ngx_rivet_subscriber_t *s); /* something may have been missed */
    void *data;

    ngx_queue_t queue;
};

typedef struct ngx_rivet_publication_s ngx_rivet_publication_t;

/* Zeroed and owned by the caller, until the handler has run or it cancels. */
struct ngx_rivet_publication_s {
    void (*handler)(ngx_rivet_publication_t *p);
    void *data;

    /* NGX_OK: stored and applied here. NGX_ERROR: it may or may not arrive. */
    ngx_int_t        result;
    ngx_str_t        reason; /* copy it before the handler returns */
    ngx_rivet_name_t log;
    uint64_t         batch;

    /* The bus's own. */

    unsigned          waiting : 1;
    ngx_atomic_uint_t ticket;
    ngx_msec_t        since;
    ngx_queue_t       queue;
};

typedef struct ngx_rivet_watch_s ngx_rivet_watch_t;

/* Zeroed and owned by the caller. */
struct ngx_rivet_watch_s {
    void (*handler)(void *data);
    void       *data;
    ngx_queue_t queue;
};

typedef struct {
    ngx_rivet_name_t log;
    uint64_t         batch; /* the last one applied */
    ngx_flag_t       retired;
    uint64_t         behind; /* batches that are known of, and not applied */
} ngx_rivet_position_t;

typedef struct {
    ngx_atomic_t polls;
    ngx_atomic_t gaps;
    ngx_atomic_t events_published;
    ngx_atomic_t events_delivered;
    ngx_atomic_t batches_written;
    ngx_atomic_t notices_sent;
    ngx_atomic_t notices_failed;
    ngx_atomic_t notices_refused;

    ngx_rivet_histogram_t delay; /* of others' batches; the leader writes it */
} ngx_rivet_bus_stats_t;


/* Configuration: create, the directives, then init. */

ngx_rivet_bus_t *ngx_rivet_bus_create(ngx_conf_t *cf);
char            *ngx_rivet_bus_set_node(ngx_conf_t *cf, ngx_rivet_bus_t *bus);
char            *ngx_rivet_bus_set_timing(ngx_conf_t *cf, ngx_rivet_bus_t *bus);
ngx_int_t        ngx_rivet_bus_init(ngx_conf_t *cf, ngx_rivet_bus_t *bus,
                                    ngx_rivet_store_t *store);

/* Delivers nothing until the event loop runs, so all can subscribe first. */
ngx_int_t ngx_rivet_bus_start(ngx_rivet_bus_t *bus, ngx_cycle_t *cycle);
void      ngx_rivet_bus_stop(ngx_rivet_bus_t *bus);


/* After the start. A callback may unsubscribe any subscriber, itself too. */
void ngx_rivet_bus_subscribe(ngx_rivet_bus_t *bus, ngx_rivet_subscriber_t *s);
void ngx_rivet_bus_unsubscribe(ngx_rivet_bus_t *bus, ngx_rivet_subscriber_t *s);

/*
 * Copies the event into the gateway's queue. On NGX_OK the handler runs once,
 * later and within a bounded time; "p" may be NULL if nobody waits. Otherwise
 * nothing was queued and p->reason says why: NGX_DECLINED for a bad subject
 * or too large an event, NGX_BUSY for a full queue, NGX_ABORT if this gateway
 * does not write, NGX_ERROR if memory ran out.
 */
ngx_int_t ngx_rivet_bus_publish(ngx_rivet_bus_t *bus, const ngx_str_t *subject,
                                ngx_rivet_json_t        *data,
                                ngx_rivet_publication_t *p);

/* Stops waiting; the event goes out all the same. Harmless at any time. */
void ngx_rivet_bus_cancel(ngx_rivet_bus_t *bus, ngx_rivet_publication_t *p);

/*
 * Runs the handler whenever shared memory may have changed, and ten times a
 * second. Ending a watch is harmless at any time, and in any handler.
 */
void ngx_rivet_bus_watch(ngx_rivet_bus_t *bus, ngx_rivet_watch_t *watch);
void ngx_rivet_bus_unwatch(ngx_rivet_watch_t *watch);


/* These take no lock. */

/* Has the first poll since the gateway started been applied? */
ngx_flag_t ngx_rivet_bus_is_ready(ngx_rivet_bus_t *bus);

/* Not ready, or "max_lag" has passed without a full poll. */
ngx_flag_t ngx_rivet_bus_is_blind(ngx_rivet_bus_t *bus);

/* The next listing comes at the fastest pace, unless a poll ends first. */
void ngx_rivet_bus_hasten_poll(ngx_rivet_bus_t *bus);

/* Does this process poll? It also does the gateway's other periodic work. */
ngx_flag_t ngx_rivet_bus_is_leader(ngx_rivet_bus_t *bus);

ngx_msec_t             ngx_rivet_bus_poll_age(ngx_rivet_bus_t *bus);
ngx_msec_t             ngx_rivet_bus_retain(ngx_rivet_bus_t *bus);
ngx_str_t             *ngx_rivet_bus_node(ngx_rivet_bus_t *bus);
ngx_rivet_bus_stats_t *ngx_rivet_bus_stats(ngx_rivet_bus_t *bus);


/*
 * An array of ngx_rivet_position_t, or NULL. The master may call it too, and
 * gets NULL while a gap is yet to be applied: those are no positions to save.
 */
ngx_array_t *ngx_rivet_bus_positions(ngx_rivet_bus_t *bus, ngx_pool_t *pool);

/*
 * In the master, before any process has started: the first poll goes on from
 * these positions, whose last full poll was "age" ago, and is no gap unless
 * the logs say so. NGX_DECLINED if they are too old or the bus is not new.
 */
ngx_int_t ngx_rivet_bus_restore(ngx_rivet_bus_t *bus, ngx_array_t *positions,
                                ngx_msec_t age);

#endif
