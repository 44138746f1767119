/* The life of the bus in a process, and what it tells of itself. */

#include "broadcast/leader.h"
#include "broadcast/rules.h"
#include "broadcast/subscribers.h"
#include "broadcast/write/queue.h"
#include "core/timer.h"


#define NGX_RIVET_TICK 100 /* ms */


static void
ngx_rivet_bus_log_blindness(ngx_rivet_bus_t *bus)
{
    ngx_flag_t            blind;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    blind = shared->ready && ngx_rivet_bus_is_blind(bus);

    if (blind && !shared->blind) {
        ngx_log_error(NGX_LOG_WARN, bus->log, 0,
                      "no full poll for broadcasts within \"max_lag\", "
                      "cached responses are not served");

    } else if (!blind && shared->blind) {
        ngx_log_error(NGX_LOG_NOTICE, bus->log, 0,
                      "caught up with broadcasts, "
                      "cached responses are served again");
    }

    shared->blind = blind;
}


void
ngx_rivet_bus_watch(ngx_rivet_bus_t *bus, ngx_rivet_watch_t *watch)
{
    ngx_queue_insert_tail(&bus->watches, &watch->queue);
}


void
ngx_rivet_bus_unwatch(ngx_rivet_watch_t *watch)
{
    if (watch->queue.next) {
        ngx_queue_remove(&watch->queue);
        watch->queue.next = NULL;
    }
}


static void
ngx_rivet_bus_run_watches(ngx_rivet_bus_t *bus)
{
    ngx_rivet_watch_t last = { 0 }, *watch;

    /* each goes to the back before it runs, so any may end or begin others */

    ngx_rivet_bus_watch(bus, &last);

    while (ngx_queue_head(&bus->watches) != &last.queue) {
        watch = ngx_queue_data(ngx_queue_head(&bus->watches), ngx_rivet_watch_t,
                               queue);

        ngx_rivet_bus_unwatch(watch);
        ngx_rivet_bus_watch(bus, watch);

        watch->handler(watch->data);
    }

    ngx_rivet_bus_unwatch(&last);
}


static void
ngx_rivet_bus_update(void *data)
{
    ngx_rivet_bus_t *bus = data;

    if (!ngx_exiting) {
        bus->serving = ngx_current_msec;
    }

    ngx_rivet_leader_update(bus);

    if (ngx_rivet_bus_is_leader(bus)) {
        ngx_rivet_bus_log_blindness(bus);
    }

    ngx_rivet_subscribers_catch_up(bus);
    ngx_rivet_publications_settle(bus);
    ngx_rivet_bus_run_watches(bus);

    /* a process that is shutting down stays for events yet to be written */

    bus->tick.cancelable =
        !ngx_rivet_publications_pending(bus)
        && (!bus->claim || ngx_rivet_queue_is_empty(ngx_rivet_shared(bus))
            || ngx_rivet_elapsed(bus->serving) >= NGX_RIVET_PUBLISH_WAIT);
}


static void
ngx_rivet_bus_tick(ngx_event_t *ev)
{
    ngx_add_timer(ev, NGX_RIVET_TICK);
    ngx_rivet_bus_update(ev->data);
}


ngx_int_t
ngx_rivet_bus_start(ngx_rivet_bus_t *bus, ngx_cycle_t *cycle)
{
    bus->log = cycle->log;
    bus->running = 1;
    bus->serving = ngx_current_msec;

    ngx_queue_init(&bus->watches);

    if (ngx_rivet_subscribers_start(bus, cycle->pool) != NGX_OK
        || ngx_rivet_publications_start(bus, cycle->pool) != NGX_OK)
    {
        return NGX_ERROR;
    }

    bus->listener.handler = ngx_rivet_bus_update;
    bus->listener.data = bus;

    ngx_rivet_wakeup_listen(&bus->listener);

    ngx_rivet_timer_init(&bus->tick, ngx_rivet_bus_tick, bus, bus->log);

    ngx_add_timer(&bus->tick, 1);

    return NGX_OK;
}


void
ngx_rivet_bus_stop(ngx_rivet_bus_t *bus)
{
    bus->running = 0;

    ngx_rivet_timer_stop(&bus->tick);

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


void
ngx_rivet_bus_hasten_poll(ngx_rivet_bus_t *bus)
{
    if (ngx_atomic_cmp_set(&ngx_rivet_shared(bus)->hasten, 0, 1)) {
        ngx_rivet_wakeup_all();
    }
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


ngx_array_t *
ngx_rivet_bus_positions(ngx_rivet_bus_t *bus, ngx_pool_t *pool)
{
    ngx_uint_t             i, used;
    ngx_array_t           *positions;
    ngx_rivet_log_state_t *slot;
    ngx_rivet_bus_zone_t  *shared = ngx_rivet_shared(bus);
    ngx_rivet_position_t  *position;

    used = shared->slots_used;

    positions = ngx_array_create(pool, used + 1, sizeof(ngx_rivet_position_t));

    if (positions == NULL || (shared->gap_pending && !bus->running)) {
        return NULL;
    }

    position = positions->elts;

    ngx_rivet_shared_lock(shared);

    for (i = 0; i < used; i++) {
        slot = &shared->slots[i];

        if (slot->name.len) {
            position[positions->nelts++] = (ngx_rivet_position_t){
                slot->name, slot->position,
                ngx_rivet_rule_is_finished(&slot->head, slot->position),
                ngx_max(slot->head.last, slot->position) - slot->position
            };
        }
    }

    ngx_rivet_shared_unlock(shared);

    return positions;
}


ngx_int_t
ngx_rivet_bus_restore(ngx_rivet_bus_t *bus, ngx_array_t *positions,
                      ngx_msec_t age)
{
    ngx_uint_t             i;
    ngx_rivet_log_state_t *slot;
    ngx_rivet_bus_zone_t  *shared = ngx_rivet_shared(bus);
    ngx_rivet_position_t  *position = positions->elts;

    if (!bus->zone.fresh || shared->started || age >= NGX_RIVET_RETIRED_STAY
        || positions->nelts > NGX_RIVET_LOGS_MAX)
    {
        return NGX_DECLINED;
    }

    for (i = 0; i < positions->nelts; i++) {
        slot = &shared->slots[i];

        slot->name = position[i].log;
        slot->position = position[i].batch;
        slot->head.last = position[i].batch;
        slot->head.kind =
            position[i].retired ? NGX_RIVET_HEAD_RETIRED : NGX_RIVET_HEAD_NONE;
    }

    shared->slots_used = positions->nelts;
    shared->listed = ngx_current_msec - age;
    shared->polled = ngx_current_msec - age;
    shared->started = 1;
    shared->gap_pending = 0;

    return NGX_OK;
}
