/* One page of actors: lists the index or the records, and visits each. */

#ifndef NGX_RIVET_PAGE_H
#define NGX_RIVET_PAGE_H

#include "directory/directory.h"


typedef struct ngx_rivet_page_s ngx_rivet_page_t;

typedef struct {
    ngx_rivet_page_t *page;
    ngx_str_t         key;     /* that was listed */
    ngx_rivet_json_t *summary; /* NULL if there is no actor to report */

    /* The page's own. */
    ngx_str_t         id;
    ngx_rivet_edit_t *edit;
    ngx_rivet_op_t   *op;
    unsigned          settled : 1; /* its record's write is long over */
    unsigned          counts : 1;  /* the record is live, and leads to "key" */
    unsigned          unscrubbed : 1;
} ngx_rivet_page_item_t;

/* Zeroed and owned by the caller, like all that it points to. */
struct ngx_rivet_page_s {
    ngx_rivet_directory_t *directory;
    ngx_pool_t            *pool;

    ngx_str_t  space; /* if both are empty, the page is of all records */
    ngx_str_t  name;
    ngx_str_t  after; /* the last page's "next" */
    ngx_uint_t limit;

    /* Gives each record its entry, or scrubs it if it is a destroyed one. */
    ngx_flag_t reindex;

    /* If set, it is each actor's change(). */
    ngx_int_t (*destroy)(ngx_rivet_page_t *page, ngx_rivet_edit_t *edit);

    void (*handler)(ngx_rivet_page_t *page);
    void *data;

    /* The outcome. */

    ngx_flag_t             failed;
    ngx_str_t              reason;
    ngx_rivet_page_item_t *items;
    ngx_uint_t             count;
    ngx_str_t              next; /* empty on the last page */

    /* The page's own. */

    ngx_rivet_op_t *op;
    ngx_uint_t      started;
    ngx_uint_t      running;
};


/*
 * After NGX_OK the handler runs once, within a bounded time, and never before
 * this returns.
 */
ngx_int_t ngx_rivet_page_start(ngx_rivet_page_t *page);

/* Harmless at any time. Writes that were sent are seen through. */
void ngx_rivet_page_cancel(ngx_rivet_page_t *page);

#endif
