/* What an answer other than success means, and how to tell of it. No I/O. */

#ifndef NGX_RIVET_NET_FAULT_H
#define NGX_RIVET_NET_FAULT_H

#include "store/store.h"


/* The strings are printable ASCII, short, and may be empty. */
typedef struct {
    ngx_uint_t status;
    ngx_str_t  code;
    ngx_str_t  message;
    ngx_str_t  region; /* where the bucket is */
} ngx_rivet_fault_t;


/*
 * Reads an error document, or as much as there is of one. A string that
 * repeats part of one of "secrets" (NULL ends them) is left out.
 */
ngx_int_t ngx_rivet_fault_read(ngx_rivet_fault_t *fault, ngx_pool_t *pool,
                               const ngx_str_t *body, u_char **secrets);

ngx_rivet_store_result_e ngx_rivet_fault_result(const ngx_rivet_fault_t *fault,
                                                const ngx_rivet_op_t    *op);

/* What the operator can do about it, or NULL. */
const char *ngx_rivet_fault_advice(const ngx_rivet_fault_t *fault);

/* Might newer keys help? */
ngx_flag_t ngx_rivet_fault_blames_keys(const ngx_rivet_fault_t *fault);

#endif
