/*
 * One zone has an entry for each name that a configuration has followed. So a
 * reload keeps the values, and a process can mark a name as changed that its
 * own configuration does not know. Requests read their process's copy.
 */

#include "settings/settings.h"
#include "settings/text.h"
#include "core/timer.h"
#include "core/wakeup.h"
#include "core/zone.h"


#define NGX_RIVET_SETTINGS_ENTRIES 256 /* the zone grows in such steps */
#define NGX_RIVET_SETTINGS_TICK    250
#define NGX_RIVET_SETTINGS_RETRY   1000


/* The atomics are numbers from the zone's sequence, which orders events. */
typedef struct {
    ngx_rivet_name_t name;
    ngx_atomic_t     followed; /* when a process last started with the name */
    ngx_atomic_t     changed;  /* when a broadcast last named it */
    ngx_atomic_t     read;     /* when the newest answered read was sent */
    ngx_atomic_t     version;  /* the same, of the read that gave the value */
    ngx_atomic_t     tried;    /* the same, of one that may have failed */
    ngx_msec_t       read_at;
    ngx_msec_t       tried_at;

    ngx_flag_t whole; /* not set if the writer died half way */
    ssize_t    len;   /* negative if there is no such object */
    u_char     data[NGX_RIVET_RECORD_MAX];
} ngx_rivet_setting_entry_t;

typedef struct {
    ngx_rivet_lock_t          lock;
    ngx_atomic_t              sequence;
    ngx_atomic_t              ready;
    ngx_uint_t                used;
    ngx_rivet_setting_entry_t entries[];
} ngx_rivet_settings_shared_t;

struct ngx_rivet_setting_s {
    ngx_str_t                    name;
    ngx_rivet_settings_shared_t *shared;
    ngx_rivet_setting_entry_t   *entry;

    ngx_rivet_settings_t *settings;
    ngx_flag_t            reading;
    ngx_msec_t            retry_at;
    ngx_atomic_uint_t     awaited; /* requests wait for a read after this */

    ngx_atomic_uint_t version;
    ssize_t           len;
    u_char            data[NGX_RIVET_RECORD_MAX];
};

struct ngx_rivet_settings_s {
    ngx_rivet_zone_t   zone;     /* first, for its init() */
    ngx_array_t        followed; /* ngx_rivet_setting_t * */
    ngx_uint_t         capacity;
    ngx_rivet_store_t *store;
    ngx_rivet_bus_t   *bus;
    ngx_msec_t         revalidate;

    ngx_rivet_subscriber_t subscriber;
    ngx_rivet_listener_t   listener;
    ngx_event_t            tick;

    ngx_uint_t  tried;   /* how many of the followed are no longer awaited */
    ngx_queue_t waiters; /* ngx_rivet_listener_t */
};

typedef struct {
    ngx_rivet_setting_t *setting;
    ngx_atomic_uint_t    number;
    ngx_msec_t           sent;
    ngx_rivet_setting_pt handler;
    void                *data;
} ngx_rivet_setting_read_t;


#define ngx_rivet_settings_next(shared)                                        \
    (ngx_atomic_fetch_add(&(shared)->sequence, 1) + 1)

#define ngx_rivet_setting_is_named(entry, text)                                \
    ngx_rivet_text_equal(                                                      \
        &(ngx_str_t){ (entry)->name.len, (entry)->name.data }, text)


static ngx_rivet_setting_t *
ngx_rivet_settings_find(ngx_rivet_settings_t *settings, const ngx_str_t *name)
{
    ngx_uint_t            i;
    ngx_rivet_setting_t **followed = settings->followed.elts;

    for (i = 0; i < settings->followed.nelts; i++) {
        if (ngx_rivet_text_equal(&followed[i]->name, name)) {
            return followed[i];
        }
    }

    return NULL;
}


ngx_flag_t
ngx_rivet_settings_follows(ngx_rivet_settings_t *settings,
                           const ngx_str_t      *name)
{
    return ngx_rivet_settings_find(settings, name) != NULL;
}


