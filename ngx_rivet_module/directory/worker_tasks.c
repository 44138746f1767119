#include "directory/worker_tasks.h"
#include "directory/tables/tables.h"


#define NGX_RIVET_TASKS      48 /* at once, in one process */
#define NGX_RIVET_TASK_RETRY 1000


static ngx_uint_t ngx_rivet_tasks_running;


/* A task that failed is set again by the next listing. */

static void
ngx_rivet_tasks_done(ngx_rivet_directory_t *dir, ngx_flag_t failed)
{
    ngx_rivet_tasks_running--;

    if (failed) {
        ngx_rivet_directory_lock(dir);
        ngx_rivet_workers_list_in(&dir->sh->workers, NGX_RIVET_TASK_RETRY);
        ngx_rivet_directory_unlock(dir);
    }

    ngx_rivet_tasks_run(dir);
}


/* "data" is a copy of the slot, from when its lease was found expired. */

static ngx_int_t
ngx_rivet_tasks_expire(ngx_rivet_edit_t *edit)
{
    ngx_rivet_worker_slot_t *slot = edit->data;
    ngx_str_t                etag = { slot->etag_len, slot->etag };

    if (!ngx_rivet_text_equal(&edit->etag, &etag)
        || edit->worker.lease != slot->lease.length
        || edit->worker.state == NGX_RIVET_DEAD)
    {
        return NGX_DONE;
    }

    ngx_rivet_json_set_literal(edit->worker.json, "state",
                               ngx_rivet_states[NGX_RIVET_DEAD]);

    return NGX_OK;
}


static void
ngx_rivet_tasks_on_edit(ngx_rivet_edit_t *edit)
{
    ngx_rivet_directory_t *dir = edit->directory;

    if (edit->written) {
        (void) ngx_atomic_fetch_add(&dir->sh->stats.expiries, 1);

        ngx_log_error(NGX_LOG_WARN, ngx_cycle->log, 0,
                      "worker \"%V\" is dead: its lease of %Mms ran out",
                      &edit->id, edit->worker.lease);
    }

    ngx_rivet_tasks_done(dir, edit->result != NGX_RIVET_EDIT_OK
                                  && edit->result != NGX_RIVET_EDIT_INVALID);
}


static void
ngx_rivet_tasks_on_sweep(ngx_rivet_op_t *op)
{
    ngx_rivet_tasks_done(op->data, 0);
}


static ngx_int_t
ngx_rivet_tasks_start(ngx_rivet_directory_t *dir, ngx_rivet_worker_slot_t *slot)
{
    ngx_str_t         id = ngx_rivet_name_text(&slot->info.id);
    ngx_rivet_op_t   *op;
    ngx_rivet_edit_t *edit;

    if (slot->task == NGX_RIVET_TASK_SWEEP) {
        op = ngx_rivet_store_op(dir->store, NGX_RIVET_DELETE,
                                ngx_rivet_tasks_on_sweep, dir, "workers/%V",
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

    if (slot->task == NGX_RIVET_TASK_EXPIRE) {
        edit->data = ngx_palloc(edit->pool, sizeof(*slot));
        if (edit->data == NULL) {
            ngx_rivet_edit_cancel(edit);
            return NGX_ERROR;
        }

        ngx_memcpy(edit->data, slot, sizeof(*slot));
        edit->change = ngx_rivet_tasks_expire;
    }

    edit->handler = ngx_rivet_tasks_on_edit;

    ngx_rivet_edit_start(edit);

    return NGX_OK;
}


/* Copies the next slot that has a task, and takes that from it. */

static ngx_flag_t
ngx_rivet_tasks_next(ngx_rivet_workers_t     *workers,
                     ngx_rivet_worker_slot_t *copy)
{
    ngx_rivet_worker_slot_t *slot;

    while (workers->cursor < workers->top) {
        slot = &workers->slots[workers->cursor++];

        if (slot->task == NGX_RIVET_TASK_NONE) {
            continue;
        }

        *copy = *slot;
        slot->task = NGX_RIVET_TASK_NONE;

        /* the worker may have renewed since its lease was checked */

        if (copy->task != NGX_RIVET_TASK_EXPIRE || copy->lease.expired) {
            return 1;
        }
    }

    if (workers->listed && ngx_rivet_tasks_running == 0) {
        workers->complete = 1;
    }

    return 0;
}


void
ngx_rivet_tasks_run(ngx_rivet_directory_t *dir)
{
    ngx_flag_t              found;
    ngx_rivet_worker_slot_t slot;

    while (ngx_rivet_tasks_running < NGX_RIVET_TASKS && !ngx_exiting) {
        ngx_rivet_directory_lock(dir);
        found = ngx_rivet_tasks_next(&dir->sh->workers, &slot);
        ngx_rivet_directory_unlock(dir);

        if (!found || ngx_rivet_tasks_start(dir, &slot) != NGX_OK) {
            return;
        }

        ngx_rivet_tasks_running++;
    }
}
