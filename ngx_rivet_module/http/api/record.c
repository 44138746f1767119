#include "http/api/record.h"
#include "http/api/records/renewals.h"


/* Bounds the merge, which takes members times members. */
#define NGX_HTTP_RIVET_MEMBERS_MAX 64

#define ngx_http_rivet_record_renewals(r)                                      \
    (&((ngx_http_rivet_api_main_conf_t *) ngx_http_get_module_main_conf(       \
           r, ngx_http_rivet_api_module))                                      \
          ->renewals)


static void
ngx_http_rivet_record_cancel(void *data)
{
    ngx_http_rivet_record_t *record = data;

    if (record->side) {
        ngx_rivet_edit_cancel(record->side);
    }

    if (record->edit) {
        ngx_rivet_edit_cancel(record->edit);
    }
}


ngx_int_t
ngx_http_rivet_record_set_error(ngx_http_rivet_record_t *record,
                                ngx_uint_t status, const char *error,
                                ngx_str_t message)
{
    record->status = status;
    record->error = error;
    record->message = message;

    return message.data ? NGX_DECLINED : NGX_ERROR;
}


void
ngx_http_rivet_record_merge(ngx_http_rivet_record_t *record,
                            ngx_rivet_json_t *json, const char **kept)
{
    const char      **skip, *name;
    ngx_rivet_json_t *member;

    for (member = record->body->first; member; member = member->next) {
        name = (const char *) member->name.data;

        for (skip = kept; *skip && ngx_strcmp(*skip, name) != 0; skip++) {
            /* void */
        }

        if (*skip) {
            continue;
        }

        if (member->type == NGX_RIVET_JSON_NULL) {
            ngx_rivet_json_remove(json, name);

        } else {
            ngx_rivet_json_set_value(json, name, member);
        }
    }
}


/* Drops quotes, which a shell may have eaten, and the "W/" that gzip adds. */

static ngx_str_t
ngx_http_rivet_record_bare_etag(ngx_str_t etag)
{
    ngx_rivet_text_trim(&etag);

    (void) ngx_rivet_text_after(&etag, "W/", &etag);

    if (ngx_rivet_text_after(&etag, "\"", &etag) && etag.len
        && etag.data[etag.len - 1] == '"')
    {
        etag.len--;
    }

    return etag;
}


static ngx_flag_t
ngx_http_rivet_record_matches(ngx_rivet_edit_t *edit, ngx_str_t list)
{
    ngx_str_t item, etag = ngx_http_rivet_record_bare_etag(edit->etag);

    while (edit->exists && list.len) {
        item = ngx_http_rivet_record_bare_etag(ngx_rivet_text_cut(&list, ','));

        if (ngx_rivet_text_is(&item, "*") || ngx_rivet_text_equal(&item, &etag))
        {
            return 1;
        }
    }

    return 0;
}


static ngx_int_t
ngx_http_rivet_record_change(ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_record_t *record = edit->data;
    ngx_http_headers_in_t   *in = &record->call->request->headers_in;

    if ((in->if_match
         && !ngx_http_rivet_record_matches(edit, in->if_match->value))
        || (in->if_none_match
            && ngx_http_rivet_record_matches(edit, in->if_none_match->value)))
    {
        return ngx_http_rivet_record_refuse(
            record, NGX_HTTP_PRECONDITION_FAILED, "api.precondition_failed",
            "the record does not meet the request's %s",
            in->if_match ? "If-Match" : "If-None-Match");
    }

    if (record->body) {
        return record->kind->put(record);
    }

    return edit->exists ? record->kind->remove(record) : NGX_DONE;
}


