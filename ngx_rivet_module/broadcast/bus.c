/* The life of the bus in a process, and what it tells of itself. */

#include "broadcast/internal.h"


#define NGX_RIVET_TICK 100 /* ms */


/* Should a process that is shutting down stay for events yet to be written? */

static ngx_flag_t
ngx_rivet_bus_must_stay(ngx_rivet_bus_t *bus)
{
    if (ngx_rivet_publications_pending(bus)) {
        return 1;
    }

    return bus->claim && !ngx_rivet_queue_is_empty(ngx_rivet_shared(bus))
           && (!bus->exiting
               || ngx_rivet_elapsed(bus->exiting_since)
                      < NGX_RIVET_PUBLISH_WAIT);
}


static void
ngx_rivet_bus_look(void *data)
{
    ngx_rivet_bus_t *bus = data;

    if (ngx_exiting && !bus->exiting) {
        bus->exiting = 1;
        bus->exiting_since = ngx_current_msec;
    }

    ngx_rivet_leader_tend(bus);
    ngx_rivet_subscribers_catch_up(bus);
    ngx_rivet_publications_settle(bus);

    bus->tick.cancelable = !ngx_rivet_bus_must_stay(bus);
}


static void
ngx_rivet_bus_tick(ngx_event_t *ev)
{
    ngx_rivet_timer_set(ev, ngx_current_msec, NGX_RIVET_TICK);
    ngx_rivet_bus_look(ev->data);
}


ngx_int_t
ngx_rivet_bus_start(ngx_rivet_bus_t *bus, ngx_cycle_t *cycle)
{
    bus->log = cycle->log;
    bus->running = 1;
    bus->ticket = ngx_rivet_shared(bus)->append.start;
    bus->published = ngx_current_msec;

    ngx_queue_init(&bus->publications);

    if (ngx_rivet_subscribers_start(bus, cycle->pool) != NGX_OK) {
        return NGX_ERROR;
    }

    bus->listener.handler = ngx_rivet_bus_look;
    bus->listener.data = bus;

    ngx_rivet_wakeup_listen(&bus->listener);

    ngx_rivet_timer_init(&bus->tick, ngx_rivet_bus_tick, bus);
    ngx_rivet_timer_set(&bus->tick, ngx_current_msec, 0);

    return NGX_OK;
}


void
ngx_rivet_bus_stop(ngx_rivet_bus_t *bus)
{
    bus->running = 0;

    ngx_rivet_timer_clear(&bus->tick);
    ngx_rivet_leader_resign(bus);
}


ngx_flag_t
ngx_rivet_bus_is_ready(ngx_rivet_bus_t *bus)
{
    return ngx_rivet_shared(bus)->ready != 0;
}


ngx_flag_t
ngx_rivet_bus_is_blind(ngx_rivet_bus_t *bus)
{
    return !ngx_rivet_bus_is_ready(bus)
           || (bus->timing.max_lag
               && ngx_rivet_bus_poll_age(bus) > bus->timing.max_lag);
}


ngx_msec_t
ngx_rivet_bus_poll_age(ngx_rivet_bus_t *bus)
{
    return ngx_rivet_elapsed(ngx_rivet_shared(bus)->polled);
}


ngx_msec_t
ngx_rivet_bus_retain(ngx_rivet_bus_t *bus)
{
    return bus->timing.retain;
}


ngx_str_t *
ngx_rivet_bus_node(ngx_rivet_bus_t *bus)
{
    return &bus->node;
}


ngx_rivet_bus_stats_t *
ngx_rivet_bus_stats(ngx_rivet_bus_t *bus)
{
    return &ngx_rivet_shared(bus)->stats;
}
