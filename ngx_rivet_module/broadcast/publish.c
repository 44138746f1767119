/*
 * The publishers' end of the queue. An event's ticket is the offset of its
 * end, and the receipt that spans the ticket says what became of it.
 */

#include "broadcast/internal.h"
#include "core/digest.h"


#define NGX_RIVET_EVENT_ID_LEN 32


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
    size_t              used;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    ngx_rivet_shared_lock(shared);

    used = shared->queue_end - shared->append.start;

    if (used + line->len > NGX_RIVET_QUEUE_SIZE) {
        ngx_rivet_shared_unlock(shared);
        return NGX_BUSY;
    }

    ngx_rivet_ring_write(shared->queue, NGX_RIVET_QUEUE_SIZE, shared->queue_end,
                         line);

    bus->ticket = ngx_atomic_fetch_add(&shared->queue_end, line->len);
    bus->ticket += line->len;

    ngx_rivet_shared_unlock(shared);

    bus->published = ngx_current_msec;
    bus->tick.cancelable = 0;

    (void) ngx_atomic_fetch_add(&shared->stats.events_published, 1);

    /* a writer that has work looks for more by itself */

    if (used == 0) {
        ngx_rivet_wakeup_all();
    }

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_publish_event(ngx_rivet_bus_t *bus, const ngx_str_t *subject,
                        ngx_rivet_json_t *data, ngx_str_t *reason)
{
    static u_char copy[NGX_RIVET_REASON_MAX];

    u_char      hex[NGX_RIVET_EVENT_ID_LEN];
    ngx_int_t   rc;
    ngx_str_t   id = { sizeof(hex), hex }, line, error;
    ngx_pool_t *pool;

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

    } else if (rc == NGX_DECLINED) {
        reason->data = copy;
        reason->len = ngx_snprintf(copy, sizeof(copy), "%V", &error) - copy;
    }

    ngx_destroy_pool(pool);

    return rc;
}


ngx_int_t
ngx_rivet_bus_publish(ngx_rivet_bus_t *bus, const ngx_str_t *subject,
                      ngx_rivet_json_t *data, ngx_rivet_publication_t *p)
{
    ngx_int_t               rc;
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

    rc = ngx_rivet_publish_event(bus, subject, data, &p->reason);

    if (rc == NGX_BUSY) {
        ngx_rivet_publication_refuse(
            p, "the queue of events to write is full, at 4 MiB");
    }

    if (rc == NGX_OK && p != &nobody) {
        p->waiting = 1;
        p->ticket = bus->ticket;
        p->since = ngx_current_msec;

        ngx_queue_insert_tail(&bus->publications, &p->queue);
    }

    return rc;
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
    ngx_uint_t           back, issued;
    ngx_rivet_shared_t  *shared = ngx_rivet_shared(bus);
    ngx_rivet_receipt_t *receipt, *found = NULL;

    if (ngx_rivet_receipt_spans(&bus->receipt, ticket)) {
        return &bus->receipt;
    }

    ngx_rivet_shared_lock(shared);

    issued = shared->append.receipts;

    for (back = 1; back <= NGX_RIVET_RECEIPTS && found == NULL; back++) {
        receipt = &shared->receipts[(issued - back) % NGX_RIVET_RECEIPTS];

        if (ngx_rivet_receipt_spans(receipt, ticket)) {
            bus->receipt = *receipt;
            found = &bus->receipt;
        }
    }

    ngx_rivet_shared_unlock(shared);

    return found;
}


static ngx_flag_t
ngx_rivet_ticket_is_settled(ngx_rivet_bus_t *bus, ngx_atomic_uint_t ticket)
{
    return !ngx_rivet_offset_is_after(ticket,
                                      ngx_rivet_shared(bus)->append.start);
}


void
ngx_rivet_publications_settle(ngx_rivet_bus_t *bus)
{
    ngx_rivet_receipt_t     *receipt;
    ngx_rivet_publication_t *p;

    while (!ngx_queue_empty(&bus->publications)) {
        p = ngx_queue_data(ngx_queue_head(&bus->publications),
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
    return !ngx_queue_empty(&bus->publications)
           || (!ngx_rivet_ticket_is_settled(bus, bus->ticket)
               && ngx_rivet_elapsed(bus->published) < NGX_RIVET_PUBLISH_WAIT);
}
