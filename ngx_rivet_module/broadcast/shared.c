#include "broadcast/shared.h"
#include "core/timer.h"


ngx_int_t
ngx_rivet_shared_init(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_rivet_bus_zone_t *shared = zone->block;

    shared->listed = ngx_current_msec;
    shared->polled = ngx_current_msec;
    shared->gap_pending = 1;

    shared->contact.started = ngx_rivet_wall_clock();
    shared->contact.has_key =
        ngx_rivet_key_create(shared->secret, shared->contact.key) == NGX_OK;

    if (!shared->contact.has_key) {
        ngx_log_error(NGX_LOG_WARN, log, 0,
                      "OpenSSL cannot make an Ed25519 key, "
                      "so this gateway neither sends nor gets notices");
    }

    return ngx_rivet_lock_init(&shared->lock, log);
}


static void
ngx_rivet_journal_apply(ngx_rivet_journal_t *journal)
{
    size_t            at;
    ngx_uint_t        i;
    ngx_atomic_t     *to;
    ngx_atomic_uint_t word;

    for (i = 0; i < journal->pending; i++) {
        ngx_rivet_crash_point();

        to = journal->changes[i].to;

        /* by words, for those who read one without the lock */

        for (at = 0; at < journal->changes[i].size; at += sizeof(word)) {
            ngx_memcpy(&word, (u_char *) &journal->values[i] + at,
                       sizeof(word));
            *to++ = word;
        }
    }

    ngx_memory_barrier();

    journal->pending = 0;
}


void
ngx_rivet_shared_lock(ngx_rivet_bus_zone_t *shared)
{
    if (ngx_rivet_lock(&shared->lock) == NGX_ABORT) {
        ngx_rivet_journal_apply(&shared->journal);
    }
}


ngx_flag_t
ngx_rivet_bus_is_leader(ngx_rivet_bus_t *bus)
{
    return bus->claim && ngx_rivet_shared(bus)->leader == bus->claim;
}


ngx_int_t
ngx_rivet_shared_lock_as_leader(ngx_rivet_bus_t *bus)
{
    /* a successor takes the lock after the lead, so it sees what we change */

    ngx_rivet_shared_lock(ngx_rivet_shared(bus));

    if (ngx_rivet_bus_is_leader(bus)) {
        return NGX_OK;
    }

    ngx_rivet_shared_unlock(ngx_rivet_shared(bus));

    return NGX_ERROR;
}


void
ngx_rivet_shared_change(ngx_rivet_bus_zone_t     *shared,
                        const ngx_rivet_change_t *changes, ngx_uint_t n)
{
    ngx_uint_t           i;
    ngx_rivet_journal_t *journal = &shared->journal;

    for (i = 0; i < n; i++) {
        journal->changes[i] = changes[i];
        ngx_memcpy(&journal->values[i], changes[i].from, changes[i].size);
    }

    ngx_memory_barrier();

    journal->pending = n;

    ngx_memory_barrier();

    ngx_rivet_journal_apply(journal);
}


void
ngx_rivet_ring_write(u_char *ring, size_t size, ngx_atomic_uint_t offset,
                     const ngx_str_t *from)
{
    size_t at = offset % size;
    size_t len = ngx_min(from->len, size - at);

    ngx_memcpy(ring + at, from->data, len);
    ngx_memcpy(ring, from->data + len, from->len - len);
}


void
ngx_rivet_ring_read(const u_char *ring, size_t size, ngx_atomic_uint_t offset,
                    const ngx_str_t *to)
{
    size_t at = offset % size;
    size_t len = ngx_min(to->len, size - at);

    ngx_memcpy(to->data, ring + at, len);
    ngx_memcpy(to->data + len, ring, to->len - len);
}
