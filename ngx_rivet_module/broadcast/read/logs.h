/*
 * The logs that the gateway follows, as the leader sees them. A round is a
 * listing whose logs are being caught up with. Listings and hints are numbered
 * as they are asked for, and a head is as new as the last number before it was
 * asked for.
 */

#ifndef NGX_RIVET_LOGS_H
#define NGX_RIVET_LOGS_H

#include "broadcast/rules.h"
#include "broadcast/task.h"


#define NGX_RIVET_RETRY    250 /* ms, after a read has failed */
#define NGX_RIVET_WINDOW   8   /* batches of a log fetched at once */
#define NGX_RIVET_SENDINGS 4   /* notices on their way to one peer */
#define NGX_RIVET_NO_SLOT  ((ngx_uint_t) -1)

/* How long one object may fail, or a vanished head is waited for. */
#define NGX_RIVET_READ_WAIT ((ngx_msec_t) 60000)


/* Reads that have failed, with no success in between. */
typedef struct {
    ngx_msec_t since;
    unsigned   going : 1;
} ngx_rivet_streak_t;

/* The last listing that came. Only the poller writes it. */
typedef struct {
    uint64_t   number;      /* 0 until the first */
    time_t     date;        /* by the store */
    ngx_msec_t began;       /* when the first came */
    ngx_msec_t steady_from; /* all listings sent from then */
    ngx_msec_t steady_to;   /* to then have come */
    unsigned   failing : 1;
} ngx_rivet_heads_listing_t;

typedef struct {
    ngx_rivet_task_t  task;    /* wakes the logs that rest */
    ngx_rivet_task_t *changed; /* to post when there may be more to do */

    ngx_rbtree_t      tree;
    ngx_rbtree_node_t sentinel;
    ngx_queue_t       all;
    ngx_uint_t        count;
    ngx_uint_t        free; /* no slot before this one is */

    ngx_queue_t waiting;  /* for their turn to send requests */
    ngx_queue_t resting;  /* after a failure */
    ngx_uint_t  requests; /* for heads, and for batches that are next */
    ngx_uint_t  ahead;    /* batches fetched before they are needed */

    ngx_rivet_heads_listing_t listing;
    uint64_t                  clock;
    uint64_t                  round; /* its listing, or 0 */
    ngx_uint_t                owed;  /* logs that it waits for */
} ngx_rivet_logs_t;

typedef struct {
    ngx_str_node_t        node;
    ngx_rivet_logs_t     *logs;
    ngx_rivet_log_state_t state; /* ngx_rivet_log_save() shares it */
    ngx_uint_t            slot;

    ngx_queue_t all;
    ngx_queue_t turn;  /* points to itself unless it waits or rests */
    ngx_queue_t sweep; /* the same, unless it is to be swept */

    unsigned failing : 1;
    unsigned owed : 1;     /* the round waits for it */
    unsigned has_goal : 1; /* and knows how far it must get */
    uint64_t goal;
    uint64_t wanted;  /* how new the head must be */
    uint64_t current; /* how new it is */
    uint64_t hinted;  /* a batch that the head may cover by now */

    /* The poller's. */
    uint64_t         listed;      /* the last listing that had it */
    ngx_rivet_name_t listed_etag; /* empty if the last listing lacked it */
    time_t           modified;

    /* The reader's: the read of the head, and what was known when it was sent.
     */
    ngx_rivet_op_t    *op;
    uint64_t           asked;
    uint64_t           known;
    unsigned           existed : 1;
    ngx_rivet_streak_t head_streak;

    /* Those of batches.c. */
    struct ngx_rivet_batch_s *batches[NGX_RIVET_WINDOW];
    ngx_rivet_streak_t        batch_streak;
    ngx_uint_t                misses; /* in a row */

    /* The sender's. */
    struct ngx_rivet_sending_s *sendings[NGX_RIVET_SENDINGS];
} ngx_rivet_log_t;


#define ngx_rivet_log_name(log) (&(log)->node.str)


/* Loads them from their slots. NULL if memory ran out or the lead is lost. */
ngx_rivet_logs_t *ngx_rivet_logs_create(ngx_rivet_task_t *changed,
                                        ngx_pool_t       *pool);

/* The one after "log", or the first if that is NULL. */
ngx_rivet_log_t *ngx_rivet_logs_next(ngx_rivet_logs_t *logs,
                                     ngx_rivet_log_t  *log);
ngx_rivet_log_t *ngx_rivet_logs_find(ngx_rivet_logs_t *logs,
                                     const ngx_str_t  *name);

/* Finds or adds. NULL if there is no room. A new log has no slot yet. */
ngx_rivet_log_t *ngx_rivet_logs_get(ngx_rivet_logs_t *logs,
                                    const ngx_str_t  *name);

/*
 * Someone says that there is such a batch. Unless the head is known to cover
 * it, reads the head and the batch at once, and returns true.
 */
ngx_flag_t ngx_rivet_logs_expect(ngx_rivet_logs_t *logs, const ngx_str_t *name,
                                 uint64_t batch);

/* Not during the first poll, whose faults make one gap. */
void ngx_rivet_logs_deliver_pending_gap(ngx_rivet_logs_t *logs);

/* Is it the one that this gateway writes? */
#define ngx_rivet_log_is_own(bus, name)                                        \
    ngx_rivet_name_is(&ngx_rivet_shared(bus)->append.log, name)

/* Fails only if the lead is lost. With "gap", one becomes pending. */
ngx_int_t ngx_rivet_log_save(ngx_rivet_log_t *log, ngx_flag_t gap);
void      ngx_rivet_log_remove(ngx_rivet_log_t *log);

/* Saves the state, makes a gap pending, and logs why. */
void ngx_rivet_log_gap(ngx_rivet_log_t *log, const char *why);

/* Counts the log toward the round, if it has caught up. */
void ngx_rivet_log_credit(ngx_rivet_log_t *log);

/* The log may have something to send. */
void ngx_rivet_log_wake(ngx_rivet_log_t *log);

/* A request for it failed: it is tried again shortly. */
void ngx_rivet_log_rest(ngx_rivet_log_t *log, ngx_rivet_op_t *op);

/* Notes the outcome. Has the read failed for so long that it is given up? */
ngx_flag_t ngx_rivet_log_gives_up(ngx_rivet_log_t    *log,
                                  ngx_rivet_streak_t *streak,
                                  ngx_rivet_op_t     *op);

/* Moves a link that points to itself or is in a queue; NULL is to none. */
void ngx_rivet_link_move(ngx_queue_t *link, ngx_queue_t *to);


#endif
