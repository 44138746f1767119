/* Read, change, write on condition, read back if unsure, apply, broadcast. */

#include "broadcast/purge_event.h"
#include "core/timer.h"
#include "core/wakeup.h"
#include "directory/listing/index.h"
#include "directory/listing/scrub.h"
#include "directory/tables/tables.h"


#define NGX_RIVET_EDIT_WRITES 8
#define NGX_RIVET_EDIT_TIME   5000 /* no write begins later than this */
#define NGX_RIVET_EDIT_PAUSE  100


typedef struct {
    ngx_rivet_edit_t        edit;
    ngx_flag_t              of_worker;
    ngx_msec_t              started;
    ngx_atomic_uint_t       clock;
    ngx_uint_t              writes;
    ngx_str_t               body;    /* of the last write */
    ngx_rivet_entries_t     entries; /* stays empty for a worker */
    ngx_rivet_op_t         *op;
    ngx_event_t             pause;
    ngx_rivet_publication_t publication;
    unsigned unsure : 1; /* a write has gone out, and may have happened */
    unsigned must_broadcast : 1; /* whatever comes next */
    unsigned asking : 1;         /* change() has yet to answer */
    unsigned guessed : 1;        /* the last write was made without a read */
} ngx_rivet_editor_t;


#define ngx_rivet_edit_folder(e) ((e)->of_worker ? "workers" : "actors")
#define ngx_rivet_edit_clock(edit)                                             \
    ngx_rivet_workers_clock(&(edit)->directory->sh->workers)


static ngx_str_t ngx_rivet_edit_large =
    ngx_string("a record may have at most 64 KiB");
static ngx_str_t ngx_rivet_edit_no_memory = ngx_string("out of memory");


static void ngx_rivet_edit_on_read(ngx_rivet_op_t *op);
static void ngx_rivet_edit_on_write(ngx_rivet_op_t *op);


static ngx_rivet_edit_t *
ngx_rivet_edit_create(ngx_rivet_directory_t *dir, const ngx_str_t *id,
                      ngx_flag_t of_worker)
{
    ngx_pool_t         *pool;
    ngx_rivet_editor_t *e;

    pool = ngx_create_pool(4096, ngx_cycle->log);
    if (pool == NULL) {
        return NULL;
    }

    e = ngx_pcalloc(pool, sizeof(ngx_rivet_editor_t));

    if (e) {
        e->of_worker = of_worker;
        e->edit.directory = dir;
        e->edit.pool = pool;
        e->edit.id = ngx_rivet_text_copy(pool, id);

        /* made here, so that starting cannot fail */

        e->op = e->edit.id.data == NULL
                    ? NULL
                    : ngx_rivet_store_op(dir->store, NGX_RIVET_GET,
                                         ngx_rivet_edit_on_read, e, "%s/%V",
                                         ngx_rivet_edit_folder(e), id);
    }

    if (e == NULL || e->op == NULL) {
        ngx_destroy_pool(pool);
        return NULL;
    }

    return &e->edit;
}


ngx_rivet_edit_t *
ngx_rivet_edit_actor(ngx_rivet_directory_t *dir, const ngx_str_t *id)
{
    return ngx_rivet_edit_create(dir, id, 0);
}


ngx_rivet_edit_t *
ngx_rivet_edit_worker(ngx_rivet_directory_t *dir, const ngx_str_t *id)
{
    return ngx_rivet_edit_create(dir, id, 1);
}


static void
ngx_rivet_edit_end(ngx_rivet_editor_t *e)
{
    if (e->edit.result == NGX_RIVET_EDIT_OK
        || e->edit.result == NGX_RIVET_EDIT_REFUSED)
    {
        ngx_rivet_entries_remove_stale(&e->entries, &e->edit);
    }

    if (e->edit.handler) {
        e->edit.handler(&e->edit);
    }

    ngx_destroy_pool(e->edit.pool);
}


