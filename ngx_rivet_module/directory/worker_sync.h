/* Keeps the table of workers in step with the bucket, by listing it. */

#ifndef NGX_RIVET_WORKER_SYNC_H
#define NGX_RIVET_WORKER_SYNC_H

#include "directory/directory.h"


/* Does nothing unless this process is the leader, or the zone has none. */
void ngx_rivet_sync_tick(ngx_rivet_directory_t *dir);

#endif