ngx_rivet_settings_t *
ngx_rivet_settings_create(ngx_conf_t *cf)
{
    ngx_rivet_settings_t *settings;

    settings = ngx_pcalloc(cf->pool, sizeof(ngx_rivet_settings_t));

    if (settings == NULL
        || ngx_array_init(&settings->followed, cf->pool, 4, sizeof(void *))
               != NGX_OK)
    {
        return NULL;
    }

    return settings;
}


ngx_rivet_setting_t *
ngx_rivet_settings_follow(ngx_conf_t *cf, ngx_rivet_settings_t *settings,
                          const ngx_str_t *name)
{
    ngx_rivet_setting_t *setting, **slot;

    setting = ngx_rivet_settings_find(settings, name);
    if (setting) {
        return setting;
    }

    setting = ngx_pcalloc(cf->pool, sizeof(ngx_rivet_setting_t));
    slot = ngx_array_push(&settings->followed);

    if (setting == NULL || slot == NULL) {
        return NULL;
    }

    setting->name = *name;
    setting->settings = settings;
    setting->len = -1;
    *slot = setting;

    return setting;
}


/* Updates reach only the old zone for a while, so each copy is read again. */

static void
ngx_rivet_settings_inherit(ngx_rivet_settings_t        *settings,
                           ngx_rivet_settings_shared_t *old)
{
    ngx_rivet_setting_entry_t   *from, *to;
    ngx_rivet_settings_shared_t *shared = settings->zone.block;

    (void) ngx_rivet_lock(&old->lock);

    for (from = old->entries; from < old->entries + old->used; from++) {

        if (from->whole
            && ngx_rivet_settings_find(
                settings, &(ngx_str_t){ from->name.len, from->name.data }))
        {
            to = &shared->entries[shared->used++];

            ngx_memcpy(to, from,
                       offsetof(ngx_rivet_setting_entry_t, data)
                           + ngx_max(from->len, 0));
            to->changed = old->sequence;
        }
    }

    shared->sequence = old->sequence;
    shared->ready = old->ready;

    ngx_rivet_unlock(&old->lock);
}


static ngx_int_t
ngx_rivet_settings_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_rivet_settings_shared_t *shared = zone->block;
    ngx_rivet_settings_shared_t *old = ngx_rivet_zone_replaced(zone);

    if (old) {
        ngx_rivet_settings_inherit((ngx_rivet_settings_t *) zone, old);
    }

    return ngx_rivet_lock_init(&shared->lock, log);
}


ngx_int_t
ngx_rivet_settings_init(ngx_conf_t *cf, ngx_rivet_settings_t *settings,
                        ngx_rivet_store_t *store, ngx_rivet_bus_t *bus,
                        ngx_msec_t revalidate)
{
    settings->store = store;
    settings->bus = bus;
    settings->revalidate = revalidate;

    /* room for the names of the last configuration too */

    settings->capacity =
        ngx_align(2 * settings->followed.nelts + 1, NGX_RIVET_SETTINGS_ENTRIES);

    settings->zone.init = ngx_rivet_settings_init_zone;
    settings->zone.size =
        sizeof(ngx_rivet_settings_shared_t)
        + settings->capacity * sizeof(ngx_rivet_setting_entry_t);

    return ngx_rivet_zone_add(cf, &settings->zone, "settings",
                              ngx_rivet_store_identity(store));
}


ngx_int_t
ngx_rivet_setting_get(ngx_rivet_setting_t *setting, ngx_pool_t *pool,
                      ngx_str_t *value)
{
    ngx_rivet_setting_entry_t *entry = setting->entry;

    if (setting->version != entry->version) {
        (void) ngx_rivet_lock(&setting->shared->lock);

        if (entry->whole && ngx_rivet_setting_is_named(entry, &setting->name)) {
            setting->version = entry->version;
            setting->len = entry->len;
            ngx_memcpy(setting->data, entry->data, ngx_max(entry->len, 0));
        }

        ngx_rivet_unlock(&setting->shared->lock);
    }

    if (setting->len < 0) {
        return NGX_DECLINED;
    }

    *value =
        ngx_rivet_text_copy(pool, &(ngx_str_t){ setting->len, setting->data });

    return value->data ? NGX_OK : NGX_ERROR;
}


