/*
 * Heads, batches and the hint, as the bucket holds them. No I/O.
 *
 * Results are in "pool". NGX_DECLINED means invalid, and "error" is one line
 * that names the member at fault; NGX_ERROR means that memory ran out.
 */

#ifndef NGX_RIVET_FORMAT_H
#define NGX_RIVET_FORMAT_H

#include "core/json_stream.h"
#include "core/text.h"


#define NGX_RIVET_EVENT_MAX       (64 * 1024) /* of data, as one line */
#define NGX_RIVET_BATCH_WRITE_MAX (1024 * 1024)
#define NGX_RIVET_BATCH_READ_MAX  (8 * 1024 * 1024)


typedef enum {
    NGX_RIVET_HEAD_NONE = 0,
    NGX_RIVET_HEAD_BARE,
    NGX_RIVET_HEAD_OPEN,
    NGX_RIVET_HEAD_RETIRED,
    NGX_RIVET_HEAD_BROKEN,
    NGX_RIVET_HEAD_VANISHED /* it was OPEN, and a reader keeps its place */
} ngx_rivet_head_kind_e;

/* It covers the batches up to "last"; those before "first" are swept. */
typedef struct {
    ngx_rivet_head_kind_e kind;
    uint64_t              first;
    uint64_t              last;
} ngx_rivet_head_t;

typedef struct {
    ngx_str_t subject;
    ngx_str_t text; /* the data as one line of JSON; "null" if it has none */
    ngx_rivet_json_t *data; /* for GATEWAY subscribers */
    ngx_pool_t       *pool; /* for GATEWAY subscribers */
} ngx_rivet_event_t;

typedef struct {
    ngx_rivet_json_reader_t reader; /* first, for its handler */
    ngx_rivet_json_writer_t writer; /* of all events' data */
    ngx_rivet_event_t       event;
    ngx_str_t              *member; /* of that event, if it is being read */
    ngx_flag_t              is_array;
    ngx_flag_t              in_ts;

    /* The result. Each event has only its subject and text. */
    ngx_array_t events;
    ngx_str_t   error;
    uint64_t    ts; /* of the first event that has one; else 0 */
} ngx_rivet_batch_parser_t;

typedef struct {
    ngx_rivet_name_t log;
    uint64_t         batch;
} ngx_rivet_hint_t;


/* Unless it returns NGX_OK, the head is BROKEN and covers nothing. */
ngx_int_t ngx_rivet_head_parse(ngx_pool_t *pool, const ngx_str_t *text,
                               ngx_rivet_head_t *head, ngx_str_t *error);

/* Keeps the unknown members of "old", which is a valid head or empty. */
ngx_int_t ngx_rivet_head_print(ngx_pool_t *pool, const ngx_str_t *old,
                               const ngx_rivet_head_t *head, ngx_str_t *text);

/* "text" must last as long as the pool. NULL if memory ran out. */
ngx_rivet_batch_parser_t *ngx_rivet_batch_parser_create(ngx_pool_t      *pool,
                                                        const ngx_str_t *text);

/*
 * Reads up to "size" more bytes, and returns NGX_AGAIN if there are more. With
 * NGX_DECLINED too, "events" has those that are valid.
 */
ngx_int_t ngx_rivet_batch_parse(ngx_rivet_batch_parser_t *parser, size_t size);

/* One line, with its line feed, that any reader of batches accepts. */
ngx_int_t ngx_rivet_event_print(ngx_pool_t *pool, const ngx_str_t *id,
                                const ngx_str_t  *subject,
                                ngx_rivet_json_t *data, ngx_str_t *line,
                                ngx_str_t *error);

/*
 * "text" is a spare byte and then such lines, of which the last may be cut
 * short. Makes a batch of the whole ones, in place and one byte longer than
 * they are.
 */
void ngx_rivet_batch_join(ngx_str_t *text);

/* NGX_DECLINED comes without a reason: a hint is only advice. */
ngx_int_t ngx_rivet_hint_parse(ngx_pool_t *pool, const ngx_str_t *text,
                               ngx_rivet_hint_t *hint);
ngx_int_t ngx_rivet_hint_print(ngx_pool_t *pool, ngx_rivet_hint_t *hint,
                               ngx_str_t *text);

#endif
