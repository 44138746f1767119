#include "directory/worker_tasks.h"
#include "core/digest.h"
#include "directory/tables/tables.h"


/* At once, in one process: in their turn, and with those that are awaited. */
#define NGX_RIVET_TASKS     48
#define NGX_RIVET_TASKS_MAX 256

#define NGX_RIVET_DEATH_ID_LEN 16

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
    ngx_str_t                id = { NGX_RIVET_DEATH_ID_LEN, NULL };

    if (!ngx_rivet_text_equal(&edit->etag, &etag)
        || edit->worker.lease != slot->lease.length
        || edit->worker.state == NGX_RIVET_DEAD)
    {
        return NGX_DONE;
    }

    /* of all that race to write this, it lets only one see its own bytes */

    id.data = ngx_pnalloc(edit->pool, id.len);

    if (id.data == NULL || ngx_rivet_random_hex(id.data, id.len) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_rivet_json_set_string(edit->worker.json, "death_id", &id);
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
    edit->routing = 1;

    ngx_rivet_edit_start(edit);

    return NGX_OK;
}


/* With the lock. Copies the slot, and takes its task from it if it has one. */

static ngx_flag_t
ngx_rivet_tasks_take(ngx_rivet_worker_slot_t *slot,
                     ngx_rivet_worker_slot_t *copy)
{
    if (slot->task == NGX_RIVET_TASK_NONE) {
        return 0;
    }

    *copy = *slot;
    slot->task = NGX_RIVET_TASK_NONE;

    /* the worker may have renewed since its lease was checked */

    return copy->task != NGX_RIVET_TASK_EXPIRE || copy->lease.expired;
}


/* With the lock. */

static ngx_flag_t
ngx_rivet_tasks_next(ngx_rivet_directory_t *dir, ngx_rivet_worker_slot_t *copy)
{
    ngx_rivet_workers_t *workers = &dir->sh->workers;

    while (workers->cursor < workers->top) {
        if (ngx_rivet_tasks_take(&workers->slots[workers->cursor++], copy)) {
            return 1;
        }
    }

    if (workers->listed && ngx_rivet_tasks_running == 0 && !workers->complete) {
        workers->complete = 1;
        ngx_rivet_directory_readied(dir);
    }

    return 0;
}


void
ngx_rivet_tasks_run(ngx_rivet_directory_t *dir)
{
    ngx_flag_t              found;
    ngx_rivet_worker_slot_t slot;

    while (ngx_rivet_tasks_running < NGX_RIVET_TASKS) {
        ngx_rivet_directory_lock(dir);
        found = ngx_rivet_tasks_next(dir, &slot);
        ngx_rivet_directory_unlock(dir);

        if (!found || ngx_rivet_tasks_start(dir, &slot) != NGX_OK) {
            return;
        }

        ngx_rivet_tasks_running++;
    }
}


void
ngx_rivet_tasks_run_awaited(ngx_rivet_directory_t *dir)
{
    ngx_uint_t              i;
    ngx_flag_t              found;
    ngx_rivet_worker_slot_t slot;
    ngx_rivet_workers_t    *workers = &dir->sh->workers;

    for (i = workers->cursor;
         i < workers->top && ngx_rivet_tasks_running < NGX_RIVET_TASKS_MAX; i++)
    {
        if (workers->slots[i].task == NGX_RIVET_TASK_NONE
            || !ngx_rivet_topic_is_watched(ngx_rivet_worker_topic(i)))
        {
            continue;
        }

        ngx_rivet_directory_lock(dir);
        found = ngx_rivet_tasks_take(&workers->slots[i], &slot);
        ngx_rivet_directory_unlock(dir);

        if (found && ngx_rivet_tasks_start(dir, &slot) == NGX_OK) {
            ngx_rivet_tasks_running++;
        }
    }
}
