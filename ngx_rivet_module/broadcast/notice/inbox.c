#include "broadcast/notice/inbox.h"
#include "broadcast/read/reader.h"


/* Less than the sender waits, so that it can tell a lag from silence. */
#define NGX_RIVET_ARRIVAL_WAIT (NGX_RIVET_NOTICE_WAIT * 3 / 4)


/* In the inbox, followed by the notice's body. */
typedef struct {
    ngx_rivet_notice_t notice;
    ngx_flag_t         believed;
} ngx_rivet_inbox_entry_t;


/* One that finds no room is lost, like any other notice may be. */

static void
ngx_rivet_inbox_add(ngx_rivet_bus_zone_t *shared, ngx_rivet_arrival_t *a)
{
    ngx_rivet_inbox_entry_t entry = { a->notice, a->believed };
    ngx_str_t               fixed = { sizeof(entry), (u_char *) &entry };
    ngx_atomic_uint_t       end;

    if (!a->believed || entry.notice.body.len == 0) {
        ngx_str_set(&entry.notice.body, "");
    }

    ngx_rivet_shared_lock(shared);

    end = shared->inbox_end + fixed.len + entry.notice.body.len;

    if (end - shared->inbox_start <= NGX_RIVET_INBOX_SIZE) {
        ngx_rivet_ring_write(shared->inbox, NGX_RIVET_INBOX_SIZE,
                             shared->inbox_end, &fixed);
        ngx_rivet_ring_write(shared->inbox, NGX_RIVET_INBOX_SIZE,
                             shared->inbox_end + fixed.len, &entry.notice.body);
        ngx_memory_barrier();

        shared->inbox_end = end;
    }

    ngx_rivet_shared_unlock(shared);

    ngx_rivet_wakeup_all();
}


static void
ngx_rivet_inbox_apply(ngx_rivet_logs_t *logs, ngx_rivet_inbox_entry_t *entry)
{
    ngx_rivet_notice_t *notice = &entry->notice;
    ngx_str_t           name = ngx_rivet_name_text(&notice->log);
    ngx_rivet_log_t    *log = ngx_rivet_logs_find(logs, &name);

    if (!entry->believed) {
        (void) ngx_rivet_logs_expect(logs, &name, notice->batch);
        return;
    }

    if (log && log->slot != NGX_RIVET_NO_SLOT
        && ngx_rivet_rule_notice(&log->state.head, log->state.noticed,
                                 notice->batch))
    {
        log->state.noticed = notice->batch;

        if (ngx_rivet_log_save(log, 0) == NGX_OK) {
            (void) ngx_rivet_reader_offer(log, notice);
        }
    }
}


void
ngx_rivet_inbox_drain(ngx_rivet_logs_t *logs)
{
    static u_char body[NGX_RIVET_NOTICE_BATCH_MAX];

    ngx_rivet_inbox_entry_t entry;
    ngx_str_t               fixed = { sizeof(entry), (u_char *) &entry };
    ngx_rivet_bus_zone_t   *shared = ngx_rivet_shared(logs->task.bus);
    ngx_atomic_uint_t       end = shared->inbox_end;

    while (shared->started
           && ngx_rivet_offset_is_after(end, shared->inbox_start)
           && ngx_rivet_shared_lock_as_leader(logs->task.bus) == NGX_OK)
    {
        ngx_rivet_ring_read(shared->inbox, NGX_RIVET_INBOX_SIZE,
                            shared->inbox_start, &fixed);

        entry.notice.body.data = body;

        ngx_rivet_ring_read(shared->inbox, NGX_RIVET_INBOX_SIZE,
                            shared->inbox_start + fixed.len,
                            &entry.notice.body);

        shared->inbox_start += fixed.len + entry.notice.body.len;

        ngx_rivet_shared_unlock(shared);

        ngx_rivet_inbox_apply(logs, &entry);
    }
}


/* Copies the state of the notice's log; it has no name if there is none. */

static void
ngx_rivet_arrival_find(ngx_rivet_bus_zone_t *shared, ngx_rivet_arrival_t *a,
                       ngx_rivet_log_state_t *state)
{
    ngx_str_t  name = ngx_rivet_name_text(&a->notice.log);
    ngx_uint_t left;

    ngx_memzero(state, sizeof(ngx_rivet_log_state_t));

    ngx_rivet_shared_lock(shared);

    for (left = shared->slots_used; left; left--) {

        if (ngx_rivet_name_is(&shared->slots[a->slot].name, &name)) {
            *state = shared->slots[a->slot];
            break;
        }

        a->slot = (a->slot + 1) % shared->slots_used;
    }

    ngx_rivet_shared_unlock(shared);
}


static ngx_int_t
ngx_rivet_arrival_refuse(ngx_rivet_bus_zone_t *shared)
{
    (void) ngx_atomic_fetch_add(&shared->stats.notices_refused, 1);

    return NGX_DECLINED;
}


/* The key is the one in the bucket, whatever the notice says. */

static ngx_int_t
ngx_rivet_arrival_admit(ngx_rivet_bus_zone_t *shared, ngx_rivet_arrival_t *a,
                        ngx_rivet_log_state_t *state)
{
    ngx_int_t rc;

    if (state->contact.has_key) {
        rc = ngx_rivet_notice_verify(&a->text, state->contact.key);

        a->believed = rc == NGX_OK;

        if (a->believed && a->notice.batch > state->noticed) {
            ngx_rivet_inbox_add(shared, a);
        }

        return rc;
    }

    /* one of a log that has since been removed is not worth a read */

    if (a->notice.date + NGX_RIVET_RETIRED_STAY / 1000 < shared->date) {
        return NGX_DECLINED;
    }

    if (!a->head_wanted) {
        a->head_wanted = 1;
        ngx_rivet_inbox_add(shared, a);
    }

    return NGX_OK;
}


ngx_int_t
ngx_rivet_arrival_check(ngx_rivet_bus_t *bus, ngx_rivet_arrival_t *a)
{
    ngx_int_t             rc;
    ngx_rivet_log_state_t state;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    ngx_rivet_arrival_find(shared, a, &state);

    rc = a->believed ? NGX_OK : ngx_rivet_arrival_admit(shared, a, &state);

    if (rc != NGX_OK) {
        return rc == NGX_DECLINED ? ngx_rivet_arrival_refuse(shared) : rc;
    }

    /* a batch that was passed over is made good by its gap */

    if (a->believed && state.position >= a->notice.batch
        && !shared->gap_pending) {
        return NGX_OK;
    }

    return ngx_rivet_elapsed(a->since) < NGX_RIVET_ARRIVAL_WAIT ? NGX_AGAIN
                                                                : NGX_BUSY;
}


ngx_int_t
ngx_rivet_arrival_begin(ngx_rivet_bus_t *bus, ngx_rivet_arrival_t *a,
                        const ngx_str_t *pass)
{
    ngx_int_t             rc = NGX_DECLINED;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    if (shared->contact.has_key
        && ngx_rivet_pass_is_valid(shared->contact.key, &a->text, pass))
    {
        rc = ngx_rivet_notice_parse(a->pool, &a->text, &a->notice);
    }

    if (rc != NGX_OK) {
        return rc == NGX_DECLINED ? ngx_rivet_arrival_refuse(shared) : rc;
    }

    a->since = ngx_current_msec;

    return ngx_rivet_arrival_check(bus, a);
}
