#include "broadcast/notice/peers.h"
#include "broadcast/write/queue.h"


#define NGX_RIVET_JOIN_CHECK 100   /* ms */
#define NGX_RIVET_JOIN_PAUSE 30000 /* ms between attempts */


typedef struct {
    ngx_rivet_task_t    task;
    ngx_rivet_logs_t   *logs;
    ngx_rivet_poller_t *poller;
    ngx_msec_t          tried;
    ngx_msec_t          joined_at;
    unsigned            has_tried : 1;
    unsigned            joined : 1;
    unsigned            greeted : 1;
} ngx_rivet_joiner_t;


ngx_flag_t
ngx_rivet_log_is_peer(ngx_rivet_bus_t *bus, ngx_rivet_log_state_t *state)
{
    ngx_str_t name = ngx_rivet_name_text(&state->name);

    return name.len && state->head.kind == NGX_RIVET_HEAD_OPEN
           && state->contact.url.len && !state->peer.replaced
           && !ngx_rivet_name_is(&state->contact.url, &bus->url)
           && !ngx_rivet_log_is_own(bus, &name);
}


static ngx_rivet_log_t *
ngx_rivet_peers_next_at(ngx_rivet_logs_t *logs, ngx_rivet_log_t *log,
                        const ngx_str_t *url)
{
    do {
        log = ngx_rivet_logs_next(logs, log);
    } while (log
             && (log->state.head.kind != NGX_RIVET_HEAD_OPEN
                 || !ngx_rivet_name_is(&log->state.contact.url, url)));

    return log;
}


/*
 * A gateway that restarts has a new log and key, and its old log stays open. So
 * a URL belongs to the latest gateway that has it, for as long as it does.
 */

static void
ngx_rivet_peers_assign(ngx_rivet_log_t *changed, ngx_rivet_name_t *name)
{
    uint64_t          latest = 0;
    ngx_str_t         url = ngx_rivet_name_text(name);
    ngx_flag_t        replaced;
    ngx_rivet_log_t  *log = NULL;
    ngx_rivet_logs_t *logs = changed->logs;

    if (url.len == 0) {
        return;
    }

    while ((log = ngx_rivet_peers_next_at(logs, log, &url)) != NULL) {
        latest = ngx_max(latest, log->state.contact.started);
    }

    while ((log = ngx_rivet_peers_next_at(logs, log, &url)) != NULL) {
        replaced = log->state.contact.started < latest;

        if (log->state.peer.replaced == replaced) {
            continue;
        }

        log->state.peer.replaced = replaced;

        if (log != changed) {
            (void) ngx_rivet_log_save(log, 0);
        }

        if (replaced && !ngx_exiting
            && ngx_rivet_log_is_own(logs->task.bus, ngx_rivet_log_name(log)))
        {
            ngx_log_error(NGX_LOG_WARN, logs->task.bus->log, 0,
                          "another gateway has the URL \"%V\", so this one "
                          "gets no notices; give each its own in "
                          "\"rivet_node\"",
                          &url);
        }
    }
}


void
ngx_rivet_peers_learn(ngx_rivet_log_t *log, ngx_rivet_contact_t *contact)
{
    ngx_str_t        url = ngx_rivet_name_text(&contact->url);
    ngx_rivet_name_t old = log->state.contact.url;

    log->state.contact = *contact;

    ngx_rivet_peers_assign(log, &contact->url);

    if (ngx_rivet_name_is(&old, &url)) {
        return;
    }

    ngx_rivet_peers_assign(log, &old);

    if (url.len) {
        log->state.peer.silent = 0;

        /* gateways that start together cannot tell each other of it */

        log->state.noticed = ngx_max(log->state.noticed, 1);
    }
}


