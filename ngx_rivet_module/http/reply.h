/* For handlers that answer a request themselves. */

#ifndef NGX_HTTP_RIVET_REPLY_H
#define NGX_HTTP_RIVET_REPLY_H

#include "core/json.h"
#include "http/headers.h"


/*
 * These discard an unread request body and send a whole response. The result
 * is for ngx_http_finalize_request(), or is a content handler's own.
 */

/* "type" is static, and NULL with an empty body. "body" is not copied. */
ngx_int_t ngx_http_rivet_send(ngx_http_request_t *r, ngx_uint_t status,
                              const char *type, const ngx_str_t *body);

/* Gives 500 if "json" is NULL or could not be built. */
ngx_int_t ngx_http_rivet_send_json(ngx_http_request_t *r, ngx_uint_t status,
                                   ngx_rivet_json_t *json);

/*
 * "error" is a static "group.code". The message is formatted as nginx's logs
 * are, and may quote any bytes.
 */
ngx_int_t ngx_http_rivet_send_error(ngx_http_request_t *r, ngx_uint_t status,
                                    const char *error, const char *fmt, ...);


/* For a configuration that reads bodies; before the filter of REST calls. */
void ngx_http_rivet_add_limit_filters(void);

/*
 * Reads the request body and runs "handler", perhaps before this returns, which
 * must finalize the request. The result is then NGX_DONE, for a content handler
 * to return. Otherwise the handler does not run: NGX_DECLINED means that the
 * declared length is over "limit", and the rest are statuses to finalize with.
 *
 * A body of unknown length ends in 413 as soon as it is over the limit. The
 * answer is "api.too_large", unless a filter that runs earlier gives another.
 */
ngx_int_t  ngx_http_rivet_read_body(ngx_http_request_t *r, size_t limit,
                                    ngx_http_client_body_handler_pt handler);
ngx_flag_t ngx_http_rivet_body_is_too_large(ngx_http_request_t *r);

/*
 * In that handler: the body as one string in the request's pool. NGX_DECLINED
 * if it is over "limit" after all, or NGX_ERROR.
 */
ngx_int_t ngx_http_rivet_body_text(ngx_http_request_t *r, size_t limit,
                                   ngx_str_t *text);

#endif
