/* Tells each peer of a batch, once, and notes in shared memory how it went. */

#ifndef NGX_RIVET_SENDER_H
#define NGX_RIVET_SENDER_H

#include "broadcast/read/logs.h"


typedef struct ngx_rivet_sender_s ngx_rivet_sender_t;


ngx_rivet_sender_t *ngx_rivet_sender_create(ngx_rivet_logs_t *logs,
                                            ngx_pool_t       *pool);

/* Does not wait for the peers. */
void ngx_rivet_sender_tell(ngx_rivet_sender_t *sender,
                           ngx_rivet_notice_t *notice);

#endif
