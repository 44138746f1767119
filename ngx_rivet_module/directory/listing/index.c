#include "directory/listing/index.h"
#include "core/digest.h"
#include "directory/tables/tables.h"


#define NGX_RIVET_INDEX_HASH   32 /* hex digits */
#define NGX_RIVET_INDEX_WRITES 8
#define NGX_RIVET_INDEX_PAUSE  100 /* the first; each is twice the last */


typedef struct {
    ngx_pool_t        *pool;
    ngx_rivet_store_t *store;
    ngx_str_t          key;
    ngx_uint_t         writes;
    ngx_event_t        pause;
} ngx_rivet_index_write_t;


static void ngx_rivet_index_on_write(ngx_rivet_op_t *op);


/* Names are users' text, of any length, and may be personal. */

static ngx_int_t
ngx_rivet_index_hash(u_char           hex[NGX_RIVET_INDEX_HASH + 1],
                     const ngx_str_t *text)
{
    u_char digest[NGX_RIVET_DIGEST_LEN];

    if (ngx_rivet_digest(digest, text, 1) != NGX_OK) {
        return NGX_ERROR;
    }

    *ngx_hex_dump(hex, digest, NGX_RIVET_INDEX_HASH / 2) = '\0';

    return NGX_OK;
}


ngx_int_t
ngx_rivet_index_folder(ngx_pool_t *pool, const ngx_str_t *space,
                       const ngx_str_t *name, ngx_str_t *folder)
{
    static const ngx_str_t unnamed = ngx_string("default");

    u_char first[NGX_RIVET_INDEX_HASH + 1], second[NGX_RIVET_INDEX_HASH + 1];

    if (ngx_rivet_index_hash(first, space->len ? space : &unnamed) != NGX_OK
        || (name && ngx_rivet_index_hash(second, name) != NGX_OK))
    {
        return NGX_ERROR;
    }

    *folder = name ? ngx_rivet_text_format(pool, "index/%s/%s/", first, second)
                   : ngx_rivet_text_format(pool, "index/%s/", first);

    return folder->data ? NGX_OK : NGX_ERROR;
}


static ngx_str_t
ngx_rivet_index_member(ngx_rivet_actor_t *actor, const char *name)
{
    ngx_rivet_json_t *value = ngx_rivet_json_get(actor->json, name);

    return ngx_rivet_json_is(value, STRING) ? value->text
                                            : ngx_rivet_text_of("");
}


/*
 * An actor that is made again has another "create_id", and so another key: a
 * late removal of the old entry cannot take the new one.
 */

ngx_int_t
ngx_rivet_index_key(ngx_pool_t *pool, const ngx_str_t *id,
                    ngx_rivet_actor_t *actor, ngx_str_t *key)
{
    u_char    hex[NGX_RIVET_INDEX_HASH + 1];
    ngx_str_t folder, space = ngx_rivet_index_member(actor, "namespace");
    ngx_str_t name = ngx_rivet_index_member(actor, "name");
    ngx_str_t nonce = ngx_rivet_index_member(actor, "create_id");

    ngx_str_null(key);

    if (actor->destroyed || space.len + name.len == 0) {
        return NGX_OK;
    }

    if (ngx_rivet_index_folder(pool, &space, &name, &folder) != NGX_OK
        || ngx_rivet_index_hash(hex, &nonce) != NGX_OK)
    {
        return NGX_ERROR;
    }

    *key = ngx_rivet_text_format(pool, "%V%V~%s", &folder, id, hex);

    return key->data ? NGX_OK : NGX_ERROR;
}


ngx_str_t
ngx_rivet_index_actor(ngx_str_t key)
{
    ngx_str_t last;

    do {
        last = ngx_rivet_text_cut(&key, '/');
    } while (key.data);

    return ngx_rivet_text_cut(&last, '~');
}


static ngx_int_t
ngx_rivet_index_send(ngx_rivet_store_t *store, ngx_rivet_method_e method,
                     ngx_rivet_op_pt handler, void *data, const ngx_str_t *key)
{
    ngx_rivet_op_t *op;

    op = ngx_rivet_store_op(store, method, handler, data, "%V", key);
    if (op == NULL) {
        return NGX_ERROR;
    }

    op->hold = 1;

    ngx_rivet_store_send(op);

    return NGX_OK;
}


#define ngx_rivet_index_write(w)                                               \
    ngx_rivet_index_send((w)->store, NGX_RIVET_PUT, ngx_rivet_index_on_write,  \
                         w, &(w)->key)


