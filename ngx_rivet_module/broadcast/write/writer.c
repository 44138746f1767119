#include "broadcast/write/writer.h"
#include "broadcast/notice/peers.h"
#include "broadcast/notice/sender.h"
#include "broadcast/read/reader.h"
#include "broadcast/write/announce.h"
#include "broadcast/write/queue.h"
#include "core/digest.h"


#define NGX_RIVET_BACKOFF_MIN 25   /* ms */
#define NGX_RIVET_BACKOFF_MAX 1000 /* ms */


struct ngx_rivet_writer_s {
    ngx_rivet_task_t       task;
    ngx_rivet_logs_t      *logs;
    ngx_rivet_announcer_t *announcer;
    ngx_rivet_sender_t    *sender;
    ngx_rivet_append_t     append; /* a copy of the shared one */
    ngx_str_t              body;   /* on the heap */
    ngx_rivet_found_e      found;
    ngx_uint_t             failures;
    uint64_t               first; /* what the sweeper wants the head to say */

    ngx_rivet_head_t    head;
    ngx_rivet_name_t    etag;
    ngx_rivet_contact_t contact;
    ngx_str_t           text; /* on the heap */
    ngx_msec_t          read;

    unsigned has_head : 1;
    unsigned was_read : 1; /* for this batch, at the time "read" */
    unsigned announced : 1;
    unsigned offered : 1;
};


void
ngx_rivet_writer_trim(ngx_rivet_writer_t *writer, uint64_t first)
{
    writer->first = first;
}


void
ngx_rivet_writer_wake(ngx_rivet_writer_t *writer)
{
    if (writer->task.op == NULL && !writer->task.timer.timer_set
        && !ngx_rivet_queue_is_empty(ngx_rivet_shared(writer->task.bus)))
    {
        ngx_rivet_task_post(&writer->task);
    }
}


/* Events gather meanwhile, so a store that throttles gets larger batches. */

static void
ngx_rivet_writer_back_off(ngx_rivet_writer_t *writer)
{
    ngx_msec_t delay;

    delay = (ngx_msec_t) NGX_RIVET_BACKOFF_MIN << ngx_min(writer->failures, 8);
    writer->failures++;

    ngx_rivet_task_schedule(&writer->task, ngx_current_msec,
                            ngx_min(delay, NGX_RIVET_BACKOFF_MAX));
}


static void
ngx_rivet_writer_finish(ngx_rivet_writer_t *writer, const ngx_str_t *reason)
{
    if (ngx_rivet_queue_settle(writer->task.bus, &writer->append, reason)
        != NGX_OK) {
        return;
    }

    ngx_free(writer->body.data);
    ngx_str_null(&writer->body);

    writer->failures = 0;
    writer->was_read = 0;
    writer->found = NGX_RIVET_BATCH_UNSEEN;
    writer->announced = 0;
    writer->offered = 0;

    ngx_rivet_writer_wake(writer);
}


/* Begins each handler. NULL if there is nothing more for it to do. */

static ngx_rivet_writer_t *
ngx_rivet_writer_answered(ngx_rivet_op_t *op)
{
    ngx_rivet_writer_t *writer = ngx_rivet_task_answered(op);

    if (writer == NULL) {
        return NULL;
    }

    switch (op->result) {

    case NGX_RIVET_STORE_DENIED:
        writer->has_head = 0;

        if (writer->body.data
            || ngx_rivet_queue_seal(writer->task.bus, &writer->append,
                                    &writer->body)
                   == NGX_OK)
        {
            ngx_rivet_writer_finish(writer, &op->reason);
        }

        return NULL;

    case NGX_RIVET_STORE_THROTTLED:
        writer->failures = ngx_max(writer->failures, 3);
        ngx_rivet_writer_back_off(writer);
        return NULL;

    case NGX_RIVET_STORE_FAILED:
        ngx_rivet_writer_back_off(writer);
        return NULL;

    default:
        ngx_rivet_writer_wake(writer);
        return writer;
    }
}


/* A request for "batch", or for the head if that is 0. */

static ngx_rivet_op_t *
ngx_rivet_writer_op(ngx_rivet_writer_t *writer, ngx_rivet_method_e method,
                    ngx_rivet_op_pt handler, uint64_t batch)
{
    ngx_str_t log = ngx_rivet_name_text(&writer->append.log);

    return ngx_rivet_task_op(&writer->task, method, handler,
                             batch ? "batches/%V/%uL" : "heads/%V", &log,
                             batch);
}


