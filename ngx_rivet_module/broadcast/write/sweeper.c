#include "broadcast/write/sweeper.h"


#define NGX_RIVET_PASS_MAX        10000 /* ms between passes */
#define NGX_RIVET_SWEEP_CONFLICTS 3
#define NGX_RIVET_SWEEP_LISTING   100000 /* batches */
#define NGX_RIVET_DELETES         4      /* at once */


struct ngx_rivet_sweeper_s {
    ngx_rivet_task_t    task;
    ngx_rivet_logs_t   *logs;
    ngx_rivet_writer_t *writer;
    ngx_queue_t         due;     /* logs */
    uint64_t            listing; /* the last one looked at */
    ngx_msec_t          last_pass;
    ngx_msec_t          pause;

    /* The log at hand, if "pool" is set. */
    ngx_pool_t      *pool;
    ngx_str_t        log;
    ngx_rivet_ages_t ages;
    ngx_rivet_head_t head;
    ngx_uint_t       conflicts;
    ngx_array_t      expired; /* names of batches */
    unsigned         remove : 1;
    unsigned         partial : 1;
    ngx_rivet_op_t  *ops[NGX_RIVET_DELETES];
};


static void ngx_rivet_sweeper_next(ngx_rivet_sweeper_t *sweeper);
static void ngx_rivet_sweeper_list(ngx_rivet_sweeper_t *sweeper);
static void ngx_rivet_sweeper_delete(ngx_rivet_sweeper_t *sweeper);
static void ngx_rivet_sweeper_on_head_read(ngx_rivet_op_t *op);


static void
ngx_rivet_sweeper_stop(void *data)
{
    ngx_uint_t           i;
    ngx_rivet_sweeper_t *sweeper = data;

    for (i = 0; i < NGX_RIVET_DELETES; i++) {
        ngx_rivet_op_drop(&sweeper->ops[i]);
    }

    if (sweeper->pool) {
        ngx_destroy_pool(sweeper->pool);
        sweeper->pool = NULL;
    }
}


/* Begins each handler. On a failure, the log is left to a later pass. */

static ngx_int_t
ngx_rivet_sweeper_answered(ngx_rivet_op_t          *op,
                           ngx_rivet_store_result_e expected)
{
    ngx_uint_t           i;
    ngx_rivet_sweeper_t *sweeper = op->data;

    for (i = 0; i < NGX_RIVET_DELETES; i++) {
        if (sweeper->ops[i] == op) {
            sweeper->ops[i] = NULL;
        }
    }

    if (!ngx_rivet_bus_is_leader(sweeper->task.bus)) {
        return NGX_ERROR;
    }

    if (op->result == NGX_RIVET_STORE_OK || op->result == expected) {
        return NGX_OK;
    }

    if (op->result == NGX_RIVET_STORE_DENIED) {
        ngx_log_error(NGX_LOG_WARN, sweeper->task.bus->log, 0,
                      "cannot sweep \"%V\": %V", &op->key, &op->reason);

        sweeper->last_pass = ngx_current_msec;
        sweeper->pause = sweeper->task.bus->timing.retain;

        while (!ngx_queue_empty(&sweeper->due)) {
            ngx_rivet_link_move(ngx_queue_head(&sweeper->due), NULL);
        }
    }

    ngx_rivet_sweeper_next(sweeper);

    return NGX_ERROR;
}


static void
ngx_rivet_sweeper_send(ngx_rivet_sweeper_t *sweeper, ngx_rivet_op_t *op)
{
    if (op == NULL) {
        ngx_rivet_sweeper_stop(sweeper);
        return;
    }

    sweeper->ops[0] = op;

    ngx_rivet_store_send(op);
}


static ngx_rivet_op_t *
ngx_rivet_sweeper_head_op(ngx_rivet_sweeper_t *sweeper,
                          ngx_rivet_method_e method, ngx_rivet_op_pt handler)
{
    return ngx_rivet_store_op(sweeper->task.bus->store, method, handler,
                              sweeper, "heads/%V", &sweeper->log);
}


static void
ngx_rivet_sweeper_on_deleted(ngx_rivet_op_t *op)
{
    if (ngx_rivet_sweeper_answered(op, NGX_RIVET_STORE_OK) == NGX_OK) {
        ngx_rivet_sweeper_delete(op->data);
    }
}


