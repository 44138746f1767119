/*
 * Delivery. The leader calls its GATEWAY subscribers, then adds the events to
 * the feed, from which each process serves its PROCESS subscribers.
 */

#ifndef NGX_RIVET_SUBSCRIBERS_H
#define NGX_RIVET_SUBSCRIBERS_H

#include "broadcast/shared.h"


ngx_int_t ngx_rivet_subscribers_start(ngx_rivet_bus_t *bus, ngx_pool_t *pool);

/* Hands PROCESS subscribers what is new in the feed. */
void ngx_rivet_subscribers_catch_up(ngx_rivet_bus_t *bus);

/*
 * Calls the GATEWAY subscribers of an event, with a tree of its text. Fails if
 * the lead is lost or memory runs out.
 */
ngx_int_t ngx_rivet_subscribers_apply(ngx_rivet_bus_t         *bus,
                                      const ngx_rivet_event_t *event);

/*
 * Then adds "n" events to the feed, and in the same step makes "change" and
 * adds "n" to the shared "counter". Fails only if the lead is lost.
 */
ngx_int_t ngx_rivet_deliver(ngx_rivet_bus_t *bus, ngx_rivet_event_t *events,
                            ngx_uint_t n, const ngx_rivet_change_t *change,
                            ngx_atomic_t *counter);

/* Both steps for the gap that is pending, if any. */
ngx_int_t ngx_rivet_deliver_gap(ngx_rivet_bus_t *bus);

#endif
