#include "broadcast/write/queue.h"
#include "core/digest.h"


#define NGX_RIVET_EVENT_ID_LEN 32


typedef struct ngx_rivet_publishers_s {
    ngx_queue_t         waiting;   /* publications, oldest first */
    ngx_atomic_uint_t   ticket;    /* of the last event of this process */
    ngx_msec_t          published; /* when that was */
    ngx_rivet_receipt_t receipt;   /* the last one looked up */
} ngx_rivet_publishers_t;


#define ngx_rivet_ticket_is_settled(bus, ticket)                               \
    (!ngx_rivet_offset_is_after(ticket, ngx_rivet_shared(bus)->append.start))


ngx_int_t
ngx_rivet_publications_start(ngx_rivet_bus_t *bus, ngx_pool_t *pool)
{
    bus->publishers = ngx_pcalloc(pool, sizeof(ngx_rivet_publishers_t));
    if (bus->publishers == NULL) {
        return NGX_ERROR;
    }

    ngx_queue_init(&bus->publishers->waiting);
    bus->publishers->ticket = ngx_rivet_shared(bus)->append.start;

    return NGX_OK;
}


static void
ngx_rivet_publication_refuse(ngx_rivet_publication_t *p, const char *reason)
{
    p->result = NGX_ERROR;
    p->reason.data = (u_char *) reason;
    p->reason.len = ngx_strlen(reason);
}


static ngx_int_t
ngx_rivet_publish_line(ngx_rivet_bus_t *bus, const ngx_str_t *line)
{
    size_t                used;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    ngx_rivet_shared_lock(shared);

    used = shared->queue_end - shared->append.start;

    if (used + line->len > NGX_RIVET_QUEUE_SIZE) {
        ngx_rivet_shared_unlock(shared);
        return NGX_BUSY;
    }

    ngx_rivet_ring_write(shared->queue, NGX_RIVET_QUEUE_SIZE, shared->queue_end,
                         line);

    bus->publishers->ticket =
        ngx_atomic_fetch_add(&shared->queue_end, line->len) + line->len;

    ngx_rivet_shared_unlock(shared);

    bus->publishers->published = ngx_current_msec;
    bus->tick.cancelable = 0;

    (void) ngx_atomic_fetch_add(&shared->stats.events_published, 1);

    /* a writer that has work looks for more by itself */

    if (used == 0) {
        ngx_rivet_wakeup_all();
    }

    return NGX_OK;
}


ngx_int_t
ngx_rivet_bus_publish(ngx_rivet_bus_t *bus, const ngx_str_t *subject,
                      ngx_rivet_json_t *data, ngx_rivet_publication_t *p)
{
    static u_char copy[NGX_RIVET_REASON_MAX];

    u_char                  hex[NGX_RIVET_EVENT_ID_LEN];
    ngx_int_t               rc;
    ngx_str_t               id = { sizeof(hex), hex }, line, error;
    ngx_pool_t             *pool;
    ngx_rivet_publication_t nobody;

    if (p == NULL) {
        p = &nobody;
    }

    if (ngx_rivet_store_is_readonly(bus->store)) {
        ngx_rivet_publication_refuse(
            p, "this gateway does not write: \"rivet_store\" is \"readonly\"");
        return NGX_ABORT;
    }

    ngx_rivet_publication_refuse(p, "out of memory");

    if (ngx_rivet_random_hex(hex, sizeof(hex)) != NGX_OK) {
        return NGX_ERROR;
    }

    pool = ngx_create_pool(ngx_pagesize, bus->log);
    if (pool == NULL) {
        return NGX_ERROR;
    }

    rc = ngx_rivet_event_print(pool, &id, subject, data, &line, &error);

    if (rc == NGX_OK) {
        rc = ngx_rivet_publish_line(bus, &line);
    }

    if (rc == NGX_DECLINED) {
        p->reason.data = copy;
        p->reason.len = ngx_snprintf(copy, sizeof(copy), "%V", &error) - copy;

    } else if (rc == NGX_BUSY) {
        ngx_rivet_publication_refuse(
            p, "the queue of events to write is full, at 4 MiB");

    } else if (rc == NGX_OK && p != &nobody) {
        p->waiting = 1;
        p->ticket = bus->publishers->ticket;
        p->since = ngx_current_msec;

        ngx_queue_insert_tail(&bus->publishers->waiting, &p->queue);
    }

    ngx_destroy_pool(pool);

    return rc;
}


