/*
 * Lists the heads, and keeps count of how far the gateway has seen. A poll is
 * full once every log has been applied as far as its listing showed. Listings
 * go on meanwhile, so one log that lags holds up no other.
 */

#ifndef NGX_RIVET_POLLER_H
#define NGX_RIVET_POLLER_H

#include "broadcast/read/logs.h"


typedef struct ngx_rivet_poller_s ngx_rivet_poller_t;


ngx_rivet_poller_t *ngx_rivet_poller_create(ngx_rivet_logs_t *logs,
                                            ngx_pool_t       *pool);

/* Looks again at whether a listing is due. */
void ngx_rivet_poller_wake(ngx_rivet_poller_t *poller);

/* Brings the next few listings forward, if listings are far apart. */
void ngx_rivet_poller_hurry(ngx_rivet_poller_t *poller);

/* After a change to the logs: sends their requests, and ends a full poll. */
void ngx_rivet_poller_proceed(ngx_rivet_poller_t *poller);

#endif
