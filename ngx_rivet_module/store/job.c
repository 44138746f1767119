#include "store/job.h"
#include "core/timer.h"


/*
 * Milliseconds between two lines about the store's health, so that one which
 * fails now and then, or in changing ways, does not fill the log.
 */
#define NGX_RIVET_HEALTH_INTERVAL 2000


static void
ngx_rivet_job_step(ngx_event_t *ev)
{
    ngx_rivet_job_t *job = ev->data;

    job->step(job);
}


void
ngx_rivet_job_later(ngx_rivet_job_t *job, ngx_rivet_job_pt step,
                    ngx_msec_t delay)
{
    ngx_event_t *ev = &job->next;

    job->step = step;

    ngx_rivet_timer_init(ev, ngx_rivet_job_step, job, job->op.store->log);

    if (delay) {
        ngx_add_timer(ev, delay);

    } else {
        ngx_post_event(ev, &ngx_posted_next_events);
    }
}


void
ngx_rivet_job_wait(ngx_rivet_job_t *job, ngx_queue_t *queue,
                   ngx_rivet_job_pt step)
{
    job->step = step;
    ngx_queue_insert_tail(queue, &job->waiting);
}


void
ngx_rivet_job_wake(ngx_rivet_job_t *job)
{
    ngx_queue_remove(&job->waiting);
    ngx_queue_init(&job->waiting);

    ngx_rivet_job_later(job, job->step, 0);
}


void
ngx_rivet_job_wake_all(ngx_queue_t *queue)
{
    while (!ngx_queue_empty(queue)) {
        ngx_rivet_job_wake(ngx_rivet_job_of(ngx_queue_head(queue)));
    }
}


void
ngx_rivet_job_count(ngx_rivet_job_t *job, ngx_rivet_store_result_e result)
{
    ngx_rivet_store_shared_t *shared = job->op.store->zone.block;

    job->in_flight = 0;

    (void) ngx_atomic_fetch_add(&shared->stats.requests[job->op.method][result],
                                1);
}


static void
ngx_rivet_job_set_result(ngx_rivet_op_t *op, ngx_rivet_store_result_e result,
                         const char *reason)
{
    static const char *usual[NGX_RIVET_STORE_RESULTS] = {
        [NGX_RIVET_STORE_OK] = "",
        [NGX_RIVET_STORE_MISSING] = "no such key",
        [NGX_RIVET_STORE_CONFLICT] = "the write's condition failed",
        [NGX_RIVET_STORE_TOO_LARGE] = "the answer is past the limit",
        [NGX_RIVET_STORE_THROTTLED] = "the store asks to slow down",
        [NGX_RIVET_STORE_DENIED] = "the store refused",
        [NGX_RIVET_STORE_FAILED] = "the store failed"
    };

    op->result = result;

    if (reason == NULL && op->reason.len == 0) {
        reason = usual[result];
    }

    if (reason) {
        op->reason.len = ngx_strlen(reason);
        op->reason.data = (u_char *) reason;
    }
}


/* Logs the store's changes of state, once for the whole gateway. */

static void
ngx_rivet_job_log_health(ngx_rivet_job_t *job, ngx_rivet_health_t *health,
                         const char *kind)
{
    ngx_rivet_op_t   *op = &job->op;
    ngx_atomic_uint_t was = health->trouble, trouble;

    if (op->result < NGX_RIVET_STORE_THROTTLED) {
        if (was && ngx_rivet_since(health->failed) >= NGX_RIVET_HEALTH_INTERVAL
            && ngx_atomic_cmp_set(&health->trouble, was, 0))
        {
            ngx_log_error(NGX_LOG_WARN, op->store->log, 0,
                          "rivet store is back for %s", kind);
        }

        return;
    }

    health->failed = ngx_current_msec;
    trouble = ngx_crc32_short(op->reason.data, op->reason.len) | 1;

    if (was == trouble
        || (was && ngx_rivet_since(health->logged) < NGX_RIVET_HEALTH_INTERVAL)
        || !ngx_atomic_cmp_set(&health->trouble, was, trouble))
    {
        return;
    }

    health->logged = ngx_current_msec;

    ngx_log_error(NGX_LOG_ERR, op->store->log, 0,
                  "rivet store fails for %s: %V%s%V", kind, &op->reason,
                  job->detail.len ? ": " : "", &job->detail);
}


void
ngx_rivet_job_finish(ngx_rivet_job_t *job, ngx_rivet_store_result_e result,
                     const char *reason)
{
    ngx_rivet_store_shared_t *shared = job->op.store->zone.block;

    ngx_rivet_job_set_result(&job->op, result, reason);

    if (job->in_flight) {
        ngx_rivet_job_count(job, result);
    }

    if (!ngx_rivet_job_writes(job)) {
        ngx_rivet_job_log_health(job, &shared->reads, "reads");

    } else if (!job->probe || result >= NGX_RIVET_STORE_THROTTLED) {

        /* that a probe's write went through may be the very trouble */

        ngx_rivet_job_log_health(job, &shared->writes, "writes");
    }

    job->op.handler(&job->op);
    ngx_rivet_job_free(job);
}


void
ngx_rivet_job_refuse(ngx_rivet_job_t *job, ngx_rivet_store_result_e result,
                     const char *reason)
{
    ngx_rivet_job_set_result(&job->op, result, reason);

    job->op.handler(&job->op);
    ngx_rivet_job_free(job);
}


void
ngx_rivet_job_no_memory(ngx_rivet_job_t *job)
{
    ngx_rivet_job_refuse(job, NGX_RIVET_STORE_FAILED, "out of memory");
}


void
ngx_rivet_job_free(ngx_rivet_job_t *job)
{
    ngx_rivet_timer_stop(&job->timer);

    ngx_rivet_event_cancel(&job->next);

    ngx_queue_remove(&job->waiting);
    ngx_queue_remove(&job->link);

    ngx_destroy_pool(job->op.pool);
}
