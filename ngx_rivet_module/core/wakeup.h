/*
 * Wakes every process of the gateway, those of earlier configurations too.
 * A wakeup carries no message: listeners look in shared memory for what
 * changed, and must be cheap when nothing of theirs did.
 */

#ifndef NGX_RIVET_WAKEUP_H
#define NGX_RIVET_WAKEUP_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>


typedef struct {
    void (*handler)(void *data);
    void       *data;
    ngx_queue_t queue;
} ngx_rivet_listener_t;


/* In the master; later calls do nothing. */
ngx_int_t ngx_rivet_wakeup_create(ngx_log_t *log);

ngx_int_t ngx_rivet_wakeup_start(ngx_log_t *log);
void      ngx_rivet_wakeup_stop(void);

/* After the start, and for the life of the process. */
void ngx_rivet_wakeup_listen(ngx_rivet_listener_t *listener);

/*
 * Listeners run from the event loop, this process's own too, and never before
 * the call returns. Wakeups that come close together may be merged.
 */
void ngx_rivet_wakeup_all(void);

#endif
