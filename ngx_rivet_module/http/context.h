/* What is known of a request in a "rivet_route" location. */

#ifndef NGX_HTTP_RIVET_CONTEXT_H
#define NGX_HTTP_RIVET_CONTEXT_H

#include "http/client/address.h"
#include "http/hooks/phases.h"
#include "http/module.h"

#define NGX_HTTP_RIVET_RAY_LEN 32

/* It outlives internal redirects. Its strings live as long as the request. */
typedef struct {
    ngx_http_request_t
        *request; /* first, as ngx_http_rivet_lasting_ctx() needs */
    ngx_http_rivet_loc_conf_t *conf;

    /* What client/ has read. */
    u_char                  *uri; /* r->uri.data at that time */
    ngx_http_rivet_address_t address;
    ngx_str_t        token; /* the gateway token that was used, if any */
    u_char           ray[NGX_HTTP_RIVET_RAY_LEN];
    ngx_table_elt_t *origin;
    ngx_table_elt_t *token_header;
    ngx_table_elt_t *protocol_header; /* the one with a token */

    unsigned final : 1;  /* else it was read early, and may be out of date */
    unsigned cloned : 1; /* for a slice or a background update */
    unsigned websocket : 1;
    unsigned offers_rivet : 1; /* as a subprotocol */
    unsigned odd_path : 1;     /* it has a token, but not after "/gateway/" */
    unsigned authorized : 1;
    unsigned may_create : 1; /* it asks to, and is allowed to */
    unsigned fell_back : 1;
    unsigned ran_before : 1; /* perhaps, in an earlier location */

    /* What proxy/ has done. */
    unsigned answered : 1; /* the response is the actor's, cached or not */
    unsigned may_have_run : 1;
    unsigned prepared : 1;
    ngx_rivet_fingerprint_t fingerprint; /* of the ID, if prepared */
    ngx_str_t               worker;
    uint64_t                generation;
    ngx_str_t               status; /* HIT, MISS, STALE or MOVED */
    ngx_msec_t              lookup_time;

    struct ngx_http_rivet_rest_s  *rest;
    struct ngx_http_rivet_proxy_s *proxy;
} ngx_http_rivet_ctx_t;

/* The latest context of this very request, or NULL. */
#define ngx_http_rivet_ctx(r)                                                  \
    ((ngx_http_rivet_ctx_t *) ngx_http_rivet_lasting_ctx(                      \
        r, &ngx_http_rivet_module))

#endif
