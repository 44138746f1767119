/*
 * The REST calls of Rivet's client. Each answers from the actor's record, so
 * each reads it; the steps between return as a content handler does.
 */

#include "http/client/request.h"
#include "http/proxy/find.h"
#include "http/client/key.h"
#include "http/reply.h"


struct ngx_http_rivet_rest_s {
    ngx_http_rivet_finder_t finder;
    ngx_rivet_edit_t       *edit;          /* while it runs */
    unsigned                made_sure : 1; /* that the actor exists */
    unsigned                created : 1;
    unsigned                destroying : 1;
};

typedef struct ngx_http_rivet_rest_s ngx_http_rivet_rest_t;


static ngx_int_t ngx_http_rivet_rest_read(ngx_http_rivet_visit_t *visit);


ngx_int_t
ngx_http_rivet_rest_metadata(ngx_http_request_t *r)
{
    ngx_rivet_json_t *json = ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_literal(json, "runtime", "engine");
    ngx_rivet_json_set_literal(json, "version", "3.0.0");
    ngx_rivet_json_set_uint(json, "envoyProtocolVersion", 8);

    return ngx_http_rivet_send_json(r, NGX_HTTP_OK, json);
}


static ngx_str_t
ngx_http_rivet_rest_text(ngx_rivet_json_t *record, const char *name,
                         const char *otherwise)
{
    ngx_rivet_json_t *value = ngx_rivet_json_get(record, name);

    if (ngx_rivet_json_is(value, STRING)) {
        return value->text;
    }

    return (ngx_str_t){ ngx_strlen(otherwise), (u_char *) otherwise };
}


