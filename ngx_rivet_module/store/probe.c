/*
 * Every gateway writes the same bytes to one key, which is never deleted. Once
 * that key is there, neither a create nor a write on condition of a made-up
 * ETag may succeed, and one on condition of its real ETag must. Some stores
 * know an ETag only without its quotes, so that spelling is tried second.
 *
 * Then writes that differ race for one version of a second key. At most one may
 * win, but a store that tests a condition apart from writing lets several. If
 * none wins, another gateway was there too, and nothing is learnt.
 */

#include "core/digest.h"
#include "core/timer.h"
#include "core/text.h"
#include "store/probe.h"


#define NGX_RIVET_PROBE_KEY      "probes/conditions"
#define NGX_RIVET_PROBE_RACE_KEY "probes/race"

/* The first race opens the connections, so that the second is a close one. */
#define NGX_RIVET_PROBE_RACES  2
#define NGX_RIVET_PROBE_RACERS 3

/* The first may make the key; one more allows for somebody deleting it. */
#define NGX_RIVET_PROBE_WRITES 3

/* Milliseconds. They outlast a store that allows a key one write a second. */
#define NGX_RIVET_PROBE_PAUSE      200
#define NGX_RIVET_PROBE_PAUSES_MAX 2500

/* Writes wait so long for a race's losers, which a store may keep waiting. */
#define NGX_RIVET_PROBE_LOSERS 1500

/* A bad verdict lasts this long, since a store can be upgraded. */
#define NGX_RIVET_PROBE_AGAIN 60000


typedef enum {
    NGX_RIVET_PROBE_CREATE = 0,
    NGX_RIVET_PROBE_WRONG_ETAG,
    NGX_RIVET_PROBE_READ,
    NGX_RIVET_PROBE_RIGHT_ETAG,
    NGX_RIVET_PROBE_READ_AGAIN /* was the refused ETag still the right one? */
} ngx_rivet_probe_step_e;

typedef enum {
    NGX_RIVET_PROBE_UNKNOWN = 0,
    NGX_RIVET_PROBE_QUOTED,
    NGX_RIVET_PROBE_BARE,
    NGX_RIVET_PROBE_IGNORES,
    NGX_RIVET_PROBE_REJECTS,
    NGX_RIVET_PROBE_NOT_ATOMIC
} ngx_rivet_probe_verdict_e;

struct ngx_rivet_probe_s {
    ngx_queue_t waiting;
    ngx_msec_t  progress;
    ngx_event_t pause;

    ngx_rivet_probe_step_e step;
    ngx_uint_t             written; /* in this step */
    ngx_msec_t             paused;
    ngx_uint_t             races;
    ngx_uint_t             racing;
    ngx_rivet_name_t       etag;

    unsigned running : 1;
    unsigned bare : 1;
};


static void ngx_rivet_probe_send(ngx_rivet_store_t *store);
static void ngx_rivet_probe_race(ngx_rivet_store_t *store);


static const char *ngx_rivet_probe_refusals[] = {
    [NGX_RIVET_PROBE_IGNORES] =
        "the store ignores write conditions "
        "(If-None-Match, If-Match), so writes are refused",
    [NGX_RIVET_PROBE_REJECTS] = "the store rejects a correct If-Match, with or "
                                "without quotes, so writes are refused",
    [NGX_RIVET_PROBE_NOT_ATOMIC] =
        "the store ignores write conditions when writes "
        "race, so writes are refused"
};

static ngx_str_t ngx_rivet_probe_no_memory = ngx_string("out of memory");


ngx_rivet_probe_t *
ngx_rivet_probe_create(ngx_pool_t *pool)
{
    ngx_rivet_probe_t *probe = ngx_pcalloc(pool, sizeof(ngx_rivet_probe_t));

    if (probe) {
        ngx_queue_init(&probe->waiting);
    }

    return probe;
}


