/* The configuration of the main module, which routes requests to actors. */

#ifndef NGX_HTTP_RIVET_MODULE_H
#define NGX_HTTP_RIVET_MODULE_H

#include "core/zone.h"
#include "http/tokens.h"
#include "state/state.h"

typedef struct {
    /* NULL without "rivet_store"; else set before other modules' init. */
    ngx_rivet_store_t     *store;
    ngx_rivet_directory_t *directory;
    ngx_rivet_saved_t      saved;
    ngx_rivet_zone_t       traffic;

    ngx_rivet_bus_t           *bus;
    ngx_rivet_directory_conf_t directory_conf;
    ngx_array_t upstreams; /* pointers to those with "rivet_workers" */
    ngx_array_t levels;    /* ngx_http_conf_ctx_t of each server and location */

    /* What the locations need, once they are merged. */
    ngx_array_t route_tokens; /* pointers to those of "rivet_route" locations */
    unsigned    has_tokens : 1;
    unsigned    has_api : 1;
} ngx_http_rivet_main_conf_t;

typedef struct {
    ngx_flag_t                route;
    ngx_http_complex_value_t *actor; /* of "rivet_route actor=", else NULL */
    ngx_msec_t timeout;        /* for finding a worker that takes the request */
    ngx_http_handler_pt proxy; /* the content handler that ours stands for */

    ngx_http_rivet_tokens_t *tokens;
    ngx_array_t             *origins; /* of ngx_str_t; NULL for the default */
    ngx_array_t             *pools;   /* the same; both are empty for "any" */
    ngx_flag_t               create;
    ngx_flag_t               destroy;
    ngx_str_t                fallback;
    void                   **fallback_loc_conf;
    ngx_str_t                prefix;
} ngx_http_rivet_loc_conf_t;

extern ngx_module_t  ngx_http_rivet_module;
extern ngx_command_t ngx_http_rivet_commands[];

#define ngx_http_rivet_main_conf(r)                                            \
    ((ngx_http_rivet_main_conf_t *) ngx_http_get_module_main_conf(             \
        r, ngx_http_rivet_module))

#define ngx_http_rivet_loc_conf(r)                                             \
    ((ngx_http_rivet_loc_conf_t *) ngx_http_get_module_loc_conf(               \
        r, ngx_http_rivet_module))

#define ngx_http_rivet_routes_actors(rmcf) ((rmcf)->route_tokens.nelts != 0)

/* The gateway, in a process that serves requests and has a store; or NULL. */
ngx_http_rivet_main_conf_t *ngx_http_rivet_gateway(ngx_cycle_t *cycle);

/* For directives that need "rivet_store": logs, and returns NULL, without. */
ngx_http_rivet_main_conf_t *ngx_http_rivet_require_store(ngx_conf_t *cf,
                                                         const char *directive);

#endif