static void
ngx_rivet_sweeper_delete(ngx_rivet_sweeper_t *sweeper)
{
    ngx_str_t *expired;
    ngx_uint_t i, busy = 0;

    expired = sweeper->expired.elts;

    for (i = 0; i < NGX_RIVET_DELETES; i++) {

        if (sweeper->ops[i] == NULL && sweeper->expired.nelts) {
            sweeper->ops[i] = ngx_rivet_store_op(
                sweeper->task.bus->store, NGX_RIVET_DELETE,
                ngx_rivet_sweeper_on_deleted, sweeper, "batches/%V/%V",
                &sweeper->log, &expired[--sweeper->expired.nelts]);

            if (sweeper->ops[i] == NULL) {
                ngx_rivet_sweeper_stop(sweeper);
                return;
            }

            ngx_rivet_store_send(sweeper->ops[i]);
        }

        busy += sweeper->ops[i] != NULL;
    }

    if (busy) {
        return;
    }

    if (sweeper->partial) {
        ngx_rivet_sweeper_list(sweeper);

    } else if (sweeper->remove) {
        sweeper->remove = 0;

        ngx_rivet_sweeper_send(
            sweeper, ngx_rivet_sweeper_head_op(sweeper, NGX_RIVET_DELETE,
                                               ngx_rivet_sweeper_on_deleted));

    } else {
        ngx_rivet_sweeper_next(sweeper);
    }
}


static void
ngx_rivet_sweeper_on_listing(ngx_rivet_op_t *op)
{
    off_t                number;
    ngx_str_t           *name;
    ngx_uint_t           i;
    ngx_rivet_sweeper_t *sweeper = op->data;
    ngx_rivet_object_t  *object = op->objects.elts;

    if (ngx_rivet_sweeper_answered(op, NGX_RIVET_STORE_TOO_LARGE) != NGX_OK) {
        return;
    }

    for (i = 0; i < op->objects.nelts; i++) {
        number = ngx_atoof(object[i].name.data, object[i].name.len);

        if (number == NGX_ERROR
            || ((uint64_t) number >= sweeper->head.first && !sweeper->remove))
        {
            continue;
        }

        name = ngx_array_push(&sweeper->expired);

        if (name) {
            *name = ngx_rivet_text_copy(sweeper->pool, &object[i].name);
        }

        if (name == NULL || name->data == NULL) {
            ngx_rivet_sweeper_stop(sweeper);
            return;
        }
    }

    sweeper->partial =
        op->result == NGX_RIVET_STORE_TOO_LARGE && sweeper->expired.nelts;

    ngx_rivet_sweeper_delete(sweeper);
}


/* Listed, not counted: an earlier sweep may have been cut short. */

static void
ngx_rivet_sweeper_list(ngx_rivet_sweeper_t *sweeper)
{
    ngx_rivet_op_t *op;

    op = ngx_rivet_store_op(sweeper->task.bus->store, NGX_RIVET_LIST,
                            ngx_rivet_sweeper_on_listing, sweeper,
                            "batches/%V/", &sweeper->log);
    if (op) {
        op->limit = NGX_RIVET_SWEEP_LISTING;
    }

    ngx_rivet_sweeper_send(sweeper, op);
}


static void
ngx_rivet_sweeper_read_head(ngx_rivet_sweeper_t *sweeper)
{
    ngx_rivet_sweeper_send(
        sweeper, ngx_rivet_sweeper_head_op(sweeper, NGX_RIVET_GET,
                                           ngx_rivet_sweeper_on_head_read));
}


static void
ngx_rivet_sweeper_on_head_written(ngx_rivet_op_t *op)
{
    ngx_rivet_sweeper_t *sweeper = op->data;

    /* a write that went unanswered is read back like a conflict */

    if (op->result == NGX_RIVET_STORE_FAILED) {
        op->result = NGX_RIVET_STORE_CONFLICT;
    }

    if (ngx_rivet_sweeper_answered(op, NGX_RIVET_STORE_CONFLICT) != NGX_OK) {
        return;
    }

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_sweeper_list(sweeper);

    } else if (++sweeper->conflicts <= NGX_RIVET_SWEEP_CONFLICTS) {
        ngx_rivet_sweeper_read_head(sweeper);

    } else {
        ngx_rivet_sweeper_next(sweeper);
    }
}


static void
ngx_rivet_sweeper_write_head(ngx_rivet_sweeper_t *sweeper, ngx_rivet_op_t *read)
{
    ngx_rivet_op_t *op;

    /* a busy writer would win every race, so it carries the change along */

    if (ngx_rivet_log_is_own(sweeper->task.bus, &sweeper->log)) {
        ngx_rivet_writer_trim(sweeper->writer, sweeper->head.first);
    }

    op = ngx_rivet_sweeper_head_op(sweeper, NGX_RIVET_PUT,
                                   ngx_rivet_sweeper_on_head_written);
    if (op) {
        op->if_match = read->etag;

        if (ngx_rivet_head_print(op->pool, &read->body, &sweeper->head,
                                 &op->body)
            != NGX_OK)
        {
            ngx_rivet_op_drop(&op);
        }
    }

    ngx_rivet_sweeper_send(sweeper, op);
}


