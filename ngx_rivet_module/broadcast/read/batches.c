#include "broadcast/read/batches.h"
#include "broadcast/subscribers.h"
#include "core/timer.h"


#define NGX_RIVET_AHEAD  16 /* batches held before their turn, of all logs */
#define NGX_RIVET_MISSES 16 /* in a row: the rest is not looked for */

/* How much of a batch is read, or applied, in one turn of the event loop. */
#define NGX_RIVET_SLICE NGX_RIVET_BATCH_WRITE_MAX


typedef struct ngx_rivet_batch_s {
    ngx_pool_t              *pool; /* holds it, its body and its events */
    ngx_rivet_log_t         *log;
    uint64_t                 number;
    ngx_rivet_op_t          *op; /* NULL once it is done */
    ngx_rivet_store_result_e result;
    ngx_str_t                body;
    ngx_uint_t              *budget; /* the counter that it is part of */
    unsigned early : 1;              /* no head covered it when it was sent */
    unsigned parsed : 1;

    ngx_rivet_batch_parser_t *parser;
    ngx_array_t               events;
    ngx_uint_t                applied; /* by GATEWAY subscribers */
    ngx_event_t               resume;
} ngx_rivet_batch_t;


#define ngx_rivet_batch_of(log, n) (log)->batches[(n) % NGX_RIVET_WINDOW]


static ngx_rivet_batch_t *
ngx_rivet_batch_create(ngx_rivet_log_t *log, uint64_t number)
{
    ngx_pool_t        *pool;
    ngx_rivet_batch_t *batch;

    pool = ngx_create_pool(NGX_DEFAULT_POOL_SIZE, log->logs->task.bus->log);
    if (pool == NULL) {
        return NULL;
    }

    batch = ngx_pcalloc(pool, sizeof(ngx_rivet_batch_t));
    if (batch == NULL) {
        ngx_destroy_pool(pool);
        return NULL;
    }

    batch->pool = pool;
    batch->log = log;
    batch->number = number;
    batch->early = number > log->state.head.last;
    batch->budget = number == log->state.position + 1 && !batch->early
                        ? &log->logs->requests
                        : &log->logs->ahead;

    (*batch->budget)++;
    ngx_rivet_batch_of(log, number) = batch;

    return batch;
}


static void
ngx_rivet_batch_free(ngx_rivet_batch_t *batch)
{
    (*batch->budget)--;
    ngx_rivet_batch_of(batch->log, batch->number) = NULL;

    ngx_rivet_op_drop(&batch->op);
    ngx_rivet_event_cancel(&batch->resume);
    ngx_destroy_pool(batch->pool);
}


void
ngx_rivet_batches_drop(ngx_rivet_log_t *log, uint64_t last)
{
    ngx_uint_t         i;
    ngx_rivet_batch_t *batch;

    for (i = 0; i < NGX_RIVET_WINDOW; i++) {
        batch = log->batches[i];

        if (batch
            && (batch->number <= log->state.position || batch->number > last)) {
            ngx_rivet_batch_free(batch);
        }
    }
}


static void
ngx_rivet_batch_skip(ngx_rivet_batch_t *batch)
{
    u_char           why[sizeof("batch  stays unreadable") + NGX_INT64_LEN];
    uint64_t         number = batch->number;
    ngx_rivet_log_t *log = batch->log;

    log->state.position =
        ++log->misses < NGX_RIVET_MISSES ? number : log->state.head.last;

    if (log->misses > 1) {
        (void) ngx_rivet_log_save(log, 1);
        return;
    }

    (void) ngx_sprintf(why, "batch %uL %s%Z", number,
                       batch->result == NGX_RIVET_STORE_MISSING
                           ? "is missing"
                           : "stays unreadable");
    ngx_rivet_log_gap(log, (char *) why);
}


/* The valid events of a batch are delivered, whatever else it holds. */

