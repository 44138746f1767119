#include "broadcast/read/logs.h"
#include "broadcast/subscribers.h"


/* The first poll's gap waits so long for the last head, so as to be one. */
#define NGX_RIVET_FIRST_POLL 5000 /* ms */


void
ngx_rivet_link_move(ngx_queue_t *link, ngx_queue_t *to)
{
    ngx_queue_remove(link);
    ngx_queue_init(link);

    if (to) {
        ngx_queue_insert_tail(to, link);
    }
}


ngx_rivet_log_t *
ngx_rivet_logs_next(ngx_rivet_logs_t *logs, ngx_rivet_log_t *log)
{
    ngx_queue_t *q = ngx_queue_next(log ? &log->all : &logs->all);

    return q == &logs->all ? NULL : ngx_queue_data(q, ngx_rivet_log_t, all);
}


ngx_rivet_log_t *
ngx_rivet_logs_find(ngx_rivet_logs_t *logs, const ngx_str_t *name)
{
    return (ngx_rivet_log_t *) ngx_str_rbtree_lookup(
        &logs->tree, (ngx_str_t *) name,
        ngx_murmur_hash2(name->data, name->len));
}


static ngx_rivet_log_t *
ngx_rivet_logs_add(ngx_rivet_logs_t *logs, const ngx_str_t *name)
{
    ngx_rivet_log_t *log =
        ngx_calloc(sizeof(ngx_rivet_log_t), logs->task.bus->log);

    if (log == NULL) {
        return NULL;
    }

    ngx_rivet_name_set(&log->state.name, name);

    log->logs = logs;
    log->slot = NGX_RIVET_NO_SLOT;
    log->node.str = ngx_rivet_name_text(&log->state.name);
    log->node.node.key = ngx_murmur_hash2(name->data, name->len);

    ngx_queue_init(&log->turn);
    ngx_queue_init(&log->sweep);

    ngx_rbtree_insert(&logs->tree, &log->node.node);
    ngx_queue_insert_tail(&logs->all, &log->all);
    logs->count++;

    return log;
}


ngx_rivet_log_t *
ngx_rivet_logs_get(ngx_rivet_logs_t *logs, const ngx_str_t *name)
{
    ngx_uint_t       room = NGX_RIVET_LOGS_MAX;
    ngx_rivet_log_t *log = ngx_rivet_logs_find(logs, name);

    if (log) {
        return log;
    }

    if (ngx_rivet_log_is_own(logs->task.bus, name)) {
        room = NGX_RIVET_SLOTS;
    }

    return logs->count < room ? ngx_rivet_logs_add(logs, name) : NULL;
}


ngx_flag_t
ngx_rivet_logs_expect(ngx_rivet_logs_t *logs, const ngx_str_t *name,
                      uint64_t batch)
{
    ngx_rivet_log_t *log = ngx_rivet_logs_find(logs, name);

    if (log && batch <= log->state.head.last) {
        return 0;
    }

    log = ngx_rivet_logs_get(logs, name);

    if (log) {
        log->wanted = ++logs->clock;
        log->hinted = log->state.skip ? 0 : batch;

        ngx_rivet_log_wake(log);
        ngx_rivet_task_post(logs->changed);
    }

    return 1;
}


ngx_int_t
ngx_rivet_log_save(ngx_rivet_log_t *log, ngx_flag_t gap)
{
    ngx_rivet_logs_t     *logs = log->logs;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(logs->task.bus);
    ngx_rivet_change_t    change = { NULL, &log->state, sizeof(log->state) };

    if (ngx_rivet_shared_lock_as_leader(logs->task.bus) != NGX_OK) {
        return NGX_ERROR;
    }

    if (log->slot == NGX_RIVET_NO_SLOT) {
        while (shared->slots[logs->free].name.len) {
            logs->free++;
        }

        log->slot = logs->free;
        shared->slots_used = ngx_max(shared->slots_used, log->slot + 1);
    }

    if (gap) {
        shared->gap_pending = 1;
    }

    change.to = &shared->slots[log->slot];

    ngx_rivet_shared_change(shared, &change, 1);
    ngx_rivet_shared_unlock(shared);

    return NGX_OK;
}


void
ngx_rivet_log_gap(ngx_rivet_log_t *log, const char *why)
{
    if (ngx_rivet_log_save(log, 1) == NGX_OK) {
        ngx_log_error(NGX_LOG_WARN, log->logs->task.bus->log, 0,
                      "events of log \"%V\" may have been missed: %s; "
                      "purging everything",
                      ngx_rivet_log_name(log), why);
    }
}


void
ngx_rivet_logs_deliver_pending_gap(ngx_rivet_logs_t *logs)
{
    if (ngx_rivet_shared(logs->task.bus)->ready
        || (logs->listing.number
            && ngx_rivet_elapsed(logs->listing.began) > NGX_RIVET_FIRST_POLL))
    {
        (void) ngx_rivet_deliver_gap(logs->task.bus);
    }
}


