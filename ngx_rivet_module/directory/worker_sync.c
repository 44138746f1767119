/* Keeps the table of workers in step with the bucket, by listing it. */

#include "directory/internal.h"


/* Between listings: while a worker has a lease, otherwise, and at least. */
#define NGX_RIVET_ROSTER_WATCH 1000
#define NGX_RIVET_ROSTER_IDLE  30000
#define NGX_RIVET_ROSTER_PAUSE 250

/* A wait for the store that is longer than this was an outage. */
#define NGX_RIVET_ROSTER_OUTAGE 2000

/* A renewed record is read if its size changed, or after so long. */
#define NGX_RIVET_ROSTER_REREAD 60000


void
ngx_rivet_roster_hasten(ngx_rivet_directory_t *dir, ngx_msec_t delay)
{
    ngx_rivet_roster_t *roster = &dir->sh->roster;

    if (ngx_rivet_after(roster->due, ngx_current_msec + delay) > 0) {
        roster->due = ngx_current_msec + delay;
    }
}


void
ngx_rivet_roster_doubt(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot)
{
    slot->doubted = ngx_rivet_directory_clock(dir);

    ngx_rivet_chores_add(dir, slot, NGX_RIVET_CHORE_READ);
}


static ngx_flag_t
ngx_rivet_roster_watches(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot)
{
    return slot->alive && !slot->broken && slot->lease.length
           && !ngx_rivet_store_is_readonly(dir->store);
}


static ngx_flag_t
ngx_rivet_roster_take(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot,
                      ngx_str_t *etag, size_t size, ngx_rivet_worker_t *record)
{
    ngx_flag_t changed;

    slot->read_at = ngx_current_msec;
    slot->size = (off_t) size;
    slot->broken = record == NULL;

    (void) ngx_rivet_workers_see(slot, etag);

    changed =
        record && ngx_rivet_workers_update(&dir->sh->workers, slot, record);

    if (ngx_rivet_roster_watches(dir, slot)) {
        ngx_rivet_roster_hasten(dir, NGX_RIVET_ROSTER_WATCH);
    }

    return changed;
}


void
ngx_rivet_roster_apply(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                       ngx_atomic_uint_t clock, ngx_str_t *etag, size_t size,
                       ngx_rivet_worker_t *record)
{
    ngx_flag_t           changed = 0;
    ngx_rivet_slot_t    *slot;
    ngx_rivet_workers_t *workers = &dir->sh->workers;

    ngx_rivet_directory_lock(dir);

    slot = etag ? ngx_rivet_workers_add(workers, id)
                : ngx_rivet_workers_find(workers, id);

    if (slot && clock > slot->read && etag) {
        slot->read = clock;
        changed = ngx_rivet_roster_take(dir, slot, etag, size, record);

    } else if (slot && clock > slot->read && clock > slot->doubted) {
        changed = slot->ref != 0;
        ngx_rivet_workers_remove(workers, slot);
    }

    ngx_rivet_directory_unlock(dir);

    if (changed) {
        ngx_rivet_directory_changed(dir);
    }
}


static void
ngx_rivet_roster_on_proof(ngx_rivet_op_t *op)
{
    ngx_rivet_directory_t *dir = op->data;
    ngx_rivet_evidence_t  *evidence = &dir->sh->roster.evidence;

    dir->proving = 0;

    if (op->result != NGX_RIVET_STORE_OK) {
        return;
    }

    dir->unproved = 0;

    ngx_rivet_directory_lock(dir);

    evidence->proof_sent = dir->proof_sent;
    evidence->proof_done = ngx_current_msec;

    if (ngx_rivet_since(dir->proof_wanted) > NGX_RIVET_ROSTER_OUTAGE) {
        evidence->steady = ngx_current_msec;
    }

    ngx_rivet_directory_unlock(dir);
}


static void
ngx_rivet_roster_prove(ngx_rivet_directory_t *dir)
{
    ngx_rivet_op_t *op;

    op = ngx_rivet_store_op(dir->store, NGX_RIVET_PUT,
                            ngx_rivet_roster_on_proof, dir, "probes/lease");
    if (op == NULL) {
        return;
    }

    if (!dir->unproved) {
        dir->unproved = 1;
        dir->proof_wanted = ngx_current_msec;
    }

    dir->proving = 1;
    dir->proof_sent = ngx_current_msec;

    ngx_str_set(&op->body, "{}");
    ngx_rivet_store_send(op);
}


/* With the lock. Returns whether the worker's lease calls for a proof. */

static ngx_flag_t
ngx_rivet_roster_judge(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot)
{
    ngx_msec_t          again;
    ngx_msec_int_t      wait;
    ngx_rivet_verdict_e verdict;

    verdict =
        ngx_rivet_lease_judge(&slot->lease, &dir->sh->roster.evidence, &again);

    if (verdict == NGX_RIVET_LEASE_EXPIRED) {
        ngx_rivet_chores_add(dir, slot, NGX_RIVET_CHORE_EXPIRE);
    }

    wait = verdict == NGX_RIVET_LEASE_HOLDS ? -ngx_rivet_since(again)
                                            : NGX_RIVET_ROSTER_WATCH / 2;

    ngx_rivet_roster_hasten(dir,
                            ngx_min(ngx_max(wait, 0), NGX_RIVET_ROSTER_WATCH));

    return verdict == NGX_RIVET_LEASE_NEEDS_PROOF;
}


/* With the lock. Returns whether the worker's lease calls for a proof. */