/* An object that cannot be a value is reported, and the last good one stays. */

static ngx_flag_t
ngx_rivet_setting_is_usable(ngx_rivet_op_t *op)
{
    if (op->result == NGX_RIVET_STORE_MISSING
        || (op->result == NGX_RIVET_STORE_OK
            && ngx_rivet_setting_is_text(&op->body)))
    {
        return 1;
    }

    ngx_log_error(NGX_LOG_WARN, ngx_cycle->log, 0,
                  "rivet: \"%V\" is %s, its variable stays as it was", &op->key,
                  op->result == NGX_RIVET_STORE_OK ? "not UTF-8 text"
                                                   : "larger than 64 KiB");

    return 0;
}


static void
ngx_rivet_setting_install(ngx_rivet_setting_read_t *read, ngx_rivet_op_t *op)
{
    ngx_flag_t                 usable = ngx_rivet_setting_is_usable(op);
    ngx_rivet_setting_t       *setting = read->setting;
    ngx_rivet_setting_entry_t *entry = setting->entry;

    (void) ngx_rivet_lock(&setting->shared->lock);

    if (read->number > entry->read
        && ngx_rivet_setting_is_named(entry, &setting->name))
    {

        if (usable) {
            entry->read = 0;
            entry->whole = 0;
            ngx_memory_barrier();

            entry->len =
                op->result == NGX_RIVET_STORE_OK
                    ? (ssize_t) ngx_rivet_setting_fold(entry->data, &op->body)
                    : -1;
            ngx_memory_barrier();

            entry->whole = 1;
            entry->version = read->number;
        }

        entry->read_at = read->sent;
        entry->read = read->number;
    }

    ngx_rivet_unlock(&setting->shared->lock);
}


static ngx_flag_t
ngx_rivet_setting_was_answered(ngx_rivet_op_t *op)
{
    return op->result == NGX_RIVET_STORE_OK
           || op->result == NGX_RIVET_STORE_MISSING
           || op->result == NGX_RIVET_STORE_TOO_LARGE;
}


static void
ngx_rivet_setting_note_try(ngx_rivet_setting_read_t *read)
{
    ngx_rivet_setting_t       *setting = read->setting;
    ngx_rivet_setting_entry_t *entry = setting->entry;

    (void) ngx_rivet_lock(&setting->shared->lock);

    if (read->number > entry->tried
        && ngx_rivet_setting_is_named(entry, &setting->name))
    {
        entry->tried_at = read->sent;
        entry->tried = read->number;
    }

    ngx_rivet_unlock(&setting->shared->lock);
}


static void
ngx_rivet_settings_on_read(ngx_rivet_op_t *op)
{
    ngx_rivet_setting_read_t *read = op->data;

    if (read->setting && ngx_rivet_setting_was_answered(op)) {
        ngx_rivet_setting_install(read, op);
    }

    if (read->setting) {
        ngx_rivet_setting_note_try(read);
    }

    read->handler(read->data, op);
}


ngx_rivet_op_t *
ngx_rivet_settings_read(ngx_rivet_settings_t *settings, const ngx_str_t *name,
                        ngx_rivet_setting_pt handler, void *data)
{
    ngx_rivet_op_t              *op;
    ngx_rivet_setting_read_t    *read;
    ngx_rivet_settings_shared_t *shared = settings->zone.block;

    op =
        ngx_rivet_store_op(settings->store, NGX_RIVET_GET,
                           ngx_rivet_settings_on_read, NULL, "config/%V", name);
    if (op == NULL) {
        return NULL;
    }

    read = ngx_pcalloc(op->pool, sizeof(ngx_rivet_setting_read_t));
    if (read == NULL) {
        ngx_rivet_store_cancel(op);
        return NULL;
    }

    read->setting = ngx_rivet_settings_find(settings, name);
    read->number = ngx_rivet_settings_next(shared);
    read->sent = ngx_current_msec;
    read->handler = handler;
    read->data = data;

    op->data = read;
    ngx_rivet_store_send(op);

    return op;
}


