/*
 * Finds the entries that are due. Their names sort by time, so a pass lists
 * them up to the first that is not, and nothing is remembered of any one entry.
 * First tries and retries have passes of their own, so that alarms which nobody
 * clears delay no others. Clean-ups, which come in crowds, are left to the
 * retries. Only the leader makes passes.
 */

#include "core/timer.h"
#include "state/notice.h"
#include "state/due.h"


#define NGX_RIVET_ALARMS_TICK    100
#define NGX_RIVET_ALARMS_GAP     500 /* between the starts of two passes */
#define NGX_RIVET_ALARMS_PAGE    999 /* one request, with the name after them */
#define NGX_RIVET_ALARMS_AT_ONCE 64

/* An entry that stays is tried again after a time that doubles up to LAST. */
#define NGX_RIVET_RETRY_FIRST 2000
#define NGX_RIVET_RETRY_LAST  64000

/*
 * A gateway that has lately heard one with a lower name deliver an alarm leaves
 * it so long to deliver the others.
 */
#define NGX_RIVET_STANDBY_DELAY 750
#define NGX_RIVET_STANDBY_TIME  600000

#define NGX_RIVET_NEVER ((uint64_t) -1)


/* The uint64_t times are those of entries, not of this gateway's clock. */
typedef struct {
    uint64_t   next;    /* when the next pass is needed */
    uint64_t   redo;    /* it handles all that is due from this time on */
    uint64_t   covered; /* how far the last pass went */
    ngx_flag_t overdue; /* of the retries: some entries are due */
    ngx_msec_t started;

    /* The pass that is under way. */

    uint64_t        until;
    uint64_t        from; /* "redo", when it began */
    ngx_rivet_op_t *op;
    ngx_pool_t     *pool;  /* of the page */
    ngx_str_t      *keys;  /* to handle */
    ngx_uint_t      count; /* of those that are left */
    ngx_str_t       after; /* where the next page begins, if one is needed */

    ngx_rivet_due_t *running[NGX_RIVET_ALARMS_AT_ONCE];
} ngx_rivet_passes_t;


static struct {
    ngx_rivet_saved_t     *saved;
    ngx_event_t            tick;
    ngx_msec_t             heard;
    ngx_rivet_subscriber_t subscribers[3];
} ngx_rivet_alarms;

/* The retries are of the entries that the first tries have covered. */
static ngx_rivet_passes_t ngx_rivet_first_tries, ngx_rivet_retries;


static void ngx_rivet_alarms_proceed(ngx_rivet_passes_t *a);


/* The first time after "now" at which an entry is to be tried. */

static uint64_t
ngx_rivet_alarms_next_try(uint64_t time, uint64_t now)
{
    uint64_t age = now - time, delay = NGX_RIVET_RETRY_FIRST;

    if (time > now) {
        return time;
    }

    while (delay <= age && delay < NGX_RIVET_RETRY_LAST) {
        delay *= 2;
    }

    return time + (age / delay + 1) * delay;
}


static void
ngx_rivet_alarms_want(ngx_rivet_passes_t *a, uint64_t time)
{
    a->next = ngx_min(a->next, time);

    /* a pass may have gone by before the entry was there */

    if (time <= a->until) {
        a->redo = ngx_min(a->redo, time);
    }
}


static void
ngx_rivet_alarms_end_page(ngx_rivet_passes_t *a)
{
    if (a->pool) {
        ngx_destroy_pool(a->pool);
        a->pool = NULL;
    }

    a->count = 0;
    a->after.len = 0;
}


/* Leaves what the pass has not done to others. */

static void
ngx_rivet_alarms_give_up(ngx_rivet_passes_t *a)
{
    ngx_rivet_alarms_end_page(a);
    ngx_rivet_alarms_want(&ngx_rivet_retries, 0);

    if (a == &ngx_rivet_first_tries) {
        a->covered = ngx_rivet_wall_clock() - NGX_RIVET_RETRY_FIRST;
        a->next = 0;
    }
}


