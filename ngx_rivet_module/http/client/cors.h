/* Which pages may call, and telling their browsers so. */

#ifndef NGX_HTTP_RIVET_CLIENT_CORS_H
#define NGX_HTTP_RIVET_CLIENT_CORS_H

#include "http/client/client.h"


/* The "rivet_origins" directive. */
char *ngx_http_rivet_cors_origins(ngx_conf_t *cf, ngx_command_t *cmd,
                                  void *conf);

/* Is "origin" that of the site which the request was sent to? */
ngx_flag_t ngx_http_rivet_cors_is_own(ngx_http_request_t *r,
                                      const ngx_str_t    *origin);

/* A request that names no origin is allowed. */
ngx_flag_t ngx_http_rivet_cors_allows(ngx_http_rivet_ctx_t *ctx);

/* Is this OPTIONS request a preflight, and not one for a fallback? */
ngx_flag_t ngx_http_rivet_cors_is_preflight(ngx_http_rivet_ctx_t *ctx);

/* Answers it. The result is for ngx_http_finalize_request(). */
ngx_int_t ngx_http_rivet_cors_preflight(ngx_http_request_t *r);

/* Adds what every response needs. */
ngx_int_t ngx_http_rivet_cors_headers(ngx_http_rivet_ctx_t *ctx);

#endif
