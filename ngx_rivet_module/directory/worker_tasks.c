/* What is to be done about single workers: read, declare dead, sweep. */

#include "directory/internal.h"


#define NGX_RIVET_CHORES      48 /* at once, in one process */
#define NGX_RIVET_CHORE_RETRY 1000


/* What the verdict on a lease rests on. */
typedef struct {
    ngx_rivet_etag_t etag;
    ngx_msec_t       lease;
} ngx_rivet_expiry_t;


void
ngx_rivet_chores_add(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot,
                     ngx_rivet_chore_e chore)
{
    ngx_rivet_roster_t *roster = &dir->sh->roster;

    slot->chore = chore;
    roster->cursor =
        ngx_min(roster->cursor, (ngx_uint_t) (slot - dir->sh->workers.slots));
}


/* A chore that failed is set again by the next listing. */

static void
ngx_rivet_chores_done(ngx_rivet_directory_t *dir, ngx_flag_t failed)
{
    dir->chores--;

    if (failed) {
        ngx_rivet_directory_lock(dir);
        ngx_rivet_roster_hasten(dir, NGX_RIVET_CHORE_RETRY);
        ngx_rivet_directory_unlock(dir);
    }

    ngx_rivet_chores_run(dir);
}


static ngx_int_t
ngx_rivet_chores_expire(ngx_rivet_edit_t *edit)
{
    ngx_rivet_expiry_t *expiry = edit->data;
    ngx_str_t           etag = { expiry->etag.len, expiry->etag.data };

    if (!ngx_rivet_text_equal(&edit->etag, &etag)
        || edit->worker.lease != expiry->lease
        || edit->worker.state == NGX_RIVET_DEAD)
    {
        return NGX_DONE;
    }

    ngx_rivet_json_set_literal(edit->worker.json, "state",
                               ngx_rivet_states[NGX_RIVET_DEAD]);

    return NGX_OK;
}


static void
ngx_rivet_chores_on_edit(ngx_rivet_edit_t *edit)
{
    ngx_rivet_directory_t *dir = edit->directory;

    if (edit->written) {
        (void) ngx_atomic_fetch_add(&dir->sh->stats.expiries, 1);

        ngx_log_error(NGX_LOG_WARN, ngx_cycle->log, 0,
                      "worker \"%V\" is dead: its lease of %Mms ran out",
                      &edit->id, edit->worker.lease);
    }

    ngx_rivet_chores_done(dir, edit->result != NGX_RIVET_EDIT_OK
                                   && edit->result != NGX_RIVET_EDIT_INVALID);
}


static void
ngx_rivet_chores_on_sweep(ngx_rivet_op_t *op)
{
    ngx_rivet_chores_done(op->data, 0);
}


static ngx_int_t
ngx_rivet_chores_start(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *slot)
{
    ngx_str_t           id = ngx_rivet_name_text(&slot->info.id);
    ngx_rivet_op_t     *op;
    ngx_rivet_edit_t   *edit;
    ngx_rivet_expiry_t *expiry;

    if (slot->chore == NGX_RIVET_CHORE_SWEEP) {
        op = ngx_rivet_store_op(dir->store, NGX_RIVET_DELETE,
                                ngx_rivet_chores_on_sweep, dir, "workers/%V",
                                &id);
        if (op == NULL) {
            return NGX_ERROR;
        }

        ngx_rivet_store_send(op);

        return NGX_OK;
    }

    edit = ngx_rivet_edit_worker(dir, &id);
    if (edit == NULL) {
        return NGX_ERROR;
    }

    if (slot->chore == NGX_RIVET_CHORE_EXPIRE) {
        expiry = ngx_palloc(edit->pool, sizeof(ngx_rivet_expiry_t));
        if (expiry == NULL) {
            ngx_rivet_edit_cancel(edit);
            return NGX_ERROR;
        }

        *expiry = (ngx_rivet_expiry_t){ slot->etag, slot->lease.length };

        edit->change = ngx_rivet_chores_expire;
        edit->data = expiry;
    }

    edit->handler = ngx_rivet_chores_on_edit;

    ngx_rivet_edit_start(edit);

    return NGX_OK;
}


/* Copies the next slot that has a chore, and takes that from it. */

static ngx_flag_t
ngx_rivet_chores_next(ngx_rivet_directory_t *dir, ngx_rivet_slot_t *copy)
{
    ngx_rivet_slot_t   *slot;
    ngx_rivet_roster_t *roster = &dir->sh->roster;

    while (roster->cursor < dir->sh->workers.top) {
        slot = &dir->sh->workers.slots[roster->cursor++];

        if (slot->chore == NGX_RIVET_CHORE_NONE) {
            continue;
        }

        *copy = *slot;
        slot->chore = NGX_RIVET_CHORE_NONE;

        /* the worker may have renewed since the verdict */

        if (copy->chore != NGX_RIVET_CHORE_EXPIRE || copy->lease.expired) {
            return 1;
        }
    }

    if (roster->listed && dir->chores == 0) {
        roster->complete = 1;
    }

    return 0;
}


void
ngx_rivet_chores_run(ngx_rivet_directory_t *dir)
{
    ngx_flag_t       found;
    ngx_rivet_slot_t slot;

    while (dir->chores < NGX_RIVET_CHORES && !ngx_exiting) {
        ngx_rivet_directory_lock(dir);
        found = ngx_rivet_chores_next(dir, &slot);
        ngx_rivet_directory_unlock(dir);

        if (!found || ngx_rivet_chores_start(dir, &slot) != NGX_OK) {
            return;
        }

        dir->chores++;
    }
}
