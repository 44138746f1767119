#include "state/visit.h"
#include "state/notice.h"


ngx_rivet_visit_t *
ngx_rivet_visit_create(ngx_rivet_saved_t *saved, ngx_rivet_entry_t *entry)
{
    ngx_pool_t        *pool = ngx_create_pool(4096, ngx_cycle->log);
    ngx_rivet_visit_t *visit;

    if (pool == NULL) {
        return NULL;
    }

    visit = ngx_rivet_transfer_create(saved, pool, sizeof(ngx_rivet_visit_t));

    if (visit) {
        visit->t.actor = ngx_rivet_text_copy(pool, &entry->actor);
        visit->entry = *entry;
        visit->entry.actor = visit->t.actor;
    }

    if (visit == NULL || visit->t.actor.data == NULL) {
        ngx_destroy_pool(pool);
        return NULL;
    }

    return visit;
}


static void
ngx_rivet_visit_on_complete(ngx_rivet_op_t *op)
{
    if (ngx_rivet_transfer_answered(op)) {
        ngx_rivet_transfer_end(op->data);
    }
}


void
ngx_rivet_visit_complete(ngx_rivet_transfer_t *t)
{
    ngx_rivet_visit_t *visit = (ngx_rivet_visit_t *) t;

    if (visit->key.len == 0) {
        ngx_rivet_transfer_end(t);

    } else if (ngx_rivet_transfer_op(t, NGX_RIVET_DELETE,
                                     ngx_rivet_visit_on_complete, "%V",
                                     &visit->key))
    {
        ngx_rivet_store_send(t->op);
    }
}


static void
ngx_rivet_visit_on_route(ngx_rivet_lookup_t *lookup)
{
    ngx_str_t               id;
    ngx_rivet_visit_t      *visit = lookup->data;
    ngx_rivet_transfer_t   *t = &visit->t;
    ngx_rivet_worker_info_t worker;

    if (lookup->answer == NGX_RIVET_DESTROYED
        || lookup->answer == NGX_RIVET_NO_RECORD)
    {
        ngx_rivet_visit_clean(visit);
        return;
    }

    if (lookup->answer == NGX_RIVET_FOUND
        && ngx_rivet_worker_copy(t->saved->directory, lookup->route.worker,
                                 &worker))
    {
        id = ngx_rivet_name_text(&worker.id);

        ngx_rivet_notice_worker(t, &id, lookup->route.generation,
                                visit->entry.time);
    }

    ngx_rivet_transfer_end(t);
}


static void
ngx_rivet_visit_look_up(ngx_rivet_transfer_t *t)
{
    ngx_rivet_visit_t  *visit = (ngx_rivet_visit_t *) t;
    ngx_rivet_lookup_t *lookup = &visit->lookup;

    if (ngx_rivet_entry_is_obsolete(&visit->entry, &t->old)) {
        ngx_rivet_visit_complete(t);
        return;
    }

    lookup->id = t->actor;
    lookup->handler = ngx_rivet_visit_on_route;
    lookup->data = visit;

    /* no refusal would come back to heal a remembered route that is wrong */

    lookup->wants_record = 1;

    if (ngx_rivet_lookup(t->saved->directory, lookup) == NGX_OK) {
        ngx_rivet_visit_on_route(lookup);
    }
}


void
ngx_rivet_visit_wake(ngx_rivet_visit_t *visit)
{
    ngx_rivet_transfer_read(&visit->t, 0, ngx_rivet_visit_look_up);
}