static ngx_int_t
ngx_http_rivet_record_show(ngx_http_rivet_record_t *record,
                           ngx_rivet_edit_t        *edit)
{
    ngx_str_t           text, etag;
    ngx_http_request_t *r = record->call->request;

    if (!edit->exists && !edit->written) {
        return ngx_http_rivet_send_error(r, NGX_HTTP_NOT_FOUND,
                                         record->kind->not_found,
                                         "\"%V\" has no record", &edit->id);
    }

    if (ngx_rivet_json_print(
            edit->actor.json ? edit->actor.json : edit->worker.json, &text)
        != NGX_OK)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (edit->worker.json) {
        ngx_http_rivet_renewals_keep(ngx_http_rivet_record_renewals(r), edit,
                                     &text);
    }

    text = ngx_rivet_text_copy(r->pool, &text);
    etag = ngx_rivet_text_copy(r->pool, &edit->etag);

    if (text.data == NULL || etag.data == NULL
        || ngx_http_rivet_add_header(r, "etag", &etag) == NULL)
    {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_rivet_send(r, NGX_HTTP_OK, "application/json", &text);
}


static ngx_int_t
ngx_http_rivet_record_reply(ngx_http_rivet_record_t *record,
                            ngx_rivet_edit_t        *edit)
{
    ngx_http_rivet_call_t *call = record->call;

    switch (edit->result) {

    case NGX_RIVET_EDIT_OK:
        return ngx_http_rivet_record_show(record, edit);

    case NGX_RIVET_EDIT_REFUSED:

        if (record->status == NGX_HTTP_SERVICE_UNAVAILABLE) {
            return ngx_http_rivet_api_unavailable(call, "nothing was written",
                                                  &record->message);
        }

        return ngx_http_rivet_send_error(call->request, record->status,
                                         record->error, "%V", &record->message);

    case NGX_RIVET_EDIT_INVALID:
        return ngx_http_rivet_send_error(call->request, NGX_HTTP_CONFLICT,
                                         "api.invalid_record", "%V",
                                         &edit->reason);

    case NGX_RIVET_EDIT_TOO_LARGE:
        return ngx_http_rivet_send_error(
            call->request, NGX_HTTP_REQUEST_ENTITY_TOO_LARGE, "api.too_large",
            "the record would be larger than 64 KiB");

    default:
        return ngx_http_rivet_api_unavailable(
            call,
            edit->change == NULL ? "the record could not be read"
            : edit->result == NGX_RIVET_EDIT_DENIED
                ? "nothing was written"
                : "the record may or may not be written and broadcast",
            &edit->reason);
    }
}


static void
ngx_http_rivet_record_on_done(ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_record_t *record = edit->data;

    record->edit = NULL;

    if (record->side) {
        ngx_rivet_edit_cancel(record->side);
        record->side = NULL;
    }

    ngx_http_rivet_finish(record->call->request,
                          ngx_http_rivet_record_reply(record, edit));
}


static ngx_flag_t
ngx_http_rivet_record_can_merge(ngx_rivet_json_t *body)
{
    ngx_uint_t        n = 0;
    ngx_rivet_json_t *member;

    if (body->type != NGX_RIVET_JSON_OBJECT) {
        return 0;
    }

    for (member = body->first; member; member = member->next) {
        if (++n > NGX_HTTP_RIVET_MEMBERS_MAX
            || ngx_strlen(member->name.data) != member->name.len)
        {
            return 0;
        }
    }

    return 1;
}


ngx_int_t
ngx_http_rivet_record_call(ngx_http_rivet_call_t              *call,
                           const ngx_http_rivet_record_kind_t *kind)
{
    ngx_int_t                rc;
    ngx_http_request_t      *r = call->request;
    ngx_http_rivet_record_t *record;

    record = ngx_http_rivet_wait_create(r, sizeof(ngx_http_rivet_record_t),
                                        ngx_http_rivet_record_cancel);
    if (record == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    record->kind = kind;
    record->call = call;

    record->edit = kind->open(call->gateway->directory, &call->name);
    if (record->edit == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (r->method == NGX_HTTP_PUT) {
        record->body = ngx_http_rivet_api_json(call, record->edit->pool, &rc);
        if (record->body == NULL) {
            return rc;
        }

        if (!ngx_http_rivet_record_can_merge(record->body)) {
            return ngx_http_rivet_send_error(
                r, NGX_HTTP_BAD_REQUEST, "api.invalid_request",
                "the body must be an object of at most %d members, with no "
                "NUL in a name",
                NGX_HTTP_RIVET_MEMBERS_MAX);
        }

        /* a write from a guess may be made twice, and fail its own condition */

        if (kind->open == ngx_rivet_edit_worker && !r->headers_in.if_match
            && !r->headers_in.if_none_match)
        {
            ngx_http_rivet_renewals_recall(ngx_http_rivet_record_renewals(r),
                                           record->edit);
        }
    }

    if (r->method & (NGX_HTTP_PUT | NGX_HTTP_DELETE)) {
        record->edit->change = ngx_http_rivet_record_change;
    }

    record->edit->handler = ngx_http_rivet_record_on_done;
    record->edit->data = record;

    ngx_rivet_edit_start(record->edit);

    return ngx_http_rivet_suspend(r);
}
