#include "directory/worker_sync.h"
#include "directory/tables/tables.h"
#include "directory/turns.h"
#include "directory/worker_tasks.h"


/* Between listings: with no lease to watch, and at least. */
#define NGX_RIVET_SYNC_IDLE  30000
#define NGX_RIVET_SYNC_PAUSE 250

/* A wait for the store that is longer than this was an outage. */
#define NGX_RIVET_SYNC_OUTAGE 2000

/* A renewed record is read if its size changed, or after so long. */
#define NGX_RIVET_SYNC_REREAD 60000

/* A worker whose route failed is watched for its lease and this much more. */
#define NGX_RIVET_SYNC_SUSPECT 3000

/*
 * It is among the records, as a store may refuse writes under one prefix only.
 * No worker can have this name.
 */
#define NGX_RIVET_SYNC_PROBE "~probe"


static struct {
    ngx_msec_t        listing_sent;
    ngx_atomic_uint_t listing_clock;
    ngx_msec_t        probe_wanted;
    ngx_msec_t        probe_sent;
    unsigned          leading : 1;
    unsigned          listing : 1;
    unsigned          has_leases : 1; /* by the last listing */
    unsigned          skips_turn : 1; /* the next listing is another's */
    unsigned          probing : 1;
    unsigned          probe_pending : 1; /* none has succeeded since "wanted" */
    unsigned          too_many : 1;
} ngx_rivet_sync;


static void
ngx_rivet_sync_on_probe(ngx_rivet_op_t *op)
{
    ngx_flag_t             outage;
    ngx_rivet_directory_t *dir = op->data;
    ngx_rivet_workers_t   *workers = &dir->sh->workers;

    ngx_rivet_sync.probing = 0;

    outage =
        ngx_rivet_since(ngx_rivet_sync.probe_wanted) > NGX_RIVET_SYNC_OUTAGE;

    workers->unwritable = outage && op->result != NGX_RIVET_STORE_OK;

    if (op->result != NGX_RIVET_STORE_OK) {
        return;
    }

    ngx_rivet_sync.probe_pending = 0;

    ngx_rivet_directory_lock(dir);

    workers->evidence.probe_sent = ngx_rivet_sync.probe_sent;
    workers->evidence.probe_done = ngx_current_msec;

    if (outage) {
        workers->evidence.steady = ngx_current_msec;
    }

    ngx_rivet_directory_unlock(dir);
}


static void
ngx_rivet_sync_probe(ngx_rivet_directory_t *dir)
{
    ngx_rivet_op_t *op;

    op = ngx_rivet_store_op(dir->store, NGX_RIVET_PUT, ngx_rivet_sync_on_probe,
                            dir, "workers/" NGX_RIVET_SYNC_PROBE);
    if (op == NULL) {
        return;
    }

    if (!ngx_rivet_sync.probe_pending) {
        ngx_rivet_sync.probe_pending = 1;
        ngx_rivet_sync.probe_wanted = ngx_current_msec;
    }

    ngx_rivet_sync.probing = 1;
    ngx_rivet_sync.probe_sent = ngx_current_msec;

    ngx_str_set(&op->body, "{}");
    ngx_rivet_store_send(op);
}


/* With the lock. Returns whether the worker's lease calls for a probe. */

static ngx_flag_t
ngx_rivet_sync_check_lease(ngx_rivet_workers_t     *workers,
                           ngx_rivet_worker_slot_t *slot)
{
    ngx_msec_t              again;
    ngx_msec_int_t          wait;
    ngx_rivet_lease_state_e state;

    state = ngx_rivet_lease_check(&slot->lease, &workers->evidence, &again);

    if (state == NGX_RIVET_LEASE_EXPIRED) {
        ngx_rivet_workers_set_task(workers, slot, NGX_RIVET_TASK_EXPIRE);
    }

    wait = state == NGX_RIVET_LEASE_HOLDS ? -ngx_rivet_since(again)
                                          : NGX_RIVET_SYNC_WATCH / 2;

    wait = ngx_max(wait, 0);

    if (ngx_rivet_elapsed(slot->asked_at)
        > slot->lease.length + NGX_RIVET_SYNC_SUSPECT)
    {
        slot->suspect = 0;
    }

    /* what this gateway has reason to doubt, it does not leave to others */

    if (slot->suspect || slot->lease.overdue) {
        ngx_rivet_workers_list_in(workers, ngx_min(wait, NGX_RIVET_SYNC_WATCH));

    } else if (!ngx_rivet_turns_are_taken()) {
        ngx_rivet_workers_list_in(workers, wait);
    }

    ngx_rivet_sync.has_leases = 1;

    return state == NGX_RIVET_LEASE_NEEDS_PROBE;
}


