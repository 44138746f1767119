#include "directory/listing/scrub.h"


static ngx_flag_t
ngx_rivet_scrub_keeps(ngx_str_t *name)
{
    return ngx_rivet_text_is(name, "worker_id")
           || ngx_rivet_text_is(name, "generation")
           || ngx_rivet_text_is(name, "destroyed")
           || ngx_rivet_text_is(name, "destroy_ts")
           || ngx_rivet_text_is(name, "create_id");
}


ngx_flag_t
ngx_rivet_actor_scrub(ngx_rivet_actor_t *actor)
{
    ngx_flag_t         removed = 0;
    ngx_rivet_json_t **link = &actor->json->first;

    if (!actor->destroyed) {
        return 0;
    }

    while (*link) {
        if (ngx_rivet_scrub_keeps(&(*link)->name)) {
            actor->json->last = *link;
            link = &(*link)->next;

        } else {
            *link = (*link)->next;
            removed = 1;
        }
    }

    return removed;
}
