#include "broadcast/write/announce.h"


/* Readers look no more often, so a run of batches shares its hints. */
#define NGX_RIVET_ANNOUNCE_EVERY 90 /* ms */

/* After a failure. Some stores allow a key one write a second. */
#define NGX_RIVET_ANNOUNCE_PAUSE 1000 /* ms */


struct ngx_rivet_announcer_s {
    ngx_rivet_task_t task;
    ngx_msec_t       sent;
    ngx_rivet_hint_t next; /* its batch is 0 once it is sent */
};


static void
ngx_rivet_announcer_on_write(ngx_rivet_op_t *op)
{
    ngx_rivet_announcer_t *announcer = ngx_rivet_task_answered(op);

    if (announcer && op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_task_schedule(&announcer->task, announcer->sent,
                                NGX_RIVET_ANNOUNCE_EVERY);

    } else if (announcer) {
        ngx_rivet_task_schedule(&announcer->task, ngx_current_msec,
                                NGX_RIVET_ANNOUNCE_PAUSE);
    }
}


static void
ngx_rivet_announcer_write(void *data)
{
    ngx_rivet_op_t        *op;
    ngx_rivet_task_t      *task = data;
    ngx_rivet_announcer_t *announcer = data;

    if (announcer->next.batch == 0 || task->op || task->timer.timer_set) {
        return;
    }

    op = ngx_rivet_task_op(task, NGX_RIVET_PUT, ngx_rivet_announcer_on_write,
                           "hint");

    if (op
        && ngx_rivet_hint_print(op->pool, &announcer->next, &op->body)
               == NGX_OK) {
        op->contended = 1;
        ngx_rivet_store_send(op);

    } else {
        ngx_rivet_op_drop(&task->op);
    }

    announcer->sent = ngx_current_msec;
    announcer->next.batch = 0;
}


void
ngx_rivet_announce(ngx_rivet_announcer_t *announcer, ngx_rivet_name_t *log,
                   uint64_t batch)
{
    if (announcer->task.bus->timing.hint) {
        announcer->next = (ngx_rivet_hint_t){ *log, batch };
        ngx_rivet_announcer_write(announcer);
    }
}


ngx_rivet_announcer_t *
ngx_rivet_announcer_create(ngx_rivet_bus_t *bus, ngx_pool_t *pool)
{
    return ngx_rivet_task_create(bus, pool, sizeof(ngx_rivet_announcer_t),
                                 ngx_rivet_announcer_write, NULL);
}
