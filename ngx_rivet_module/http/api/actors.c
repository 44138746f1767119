/*
 * GET, PUT and DELETE actors/ID. What the gateway knows of the new owner can
 * allow a change, but only its record in the bucket can refuse it. Whether the
 * old owner holds a lease is always read, as it may just have taken one. A
 * request that changes nothing is written and broadcast all the same, as it may
 * repeat one whose broadcast was lost.
 */

#include "http/api/record.h"


#define ngx_http_rivet_actor_may_take(call) ((call)->from.len || (call)->force)

#define ngx_http_rivet_actor_falls_asleep(record)                              \
    ((record)->body && ngx_http_rivet_actor_new_owner(record).len == 0)


/* The owner that the request asks for: empty for none. */

static ngx_str_t
ngx_http_rivet_actor_new_owner(ngx_http_rivet_record_t *record)
{
    ngx_rivet_json_t *id = ngx_rivet_json_get(record->body, "worker_id");

    return ngx_rivet_json_is(id, STRING) ? id->text : (ngx_str_t){ 0, NULL };
}


static ngx_int_t
ngx_http_rivet_actor_commit(ngx_http_rivet_record_t *record)
{
    ngx_str_t          new_owner = ngx_http_rivet_actor_new_owner(record);
    ngx_rivet_actor_t *actor = &record->edit->actor;

    if (record->body == NULL) {
        return ngx_rivet_saved_destroy(&record->call->gateway->saved,
                                       record->edit);
    }

    ngx_rivet_actor_assign(actor, &new_owner);

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_actor_read_worker(ngx_http_rivet_record_t *record,
                                 ngx_str_t               *worker,
                                 void (*handler)(ngx_rivet_edit_t *side))
{
    record->side =
        ngx_rivet_edit_worker(record->call->gateway->directory, worker);
    if (record->side == NULL) {
        return NGX_ERROR;
    }

    record->side->handler = handler;
    record->side->data = record;

    ngx_rivet_edit_start(record->side);

    return NGX_AGAIN;
}


/* NGX_OK if the read tells what state the worker is in. */

static ngx_int_t
ngx_http_rivet_actor_worker_state(ngx_rivet_edit_t  *side,
                                  ngx_rivet_state_e *state)
{
    ngx_http_rivet_record_t *record = side->data;

    record->side = NULL;

    *state = side->exists ? side->worker.state : NGX_RIVET_DEAD;

    if (side->result == NGX_RIVET_EDIT_OK) {
        return NGX_OK;
    }

    return ngx_http_rivet_record_refuse(
        record,
        side->result == NGX_RIVET_EDIT_INVALID ? NGX_HTTP_CONFLICT
                                               : NGX_HTTP_SERVICE_UNAVAILABLE,
        "api.invalid_record", "%V", &side->reason);
}


/* Without a pool of its own, an actor would wake in the default one. */

static ngx_int_t
ngx_http_rivet_actor_keep_pool(ngx_rivet_edit_t *edit, ngx_str_t pool)
{
    if (edit->actor.pool.len || pool.len == 0) {
        return NGX_OK;
    }

    edit->actor.pool = ngx_rivet_text_copy(edit->pool, &pool);

    ngx_rivet_json_set_string(edit->actor.json, "pool", &edit->actor.pool);

    return edit->actor.pool.data ? NGX_OK : NGX_ERROR;
}


/* "pool" is the new owner's. */

static ngx_int_t
ngx_http_rivet_actor_give(ngx_http_rivet_record_t *record, ngx_str_t pool)
{
    return ngx_http_rivet_actor_keep_pool(record->edit, pool) == NGX_OK
               ? ngx_http_rivet_actor_commit(record)
               : NGX_ERROR;
}


static void
ngx_http_rivet_actor_on_new_owner(ngx_rivet_edit_t *side)
{
    ngx_rivet_state_e        state;
    ngx_http_rivet_record_t *record = side->data;
    ngx_int_t rc = ngx_http_rivet_actor_worker_state(side, &state);

    if (rc == NGX_OK && state != NGX_RIVET_READY) {
        rc = ngx_http_rivet_record_refuse(
            record, NGX_HTTP_CONFLICT, "worker.not_ready",
            "worker \"%V\" is %s, and takes no actors", &side->id,
            side->exists ? ngx_rivet_states[state] : "not registered");
    }

    if (rc == NGX_OK) {
        rc = ngx_http_rivet_actor_give(record, side->worker.pool);
    }

    ngx_rivet_edit_resume(record->edit, rc);
}


static ngx_int_t
ngx_http_rivet_actor_check_new_owner(ngx_http_rivet_record_t *record)
{
    ngx_str_t               new_owner = ngx_http_rivet_actor_new_owner(record);
    ngx_rivet_worker_info_t info;

    if (new_owner.len == 0) {
        return ngx_http_rivet_actor_commit(record);
    }

    if (ngx_rivet_worker_is_known(record->edit->directory, &new_owner, &info)
        && info.state == NGX_RIVET_READY)
    {
        return ngx_http_rivet_actor_give(record,
                                         ngx_rivet_name_text(&info.pool));
    }

    return ngx_http_rivet_actor_read_worker(record, &new_owner,
                                            ngx_http_rivet_actor_on_new_owner);
}


/* "pool" is the old owner's, and empty if it has no record. */

static ngx_int_t
ngx_http_rivet_actor_take(ngx_http_rivet_record_t *record, ngx_str_t pool)
{
    if (ngx_http_rivet_actor_falls_asleep(record)
        && ngx_http_rivet_actor_keep_pool(record->edit, pool) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_http_rivet_actor_check_new_owner(record);
}


static void
ngx_http_rivet_actor_on_owner(ngx_rivet_edit_t *side)
{
    ngx_rivet_state_e        state;
    ngx_http_rivet_record_t *record = side->data;
    ngx_int_t rc = ngx_http_rivet_actor_worker_state(side, &state);

    if (rc == NGX_OK && state != NGX_RIVET_DEAD && side->worker.lease
        && !ngx_http_rivet_actor_may_take(record->call))
    {
        rc = ngx_http_rivet_record_refuse(
            record, NGX_HTTP_CONFLICT, "actor.owned",
            record->edit->actor.destroyed
                ? "worker \"%V\" holds a lease and may still run the destroyed "
                  "actor; make it again on \"%V\", or add \"?force\""
                : "the actor is on worker \"%V\", which holds a lease; that "
                  "worker adds \"?from=%V\", and anyone else \"?force\"",
            &side->id, &side->id);
    }

    if (rc == NGX_OK) {
        rc = ngx_http_rivet_actor_take(record, side->worker.pool);
    }

    if (rc != NGX_AGAIN) {
        ngx_rivet_edit_resume(record->edit, rc);
    }
}


/* Is the record already as the request would leave it? */

static ngx_flag_t
ngx_http_rivet_actor_is_unchanged(ngx_http_rivet_record_t *record)
{
    ngx_str_t          new_owner = ngx_http_rivet_actor_new_owner(record);
    ngx_rivet_actor_t *actor = &record->edit->actor;

    if (record->body == NULL) {
        return actor->destroyed != 0;
    }

    return record->edit->exists && !actor->destroyed
           && ngx_rivet_text_equal(&new_owner, &actor->worker);
}


/* A worker may not have heard of a destruction, and still run the actor. */

static ngx_int_t
ngx_http_rivet_actor_check_owner(ngx_http_rivet_record_t *record)
{
    ngx_str_t               new_owner = ngx_http_rivet_actor_new_owner(record);
    ngx_rivet_actor_t      *actor = &record->edit->actor;
    ngx_http_rivet_call_t  *call = record->call;
    ngx_flag_t              needs_pool;
    ngx_str_t               owner = actor->worker;
    ngx_rivet_worker_info_t info;

    if (ngx_http_rivet_actor_is_unchanged(record)) {
        return ngx_http_rivet_actor_commit(record);
    }

    if (call->from.len
        && (actor->destroyed || !ngx_rivet_text_equal(&call->from, &owner)))
    {
        return ngx_http_rivet_record_refuse(
            record, NGX_HTTP_CONFLICT, "actor.not_owner",
            "the actor is not on worker \"%V\"", &call->from);
    }

    if (call->generation != -1
        && (uint64_t) call->generation != actor->generation) {
        return ngx_http_rivet_record_refuse(
            record, NGX_HTTP_CONFLICT, "actor.not_owner",
            "the actor is in generation %uL, not %O", actor->generation,
            call->generation);
    }

    needs_pool =
        actor->pool.len == 0 && ngx_http_rivet_actor_falls_asleep(record);

    if (owner.len == 0 || ngx_rivet_text_equal(&new_owner, &owner)
        || (ngx_http_rivet_actor_may_take(call) && !needs_pool))
    {
        return ngx_http_rivet_actor_check_new_owner(record);
    }

    if (ngx_http_rivet_actor_may_take(call)
        && ngx_rivet_worker_is_known(record->edit->directory, &owner, &info))
    {
        return ngx_http_rivet_actor_take(record,
                                         ngx_rivet_name_text(&info.pool));
    }

    return ngx_http_rivet_actor_read_worker(record, &owner,
                                            ngx_http_rivet_actor_on_owner);
}


/* A PUT that was meant to scrub a record must not make the actor again. */

static ngx_flag_t
ngx_http_rivet_actor_may_revive(ngx_http_rivet_record_t *record)
{
    ngx_rivet_json_t *body = record->body;

    return ngx_rivet_json_is(ngx_rivet_json_get(body, "destroyed"), FALSE)
           || (body->first == body->last
               && ngx_http_rivet_actor_new_owner(record).len);
}


static ngx_int_t
ngx_http_rivet_actor_put(ngx_http_rivet_record_t *record)
{
    static const char *kept[] = { "worker_id", "generation", "destroyed",
                                  NULL };

    const char       *fault;
    ngx_rivet_actor_t asked, *actor = &record->edit->actor;

    if (actor->destroyed && record->call->from.len == 0
        && !ngx_http_rivet_actor_may_revive(record))
    {
        return ngx_http_rivet_record_refuse(
            record, 410, "actor.destroyed",
            "the actor has been destroyed; DELETE scrubs its record, and a PUT "
            "with \"destroyed\": false makes it again");
    }

    fault = ngx_rivet_actor_read(&asked, record->body);

    if (fault == NULL && asked.destroyed) {
        fault = "\"destroyed\" cannot be set: DELETE destroys an actor";
    }

    if (fault) {
        return ngx_http_rivet_record_refuse(record, NGX_HTTP_BAD_REQUEST,
                                            "api.invalid_request", "%s", fault);
    }

    ngx_http_rivet_record_merge(record, actor->json, kept);

    if (ngx_rivet_actor_read(actor, actor->json) != NULL) {
        return NGX_ERROR;
    }

    return ngx_http_rivet_actor_check_owner(record);
}


ngx_int_t
ngx_http_rivet_api_actors(ngx_http_rivet_call_t *call)
{
    static const ngx_http_rivet_record_kind_t kind = {
        .open = ngx_rivet_edit_actor,
        .put = ngx_http_rivet_actor_put,
        .remove = ngx_http_rivet_actor_check_owner,
        .not_found = "actor.not_found",
    };

    return ngx_http_rivet_record_call(call, &kind);
}
