/*
 * Every gateway writes the same bytes to one key, which is never deleted. Once
 * that key is there, neither a create nor a write on condition of a made-up
 * ETag may succeed, and one on condition of its real ETag must. Some stores
 * know an ETag only without its quotes, so that spelling is tried second.
 */

#include "core/timer.h"
#include "core/text.h"
#include "store/probe.h"


#define NGX_RIVET_PROBE_KEY "probes/conditions"

/* The first may make the key; one more allows for somebody deleting it. */
#define NGX_RIVET_PROBE_WRITES 3

/* Milliseconds. They outlast a store that allows a key one write a second. */
#define NGX_RIVET_PROBE_PAUSE      200
#define NGX_RIVET_PROBE_PAUSES_MAX 2500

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
    NGX_RIVET_PROBE_REJECTS
} ngx_rivet_probe_verdict_e;

struct ngx_rivet_probe_s {
    ngx_queue_t waiting;
    ngx_msec_t  progress;
    ngx_event_t pause;

    ngx_rivet_probe_step_e step;
    ngx_uint_t             written; /* in this step */
    ngx_msec_t             paused;
    ngx_rivet_name_t       etag;

    unsigned running : 1;
    unsigned bare : 1;
};


static void ngx_rivet_probe_send(ngx_rivet_store_t *store);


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

    shared->probed = ngx_current_msec;
    shared->verdict = verdict;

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
        ngx_rivet_probe_conclude(store, probe->bare ? NGX_RIVET_PROBE_BARE
                                                    : NGX_RIVET_PROBE_QUOTED);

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


static void
ngx_rivet_probe_send(ngx_rivet_store_t *store)
{
    static ngx_str_t no_memory = ngx_string("out of memory");

    ngx_rivet_op_t    *op;
    ngx_rivet_probe_t *probe = store->probe;
    ngx_flag_t         reads = probe->step == NGX_RIVET_PROBE_READ
                       || probe->step == NGX_RIVET_PROBE_READ_AGAIN;

    op = ngx_rivet_store_op(store, reads ? NGX_RIVET_GET : NGX_RIVET_PUT,
                            reads ? ngx_rivet_probe_on_read
                                  : ngx_rivet_probe_on_write,
                            NULL, NGX_RIVET_PROBE_KEY);
    if (op == NULL) {
        ngx_rivet_probe_fail(probe, NGX_RIVET_STORE_FAILED, &no_memory);
        return;
    }

    ngx_str_set(&op->body, "Gateways check here that write conditions hold.\n");

    op->create = probe->step == NGX_RIVET_PROBE_CREATE;

    if (probe->step == NGX_RIVET_PROBE_WRONG_ETAG) {
        ngx_str_set(&op->if_match, "\"00000000000000000000000000000000\"");

    } else if (probe->step == NGX_RIVET_PROBE_RIGHT_ETAG) {
        op->if_match = ngx_rivet_name_text(&probe->etag);
    }

    ((ngx_rivet_job_t *) op)->probe = 1;
    ((ngx_rivet_job_t *) op)->bare_etag = probe->bare;

    probe->progress = ngx_current_msec;

    ngx_rivet_store_send(op);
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

    if (verdict && ngx_rivet_since(shared->probed) < NGX_RIVET_PROBE_AGAIN) {
        ngx_str_set(&job->detail,
                    "use another store, or make this gateway \"readonly\"");
        ngx_rivet_job_finish(job, NGX_RIVET_STORE_DENIED,
                             verdict == NGX_RIVET_PROBE_IGNORES
                                 ? "the store ignores write conditions "
                                   "(If-None-Match, If-Match), so writes are "
                                   "refused"
                                 : "the store rejects a correct If-Match, with "
                                   "or without quotes, so writes are refused");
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
