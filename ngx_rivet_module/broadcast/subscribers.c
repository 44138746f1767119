/*
 * Delivery. The leader calls its GATEWAY subscribers, then adds the events to
 * the feed, from which each process serves its PROCESS subscribers.
 */

#include "broadcast/internal.h"


/* How much of the feed is copied at a time: more than any one entry. */
#define NGX_RIVET_CHUNK ((size_t) 2 * NGX_RIVET_EVENT_MAX)


/* In the feed, followed by both texts. A gap has no subject. */
typedef struct {
    uint32_t subject;
    uint32_t text;
} ngx_rivet_cached_t;


ngx_int_t
ngx_rivet_subscribers_start(ngx_rivet_bus_t *bus, ngx_pool_t *pool)
{
    ngx_queue_init(&bus->audiences[NGX_RIVET_GATEWAY].all);
    ngx_queue_init(&bus->audiences[NGX_RIVET_PROCESS].all);

    bus->chunk = ngx_pnalloc(pool, NGX_RIVET_CHUNK);

    return bus->chunk ? NGX_OK : NGX_ERROR;
}


void
ngx_rivet_bus_subscribe(ngx_rivet_bus_t *bus, ngx_rivet_subscriber_t *s)
{
    ngx_rivet_audience_t *audience = &bus->audiences[s->scope];

    if (s->scope == NGX_RIVET_PROCESS && ngx_queue_empty(&audience->all)) {
        bus->cursor = ngx_rivet_shared(bus)->feed_end;
    }

    ngx_queue_insert_tail(&audience->all, &s->queue);
}


void
ngx_rivet_bus_unsubscribe(ngx_rivet_bus_t *bus, ngx_rivet_subscriber_t *s)
{
    ngx_rivet_audience_t *audience = &bus->audiences[s->scope];

    if (audience->next == &s->queue) {
        audience->next = ngx_queue_next(&s->queue);
    }

    ngx_rivet_link_move(&s->queue, NULL);
}


static void
ngx_rivet_audience_tell(ngx_rivet_audience_t *audience,
                        ngx_rivet_event_t    *event)
{
    ngx_rivet_subscriber_t *s;

    audience->next = ngx_queue_head(&audience->all);

    while (audience->next != ngx_queue_sentinel(&audience->all)) {
        s = ngx_queue_data(audience->next, ngx_rivet_subscriber_t, queue);
        audience->next = ngx_queue_next(audience->next);

        if (event->subject.len == 0) {
            s->gap(s);

        } else if (ngx_rivet_pattern_matches(&s->pattern, &event->subject)) {
            s->event(s, event);
        }
    }
}


/* NGX_DECLINED if the feed has overtaken the cursor. */

static ngx_int_t
ngx_rivet_feed_read(ngx_rivet_bus_t *bus, ngx_str_t *chunk)
{
    ngx_int_t           rc = NGX_OK;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    ngx_rivet_shared_lock(shared);

    chunk->data = bus->chunk;
    chunk->len = ngx_min(shared->feed_end - bus->cursor, NGX_RIVET_CHUNK);

    if (shared->feed_touched - bus->cursor > NGX_RIVET_FEED_SIZE) {
        bus->cursor = shared->feed_end;
        rc = NGX_DECLINED;

    } else {
        ngx_rivet_ring_read(shared->feed, NGX_RIVET_FEED_SIZE, bus->cursor,
                            chunk);
    }

    ngx_rivet_shared_unlock(shared);

    return rc;
}


static void
ngx_rivet_feed_serve(ngx_rivet_bus_t *bus, ngx_str_t *chunk)
{
    size_t            at, size;
    ngx_atomic_uint_t start = bus->cursor;
    ngx_rivet_cached_t entry;
    ngx_rivet_event_t event = { 0 };

    /* a callback that subscribes may move the cursor */

    for (at = 0; bus->cursor == start + at && at + sizeof(entry) <= chunk->len;
         at += size)
    {
        ngx_memcpy(&entry, chunk->data + at, sizeof(entry));

        size = sizeof(entry) + entry.subject + entry.text;

        if (at + size > chunk->len) {
            return;
        }

        event.subject.data = chunk->data + at + sizeof(entry);
        event.subject.len = entry.subject;
        event.text.data = event.subject.data + entry.subject;
        event.text.len = entry.text;

        bus->cursor += size;

        ngx_rivet_audience_tell(&bus->audiences[NGX_RIVET_PROCESS], &event);
    }
}


