/* What rests on how nginx takes a request through its phases. */

#ifndef NGX_HTTP_RIVET_HOOKS_PHASES_H
#define NGX_HTTP_RIVET_HOOKS_PHASES_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

/*
 * After the configuration. Of the handlers of a phase, the last to be added
 * runs first.
 *
 * Test: client/access, "limit_req goes by actor"
 */
ngx_int_t ngx_http_rivet_add_first_handler(ngx_conf_t         *cf,
                                           ngx_http_phases     phase,
                                           ngx_http_handler_pt handler);

/*
 * From a body handler: the phases go on after the handler that began to read,
 * and the body is kept for an upstream.
 *
 * Test: client/access, "auth_request decides by name and key"
 */
void ngx_http_rivet_continue_phases(ngx_http_request_t *r);

/*
 * The first is for a handler of the post-read phase to return, before any "if"
 * or "set" has run, or for a precontent handler, in a subrequest too. The
 * second, from a later event, runs that handler again.
 *
 * Test: client/settings, "a first start"
 * Test: cache/tiers, "through subrequests"
 */
#define ngx_http_rivet_pause_phases(r)                                         \
    ((r)->write_event_handler = ngx_http_request_empty_handler, NGX_AGAIN)
void ngx_http_rivet_repeat_phase(void *request);

/*
 * The result is for a precontent handler. NGX_OK skips the rest of that phase,
 * so "try_files" does not lead away.
 *
 * Test: cache/requests, "on every gateway, and not"
 */
#define ngx_http_rivet_take_content(r, handler)                                \
    ((r)->content_handler = (handler), NGX_OK)

/*
 * A zeroed context, whose first member is set to the request, and the latest
 * such context or NULL. A redirect clears the contexts of modules, but not the
 * cleanups of the pool. One module may use this.
 *
 * Test: client/access, "error_page takes over from those, and sees the
 * variables"
 */
void *ngx_http_rivet_lasting_ctx_create(ngx_http_request_t *r,
                                        ngx_module_t *module, size_t size);
void *ngx_http_rivet_lasting_ctx(ngx_http_request_t *r, ngx_module_t *module);

/*
 * The request that a slice or a background update was cloned from, or "r". A
 * clone starts in the content phase, so nothing rewrites its URI.
 *
 * Test: cache/features, "takes every slice"
 */
ngx_http_request_t *ngx_http_rivet_original(ngx_http_request_t *r);

/*
 * For a header filter. nginx sets err_status before it sends an error page of
 * its own. The filter may send another response instead, and return what the
 * second function makes of the result: with header_only set, nginx leaves its
 * page out.
 *
 * Test: client/access, "nginx's own errors become Rivet's"
 */
#define ngx_http_rivet_sends_error_page(r)                                     \
    ((r)->err_status >= NGX_HTTP_BAD_REQUEST && !(r)->filter_finalize)
ngx_int_t ngx_http_rivet_omit_error_page(ngx_http_request_t *r, ngx_int_t rc);

/*
 * Once the header is sent. The access log prefers err_status to the real one.
 *
 * Test: client/access, "a failed handshake is answered 101"
 */
#define ngx_http_rivet_log_status_as(r, status) (r)->err_status = (status)

#endif
