/*
 * When a lease has run out. No I/O; all times are this machine's monotonic
 * ones.
 *
 * A worker pauses one lease after it sent its last renewal, which was before
 * the gateway first saw that renewal. So a record that stays the same for one
 * lease belongs to a worker that has stopped. But the store may have kept a
 * healthy worker from renewing. So the gateway also makes a write of its own,
 * the probe, then waits for the worker to try once more.
 */

#ifndef NGX_RIVET_LEASE_H
#define NGX_RIVET_LEASE_H

#include "core/timer.h"


typedef struct {
    ngx_msec_t length;
    ngx_msec_t seen;   /* when the record's ETag was first seen */
    ngx_msec_t probed; /* when the store took a write, this worker overdue */
    unsigned   overdue : 1;
    unsigned   has_probe : 1;
    unsigned   expired : 1;
} ngx_rivet_lease_t;

/* What a listing that shows the same ETag comes with. */
typedef struct {
    ngx_msec_t listed;     /* when it was asked for */
    ngx_msec_t steady;     /* the store has answered without a break since */
    ngx_msec_t probe_sent; /* the last write that succeeded */
    ngx_msec_t probe_done;
} ngx_rivet_lease_evidence_t;

typedef enum {
    NGX_RIVET_LEASE_HOLDS = 0,
    NGX_RIVET_LEASE_NEEDS_PROBE,
    NGX_RIVET_LEASE_EXPIRED
} ngx_rivet_lease_state_e;


void ngx_rivet_lease_renew(ngx_rivet_lease_t *lease, ngx_msec_t now);

/* While the lease holds, "again" is when the result can next change. */
ngx_rivet_lease_state_e ngx_rivet_lease_check(
    ngx_rivet_lease_t *lease, const ngx_rivet_lease_evidence_t *evidence,
    ngx_msec_t *again);

#endif
