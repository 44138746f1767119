#include "store/queues.h"
#include "core/timer.h"


ngx_rivet_job_queue_t *
ngx_rivet_job_queue_find(ngx_rivet_job_queues_t *queues, ngx_rivet_job_t *job)
{
    uint32_t               name;
    ngx_uint_t             i;
    ngx_rivet_job_queue_t *queue;

    name = ngx_crc32_short(job->op.key.data,
                           strcspn((char *) job->op.key.data, "/"))
           + ngx_rivet_job_writes(job);

    for (i = 0; i < queues->used; i++) {
        if (queues->queue[i].name == name || i == NGX_RIVET_JOB_QUEUES - 1) {
            return &queues->queue[i];
        }
    }

    queue = &queues->queue[queues->used++];
    queue->name = name;
    ngx_queue_init(&queue->waiting);

    return queue;
}


/* A queue gets two thirds of what the others leave. */

static ngx_flag_t
ngx_rivet_job_queue_take(ngx_rivet_job_queues_t *queues,
                         ngx_rivet_job_queue_t  *queue)
{
    if (queue->busy >= 2 * queues->free) {
        return 0;
    }

    queue->busy++;
    queues->free--;

    return 1;
}


void
ngx_rivet_job_queue_enter(ngx_rivet_job_queues_t *queues,
                          ngx_rivet_job_queue_t *queue, ngx_rivet_job_t *job,
                          ngx_rivet_job_pt step)
{
    if (ngx_queue_empty(&queue->waiting)
        && ngx_rivet_job_queue_take(queues, queue)) {
        step(job);
        return;
    }

    job->queue_progress = &queue->progress;
    ngx_rivet_job_wait(job, &queue->waiting, step);
}


static ngx_rivet_job_queue_t *
ngx_rivet_job_queue_least_busy(ngx_rivet_job_queues_t *queues)
{
    ngx_rivet_job_queue_t *queue, *best = NULL;

    for (queue = queues->queue; queue < queues->queue + queues->used; queue++) {
        if (!ngx_queue_empty(&queue->waiting)
            && (best == NULL || queue->busy < best->busy))
        {
            best = queue;
        }
    }

    return best;
}


void
ngx_rivet_job_queue_leave(ngx_rivet_job_queues_t *queues,
                          ngx_rivet_job_queue_t  *queue)
{
    ngx_rivet_job_t *job;

    queue->busy--;
    queues->free++;

    while ((queue = ngx_rivet_job_queue_least_busy(queues)) != NULL
           && ngx_rivet_job_queue_take(queues, queue))
    {
        job = ngx_rivet_job_of(ngx_queue_head(&queue->waiting));
        job->queue_progress = NULL;

        if (ngx_rivet_after(queue->progress, job->progress) > 0) {
            job->progress = queue->progress;
        }

        ngx_rivet_job_wake(job);
    }
}
