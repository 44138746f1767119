/* A transfer's life, and its reads. */

#include "state/transfer.h"
#include "core/timer.h"


/* In each process. A body is copied a few times on its way. */
#define NGX_RIVET_TRANSFERS_MAX ((size_t) 32 * 1024 * 1024)

/* How long a stored save waits for the event that tells of its alarm. */
#define NGX_RIVET_TRANSFER_PUBLISH_WAIT 3000


void
ngx_rivet_transfer_cancel(ngx_rivet_transfer_t *t)
{
    ngx_rivet_event_cancel(&t->end);

    if (t->op) {
        ngx_rivet_store_cancel(t->op);
        t->op = NULL;
    }

    if (t->edit) {
        ngx_rivet_edit_cancel(t->edit);
        t->edit = NULL;
    }
}


static void
ngx_rivet_transfer_cleanup(void *data)
{
    ngx_rivet_transfer_t *t = data;

    ngx_rivet_transfer_cancel(t);
    ngx_rivet_bus_cancel(t->saved->bus, &t->publication);

    t->saved->held -= t->held;
}


static void
ngx_rivet_transfer_on_end(ngx_event_t *ev)
{
    ngx_rivet_transfer_t *t = ev->data;

    t->handler(t);
}


void *
ngx_rivet_transfer_create(ngx_rivet_saved_t *saved, ngx_pool_t *pool,
                          size_t size)
{
    ngx_rivet_transfer_t *t = ngx_pcalloc(pool, size);
    ngx_pool_cleanup_t   *cleanup = t ? ngx_pool_cleanup_add(pool, 0) : NULL;

    if (cleanup == NULL) {
        return NULL;
    }

    cleanup->handler = ngx_rivet_transfer_cleanup;
    cleanup->data = t;

    t->saved = saved;
    t->pool = pool;

    ngx_rivet_timer_init(&t->end, ngx_rivet_transfer_on_end, t, ngx_cycle->log);

    return t;
}


ngx_flag_t
ngx_rivet_transfer_reserve(ngx_rivet_transfer_t *t, size_t size)
{
    /* a small one costs less than its connection, and gets past large ones */

    if (size <= ngx_pagesize * 4) {
        return 1;
    }

    if (size > NGX_RIVET_TRANSFERS_MAX - t->saved->held) {
        return 0;
    }

    t->saved->held += size;
    t->held += size;

    return 1;
}


/* The handler may destroy the pool, so it runs apart from every step. */

void
ngx_rivet_transfer_end(ngx_rivet_transfer_t *t)
{
    ngx_rivet_transfer_cancel(t);

    if (t->publishing && t->result == NGX_RIVET_TRANSFER_OK) {
        ngx_add_timer(&t->end, NGX_RIVET_TRANSFER_PUBLISH_WAIT);

    } else {
        ngx_post_event(&t->end, &ngx_posted_events);
    }
}


void
ngx_rivet_transfer_fail(ngx_rivet_transfer_t       *t,
                        ngx_rivet_transfer_result_e result, const char *fmt,
                        ...)
{
    u_char    buf[NGX_MAX_ERROR_STR];
    va_list   args;
    ngx_str_t reason = { 0, buf };

    va_start(args, fmt);
    reason.len = ngx_vsnprintf(buf, sizeof(buf), fmt, args) - buf;
    va_end(args);

    t->result = result;
    t->text = ngx_rivet_text_copy(t->pool, &reason);

    ngx_rivet_transfer_end(t);
}


ngx_rivet_op_t *
ngx_rivet_transfer_own(ngx_rivet_transfer_t *t, ngx_rivet_op_t *op)
{
    t->op = op;

    if (op == NULL) {
        ngx_rivet_transfer_no_memory(t);

    } else {
        op->limit = NGX_RIVET_SNAPSHOT_MAX;
    }

    return op;
}


ngx_rivet_transfer_t *
ngx_rivet_transfer_answered(ngx_rivet_op_t *op)
{
    ngx_rivet_transfer_t *t = op->data;

    t->op = NULL;

    if (op->result == NGX_RIVET_STORE_OK
        || op->result == NGX_RIVET_STORE_MISSING) {
        return t;
    }

    ngx_rivet_transfer_fail(t,
                            op->result == NGX_RIVET_STORE_TOO_LARGE
                                ? NGX_RIVET_TRANSFER_INVALID
                                : NGX_RIVET_TRANSFER_FAILED,
                            "\"%V\": %V", &op->key, &op->reason);
    return NULL;
}