ngx_int_t
ngx_rivet_peers_introduce(ngx_rivet_logs_t *logs, ngx_pool_t *pool,
                          ngx_str_t *head)
{
    ngx_rivet_log_t    *log = NULL;
    ngx_rivet_bus_t    *bus = logs->task.bus;
    ngx_rivet_contact_t contact = ngx_rivet_shared(bus)->contact;
    ngx_flag_t          needed = bus->url.len != 0;

    while (!needed && (log = ngx_rivet_logs_next(logs, log)) != NULL) {
        needed = log->state.contact.url.len != 0;
    }

    if (!needed || !contact.has_key) {
        return NGX_OK;
    }

    ngx_rivet_name_set(&contact.url, &bus->url);

    return ngx_rivet_contact_print(pool, &contact, head);
}


/* Those that the first listing after joining finds may not know of this one. */

static void
ngx_rivet_joiner_greet(ngx_rivet_joiner_t *joiner, ngx_str_t *own)
{
    ngx_rivet_log_t *log = NULL;
    ngx_rivet_bus_t *bus = joiner->task.bus;

    if (joiner->greeted
        || ngx_rivet_after(ngx_rivet_shared(bus)->polled, joiner->joined_at)
               < 0)
    {
        return;
    }

    while ((log = ngx_rivet_logs_next(joiner->logs, log)) != NULL) {

        if (ngx_rivet_log_is_peer(bus, &log->state)
            && !ngx_rivet_name_is(&log->state.peer.log, own))
        {
            joiner->greeted = ngx_rivet_queue_add_blank(bus);
            return;
        }
    }

    joiner->greeted = 1;
}


static void
ngx_rivet_joiner_run(void *data)
{
    ngx_flag_t            listed, due;
    ngx_rivet_joiner_t   *joiner = data;
    ngx_rivet_bus_t      *bus = joiner->task.bus;
    ngx_rivet_bus_zone_t *shared = ngx_rivet_shared(bus);
    ngx_msec_t            renewal = bus->timing.retain / 3;
    ngx_str_t             name = ngx_rivet_name_text(&shared->append.log);
    ngx_rivet_log_t      *own = ngx_rivet_logs_find(joiner->logs, &name);

    ngx_rivet_task_schedule(&joiner->task, ngx_current_msec,
                            NGX_RIVET_JOIN_CHECK);

    listed = own && own->state.head.kind == NGX_RIVET_HEAD_OPEN
             && own->state.contact.url.len;

    /* of two that join at once, at least one lists after the other's head */

    if (listed && !joiner->joined) {
        joiner->joined_at = ngx_current_msec;
        joiner->greeted = 0;

        ngx_rivet_poller_hurry(joiner->poller);
    }

    if (listed) {
        ngx_rivet_joiner_greet(joiner, &name);
    }

    joiner->joined = listed;

    due = listed ? !ngx_rivet_name_is(&own->state.contact.url, &bus->url)
                       || ngx_rivet_elapsed(shared->append.sealed) >= renewal
                 : bus->url.len != 0;

    if (due && shared->ready && !ngx_exiting
        && (!joiner->has_tried
            || ngx_rivet_elapsed(joiner->tried)
                   >= ngx_min(renewal, NGX_RIVET_JOIN_PAUSE))
        && ngx_rivet_queue_add_blank(bus))
    {
        joiner->has_tried = 1;
        joiner->tried = ngx_current_msec;
    }
}


ngx_int_t
ngx_rivet_peers_join(ngx_rivet_logs_t *logs, ngx_rivet_poller_t *poller,
                     ngx_pool_t *pool)
{
    ngx_rivet_joiner_t *joiner;

    joiner = ngx_rivet_task_create(logs->task.bus, pool, sizeof(*joiner),
                                   ngx_rivet_joiner_run, NULL);
    if (joiner == NULL) {
        return NGX_ERROR;
    }

    joiner->logs = logs;
    joiner->poller = poller;

    ngx_rivet_task_schedule(&joiner->task, ngx_current_msec, 0);

    return NGX_OK;
}
