/* Counts of durations. Whoever writes one keeps other writers out. */

#ifndef NGX_RIVET_HISTOGRAM_H
#define NGX_RIVET_HISTOGRAM_H

#include <ngx_config.h>
#include <ngx_core.h>


#define NGX_RIVET_BUCKETS 12

typedef struct {
    uint64_t sum;                        /* in milliseconds */
    uint64_t buckets[NGX_RIVET_BUCKETS]; /* each duration is in only one */
} ngx_rivet_histogram_t;


/* The longest duration in a bucket. The last bucket has no such limit. */

static ngx_inline ngx_msec_t
ngx_rivet_histogram_bound(ngx_uint_t bucket)
{
    static const uint16_t bounds[NGX_RIVET_BUCKETS - 1] = {
        1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10000
    };

    return bounds[bucket];
}


static ngx_inline void
ngx_rivet_histogram_count(ngx_rivet_histogram_t *h, ngx_msec_t duration)
{
    ngx_uint_t i = 0;

    while (i < NGX_RIVET_BUCKETS - 1 && duration > ngx_rivet_histogram_bound(i))
    {
        i++;
    }

    h->buckets[i]++;
    h->sum += duration;
}


static ngx_inline void
ngx_rivet_histogram_add(ngx_rivet_histogram_t       *h,
                        const ngx_rivet_histogram_t *more)
{
    ngx_uint_t i;

    for (i = 0; i < NGX_RIVET_BUCKETS; i++) {
        h->buckets[i] += more->buckets[i];
    }

    h->sum += more->sum;
}

#endif
