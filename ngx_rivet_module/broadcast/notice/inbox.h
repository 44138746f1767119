/*
 * Notices that arrive. The process that gets one checks it, leaves it in shared
 * memory for the leader, and watches for its batch to be applied.
 */

#ifndef NGX_RIVET_INBOX_H
#define NGX_RIVET_INBOX_H

#include "broadcast/read/logs.h"


/* Zeroed by the caller, who sets the first two. */
typedef struct {
    ngx_pool_t *pool;
    ngx_str_t   text;

    ngx_rivet_notice_t notice;
    ngx_msec_t         since;
    ngx_uint_t         slot;
    unsigned           believed : 1;
    unsigned           head_wanted : 1;
} ngx_rivet_arrival_t;


/*
 * NGX_OK: the batch is applied. NGX_AGAIN: call the second after each change.
 * NGX_BUSY: it is not applied, and the time is up. NGX_DECLINED: the notice is
 * not believed. NGX_ERROR: memory ran out.
 */
ngx_int_t ngx_rivet_arrival_begin(ngx_rivet_bus_t *bus, ngx_rivet_arrival_t *a,
                                  const ngx_str_t *pass);
ngx_int_t ngx_rivet_arrival_check(ngx_rivet_bus_t *bus, ngx_rivet_arrival_t *a);

/* In the leader. */
void ngx_rivet_inbox_drain(ngx_rivet_logs_t *logs);

#endif
