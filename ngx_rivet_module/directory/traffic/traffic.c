#include "directory/traffic/traffic.h"
#include "core/timer.h"


#define NGX_RIVET_TRAFFIC_TICK 100

/* Failures that a process reports at once, between two ticks. */
#define NGX_RIVET_TRAFFIC_URGENT 16

/* Seconds for which a pool is unused, before another may have its place. */
#define NGX_RIVET_POOL_IDLE 3600


/*
 * Each process adds its open sockets anew in every second, and readers get the
 * sum of the second before. So those of a killed process do not stay.
 */
typedef struct {
    ngx_rivet_counts_t counts;
    struct {
        ngx_msec_t second;
        ngx_uint_t open;
    } sockets[2];
} ngx_rivet_sums_t;

/* Apart from the sums, as placement goes through all of these. */
typedef struct {
    ngx_rivet_worker_ref_t ref;
    ngx_rivet_health_t     health;
} ngx_rivet_verdict_t;

typedef struct {
    ngx_rivet_name_t name;
    time_t           used;
    ngx_rivet_sums_t sums;
} ngx_rivet_pool_traffic_t;

/* Nothing in it needs repair if a process dies with the lock. */
typedef struct {
    ngx_rivet_lock_t           lock;
    ngx_rivet_traffic_totals_t totals;
    ngx_rivet_pool_traffic_t   pools[NGX_RIVET_POOLS];
    ngx_rivet_verdict_t        verdicts[NGX_RIVET_WORKERS_MAX];
    ngx_rivet_sums_t           workers[NGX_RIVET_WORKERS_MAX];
} ngx_rivet_traffic_zone_t;


static struct {
    ngx_rivet_traffic_totals_t totals;
    ngx_rivet_traffic_zone_t  *sh;
    ngx_rivet_tally_t         *listed;
    ngx_uint_t                 urgent;
    ngx_event_t                tick;
} ngx_rivet_traffic;


#define ngx_rivet_traffic_unlock(sh) ngx_rivet_unlock(&(sh)->lock)
#define ngx_rivet_traffic_second()   (ngx_current_msec / 1000)


static ngx_rivet_traffic_zone_t *
ngx_rivet_traffic_lock(void)
{
    (void) ngx_rivet_lock(&ngx_rivet_traffic.sh->lock);

    return ngx_rivet_traffic.sh;
}


/* With the lock. Places are taken in order, and never become empty again. */

static ngx_uint_t
ngx_rivet_traffic_find_pool(ngx_rivet_traffic_zone_t *sh,
                            ngx_rivet_name_t         *name)
{
    ngx_str_t  text = ngx_rivet_name_text(name);
    ngx_uint_t i, oldest = 0;

    for (i = 0; i < NGX_RIVET_POOLS - 1; i++) {
        if (ngx_rivet_name_is(&sh->pools[i].name, &text)) {
            sh->pools[i].used = ngx_time();
            return i;
        }

        if (sh->pools[i].used < sh->pools[oldest].used) {
            oldest = i;
        }
    }

    if (ngx_time() - sh->pools[oldest].used > NGX_RIVET_POOL_IDLE) {
        sh->pools[oldest] =
            (ngx_rivet_pool_traffic_t){ .name = *name, .used = ngx_time() };
        return oldest;
    }

    /* no pool can have this name */
    ngx_rivet_name_set(&sh->pools[i].name, &ngx_rivet_text_of("(other)"));

    return i;
}


static void
ngx_rivet_sums_add(ngx_rivet_sums_t *sums, ngx_rivet_tally_t *tally)
{
    ngx_msec_t second = ngx_rivet_traffic_second();

    sums->counts.requests += tally->counts.requests;
    sums->counts.errors += tally->counts.errors;
    ngx_rivet_histogram_add(&sums->counts.latency, &tally->counts.latency);

    if (sums->sockets[second % 2].second != second) {
        sums->sockets[second % 2].second = second;
        sums->sockets[second % 2].open = 0;
    }

    if (tally->second != second) {
        sums->sockets[second % 2].open += tally->sockets;
    }
}


static void
ngx_rivet_sums_read(ngx_rivet_sums_t *sums, ngx_rivet_traffic_t *traffic)
{
    ngx_msec_t second = ngx_rivet_traffic_second() - 1;

    *traffic = (ngx_rivet_traffic_t){ .counts = sums->counts };

    if (sums->sockets[second % 2].second == second) {
        traffic->sockets = sums->sockets[second % 2].open;
    }
}


static void
ngx_rivet_tally_log(ngx_rivet_tally_t *tally, ngx_rivet_health_e state)
{
    ngx_str_t  id = ngx_rivet_name_text(&tally->info->id);
    ngx_uint_t level =
        state == NGX_RIVET_HEALTHY ? NGX_LOG_NOTICE : NGX_LOG_WARN;

    ngx_log_error(level, ngx_cycle->log, 0, "worker \"%V\" is %s%s", &id,
                  ngx_rivet_healths[state],
                  state == NGX_RIVET_HEALTHY ? " again"
                                             : ", new actors will avoid it");
}


