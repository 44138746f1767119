#include "core/zone.h"
#include "core/text.h"


static ngx_int_t
ngx_rivet_zone_init(ngx_shm_zone_t *shm_zone, void *previous)
{
    ngx_slab_pool_t  *slab = (ngx_slab_pool_t *) shm_zone->shm.addr;
    ngx_rivet_zone_t *zone = shm_zone->data;

    if (previous) {
        zone->block = slab->data;
        return NGX_OK;
    }

    /* whole pages of a new mapping, which the kernel has zeroed */

    zone->block = ngx_slab_alloc(slab, ngx_max(zone->size, ngx_pagesize));
    if (zone->block == NULL) {
        return NGX_ERROR;
    }

    slab->data = zone->block;
    zone->fresh = 1;

    return zone->init ? zone->init(zone, shm_zone->shm.log) : NGX_OK;
}


ngx_int_t
ngx_rivet_zone_add(ngx_conf_t *cf, ngx_rivet_zone_t *zone, const char *name,
                   ngx_str_t *scope)
{
    static char tag;

    size_t          size;
    ngx_str_t       full;
    ngx_shm_zone_t *shm_zone;

    full.data = ngx_pnalloc(cf->pool, sizeof("rivet_::") + ngx_strlen(name)
                                          + NGX_SIZE_T_LEN + scope->len);
    if (full.data == NULL) {
        return NGX_ERROR;
    }

    full.len =
        ngx_sprintf(full.data, "rivet_%s:%uz:%V", name, zone->size, scope)
        - full.data;

    /* room for the slab allocator's header and its table of pages */

    size = zone->size + zone->size / 128 + 8 * ngx_pagesize;

    shm_zone = ngx_shared_memory_add(cf, &full, size, &tag);
    if (shm_zone == NULL) {
        return NGX_ERROR;
    }

    shm_zone->init = ngx_rivet_zone_init;
    shm_zone->data = zone;

    zone->name = name;
    zone->scope = scope;

    return NGX_OK;
}


void *
ngx_rivet_zone_replaced(ngx_rivet_zone_t *zone)
{
    ngx_uint_t                      i;
    ngx_shm_zone_t                 *shm_zones;
    ngx_rivet_zone_t               *old;
    const volatile ngx_list_part_t *part;

    /* ngx_cycle is still the old one */

    for (part = &ngx_cycle->shared_memory.part; part; part = part->next) {
        shm_zones = part->elts;

        for (i = 0; i < part->nelts; i++) {
            old = shm_zones[i].data;

            if (shm_zones[i].init == ngx_rivet_zone_init
                && ngx_strcmp(old->name, zone->name) == 0
                && ngx_rivet_text_equal(old->scope, zone->scope))
            {
                return old->block;
            }
        }
    }

    return NULL;
}


ngx_int_t
ngx_rivet_lock_init(ngx_rivet_lock_t *lock, ngx_log_t *log)
{
    ngx_err_t           err;
    pthread_mutexattr_t attr;

    err = pthread_mutexattr_init(&attr);

    if (err == 0) {
        (void) pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
        (void) pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);

        err = pthread_mutex_init(lock, &attr);

        (void) pthread_mutexattr_destroy(&attr);
    }

    if (err) {
        ngx_log_error(NGX_LOG_EMERG, log, err, "pthread_mutex_init() failed");
        return NGX_ERROR;
    }

    return NGX_OK;
}


ngx_int_t
ngx_rivet_lock(ngx_rivet_lock_t *lock)
{
    if (pthread_mutex_lock(lock) != EOWNERDEAD) {
        return NGX_OK;
    }

    ngx_log_error(NGX_LOG_WARN, ngx_cycle->log, 0,
                  "a process died while it held a rivet lock, recovering");

    (void) pthread_mutex_consistent(lock);

    return NGX_ABORT;
}


ngx_flag_t
ngx_rivet_process_is_gone(ngx_pid_t pid)
{
    return kill(pid, 0) == -1 && ngx_errno == NGX_ESRCH;
}
