/*
 * The REST calls of Rivet's client. Each begins with a lookup, so that calls
 * share their reads and their limits with all other requests. The steps return
 * as a content handler does.
 */

#include "http/client/client.h"
#include "http/find.h"
#include "http/client/key.h"
#include "http/reply.h"
#include "http/wait.h"


struct ngx_http_rivet_rest_s {
    ngx_http_rivet_finder_t finder;
    ngx_rivet_edit_t       *edit; /* while it runs */
    unsigned                destroying : 1;
};

typedef struct ngx_http_rivet_rest_s ngx_http_rivet_rest_t;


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

    return ngx_rivet_text_of(otherwise);
}


/* A record that was not made from a key has none of these members. */
static ngx_int_t
ngx_http_rivet_rest_describe(ngx_http_rivet_ctx_t *ctx, ngx_rivet_json_t *actor,
                             ngx_rivet_json_t *record)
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
        && ngx_http_rivet_key_to_slashes(ctx->request->pool, &text, &text)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    ngx_rivet_json_set_string(actor, "actor_id", &ctx->address.id);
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


/* A random ID is nobody else's, even if a retry was what found it. */
#define ngx_http_rivet_rest_created(ctx)                                       \
    ((ctx)->rest->finder.lookup.created || !(ctx)->address.spec.key.data)


/* "record" is NULL for an empty list. */
static ngx_int_t
ngx_http_rivet_rest_answer(ngx_http_rivet_ctx_t *ctx, ngx_rivet_json_t *record)
{
    ngx_rivet_json_t   *json, *actor, *list;
    ngx_http_request_t *r = ctx->request;

    json = ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT);

    if (ngx_http_rivet_address_creates(&ctx->address)) {
        actor = ngx_rivet_json_set(json, "actor", NGX_RIVET_JSON_OBJECT);
        ngx_rivet_json_set_flag(json, "created",
                                ngx_http_rivet_rest_created(ctx));

    } else {
        list = ngx_rivet_json_set(json, "actors", NGX_RIVET_JSON_ARRAY);
        actor = record ? ngx_rivet_json_set(list, NULL, NGX_RIVET_JSON_OBJECT)
                       : NULL;

        (void) ngx_rivet_json_set(
            ngx_rivet_json_set(json, "pagination", NGX_RIVET_JSON_OBJECT),
            "cursor", NGX_RIVET_JSON_NULL);
    }

    if (record && ngx_http_rivet_rest_describe(ctx, actor, record) != NGX_OK) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_rivet_send_json(r, NGX_HTTP_OK, json);
}


/* A write may have reached the store, so a 503 would be a lie. */
static ngx_int_t
ngx_http_rivet_rest_unsure(ngx_http_rivet_ctx_t *ctx, ngx_str_t *reason)
{
    ngx_log_error(NGX_LOG_ERR, ctx->request->connection->log, 0,
                  "actor \"%V\" may or may not be written: %V",
                  &ctx->address.id, reason);

    return ngx_http_rivet_fail(ctx, NGX_HTTP_BAD_GATEWAY,
                               "guard.upstream_error",
                               "The store failed. The call may or may not "
                               "have taken effect.");
}


static ngx_int_t
ngx_http_rivet_rest_forbid_destroying(ngx_http_rivet_ctx_t *ctx)
{
    return ngx_http_rivet_fail(ctx, NGX_HTTP_FORBIDDEN,
                               "auth.insufficient_permissions",
                               "Destroying an actor needs "
                               "\"rivet_destroy on\".");
}


/* The actor has no record, or has been destroyed. */
static ngx_int_t
ngx_http_rivet_rest_absent(ngx_http_rivet_ctx_t *ctx, ngx_rivet_answer_e answer)
{
    ngx_rivet_lookup_t        *lookup = &ctx->rest->finder.lookup;
    ngx_http_rivet_operation_e operation = ctx->address.operation;

    if ((operation == NGX_HTTP_RIVET_OP_GET
         || operation == NGX_HTTP_RIVET_OP_GET_FOR_ID)
        && !(answer == NGX_RIVET_NO_RECORD && ctx->conf->fallback.len))
    {
        return ngx_http_rivet_rest_answer(ctx, NULL);
    }

    lookup->answer = answer;

    return ngx_http_rivet_fail_lookup(ctx, lookup);
}


/* An ID that the call's namespace does not hold is as good as destroyed. */
static ngx_flag_t
ngx_http_rivet_rest_is_foreign(ngx_http_rivet_ctx_t *ctx,
                               ngx_rivet_json_t     *record)
{
    ngx_str_t        *asked = &ctx->address.spec.space;
    ngx_rivet_json_t *space = ngx_rivet_json_get(record, "namespace");

    return ctx->address.spec.name.len == 0 && asked->len
           && ngx_rivet_json_is(space, STRING)
           && !ngx_rivet_text_equal(asked, &space->text);
}


static ngx_int_t
ngx_http_rivet_rest_destroyed(ngx_http_rivet_ctx_t *ctx, ngx_rivet_edit_t *edit)
{
    static const ngx_str_t nothing = ngx_string("{}");

    ngx_rivet_lookup_t *lookup = &ctx->rest->finder.lookup;

    if (ctx->rest->destroying && edit->result == NGX_RIVET_EDIT_FAILED) {
        return ngx_http_rivet_rest_unsure(ctx, &edit->reason);
    }

    if (edit->result != NGX_RIVET_EDIT_OK) {
        lookup->answer = NGX_RIVET_UNAVAILABLE;
        lookup->cause = ngx_rivet_edit_cause(edit);
        lookup->reason = edit->reason;

        return ngx_http_rivet_fail_lookup(ctx, lookup);
    }

    if (!edit->exists) {
        return ngx_http_rivet_rest_absent(ctx, NGX_RIVET_NO_RECORD);
    }

    if (ngx_http_rivet_rest_is_foreign(ctx, edit->actor.json)) {
        return ngx_http_rivet_rest_absent(ctx, NGX_RIVET_DESTROYED);
    }

    return ngx_http_rivet_send(ctx->request, NGX_HTTP_OK, "application/json",
                               &nothing);
}


