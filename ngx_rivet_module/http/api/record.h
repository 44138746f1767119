/* What the endpoints for workers and actors share. */

#ifndef NGX_HTTP_RIVET_API_RECORD_H
#define NGX_HTTP_RIVET_API_RECORD_H

#include "http/api/api.h"


typedef struct ngx_http_rivet_record_s ngx_http_rivet_record_t;

typedef struct {
    ngx_rivet_edit_t *(*open)(ngx_rivet_directory_t *dir, const ngx_str_t *id);

    /* Like an edit's change(); the request's conditions have been met. */
    ngx_int_t (*put)(ngx_http_rivet_record_t *record);
    ngx_int_t (*remove)(ngx_http_rivet_record_t *record);


    const char *not_found;
} ngx_http_rivet_record_kind_t;

struct ngx_http_rivet_record_s {
    const ngx_http_rivet_record_kind_t *kind;
    ngx_http_rivet_call_t              *call;

    /* Both are cancelled when the request ends, unless they are NULL. */
    ngx_rivet_edit_t *edit;
    ngx_rivet_edit_t *side; /* reads another record for a decision */

    ngx_rivet_json_t *body; /* of a PUT: an object, in the edit's pool */

    /* Why the change was refused. */
    ngx_uint_t  status;
    const char *error;
    ngx_str_t   message;
};


/* An endpoint for any method. */
ngx_int_t ngx_http_rivet_record_call(ngx_http_rivet_call_t              *call,
                                     const ngx_http_rivet_record_kind_t *kind);

/* Returns what change() is to return. "message" is from the request's pool. */
ngx_int_t ngx_http_rivet_record_set_error(ngx_http_rivet_record_t *record,
                                          ngx_uint_t status, const char *error,
                                          ngx_str_t message);

#define ngx_http_rivet_record_refuse(record, status, error, ...)               \
    ngx_http_rivet_record_set_error(                                           \
        record, status, error,                                                 \
        ngx_rivet_text_format((record)->call->request->pool, __VA_ARGS__))

/*
 * Sets the body's members in "json", and removes those that are null there.
 * Members named in "kept", which NULL ends, are passed over.
 */
void ngx_http_rivet_record_merge(ngx_http_rivet_record_t *record,
                                 ngx_rivet_json_t *json, const char **kept);

#endif
