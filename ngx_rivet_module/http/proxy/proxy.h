/* Takes an authorized request to its actor's worker. */

#ifndef NGX_HTTP_RIVET_PROXY_PROXY_H
#define NGX_HTTP_RIVET_PROXY_PROXY_H

#include "http/context.h"

typedef struct {
    /* If no worker has run the request and none will, this says why. */
    ngx_rivet_lookup_t *failed;

    ngx_int_t rc; /* otherwise: for the content handler to return */
} ngx_http_rivet_outcome_t;

/*
 * From the content handler. That runs again, and must call this again, after
 * each wait for a lookup and each attempt that did not take.
 */
ngx_http_rivet_outcome_t ngx_http_rivet_proxy(ngx_http_rivet_ctx_t *ctx);

/* The "rivet_workers" directive, and its check after the configuration. */
char *ngx_http_rivet_workers(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
ngx_int_t ngx_http_rivet_balancer_check(ngx_conf_t *cf);

/* In each process. */
void ngx_http_rivet_watch_start(void);

/* Optional, and the earlier the better: gets the lookup under way. */
void ngx_http_rivet_proxy_prepare(ngx_http_rivet_ctx_t *ctx);

#endif
