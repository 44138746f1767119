/* GET and DELETE actors, and POST reindex: each call does one page. */

#include "core/percent.h"
#include "directory/listing/page.h"
#include "http/api/api.h"


#define NGX_HTTP_RIVET_PAGE_DEFAULT 100
#define NGX_HTTP_RIVET_PAGE_MAX     1000
#define NGX_HTTP_RIVET_CURSOR_MAX   1024 /* decoded; S3's limit for a key */


#define ngx_http_rivet_page_refuse(r, ...)                                     \
    ngx_http_rivet_send_error(r, NGX_HTTP_BAD_REQUEST, "api.invalid_query",    \
                              __VA_ARGS__)


/* The next two return NGX_DECLINED to go on, or else have answered. */

static ngx_int_t
ngx_http_rivet_page_read_cursor(ngx_http_request_t *r, ngx_rivet_page_t *page,
                                ngx_str_t *cursor)
{
    ngx_str_t *after = &page->after;

    after->data = ngx_pnalloc(r->pool, ngx_base64_decoded_length(cursor->len));
    if (after->data == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    if (ngx_decode_base64url(after, cursor) != NGX_OK
        || after->len > NGX_HTTP_RIVET_CURSOR_MAX
        || !ngx_rivet_text_is_utf8(after)
        || ngx_strlchr(after->data, after->data + after->len, '\0'))
    {
        return ngx_http_rivet_page_refuse(
            r, "invalid \"cursor\", expected that of the previous page");
    }

    return NGX_DECLINED;
}


/* A misspelt or empty filter must not widen an erasure. */

static ngx_int_t
ngx_http_rivet_page_read_query(ngx_http_request_t *r, ngx_rivet_page_t *page)
{
    ngx_int_t n = NGX_HTTP_RIVET_PAGE_DEFAULT;
    ngx_str_t rest = r->args, name, value, *to;
    ngx_str_t cursor = ngx_null_string, limit = ngx_null_string;

    while (rest.len) {
        value = ngx_rivet_text_cut(&rest, '&');
        name = ngx_rivet_text_cut(&value, '=');

        to = ngx_rivet_text_is(&name, "cursor")      ? &cursor
             : ngx_rivet_text_is(&name, "limit")     ? &limit
             : page->reindex                         ? NULL
             : ngx_rivet_text_is(&name, "namespace") ? &page->space
             : ngx_rivet_text_is(&name, "name")      ? &page->name
                                                     : NULL;

        if (to == NULL || to->data || value.data == NULL) {
            return ngx_http_rivet_page_refuse(
                r,
                "invalid parameter \"%V\", expected %scursor= or limit=, "
                "each at most once",
                &name, page->reindex ? "" : "namespace=, name=, ");
        }

        *to = value;

        if (ngx_rivet_percent_decode(r->pool, to, 1) != NGX_OK) {
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        }
    }

    if (page->destroy
        && (page->space.len == 0 || (page->name.data && page->name.len == 0)))
    {
        return ngx_http_rivet_page_refuse(
            r, "erasing needs a \"namespace\", and neither that nor \"name\" "
               "may be empty");
    }

    if (limit.len) {
        n = ngx_atoi(limit.data, limit.len);
    }

    if (n < 1 || n > NGX_HTTP_RIVET_PAGE_MAX) {
        return ngx_http_rivet_page_refuse(
            r, "invalid \"limit\", expected 1 to %d", NGX_HTTP_RIVET_PAGE_MAX);
    }

    page->limit = n;

    return cursor.len ? ngx_http_rivet_page_read_cursor(r, page, &cursor)
                      : NGX_DECLINED;
}


static ngx_int_t
ngx_http_rivet_page_reply(ngx_http_rivet_call_t *call, ngx_rivet_page_t *page)
{
    ngx_str_t         cursor;
    ngx_uint_t        i;
    ngx_rivet_json_t *json, *list;

    if (page->failed) {
        return ngx_http_rivet_api_unavailable(
            call, "the page was not finished, send the same request again",
            &page->reason);
    }

    json = ngx_rivet_json_new(page->pool, NGX_RIVET_JSON_OBJECT);
    list = ngx_rivet_json_set(json, "actors", NGX_RIVET_JSON_ARRAY);

    for (i = 0; i < page->count; i++) {
        if (page->items[i].summary) {
            ngx_rivet_json_set_value(list, NULL, page->items[i].summary);
        }
    }

    if (page->next.len) {
        cursor.data =
            ngx_pnalloc(page->pool, ngx_base64_encoded_length(page->next.len));
        if (cursor.data == NULL) {
            return NGX_HTTP_INTERNAL_SERVER_ERROR;
        }

        ngx_encode_base64url(&cursor, &page->next);
        ngx_rivet_json_set_string(json, "cursor", &cursor);

    } else {
        (void) ngx_rivet_json_set(json, "cursor", NGX_RIVET_JSON_NULL);
    }

    return ngx_http_rivet_send_json(call->request, NGX_HTTP_OK, json);
}


static void
ngx_http_rivet_page_on_done(ngx_rivet_page_t *page)
{
    ngx_http_rivet_call_t *call = page->data;

    ngx_http_rivet_finish(call->request, ngx_http_rivet_page_reply(call, page));
}


static ngx_int_t
ngx_http_rivet_page_destroy(ngx_rivet_page_t *page, ngx_rivet_edit_t *edit)
{
    ngx_http_rivet_call_t *call = page->data;

    return ngx_rivet_saved_destroy(&call->gateway->saved, edit);
}


static void
ngx_http_rivet_page_cancel(void *page)
{
    ngx_rivet_page_cancel(page);
}


ngx_int_t
ngx_http_rivet_api_page(ngx_http_rivet_call_t *call)
{
    ngx_int_t           rc;
    ngx_rivet_page_t   *page;
    ngx_http_request_t *r = call->request;

    page = ngx_http_rivet_wait_create(r, sizeof(ngx_rivet_page_t),
                                      ngx_http_rivet_page_cancel);
    if (page == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    page->directory = call->gateway->directory;
    page->pool = r->pool;
    page->reindex = r->method == NGX_HTTP_POST;
    page->handler = ngx_http_rivet_page_on_done;
    page->data = call;

    if (r->method == NGX_HTTP_DELETE) {
        page->destroy = ngx_http_rivet_page_destroy;
    }

    rc = ngx_http_rivet_page_read_query(r, page);
    if (rc != NGX_DECLINED) {
        return rc;
    }

    return ngx_rivet_page_start(page) == NGX_OK
               ? ngx_http_rivet_suspend(r)
               : NGX_HTTP_INTERNAL_SERVER_ERROR;
}
