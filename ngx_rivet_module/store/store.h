/* The bucket: objects read, written and listed without blocking. */

#ifndef NGX_RIVET_STORE_H
#define NGX_RIVET_STORE_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>


#define NGX_RIVET_ETAG_MAX   96 /* a longer one makes the request fail */
#define NGX_RIVET_RECORD_MAX (64 * 1024)


typedef enum {
    NGX_RIVET_GET = 0,
    NGX_RIVET_PUT,
    NGX_RIVET_DELETE,
    NGX_RIVET_LIST,
    NGX_RIVET_METHODS
} ngx_rivet_method_e;

typedef enum {
    NGX_RIVET_STORE_OK = 0,

    /* No such key. A missing bucket is DENIED, and a DELETE of nothing OK. */
    NGX_RIVET_STORE_MISSING,

    /*
     * A write's condition failed (412, 409, or 404 under If-Match). The write
     * may have been sent twice and lost to itself: read back to be sure.
     */
    NGX_RIVET_STORE_CONFLICT,

    NGX_RIVET_STORE_TOO_LARGE, /* past "limit" */
    NGX_RIVET_STORE_THROTTLED, /* 429 or SlowDown */

    /*
     * Wrong key, bucket or region; or a write on a read-only gateway, or to a
     * store that ignores conditions. Trying again at once will not help.
     */
    NGX_RIVET_STORE_DENIED,

    /* No answer, or an error. A write may still have happened, or yet. */
    NGX_RIVET_STORE_FAILED,

    NGX_RIVET_STORE_RESULTS
} ngx_rivet_store_result_e;

typedef struct {
    ngx_str_t name;     /* the key less the listed prefix; may hold any byte */
    ngx_str_t etag;     /* spelled as GET and PUT give it */
    time_t    modified; /* by the store's clock */
    off_t     size;
} ngx_rivet_object_t;

typedef struct ngx_rivet_store_s ngx_rivet_store_t;
typedef struct ngx_rivet_op_s    ngx_rivet_op_t;

typedef void (*ngx_rivet_op_pt)(ngx_rivet_op_t *op);

struct ngx_rivet_op_s {
    ngx_rivet_store_t *store;
    ngx_pool_t        *pool; /* the operation's own; callers may use it */
    ngx_rivet_method_e method;
    ngx_str_t key; /* below the store's prefix; for LIST it ends in "/" */

    /* Set by the caller, before sending. */

    ngx_rivet_op_pt handler;
    void           *data;
    ngx_str_t       if_match; /* PUT; copied when sent */
    ngx_str_t       after;    /* LIST: only names above it; not copied */
    size_t   limit;      /* GET: bytes, a record's by default. LIST: objects. */
    unsigned create : 1; /* PUT: only if there is no such key */
    unsigned hold : 1;   /* a process that is shutting down waits for it */
    unsigned contended : 1; /* many write this key: throttling is a CONFLICT */

    ngx_str_t body; /* what PUT writes, copied when sent; what GET read */

    /* The outcome. */

    ngx_rivet_store_result_e result;
    ngx_str_t reason;   /* unless OK: one safe line, for a log or a client */
    ngx_str_t etag;     /* GET, PUT */
    time_t    modified; /* GET */
    time_t    date;     /* the store's clock, when it answered; 0 if not told */

    /*
     * LIST: ngx_rivet_object_t, from all pages, in the order of their names.
     * With TOO_LARGE it has the first "limit" of them.
     */
    ngx_array_t objects;
};

typedef struct {
    ngx_atomic_t requests[NGX_RIVET_METHODS][NGX_RIVET_STORE_RESULTS];
} ngx_rivet_store_stats_t;


/* The order of a listing: of names, or of whatever begins with its name. */

static ngx_inline int
ngx_rivet_store_compare(const void *one, const void *two)
{
    const ngx_str_t *a = one, *b = two;

    return (int) ngx_memn2cmp(a->data, b->data, a->len, b->len);
}


/* Reads the arguments of "rivet_store", and logs what is wrong with them. */
ngx_rivet_store_t *ngx_rivet_store_create(ngx_conf_t *cf);

ngx_int_t ngx_rivet_store_start(ngx_rivet_store_t *store, ngx_cycle_t *cycle);

/* Operations that are under way end without their handlers. */
void ngx_rivet_store_stop(ngx_rivet_store_t *store);

/* Names the place (endpoint, bucket, prefix); the scope of every zone. */
ngx_str_t *ngx_rivet_store_identity(ngx_rivet_store_t *store);

ngx_flag_t ngx_rivet_store_is_readonly(ngx_rivet_store_t *store);

/* In shared memory. */
ngx_rivet_store_stats_t *ngx_rivet_store_stats(ngx_rivet_store_t *store);

/* The key is formatted as by ngx_sprintf(). NULL if memory ran out. */
ngx_rivet_op_t *ngx_rivet_store_op(ngx_rivet_store_t *store,
                                   ngx_rivet_method_e method,
                                   ngx_rivet_op_pt handler, void *data,
                                   const char *fmt, ...);

/*
 * Cannot fail. The handler runs once, within a bounded time, and never before
 * this returns; then the operation and its pool are gone. Reads are retried
 * briefly, conditional writes are not. The store logs its changes of state,
 * so callers need not log each failure.
 */
void ngx_rivet_store_send(ngx_rivet_op_t *op);

/*
 * Frees an operation, sent or not, without its handler; not for use from that
 * handler. A write may happen all the same.
 */
void ngx_rivet_store_cancel(ngx_rivet_op_t *op);

#endif
