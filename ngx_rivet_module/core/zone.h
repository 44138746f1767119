/* Shared memory that outlives reloads, and locks that outlive processes. */

#ifndef NGX_RIVET_ZONE_H
#define NGX_RIVET_ZONE_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <pthread.h>


typedef struct ngx_rivet_zone_s ngx_rivet_zone_t;

struct ngx_rivet_zone_s {
    /* Set by the owner. init() runs once per block, in the master. */
    size_t size;
    ngx_int_t (*init)(ngx_rivet_zone_t *zone, ngx_log_t *log);

    /*
     * Set before any init_module hook. A new block is zeroed and aligned to a
     * page, and a page costs no memory until it is touched.
     */
    void    *block;
    unsigned fresh : 1; /* made for this cycle, not kept over a reload */

    const char *name;
    ngx_str_t  *scope;
};

typedef pthread_mutex_t ngx_rivet_lock_t;


/*
 * Asks for one block, which its owner lays out for good: nothing is allocated
 * at run time, so a killed process can damage no allocator. A reload keeps the
 * block while "name", "scope" and the size stay the same. "zone" must live as
 * long as the cycle.
 */
ngx_int_t ngx_rivet_zone_add(ngx_conf_t *cf, ngx_rivet_zone_t *zone,
                             const char *name, ngx_str_t *scope);

/*
 * For init(): the block that a reload gives up because the size has changed,
 * or NULL. Old processes are still using it.
 */
void *ngx_rivet_zone_replaced(ngx_rivet_zone_t *zone);

ngx_int_t ngx_rivet_lock_init(ngx_rivet_lock_t *lock, ngx_log_t *log);

/*
 * Always takes the lock. NGX_ABORT means that its last holder died with it:
 * the caller must repair or reset what it guards.
 */
ngx_int_t ngx_rivet_lock(ngx_rivet_lock_t *lock);

#define ngx_rivet_unlock(lock) (void) pthread_mutex_unlock(lock)

ngx_flag_t ngx_rivet_process_is_gone(ngx_pid_t pid);

/* Marks a place where the tests kill a process that is changing a zone. */
#ifndef ngx_rivet_crash_point
#define ngx_rivet_crash_point()
#endif

#endif
