#include "broadcast/read/hint.h"


#define NGX_RIVET_HINT_RETRY 1000 /* ms, after a failure */


typedef struct {
    ngx_rivet_task_t    task;
    ngx_rivet_logs_t   *logs;
    ngx_rivet_poller_t *poller;
    ngx_msec_t          sent;
    ngx_rivet_hint_t    seen;
} ngx_rivet_hint_reader_t;


static void
ngx_rivet_hint_follow(ngx_rivet_hint_reader_t *reader, ngx_rivet_hint_t *hint)
{
    ngx_str_t        name = ngx_rivet_name_text(&hint->log);
    ngx_rivet_log_t *log;

    if (hint->batch == reader->seen.batch
        && ngx_rivet_name_is(&reader->seen.log, &name))
    {
        return;
    }

    reader->seen = *hint;

    /* it may have overwritten another writer's */

    ngx_rivet_poller_hurry(reader->poller);

    log = ngx_rivet_logs_find(reader->logs, &name);

    if (log && hint->batch <= log->state.head.last) {
        return;
    }

    log = ngx_rivet_logs_get(reader->logs, &name);
    if (log == NULL) {
        return;
    }

    log->wanted = ++reader->logs->clock;
    log->hinted = log->state.skip ? 0 : hint->batch;

    ngx_rivet_log_wake(log);
    ngx_rivet_task_post(reader->logs->changed);
}


static void
ngx_rivet_hint_on_read(ngx_rivet_op_t *op)
{
    ngx_msec_t               delay;
    ngx_rivet_hint_t         hint;
    ngx_rivet_hint_reader_t *reader = ngx_rivet_task_answered(op);

    if (reader == NULL) {
        return;
    }

    delay = reader->task.bus->timing.hint;

    if (op->result != NGX_RIVET_STORE_OK
        && op->result != NGX_RIVET_STORE_MISSING) {
        delay = ngx_max(delay, NGX_RIVET_HINT_RETRY);
    }

    ngx_rivet_task_schedule(&reader->task, reader->sent, delay);

    if (op->result == NGX_RIVET_STORE_OK
        && ngx_rivet_hint_parse(op->pool, &op->body, &hint) == NGX_OK)
    {
        ngx_rivet_hint_follow(reader, &hint);
    }
}


static void
ngx_rivet_hint_read(void *data)
{
    ngx_rivet_task_t        *task = data;
    ngx_rivet_hint_reader_t *reader = data;

    reader->sent = ngx_current_msec;

    if (reader->logs->listing.number && !reader->logs->listing.failing
        && ngx_rivet_task_op(task, NGX_RIVET_GET, ngx_rivet_hint_on_read,
                             "hint"))
    {
        ngx_rivet_store_send(task->op);

    } else {
        ngx_rivet_task_schedule(task, reader->sent, task->bus->timing.hint);
    }
}


ngx_int_t
ngx_rivet_hint_start(ngx_rivet_logs_t *logs, ngx_rivet_poller_t *poller,
                     ngx_pool_t *pool)
{
    ngx_rivet_bus_t         *bus = logs->task.bus;
    ngx_rivet_hint_reader_t *reader;

    reader = ngx_rivet_task_create(bus, pool, sizeof(*reader),
                                   ngx_rivet_hint_read, NULL);
    if (reader == NULL) {
        return NGX_ERROR;
    }

    reader->logs = logs;
    reader->poller = poller;

    if (bus->timing.hint) {
        ngx_rivet_task_schedule(&reader->task, ngx_current_msec,
                                bus->timing.hint);
    }

    return NGX_OK;
}
