/* JSON as a series of tokens, for text that is too large to make a tree of. */

#ifndef NGX_RIVET_JSON_STREAM_H
#define NGX_RIVET_JSON_STREAM_H

#include "core/json.h"


/* A token is a value of ngx_rivet_json_type_e, or one of these. */
enum {
    NGX_RIVET_JSON_NAME = NGX_RIVET_JSON_OBJECT + 1,
    NGX_RIVET_JSON_ARRAY_END,
    NGX_RIVET_JSON_OBJECT_END
};

#define ngx_rivet_json_opens(token)                                            \
    ((token) == NGX_RIVET_JSON_ARRAY || (token) == NGX_RIVET_JSON_OBJECT)
#define ngx_rivet_json_closes(token) ((token) > NGX_RIVET_JSON_NAME)

typedef struct ngx_rivet_json_reader_s ngx_rivet_json_reader_t;

/* Zeroed, but for the first four members. */
struct ngx_rivet_json_reader_s {
    ngx_pool_t *pool; /* for the error */
    ngx_str_t   text;
    ngx_uint_t  max_depth;

    /* May be NULL. "text" lasts for the call. NGX_ERROR if memory ran out. */
    ngx_int_t (*handler)(ngx_rivet_json_reader_t *reader, ngx_uint_t token,
                         const ngx_str_t *text);

    ngx_uint_t            depth; /* of the containers around the token */
    size_t                offset;
    struct yajl_handle_t *yajl;
};

/* Zeroed at first. "text.len" counts on past "size", where nothing is put. */
typedef struct {
    ngx_str_t          text;
    size_t             size;
    struct yajl_gen_t *yajl;
} ngx_rivet_json_writer_t;


/*
 * Reads up to "size" more bytes, and returns NGX_AGAIN if there are more.
 * NGX_DECLINED comes with one line in "error", and may follow any tokens.
 * NGX_ERROR means that memory ran out.
 */
ngx_int_t ngx_rivet_json_read(ngx_rivet_json_reader_t *reader, size_t size,
                              ngx_str_t *error);
void      ngx_rivet_json_reader_free(ngx_rivet_json_reader_t *reader);

/* Begins a value, after any that the text has. */
ngx_int_t ngx_rivet_json_writer_begin(ngx_rivet_json_writer_t *writer);
ngx_int_t ngx_rivet_json_write(ngx_rivet_json_writer_t *writer,
                               ngx_uint_t token, const ngx_str_t *text);
void      ngx_rivet_json_writer_free(ngx_rivet_json_writer_t *writer);

#endif