static void
ngx_rivet_index_give_up(ngx_rivet_index_write_t *w, ngx_str_t reason)
{
    ngx_str_t id = ngx_rivet_index_actor(w->key);

    ngx_log_error(NGX_LOG_ERR, ngx_cycle->log, 0,
                  "actor \"%V\" is missing from listings until a reindex: %V",
                  &id, &reason);

    ngx_destroy_pool(w->pool);
}


static void
ngx_rivet_index_on_pause(ngx_event_t *ev)
{
    ngx_rivet_index_write_t *w = ev->data;

    if (ngx_rivet_index_write(w) != NGX_OK) {
        ngx_rivet_index_give_up(w, ngx_rivet_text_of("out of memory"));
    }
}


static void
ngx_rivet_index_on_write(ngx_rivet_op_t *op)
{
    ngx_rivet_index_write_t *w = op->data;

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_destroy_pool(w->pool);

    } else if (op->result == NGX_RIVET_STORE_DENIED
               || ++w->writes == NGX_RIVET_INDEX_WRITES)
    {
        ngx_rivet_index_give_up(w, op->reason);

    } else {
        ngx_add_timer(&w->pause,
                      (ngx_msec_t) NGX_RIVET_INDEX_PAUSE << (w->writes - 1));
    }
}


static ngx_int_t
ngx_rivet_index_add(ngx_rivet_store_t *store, const ngx_str_t *key)
{
    ngx_pool_t              *pool = ngx_create_pool(512, ngx_cycle->log);
    ngx_rivet_index_write_t *w;

    if (pool == NULL) {
        return NGX_ERROR;
    }

    w = ngx_pcalloc(pool, sizeof(ngx_rivet_index_write_t));

    if (w) {
        w->pool = pool;
        w->store = store;
        w->key = ngx_rivet_text_copy(pool, key);

        w->pause.handler = ngx_rivet_index_on_pause;
        w->pause.data = w;
        w->pause.log = ngx_cycle->log;
    }

    if (w == NULL || w->key.data == NULL || ngx_rivet_index_write(w) != NGX_OK)
    {
        ngx_destroy_pool(pool);
        return NGX_ERROR;
    }

    return NGX_OK;
}


static void
ngx_rivet_index_on_removal(ngx_rivet_op_t *op)
{
    /* a later listing removes what is left */
}


void
ngx_rivet_index_remove(ngx_rivet_store_t *store, const ngx_str_t *key)
{
    if (!ngx_rivet_store_is_readonly(store)) {
        (void) ngx_rivet_index_send(store, NGX_RIVET_DELETE,
                                    ngx_rivet_index_on_removal, NULL, key);
    }
}


/* Sets "key" to the entry that the actor's JSON calls for, and notes it. */

static ngx_int_t
ngx_rivet_entries_note(ngx_rivet_entries_t *entries, ngx_rivet_edit_t *edit,
                       ngx_str_t *key)
{
    ngx_str_t *noted;

    if (ngx_rivet_index_key(edit->pool, &edit->id, &edit->actor, key) != NGX_OK
        || (entries->all.elts == NULL
            && ngx_array_init(&entries->all, edit->pool, 2, sizeof(ngx_str_t))
                   != NGX_OK))
    {
        return NGX_ERROR;
    }

    noted = ngx_array_push(&entries->all);
    if (noted == NULL) {
        return NGX_ERROR;
    }

    *noted = *key;

    return NGX_OK;
}


ngx_int_t
ngx_rivet_entries_read(ngx_rivet_entries_t *entries, ngx_rivet_edit_t *edit)
{
    return ngx_rivet_entries_note(entries, edit, &entries->stored);
}


ngx_int_t
ngx_rivet_entries_add(ngx_rivet_entries_t *entries, ngx_rivet_edit_t *edit)
{
    ngx_str_t *next = &entries->next;

    if (ngx_rivet_entries_note(entries, edit, next) != NGX_OK) {
        return NGX_ERROR;
    }

    return next->len && !ngx_rivet_text_equal(next, &entries->stored)
               ? ngx_rivet_index_add(edit->directory->store, next)
               : NGX_OK;
}


void
ngx_rivet_entries_remove_stale(ngx_rivet_entries_t *entries,
                               ngx_rivet_edit_t    *edit)
{
    ngx_uint_t i;
    ngx_str_t *keys = entries->all.elts;

    for (i = 0; i < entries->all.nelts; i++) {
        if (keys[i].len && !ngx_rivet_text_equal(&keys[i], &entries->stored)) {
            ngx_rivet_index_remove(edit->directory->store, &keys[i]);
        }
    }
}
