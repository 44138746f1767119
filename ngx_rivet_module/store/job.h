/* Inside the store: an operation on its way, and what carries it out. */

#ifndef NGX_RIVET_JOB_H
#define NGX_RIVET_JOB_H

#include "core/zone.h"
#include "store/store.h"


#define NGX_RIVET_OBJECT_KEY_MAX 1024


typedef struct ngx_rivet_job_s ngx_rivet_job_t;

typedef void (*ngx_rivet_job_pt)(ngx_rivet_job_t *job);

/* A job may be freed between any two steps: undo things in pool cleanups. */
struct ngx_rivet_job_s {
    ngx_rivet_op_t op; /* must come first */
    void          *state;

    ngx_rivet_job_pt step;
    ngx_event_t      next;
    ngx_queue_t      waiting;

    ngx_event_t timer;
    ngx_msec_t  sent;
    ngx_msec_t  progress;       /* when it last made progress */
    ngx_msec_t *queue_progress; /* when those ahead of it did, if it waits */

    ngx_queue_t link;
    ngx_str_t   detail; /* goes with op.reason, but only to the log */

    unsigned probe : 1;
    unsigned bare_etag : 1; /* If-Match goes without its quotes */
    unsigned in_flight : 1; /* a request is out that is not counted yet */
    unsigned collided : 1;  /* a CONFLICT that says nothing of the condition */
};

typedef struct {
    ngx_int_t (*start)(ngx_rivet_store_t *store);
    void (*stop)(ngx_rivet_store_t *store);
    ngx_rivet_job_pt run;
} ngx_rivet_backend_t;

/* All zeros means that the store is well. */
typedef struct {
    ngx_atomic_t trouble; /* a hash of the reason that was logged */
    ngx_atomic_t logged;
    ngx_atomic_t failed;
} ngx_rivet_health_t;

typedef struct {
    ngx_rivet_store_stats_t stats;
    ngx_rivet_health_t      reads;
    ngx_rivet_health_t      writes;
    ngx_atomic_t            verdict; /* the probe's, on write conditions */
    ngx_atomic_t            probed;  /* when it was reached */
} ngx_rivet_store_shared_t;

struct ngx_rivet_store_s {
    ngx_rivet_backend_t backend;
    void               *data; /* the backend's */

    ngx_str_t  identity;
    ngx_flag_t readonly;
    ngx_msec_t timeout;

    ngx_rivet_zone_t zone; /* ngx_rivet_store_shared_t */
    ngx_log_t       *log;
    ngx_queue_t      jobs;

    struct ngx_rivet_probe_s *probe; /* NULL where conditions are our own */
};


#define ngx_rivet_job_writes(job)                                              \
    ((job)->op.method == NGX_RIVET_PUT || (job)->op.method == NGX_RIVET_DELETE)

#define ngx_rivet_job_is_conditional(job)                                      \
    ((job)->op.create || (job)->op.if_match.len)


/* Runs "step" after the delay; with none, in the event loop's next turn. */
void ngx_rivet_job_later(ngx_rivet_job_t *job, ngx_rivet_job_pt step,
                         ngx_msec_t delay);

/* A job that waits runs "step" a turn after it is woken. */
void ngx_rivet_job_wait(ngx_rivet_job_t *job, ngx_queue_t *queue,
                        ngx_rivet_job_pt step);
void ngx_rivet_job_wake(ngx_rivet_job_t *job);
void ngx_rivet_job_wake_all(ngx_queue_t *queue);

#define ngx_rivet_job_of(q) ngx_queue_data(q, ngx_rivet_job_t, waiting)

/* Counts one request that reached, or tried to reach, the store. */
void ngx_rivet_job_count(ngx_rivet_job_t *job, ngx_rivet_store_result_e result);

/*
 * These call the handler and free the job. finish() also tells the log how
 * the store is doing; refuse() is for what says nothing about that. A NULL
 * reason keeps op.reason, or gives the result's usual one.
 */
void ngx_rivet_job_finish(ngx_rivet_job_t *job, ngx_rivet_store_result_e result,
                          const char *reason);
void ngx_rivet_job_refuse(ngx_rivet_job_t *job, ngx_rivet_store_result_e result,
                          const char *reason);

void ngx_rivet_job_no_memory(ngx_rivet_job_t *job);

void ngx_rivet_job_free(ngx_rivet_job_t *job);

#endif