static void
ngx_rivet_probe_pass_on(ngx_rivet_job_t *job)
{
    /* the probe's own requests have logged any other failure */

    if (job->op.result == NGX_RIVET_STORE_THROTTLED) {
        ngx_rivet_job_finish(job, job->op.result, NULL);

    } else {
        ngx_rivet_job_refuse(job, job->op.result, NULL);
    }
}


static void
ngx_rivet_probe_fail(ngx_rivet_probe_t *probe, ngx_rivet_store_result_e result,
                     ngx_str_t *reason)
{
    ngx_rivet_job_t *job;

    probe->running = 0;

    while (!ngx_queue_empty(&probe->waiting)) {
        job = ngx_rivet_job_of(ngx_queue_head(&probe->waiting));

        job->op.result = result;
        job->op.reason = ngx_rivet_text_copy(job->op.pool, reason);
        job->step = ngx_rivet_probe_pass_on;

        ngx_rivet_job_wake(job);
    }
}


static void
ngx_rivet_probe_conclude(ngx_rivet_store_t        *store,
                         ngx_rivet_probe_verdict_e verdict)
{
    ngx_rivet_store_shared_t *shared = store->zone.block;

    if (shared->verdict != NGX_RIVET_PROBE_NOT_ATOMIC) {
        shared->probed = ngx_current_msec;
        shared->verdict = verdict;
    }

    store->probe->running = 0;

    ngx_rivet_job_wake_all(&store->probe->waiting);
}


static void
ngx_rivet_probe_go(ngx_rivet_store_t *store, ngx_rivet_probe_step_e step)
{
    store->probe->step = step;
    store->probe->written = 0;

    ngx_rivet_probe_send(store);
}


static void
ngx_rivet_probe_resume(ngx_event_t *ev)
{
    ngx_rivet_probe_send(ev->data);
}


/* After meeting another writer, which says nothing about conditions. */

static void
ngx_rivet_probe_retry(ngx_rivet_op_t *op, ngx_rivet_probe_step_e step)
{
    static ngx_str_t busy = ngx_string("\"" NGX_RIVET_PROBE_KEY "\" keeps "
                                       "changing");

    ngx_rivet_probe_t *probe = op->store->probe;
    ngx_msec_t         pause;

    pause =
        1 + (ngx_msec_t) ngx_random() % (NGX_RIVET_PROBE_PAUSE + probe->paused);

    probe->step = step;
    probe->paused += pause;

    if (probe->paused > NGX_RIVET_PROBE_PAUSES_MAX) {
        ngx_rivet_probe_fail(probe, NGX_RIVET_STORE_THROTTLED,
                             op->method == NGX_RIVET_PUT ? &op->reason : &busy);
        return;
    }

    ngx_rivet_timer_init(&probe->pause, ngx_rivet_probe_resume, op->store,
                         op->store->log);
    ngx_add_timer(&probe->pause, pause);
}


static void
ngx_rivet_probe_on_write(ngx_rivet_op_t *op)
{
    ngx_rivet_store_t *store = op->store;
    ngx_rivet_probe_t *probe = store->probe;

    if (op->result == NGX_RIVET_STORE_CONFLICT
        && ((ngx_rivet_job_t *) op)->collided)
    {
        ngx_rivet_probe_retry(op, probe->step);

    } else if (op->result == NGX_RIVET_STORE_CONFLICT) {
        ngx_rivet_probe_go(store, probe->step + 1);

    } else if (op->result != NGX_RIVET_STORE_OK) {
        ngx_rivet_probe_fail(probe, op->result, &op->reason);

    } else if (probe->step == NGX_RIVET_PROBE_RIGHT_ETAG) {
        probe->races = 0;
        ngx_rivet_probe_race(store);

    } else if (++probe->written == NGX_RIVET_PROBE_WRITES) {
        ngx_rivet_probe_conclude(store, NGX_RIVET_PROBE_IGNORES);

    } else {
        ngx_rivet_probe_send(store);
    }
}


