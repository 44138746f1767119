/*
 * Shares connections or threads out. Reads and writes under each top-level
 * prefix queue apart, and no queue can take all that is left, so a flood
 * under one prefix does not hold up the others.
 */

#ifndef NGX_RIVET_STORE_QUEUES_H
#define NGX_RIVET_STORE_QUEUES_H

#include "store/job.h"


#define NGX_RIVET_JOB_QUEUES 32


typedef struct {
    uint32_t    name;
    ngx_uint_t  busy;
    ngx_queue_t waiting;
    ngx_msec_t  progress; /* the backend sets it at each answer */
} ngx_rivet_job_queue_t;

typedef struct {
    ngx_uint_t free; /* the owner sets it to the number of connections */
    ngx_uint_t used;
    ngx_rivet_job_queue_t queue[NGX_RIVET_JOB_QUEUES];
} ngx_rivet_job_queues_t;


ngx_rivet_job_queue_t *ngx_rivet_job_queue_find(ngx_rivet_job_queues_t *queues,
                                                ngx_rivet_job_t        *job);

/*
 * Runs "step" once the job has a connection, perhaps before returning. While
 * job->queue_progress is set it has none, and must not leave.
 */
void ngx_rivet_job_queue_enter(ngx_rivet_job_queues_t *queues,
                               ngx_rivet_job_queue_t  *queue,
                               ngx_rivet_job_t *job, ngx_rivet_job_pt step);
void ngx_rivet_job_queue_leave(ngx_rivet_job_queues_t *queues,
                               ngx_rivet_job_queue_t  *queue);

#endif
