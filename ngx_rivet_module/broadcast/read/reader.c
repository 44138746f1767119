#include "broadcast/read/reader.h"
#include "broadcast/notice/peers.h"
#include "broadcast/read/batches.h"


#define NGX_RIVET_REQUESTS 32 /* at once */


/* "known" is how far the log was known to go before this head was asked for. */

static void
ngx_rivet_reader_accept(ngx_rivet_log_t *log, const ngx_rivet_head_t *head,
                        const ngx_str_t *etag, ngx_rivet_contact_t *contact,
                        uint64_t known)
{
    const char            *why;
    ngx_flag_t             skip;
    ngx_rivet_log_state_t *state = &log->state;

    skip = state->skip;

    if (skip) {
        state->position = head->last;
        state->skip = 0;
    }

    why = ngx_rivet_rule_follow(head, known, &state->position);

    /* whoever brought it back may have written other batches */

    if (why == NULL && state->head.kind == NGX_RIVET_HEAD_VANISHED) {
        why = "its head has returned";
    }

    if (why || head->first != state->head.first) {
        state->mark = 0;
    }

    /* an old notice must not undo a head that went back */

    if (why) {
        state->noticed = ngx_max(state->noticed, state->head.last);
    }

    if (!ngx_rivet_bus_is_ready(log->logs->task.bus)) {
        state->noticed = ngx_max(state->noticed, head->last);
    }

    state->head = *head;
    ngx_rivet_name_set(&state->etag, etag);
    ngx_rivet_peers_learn(log, contact);

    if (why) {
        ngx_rivet_batches_drop(log, 0);
        ngx_rivet_log_gap(log, why);

    } else {
        (void) ngx_rivet_log_save(log, skip);
    }
}


/* Batches that an earlier head covered are still read. */

static void
ngx_rivet_reader_broken(ngx_rivet_log_t *log, ngx_rivet_op_t *op,
                        const ngx_str_t *error)
{
    ngx_str_t etag = op->result == NGX_RIVET_STORE_OK
                         ? op->etag
                         : ngx_rivet_name_text(&log->listed_etag);

    if (ngx_rivet_name_is(&log->state.etag, &etag)) {
        return;
    }

    ngx_log_error(NGX_LOG_ERR, log->logs->task.bus->log, 0,
                  "invalid head \"%V\": %V", &op->key, error);

    log->state.head.kind = NGX_RIVET_HEAD_BROKEN;
    ngx_rivet_name_set(&log->state.etag, &etag);

    ngx_rivet_log_gap(log, "its head is invalid or unreadable");
}


/* On some stores the If-Match of a writer that has not noticed creates it. */

ngx_flag_t
ngx_rivet_reader_awaits(ngx_rivet_log_t *log)
{
    return log->state.head.kind == NGX_RIVET_HEAD_VANISHED
           && ngx_rivet_elapsed(log->state.marked)
                  < 2 * log->logs->task.bus->timing.poll + NGX_RIVET_READ_WAIT;
}


static void
ngx_rivet_reader_forget(ngx_rivet_log_t *log)
{
    ngx_rivet_log_state_t *state = &log->state;

    if (log->slot != NGX_RIVET_NO_SLOT
        && state->head.kind != NGX_RIVET_HEAD_VANISHED
        && !ngx_rivet_rule_is_finished(&state->head, state->position))
    {
        if (state->head.kind == NGX_RIVET_HEAD_OPEN) {
            state->head.kind = NGX_RIVET_HEAD_VANISHED;
            state->head.last = state->position;
            state->etag.len = 0;
            state->marked = ngx_current_msec;
        }

        ngx_rivet_log_gap(log, "its head has vanished");
    }

    ngx_rivet_batches_drop(log, 0);

    if (ngx_rivet_reader_awaits(log)) {
        log->current = ngx_max(log->current, log->asked);
        ngx_rivet_batches_apply(log);
        return;
    }

    ngx_rivet_log_remove(log);
}


/* NGX_DONE if the log is no more. */

