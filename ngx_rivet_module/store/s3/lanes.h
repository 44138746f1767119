/*
 * Shares a process's connections out. Reads and writes under each top-level
 * prefix queue apart, and no queue can take all that is left, so a flood
 * under one prefix does not hold up the others.
 */

#ifndef NGX_RIVET_LANES_H
#define NGX_RIVET_LANES_H

#include "store/job.h"


#define NGX_RIVET_LANES 32


typedef struct {
    uint32_t    name;
    ngx_uint_t  busy;
    ngx_queue_t waiting;
    ngx_msec_t  moved; /* the backend sets it at each answer */
} ngx_rivet_lane_t;

typedef struct {
    ngx_uint_t       free; /* the owner sets it to the number of connections */
    ngx_uint_t       used;
    ngx_rivet_lane_t lane[NGX_RIVET_LANES];
} ngx_rivet_lanes_t;


ngx_rivet_lane_t *ngx_rivet_lane_find(ngx_rivet_lanes_t *lanes,
                                      ngx_rivet_job_t   *job);

/*
 * Runs "step" once the job has a connection, perhaps before returning. While
 * job->queue_moved is set it has none, and must not leave.
 */
void ngx_rivet_lane_enter(ngx_rivet_lanes_t *lanes, ngx_rivet_lane_t *lane,
                          ngx_rivet_job_t *job, ngx_rivet_job_pt step);
void ngx_rivet_lane_leave(ngx_rivet_lanes_t *lanes, ngx_rivet_lane_t *lane);

#endif