/* With the lock. Returns whether the worker's lease calls for a probe. */

static ngx_flag_t
ngx_rivet_sync_worker(ngx_rivet_directory_t *dir, ngx_rivet_worker_slot_t *slot,
                      ngx_rivet_object_t *object, time_t date)
{
    ngx_flag_t recent, watched = ngx_rivet_directory_watches(dir, slot);
    ngx_rivet_workers_t *workers = &dir->sh->workers;

    slot->listed = ngx_rivet_sync.listing_clock;
    recent = ngx_rivet_workers_is_recent(slot, slot->listed, &object->etag);

    /*
     * A renewal changes the ETag but seldom the size, which a change of state
     * does. Reading every renewal would cost more than all the rest.
     */

    if (recent && ngx_rivet_workers_see(slot, &object->etag)
        && (!watched || object->size != slot->size
            || ngx_rivet_since(slot->read_at) > NGX_RIVET_SYNC_REREAD))
    {
        ngx_rivet_workers_reread(workers, slot);

    } else if (slot->must_reread > slot->read) {
        ngx_rivet_workers_set_task(workers, slot, NGX_RIVET_TASK_READ);

    } else if (slot->ref && !slot->alive && !slot->broken && recent
               && !ngx_rivet_store_is_readonly(dir->store)
               && date - object->modified
                      > (time_t) (ngx_rivet_bus_retain(dir->bus) / 1000))
    {
        ngx_rivet_workers_set_task(workers, slot, NGX_RIVET_TASK_SWEEP);
    }

    return watched && ngx_rivet_sync_check_lease(workers, slot);
}


static ngx_flag_t
ngx_rivet_sync_workers(ngx_rivet_directory_t *dir, ngx_rivet_op_t *op)
{
    ngx_uint_t               i;
    ngx_flag_t               probe = 0;
    ngx_msec_t               pause, wait;
    ngx_rivet_worker_slot_t *slot;
    ngx_rivet_workers_t     *workers = &dir->sh->workers;
    ngx_rivet_object_t      *objects = op->objects.elts;

    pause = ngx_rivet_sync.skips_turn ? NGX_RIVET_TURNS_ROUND
                                      : NGX_RIVET_SYNC_WATCH;

    /* each page of a listing takes its time: allow a millisecond a record */

    if (ngx_rivet_since(workers->answered)
        > (ngx_msec_int_t) (pause + NGX_RIVET_SYNC_OUTAGE + op->objects.nelts))
    {
        workers->evidence.steady = ngx_current_msec;
    }

    workers->listed = 1;
    workers->answered = ngx_current_msec;
    workers->evidence.listed = ngx_rivet_sync.listing_sent;

    for (i = 0; i < op->objects.nelts; i++) {
        slot = ngx_rivet_name_is_valid(&objects[i].name)
                   ? ngx_rivet_workers_add(workers, &objects[i].name)
                   : NULL;

        if (slot) {
            probe |= ngx_rivet_sync_worker(dir, slot, &objects[i], op->date);
        }
    }

    wait = ngx_rivet_turns_wait();

    if (ngx_rivet_sync.has_leases) {
        ngx_rivet_workers_list_in(workers, wait);
    }

    /* the long pause of one that stands by could hide an outage */

    ngx_rivet_sync.skips_turn =
        wait > NGX_RIVET_SYNC_WATCH && !ngx_rivet_turns_are_taken();

    /* a worker that is not listed may have no record any more */

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_workers_reread_unlisted(workers,
                                          ngx_rivet_sync.listing_clock);
    }

    return probe;
}


