/* GET subscribe/PATTERN: a feed, sent as server-sent events. */

#include "http/api/api.h"


#define NGX_HTTP_RIVET_STREAM_BUFFER (32 * 1024)


/* The one buffer is filled again when the filters have let go of it. */
typedef struct {
    ngx_http_rivet_reader_t reader;
    ngx_buf_t              *buf;
} ngx_http_rivet_stream_t;


static void
ngx_http_rivet_stream_cancel(void *data)
{
    ngx_http_rivet_stream_t *stream = data;

    ngx_http_rivet_feed_leave(&stream->reader);
}


static ngx_flag_t
ngx_http_rivet_stream_is_blocked(ngx_http_request_t *r, ngx_buf_t *b)
{
    return b->pos != b->last || r->buffered || r->connection->buffered;
}


/* NGX_OK once all is sent, NGX_AGAIN if the client must read first. */

static ngx_int_t
ngx_http_rivet_stream_send(ngx_http_request_t      *r,
                           ngx_http_rivet_stream_t *stream)
{
    ngx_buf_t  *b = stream->buf;
    ngx_chain_t out = { b, NULL };

    if (ngx_http_rivet_stream_is_blocked(r, b)
        && ngx_http_output_filter(r, NULL) == NGX_ERROR)
    {
        return NGX_ERROR;
    }

    while (!ngx_http_rivet_stream_is_blocked(r, b)) {
        b->pos = b->start;
        b->last = b->start;

        ngx_http_rivet_feed_read(&stream->reader, b);

        if (b->pos == b->last) {
            return NGX_OK;
        }

        b->flush = 1;

        if (ngx_http_output_filter(r, &out) == NGX_ERROR) {
            return NGX_ERROR;
        }
    }

    return NGX_AGAIN;
}


/* NGX_DONE while the stream goes on. */

static ngx_int_t
ngx_http_rivet_stream_run(ngx_http_request_t      *r,
                          ngx_http_rivet_stream_t *stream)
{
    ngx_int_t                 rc;
    ngx_connection_t         *c = r->connection;
    ngx_event_t              *wev = c->write;
    off_t                     sent = c->sent;
    ngx_http_core_loc_conf_t *clcf;

    clcf = ngx_http_get_module_loc_conf(r, ngx_http_core_module);

    if (wev->timedout || ngx_http_rivet_feed_is_lost(&stream->reader)) {
        ngx_log_error(NGX_LOG_WARN, c->log, 0,
                      "subscriber is too slow and is cut off");
        c->timedout = 1;
        return NGX_ERROR;
    }

    rc = wev->delayed ? NGX_AGAIN : ngx_http_rivet_stream_send(r, stream);

    if (rc == NGX_ERROR
        || ngx_handle_write_event(wev, clcf->send_lowat) != NGX_OK) {
        return NGX_ERROR;
    }

    if (ngx_exiting) {
        return rc == NGX_OK ? ngx_http_send_special(r, NGX_HTTP_LAST)
                            : NGX_ERROR;
    }

    if (wev->delayed) {
        return NGX_DONE;
    }

    if (rc == NGX_OK && wev->timer_set) {
        ngx_del_timer(wev);

    } else if (rc == NGX_AGAIN && (!wev->timer_set || c->sent != sent)) {
        ngx_add_timer(wev, clcf->send_timeout);
    }

    return NGX_DONE;
}


static void
ngx_http_rivet_stream_on_write(ngx_http_request_t *r)
{
    ngx_int_t                rc;
    ngx_http_rivet_stream_t *stream;

    /* the call has served its purpose, and the stream has its place */

    stream = ngx_http_get_module_ctx(r, ngx_http_rivet_api_module);

    rc = ngx_http_rivet_stream_run(r, stream);

    if (rc != NGX_DONE) {
        ngx_http_rivet_feed_leave(&stream->reader);
        ngx_http_finalize_request(r, rc);
    }
}


static ngx_int_t
ngx_http_rivet_stream_send_header(ngx_http_request_t *r)
{
    static const ngx_str_t no = ngx_string("no");

    /* for an nginx in front of this one */

    if (ngx_http_rivet_add_header(r, "x-accel-buffering", &no) == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    r->headers_out.status = NGX_HTTP_OK;
    ngx_str_set(&r->headers_out.content_type, "text/event-stream");
    r->headers_out.content_type_len = r->headers_out.content_type.len;

    r->disable_not_modified = 1;
    r->keepalive = 0;

    return ngx_http_send_header(r);
}


ngx_int_t
ngx_http_rivet_api_subscribe(ngx_http_rivet_call_t *call)
{
    /* nothing tells a first connection from one that follows a break */
    static const ngx_str_t first =
        ngx_string(ngx_http_rivet_gap_text("connected"));

    ngx_int_t                      rc;
    ngx_chain_t                    out = { NULL, NULL };
    ngx_http_request_t            *r = call->request;
    ngx_http_rivet_stream_t       *stream;
    ngx_http_rivet_api_loc_conf_t *alcf;

    if (r != r->main) {
        return ngx_http_rivet_send_error(r, NGX_HTTP_BAD_REQUEST,
                                         "api.no_endpoint",
                                         "a subrequest cannot subscribe");
    }

    alcf = ngx_http_get_module_loc_conf(r, ngx_http_rivet_api_module);

    stream = ngx_http_rivet_wait_create(r, sizeof(ngx_http_rivet_stream_t),
                                        ngx_http_rivet_stream_cancel);
    out.buf = ngx_create_temp_buf(r->pool, NGX_HTTP_RIVET_STREAM_BUFFER);

    if (stream == NULL || out.buf == NULL) {
        return NGX_HTTP_INTERNAL_SERVER_ERROR;
    }

    rc = ngx_http_rivet_stream_send_header(r);

    if (rc == NGX_ERROR || rc > NGX_OK || r->header_only) {
        return rc;
    }

    stream->buf = out.buf;
    stream->reader.wake = r->connection->write;

    out.buf->last = ngx_cpymem(out.buf->last, first.data, first.len);
    out.buf->flush = 1;

    if (ngx_http_rivet_feed_join(&stream->reader, call->gateway->bus,
                                 alcf->feed, &call->name)
            != NGX_OK
        || ngx_http_output_filter(r, &out) == NGX_ERROR)
    {
        return NGX_ERROR;
    }

    ngx_http_set_ctx(r, stream, ngx_http_rivet_api_module);

    rc = ngx_http_rivet_suspend(r);

    r->write_event_handler = ngx_http_rivet_stream_on_write;
    ngx_post_event(r->connection->write, &ngx_posted_events);

    return rc;
}
