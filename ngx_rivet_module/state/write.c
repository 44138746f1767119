/*
 * Writes of heads and parts: on a condition, and read back if unsure. What a
 * write makes necessary later is entered under "alarms/" before it, so that a
 * crash leaves at worst a needless entry.
 */

#include "state/notice.h"
#include "state/transfer.h"
#include "core/timer.h"


#define NGX_RIVET_TRANSFER_WRITES 4

/* Clean-ups are put off to a multiple of this, so that they merge. */
#define NGX_RIVET_CLEANUP_ROUND 30000


static void ngx_rivet_write_send(ngx_rivet_transfer_t *t);


static ngx_rivet_op_t *
ngx_rivet_write_op(ngx_rivet_transfer_t *t, ngx_rivet_method_e method,
                   ngx_rivet_op_pt handler)
{
    return ngx_rivet_transfer_op(t, method, handler,
                                 t->part.len ? NGX_RIVET_PARTS_KEY "%V"
                                             : NGX_RIVET_SNAPSHOT_KEY,
                                 &t->actor, &t->part);
}


static void
ngx_rivet_write_on_deleted(ngx_rivet_op_t *op)
{
    /* an entry that stays is found to be obsolete when it is due */
}


static void
ngx_rivet_write_succeed(ngx_rivet_transfer_t *t, ngx_rivet_op_t *op)
{
    ngx_rivet_op_t *removal;

    t->next.etag = ngx_rivet_text_copy(t->pool, &op->etag);

    if (t->next.etag.data == NULL) {
        ngx_rivet_transfer_no_memory(t);
        return;
    }

    if (t->old.alarm && t->old.alarm_version != t->next.alarm_version) {
        removal = ngx_rivet_store_op(
            t->saved->store, NGX_RIVET_DELETE, ngx_rivet_write_on_deleted, NULL,
            NGX_RIVET_ENTRY_KEY, t->old.alarm, t->old.alarm_version, &t->actor);

        if (removal) {
            ngx_rivet_store_send(removal);
        }
    }

    t->written(t);
}


static void
ngx_rivet_write_on_read_back(ngx_rivet_op_t *op)
{
    ngx_flag_t            found = op->result == NGX_RIVET_STORE_OK;
    ngx_rivet_transfer_t *t = ngx_rivet_transfer_answered(op);

    if (t == NULL) {
        return;
    }

    if (found && ngx_rivet_text_equal(&op->body, &t->body)) {
        ngx_rivet_write_succeed(t, op);

    } else if (found ? ngx_rivet_text_equal(&op->etag, &t->old.etag)
                     : t->old.etag.len == 0)
    {
        /* the same bytes again, in case the first write is only late */
        ngx_rivet_write_send(t);

    } else if (t->part.len || ngx_rivet_transfer_set_old(t, op)) {
        t->beaten(t);
    }
}


static void
ngx_rivet_write_on_answer(ngx_rivet_op_t *op)
{
    ngx_rivet_transfer_t *t = op->data;

    if (op->result == NGX_RIVET_STORE_OK || op->result == NGX_RIVET_STORE_DENIED
        || op->result == NGX_RIVET_STORE_THROTTLED)
    {
        if (ngx_rivet_transfer_answered(op)) {
            ngx_rivet_write_succeed(t, op);
        }

    } else if (ngx_rivet_write_op(t, NGX_RIVET_GET,
                                  ngx_rivet_write_on_read_back)) {
        ngx_rivet_store_send(t->op);
    }
}


static void
ngx_rivet_write_send(ngx_rivet_transfer_t *t)
{
    if (t->writes++ == NGX_RIVET_TRANSFER_WRITES) {
        ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_FAILED,
                                "%d writes have failed or been overtaken",
                                NGX_RIVET_TRANSFER_WRITES);
        return;
    }

    if (ngx_rivet_write_op(t, NGX_RIVET_PUT, ngx_rivet_write_on_answer)) {
        t->op->body = t->body;
        t->op->if_match = t->old.etag;
        t->op->create = t->old.etag.len == 0;

        ngx_rivet_store_send(t->op);
    }
}