static ngx_flag_t
ngx_rivet_sync_has_too_many(ngx_rivet_op_t *op)
{
    ngx_uint_t          i, n = 0;
    ngx_rivet_object_t *objects = op->objects.elts;

    for (i = 0; i < op->objects.nelts; i++) {
        n += ngx_rivet_name_is_valid(&objects[i].name) != 0;
    }

    return op->result == NGX_RIVET_STORE_TOO_LARGE
           || (op->result == NGX_RIVET_STORE_OK && n > NGX_RIVET_WORKERS_MAX);
}


static void
ngx_rivet_sync_on_listing(ngx_rivet_op_t *op)
{
    ngx_flag_t probe = 0, too_many = ngx_rivet_sync_has_too_many(op);
    ngx_rivet_directory_t *dir = op->data;

    ngx_rivet_sync.listing = 0;

    if (too_many && !ngx_rivet_sync.too_many) {
        ngx_log_error(
            NGX_LOG_ERR, ngx_cycle->log, 0,
            "the bucket has more than %d workers, the rest are left out",
            NGX_RIVET_WORKERS_MAX);
    }

    ngx_rivet_sync.too_many = too_many;
    ngx_rivet_sync.has_leases = 0;

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_turns_see(&op->objects, ngx_rivet_sync.listing_sent);
    }

    ngx_rivet_directory_lock(dir);

    dir->sh->workers.unlistable = op->result != NGX_RIVET_STORE_OK && !too_many;

    if (dir->sh->workers.unlistable) {
        ngx_rivet_workers_list_in(&dir->sh->workers, NGX_RIVET_SYNC_PAUSE);

    } else {
        probe = ngx_rivet_sync_workers(dir, op);
    }

    ngx_rivet_directory_unlock(dir);

    if (probe && !ngx_rivet_sync.probing) {
        ngx_rivet_sync_probe(dir);

    } else if (!probe && op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_sync.probe_pending = 0;
        dir->sh->workers.unwritable = 0;
    }

    if (ngx_rivet_sync.has_leases) {
        ngx_rivet_turns_hold(dir->store);
    }

    ngx_rivet_tasks_run(dir);
}


void
ngx_rivet_sync_tick(ngx_rivet_directory_t *dir)
{
    ngx_rivet_op_t      *op;
    ngx_rivet_workers_t *workers = &dir->sh->workers;

    /* after a reload that replaced the zone, the leader keeps the new one */

    if (!ngx_rivet_bus_is_leader(dir->bus)
        && (!ngx_exiting
            || ngx_rivet_since(workers->due) < NGX_RIVET_SYNC_PAUSE * 2))
    {
        ngx_rivet_sync.leading = 0;
        return;
    }

    ngx_rivet_tasks_run(dir);

    /* the last leader may have left in the middle of something */

    if (ngx_rivet_sync.listing
        || (ngx_rivet_sync.leading
            && (ngx_rivet_since(workers->due) < 0
                || ngx_rivet_since(ngx_rivet_sync.listing_sent)
                       < NGX_RIVET_SYNC_PAUSE)))
    {
        return;
    }

    op = ngx_rivet_store_op(dir->store, NGX_RIVET_LIST,
                            ngx_rivet_sync_on_listing, dir, "workers/");
    if (op == NULL) {
        return;
    }

    ngx_rivet_directory_lock(dir);
    workers->due = ngx_current_msec + NGX_RIVET_SYNC_IDLE;
    ngx_rivet_directory_unlock(dir);

    ngx_rivet_sync.leading = 1;
    ngx_rivet_sync.listing = 1;
    ngx_rivet_sync.listing_sent = ngx_current_msec;
    ngx_rivet_sync.listing_clock = ngx_rivet_workers_clock(workers);

    op->limit = NGX_RIVET_WORKERS_MAX + NGX_RIVET_TURNS + 1; /* 1: the probe */

    ngx_rivet_store_send(op);
}
