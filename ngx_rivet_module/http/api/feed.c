#include "http/api/feed.h"
#include "core/timer.h"


#define NGX_HTTP_RIVET_FEED_TICK 250


/* Offsets count the bytes since the feed was made. */
typedef struct ngx_http_rivet_feed_s {
    ngx_rivet_subscriber_t      subscriber;
    ngx_rivet_bus_t            *bus;
    ngx_http_rivet_feed_conf_t *conf;

    u_char  *memory;
    size_t   size;
    uint64_t base;      /* of "memory" */
    uint64_t start;     /* of the oldest byte that is kept */
    uint64_t announced; /* readers were woken for all before it */
    uint64_t end;

    ngx_msec_t  written;
    ngx_event_t announce;
    ngx_queue_t readers;
    ngx_queue_t queue;
} ngx_http_rivet_feed_t;


static ngx_queue_t ngx_http_rivet_feeds = { &ngx_http_rivet_feeds,
                                            &ngx_http_rivet_feeds };
static ngx_event_t ngx_http_rivet_feeds_tick;


/* Moves what is kept into a block with as much room again, and "more". */

static ngx_int_t
ngx_http_rivet_feed_make_room(ngx_http_rivet_feed_t *feed, size_t more)
{
    size_t  kept = feed->end - feed->start;
    size_t  size = ngx_max(2 * kept + more, ngx_pagesize);
    u_char *memory;

    memory = ngx_alloc(size, feed->announce.log);
    if (memory == NULL) {
        return NGX_ERROR;
    }

    if (kept) {
        ngx_memcpy(memory, feed->memory + (feed->start - feed->base), kept);
    }

    ngx_free(feed->memory);

    feed->memory = memory;
    feed->size = size;
    feed->base = feed->start;

    return NGX_OK;
}


static void
ngx_http_rivet_feed_append(ngx_http_rivet_feed_t *feed, const ngx_str_t *parts,
                           ngx_uint_t n)
{
    size_t     len = 0;
    ngx_uint_t i;

    for (i = 0; i < n; i++) {
        len += parts[i].len;
    }

    feed->written = ngx_current_msec;
    ngx_post_event(&feed->announce, &ngx_posted_events);

    if (feed->end + len > feed->base + feed->size
        && ngx_http_rivet_feed_make_room(feed, len) != NGX_OK)
    {
        /* every reader loses its place */

        feed->end += len;
        feed->start = feed->end;
        return;
    }

    for (i = 0; i < n; i++) {
        ngx_memcpy(feed->memory + (feed->end - feed->base), parts[i].data,
                   parts[i].len);
        feed->end += parts[i].len;
    }
}


static void
ngx_http_rivet_feed_on_event(ngx_rivet_subscriber_t *s,
                             ngx_rivet_event_t      *event)
{
    ngx_str_t parts[] = { ngx_string("event: "), event->subject,
                          ngx_string("\ndata: "), event->text,
                          ngx_string("\n\n") };

    /* no subject ends in a dot */

    if (ngx_rivet_text_is(&event->subject, NGX_HTTP_RIVET_GAP)) {
        ngx_str_set(&parts[1], NGX_HTTP_RIVET_GAP ".");
    }

    ngx_http_rivet_feed_append(s->data, parts, sizeof(parts) / sizeof(*parts));
}


static void
ngx_http_rivet_feed_on_gap(ngx_rivet_subscriber_t *s)
{
    static const ngx_str_t gap = ngx_string(ngx_http_rivet_gap_text("missed"));

    ngx_http_rivet_feed_append(s->data, &gap, 1);
}


/*
 * Drops what all have read or is beyond the backlog, and wakes those who have
 * something to do. The latest burst does not count against the backlog: nobody
 * has had the chance to read it.
 */

static void
ngx_http_rivet_feed_announce(ngx_event_t *ev)
{
    uint64_t                 needed;
    ngx_queue_t             *q;
    ngx_http_rivet_feed_t   *feed = ev->data;
    ngx_http_rivet_reader_t *reader;

    if (feed->announced > feed->start + feed->conf->backlog) {
        feed->start = feed->announced - feed->conf->backlog;
    }

    feed->announced = feed->end;
    needed = feed->end;

    for (q = ngx_queue_head(&feed->readers);
         q != ngx_queue_sentinel(&feed->readers); q = ngx_queue_next(q))
    {
        reader = ngx_queue_data(q, ngx_http_rivet_reader_t, queue);

        if (reader->offset >= feed->start) {
            needed = ngx_min(needed, reader->offset);
        }

        if (reader->offset < feed->end || ngx_exiting) {
            ngx_post_event(reader->wake, &ngx_posted_events);
        }
    }

    feed->start = needed;

    if (feed->start == feed->end) {
        ngx_free(feed->memory);
        feed->memory = NULL;
        feed->size = 0;
    }
}


/* nginx tells no module that a process has begun to shut down. */

