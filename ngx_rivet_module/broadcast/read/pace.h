/* How often to list the heads and read the hint, by what the writers do. */

#ifndef NGX_RIVET_PACE_H
#define NGX_RIVET_PACE_H

#include "broadcast/read/logs.h"


/* The times that apply unless "rivet_broadcast" gives others, in ms. */
#define NGX_RIVET_POLL_FAST    250
#define NGX_RIVET_POLL_HINTED  1750
#define NGX_RIVET_POLL_NOTICED 12000
#define NGX_RIVET_HINT_FAST    120
#define NGX_RIVET_HINT_NOTICED 3000


typedef struct {
    ngx_msec_t poll;
    ngx_msec_t hint;
    ngx_flag_t noticed; /* every writer has told of its last batch */
} ngx_rivet_pace_t;


ngx_rivet_pace_t ngx_rivet_pace(ngx_rivet_logs_t *logs);

#endif
