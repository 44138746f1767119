/*
 * Erasing a destroyed actor's state, and deleting unused parts. A head is
 * emptied but never deleted: on some stores If-Match creates a missing key,
 * which would let an old owner back in.
 */

#include "core/digest.h"
#include "state/notice.h"
#include "state/due.h"


/* More than a head can list, so that each round finds something to delete. */
#define NGX_RIVET_ERASE_LISTING (NGX_RIVET_PARTS_MAX + 1000)


static void ngx_rivet_erase_next_part(ngx_rivet_due_t *due);


static void
ngx_rivet_erase_on_part(ngx_rivet_op_t *op)
{
    if (ngx_rivet_transfer_answered(op)) {
        ngx_rivet_erase_next_part(op->data);
    }
}


static void
ngx_rivet_erase_next_part(ngx_rivet_due_t *due)
{
    ngx_str_t            *names = due->unused.elts;
    ngx_rivet_transfer_t *t = &due->t;

    if (due->unused.nelts) {
        if (ngx_rivet_transfer_op(t, NGX_RIVET_DELETE, ngx_rivet_erase_on_part,
                                  NGX_RIVET_PARTS_KEY "%V", &t->actor,
                                  &names[--due->unused.nelts]))
        {
            ngx_rivet_store_send(t->op);
        }

    } else if (due->entry.version
               && !ngx_rivet_entry_is_obsolete(&due->entry, &t->old))
    {
        ngx_rivet_transfer_end(t);

    } else if (due->again) {
        ngx_rivet_transfer_mark(t, due->again, ngx_rivet_due_complete);

    } else {
        ngx_rivet_due_complete(t);
    }
}


/* Gives each part that the head lists a size of -1. */

static void
ngx_rivet_erase_spare(ngx_array_t *objects, ngx_rivet_json_t *parts)
{
    ngx_rivet_json_t   *part;
    ngx_rivet_object_t *object;

    /* not every store sorts, and a part that is missed would be deleted */

    ngx_qsort(objects->elts, objects->nelts, objects->size,
              ngx_rivet_store_compare);

    for (part = parts ? parts->first : NULL; part; part = part->next) {
        object = bsearch(&part->text, objects->elts, objects->nelts,
                         objects->size, ngx_rivet_store_compare);
        if (object) {
            object->size = -1;
        }
    }
}


