#include "directory/tables/lease.h"


/* The probe may come this long before the lease's end. */
#define NGX_RIVET_LEASE_LEAD 1000

/* After the probe: time for a worker to try twice. */
#define NGX_RIVET_LEASE_GRACE 1200


void
ngx_rivet_lease_renew(ngx_rivet_lease_t *lease, ngx_msec_t now)
{
    lease->seen = now;
    lease->overdue = 0;
    lease->has_probe = 0;
    lease->expired = 0;
}


ngx_rivet_lease_state_e
ngx_rivet_lease_check(ngx_rivet_lease_t                *lease,
                      const ngx_rivet_lease_evidence_t *evidence,
                      ngx_msec_t                       *again)
{
    if (ngx_rivet_after(evidence->steady, lease->seen) > 0) {
        ngx_rivet_lease_renew(lease, evidence->steady);
    }

    *again = lease->seen + lease->length
             - ngx_min(NGX_RIVET_LEASE_LEAD, lease->length / 3);

    if (ngx_rivet_after(*again, evidence->listed) > 0) {
        return NGX_RIVET_LEASE_HOLDS;
    }

    lease->overdue = 1;

    if (!lease->has_probe) {
        if (ngx_rivet_after(*again, evidence->probe_sent) > 0) {
            return NGX_RIVET_LEASE_NEEDS_PROBE;
        }

        lease->has_probe = 1;
        lease->probed = evidence->probe_done;
    }

    /* the grace is longer than the lead, so this is past the lease's end */

    *again = lease->probed + NGX_RIVET_LEASE_GRACE;

    lease->expired = ngx_rivet_after(*again, evidence->listed) <= 0;

    return lease->expired ? NGX_RIVET_LEASE_EXPIRED : NGX_RIVET_LEASE_HOLDS;
}
