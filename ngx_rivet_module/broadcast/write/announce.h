/* Overwrites the hint with the newest batch, unless "hint" is off. */

#ifndef NGX_RIVET_ANNOUNCE_H
#define NGX_RIVET_ANNOUNCE_H

#include "broadcast/task.h"


typedef struct ngx_rivet_announcer_s ngx_rivet_announcer_t;


ngx_rivet_announcer_t *ngx_rivet_announcer_create(ngx_rivet_bus_t *bus,
                                                  ngx_pool_t      *pool);

/* A batch that has not been announced when the next one comes never is. */
void ngx_rivet_announce(ngx_rivet_announcer_t *announcer, ngx_rivet_name_t *log,
                        uint64_t batch);

#endif
