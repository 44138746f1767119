/*
 * The parts of the bus. Every process publishes and subscribes. One of them,
 * the leader, polls, writes and sweeps; it keeps what a successor needs in
 * shared memory, and may lose the lead between any two instructions.
 */

#ifndef NGX_RIVET_INTERNAL_H
#define NGX_RIVET_INTERNAL_H

#include "broadcast/rules.h"
#include "broadcast/shared.h"
#include "core/wakeup.h"
#include "core/clock.h"


#define NGX_RIVET_LOG_RANDOM   16    /* hex digits after the node's name */
#define NGX_RIVET_PUBLISH_WAIT 10000 /* ms */
#define NGX_RIVET_BRISK_POLL   250   /* ms, while there is reason to look */
#define NGX_RIVET_WINDOW       8     /* batches of a log fetched at once */
#define NGX_RIVET_DELETES      4     /* at once */
#define NGX_RIVET_NO_SLOT      ((ngx_uint_t) -1)


typedef struct ngx_rivet_fetch_s ngx_rivet_fetch_t;

/* Reads that have failed, with no success in between. */
typedef struct {
    ngx_msec_t since;
    unsigned   going : 1;
} ngx_rivet_streak_t;

/*
 * The leader's view of a log. Listings and hints are numbered as they are asked
 * for, and a head is as new as the last number before it was asked for.
 */
typedef struct {
    ngx_str_node_t   node;
    ngx_rivet_bus_t *bus;
    ngx_rivet_slot_t state; /* ngx_rivet_logs_save() shares it */
    ngx_uint_t       slot;

    ngx_queue_t all;
    ngx_queue_t turn;  /* points to itself unless it waits or rests */
    ngx_queue_t chore; /* the same, for the sweeper */

    uint64_t         listed;      /* the last listing that had it */
    uint64_t         wanted;      /* how new the head must be */
    uint64_t         current;     /* how new it is */
    ngx_rivet_name_t listed_etag; /* empty if the last listing lacked it */
    time_t           modified;

    /* The read of its head, and what was known when that was sent. */
    ngx_rivet_op_t *op;
    uint64_t        asked;
    uint64_t        known;
    unsigned        existed : 1;

    ngx_rivet_streak_t head_streak;
    ngx_rivet_streak_t batch_streak;

    unsigned failing : 1;
    unsigned owed : 1;     /* the round waits for it */
    unsigned has_goal : 1; /* and knows how far it must get */
    uint64_t goal;

    uint64_t           hinted; /* a batch that the head may cover by now */
    ngx_uint_t         misses; /* batches in a row */
    ngx_rivet_fetch_t *fetches[NGX_RIVET_WINDOW];
} ngx_rivet_log_t;

typedef struct {
    ngx_rbtree_t      tree;
    ngx_rbtree_node_t sentinel;
    ngx_queue_t       all;
    ngx_uint_t        count;
    ngx_uint_t        free; /* no slot before this one is */
} ngx_rivet_logs_t;

typedef struct {
    ngx_queue_t waiting; /* logs, for their turn to send requests */
    ngx_queue_t resting; /* logs, after a failure */
    ngx_event_t retry;
    ngx_uint_t  requests;
    ngx_uint_t  ahead; /* batches fetched before they are needed */
} ngx_rivet_reader_t;

typedef struct {
    ngx_event_t     timer;
    ngx_rivet_op_t *op;
    uint64_t        clock;
    uint64_t        listing;
    ngx_msec_t      sent;
    ngx_msec_t      began;       /* when the first listing came */
    time_t          date;        /* of the last, by the store */
    ngx_msec_t      steady_from; /* all listings sent from then */
    ngx_msec_t      steady_to;   /* to then have come */
    unsigned        has_begun : 1;
    unsigned        failing : 1;
    unsigned        hurry : 1;

    /* A round is a listing whose logs are being caught up with. */
    uint64_t   round;
    ngx_msec_t round_sent;
    ngx_uint_t owed;
} ngx_rivet_poller_t;

typedef struct {
    ngx_event_t      timer;
    ngx_rivet_op_t  *read;
    ngx_msec_t       sent;
    ngx_rivet_hint_t seen;

    ngx_event_t      pause;
    ngx_rivet_op_t  *write;
    ngx_rivet_hint_t next;
    unsigned         pending : 1;
} ngx_rivet_hinter_t;

typedef struct {
    ngx_event_t        timer;
    ngx_rivet_op_t    *op;
    ngx_rivet_append_t append; /* a copy of the shared one */
    ngx_str_t          body;
    ngx_rivet_found_e  found;
    ngx_uint_t         failures;
    uint64_t           first; /* what the sweeper wants the head to say */

    ngx_rivet_head_t head;
    ngx_rivet_name_t etag;
    ngx_str_t        text;
    ngx_msec_t       read;

    unsigned has_head : 1;
    unsigned was_read : 1; /* for this batch, at the time "read" */
    unsigned announced : 1;
    unsigned offered : 1;
} ngx_rivet_writer_t;

