#include "broadcast/task.h"
#include "core/timer.h"


static void
ngx_rivet_task_fire(ngx_event_t *ev)
{
    ngx_rivet_task_t *task = ev->data;

    if (ngx_rivet_bus_is_leader(task->bus)) {
        task->run(task);
    }
}


static void
ngx_rivet_task_unschedule(ngx_rivet_task_t *task)
{
    ngx_rivet_event_cancel(&task->timer);
}


static void
ngx_rivet_task_cleanup(void *data)
{
    ngx_rivet_task_t *task = data;

    ngx_rivet_task_unschedule(task);
    ngx_rivet_op_drop(&task->op);

    if (task->cleanup) {
        task->cleanup(task);
    }
}


void *
ngx_rivet_task_create(ngx_rivet_bus_t *bus, ngx_pool_t *pool, size_t size,
                      ngx_rivet_task_pt run, ngx_rivet_task_pt cleanup)
{
    ngx_rivet_task_t   *task = ngx_pcalloc(pool, size);
    ngx_pool_cleanup_t *cln = ngx_pool_cleanup_add(pool, 0);

    if (task == NULL || cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_rivet_task_cleanup;
    cln->data = task;

    task->bus = bus;
    task->run = run;
    task->cleanup = cleanup;
    ngx_rivet_timer_init(&task->timer, ngx_rivet_task_fire, task, bus->log);

    return task;
}


void
ngx_rivet_task_schedule(ngx_rivet_task_t *task, ngx_msec_t from,
                        ngx_msec_t delay)
{
    ngx_msec_t elapsed = ngx_rivet_elapsed(from);

    /* nginx does not move a timer by less than 300 ms */

    ngx_rivet_task_unschedule(task);

    /* a timer of 0 that sets itself again would never yield to the loop */

    ngx_add_timer(&task->timer, elapsed < delay ? delay - elapsed : 1);
}


void
ngx_rivet_task_post(ngx_rivet_task_t *task)
{
    ngx_post_event(&task->timer, &ngx_posted_events);
}


void *
ngx_rivet_task_answered(ngx_rivet_op_t *op)
{
    ngx_rivet_task_t *task = op->data;

    task->op = NULL;

    return ngx_rivet_bus_is_leader(task->bus) ? task : NULL;
}


void
ngx_rivet_op_drop(ngx_rivet_op_t **op)
{
    if (*op) {
        ngx_rivet_store_cancel(*op);
        *op = NULL;
    }
}
