#include "broadcast/read/hint.h"
#include "broadcast/read/pace.h"


#define NGX_RIVET_HINT_RETRY 1000 /* ms, after a failure */


typedef struct {
    ngx_rivet_task_t    task;
    ngx_rivet_logs_t   *logs;
    ngx_rivet_poller_t *poller;
    ngx_msec_t          sent;
    ngx_rivet_hint_t    seen;
    ngx_msec_t          changed;
    unsigned            was_read : 1;
    unsigned            ahead : 1; /* of the head, which is to follow soon */
} ngx_rivet_hint_reader_t;


static void
ngx_rivet_hint_follow(ngx_rivet_hint_reader_t *reader, ngx_rivet_hint_t *hint)
{
    ngx_str_t  name = ngx_rivet_name_text(&hint->log);
    ngx_flag_t news;

    if (hint->batch == reader->seen.batch
        && ngx_rivet_name_is(&reader->seen.log, &name))
    {
        reader->ahead =
            reader->ahead
            && ngx_rivet_logs_expect(reader->logs, &name, hint->batch);
        return;
    }

    news = ngx_rivet_logs_expect(reader->logs, &name, hint->batch);

    /* the first one that is read may be of a log that is long gone */

    reader->seen = *hint;
    reader->changed = ngx_current_msec;
    reader->ahead = news && reader->was_read;

    /* it may have overwritten another writer's */

    if (news || !ngx_rivet_pace(reader->logs).noticed) {
        ngx_rivet_poller_hurry(reader->poller);
    }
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

    if (op->result == NGX_RIVET_STORE_OK
        && ngx_rivet_hint_parse(op->pool, &op->body, &hint) == NGX_OK)
    {
        ngx_rivet_hint_follow(reader, &hint);
    }

    if (op->result == NGX_RIVET_STORE_OK
        || op->result == NGX_RIVET_STORE_MISSING) {
        reader->was_read = 1;

    } else {
        delay = ngx_max(delay, NGX_RIVET_HINT_RETRY);
    }

    ngx_rivet_task_schedule(&reader->task, reader->sent, delay);
}


static void
ngx_rivet_hint_read(void *data)
{
    ngx_rivet_task_t        *task = data;
    ngx_rivet_hint_reader_t *reader = data;

    if (ngx_rivet_elapsed(reader->changed) > NGX_RIVET_PUBLISH_WAIT) {
        reader->ahead = 0;
    }

    if (reader->logs->listing.number && !reader->logs->listing.failing
        && (reader->ahead || !reader->was_read
            || ngx_rivet_elapsed(reader->sent)
                   >= ngx_rivet_pace(reader->logs).hint)
        && ngx_rivet_task_op(task, NGX_RIVET_GET, ngx_rivet_hint_on_read,
                             "hint"))
    {
        reader->sent = ngx_current_msec;
        ngx_rivet_store_send(task->op);

    } else {
        ngx_rivet_task_schedule(task, ngx_current_msec, task->bus->timing.hint);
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