static ngx_flag_t
ngx_rivet_roster_note(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot,
                      ngx_rivet_object_t *object, time_t date)
{
    ngx_flag_t watched = ngx_rivet_roster_watches(dir, slot);

    slot->listed = dir->listing_clock;

    /*
     * A renewal changes the ETag but seldom the size, which a change of state
     * does. Reading every renewal would cost more than all the rest.
     */

    if (slot->read < dir->listing_clock
        && ngx_rivet_workers_see(slot, &object->etag)
        && (!watched || object->size != slot->size
            || ngx_rivet_since(slot->read_at) > NGX_RIVET_ROSTER_REREAD))
    {
        ngx_rivet_roster_doubt(dir, slot);

    } else if (slot->doubted > slot->read) {
        ngx_rivet_chores_add(dir, slot, NGX_RIVET_CHORE_READ);

    } else if (slot->ref && !slot->alive && !slot->broken
               && slot->read < dir->listing_clock
               && !ngx_rivet_store_is_readonly(dir->store)
               && date - object->modified
                      > (time_t) (ngx_rivet_bus_retain(dir->bus) / 1000))
    {
        ngx_rivet_chores_add(dir, slot, NGX_RIVET_CHORE_SWEEP);
    }

    return watched && ngx_rivet_roster_judge(dir, slot);
}


/* With the lock: a worker that is not listed may have no record any more. */

static void
ngx_rivet_roster_miss(ngx_rivet_directory_t *dir)
{
    ngx_rivet_slot_t    *slot;
    ngx_rivet_workers_t *workers = &dir->sh->workers;

    for (slot = workers->slots; slot < workers->slots + workers->top; slot++) {
        if (slot->taken && slot->listed < dir->listing_clock) {
            ngx_rivet_roster_doubt(dir, slot);
        }
    }
}


static ngx_flag_t
ngx_rivet_roster_review(ngx_rivet_directory_t *dir, ngx_rivet_op_t *op)
{
    ngx_uint_t          i;
    ngx_flag_t          prove = 0;
    ngx_rivet_slot_t   *slot;
    ngx_rivet_roster_t *roster = &dir->sh->roster;
    ngx_rivet_object_t *objects = op->objects.elts;

    /* each page of a listing takes its time: allow a millisecond a record */

    if (ngx_rivet_since(roster->answered)
        > (ngx_msec_int_t) (NGX_RIVET_ROSTER_WATCH + NGX_RIVET_ROSTER_OUTAGE
                            + op->objects.nelts))
    {
        roster->evidence.steady = ngx_current_msec;
    }

    roster->listed = 1;
    roster->answered = ngx_current_msec;
    roster->evidence.listed = dir->listing_sent;

    for (i = 0; i < op->objects.nelts; i++) {
        slot = ngx_rivet_name_is_valid(&objects[i].name)
                   ? ngx_rivet_workers_add(&dir->sh->workers, &objects[i].name)
                   : NULL;

        if (slot) {
            prove |= ngx_rivet_roster_note(dir, slot, &objects[i], op->date);
        }
    }

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_roster_miss(dir);
    }

    return prove;
}


static void
ngx_rivet_roster_on_listing(ngx_rivet_op_t *op)
{
    ngx_flag_t prove = 0, crowded = op->result == NGX_RIVET_STORE_TOO_LARGE;
    ngx_rivet_directory_t *dir = op->data;

    dir->listing = 0;

    if (crowded && !dir->crowded) {
        ngx_log_error(
            NGX_LOG_ERR, ngx_cycle->log, 0,
            "the bucket has more than %d workers, the rest are left out",
            NGX_RIVET_WORKERS_MAX);
    }

    dir->crowded = crowded;

    ngx_rivet_directory_lock(dir);

    if (op->result == NGX_RIVET_STORE_OK || crowded) {
        prove = ngx_rivet_roster_review(dir, op);

    } else {
        ngx_rivet_roster_hasten(dir, NGX_RIVET_ROSTER_PAUSE);
    }

    ngx_rivet_directory_unlock(dir);

    if (prove && !dir->proving) {
        ngx_rivet_roster_prove(dir);

    } else if (!prove && op->result == NGX_RIVET_STORE_OK) {
        dir->unproved = 0;
    }

    ngx_rivet_chores_run(dir);
}


void
ngx_rivet_roster_tick(ngx_rivet_directory_t *dir)
{
    ngx_rivet_op_t     *op;
    ngx_rivet_roster_t *roster = &dir->sh->roster;

    if (!ngx_rivet_bus_is_leader(dir->bus)) {
        dir->leading = 0;
        return;
    }

    ngx_rivet_chores_run(dir);

    /* the last leader may have left in the middle of something */

    if (dir->listing
        || (dir->leading
            && (ngx_rivet_since(roster->due) < 0
                || ngx_rivet_since(dir->listing_sent)
                       < NGX_RIVET_ROSTER_PAUSE)))
    {
        return;
    }

    op = ngx_rivet_store_op(dir->store, NGX_RIVET_LIST,
                            ngx_rivet_roster_on_listing, dir, "workers/");
    if (op == NULL) {
        return;
    }

    ngx_rivet_directory_lock(dir);
    roster->due = ngx_current_msec + NGX_RIVET_ROSTER_IDLE;
    ngx_rivet_directory_unlock(dir);

    dir->leading = 1;
    dir->listing = 1;
    dir->listing_sent = ngx_current_msec;
    dir->listing_clock = ngx_rivet_directory_clock(dir);

    op->limit = NGX_RIVET_WORKERS_MAX;

    ngx_rivet_store_send(op);
}
