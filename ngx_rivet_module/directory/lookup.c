/* From an ID to a route: out of the table, or by a fetch that all share. */

#include "directory/lookup.h"
#include "directory/fetch.h"
#include "directory/line.h"


/* At once, in each process; and how soon a failed one is tried again. */
#define NGX_RIVET_REVALIDATIONS    32
#define NGX_RIVET_REVALIDATE_RETRY 5000

/* Between the gateway's fetches during an outage of the store. */
#define NGX_RIVET_OUTAGE_PAUSE 2000


const char *const ngx_rivet_causes[NGX_RIVET_CAUSES] = {
    [NGX_RIVET_CAUSE_STORE] = "store",
    [NGX_RIVET_CAUSE_RECORD] = "record",
    [NGX_RIVET_CAUSE_NO_WORKER] = "no_worker",
    [NGX_RIVET_CAUSE_UNREACHABLE] = "worker_unreachable",
    [NGX_RIVET_CAUSE_REFUSED] = "worker_refused",
    [NGX_RIVET_CAUSE_UNKNOWN_IDS] = "unknown_ids",
    [NGX_RIVET_CAUSE_OVERLOAD] = "overload",
};


static struct {
    ngx_uint_t  hits; /* not yet in the statistics */
    ngx_uint_t  revalidations;
    ngx_queue_t watchers;          /* lookups that wait for another process */
    ngx_rivet_fetch_result_t last; /* what a lookup's reason points into */
} ngx_rivet_lookups;


static void ngx_rivet_lookup_on_fetch(ngx_rivet_actor_fetch_t *fetch);


/* Takes the route if it will do. One that nearly does is kept as doubtful. */

static ngx_flag_t
ngx_rivet_lookup_accept(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                        ngx_rivet_route_entry_t *entry)
{
    ngx_rivet_worker_slot_t *worker =
        ngx_rivet_workers_at(&dir->sh->workers, entry->worker);

    if (worker == NULL || !worker->alive || lookup->wants_record
        || (entry->doubtful && (lookup->passive || lookup->route_failed)))
    {
        return 0;
    }

    if (lookup->route_failed && ngx_rivet_route_equal(entry, &lookup->route)
        && ngx_rivet_route_age(entry, dir->conf.revalidate)
               >= ngx_rivet_elapsed(lookup->failed_at))
    {
        return 0;
    }

    lookup->route.generation = entry->generation;
    lookup->route.worker = entry->worker;

    /* a worker that has a lease refuses what is not its own */

    if (entry->doubtful && !worker->info.lease) {
        lookup->doubtful = 1;
        return 0;
    }

    lookup->answer = NGX_RIVET_FOUND;

    return 1;
}


static ngx_int_t
ngx_rivet_lookup_fail(ngx_rivet_lookup_t *lookup, ngx_rivet_cause_e cause,
                      ngx_str_t reason)
{
    lookup->answer = lookup->doubtful ? NGX_RIVET_FOUND : NGX_RIVET_UNAVAILABLE;
    lookup->stale = lookup->doubtful;
    lookup->cause = cause;
    lookup->reason = reason;

    return NGX_OK;
}


#define ngx_rivet_lookup_refuse(lookup, cause, reason)                         \
    ngx_rivet_lookup_fail(lookup, cause, (ngx_str_t) ngx_string(reason))


/* Would a fetch of the lookup's own have come to the same? */

static ngx_flag_t
ngx_rivet_lookup_suits(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                       ngx_rivet_fetch_result_t *result)
{
    ngx_flag_t recent;

    recent =
        ngx_rivet_after(lookup->began, result->started) < NGX_RIVET_REMEMBER;

    switch (result->answer) {

    case NGX_RIVET_NO_RECORD:
    case NGX_RIVET_DESTROYED:
        return recent && lookup->create == NULL;

    case NGX_RIVET_UNAVAILABLE:
        return !result->options.create || lookup->create;

    default:
        break;
    }

    if (lookup->wants_record) {
        return recent && lookup->record;
    }

    if (result->answer == NGX_RIVET_FOUND) {
        return result->options.route_failed || !lookup->route_failed;
    }

    return (result->options.place || lookup->passive)
           && (!result->options.create || lookup->create)
           && result->readied == dir->sh->workers.readied;
}