ngx_flag_t
ngx_rivet_settings_are_awaited(ngx_rivet_settings_t *settings)
{
    ngx_rivet_setting_t *setting, **followed = settings->followed.elts;

    for (/* void */; settings->tried < settings->followed.nelts;
         settings->tried++) {
        setting = followed[settings->tried];

        if (setting->entry->tried <= setting->awaited) {
            return 1;
        }
    }

    return 0;
}


static void
ngx_rivet_settings_release(ngx_rivet_settings_t *settings)
{
    ngx_rivet_listener_t *waiter;

    while (!ngx_queue_empty(&settings->waiters)
           && !ngx_rivet_settings_are_awaited(settings))
    {
        waiter = ngx_queue_data(ngx_queue_head(&settings->waiters),
                                ngx_rivet_listener_t, queue);

        ngx_rivet_settings_cancel(waiter);
        waiter->handler(waiter->data);
    }
}


static void
ngx_rivet_setting_on_refresh(void *data, ngx_rivet_op_t *op)
{
    ngx_rivet_setting_t *setting = data;

    setting->reading = 0;
    setting->retry_at =
        ngx_current_msec
        + (ngx_rivet_setting_was_answered(op) ? 0 : NGX_RIVET_SETTINGS_RETRY);

    ngx_rivet_settings_release(setting->settings);
}


static ngx_flag_t
ngx_rivet_setting_is_due(ngx_rivet_setting_t *setting, ngx_msec_t revalidate)
{
    ngx_rivet_setting_entry_t *entry = setting->entry;

    return !setting->reading && ngx_rivet_since(setting->retry_at) >= 0
           && (entry->read <= entry->changed
               || ngx_rivet_elapsed(entry->read_at) >= revalidate);
}


static void
ngx_rivet_settings_refresh(void *data)
{
    ngx_uint_t            i;
    ngx_rivet_settings_t *settings = data;
    ngx_rivet_setting_t **followed = settings->followed.elts;

    ngx_rivet_settings_release(settings);

    /* requests do not wait for a leader, which may be of an old configuration
     */

    if (!ngx_rivet_bus_is_leader(settings->bus)
        && ngx_queue_empty(&settings->waiters))
    {
        return;
    }

    for (i = 0; i < settings->followed.nelts; i++) {

        if (ngx_rivet_setting_is_due(followed[i], settings->revalidate)) {
            followed[i]->reading =
                ngx_rivet_settings_read(settings, &followed[i]->name,
                                        ngx_rivet_setting_on_refresh,
                                        followed[i])
                != NULL;
        }
    }
}


void
ngx_rivet_settings_await(ngx_rivet_settings_t *settings,
                         ngx_rivet_listener_t *waiter)
{
    if (ngx_queue_empty(&settings->waiters)) {
        ngx_rivet_timer_stop(&settings->tick);
        ngx_add_timer(&settings->tick, 0);
    }

    ngx_queue_insert_tail(&settings->waiters, &waiter->queue);
}


void
ngx_rivet_settings_cancel(ngx_rivet_listener_t *waiter)
{
    ngx_queue_remove(&waiter->queue);
    ngx_queue_init(&waiter->queue);
}


ngx_flag_t
ngx_rivet_settings_are_ready(ngx_rivet_settings_t *settings)
{
    ngx_uint_t                   i;
    ngx_rivet_setting_t        **followed = settings->followed.elts;
    ngx_rivet_settings_shared_t *shared = settings->zone.block;

    for (i = 0; !shared->ready && i < settings->followed.nelts; i++) {
        if (followed[i]->entry->read == 0) {
            return 0;
        }
    }

    shared->ready = 1;

    return 1;
}


static void
ngx_rivet_settings_tick(ngx_event_t *ev)
{
    ngx_rivet_settings_refresh(ev->data);

    /* settles readiness before a reload can add a name */

    (void) ngx_rivet_settings_are_ready(ev->data);

    ngx_add_timer(ev, NGX_RIVET_SETTINGS_TICK);
}


/* A NULL name stands for all. */

