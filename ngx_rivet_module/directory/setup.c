/* Starts the directory in a process, drives it, and obeys broadcasts. */

#include "broadcast/purge_event.h"
#include "directory/lookup.h"
#include "directory/tables/tables.h"
#include "directory/worker_sync.h"
#include "directory/worker_tasks.h"
#include "core/timer.h"
#include "core/wakeup.h"


#define NGX_RIVET_DIRECTORY_TICK 100


static void
ngx_rivet_directory_on_purge_gap(ngx_rivet_subscriber_t *s)
{
    ngx_rivet_directory_forget(s->data, NULL);
    ngx_rivet_wakeup_all();
}


static void
ngx_rivet_directory_on_purge(ngx_rivet_subscriber_t *s,
                             ngx_rivet_event_t      *event)
{
    ngx_rivet_json_t       *id;
    ngx_rivet_purge_event_t purge;

    ngx_rivet_purge_event_read(event->data, &purge);

    if (purge.all) {
        ngx_rivet_directory_on_purge_gap(s);
        return;
    }

    for (id = purge.actors; id; id = id->next) {
        ngx_rivet_directory_forget(s->data, &id->text);
    }

    if (purge.actors) {
        ngx_rivet_wakeup_all();
    }
}


/* "ids" lists the workers that changed. Anything else stands for all. */

static void
ngx_rivet_directory_reread(ngx_rivet_directory_t *dir, ngx_rivet_json_t *ids)
{
    ngx_flag_t               all = !ngx_rivet_json_is(ids, ARRAY);
    ngx_rivet_json_t        *id;
    ngx_rivet_worker_slot_t *slot;
    ngx_rivet_workers_t     *workers = &dir->sh->workers;

    ngx_rivet_directory_lock(dir);

    for (id = all ? NULL : ids->first; id && !all; id = id->next) {
        all = id->type != NGX_RIVET_JSON_STRING
              || !ngx_rivet_name_is_valid(&id->text);
        slot = all ? NULL : ngx_rivet_workers_add(workers, &id->text);

        if (slot) {
            ngx_rivet_workers_reread(workers, slot);
        }
    }

    if (all) {
        ngx_rivet_workers_reread_all(workers);
    }

    ngx_rivet_workers_list_in(workers, 0);
    ngx_rivet_directory_unlock(dir);

    ngx_rivet_tasks_run(dir);
}


static void
ngx_rivet_directory_on_pool_gap(ngx_rivet_subscriber_t *s)
{
    ngx_rivet_directory_reread(s->data, NULL);
}


static void
ngx_rivet_directory_on_pool(ngx_rivet_subscriber_t *s, ngx_rivet_event_t *event)
{
    ngx_rivet_directory_reread(s->data,
                               ngx_rivet_json_get(event->data, "workers"));
}


static void
ngx_rivet_directory_wake(void *data)
{
    ngx_rivet_directory_t *dir = data;

    ngx_rivet_changes_read(&dir->sh->changes);
    ngx_rivet_lookup_wake(dir);
}


static void
ngx_rivet_directory_tick(ngx_event_t *ev)
{
    ngx_rivet_directory_t *dir = ev->data;

    ngx_add_timer(ev, NGX_RIVET_DIRECTORY_TICK);

    if (dir->sh->reloaded && ngx_rivet_bus_is_leader(dir->bus)) {
        ngx_rivet_directory_forget(dir, NULL);
        ngx_rivet_wakeup_all();
        ngx_rivet_directory_reread(dir, NULL);
        dir->sh->reloaded = 0;
    }

    ngx_rivet_lookup_tick(dir);
    ngx_rivet_directory_wake(dir);
    ngx_rivet_tasks_run_awaited(dir);
    ngx_rivet_sync_tick(dir);
}


ngx_int_t
ngx_rivet_directory_start(ngx_rivet_directory_t *dir, ngx_cycle_t *cycle)
{
    static ngx_event_t            tick;
    static ngx_rivet_listener_t   listener;
    static ngx_rivet_subscriber_t purges, pools;

    dir->sh = dir->zone.block;

    ngx_rivet_lookup_init();
    ngx_rivet_changes_start(&dir->sh->changes);

    listener.handler = ngx_rivet_directory_wake;
    listener.data = dir;

    ngx_rivet_wakeup_listen(&listener);

    purges = (ngx_rivet_subscriber_t){
        .pattern = ngx_string(NGX_RIVET_PURGE_SUBJECT),
        .event = ngx_rivet_directory_on_purge,
        .gap = ngx_rivet_directory_on_purge_gap,
        .data = dir,
    };

    pools = (ngx_rivet_subscriber_t){
        .pattern = ngx_string(NGX_RIVET_POOL_SUBJECT),
        .event = ngx_rivet_directory_on_pool,
        .gap = ngx_rivet_directory_on_pool_gap,
        .data = dir,
    };

    ngx_rivet_bus_subscribe(dir->bus, &purges);
    ngx_rivet_bus_subscribe(dir->bus, &pools);

    ngx_rivet_timer_init(&tick, ngx_rivet_directory_tick, dir, cycle->log);

    ngx_add_timer(&tick, 1);

    return NGX_OK;
}
