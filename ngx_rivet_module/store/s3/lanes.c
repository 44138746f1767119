#include "store/s3/lanes.h"


ngx_rivet_lane_t *
ngx_rivet_lane_find(ngx_rivet_lanes_t *lanes, ngx_rivet_job_t *job)
{
    uint32_t          name;
    ngx_uint_t        i;
    ngx_rivet_lane_t *lane;

    name = ngx_crc32_short(job->op.key.data,
                           strcspn((char *) job->op.key.data, "/"))
           + ngx_rivet_job_writes(job);

    for (i = 0; i < lanes->used; i++) {
        if (lanes->lane[i].name == name || i == NGX_RIVET_LANES - 1) {
            return &lanes->lane[i];
        }
    }

    lane = &lanes->lane[lanes->used++];
    lane->name = name;
    ngx_queue_init(&lane->waiting);

    return lane;
}


/* A lane gets two thirds of what the others leave. */

static ngx_flag_t
ngx_rivet_lane_take(ngx_rivet_lanes_t *lanes, ngx_rivet_lane_t *lane)
{
    if (lane->busy >= 2 * lanes->free) {
        return 0;
    }

    lane->busy++;
    lanes->free--;

    return 1;
}


void
ngx_rivet_lane_enter(ngx_rivet_lanes_t *lanes, ngx_rivet_lane_t *lane,
                     ngx_rivet_job_t *job, ngx_rivet_job_pt step)
{
    if (ngx_queue_empty(&lane->waiting) && ngx_rivet_lane_take(lanes, lane)) {
        step(job);
        return;
    }

    job->queue_moved = &lane->moved;
    ngx_rivet_job_wait(job, &lane->waiting, step);
}


static ngx_rivet_lane_t *
ngx_rivet_lane_neediest(ngx_rivet_lanes_t *lanes)
{
    ngx_rivet_lane_t *lane, *best = NULL;

    for (lane = lanes->lane; lane < lanes->lane + lanes->used; lane++) {
        if (!ngx_queue_empty(&lane->waiting)
            && (best == NULL || lane->busy < best->busy))
        {
            best = lane;
        }
    }

    return best;
}


void
ngx_rivet_lane_leave(ngx_rivet_lanes_t *lanes, ngx_rivet_lane_t *lane)
{
    ngx_rivet_job_t *job;

    lane->busy--;
    lanes->free++;

    while ((lane = ngx_rivet_lane_neediest(lanes)) != NULL
           && ngx_rivet_lane_take(lanes, lane))
    {
        job = ngx_rivet_job_of(ngx_queue_head(&lane->waiting));
        job->queue_moved = NULL;

        if ((ngx_msec_int_t) (lane->moved - job->moved) > 0) {
            job->moved = lane->moved;
        }

        ngx_rivet_job_wake(job);
    }
}
