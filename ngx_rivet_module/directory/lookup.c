/* From an ID to a route: out of the table, or by a fetch that all share. */

#include "directory/lookup.h"
#include "core/wakeup.h"
#include "directory/fetch.h"


/* At once, in each process; and how soon a failed one is tried again. */
#define NGX_RIVET_REVALIDATIONS    32
#define NGX_RIVET_REVALIDATE_RETRY 5000


static struct {
    ngx_uint_t  hits; /* not yet in the statistics */
    ngx_uint_t  revalidations;
    ngx_queue_t watchers;          /* lookups that wait for another process */
    ngx_rivet_fetch_result_t last; /* what a lookup's reason points into */
} ngx_rivet_lookups;


static void ngx_rivet_lookup_on_fetch(ngx_rivet_actor_fetch_t *fetch);


/* Takes a route that leads to a live worker and is not the one that failed. */

static ngx_flag_t
ngx_rivet_lookup_accept(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                        ngx_rivet_route_entry_t *entry)
{
    if (!ngx_rivet_worker_is_alive(dir, entry->worker)
        || (lookup->route_failed
            && ngx_rivet_route_equal(entry, &lookup->route)))
    {
        return 0;
    }

    lookup->answer = NGX_RIVET_FOUND;
    lookup->route.generation = entry->generation;
    lookup->route.worker = entry->worker;

    return 1;
}


static ngx_int_t
ngx_rivet_lookup_refuse(ngx_rivet_lookup_t *lookup, const char *reason)
{
    lookup->answer = NGX_RIVET_UNAVAILABLE;
    lookup->reason = ngx_rivet_text_of(reason);

    return NGX_OK;
}


/* Would a fetch of the lookup's own have come to the same? */

static ngx_flag_t
ngx_rivet_lookup_suits(ngx_rivet_lookup_t       *lookup,
                       ngx_rivet_fetch_result_t *result)
{
    ngx_flag_t recent;

    recent =
        ngx_rivet_after(lookup->began, result->started) < NGX_RIVET_REMEMBER;

    switch (result->answer) {

    case NGX_RIVET_NO_RECORD:
    case NGX_RIVET_DESTROYED:
        return recent && lookup->create == NULL;

    case NGX_RIVET_NO_WORKER:
        return (result->options.place || lookup->passive)
               && (!result->options.create || lookup->create);

    case NGX_RIVET_UNAVAILABLE:
        return !result->options.create || lookup->create;

    default:
        return result->options.route_failed || !lookup->route_failed;
    }
}


static void
ngx_rivet_lookup_answer(ngx_rivet_lookup_t       *lookup,
                        ngx_rivet_fetch_result_t *result)
{
    lookup->answer = result->answer;

    if (result->answer == NGX_RIVET_FOUND) {
        lookup->route = result->route;
        return;
    }

    ngx_rivet_lookups.last = *result;
    lookup->reason =
        (ngx_str_t){ result->reason_len, ngx_rivet_lookups.last.reason };
}


static void
ngx_rivet_lookup_wait(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                      ngx_rivet_fetch_slot_t *slot)
{
    ngx_rivet_actor_fetch_t *fetch = ngx_rivet_fetch_local(dir, slot);

    lookup->waiting = 1;
    lookup->slot = slot - dir->sh->fetches.slots;
    lookup->serial = slot->serial;

    if (fetch) {
        ngx_queue_insert_tail(&fetch->waiters, &lookup->queue);

    } else {
        slot->watched = 1;
        ngx_queue_insert_tail(&ngx_rivet_lookups.watchers, &lookup->queue);
    }
}


/* With the lock. A fetch that it sets up is for the caller to start. */

