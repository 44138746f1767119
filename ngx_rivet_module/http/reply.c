#include "http/reply.h"

#include "http/hooks/phases.h"


/* A body that one of this module's handlers has asked for. */
typedef struct {
    ngx_http_request_t *request;
    void              **loc_conf;
    off_t               max;
    off_t               size; /* as declared, or as read so far */
} ngx_http_rivet_limit_t;


static ngx_http_request_body_filter_pt  ngx_http_rivet_next_body_filter;
static ngx_http_output_header_filter_pt ngx_http_rivet_next_header_filter;


ngx_int_t
ngx_http_rivet_send(ngx_http_request_t *r, ngx_uint_t status, const char *type,
                    const ngx_str_t *body)
{
    ngx_str_t                content_type;
    ngx_http_complex_value_t value = { .value = *body };

    content_type = ngx_rivet_text_of(type ? type : "");

    /* a precondition is about the resource, not about this answer */
    r->disable_not_modified = 1;

    return ngx_http_send_response(r, status, &content_type, &value);
}


ngx_int_t
ngx_http_rivet_send_json(ngx_http_request_t *r, ngx_uint_t status,
                         ngx_rivet_json_t *json)
{
    ngx_str_t body;

    if (json == NULL || ngx_rivet_json_print(json, &body) != NGX_OK) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    return ngx_http_rivet_send(r, status, "application/json", &body);
}


ngx_int_t
ngx_http_rivet_send_error(ngx_http_request_t *r, ngx_uint_t status,
                          const char *error, const char *fmt, ...)
{
    u_char            buf[NGX_MAX_ERROR_STR];
    size_t            i;
    va_list           args;
    ngx_str_t         name, group, message = { 0, buf };
    ngx_rivet_json_t *json;

    va_start(args, fmt);
    message.len = ngx_vsnprintf(buf, sizeof(buf), fmt, args) - buf;
    va_end(args);

    /* what the message quotes need not be UTF-8, and JSON must be */

    for (i = 0; i < message.len; i++) {
        buf[i] = buf[i] < 0x80 ? buf[i] : '?';
    }

    name = ngx_rivet_text_of(error);
    group = (ngx_str_t){ strcspn(error, "."), name.data };

    if (ngx_http_rivet_add_header(r, "x-rivet-error", &name) == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    json = ngx_rivet_json_new(r->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(json, "group", &group);
    ngx_rivet_json_set_literal(json, "code", error + group.len + 1);
    ngx_rivet_json_set_string(json, "message", &message);

    return ngx_http_rivet_send_json(r, status, json);
}


/* Its address tells a limit from the pool's other cleanups. */
static void
ngx_http_rivet_limit_end(void *data)
{
    ((ngx_http_rivet_limit_t *) data)->request = NULL;
}


/* A redirect leaves the limit behind. */
static ngx_http_rivet_limit_t *
ngx_http_rivet_limit(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t     *cln;
    ngx_http_rivet_limit_t *limit;

    for (cln = r->pool->cleanup; cln; cln = cln->next) {
        limit = cln->data;

        if (cln->handler == ngx_http_rivet_limit_end && limit->request == r
            && limit->loc_conf == r->loc_conf)
        {
            return limit;
        }
    }

    return NULL;
}


/* nginx holds a body of unknown length only to "client_max_body_size". */
static ngx_int_t
ngx_http_rivet_limit_body_filter(ngx_http_request_t *r, ngx_chain_t *in)
{
    ngx_chain_t            *cl;
    ngx_http_rivet_limit_t *limit;

    limit = r->headers_in.chunked ? ngx_http_rivet_limit(r) : NULL;

    for (cl = in; limit && cl; cl = cl->next) {
        limit->size += ngx_buf_size(cl->buf);

        if (limit->size > limit->max) {
            r->lingering_close = 1;
            return NGX_HTTP_REQUEST_ENTITY_TOO_LARGE;
        }
    }

    return ngx_http_rivet_next_body_filter(r, in);
}


ngx_flag_t
ngx_http_rivet_body_is_too_large(ngx_http_request_t *r)
{
    ngx_http_rivet_limit_t *limit = ngx_http_rivet_limit(r);

    return limit && limit->size > limit->max;
}


/* A body filter can only give a status, for which nginx sends its own page. */
static ngx_int_t
ngx_http_rivet_limit_header_filter(ngx_http_request_t *r)
{
    ngx_int_t rc;

    if (!ngx_http_rivet_sends_error_page(r)
        || !ngx_http_rivet_body_is_too_large(r)) {
        return ngx_http_rivet_next_header_filter(r);
    }

    r->err_status = 0;

    rc = ngx_http_rivet_send_error(
        r, NGX_HTTP_REQUEST_ENTITY_TOO_LARGE, "api.too_large",
        "the body is larger than %O KiB", ngx_http_rivet_limit(r)->max / 1024);

    return ngx_http_rivet_omit_error_page(r, rc);
}


void
ngx_http_rivet_add_limit_filters(void)
{
    ngx_http_rivet_next_body_filter = ngx_http_top_request_body_filter;
    ngx_http_top_request_body_filter = ngx_http_rivet_limit_body_filter;

    ngx_http_rivet_next_header_filter = ngx_http_top_header_filter;
    ngx_http_top_header_filter = ngx_http_rivet_limit_header_filter;
}


ngx_int_t
ngx_http_rivet_read_body(ngx_http_request_t *r, size_t limit,
                         ngx_http_client_body_handler_pt handler)
{
    off_t               declared = ngx_max(r->headers_in.content_length_n, 0);
    ngx_int_t           rc;
    ngx_pool_cleanup_t *cln;

    cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_rivet_limit_t));
    if (cln == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    cln->handler = ngx_http_rivet_limit_end;

    *(ngx_http_rivet_limit_t *) cln->data =
        (ngx_http_rivet_limit_t){ r, r->loc_conf, (off_t) limit, declared };

    if (declared > (off_t) limit) {
        return NGX_DECLINED;
    }

    rc = ngx_http_read_client_request_body(r, handler);

    return rc >= NGX_HTTP_SPECIAL_RESPONSE ? rc : NGX_DONE;
}


ngx_int_t
ngx_http_rivet_body_text(ngx_http_request_t *r, size_t limit, ngx_str_t *text)
{
    off_t        total = 0;
    size_t       size;
    ngx_buf_t   *b;
    ngx_chain_t *cl, *bufs = r->request_body ? r->request_body->bufs : NULL;

    for (cl = bufs; cl; cl = cl->next) {
        total += ngx_buf_size(cl->buf);
    }

    if (total > (off_t) limit) {
        return NGX_DECLINED;
    }

    text->len = 0;

    text->data = ngx_pnalloc(r->pool, (size_t) total + 1);
    if (text->data == NULL) {
        return NGX_ERROR;
    }

    for (cl = bufs; cl; cl = cl->next) {
        b = cl->buf;
        size = (size_t) ngx_buf_size(b);

        if (size == 0) {
            continue;
        }

        if (ngx_buf_in_memory(b)) {
            ngx_memcpy(text->data + text->len, b->pos, size);

        } else if (ngx_read_file(b->file, text->data + text->len, size,
                                 b->file_pos)
                   != (ssize_t) size)
        {
            return NGX_ERROR;
        }

        text->len += size;
    }

    return NGX_OK;
}
