/*
 * JSON as a tree in a pool, read and written by yajl. Numbers keep their
 * spelling and members their order, so a rewrite changes only what was set.
 */

#ifndef NGX_RIVET_JSON_H
#define NGX_RIVET_JSON_H

#include <ngx_config.h>
#include <ngx_core.h>


#define NGX_RIVET_JSON_DEPTH 32


typedef enum {
    NGX_RIVET_JSON_NULL = 0,
    NGX_RIVET_JSON_FALSE,
    NGX_RIVET_JSON_TRUE,
    NGX_RIVET_JSON_NUMBER,
    NGX_RIVET_JSON_STRING,
    NGX_RIVET_JSON_ARRAY,
    NGX_RIVET_JSON_OBJECT
} ngx_rivet_json_type_e;

typedef struct {
    ngx_pool_t *pool;
    ngx_flag_t  failed;
} ngx_rivet_json_doc_t;

typedef struct ngx_rivet_json_s ngx_rivet_json_t;

struct ngx_rivet_json_s {
    ngx_rivet_json_type_e type;
    ngx_str_t             name;  /* of a member */
    ngx_str_t             text;  /* of a string or a number */
    ngx_rivet_json_t     *first; /* of an array or an object */
    ngx_rivet_json_t     *last;
    ngx_rivet_json_t     *next;
    ngx_rivet_json_doc_t *doc;
};


/*
 * Reads one value, with at most "depth" containers inside one another. The
 * tree does not point into "text". On NULL, "error" is one line that says
 * why, or is empty if memory ran out.
 *
 * A tree can be 40 times as large as its text. So it is for text of a record's
 * size, and not for a pool that lasts while a request waits.
 */
ngx_rivet_json_t *ngx_rivet_json_parse(ngx_pool_t *pool, const ngx_str_t *text,
                                       ngx_uint_t depth, ngx_str_t *error);

/* NULL if there is no such member or no object. The last of a name counts. */
ngx_rivet_json_t *ngx_rivet_json_get(ngx_rivet_json_t *object,
                                     const char       *name);

#define ngx_rivet_json_is(value, t)                                            \
    ((value) != NULL && (value)->type == NGX_RIVET_JSON_##t)

/* NGX_ERROR unless "value" is a whole number from 0 to 2^63 - 1. */
ngx_int_t ngx_rivet_json_uint(ngx_rivet_json_t *value, uint64_t *n);

/*
 * Building needs no checks on the way: a NULL parent is passed over, and any
 * failure comes out of ngx_rivet_json_print(). A value replaces the member
 * "name", or with a NULL name goes to the end of an array. Names and strings
 * are not copied. Strings must be UTF-8.
 */
ngx_rivet_json_t *ngx_rivet_json_new(ngx_pool_t           *pool,
                                     ngx_rivet_json_type_e type);
ngx_rivet_json_t *ngx_rivet_json_set(ngx_rivet_json_t *parent, const char *name,
                                     ngx_rivet_json_type_e type);
void ngx_rivet_json_set_string(ngx_rivet_json_t *parent, const char *name,
                               const ngx_str_t *text);
void ngx_rivet_json_set_literal(ngx_rivet_json_t *parent, const char *name,
                                const char *text);
void ngx_rivet_json_set_uint(ngx_rivet_json_t *parent, const char *name,
                             uint64_t n);
void ngx_rivet_json_set_flag(ngx_rivet_json_t *parent, const char *name,
                             ngx_flag_t flag);

/* Shares the children of "value"; NULL stands for null. */
void ngx_rivet_json_set_value(ngx_rivet_json_t *parent, const char *name,
                              ngx_rivet_json_t *value);
void ngx_rivet_json_remove(ngx_rivet_json_t *object, const char *name);

/* One line, in the tree's pool. */
ngx_int_t ngx_rivet_json_print(ngx_rivet_json_t *value, ngx_str_t *text);

#endif
