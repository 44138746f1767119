/* Writes asterisks over the tokens in any text, in place. */

#ifndef NGX_HTTP_RIVET_MASK_H
#define NGX_HTTP_RIVET_MASK_H

#include <ngx_config.h>
#include <ngx_core.h>

/*
 * Masks "rvt-token" and the "@TOKEN" of each path with "gateway" in it; with
 * "any_path", that of the first path whatever it has. Returns the length of
 * the longest "@TOKEN", decoded. In a decoded path a token may hold slashes:
 * pass that length as "least".
 */
size_t ngx_http_rivet_mask_url(ngx_str_t *text, ngx_flag_t any_path,
                               size_t least);

/* Masks those, and tokens in header lines and lists of subprotocols. */
void ngx_http_rivet_mask_line(ngx_str_t *text);

#endif
