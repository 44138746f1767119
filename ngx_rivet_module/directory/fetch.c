/* Each read of the actor's record leads to ngx_rivet_fetch_on_actor(). */

#include "directory/fetch.h"
#include "core/wakeup.h"
#include "directory/line.h"
#include "directory/placement/choose.h"


/* How long a worker's "dead" is taken on trust, without another read. */
#define NGX_RIVET_DEAD_TRUSTED 5000

/*
 * At once, in one process: enough to keep the store's connections busy. The
 * rest wait in line, where it is decided fairly who is next.
 */
#define NGX_RIVET_FETCHES_AT_ONCE 256


/* This process's, by slot. */
static ngx_rivet_actor_fetch_t *ngx_rivet_fetch_running[NGX_RIVET_FETCHES];
static ngx_uint_t               ngx_rivet_fetch_count;

#define ngx_rivet_fetch_at(dir, slot)                                          \
    ngx_rivet_fetch_running[(slot) - (dir)->sh->fetches.slots]


static ngx_int_t
ngx_rivet_fetch_fail(ngx_rivet_actor_fetch_t *fetch, ngx_rivet_cause_e cause,
                     const char *fmt, ...)
{
    va_list                   args;
    ngx_rivet_fetch_result_t *result = &fetch->result;

    result->cause = cause;
    result->answer = cause == NGX_RIVET_CAUSE_NO_WORKER ? NGX_RIVET_NO_WORKER
                                                        : NGX_RIVET_UNAVAILABLE;

    va_start(args, fmt);
    result->reason_len =
        ngx_vsnprintf(result->reason, sizeof(result->reason), fmt, args)
        - result->reason;
    va_end(args);

    return NGX_DONE;
}


#define ngx_rivet_fetch_fail_edit(fetch, edit)                                 \
    ngx_rivet_fetch_fail(fetch, ngx_rivet_edit_cause(edit), "%V",              \
                         &(edit)->reason)


/* With the lock. Returns what change() is to return. */

static ngx_int_t
ngx_rivet_fetch_assign(ngx_rivet_actor_fetch_t *fetch,
                       ngx_rivet_worker_slot_t *slot)
{
    ngx_str_t          id = ngx_rivet_name_text(&slot->info.id);
    ngx_rivet_actor_t *actor = &fetch->edit->actor;
    uint64_t           before = actor->generation;

    ngx_rivet_actor_assign(actor, &id);

    fetch->result.answer = NGX_RIVET_FOUND;
    fetch->result.route.generation = actor->generation;
    fetch->result.route.worker = slot->ref;

    return actor->generation == before ? NGX_DONE : NGX_OK;
}


/* "pool" is that of a dead owner, if it is known. */

static ngx_int_t
ngx_rivet_fetch_place(ngx_rivet_actor_fetch_t *fetch, ngx_str_t pool)
{
    ngx_int_t                rc;
    ngx_rivet_edit_t        *edit = fetch->edit;
    ngx_rivet_worker_slot_t *slot;
    ngx_rivet_actor_t       *actor = &edit->actor;
    ngx_rivet_directory_t   *dir = edit->directory;

    fetch->result.readied = dir->sh->workers.readied;

    if (!(fetch->result.options.place || fetch->creating)
        || ngx_rivet_store_is_readonly(dir->store))
    {
        return ngx_rivet_fetch_fail(
            fetch, NGX_RIVET_CAUSE_NO_WORKER,
            "the actor has no live worker, and this gateway places none");
    }

    if (actor->pool.len) {
        pool = actor->pool;

    } else if (actor->worker.len == 0) {
        ngx_str_set(&pool, NGX_RIVET_DEFAULT_POOL);

    } else if (pool.len == 0) {
        return ngx_rivet_fetch_fail(
            fetch, NGX_RIVET_CAUSE_RECORD,
            "worker \"%V\" has no record, and the actor names no pool",
            &actor->worker);
    }

    /* other gateways hold a route only if the actor is taken from someone */

    edit->quiet = actor->worker.len == 0 || actor->destroyed;

    ngx_rivet_directory_lock(dir);

    ngx_rivet_placement_end(dir->sh, &fetch->placing);

    slot = dir->sh->workers.complete
               ? ngx_rivet_placement_choose(dir->sh, &pool, &edit->id, NULL)
               : NULL;

    if (slot) {
        fetch->placing = ngx_rivet_placement_begin(slot);
        rc = ngx_rivet_fetch_assign(fetch, slot);

    } else {
        ngx_rivet_workers_list_in(&dir->sh->workers, 0);

        rc = ngx_rivet_fetch_fail(fetch, NGX_RIVET_CAUSE_NO_WORKER,
                                  "pool \"%V\" has no ready worker with room",
                                  &pool);
    }

    ngx_rivet_directory_unlock(dir);

    return rc;
}