static void
ngx_rivet_lookup_answer(ngx_rivet_lookup_t       *lookup,
                        ngx_rivet_fetch_result_t *result)
{
    lookup->doubtful &= !result->read;

    if (result->answer == NGX_RIVET_FOUND) {
        lookup->route = result->route;

    } else {
        ngx_rivet_lookups.last = *result;

        (void) ngx_rivet_lookup_fail(
            lookup, result->cause,
            (ngx_str_t){ result->reason_len, ngx_rivet_lookups.last.reason });
    }

    if (result->answer != NGX_RIVET_UNAVAILABLE) {
        lookup->answer = result->answer;
    }
}


/* NGX_DECLINED if the lookup needs a fetch in its own process. */

static ngx_int_t
ngx_rivet_lookup_wait(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                      ngx_rivet_fetch_slot_t *slot)
{
    ngx_rivet_actor_fetch_t *fetch = ngx_rivet_fetch_local(dir, slot);

    if (fetch) {
        ngx_queue_insert_tail(&fetch->waiters, &lookup->queue);

    } else if (lookup->wants_record && lookup->has_watched) {
        return NGX_DECLINED;

    } else {
        slot->watched = 1;
        lookup->has_watched = 1;
        ngx_queue_insert_tail(&ngx_rivet_lookups.watchers, &lookup->queue);
    }

    lookup->waiting = 1;
    lookup->slot = slot - dir->sh->fetches.slots;
    lookup->serial = slot->serial;

    return NGX_AGAIN;
}


/* With the lock. NGX_DECLINED if no other's fetch has or will have an answer.
 */

static ngx_int_t
ngx_rivet_lookup_share(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    ngx_rivet_fetch_slot_t *slot = ngx_rivet_fetches_find(
        &dir->sh->fetches, &lookup->fingerprint, dir->sh->routes.epoch);

    if (slot && slot->running) {
        return ngx_rivet_lookup_wait(dir, lookup, slot);
    }

    if (slot && ngx_rivet_since(slot->result.started) < NGX_RIVET_REMEMBER
        && (slot->result.answer != NGX_RIVET_FOUND || lookup->route_failed)
        && ngx_rivet_lookup_suits(dir, lookup, &slot->result))
    {
        ngx_rivet_lookup_answer(lookup, &slot->result);
        return NGX_OK;
    }

    return NGX_DECLINED;
}


/* With the lock. A fetch that it sets up is for the caller to start. */

static ngx_int_t
ngx_rivet_lookup_ask(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                     ngx_flag_t its_turn, ngx_rivet_actor_fetch_t **fetch)
{
    ngx_rivet_fetches_t *fetches = &dir->sh->fetches;

    ngx_rivet_fetch_options_t options = {
        .create = lookup->create != NULL,
        .place = !lookup->passive,
        .route_failed = lookup->route_failed,
        .keep_absence = lookup->keeps_absence,
    };

    if (ngx_rivet_directory_has_outage(dir)) {
        if (ngx_rivet_since(fetches->last_try) < NGX_RIVET_OUTAGE_PAUSE) {
            return ngx_rivet_lookup_refuse(lookup, NGX_RIVET_CAUSE_STORE,
                                           "the store is down");
        }

        fetches->last_try = ngx_current_msec;
    }

    if (its_turn && ngx_rivet_fetch_has_room()) {
        *fetch = ngx_rivet_fetch_prepare(dir, lookup, options);
    }

    if (*fetch) {
        lookup->starter = 1;
        lookup->unsure = options.create;

        return ngx_rivet_lookup_wait(dir, lookup, (*fetch)->slot);
    }

    if (lookup->doubtful) {
        return ngx_rivet_lookup_refuse(lookup, NGX_RIVET_CAUSE_OVERLOAD, "");
    }

    lookup->waiting = 1;
    lookup->in_line = 1;
    ngx_rivet_line_join(dir, lookup);

    return NGX_AGAIN;
}


