/* From an ID to a route: out of the table, or by a flight that all share. */

#include "directory/internal.h"


/* At once, in each process; and how soon a failed one is tried again. */
#define NGX_RIVET_REVALIDATIONS    32
#define NGX_RIVET_REVALIDATE_RETRY 5000


/* Takes a route that leads to a live worker and is not the doubted one. */

static ngx_flag_t
ngx_rivet_lookup_accept(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                        ngx_rivet_route_entry_t *entry)
{
    if (!ngx_rivet_worker_is_alive(dir, entry->worker)
        || (lookup->route_failed && ngx_rivet_route_equal(entry, &lookup->route)))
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
    lookup->reason = (ngx_str_t){ ngx_strlen(reason), (u_char *) reason };

    return NGX_OK;
}


/* Would a flight of the lookup's own have come to the same? */

static ngx_flag_t
ngx_rivet_lookup_suits(ngx_rivet_lookup_t *lookup, ngx_rivet_outcome_t *outcome)
{
    ngx_flag_t recent;

    recent =
        ngx_rivet_after(lookup->began, outcome->started) < NGX_RIVET_REMEMBER;

    switch (outcome->answer) {

    case NGX_RIVET_NO_RECORD:
    case NGX_RIVET_DESTROYED:
        return recent && lookup->create == NULL;

    case NGX_RIVET_NO_WORKER:
        return (outcome->errand.place || lookup->passive)
               && (!outcome->errand.create || lookup->create);

    case NGX_RIVET_UNAVAILABLE:
        return !outcome->errand.create || lookup->create;

    default:
        return outcome->errand.route_failed || !lookup->route_failed;
    }
}


static void
ngx_rivet_lookup_answer(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                        ngx_rivet_outcome_t *outcome)
{
    lookup->answer = outcome->answer;

    if (outcome->answer == NGX_RIVET_FOUND) {
        lookup->route = outcome->route;
        return;
    }

    dir->outcome = *outcome;
    lookup->reason = (ngx_str_t){ outcome->reason_len, dir->outcome.reason };
}


/* With the lock. */

static ngx_rivet_search_t *
ngx_rivet_lookup_fly(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                     ngx_rivet_errand_t errand)
{
    ngx_rivet_shared_t *sh = dir->sh;
    ngx_rivet_flight_t *flight;
    ngx_rivet_search_t *search;

    flight = ngx_rivet_flights_start(&sh->flights, &lookup->fingerprint,
                                     sh->routes.epoch);
    if (flight == NULL) {
        return NULL;
    }

    flight->outcome.errand = errand;

    search = ngx_rivet_search_create(dir, lookup, &flight->outcome);
    if (search == NULL) {
        flight->running = 0;
        flight->overtaken = 1;
        return NULL;
    }

    search->fingerprint = lookup->fingerprint;
    search->flight = flight;
    search->serial = flight->serial;

    ngx_queue_init(&search->waiters);
    ngx_queue_insert_tail(&dir->searches, &search->queue);

    dir->flying[flight - sh->flights.places] = search;

    return search;
}


static void
ngx_rivet_lookup_wait(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                      ngx_rivet_flight_t *flight)
{
    ngx_rivet_search_t *search;

    lookup->waiting = 1;
    lookup->flight = flight - dir->sh->flights.places;
    lookup->serial = flight->serial;

    search = dir->flying[lookup->flight];

    if (search && search->serial == flight->serial) {
        ngx_queue_insert_tail(&search->waiters, &lookup->queue);

    } else {
        flight->watched = 1;
        ngx_queue_insert_tail(&dir->watchers, &lookup->queue);
    }
}


/* With the lock: how many reads of this second have found no actor. */

static ngx_uint_t *
ngx_rivet_lookup_unknown(ngx_rivet_shared_t *sh)
{
    if (ngx_rivet_since(sh->second) >= 1000) {
        sh->second = ngx_current_msec;
        sh->unknown = 0;
    }

    return &sh->unknown;
}


/* With the lock. A search that it sets up is for the caller to start. */

