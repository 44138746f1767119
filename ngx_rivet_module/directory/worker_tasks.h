/* What is to be done about single workers: read, declare dead, sweep. */

#ifndef NGX_RIVET_WORKER_TASKS_H
#define NGX_RIVET_WORKER_TASKS_H

#include "directory/directory.h"


/* Works off the tasks in the table of workers. Not with the lock. */
void ngx_rivet_tasks_run(ngx_rivet_directory_t *dir);

/* Starts those that this process's requests wait for, out of their turn. */
void ngx_rivet_tasks_run_awaited(ngx_rivet_directory_t *dir);

#endif
