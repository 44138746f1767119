/* The handlers of a "rivet_route" location. */

#ifndef NGX_HTTP_RIVET_HANDLER_H
#define NGX_HTTP_RIVET_HANDLER_H

#include "http/module.h"

ngx_int_t ngx_http_rivet_preaccess_handler(ngx_http_request_t *r);
ngx_int_t ngx_http_rivet_content_handler(ngx_http_request_t *r);

#endif