static ngx_int_t
ngx_rivet_lookup_miss(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                      ngx_flag_t its_turn)
{
    ngx_int_t                rc;
    ngx_flag_t               known;
    ngx_rivet_route_entry_t  entry;
    ngx_rivet_tables_t      *sh = dir->sh;
    ngx_rivet_actor_fetch_t *fetch = NULL;

    lookup->starter = 0;
    lookup->in_line = 0;
    lookup->doubtful = 0;
    lookup->record = NULL;

    ngx_rivet_directory_lock(dir);

    known = ngx_rivet_routes_get(&sh->routes, &lookup->fingerprint, &entry)
            == NGX_OK;

    rc = known && ngx_rivet_lookup_accept(dir, lookup, &entry)
             ? NGX_OK
             : ngx_rivet_lookup_share(dir, lookup);

    /* a lookup that has had a route is of an actor that is known to exist */

    if (rc == NGX_DECLINED && !known && !lookup->route.worker && !lookup->create
        && ngx_rivet_unknown_is_spent(&sh->fetches.unknown,
                                      ngx_rivet_lookup_client(dir, lookup),
                                      dir->conf.unknown))
    {
        rc = ngx_rivet_lookup_refuse(
            lookup, NGX_RIVET_CAUSE_UNKNOWN_IDS,
            "the client has asked for too many unknown actors, "
            "see \"rivet_lookups\"");
    }

    if (rc == NGX_DECLINED) {
        rc = ngx_rivet_lookup_ask(
            dir, lookup, its_turn || ngx_rivet_line_is_empty(), &fetch);
    }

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
                            ngx_rivet_lookup_t    *lookup,
                            ngx_rivet_routes_t    *table)
{
    ngx_rivet_route_entry_t  entry;
    ngx_rivet_tables_t      *sh = dir->sh;
    ngx_rivet_fetch_slot_t  *slot;
    ngx_rivet_actor_fetch_t *fetch = NULL;

    if (ngx_rivet_lookups.revalidations >= NGX_RIVET_REVALIDATIONS
        || ngx_rivet_directory_has_outage(dir))
    {
        return;
    }

    ngx_rivet_directory_lock(dir);

    slot = ngx_rivet_fetches_find(&sh->fetches, &lookup->fingerprint,
                                  sh->routes.epoch);

    if ((slot == NULL || !slot->running)
        && ngx_rivet_routes_get(table, &lookup->fingerprint, &entry) == NGX_OK
        && ngx_rivet_route_is_due(&entry, dir->conf.revalidate))
    {
        entry.due = (uint32_t) (ngx_current_msec
                                + ngx_min(dir->conf.revalidate,
                                          NGX_RIVET_REVALIDATE_RETRY));

        ngx_rivet_routes_put(table, &entry);

        fetch = ngx_rivet_fetch_prepare(
            dir, lookup,
            (ngx_rivet_fetch_options_t){ .keep_absence =
                                             lookup->keeps_absence });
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
    ngx_rivet_routes_t     *table = &dir->sh->routes;

    if (ngx_rivet_routes_get(table, &lookup->fingerprint, &entry) == NGX_OK) {
        if (!ngx_rivet_lookup_accept(dir, lookup, &entry)) {
            return 0;
        }

    } else {
        table = &dir->sh->absences;

        if (!lookup->keeps_absence
            || ngx_rivet_routes_get(table, &lookup->fingerprint, &entry)
                   != NGX_OK)
        {
            return 0;
        }

        lookup->answer = NGX_RIVET_NO_RECORD;
    }

    lookup->stale = entry.doubtful;

    if (ngx_rivet_route_is_due(&entry, dir->conf.revalidate)) {
        lookup->stale = 1;
        ngx_rivet_lookup_revalidate(dir, lookup, table);
    }

    return 1;
}


ngx_flag_t
ngx_rivet_lookup_prepare(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                         ngx_rivet_fingerprint_t *fingerprint)
{
    if (ngx_rivet_directory_fingerprint(dir, id, fingerprint) != NGX_OK) {
        return 0;
    }

    ngx_rivet_routes_prefetch(&dir->sh->routes, fingerprint);

    return 1;
}


ngx_int_t
ngx_rivet_lookup(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    lookup->created = 0;
    lookup->unsure = 0;
    lookup->stale = 0;
    lookup->doubtful = 0;
    lookup->has_watched = 0;
    lookup->record = NULL;

    if (!lookup->prepared
        && !ngx_rivet_lookup_prepare(dir, &lookup->id, &lookup->fingerprint))
    {
        return ngx_rivet_lookup_refuse(lookup, NGX_RIVET_CAUSE_OVERLOAD,
                                       "SHA-256 failed");
    }

    if (ngx_rivet_lookup_hit(dir, lookup)) {
        ngx_rivet_lookups.hits++;
        return NGX_OK;
    }

    (void) ngx_atomic_fetch_add(&dir->sh->stats.misses, 1);

    lookup->began = ngx_current_msec;

    return ngx_rivet_lookup_miss(dir, lookup, 0);
}


ngx_flag_t
ngx_rivet_lookup_holds(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    ngx_rivet_lookup_t now = { .id = lookup->id,
                               .fingerprint = lookup->fingerprint,
                               .passive = 1 };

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

    if (result
        && (lookup->starter || ngx_rivet_lookup_suits(dir, lookup, result))) {
        ngx_rivet_lookup_answer(lookup, result);

    } else if (ngx_rivet_lookup_miss(dir, lookup, 0) == NGX_AGAIN) {
        return;
    }

    lookup->handler(lookup);
}


static void
ngx_rivet_lookup_advance(ngx_rivet_directory_t *dir)
{
    ngx_rivet_lookup_t *lookup;

    while (ngx_rivet_fetch_has_room() && (lookup = ngx_rivet_line_next())) {
        ngx_rivet_lookup_cancel(lookup);

        if (ngx_rivet_lookup_miss(dir, lookup, 1) == NGX_OK) {
            lookup->handler(lookup);

        } else if (lookup->in_line) {
            /* the processes have taken the slots between them */
            return;
        }
    }
}


static void
ngx_rivet_lookup_on_fetch(ngx_rivet_actor_fetch_t *fetch)
{
    ngx_flag_t          creating;
    ngx_rivet_lookup_t *lookup;
    ngx_rivet_edit_t   *edit = fetch->edit;

    while (!ngx_queue_empty(&fetch->waiters)) {
        lookup = ngx_queue_data(ngx_queue_head(&fetch->waiters),
                                ngx_rivet_lookup_t, queue);

        creating = lookup->starter && lookup->create && fetch->creating;

        lookup->created = creating && fetch->result.answer == NGX_RIVET_FOUND;
        lookup->unsure =
            creating && fetch->result.answer == NGX_RIVET_UNAVAILABLE;

        if (lookup->wants_record && edit->result == NGX_RIVET_EDIT_OK
            && edit->exists && !edit->actor.destroyed)
        {
            lookup->record = edit->actor.json;
        }

        ngx_rivet_lookup_finish(edit->directory, lookup, &fetch->result);
    }

    ngx_rivet_lookup_advance(edit->directory);
}


void
ngx_rivet_lookup_wake(ngx_rivet_directory_t *dir)
{
    ngx_flag_t               same, running;
    ngx_queue_t              watchers;
    ngx_rivet_fetch_slot_t  *slot;
    ngx_rivet_lookup_t      *lookup;
    ngx_rivet_fetch_result_t result;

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
    ngx_rivet_lookup_advance(dir);
}


void
ngx_rivet_lookup_init(void)
{
    ngx_queue_init(&ngx_rivet_lookups.watchers);
}
