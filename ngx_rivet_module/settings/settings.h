/* The objects under "config/", and the gateway's copies of those it follows. */

#ifndef NGX_RIVET_SETTINGS_H
#define NGX_RIVET_SETTINGS_H

#include "broadcast/bus.h"
#include "core/wakeup.h"


typedef struct ngx_rivet_settings_s ngx_rivet_settings_t;
typedef struct ngx_rivet_setting_s  ngx_rivet_setting_t;

/* Called once after each read; "op" is valid until it returns. */
typedef void (*ngx_rivet_setting_pt)(void *data, ngx_rivet_op_t *op);


/* Configuration: create, follow some valid names, then init. */

ngx_rivet_settings_t *ngx_rivet_settings_create(ngx_conf_t *cf);
ngx_rivet_setting_t  *ngx_rivet_settings_follow(ngx_conf_t           *cf,
                                                ngx_rivet_settings_t *settings,
                                                const ngx_str_t      *name);

/* Each value is read again after "revalidate", broadcast or not. */
ngx_int_t ngx_rivet_settings_init(ngx_conf_t           *cf,
                                  ngx_rivet_settings_t *settings,
                                  ngx_rivet_store_t    *store,
                                  ngx_rivet_bus_t *bus, ngx_msec_t revalidate);

/* After the start of the bus. */
void ngx_rivet_settings_start(ngx_rivet_settings_t *settings,
                              ngx_cycle_t          *cycle);

/* Have the names that the gateway started with all been read? */
ngx_flag_t ngx_rivet_settings_are_ready(ngx_rivet_settings_t *settings);

/*
 * True from the start of a process until each name that it found unread or out
 * of date has been read, or a read of it has failed.
 */
ngx_flag_t ngx_rivet_settings_are_awaited(ngx_rivet_settings_t *settings);

/* The handler runs once that is over, and never before this returns. */
void ngx_rivet_settings_await(ngx_rivet_settings_t *settings,
                              ngx_rivet_listener_t *waiter);

/* Harmless after the handler has run. */
void ngx_rivet_settings_cancel(ngx_rivet_listener_t *waiter);

/*
 * Copies the value, as one line, into "pool". NGX_DECLINED if there is none.
 * Takes a lock only after the value has been read anew.
 */
ngx_int_t ngx_rivet_setting_get(ngx_rivet_setting_t *setting, ngx_pool_t *pool,
                                ngx_str_t *value);

/*
 * Reads an object from the bucket and, if its name is followed, brings the
 * gateway's copy up to date before the handler runs. The result is a sent
 * operation, which the caller may cancel, or NULL if memory ran out.
 */
ngx_rivet_op_t *ngx_rivet_settings_read(ngx_rivet_settings_t *settings,
                                        const ngx_str_t      *name,
                                        ngx_rivet_setting_pt  handler,
                                        void                 *data);

ngx_flag_t ngx_rivet_settings_follows(ngx_rivet_settings_t *settings,
                                      const ngx_str_t      *name);

#endif