void
ngx_rivet_log_credit(ngx_rivet_log_t *log)
{
    if (!log->has_goal && log->current >= log->logs->round) {
        log->has_goal = 1;
        log->goal = log->state.head.last;
    }

    if (log->owed && log->has_goal
        && log->state.position >= ngx_min(log->goal, log->state.head.last))
    {
        log->owed = 0;
        log->logs->owed--;
    }
}


void
ngx_rivet_log_remove(ngx_rivet_log_t *log)
{
    ngx_rivet_logs_t *logs = log->logs;

    if (log->slot != NGX_RIVET_NO_SLOT) {
        log->state.name.len = 0;
        logs->free = ngx_min(logs->free, log->slot);

        (void) ngx_rivet_log_save(log, 0);
    }

    logs->owed -= log->owed;
    logs->count--;

    ngx_queue_remove(&log->turn);
    ngx_queue_remove(&log->sweep);
    ngx_queue_remove(&log->all);
    ngx_rbtree_delete(&logs->tree, &log->node.node);

    ngx_free(log);
}


void
ngx_rivet_log_wake(ngx_rivet_log_t *log)
{
    if (ngx_queue_empty(&log->turn)) {
        ngx_queue_insert_tail(&log->logs->waiting, &log->turn);
    }
}


void
ngx_rivet_log_rest(ngx_rivet_log_t *log, ngx_rivet_op_t *op)
{
    ngx_rivet_logs_t *logs = log->logs;

    if (op && !log->failing && !logs->listing.failing) {
        ngx_log_error(NGX_LOG_WARN, logs->task.bus->log, 0,
                      "cannot read \"%V\", will keep trying: %V", &op->key,
                      &op->reason);
    }

    log->failing = 1;

    ngx_rivet_link_move(&log->turn, &logs->resting);

    if (!logs->task.timer.timer_set) {
        ngx_rivet_task_schedule(&logs->task, ngx_current_msec, NGX_RIVET_RETRY);
    }
}


static void
ngx_rivet_logs_retry(void *data)
{
    ngx_rivet_logs_t *logs = data;

    while (!ngx_queue_empty(&logs->resting)) {
        ngx_rivet_link_move(ngx_queue_head(&logs->resting), &logs->waiting);
    }

    ngx_rivet_task_post(logs->changed);
}


/*
 * An object that is encrypted with someone else's key, say, would keep the
 * gateway blind for good. Only the time in which listings work counts.
 */

ngx_flag_t
ngx_rivet_log_gives_up(ngx_rivet_log_t *log, ngx_rivet_streak_t *streak,
                       ngx_rivet_op_t *op)
{
    ngx_msec_int_t             wait;
    ngx_rivet_heads_listing_t *listing = &log->logs->listing;

    if (op->result == NGX_RIVET_STORE_OK
        || op->result == NGX_RIVET_STORE_MISSING
        || op->result == NGX_RIVET_STORE_TOO_LARGE)
    {
        streak->going = 0;
        return 0;
    }

    if (!streak->going) {
        streak->going = 1;
        streak->since = ngx_current_msec;
    }

    wait = (ngx_msec_int_t) ngx_min(log->logs->task.bus->timing.retain,
                                    NGX_RIVET_READ_WAIT);

    return op->result != NGX_RIVET_STORE_THROTTLED && !listing->failing
           && ngx_rivet_after(listing->steady_to, listing->steady_from) > wait
           && ngx_rivet_after(listing->steady_to, streak->since) > wait;
}


static void
ngx_rivet_logs_cleanup(void *data)
{
    ngx_rivet_log_t *log, *next;

    for (log = ngx_rivet_logs_next(data, NULL); log; log = next) {
        next = ngx_rivet_logs_next(data, log);
        ngx_free(log);
    }
}


ngx_rivet_logs_t *
ngx_rivet_logs_create(ngx_rivet_task_t *changed, ngx_pool_t *pool)
{
    ngx_str_t             name;
    ngx_uint_t            i;
    ngx_rivet_log_t      *log;
    ngx_rivet_log_state_t state;
    ngx_rivet_logs_t     *logs;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(changed->bus);

    logs = ngx_rivet_task_create(changed->bus, pool, sizeof(ngx_rivet_logs_t),
                                 ngx_rivet_logs_retry, ngx_rivet_logs_cleanup);
    if (logs == NULL) {
        return NULL;
    }

    logs->changed = changed;

    ngx_rbtree_init(&logs->tree, &logs->sentinel, ngx_str_rbtree_insert_value);
    ngx_queue_init(&logs->all);
    ngx_queue_init(&logs->waiting);
    ngx_queue_init(&logs->resting);

    for (i = 0; ngx_rivet_shared_lock_as_leader(changed->bus) == NGX_OK; i++) {

        if (i == shared->slots_used) {
            ngx_rivet_shared_unlock(shared);
            return logs;
        }

        state = shared->slots[i];

        ngx_rivet_shared_unlock(shared);

        name = ngx_rivet_name_text(&state.name);

        if (name.len == 0) {
            continue;
        }

        log = ngx_rivet_logs_add(logs, &name);
        if (log == NULL) {
            break;
        }

        log->slot = i;
        log->state = state;

        ngx_rivet_log_wake(log);
    }

    return NULL;
}
