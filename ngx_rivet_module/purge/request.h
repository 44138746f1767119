/* From the request of a purge client to the event that it stands for. */

#ifndef NGX_RIVET_PURGE_REQUEST_H
#define NGX_RIVET_PURGE_REQUEST_H

#include "core/json.h"


/* Zeroed but for the first group. Its strings must outlive the event. */
typedef struct {
    ngx_pool_t  *pool;
    ngx_str_t    method;
    ngx_str_t    url;         /* a path or a whole URL */
    ngx_flag_t   decoded;     /* it may have lost its percent-encoding */
    ngx_str_t    host;        /* for a path; empty stands for any */
    ngx_array_t *tag_headers; /* as for ngx_rivet_tags_syntax() */

    /* Once NGX_DECLINED was returned: what is wrong, and with what. */
    const char *fault;
    ngx_str_t   culprit;

    /* A pattern of tags for which the whole site is purged, or empty. */
    ngx_str_t widened;

    /* What the headers have said so far. */
    ngx_rivet_json_t *tags;
    ngx_str_t         pattern; /* of paths */
    unsigned          everything : 1;
    unsigned          regex : 1;
    unsigned          needs_tags : 1;
    unsigned          soft : 1;
    unsigned          soft_tags : 1;
    unsigned          hard_tags : 1;
} ngx_rivet_purge_request_t;


ngx_flag_t ngx_rivet_purge_is_method(const ngx_str_t *method);

/* For each header, named in lower case, and then for the data of the event. */
ngx_int_t ngx_rivet_purge_request_header(ngx_rivet_purge_request_t *req,
                                         const ngx_str_t           *name,
                                         const ngx_str_t           *value);
ngx_int_t ngx_rivet_purge_request_event(ngx_rivet_purge_request_t *req,
                                        ngx_rivet_json_t         **data);

#endif
