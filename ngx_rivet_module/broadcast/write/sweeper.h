/*
 * Removes old batches and logs, one log at a time. A batch's age counts from
 * when a head was seen to cover it, since no reader could have had it before.
 * Every gateway sweeps every log, but gives the owner time to be first.
 */

#ifndef NGX_RIVET_SWEEPER_H
#define NGX_RIVET_SWEEPER_H

#include "broadcast/write/writer.h"


typedef struct ngx_rivet_sweeper_s ngx_rivet_sweeper_t;


ngx_rivet_sweeper_t *ngx_rivet_sweeper_create(ngx_rivet_logs_t   *logs,
                                              ngx_rivet_writer_t *writer,
                                              ngx_pool_t         *pool);

/* Begins a pass over the logs, if a listing has come and one is due. */
void ngx_rivet_sweeper_run(ngx_rivet_sweeper_t *sweeper);

#endif
