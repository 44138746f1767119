/* Takes a request that the door has let in to its actor's worker. */

#ifndef NGX_HTTP_RIVET_ROUTE_H
#define NGX_HTTP_RIVET_ROUTE_H

#include "http/proxy/find.h"


/* Stands in for the proxy as the content handler of "rivet_route" locations. */
ngx_int_t ngx_http_rivet_route_handler(ngx_http_request_t *r);

#endif