static void
ngx_rivet_tally_report(ngx_rivet_tally_t *tally)
{
    ngx_uint_t                pool, i = ngx_rivet_worker_index(tally->ref);
    ngx_rivet_health_e        was = NGX_RIVET_HEALTHY, is = was;
    ngx_rivet_traffic_zone_t *sh = ngx_rivet_traffic_lock();
    ngx_rivet_verdict_t      *verdict = &sh->verdicts[i];

    /* the place is for the later of two workers; references wrap */

    if (verdict->ref == 0 || (int32_t) (tally->ref - verdict->ref) > 0) {
        *verdict = (ngx_rivet_verdict_t){ .ref = tally->ref };
        ngx_memzero(&sh->workers[i], sizeof(ngx_rivet_sums_t));
    }

    if (verdict->ref == tally->ref) {
        ngx_rivet_sums_add(&sh->workers[i], tally);

        was = verdict->health.state;
        ngx_rivet_health_update(&verdict->health, &tally->outcomes,
                                ngx_current_msec);
        is = verdict->health.state;
    }

    pool = ngx_rivet_traffic_find_pool(sh, &tally->info->pool);
    ngx_rivet_sums_add(&sh->pools[pool].sums, tally);

    ngx_rivet_traffic_unlock(sh);

    ngx_memzero(&tally->counts, sizeof(ngx_rivet_counts_t));
    ngx_memzero(&tally->outcomes, sizeof(ngx_rivet_outcomes_t));

    if (tally->sockets) {
        tally->second = ngx_rivet_traffic_second();
    }

    if (is != was) {
        ngx_rivet_tally_log(tally, is);
    }
}


void
ngx_rivet_traffic_report(void)
{
    ngx_uint_t                  i;
    ngx_rivet_tally_t          *tally, **link = &ngx_rivet_traffic.listed;
    ngx_rivet_traffic_zone_t   *sh;
    ngx_rivet_traffic_totals_t *own = &ngx_rivet_traffic.totals;

    while ((tally = *link)) {
        if (tally->counts.requests
            || tally->second != ngx_rivet_traffic_second()) {
            ngx_rivet_tally_report(tally);
        }

        if (tally->sockets) {
            link = &tally->next;

        } else {
            tally->listed = 0;
            *link = tally->next;
        }
    }

    sh = ngx_rivet_traffic_lock();

    ngx_rivet_histogram_add(&sh->totals.lookups, &own->lookups);

    for (i = 0; i < NGX_RIVET_CAUSES; i++) {
        sh->totals.unavailable[i] += own->unavailable[i];
    }

    ngx_rivet_traffic_unlock(sh);

    ngx_memzero(own, sizeof(ngx_rivet_traffic_totals_t));
}


static void
ngx_rivet_traffic_tick(ngx_event_t *ev)
{
    ngx_add_timer(ev, NGX_RIVET_TRAFFIC_TICK);

    ngx_rivet_traffic.urgent = 0;
    ngx_rivet_traffic_report();
}


static ngx_int_t
ngx_rivet_traffic_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_rivet_traffic_zone_t *sh = zone->block;

    return ngx_rivet_lock_init(&sh->lock, log);
}


ngx_int_t
ngx_rivet_traffic_create(ngx_conf_t *cf, ngx_rivet_zone_t *zone,
                         ngx_rivet_store_t *store, size_t size)
{
    ngx_str_t name = ngx_rivet_text_format(cf->pool, "traffic_%uz", size);

    zone->size = sizeof(ngx_rivet_traffic_zone_t);
    zone->init = ngx_rivet_traffic_init_zone;

    return name.data ? ngx_rivet_zone_add(cf, zone, (char *) name.data,
                                          ngx_rivet_store_identity(store))
                     : NGX_ERROR;
}


void
ngx_rivet_traffic_start(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_rivet_traffic.sh = zone->block;

    ngx_rivet_timer_init(&ngx_rivet_traffic.tick, ngx_rivet_traffic_tick, zone,
                         log);
    ngx_add_timer(&ngx_rivet_traffic.tick, NGX_RIVET_TRAFFIC_TICK);
}


static ngx_inline void
ngx_rivet_tally_list(ngx_rivet_tally_t *tally)
{
    if (!tally->listed) {
        tally->listed = 1;
        tally->next = ngx_rivet_traffic.listed;
        ngx_rivet_traffic.listed = tally;
    }
}


/* Each actor that is placed before a verdict is one more on a bad worker. */

static void
ngx_rivet_tally_count(ngx_rivet_tally_t *tally, ngx_flag_t good)
{
    ngx_rivet_tally_list(tally);

    tally->counts.requests++;

    if (good) {
        return;
    }

    tally->counts.errors++;

    if (ngx_rivet_traffic.urgent++ < NGX_RIVET_TRAFFIC_URGENT) {
        ngx_rivet_tally_report(tally);
    }
}


