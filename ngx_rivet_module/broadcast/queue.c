/* The writer's end of the queue: batches come out, and receipts go back. */

#include "broadcast/internal.h"


static ngx_int_t
ngx_rivet_queue_share(ngx_rivet_bus_t *bus, ngx_rivet_receipt_t *receipt)
{
    ngx_uint_t          n = 0;
    ngx_rivet_append_t *append = &bus->writer.append;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);
    ngx_rivet_change_t  changes[2];

    if (receipt) {
        changes[n++] = (ngx_rivet_change_t){
            &shared->receipts[append->receipts++ % NGX_RIVET_RECEIPTS], receipt,
            sizeof(*receipt)
        };
    }

    changes[n++] =
        (ngx_rivet_change_t){ &shared->append, append, sizeof(*append) };

    if (ngx_rivet_leader_lock(bus) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_rivet_shared_change(shared, changes, n);
    ngx_rivet_shared_unlock(shared);

    return NGX_OK;
}


ngx_int_t
ngx_rivet_queue_save(ngx_rivet_bus_t *bus)
{
    return ngx_rivet_queue_share(bus, NULL);
}


ngx_int_t
ngx_rivet_queue_seal(ngx_rivet_bus_t *bus)
{
    ngx_str_t           lines, *body = &bus->writer.body;
    ngx_rivet_append_t *append = &bus->writer.append;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    lines.len = append->end - append->start;

    if (lines.len == 0) {
        lines.len = shared->queue_end - append->start;
        lines.len = ngx_min(lines.len, NGX_RIVET_BATCH_WRITE_MAX - 1);

        append->sealed = ngx_current_msec;
    }

    body->len = 1 + lines.len;
    body->data = ngx_alloc(body->len, bus->log);
    if (body->data == NULL) {
        return NGX_ERROR;
    }

    /* no lock: only a successor frees these bytes, and then saving fails */

    lines.data = body->data + 1;

    ngx_memory_barrier();
    ngx_rivet_ring_read(shared->queue, NGX_RIVET_QUEUE_SIZE, append->start,
                        &lines);

    ngx_rivet_batch_join(body);

    append->end = append->start + body->len - 1;

    return ngx_rivet_queue_save(bus);
}


ngx_int_t
ngx_rivet_queue_settle(ngx_rivet_bus_t *bus, const ngx_str_t *reason)
{
    ngx_rivet_append_t *append = &bus->writer.append;
    ngx_rivet_receipt_t receipt = { .start = append->start,
                                    .end = append->end,
                                    .log = append->log };

    if (reason) {
        receipt.reason_len =
            ngx_snprintf(receipt.reason, sizeof(receipt.reason), "%V", reason)
            - receipt.reason;

    } else {
        receipt.batch = append->batch;
    }

    append->start = append->end;

    if (ngx_rivet_queue_share(bus, &receipt) != NGX_OK) {
        return NGX_ERROR;
    }

    (void) ngx_atomic_fetch_add(&ngx_rivet_bus_stats(bus)->batches_written,
                                reason == NULL);
    ngx_rivet_wakeup_all();

    return NGX_OK;
}