static ngx_int_t
ngx_rivet_batch_read(ngx_rivet_batch_t *batch)
{
    ngx_int_t        rc;
    ngx_str_t        error = ngx_string("it is over the limit of 8 MiB");
    ngx_rivet_log_t *log = batch->log;

    if (batch->result == NGX_RIVET_STORE_OK) {

        if (batch->parser == NULL) {
            batch->parser =
                ngx_rivet_batch_parser_create(batch->pool, &batch->body);
        }

        rc = batch->parser
                 ? ngx_rivet_batch_parse(batch->parser, NGX_RIVET_SLICE)
                 : NGX_ERROR;

        if (rc == NGX_AGAIN || rc == NGX_ERROR) {
            return rc;
        }

        batch->events = batch->parser->events;
        error = batch->parser->error;
    }

    if (error.len) {
        ngx_log_error(NGX_LOG_ERR, log->logs->task.bus->log, 0,
                      "invalid batch \"batches/%V/%uL\": %V",
                      ngx_rivet_log_name(log), batch->number, &error);

        ngx_rivet_log_gap(log, "a batch is invalid");
    }

    batch->parsed = 1;

    return NGX_OK;
}


/* By two machines' clocks. One that is behind gives no negative delay. */

static void
ngx_rivet_batch_count_delay(ngx_rivet_batch_t *batch, ngx_rivet_bus_t *bus)
{
    uint64_t now = ngx_rivet_wall_clock();
    uint64_t ts = batch->parser ? batch->parser->ts : 0;

    if (ts && !ngx_rivet_log_is_own(bus, ngx_rivet_log_name(batch->log))) {
        ngx_rivet_histogram_count(&ngx_rivet_shared(bus)->stats.delay,
                                  now - ngx_min(ts, now));
    }
}


/* NGX_AGAIN if there is more to do than one slice. */

static ngx_int_t
ngx_rivet_batch_deliver(ngx_rivet_batch_t *batch)
{
    size_t             size = 0;
    ngx_int_t          rc;
    ngx_rivet_log_t   *log = batch->log;
    ngx_rivet_bus_t   *bus = log->logs->task.bus;
    ngx_rivet_event_t *event;
    ngx_rivet_change_t change = { &ngx_rivet_shared(bus)->slots[log->slot],
                                  &log->state, sizeof(log->state) };

    if (batch->result != NGX_RIVET_STORE_OK
        && batch->result != NGX_RIVET_STORE_TOO_LARGE)
    {
        ngx_rivet_batch_skip(batch);
        return NGX_OK;
    }

    rc = batch->parsed ? NGX_OK : ngx_rivet_batch_read(batch);
    if (rc != NGX_OK) {
        return rc;
    }

    if (batch->events.nelts) {
        ngx_rivet_logs_deliver_pending_gap(log->logs);
    }

    while (batch->applied < batch->events.nelts) {
        event = (ngx_rivet_event_t *) batch->events.elts + batch->applied;
        size += event->subject.len + event->text.len;

        if (size > NGX_RIVET_SLICE) {
            return NGX_AGAIN;
        }

        if (ngx_rivet_subscribers_apply(bus, event) != NGX_OK) {
            return NGX_ERROR;
        }

        batch->applied++;
    }

    ngx_rivet_batch_count_delay(batch, bus);

    log->state.position = batch->number;
    log->misses = 0;
    log->batch_streak.going = 0;

    return ngx_rivet_deliver(bus, batch->events.elts, batch->events.nelts,
                             &change,
                             &ngx_rivet_shared(bus)->stats.events_delivered);
}


static void
ngx_rivet_batches_resume(ngx_event_t *ev)
{
    ngx_rivet_log_t *log = ev->data;

    if (ngx_rivet_bus_is_leader(log->logs->task.bus)) {
        ngx_rivet_batches_apply(log);
        ngx_rivet_task_post(log->logs->changed);
    }
}


void
ngx_rivet_batches_apply(ngx_rivet_log_t *log)
{
    ngx_int_t          rc;
    ngx_rivet_batch_t *batch;

    while (log->state.position < log->state.head.last) {
        batch = ngx_rivet_batch_of(log, log->state.position + 1);

        if (batch == NULL || batch->op || batch->resume.posted) {
            break;
        }

        rc = ngx_rivet_batch_deliver(batch);

        if (rc == NGX_AGAIN) {
            ngx_rivet_timer_init(&batch->resume, ngx_rivet_batches_resume, log,
                                 batch->pool->log);
            ngx_post_event(&batch->resume, &ngx_posted_next_events);
            break;
        }

        if (rc != NGX_OK) {
            ngx_rivet_batches_drop(log, 0);
            ngx_rivet_log_rest(log, NULL);
            return;
        }

        log->failing = 0;

        ngx_rivet_batches_drop(log, UINT64_MAX);
    }

    if (log->state.position == log->state.head.last) {
        log->failing = 0;
        log->misses = 0;
    }

    ngx_rivet_log_credit(log);
    ngx_rivet_log_wake(log);
}