static void
ngx_rivet_settings_mark(ngx_rivet_settings_shared_t *shared, ngx_str_t *name)
{
    ngx_uint_t i;

    (void) ngx_rivet_lock(&shared->lock);

    for (i = 0; i < shared->used; i++) {
        if (name == NULL
            || ngx_rivet_setting_is_named(&shared->entries[i], name)) {
            shared->entries[i].changed = ngx_rivet_settings_next(shared);
        }
    }

    ngx_rivet_unlock(&shared->lock);
}


static void
ngx_rivet_settings_on_gap(ngx_rivet_subscriber_t *s)
{
    ngx_rivet_settings_mark(s->data, NULL);
    ngx_rivet_wakeup_all();
}


static void
ngx_rivet_settings_on_update(ngx_rivet_subscriber_t *s,
                             ngx_rivet_event_t      *event)
{
    ngx_rivet_json_t *name, *names = ngx_rivet_json_get(event->data, "names");

    if (!ngx_rivet_json_is(names, ARRAY)) {
        ngx_rivet_settings_on_gap(s);
        return;
    }

    for (name = names->first; name; name = name->next) {

        if (name->type != NGX_RIVET_JSON_STRING
            || !ngx_rivet_name_is_valid(&name->text))
        {
            ngx_rivet_settings_on_gap(s);
            return;
        }

        ngx_rivet_settings_mark(s->data, &name->text);
    }

    ngx_rivet_wakeup_all();
}


/* Under the lock. In a full zone, the entry longest out of use is taken. */

static ngx_rivet_setting_entry_t *
ngx_rivet_settings_entry(ngx_rivet_settings_t *settings, ngx_str_t *name)
{
    ngx_rivet_settings_shared_t *shared = settings->zone.block;
    ngx_rivet_setting_entry_t   *entry, *oldest = shared->entries;

    for (entry = oldest; entry < shared->entries + shared->used; entry++) {
        if (ngx_rivet_setting_is_named(entry, name)) {
            return entry;
        }

        oldest = entry->followed < oldest->followed ? entry : oldest;
    }

    entry = shared->used < settings->capacity ? &shared->entries[shared->used++]
                                              : oldest;

    ngx_memzero(entry, offsetof(ngx_rivet_setting_entry_t, data));
    ngx_rivet_name_set(&entry->name, name);

    return entry;
}


void
ngx_rivet_settings_start(ngx_rivet_settings_t *settings, ngx_cycle_t *cycle)
{
    ngx_uint_t                   i;
    ngx_rivet_setting_t        **followed = settings->followed.elts;
    ngx_rivet_setting_entry_t   *entry;
    ngx_rivet_settings_shared_t *shared = settings->zone.block;

    ngx_queue_init(&settings->waiters);

    (void) ngx_rivet_lock(&shared->lock);

    for (i = 0; i < settings->followed.nelts; i++) {
        followed[i]->shared = shared;
        followed[i]->retry_at = ngx_current_msec;

        entry = ngx_rivet_settings_entry(settings, &followed[i]->name);
        entry->followed = ngx_rivet_settings_next(shared);

        /* a name that was not followed for a while is as good as new */

        followed[i]->entry = entry;
        followed[i]->awaited = entry->tried
                                       && ngx_rivet_elapsed(entry->tried_at)
                                              >= settings->revalidate
                                   ? ngx_max(entry->tried, entry->changed)
                                   : entry->changed;
    }

    ngx_rivet_unlock(&shared->lock);

    ngx_str_set(&settings->subscriber.pattern, "config.update");
    settings->subscriber.scope = NGX_RIVET_GATEWAY;
    settings->subscriber.event = ngx_rivet_settings_on_update;
    settings->subscriber.gap = ngx_rivet_settings_on_gap;
    settings->subscriber.data = shared;

    ngx_rivet_bus_subscribe(settings->bus, &settings->subscriber);

    settings->listener.handler = ngx_rivet_settings_refresh;
    settings->listener.data = settings;

    ngx_rivet_wakeup_listen(&settings->listener);

    ngx_rivet_timer_init(&settings->tick, ngx_rivet_settings_tick, settings,
                         cycle->log);

    ngx_add_timer(&settings->tick, 1);
}
