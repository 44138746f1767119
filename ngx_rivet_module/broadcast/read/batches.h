/* Fetches a log's batches, several at once, and applies them in order. */

#ifndef NGX_RIVET_BATCHES_H
#define NGX_RIVET_BATCHES_H

#include "broadcast/read/logs.h"


ngx_int_t ngx_rivet_batches_fetch(ngx_rivet_log_t *log);

/* Copies a batch that need not be fetched. */
void ngx_rivet_batches_supply(ngx_rivet_log_t *log, uint64_t number,
                              const ngx_str_t *body);

/* Delivers those that are next in order, and covered by the head. */
void ngx_rivet_batches_apply(ngx_rivet_log_t *log);

/* Forgets those that are applied, or numbered above "last". */
void ngx_rivet_batches_drop(ngx_rivet_log_t *log, uint64_t last);

#endif
