#include "directory/tables/workers.h"


#define ngx_rivet_workers_link(workers, slot)                                  \
    ((uint16_t) ((slot) - (workers)->slots + 1))


static uint16_t *
ngx_rivet_workers_bucket(ngx_rivet_workers_t *workers, const ngx_str_t *id)
{
    return &workers->buckets[ngx_murmur_hash2(id->data, id->len)
                             % NGX_RIVET_WORKER_BUCKETS];
}


/* Puts the slot at the head of its bucket, or of the vacant ones. */

static void
ngx_rivet_workers_chain(ngx_rivet_workers_t     *workers,
                        ngx_rivet_worker_slot_t *slot)
{
    uint16_t *head;
    ngx_str_t id = ngx_rivet_name_text(&slot->info.id);

    head =
        slot->taken ? ngx_rivet_workers_bucket(workers, &id) : &workers->vacant;

    slot->next = *head;
    *head = ngx_rivet_workers_link(workers, slot);
}


/* The link that leads to the worker, or the 0 that ends its bucket. */

static uint16_t *
ngx_rivet_workers_seek(ngx_rivet_workers_t *workers, const ngx_str_t *id)
{
    uint16_t *link;
    ngx_str_t name;

    for (link = ngx_rivet_workers_bucket(workers, id); *link;
         link = &workers->slots[*link - 1].next)
    {
        name = ngx_rivet_name_text(&workers->slots[*link - 1].info.id);

        if (ngx_rivet_text_equal(&name, id)) {
            break;
        }
    }

    return link;
}


uint64_t
ngx_rivet_workers_hash(const ngx_str_t *name)
{
    return (uint64_t) ngx_murmur_hash2(name->data, name->len) << 32
           | ngx_crc32_short(name->data, name->len);
}


ngx_rivet_worker_slot_t *
ngx_rivet_workers_at(ngx_rivet_workers_t *workers, ngx_rivet_worker_ref_t ref)
{
    ngx_rivet_worker_slot_t *slot =
        &workers->slots[ngx_rivet_worker_index(ref)];

    return ref && slot->ref == ref ? slot : NULL;
}


ngx_rivet_worker_slot_t *
ngx_rivet_workers_find(ngx_rivet_workers_t *workers, const ngx_str_t *id)
{
    uint16_t link = *ngx_rivet_workers_seek(workers, id);

    return link ? &workers->slots[link - 1] : NULL;
}


ngx_rivet_worker_slot_t *
ngx_rivet_workers_add(ngx_rivet_workers_t *workers, const ngx_str_t *id)
{
    uint16_t                 link = *ngx_rivet_workers_seek(workers, id);
    ngx_rivet_worker_slot_t *slot;

    if (link) {
        return &workers->slots[link - 1];
    }

    if (workers->vacant) {
        slot = &workers->slots[workers->vacant - 1];
        workers->vacant = slot->next;

    } else if (workers->top < NGX_RIVET_WORKERS_MAX) {
        slot = &workers->slots[workers->top++];

    } else {
        return NULL;
    }

    workers->changing = ngx_rivet_workers_link(workers, slot);
    ngx_memory_barrier();

    /* "uses" runs from 1 to the most that fits into a ref beside the index */

    *slot = (ngx_rivet_worker_slot_t){ .version = slot->version,
                                       .uses = slot->uses % 0x3ffff + 1,
                                       .taken = 1,
                                       .asked_at = ngx_current_msec
                                                   - NGX_RIVET_SYNC_WATCH,
                                       .seed = ngx_rivet_workers_hash(id) };

    ngx_rivet_name_set(&slot->info.id, id);
    ngx_rivet_workers_chain(workers, slot);

    ngx_memory_barrier();
    workers->changing = 0;

    return slot;
}


