/*
 * The events to write. Any process adds them; the writer takes them out as
 * batches and leaves receipts. An event's ticket is the offset of its end, and
 * the receipt that spans the ticket says what became of it.
 */

#ifndef NGX_RIVET_QUEUE_H
#define NGX_RIVET_QUEUE_H

#include "broadcast/shared.h"


#define ngx_rivet_queue_is_empty(shared)                                       \
    ((shared)->append.start == (shared)->queue_end)

#define ngx_rivet_batch_is_blank(body) ((body)->len == sizeof("[]") - 1)


ngx_int_t ngx_rivet_publications_start(ngx_rivet_bus_t *bus, ngx_pool_t *pool);

/* Runs the handlers of publications that are settled or out of time. */
void ngx_rivet_publications_settle(ngx_rivet_bus_t *bus);

/* Is an event of this process yet to be written, and worth waiting for? */
ngx_flag_t ngx_rivet_publications_pending(ngx_rivet_bus_t *bus);

/* If the queue is empty, has a batch without events written, and says so. */
ngx_flag_t ngx_rivet_queue_add_blank(ngx_rivet_bus_t *bus);

/* How long after "sealed" the next batch may be sealed. */
ngx_msec_t ngx_rivet_queue_pause(ngx_rivet_bus_t    *bus,
                                 ngx_rivet_append_t *append);


/* Each shares the writer's copy of "append", and fails if the lead is lost. */

ngx_int_t ngx_rivet_queue_save(ngx_rivet_bus_t    *bus,
                               ngx_rivet_append_t *append);

/* Fills a null "body", on the heap, with the batch under way or a new one. */
ngx_int_t ngx_rivet_queue_seal(ngx_rivet_bus_t *bus, ngx_rivet_append_t *append,
                               ngx_str_t *body);

/* Answers the batch's publishers; "reason" is NULL if it is stored. */
ngx_int_t ngx_rivet_queue_settle(ngx_rivet_bus_t    *bus,
                                 ngx_rivet_append_t *append,
                                 const ngx_str_t    *reason);

#endif
