/* Timers, and monotonic times, which wrap and which another process may have
 * taken. */

#ifndef NGX_RIVET_TIMER_H
#define NGX_RIVET_TIMER_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>


/* How far "a" is after "b"; negative if it is before. */
#define ngx_rivet_after(a, b) ((ngx_msec_int_t) ((a) - (b)))
#define ngx_rivet_since(time) ngx_rivet_after(ngx_current_msec, time)


/* Never negative, though another process may have a later "now". */

static ngx_inline ngx_msec_t
ngx_rivet_elapsed(ngx_msec_t then)
{
    return ngx_max(ngx_rivet_since(then), 0);
}


/* Milliseconds since 1970. */

static ngx_inline uint64_t
ngx_rivet_wall_clock(void)
{
    ngx_time_t *now = ngx_timeofday();

    return (uint64_t) now->sec * 1000 + now->msec;
}


/* For a zeroed timer, which will not keep a process from exiting. */

static ngx_inline void
ngx_rivet_timer_init(ngx_event_t *ev, ngx_event_handler_pt handler, void *data,
                     ngx_log_t *log)
{
    ev->handler = handler;
    ev->data = data;
    ev->log = log;
    ev->cancelable = 1;
}


static ngx_inline void
ngx_rivet_timer_stop(ngx_event_t *ev)
{
    if (ev->timer_set) {
        ngx_del_timer(ev);
    }
}


static ngx_inline void
ngx_rivet_event_cancel(ngx_event_t *ev)
{
    ngx_rivet_timer_stop(ev);

    if (ev->posted) {
        ngx_delete_posted_event(ev);
    }
}

#endif