static void
ngx_rivet_writer_keep_head(ngx_rivet_writer_t *writer, ngx_rivet_op_t *op)
{
    u_char *text = ngx_alloc(op->body.len + 1, writer->task.bus->log);

    if (text == NULL
        || ngx_rivet_contact_parse(op->pool, &op->body, &writer->contact)
               != NGX_OK)
    {
        ngx_free(text);
        ngx_rivet_writer_back_off(writer);
        return;
    }

    (void) ngx_sprintf(text, "%V", &op->body);

    ngx_free(writer->text.data);
    writer->text = (ngx_str_t){ op->body.len, text };

    ngx_rivet_name_set(&writer->etag, &op->etag);

    writer->has_head = 1;
    writer->was_read = 1;
    writer->read = ngx_current_msec;

    if (writer->head.kind != NGX_RIVET_HEAD_NONE && !writer->append.had_head) {
        writer->append.had_head = 1;
        (void) ngx_rivet_queue_save(writer->task.bus, &writer->append);
    }
}


static void
ngx_rivet_writer_on_head_read(ngx_rivet_op_t *op)
{
    ngx_str_t           error;
    ngx_rivet_writer_t *writer = ngx_rivet_writer_answered(op);

    if (writer == NULL) {
        return;
    }

    if (op->result != NGX_RIVET_STORE_OK) {
        writer->head = (ngx_rivet_head_t){ op->result == NGX_RIVET_STORE_MISSING
                                               ? NGX_RIVET_HEAD_NONE
                                               : NGX_RIVET_HEAD_BROKEN,
                                           1, 0 };
        ngx_str_set(&op->body, "");

    } else if (ngx_rivet_head_parse(op->pool, &op->body, &writer->head, &error)
               == NGX_ERROR)
    {
        ngx_rivet_writer_back_off(writer);
        return;
    }

    ngx_rivet_writer_keep_head(writer, op);
}


static void
ngx_rivet_writer_on_head_written(ngx_rivet_op_t *op)
{
    ngx_rivet_writer_t *writer = ngx_rivet_writer_answered(op);

    if (writer && op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_writer_keep_head(writer, op);

    } else if (writer) {
        ngx_rivet_writer_back_off(writer);
    }
}


static ngx_int_t
ngx_rivet_writer_cover(ngx_rivet_writer_t *writer)
{
    ngx_str_t       old = writer->text;
    ngx_rivet_op_t *op;

    op = ngx_rivet_writer_op(writer, NGX_RIVET_PUT,
                             ngx_rivet_writer_on_head_written, 0);
    if (op == NULL) {
        return NGX_ERROR;
    }

    if (writer->head.kind == NGX_RIVET_HEAD_NONE) {
        op->create = 1;

    } else {
        op->if_match = ngx_rivet_name_text(&writer->etag);
    }

    /* unless this write is answered with success, the head is read again */

    writer->has_head = 0;
    writer->head.kind = NGX_RIVET_HEAD_OPEN;
    writer->head.last = writer->append.batch;

    if (writer->first > writer->head.first
        && writer->first <= writer->head.last) {
        writer->head.first = writer->first;
    }

    if (ngx_rivet_peers_introduce(writer->logs, op->pool, &old) != NGX_OK) {
        return NGX_ERROR;
    }

    return ngx_rivet_head_print(op->pool, &old, &writer->head, &op->body);
}


static void
ngx_rivet_writer_found(ngx_rivet_writer_t *writer, ngx_rivet_found_e found)
{
    writer->found = found;

    /* only the conditional write of a head can go by an earlier reading */

    if (found != NGX_RIVET_BATCH_OURS
        || writer->head.last >= writer->append.batch) {
        writer->has_head = 0;
    }
}


static void
ngx_rivet_writer_on_batch_read(ngx_rivet_op_t *op)
{
    ngx_rivet_writer_t *writer = ngx_rivet_writer_answered(op);

    if (writer == NULL) {
        return;
    }

    if (op->result == NGX_RIVET_STORE_MISSING) {
        ngx_rivet_writer_found(writer, NGX_RIVET_BATCH_UNSEEN);
        ngx_rivet_writer_back_off(writer);

    } else if (op->result == NGX_RIVET_STORE_OK
               && ngx_rivet_text_equal(&op->body, &writer->body))
    {
        /* the events' IDs make it ours, not merely equal */
        ngx_rivet_writer_found(writer, NGX_RIVET_BATCH_OURS);

    } else {
        ngx_rivet_writer_found(writer, NGX_RIVET_BATCH_THEIRS);
    }
}


