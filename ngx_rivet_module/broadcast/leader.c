/*
 * Which process leads. The shared word holds its ID, and a bit that says it is
 * shutting down: such a leader carries on only until another wants the lead.
 */

#include "broadcast/leader.h"
#include "broadcast/notice/inbox.h"
#include "broadcast/notice/peers.h"
#include "broadcast/read/hint.h"
#include "broadcast/write/sweeper.h"


#define NGX_RIVET_CLAIM_EXITING 1
#define NGX_RIVET_LEADER_LATE   150 /* ms without a heartbeat: is it dead? */
#define NGX_RIVET_LEADER_FROZEN                                                \
    2000 /* ms without a heartbeat: as good as dead */

/* Does a leader that is shutting down make way for a process that is not? */
#ifndef NGX_RIVET_LEADER_HANDOVER
#define NGX_RIVET_LEADER_HANDOVER 1
#endif


typedef struct ngx_rivet_leader_s {
    ngx_rivet_task_t     task;
    ngx_pool_t          *pool; /* of all tasks */
    ngx_rivet_logs_t    *logs;
    ngx_rivet_poller_t  *poller;
    ngx_rivet_writer_t  *writer;
    ngx_rivet_sweeper_t *sweeper;
} ngx_rivet_leader_t;


/* The logs have changed: does whatever has become possible. */

static void
ngx_rivet_leader_proceed(void *data)
{
    ngx_rivet_leader_t *leader = data;

    ngx_rivet_poller_proceed(leader->poller);
    ngx_rivet_writer_wake(leader->writer);
    ngx_rivet_sweeper_run(leader->sweeper);
}


static ngx_rivet_leader_t *
ngx_rivet_leader_create(ngx_rivet_bus_t *bus, ngx_pool_t *pool)
{
    ngx_rivet_logs_t   *logs;
    ngx_rivet_leader_t *leader;

    leader = ngx_rivet_task_create(bus, pool, sizeof(ngx_rivet_leader_t),
                                   ngx_rivet_leader_proceed, NULL);

    logs = leader ? ngx_rivet_logs_create(&leader->task, pool) : NULL;
    if (logs == NULL) {
        return NULL;
    }

    leader->pool = pool;
    leader->logs = logs;
    leader->poller = ngx_rivet_poller_create(logs, pool);
    leader->writer = ngx_rivet_writer_create(logs, pool);
    leader->sweeper = ngx_rivet_sweeper_create(logs, leader->writer, pool);

    if (leader->poller == NULL || leader->writer == NULL
        || leader->sweeper == NULL
        || ngx_rivet_hint_start(logs, leader->poller, pool) != NGX_OK
        || ngx_rivet_peers_join(logs, leader->poller, pool) != NGX_OK)
    {
        return NULL;
    }

    return leader;
}


void
ngx_rivet_leader_resign(ngx_rivet_bus_t *bus)
{
    if (bus->claim
        && ngx_atomic_cmp_set(&ngx_rivet_shared(bus)->leader, bus->claim, 0))
    {
        ngx_rivet_wakeup_all();
    }

    bus->claim = 0;

    if (bus->leader) {
        ngx_destroy_pool(bus->leader->pool);
        bus->leader = NULL;
    }
}


static ngx_flag_t
ngx_rivet_leader_claim(ngx_rivet_bus_t *bus, ngx_atomic_uint_t from)
{
    ngx_atomic_uint_t     claim;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    claim = (ngx_atomic_uint_t) ngx_pid << 1
            | (ngx_exiting ? NGX_RIVET_CLAIM_EXITING : 0);

    shared->heartbeat = ngx_current_msec;

    if (!ngx_atomic_cmp_set(&shared->leader, from, claim)) {
        return 0;
    }

    bus->claim = claim;

    return 1;
}


static ngx_flag_t
ngx_rivet_leader_take(ngx_rivet_bus_t *bus, ngx_atomic_uint_t from)
{
    ngx_pool_t *pool = ngx_create_pool(ngx_pagesize, bus->log);

    if (pool == NULL) {
        return 0;
    }

    if (ngx_rivet_leader_claim(bus, from)) {
        ngx_log_error(NGX_LOG_NOTICE, bus->log, 0,
                      "this process now polls for broadcasts");

        bus->leader = ngx_rivet_leader_create(bus, pool);
    }

    if (bus->leader == NULL) {
        ngx_destroy_pool(pool);
        ngx_rivet_leader_resign(bus);
    }

    return bus->leader != NULL;
}


static void
ngx_rivet_leader_contend(ngx_rivet_bus_t *bus)
{
    ngx_pid_t             pid;
    ngx_msec_t            silence, timeout;
    ngx_atomic_uint_t     leader;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);

    leader = shared->leader;
    pid = (ngx_pid_t) (leader >> 1);
    silence = ngx_rivet_elapsed(shared->heartbeat);

    if (leader == 0
        || (NGX_RIVET_LEADER_HANDOVER && (leader & NGX_RIVET_CLAIM_EXITING)
            && !ngx_exiting)
        || (silence > NGX_RIVET_LEADER_LATE && ngx_rivet_process_is_gone(pid)))
    {
        (void) ngx_rivet_leader_take(bus, leader);
        return;
    }

    /* it doubles, so that work too slow for every leader is done in the end */

    timeout = (ngx_msec_t) NGX_RIVET_LEADER_FROZEN
              << ngx_min(shared->stalls, 4);

    if (silence > timeout && ngx_rivet_leader_take(bus, leader)) {
        shared->stalls++;

        ngx_log_error(NGX_LOG_WARN, bus->log, 0,
                      "process %P has not run for %M ms, "
                      "taking over its broadcasts",
                      pid, silence);
    }
}


void
ngx_rivet_leader_update(ngx_rivet_bus_t *bus)
{
    if (!ngx_rivet_bus_is_leader(bus)) {
        ngx_rivet_leader_resign(bus);
        ngx_rivet_leader_contend(bus);
    }

    if (!ngx_rivet_bus_is_leader(bus)) {
        return;
    }

    ngx_rivet_shared(bus)->heartbeat = ngx_current_msec;

    if (ngx_exiting && !(bus->claim & NGX_RIVET_CLAIM_EXITING)
        && ngx_rivet_leader_claim(bus, bus->claim))
    {
        ngx_rivet_wakeup_all();
    }

    if (ngx_rivet_shared(bus)->hasten) {
        ngx_rivet_poller_wake(bus->leader->poller);
    }

    ngx_rivet_inbox_drain(bus->leader->logs);
    ngx_rivet_writer_wake(bus->leader->writer);
}
