/*
 * Which process leads. The shared word holds its ID, and a bit that says it is
 * shutting down: such a leader carries on only until another wants the lead.
 */

#include "broadcast/internal.h"


#define NGX_RIVET_CLAIM_EXITING 1
#define NGX_RIVET_LEADER_LATE   150  /* ms without a beat: is it dead? */
#define NGX_RIVET_LEADER_FROZEN 2000 /* ms without a beat: as good as dead */

/* Does a leader that is shutting down make way for a process that is not? */
#ifndef NGX_RIVET_LEADER_HANDOVER
#define NGX_RIVET_LEADER_HANDOVER 1
#endif


ngx_flag_t
ngx_rivet_bus_is_leader(ngx_rivet_bus_t *bus)
{
    return bus->claim && ngx_rivet_shared(bus)->leader == bus->claim;
}


ngx_int_t
ngx_rivet_leader_lock(ngx_rivet_bus_t *bus)
{
    /* a successor takes the lock after the lead, so it sees what we change */

    ngx_rivet_shared_lock(ngx_rivet_shared(bus));

    if (ngx_rivet_bus_is_leader(bus)) {
        return NGX_OK;
    }

    ngx_rivet_shared_unlock(ngx_rivet_shared(bus));

    return NGX_ERROR;
}


void
ngx_rivet_leader_resign(ngx_rivet_bus_t *bus)
{
    if (bus->claim == 0) {
        return;
    }

    if (ngx_atomic_cmp_set(&ngx_rivet_shared(bus)->leader, bus->claim, 0)) {
        ngx_rivet_wakeup_all();
    }

    bus->claim = 0;

    ngx_rivet_sweeper_stop(bus);
    ngx_rivet_writer_stop(bus);
    ngx_rivet_hinter_stop(bus);
    ngx_rivet_poller_stop(bus);
    ngx_rivet_reader_stop(bus);
    ngx_rivet_logs_stop(bus);
}


static ngx_flag_t
ngx_rivet_leader_claim(ngx_rivet_bus_t *bus, ngx_atomic_uint_t from)
{
    ngx_atomic_uint_t   claim;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    claim = (ngx_atomic_uint_t) ngx_pid << 1
            | (bus->exiting ? NGX_RIVET_CLAIM_EXITING : 0);

    shared->beat = ngx_current_msec;

    if (!ngx_atomic_cmp_set(&shared->leader, from, claim)) {
        return 0;
    }

    bus->claim = claim;

    return 1;
}


static ngx_flag_t
ngx_rivet_leader_take(ngx_rivet_bus_t *bus, ngx_atomic_uint_t from)
{
    if (!ngx_rivet_leader_claim(bus, from)) {
        return 0;
    }

    ngx_log_error(NGX_LOG_NOTICE, bus->log, 0,
                  "this process now polls for broadcasts");

    ngx_rivet_reader_start(bus);
    ngx_rivet_poller_start(bus);
    ngx_rivet_hinter_start(bus);
    ngx_rivet_writer_start(bus);
    ngx_rivet_sweeper_start(bus);

    if (ngx_rivet_logs_start(bus) != NGX_OK) {
        ngx_rivet_leader_resign(bus);
    }

    return 1;
}


static void
ngx_rivet_leader_contend(ngx_rivet_bus_t *bus)
{
    ngx_pid_t           pid;
    ngx_msec_t          silence, patience;
    ngx_atomic_uint_t   leader;
    ngx_rivet_shared_t *shared = ngx_rivet_shared(bus);

    leader = shared->leader;
    pid = (ngx_pid_t) (leader >> 1);
    silence = ngx_rivet_elapsed(shared->beat);

    if (leader == 0
        || (NGX_RIVET_LEADER_HANDOVER && (leader & NGX_RIVET_CLAIM_EXITING)
            && !bus->exiting)
        || (silence > NGX_RIVET_LEADER_LATE && ngx_rivet_process_is_gone(pid)))
    {
        (void) ngx_rivet_leader_take(bus, leader);
        return;
    }

    /* it doubles, so that work too slow for every leader is done in the end */

    patience = (ngx_msec_t) NGX_RIVET_LEADER_FROZEN
               << ngx_min(shared->stalls, 4);

    if (silence > patience && ngx_rivet_leader_take(bus, leader)) {
        shared->stalls++;

        ngx_log_error(NGX_LOG_WARN, bus->log, 0,
                      "process %P has not run for %M ms, "
                      "taking over its broadcasts",
                      pid, silence);
    }
}


void
ngx_rivet_leader_tend(ngx_rivet_bus_t *bus)
{
    if (!ngx_rivet_bus_is_leader(bus)) {
        ngx_rivet_leader_resign(bus);
        ngx_rivet_leader_contend(bus);
    }

    if (!ngx_rivet_bus_is_leader(bus)) {
        return;
    }

    ngx_rivet_shared(bus)->beat = ngx_current_msec;

    if (bus->exiting && !(bus->claim & NGX_RIVET_CLAIM_EXITING)
        && ngx_rivet_leader_claim(bus, bus->claim))
    {
        ngx_rivet_wakeup_all();
    }

    ngx_rivet_poller_watch(bus);
    ngx_rivet_writer_wake(bus);
}