static void
ngx_rivet_edit_set_error(ngx_rivet_editor_t *e, ngx_rivet_edit_result_e result,
                         ngx_str_t *why)
{
    e->edit.result = result;
    e->edit.reason =
        ngx_rivet_text_format(e->edit.pool, "\"%s/%V\": %V",
                              ngx_rivet_edit_folder(e), &e->edit.id, why);
}


static void
ngx_rivet_edit_on_broadcast(ngx_rivet_publication_t *p)
{
    ngx_str_t           why;
    ngx_rivet_editor_t *e = p->data;

    if (p->result != NGX_OK) {
        why = ngx_rivet_text_format(
            e->edit.pool, "written, but perhaps not broadcast: %V", &p->reason);

        ngx_rivet_edit_set_error(e, NGX_RIVET_EDIT_FAILED, &why);
    }

    ngx_rivet_edit_end(e);
}


/*
 * The record has changed, or may have: tells this gateway and the others. The
 * directory's own edits see to the route themselves, and do not wait.
 */

static void
ngx_rivet_edit_announce(ngx_rivet_editor_t *e)
{
    static ngx_str_t purge = ngx_string(NGX_RIVET_PURGE_SUBJECT);
    static ngx_str_t update = ngx_string(NGX_RIVET_POOL_SUBJECT);

    ngx_int_t         rc;
    ngx_flag_t        wait;
    ngx_rivet_edit_t *edit = &e->edit;
    ngx_rivet_json_t *data, *ids;

    if (!e->of_worker && !edit->routing) {
        ngx_rivet_directory_forget(edit->directory, &edit->id);
        ngx_rivet_wakeup_all();
    }

    if (edit->quiet && !e->must_broadcast) {
        ngx_rivet_edit_end(e);
        return;
    }

    data = ngx_rivet_json_new(edit->pool, NGX_RIVET_JSON_OBJECT);
    ids = ngx_rivet_json_set(data, ngx_rivet_edit_folder(e),
                             NGX_RIVET_JSON_ARRAY);
    ngx_rivet_json_set_string(ids, NULL, &edit->id);

    wait = edit->written && !edit->routing;

    e->publication.handler = ngx_rivet_edit_on_broadcast;
    e->publication.data = e;

    rc = ngx_rivet_bus_publish(edit->directory->bus,
                               e->of_worker ? &update : &purge, data,
                               wait ? &e->publication : NULL);

    if (!wait) {
        ngx_rivet_edit_end(e);

    } else if (rc != NGX_OK) {
        e->publication.result = NGX_ERROR;
        ngx_rivet_edit_on_broadcast(&e->publication);
    }
}


static void
ngx_rivet_edit_fail(ngx_rivet_editor_t *e, ngx_rivet_edit_result_e result,
                    ngx_str_t *why)
{
    ngx_rivet_edit_set_error(e, result, why);

    if (e->unsure) {
        ngx_rivet_edit_announce(e);

    } else {
        ngx_rivet_edit_end(e);
    }
}


static void
ngx_rivet_edit_fail_store(ngx_rivet_editor_t *e, ngx_rivet_op_t *op)
{
    ngx_flag_t denied = op->result == NGX_RIVET_STORE_DENIED && !e->unsure;

    ngx_rivet_edit_fail(
        e, denied ? NGX_RIVET_EDIT_DENIED : NGX_RIVET_EDIT_FAILED, &op->reason);
}


static ngx_int_t
ngx_rivet_edit_try_send(ngx_rivet_editor_t *e, ngx_rivet_method_e method)
{
    ngx_rivet_op_t   *op;
    ngx_rivet_edit_t *edit = &e->edit;

    op = ngx_rivet_store_op(edit->directory->store, method,
                            method == NGX_RIVET_PUT ? ngx_rivet_edit_on_write
                                                    : ngx_rivet_edit_on_read,
                            e, "%s/%V", ngx_rivet_edit_folder(e), &edit->id);
    if (op == NULL) {
        return NGX_ERROR;
    }

    if (method == NGX_RIVET_PUT) {
        op->body = e->body;
        op->if_match = edit->etag;
        op->create = edit->etag.len == 0;
        e->writes++;
    }

    op->hold = 1;
    e->clock = ngx_rivet_edit_clock(edit);

    ngx_rivet_store_send(op);

    return NGX_OK;
}


