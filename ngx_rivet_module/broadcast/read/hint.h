/*
 * The hint: one object that every writer overwrites with its newest batch, and
 * that costs a twelfth of a listing to read. It only makes a reader look at
 * that log's head sooner, and fetch the batch in the same round trip. What is
 * delivered is still up to the head, so no hint can be wrong enough to matter.
 */

#ifndef NGX_RIVET_HINT_H
#define NGX_RIVET_HINT_H

#include "broadcast/read/poller.h"


/* Reads the hint for as long as "pool" lives, unless "hint" is off. */
ngx_int_t ngx_rivet_hint_start(ngx_rivet_logs_t   *logs,
                               ngx_rivet_poller_t *poller, ngx_pool_t *pool);

#endif
