/*
 * What is done for an entry that is due. Any number of gateways may do it at
 * once, and it may stop anywhere: the entry is deleted last.
 */

#ifndef NGX_RIVET_STATE_DUE_H
#define NGX_RIVET_STATE_DUE_H

#include "state/transfer.h"


typedef struct {
    ngx_rivet_transfer_t t;   /* must come first */
    ngx_str_t            key; /* of the entry; empty if there is none */
    ngx_rivet_entry_t    entry;
    ngx_rivet_lookup_t   lookup;
    ngx_array_t          unused; /* the names of parts to delete */
    uint64_t             again;  /* the delay of another clean-up, or 0 */
} ngx_rivet_due_t;


/*
 * In a pool of its own, which the transfer's handler must destroy. It copies
 * the entry. NULL if memory ran out.
 */
ngx_rivet_due_t *ngx_rivet_due_create(ngx_rivet_saved_t *saved,
                                      ngx_rivet_entry_t *entry);

/* Tells the actor's worker of the alarm, and gives it one if need be. */
void ngx_rivet_due_wake(ngx_rivet_due_t *due);

/* Erases the state if the actor was destroyed, and deletes unused parts. */
void ngx_rivet_due_clean(ngx_rivet_due_t *due);

/* Deletes the entry, and ends the transfer. */
void ngx_rivet_due_complete(ngx_rivet_transfer_t *t);

#endif
