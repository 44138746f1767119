#include "directory/tables/routes.h"
#include "core/zone.h"


void
ngx_rivet_routes_init(ngx_rivet_routes_t *routes, void *memory, size_t size,
                      ngx_rivet_directory_stats_t *stats)
{
    routes->sets = memory;
    routes->nsets = size / sizeof(ngx_rivet_route_set_t);
    routes->epoch = 1;
    routes->cleared = 1;
    routes->stats = stats;

    stats->capacity = routes->nsets * NGX_RIVET_ROUTE_WAYS;
}


static ngx_rivet_route_set_t *
ngx_rivet_routes_set(ngx_rivet_routes_t      *routes,
                     ngx_rivet_fingerprint_t *fingerprint)
{
    return &routes->sets[((fingerprint->word[0] >> 32) * routes->nsets) >> 32];
}


static u_char
ngx_rivet_routes_tag(ngx_rivet_fingerprint_t *fingerprint)
{
    return (u_char) (1 + fingerprint->word[1] % 255);
}


/* Where in its set an entry goes, if that place is free. */

static ngx_uint_t
ngx_rivet_routes_home(ngx_rivet_fingerprint_t *fingerprint)
{
    return ((fingerprint->word[1] >> 32) * NGX_RIVET_ROUTE_WAYS) >> 32;
}


static ngx_int_t
ngx_rivet_routes_find(ngx_rivet_routes_t *routes, ngx_rivet_route_set_t *set,
                      ngx_rivet_fingerprint_t *fingerprint)
{
    u_char  tag = ngx_rivet_routes_tag(fingerprint);
    u_char *p, *last = set->tags + NGX_RIVET_ROUTE_WAYS;

    if (set->epoch < routes->cleared) {
        return NGX_DECLINED;
    }

    for (p = set->tags; (p = memchr(p, tag, last - p)) != NULL; p++) {
        if (ngx_rivet_fingerprint_equal(
                &set->entries[p - set->tags].fingerprint, fingerprint))
        {
            return p - set->tags;
        }
    }

    return NGX_DECLINED;
}


static void
ngx_rivet_routes_mark(ngx_rivet_route_entry_t *entry)
{
    entry->doubtful = 1;
    entry->due = (uint32_t) ngx_current_msec;
}


void
ngx_rivet_routes_prefetch(ngx_rivet_routes_t      *routes,
                          ngx_rivet_fingerprint_t *fingerprint)
{
    ngx_rivet_route_set_t *set = ngx_rivet_routes_set(routes, fingerprint);

    __builtin_prefetch(set);
    __builtin_prefetch(&set->entries[ngx_rivet_routes_home(fingerprint)]);
}


ngx_int_t
ngx_rivet_routes_get(ngx_rivet_routes_t      *routes,
                     ngx_rivet_fingerprint_t *fingerprint,
                     ngx_rivet_route_entry_t *entry)
{
    uint32_t               sequence;
    uint64_t               bit;
    ngx_int_t              way;
    ngx_rivet_route_set_t *set = ngx_rivet_routes_set(routes, fingerprint);

    sequence = __atomic_load_n(&set->sequence, __ATOMIC_ACQUIRE);

    way = ngx_rivet_routes_find(routes, set, fingerprint);
    if (way == NGX_DECLINED) {
        return NGX_DECLINED;
    }

    *entry = set->entries[way];

    if (set->epoch != routes->epoch) {
        ngx_rivet_routes_mark(entry);
    }

    __atomic_thread_fence(__ATOMIC_ACQUIRE);

    if ((sequence & 1)
        || sequence != __atomic_load_n(&set->sequence, __ATOMIC_RELAXED))
    {
        return NGX_AGAIN;
    }

    bit = (uint64_t) 1 << way;

    if (!(set->used & bit)) {
        (void) __atomic_fetch_or(&set->used, bit, __ATOMIC_RELAXED);
    }

    return NGX_OK;
}


ngx_uint_t
ngx_rivet_routes_to(ngx_rivet_routes_t *routes, ngx_rivet_worker_ref_t worker)
{
    ngx_rivet_route_count_t *count =
        &routes->counts[ngx_rivet_worker_index(worker)];

    return count->worker == worker ? count->routes : 0;
}


