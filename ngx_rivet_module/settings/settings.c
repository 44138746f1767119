/*
 * Each followed name has a zone of its own, so a reload keeps the values that
 * stay and nginx frees the rest. Changes are counted apart from the values, by
 * hash: the process that delivers a broadcast may belong to a configuration
 * that does not know the name.
 */

#include "settings/settings.h"
#include "settings/text.h"
#include "core/wakeup.h"
#include "core/zone.h"


#define NGX_RIVET_SETTINGS_COUNTERS 509
#define NGX_RIVET_SETTINGS_TICK     250
#define NGX_RIVET_SETTINGS_RETRY    1000


typedef struct {
    ngx_atomic_t ready;
    ngx_atomic_t changes[NGX_RIVET_SETTINGS_COUNTERS];
} ngx_rivet_settings_shared_t;

typedef struct {
    ngx_flag_t exists;
    size_t     len;
    u_char     data[NGX_RIVET_RECORD_MAX];
} ngx_rivet_setting_value_t;

/* The state of things when a read was sent. */
typedef struct {
    ngx_atomic_uint_t ticket;
    ngx_atomic_uint_t changes;
    ngx_msec_t        time;
} ngx_rivet_setting_stamp_t;

/*
 * A writer fills the value that is not in use and then raises "version", so
 * readers need no lock and a writer's death leaves nothing to repair.
 */
typedef struct {
    ngx_rivet_lock_t          lock;
    ngx_atomic_t              tickets;
    ngx_rivet_setting_stamp_t stamp; /* of the newest read that succeeded */
    ngx_atomic_t              version;
    ngx_rivet_setting_value_t values[2];
} ngx_rivet_setting_shared_t;

struct ngx_rivet_setting_s {
    ngx_str_t        name;
    ngx_rivet_zone_t zone;
    ngx_atomic_t    *changes;

    ngx_flag_t reading;
    ngx_flag_t failed;
    ngx_msec_t failed_at;
};

struct ngx_rivet_settings_s {
    ngx_array_t        followed; /* ngx_rivet_setting_t * */
    ngx_rivet_zone_t   zone;
    ngx_rivet_store_t *store;
    ngx_rivet_bus_t   *bus;
    ngx_msec_t         revalidate;

    ngx_rivet_subscriber_t subscriber;
    ngx_rivet_listener_t   listener;
    ngx_event_t            tick;
};

typedef struct {
    ngx_rivet_setting_t      *setting;
    ngx_rivet_setting_stamp_t stamp;
    ngx_rivet_setting_pt      handler;
    void                     *data;
} ngx_rivet_setting_read_t;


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
    *slot = setting;

    return setting;
}


static ngx_int_t
ngx_rivet_setting_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_rivet_setting_shared_t *shared = zone->block;

    return ngx_rivet_lock_init(&shared->lock, log);
}


ngx_int_t
ngx_rivet_settings_init(ngx_conf_t *cf, ngx_rivet_settings_t *settings,
                        ngx_rivet_store_t *store, ngx_rivet_bus_t *bus,
                        ngx_msec_t revalidate)
{
    u_char                name[sizeof("config/") + NGX_RIVET_NAME_MAX];
    ngx_str_t            *scope = ngx_rivet_store_identity(store);
    ngx_uint_t            i;
    ngx_rivet_setting_t **followed = settings->followed.elts;

    settings->store = store;
    settings->bus = bus;
    settings->revalidate = revalidate;

    for (i = 0; i < settings->followed.nelts; i++) {
        followed[i]->zone.size = sizeof(ngx_rivet_setting_shared_t);
        followed[i]->zone.init = ngx_rivet_setting_init_zone;

        (void) ngx_sprintf(name, "config/%V%Z", &followed[i]->name);

        if (ngx_rivet_zone_add(cf, &followed[i]->zone, (char *) name, scope)
            != NGX_OK) {
            return NGX_ERROR;
        }
    }

    settings->zone.size = sizeof(ngx_rivet_settings_shared_t);

    return ngx_rivet_zone_add(cf, &settings->zone, "settings", scope);
}


ngx_int_t
ngx_rivet_setting_get(ngx_rivet_setting_t *setting, ngx_pool_t *pool,
                      ngx_str_t *value)
{
    ngx_flag_t                  exists;
    ngx_atomic_uint_t           version;
    ngx_rivet_setting_value_t  *current;
    ngx_rivet_setting_shared_t *shared = setting->zone.block;

    do {
        version = shared->version;
        ngx_memory_barrier();

        current = &shared->values[version & 1];
        exists = current->exists;

        *value = ngx_rivet_text_copy(
            pool, &(ngx_str_t){ current->len, current->data });
        if (value->data == NULL) {
            return NGX_ERROR;
        }

        ngx_memory_barrier();

    } while (version != shared->version);

    return exists ? NGX_OK : NGX_DECLINED;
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
    ngx_flag_t                  usable = ngx_rivet_setting_is_usable(op);
    ngx_rivet_setting_value_t  *next;
    ngx_rivet_setting_shared_t *shared = read->setting->zone.block;

    (void) ngx_rivet_lock(&shared->lock);

    if (read->stamp.ticket > shared->stamp.ticket) {

        if (usable) {
            next = &shared->values[(shared->version + 1) & 1];

            next->exists = op->result == NGX_RIVET_STORE_OK;
            next->len = next->exists
                            ? ngx_rivet_setting_fold(next->data, &op->body)
                            : 0;

            (void) ngx_atomic_fetch_add(&shared->version, 1);
        }

        shared->stamp = read->stamp;
    }

    ngx_rivet_unlock(&shared->lock);
}


