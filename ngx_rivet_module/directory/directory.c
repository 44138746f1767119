/* Setting the directory up, and obeying broadcasts. */

#include "broadcast/purge_event.h"
#include "core/digest.h"
#include "directory/internal.h"


#define NGX_RIVET_TICK 100

#define NGX_RIVET_SHARED_SIZE                                                  \
    ngx_align(sizeof(ngx_rivet_shared_t), NGX_CPU_CACHE_LINE)


static ngx_int_t
ngx_rivet_directory_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_rivet_shared_t *sh = zone->block;

    ngx_rivet_routes_init(&sh->routes, (u_char *) sh + NGX_RIVET_SHARED_SIZE,
                          zone->size - NGX_RIVET_SHARED_SIZE, &sh->stats);

    sh->reloaded = !ngx_is_init_cycle(ngx_cycle);
    sh->second = ngx_current_msec;
    sh->roster.due = ngx_current_msec;
    sh->roster.answered = ngx_current_msec;
    sh->roster.evidence.steady = ngx_current_msec;
    sh->roster.evidence.proof_sent = ngx_current_msec - 1;

    if (ngx_rivet_random_hex(sh->salt, sizeof(sh->salt)) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_rivet_lock_init(&sh->lock, log);
}


ngx_rivet_directory_t *
ngx_rivet_directory_create(ngx_conf_t *cf, ngx_rivet_directory_conf_t *conf,
                           ngx_rivet_store_t *store, ngx_rivet_bus_t *bus)
{
    ngx_rivet_directory_t *dir;

    dir = ngx_pcalloc(cf->pool, sizeof(ngx_rivet_directory_t));
    if (dir == NULL) {
        return NULL;
    }

    dir->conf = *conf;
    dir->store = store;
    dir->bus = bus;
    dir->zone.size = NGX_RIVET_SHARED_SIZE + conf->size;
    dir->zone.init = ngx_rivet_directory_init_zone;

    if (ngx_rivet_zone_add(cf, &dir->zone, "directory",
                           ngx_rivet_store_identity(store))
        != NGX_OK)
    {
        return NULL;
    }

    return dir;
}


/* With the lock. */

static void
ngx_rivet_directory_doubt_workers(ngx_rivet_directory_t *dir)
{
    ngx_rivet_slot_t    *slot;
    ngx_rivet_workers_t *workers = &dir->sh->workers;

    for (slot = workers->slots; slot < workers->slots + workers->top; slot++) {
        if (slot->taken) {
            ngx_rivet_roster_doubt(dir, slot);
        }
    }

    ngx_rivet_roster_hasten(dir, 0);
}


void
ngx_rivet_directory_lock(ngx_rivet_directory_t *dir)
{
    ngx_rivet_shared_t *sh = dir->sh;

    if (ngx_rivet_lock(&sh->lock) == NGX_OK) {
        return;
    }

    ngx_rivet_routes_clear(&sh->routes);
    ngx_memzero(sh->flights.places, sizeof(sh->flights.places));

    ngx_rivet_workers_repair(&sh->workers);
    ngx_rivet_directory_doubt_workers(dir);

    (void) ngx_atomic_fetch_add(&ngx_rivet_bus_stats(dir->bus)->gaps, 1);

    ngx_rivet_directory_changed(dir);
}


void
ngx_rivet_directory_changed(ngx_rivet_directory_t *dir)
{
    (void) ngx_atomic_fetch_add(&dir->sh->changes, 1);

    ngx_rivet_wakeup_all();
}


