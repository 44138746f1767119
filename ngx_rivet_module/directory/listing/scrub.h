#ifndef NGX_RIVET_SCRUB_H
#define NGX_RIVET_SCRUB_H

#include "directory/record.h"


/*
 * Leaves in a destroyed actor's JSON only what tells its last owner, and its
 * saved state, from the next. Returns whether there was more.
 */
ngx_flag_t ngx_rivet_actor_scrub(ngx_rivet_actor_t *actor);

#endif
