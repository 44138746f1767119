/*
 * POST rebalance. The gateway moves nothing itself: it asks owners to hand
 * over, on the stream on which they hear of alarms.
 */

#include "directory/placement/rebalance.h"
#include "http/api/api.h"


#define NGX_HTTP_RIVET_REBALANCE_RATE     20
#define NGX_HTTP_RIVET_REBALANCE_RATE_MAX 1000
#define NGX_HTTP_RIVET_REBALANCE_READS    32 /* at once */


typedef struct ngx_http_rivet_rebalance_s ngx_http_rivet_rebalance_t;

typedef struct {
    ngx_http_rivet_rebalance_t *rebalance;
    ngx_rivet_edit_t           *edit;
} ngx_http_rivet_rebalance_read_t;

struct ngx_http_rivet_rebalance_s {
    ngx_http_rivet_call_t *call;

    ngx_str_t actor;
    ngx_str_t to;
    ngx_str_t pool;
    uint64_t  rate;

    ngx_array_t                    *unread; /* of ngx_rivet_share_t */
    ngx_http_rivet_rebalance_read_t reads[NGX_HTTP_RIVET_REBALANCE_READS];

    ngx_rivet_json_t *answer;

    /* One for each worker that is asked, as each may fail by itself. */
    ngx_rivet_publication_t *publications;
    ngx_uint_t               asked;
    ngx_uint_t               stored;
};


static void ngx_http_rivet_rebalance_on_worker(ngx_rivet_edit_t *edit);


static void
ngx_http_rivet_rebalance_cancel(void *data)
{
    ngx_uint_t                  i;
    ngx_http_rivet_rebalance_t *rb = data;

    for (i = 0; i < NGX_HTTP_RIVET_REBALANCE_READS; i++) {
        if (rb->reads[i].edit) {
            ngx_rivet_edit_cancel(rb->reads[i].edit);
            rb->reads[i].edit = NULL;
        }
    }

    for (i = 0; i < rb->asked; i++) {
        ngx_rivet_bus_cancel(rb->call->gateway->bus, &rb->publications[i]);
    }
}


/* Each step returns NGX_BUSY if a later one will answer. */

static void
ngx_http_rivet_rebalance_go_on(ngx_http_rivet_rebalance_t *rb, ngx_int_t rc)
{
    if (rc != NGX_BUSY) {
        ngx_http_rivet_rebalance_cancel(rb);
        ngx_http_rivet_finish(rb->call->request, rc);
    }
}


static ngx_int_t
ngx_http_rivet_rebalance_fail(ngx_http_rivet_rebalance_t *rb,
                              ngx_rivet_publication_t    *p)
{
    return ngx_http_rivet_api_unavailable(
        rb->call, "workers may or may not have been asked", &p->reason);
}


static ngx_int_t
ngx_http_rivet_rebalance_reply(ngx_http_rivet_rebalance_t *rb)
{
    return rb->stored < rb->asked
               ? NGX_BUSY
               : ngx_http_rivet_send_json(rb->call->request, NGX_HTTP_OK,
                                          rb->answer);
}


static void
ngx_http_rivet_rebalance_on_published(ngx_rivet_publication_t *p)
{
    ngx_http_rivet_rebalance_t *rb = p->data;

    rb->stored += p->result == NGX_OK;

    ngx_http_rivet_rebalance_go_on(
        rb, p->result == NGX_OK ? ngx_http_rivet_rebalance_reply(rb)
                                : ngx_http_rivet_rebalance_fail(rb, p));
}


/* "most" is how many workers the request may ask in all. */