static void
ngx_http_rivet_feeds_on_tick(ngx_event_t *ev)
{
    static const ngx_str_t comment = ngx_string(": keep-alive\n\n");

    ngx_queue_t           *q;
    ngx_http_rivet_feed_t *feed;

    for (q = ngx_queue_head(&ngx_http_rivet_feeds);
         q != ngx_queue_sentinel(&ngx_http_rivet_feeds); q = ngx_queue_next(q))
    {
        feed = ngx_queue_data(q, ngx_http_rivet_feed_t, queue);

        if (ngx_current_msec - feed->written >= feed->conf->heartbeat) {
            ngx_http_rivet_feed_append(feed, &comment, 1);

        } else if (feed->memory || ngx_exiting) {
            ngx_post_event(&feed->announce, &ngx_posted_events);
        }
    }

    if (!ngx_queue_empty(&ngx_http_rivet_feeds)) {
        ngx_add_timer(ev, NGX_HTTP_RIVET_FEED_TICK);
    }
}


static ngx_http_rivet_feed_t *
ngx_http_rivet_feed_find(ngx_http_rivet_feed_conf_t *conf,
                         const ngx_str_t            *pattern)
{
    ngx_queue_t           *q;
    ngx_http_rivet_feed_t *feed;

    for (q = ngx_queue_head(&ngx_http_rivet_feeds);
         q != ngx_queue_sentinel(&ngx_http_rivet_feeds); q = ngx_queue_next(q))
    {
        feed = ngx_queue_data(q, ngx_http_rivet_feed_t, queue);

        if (feed->conf == conf
            && ngx_rivet_text_equal(&feed->subscriber.pattern, pattern))
        {
            return feed;
        }
    }

    return NULL;
}


static ngx_http_rivet_feed_t *
ngx_http_rivet_feed_create(ngx_rivet_bus_t            *bus,
                           ngx_http_rivet_feed_conf_t *conf,
                           const ngx_str_t            *pattern)
{
    /* the debug log takes a timer's data for a connection */
    static ngx_connection_t none = { .fd = -1 };

    ngx_event_t           *tick = &ngx_http_rivet_feeds_tick;
    ngx_http_rivet_feed_t *feed;

    feed = ngx_calloc(sizeof(ngx_http_rivet_feed_t) + pattern->len,
                      ngx_cycle->log);
    if (feed == NULL) {
        return NULL;
    }

    feed->bus = bus;
    feed->conf = conf;
    feed->written = ngx_current_msec;

    feed->announce.handler = ngx_http_rivet_feed_announce;
    feed->announce.data = feed;
    feed->announce.log = ngx_cycle->log;

    ngx_memcpy(feed + 1, pattern->data, pattern->len);

    feed->subscriber.pattern.data = (u_char *) (feed + 1);
    feed->subscriber.pattern.len = pattern->len;
    feed->subscriber.scope = NGX_RIVET_PROCESS;
    feed->subscriber.event = ngx_http_rivet_feed_on_event;
    feed->subscriber.gap = ngx_http_rivet_feed_on_gap;
    feed->subscriber.data = feed;

    ngx_queue_init(&feed->readers);
    ngx_queue_insert_tail(&ngx_http_rivet_feeds, &feed->queue);
    ngx_rivet_bus_subscribe(bus, &feed->subscriber);

    if (!tick->timer_set) {
        ngx_rivet_timer_init(tick, ngx_http_rivet_feeds_on_tick, &none,
                             ngx_cycle->log);

        ngx_add_timer(tick, NGX_HTTP_RIVET_FEED_TICK);
    }

    return feed;
}


ngx_int_t
ngx_http_rivet_feed_join(ngx_http_rivet_reader_t *reader, ngx_rivet_bus_t *bus,
                         ngx_http_rivet_feed_conf_t *conf,
                         const ngx_str_t            *pattern)
{
    ngx_http_rivet_feed_t *feed = ngx_http_rivet_feed_find(conf, pattern);

    if (feed == NULL) {
        feed = ngx_http_rivet_feed_create(bus, conf, pattern);
    }

    if (feed == NULL) {
        return NGX_ERROR;
    }

    reader->feed = feed;
    reader->offset = feed->end;

    ngx_queue_insert_tail(&feed->readers, &reader->queue);

    return NGX_OK;
}


void
ngx_http_rivet_feed_leave(ngx_http_rivet_reader_t *reader)
{
    ngx_http_rivet_feed_t *feed = reader->feed;

    if (feed == NULL) {
        return;
    }

    reader->feed = NULL;
    ngx_queue_remove(&reader->queue);

    if (!ngx_queue_empty(&feed->readers)) {
        return;
    }

    ngx_rivet_bus_unsubscribe(feed->bus, &feed->subscriber);
    ngx_queue_remove(&feed->queue);

    if (feed->announce.posted) {
        ngx_delete_posted_event(&feed->announce);
    }

    ngx_free(feed->memory);
    ngx_free(feed);
}


ngx_flag_t
ngx_http_rivet_feed_is_lost(ngx_http_rivet_reader_t *reader)
{
    return reader->offset < reader->feed->start;
}


void
ngx_http_rivet_feed_read(ngx_http_rivet_reader_t *reader, ngx_buf_t *b)
{
    ngx_http_rivet_feed_t *feed = reader->feed;
    size_t                 len =
        ngx_min(feed->end - reader->offset, (size_t) (b->end - b->last));

    if (len) {
        b->last = ngx_cpymem(b->last,
                             feed->memory + (reader->offset - feed->base), len);
        reader->offset += len;
    }
}
