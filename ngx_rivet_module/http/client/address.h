/*
 * Which actor a request is for, and what it wants of it. No I/O. Strings are
 * in the pool or point into the input. Functions return NGX_ERROR only if
 * memory ran out; what is wrong with a request goes into "fault".
 */

#ifndef NGX_HTTP_RIVET_CLIENT_ADDRESS_H
#define NGX_HTTP_RIVET_CLIENT_ADDRESS_H

#include "directory/record.h"


#define NGX_HTTP_RIVET_LABEL_MAX 64          /* a name or a namespace */
#define NGX_HTTP_RIVET_INPUT_MAX (32 * 1024) /* so that any record fits */
#define NGX_HTTP_RIVET_BODY_MAX  (64 * 1024) /* of a REST call */


typedef enum {
    NGX_HTTP_RIVET_FOR_NOBODY = 0,
    NGX_HTTP_RIVET_FOR_ACTOR,
    NGX_HTTP_RIVET_FOR_REST
} ngx_http_rivet_addressee_e;

typedef enum {
    NGX_HTTP_RIVET_OP_NONE = 0,
    NGX_HTTP_RIVET_OP_GET_FOR_ID,
    NGX_HTTP_RIVET_OP_GET,
    NGX_HTTP_RIVET_OP_GET_OR_CREATE,
    NGX_HTTP_RIVET_OP_CREATE,
    NGX_HTTP_RIVET_OP_DESTROY,
    NGX_HTTP_RIVET_OP_LIST,
    NGX_HTTP_RIVET_OP_METADATA
} ngx_http_rivet_operation_e;

typedef struct {
    ngx_str_t  uri;      /* the path and query, as raw bytes */
    ngx_str_t  seen;     /* the path as nginx normalised it */
    ngx_str_t  prefix;   /* the location's, with no slash at the end */
    ngx_str_t  actor;    /* from a header or a subprotocol */
    ngx_uint_t method;   /* NGX_HTTP_GET and so on */
    ngx_flag_t targeted; /* "x-rivet-target: actor", or its subprotocol */
} ngx_http_rivet_address_input_t;

typedef struct {
    ngx_pool_t                *pool;
    ngx_http_rivet_addressee_e addressee;
    ngx_http_rivet_operation_e operation;

    ngx_str_t        id;     /* a valid name, or empty */
    ngx_rivet_spec_t spec;   /* the name is empty unless the call has one */
    ngx_str_t        target; /* what the worker gets */
    ngx_str_t        token;  /* found in spite of any fault */
    unsigned         token_in_path : 1;
    unsigned rest_path : 1; /* that of a REST call, whatever the method */

    /* The first one found; all are 400. The message may quote "detail". */
    struct {
        const char *error;
        const char *message;
        ngx_str_t   detail;
    } fault;
} ngx_http_rivet_address_t;


/* Does the request ask for the actor to be made, if there is none? */
#define ngx_http_rivet_address_creates(address)                                \
    ((address)->operation == NGX_HTTP_RIVET_OP_GET_OR_CREATE                   \
     || (address)->operation == NGX_HTTP_RIVET_OP_CREATE)


/* For both, "address" is zeroed but for its pool. */

ngx_int_t ngx_http_rivet_address_parse(
    ngx_http_rivet_address_t             *address,
    const ngx_http_rivet_address_input_t *in);

/* Where the ID comes from elsewhere: takes out "rvt-token" and nothing else. */
ngx_int_t ngx_http_rivet_address_plain(ngx_http_rivet_address_t *address,
                                       const ngx_str_t          *uri);

/* "PUT /actors" and "POST /actors" have the rest of their address here. */
ngx_int_t ngx_http_rivet_address_body(ngx_http_rivet_address_t *address,
                                      const ngx_str_t          *body);

void ngx_http_rivet_address_set_id(ngx_http_rivet_address_t *address,
                                   const ngx_str_t          *id);

/*
 * Raw bytes for a path that nginx has rewritten. If it ends as the "original"
 * URI does, from "/gateway/" on, that part keeps the client's spelling.
 */
ngx_int_t ngx_http_rivet_address_spell(ngx_pool_t      *pool,
                                       const ngx_str_t *original,
                                       const ngx_str_t *path,
                                       const ngx_str_t *args, ngx_str_t *uri);


/* Between the parser's own files. */

void ngx_http_rivet_address_fail(ngx_http_rivet_address_t *address,
                                 const char *error, const char *message);

/* The segment after "/gateway/" is a name if the query says so, else an ID. */
ngx_int_t ngx_http_rivet_address_query(ngx_http_rivet_address_t *address,
                                       const ngx_str_t          *segment,
                                       ngx_flag_t may_be_name, ngx_str_t path,
                                       ngx_str_t query);
ngx_int_t ngx_http_rivet_address_rest_query(ngx_http_rivet_address_t *address,
                                            ngx_str_t                 query);

/* These fill in the spec, and the last checks it and gives the actor's ID. */
ngx_int_t ngx_http_rivet_address_slash_key(ngx_http_rivet_address_t *address,
                                           const ngx_str_t          *text);
ngx_int_t ngx_http_rivet_address_input(ngx_http_rivet_address_t *address,
                                       ngx_str_t text, ngx_flag_t url);
ngx_int_t ngx_http_rivet_address_identify(ngx_http_rivet_address_t *address);

#endif
