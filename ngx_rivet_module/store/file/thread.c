/*
 * Not nginx's thread pools: a build may lack them, and they cannot share their
 * threads out fairly. A thread is started when there is first work for it.
 */

#include "store/file/thread.h"
#include "core/text.h"
#include "store/file/file.h"
#include "store/queues.h"
#include "store/threads.h"

#include <pthread.h>
#include <sys/eventfd.h>


#define NGX_RIVET_FILE_THREADS 24


static struct {
    pthread_mutex_t lock; /* of the two lists */
    pthread_cond_t  wanted;
    ngx_queue_t     todo;
    ngx_queue_t     done;
    int             fd; /* an eventfd: "done" is no longer empty */

    ngx_connection_t      *connection;
    ngx_uint_t             threads;
    ngx_uint_t             running;
    ngx_rivet_job_queues_t shares;
} ngx_rivet_threads = { .lock = PTHREAD_MUTEX_INITIALIZER,
                        .wanted = PTHREAD_COND_INITIALIZER };


static ngx_rivet_file_task_t *
ngx_rivet_threads_take(ngx_queue_t *list)
{
    ngx_queue_t *q = ngx_queue_head(list);

    ngx_queue_remove(q);

    return ngx_queue_data(q, ngx_rivet_file_task_t, queue);
}


static void *
ngx_rivet_thread_cycle(void *data)
{
    ngx_flag_t             first;
    ngx_rivet_file_task_t *task;

    for (;;) {
        (void) pthread_mutex_lock(&ngx_rivet_threads.lock);

        while (ngx_queue_empty(&ngx_rivet_threads.todo)) {
            (void) pthread_cond_wait(&ngx_rivet_threads.wanted,
                                     &ngx_rivet_threads.lock);
        }

        task = ngx_rivet_threads_take(&ngx_rivet_threads.todo);

        (void) pthread_mutex_unlock(&ngx_rivet_threads.lock);

        task->err = task->work(task);

        (void) pthread_mutex_lock(&ngx_rivet_threads.lock);

        first = ngx_queue_empty(&ngx_rivet_threads.done);
        ngx_queue_insert_tail(&ngx_rivet_threads.done, &task->queue);

        (void) pthread_mutex_unlock(&ngx_rivet_threads.lock);

        if (first) {
            (void) eventfd_write(ngx_rivet_threads.fd, 1);
        }
    }

    return NULL;
}


static void
ngx_rivet_file_task_leave(ngx_rivet_file_task_t *task)
{
    if (task->share) {
        ngx_rivet_job_queue_leave(&ngx_rivet_threads.shares, task->share);
        task->share = NULL;
    }
}


static void
ngx_rivet_threads_on_done(ngx_event_t *ev)
{
    ngx_queue_t            done;
    ngx_rivet_file_task_t *task;

    ngx_queue_init(&done);

    (void) pthread_mutex_lock(&ngx_rivet_threads.lock);

    if (!ngx_queue_empty(&ngx_rivet_threads.done)) {
        ngx_queue_add(&done, &ngx_rivet_threads.done);
        ngx_queue_init(&ngx_rivet_threads.done);
    }

    (void) pthread_mutex_unlock(&ngx_rivet_threads.lock);

    while (!ngx_queue_empty(&done)) {
        task = ngx_rivet_threads_take(&done);
        task->running = 0;
        ngx_rivet_threads.running--;

        if (task->err != NGX_EAGAIN) {
            ((ngx_rivet_job_queue_t *) task->share)->progress =
                ngx_current_msec;
        }

        ngx_rivet_file_task_leave(task);

        if (task->job) {
            task->done(task->job);

        } else {
            ngx_destroy_pool(task->pool);
        }
    }
}


static void
ngx_rivet_file_task_begin(ngx_rivet_job_t *job)
{
    ngx_err_t              err;
    ngx_rivet_file_task_t *task = job->state;

    if (ngx_rivet_threads.running == ngx_rivet_threads.threads) {
        err = ngx_rivet_thread_start(ngx_rivet_thread_cycle, NULL);

        if (err) {
            ngx_rivet_file_fail(job, err);
            return;
        }

        ngx_rivet_threads.threads++;
    }

    task->running = 1;
    ngx_rivet_threads.running++;

    (void) pthread_mutex_lock(&ngx_rivet_threads.lock);
    ngx_queue_insert_tail(&ngx_rivet_threads.todo, &task->queue);
    (void) pthread_mutex_unlock(&ngx_rivet_threads.lock);

    (void) pthread_cond_signal(&ngx_rivet_threads.wanted);
}


void
ngx_rivet_file_task_run(ngx_rivet_job_t *job)
{
    ngx_rivet_file_task_t *task = job->state;

    task->share = ngx_rivet_job_queue_find(&ngx_rivet_threads.shares, job);

    ngx_rivet_job_queue_enter(&ngx_rivet_threads.shares, task->share, job,
                              ngx_rivet_file_task_begin);
}


static void
ngx_rivet_file_task_cleanup(void *data)
{
    ngx_rivet_file_task_t *task = data;

    if (task->running) {
        task->job = NULL;
        return;
    }

    if (task->job->queue_progress == NULL) {
        ngx_rivet_file_task_leave(task);
    }

    ngx_destroy_pool(task->pool);
}


void *
ngx_rivet_file_task_create(ngx_rivet_job_t *job, size_t size)
{
    ngx_pool_t            *pool;
    ngx_pool_cleanup_t    *cleanup = ngx_pool_cleanup_add(job->op.pool, 0);
    ngx_rivet_file_task_t *task;

    pool = cleanup ? ngx_create_pool(4096, job->op.store->log) : NULL;
    if (pool == NULL) {
        return NULL;
    }

    task = ngx_pcalloc(pool, size);
    if (task == NULL) {
        ngx_destroy_pool(pool);
        return NULL;
    }

    task->pool = pool;
    task->job = job;
    task->path = ngx_rivet_text_format(pool, "%s", job->state).data;

    cleanup->handler = ngx_rivet_file_task_cleanup;
    cleanup->data = task;

    job->state = task;

    return task->path ? task : NULL;
}


ngx_int_t
ngx_rivet_file_threads_start(ngx_rivet_store_t *store)
{
    ngx_connection_t *c;

    ngx_queue_init(&ngx_rivet_threads.todo);
    ngx_queue_init(&ngx_rivet_threads.done);

    ngx_rivet_threads.shares.free = NGX_RIVET_FILE_THREADS;
    ngx_rivet_threads.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (ngx_rivet_threads.fd == -1) {
        ngx_log_error(NGX_LOG_EMERG, store->log, ngx_errno, "eventfd() failed");
        return NGX_ERROR;
    }

    c = ngx_get_connection(ngx_rivet_threads.fd, store->log);
    if (c == NULL) {
        return NGX_ERROR;
    }

    c->read->handler = ngx_rivet_threads_on_done;
    c->read->log = store->log;
    c->write->log = store->log;

    ngx_rivet_threads.connection = c;

    /* nobody reads it: each write is a new edge */

    return ngx_add_event(c->read, NGX_READ_EVENT, NGX_CLEAR_EVENT);
}


/* The threads end with the process, and may write to the eventfd till then. */

void
ngx_rivet_file_threads_stop(ngx_rivet_store_t *store)
{
    ngx_connection_t *c = ngx_rivet_threads.connection;

    if (c) {
        ngx_free_connection(c);
        c->fd = (ngx_socket_t) -1;
    }
}
