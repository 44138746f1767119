#include "http/wait.h"

#define NGX_HTTP_RIVET_HOLD 60000

/* A process that is shutting down waits for timers, not for requests. */
typedef struct {
    ngx_event_t         hold;
    ngx_http_cleanup_pt cancel;
} ngx_http_rivet_wait_t;


static void
ngx_http_rivet_wait_hold(ngx_event_t *ev)
{
    ngx_add_timer(ev, NGX_HTTP_RIVET_HOLD);
}


static void
ngx_http_rivet_wait_end(void *data)
{
    ngx_http_rivet_wait_t *wait = data;

    ngx_del_timer(&wait->hold);
    wait->cancel(wait + 1);
}


void *
ngx_http_rivet_wait_create(ngx_http_request_t *r, size_t size,
                           ngx_http_cleanup_pt cancel)
{
    ngx_http_cleanup_t    *cln;
    ngx_http_rivet_wait_t *wait;

    cln = ngx_http_cleanup_add(r, sizeof(ngx_http_rivet_wait_t) + size);
    if (cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_http_rivet_wait_end;
    wait = cln->data;
    ngx_memzero(wait, sizeof(ngx_http_rivet_wait_t) + size);

    wait->cancel = cancel;
    wait->hold.handler = ngx_http_rivet_wait_hold;
    wait->hold.data = r->connection;
    wait->hold.log = r->connection->log;
    ngx_http_rivet_wait_hold(&wait->hold);

    return wait + 1;
}


ngx_int_t
ngx_http_rivet_suspend(ngx_http_request_t *r)
{
    r->read_event_handler = ngx_http_test_reading;
    r->write_event_handler = ngx_http_request_empty_handler;
    r->main->count++;

    return NGX_DONE;
}


void
ngx_http_rivet_resume(ngx_http_request_t *r)
{
    ngx_http_set_log_request(r->connection->log, r);
    r->read_event_handler = ngx_http_block_reading;
}


void
ngx_http_rivet_finish(ngx_http_request_t *r, ngx_int_t rc)
{
    ngx_connection_t *c = r->connection;

    ngx_http_finalize_request(r, rc);
    ngx_http_run_posted_requests(c);
}
