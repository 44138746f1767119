/* Which peers have applied an event, for a publisher that waits to know. */

#ifndef NGX_RIVET_CONFIRM_H
#define NGX_RIVET_CONFIRM_H

#include "broadcast/bus.h"


typedef struct {
    ngx_rivet_publication_t *publication; /* it ended with NGX_OK */
    ngx_msec_t               since;       /* when it did */
    ngx_uint_t               slot; /* no peer before it is waited for; 0 */
} ngx_rivet_confirmation_t;

typedef struct {
    ngx_rivet_name_t node;
    ngx_rivet_name_t url;
    ngx_flag_t       applied;
} ngx_rivet_peer_report_t;


/* Is a peer's answer still worth waiting for? Not for long. */
ngx_flag_t ngx_rivet_confirmation_is_pending(ngx_rivet_bus_t          *bus,
                                             ngx_rivet_confirmation_t *c);

/* An array of ngx_rivet_peer_report_t, or NULL. */
ngx_array_t *ngx_rivet_confirmation_report(ngx_rivet_bus_t          *bus,
                                           ngx_rivet_confirmation_t *c,
                                           ngx_pool_t               *pool);

#endif
