#include "directory/tables/fetches.h"
#include "core/timer.h"
#include "core/zone.h"


#define NGX_RIVET_FETCH_WAYS 32

/* With no heartbeat for so long, a process may be gone, or counts as frozen. */
#define NGX_RIVET_FETCH_LATE   250
#define NGX_RIVET_FETCH_FROZEN 2000


static ngx_rivet_fetch_slot_t *
ngx_rivet_fetches_set(ngx_rivet_fetches_t     *fetches,
                      ngx_rivet_fingerprint_t *fingerprint)
{
    return &fetches->slots[fingerprint->word[0] % NGX_RIVET_FETCHES
                           & ~(NGX_RIVET_FETCH_WAYS - 1)];
}


/* An actor has at most one fetch that is not obsolete. */

static ngx_rivet_fetch_slot_t *
ngx_rivet_fetches_latest(ngx_rivet_fetches_t     *fetches,
                         ngx_rivet_fingerprint_t *fingerprint)
{
    ngx_uint_t              i;
    ngx_rivet_fetch_slot_t *slot = ngx_rivet_fetches_set(fetches, fingerprint);

    for (i = 0; i < NGX_RIVET_FETCH_WAYS; i++, slot++) {
        if (ngx_rivet_fingerprint_equal(&slot->fingerprint, fingerprint)
            && !slot->obsolete)
        {
            return slot;
        }
    }

    return NULL;
}


ngx_flag_t
ngx_rivet_fetch_is_abandoned(ngx_rivet_fetch_slot_t *slot)
{
    ngx_msec_int_t silence = ngx_rivet_since(slot->heartbeat);

    return slot->running && silence > NGX_RIVET_FETCH_LATE
           && (silence > NGX_RIVET_FETCH_FROZEN
               || ngx_rivet_process_is_gone(slot->pid));
}


ngx_rivet_fetch_slot_t *
ngx_rivet_fetches_find(ngx_rivet_fetches_t     *fetches,
                       ngx_rivet_fingerprint_t *fingerprint, uint32_t epoch)
{
    ngx_rivet_fetch_slot_t *slot =
        ngx_rivet_fetches_latest(fetches, fingerprint);

    if (slot == NULL || slot->epoch != epoch
        || ngx_rivet_fetch_is_abandoned(slot)) {
        return NULL;
    }

    return slot;
}


void
ngx_rivet_fetches_invalidate(ngx_rivet_fetches_t     *fetches,
                             ngx_rivet_fingerprint_t *fingerprint)
{
    ngx_rivet_fetch_slot_t *slot =
        ngx_rivet_fetches_latest(fetches, fingerprint);

    if (slot) {
        slot->obsolete = 1;
    }
}


ngx_rivet_fetch_slot_t *
ngx_rivet_fetches_start(ngx_rivet_fetches_t     *fetches,
                        ngx_rivet_fingerprint_t *fingerprint, uint32_t epoch)
{
    ngx_uint_t              i;
    ngx_rivet_fetch_slot_t *slot, *oldest = NULL;

    slot = ngx_rivet_fetches_set(fetches, fingerprint);

    for (i = 0; i < NGX_RIVET_FETCH_WAYS; i++, slot++) {
        if ((oldest == NULL || slot->serial < oldest->serial)
            && (!slot->running || ngx_rivet_fetch_is_abandoned(slot)))
        {
            oldest = slot;
        }
    }

    if (oldest == NULL) {
        return NULL;
    }

    ngx_rivet_fetches_invalidate(fetches, fingerprint);

    *oldest = (ngx_rivet_fetch_slot_t){ .fingerprint = *fingerprint,
                                        .serial = ++fetches->serial,
                                        .epoch = epoch,
                                        .pid = ngx_pid,
                                        .heartbeat = ngx_current_msec,
                                        .running = 1 };

    return oldest;
}


void
ngx_rivet_unknown_count(ngx_rivet_unknown_t *unknown, ngx_uint_t client)
{
    if (ngx_rivet_since(unknown->began) >= 1000) {
        ngx_memzero(unknown, sizeof(ngx_rivet_unknown_t));
        unknown->began = ngx_current_msec;
    }

    unknown->total++;
    unknown->clients += unknown->counts[client]++ == 0;
}


ngx_flag_t
ngx_rivet_unknown_is_spent(ngx_rivet_unknown_t *unknown, ngx_uint_t client,
                           ngx_uint_t limit)
{
    return ngx_rivet_since(unknown->began) < 1000 && unknown->total >= limit
           && unknown->counts[client] * unknown->clients >= limit;
}