void
ngx_rivet_tally_assign(ngx_rivet_tally_t *tally, ngx_rivet_worker_ref_t ref,
                       ngx_rivet_worker_info_t *info)
{
    if (tally->listed) {
        ngx_rivet_tally_report(tally);
    }

    tally->ref = ref;
    tally->info = info;
}


void
ngx_rivet_tally_answer(ngx_rivet_tally_t *tally, ngx_rivet_fingerprint_t *actor,
                       ngx_flag_t good, ngx_msec_t latency)
{
    ngx_rivet_outcomes_vote(&tally->outcomes, actor->word[0], good);
    ngx_rivet_histogram_count(&tally->counts.latency, latency);
    ngx_rivet_tally_count(tally, good);
}


void
ngx_rivet_tally_no_answer(ngx_rivet_tally_t       *tally,
                          ngx_rivet_fingerprint_t *actor)
{
    ngx_rivet_outcomes_vote(&tally->outcomes, actor->word[0], 0);
    ngx_rivet_tally_count(tally, 0);
}


void
ngx_rivet_tally_no_connection(ngx_rivet_tally_t *tally)
{
    tally->outcomes.failed_connects++;
    ngx_rivet_tally_count(tally, 0);
}


void
ngx_rivet_tally_sockets(ngx_rivet_tally_t *tally, ngx_int_t change)
{
    tally->sockets += change;
    ngx_rivet_tally_list(tally);
}


void
ngx_rivet_traffic_count_lookup(ngx_msec_t waited)
{
    ngx_rivet_histogram_count(&ngx_rivet_traffic.totals.lookups, waited);
}


void
ngx_rivet_traffic_count_unavailable(ngx_rivet_cause_e cause)
{
    ngx_rivet_traffic.totals.unavailable[cause]++;
}


/* NULL if the worker has had no traffic, or nothing is being counted. */

static ngx_rivet_health_t *
ngx_rivet_traffic_health(ngx_rivet_worker_ref_t ref)
{
    ngx_uint_t                i = ngx_rivet_worker_index(ref);
    ngx_rivet_traffic_zone_t *sh = ngx_rivet_traffic.sh;

    return sh && sh->verdicts[i].ref == ref ? &sh->verdicts[i].health : NULL;
}


ngx_flag_t
ngx_rivet_traffic_avoids(ngx_rivet_worker_ref_t ref)
{
    ngx_rivet_health_t *health = ngx_rivet_traffic_health(ref);

    return health && ngx_rivet_health_avoids(health, ngx_current_msec);
}


void
ngx_rivet_traffic_placed(ngx_rivet_worker_ref_t ref)
{
    ngx_rivet_health_t       *health = ngx_rivet_traffic_health(ref);
    ngx_rivet_traffic_zone_t *sh;

    if (health && health->state != NGX_RIVET_HEALTHY) {
        sh = ngx_rivet_traffic_lock();
        ngx_rivet_health_placed(health, ngx_current_msec);
        ngx_rivet_traffic_unlock(sh);
    }
}


void
ngx_rivet_traffic_of_worker(ngx_rivet_worker_ref_t ref,
                            ngx_rivet_traffic_t   *traffic)
{
    ngx_rivet_traffic_zone_t *sh = ngx_rivet_traffic_lock();
    ngx_rivet_health_t       *health = ngx_rivet_traffic_health(ref);

    if (health) {
        ngx_rivet_sums_read(&sh->workers[ngx_rivet_worker_index(ref)], traffic);
        traffic->health = health->state;

    } else {
        ngx_memzero(traffic, sizeof(ngx_rivet_traffic_t));
    }

    ngx_rivet_traffic_unlock(sh);
}


void
ngx_rivet_traffic_totals(ngx_rivet_traffic_totals_t *totals)
{
    ngx_rivet_traffic_zone_t *sh = ngx_rivet_traffic_lock();

    *totals = sh->totals;

    ngx_rivet_traffic_unlock(sh);
}


ngx_uint_t
ngx_rivet_traffic_pool(ngx_rivet_name_t *name)
{
    ngx_rivet_traffic_zone_t *sh = ngx_rivet_traffic_lock();
    ngx_uint_t                place = ngx_rivet_traffic_find_pool(sh, name);

    ngx_rivet_traffic_unlock(sh);

    return place;
}


void
ngx_rivet_traffic_of_pool(ngx_uint_t place, ngx_rivet_name_t *name,
                          ngx_rivet_traffic_t *traffic)
{
    ngx_rivet_traffic_zone_t *sh = ngx_rivet_traffic_lock();

    *name = sh->pools[place].name;
    ngx_rivet_sums_read(&sh->pools[place].sums, traffic);

    ngx_rivet_traffic_unlock(sh);
}
