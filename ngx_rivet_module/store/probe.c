/*
 * Every gateway writes to one key, which is never deleted, so probes cannot
 * spoil one another. Once that key is there, neither a create nor a write on
 * condition of a made-up ETag may succeed.
 */

#include "core/timer.h"
#include "core/text.h"
#include "store/probe.h"


#define NGX_RIVET_PROBE_KEY "probes/conditions"

/* The first may make the key; one more allows for somebody deleting it. */
#define NGX_RIVET_PROBE_WRITES 3

#define NGX_RIVET_PROBE_COLLISIONS 5

/* A bad verdict lasts this long, since a store can be upgraded. */
#define NGX_RIVET_PROBE_AGAIN 60000

#define NGX_RIVET_PROBE_REFUSAL                                                \
    "the store ignores write conditions (If-None-Match, If-Match), so writes " \
    "are refused"


struct ngx_rivet_probe_s {
    ngx_queue_t waiting;
    ngx_msec_t  progress;
    ngx_uint_t  written;
    ngx_uint_t  collisions;
    unsigned    running : 1;
};


static void ngx_rivet_probe_write(ngx_rivet_store_t *store, ngx_flag_t create);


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
    ngx_rivet_job_refuse(job, job->op.result, NULL);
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
ngx_rivet_probe_conclude(ngx_rivet_store_t *store, ngx_flag_t honoured)
{
    ngx_rivet_store_shared_t *shared = store->zone.block;

    shared->ignored_at = honoured ? 0 : ngx_max(ngx_current_msec, 1);
    shared->honoured = honoured;

    store->probe->running = 0;

    ngx_rivet_job_wake_all(&store->probe->waiting);
}


static void
ngx_rivet_probe_answered(ngx_rivet_op_t *op)
{
    ngx_rivet_probe_t *probe = op->store->probe;

    if (op->result != NGX_RIVET_STORE_OK
        && op->result != NGX_RIVET_STORE_CONFLICT) {
        ngx_rivet_probe_fail(probe, op->result, &op->reason);
        return;
    }

    probe->progress = ngx_current_msec;

    if (op->result == NGX_RIVET_STORE_OK) {
        if (++probe->written == NGX_RIVET_PROBE_WRITES) {
            ngx_rivet_probe_conclude(op->store, 0);
            return;
        }

    } else if (((ngx_rivet_job_t *) op)->collided) {
        if (++probe->collisions == NGX_RIVET_PROBE_COLLISIONS) {
            ngx_rivet_probe_fail(probe, NGX_RIVET_STORE_THROTTLED, &op->reason);
            return;
        }

    } else if (op->create) {
        probe->written = 0;
        ngx_rivet_probe_write(op->store, 0);
        return;

    } else {
        ngx_rivet_probe_conclude(op->store, 1);
        return;
    }

    ngx_rivet_probe_write(op->store, op->create);
}


static void
ngx_rivet_probe_write(ngx_rivet_store_t *store, ngx_flag_t create)
{
    static ngx_str_t no_memory = ngx_string("out of memory");

    ngx_rivet_op_t *op;

    op = ngx_rivet_store_op(store, NGX_RIVET_PUT, ngx_rivet_probe_answered,
                            NULL, NGX_RIVET_PROBE_KEY);
    if (op == NULL) {
        ngx_rivet_probe_fail(store->probe, NGX_RIVET_STORE_FAILED, &no_memory);
        return;
    }

    ngx_str_set(&op->body, "Gateways check here that write conditions hold.\n");

    if (create) {
        op->create = 1;

    } else {
        ngx_str_set(&op->if_match, "\"00000000000000000000000000000000\"");
    }

    ((ngx_rivet_job_t *) op)->probe = 1;

    ngx_rivet_store_send(op);
}


void
ngx_rivet_probe_admit(ngx_rivet_job_t *job)
{
    ngx_rivet_store_t        *store = job->op.store;
    ngx_rivet_probe_t        *probe = store->probe;
    ngx_rivet_store_shared_t *shared = store->zone.block;
    ngx_msec_t                ignored_at = shared->ignored_at;

    if (shared->honoured) {
        if (job->queue_progress) {
            job->queue_progress = NULL;
            job->progress = ngx_current_msec;
        }

        store->backend.run(job);
        return;
    }

    if (ignored_at && ngx_rivet_since(ignored_at) < NGX_RIVET_PROBE_AGAIN) {
        ngx_str_set(&job->detail,
                    "use another store, or make this gateway \"readonly\"");
        ngx_rivet_job_finish(job, NGX_RIVET_STORE_DENIED,
                             NGX_RIVET_PROBE_REFUSAL);
        return;
    }

    job->queue_progress = &probe->progress;
    ngx_rivet_job_wait(job, &probe->waiting, ngx_rivet_probe_admit);

    if (!probe->running) {
        probe->running = 1;
        probe->written = 0;
        probe->collisions = 0;

        ngx_rivet_probe_write(store, 1);
    }
}
