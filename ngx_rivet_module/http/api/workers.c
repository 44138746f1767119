/* GET, PUT and DELETE workers/ID */

#include "http/api/record.h"


/* Checks the changed JSON, and makes sure that its ETag will be a new one. */

static ngx_int_t
ngx_http_rivet_worker_renew(ngx_http_rivet_record_t *record)
{
    const char         *fault;
    ngx_rivet_worker_t *worker = &record->edit->worker;
    ngx_flag_t          was_sound = worker->ignored == NULL;

    ngx_rivet_json_set_uint(worker->json, "renewal", worker->renewal + 1);

    if (worker->json->doc->failed) {
        return NGX_ERROR;
    }

    fault = ngx_rivet_worker_read(worker, worker->json);

    if (fault == NULL && was_sound) {
        fault = worker->ignored;
    }

    return fault ? ngx_http_rivet_record_refuse(
               record, NGX_HTTP_BAD_REQUEST, "api.invalid_request", "%s", fault)
                 : NGX_OK;
}


/* A drain that changes nothing may repeat one whose broadcast was lost. */

static ngx_flag_t
ngx_http_rivet_worker_is_renewal(ngx_http_rivet_record_t *record,
                                 ngx_rivet_worker_t      *old)
{
    ngx_rivet_worker_t *now = &record->edit->worker;

    if (now->state != NGX_RIVET_READY
        && ngx_rivet_json_get(record->body, "state")) {
        return 0;
    }

    return now->state == old->state && now->lease == old->lease
           && ngx_rivet_text_equal(&now->address, &old->address)
           && ngx_rivet_text_equal(&now->pool, &old->pool)
           && !ngx_rivet_placement_differs(&now->placement, &old->placement);
}


static ngx_flag_t
ngx_http_rivet_worker_only_renews(ngx_rivet_json_t *body)
{
    return body->first == body->last
           && (body->first == NULL || ngx_rivet_json_get(body, "actors"));
}


static ngx_int_t
ngx_http_rivet_worker_put(ngx_http_rivet_record_t *record)
{
    static const char *kept[] = { "renewal", NULL };

    ngx_int_t          rc;
    ngx_rivet_edit_t  *edit = record->edit;
    ngx_rivet_worker_t old = edit->worker;

    /* a renewal must not bring back a worker whose record has been swept */

    if (edit->exists ? old.state == NGX_RIVET_DEAD
                     : ngx_http_rivet_worker_only_renews(record->body))
    {
        return ngx_http_rivet_record_refuse(
            record, NGX_HTTP_CONFLICT, "worker.dead",
            "worker \"%V\" %s; register under a new ID", &edit->id,
            edit->exists ? "is dead" : "has no record, and counts as dead");
    }

    if (!edit->exists && ngx_rivet_workers_are_full(edit->directory)) {
        return ngx_http_rivet_record_refuse(
            record, NGX_HTTP_CONFLICT, "worker.too_many",
            "the bucket is at its limit of %d workers", NGX_RIVET_WORKERS_MAX);
    }

    ngx_http_rivet_record_merge(record, edit->worker.json, kept);

    rc = ngx_http_rivet_worker_renew(record);

    edit->quiet =
        edit->exists && ngx_http_rivet_worker_is_renewal(record, &old);

    return rc;
}


static ngx_int_t
ngx_http_rivet_worker_retire(ngx_http_rivet_record_t *record)
{
    ngx_rivet_json_set_literal(record->edit->worker.json, "state",
                               ngx_rivet_states[NGX_RIVET_DEAD]);

    return ngx_http_rivet_worker_renew(record);
}


ngx_int_t
ngx_http_rivet_api_workers(ngx_http_rivet_call_t *call)
{
    static const ngx_http_rivet_record_kind_t kind = {
        .open = ngx_rivet_edit_worker,
        .put = ngx_http_rivet_worker_put,
        .remove = ngx_http_rivet_worker_retire,
        .not_found = "worker.not_found",
    };

    return ngx_http_rivet_record_call(call, &kind);
}