static void
ngx_rivet_alarms_on_handled(ngx_rivet_transfer_t *t)
{
    *(ngx_rivet_due_t **) t->data = NULL;

    ngx_destroy_pool(t->pool);
    ngx_rivet_alarms_proceed(&ngx_rivet_first_tries);
    ngx_rivet_alarms_proceed(&ngx_rivet_retries);
}


/* NGX_BUSY if too many are being handled. */

static ngx_int_t
ngx_rivet_alarms_handle(ngx_rivet_passes_t *a, ngx_str_t *key)
{
    ngx_str_t         name;
    ngx_uint_t        i;
    ngx_rivet_entry_t entry;
    ngx_rivet_due_t  *due, **place = NULL;

    for (i = 0; i < NGX_RIVET_ALARMS_AT_ONCE; i++) {
        if (a->running[i] == NULL) {
            place = &a->running[i];

        } else if (ngx_rivet_text_equal(&a->running[i]->key, key)) {
            return NGX_OK;
        }
    }

    if (place == NULL) {
        return NGX_BUSY;
    }

    (void) ngx_rivet_text_after(key, NGX_RIVET_ENTRIES_KEY, &name);
    (void) ngx_rivet_entry_parse(name, &entry);

    due = ngx_rivet_due_create(ngx_rivet_alarms.saved, &entry);
    if (due == NULL) {
        return NGX_ERROR;
    }

    *place = due;

    due->key = ngx_rivet_text_copy(due->t.pool, key);
    due->t.handler = ngx_rivet_alarms_on_handled;
    due->t.data = place;

    if (entry.version) {
        ngx_rivet_due_wake(due);

    } else {
        ngx_rivet_due_clean(due);
    }

    return NGX_OK;
}


/* NGX_DONE at the first entry that is not due. */

static ngx_int_t
ngx_rivet_alarms_consider(ngx_rivet_passes_t *a, ngx_str_t *name)
{
    uint64_t            next;
    ngx_rivet_entry_t   entry;
    ngx_rivet_passes_t *first = &ngx_rivet_first_tries;

    if (ngx_rivet_entry_parse(*name, &entry) != NGX_OK) {
        return NGX_OK;
    }

    if (entry.time > (a == first ? a->until : first->covered)) {
        first->next = ngx_min(first->next, entry.time);
        return NGX_DONE;
    }

    next = ngx_rivet_alarms_next_try(entry.time, a->until);

    /* later tries wait for a pass that is made anyway */

    if (next - entry.time < NGX_RIVET_ALARMS_PERIOD) {
        ngx_rivet_retries.next = ngx_min(ngx_rivet_retries.next, next);
    }

    ngx_rivet_retries.overdue = 1;

    if (a == first && entry.version == 0) {
        return NGX_OK;
    }

    /* the first try, at the entry's own time, is no retry */

    if (a != first && entry.time < a->from
        && ngx_rivet_alarms_next_try(entry.time,
                                     ngx_max(a->covered, entry.time))
               > a->until)
    {
        return NGX_OK;
    }

    a->keys[a->count] =
        ngx_rivet_text_format(a->pool, NGX_RIVET_ENTRIES_KEY "%V", name);

    return a->keys[a->count++].data ? NGX_OK : NGX_ERROR;
}


static ngx_int_t
ngx_rivet_alarms_read_page(ngx_rivet_passes_t *a, ngx_rivet_op_t *op)
{
    ngx_int_t           rc = NGX_OK;
    ngx_uint_t          i, n = op->objects.nelts;
    ngx_rivet_object_t *objects = op->objects.elts;

    a->pool = ngx_create_pool(4096, ngx_cycle->log);
    a->keys = a->pool ? ngx_palloc(a->pool, n * sizeof(ngx_str_t)) : NULL;

    if (a->keys == NULL) {
        return NGX_ERROR;
    }

    for (i = 0; i < n && rc == NGX_OK; i++) {
        rc = ngx_rivet_alarms_consider(a, &objects[i].name);
    }

    if (rc == NGX_OK && op->result == NGX_RIVET_STORE_TOO_LARGE) {
        a->after = ngx_rivet_text_copy(a->pool, &objects[n - 1].name);

        return a->after.data ? NGX_OK : NGX_ERROR;
    }

    a->covered = a->until;

    return rc;
}