/*
 * Goes by the table of workers; NGX_DECLINED if that will not do. It will not
 * for a "suspect" worker, but all the routes that fail share one read of it.
 */

static ngx_int_t
ngx_rivet_fetch_use_table(ngx_rivet_actor_fetch_t *fetch, ngx_flag_t suspect)
{
    ngx_int_t                rc = NGX_DECLINED;
    ngx_rivet_name_t         pool = { 0 };
    ngx_rivet_worker_slot_t *slot;
    ngx_rivet_directory_t   *dir = fetch->edit->directory;

    ngx_rivet_directory_lock(dir);

    slot =
        ngx_rivet_workers_find(&dir->sh->workers, &fetch->edit->actor.worker);

    if (slot && slot->alive && suspect
        && ngx_rivet_since(slot->asked_at) >= NGX_RIVET_REMEMBER)
    {
        slot->asked_at = ngx_current_msec;
        slot->suspect = 1;

        if (ngx_rivet_directory_watches(dir, slot)) {
            ngx_rivet_workers_list_in(&dir->sh->workers, NGX_RIVET_SYNC_WATCH);
        }

    } else if (slot && slot->alive) {
        rc = ngx_rivet_fetch_assign(fetch, slot);

    } else if (slot && slot->ref && !slot->broken
               && ngx_rivet_since(slot->read_at) < NGX_RIVET_DEAD_TRUSTED)
    {
        pool = slot->info.pool;
    }

    ngx_rivet_directory_unlock(dir);

    return pool.len ? ngx_rivet_fetch_place(fetch, ngx_rivet_name_text(&pool))
                    : rc;
}


static ngx_int_t
ngx_rivet_fetch_use_worker(ngx_rivet_actor_fetch_t *fetch,
                           ngx_rivet_edit_t        *worker)
{
    ngx_int_t  rc;
    ngx_flag_t read = worker->result == NGX_RIVET_EDIT_OK;

    if (read && !worker->exists) {
        return ngx_rivet_fetch_place(fetch, (ngx_str_t) ngx_null_string);
    }

    if (read && worker->worker.state == NGX_RIVET_DEAD) {
        return ngx_rivet_fetch_place(fetch, worker->worker.pool);
    }

    rc = ngx_rivet_fetch_use_table(fetch, 0);

    if (rc != NGX_DECLINED) {
        return rc;
    }

    if (read) {
        return ngx_rivet_fetch_fail(fetch, NGX_RIVET_CAUSE_RECORD,
                                    "the bucket has more than %d workers",
                                    NGX_RIVET_WORKERS_MAX);
    }

    return ngx_rivet_fetch_fail_edit(fetch, worker);
}


static void
ngx_rivet_fetch_on_worker(ngx_rivet_edit_t *worker)
{
    ngx_rivet_actor_fetch_t *fetch = worker->data;

    ngx_rivet_edit_resume(fetch->edit,
                          ngx_rivet_fetch_use_worker(fetch, worker));
}


