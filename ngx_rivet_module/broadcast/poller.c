/*
 * Lists the heads, and keeps count of how far the gateway has seen. A poll is
 * full once every log has been applied as far as its listing showed. Listings
 * go on meanwhile, so one log that lags holds up no other.
 */

#include "broadcast/internal.h"


/* The first poll's gap waits so long for the last head, so as to be one. */
#define NGX_RIVET_FIRST_POLL 5000 /* ms */


typedef struct {
    ngx_flag_t          whole;
    ngx_uint_t          strays; /* a sum of the hashes of their names */
    ngx_rivet_object_t *stray;
} ngx_rivet_listing_t;


void
ngx_rivet_poller_confess(ngx_rivet_bus_t *bus)
{
    ngx_rivet_poller_t *poller = &bus->poller;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    if (shared->doubt
        && (shared->ready
            || (poller->has_begun
                && ngx_rivet_elapsed(poller->began) > NGX_RIVET_FIRST_POLL)))
    {
        (void) ngx_rivet_deliver_gap(bus);
    }
}


void
ngx_rivet_poller_credit(ngx_rivet_log_t *log, ngx_flag_t gone)
{
    ngx_rivet_slot_t   *state = &log->state;
    ngx_rivet_poller_t *poller = &log->bus->poller;

    if (!log->owed) {
        return;
    }

    if (!log->has_goal && log->current >= poller->round) {
        log->has_goal = 1;
        log->goal = state->head.last;
    }

    if (gone
        || (log->has_goal
            && state->position >= ngx_min(log->goal, state->head.last)))
    {
        log->owed = 0;
        poller->owed--;
    }
}


static void
ngx_rivet_round_open(ngx_rivet_bus_t *bus)
{
    ngx_queue_t        *q;
    ngx_rivet_log_t    *log;
    ngx_rivet_poller_t *poller = &bus->poller;

    poller->round = poller->listing;
    poller->round_sent = poller->sent;
    poller->owed = bus->logs.count;

    for (q = ngx_queue_head(&bus->logs.all);
         q != ngx_queue_sentinel(&bus->logs.all); q = ngx_queue_next(q))
    {
        log = ngx_queue_data(q, ngx_rivet_log_t, all);

        log->owed = 1;
        log->has_goal = 0;

        ngx_rivet_poller_credit(log, 0);
    }
}


static void
ngx_rivet_round_close(ngx_rivet_bus_t *bus)
{
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    if (shared->doubt && ngx_rivet_deliver_gap(bus) != NGX_OK) {
        return;
    }

    bus->poller.round = 0;

    shared->polled = bus->poller.round_sent;
    shared->stalls = 0;

    (void) ngx_atomic_fetch_add(&shared->stats.polls, 1);

    if (!shared->ready) {
        shared->ready = 1;
        ngx_rivet_wakeup_all();
    }
}


void
ngx_rivet_poller_proceed(ngx_rivet_bus_t *bus)
{
    if (!ngx_rivet_bus_is_leader(bus)) {
        return;
    }

    ngx_rivet_reader_send(bus);

    if (bus->poller.round && bus->poller.owed == 0) {
        ngx_rivet_round_close(bus);
    }

    /* faults that are found together make one gap */

    if (bus->reader.requests + bus->reader.ahead == 0) {
        ngx_rivet_poller_confess(bus);
    }

    ngx_rivet_writer_wake(bus);
}


void
ngx_rivet_poller_watch(ngx_rivet_bus_t *bus)
{
    ngx_flag_t          blind;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    blind = shared->ready && ngx_rivet_bus_is_blind(bus);

    if (blind && !shared->blind) {
        ngx_log_error(NGX_LOG_WARN, bus->log, 0,
                      "no full poll for broadcasts within \"max_lag\", "
                      "cached responses are not served");

    } else if (!blind && shared->blind) {
        ngx_log_error(NGX_LOG_NOTICE, bus->log, 0,
                      "caught up with broadcasts, "
                      "cached responses are served again");
    }

    shared->blind = blind;
}


static void
ngx_rivet_poller_want(ngx_rivet_log_t *log)
{
    log->wanted = ngx_max(log->wanted, log->bus->poller.listing);

    ngx_rivet_reader_wake(log);
}