static void
ngx_rivet_edit_send(ngx_rivet_editor_t *e, ngx_rivet_method_e method)
{
    if (ngx_rivet_edit_try_send(e, method) != NGX_OK) {
        ngx_rivet_edit_fail(e, NGX_RIVET_EDIT_FAILED,
                            &ngx_rivet_edit_no_memory);
    }
}


/* Returns whether a write has been sent. Nothing else rests on a guess. */

static ngx_flag_t
ngx_rivet_edit_write_guess(ngx_rivet_editor_t *e)
{
    ngx_str_t         why;
    ngx_rivet_edit_t *edit = &e->edit;
    ngx_rivet_json_t *json;

    /*
     * On some stores If-Match creates a missing key. So a guess must be so
     * recent that the worker cannot have been swept.
     */

    if (!edit->guess.data || !edit->etag.data
        || !ngx_rivet_worker_had_etag(edit->directory, &edit->id, &edit->etag))
    {
        return 0;
    }

    json = ngx_rivet_json_parse(edit->pool, &edit->guess, NGX_RIVET_JSON_DEPTH,
                                &why);
    edit->exists = 1;

    return json && ngx_rivet_worker_read(&edit->worker, json) == NULL
           && edit->change(edit) == NGX_OK && edit->quiet
           && ngx_rivet_json_print(json, &e->body) == NGX_OK
           && e->body.len <= NGX_RIVET_RECORD_MAX
           && ngx_rivet_edit_try_send(e, NGX_RIVET_PUT) == NGX_OK;
}


void
ngx_rivet_edit_start(ngx_rivet_edit_t *edit)
{
    ngx_rivet_editor_t *e = (ngx_rivet_editor_t *) edit;

    e->started = ngx_current_msec;
    e->guessed = ngx_rivet_edit_write_guess(e);

    if (e->guessed) {
        ngx_rivet_store_cancel(e->op);
        e->op = NULL;
        return;
    }

    e->clock = ngx_rivet_edit_clock(edit);

    ngx_rivet_store_send(e->op);
}


void
ngx_rivet_edit_cancel(ngx_rivet_edit_t *edit)
{
    ngx_rivet_editor_t *e = (ngx_rivet_editor_t *) edit;

    edit->change = NULL;
    edit->handler = NULL;

    if (e->writes) {
        /* it runs to its end, unless change() was to resume it */

        if (!e->asking) {
            return;
        }

    } else if (e->op) {
        ngx_rivet_store_cancel(e->op);
    }

    ngx_destroy_pool(edit->pool);
}


static void
ngx_rivet_edit_written(ngx_rivet_editor_t *e, ngx_str_t *etag)
{
    ngx_rivet_edit_t *edit = &e->edit;

    edit->exists = 1;
    edit->written = 1;
    ngx_rivet_entries_written(&e->entries);

    if (e->of_worker) {
        ngx_rivet_directory_set_worker(edit->directory, &edit->id, e->clock,
                                       &edit->etag, etag, e->body.len,
                                       &edit->worker);
    }

    edit->etag = ngx_rivet_text_copy(edit->pool, etag);

    ngx_rivet_edit_announce(e);
}