static void
ngx_rivet_probe_on_read(ngx_rivet_op_t *op)
{
    ngx_rivet_store_t *store = op->store;
    ngx_rivet_probe_t *probe = store->probe;

    if (op->result == NGX_RIVET_STORE_MISSING) {
        probe->written = 0;
        ngx_rivet_probe_retry(op, NGX_RIVET_PROBE_CREATE);

    } else if (op->result != NGX_RIVET_STORE_OK
               && op->result != NGX_RIVET_STORE_TOO_LARGE)
    {
        ngx_rivet_probe_fail(probe, op->result, &op->reason);

    } else if (probe->step == NGX_RIVET_PROBE_READ) {
        ngx_rivet_name_set(&probe->etag, &op->etag);
        ngx_rivet_probe_go(store, NGX_RIVET_PROBE_RIGHT_ETAG);

    } else if (!ngx_rivet_name_is(&probe->etag, &op->etag)) {

        /* under SSE-KMS, another gateway's probe changes the ETag */

        ngx_rivet_probe_retry(op, NGX_RIVET_PROBE_READ);

    } else if (!probe->bare) {
        probe->bare = 1;
        ngx_rivet_probe_go(store, NGX_RIVET_PROBE_WRONG_ETAG);

    } else {
        ngx_rivet_probe_conclude(store, NGX_RIVET_PROBE_REJECTS);
    }
}


static ngx_rivet_op_t *
ngx_rivet_probe_op(ngx_rivet_store_t *store, ngx_rivet_method_e method,
                   ngx_rivet_op_pt handler, const char *key)
{
    ngx_rivet_job_t *job;

    job = (ngx_rivet_job_t *) ngx_rivet_store_op(store, method, handler, NULL,
                                                 key);

    if (job) {
        job->op.contended = method == NGX_RIVET_PUT;
        job->probe = 1;
        job->bare_etag = store->probe->bare;
    }

    store->probe->progress = ngx_current_msec;

    return (ngx_rivet_op_t *) job;
}


static void
ngx_rivet_probe_send(ngx_rivet_store_t *store)
{
    ngx_rivet_op_t    *op;
    ngx_rivet_probe_t *probe = store->probe;

    if (probe->step == NGX_RIVET_PROBE_READ
        || probe->step == NGX_RIVET_PROBE_READ_AGAIN)
    {
        op = ngx_rivet_probe_op(store, NGX_RIVET_GET, ngx_rivet_probe_on_read,
                                NGX_RIVET_PROBE_KEY);

    } else {
        op = ngx_rivet_probe_op(store, NGX_RIVET_PUT, ngx_rivet_probe_on_write,
                                NGX_RIVET_PROBE_KEY);
    }

    if (op == NULL) {
        ngx_rivet_probe_fail(probe, NGX_RIVET_STORE_FAILED,
                             &ngx_rivet_probe_no_memory);
        return;
    }

    ngx_str_set(&op->body, "Gateways check here that write conditions hold.\n");

    op->create = probe->step == NGX_RIVET_PROBE_CREATE;

    if (probe->step == NGX_RIVET_PROBE_WRONG_ETAG) {
        ngx_str_set(&op->if_match, "\"00000000000000000000000000000000\"");

    } else if (probe->step == NGX_RIVET_PROBE_RIGHT_ETAG) {
        op->if_match = ngx_rivet_name_text(&probe->etag);
    }

    ngx_rivet_store_send(op);
}


/* A race that is still on can overturn this. */

static void
ngx_rivet_probe_accept(ngx_rivet_store_t *store)
{
    ngx_rivet_probe_conclude(store, store->probe->bare
                                        ? NGX_RIVET_PROBE_BARE
                                        : NGX_RIVET_PROBE_QUOTED);
}


static void
ngx_rivet_probe_on_slow_race(ngx_event_t *ev)
{
    ngx_rivet_probe_accept(ev->data);
}


