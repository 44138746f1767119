/*
 * Every process publishes and subscribes. One of them, the leader, polls,
 * writes and sweeps; it keeps what a successor needs in shared memory.
 */

#ifndef NGX_RIVET_LEADER_H
#define NGX_RIVET_LEADER_H

#include "broadcast/bus.h"


/* Takes, keeps or gives up the lead. Only from the event loop itself. */
void ngx_rivet_leader_update(ngx_rivet_bus_t *bus);
void ngx_rivet_leader_resign(ngx_rivet_bus_t *bus);

#endif
