#include "broadcast/read/poller.h"
#include "broadcast/read/pace.h"
#include "broadcast/read/reader.h"
#include "broadcast/subscribers.h"


/* A hint comes before its head, so one listing may be too early. */
#define NGX_RIVET_HURRIED_POLLS 3

/* So long without a listing, by our own clock, is a gap. */
#ifndef NGX_RIVET_ABSENCE_MAX
#define NGX_RIVET_ABSENCE_MAX NGX_RIVET_RETIRED_STAY
#endif


struct ngx_rivet_poller_s {
    ngx_rivet_task_t  task;
    ngx_rivet_logs_t *logs;
    uint64_t          number; /* of the last listing that was sent */
    ngx_msec_t        sent;
    ngx_msec_t        round_sent;
    ngx_uint_t        hurry; /* so many listings come at the fast pace */
};


void
ngx_rivet_poller_proceed(ngx_rivet_poller_t *poller)
{
    ngx_rivet_logs_t     *logs = poller->logs;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(poller->task.bus);

    ngx_rivet_reader_send(logs);

    if (logs->round && logs->owed == 0
        && ngx_rivet_deliver_gap(poller->task.bus) == NGX_OK)
    {
        logs->round = 0;

        shared->polled = poller->round_sent;
        shared->stalls = 0;
        shared->hasten = 0;

        (void) ngx_atomic_fetch_add(&shared->stats.polls, 1);

        if (!shared->ready) {
            shared->ready = 1;
            ngx_rivet_wakeup_all();
        }
    }

    /* faults that are found together make one gap */

    if (logs->requests + logs->ahead == 0) {
        ngx_rivet_logs_deliver_pending_gap(logs);
    }
}


/* Unless the listing shows the head as it is "known", the head is read. */

static void
ngx_rivet_poller_compare(ngx_rivet_log_t *log, ngx_flag_t known)
{
    if (known) {
        log->current = ngx_max(log->current, log->logs->listing.number);
        ngx_rivet_log_credit(log);

    } else {
        log->wanted = ngx_max(log->wanted, log->logs->listing.number);
        ngx_rivet_log_wake(log);
    }
}


