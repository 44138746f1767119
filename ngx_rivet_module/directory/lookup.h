/* What drives lookups. Their callers' side is in directory.h. */

#ifndef NGX_RIVET_LOOKUP_H
#define NGX_RIVET_LOOKUP_H

#include "directory/directory.h"


void ngx_rivet_lookup_init(ngx_rivet_directory_t *dir);
void ngx_rivet_lookup_tick(ngx_rivet_directory_t *dir);

#endif