static ngx_int_t
ngx_rivet_lookup_share(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                       ngx_rivet_search_t **search)
{
    ngx_flag_t              known;
    ngx_rivet_route_entry_t entry;
    ngx_rivet_shared_t     *sh = dir->sh;
    ngx_rivet_flight_t     *flight;

    known = ngx_rivet_routes_get(&sh->routes, &lookup->fingerprint, &entry)
            == NGX_OK;

    if (known && ngx_rivet_lookup_accept(dir, lookup, &entry)) {
        return NGX_OK;
    }

    flight = ngx_rivet_flights_find(&sh->flights, &lookup->fingerprint,
                                    sh->routes.epoch);

    if (flight && flight->running) {
        ngx_rivet_lookup_wait(dir, lookup, flight);
        return NGX_AGAIN;
    }

    if (flight && ngx_rivet_since(flight->outcome.started) < NGX_RIVET_REMEMBER
        && (flight->outcome.answer != NGX_RIVET_FOUND || lookup->route_failed)
        && ngx_rivet_lookup_suits(lookup, &flight->outcome))
    {
        ngx_rivet_lookup_answer(dir, lookup, &flight->outcome);
        return NGX_OK;
    }

    /* a lookup that has had a route is of an actor that is known to exist */

    if (!known && !lookup->route.worker && !lookup->create
        && *ngx_rivet_lookup_unknown(sh) >= dir->conf.unknown)
    {
        return ngx_rivet_lookup_refuse(
            lookup,
            "too many lookups of unknown actors, see \"rivet_lookups\"");
    }

    *search = ngx_rivet_lookup_fly(
        dir, lookup,
        (ngx_rivet_errand_t){ .create = lookup->create != NULL,
                              .place = !lookup->passive,
                              .route_failed = lookup->route_failed });
    if (*search == NULL) {
        return ngx_rivet_lookup_refuse(lookup,
                                       "too many lookups are under way");
    }

    lookup->starter = 1;
    ngx_rivet_lookup_wait(dir, lookup, (*search)->flight);

    return NGX_AGAIN;
}


static ngx_int_t
ngx_rivet_lookup_miss(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup)
{
    ngx_int_t           rc;
    ngx_rivet_search_t *search = NULL;

    lookup->starter = 0;

    ngx_rivet_directory_lock(dir);
    rc = ngx_rivet_lookup_share(dir, lookup, &search);
    ngx_rivet_directory_unlock(dir);

    if (search) {
        ngx_rivet_edit_start(search->edit);
    }

    return rc;
}