/* Is this the last word on the batch? If not, it is fetched again. */

static ngx_flag_t
ngx_rivet_batch_finish(ngx_rivet_batch_t *batch, ngx_rivet_op_t *op)
{
    ngx_rivet_log_t *log = batch->log;

    batch->result = op->result;

    /* only the next one counts: a later one may well be readable */

    if (!batch->early && batch->number == log->state.position + 1
        && ngx_rivet_log_gives_up(log, &log->batch_streak, op))
    {
        return 1;
    }

    if (op->result == NGX_RIVET_STORE_OK) {
        batch->body = ngx_rivet_text_copy(batch->pool, &op->body);
        return batch->body.data != NULL;
    }

    /* only a batch that a head has promised can be missed */

    return op->result == NGX_RIVET_STORE_TOO_LARGE
           || (op->result == NGX_RIVET_STORE_MISSING && !batch->early);
}


static void
ngx_rivet_batches_on_batch(ngx_rivet_op_t *op)
{
    ngx_rivet_batch_t *batch = op->data;
    ngx_rivet_log_t   *log = batch->log;

    batch->op = NULL;

    if (!ngx_rivet_bus_is_leader(log->logs->task.bus)) {
        return;
    }

    if (ngx_rivet_batch_finish(batch, op)) {
        ngx_rivet_batches_apply(log);

    } else if (batch->early) {
        log->hinted = 0;
        ngx_rivet_batch_free(batch);
        ngx_rivet_log_wake(log);

    } else {
        ngx_rivet_batches_drop(log, batch->number - 1);
        ngx_rivet_log_rest(log, op);
    }

    ngx_rivet_task_post(log->logs->changed);
}


static ngx_int_t
ngx_rivet_batches_ask(ngx_rivet_log_t *log, uint64_t number)
{
    ngx_rivet_batch_t *batch = ngx_rivet_batch_create(log, number);

    if (batch == NULL) {
        return NGX_ERROR;
    }

    batch->op = ngx_rivet_store_op(
        log->logs->task.bus->store, NGX_RIVET_GET, ngx_rivet_batches_on_batch,
        batch, "batches/%V/%uL", ngx_rivet_log_name(log), number);

    if (batch->op == NULL) {
        ngx_rivet_batch_free(batch);
        return NGX_ERROR;
    }

    batch->op->limit = NGX_RIVET_BATCH_READ_MAX;

    ngx_rivet_store_send(batch->op);

    return NGX_OK;
}


ngx_int_t
ngx_rivet_batches_fetch(ngx_rivet_log_t *log)
{
    uint64_t n, next, last, window;

    next = log->state.position + 1;
    window = log->failing ? 1 : NGX_RIVET_WINDOW;
    last = log->state.head.last;

    /* what a hint names is kept only if the head now being read covers it */

    if (log->op && log->hinted > last) {
        last = log->hinted;
    }

    for (n = next; n <= last && n < next + window; n++) {

        if (ngx_rivet_batch_of(log, n)) {
            continue;
        }

        if ((n > next || n > log->state.head.last)
            && log->logs->ahead >= NGX_RIVET_AHEAD)
        {
            break;
        }

        if (ngx_rivet_batches_ask(log, n) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


void
ngx_rivet_batches_supply(ngx_rivet_log_t *log, uint64_t number,
                         const ngx_str_t *body)
{
    ngx_rivet_batch_t *batch = ngx_rivet_batch_of(log, number);

    /* in any other case it is fetched like a stranger's */

    if (number != log->state.position + 1 || number > log->state.head.last) {
        return;
    }

    if (batch) {
        ngx_rivet_batch_free(batch);
    }

    batch = ngx_rivet_batch_create(log, number);

    if (batch == NULL) {
        return;
    }

    batch->body = ngx_rivet_text_copy(batch->pool, body);

    if (batch->body.data == NULL) {
        ngx_rivet_batch_free(batch);
    }
}