static void
ngx_rivet_alarms_on_page(ngx_rivet_op_t *op)
{
    ngx_rivet_passes_t *a = op->data;

    a->op = NULL;

    if (op->result == NGX_RIVET_STORE_DENIED) {
        ngx_rivet_retries.redo = 0; /* trying again at once will not help */

    } else if ((op->result != NGX_RIVET_STORE_OK
                && op->result != NGX_RIVET_STORE_TOO_LARGE)
               || ngx_rivet_alarms_read_page(a, op) == NGX_ERROR)
    {
        ngx_rivet_alarms_give_up(a);

    } else {
        ngx_rivet_alarms_proceed(a);
    }
}


static void
ngx_rivet_alarms_list(ngx_rivet_passes_t *a)
{
    ngx_rivet_op_t *op;

    op = ngx_rivet_store_op(ngx_rivet_alarms.saved->store, NGX_RIVET_LIST,
                            ngx_rivet_alarms_on_page, a, NGX_RIVET_ENTRIES_KEY);

    if (op) {
        op->limit = NGX_RIVET_ALARMS_PAGE;
        op->after = ngx_rivet_text_copy(op->pool, &a->after);

        if (op->after.data) {
            a->op = op;

            ngx_rivet_alarms_end_page(a);
            ngx_rivet_store_send(op);
            return;
        }

        ngx_rivet_store_cancel(op);
    }

    ngx_rivet_alarms_give_up(a);
}


static void
ngx_rivet_alarms_proceed(ngx_rivet_passes_t *a)
{
    ngx_int_t rc = NGX_OK;

    while (a->count && (rc = ngx_rivet_alarms_handle(a, a->keys)) == NGX_OK) {
        a->keys++;
        a->count--;
    }

    if (rc == NGX_BUSY) {
        return;
    }

    if (rc == NGX_ERROR) {
        ngx_rivet_alarms_give_up(a);

    } else if (a->after.len) {
        ngx_rivet_alarms_list(a);

    } else {
        ngx_rivet_alarms_end_page(a);
    }
}


static void
ngx_rivet_alarms_begin(ngx_rivet_passes_t *a, uint64_t now)
{
    u_char     start[NGX_INT64_LEN];
    ngx_msec_t idle = ngx_rivet_elapsed(a->started);
    ngx_flag_t first = a == &ngx_rivet_first_tries;

    /* the retries' regular pass also finds entries that nobody has told of */

    if (a->op || a->pool || idle < NGX_RIVET_ALARMS_GAP
        || (now < a->next && (first || idle < NGX_RIVET_ALARMS_PERIOD)))
    {
        return;
    }

    a->started = ngx_current_msec;
    a->until = now;
    a->from = a->redo;
    a->next = NGX_RIVET_NEVER;
    a->redo = NGX_RIVET_NEVER;
    a->overdue = 0;

    if (first) {
        a->after.data = start;
        a->after.len =
            ngx_sprintf(start, "%016uL", ngx_min(a->from, a->covered + 1))
            - start;
    }

    ngx_rivet_alarms_list(a);
    ngx_str_null(&a->after);
}


static void
ngx_rivet_alarms_on_tick(ngx_event_t *ev)
{
    uint64_t now = ngx_rivet_wall_clock();

    ngx_add_timer(ev, NGX_RIVET_ALARMS_TICK);

    if (!ngx_rivet_bus_is_leader(ngx_rivet_alarms.saved->bus)
        || !ngx_rivet_bus_is_ready(ngx_rivet_alarms.saved->bus))
    {
        ngx_rivet_alarms_give_up(&ngx_rivet_first_tries);
        ngx_rivet_alarms_give_up(&ngx_rivet_retries);
        return;
    }

    if (ngx_rivet_elapsed(ngx_rivet_alarms.heard) < NGX_RIVET_STANDBY_TIME) {
        now -= NGX_RIVET_STANDBY_DELAY;
    }

    ngx_rivet_alarms_begin(&ngx_rivet_first_tries, now);
    ngx_rivet_alarms_begin(&ngx_rivet_retries, now);
}