static void
ngx_rivet_write_on_entry(ngx_rivet_op_t *op)
{
    ngx_str_t             name;
    ngx_rivet_entry_t     entry;
    ngx_rivet_transfer_t *t = ngx_rivet_transfer_answered(op);

    if (t == NULL) {
        return;
    }

    if (ngx_rivet_text_after(&op->key, NGX_RIVET_ENTRIES_KEY, &name)
        && ngx_rivet_entry_parse(name, &entry) == NGX_OK && entry.version == 0)
    {
        ngx_rivet_name_set(&t->saved->marked, &t->actor);
        t->saved->marked_time = entry.time;
    }

    t->step(t);
}


static void
ngx_rivet_write_entry(ngx_rivet_transfer_t *t, uint64_t time, uint64_t version,
                      ngx_rivet_transfer_pt step)
{
    t->step = step;

    if (ngx_rivet_transfer_op(t, NGX_RIVET_PUT, ngx_rivet_write_on_entry,
                              NGX_RIVET_ENTRY_KEY, time, version, &t->actor))
    {
        ngx_rivet_store_send(t->op);
    }
}


void
ngx_rivet_transfer_mark(ngx_rivet_transfer_t *t, uint64_t delay,
                        ngx_rivet_transfer_pt step)
{
    uint64_t time = ngx_rivet_wall_clock() + delay + NGX_RIVET_CLEANUP_ROUND;

    time -= time % NGX_RIVET_CLEANUP_ROUND;

    if (time == t->saved->marked_time
        && ngx_rivet_name_is(&t->saved->marked, &t->actor))
    {
        step(t);
        return;
    }

    ngx_rivet_write_entry(t, time, 0, step);
}


static void
ngx_rivet_write_on_alarm_entered(ngx_rivet_transfer_t *t)
{
    ngx_rivet_notice_alarm_set(t);
    ngx_rivet_write_send(t);
}


static void
ngx_rivet_write_enter_alarm(ngx_rivet_transfer_t *t)
{
    if (t->next.alarm && t->next.alarm_version == t->next.version) {
        ngx_rivet_write_entry(t, t->next.alarm, t->next.version,
                              ngx_rivet_write_on_alarm_entered);

    } else {
        ngx_rivet_write_send(t);
    }
}


void
ngx_rivet_transfer_commit(ngx_rivet_transfer_t *t,
                          ngx_rivet_transfer_pt written,
                          ngx_rivet_transfer_pt beaten)
{
    t->written = written;
    t->beaten = beaten;

    if (ngx_rivet_snapshot_print(t->pool, &t->next, &t->body) != NGX_OK) {
        ngx_rivet_transfer_no_memory(t);

    } else if (t->next.parts_hash != t->old.parts_hash) {
        ngx_rivet_transfer_mark(t, NGX_RIVET_CLEANUP_DELAY,
                                ngx_rivet_write_enter_alarm);

    } else {
        ngx_rivet_write_enter_alarm(t);
    }
}


static void
ngx_rivet_write_part_stored(ngx_rivet_transfer_t *t)
{
    ngx_str_set(&t->text, "{}");

    ngx_rivet_transfer_end(t);
}


static void
ngx_rivet_write_part_exists(ngx_rivet_transfer_t *t)
{
    ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_PART_EXISTS,
                            "part \"%V\" has other bytes, and cannot change",
                            &t->part);
}


void
ngx_rivet_transfer_put_part(ngx_rivet_transfer_t *t)
{
    t->written = ngx_rivet_write_part_stored;
    t->beaten = ngx_rivet_write_part_exists;

    /* no save may ever list it */

    ngx_rivet_transfer_mark(t, NGX_RIVET_CLEANUP_DELAY, ngx_rivet_write_send);
}