typedef struct {
    ngx_queue_t chores;
    ngx_msec_t  last_pass;
    ngx_msec_t  pause;

    /* The log at hand, if "pool" is set. */
    ngx_pool_t      *pool;
    ngx_str_t        log;
    ngx_rivet_ages_t ages;
    ngx_rivet_head_t head;
    ngx_uint_t       conflicts;
    ngx_array_t      doomed; /* names of batches */
    unsigned         remove : 1;
    unsigned         partial : 1;
    ngx_rivet_op_t  *ops[NGX_RIVET_DELETES];
} ngx_rivet_sweeper_t;

typedef struct {
    ngx_queue_t  all;
    ngx_queue_t *next; /* during a delivery */
} ngx_rivet_audience_t;

typedef struct {
    ngx_msec_t poll;
    ngx_msec_t batch;
    ngx_msec_t retain;
    ngx_msec_t max_lag; /* 0 is off */
    ngx_msec_t hint;    /* 0 is off */
} ngx_rivet_timing_t;

struct ngx_rivet_bus_s {
    ngx_str_t          node;
    ngx_rivet_timing_t timing;
    unsigned           has_timing : 1;
    ngx_rivet_store_t *store;
    ngx_rivet_zone_t   zone;

    /* Every serving process. */

    ngx_log_t           *log;
    ngx_event_t          tick;
    ngx_rivet_listener_t listener;
    ngx_atomic_uint_t    claim; /* what it wrote to "leader", or 0 */
    ngx_msec_t           exiting_since;
    unsigned             exiting : 1;
    unsigned             running : 1;

    ngx_rivet_audience_t audiences[NGX_RIVET_PROCESS + 1];
    ngx_atomic_uint_t    cursor; /* in the feed */
    u_char              *chunk;

    ngx_queue_t         publications;
    ngx_atomic_uint_t   ticket; /* of the last event that it queued */
    ngx_msec_t          published;
    ngx_rivet_receipt_t receipt;

    /* The leader. */

    ngx_rivet_logs_t    logs;
    ngx_rivet_reader_t  reader;
    ngx_rivet_poller_t  poller;
    ngx_rivet_hinter_t  hinter;
    ngx_rivet_writer_t  writer;
    ngx_rivet_sweeper_t sweeper;
};


#define ngx_rivet_shared(bus) ((ngx_rivet_shared_t *) (bus)->zone.block)


/* support.c */

/* Timers do not keep a process from exiting. */
void ngx_rivet_timer_init(ngx_event_t *ev, ngx_event_handler_pt handler,
                          ngx_rivet_bus_t *bus);

/* Fires "delay" after "from", or at once if that has passed. */
void ngx_rivet_timer_set(ngx_event_t *ev, ngx_msec_t from, ngx_msec_t delay);
void ngx_rivet_timer_clear(ngx_event_t *ev);

/* Cancels "*op", if there is one. */
void ngx_rivet_op_drop(ngx_rivet_op_t **op);

/* Moves a link that points to itself or is in a queue; NULL is to none. */
void ngx_rivet_link_move(ngx_queue_t *link, ngx_queue_t *to);

/* "text" is on the heap, or null; its owner frees it. */
ngx_int_t ngx_rivet_text_replace(ngx_str_t *text, const ngx_str_t *with,
                                 ngx_log_t *log);


/* leader.c */

/* Takes, keeps or gives up the lead. Only from the event loop itself. */
void ngx_rivet_leader_tend(ngx_rivet_bus_t *bus);
void ngx_rivet_leader_resign(ngx_rivet_bus_t *bus);

/* Takes the lock, unless this process has lost the lead. */
ngx_int_t ngx_rivet_leader_lock(ngx_rivet_bus_t *bus);


/* subscribers.c */

ngx_int_t ngx_rivet_subscribers_start(ngx_rivet_bus_t *bus, ngx_pool_t *pool);

/* Hands PROCESS subscribers what is new in the feed. */
void ngx_rivet_subscribers_catch_up(ngx_rivet_bus_t *bus);

/* Applies the events, and makes "change" in the same step. */
ngx_int_t ngx_rivet_deliver(ngx_rivet_bus_t *bus, ngx_array_t *events,
                            const ngx_rivet_change_t *change);
ngx_int_t ngx_rivet_deliver_gap(ngx_rivet_bus_t *bus);


/* publish.c */

/* Runs the handlers of publications that are settled or out of time. */
void ngx_rivet_publications_settle(ngx_rivet_bus_t *bus);

/* Is an event of this process yet to be written, and worth waiting for? */
ngx_flag_t ngx_rivet_publications_pending(ngx_rivet_bus_t *bus);


/* logs.c */

ngx_int_t ngx_rivet_logs_start(ngx_rivet_bus_t *bus);
void      ngx_rivet_logs_stop(ngx_rivet_bus_t *bus);

ngx_rivet_log_t *ngx_rivet_logs_find(ngx_rivet_bus_t *bus,
                                     const ngx_str_t *name);

