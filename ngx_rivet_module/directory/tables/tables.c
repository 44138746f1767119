#include "directory/tables/tables.h"
#include "core/digest.h"
#include "core/wakeup.h"


#define NGX_RIVET_TABLES_SIZE                                                  \
    ngx_align(sizeof(ngx_rivet_tables_t), NGX_CPU_CACHE_LINE)

/* The table of routes is this many times the size of the table of absences. */
#define NGX_RIVET_ROUTES_PER_ABSENCE 4


static ngx_int_t
ngx_rivet_directory_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    size_t              size = zone->size - NGX_RIVET_TABLES_SIZE, part;
    ngx_rivet_tables_t *sh = zone->block;
    u_char             *memory = (u_char *) sh + NGX_RIVET_TABLES_SIZE;

    part = size / (NGX_RIVET_ROUTES_PER_ABSENCE + 1)
           & ~((size_t) NGX_CPU_CACHE_LINE - 1);

    ngx_rivet_routes_init(&sh->absences, memory, part, &sh->absence_stats);
    ngx_rivet_routes_init(&sh->routes, memory + part, size - part, &sh->stats);

    sh->routes.counts = sh->counts;
    sh->reloaded = !ngx_is_init_cycle(ngx_cycle);
    sh->fetches.last_try = ngx_current_msec;
    sh->fetches.unknown.began = ngx_current_msec;
    sh->workers.due = ngx_current_msec;
    sh->workers.answered = ngx_current_msec;
    sh->workers.evidence.steady = ngx_current_msec;
    sh->workers.evidence.probe_sent = ngx_current_msec - 1;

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
    dir->zone.size = NGX_RIVET_TABLES_SIZE + conf->size
                     + conf->size / NGX_RIVET_ROUTES_PER_ABSENCE;
    dir->zone.init = ngx_rivet_directory_init_zone;

    if (ngx_rivet_zone_add(cf, &dir->zone, "directory",
                           ngx_rivet_store_identity(store))
        != NGX_OK)
    {
        return NULL;
    }

    return dir;
}


void
ngx_rivet_directory_lock(ngx_rivet_directory_t *dir)
{
    ngx_rivet_tables_t *sh = dir->sh;

    if (ngx_rivet_lock(&sh->lock) == NGX_OK) {
        return;
    }

    ngx_rivet_routes_clear(&sh->routes);
    ngx_rivet_routes_clear(&sh->absences);
    ngx_memzero(sh->fetches.slots, sizeof(sh->fetches.slots));
    ngx_rivet_workers_repair(&sh->workers);

    (void) ngx_atomic_fetch_add(&ngx_rivet_bus_stats(dir->bus)->gaps, 1);

    ngx_rivet_directory_changed(dir, NGX_RIVET_TOPIC_ALL);
}


void
ngx_rivet_directory_changed(ngx_rivet_directory_t *dir, ngx_rivet_topic_t topic)
{
    ngx_rivet_changes_add(&dir->sh->changes, topic);
    ngx_rivet_wakeup_all();
}