static ngx_int_t
ngx_rivet_fetch_on_actor(ngx_rivet_edit_t *edit)
{
    ngx_int_t                rc;
    ngx_rivet_edit_t        *worker;
    ngx_rivet_actor_fetch_t *fetch = edit->data;

    edit->quiet = 1;
    fetch->result.read = 1;
    fetch->creating = !edit->exists || edit->actor.destroyed;

    if (fetch->creating) {
        if (!fetch->result.options.create) {
            fetch->result.answer =
                edit->exists ? NGX_RIVET_DESTROYED : NGX_RIVET_NO_RECORD;

            return NGX_DONE;
        }

        ngx_rivet_actor_describe(&edit->actor, &fetch->spec);
    }

    if (edit->actor.worker.len == 0) {
        return ngx_rivet_fetch_place(fetch, (ngx_str_t) ngx_null_string);
    }

    rc = ngx_rivet_fetch_use_table(fetch, fetch->result.options.route_failed);

    if (rc != NGX_DECLINED) {
        return rc;
    }

    worker = ngx_rivet_edit_worker(edit->directory, &edit->actor.worker);
    if (worker == NULL) {
        return NGX_ERROR;
    }

    worker->handler = ngx_rivet_fetch_on_worker;
    worker->data = fetch;

    ngx_rivet_edit_start(worker);

    return NGX_AGAIN;
}


/* With the lock. Returns whether a route that was known is not right. */

static ngx_flag_t
ngx_rivet_fetch_install(ngx_rivet_directory_t  *dir,
                        ngx_rivet_fetch_slot_t *slot)
{
    ngx_flag_t                known;
    ngx_rivet_route_entry_t   old;
    ngx_rivet_tables_t       *sh = dir->sh;
    ngx_rivet_fetch_result_t *result = &slot->result;

    ngx_rivet_route_entry_t entry = {
        .fingerprint = slot->fingerprint,
        .generation = result->route.generation,
        .worker = result->route.worker,
        .due = (uint32_t) (result->started + dir->conf.revalidate),
    };

    known =
        ngx_rivet_routes_get(&sh->routes, &slot->fingerprint, &old) == NGX_OK;

    if (result->answer != NGX_RIVET_NO_RECORD) {
        ngx_rivet_routes_drop(&sh->absences, &slot->fingerprint);

    } else if (result->options.keep_absence) {
        ngx_rivet_routes_put(&sh->absences, &entry);
    }

    if (result->answer != NGX_RIVET_FOUND) {
        ngx_rivet_routes_drop(&sh->routes, &slot->fingerprint);
        return known;
    }

    ngx_rivet_routes_put(&sh->routes, &entry);

    return known && !ngx_rivet_route_equal(&old, &result->route);
}


static void
ngx_rivet_fetch_end(ngx_rivet_edit_t *edit)
{
    ngx_flag_t                watched = 0;
    ngx_rivet_topic_t         changed = 0;
    ngx_rivet_actor_fetch_t  *fetch = edit->data;
    ngx_rivet_fetch_slot_t   *slot = fetch->slot;
    ngx_rivet_fetch_result_t *result = &fetch->result;
    ngx_rivet_directory_t    *dir = edit->directory;
    ngx_rivet_tables_t       *sh = dir->sh;

    if (edit->result != NGX_RIVET_EDIT_OK) {
        (void) ngx_rivet_fetch_fail_edit(fetch, edit);

    } else if (edit->written) {
        (void) ngx_atomic_fetch_add(&sh->stats.placements, 1);
    }

    ngx_rivet_fetch_count--;

    if (ngx_rivet_fetch_at(dir, slot) == fetch) {
        ngx_rivet_fetch_at(dir, slot) = NULL;
    }

    ngx_rivet_directory_lock(dir);

    ngx_rivet_placement_end(sh, &fetch->placing);

    if (slot->serial == fetch->serial) {
        slot->result = *result;
        slot->running = 0;
        watched = slot->watched;

        /* a fetch that fails after the read has found the known route wrong */

        if (!slot->obsolete && slot->epoch == sh->routes.epoch && result->read
            && ngx_rivet_fetch_install(dir, slot))
        {
            changed = ngx_rivet_actor_topic(&slot->fingerprint);
        }
    }

    if (result->answer == NGX_RIVET_NO_RECORD) {
        ngx_rivet_unknown_count(&sh->fetches.unknown, fetch->client);
    }

    sh->fetches.failing = result->answer == NGX_RIVET_UNAVAILABLE
                          && result->cause == NGX_RIVET_CAUSE_STORE;

    /* a listing tells whether it is an outage */

    if (sh->fetches.failing) {
        ngx_rivet_workers_list_in(&sh->workers, 0);
    }

    ngx_rivet_directory_unlock(dir);

    if (changed) {
        ngx_rivet_directory_changed(dir, changed);

    } else if (watched) {
        ngx_rivet_wakeup_all();
    }

    fetch->handler(fetch);
}


