/* The bytes of the state file. docs/internals.md has the layout. */

#ifndef NGX_RIVET_PURGE_STATE_H
#define NGX_RIVET_PURGE_STATE_H

#include "broadcast/bus.h"
#include "core/digest.h"
#include "purge/table.h"


/* More than a full table and the most logs take. */
#define NGX_RIVET_STATE_MAX ((size_t) 80 * 1024 * 1024)


typedef struct {
    uint64_t     polled; /* the last full poll, in ms since 1970 */
    u_char       store[NGX_RIVET_DIGEST_LEN];
    ngx_array_t *positions; /* of ngx_rivet_position_t */
    ngx_str_t    table;     /* as it is in the file; set by parsing only */
} ngx_rivet_state_t;


/* No process may be changing the table. "bytes" is from the pool. */
ngx_int_t ngx_rivet_state_print(ngx_pool_t *pool, ngx_rivet_state_t *state,
                                ngx_rivet_table_t *t, ngx_str_t *bytes);

/* Checks all of it. Returns NULL, or what is wrong. "state" points into it. */
const char *ngx_rivet_state_parse(ngx_pool_t *pool, const ngx_str_t *bytes,
                                  ngx_rivet_state_t *state);

/* From a parsed state into an empty table. */
void ngx_rivet_state_fill(ngx_rivet_state_t *state, ngx_rivet_table_t *t);

#endif