void
ngx_rivet_subscribers_catch_up(ngx_rivet_bus_t *bus)
{
    ngx_str_t             chunk;
    ngx_atomic_uint_t     end = ngx_rivet_shared(bus)->feed_end;
    ngx_rivet_event_t     gap = { 0 };
    ngx_rivet_audience_t *audience = &bus->audiences[NGX_RIVET_PROCESS];

    while (!ngx_queue_empty(&audience->all)
           && ngx_rivet_offset_is_after(end, bus->cursor))
    {
        if (ngx_rivet_feed_read(bus, &chunk) == NGX_OK) {
            ngx_rivet_feed_serve(bus, &chunk);
            continue;
        }

        ngx_log_error(NGX_LOG_WARN, bus->log, 0,
                      "this process fell too far behind the broadcasts, "
                      "its subscribers have missed some");

        ngx_rivet_audience_tell(audience, &gap);
    }
}


/* The lock is held. Returns the new end, which counts once it is shared. */

static ngx_atomic_uint_t
ngx_rivet_feed_write(ngx_rivet_shared_t *shared, ngx_atomic_uint_t end,
                     ngx_rivet_event_t *event)
{
    ngx_uint_t        i;
    ngx_rivet_cached_t entry = { event->subject.len, event->text.len };
    ngx_str_t         parts[] = { { sizeof(entry), (u_char *) &entry },
                                  event->subject,
                                  event->text };

    for (i = 0; i < 3 && parts[i].len; i++) {

        if (ngx_rivet_offset_is_after(end + parts[i].len, shared->feed_touched))
        {
            shared->feed_touched = end + parts[i].len;
        }

        ngx_rivet_ring_write(shared->feed, NGX_RIVET_FEED_SIZE, end, &parts[i]);

        end += parts[i].len;
    }

    return end;
}


static ngx_int_t
ngx_rivet_deliver_all(ngx_rivet_bus_t *bus, ngx_rivet_event_t *events,
                      ngx_uint_t n, const ngx_rivet_change_t *change,
                      ngx_atomic_t *counter)
{
    ngx_uint_t          i;
    ngx_atomic_uint_t   end, count;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);
    ngx_rivet_change_t  changes[NGX_RIVET_CHANGES] = {
         *change,
         { &shared->feed_end, &end, sizeof(end) },
         { counter, &count, sizeof(count) }
    };

    for (i = 0; i < n && ngx_rivet_bus_is_leader(bus); i++) {
        ngx_rivet_audience_tell(&bus->audiences[NGX_RIVET_GATEWAY], &events[i]);
    }

    if (ngx_rivet_leader_lock(bus) != NGX_OK) {
        return NGX_ERROR;
    }

    end = shared->feed_end;
    count = *counter + n;

    for (i = 0; i < n; i++) {
        end = ngx_rivet_feed_write(shared, end, &events[i]);
    }

    ngx_rivet_shared_change(shared, changes, NGX_RIVET_CHANGES);
    ngx_rivet_shared_unlock(shared);

    ngx_rivet_wakeup_all();

    /* now: the bell may come only after more than the feed holds */

    ngx_rivet_subscribers_catch_up(bus);

    return NGX_OK;
}


ngx_int_t
ngx_rivet_deliver(ngx_rivet_bus_t *bus, ngx_array_t *events,
                  const ngx_rivet_change_t *change)
{
    return ngx_rivet_deliver_all(
        bus, events->elts, events->nelts, change,
        &ngx_rivet_shared(bus)->stats.events_delivered);
}


ngx_int_t
ngx_rivet_deliver_gap(ngx_rivet_bus_t *bus)
{
    ngx_atomic_uint_t   none = 0;
    ngx_rivet_event_t   gap = { 0 };
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);
    ngx_rivet_change_t  change = { &shared->doubt, &none, sizeof(none) };

    return ngx_rivet_deliver_all(bus, &gap, 1, &change, &shared->stats.gaps);
}
