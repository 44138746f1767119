/* Actors' saved state and alarms, kept in the bucket on behalf of workers. */

#ifndef NGX_RIVET_STATE_STATE_H
#define NGX_RIVET_STATE_STATE_H

#include "directory/directory.h"
#include "state/format.h"


#define NGX_RIVET_TRANSFERS_BUSY "too many large transfers are under way"


/* Each process has its own; none of it is shared. */
typedef struct {
    ngx_rivet_store_t     *store;
    ngx_rivet_bus_t       *bus;
    ngx_rivet_directory_t *directory;

    size_t held; /* by transfers */

    /* The last clean-up that was entered, so as not to enter it again. */
    ngx_rivet_name_t marked;
    uint64_t         marked_time;
} ngx_rivet_saved_t;

typedef enum {
    NGX_RIVET_TRANSFER_OK = 0,
    NGX_RIVET_TRANSFER_BAD_SAVE,
    NGX_RIVET_TRANSFER_NOT_OWNER,
    NGX_RIVET_TRANSFER_DESTROYED,
    NGX_RIVET_TRANSFER_FENCED,
    NGX_RIVET_TRANSFER_STALE,
    NGX_RIVET_TRANSFER_INVALID, /* an object in the bucket is */
    NGX_RIVET_TRANSFER_NO_PART,
    NGX_RIVET_TRANSFER_PART_EXISTS,
    NGX_RIVET_TRANSFER_FAILED /* a write may or may not have happened */
} ngx_rivet_transfer_result_e;

typedef struct ngx_rivet_transfer_s ngx_rivet_transfer_t;

typedef void (*ngx_rivet_transfer_pt)(ngx_rivet_transfer_t *t);

/* One piece of work on one actor's state. Destroying its pool cancels it. */
struct ngx_rivet_transfer_s {
    ngx_rivet_saved_t *saved;
    ngx_pool_t        *pool;

    /* Set by the caller, and not copied. */

    ngx_str_t             actor; /* a valid name */
    ngx_rivet_transfer_pt handler;
    void                 *data;

    ngx_str_t worker; /* who takes the actor over */
    uint64_t  generation;
    ngx_str_t part; /* a valid name */
    ngx_str_t body; /* a save, or a part */

    /* The outcome. */

    ngx_rivet_transfer_result_e result;
    ngx_str_t                   text; /* the answer, or else the reason */

    /* The rest belongs to this folder. */

    ngx_rivet_actor_t    record; /* its JSON is NULL if there is none */
    uint64_t             born;
    ngx_rivet_snapshot_t old;
    ngx_rivet_snapshot_t next;

    ngx_rivet_transfer_pt step;    /* after a read, or an entry */
    ngx_rivet_transfer_pt written; /* after a write */
    ngx_rivet_transfer_pt beaten;  /* if another write came first */
    ngx_uint_t            writes;
    size_t                held;

    ngx_rivet_op_t   *op;
    ngx_rivet_edit_t *edit;
    ngx_event_t       end;

    ngx_rivet_publication_t publication; /* of a new alarm */
    ngx_flag_t              publishing;
};


/* In each process, after the bus and the directory. */
void ngx_rivet_saved_start(ngx_rivet_saved_t *saved, ngx_cycle_t *cycle);

/* "size" zeroed bytes that begin with a transfer, or NULL. */
void *ngx_rivet_transfer_create(ngx_rivet_saved_t *saved, ngx_pool_t *pool,
                                size_t size);

/* Counts bytes that the transfer will hold. False if there is no room. */
ngx_flag_t ngx_rivet_transfer_reserve(ngx_rivet_transfer_t *t, size_t size);

/* The handler runs once, within a bounded time, never before these return. */
void ngx_rivet_transfer_take_over(ngx_rivet_transfer_t *t);
void ngx_rivet_transfer_save(ngx_rivet_transfer_t *t);
void ngx_rivet_transfer_put_part(ngx_rivet_transfer_t *t);
void ngx_rivet_transfer_get_part(ngx_rivet_transfer_t *t);

/* Harmless at any time. A write may happen all the same. */
void ngx_rivet_transfer_cancel(ngx_rivet_transfer_t *t);

/*
 * For an edit's change(), which returns the result: destroys the actor, tells
 * its worker and erases its state. The erasure survives a crash.
 */
ngx_int_t ngx_rivet_saved_destroy(ngx_rivet_saved_t *saved,
                                  ngx_rivet_edit_t  *edit);

/* The subject on which a worker is told things. Its data is NULL on failure. */
ngx_str_t ngx_rivet_worker_subject(ngx_pool_t *pool, const ngx_str_t *worker);

#endif