/* The listing shows the head as it is known. */

static void
ngx_rivet_poller_confirm(ngx_rivet_log_t *log)
{
    log->current = ngx_max(log->current, log->bus->poller.listing);

    ngx_rivet_poller_credit(log, 0);
}


static ngx_int_t
ngx_rivet_poller_note(ngx_rivet_bus_t *bus, ngx_rivet_object_t *object)
{
    ngx_str_t        etag;
    ngx_rivet_log_t *log = ngx_rivet_logs_get(bus, &object->name);

    if (log == NULL) {
        return NGX_ERROR;
    }

    if (log->slot == NGX_RIVET_NO_SLOT) {
        log->state.skip = !ngx_rivet_shared(bus)->started
                          && !ngx_rivet_log_is_own(bus, &object->name);

        if (ngx_rivet_logs_save(log, 0) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    log->listed = bus->poller.listing;
    log->modified = object->modified;
    ngx_rivet_name_set(&log->listed_etag, &object->etag);

    etag = ngx_rivet_name_text(&log->state.etag);

    if (ngx_rivet_text_equal(&etag, &object->etag)) {
        ngx_rivet_poller_confirm(log);

    } else {
        ngx_rivet_poller_want(log);
    }

    return NGX_OK;
}


static void
ngx_rivet_poller_read(ngx_rivet_bus_t *bus, ngx_array_t *objects,
                      ngx_rivet_listing_t *listing)
{
    ngx_str_t          *name;
    ngx_uint_t          i;
    ngx_queue_t        *q;
    ngx_rivet_log_t    *log;
    ngx_rivet_object_t *object = objects->elts;

    for (i = 0; i < objects->nelts; i++) {
        name = &object[i].name;

        if (ngx_rivet_name_is_valid(name)) {
            listing->whole &= ngx_rivet_poller_note(bus, &object[i]) == NGX_OK;

        } else if (name->len) { /* consoles make "heads/" itself, as a folder */
            listing->strays += ngx_murmur_hash2(name->data, name->len);
            listing->stray = &object[i];
        }
    }

    /* a listing may be older than what we know: only a read proves absence */

    for (q = ngx_queue_head(&bus->logs.all);
         q != ngx_queue_sentinel(&bus->logs.all); q = ngx_queue_next(q))
    {
        log = ngx_queue_data(q, ngx_rivet_log_t, all);

        if (log->listed == bus->poller.listing) {
            continue;
        }

        log->listed_etag.len = 0;

        if (ngx_rivet_reader_awaits(log)) {
            ngx_rivet_poller_confirm(log);

        } else {
            ngx_rivet_poller_want(log);
        }
    }
}


static void
ngx_rivet_poller_complain(ngx_rivet_bus_t *bus, ngx_rivet_op_t *op,
                          ngx_rivet_listing_t *listing)
{
    u_char              key[3 * NGX_RIVET_NAME_MAX], *end;
    ngx_str_t          *name;
    ngx_flag_t          crowded = op->result == NGX_RIVET_STORE_TOO_LARGE;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    if (crowded && !shared->crowded) {
        ngx_log_error(NGX_LOG_ERR, bus->log, 0,
                      "\"heads/\" is over the limit of %d logs, "
                      "no poll is full until there are fewer",
                      NGX_RIVET_LOGS_MAX);
    }

    if (listing->stray && listing->strays != shared->strays) {
        name = &listing->stray->name;
        end = (u_char *) ngx_escape_uri(key, name->data,
                                        ngx_min(name->len, NGX_RIVET_NAME_MAX),
                                        NGX_ESCAPE_URI);

        ngx_log_error(NGX_LOG_ERR, bus->log, 0,
                      "ignoring \"heads/%*s\": the name of a log "
                      "is " NGX_RIVET_NAME_RULE,
                      (size_t) (end - key), key);
    }

    shared->crowded = crowded;
    shared->strays = listing->strays;
}


static void
ngx_rivet_poller_count(ngx_rivet_bus_t *bus)
{
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    /* our own clock stands still while the machine is suspended */

    if (ngx_rivet_elapsed(shared->listed) >= NGX_RIVET_RETIRED_STAY
        || (shared->date
            && bus->poller.date - (time_t) shared->date
                   >= (time_t) (NGX_RIVET_RETIRED_STAY / 1000)))
    {
        ngx_log_error(NGX_LOG_WARN, bus->log, 0,
                      "events may have been missed: no poll for an hour; "
                      "purging everything");

        shared->doubt = 1;
    }

    shared->listed = bus->poller.sent;
    shared->date = bus->poller.date > 0 ? bus->poller.date : 0;

    if (bus->poller.round == 0) {
        ngx_rivet_round_open(bus);
    }
}


static void
ngx_rivet_poller_schedule(ngx_rivet_bus_t *bus)
{
    ngx_msec_t          delay = bus->timing.poll;
    ngx_rivet_poller_t *poller = &bus->poller;

    if (poller->hurry || poller->failing) {
        delay = ngx_min(delay, NGX_RIVET_BRISK_POLL);
    }

    ngx_rivet_timer_set(&poller->timer, poller->sent, delay);
}


static void
ngx_rivet_poller_on_listing(ngx_rivet_op_t *op)
{
    ngx_rivet_bus_t    *bus = op->data;
    ngx_rivet_poller_t *poller = &bus->poller;
    ngx_rivet_listing_t listing = { op->result == NGX_RIVET_STORE_OK, 0, NULL };

    if (poller->failing || !poller->has_begun) {
        poller->steady_from = poller->sent;
    }

    poller->steady_to = poller->sent;

    poller->op = NULL;
    poller->failing = !listing.whole && op->result != NGX_RIVET_STORE_TOO_LARGE;

    ngx_rivet_poller_schedule(bus);

    if (!ngx_rivet_bus_is_leader(bus)) {
        return;
    }

    ngx_rivet_poller_confess(bus);

    if (poller->failing) {
        return;
    }

    if (!poller->has_begun) {
        poller->has_begun = 1;
        poller->began = ngx_current_msec;
    }

    poller->date = op->date;

    ngx_rivet_poller_read(bus, &op->objects, &listing);

    if (!ngx_rivet_bus_is_leader(bus)) {
        return;
    }

    ngx_rivet_shared(bus)->started = 1;

    ngx_rivet_poller_complain(bus, op, &listing);

    if (listing.whole) {
        ngx_rivet_poller_count(bus);
    }

    ngx_rivet_poller_proceed(bus);
    ngx_rivet_sweeper_run(bus);
}


static void
ngx_rivet_poller_list(ngx_event_t *ev)
{
    ngx_rivet_bus_t    *bus = ev->data;
    ngx_rivet_poller_t *poller = &bus->poller;

    if (!ngx_rivet_bus_is_leader(bus)) {
        return;
    }

    poller->listing = ++poller->clock;
    poller->sent = ngx_current_msec;
    poller->hurry = 0;

    poller->op = ngx_rivet_store_op(bus->store, NGX_RIVET_LIST,
                                    ngx_rivet_poller_on_listing, bus, "heads/");
    if (poller->op == NULL) {
        ngx_rivet_poller_schedule(bus);
        return;
    }

    poller->op->limit = NGX_RIVET_LOGS_MAX;

    ngx_rivet_store_send(poller->op);
}


void
ngx_rivet_poller_hurry(ngx_rivet_bus_t *bus)
{
    bus->poller.hurry = 1;

    if (bus->poller.op == NULL) {
        ngx_rivet_poller_schedule(bus);
    }
}


void
ngx_rivet_poller_start(ngx_rivet_bus_t *bus)
{
    ngx_rivet_poller_t *poller = &bus->poller;

    ngx_memzero(poller, sizeof(ngx_rivet_poller_t));

    ngx_rivet_timer_init(&poller->timer, ngx_rivet_poller_list, bus);
    ngx_rivet_timer_set(&poller->timer, ngx_current_msec, 0);
}


void
ngx_rivet_poller_stop(ngx_rivet_bus_t *bus)
{
    ngx_rivet_timer_clear(&bus->poller.timer);
    ngx_rivet_op_drop(&bus->poller.op);
}
