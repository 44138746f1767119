/*
 * Appends the queue to the gateway's log, one batch at a time. Each step is
 * chosen afresh from what is known, and is safe to repeat; so a retry, a
 * takeover and the first attempt are all the same thing.
 */

#ifndef NGX_RIVET_WRITER_H
#define NGX_RIVET_WRITER_H

#include "broadcast/read/logs.h"


typedef struct ngx_rivet_writer_s ngx_rivet_writer_t;


ngx_rivet_writer_t *ngx_rivet_writer_create(ngx_rivet_logs_t *logs,
                                            ngx_pool_t       *pool);

/* The writer looks for work, later in this turn of the event loop. */
void ngx_rivet_writer_wake(ngx_rivet_writer_t *writer);

/* The next head that it writes gives up the batches before "first". */
void ngx_rivet_writer_trim(ngx_rivet_writer_t *writer, uint64_t first);

#endif