void
ngx_rivet_directory_readied(ngx_rivet_directory_t *dir)
{
    dir->sh->workers.readied++;

    ngx_rivet_directory_changed(dir, NGX_RIVET_TOPIC_READY);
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


void
ngx_rivet_directory_forget(ngx_rivet_directory_t *dir, const ngx_str_t *id)
{
    ngx_rivet_tables_t     *sh = dir->sh;
    ngx_rivet_fingerprint_t fingerprint;

    ngx_rivet_directory_lock(dir);

    if (id && ngx_rivet_directory_fingerprint(dir, id, &fingerprint) == NGX_OK)
    {
        ngx_rivet_routes_drop(&sh->routes, &fingerprint);
        ngx_rivet_routes_drop(&sh->absences, &fingerprint);
        ngx_rivet_fetches_invalidate(&sh->fetches, &fingerprint);
        ngx_rivet_changes_add(&sh->changes,
                              ngx_rivet_actor_topic(&fingerprint));

    } else {
        /* a fallback does not refuse what is not its own, as a worker does */

        ngx_rivet_routes_doubt(&sh->routes);
        ngx_rivet_routes_clear(&sh->absences);
        ngx_rivet_changes_add(&sh->changes, NGX_RIVET_TOPIC_ALL);
    }

    ngx_rivet_directory_unlock(dir);
}


void
ngx_rivet_directory_set_worker(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                               ngx_atomic_uint_t clock, ngx_str_t *replaced,
                               ngx_str_t *etag, size_t size,
                               ngx_rivet_worker_t *record)
{
    ngx_flag_t               recent, mended, warn = 0;
    ngx_rivet_worker_ref_t   changed = 0;
    ngx_rivet_worker_slot_t *slot;
    ngx_rivet_workers_t     *workers = &dir->sh->workers;

    ngx_rivet_directory_lock(dir);

    slot = etag->len ? ngx_rivet_workers_add(workers, id)
                     : ngx_rivet_workers_find(workers, id);

    /* however late a write is answered, it is newer than what it replaced */

    recent = slot
             && (ngx_rivet_workers_is_recent(slot, clock, etag)
                 || (replaced && ngx_rivet_workers_saw(slot, replaced)));

    if (recent && replaced) {
        slot->written = ngx_rivet_workers_clock(workers);
        slot->replaced = ngx_rivet_workers_hash(replaced);
    }

    if (recent && etag->len) {
        slot->read = ngx_max(slot->read, clock);
        slot->read_at = ngx_current_msec;
        slot->size = (off_t) size;
        mended = slot->broken && record;
        slot->broken = record == NULL;
        warn = record && record->ignored && !slot->warned;
        slot->warned = record && record->ignored;

        (void) ngx_rivet_workers_see(slot, etag);

        if (record && ngx_rivet_workers_update(workers, slot, record)) {
            changed = slot->ref;
        }

        if ((changed || mended) && record->state == NGX_RIVET_READY) {
            ngx_rivet_directory_readied(dir);
        }

        if ((changed || mended) && ngx_rivet_directory_watches(dir, slot)) {
            ngx_rivet_workers_list_in(workers, NGX_RIVET_SYNC_WATCH);
        }

    } else if (recent && clock > slot->must_reread) {
        changed = slot->ref;
        ngx_rivet_workers_remove(workers, slot);
    }

    ngx_rivet_directory_unlock(dir);

    if (warn) {
        ngx_log_error(NGX_LOG_WARN, ngx_cycle->log, 0,
                      "a member of \"workers/%V\" is ignored: %s", id,
                      record->ignored);
    }

    if (changed) {
        ngx_rivet_directory_changed(dir, ngx_rivet_worker_topic(changed));
    }
}


ngx_rivet_directory_stats_t *
ngx_rivet_directory_stats(ngx_rivet_directory_t *dir)
{
    return &dir->sh->stats;
}


/* With the lock. */

static ngx_rivet_worker_slot_t *
ngx_rivet_directory_known_worker(ngx_rivet_directory_t *dir,
                                 const ngx_str_t       *id)
{
    ngx_rivet_worker_slot_t *slot;

    slot = ngx_rivet_workers_find(&dir->sh->workers, id);

    return slot && slot->ref && !slot->broken && slot->read > slot->must_reread
                   && !ngx_rivet_bus_is_blind(dir->bus)
               ? slot
               : NULL;
}


ngx_flag_t
ngx_rivet_worker_is_known(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                          ngx_rivet_worker_info_t *info)
{
    ngx_rivet_worker_slot_t *slot;

    ngx_rivet_directory_lock(dir);

    slot = ngx_rivet_directory_known_worker(dir, id);

    if (slot) {
        *info = slot->info;
        info->ref = slot->ref;
    }

    ngx_rivet_directory_unlock(dir);

    return slot != NULL;
}


ngx_flag_t
ngx_rivet_worker_had_etag(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                          const ngx_str_t *etag)
{
    ngx_flag_t               had;
    ngx_rivet_worker_slot_t *slot;

    ngx_rivet_directory_lock(dir);

    slot = ngx_rivet_directory_known_worker(dir, id);

    had = slot && ngx_rivet_elapsed(slot->read_at) < slot->info.lease
          && ngx_rivet_workers_saw(slot, etag);

    ngx_rivet_directory_unlock(dir);

    return had;
}


ngx_flag_t
ngx_rivet_worker_is_alive(ngx_rivet_directory_t *dir,
                          ngx_rivet_worker_ref_t ref)
{
    ngx_rivet_worker_slot_t *slot =
        ngx_rivet_workers_at(&dir->sh->workers, ref);

    return slot && slot->alive;
}


ngx_flag_t
ngx_rivet_worker_lacks_store(ngx_rivet_directory_t *dir,
                             ngx_rivet_worker_ref_t ref)
{
    ngx_rivet_worker_slot_t *slot =
        ngx_rivet_workers_at(&dir->sh->workers, ref);

    return ngx_rivet_directory_has_outage(dir)
           || (slot && slot->lease.overdue && dir->sh->workers.unwritable);
}


ngx_uint_t
ngx_rivet_worker_version(ngx_rivet_directory_t *dir, ngx_rivet_worker_ref_t ref)
{
    ngx_rivet_worker_slot_t *slot =
        ngx_rivet_workers_at(&dir->sh->workers, ref);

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
        info->ref = ref;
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
