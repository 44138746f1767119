/*
 * Who is asking for what, and what the client is told. Functions that may
 * answer return what a content handler is to return, or NGX_DECLINED to let
 * the request go on.
 */

#ifndef NGX_HTTP_RIVET_CLIENT_CLIENT_H
#define NGX_HTTP_RIVET_CLIENT_CLIENT_H

#include "http/context.h"

/* conf.c */

char *ngx_http_rivet_set_tokens(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
char *ngx_http_rivet_set_pools(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);
char *ngx_http_rivet_set_fallback(ngx_conf_t *cf, ngx_command_t *cmd,
                                  void *conf);
char *ngx_http_rivet_client_merge(ngx_conf_t                *cf,
                                  ngx_http_rivet_loc_conf_t *prev,
                                  ngx_http_rivet_loc_conf_t *conf);

/* Once all levels are merged. */
ngx_int_t ngx_http_rivet_find_fallback(ngx_conf_t          *cf,
                                       ngx_http_conf_ctx_t *level);

/* parse.c */

ngx_int_t ngx_http_rivet_parse_init_process(ngx_cycle_t *cycle);

/* The request's context, or else its nearest parent's, or NULL. */
ngx_http_rivet_ctx_t *ngx_http_rivet_ctx_nearest(ngx_http_request_t *r);

/* Reads the request as it now stands. NULL if memory ran out. */
ngx_http_rivet_ctx_t *ngx_http_rivet_parse_early(ngx_http_request_t *r);

/*
 * The same, once rewriting is over; later calls return the same context. A
 * slice or a background update gets a copy of its parent's.
 */
ngx_http_rivet_ctx_t *ngx_http_rivet_parse(ngx_http_request_t *r);

/* Evaluates "rivet_route actor=", unless it has given an ID already. */
ngx_int_t ngx_http_rivet_evaluate_actor(ngx_http_rivet_ctx_t *ctx);

/* authorize.c */

/* Answers what needs no token, and reads the body of a REST call. */
ngx_int_t ngx_http_rivet_preaccess(ngx_http_rivet_ctx_t *ctx);

/* Checks the origin, the token and the address. */
ngx_int_t ngx_http_rivet_authorize(ngx_http_rivet_ctx_t *ctx);

/* body.c */

/* The phases go on once the body is in the address, perhaps at once. */
ngx_int_t ngx_http_rivet_read_rest_body(ngx_http_rivet_ctx_t *ctx);

/* errors.c */

/* A Rivet error, as JSON or as the closing of a socket. Strings are static. */
ngx_int_t ngx_http_rivet_fail(ngx_http_rivet_ctx_t *ctx, ngx_uint_t status,
                              const char *error, const char *message);

/* The Rivet error that stands for one of nginx's statuses. */
ngx_int_t ngx_http_rivet_fail_with_status(ngx_http_rivet_ctx_t *ctx,
                                          ngx_uint_t            status);

/*
 * No worker has run the request, and none will: answers for an actor that was
 * not found or not reached, or falls back. The cause of a 503 is logged.
 */
ngx_int_t ngx_http_rivet_fail_lookup(ngx_http_rivet_ctx_t *ctx,
                                     ngx_rivet_lookup_t   *lookup);

ngx_int_t ngx_http_rivet_fall_back(ngx_http_rivet_ctx_t *ctx);

/* response.c */

void ngx_http_rivet_add_response_filter(void);

/* rest.c */

ngx_int_t ngx_http_rivet_rest_metadata(ngx_http_request_t *r);
ngx_int_t ngx_http_rivet_rest(ngx_http_rivet_ctx_t *ctx);

/* logs.c */

/* Is a bearer token in this merged location one of the gateway's? */
ngx_flag_t ngx_http_rivet_takes_tokens(void **loc_conf);

/* The first handler of the log phase, and the last. */
ngx_int_t ngx_http_rivet_mask_request(ngx_http_request_t *r);
ngx_int_t ngx_http_rivet_mask_restore(ngx_http_request_t *r);

/* variables.c */

ngx_int_t ngx_http_rivet_variables_add(ngx_conf_t *cf);

#endif