static void
ngx_rivet_lookup_revalidate(ngx_rivet_directory_t *dir,
                            ngx_rivet_lookup_t    *lookup)
{
    ngx_rivet_route_entry_t entry;
    ngx_rivet_shared_t     *sh = dir->sh;
    ngx_rivet_flight_t     *flight;
    ngx_rivet_search_t     *search = NULL;

    if (dir->revalidations >= NGX_RIVET_REVALIDATIONS) {
        return;
    }

    ngx_rivet_directory_lock(dir);

    flight = ngx_rivet_flights_find(&sh->flights, &lookup->fingerprint,
                                    sh->routes.epoch);

    if ((flight == NULL || !flight->running)
        && ngx_rivet_routes_get(&sh->routes, &lookup->fingerprint, &entry)
               == NGX_OK
        && ngx_rivet_entry_is_due(&entry, dir->conf.revalidate))
    {
        entry.due = (uint32_t) (ngx_current_msec
                                + ngx_min(dir->conf.revalidate,
                                          NGX_RIVET_REVALIDATE_RETRY));

        ngx_rivet_routes_put(&sh->routes, &entry);

        search = ngx_rivet_lookup_fly(dir, lookup, (ngx_rivet_errand_t){ 0 });
    }

    ngx_rivet_directory_unlock(dir);

    if (search) {
        search->background = 1;
        dir->revalidations++;

        ngx_rivet_edit_start(search->edit);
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

    lookup->stale = ngx_rivet_entry_is_due(&entry, dir->conf.revalidate);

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
        dir->hits++;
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


/* The flight that it waited for has ended; without "outcome" it is lost. */

static void
ngx_rivet_lookup_finish(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                        ngx_rivet_outcome_t *outcome)
{
    ngx_rivet_lookup_cancel(lookup);

    if (outcome && (lookup->starter || ngx_rivet_lookup_suits(lookup, outcome)))
    {
        ngx_rivet_lookup_answer(dir, lookup, outcome);

    } else if (ngx_rivet_lookup_miss(dir, lookup) == NGX_AGAIN) {
        return;
    }

    lookup->handler(lookup);
}


/* With the lock. Returns whether a route that was known is not right. */

static ngx_flag_t
ngx_rivet_lookup_install(ngx_rivet_directory_t *dir, ngx_rivet_search_t *search)
{
    ngx_flag_t              known;
    ngx_rivet_route_entry_t entry;
    ngx_rivet_routes_t     *routes = &dir->sh->routes;
    ngx_rivet_outcome_t    *outcome = &search->outcome;

    if (outcome->answer == NGX_RIVET_UNAVAILABLE) {
        return 0;
    }

    known =
        ngx_rivet_routes_get(routes, &search->fingerprint, &entry) == NGX_OK;

    if (outcome->answer != NGX_RIVET_FOUND) {
        ngx_rivet_routes_drop(routes, &search->fingerprint);
        return known;
    }

    known = known && !ngx_rivet_route_equal(&entry, &outcome->route);

    entry = (ngx_rivet_route_entry_t){
        search->fingerprint, outcome->route.generation, outcome->route.worker,
        (uint32_t) (outcome->started + dir->conf.revalidate)
    };

    ngx_rivet_routes_put(routes, &entry);

    return known;
}


static void
ngx_rivet_lookup_report(ngx_rivet_directory_t *dir, ngx_rivet_search_t *search)
{
    ngx_flag_t          watched = 0, changed = 0;
    ngx_rivet_shared_t *sh = dir->sh;
    ngx_rivet_flight_t *flight = search->flight;

    ngx_rivet_directory_lock(dir);

    if (flight->serial == search->serial) {
        flight->outcome = search->outcome;
        flight->running = 0;
        watched = flight->watched;

        if (!flight->overtaken && flight->epoch == sh->routes.epoch) {
            changed = ngx_rivet_lookup_install(dir, search);
        }
    }

    if (search->outcome.answer == NGX_RIVET_NO_RECORD) {
        ++*ngx_rivet_lookup_unknown(sh);
    }

    ngx_rivet_directory_unlock(dir);

    if (changed) {
        ngx_rivet_directory_changed(dir);

    } else if (watched) {
        ngx_rivet_wakeup_all();
    }
}


void
ngx_rivet_lookup_land(ngx_rivet_directory_t *dir, ngx_rivet_search_t *search)
{
    ngx_rivet_lookup_t  *lookup;
    ngx_rivet_search_t **flying;

    flying = &dir->flying[search->flight - dir->sh->flights.places];

    if (*flying == search) {
        *flying = NULL;
    }

    ngx_queue_remove(&search->queue);
    dir->revalidations -= search->background;

    ngx_rivet_lookup_report(dir, search);

    while (!ngx_queue_empty(&search->waiters)) {
        lookup = ngx_queue_data(ngx_queue_head(&search->waiters),
                                ngx_rivet_lookup_t, queue);

        lookup->created = lookup->starter && search->creating
                          && search->outcome.answer == NGX_RIVET_FOUND;

        ngx_rivet_lookup_finish(dir, lookup, &search->outcome);
    }
}


void
ngx_rivet_lookup_wake(void *data)
{
    ngx_flag_t             same, running;
    ngx_queue_t            watchers;
    ngx_rivet_flight_t    *flight;
    ngx_rivet_lookup_t    *lookup;
    ngx_rivet_outcome_t    outcome;
    ngx_rivet_directory_t *dir = data;

    if (ngx_queue_empty(&dir->watchers)) {
        return;
    }

    ngx_queue_init(&watchers);
    ngx_queue_add(&watchers, &dir->watchers);
    ngx_queue_init(&dir->watchers);

    while (!ngx_queue_empty(&watchers)) {
        lookup = ngx_queue_data(ngx_queue_head(&watchers), ngx_rivet_lookup_t,
                                queue);
        flight = &dir->sh->flights.places[lookup->flight];

        ngx_rivet_directory_lock(dir);

        same = flight->serial == lookup->serial
               && !ngx_rivet_flight_is_abandoned(flight);
        running = same && flight->running;

        if (same && !running) {
            outcome = flight->outcome;
        }

        ngx_rivet_directory_unlock(dir);

        if (running) {
            ngx_queue_remove(&lookup->queue);
            ngx_queue_insert_tail(&dir->watchers, &lookup->queue);

        } else {
            ngx_rivet_lookup_finish(dir, lookup, same ? &outcome : NULL);
        }
    }
}


void
ngx_rivet_lookup_tick(ngx_rivet_directory_t *dir)
{
    ngx_queue_t        *q;
    ngx_rivet_search_t *search;

    for (q = ngx_queue_head(&dir->searches);
         q != ngx_queue_sentinel(&dir->searches); q = ngx_queue_next(q))
    {
        search = ngx_queue_data(q, ngx_rivet_search_t, queue);

        if (search->flight->serial == search->serial) {
            search->flight->beat = ngx_current_msec;
        }
    }

    ngx_rivet_lookup_wake(dir);
}
