/*
 * A task of the leader: one timer, and one request to the store at a time.
 * The lead may be lost between any two instructions. From then on no task runs,
 * and destroying their pool cancels whatever they had under way.
 */

#ifndef NGX_RIVET_TASK_H
#define NGX_RIVET_TASK_H

#include "broadcast/shared.h"


typedef void (*ngx_rivet_task_pt)(void *task);

/* The first member of its owner's state. */
typedef struct {
    ngx_rivet_bus_t  *bus;
    ngx_event_t       timer;
    ngx_rivet_op_t   *op;
    ngx_rivet_task_pt run;     /* when the timer fires */
    ngx_rivet_task_pt cleanup; /* may be NULL */
} ngx_rivet_task_t;


/* "size" zeroed bytes that begin with a task, or NULL. */
void *ngx_rivet_task_create(ngx_rivet_bus_t *bus, ngx_pool_t *pool, size_t size,
                            ngx_rivet_task_pt run, ngx_rivet_task_pt cleanup);

/* Runs it "delay" after "from", or at once if that has passed. */
void ngx_rivet_task_schedule(ngx_rivet_task_t *task, ngx_msec_t from,
                             ngx_msec_t delay);

/* Runs it later in this turn of the event loop. */
void ngx_rivet_task_post(ngx_rivet_task_t *task);

/* Makes the task's request, for the caller to send. NULL if memory ran out. */
#define ngx_rivet_task_op(task, method, handler, ...)                          \
    ((task)->op = ngx_rivet_store_op((task)->bus->store, method, handler,      \
                                     task, __VA_ARGS__))

/* Begins the request's handler. Returns the task, or NULL if the lead is lost.
 */
void *ngx_rivet_task_answered(ngx_rivet_op_t *op);

/* Cancels "*op", if there is one. */
void ngx_rivet_op_drop(ngx_rivet_op_t **op);

#endif