static void
ngx_http_rivet_rest_on_edit(ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_ctx_t *ctx = edit->data;

    ctx->rest->edit = NULL;

    ngx_http_rivet_resume(ctx->request);
    ngx_http_rivet_finish(ctx->request,
                          ngx_http_rivet_rest_destroyed(ctx, edit));
}


static ngx_int_t
ngx_http_rivet_rest_change(ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_ctx_t *ctx = edit->data;

    if (!edit->exists || edit->actor.destroyed
        || ngx_http_rivet_rest_is_foreign(ctx, edit->actor.json))
    {
        return NGX_DONE;
    }

    ctx->rest->destroying = 1;

    return ngx_rivet_saved_destroy(
        &ngx_http_rivet_main_conf(ctx->request)->saved, edit);
}


static ngx_int_t
ngx_http_rivet_rest_destroy(ngx_http_rivet_ctx_t *ctx)
{
    ngx_rivet_edit_t   *edit;
    ngx_http_request_t *r = ctx->request;

    if (!ctx->conf->destroy) {
        return ngx_http_rivet_rest_forbid_destroying(ctx);
    }

    edit = ngx_rivet_edit_actor(ngx_http_rivet_main_conf(r)->directory,
                                &ctx->address.id);
    if (edit == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    edit->change = ngx_http_rivet_rest_change;
    edit->handler = ngx_http_rivet_rest_on_edit;
    edit->data = ctx;
    ctx->rest->edit = edit;

    ngx_rivet_edit_start(edit);

    return ngx_http_rivet_suspend(r);
}


static ngx_int_t
ngx_http_rivet_rest_run(ngx_http_rivet_ctx_t *ctx)
{
    ngx_int_t                  rc;
    ngx_rivet_lookup_t        *lookup = &ctx->rest->finder.lookup;
    ngx_http_rivet_operation_e operation = ctx->address.operation;

    rc = ngx_http_rivet_find(&ctx->rest->finder);
    if (rc != NGX_OK) {
        return rc;
    }

    /* an actor can be destroyed whatever is wrong with its worker's record */

    if (operation == NGX_HTTP_RIVET_OP_DESTROY
        && lookup->answer != NGX_RIVET_NO_RECORD
        && (lookup->answer != NGX_RIVET_UNAVAILABLE
            || lookup->cause == NGX_RIVET_CAUSE_RECORD))
    {
        return ngx_http_rivet_rest_destroy(ctx);
    }

    if (lookup->answer == NGX_RIVET_NO_RECORD
        || lookup->answer == NGX_RIVET_DESTROYED)
    {
        return ngx_http_rivet_rest_absent(ctx, lookup->answer);
    }

    /* sent again, a creation would meet its own actor, or make a second */

    if (lookup->record == NULL) {
        return lookup->unsure && operation == NGX_HTTP_RIVET_OP_CREATE
                   ? ngx_http_rivet_rest_unsure(ctx, &lookup->reason)
                   : ngx_http_rivet_fail_lookup(ctx, lookup);
    }

    if (ngx_http_rivet_rest_is_foreign(ctx, lookup->record)) {
        return ngx_http_rivet_rest_absent(ctx, NGX_RIVET_DESTROYED);
    }

    if (operation == NGX_HTTP_RIVET_OP_CREATE
        && !ngx_http_rivet_rest_created(ctx)) {
        return ngx_http_rivet_fail(ctx, NGX_HTTP_CONFLICT,
                                   "actor.duplicate_key",
                                   "An actor with this key exists.");
    }

    return ngx_http_rivet_rest_answer(ctx, lookup->record);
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
ngx_http_rivet_rest(ngx_http_rivet_ctx_t *ctx)
{
    ngx_flag_t                 destroys;
    ngx_http_rivet_rest_t     *rest = ctx->rest;
    ngx_http_rivet_loc_conf_t *conf = ctx->conf;

    if (rest && rest->finder.state) {
        return ngx_http_rivet_rest_run(ctx);
    }

    if (ctx->address.operation == NGX_HTTP_RIVET_OP_LIST) {
        return conf->fallback.len
                   ? ngx_http_rivet_fall_back(ctx)
                   : ngx_http_rivet_fail(ctx, NGX_HTTP_BAD_REQUEST,
                                         "actor.invalid_listing",
                                         "Give one ID as \"actor_ids\", or "
                                         "\"name\" and \"key\".");
    }

    destroys = ctx->address.operation == NGX_HTTP_RIVET_OP_DESTROY;

    if (destroys && !conf->destroy && conf->fallback.len == 0) {
        return ngx_http_rivet_rest_forbid_destroying(ctx);
    }

    rest =
        ngx_http_rivet_wait_create(ctx->request, sizeof(ngx_http_rivet_rest_t),
                                   ngx_http_rivet_rest_cleanup);
    if (rest == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rest->finder.request = ctx->request;
    rest->finder.lookup = (ngx_rivet_lookup_t){
        .id = ctx->address.id,
        .create = ctx->may_create ? &ctx->address.spec : NULL,
        .passive = 1,
        .wants_record = !destroys,
        .keeps_absence = conf->fallback.len != 0,
    };

    ctx->rest = rest;

    return ngx_http_rivet_rest_run(ctx);
}
