/*
 * Asks the store where an actor lives, and gives it a worker if it needs one.
 * Each read of its record leads to ngx_rivet_search_examine().
 */

#include "directory/internal.h"


/* How long a worker's "dead" is taken on trust, without another read. */
#define NGX_RIVET_DEAD_TRUSTED 5000


static ngx_int_t
ngx_rivet_search_give_up(ngx_rivet_search_t *search, ngx_rivet_answer_e answer,
                         const char *fmt, ...)
{
    va_list              args;
    ngx_rivet_outcome_t *outcome = &search->outcome;

    outcome->answer = answer;

    va_start(args, fmt);
    outcome->reason_len =
        ngx_vsnprintf(outcome->reason, sizeof(outcome->reason), fmt, args)
        - outcome->reason;
    va_end(args);

    return NGX_DONE;
}


/* With the lock. Returns what change() is to return. */

static ngx_int_t
ngx_rivet_search_settle(ngx_rivet_search_t *search, ngx_rivet_slot_t *slot)
{
    uint64_t           before;
    ngx_str_t          id = ngx_rivet_name_text(&slot->info.id);
    ngx_rivet_actor_t *actor = &search->edit->actor;

    before = actor->generation;

    ngx_rivet_actor_assign(actor, &id);

    search->outcome.answer = NGX_RIVET_FOUND;
    search->outcome.route.generation = actor->generation;
    search->outcome.route.worker = slot->ref;

    return actor->generation == before ? NGX_DONE : NGX_OK;
}


/* "pool" is that of a dead owner, if it is known. */

static ngx_int_t
ngx_rivet_search_place(ngx_rivet_search_t *search, ngx_str_t pool)
{
    ngx_int_t              rc;
    ngx_rivet_edit_t      *edit = search->edit;
    ngx_rivet_slot_t      *slot;
    ngx_rivet_actor_t     *actor = &edit->actor;
    ngx_rivet_directory_t *dir = edit->directory;

    if (!search->outcome.errand.place
        || ngx_rivet_store_is_readonly(dir->store)) {
        return ngx_rivet_search_give_up(
            search, NGX_RIVET_NO_WORKER,
            "the actor has no live worker, and this gateway places none");
    }

    if (actor->pool.len) {
        pool = actor->pool;

    } else if (actor->worker.len == 0) {
        ngx_str_set(&pool, NGX_RIVET_DEFAULT_POOL);

    } else if (pool.len == 0) {
        return ngx_rivet_search_give_up(
            search, NGX_RIVET_UNAVAILABLE,
            "worker \"%V\" has no record, and the actor names no pool",
            &actor->worker);
    }

    /* other gateways hold a route only if the actor is taken from someone */

    edit->quiet = actor->worker.len == 0 || actor->destroyed;

    ngx_rivet_directory_lock(dir);

    slot = dir->sh->roster.complete
               ? ngx_rivet_workers_choose(&dir->sh->workers, &pool, &edit->id)
               : NULL;

    if (slot) {
        rc = ngx_rivet_search_settle(search, slot);

    } else {
        ngx_rivet_roster_hasten(dir, 0);

        rc = ngx_rivet_search_give_up(search, NGX_RIVET_NO_WORKER,
                                      "pool \"%V\" has no ready worker", &pool);
    }

    ngx_rivet_directory_unlock(dir);

    return rc;
}


/* Goes by the table of workers; NGX_DECLINED if that will not do. */

static ngx_int_t
ngx_rivet_search_follow(ngx_rivet_search_t *search)
{
    ngx_int_t              rc = NGX_DECLINED;
    ngx_rivet_name_t       pool = { 0 };
    ngx_rivet_slot_t      *slot;
    ngx_rivet_directory_t *dir = search->edit->directory;

    ngx_rivet_directory_lock(dir);

    slot =
        ngx_rivet_workers_find(&dir->sh->workers, &search->edit->actor.worker);

    if (slot && slot->alive) {
        rc = ngx_rivet_search_settle(search, slot);

    } else if (slot && slot->ref && !slot->broken
               && ngx_rivet_since(slot->read_at) < NGX_RIVET_DEAD_TRUSTED)
    {
        pool = slot->info.pool;
    }

    ngx_rivet_directory_unlock(dir);

    return pool.len ? ngx_rivet_search_place(search, ngx_rivet_name_text(&pool))
                    : rc;
}