ngx_flag_t
ngx_rivet_transfer_keep(ngx_rivet_transfer_t *t, ngx_rivet_op_t *op,
                        ngx_str_t *text)
{
    if (!ngx_rivet_transfer_reserve(t, op->body.len)) {
        ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_FAILED,
                                NGX_RIVET_TRANSFERS_BUSY);
        return 0;
    }

    *text = ngx_rivet_text_copy(t->pool, &op->body);

    if (text->data == NULL) {
        ngx_rivet_transfer_no_memory(t);
    }

    return text->data != NULL;
}


ngx_flag_t
ngx_rivet_transfer_set_old(ngx_rivet_transfer_t *t, ngx_rivet_op_t *op)
{
    ngx_int_t rc;
    ngx_str_t text, why;

    if (op->result == NGX_RIVET_STORE_MISSING) {
        ngx_memzero(&t->old, sizeof(ngx_rivet_snapshot_t));
        return 1;
    }

    if (!ngx_rivet_transfer_keep(t, op, &text)) {
        return 0;
    }

    rc = ngx_rivet_snapshot_parse(t->pool, text, &t->old, &why);

    if (rc == NGX_DECLINED) {
        ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0,
                      "invalid state \"%V\": %V", &op->key, &why);

        ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_INVALID, "\"%V\": %V",
                                &op->key, &why);
        return 0;
    }

    t->old.etag = ngx_rivet_text_copy(t->pool, &op->etag);

    if (rc != NGX_OK || t->old.etag.data == NULL) {
        ngx_rivet_transfer_no_memory(t);
        return 0;
    }

    return 1;
}


static void
ngx_rivet_transfer_on_head(ngx_rivet_op_t *op)
{
    ngx_rivet_transfer_t *t = ngx_rivet_transfer_answered(op);

    if (t && ngx_rivet_transfer_set_old(t, op) && t->edit == NULL) {
        t->step(t);
    }
}


/* The edit's pool is about to go. */

static ngx_int_t
ngx_rivet_transfer_copy_record(ngx_rivet_transfer_t *t, ngx_rivet_json_t *json)
{
    ngx_str_t text, why;

    if (ngx_rivet_json_print(json, &text) != NGX_OK) {
        return NGX_ERROR;
    }

    json = ngx_rivet_json_parse(t->pool, &text, NGX_RIVET_JSON_DEPTH, &why);

    return json && ngx_rivet_actor_read(&t->record, json) == NULL
               ? ngx_rivet_record_born(json, &t->born)
               : NGX_ERROR;
}


static void
ngx_rivet_transfer_on_record(ngx_rivet_edit_t *edit)
{
    ngx_rivet_transfer_t *t = edit->data;

    t->edit = NULL;

    if (edit->result != NGX_RIVET_EDIT_OK) {
        ngx_rivet_transfer_fail(t,
                                edit->result == NGX_RIVET_EDIT_INVALID
                                    ? NGX_RIVET_TRANSFER_INVALID
                                    : NGX_RIVET_TRANSFER_FAILED,
                                "%V", &edit->reason);

    } else if (edit->exists
               && ngx_rivet_transfer_copy_record(t, edit->actor.json) != NGX_OK)
    {
        ngx_rivet_transfer_no_memory(t);

    } else if (t->op == NULL) {
        t->step(t);
    }
}


void
ngx_rivet_transfer_read(ngx_rivet_transfer_t *t, ngx_flag_t record,
                        ngx_rivet_transfer_pt step)
{
    t->step = step;

    if (!ngx_rivet_transfer_op(t, NGX_RIVET_GET, ngx_rivet_transfer_on_head,
                               NGX_RIVET_SNAPSHOT_KEY, &t->actor))
    {
        return;
    }

    ngx_rivet_store_send(t->op);

    if (!record) {
        return;
    }

    t->edit = ngx_rivet_edit_actor(t->saved->directory, &t->actor);

    if (t->edit == NULL) {
        ngx_rivet_transfer_no_memory(t);
        return;
    }

    t->edit->handler = ngx_rivet_transfer_on_record;
    t->edit->data = t;

    ngx_rivet_edit_start(t->edit);
}
