/* What is to be done about single workers: read, declare dead, sweep. */

#ifndef NGX_RIVET_WORKER_TASKS_H
#define NGX_RIVET_WORKER_TASKS_H

#include "directory/directory.h"


/* Works off the tasks in the table of workers. Not with the lock. */
void ngx_rivet_tasks_run(ngx_rivet_directory_t *dir);

#endif
