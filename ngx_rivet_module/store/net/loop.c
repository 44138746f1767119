/*
 * libcurl's sockets are in an epoll set of their own, and nginx watches that
 * set. So they are level-triggered, as libcurl expects, and the store still
 * works when clients have used up worker_connections.
 */

#define CURL_DISABLE_DEPRECATION /* of curl_multi_socket_all() */

#include "store/net/loop.h"

#include <sys/epoll.h>
#include "core/timer.h"


#define NGX_RIVET_LOOP_EVENTS 32


static int
ngx_rivet_loop_watch(CURL *easy, curl_socket_t fd, int what, void *data,
                     void *unused)
{
    ngx_rivet_loop_t  *loop = data;
    ngx_connection_t  *c = loop->connection;
    struct epoll_event event = { 0 };

    if (what == CURL_POLL_REMOVE) {
        (void) epoll_ctl(c->fd, EPOLL_CTL_DEL, fd, &event);
        return 0;
    }

    event.data.fd = fd;
    event.events = (what & CURL_POLL_IN ? EPOLLIN : 0)
                   | (what & CURL_POLL_OUT ? EPOLLOUT : 0);

    /* to return -1 would end every transfer; this one will time out */

    if (epoll_ctl(c->fd, EPOLL_CTL_ADD, fd, &event) == -1
        && (ngx_errno != NGX_EEXIST
            || epoll_ctl(c->fd, EPOLL_CTL_MOD, fd, &event) == -1))
    {
        ngx_log_error(NGX_LOG_ALERT, c->log, ngx_errno, "epoll_ctl() failed");
    }

    return 0;
}


static int
ngx_rivet_loop_schedule(CURLM *multi, long delay, void *data)
{
    ngx_rivet_loop_t *loop = data;
    ngx_event_t      *ev = &loop->timer;

    /* else ngx_add_timer() keeps a timer that is within 300 ms of the new */

    ngx_rivet_timer_stop(ev);

    if (delay > 0) {
        ngx_add_timer(ev, (ngx_msec_t) delay);

    } else if (delay == 0 && loop->acting) {
        ngx_post_event(ev, &ngx_posted_next_events);

    } else if (delay == 0) {
        ngx_post_event(ev, &ngx_posted_events);
    }

    return 0;
}


/*
 * When a connect fails or times out, libcurl 7.88 picks the name's next address
 * but does not ask to be called again. "trouble" has it look at every transfer.
 */

static void
ngx_rivet_loop_act(ngx_rivet_loop_t *loop, curl_socket_t fd, int events,
                   ngx_flag_t trouble)
{
    int running;

    loop->acting = 1;
    (void) curl_multi_socket_action(loop->multi, fd, events, &running);

    if (trouble) {
        (void) curl_multi_socket_all(loop->multi, &running);
    }

    loop->acting = 0;
}


static void
ngx_rivet_loop_collect(ngx_rivet_loop_t *loop)
{
    int      left;
    CURLMsg *message;

    while ((message = curl_multi_info_read(loop->multi, &left)) != NULL) {
        if (message->msg == CURLMSG_DONE) {
            loop->done(message->easy_handle, message->data.result);
        }
    }
}


static void
ngx_rivet_loop_tick(ngx_event_t *ev)
{
    ngx_flag_t timedout = ev->timedout;

    ev->timedout = 0;

    ngx_rivet_loop_act(ev->data, CURL_SOCKET_TIMEOUT, 0, timedout);
    ngx_rivet_loop_collect(ev->data);
}


static void
ngx_rivet_loop_ready(ngx_event_t *ev)
{
    int                i, n;
    uint32_t           ready;
    ngx_connection_t  *c = ev->data;
    struct epoll_event events[NGX_RIVET_LOOP_EVENTS];

    n = epoll_wait(c->fd, events, NGX_RIVET_LOOP_EVENTS, 0);

    for (i = 0; i < n; i++) {
        ready = events[i].events;

        ngx_rivet_loop_act(
            c->data, events[i].data.fd,
            (ready & (EPOLLIN | EPOLLHUP | EPOLLERR) ? CURL_CSELECT_IN : 0)
                | (ready & (EPOLLOUT | EPOLLERR) ? CURL_CSELECT_OUT : 0),
            ready & EPOLLERR);
    }

    ngx_rivet_loop_collect(c->data);
}


static ngx_int_t
ngx_rivet_loop_attach(ngx_rivet_loop_t *loop, ngx_log_t *log)
{
    int               fd;
    ngx_connection_t *c;

    fd = epoll_create1(EPOLL_CLOEXEC);

    if (fd == -1) {
        ngx_log_error(NGX_LOG_EMERG, log, ngx_errno, "epoll_create1() failed");
        return NGX_ERROR;
    }

    c = ngx_get_connection(fd, log);

    if (c == NULL) {
        (void) close(fd);
        return NGX_ERROR;
    }

    loop->connection = c;

    c->data = loop;
    c->read->handler = ngx_rivet_loop_ready;
    c->read->log = log;
    c->write->log = log;

    return ngx_add_event(c->read, NGX_READ_EVENT, NGX_LEVEL_EVENT);
}


ngx_int_t
ngx_rivet_loop_start(ngx_rivet_loop_t *loop, ngx_log_t *log)
{
    ngx_rivet_timer_init(&loop->timer, ngx_rivet_loop_tick, loop, log);

    if (curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK) {
        loop->multi = curl_multi_init();
    }

    if (loop->multi == NULL) {
        ngx_log_error(NGX_LOG_EMERG, log, 0, "libcurl failed to start");
        return NGX_ERROR;
    }

    (void) curl_multi_setopt(loop->multi, CURLMOPT_SOCKETDATA, loop);
    (void) curl_multi_setopt(loop->multi, CURLMOPT_SOCKETFUNCTION,
                             ngx_rivet_loop_watch);
    (void) curl_multi_setopt(loop->multi, CURLMOPT_TIMERDATA, loop);
    (void) curl_multi_setopt(loop->multi, CURLMOPT_TIMERFUNCTION,
                             ngx_rivet_loop_schedule);

    return ngx_rivet_loop_attach(loop, log);
}


void
ngx_rivet_loop_stop(ngx_rivet_loop_t *loop)
{
    if (loop->multi) {
        (void) curl_multi_cleanup(loop->multi);
        loop->multi = NULL;
    }

    ngx_rivet_event_cancel(&loop->timer);

    if (loop->connection) {
        ngx_close_connection(loop->connection);
        loop->connection = NULL;
    }
}