static ngx_int_t
ngx_rivet_search_weigh(ngx_rivet_search_t *search, ngx_rivet_edit_t *worker)
{
    ngx_int_t  rc;
    ngx_flag_t read = worker->result == NGX_RIVET_EDIT_OK;

    if (read && !worker->exists) {
        return ngx_rivet_search_place(search, (ngx_str_t) ngx_null_string);
    }

    if (read && worker->worker.state == NGX_RIVET_DEAD) {
        return ngx_rivet_search_place(search, worker->worker.pool);
    }

    rc = ngx_rivet_search_follow(search);

    if (rc != NGX_DECLINED) {
        return rc;
    }

    if (read) {
        return ngx_rivet_search_give_up(search, NGX_RIVET_UNAVAILABLE,
                                        "the bucket has more than %d workers",
                                        NGX_RIVET_WORKERS_MAX);
    }

    return ngx_rivet_search_give_up(search, NGX_RIVET_UNAVAILABLE, "%V",
                                    &worker->reason);
}


static void
ngx_rivet_search_worker_read(ngx_rivet_edit_t *worker)
{
    ngx_rivet_search_t *search = worker->data;

    ngx_rivet_edit_resume(search->edit, ngx_rivet_search_weigh(search, worker));
}


static ngx_int_t
ngx_rivet_search_examine(ngx_rivet_edit_t *edit)
{
    ngx_int_t           rc;
    ngx_rivet_edit_t   *worker;
    ngx_rivet_search_t *search = edit->data;

    edit->quiet = 1;
    search->creating = !edit->exists || edit->actor.destroyed;

    if (search->creating) {
        if (!search->outcome.errand.create) {
            return ngx_rivet_search_give_up(search,
                                            edit->exists ? NGX_RIVET_DESTROYED
                                                         : NGX_RIVET_NO_RECORD,
                                            "the actor does not exist");
        }

        ngx_rivet_actor_describe(&edit->actor, &search->spec);
    }

    if (edit->actor.worker.len == 0) {
        return ngx_rivet_search_place(search, (ngx_str_t) ngx_null_string);
    }

    if (!search->outcome.errand.route_failed) {
        rc = ngx_rivet_search_follow(search);

        if (rc != NGX_DECLINED) {
            return rc;
        }
    }

    worker = ngx_rivet_edit_worker(edit->directory, &edit->actor.worker);
    if (worker == NULL) {
        return NGX_ERROR;
    }

    worker->handler = ngx_rivet_search_worker_read;
    worker->data = search;

    ngx_rivet_edit_start(worker);

    return NGX_AGAIN;
}


static void
ngx_rivet_search_end(ngx_rivet_edit_t *edit)
{
    ngx_rivet_search_t    *search = edit->data;
    ngx_rivet_directory_t *dir = edit->directory;

    if (edit->result != NGX_RIVET_EDIT_OK) {
        (void) ngx_rivet_search_give_up(search, NGX_RIVET_UNAVAILABLE, "%V",
                                        &edit->reason);

    } else if (edit->written) {
        (void) ngx_atomic_fetch_add(&dir->sh->stats.placements, 1);
    }

    ngx_rivet_lookup_land(dir, search);
}


static ngx_int_t
ngx_rivet_search_copy_spec(ngx_pool_t *pool, ngx_rivet_spec_t *spec)
{
    ngx_str_t *texts[] = { &spec->space, &spec->name, &spec->key, &spec->pool,
                           &spec->input };
    ngx_uint_t i;

    for (i = 0; i < sizeof(texts) / sizeof(texts[0]); i++) {
        if (texts[i]->data == NULL) {
            continue;
        }

        *texts[i] = ngx_rivet_text_copy(pool, texts[i]);

        if (texts[i]->data == NULL) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


ngx_rivet_search_t *
ngx_rivet_search_create(ngx_rivet_directory_t *dir, ngx_rivet_lookup_t *lookup,
                        ngx_rivet_outcome_t *outcome)
{
    ngx_rivet_edit_t   *edit;
    ngx_rivet_search_t *search;

    edit = ngx_rivet_edit_actor(dir, &lookup->id);
    if (edit == NULL) {
        return NULL;
    }

    search = ngx_pcalloc(edit->pool, sizeof(ngx_rivet_search_t));

    if (search && outcome->errand.create) {
        search->spec = *lookup->create;
    }

    if (search == NULL
        || ngx_rivet_search_copy_spec(edit->pool, &search->spec) != NGX_OK)
    {
        ngx_rivet_edit_cancel(edit);
        return NULL;
    }

    search->edit = edit;
    search->outcome = *outcome;

    edit->change = ngx_rivet_search_examine;
    edit->handler = ngx_rivet_search_end;
    edit->data = search;
    edit->routing = 1;

    return search;
}
