/* Keeps tokens out of the logs, by writing asterisks over them. */

#ifndef NGX_HTTP_RIVET_REDACT_H
#define NGX_HTTP_RIVET_REDACT_H

#include <ngx_config.h>
#include <ngx_core.h>


/* redact.c: in place, on any text. */

/*
 * Masks "rvt-token" and the "@TOKEN" of each path with "gateway" in it; with
 * "any_path", that of the first path whatever it has. Returns the length of
 * the longest "@TOKEN", decoded. In a decoded path a token may hold slashes:
 * pass that length as "least".
 */
size_t ngx_http_rivet_redact_url(ngx_str_t *text, ngx_flag_t any_path,
                                 size_t least);

/* Masks those, and tokens in header lines and lists of subprotocols. */
void ngx_http_rivet_redact_line(ngx_str_t *text);


/* redact_log.c */

/* After the configuration: puts the masking around the access logs. */
ngx_int_t ngx_http_rivet_redact_access_logs(ngx_conf_t *cf);

/* Puts it before an error log, which must be complete. Twice is as once. */
ngx_int_t ngx_http_rivet_redact_error_log(ngx_pool_t *pool, ngx_log_t *log);

#endif
