/* An operation's life, whatever carries it out. */

#include "core/text.h"
#include "store/etag.h"
#include "store/probe.h"


/* An operation that keeps making progress gets this many time-outs in all. */
#define NGX_RIVET_STORE_TIMEOUTS_MAX 10


ngx_int_t
ngx_rivet_store_start(ngx_rivet_store_t *store, ngx_cycle_t *cycle)
{
    store->log = cycle->log;

    return store->backend.start ? store->backend.start(store) : NGX_OK;
}


void
ngx_rivet_store_stop(ngx_rivet_store_t *store)
{
    while (!ngx_queue_empty(&store->jobs)) {
        ngx_rivet_job_free(ngx_queue_data(ngx_queue_head(&store->jobs),
                                          ngx_rivet_job_t, link));
    }

    if (store->backend.stop) {
        store->backend.stop(store);
    }
}


ngx_str_t *
ngx_rivet_store_identity(ngx_rivet_store_t *store)
{
    return &store->identity;
}


ngx_flag_t
ngx_rivet_store_is_readonly(ngx_rivet_store_t *store)
{
    return store->readonly;
}


ngx_rivet_store_stats_t *
ngx_rivet_store_stats(ngx_rivet_store_t *store)
{
    ngx_rivet_store_shared_t *shared = store->zone.block;

    return &shared->stats;
}


ngx_rivet_op_t *
ngx_rivet_store_op(ngx_rivet_store_t *store, ngx_rivet_method_e method,
                   ngx_rivet_op_pt handler, void *data, const char *fmt, ...)
{
    u_char           buf[NGX_RIVET_OBJECT_KEY_MAX + 1];
    va_list          args;
    ngx_str_t        key;
    ngx_pool_t      *pool;
    ngx_rivet_job_t *job;

    va_start(args, fmt);
    key.len = ngx_vsnprintf(buf, sizeof(buf), fmt, args) - buf;
    va_end(args);

    key.data = buf;

    pool = ngx_create_pool(4096, store->log);
    if (pool == NULL) {
        return NULL;
    }

    job = ngx_pcalloc(pool, sizeof(ngx_rivet_job_t));
    key = ngx_rivet_text_copy(pool, &key);

    if (job == NULL || key.data == NULL
        || (method == NGX_RIVET_LIST
            && ngx_array_init(&job->op.objects, pool, 16,
                              sizeof(ngx_rivet_object_t))
                   != NGX_OK))
    {
        ngx_destroy_pool(pool);
        return NULL;
    }

    job->op.store = store;
    job->op.pool = pool;
    job->op.method = method;
    job->op.key = key;
    job->op.handler = handler;
    job->op.data = data;
    job->op.limit = NGX_RIVET_RECORD_MAX;

    ngx_queue_init(&job->waiting);
    ngx_queue_insert_tail(&store->jobs, &job->link);

    return &job->op;
}


/* Keys can come from listings; none may lead out of the store's prefix. */

static ngx_flag_t
ngx_rivet_store_key_is_valid(ngx_rivet_op_t *op)
{
    ngx_str_t part, rest = op->key;

    if (rest.len > NGX_RIVET_OBJECT_KEY_MAX
        || ngx_strlen(rest.data) != rest.len) {
        return 0;
    }

    while (rest.data) {
        part = ngx_rivet_text_cut(&rest, '/');

        if (rest.data == NULL && op->method == NGX_RIVET_LIST) {
            return part.len == 0;
        }

        if (part.len <= 2 && ngx_memcmp(part.data, "..", part.len) == 0) {
            return 0;
        }
    }

    return 1;
}


static void
ngx_rivet_store_begin(ngx_rivet_job_t *job)
{
    ngx_rivet_op_t    *op = &job->op;
    ngx_rivet_store_t *store = op->store;

    if (!ngx_rivet_store_key_is_valid(op)) {
        ngx_rivet_job_refuse(job, NGX_RIVET_STORE_DENIED, "invalid key");

    } else if (ngx_rivet_job_writes(job) && store->readonly) {
        ngx_rivet_job_refuse(job, NGX_RIVET_STORE_DENIED,
                             "this gateway is \"readonly\"");

    } else if (op->if_match.len && !ngx_rivet_etag_is_valid(&op->if_match)) {
        ngx_rivet_job_refuse(job, NGX_RIVET_STORE_CONFLICT, NULL);

    } else if (ngx_rivet_job_writes(job) && store->probe && !job->probe) {
        ngx_rivet_probe_admit(job);

    } else {
        store->backend.run(job);
    }
}


static void
ngx_rivet_store_expire(ngx_event_t *ev)
{
    ngx_msec_t       idle, timeout;
    ngx_rivet_job_t *job = ev->data;

    timeout = job->op.store->timeout;
    idle = ngx_current_msec - job->progress;

    if (job->queue_progress) {
        idle = ngx_min(idle, ngx_current_msec - *job->queue_progress);
    }

    if (idle < timeout
        && ngx_current_msec - job->sent
               < NGX_RIVET_STORE_TIMEOUTS_MAX * timeout)
    {
        ngx_add_timer(ev, timeout - idle);
        return;
    }

    ngx_str_null(&job->detail);

    ngx_rivet_job_finish(job, NGX_RIVET_STORE_FAILED, "the store timed out");
}


void
ngx_rivet_store_send(ngx_rivet_op_t *op)
{
    ngx_rivet_job_t *job = (ngx_rivet_job_t *) op;
    ngx_rivet_job_pt step = ngx_rivet_store_begin;

    if (op->method == NGX_RIVET_PUT) {
        op->body = ngx_rivet_text_copy(op->pool, &op->body);
        op->if_match = ngx_rivet_text_copy(op->pool, &op->if_match);

        if (op->body.data == NULL || op->if_match.data == NULL) {
            step = ngx_rivet_job_no_memory;
        }

    } else {
        op->if_match.len = 0;
        op->create = 0;
    }

    job->sent = ngx_current_msec;
    job->progress = ngx_current_msec;

    job->timer.handler = ngx_rivet_store_expire;
    job->timer.data = job;
    job->timer.log = op->store->log;
    job->timer.cancelable = !op->hold;

    ngx_add_timer(&job->timer, op->store->timeout);

    ngx_rivet_job_later(job, step, 0);
}


void
ngx_rivet_store_cancel(ngx_rivet_op_t *op)
{
    ngx_rivet_job_free((ngx_rivet_job_t *) op);
}