static void
ngx_rivet_alarms_on_gap(ngx_rivet_subscriber_t *s)
{
    ngx_rivet_alarms_want(&ngx_rivet_retries, 0);
    ngx_rivet_first_tries.next = 0;
}


static void
ngx_rivet_alarms_on_set(ngx_rivet_subscriber_t *s, ngx_rivet_event_t *event)
{
    uint64_t time;

    if (ngx_rivet_json_uint(ngx_rivet_json_get(event->data, "alarm"), &time)
        == NGX_OK)
    {
        ngx_rivet_alarms_want(time + NGX_RIVET_RETRY_FIRST
                                      > ngx_rivet_first_tries.covered
                                  ? &ngx_rivet_first_tries
                                  : &ngx_rivet_retries,
                              time);
    }
}


/* A worker may have died with an alarm, or come to a pool that had none. */

static void
ngx_rivet_alarms_on_pool(ngx_rivet_subscriber_t *s, ngx_rivet_event_t *event)
{
    if (ngx_rivet_retries.overdue || ngx_rivet_retries.op) {
        ngx_rivet_alarms_want(&ngx_rivet_retries, 0);
    }
}


static void
ngx_rivet_alarms_on_delivery(ngx_rivet_subscriber_t *s,
                             ngx_rivet_event_t      *event)
{
    ngx_str_t        *self = ngx_rivet_bus_node(ngx_rivet_alarms.saved->bus);
    ngx_rivet_json_t *other = ngx_rivet_json_get(event->data, "gateway");

    if (ngx_rivet_json_is(other, STRING)
        && ngx_rivet_store_compare(&other->text, self) < 0)
    {
        ngx_rivet_alarms.heard = ngx_current_msec;
    }
}


void
ngx_rivet_saved_start(ngx_rivet_saved_t *saved, ngx_cycle_t *cycle)
{
    static const ngx_rivet_subscriber_t subscribers[] = {
        { ngx_string(NGX_RIVET_ALARM_SUBJECT),
          .event = ngx_rivet_alarms_on_set },
        { ngx_string(NGX_RIVET_POOL_SUBJECT),
          .event = ngx_rivet_alarms_on_pool },
        { ngx_string(NGX_RIVET_WORKER_SUBJECT "*"),
          .event = ngx_rivet_alarms_on_delivery },
    };

    ngx_uint_t i;


    if (ngx_rivet_store_is_readonly(saved->store)) {
        return;
    }

    ngx_rivet_alarms.saved = saved;
    ngx_rivet_first_tries.started = ngx_current_msec - NGX_RIVET_ALARMS_GAP;
    ngx_rivet_retries.started = ngx_rivet_first_tries.started;
    ngx_rivet_alarms.heard = ngx_current_msec - NGX_RIVET_STANDBY_TIME;

    for (i = 0; i < sizeof(subscribers) / sizeof(subscribers[0]); i++) {
        ngx_rivet_alarms.subscribers[i] = subscribers[i];
        ngx_rivet_alarms.subscribers[i].gap = ngx_rivet_alarms_on_gap;


        ngx_rivet_bus_subscribe(saved->bus, &ngx_rivet_alarms.subscribers[i]);
    }

    ngx_rivet_alarms_give_up(&ngx_rivet_first_tries);

    ngx_rivet_timer_init(&ngx_rivet_alarms.tick, ngx_rivet_alarms_on_tick,
                         &ngx_rivet_alarms, cycle->log);
    ngx_add_timer(&ngx_rivet_alarms.tick, NGX_RIVET_ALARMS_TICK);
}
