/*
 * Getting between a stock proxying module and its upstream. Whatever rests on
 * the order of events inside nginx is in intercept.c.
 */

#ifndef NGX_HTTP_RIVET_INTERCEPT_H
#define NGX_HTTP_RIVET_INTERCEPT_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


/*
 * While merging a location: puts "wrapper" in the place of its content handler
 * and returns that one, or NULL if there is none. An "if" block without a
 * handler of its own runs that of its location, which is "inherited".
 */
ngx_http_handler_pt ngx_http_rivet_wrap_handler(ngx_conf_t         *cf,
                                                ngx_http_handler_pt wrapper,
                                                ngx_http_handler_pt inherited);

/*
 * Runs a content handler and returns its result. If it sets up an upstream,
 * "prepare" runs before that starts, and may replace its callbacks. The
 * request may be over when this returns, though not yet freed.
 */
ngx_int_t ngx_http_rivet_intercept(ngx_http_request_t *r,
                                   ngx_http_handler_pt handler,
                                   ngx_http_handler_pt prepare);

/* From a header filter, as an intercepted handler may answer by itself. */
void ngx_http_rivet_release(ngx_http_request_t *r);

/*
 * From u->process_header, u->peer.get or u->peer.free: ends the attempt without
 * a response. The caller then lets nginx fail it, which has no effect, and
 * comes back from a posted event. It holds a reference to the request, as a
 * content handler does, and may run the proxy again.
 */
void ngx_http_rivet_abandon(ngx_http_request_t *r);

/*
 * From a wrapper of u->process_header or u->reinit_request: calls what it
 * wraps. "process_header" is where the wrapped one of that name is kept.
 */
ngx_int_t ngx_http_rivet_call_inner(ngx_http_request_t  *r,
                                    ngx_http_handler_pt  inner,
                                    ngx_http_handler_pt *process_header);

/* The request that a slice or a background update was cloned from, or "r". */
ngx_http_request_t *ngx_http_rivet_original(ngx_http_request_t *r);

/* Points u->conf at a copy that may be changed. NULL if memory ran out. */
ngx_http_upstream_conf_t *ngx_http_rivet_own_conf(ngx_http_request_t *r);


/* The response cache. */

/*
 * 16 bits that nginx writes to a cache file once the header filters have run,
 * reads back, keeps over a revalidation, and otherwise leaves alone.
 */
#define ngx_http_rivet_cache_note(r) (r)->cache->valid_msec

/* From u->create_key: the cache is neither read nor written. */
ngx_int_t ngx_http_rivet_bypass_cache(ngx_http_request_t *r);

/*
 * From u->create_request, for an expired response: reads its header into
 * u->headers_in with the stock callbacks, returns what "look" makes of it, and
 * undoes the reading. NGX_DECLINED if there is no such header.
 */
ngx_int_t ngx_http_rivet_peek(ngx_http_request_t *r, ngx_http_handler_pt parse,
                              ngx_http_handler_pt reinit,
                              ngx_http_handler_pt look);

/*
 * From u->process_header, for a cached response that must not be sent. The
 * first header filter then returns the result of one of the next two.
 */
void ngx_http_rivet_withhold(ngx_http_request_t *r);

/* If the upstream was not asked: runs the content handler again, later. */
ngx_int_t ngx_http_rivet_restart(ngx_http_request_t *r);

/* If it was, and failed: answers with that failure. */
ngx_int_t ngx_http_rivet_fail_stale(ngx_http_request_t *r);

#endif