static void
ngx_rivet_edit_on_write(ngx_rivet_op_t *op)
{
    ngx_rivet_editor_t *e = op->data;

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_edit_written(e, &op->etag);
        return;
    }

    if (op->result == NGX_RIVET_STORE_DENIED) {
        ngx_rivet_edit_fail_store(e, op);
        return;
    }

    /* a claim replaces a dead worker, whose routes nobody follows anyway */

    e->must_broadcast |= !e->edit.quiet && !e->edit.routing;
    e->unsure = 1;
    e->edit.reason = ngx_rivet_text_copy(e->edit.pool, &op->reason);

    ngx_rivet_edit_send(e, NGX_RIVET_GET);
}


static void
ngx_rivet_edit_on_pause(ngx_event_t *ev)
{
    ngx_rivet_edit_send(ev->data, NGX_RIVET_PUT);
}


static void
ngx_rivet_edit_write(ngx_rivet_editor_t *e, ngx_msec_t pause)
{
    ngx_str_t why = e->edit.reason;

    if (e->writes
        && (e->writes == NGX_RIVET_EDIT_WRITES
            || ngx_rivet_since(e->started) > NGX_RIVET_EDIT_TIME))
    {
        ngx_rivet_edit_fail(e, NGX_RIVET_EDIT_FAILED, &why);
        return;
    }

    if (pause == 0) {
        ngx_rivet_edit_send(e, NGX_RIVET_PUT);
        return;
    }

    e->pause.handler = ngx_rivet_edit_on_pause;
    e->pause.data = e;
    e->pause.log = ngx_cycle->log;

    ngx_add_timer(&e->pause, pause);
}


/* NGX_DECLINED, with "why", if the JSON is no valid record. Sets the fields. */

static ngx_int_t
ngx_rivet_edit_check(ngx_rivet_editor_t *e, ngx_rivet_json_t *json,
                     ngx_str_t *why)
{
    const char *fault = e->of_worker
                            ? ngx_rivet_worker_read(&e->edit.worker, json)
                            : ngx_rivet_actor_read(&e->edit.actor, json);

    *why = (ngx_str_t){ fault ? ngx_strlen(fault) : 0, (u_char *) fault };

    return fault ? NGX_DECLINED : NGX_OK;
}


void
ngx_rivet_edit_resume(ngx_rivet_edit_t *edit, ngx_int_t rc)
{
    ngx_str_t           why;
    ngx_rivet_json_t   *json;
    ngx_rivet_editor_t *e = (ngx_rivet_editor_t *) edit;

    e->asking = 0;

    if (rc == NGX_DONE || rc == NGX_DECLINED) {
        edit->result =
            rc == NGX_DONE ? NGX_RIVET_EDIT_OK : NGX_RIVET_EDIT_REFUSED;

        if (e->must_broadcast) {
            ngx_rivet_edit_announce(e);

        } else {
            ngx_rivet_edit_end(e);
        }

        return;
    }

    json = e->of_worker ? edit->worker.json : edit->actor.json;

    if (rc == NGX_OK && !e->of_worker) {
        (void) ngx_rivet_actor_scrub(&edit->actor);
    }

    if (rc == NGX_ABORT) {
        why = edit->reason;
        ngx_rivet_edit_fail(
            e, e->unsure ? NGX_RIVET_EDIT_FAILED : NGX_RIVET_EDIT_DENIED, &why);

    } else if (rc != NGX_OK || ngx_rivet_json_print(json, &e->body) != NGX_OK) {
        ngx_rivet_edit_fail(e, NGX_RIVET_EDIT_FAILED,
                            &ngx_rivet_edit_no_memory);

    } else if (ngx_rivet_edit_check(e, json, &why) != NGX_OK) {
        ngx_rivet_edit_fail(e, NGX_RIVET_EDIT_INVALID, &why);

    } else if (e->body.len > NGX_RIVET_RECORD_MAX) {
        ngx_rivet_edit_fail(e, NGX_RIVET_EDIT_TOO_LARGE, &ngx_rivet_edit_large);

    } else if (!e->of_worker
               && ngx_rivet_entries_add(&e->entries, edit) != NGX_OK) {
        ngx_rivet_edit_fail(e, NGX_RIVET_EDIT_FAILED,
                            &ngx_rivet_edit_no_memory);

    } else {
        ngx_rivet_edit_write(e, 0);
    }
}