static ngx_int_t
ngx_rivet_erase_choose(ngx_rivet_due_t *due, ngx_rivet_op_t *op)
{
    uint64_t            version, age;
    ngx_str_t          *name;
    ngx_uint_t          i;
    ngx_rivet_object_t *objects = op->objects.elts;

    if (ngx_array_init(&due->unused, due->t.pool, 8, sizeof(ngx_str_t))
        != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_rivet_erase_spare(&op->objects, due->t.old.parts);

    for (i = 0; i < op->objects.nelts; i++) {
        if (objects[i].size == -1
            || ngx_rivet_part_version(objects[i].name, &version) != NGX_OK)
        {
            continue;
        }

        /* the next save may list it: look again, ever more seldom */

        if (version >= due->t.old.version) {
            age = ngx_max(ngx_time() - objects[i].modified, 0);
            due->again = NGX_RIVET_CLEANUP_DELAY + age * 1000;
            continue;
        }

        name = ngx_array_push(&due->unused);
        if (name == NULL) {
            return NGX_ERROR;
        }

        *name = ngx_rivet_text_copy(due->t.pool, &objects[i].name);
        if (name->data == NULL) {
            return NGX_ERROR;
        }
    }

    return NGX_OK;
}


static void
ngx_rivet_erase_on_listing(ngx_rivet_op_t *op)
{
    ngx_rivet_due_t *due = op->data;
    ngx_flag_t       more = op->result == NGX_RIVET_STORE_TOO_LARGE;

    if (!more && !ngx_rivet_transfer_answered(op)) {
        return;
    }

    due->t.op = NULL;

    if (ngx_rivet_erase_choose(due, op) != NGX_OK) {
        ngx_rivet_transfer_no_memory(&due->t);
        return;
    }

    if (more) {
        due->again = NGX_RIVET_CLEANUP_DELAY;
    }

    ngx_rivet_erase_next_part(due);
}


static void
ngx_rivet_erase_parts(ngx_rivet_transfer_t *t)
{
    if (ngx_rivet_transfer_op(t, NGX_RIVET_LIST, ngx_rivet_erase_on_listing,
                              NGX_RIVET_PARTS_KEY, &t->actor))
    {
        t->op->limit = NGX_RIVET_ERASE_LISTING;

        ngx_rivet_store_send(t->op);
    }
}


static void
ngx_rivet_erase_on_emptied(ngx_rivet_transfer_t *t)
{
    /* the gateway that destroyed the actor did not get this far */

    if (((ngx_rivet_due_t *) t)->key.len && t->record.destroyed) {
        ngx_rivet_notice_worker(t, &t->record.worker, t->record.generation, 0);
    }

    t->old = t->next;

    ngx_rivet_erase_parts(t);
}


static void
ngx_rivet_erase_head(ngx_rivet_transfer_t *t)
{
    ngx_flag_t         dead;
    ngx_rivet_actor_t *record = &t->record;

    /* an actor that has been made again has a generation above the fence */

    uint64_t fence = record->generation - !record->destroyed;

    if (record->json == NULL) {
        ngx_rivet_due_complete(t);
        return;
    }

    dead = record->destroyed
           || (t->old.version && record->generation
               && ngx_rivet_transfer_is_reborn(t));

    /* in the bucket, an actor may be marked destroyed within a generation */

    if (!dead || t->old.generation > fence
        || (t->old.generation == fence
            && (t->old.erased || !record->destroyed)))
    {
        ngx_rivet_erase_parts(t);
        return;
    }

    t->next = (ngx_rivet_snapshot_t){ .generation = fence,
                                      .version = t->old.version + 1,
                                      .born = t->born,
                                      .erased = 1 };

    ngx_rivet_transfer_commit(t, ngx_rivet_erase_on_emptied,
                              ngx_rivet_erase_head);
}


void
ngx_rivet_due_clean(ngx_rivet_due_t *due)
{
    ngx_rivet_transfer_read(&due->t, 1, ngx_rivet_erase_head);
}


static void
ngx_rivet_erase_free(ngx_rivet_transfer_t *t)
{
    ngx_destroy_pool(t->pool);
}


/* The edit has ended. What fails here is done when the entry is due. */

static void
ngx_rivet_erase_on_edit_end(void *data)
{
    ngx_rivet_due_t      *due;
    ngx_rivet_transfer_t *t = data;
    ngx_rivet_edit_t     *edit = t->data;

    if (!edit->written || edit->actor.generation != t->generation) {
        return;
    }

    due = ngx_rivet_due_create(t->saved,
                               &(ngx_rivet_entry_t){ .actor = t->actor });
    if (due) {
        due->t.handler = ngx_rivet_erase_free;

        ngx_rivet_notice_worker(&due->t, &edit->actor.worker, t->generation, 0);
        ngx_rivet_due_clean(due);
    }
}


static void
ngx_rivet_erase_on_marked(ngx_rivet_transfer_t *t)
{
    ngx_rivet_edit_t *edit = t->data;

    if (t->result == NGX_RIVET_TRANSFER_OK) {
        ngx_rivet_edit_resume(edit, NGX_OK);
        return;
    }

    edit->reason = t->text;

    ngx_rivet_edit_resume(edit, NGX_ABORT);
}


ngx_int_t
ngx_rivet_saved_destroy(ngx_rivet_saved_t *saved, ngx_rivet_edit_t *edit)
{
    ngx_str_t             nonce = { 16, NULL };
    ngx_pool_cleanup_t   *cleanup;
    ngx_rivet_transfer_t *t;

    if (edit->actor.destroyed) {
        return NGX_OK;
    }

    t = ngx_rivet_transfer_create(saved, edit->pool,
                                  sizeof(ngx_rivet_transfer_t));
    cleanup = ngx_pool_cleanup_add(edit->pool, 0);
    nonce.data = ngx_pnalloc(edit->pool, nonce.len);

    if (t == NULL || cleanup == NULL || nonce.data == NULL
        || ngx_rivet_random_hex(nonce.data, nonce.len) != NGX_OK)
    {
        return NGX_ERROR;
    }

    ngx_rivet_actor_destroy(&edit->actor);

    /* however it is made again, and however soon, it is another actor */

    ngx_rivet_json_set_string(edit->actor.json, "create_id", &nonce);

    cleanup->handler = ngx_rivet_erase_on_edit_end;
    cleanup->data = t;

    t->actor = edit->id;
    t->generation = edit->actor.generation;
    t->handler = ngx_rivet_erase_on_marked;
    t->data = edit;

    ngx_rivet_transfer_mark(t, NGX_RIVET_CLEANUP_DELAY, ngx_rivet_transfer_end);

    return NGX_AGAIN;
}