static void
ngx_rivet_sweeper_on_head_read(ngx_rivet_op_t *op)
{
    ngx_str_t            error;
    ngx_rivet_sweeper_t *sweeper = op->data;
    ngx_rivet_sweep_e    action;

    if (ngx_rivet_sweeper_answered(op, NGX_RIVET_STORE_OK) != NGX_OK) {
        return;
    }

    (void) ngx_rivet_head_parse(op->pool, &op->body, &sweeper->head, &error);

    sweeper->ages.idle = op->modified > 0 ? op->date - op->modified : 0;

    action = ngx_rivet_rule_sweep(&sweeper->head, &sweeper->ages,
                                  sweeper->task.bus->timing.retain);

    sweeper->remove = action == NGX_RIVET_SWEEP_REMOVE;

    if (action == NGX_RIVET_SWEEP_WRITE) {
        ngx_rivet_sweeper_write_head(sweeper, op);

    } else if (sweeper->remove || sweeper->conflicts) {
        ngx_rivet_sweeper_list(sweeper);

    } else {
        ngx_rivet_sweeper_next(sweeper);
    }
}


static ngx_rivet_ages_t
ngx_rivet_sweeper_ages(ngx_rivet_sweeper_t *sweeper, ngx_rivet_log_t *log)
{
    ngx_msec_t       wait = sweeper->task.bus->timing.retain;
    ngx_rivet_ages_t ages = { log->logs->listing.date - log->modified, 0 };

    if (!ngx_rivet_log_is_own(sweeper->task.bus, ngx_rivet_log_name(log))) {
        wait *= 2;
    }

    if (ngx_rivet_elapsed(log->state.marked) >= wait) {
        ages.aged = log->state.mark;
    }

    return ages;
}


static void
ngx_rivet_sweeper_next(ngx_rivet_sweeper_t *sweeper)
{
    ngx_rivet_log_t *log;

    ngx_rivet_sweeper_stop(sweeper);

    if (ngx_queue_empty(&sweeper->due)) {
        return;
    }

    log = ngx_queue_data(ngx_queue_head(&sweeper->due), ngx_rivet_log_t, sweep);

    ngx_rivet_link_move(&log->sweep, NULL);

    sweeper->pool = ngx_create_pool(ngx_pagesize, sweeper->task.bus->log);
    if (sweeper->pool == NULL) {
        return;
    }

    sweeper->log = ngx_rivet_text_copy(sweeper->pool, ngx_rivet_log_name(log));
    sweeper->ages = ngx_rivet_sweeper_ages(sweeper, log);
    sweeper->conflicts = 0;

    if (sweeper->log.data == NULL
        || ngx_array_init(&sweeper->expired, sweeper->pool, 16,
                          sizeof(ngx_str_t))
               != NGX_OK)
    {
        ngx_rivet_sweeper_stop(sweeper);
        return;
    }

    ngx_rivet_sweeper_read_head(sweeper);
}


/* Costs no request: the poller knows every head. */

static void
ngx_rivet_sweeper_consider(ngx_rivet_sweeper_t *sweeper, ngx_rivet_log_t *log)
{
    ngx_rivet_head_t       head = log->state.head;
    ngx_rivet_ages_t       ages;
    ngx_rivet_log_state_t *state = &log->state;

    if (head.kind == NGX_RIVET_HEAD_OPEN && state->mark == 0
        && head.first <= head.last)
    {
        state->mark = head.last;
        state->marked = ngx_current_msec;

        (void) ngx_rivet_log_save(log, 0);
    }

    ages = ngx_rivet_sweeper_ages(sweeper, log);

    if (log->listed == sweeper->listing
        && ngx_rivet_rule_sweep(&head, &ages, sweeper->task.bus->timing.retain)
               != NGX_RIVET_SWEEP_NOTHING)
    {
        ngx_rivet_link_move(&log->sweep, &sweeper->due);
    }
}


void
ngx_rivet_sweeper_run(ngx_rivet_sweeper_t *sweeper)
{
    ngx_rivet_log_t *log = NULL;

    if (sweeper->listing == sweeper->logs->listing.number) {
        return;
    }

    sweeper->listing = sweeper->logs->listing.number;

    if (sweeper->pool || ngx_rivet_store_is_readonly(sweeper->task.bus->store)
        || ngx_rivet_elapsed(sweeper->last_pass) < sweeper->pause)
    {
        return;
    }

    sweeper->last_pass = ngx_current_msec;
    sweeper->pause =
        ngx_min(sweeper->task.bus->timing.retain / 8, NGX_RIVET_PASS_MAX);

    while ((log = ngx_rivet_logs_next(sweeper->logs, log)) != NULL) {
        ngx_rivet_sweeper_consider(sweeper, log);
    }

    ngx_rivet_sweeper_next(sweeper);
}


ngx_rivet_sweeper_t *
ngx_rivet_sweeper_create(ngx_rivet_logs_t *logs, ngx_rivet_writer_t *writer,
                         ngx_pool_t *pool)
{
    ngx_rivet_sweeper_t *sweeper;

    sweeper = ngx_rivet_task_create(logs->task.bus, pool, sizeof(*sweeper),
                                    NULL, ngx_rivet_sweeper_stop);
    if (sweeper) {
        sweeper->logs = logs;
        sweeper->writer = writer;
        ngx_queue_init(&sweeper->due);
    }

    return sweeper;
}