static ngx_int_t
ngx_rivet_fetch_copy_spec(ngx_pool_t *pool, ngx_rivet_spec_t *to,
                          ngx_rivet_spec_t *from)
{
    ngx_uint_t i;
    ngx_str_t *texts[] = { &to->space, &to->name, &to->key, &to->pool,
                           &to->input };

    *to = *from;

    for (i = 0; i < sizeof(texts) / sizeof(texts[0]); i++) {
        if (texts[i]->data) {
            *texts[i] = ngx_rivet_text_copy(pool, texts[i]);

            if (texts[i]->data == NULL) {
                return NGX_ERROR;
            }
        }
    }

    return NGX_OK;
}


ngx_rivet_actor_fetch_t *
ngx_rivet_fetch_prepare(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                        ngx_rivet_fetch_options_t options)
{
    ngx_rivet_edit_t        *edit;
    ngx_rivet_actor_fetch_t *fetch;
    ngx_rivet_fetch_slot_t  *slot;

    slot = ngx_rivet_fetches_start(&dir->sh->fetches, &lookup->fingerprint,
                                   dir->sh->routes.epoch);
    if (slot == NULL) {
        return NULL;
    }

    edit = ngx_rivet_edit_actor(dir, &lookup->id);
    fetch =
        edit ? ngx_pcalloc(edit->pool, sizeof(ngx_rivet_actor_fetch_t)) : NULL;

    if (fetch == NULL
        || (options.create
            && ngx_rivet_fetch_copy_spec(edit->pool, &fetch->spec,
                                         lookup->create)
                   != NGX_OK))
    {
        if (edit) {
            ngx_rivet_edit_cancel(edit);
        }

        slot->running = 0;
        slot->obsolete = 1;
        return NULL;
    }

    fetch->edit = edit;
    fetch->slot = slot;
    fetch->serial = slot->serial;
    fetch->client = ngx_rivet_lookup_client(dir, lookup);
    fetch->result.options = options;
    fetch->result.started = ngx_current_msec;

    ngx_queue_init(&fetch->waiters);
    ngx_rivet_fetch_at(dir, slot) = fetch;
    ngx_rivet_fetch_count++;

    edit->change = ngx_rivet_fetch_on_actor;
    edit->handler = ngx_rivet_fetch_end;
    edit->data = fetch;
    edit->routing = 1;

    return fetch;
}


ngx_flag_t
ngx_rivet_fetch_has_room(void)
{
    return ngx_rivet_fetch_count < NGX_RIVET_FETCHES_AT_ONCE;
}


ngx_rivet_actor_fetch_t *
ngx_rivet_fetch_local(ngx_rivet_directory_t *dir, ngx_rivet_fetch_slot_t *slot)
{
    ngx_rivet_actor_fetch_t *fetch = ngx_rivet_fetch_at(dir, slot);

    return fetch && fetch->serial == slot->serial ? fetch : NULL;
}


void
ngx_rivet_fetch_heartbeat(void)
{
    ngx_uint_t               i;
    ngx_rivet_actor_fetch_t *fetch;

    for (i = 0; i < NGX_RIVET_FETCHES; i++) {
        fetch = ngx_rivet_fetch_running[i];

        if (fetch && fetch->serial == fetch->slot->serial) {
            fetch->slot->heartbeat = ngx_current_msec;
        }
    }
}
