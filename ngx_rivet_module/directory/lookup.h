/* What drives lookups. Their callers' side is in directory.h. */

#ifndef NGX_RIVET_LOOKUP_H
#define NGX_RIVET_LOOKUP_H

#include "directory/directory.h"


void ngx_rivet_lookup_init(void);
void ngx_rivet_lookup_tick(ngx_rivet_directory_t *dir);

/* Another process may have ended a fetch. */
void ngx_rivet_lookup_wake(ngx_rivet_directory_t *dir);

#endif