static ngx_int_t
ngx_rivet_lookup_share(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                       ngx_rivet_actor_fetch_t **fetch)
{
    ngx_flag_t              known;
    ngx_rivet_route_entry_t entry;
    ngx_rivet_tables_t     *sh = dir->sh;
    ngx_rivet_fetch_slot_t *slot;

    known = ngx_rivet_routes_get(&sh->routes, &lookup->fingerprint, &entry)
            == NGX_OK;

    if (known && ngx_rivet_lookup_accept(dir, lookup, &entry)) {
        return NGX_OK;
    }

    slot = ngx_rivet_fetches_find(&sh->fetches, &lookup->fingerprint,
                                  sh->routes.epoch);

    if (slot && slot->running) {
        ngx_rivet_lookup_wait(dir, lookup, slot);
        return NGX_AGAIN;
    }

    if (slot && ngx_rivet_since(slot->result.started) < NGX_RIVET_REMEMBER
        && (slot->result.answer != NGX_RIVET_FOUND || lookup->route_failed)
        && ngx_rivet_lookup_suits(lookup, &slot->result))
    {
        ngx_rivet_lookup_answer(lookup, &slot->result);
        return NGX_OK;
    }

    /* a lookup that has had a route is of an actor that is known to exist */

    if (!known && !lookup->route.worker && !lookup->create
        && *ngx_rivet_fetches_unknown(&sh->fetches) >= dir->conf.unknown)
    {
        return ngx_rivet_lookup_refuse(
            lookup,
            "too many lookups of unknown actors, see \"rivet_lookups\"");
    }

    *fetch = ngx_rivet_fetch_prepare(
        dir, lookup,
        (ngx_rivet_fetch_options_t){ .create = lookup->create != NULL,
                                     .place = !lookup->passive,
                                     .route_failed = lookup->route_failed });
    if (*fetch == NULL) {
        return ngx_rivet_lookup_refuse(lookup,
                                       "too many lookups are under way");
    }

    lookup->starter = 1;
    ngx_rivet_lookup_wait(dir, lookup, (*fetch)->slot);

    return NGX_AGAIN;
}


static ngx_int_t
ngx_rivet_lookup_miss(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    ngx_int_t                rc;
    ngx_rivet_actor_fetch_t *fetch = NULL;

    lookup->starter = 0;

    ngx_rivet_directory_lock(dir);
    rc = ngx_rivet_lookup_share(dir, lookup, &fetch);
    ngx_rivet_directory_unlock(dir);

    if (fetch) {
        fetch->handler = ngx_rivet_lookup_on_fetch;
        ngx_rivet_edit_start(fetch->edit);
    }

    return rc;
}


static void
ngx_rivet_lookup_on_revalidated(ngx_rivet_actor_fetch_t *fetch)
{
    ngx_rivet_lookups.revalidations--;

    ngx_rivet_lookup_on_fetch(fetch);
}


static void
ngx_rivet_lookup_revalidate(ngx_rivet_directory_t *dir,
                            ngx_rivet_lookup_t    *lookup)
{
    ngx_rivet_route_entry_t  entry;
    ngx_rivet_tables_t      *sh = dir->sh;
    ngx_rivet_fetch_slot_t  *slot;
    ngx_rivet_actor_fetch_t *fetch = NULL;

    if (ngx_rivet_lookups.revalidations >= NGX_RIVET_REVALIDATIONS) {
        return;
    }

    ngx_rivet_directory_lock(dir);

    slot = ngx_rivet_fetches_find(&sh->fetches, &lookup->fingerprint,
                                  sh->routes.epoch);

    if ((slot == NULL || !slot->running)
        && ngx_rivet_routes_get(&sh->routes, &lookup->fingerprint, &entry)
               == NGX_OK
        && ngx_rivet_route_is_due(&entry, dir->conf.revalidate))
    {
        entry.due = (uint32_t) (ngx_current_msec
                                + ngx_min(dir->conf.revalidate,
                                          NGX_RIVET_REVALIDATE_RETRY));

        ngx_rivet_routes_put(&sh->routes, &entry);

        fetch = ngx_rivet_fetch_prepare(dir, lookup,
                                        (ngx_rivet_fetch_options_t){ 0 });
    }

    ngx_rivet_directory_unlock(dir);

    if (fetch) {
        ngx_rivet_lookups.revalidations++;

        fetch->handler = ngx_rivet_lookup_on_revalidated;
        ngx_rivet_edit_start(fetch->edit);
    }
}


/* The warm path: no lock, unless the route is due to be revalidated. */

static ngx_flag_t
ngx_rivet_lookup_hit(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    ngx_rivet_route_entry_t entry;

    if (ngx_rivet_routes_get(&dir->sh->routes, &lookup->fingerprint, &entry)
            != NGX_OK
        || !ngx_rivet_lookup_accept(dir, lookup, &entry))
    {
        return 0;
    }

    lookup->stale = ngx_rivet_route_is_due(&entry, dir->conf.revalidate);

    if (lookup->stale) {
        ngx_rivet_lookup_revalidate(dir, lookup);
    }

    return 1;
}


