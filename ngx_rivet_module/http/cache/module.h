/* The configuration of the purge module. */

#ifndef NGX_HTTP_RIVET_CACHE_MODULE_H
#define NGX_HTTP_RIVET_CACHE_MODULE_H

#include "http/module.h"
#include "http/tokens.h"
#include "purge/purge.h"


typedef struct {
    ngx_rivet_purge_t *purge; /* NULL without "rivet_store" */
    ngx_str_t          state;
    ngx_flag_t         requests; /* some location takes purge requests */
    ngx_flag_t         obeys;    /* some location obeys purges */
} ngx_http_rivet_purge_main_conf_t;

typedef struct {
    ngx_flag_t requests; /* some location of this server does */
} ngx_http_rivet_purge_srv_conf_t;

/* The parameters of "rivet_purge_requests". */
typedef struct {
    ngx_http_complex_value_t *url;
    ngx_http_complex_value_t *host;
    ngx_array_t              *allow;
    ngx_http_rivet_tokens_t  *tokens;
} ngx_http_rivet_purge_requests_t;

typedef struct {
    ngx_flag_t          enable; /* stays unset unless "rivet_purge" is given */
    ngx_flag_t          obeys;
    ngx_array_t        *tag_headers; /* of ngx_str_t, or NULL */
    ngx_http_handler_pt handler; /* the content handler that ours stands for */
    ngx_http_rivet_purge_requests_t *requests;
} ngx_http_rivet_purge_loc_conf_t;


extern ngx_module_t ngx_http_rivet_purge_module;


#define ngx_http_rivet_purge_conf(r)                                           \
    ((ngx_http_rivet_purge_loc_conf_t *) ngx_http_get_module_loc_conf(         \
        r, ngx_http_rivet_purge_module))

#define ngx_http_rivet_purge(r)                                                \
    (((ngx_http_rivet_purge_main_conf_t *) ngx_http_get_module_main_conf(      \
          r, ngx_http_rivet_purge_module))                                     \
         ->purge)


char *ngx_http_rivet_purge_requests(ngx_conf_t *cf, ngx_command_t *cmd,
                                    void *conf);

/* For the precontent phase. */
ngx_int_t ngx_http_rivet_purge_requests_handler(ngx_http_request_t *r);

#endif
