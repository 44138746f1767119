/*
 * Which actors and workers have changed, in shared memory, and who in this
 * process wants to know. None of it needs the directory's lock.
 */

#ifndef NGX_RIVET_CHANGES_H
#define NGX_RIVET_CHANGES_H

#include "directory/directory.h"


#define NGX_RIVET_CHANGES 16384

/* Tells every watcher, whatever its topic. */
#define NGX_RIVET_TOPIC_ALL 0


typedef struct {
    ngx_atomic_t count;
    uint64_t     ring[NGX_RIVET_CHANGES]; /* a number, then a topic */
} ngx_rivet_changes_t;


/* Processes learn of it at their next wakeup, which is for the caller. */
void ngx_rivet_changes_add(ngx_rivet_changes_t *changes,
                           ngx_rivet_topic_t    topic);

/* In each process. The second tells its watchers what is new. */
void ngx_rivet_changes_start(ngx_rivet_changes_t *changes);
void ngx_rivet_changes_read(ngx_rivet_changes_t *changes);

/* In this process. */
ngx_flag_t ngx_rivet_topic_is_watched(ngx_rivet_topic_t topic);

#endif
