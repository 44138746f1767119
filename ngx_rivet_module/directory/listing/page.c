#include "directory/listing/page.h"
#include "directory/listing/index.h"
#include "directory/listing/scrub.h"
#include "directory/tables/tables.h"


/* Records at once; few enough to leave the store's connections to lookups. */
#define NGX_RIVET_PAGE_AT_ONCE 32

/* Seconds. A younger entry may be ahead of the record that it points to. */
#define NGX_RIVET_PAGE_SETTLED 300

#define ngx_rivet_page_uses_index(page) ((page)->space.len || (page)->name.len)


static void ngx_rivet_page_run(ngx_rivet_page_t *page);


/* Without "reason", memory ran out. The visits under way are finished. */

static void
ngx_rivet_page_fail(ngx_rivet_page_t *page, ngx_str_t *reason)
{
    if (page->failed) {
        return;
    }

    page->failed = 1;

    if (reason) {
        page->reason = ngx_rivet_text_copy(page->pool, reason);
    }

    if (page->reason.data == NULL) {
        ngx_str_set(&page->reason, "out of memory");
    }
}


static void
ngx_rivet_page_set_text(ngx_rivet_page_item_t *item, const char *name,
                        ngx_rivet_json_type_e type, ngx_str_t *text)
{
    ngx_rivet_json_t *value = ngx_rivet_json_set(item->summary, name, type);

    if (value) {
        value->text = ngx_rivet_text_copy(item->page->pool, text);
    }

    if (value == NULL || value->text.data == NULL) {
        ngx_rivet_page_fail(item->page, NULL);
    }
}


/* Not the whole record, whose input is large. */