ngx_flag_t
ngx_rivet_workers_update(ngx_rivet_workers_t     *workers,
                         ngx_rivet_worker_slot_t *slot,
                         ngx_rivet_worker_t      *record)
{
    ngx_rivet_worker_info_t *info = &slot->info;
    ngx_str_t                pool = ngx_rivet_name_text(&info->pool);
    ngx_str_t                address = { info->address_len, info->address };

    if (slot->ref && info->state == record->state
        && info->lease == record->lease
        && ngx_rivet_text_equal(&pool, &record->pool)
        && ngx_rivet_text_equal(&address, &record->address)
        && !ngx_rivet_placement_differs(&info->placement, &record->placement))
    {
        info->placement.actors = record->placement.actors;
        return 0;
    }

    workers->changing = ngx_rivet_workers_link(workers, slot);
    ngx_memory_barrier();

    ngx_rivet_name_set(&info->pool, &record->pool);
    ngx_memcpy(info->address, record->address.data, record->address.len);
    info->address_len = record->address.len;
    info->state = record->state;
    info->lease = record->lease;
    info->placement = record->placement;

    /* what was checked against another length does not count */

    if (slot->lease.length != record->lease) {
        slot->lease.length = record->lease;
        ngx_rivet_lease_renew(&slot->lease, slot->lease.seen);
    }

    slot->alive = record->state != NGX_RIVET_DEAD;
    slot->version = slot->version % NGX_MAX_INT32_VALUE + 1;

    ngx_memory_barrier();

    slot->ref = slot->uses << 14 | (workers->changing - 1);
    workers->changing = 0;

    return 1;
}


/*
 * A read that overlaps a conditional write shows the record that the write
 * replaces, or else one that is no older than the write's.
 */

ngx_flag_t
ngx_rivet_workers_is_recent(ngx_rivet_worker_slot_t *slot,
                            ngx_atomic_uint_t clock, const ngx_str_t *etag)
{
    return clock > slot->read
           && (clock > slot->written
               || ngx_rivet_workers_hash(etag) != slot->replaced);
}


ngx_flag_t
ngx_rivet_workers_see(ngx_rivet_worker_slot_t *slot, const ngx_str_t *etag)
{
    if (ngx_rivet_workers_saw(slot, etag)) {
        return 0;
    }

    ngx_rivet_lease_renew(&slot->lease, ngx_current_msec);

    ngx_memcpy(slot->etag, etag->data, etag->len);
    slot->etag_len = (u_char) etag->len;

    return 1;
}


static void
ngx_rivet_workers_vacate(ngx_rivet_worker_slot_t *slot)
{
    slot->ref = 0;
    slot->alive = 0;
    slot->taken = 0;
    slot->task = NGX_RIVET_TASK_NONE;
}


void
ngx_rivet_workers_remove(ngx_rivet_workers_t     *workers,
                         ngx_rivet_worker_slot_t *slot)
{
    ngx_str_t id = ngx_rivet_name_text(&slot->info.id);

    *ngx_rivet_workers_seek(workers, &id) = slot->next;

    ngx_rivet_workers_vacate(slot);
    ngx_rivet_workers_chain(workers, slot);
}


void
ngx_rivet_workers_list_in(ngx_rivet_workers_t *workers, ngx_msec_t delay)
{
    if (ngx_rivet_after(workers->due, ngx_current_msec + delay) > 0) {
        workers->due = ngx_current_msec + delay;
    }
}


void
ngx_rivet_workers_set_task(ngx_rivet_workers_t     *workers,
                           ngx_rivet_worker_slot_t *slot,
                           ngx_rivet_worker_task_e  task)
{
    slot->task = task;
    workers->cursor =
        ngx_min(workers->cursor, (ngx_uint_t) (slot - workers->slots));
}


void
ngx_rivet_workers_reread(ngx_rivet_workers_t     *workers,
                         ngx_rivet_worker_slot_t *slot)
{
    slot->must_reread = ngx_rivet_workers_clock(workers);

    ngx_rivet_workers_set_task(workers, slot, NGX_RIVET_TASK_READ);
}


void
ngx_rivet_workers_reread_unlisted(ngx_rivet_workers_t *workers,
                                  ngx_atomic_uint_t    clock)
{
    ngx_rivet_worker_slot_t *slot;

    for (slot = workers->slots; slot < workers->slots + workers->top; slot++) {
        if (slot->taken && slot->listed < clock) {
            ngx_rivet_workers_reread(workers, slot);
        }
    }
}


void
ngx_rivet_workers_repair(ngx_rivet_workers_t *workers)
{
    ngx_uint_t i;

    if (workers->changing) {
        ngx_rivet_workers_vacate(&workers->slots[workers->changing - 1]);
        workers->changing = 0;
    }

    workers->vacant = 0;
    ngx_memzero(workers->buckets, sizeof(workers->buckets));

    for (i = 0; i < workers->top; i++) {
        ngx_rivet_workers_chain(workers, &workers->slots[i]);
    }

    ngx_rivet_workers_reread_all(workers);
    ngx_rivet_workers_list_in(workers, 0);
}