ngx_flag_t
ngx_rivet_queue_add_blank(ngx_rivet_bus_t *bus)
{
    static const ngx_str_t line = ngx_string("\n");

    ngx_flag_t            empty;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    ngx_rivet_shared_lock(shared);

    empty = ngx_rivet_queue_is_empty(shared);

    if (empty) {
        ngx_rivet_ring_write(shared->queue, NGX_RIVET_QUEUE_SIZE,
                             shared->queue_end, &line);
        (void) ngx_atomic_fetch_add(&shared->queue_end, line.len);
        ngx_rivet_wakeup_all();
    }

    ngx_rivet_shared_unlock(shared);

    return empty;
}


void
ngx_rivet_bus_cancel(ngx_rivet_bus_t *bus, ngx_rivet_publication_t *p)
{
    if (p->waiting) {
        p->waiting = 0;
        ngx_queue_remove(&p->queue);
    }
}


static ngx_flag_t
ngx_rivet_receipt_spans(ngx_rivet_receipt_t *receipt, ngx_atomic_uint_t ticket)
{
    return ngx_rivet_offset_is_after(ticket, receipt->start)
           && !ngx_rivet_offset_is_after(ticket, receipt->end);
}


/* NULL if so many batches have followed that it is forgotten. */

static ngx_rivet_receipt_t *
ngx_rivet_receipt_find(ngx_rivet_bus_t *bus, ngx_atomic_uint_t ticket)
{
    ngx_uint_t            back, issued;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);
    ngx_rivet_receipt_t  *receipt, *found = NULL;

    if (ngx_rivet_receipt_spans(&bus->publishers->receipt, ticket)) {
        return &bus->publishers->receipt;
    }

    ngx_rivet_shared_lock(shared);

    issued = shared->append.receipts;

    for (back = 1; back <= NGX_RIVET_RECEIPTS && found == NULL; back++) {
        receipt = &shared->receipts[(issued - back) % NGX_RIVET_RECEIPTS];

        if (ngx_rivet_receipt_spans(receipt, ticket)) {
            bus->publishers->receipt = *receipt;
            found = &bus->publishers->receipt;
        }
    }

    ngx_rivet_shared_unlock(shared);

    return found;
}


void
ngx_rivet_publications_settle(ngx_rivet_bus_t *bus)
{
    ngx_rivet_receipt_t     *receipt;
    ngx_rivet_publication_t *p;

    while (!ngx_queue_empty(&bus->publishers->waiting)) {
        p = ngx_queue_data(ngx_queue_head(&bus->publishers->waiting),
                           ngx_rivet_publication_t, queue);

        if (ngx_rivet_ticket_is_settled(bus, p->ticket)) {
            receipt = ngx_rivet_receipt_find(bus, p->ticket);

        } else if (ngx_rivet_elapsed(p->since) >= NGX_RIVET_PUBLISH_WAIT) {
            receipt = NULL;

        } else {
            return;
        }

        if (receipt) {
            p->result = receipt->batch ? NGX_OK : NGX_ERROR;
            p->reason.data = receipt->reason;
            p->reason.len = receipt->reason_len;
            p->log = receipt->log;
            p->batch = receipt->batch;

        } else {
            ngx_rivet_publication_refuse(
                p, "the store has not taken the event within 10 seconds; "
                   "it may still be delivered");
        }

        ngx_rivet_bus_cancel(bus, p);

        p->handler(p);
    }
}


