/* The front door, as the router sees it. */

#ifndef NGX_HTTP_RIVET_DOOR_H
#define NGX_HTTP_RIVET_DOOR_H

#include "http/module.h"


/*
 * In the content phase, so access has passed. NGX_DECLINED: the request is for
 * an actor, its token is good, and "ctx" is set. Anything else is the content
 * handler's result: the door has answered, or will. A slice or a background
 * update gets a context of its own that begins as a copy of its parent's.
 */
ngx_int_t ngx_http_rivet_door_admit(ngx_http_request_t    *r,
                                    ngx_http_rivet_ctx_t **ctx);

/* The context of an admitted request, or NULL. */
ngx_http_rivet_ctx_t *ngx_http_rivet_ctx(ngx_http_request_t *r);

/*
 * No worker has run the request, and none will: answers for an actor that was
 * not found or not reached, or hands over to the fallback. The result is for
 * ngx_http_finalize_request(). The "reason" of a 503 is logged here.
 */
ngx_int_t ngx_http_rivet_door_turn_away(ngx_http_request_t *r,
                                        ngx_rivet_answer_e  answer,
                                        ngx_str_t          *reason);

/*
 * Takes the gateway token and the addressing out of a header that is about to
 * go to the worker. NGX_OK: send it, with "value" perhaps pointed elsewhere.
 * NGX_DECLINED: leave it out. NGX_ERROR: memory ran out.
 */
ngx_int_t ngx_http_rivet_door_scrub(ngx_http_request_t   *r,
                                    ngx_http_rivet_ctx_t *ctx, ngx_str_t *name,
                                    ngx_str_t *value);

#endif
