/*
 * The steps that transfers are made of. Each ends the transfer if it fails,
 * and else goes on with the function that it was given.
 */

#ifndef NGX_RIVET_STATE_TRANSFER_H
#define NGX_RIVET_STATE_TRANSFER_H

#include "state/state.h"


/* How long a write that was given up may still be on its way, at least. */
#define NGX_RIVET_CLEANUP_DELAY 60000


/* The text is copied. */
void ngx_rivet_transfer_fail(ngx_rivet_transfer_t       *t,
                             ngx_rivet_transfer_result_e result,
                             const char                 *fmt, ...);
void ngx_rivet_transfer_end(ngx_rivet_transfer_t *t);

#define ngx_rivet_transfer_no_memory(t)                                        \
    ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_FAILED, "out of memory")

/* Makes the transfer's request, for the caller to send; or ends it. */
#define ngx_rivet_transfer_op(t, method, handler, ...)                         \
    ngx_rivet_transfer_own(t, ngx_rivet_store_op((t)->saved->store, method,    \
                                                 handler, t, __VA_ARGS__))

ngx_rivet_op_t *ngx_rivet_transfer_own(ngx_rivet_transfer_t *t,
                                       ngx_rivet_op_t       *op);

/* Begins a request's handler. NULL if the store failed: the transfer ends. */
ngx_rivet_transfer_t *ngx_rivet_transfer_answered(ngx_rivet_op_t *op);

/* Copies what a request read into the transfer's pool, if there is room. */
ngx_flag_t ngx_rivet_transfer_keep(ngx_rivet_transfer_t *t, ngx_rivet_op_t *op,
                                   ngx_str_t *text);

/* Reads the head into "old", and at the same time the record if asked. */
void ngx_rivet_transfer_read(ngx_rivet_transfer_t *t, ngx_flag_t record,
                             ngx_rivet_transfer_pt step);

/* Makes "old" the head that a request has read. */
ngx_flag_t ngx_rivet_transfer_set_old(ngx_rivet_transfer_t *t,
                                      ngx_rivet_op_t       *op);

/* Was "old" saved by an earlier actor with the same ID? */
#define ngx_rivet_transfer_is_reborn(t)                                        \
    ((t)->born && (t)->born != (t)->old.born)

/* Enters a clean-up of the actor, for no sooner than "delay" from now. */
void ngx_rivet_transfer_mark(ngx_rivet_transfer_t *t, uint64_t delay,
                             ngx_rivet_transfer_pt step);

/*
 * Replaces the head "old" with "next", and keeps the entries in step. When
 * "beaten" runs, "old" is the head that is there instead.
 */
void ngx_rivet_transfer_commit(ngx_rivet_transfer_t *t,
                               ngx_rivet_transfer_pt written,
                               ngx_rivet_transfer_pt beaten);

#endif