static ngx_int_t
ngx_http_rivet_rebalance_ask(ngx_http_rivet_rebalance_t *rb, ngx_uint_t most,
                             const ngx_str_t *worker, ngx_rivet_json_t *data)
{
    ngx_int_t                rc;
    ngx_pool_t              *pool = rb->call->request->pool;
    ngx_str_t                subject = ngx_rivet_worker_subject(pool, worker);
    ngx_rivet_publication_t *p;

    if (rb->publications == NULL) {
        rb->publications =
            ngx_pcalloc(pool, most * sizeof(ngx_rivet_publication_t));
    }

    if (rb->publications == NULL || subject.data == NULL || data == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    p = &rb->publications[rb->asked++];
    p->handler = ngx_http_rivet_rebalance_on_published;
    p->data = rb;

    rc = ngx_rivet_bus_publish(rb->call->gateway->bus, &subject, data, p);

    if (rc == NGX_OK) {
        return NGX_BUSY;
    }

    return rc == NGX_ERROR ? NGX_HTTP_INTERNAL_SERVER_ERROR
                           : ngx_http_rivet_rebalance_fail(rb, p);
}


static ngx_int_t
ngx_http_rivet_rebalance_read(ngx_http_rivet_rebalance_read_t *read,
                              ngx_rivet_edit_t                *edit,
                              void (*handler)(ngx_rivet_edit_t *edit))
{
    if (edit == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    read->edit = edit;
    edit->handler = handler;
    edit->data = read;

    ngx_rivet_edit_start(edit);

    return NGX_BUSY;
}


static ngx_int_t
ngx_http_rivet_rebalance_actor(ngx_http_rivet_rebalance_t *rb,
                               ngx_rivet_edit_t           *edit)
{
    ngx_str_t           owner, to;
    ngx_rivet_name_t    heir;
    ngx_rivet_actor_t  *actor = &edit->actor;
    ngx_http_request_t *r = rb->call->request;

    if (edit->result == NGX_RIVET_EDIT_INVALID) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_CONFLICT, "api.invalid_record", "%V", &edit->reason);
    }

    if (edit->result != NGX_RIVET_EDIT_OK) {
        return ngx_http_rivet_api_unavailable(rb->call, "no worker was asked",
                                              &edit->reason);
    }

    if (!edit->exists || actor->destroyed) {
        return ngx_http_rivet_send_error(r, NGX_HTTP_NOT_FOUND,
                                         "actor.not_found",
                                         "there is no actor \"%V\"", &edit->id);
    }

    if (!ngx_rivet_rebalance_can_ask(edit->directory, &actor->worker)) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_CONFLICT, "actor.not_owned",
            "no live worker holds the actor under a lease, so move it with PUT "
            "actors/%V",
            &edit->id);
    }

    heir = ngx_rivet_rebalance_heir(edit->directory, &edit->id, actor, &rb->to);

    if (heir.len == 0) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_CONFLICT, "worker.not_ready", "%s",
            rb->to.len
                ? "\"to\" must be another ready worker of the actor's pool, "
                  "with room"
                : "the actor's pool has no other healthy, ready worker with "
                  "room");
    }

    to = ngx_rivet_text_copy(r->pool, &(ngx_str_t){ heir.len, heir.data });
    owner = ngx_rivet_text_copy(r->pool, &actor->worker);

    if (to.data == NULL || owner.data == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    ngx_rivet_json_set_string(rb->answer, "actor", &rb->actor);
    ngx_rivet_json_set_uint(rb->answer, "generation", actor->generation);
    ngx_rivet_json_set_string(rb->answer, "from", &owner);
    ngx_rivet_json_set_string(rb->answer, "to", &to);

    return ngx_http_rivet_rebalance_ask(rb, 1, &owner, rb->answer);
}


static void
ngx_http_rivet_rebalance_on_actor(ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_rebalance_read_t *read = edit->data;

    read->edit = NULL;

    ngx_http_rivet_rebalance_go_on(
        read->rebalance, ngx_http_rivet_rebalance_actor(read->rebalance, edit));
}


/* Each worker's pace follows its excess, so all of them end together. */