static void
ngx_rivet_page_summarize(ngx_rivet_page_item_t *item, ngx_rivet_edit_t *edit)
{
    static const char *const shown[] = { "namespace", "name",      "key",
                                         "pool",      "worker_id", "generation",
                                         "create_ts", NULL };

    ngx_uint_t        i;
    ngx_rivet_json_t *value;

    item->summary = ngx_rivet_json_new(item->page->pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_page_set_text(item, "id", NGX_RIVET_JSON_STRING, &item->id);

    if (edit->result == NGX_RIVET_EDIT_INVALID) {
        ngx_rivet_page_set_text(item, "error", NGX_RIVET_JSON_STRING,
                                &edit->reason);
        return;
    }

    if (item->page->destroy || item->page->reindex) {
        return;
    }

    for (i = 0; shown[i]; i++) {
        value = ngx_rivet_json_get(edit->actor.json, shown[i]);

        if (ngx_rivet_json_is(value, STRING)
            || ngx_rivet_json_is(value, NUMBER)) {
            ngx_rivet_page_set_text(item, shown[i], value->type, &value->text);
        }
    }

    ngx_rivet_json_set_flag(item->summary, "asleep",
                            edit->actor.worker.len == 0);
}


static ngx_int_t
ngx_rivet_page_change(ngx_rivet_edit_t *edit)
{
    ngx_str_t              key;
    ngx_rivet_page_item_t *item = edit->data;
    ngx_rivet_page_t      *page = item->page;

    if (ngx_rivet_index_key(edit->pool, &edit->id, &edit->actor, &key)
        != NGX_OK) {
        return NGX_ERROR;
    }

    item->counts = ngx_rivet_page_uses_index(page)
                       ? ngx_rivet_text_equal(&key, &item->key)
                       : edit->exists && !edit->actor.destroyed;
    item->unscrubbed = ngx_rivet_actor_scrub(&edit->actor);

    /*
     * An entry outlives a destruction that was cut short, so that is done
     * again. The write also fails any creation that the entry was ahead of.
     */

    if (page->destroy && (item->counts || edit->actor.destroyed)) {
        edit->actor.destroyed = 0;

        return page->destroy(page, edit);
    }

    edit->quiet = page->reindex != 0;

    return page->reindex && item->unscrubbed ? NGX_OK : NGX_DONE;
}


static void
ngx_rivet_page_on_entry(ngx_rivet_op_t *op)
{
    ngx_rivet_page_item_t *item = op->data;

    item->op = NULL;

    if (op->result != NGX_RIVET_STORE_OK) {
        ngx_rivet_page_fail(item->page, &op->reason);
    }

    item->page->running--;

    ngx_rivet_page_run(item->page);
}


static ngx_int_t
ngx_rivet_page_write_entry(ngx_rivet_page_item_t *item, ngx_rivet_edit_t *edit)
{
    ngx_str_t key;

    if (ngx_rivet_index_key(edit->pool, &edit->id, &edit->actor, &key)
        != NGX_OK) {
        return NGX_ERROR;
    }

    if (key.len == 0) {
        return NGX_OK;
    }

    item->op = ngx_rivet_store_op(edit->directory->store, NGX_RIVET_PUT,
                                  ngx_rivet_page_on_entry, item, "%V", &key);
    if (item->op == NULL) {
        return NGX_ERROR;
    }

    item->page->running++;

    ngx_rivet_store_send(item->op);

    return NGX_OK;
}


static void
ngx_rivet_page_on_record(ngx_rivet_edit_t *edit)
{
    ngx_rivet_page_item_t *item = edit->data;
    ngx_rivet_page_t      *page = item->page;

    item->edit = NULL;

    if (edit->result == NGX_RIVET_EDIT_INVALID) {
        ngx_rivet_page_summarize(item, edit);

    } else if (edit->result != NGX_RIVET_EDIT_OK) {
        ngx_rivet_page_fail(page, &edit->reason);

    } else if (item->counts) {
        ngx_rivet_page_summarize(item, edit);

        if (page->reindex && ngx_rivet_page_write_entry(item, edit) != NGX_OK) {
            ngx_rivet_page_fail(page, NULL);
        }

    } else if (ngx_rivet_page_uses_index(page)
               && (edit->written || (item->settled && !item->unscrubbed)))
    {
        /* until the record is scrubbed, an erasure needs the entry */
        ngx_rivet_index_remove(edit->directory->store, &item->key);
    }

    page->running--;

    ngx_rivet_page_run(page);
}


static void
ngx_rivet_page_run(ngx_rivet_page_t *page)
{
    ngx_rivet_page_item_t *item;

    while (!page->failed && page->started < page->count
           && page->running < NGX_RIVET_PAGE_AT_ONCE)
    {
        item = &page->items[page->started++];

        if (!ngx_rivet_name_is_valid(&item->id)) {
            continue;
        }

        item->edit = ngx_rivet_edit_actor(page->directory, &item->id);
        if (item->edit == NULL) {
            ngx_rivet_page_fail(page, NULL);
            break;
        }

        item->edit->change = ngx_rivet_page_change;
        item->edit->handler = ngx_rivet_page_on_record;
        item->edit->data = item;

        page->running++;

        ngx_rivet_edit_start(item->edit);
    }

    if (page->running == 0) {
        page->handler(page);
    }
}


static ngx_int_t
ngx_rivet_page_take_listing(ngx_rivet_page_t *page, ngx_rivet_op_t *op)
{
    time_t                 now = op->date ? op->date : ngx_time();
    ngx_str_t              name = ngx_null_string;
    ngx_rivet_object_t    *object = op->objects.elts;
    ngx_rivet_page_item_t *item;

    page->items = ngx_pcalloc(page->pool, (op->objects.nelts + 1)
                                              * sizeof(ngx_rivet_page_item_t));
    if (page->items == NULL) {
        return NGX_ERROR;
    }

    for (/* void */; page->count < op->objects.nelts; object++) {
        item = &page->items[page->count++];

        item->key =
            ngx_rivet_text_format(page->pool, "%V%V", &op->key, &object->name);
        if (item->key.data == NULL) {
            return NGX_ERROR;
        }

        name.data = item->key.data + op->key.len;
        name.len = item->key.len - op->key.len;

        item->page = page;
        item->settled = now - object->modified > NGX_RIVET_PAGE_SETTLED;
        item->id = ngx_rivet_page_uses_index(page) ? ngx_rivet_index_actor(name)
                                                   : name;
    }

    if (op->result == NGX_RIVET_STORE_TOO_LARGE) {
        page->next = name;
    }

    return NGX_OK;
}


static void
ngx_rivet_page_on_listing(ngx_rivet_op_t *op)
{
    ngx_rivet_page_t *page = op->data;

    page->op = NULL;

    if (op->result != NGX_RIVET_STORE_OK
        && (op->result != NGX_RIVET_STORE_TOO_LARGE || op->objects.nelts == 0))
    {
        ngx_rivet_page_fail(page, &op->reason);

    } else if (ngx_rivet_page_take_listing(page, op) != NGX_OK) {
        ngx_rivet_page_fail(page, NULL);
    }

    ngx_rivet_page_run(page);
}


ngx_int_t
ngx_rivet_page_start(ngx_rivet_page_t *page)
{
    ngx_str_t folder = ngx_string("actors/");

    if (ngx_rivet_page_uses_index(page)
        && ngx_rivet_index_folder(page->pool, &page->space,
                                  page->name.len ? &page->name : NULL, &folder)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    page->op =
        ngx_rivet_store_op(page->directory->store, NGX_RIVET_LIST,
                           ngx_rivet_page_on_listing, page, "%V", &folder);
    if (page->op == NULL) {
        return NGX_ERROR;
    }

    page->op->after = page->after;
    page->op->limit = page->limit;

    ngx_rivet_store_send(page->op);

    return NGX_OK;
}


void
ngx_rivet_page_cancel(ngx_rivet_page_t *page)
{
    ngx_rivet_page_item_t *item;

    if (page->op) {
        ngx_rivet_store_cancel(page->op);
        page->op = NULL;
    }

    while (page->started) {
        item = &page->items[--page->started];

        if (item->edit) {
            ngx_rivet_edit_cancel(item->edit);
        }

        if (item->op) {
            ngx_rivet_store_cancel(item->op);
        }
    }
}
