/* The URLs of services. No I/O. */

#ifndef NGX_RIVET_NET_ENDPOINT_H
#define NGX_RIVET_NET_ENDPOINT_H

#include <ngx_config.h>
#include <ngx_core.h>


/* Strings from the pool, each with a NUL after it. */
typedef struct {
    ngx_str_t scheme;
    ngx_str_t name;
    ngx_str_t host; /* the name, and a port other than the scheme's own */
    ngx_str_t path; /* without a final "/" */
    ngx_str_t query;
} ngx_rivet_endpoint_t;


/*
 * NGX_DECLINED unless "url", which has a NUL after it, is http or https and
 * names no user.
 */
ngx_int_t ngx_rivet_endpoint_parse(ngx_rivet_endpoint_t *endpoint,
                                   const ngx_str_t *url, ngx_pool_t *pool);

/* For a query or a form. Writes up to three bytes for each; returns the end. */
#define ngx_rivet_endpoint_escape(p, text)                                     \
    (u_char *) ngx_escape_uri(p, (text)->data, (text)->len,                    \
                              NGX_ESCAPE_URI_COMPONENT)

/* Is it under TLS, on loopback, or the agent of ECS or EKS? */
ngx_flag_t ngx_rivet_endpoint_may_give_keys(ngx_rivet_endpoint_t *endpoint);

#endif
