/* Threads for calls that block. Nobody waits for them when a process exits. */

#ifndef NGX_RIVET_THREADS_H
#define NGX_RIVET_THREADS_H

#include <ngx_config.h>
#include <ngx_core.h>


/* Returns 0, or why no thread could be made. */
ngx_err_t ngx_rivet_thread_start(void *(*run)(void *data), void *data);

#endif
