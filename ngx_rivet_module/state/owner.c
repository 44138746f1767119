/* What an actor's owner does: takes it over, saves it and reads its parts. */

#include "state/transfer.h"


static void
ngx_rivet_owner_answer(ngx_rivet_transfer_t *t)
{
    if (ngx_rivet_snapshot_answer(t->pool, &t->next, &t->actor, t->record.json,
                                  &t->text)
        == NGX_OK)
    {
        ngx_rivet_transfer_end(t);

    } else {
        ngx_rivet_transfer_no_memory(t);
    }
}


static void
ngx_rivet_owner_refuse_destroyed(ngx_rivet_transfer_t *t)
{
    ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_DESTROYED,
                            "the actor has been destroyed");
}


/* The head that is there is not the one that the worker may replace. */

static void
ngx_rivet_owner_refuse(ngx_rivet_transfer_t *t)
{
    if (t->old.erased) {
        ngx_rivet_owner_refuse_destroyed(t);

    } else if (t->old.generation > t->generation) {
        ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_FENCED,
                                "generation %uL has taken the actor over",
                                t->old.generation);

    } else {
        ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_STALE,
                                "the ticket is not from the latest save; take "
                                "the actor over again");
    }
}


static void
ngx_rivet_owner_fence(ngx_rivet_transfer_t *t)
{
    ngx_rivet_snapshot_t *old = &t->old, *next = &t->next;

    if (old->generation > t->generation) {
        ngx_rivet_owner_refuse(t);
        return;
    }

    *next = *old;

    if (old->version && old->generation == t->generation) {
        ngx_rivet_owner_answer(t);
        return;
    }

    if (ngx_rivet_transfer_is_reborn(t)) {
        *next = (ngx_rivet_snapshot_t){ .born = t->born };
    }

    next->generation = t->generation;
    next->erased = 0;

    /* an actor that a gateway has just created has had no owner to fence */

    if (old->version == 0 && t->generation == 1 && t->born) {
        ngx_rivet_owner_answer(t);
        return;
    }

    next->version = old->version + 1;

    ngx_rivet_transfer_commit(t, ngx_rivet_owner_answer, ngx_rivet_owner_fence);
}


static void
ngx_rivet_owner_check(ngx_rivet_transfer_t *t)
{
    ngx_rivet_actor_t *record = &t->record;

    if (record->destroyed) {
        ngx_rivet_owner_refuse_destroyed(t);

    } else if (record->generation != t->generation
               || !ngx_rivet_text_equal(&record->worker, &t->worker))
    {
        ngx_rivet_transfer_fail(
            t, NGX_RIVET_TRANSFER_NOT_OWNER,
            "the actor is not on worker \"%V\" in generation %uL", &t->worker,
            t->generation);

    } else {
        ngx_rivet_owner_fence(t);
    }
}


void
ngx_rivet_transfer_take_over(ngx_rivet_transfer_t *t)
{
    ngx_rivet_transfer_read(t, 1, ngx_rivet_owner_check);
}


void
ngx_rivet_transfer_save(ngx_rivet_transfer_t *t)
{
    ngx_str_t why;

    switch (ngx_rivet_save_parse(t->pool, t->body, &t->actor, &t->old, &t->next,
                                 &why))
    {
    case NGX_OK:
        t->generation = t->old.generation;

        ngx_rivet_transfer_commit(t, ngx_rivet_owner_answer,
                                  ngx_rivet_owner_refuse);
        break;

    case NGX_DECLINED:
        ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_BAD_SAVE, "%V", &why);
        break;

    default:
        ngx_rivet_transfer_no_memory(t);
    }
}


static void
ngx_rivet_owner_on_part(ngx_rivet_op_t *op)
{
    ngx_rivet_transfer_t *t = ngx_rivet_transfer_answered(op);

    if (t && op->result == NGX_RIVET_STORE_MISSING) {
        ngx_rivet_transfer_fail(t, NGX_RIVET_TRANSFER_NO_PART,
                                "there is no part \"%V\"", &t->part);

    } else if (t && ngx_rivet_transfer_keep(t, op, &t->text)) {
        ngx_rivet_transfer_end(t);
    }
}


void
ngx_rivet_transfer_get_part(ngx_rivet_transfer_t *t)
{
    if (ngx_rivet_transfer_op(t, NGX_RIVET_GET, ngx_rivet_owner_on_part,
                              NGX_RIVET_PARTS_KEY "%V", &t->actor, &t->part))
    {
        ngx_rivet_store_send(t->op);
    }
}
