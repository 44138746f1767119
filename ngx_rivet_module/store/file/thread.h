/* What can wait long for the disk is done in threads, a few at a time. */

#ifndef NGX_RIVET_FILE_THREAD_H
#define NGX_RIVET_FILE_THREAD_H

#include "store/job.h"


typedef struct ngx_rivet_file_task_s ngx_rivet_file_task_t;

/*
 * The job may end while a thread works for it. So "work" touches only the task
 * and its pool, which last until both are done with them.
 */
struct ngx_rivet_file_task_s {
    ngx_pool_t *pool;
    u_char     *path;

    ngx_err_t (*work)(ngx_rivet_file_task_t *task);
    ngx_err_t        err; /* from "work" */
    ngx_rivet_job_pt done;

    /* The threads' own. */

    ngx_rivet_job_t *job; /* NULL once it has ended */
    void            *share;
    ngx_flag_t       running;
    ngx_queue_t      queue;
};


ngx_int_t ngx_rivet_file_threads_start(ngx_rivet_store_t *store);
void      ngx_rivet_file_threads_stop(ngx_rivet_store_t *store);

/*
 * "size" zeroed bytes that begin with a task, or NULL. It takes the place of
 * the path in job->state.
 */
void *ngx_rivet_file_task_create(ngx_rivet_job_t *job, size_t size);

/* Runs "work" in a thread, and then "done" in the event loop. */
void ngx_rivet_file_task_run(ngx_rivet_job_t *job);

#endif
