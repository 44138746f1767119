/* Getting between a stock proxying module and its upstream. */

#ifndef NGX_HTTP_RIVET_HOOKS_UPSTREAM_H
#define NGX_HTTP_RIVET_HOOKS_UPSTREAM_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

/*
 * What to do around the stock module's callbacks. Any may be NULL. A result
 * other than NGX_OK becomes the callback's.
 */
typedef struct {
    ngx_int_t (*key_created)(ngx_http_request_t *r, void *data);
    ngx_int_t (*before_request)(ngx_http_request_t *r, void *data);
    ngx_int_t (*request_created)(ngx_http_request_t *r, void *data);
    ngx_int_t (*header_parsed)(ngx_http_request_t *r, void *data);
} ngx_http_rivet_hooks_t;

/*
 * While merging a location: puts "wrapper" in the place of its content handler
 * and returns that one, or NULL if there is none. An "if" block without a
 * handler of its own runs that of its location, which is "inherited".
 *
 * Test: cache/actors, "an actor's slices and background updates are cached and
 * purged"
 */
ngx_http_handler_pt ngx_http_rivet_wrap_handler(ngx_conf_t         *cf,
                                                ngx_http_handler_pt wrapper,
                                                ngx_http_handler_pt inherited);

/*
 * Runs a content handler and returns its result. If it sets up an upstream,
 * "prepare" runs before that starts. The request may be over when this returns,
 * though not yet freed.
 *
 * Test: cache/purge, "a request whose body comes late is cached and purged"
 * Test: cache/purge, "an upstream that discards the body"
 */
ngx_int_t ngx_http_rivet_intercept(ngx_http_request_t *r,
                                   ngx_http_handler_pt handler,
                                   ngx_http_handler_pt prepare);

/*
 * From the first header filter, as an intercepted handler may answer by itself.
 *
 * Test: cache/purge, "a handler that sends a file by itself is not disturbed"
 */
void ngx_http_rivet_release(ngx_http_request_t *r);

/*
 * From "prepare", at most twice for an upstream. Hooks run in the order in
 * which they were added.
 *
 * Test: cache/actors, "a purged tag starts the request again"
 */
ngx_int_t ngx_http_rivet_add_hooks(ngx_http_request_t           *r,
                                   const ngx_http_rivet_hooks_t *hooks,
                                   void                         *data);

/*
 * The callbacks of a hooked upstream, without the hooks. The stock modules set
 * u->process_header anew as they parse, and on reinit.
 *
 * Test: cache/features, "leaves nothing to revalidate"
 */
ngx_int_t ngx_http_rivet_stock_process_header(ngx_http_request_t *r);
ngx_int_t ngx_http_rivet_stock_reinit_request(ngx_http_request_t *r);

#endif