/* A record that was not made from a key has none of these members. */
static ngx_int_t
ngx_http_rivet_rest_describe(ngx_http_rivet_visit_t *visit,
                             ngx_rivet_json_t *actor, ngx_rivet_json_t *record)
{
    static const char *const texts[][2] = { { "name", "" },
                                            { "namespace", "default" },
                                            { "pool", "default" } };
    static const char *const times[] = { "start_ts", "sleep_ts", "destroy_ts",
                                         "connectable_ts" };

    uint64_t   created;
    ngx_str_t  text = ngx_http_rivet_rest_text(record, "key", "");
    ngx_uint_t i;

    if (ngx_rivet_json_is(ngx_rivet_json_get(record, "key"), STRING)
        && ngx_http_rivet_key_to_slashes(visit->request->pool, &text, &text)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    ngx_rivet_json_set_string(actor, "actor_id", &visit->ctx.actor);
    ngx_rivet_json_set_string(actor, "key", &text);

    for (i = 0; i < sizeof(texts) / sizeof(texts[0]); i++) {
        text = ngx_http_rivet_rest_text(record, texts[i][0], texts[i][1]);
        ngx_rivet_json_set_string(actor, texts[i][0], &text);
    }

    if (ngx_rivet_json_uint(ngx_rivet_json_get(record, "create_ts"), &created)
        != NGX_OK)
    {
        created = 0;
    }

    ngx_rivet_json_set_uint(actor, "create_ts", created);

    for (i = 0; i < sizeof(times) / sizeof(times[0]); i++) {
        (void) ngx_rivet_json_set(actor, times[i], NGX_RIVET_JSON_NULL);
    }

    return NGX_OK;
}


static ngx_flag_t
ngx_http_rivet_rest_creates(ngx_http_rivet_visit_t *visit)
{
    return visit->address.operation == NGX_HTTP_RIVET_OP_GET_OR_CREATE
           || visit->address.operation == NGX_HTTP_RIVET_OP_CREATE;
}


/* "record" is NULL for an empty list. */
static ngx_int_t
ngx_http_rivet_rest_answer(ngx_http_rivet_visit_t *visit,
                           ngx_rivet_json_t       *record)
{
    ngx_rivet_json_t   *json, *actor, *list;
    ngx_http_request_t *r = visit->request;

    json = ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT);

    if (ngx_http_rivet_rest_creates(visit)) {
        actor = ngx_rivet_json_set(json, "actor", NGX_RIVET_JSON_OBJECT);
        ngx_rivet_json_set_flag(json, "created", visit->rest->created);

    } else {
        list = ngx_rivet_json_set(json, "actors", NGX_RIVET_JSON_ARRAY);
        actor = record ? ngx_rivet_json_set(list, NULL, NGX_RIVET_JSON_OBJECT)
                       : NULL;

        (void) ngx_rivet_json_set(
            ngx_rivet_json_set(json, "pagination", NGX_RIVET_JSON_OBJECT),
            "cursor", NGX_RIVET_JSON_NULL);
    }

    if (record && ngx_http_rivet_rest_describe(visit, actor, record) != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_rivet_send_json(r, NGX_HTTP_OK, json);
}


/* It has been made, and its record cannot be read back. */
static ngx_int_t
ngx_http_rivet_rest_answer_as_asked(ngx_http_rivet_visit_t *visit)
{
    ngx_rivet_actor_t actor;

    if (ngx_rivet_actor_init(&actor, visit->request->pool) != NGX_OK) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_rivet_actor_describe(&actor, &visit->address.spec);

    return ngx_http_rivet_rest_answer(visit, actor.json);
}


static ngx_int_t
ngx_http_rivet_rest_duplicate(ngx_http_rivet_visit_t *visit)
{
    return ngx_http_rivet_refuse(visit, NGX_HTTP_CONFLICT,
                                 "actor.duplicate_key",
                                 "An actor with this key exists.");
}


/* A write may have reached the store, so a 503 would be a lie. */
static ngx_int_t
ngx_http_rivet_rest_unsure(ngx_http_rivet_visit_t *visit, ngx_str_t *reason)
{
    ngx_log_error(NGX_LOG_ERR, visit->request->connection->log, 0,
                  "actor \"%V\" may or may not be written: %V",
                  &visit->ctx.actor, reason);

    return ngx_http_rivet_refuse(visit, NGX_HTTP_BAD_GATEWAY,
                                 "guard.upstream_error",
                                 "The store failed. The call may or may not "
                                 "have taken effect.");
}


static ngx_int_t
ngx_http_rivet_rest_made(ngx_http_rivet_finder_t *finder)
{
    ngx_http_rivet_visit_t *visit = finder->data;

    /* sent again, it would meet its own actor, or make a second */

    if (finder->lookup.answer == NGX_RIVET_UNAVAILABLE
        && visit->address.operation == NGX_HTTP_RIVET_OP_CREATE)
    {
        return ngx_http_rivet_rest_unsure(visit, &finder->lookup.reason);
    }

    if (finder->lookup.answer != NGX_RIVET_FOUND) {
        return ngx_http_rivet_door_turn_away(
            visit->request, finder->lookup.answer, &finder->lookup.reason);
    }

    /* a random ID is nobody else's, even if a retry was what found it */

    visit->rest->created =
        finder->lookup.created || !visit->address.spec.key.data;
    visit->rest->made_sure = 1;

    if (!visit->rest->created
        && visit->address.operation == NGX_HTTP_RIVET_OP_CREATE)
    {
        return ngx_http_rivet_rest_duplicate(visit);
    }

    return ngx_http_rivet_rest_read(visit);
}


static ngx_int_t
ngx_http_rivet_rest_find(ngx_http_rivet_visit_t *visit,
                         ngx_rivet_spec_t       *create,
                         ngx_int_t (*found)(ngx_http_rivet_finder_t *finder))
{
    ngx_http_rivet_finder_t *finder = &visit->rest->finder;

    finder->request = visit->request;
    finder->found = found;
    finder->data = visit;
    finder->lookup.id = visit->ctx.actor;
    finder->lookup.create = create;
    finder->lookup.passive = create == NULL;

    return ngx_http_rivet_find(finder);
}


static ngx_int_t
ngx_http_rivet_rest_forbid_destroying(ngx_http_rivet_visit_t *visit)
{
    return ngx_http_rivet_refuse(visit, NGX_HTTP_FORBIDDEN,
                                 "auth.insufficient_permissions",
                                 "Destroying an actor needs "
                                 "\"rivet_destroy on\".");
}


/* The actor has no record, or has been destroyed. */
static ngx_int_t
ngx_http_rivet_rest_absent(ngx_http_rivet_visit_t *visit,
                           ngx_rivet_answer_e      answer)
{
    ngx_http_rivet_operation_e operation = visit->address.operation;

    if (ngx_http_rivet_rest_creates(visit) && visit->conf->create) {
        return ngx_http_rivet_rest_find(visit, &visit->address.spec,
                                        ngx_http_rivet_rest_made);
    }

    if ((operation == NGX_HTTP_RIVET_OP_GET
         || operation == NGX_HTTP_RIVET_OP_GET_FOR_ID)
        && !(answer == NGX_RIVET_NO_RECORD && visit->conf->fallback.len))
    {
        return ngx_http_rivet_rest_answer(visit, NULL);
    }

    return ngx_http_rivet_door_turn_away(visit->request, answer, NULL);
}


static ngx_int_t
ngx_http_rivet_rest_failed(ngx_http_rivet_visit_t *visit,
                           ngx_rivet_edit_t       *edit)
{
    if (visit->rest->destroying && edit->result == NGX_RIVET_EDIT_FAILED) {
        return ngx_http_rivet_rest_unsure(visit, &edit->reason);
    }

    return ngx_http_rivet_door_turn_away(visit->request, NGX_RIVET_UNAVAILABLE,
                                         &edit->reason);
}


/* An ID that the call's namespace does not hold is as good as destroyed. */
static ngx_flag_t
ngx_http_rivet_rest_is_foreign(ngx_http_rivet_visit_t *visit,
                               ngx_rivet_json_t       *record)
{
    ngx_str_t        *asked = &visit->address.spec.space;
    ngx_rivet_json_t *space = ngx_rivet_json_get(record, "namespace");

    return visit->address.spec.name.len == 0 && asked->len
           && ngx_rivet_json_is(space, STRING)
           && !ngx_rivet_text_equal(asked, &space->text);
}


static ngx_int_t
ngx_http_rivet_rest_decide(ngx_http_rivet_visit_t *visit,
                           ngx_rivet_edit_t       *edit)
{
    static const ngx_str_t nothing = ngx_string("{}");

    ngx_flag_t             read = edit->result == NGX_RIVET_EDIT_OK;
    ngx_http_rivet_rest_t *rest = visit->rest;

    if (rest->made_sure) {
        return read && edit->exists
                   ? ngx_http_rivet_rest_answer(visit, edit->actor.json)
                   : ngx_http_rivet_rest_answer_as_asked(visit);
    }

    if (!read) {
        return ngx_http_rivet_rest_failed(visit, edit);
    }

    if (!edit->exists) {
        return ngx_http_rivet_rest_absent(visit, NGX_RIVET_NO_RECORD);
    }

    if (ngx_http_rivet_rest_is_foreign(visit, edit->actor.json)) {
        return ngx_http_rivet_rest_absent(visit, NGX_RIVET_DESTROYED);
    }

    if (visit->address.operation == NGX_HTTP_RIVET_OP_DESTROY) {
        return ngx_http_rivet_send(visit->request, NGX_HTTP_OK,
                                   "application/json", &nothing);
    }

    if (edit->actor.destroyed) {
        return ngx_http_rivet_rest_absent(visit, NGX_RIVET_DESTROYED);
    }

    return visit->address.operation == NGX_HTTP_RIVET_OP_CREATE
               ? ngx_http_rivet_rest_duplicate(visit)
               : ngx_http_rivet_rest_answer(visit, edit->actor.json);
}


static void
ngx_http_rivet_rest_on_edit(ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_visit_t *visit = edit->data;
    ngx_http_request_t     *r = visit->request;
    ngx_connection_t       *c = r->connection;

    ngx_http_set_log_request(c->log, r);

    visit->rest->edit = NULL;
    r->read_event_handler = ngx_http_block_reading;

    ngx_http_finalize_request(r, ngx_http_rivet_rest_decide(visit, edit));
    ngx_http_run_posted_requests(c);
}


static ngx_int_t
ngx_http_rivet_rest_destroy(ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_visit_t *visit = edit->data;

    if (!edit->exists || edit->actor.destroyed
        || ngx_http_rivet_rest_is_foreign(visit, edit->actor.json))
    {
        return NGX_DONE;
    }

    visit->rest->destroying = 1;

    ngx_rivet_actor_destroy(&edit->actor);

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_rest_read(ngx_http_rivet_visit_t *visit)
{
    ngx_rivet_edit_t           *edit;
    ngx_http_request_t         *r = visit->request;
    ngx_http_rivet_main_conf_t *rmcf;

    rmcf = ngx_http_get_module_main_conf(r, ngx_http_rivet_module);

    edit = ngx_rivet_edit_actor(rmcf->directory, &visit->ctx.actor);
    if (edit == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (visit->address.operation == NGX_HTTP_RIVET_OP_DESTROY) {
        edit->change = ngx_http_rivet_rest_destroy;
    }

    edit->handler = ngx_http_rivet_rest_on_edit;
    edit->data = visit;
    visit->rest->edit = edit;

    r->read_event_handler = ngx_http_test_reading;
    r->write_event_handler = ngx_http_request_empty_handler;
    r->main->count++;

    ngx_rivet_edit_start(edit);

    return NGX_DONE;
}


static ngx_int_t
ngx_http_rivet_rest_looked(ngx_http_rivet_finder_t *finder)
{
    ngx_rivet_answer_e      answer = finder->lookup.answer;
    ngx_http_rivet_visit_t *visit = finder->data;

    if (answer == NGX_RIVET_UNAVAILABLE) {
        return ngx_http_rivet_door_turn_away(visit->request, answer,
                                             &finder->lookup.reason);
    }

    if (visit->address.operation == NGX_HTTP_RIVET_OP_DESTROY
        && answer != NGX_RIVET_NO_RECORD)
    {
        return ngx_http_rivet_rest_forbid_destroying(visit);
    }

    if (answer == NGX_RIVET_NO_RECORD || answer == NGX_RIVET_DESTROYED) {
        return ngx_http_rivet_rest_absent(visit, answer);
    }

    return ngx_http_rivet_rest_read(visit);
}


static void
ngx_http_rivet_rest_cleanup(void *data)
{
    ngx_http_rivet_rest_t *rest = data;

    if (rest->edit) {
        ngx_rivet_edit_cancel(rest->edit);
        rest->edit = NULL;
    }
}


ngx_int_t
ngx_http_rivet_rest_handler(ngx_http_rivet_visit_t *visit)
{
    ngx_flag_t                  destroys;
    ngx_http_cleanup_t         *cln;
    ngx_http_rivet_door_conf_t *conf = visit->conf;

    if (visit->address.operation == NGX_HTTP_RIVET_OP_LIST) {
        return conf->fallback.len
                   ? ngx_http_rivet_door_fall_back(visit)
                   : ngx_http_rivet_refuse(visit, NGX_HTTP_BAD_REQUEST,
                                           "actor.invalid_listing",
                                           "Give one ID as \"actor_ids\", or "
                                           "\"name\" and \"key\".");
    }

    destroys = visit->address.operation == NGX_HTTP_RIVET_OP_DESTROY;

    if (destroys && !conf->destroy && conf->fallback.len == 0) {
        return ngx_http_rivet_rest_forbid_destroying(visit);
    }

    cln = ngx_http_cleanup_add(visit->request, sizeof(ngx_http_rivet_rest_t));
    if (cln == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    visit->rest = cln->data;
    ngx_memzero(visit->rest, sizeof(ngx_http_rivet_rest_t));

    cln->handler = ngx_http_rivet_rest_cleanup;

    if (destroys ? conf->destroy
                 : ngx_http_rivet_rest_creates(visit) && conf->create)
    {
        return ngx_http_rivet_rest_read(visit);
    }

    /* lookups share their reads, and bound those that find nothing */

    return ngx_http_rivet_rest_find(visit, NULL, ngx_http_rivet_rest_looked);
}
