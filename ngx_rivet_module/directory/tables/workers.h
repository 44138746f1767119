/*
 * The table of workers, in shared memory. Everything here needs the
 * directory's lock, unless it says otherwise.
 */

#ifndef NGX_RIVET_WORKERS_H
#define NGX_RIVET_WORKERS_H

#include "directory/directory.h"
#include "directory/tables/lease.h"


#define NGX_RIVET_WORKER_BUCKETS 16384

/* Between the cluster's listings while a worker has a lease. */
#define NGX_RIVET_SYNC_WATCH 1000


typedef enum {
    NGX_RIVET_TASK_NONE = 0,
    NGX_RIVET_TASK_READ,
    NGX_RIVET_TASK_EXPIRE,
    NGX_RIVET_TASK_SWEEP
} ngx_rivet_worker_task_e;

typedef struct {
    /* Read without the lock. "ref" is 0 until a valid record was read. */
    volatile ngx_rivet_worker_ref_t ref;
    volatile uint32_t               version;
    volatile uint32_t               alive;

    uint32_t uses; /* of this place; it goes into "ref" */
    uint16_t next; /* in a bucket or among the free: an index plus one */
    unsigned taken : 1;
    unsigned broken : 1;  /* its record is invalid; "info" is from before */
    unsigned suspect : 1; /* a route to it has failed lately */
    unsigned warned : 1;  /* of a member that is ignored */

    /* For placement. */
    uint64_t   seed;
    ngx_uint_t placing; /* actors whose record is being written */
    ngx_msec_t placed_at;

    /* Readings of the table's clock. */
    ngx_atomic_uint_t read; /* as the request that "info" is from began */
    ngx_atomic_uint_t must_reread; /* it must be read again, later than this */
    ngx_atomic_uint_t listed;
    ngx_atomic_uint_t written; /* as the gateway's last write was answered */

    uint64_t replaced; /* a hash of the ETag that this write replaced */

    ngx_msec_t read_at;
    ngx_msec_t asked_at; /* when a failed route last had it read */
    off_t      size;
    u_char     etag_len;
    u_char etag[NGX_RIVET_ETAG_MAX]; /* the last one seen, in a listing too */
    ngx_rivet_lease_t       lease;
    ngx_rivet_worker_task_e task;
    ngx_rivet_worker_info_t info;
} ngx_rivet_worker_slot_t;

typedef struct {
    ngx_atomic_t clock; /* orders the gateway's requests for worker records */

    /* Shared, so that a new leader goes on where the last one was. */
    ngx_rivet_lease_evidence_t evidence;
    ngx_msec_t                 answered; /* when the last listing came */
    ngx_msec_t                 due;      /* the next one */
    ngx_uint_t                 cursor;   /* no slot before it has a task */
    unsigned                   listed : 1;
    unsigned   complete : 1; /* every listed record has been read, once */
    ngx_uint_t readied;      /* rises when an actor may have a new place */

    /* Read without the lock. */
    ngx_flag_t unlistable; /* the last listing failed */
    ngx_flag_t unwritable; /* probes have been failing for a while */

    ngx_uint_t top; /* no slot from here on was ever taken */
    uint16_t   vacant;
    uint16_t   changing; /* the slot whose "info" is half written */
    uint16_t   buckets[NGX_RIVET_WORKER_BUCKETS];
    ngx_rivet_worker_slot_t slots[NGX_RIVET_WORKERS_MAX];
} ngx_rivet_workers_t;


/* Without the lock. */
#define ngx_rivet_workers_clock(workers)                                       \
    (ngx_atomic_fetch_add(&(workers)->clock, 1) + 1)


/* Without the lock. NULL if "ref" has gone bad. */
ngx_rivet_worker_slot_t *ngx_rivet_workers_at(ngx_rivet_workers_t   *workers,
                                              ngx_rivet_worker_ref_t ref);

ngx_rivet_worker_slot_t *ngx_rivet_workers_find(ngx_rivet_workers_t *workers,
                                                const ngx_str_t     *id);

/* Finds, or makes a slot that has only the ID. NULL if the table is full. */
ngx_rivet_worker_slot_t *ngx_rivet_workers_add(ngx_rivet_workers_t *workers,
                                               const ngx_str_t     *id);

/* Returns whether anything but the renewal changed. */
ngx_flag_t ngx_rivet_workers_update(ngx_rivet_workers_t     *workers,
                                    ngx_rivet_worker_slot_t *slot,
                                    ngx_rivet_worker_t      *record);

/*
 * Is the answer to a read or listing that began at "clock" at least as recent
 * as "info"? "etag" is empty if it shows no record.
 */
ngx_flag_t ngx_rivet_workers_is_recent(ngx_rivet_worker_slot_t *slot,
                                       ngx_atomic_uint_t        clock,
                                       const ngx_str_t         *etag);

#define ngx_rivet_workers_saw(slot, tag)                                       \
    ngx_rivet_text_equal(&(ngx_str_t){ (slot)->etag_len, (slot)->etag }, tag)

/* Returns whether the ETag is a new one, which renews the lease. */
ngx_flag_t ngx_rivet_workers_see(ngx_rivet_worker_slot_t *slot,
                                 const ngx_str_t         *etag);

void ngx_rivet_workers_remove(ngx_rivet_workers_t     *workers,
                              ngx_rivet_worker_slot_t *slot);

/* Asks for a listing within "delay". */
void ngx_rivet_workers_list_in(ngx_rivet_workers_t *workers, ngx_msec_t delay);

void ngx_rivet_workers_set_task(ngx_rivet_workers_t     *workers,
                                ngx_rivet_worker_slot_t *slot,
                                ngx_rivet_worker_task_e  task);

/* Asks for one record to be read again, or all not listed since "clock". */
void ngx_rivet_workers_reread(ngx_rivet_workers_t     *workers,
                              ngx_rivet_worker_slot_t *slot);
void ngx_rivet_workers_reread_unlisted(ngx_rivet_workers_t *workers,
                                       ngx_atomic_uint_t    clock);

#define ngx_rivet_workers_reread_all(workers)                                  \
    ngx_rivet_workers_reread_unlisted(workers, (ngx_atomic_uint_t) -1)

/* The same on every gateway, of any release. Without the lock. */
uint64_t ngx_rivet_workers_hash(const ngx_str_t *name);

/* After a process died with the lock. */
void ngx_rivet_workers_repair(ngx_rivet_workers_t *workers);

#endif
