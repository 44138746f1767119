/* What the front door's own files share. */

#ifndef NGX_HTTP_RIVET_DOOR_VISIT_H
#define NGX_HTTP_RIVET_DOOR_VISIT_H

#include "http/client/address.h"
#include "http/client/authorize.h"
#include "http/tokens.h"


typedef struct {
    ngx_http_rivet_tokens_t *tokens;
    ngx_array_t             *origins; /* of ngx_str_t; NULL for the default */
    ngx_flag_t               create;
    ngx_flag_t               destroy;
    ngx_str_t                fallback;
    void                   **fallback_loc_conf;
    ngx_str_t                prefix;
} ngx_http_rivet_door_conf_t;

/* A request in one "rivet_route" location. It outlives internal redirects. */
typedef struct {
    ngx_http_rivet_ctx_t     ctx;
    ngx_http_rivet_address_t address;

    ngx_http_request_t         *request;
    ngx_http_rivet_door_conf_t *conf;
    u_char                     *uri; /* r->uri.data, when it was read */

    ngx_table_elt_t *origin;
    ngx_table_elt_t *token_header;
    ngx_table_elt_t *protocol_header; /* the one with a token */

    struct ngx_http_rivet_rest_s *rest;
    off_t                         body_size; /* declared, or read so far */

    unsigned entered : 1; /* else it was read early, and may be out of date */
    unsigned cloned : 1;  /* for a slice or a background update */
    unsigned admitted : 1;
    unsigned fell_back : 1;
    unsigned ran_before : 1;   /* perhaps, in an earlier location */
    unsigned offers_rivet : 1; /* as a subprotocol */
    unsigned reads_body : 1;   /* that of a REST call */
    unsigned odd_path : 1;     /* it has a token, but not after "/gateway/" */
} ngx_http_rivet_visit_t;


extern ngx_module_t ngx_http_rivet_door_module;

#define ngx_http_rivet_door_conf(r)                                            \
    ((ngx_http_rivet_door_conf_t *) ngx_http_get_module_loc_conf(              \
        r, ngx_http_rivet_door_module))

#define ngx_http_rivet_route_conf(r)                                           \
    ((ngx_http_rivet_loc_conf_t *) ngx_http_get_module_loc_conf(               \
        r, ngx_http_rivet_module))


/* door_visit.c */

ngx_int_t ngx_http_rivet_visit_init_process(ngx_cycle_t *cycle);

/* The latest visit of this very request, or NULL. */
ngx_http_rivet_visit_t *ngx_http_rivet_visit_find(ngx_http_request_t *r);

/* That, or else the nearest parent's. */
ngx_http_rivet_visit_t *ngx_http_rivet_visit_nearest(ngx_http_request_t *r);

/* Reads the request as it now stands. NULL if memory ran out. */
ngx_http_rivet_visit_t *ngx_http_rivet_visit_open(ngx_http_request_t *r);

/* The same, once rewriting is over; later calls return the same visit. */
ngx_http_rivet_visit_t *ngx_http_rivet_visit_enter(ngx_http_request_t *r);

/* Evaluates "rivet_route actor=", unless it has given an ID already. */
ngx_int_t ngx_http_rivet_visit_evaluate(ngx_http_rivet_visit_t *visit);


/* door.c */

ngx_int_t ngx_http_rivet_door_preaccess(ngx_http_request_t *r);

/* The result is for ngx_http_finalize_request(), like those below. */
ngx_int_t ngx_http_rivet_door_fall_back(ngx_http_rivet_visit_t *visit);


/* door_body.c */

void ngx_http_rivet_door_body_init(void);

/* The phases go on once the body is in the address, perhaps at once. */
ngx_int_t ngx_http_rivet_door_read_body(ngx_http_rivet_visit_t *visit);


/* door_answer.c */

void ngx_http_rivet_answer_init(void);

/* A Rivet error, as JSON or as the closing of a socket. Strings are static. */
ngx_int_t ngx_http_rivet_refuse(ngx_http_rivet_visit_t *visit,
                                ngx_uint_t status, const char *error,
                                const char *message);

/* The Rivet error that stands for one of nginx's statuses. */
ngx_int_t ngx_http_rivet_refuse_as(ngx_http_rivet_visit_t *visit,
                                   ngx_uint_t              status);


/* rest.c */

ngx_int_t ngx_http_rivet_rest_metadata(ngx_http_request_t *r);
ngx_int_t ngx_http_rivet_rest_handler(ngx_http_rivet_visit_t *visit);


/* variables.c */

ngx_int_t ngx_http_rivet_variables_add(ngx_conf_t *cf);

#endif
