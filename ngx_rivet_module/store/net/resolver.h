/*
 * The system's resolver, with a thread for each lookup. libcurl's own will not
 * do: before 7.87 it waits for the thread when a request is dropped, from 8.20
 * it does so at exit, and from 8.16 it remembers a failure for 30 seconds.
 */

#ifndef NGX_RIVET_NET_RESOLVER_H
#define NGX_RIVET_NET_RESOLVER_H

#include <ngx_config.h>
#include <ngx_core.h>


typedef struct ngx_rivet_host_s ngx_rivet_host_t;

typedef struct {
    ngx_log_t        *log; /* set by the owner */
    ngx_rivet_host_t *hosts;
} ngx_rivet_resolver_t;


/*
 * Never waits. "answer" is good until the next call.
 *
 * NGX_OK        "answer" has the addresses, with commas between
 * NGX_AGAIN     a lookup is under way; ask again with the same "since"
 * NGX_DECLINED  one has failed after "since", and "answer" says why
 * NGX_ERROR     memory ran out
 */
ngx_int_t ngx_rivet_resolve(ngx_rivet_resolver_t *resolver,
                            const ngx_str_t *name, ngx_msec_t since,
                            ngx_str_t *answer);

/* Lookups that are under way are left to end with the process. */
void ngx_rivet_resolver_stop(ngx_rivet_resolver_t *resolver);

#endif
