/*
 * Which gateways watch the leases. Two take turns, so that either may fail.
 * Each holds an object among the workers' records, and rewrites it now and
 * then. The others notice that in their own rare listings, and stand by.
 *
 * This only saves requests: any gateway may safely declare a worker dead. So
 * one that is unsure watches, and nothing here needs to survive the process.
 */

#ifndef NGX_RIVET_TURNS_H
#define NGX_RIVET_TURNS_H

#include "directory/tables/workers.h"


#define NGX_RIVET_TURNS       2
#define NGX_RIVET_TURNS_ROUND (NGX_RIVET_TURNS * NGX_RIVET_SYNC_WATCH)


/* Takes in a whole listing of "workers/", which was asked for at "sent". */
void ngx_rivet_turns_see(ngx_array_t *objects, ngx_msec_t sent);

/* While there are leases to watch: keeps a turn, or takes one that is free. */
void ngx_rivet_turns_hold(ngx_rivet_store_t *store);

/* How soon this gateway is to list again, if there are leases to watch. */
ngx_msec_t ngx_rivet_turns_wait(void);

/* Do other gateways hold all the turns? */
ngx_flag_t ngx_rivet_turns_are_taken(void);

#endif