ngx_int_t
ngx_rivet_lookup(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    lookup->created = 0;
    lookup->stale = 0;

    if (ngx_rivet_directory_fingerprint(dir, &lookup->id, &lookup->fingerprint)
        != NGX_OK)
    {
        return ngx_rivet_lookup_refuse(lookup, "SHA-256 failed");
    }

    if (ngx_rivet_lookup_hit(dir, lookup)) {
        ngx_rivet_lookups.hits++;
        return NGX_OK;
    }

    (void) ngx_atomic_fetch_add(&dir->sh->stats.misses, 1);

    lookup->began = ngx_current_msec;

    return ngx_rivet_lookup_miss(dir, lookup);
}


ngx_flag_t
ngx_rivet_lookup_holds(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    ngx_rivet_lookup_t now = { .id = lookup->id,
                               .fingerprint = lookup->fingerprint };

    return ngx_rivet_lookup_hit(dir, &now)
           && ngx_rivet_route_equal(&now.route, &lookup->route);
}


void
ngx_rivet_lookup_cancel(ngx_rivet_lookup_t *lookup)
{
    if (lookup->waiting) {
        ngx_queue_remove(&lookup->queue);
        lookup->waiting = 0;
    }
}


/* The fetch that it waited for has ended; without "result" it is lost. */

static void
ngx_rivet_lookup_finish(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                        ngx_rivet_fetch_result_t *result)
{
    ngx_rivet_lookup_cancel(lookup);

    if (result && (lookup->starter || ngx_rivet_lookup_suits(lookup, result))) {
        ngx_rivet_lookup_answer(lookup, result);

    } else if (ngx_rivet_lookup_miss(dir, lookup) == NGX_AGAIN) {
        return;
    }

    lookup->handler(lookup);
}


static void
ngx_rivet_lookup_on_fetch(ngx_rivet_actor_fetch_t *fetch)
{
    ngx_rivet_lookup_t *lookup;

    while (!ngx_queue_empty(&fetch->waiters)) {
        lookup = ngx_queue_data(ngx_queue_head(&fetch->waiters),
                                ngx_rivet_lookup_t, queue);

        lookup->created = lookup->starter && fetch->creating
                          && fetch->result.answer == NGX_RIVET_FOUND;

        ngx_rivet_lookup_finish(fetch->edit->directory, lookup, &fetch->result);
    }
}


static void
ngx_rivet_lookup_wake(void *data)
{
    ngx_flag_t               same, running;
    ngx_queue_t              watchers;
    ngx_rivet_fetch_slot_t  *slot;
    ngx_rivet_lookup_t      *lookup;
    ngx_rivet_fetch_result_t result;
    ngx_rivet_directory_t   *dir = data;

    if (ngx_queue_empty(&ngx_rivet_lookups.watchers)) {
        return;
    }

    ngx_queue_init(&watchers);
    ngx_queue_add(&watchers, &ngx_rivet_lookups.watchers);
    ngx_queue_init(&ngx_rivet_lookups.watchers);

    while (!ngx_queue_empty(&watchers)) {
        lookup = ngx_queue_data(ngx_queue_head(&watchers), ngx_rivet_lookup_t,
                                queue);
        slot = &dir->sh->fetches.slots[lookup->slot];

        ngx_rivet_directory_lock(dir);

        same = slot->serial == lookup->serial
               && !ngx_rivet_fetch_is_abandoned(slot);
        running = same && slot->running;

        if (same && !running) {
            result = slot->result;
        }

        ngx_rivet_directory_unlock(dir);

        if (running) {
            ngx_queue_remove(&lookup->queue);
            ngx_queue_insert_tail(&ngx_rivet_lookups.watchers, &lookup->queue);

        } else {
            ngx_rivet_lookup_finish(dir, lookup, same ? &result : NULL);
        }
    }
}


void
ngx_rivet_lookup_tick(ngx_rivet_directory_t *dir)
{
    if (ngx_rivet_lookups.hits) {
        (void) ngx_atomic_fetch_add(&dir->sh->stats.hits,
                                    ngx_rivet_lookups.hits);
        ngx_rivet_lookups.hits = 0;
    }

    ngx_rivet_fetch_heartbeat();
    ngx_rivet_lookup_wake(dir);
}


void
ngx_rivet_lookup_init(ngx_rivet_directory_t *dir)
{
    static ngx_rivet_listener_t listener;

    ngx_queue_init(&ngx_rivet_lookups.watchers);

    listener.handler = ngx_rivet_lookup_wake;
    listener.data = dir;

    ngx_rivet_wakeup_listen(&listener);
}