static ngx_int_t
ngx_rivet_poller_note(ngx_rivet_logs_t *logs, ngx_rivet_object_t *object)
{
    ngx_rivet_log_t *log = ngx_rivet_logs_get(logs, &object->name);

    if (log == NULL) {
        return NGX_ERROR;
    }

    if (log->slot == NGX_RIVET_NO_SLOT) {
        log->state.skip =
            !ngx_rivet_shared(logs->task.bus)->started
            && !ngx_rivet_log_is_own(logs->task.bus, &object->name);

        if (ngx_rivet_log_save(log, 0) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    log->listed = logs->listing.number;
    log->modified = object->modified;
    ngx_rivet_name_set(&log->listed_etag, &object->etag);

    ngx_rivet_poller_compare(
        log, ngx_rivet_name_is(&log->state.etag, &object->etag));

    return NGX_OK;
}


/* Has every log of the listing found room? */

static ngx_flag_t
ngx_rivet_poller_read(ngx_rivet_logs_t *logs, ngx_array_t *objects)
{
    ngx_uint_t          i;
    ngx_flag_t          whole = 1;
    ngx_rivet_log_t    *log = NULL;
    ngx_rivet_object_t *object = objects->elts;

    for (i = 0; i < objects->nelts; i++) {
        if (ngx_rivet_name_is_valid(&object[i].name)) {
            whole &= ngx_rivet_poller_note(logs, &object[i]) == NGX_OK;
        }
    }

    /* a listing may be older than what we know: only a read proves absence */

    while ((log = ngx_rivet_logs_next(logs, log)) != NULL) {
        if (log->listed != logs->listing.number) {
            log->listed_etag.len = 0;
            ngx_rivet_poller_compare(log, ngx_rivet_reader_awaits(log));
        }
    }

    return whole;
}


static void
ngx_rivet_poller_log_faults(ngx_rivet_bus_t *bus, ngx_rivet_op_t *op)
{
    u_char                key[3 * NGX_RIVET_NAME_MAX], *end;
    ngx_str_t            *name = NULL;
    ngx_uint_t            i, strays = 0; /* a sum of the hashes of bad names */
    ngx_flag_t            crowded = op->result == NGX_RIVET_STORE_TOO_LARGE;
    ngx_rivet_object_t   *object = op->objects.elts;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    if (crowded && !shared->crowded) {
        ngx_log_error(NGX_LOG_ERR, bus->log, 0,
                      "\"heads/\" is over the limit of %d logs, "
                      "no poll is full until there are fewer",
                      NGX_RIVET_LOGS_MAX);
    }

    /* an empty name is no fault: consoles make "heads/" itself, as a folder */

    for (i = 0; i < op->objects.nelts; i++) {
        if (object[i].name.len && !ngx_rivet_name_is_valid(&object[i].name)) {
            name = &object[i].name;
            strays += ngx_murmur_hash2(name->data, name->len);
        }
    }

    if (name && strays != shared->strays) {
        end = (u_char *) ngx_escape_uri(key, name->data,
                                        ngx_min(name->len, NGX_RIVET_NAME_MAX),
                                        NGX_ESCAPE_URI);

        ngx_log_error(NGX_LOG_ERR, bus->log, 0,
                      "ignoring \"heads/%*s\": the name of a log "
                      "is " NGX_RIVET_NAME_RULE,
                      (size_t) (end - key), key);
    }

    shared->crowded = crowded;
    shared->strays = strays;
}


/* A whole listing has come: it opens a round, unless one is open. */

static void
ngx_rivet_poller_open_round(ngx_rivet_poller_t *poller, time_t date)
{
    ngx_rivet_log_t      *log = NULL;
    ngx_rivet_logs_t     *logs = poller->logs;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(poller->task.bus);

    /* our own clock stands still while the machine is suspended */

    if (ngx_rivet_elapsed(shared->listed) >= NGX_RIVET_ABSENCE_MAX
        || (shared->date
            && date - (time_t) shared->date
                   >= (time_t) (NGX_RIVET_RETIRED_STAY / 1000)))
    {
        ngx_log_error(NGX_LOG_WARN, poller->task.bus->log, 0,
                      "events may have been missed: no poll for an hour; "
                      "purging everything");

        shared->gap_pending = 1;
    }

    shared->listed = poller->sent;
    shared->date = ngx_max(date, 0);

    if (logs->round) {
        return;
    }

    poller->round_sent = poller->sent;
    logs->round = poller->number;
    logs->owed = logs->count;

    while ((log = ngx_rivet_logs_next(logs, log)) != NULL) {
        log->owed = 1;
        log->has_goal = 0;

        ngx_rivet_log_credit(log);
    }
}


/* How long until the next listing, as things stand. */

static ngx_msec_t
ngx_rivet_poller_wait(ngx_rivet_poller_t *poller)
{
    ngx_rivet_bus_t *bus = poller->task.bus;
    ngx_msec_t       delay = ngx_rivet_pace(poller->logs).poll;
    ngx_msec_t       elapsed = ngx_rivet_elapsed(poller->sent);
    ngx_flag_t       behind;

    behind =
        !ngx_rivet_bus_is_ready(bus) || ngx_rivet_bus_poll_age(bus) > delay;

    if (poller->hurry || ngx_rivet_shared(bus)->hasten
        || poller->logs->listing.failing || (behind && !bus->timing.fixed_poll))
    {
        delay = ngx_min(delay, NGX_RIVET_POLL_FAST);
    }

    return elapsed < delay ? delay - elapsed : 0;
}


/* The pace may quicken meanwhile, so a long wait is taken in steps. */

static void
ngx_rivet_poller_schedule(ngx_rivet_poller_t *poller)
{
    ngx_msec_t wait = ngx_rivet_poller_wait(poller);

    ngx_rivet_task_schedule(&poller->task, ngx_current_msec,
                            ngx_min(wait, NGX_RIVET_POLL_FAST / 2));
}


static void
ngx_rivet_poller_on_listing(ngx_rivet_op_t *op)
{
    ngx_flag_t                 whole;
    ngx_rivet_poller_t        *poller = ngx_rivet_task_answered(op);
    ngx_rivet_heads_listing_t *listing;

    if (poller == NULL) {
        return;
    }

    listing = &poller->logs->listing;

    if (listing->failing || listing->number == 0) {
        listing->steady_from = poller->sent;
    }

    listing->steady_to = poller->sent;
    listing->failing = op->result != NGX_RIVET_STORE_OK
                       && op->result != NGX_RIVET_STORE_TOO_LARGE;

    ngx_rivet_poller_schedule(poller);
    ngx_rivet_logs_deliver_pending_gap(poller->logs);

    if (listing->failing) {
        return;
    }

    if (listing->number == 0) {
        listing->began = ngx_current_msec;
    }

    listing->number = poller->number;
    listing->date = op->date;

    whole = ngx_rivet_poller_read(poller->logs, &op->objects);

    if (!ngx_rivet_bus_is_leader(poller->task.bus)) {
        return;
    }

    ngx_rivet_shared(poller->task.bus)->started = 1;

    ngx_rivet_poller_log_faults(poller->task.bus, op);

    if (whole && op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_poller_open_round(poller, op->date);
    }

    ngx_rivet_task_post(poller->logs->changed);
}


static void
ngx_rivet_poller_list(void *data)
{
    ngx_rivet_op_t     *op;
    ngx_rivet_poller_t *poller = data;

    /* it may have been posted while its timer ran */

    if (poller->task.op) {
        return;
    }

    if (poller->number && ngx_rivet_poller_wait(poller)) {
        ngx_rivet_poller_schedule(poller);
        return;
    }

    poller->number = ++poller->logs->clock;
    poller->sent = ngx_current_msec;
    poller->hurry -= poller->hurry != 0;

    ngx_rivet_shared(poller->task.bus)->hasten = 0;

    op = ngx_rivet_task_op(&poller->task, NGX_RIVET_LIST,
                           ngx_rivet_poller_on_listing, "heads/");
    if (op == NULL) {
        ngx_rivet_poller_schedule(poller);
        return;
    }

    op->limit = NGX_RIVET_LOGS_MAX;

    ngx_rivet_store_send(op);
}


void
ngx_rivet_poller_wake(ngx_rivet_poller_t *poller)
{
    if (poller->task.op == NULL) {
        ngx_rivet_task_post(&poller->task);
    }
}


void
ngx_rivet_poller_hurry(ngx_rivet_poller_t *poller)
{
    poller->hurry = NGX_RIVET_HURRIED_POLLS;

    ngx_rivet_poller_wake(poller);
}


static void
ngx_rivet_poller_cleanup(void *data)
{
    ngx_rivet_reader_stop(((ngx_rivet_poller_t *) data)->logs);
}


ngx_rivet_poller_t *
ngx_rivet_poller_create(ngx_rivet_logs_t *logs, ngx_pool_t *pool)
{
    ngx_rivet_poller_t *poller;

    poller =
        ngx_rivet_task_create(logs->task.bus, pool, sizeof(*poller),
                              ngx_rivet_poller_list, ngx_rivet_poller_cleanup);
    if (poller) {
        poller->logs = logs;
        ngx_rivet_task_schedule(&poller->task, ngx_current_msec, 0);
    }

    return poller;
}
