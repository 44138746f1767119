#include "state/due.h"
#include "state/notice.h"


ngx_rivet_due_t *
ngx_rivet_due_create(ngx_rivet_saved_t *saved, ngx_rivet_entry_t *entry)
{
    ngx_pool_t      *pool = ngx_create_pool(4096, ngx_cycle->log);
    ngx_rivet_due_t *due;

    if (pool == NULL) {
        return NULL;
    }

    due = ngx_rivet_transfer_create(saved, pool, sizeof(ngx_rivet_due_t));

    if (due) {
        due->t.actor = ngx_rivet_text_copy(pool, &entry->actor);
        due->entry = *entry;
        due->entry.actor = due->t.actor;
    }

    if (due == NULL || due->t.actor.data == NULL) {
        ngx_destroy_pool(pool);
        return NULL;
    }

    return due;
}


static void
ngx_rivet_due_on_complete(ngx_rivet_op_t *op)
{
    if (ngx_rivet_transfer_answered(op)) {
        ngx_rivet_transfer_end(op->data);
    }
}


void
ngx_rivet_due_complete(ngx_rivet_transfer_t *t)
{
    ngx_rivet_due_t *due = (ngx_rivet_due_t *) t;

    if (due->key.len == 0) {
        ngx_rivet_transfer_end(t);

    } else if (ngx_rivet_transfer_op(t, NGX_RIVET_DELETE,
                                     ngx_rivet_due_on_complete, "%V",
                                     &due->key))
    {
        ngx_rivet_store_send(t->op);
    }
}


static void
ngx_rivet_due_on_route(ngx_rivet_lookup_t *lookup)
{
    ngx_str_t               id;
    ngx_rivet_due_t        *due = lookup->data;
    ngx_rivet_transfer_t   *t = &due->t;
    ngx_rivet_worker_info_t worker;

    if (lookup->answer == NGX_RIVET_DESTROYED
        || lookup->answer == NGX_RIVET_NO_RECORD)
    {
        ngx_rivet_due_clean(due);
        return;
    }

    if (lookup->answer == NGX_RIVET_FOUND
        && ngx_rivet_worker_copy(t->saved->directory, lookup->route.worker,
                                 &worker))
    {
        id = ngx_rivet_name_text(&worker.id);

        ngx_rivet_notice_worker(t, &id, lookup->route.generation,
                                due->entry.time);
    }

    ngx_rivet_transfer_end(t);
}


static void
ngx_rivet_due_look_up(ngx_rivet_transfer_t *t)
{
    ngx_rivet_due_t    *due = (ngx_rivet_due_t *) t;
    ngx_rivet_lookup_t *lookup = &due->lookup;

    if (ngx_rivet_entry_is_obsolete(&due->entry, &t->old)) {
        ngx_rivet_due_complete(t);
        return;
    }

    lookup->id = t->actor;
    lookup->handler = ngx_rivet_due_on_route;
    lookup->data = due;

    /* no refusal would come back to heal a remembered route that is wrong */

    lookup->wants_record = 1;

    if (ngx_rivet_lookup(t->saved->directory, lookup) == NGX_OK) {
        ngx_rivet_due_on_route(lookup);
    }
}


void
ngx_rivet_due_wake(ngx_rivet_due_t *due)
{
    ngx_rivet_transfer_read(&due->t, 0, ngx_rivet_due_look_up);
}