static ngx_int_t
ngx_http_rivet_rebalance_pool(ngx_http_rivet_rebalance_t *rb)
{
    uint64_t           moves, excess;
    ngx_int_t          rc;
    ngx_str_t          id;
    ngx_uint_t         i;
    ngx_pool_t        *pool = rb->call->request->pool;
    ngx_array_t       *plan;
    ngx_rivet_json_t  *list, *item, *data;
    ngx_rivet_share_t *shares;

    plan =
        ngx_rivet_rebalance_plan(rb->call->gateway->directory, &rb->pool, pool);
    if (plan == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (plan->nelts == 0) {
        return ngx_http_rivet_send_error(rb->call->request, NGX_HTTP_CONFLICT,
                                         "worker.not_ready",
                                         "pool \"%V\" has no healthy, ready "
                                         "worker that reports its \"actors\"",
                                         &rb->pool);
    }

    shares = plan->elts;
    moves = ngx_rivet_rebalance_divide(shares, plan->nelts);

    ngx_rivet_json_set_uint(rb->answer, "moves", moves);
    ngx_rivet_json_set_uint(rb->answer, "seconds",
                            (moves + rb->rate - 1) / rb->rate);

    list = ngx_rivet_json_set(rb->answer, "workers", NGX_RIVET_JSON_ARRAY);

    for (i = 0; i < plan->nelts; i++) {
        id = ngx_rivet_name_text(&shares[i].worker);
        item = ngx_rivet_json_set(list, NULL, NGX_RIVET_JSON_OBJECT);

        ngx_rivet_json_set_string(item, "id", &id);
        ngx_rivet_json_set_uint(item, "actors", shares[i].placement.actors);
        ngx_rivet_json_set_uint(item, "share", shares[i].share);

        if (shares[i].placement.actors <= shares[i].share) {
            continue;
        }

        excess = shares[i].placement.actors - shares[i].share;
        data = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);

        ngx_rivet_json_set_uint(data, "keep", shares[i].share);
        ngx_rivet_json_set_uint(data, "interval_ms",
                                (1000 * moves - 1) / (rb->rate * excess) + 1);

        rc = ngx_http_rivet_rebalance_ask(rb, plan->nelts, &id, data);

        if (rc != NGX_BUSY) {
            return rc;
        }
    }

    return ngx_http_rivet_rebalance_reply(rb);
}


/* Renewals are not read as they come, so the counts in the table are old. */

static ngx_int_t
ngx_http_rivet_rebalance_read_workers(ngx_http_rivet_rebalance_t *rb)
{
    ngx_str_t          id;
    ngx_uint_t         i;
    ngx_flag_t         reading = 0;
    ngx_rivet_share_t *shares = rb->unread->elts;

    for (i = 0; i < NGX_HTTP_RIVET_REBALANCE_READS; i++) {
        if (rb->reads[i].edit == NULL && rb->unread->nelts) {
            id = ngx_rivet_name_text(&shares[--rb->unread->nelts].worker);

            if (ngx_http_rivet_rebalance_read(
                    &rb->reads[i],
                    ngx_rivet_edit_worker(rb->call->gateway->directory, &id),
                    ngx_http_rivet_rebalance_on_worker)
                != NGX_BUSY)
            {
                return NGX_HTTP_INTERNAL_SERVER_ERROR;
            }
        }

        reading |= rb->reads[i].edit != NULL;
    }

    return reading ? NGX_BUSY : ngx_http_rivet_rebalance_pool(rb);
}


static void
ngx_http_rivet_rebalance_on_worker(ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_rebalance_read_t *read = edit->data;
    ngx_http_rivet_rebalance_t      *rb = read->rebalance;

    read->edit = NULL;

    ngx_http_rivet_rebalance_go_on(
        rb, edit->result == NGX_RIVET_EDIT_OK
                    || edit->result == NGX_RIVET_EDIT_INVALID
                ? ngx_http_rivet_rebalance_read_workers(rb)
                : ngx_http_rivet_api_unavailable(
                    rb->call, "no worker was asked", &edit->reason));
}