static void
ngx_rivet_writer_on_batch_written(ngx_rivet_op_t *op)
{
    ngx_rivet_writer_t *writer = ngx_rivet_writer_answered(op);

    if (writer == NULL) {
        return;
    }

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_writer_found(writer, NGX_RIVET_BATCH_OURS);
        return;
    }

    op = ngx_rivet_writer_op(writer, NGX_RIVET_GET,
                             ngx_rivet_writer_on_batch_read,
                             writer->append.batch);
    if (op == NULL) {
        ngx_rivet_writer_back_off(writer);
        return;
    }

    op->limit = NGX_RIVET_BATCH_WRITE_MAX;

    ngx_rivet_store_send(op);
}


static ngx_int_t
ngx_rivet_writer_store(ngx_rivet_writer_t *writer)
{
    ngx_rivet_op_t *op;

    op = ngx_rivet_writer_op(writer, NGX_RIVET_PUT,
                             ngx_rivet_writer_on_batch_written,
                             writer->append.batch);
    if (op == NULL) {
        return NGX_ERROR;
    }

    op->create = 1;
    op->body = writer->body;

    return NGX_OK;
}


/* The head that covers our batch will cover theirs too. */

static ngx_int_t
ngx_rivet_writer_adopt(ngx_rivet_writer_t *writer)
{
    writer->append.batch = ngx_max(writer->append.batch, writer->head.last) + 1;
    writer->found = NGX_RIVET_BATCH_UNSEEN;
    writer->announced = 0;

    ngx_rivet_writer_wake(writer);

    return ngx_rivet_queue_save(writer->task.bus, &writer->append);
}


static ngx_int_t
ngx_rivet_writer_new_log(ngx_rivet_writer_t *writer)
{
    u_char            hex[NGX_RIVET_LOG_RANDOM];
    ngx_rivet_name_t *log;

    if (ngx_rivet_random_hex(hex, sizeof(hex)) != NGX_OK) {
        return NGX_ERROR;
    }

    log = &writer->append.log;
    log->len = ngx_sprintf(log->data, "%V.%*s", &writer->task.bus->node,
                           sizeof(hex), hex)
               - log->data;

    writer->append.had_head = 0;
    writer->append.batch = 1;

    writer->head = (ngx_rivet_head_t){ NGX_RIVET_HEAD_NONE, 1, 0 };
    writer->text.len = 0;
    writer->first = 0;
    writer->read = ngx_current_msec;
    writer->has_head = 1;
    writer->was_read = 1;
    writer->found = NGX_RIVET_BATCH_UNSEEN;
    writer->announced = 0;

    ngx_rivet_writer_wake(writer);

    return ngx_rivet_queue_save(writer->task.bus, &writer->append);
}


/* The batch is in the log; publishers are answered once it is applied here. */

static ngx_int_t
ngx_rivet_writer_apply(ngx_rivet_writer_t *writer)
{
    ngx_str_t          name = ngx_rivet_name_text(&writer->append.log);
    ngx_rivet_log_t   *log;
    ngx_rivet_notice_t notice = { .log = writer->append.log,
                                  .batch = writer->append.batch,
                                  .head = writer->head,
                                  .etag = writer->etag,
                                  .contact = writer->contact,
                                  .body = writer->body };

    if (!writer->offered) {
        log = ngx_rivet_logs_get(writer->logs, &name);

        if (log == NULL || ngx_rivet_reader_offer(log, &notice) != NGX_OK) {
            return NGX_ERROR;
        }

        writer->offered = 1;

        ngx_rivet_sender_tell(writer->sender, &notice);
    }

    log = ngx_rivet_logs_find(writer->logs, &name);

    /* a head that has since vanished or gone back has made a gap instead */

    if (log == NULL
        || log->state.position
               >= ngx_min(writer->append.batch, log->state.head.last))
    {
        ngx_rivet_logs_deliver_pending_gap(writer->logs);
        ngx_rivet_writer_finish(writer, NULL);
    }

    return NGX_OK;
}


/*
 * On some stores If-Match creates a missing key, which would bring a swept log
 * back. So the head must have been there a moment ago, by our own reading or by
 * the poller's.
 */

static ngx_flag_t
ngx_rivet_writer_knows_head(ngx_rivet_writer_t *writer)
{
    ngx_str_t        name = ngx_rivet_name_text(&writer->append.log);
    ngx_str_t        etag = ngx_rivet_name_text(&writer->etag);
    ngx_msec_t       moment = 2 * writer->task.bus->timing.poll + 1000;
    ngx_rivet_log_t *log;

    if (!writer->has_head) {
        return 0;
    }

    if (writer->was_read && ngx_rivet_elapsed(writer->read) < moment) {
        return 1;
    }

    log = ngx_rivet_logs_find(writer->logs, &name);

    return log
           && ngx_rivet_elapsed(ngx_rivet_shared(writer->task.bus)->listed)
                  <= moment
           && ngx_rivet_name_is(&log->state.etag, &etag);
}