static void
ngx_rivet_probe_on_race(ngx_rivet_op_t *op)
{
    ngx_rivet_store_t *store = op->store;
    ngx_rivet_probe_t *probe = store->probe;

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_name_set(&probe->etag, &op->etag);
        probe->written++;
    }

    if (--probe->racing == 0) {
        ngx_rivet_timer_stop(&probe->pause);
    }

    if (probe->written > 1) {
        ngx_rivet_probe_conclude(store, NGX_RIVET_PROBE_NOT_ATOMIC);

    } else if (probe->racing) {
        if (op->result == NGX_RIVET_STORE_OK) {
            ngx_rivet_timer_init(&probe->pause, ngx_rivet_probe_on_slow_race,
                                 store, store->log);
            ngx_add_timer(&probe->pause, NGX_RIVET_PROBE_LOSERS);
        }

    } else if (probe->written && probe->races++ < NGX_RIVET_PROBE_RACES) {
        ngx_rivet_probe_race(store);

    } else if (probe->written || op->result == NGX_RIVET_STORE_CONFLICT) {
        ngx_rivet_probe_accept(store);

    } else {
        ngx_rivet_probe_fail(probe, op->result, &op->reason);
    }
}


/* Before the first race, one plain write makes the version to race for. */

static void
ngx_rivet_probe_race(ngx_rivet_store_t *store)
{
    u_char             text[32];
    ngx_rivet_op_t    *op;
    ngx_rivet_probe_t *probe = store->probe;

    probe->written = 0;

    while (probe->racing < (probe->races ? NGX_RIVET_PROBE_RACERS : 1)
           && ngx_rivet_random_hex(text, sizeof(text)) == NGX_OK)
    {
        op = ngx_rivet_probe_op(store, NGX_RIVET_PUT, ngx_rivet_probe_on_race,
                                NGX_RIVET_PROBE_RACE_KEY);
        if (op == NULL) {
            break;
        }

        op->body = (ngx_str_t){ sizeof(text), text };

        if (probe->races) {
            op->if_match = ngx_rivet_name_text(&probe->etag);
        }

        ngx_rivet_store_send(op);
        probe->racing++;
    }

    if (probe->racing == 0) {
        ngx_rivet_probe_fail(probe, NGX_RIVET_STORE_FAILED,
                             &ngx_rivet_probe_no_memory);
    }
}


void
ngx_rivet_probe_admit(ngx_rivet_job_t *job)
{
    ngx_rivet_store_t        *store = job->op.store;
    ngx_rivet_probe_t        *probe = store->probe;
    ngx_rivet_store_shared_t *shared = store->zone.block;
    ngx_atomic_uint_t         verdict = shared->verdict;

    if (verdict == NGX_RIVET_PROBE_QUOTED || verdict == NGX_RIVET_PROBE_BARE) {
        if (job->queue_progress) {
            job->queue_progress = NULL;
            job->progress = ngx_current_msec;
        }

        job->bare_etag = verdict == NGX_RIVET_PROBE_BARE;

        store->backend.run(job);
        return;
    }

    /* in a race, a bad store may pass by luck, so it gets no second try */

    if (verdict == NGX_RIVET_PROBE_NOT_ATOMIC
        || (verdict && ngx_rivet_since(shared->probed) < NGX_RIVET_PROBE_AGAIN))
    {
        ngx_str_set(&job->detail,
                    "use another store, or make this gateway \"readonly\"");
        ngx_rivet_job_finish(job, NGX_RIVET_STORE_DENIED,
                             ngx_rivet_probe_refusals[verdict]);
        return;
    }

    job->queue_progress = &probe->progress;
    ngx_rivet_job_wait(job, &probe->waiting, ngx_rivet_probe_admit);

    if (!probe->running) {
        probe->running = 1;
        probe->bare = 0;
        probe->paused = 0;

        ngx_rivet_probe_go(store, NGX_RIVET_PROBE_CREATE);
    }
}