static ngx_flag_t
ngx_rivet_setting_was_answered(ngx_rivet_op_t *op)
{
    return op->result == NGX_RIVET_STORE_OK
           || op->result == NGX_RIVET_STORE_MISSING
           || op->result == NGX_RIVET_STORE_TOO_LARGE;
}


static void
ngx_rivet_settings_on_read(ngx_rivet_op_t *op)
{
    ngx_rivet_setting_read_t *read = op->data;

    if (read->setting && ngx_rivet_setting_was_answered(op)) {
        ngx_rivet_setting_install(read, op);
    }

    read->handler(read->data, op);
}


ngx_rivet_op_t *
ngx_rivet_settings_read(ngx_rivet_settings_t *settings, const ngx_str_t *name,
                        ngx_rivet_setting_pt handler, void *data)
{
    ngx_rivet_op_t             *op;
    ngx_rivet_setting_read_t   *read;
    ngx_rivet_setting_shared_t *shared;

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
    read->handler = handler;
    read->data = data;

    if (read->setting) {
        shared = read->setting->zone.block;

        read->stamp.changes = *read->setting->changes;
        read->stamp.ticket = ngx_atomic_fetch_add(&shared->tickets, 1) + 1;
        read->stamp.time = ngx_current_msec;
    }

    op->data = read;
    ngx_rivet_store_send(op);

    return op;
}


static void
ngx_rivet_setting_on_refresh(void *data, ngx_rivet_op_t *op)
{
    ngx_rivet_setting_t *setting = data;

    setting->reading = 0;
    setting->failed = !ngx_rivet_setting_was_answered(op);
    setting->failed_at = ngx_current_msec;
}


static ngx_flag_t
ngx_rivet_setting_is_due(ngx_rivet_settings_t *settings,
                         ngx_rivet_setting_t  *setting)
{
    ngx_rivet_setting_shared_t *shared = setting->zone.block;

    if (setting->reading
        || (setting->failed
            && ngx_current_msec - setting->failed_at
                   < NGX_RIVET_SETTINGS_RETRY))
    {
        return 0;
    }

    return shared->stamp.ticket == 0
           || shared->stamp.changes != *setting->changes
           || (ngx_msec_int_t) (ngx_current_msec - shared->stamp.time)
                  >= (ngx_msec_int_t) settings->revalidate;
}


static void
ngx_rivet_settings_refresh(void *data)
{
    ngx_uint_t            i;
    ngx_rivet_settings_t *settings = data;
    ngx_rivet_setting_t **followed = settings->followed.elts;

    if (!ngx_rivet_bus_is_leader(settings->bus)) {
        return;
    }

    for (i = 0; i < settings->followed.nelts; i++) {

        if (ngx_rivet_setting_is_due(settings, followed[i])) {
            followed[i]->reading =
                ngx_rivet_settings_read(settings, &followed[i]->name,
                                        ngx_rivet_setting_on_refresh,
                                        followed[i])
                != NULL;
        }
    }
}


ngx_flag_t
ngx_rivet_settings_are_ready(ngx_rivet_settings_t *settings)
{
    ngx_uint_t                   i;
    ngx_rivet_setting_t        **followed = settings->followed.elts;
    ngx_rivet_setting_shared_t  *setting;
    ngx_rivet_settings_shared_t *shared = settings->zone.block;

    for (i = 0; !shared->ready && i < settings->followed.nelts; i++) {
        setting = followed[i]->zone.block;

        if (setting->stamp.ticket == 0) {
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


static ngx_atomic_t *
ngx_rivet_settings_counter(ngx_rivet_settings_t *settings, ngx_str_t *name)
{
    ngx_rivet_settings_shared_t *shared = settings->zone.block;

    return &shared->changes[ngx_hash_key(name->data, name->len)
                            % NGX_RIVET_SETTINGS_COUNTERS];
}


static void
ngx_rivet_settings_on_gap(ngx_rivet_subscriber_t *s)
{
    ngx_uint_t                   i;
    ngx_rivet_settings_t        *settings = s->data;
    ngx_rivet_settings_shared_t *shared = settings->zone.block;

    for (i = 0; i < NGX_RIVET_SETTINGS_COUNTERS; i++) {
        (void) ngx_atomic_fetch_add(&shared->changes[i], 1);
    }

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

        (void) ngx_atomic_fetch_add(
            ngx_rivet_settings_counter(s->data, &name->text), 1);
    }

    ngx_rivet_wakeup_all();
}


void
ngx_rivet_settings_start(ngx_rivet_settings_t *settings, ngx_cycle_t *cycle)
{
    ngx_uint_t            i;
    ngx_rivet_setting_t **followed = settings->followed.elts;

    for (i = 0; i < settings->followed.nelts; i++) {
        followed[i]->changes =
            ngx_rivet_settings_counter(settings, &followed[i]->name);
    }

    ngx_str_set(&settings->subscriber.pattern, "config.update");
    settings->subscriber.scope = NGX_RIVET_GATEWAY;
    settings->subscriber.event = ngx_rivet_settings_on_update;
    settings->subscriber.gap = ngx_rivet_settings_on_gap;
    settings->subscriber.data = settings;

    ngx_rivet_bus_subscribe(settings->bus, &settings->subscriber);

    settings->listener.handler = ngx_rivet_settings_refresh;
    settings->listener.data = settings;

    ngx_rivet_wakeup_listen(&settings->listener);

    settings->tick.handler = ngx_rivet_settings_tick;
    settings->tick.data = settings;
    settings->tick.log = cycle->log;
    settings->tick.cancelable = 1;

    ngx_add_timer(&settings->tick, 1);
}