ngx_int_t
ngx_rivet_directory_fingerprint(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                                ngx_rivet_fingerprint_t *fingerprint)
{
    u_char    digest[NGX_RIVET_DIGEST_LEN];
    ngx_str_t parts[] = { { sizeof(dir->sh->salt), dir->sh->salt }, *id };

    if (ngx_rivet_digest(digest, parts, 2) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_memcpy(fingerprint, digest, sizeof(ngx_rivet_fingerprint_t));

    return NGX_OK;
}


/* Without an ID, every route. */

static void
ngx_rivet_directory_drop(ngx_rivet_directory_t *dir, const ngx_str_t *id)
{
    ngx_rivet_fingerprint_t fingerprint;

    ngx_rivet_directory_lock(dir);

    if (id && ngx_rivet_directory_fingerprint(dir, id, &fingerprint) == NGX_OK)
    {
        ngx_rivet_routes_drop(&dir->sh->routes, &fingerprint);
        ngx_rivet_flights_overtake(&dir->sh->flights, &fingerprint);

    } else {
        ngx_rivet_routes_clear(&dir->sh->routes);
    }

    ngx_rivet_directory_unlock(dir);
}


void
ngx_rivet_directory_forget(ngx_rivet_directory_t *dir, const ngx_str_t *id)
{
    ngx_rivet_directory_drop(dir, id);
    ngx_rivet_directory_changed(dir);
}


static void
ngx_rivet_directory_on_purge_gap(ngx_rivet_subscriber_t *s)
{
    ngx_rivet_directory_forget(s->data, NULL);
}


static void
ngx_rivet_directory_on_purge(ngx_rivet_subscriber_t *s,
                             ngx_rivet_event_t      *event)
{
    ngx_rivet_json_t       *id;
    ngx_rivet_purge_event_t purge;

    ngx_rivet_purge_event_read(event->data, &purge);

    if (purge.all) {
        ngx_rivet_directory_on_purge_gap(s);
        return;
    }

    for (id = purge.actors; id; id = id->next) {
        ngx_rivet_directory_drop(s->data, &id->text);
    }

    if (purge.actors) {
        ngx_rivet_directory_changed(s->data);
    }
}


static void
ngx_rivet_directory_on_pool_gap(ngx_rivet_subscriber_t *s)
{
    ngx_rivet_directory_t *dir = s->data;

    ngx_rivet_directory_lock(dir);
    ngx_rivet_directory_doubt_workers(dir);
    ngx_rivet_directory_unlock(dir);

    ngx_rivet_chores_run(dir);
}


static void
ngx_rivet_directory_on_pool(ngx_rivet_subscriber_t *s, ngx_rivet_event_t *event)
{
    ngx_rivet_json_t      *ids, *id;
    ngx_rivet_slot_t      *slot;
    ngx_rivet_directory_t *dir = s->data;

    ids = ngx_rivet_json_get(event->data, "workers");

    if (!ngx_rivet_json_is(ids, ARRAY)) {
        ngx_rivet_directory_on_pool_gap(s);
        return;
    }

    ngx_rivet_directory_lock(dir);

    for (id = ids->first; id; id = id->next) {
        if (id->type != NGX_RIVET_JSON_STRING
            || !ngx_rivet_name_is_valid(&id->text)) {
            ngx_rivet_directory_doubt_workers(dir);
            break;
        }

        slot = ngx_rivet_workers_add(&dir->sh->workers, &id->text);

        if (slot) {
            ngx_rivet_roster_doubt(dir, slot);
        }
    }

    ngx_rivet_roster_hasten(dir, 0);
    ngx_rivet_directory_unlock(dir);

    ngx_rivet_chores_run(dir);
}


static void
ngx_rivet_directory_tick(ngx_event_t *ev)
{
    ngx_rivet_directory_t *dir = ev->data;

    ngx_add_timer(ev, NGX_RIVET_TICK);

    if (dir->hits) {
        (void) ngx_atomic_fetch_add(&dir->sh->stats.hits, dir->hits);
        dir->hits = 0;
    }

    if (dir->sh->reloaded && ngx_rivet_bus_is_leader(dir->bus)) {
        ngx_rivet_directory_on_purge_gap(&dir->purges);
        ngx_rivet_directory_on_pool_gap(&dir->pools);
        dir->sh->reloaded = 0;
    }

    ngx_rivet_lookup_tick(dir);
    ngx_rivet_roster_tick(dir);
}


ngx_int_t
ngx_rivet_directory_start(ngx_rivet_directory_t *dir, ngx_cycle_t *cycle)
{
    dir->sh = dir->zone.block;

    ngx_queue_init(&dir->searches);
    ngx_queue_init(&dir->watchers);

    dir->listener.handler = ngx_rivet_lookup_wake;
    dir->listener.data = dir;

    ngx_rivet_wakeup_listen(&dir->listener);

    dir->purges = (ngx_rivet_subscriber_t){
        .pattern = ngx_string(NGX_RIVET_PURGE_SUBJECT),
        .event = ngx_rivet_directory_on_purge,
        .gap = ngx_rivet_directory_on_purge_gap,
        .data = dir,
    };

    dir->pools = (ngx_rivet_subscriber_t){
        .pattern = ngx_string(NGX_RIVET_POOL_SUBJECT),
        .event = ngx_rivet_directory_on_pool,
        .gap = ngx_rivet_directory_on_pool_gap,
        .data = dir,
    };

    ngx_rivet_bus_subscribe(dir->bus, &dir->purges);
    ngx_rivet_bus_subscribe(dir->bus, &dir->pools);

    dir->tick.handler = ngx_rivet_directory_tick;
    dir->tick.data = dir;
    dir->tick.log = cycle->log;
    dir->tick.cancelable = 1;

    ngx_add_timer(&dir->tick, 1);

    return NGX_OK;
}


ngx_rivet_directory_stats_t *
ngx_rivet_directory_stats(ngx_rivet_directory_t *dir)
{
    return &dir->sh->stats;
}


ngx_atomic_uint_t
ngx_rivet_directory_changes(ngx_rivet_directory_t *dir)
{
    return dir->sh->changes;
}


ngx_flag_t
ngx_rivet_worker_is_alive(ngx_rivet_directory_t *dir,
                          ngx_rivet_worker_ref_t ref)
{
    ngx_rivet_slot_t *slot = ngx_rivet_workers_at(&dir->sh->workers, ref);

    return slot && slot->alive;
}


ngx_uint_t
ngx_rivet_worker_version(ngx_rivet_directory_t *dir, ngx_rivet_worker_ref_t ref)
{
    ngx_rivet_slot_t *slot = ngx_rivet_workers_at(&dir->sh->workers, ref);

    return slot ? slot->version : 0;
}


ngx_uint_t
ngx_rivet_worker_copy(ngx_rivet_directory_t *dir, ngx_rivet_worker_ref_t ref,
                      ngx_rivet_worker_info_t *info)
{
    ngx_uint_t version;

    ngx_rivet_directory_lock(dir);

    version = ngx_rivet_worker_version(dir, ref);

    if (version) {
        *info = dir->sh->workers.slots[ngx_rivet_worker_index(ref)].info;
    }

    ngx_rivet_directory_unlock(dir);

    return version;
}


ngx_flag_t
ngx_rivet_workers_are_full(ngx_rivet_directory_t *dir)
{
    return dir->sh->workers.top == NGX_RIVET_WORKERS_MAX
           && dir->sh->workers.vacant == 0;
}


ngx_array_t *
ngx_rivet_workers_list(ngx_rivet_directory_t *dir, ngx_pool_t *pool)
{
    ngx_uint_t               i, top = dir->sh->workers.top;
    ngx_array_t             *list;
    ngx_rivet_worker_info_t *infos;

    list = ngx_array_create(pool, top + 1, sizeof(ngx_rivet_worker_info_t));
    if (list == NULL) {
        return NULL;
    }

    infos = list->elts;

    for (i = 0; i < top; i++) {
        if (ngx_rivet_worker_copy(dir, dir->sh->workers.slots[i].ref,
                                  &infos[list->nelts]))
        {
            list->nelts++;
        }
    }

    return list;
}
