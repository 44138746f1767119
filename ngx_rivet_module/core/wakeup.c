#include "core/wakeup.h"

#include <sys/eventfd.h>


/*
 * One eventfd, made by the master and inherited by all. Nobody reads it: each
 * write is a new edge for every epoll instance that watches it.
 */

static int               ngx_rivet_wakeup_fd = -1;
static ngx_connection_t *ngx_rivet_wakeup;
static ngx_queue_t       ngx_rivet_wakeup_listeners;


ngx_int_t
ngx_rivet_wakeup_create(ngx_log_t *log)
{
    if (ngx_rivet_wakeup_fd == -1) {
        ngx_rivet_wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    }

    if (ngx_rivet_wakeup_fd == -1) {
        ngx_log_error(NGX_LOG_EMERG, log, ngx_errno, "eventfd() failed");
        return NGX_ERROR;
    }

    return NGX_OK;
}


static void
ngx_rivet_wakeup_handler(ngx_event_t *ev)
{
    ngx_queue_t          *q;
    ngx_rivet_listener_t *listener;

    for (q = ngx_queue_head(&ngx_rivet_wakeup_listeners);
         q != ngx_queue_sentinel(&ngx_rivet_wakeup_listeners);
         q = ngx_queue_next(q))
    {
        listener = ngx_queue_data(q, ngx_rivet_listener_t, queue);
        listener->handler(listener->data);
    }
}


ngx_int_t
ngx_rivet_wakeup_start(ngx_log_t *log)
{
    ngx_connection_t *c;

    ngx_queue_init(&ngx_rivet_wakeup_listeners);

    if (!(ngx_event_flags & NGX_USE_EPOLL_EVENT)) {
        ngx_log_error(NGX_LOG_EMERG, log, 0,
                      "\"rivet_store\" needs the \"epoll\" event method");
        return NGX_ERROR;
    }

    c = ngx_get_connection(ngx_rivet_wakeup_fd, log);
    if (c == NULL) {
        return NGX_ERROR;
    }

    c->read->handler = ngx_rivet_wakeup_handler;
    c->read->log = log;
    c->write->log = log;

    ngx_rivet_wakeup = c;

    return ngx_add_event(c->read, NGX_READ_EVENT, NGX_CLEAR_EVENT);
}


void
ngx_rivet_wakeup_stop(void)
{
    if (ngx_rivet_wakeup) {
        ngx_close_connection(ngx_rivet_wakeup);
        ngx_rivet_wakeup = NULL;
        ngx_rivet_wakeup_fd = -1;
    }
}


void
ngx_rivet_wakeup_listen(ngx_rivet_listener_t *listener)
{
    ngx_queue_insert_tail(&ngx_rivet_wakeup_listeners, &listener->queue);
}


void
ngx_rivet_wakeup_all(void)
{
    if (ngx_rivet_wakeup_fd != -1
        && eventfd_write(ngx_rivet_wakeup_fd, 1) == -1) {
        ngx_log_error(NGX_LOG_ALERT, ngx_cycle->log, ngx_errno,
                      "eventfd_write() failed");
    }
}