static ngx_int_t
ngx_rivet_reader_learn(ngx_rivet_log_t *log, ngx_rivet_op_t *op)
{
    ngx_int_t           rc;
    ngx_str_t           error = ngx_string("it is over the limit of 64 KiB");
    ngx_rivet_head_t    head;
    ngx_rivet_contact_t contact;

    if (ngx_rivet_log_gives_up(log, &log->head_streak, op)) {

        if (log->listed_etag.len == 0) {
            return NGX_DONE;
        }

        ngx_rivet_reader_broken(log, op, &op->reason);
        return NGX_OK;
    }

    switch (op->result) {

    case NGX_RIVET_STORE_OK:
        rc = ngx_rivet_head_parse(op->pool, &op->body, &head, &error);
        break;

    case NGX_RIVET_STORE_TOO_LARGE:
        rc = NGX_DECLINED;
        break;

    case NGX_RIVET_STORE_MISSING:
        return log->existed ? NGX_DONE : NGX_OK;

    default:
        return NGX_ERROR;
    }

    if (rc == NGX_DECLINED) {
        ngx_rivet_reader_broken(log, op, &error);
        return NGX_OK;
    }

    if (rc == NGX_OK) {
        rc = ngx_rivet_contact_parse(op->pool, &op->body, &contact);
    }

    /* between the two, our own writer or a notice has overtaken this read */

    if (rc == NGX_OK
        && (head.last < log->known || head.last >= log->state.head.last))
    {
        ngx_rivet_reader_accept(log, &head, &op->etag, &contact, log->known);
    }

    return rc;
}


static void
ngx_rivet_reader_on_head(ngx_rivet_op_t *op)
{
    ngx_int_t         rc;
    ngx_rivet_log_t  *log = op->data;
    ngx_rivet_logs_t *logs = log->logs;

    log->op = NULL;
    logs->requests--;

    if (!ngx_rivet_bus_is_leader(logs->task.bus)) {
        return;
    }

    rc = ngx_rivet_reader_learn(log, op);

    if (log->asked >= log->wanted) {
        log->hinted = 0;
    }

    ngx_rivet_batches_drop(log, log->state.head.last);

    /* without a slot, it is only a name that a hint gave */

    if (rc == NGX_DONE || log->slot == NGX_RIVET_NO_SLOT) {
        ngx_rivet_reader_forget(log);

    } else if (rc == NGX_OK) {
        log->current = ngx_max(log->current, log->asked);
        ngx_rivet_batches_apply(log);

    } else {
        ngx_rivet_log_rest(log, op);
    }

    ngx_rivet_task_post(logs->changed);
}


static ngx_int_t
ngx_rivet_reader_ask(ngx_rivet_log_t *log)
{
    log->op = ngx_rivet_store_op(log->logs->task.bus->store, NGX_RIVET_GET,
                                 ngx_rivet_reader_on_head, log, "heads/%V",
                                 ngx_rivet_log_name(log));
    if (log->op == NULL) {
        return NGX_ERROR;
    }

    log->asked = log->logs->clock;
    log->known = log->state.head.last;
    log->existed = log->slot != NGX_RIVET_NO_SLOT;

    log->logs->requests++;

    ngx_rivet_store_send(log->op);

    return NGX_OK;
}


void
ngx_rivet_reader_send(ngx_rivet_logs_t *logs)
{
    ngx_rivet_log_t *log;

    while (logs->requests < NGX_RIVET_REQUESTS
           && !ngx_queue_empty(&logs->waiting)) {
        log = ngx_queue_data(ngx_queue_head(&logs->waiting), ngx_rivet_log_t,
                             turn);

        ngx_rivet_link_move(&log->turn, NULL);

        if ((log->current < log->wanted && log->op == NULL
             && ngx_rivet_reader_ask(log) != NGX_OK)
            || ngx_rivet_batches_fetch(log) != NGX_OK)
        {
            ngx_rivet_log_rest(log, NULL);
        }
    }
}


ngx_int_t
ngx_rivet_reader_offer(ngx_rivet_log_t *log, ngx_rivet_notice_t *notice)
{
    ngx_str_t etag = ngx_rivet_name_text(&notice->etag);

    /* the poller may have seen a later head already */

    if (notice->head.last > log->state.head.last) {
        ngx_rivet_reader_accept(log, &notice->head, &etag, &notice->contact, 0);
    }

    if (!ngx_rivet_bus_is_leader(log->logs->task.bus)) {
        return NGX_ERROR;
    }

    if (notice->body.len) {
        ngx_rivet_batches_supply(log, notice->batch, &notice->body);
    }

    ngx_rivet_batches_apply(log);
    ngx_rivet_task_post(log->logs->changed);

    return NGX_OK;
}


void
ngx_rivet_reader_stop(ngx_rivet_logs_t *logs)
{
    ngx_rivet_log_t *log = NULL;

    while ((log = ngx_rivet_logs_next(logs, log)) != NULL) {
        ngx_rivet_op_drop(&log->op);
        ngx_rivet_batches_drop(log, 0);
    }
}
