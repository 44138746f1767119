#include "broadcast/subscribers.h"


/* How much of the feed is copied at a time: more than any one entry. */
#define NGX_RIVET_CHUNK ((size_t) 2 * NGX_RIVET_EVENT_MAX)


/* In the feed, followed by both texts. A gap has no subject. */
typedef struct {
    uint32_t subject;
    uint32_t text;
} ngx_rivet_feed_entry_t;

typedef struct {
    ngx_queue_t  all;
    ngx_queue_t *next; /* during a delivery */
} ngx_rivet_scope_list_t;

typedef struct ngx_rivet_subscribers_s {
    ngx_rivet_scope_list_t lists[NGX_RIVET_PROCESS + 1];
    ngx_atomic_uint_t      cursor; /* in the feed */
    u_char                 chunk[NGX_RIVET_CHUNK];
} ngx_rivet_subscribers_t;


ngx_int_t
ngx_rivet_subscribers_start(ngx_rivet_bus_t *bus, ngx_pool_t *pool)
{
    bus->subscribers = ngx_palloc(pool, sizeof(ngx_rivet_subscribers_t));
    if (bus->subscribers == NULL) {
        return NGX_ERROR;
    }

    ngx_memzero(bus->subscribers, offsetof(ngx_rivet_subscribers_t, chunk));
    ngx_queue_init(&bus->subscribers->lists[NGX_RIVET_GATEWAY].all);
    ngx_queue_init(&bus->subscribers->lists[NGX_RIVET_PROCESS].all);

    return NGX_OK;
}


void
ngx_rivet_bus_subscribe(ngx_rivet_bus_t *bus, ngx_rivet_subscriber_t *s)
{
    ngx_rivet_scope_list_t *list = &bus->subscribers->lists[s->scope];

    if (s->scope == NGX_RIVET_PROCESS && ngx_queue_empty(&list->all)) {
        bus->subscribers->cursor = ngx_rivet_shared(bus)->feed_end;
    }

    ngx_queue_insert_tail(&list->all, &s->queue);
}


void
ngx_rivet_bus_unsubscribe(ngx_rivet_bus_t *bus, ngx_rivet_subscriber_t *s)
{
    ngx_rivet_scope_list_t *list = &bus->subscribers->lists[s->scope];

    if (list->next == &s->queue) {
        list->next = ngx_queue_next(&s->queue);
    }

    ngx_queue_remove(&s->queue);
    ngx_queue_init(&s->queue);
}


static void
ngx_rivet_subscribers_call(ngx_rivet_scope_list_t *list,
                           ngx_rivet_event_t      *event)
{
    ngx_rivet_subscriber_t *s;

    list->next = ngx_queue_head(&list->all);

    while (list->next != ngx_queue_sentinel(&list->all)) {
        s = ngx_queue_data(list->next, ngx_rivet_subscriber_t, queue);
        list->next = ngx_queue_next(list->next);

        if (event->subject.len == 0) {
            s->gap(s);

        } else if (ngx_rivet_pattern_matches(&s->pattern, &event->subject)) {
            s->event(s, event);
        }
    }
}


static void
ngx_rivet_feed_serve(ngx_rivet_subscribers_t *subscribers, ngx_str_t *chunk)
{
    size_t                 at, size;
    ngx_atomic_uint_t      start = subscribers->cursor;
    ngx_rivet_event_t      event = { 0 };
    ngx_rivet_feed_entry_t entry;

    /* a callback that subscribes may move the cursor */

    for (at = 0;
         subscribers->cursor == start + at && at + sizeof(entry) <= chunk->len;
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

        subscribers->cursor += size;

        ngx_rivet_subscribers_call(&subscribers->lists[NGX_RIVET_PROCESS],
                                   &event);
    }
}