/* Leaves the request to send, if any, in "op". */

static ngx_int_t
ngx_rivet_writer_step(ngx_rivet_writer_t *writer)
{
    static ngx_str_t swept =
        ngx_string("the batch was swept before it could be confirmed; "
                   "the event may have been delivered");

    ngx_rivet_op_t     *op;
    ngx_rivet_append_t *append = &writer->append;

    if (writer->offered) {
        return ngx_rivet_writer_apply(writer);
    }

    if (append->log.len == 0) {
        return ngx_rivet_writer_new_log(writer);
    }

    if (!ngx_rivet_writer_knows_head(writer)) {
        writer->has_head = 0;

        op = ngx_rivet_writer_op(writer, NGX_RIVET_GET,
                                 ngx_rivet_writer_on_head_read, 0);

        return op ? NGX_OK : NGX_ERROR;
    }

    if (append->start == append->end) {
        append->batch = writer->head.last + 1;
    }

    if (writer->body.data == NULL
        && ngx_rivet_queue_seal(writer->task.bus, &writer->append,
                                &writer->body)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    switch (ngx_rivet_rule_append(&writer->head, append->had_head,
                                  append->batch, writer->found))
    {
    case NGX_RIVET_APPEND_STORE:
        return ngx_rivet_writer_store(writer);

    case NGX_RIVET_APPEND_ADOPT:
        return ngx_rivet_writer_adopt(writer);

    case NGX_RIVET_APPEND_COVER:
        return ngx_rivet_writer_cover(writer);

    case NGX_RIVET_APPEND_DONE:
        return ngx_rivet_writer_apply(writer);

    case NGX_RIVET_APPEND_MOVE:
        return ngx_rivet_writer_new_log(writer);

    default:
        ngx_rivet_writer_finish(writer, &swept);
        return NGX_OK;
    }
}


/*
 * The hint goes out beside the batch: by the time that a reader has seen it and
 * asks for the head, the head is there as a rule.
 */

static void
ngx_rivet_writer_announce(ngx_rivet_writer_t *writer)
{
    if (writer->body.data && !writer->announced
        && (!ngx_rivet_batch_is_blank(&writer->body)
            || writer->append.batch == 1))
    {
        writer->announced = 1;
        ngx_rivet_announce(writer->announcer, &writer->append.log,
                           writer->append.batch);
    }
}


static void
ngx_rivet_writer_run(void *data)
{
    ngx_rivet_writer_t *writer = data;
    ngx_rivet_append_t *append = &writer->append;
    ngx_msec_t          pause = ngx_rivet_queue_pause(writer->task.bus, append);

    if (writer->task.op
        || ngx_rivet_queue_is_empty(ngx_rivet_shared(writer->task.bus)))
    {
        return;
    }

    if (append->start == append->end
        && ngx_rivet_elapsed(append->sealed) < pause) {
        ngx_rivet_task_schedule(&writer->task, append->sealed, pause);
        return;
    }

    if (ngx_rivet_writer_step(writer) != NGX_OK) {
        ngx_rivet_op_drop(&writer->task.op);
        ngx_rivet_writer_back_off(writer);

    } else if (writer->task.op) {
        ngx_rivet_store_send(writer->task.op);
        ngx_rivet_writer_announce(writer);
    }
}


static void
ngx_rivet_writer_cleanup(void *data)
{
    ngx_rivet_writer_t *writer = data;

    ngx_free(writer->body.data);
    ngx_free(writer->text.data);
}


ngx_rivet_writer_t *
ngx_rivet_writer_create(ngx_rivet_logs_t *logs, ngx_pool_t *pool)
{
    ngx_rivet_writer_t   *writer;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(logs->task.bus);

    writer =
        ngx_rivet_task_create(logs->task.bus, pool, sizeof(*writer),
                              ngx_rivet_writer_run, ngx_rivet_writer_cleanup);
    if (writer == NULL) {
        return NULL;
    }

    ngx_rivet_shared_lock(shared);
    writer->append = shared->append;
    ngx_rivet_shared_unlock(shared);

    writer->logs = logs;
    writer->announcer = ngx_rivet_announcer_create(logs->task.bus, pool);
    writer->sender = ngx_rivet_sender_create(logs, pool);

    return writer->announcer && writer->sender ? writer : NULL;
}