/* NGX_DECLINED, with "why", if the object is no valid record. */

static ngx_int_t
ngx_rivet_edit_parse(ngx_rivet_editor_t *e, ngx_rivet_op_t *op, ngx_str_t *why)
{
    ngx_rivet_json_t *json;
    ngx_rivet_edit_t *edit = &e->edit;

    if (!edit->exists && !e->of_worker) {
        return ngx_rivet_actor_init(&edit->actor, edit->pool);
    }

    if (!edit->exists) {
        json = ngx_rivet_json_new(edit->pool, NGX_RIVET_JSON_OBJECT);
        edit->worker = (ngx_rivet_worker_t){ .json = json };

        return json ? NGX_OK : NGX_ERROR;
    }

    if (op->result == NGX_RIVET_STORE_TOO_LARGE) {
        *why = ngx_rivet_edit_large;
        return NGX_DECLINED;
    }

    json =
        ngx_rivet_json_parse(edit->pool, &op->body, NGX_RIVET_JSON_DEPTH, why);
    if (json == NULL) {
        return why->len ? NGX_DECLINED : NGX_ERROR;
    }

    return ngx_rivet_edit_check(e, json, why);
}


static void
ngx_rivet_edit_on_read(ngx_rivet_op_t *op)
{
    ngx_int_t           rc;
    ngx_str_t           why;
    ngx_rivet_editor_t *e = op->data;
    ngx_rivet_edit_t   *edit = &e->edit;

    e->op = NULL;

    if (op->result != NGX_RIVET_STORE_OK
        && op->result != NGX_RIVET_STORE_MISSING
        && op->result != NGX_RIVET_STORE_TOO_LARGE)
    {
        ngx_rivet_edit_fail_store(e, op);
        return;
    }

    if (op->result == NGX_RIVET_STORE_MISSING) {
        ngx_str_set(&op->etag, "");
    }

    /* after a wrong guess, these bytes may be an earlier renewal's */

    if (e->writes && !e->guessed && op->result == NGX_RIVET_STORE_OK
        && ngx_rivet_text_equal(&op->body, &e->body))
    {
        ngx_rivet_edit_written(e, &op->etag);
        return;
    }

    if (e->writes && ngx_rivet_text_equal(&op->etag, &edit->etag)) {
        /* the same bytes again, in case the first write is only late */
        ngx_rivet_edit_write(e, e->writes * NGX_RIVET_EDIT_PAUSE);
        return;
    }

    e->guessed = 0;

    edit->exists = op->result != NGX_RIVET_STORE_MISSING;
    edit->etag = ngx_rivet_text_copy(edit->pool, &op->etag);

    rc = edit->etag.data ? ngx_rivet_edit_parse(e, op, &why) : NGX_ERROR;

    if (rc != NGX_ERROR && e->of_worker) {
        ngx_rivet_directory_set_worker(edit->directory, &edit->id, e->clock,
                                       NULL, &op->etag, op->body.len,
                                       rc == NGX_OK ? &edit->worker : NULL);
    }

    if (rc == NGX_DECLINED) {
        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0,
                      "invalid record \"%V\": %V", &op->key, &why);

        ngx_rivet_edit_fail(e, NGX_RIVET_EDIT_INVALID, &why);
        return;
    }

    if (rc == NGX_OK && !e->of_worker) {
        rc = ngx_rivet_entries_read(&e->entries, edit);
    }

    if (rc == NGX_OK) {
        e->asking = 1;
        rc = edit->change ? edit->change(edit) : NGX_DONE;
    }

    if (rc != NGX_AGAIN) {
        ngx_rivet_edit_resume(edit, rc);
    }
}
