/* How a content handler waits for something other than an upstream. */

#ifndef NGX_HTTP_RIVET_WAIT_H
#define NGX_HTTP_RIVET_WAIT_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

/*
 * Zeroed memory for a request that will wait, or NULL. "cancel" is given it
 * when the request ends in any way. Until then the process does not exit.
 */
void *ngx_http_rivet_wait_create(ngx_http_request_t *r, size_t size,
                                 ngx_http_cleanup_pt cancel);

/* Returns NGX_DONE, for the handler to return. A client that leaves ends it. */
ngx_int_t ngx_http_rivet_suspend(ngx_http_request_t *r);

/*
 * From a later event: do the next step, and finish with its result, which is a
 * content handler's. The request may be gone afterwards. A step that may do
 * more than answer begins with ngx_http_rivet_resume().
 */
void ngx_http_rivet_resume(ngx_http_request_t *r);
void ngx_http_rivet_finish(ngx_http_request_t *r, ngx_int_t rc);

#endif
