#include "broadcast/notice/confirm.h"
#include "broadcast/notice/peers.h"


/* ms, for a peer that did not answer its last notice */
#define NGX_RIVET_SILENT_WAIT 100


ngx_flag_t
ngx_rivet_confirmation_is_pending(ngx_rivet_bus_t          *bus,
                                  ngx_rivet_confirmation_t *c)
{
    ngx_flag_t            pending = 0;
    ngx_msec_t            waited = ngx_rivet_elapsed(c->since);
    ngx_rivet_peer_t     *peer;
    uint64_t              batch = c->publication->batch;
    ngx_str_t             own = ngx_rivet_name_text(&c->publication->log);
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    ngx_rivet_shared_lock(shared);

    for (/* void */; c->slot < shared->slots_used; c->slot++) {
        peer = &shared->slots[c->slot].peer;

        pending = ngx_rivet_name_is(&peer->log, &own) && peer->sent >= batch
                  && peer->ended < batch
                  && waited < (peer->silent ? NGX_RIVET_SILENT_WAIT
                                            : NGX_RIVET_NOTICE_WAIT);
        if (pending) {
            break;
        }
    }

    ngx_rivet_shared_unlock(shared);

    return pending;
}


ngx_array_t *
ngx_rivet_confirmation_report(ngx_rivet_bus_t *bus, ngx_rivet_confirmation_t *c,
                              ngx_pool_t *pool)
{
    ngx_str_t                own = ngx_rivet_name_text(&c->publication->log);
    ngx_uint_t               i;
    ngx_array_t             *reports;
    ngx_rivet_log_state_t   *slot;
    ngx_rivet_peer_report_t *report;
    ngx_rivet_bus_zone_t    *shared = ngx_rivet_shared(bus);

    reports = ngx_array_create(pool, 4, sizeof(ngx_rivet_peer_report_t));

    ngx_rivet_shared_lock(shared);

    for (i = 0; reports && i < shared->slots_used; i++) {
        slot = &shared->slots[i];

        if (!ngx_rivet_log_is_peer(bus, slot)) {
            continue;
        }

        report = ngx_array_push(reports);
        if (report == NULL) {
            reports = NULL;
            break;
        }

        report->node = slot->name;
        report->url = slot->contact.url;

        if (report->node.len > 1 + NGX_RIVET_LOG_RANDOM) {
            report->node.len -= 1 + NGX_RIVET_LOG_RANDOM;
        }

        report->applied = ngx_rivet_name_is(&slot->peer.log, &own)
                          && slot->peer.confirmed >= c->publication->batch;
    }

    ngx_rivet_shared_unlock(shared);

    return reports;
}