void
ngx_rivet_subscribers_catch_up(ngx_rivet_bus_t *bus)
{
    ngx_rivet_bus_zone_t    *shared = ngx_rivet_shared(bus);
    ngx_rivet_subscribers_t *subscribers = bus->subscribers;
    ngx_rivet_scope_list_t  *list = &subscribers->lists[NGX_RIVET_PROCESS];
    ngx_str_t                chunk = { 0, subscribers->chunk };
    ngx_atomic_uint_t        end = shared->feed_end;
    ngx_rivet_event_t        gap = { 0 };

    while (!ngx_queue_empty(&list->all)
           && ngx_rivet_offset_is_after(end, subscribers->cursor))
    {
        ngx_rivet_shared_lock(shared);

        if (shared->feed_touched - subscribers->cursor <= NGX_RIVET_FEED_SIZE) {
            chunk.len = ngx_min(shared->feed_end - subscribers->cursor,
                                NGX_RIVET_CHUNK);

            ngx_rivet_ring_read(shared->feed, NGX_RIVET_FEED_SIZE,
                                subscribers->cursor, &chunk);
            ngx_rivet_shared_unlock(shared);
            ngx_rivet_feed_serve(subscribers, &chunk);
            continue;
        }

        subscribers->cursor = shared->feed_end;

        ngx_rivet_shared_unlock(shared);

        ngx_log_error(NGX_LOG_WARN, bus->log, 0,
                      "this process fell too far behind the broadcasts, "
                      "its subscribers have missed some");

        ngx_rivet_subscribers_call(list, &gap);
    }
}


/* The lock is held. Returns the new end, which counts once it is shared. */

static ngx_atomic_uint_t
ngx_rivet_feed_write(ngx_rivet_bus_zone_t *shared, ngx_atomic_uint_t end,
                     ngx_rivet_event_t *event)
{
    ngx_uint_t             i;
    ngx_rivet_feed_entry_t entry = { event->subject.len, event->text.len };
    ngx_str_t              parts[] = { { sizeof(entry), (u_char *) &entry },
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


static ngx_flag_t
ngx_rivet_subscribers_want(ngx_rivet_scope_list_t *list, ngx_str_t *subject)
{
    ngx_queue_t            *q;
    ngx_rivet_subscriber_t *s;

    for (q = ngx_queue_head(&list->all); q != ngx_queue_sentinel(&list->all);
         q = ngx_queue_next(q))
    {
        s = ngx_queue_data(q, ngx_rivet_subscriber_t, queue);

        if (ngx_rivet_pattern_matches(&s->pattern, subject)) {
            return 1;
        }
    }

    return 0;
}


ngx_int_t
ngx_rivet_subscribers_apply(ngx_rivet_bus_t         *bus,
                            const ngx_rivet_event_t *event)
{
    ngx_str_t               error;
    ngx_rivet_event_t       full = *event;
    ngx_rivet_scope_list_t *list = &bus->subscribers->lists[NGX_RIVET_GATEWAY];

    if (!ngx_rivet_bus_is_leader(bus)) {
        return NGX_ERROR;
    }

    if (!ngx_rivet_subscribers_want(list, &full.subject)) {
        return NGX_OK;
    }

    full.pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, bus->log);
    if (full.pool == NULL) {
        return NGX_ERROR;
    }

    full.data = ngx_rivet_json_parse(full.pool, &full.text,
                                     NGX_RIVET_JSON_DEPTH, &error);
    if (full.data) {
        ngx_rivet_subscribers_call(list, &full);
    }

    ngx_destroy_pool(full.pool);

    return full.data ? NGX_OK : NGX_ERROR;
}


ngx_int_t
ngx_rivet_deliver(ngx_rivet_bus_t *bus, ngx_rivet_event_t *events, ngx_uint_t n,
                  const ngx_rivet_change_t *change, ngx_atomic_t *counter)
{
    ngx_uint_t            i;
    ngx_atomic_uint_t     end, count;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);
    ngx_rivet_change_t    changes[NGX_RIVET_CHANGES] = {
           *change,
           { &shared->feed_end, &end, sizeof(end) },
           { counter, &count, sizeof(count) }
    };

    if (ngx_rivet_shared_lock_as_leader(bus) != NGX_OK) {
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

    /* now: the wakeup may come only after more than the feed holds */

    ngx_rivet_subscribers_catch_up(bus);

    return NGX_OK;
}


ngx_int_t
ngx_rivet_deliver_gap(ngx_rivet_bus_t *bus)
{
    ngx_atomic_uint_t     none = 0;
    ngx_rivet_event_t     gap = { 0 };
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);
    ngx_rivet_change_t change = { &shared->gap_pending, &none, sizeof(none) };

    if (!shared->gap_pending) {
        return NGX_OK;
    }

    if (ngx_rivet_bus_is_leader(bus)) {
        ngx_rivet_subscribers_call(&bus->subscribers->lists[NGX_RIVET_GATEWAY],
                                   &gap);
    }

    return ngx_rivet_deliver(bus, &gap, 1, &change, &shared->stats.gaps);
}
