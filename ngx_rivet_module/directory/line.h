/*
 * The lookups of this process that wait for their turn to ask the store. Their
 * groups take turns, so a long line in one group delays no other.
 */

#ifndef NGX_RIVET_LINE_H
#define NGX_RIVET_LINE_H

#include "directory/directory.h"


/* A lookup leaves the line by being taken out of its queue. */
void ngx_rivet_line_join(ngx_rivet_directory_t *dir,
                         ngx_rivet_lookup_t    *lookup);

/* Whose turn it is, or NULL. Each call moves on to the next group. */
ngx_rivet_lookup_t *ngx_rivet_line_next(void);

ngx_flag_t ngx_rivet_line_is_empty(void);

/* The group of the lookup's client, below NGX_RIVET_CLIENT_GROUPS. */
ngx_uint_t ngx_rivet_lookup_client(ngx_rivet_directory_t *dir,
                                   ngx_rivet_lookup_t    *lookup);

#endif
