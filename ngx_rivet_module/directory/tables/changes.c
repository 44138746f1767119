#include "directory/tables/changes.h"


#define NGX_RIVET_WATCHER_BUCKETS 4096

#define ngx_rivet_watchers_of(topic)                                           \
    (&ngx_rivet_watchers[(topic) % NGX_RIVET_WATCHER_BUCKETS])

#define ngx_rivet_watcher_at(q) ngx_queue_data(q, ngx_rivet_watcher_t, queue)


static ngx_queue_t       ngx_rivet_watchers[NGX_RIVET_WATCHER_BUCKETS];
static ngx_atomic_uint_t ngx_rivet_changes_seen;


void
ngx_rivet_changes_add(ngx_rivet_changes_t *changes, ngx_rivet_topic_t topic)
{
    uint64_t n = ngx_atomic_fetch_add(&changes->count, 1);

    __atomic_store_n(&changes->ring[n % NGX_RIVET_CHANGES], n << 32 | topic,
                     __ATOMIC_RELEASE);
}


void
ngx_rivet_changes_start(ngx_rivet_changes_t *changes)
{
    ngx_uint_t i;

    for (i = 0; i < NGX_RIVET_WATCHER_BUCKETS; i++) {
        ngx_queue_init(&ngx_rivet_watchers[i]);
    }

    ngx_rivet_changes_seen = changes->count;
}


static void
ngx_rivet_watchers_tell(ngx_queue_t *bucket, ngx_rivet_topic_t topic)
{
    ngx_queue_t         *q;
    ngx_rivet_watcher_t *watcher;

    for (q = ngx_queue_head(bucket); q != bucket; q = ngx_queue_next(q)) {
        watcher = ngx_rivet_watcher_at(q);

        if (topic == NGX_RIVET_TOPIC_ALL || topic == watcher->topic) {
            watcher->handler(watcher);
        }
    }
}


void
ngx_rivet_topic_tell(ngx_rivet_topic_t topic)
{
    ngx_rivet_watchers_tell(ngx_rivet_watchers_of(topic), topic);
}


void
ngx_rivet_changes_read(ngx_rivet_changes_t *changes)
{
    uint64_t          change;
    ngx_uint_t        i;
    ngx_atomic_uint_t n = ngx_rivet_changes_seen;

    for (ngx_rivet_changes_seen = changes->count; n != ngx_rivet_changes_seen;
         n++) {
        change = __atomic_load_n(&changes->ring[n % NGX_RIVET_CHANGES],
                                 __ATOMIC_ACQUIRE);

        /* one that is overwritten, or not written yet, may be of anything */

        if (change >> 32 != (uint32_t) n
            || (ngx_rivet_topic_t) change == NGX_RIVET_TOPIC_ALL)
        {
            for (i = 0; i < NGX_RIVET_WATCHER_BUCKETS; i++) {
                ngx_rivet_watchers_tell(&ngx_rivet_watchers[i],
                                        NGX_RIVET_TOPIC_ALL);
            }

            return;
        }

        ngx_rivet_topic_tell((ngx_rivet_topic_t) change);
    }
}


ngx_flag_t
ngx_rivet_topic_is_watched(ngx_rivet_topic_t topic)
{
    ngx_queue_t *q, *bucket = ngx_rivet_watchers_of(topic);

    for (q = ngx_queue_head(bucket); q != bucket; q = ngx_queue_next(q)) {
        if ((ngx_rivet_watcher_at(q))->topic == topic) {
            return 1;
        }
    }

    return 0;
}


void
ngx_rivet_watch(ngx_rivet_watcher_t *watcher, ngx_rivet_topic_t topic)
{
    ngx_queue_t *bucket = ngx_rivet_watchers_of(topic);

    ngx_rivet_unwatch(watcher);

    watcher->topic = topic;
    ngx_queue_insert_tail(bucket, &watcher->queue);
}