/* Returns what is wrong with the body, or NULL. */

static const char *
ngx_http_rivet_rebalance_parse(ngx_http_rivet_rebalance_t *rb,
                               ngx_rivet_json_t           *body)
{
    static const char *forms =
        "expected an object with \"pool\" and \"rate\", or with "
        "\"actor\" and \"to\"; only \"actor\" cannot be left out";

    ngx_str_t        *name;
    ngx_rivet_json_t *m;
    ngx_flag_t        one = ngx_rivet_json_get(body, "actor") != NULL;

    if (body->type != NGX_RIVET_JSON_OBJECT) {
        return forms;
    }

    for (m = body->first; m; m = m->next) {
        if (!one && ngx_rivet_text_is(&m->name, "rate")) {
            if (ngx_rivet_json_uint(m, &rb->rate) != NGX_OK || rb->rate == 0
                || rb->rate > NGX_HTTP_RIVET_REBALANCE_RATE_MAX)
            {
                return "\"rate\" must be a whole number from 1 to 1000";
            }

            continue;
        }

        if (ngx_rivet_text_is(&m->name, one ? "actor" : "pool")) {
            name = one ? &rb->actor : &rb->pool;

        } else if (one && ngx_rivet_text_is(&m->name, "to")) {
            name = &rb->to;

        } else {
            return forms;
        }

        if (m->type != NGX_RIVET_JSON_STRING
            || !ngx_rivet_name_is_valid(&m->text)) {
            return "\"pool\", \"actor\" and \"to\" must be strings "
                   "of " NGX_RIVET_NAME_RULE;
        }

        *name = m->text;
    }

    return NULL;
}


static ngx_int_t
ngx_http_rivet_rebalance_start(ngx_http_rivet_rebalance_t *rb)
{
    ngx_rivet_directory_t *dir = rb->call->gateway->directory;

    if (rb->actor.len) {
        return ngx_http_rivet_rebalance_read(
            &rb->reads[0], ngx_rivet_edit_actor(dir, &rb->actor),
            ngx_http_rivet_rebalance_on_actor);
    }

    rb->unread =
        ngx_rivet_rebalance_plan(dir, &rb->pool, rb->call->request->pool);

    return rb->unread ? ngx_http_rivet_rebalance_read_workers(rb)
                      : NGX_HTTP_INTERNAL_SERVER_ERROR;
}


ngx_int_t
ngx_http_rivet_api_rebalance(ngx_http_rivet_call_t *call)
{
    ngx_int_t                   rc;
    ngx_uint_t                  i;
    const char                 *fault;
    ngx_rivet_json_t           *body;
    ngx_http_request_t         *r = call->request;
    ngx_http_rivet_rebalance_t *rb;

    rb = ngx_http_rivet_wait_create(r, sizeof(ngx_http_rivet_rebalance_t),
                                    ngx_http_rivet_rebalance_cancel);
    if (rb == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rb->call = call;
    rb->rate = NGX_HTTP_RIVET_REBALANCE_RATE;
    rb->answer = ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT);
    ngx_str_set(&rb->pool, NGX_RIVET_DEFAULT_POOL);

    for (i = 0; i < NGX_HTTP_RIVET_REBALANCE_READS; i++) {
        rb->reads[i].rebalance = rb;
    }

    if (call->body.len) {
        body = ngx_http_rivet_api_json(call, r->pool, &rc);
        if (body == NULL) {
            return rc;
        }

        fault = ngx_http_rivet_rebalance_parse(rb, body);
        if (fault) {
            return ngx_http_rivet_send_error(
                r, NGX_HTTP_BAD_REQUEST, "api.invalid_request", "%s", fault);
        }
    }

    rc = ngx_http_rivet_rebalance_start(rb);

    if (rc == NGX_BUSY) {
        return ngx_http_rivet_suspend(r);
    }

    ngx_http_rivet_rebalance_cancel(rb);

    return rc;
}