static void
ngx_rivet_routes_count(ngx_rivet_routes_t    *routes,
                       ngx_rivet_worker_ref_t worker, ngx_int_t change)
{
    ngx_int_t n;

    if (routes->counts == NULL) {
        return;
    }

    n = (ngx_int_t) ngx_rivet_routes_to(routes, worker) + change;

    if (n >= 0) {
        routes->counts[ngx_rivet_worker_index(worker)] =
            (ngx_rivet_route_count_t){ worker, (uint32_t) n };
    }
}


/* A free place, or else one that was not read since the set last filled up. */

static ngx_uint_t
ngx_rivet_routes_make_room(ngx_rivet_routes_t    *routes,
                           ngx_rivet_route_set_t *set, ngx_uint_t start)
{
    ngx_uint_t i, way;

    for (i = 0; i < NGX_RIVET_ROUTE_WAYS; i++) {
        way = (start + i) % NGX_RIVET_ROUTE_WAYS;

        if (set->tags[way] == 0) {
            routes->stats->routes++;
            return way;
        }
    }

    routes->stats->evictions++;

    for (i = 0; i < NGX_RIVET_ROUTE_WAYS; i++) {
        way = (start + i) % NGX_RIVET_ROUTE_WAYS;

        if (!(set->used & ((uint64_t) 1 << way))) {
            return way;
        }
    }

    __atomic_store_n(&set->used, 0, __ATOMIC_RELAXED);

    return start;
}


void
ngx_rivet_routes_put(ngx_rivet_routes_t *routes, ngx_rivet_route_entry_t *entry)
{
    ngx_int_t              i, way;
    ngx_rivet_route_set_t *set =
        ngx_rivet_routes_set(routes, &entry->fingerprint);

    way = ngx_rivet_routes_find(routes, set, &entry->fingerprint);

    __atomic_store_n(&set->sequence, (set->sequence + 1) | 1, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_RELEASE);

    if (set->epoch < routes->cleared) {
        ngx_memzero(set->tags, NGX_RIVET_ROUTE_WAYS);
        set->used = 0;

    } else if (set->epoch != routes->epoch) {
        for (i = 0; i < NGX_RIVET_ROUTE_WAYS; i++) {
            ngx_rivet_routes_mark(&set->entries[i]);
        }
    }

    set->epoch = routes->epoch;

    if (way == NGX_DECLINED) {
        way = (ngx_int_t) ngx_rivet_routes_make_room(
            routes, set, ngx_rivet_routes_home(&entry->fingerprint));
    }

    if (set->tags[way]) {
        ngx_rivet_routes_count(routes, set->entries[way].worker, -1);
    }

    ngx_rivet_routes_count(routes, entry->worker, 1);

    set->entries[way] = *entry;
    ngx_rivet_crash_point();
    set->tags[way] = ngx_rivet_routes_tag(&entry->fingerprint);

    __atomic_store_n(&set->sequence, set->sequence + 1, __ATOMIC_RELEASE);
}


void
ngx_rivet_routes_drop(ngx_rivet_routes_t      *routes,
                      ngx_rivet_fingerprint_t *fingerprint)
{
    ngx_int_t              way;
    ngx_rivet_route_set_t *set = ngx_rivet_routes_set(routes, fingerprint);

    way = ngx_rivet_routes_find(routes, set, fingerprint);

    if (way != NGX_DECLINED) {
        set->tags[way] = 0;
        routes->stats->routes--;

        ngx_rivet_routes_count(routes, set->entries[way].worker, -1);

        (void) __atomic_fetch_and(&set->used, ~((uint64_t) 1 << way),
                                  __ATOMIC_RELAXED);
    }
}


void
ngx_rivet_routes_doubt(ngx_rivet_routes_t *routes)
{
    routes->epoch++;
}


void
ngx_rivet_routes_clear(ngx_rivet_routes_t *routes)
{
    routes->cleared = ++routes->epoch;
    routes->stats->routes = 0;

    if (routes->counts) {
        ngx_memzero(routes->counts,
                    NGX_RIVET_WORKERS_MAX * sizeof(ngx_rivet_route_count_t));
    }
}
