/* state/ACTOR, state/ACTOR/PART and alarms/WORKER. */

#include "http/api/api.h"


ngx_flag_t
ngx_http_rivet_api_is_state_name(const ngx_str_t *name)
{
    uint64_t  version;
    ngx_str_t part = *name, actor = ngx_rivet_text_cut(&part, '/');

    return ngx_rivet_name_is_valid(&actor)
           && (part.data == NULL
               || ngx_rivet_part_version(part, &version) == NGX_OK);
}


static ngx_int_t
ngx_http_rivet_state_reply(ngx_http_rivet_call_t *call, ngx_rivet_transfer_t *t)
{
    static const struct {
        ngx_uint_t  status;
        const char *error;
    } errors[] = {
        [NGX_RIVET_TRANSFER_BAD_SAVE] = { 400, "api.invalid_request" },
        [NGX_RIVET_TRANSFER_NOT_OWNER] = { 409, "actor.not_owner" },
        [NGX_RIVET_TRANSFER_DESTROYED] = { 410, "actor.destroyed" },
        [NGX_RIVET_TRANSFER_FENCED] = { 409, "state.fenced" },
        [NGX_RIVET_TRANSFER_STALE] = { 412, "state.stale" },
        [NGX_RIVET_TRANSFER_INVALID] = { 409, "state.invalid" },
        [NGX_RIVET_TRANSFER_NO_PART] = { 404, "state.no_part" },
        [NGX_RIVET_TRANSFER_PART_EXISTS] = { 409, "state.part_exists" },
    };

    ngx_http_request_t *r = call->request;

    switch (t->result) {

    case NGX_RIVET_TRANSFER_OK:
        return ngx_http_rivet_send(r, NGX_HTTP_OK,
                                   r->method == NGX_HTTP_PUT
                                       ? "application/json"
                                       : "application/octet-stream",
                                   &t->text);

    case NGX_RIVET_TRANSFER_FAILED:
        return ngx_http_rivet_api_unavailable(
            call,
            r->method == NGX_HTTP_PUT ? "the state may or may not be written"
                                      : "the state could not be read",
            &t->text);

    default:
        return ngx_http_rivet_send_error(r, errors[t->result].status,
                                         errors[t->result].error, "%V",
                                         &t->text);
    }
}


static void
ngx_http_rivet_state_on_done(ngx_rivet_transfer_t *t)
{
    ngx_http_rivet_call_t *call = t->data;

    ngx_http_rivet_resume(call->request);
    ngx_http_rivet_finish(call->request, ngx_http_rivet_state_reply(call, t));
}


static void
ngx_http_rivet_state_cancel(void *data)
{
    ngx_rivet_transfer_cancel(*(ngx_rivet_transfer_t **) data);
}


static ngx_flag_t
ngx_http_rivet_state_read_query(ngx_http_request_t *r, ngx_rivet_transfer_t *t)
{
    off_t     generation;
    ngx_str_t text;

    if (r->method != NGX_HTTP_POST) {
        return r->args.len == 0;
    }

    if (ngx_http_arg(r, (u_char *) "worker", 6, &t->worker) != NGX_OK
        || ngx_http_arg(r, (u_char *) "generation", 10, &text) != NGX_OK)
    {
        return 0;
    }

    generation = ngx_atoof(text.data, text.len);
    t->generation = (uint64_t) generation;

    return generation != NGX_ERROR && ngx_rivet_name_is_valid(&t->worker);
}


ngx_int_t
ngx_http_rivet_api_state_admit(ngx_http_rivet_call_t *call)
{
    static const ngx_str_t busy = ngx_string(NGX_RIVET_TRANSFERS_BUSY);
    static const ngx_str_t of_head = ngx_string("POST, PUT");
    static const ngx_str_t of_part = ngx_string("GET, HEAD, PUT");

    off_t                 size;
    ngx_http_request_t   *r = call->request;
    ngx_rivet_transfer_t *t;

    t = ngx_rivet_transfer_create(&call->gateway->saved, r->pool,
                                  sizeof(ngx_rivet_transfer_t));
    if (t == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    call->transfer = t;

    t->part = call->name;
    t->actor = ngx_rivet_text_cut(&t->part, '/');

    if (r->method != NGX_HTTP_PUT
        && (r->method == NGX_HTTP_POST) != (t->part.len == 0))
    {
        return ngx_http_rivet_api_not_allowed(
            r, &call->name, t->part.len ? &of_part : &of_head);
    }

    if (!ngx_http_rivet_state_read_query(r, t)) {
        return ngx_http_rivet_send_error(
            r, NGX_HTTP_BAD_REQUEST, "api.invalid_query",
            "invalid parameters, expected %s",
            r->method == NGX_HTTP_POST ? "worker=WORKER&generation=N" : "none");
    }

    size = r->headers_in.chunked ? (off_t) NGX_RIVET_SAVE_MAX
                                 : ngx_max(r->headers_in.content_length_n, 0);

    /* a body that is too large is refused as such */

    return size > (off_t) NGX_RIVET_SAVE_MAX
                   || ngx_rivet_transfer_reserve(t, (size_t) size)
               ? NGX_DECLINED
               : ngx_http_rivet_api_fail(call, NGX_RIVET_CAUSE_OVERLOAD,
                                         "nothing was written", &busy);
}


ngx_int_t
ngx_http_rivet_api_state(ngx_http_rivet_call_t *call)
{
    ngx_http_request_t   *r = call->request;
    ngx_rivet_transfer_t *t = call->transfer, **waiting;

    waiting = ngx_http_rivet_wait_create(r, sizeof(ngx_rivet_transfer_t *),
                                         ngx_http_rivet_state_cancel);
    if (waiting == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    *waiting = t;

    t->body = call->body;
    t->handler = ngx_http_rivet_state_on_done;
    t->data = call;

    if (r->method == NGX_HTTP_POST) {
        ngx_rivet_transfer_take_over(t);

    } else if (r->method != NGX_HTTP_PUT) {
        ngx_rivet_transfer_get_part(t);

    } else if (t->part.len) {
        ngx_rivet_transfer_put_part(t);

    } else {
        ngx_rivet_transfer_save(t);
    }

    return ngx_http_rivet_suspend(r);
}


ngx_int_t
ngx_http_rivet_api_alarms(ngx_http_rivet_call_t *call)
{
    call->name = ngx_rivet_worker_subject(call->request->pool, &call->name);

    return call->name.data ? ngx_http_rivet_api_subscribe(call)
                           : NGX_HTTP_INTERNAL_SERVER_ERROR;
}