/* Finds or adds. NULL if there is no room. A new log has no slot yet. */
ngx_rivet_log_t *ngx_rivet_logs_get(ngx_rivet_bus_t *bus,
                                    const ngx_str_t *name);

/* Fails only if the lead is lost. With "doubt", a gap becomes due. */
ngx_int_t ngx_rivet_logs_save(ngx_rivet_log_t *log, ngx_flag_t doubt);
void      ngx_rivet_logs_remove(ngx_rivet_log_t *log);

ngx_flag_t ngx_rivet_log_is_own(ngx_rivet_bus_t *bus, const ngx_str_t *name);

#define ngx_rivet_log_name(log) (&(log)->node.str)


/* reader.c: heads. Callers end with ngx_rivet_poller_proceed(). */

void ngx_rivet_reader_start(ngx_rivet_bus_t *bus);
void ngx_rivet_reader_stop(ngx_rivet_bus_t *bus);

/* The log may have something to send. */
void ngx_rivet_reader_wake(ngx_rivet_log_t *log);

/* A request for it failed: it is tried again shortly. */
void ngx_rivet_reader_rest(ngx_rivet_log_t *log, ngx_rivet_op_t *op);

/* Notes the outcome. Has the read failed for so long that it is given up? */
ngx_flag_t ngx_rivet_reader_gives_up(ngx_rivet_bus_t    *bus,
                                     ngx_rivet_streak_t *streak,
                                     ngx_rivet_op_t     *op);

/* Has its head vanished so lately that its writer may yet bring it back? */
ngx_flag_t ngx_rivet_reader_awaits(ngx_rivet_log_t *log);

/* Sends requests for the logs that wait, as far as the limits allow. */
void ngx_rivet_reader_send(ngx_rivet_bus_t *bus);

/* Takes the writer's word for its head and batch. */
ngx_int_t ngx_rivet_reader_offer(ngx_rivet_bus_t *bus);

/* Saves the log's state, logs why that is a gap, and makes one due. */
ngx_int_t ngx_rivet_reader_gap(ngx_rivet_log_t *log, const char *why);


/* batches.c */

ngx_int_t ngx_rivet_batches_fetch(ngx_rivet_log_t *log);
void      ngx_rivet_batches_supply(ngx_rivet_log_t *log, uint64_t number,
                                   const ngx_str_t *body);

/* Delivers those that are next in order, and covered by the head. */
void ngx_rivet_batches_apply(ngx_rivet_log_t *log);

/* Forgets those that are applied, or numbered above "last". */
void ngx_rivet_batches_drop(ngx_rivet_log_t *log, uint64_t last);


/* poller.c */

void ngx_rivet_poller_start(ngx_rivet_bus_t *bus);
void ngx_rivet_poller_stop(ngx_rivet_bus_t *bus);

/* Brings the next listing forward, if listings are far apart. */
void ngx_rivet_poller_hurry(ngx_rivet_bus_t *bus);

/* Counts the log toward the round, if it has caught up or is "gone". */
void ngx_rivet_poller_credit(ngx_rivet_log_t *log, ngx_flag_t gone);

/* Applies the gap that is due, if any. */
void ngx_rivet_poller_confess(ngx_rivet_bus_t *bus);

/* Does whatever has become possible. */
void ngx_rivet_poller_proceed(ngx_rivet_bus_t *bus);

/* Logs that the gateway has become blind, or sees again. */
void ngx_rivet_poller_watch(ngx_rivet_bus_t *bus);


/* hint.c */

void ngx_rivet_hinter_start(ngx_rivet_bus_t *bus);
void ngx_rivet_hinter_stop(ngx_rivet_bus_t *bus);
void ngx_rivet_hinter_announce(ngx_rivet_bus_t *bus, ngx_rivet_name_t *log,
                               uint64_t batch);


/* queue.c: the writer's end of it. These fail if the lead is lost. */

/* Shares the writer's copy of "append". */
ngx_int_t ngx_rivet_queue_save(ngx_rivet_bus_t *bus);

/* Fills the writer's "body": the batch under way, or else a new one. */
ngx_int_t ngx_rivet_queue_seal(ngx_rivet_bus_t *bus);

/* Answers the batch's publishers; "reason" is NULL if it is stored. */
ngx_int_t ngx_rivet_queue_settle(ngx_rivet_bus_t *bus, const ngx_str_t *reason);

#define ngx_rivet_queue_is_empty(shared)                                       \
    ((shared)->append.start == (shared)->queue_end)


/* writer.c */

void ngx_rivet_writer_start(ngx_rivet_bus_t *bus);
void ngx_rivet_writer_stop(ngx_rivet_bus_t *bus);

/* The writer looks for work, later in this turn of the event loop. */
void ngx_rivet_writer_wake(ngx_rivet_bus_t *bus);


/* sweeper.c */

void ngx_rivet_sweeper_start(ngx_rivet_bus_t *bus);
void ngx_rivet_sweeper_stop(ngx_rivet_bus_t *bus);

/* After each listing. */
void ngx_rivet_sweeper_run(ngx_rivet_bus_t *bus);

#endif