ngx_flag_t
ngx_rivet_publications_pending(ngx_rivet_bus_t *bus)
{
    return !ngx_queue_empty(&bus->publishers->waiting)
           || (!ngx_rivet_ticket_is_settled(bus, bus->publishers->ticket)
               && ngx_rivet_elapsed(bus->publishers->published)
                      < NGX_RIVET_PUBLISH_WAIT);
}


static ngx_int_t
ngx_rivet_queue_share(ngx_rivet_bus_t *bus, ngx_rivet_append_t *append,
                      ngx_rivet_receipt_t *receipt)
{
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);
    ngx_rivet_change_t    changes[] = {
           { &shared->receipts[(append->receipts - 1) % NGX_RIVET_RECEIPTS],
             receipt, sizeof(*receipt) },
           { &shared->append, append, sizeof(*append) }
    };

    if (ngx_rivet_shared_lock_as_leader(bus) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_rivet_shared_change(shared, receipt ? changes : changes + 1,
                            receipt ? 2 : 1);
    ngx_rivet_shared_unlock(shared);

    return NGX_OK;
}


ngx_int_t
ngx_rivet_queue_save(ngx_rivet_bus_t *bus, ngx_rivet_append_t *append)
{
    return ngx_rivet_queue_share(bus, append, NULL);
}


/*
 * Each event runs up a debt of "batch", which time pays off. Batches wait only
 * once it has reached "burst" of those, and it never grows beyond that.
 */

ngx_msec_t
ngx_rivet_queue_pause(ngx_rivet_bus_t *bus, ngx_rivet_append_t *append)
{
    ngx_msec_t allowed = (bus->timing.burst - 1) * bus->timing.batch;

    return append->debt > allowed
               ? ngx_min(append->debt - allowed, bus->timing.batch)
               : 0;
}


static void
ngx_rivet_queue_charge(ngx_rivet_bus_t *bus, ngx_rivet_append_t *append,
                       ngx_str_t lines)
{
    ngx_msec_t paid = ngx_rivet_elapsed(append->sealed);
    ngx_msec_t most = bus->timing.burst * bus->timing.batch;

    append->debt -= ngx_min(append->debt, paid);
    append->sealed = ngx_current_msec;

    while (lines.len && append->debt < most) {
        (void) ngx_rivet_text_cut(&lines, LF);
        append->debt += bus->timing.batch;
    }

    append->debt = ngx_min(append->debt, most);
}


ngx_int_t
ngx_rivet_queue_seal(ngx_rivet_bus_t *bus, ngx_rivet_append_t *append,
                     ngx_str_t *body)
{
    ngx_str_t             lines;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    lines.len = append->end - append->start;

    if (lines.len == 0) {
        lines.len = shared->queue_end - append->start;
        lines.len = ngx_min(lines.len, NGX_RIVET_BATCH_WRITE_MAX - 1);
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

    /* a blank line is only ever first, and makes a batch by itself */

    if (lines.len && lines.data[0] == LF) {
        lines.len = 1;
        body->len = 2;
    }

    if (append->start == append->end) {
        ngx_rivet_queue_charge(bus, append, lines);
    }

    ngx_rivet_batch_join(body);

    append->end = append->start + body->len - 1;

    return ngx_rivet_queue_save(bus, append);
}


ngx_int_t
ngx_rivet_queue_settle(ngx_rivet_bus_t *bus, ngx_rivet_append_t *append,
                       const ngx_str_t *reason)
{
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
    append->receipts++;

    if (ngx_rivet_queue_share(bus, append, &receipt) != NGX_OK) {
        return NGX_ERROR;
    }

    (void) ngx_atomic_fetch_add(&ngx_rivet_shared(bus)->stats.batches_written,
                                reason == NULL);
    ngx_rivet_wakeup_all();

    return NGX_OK;
}
