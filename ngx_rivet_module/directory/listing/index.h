/*
 * The index of actors by namespace and name: an empty object for each. An
 * entry is only a pointer, and counts while the record leads back to its key.
 */

#ifndef NGX_RIVET_INDEX_H
#define NGX_RIVET_INDEX_H

#include "directory/record.h"
#include "store/store.h"


/* Without a namespace, that is "default". "name" may be NULL, for all. */
ngx_int_t ngx_rivet_index_folder(ngx_pool_t *pool, const ngx_str_t *space,
                                 const ngx_str_t *name, ngx_str_t *folder);

/* "key" is empty for an actor that has no entry. */
ngx_int_t ngx_rivet_index_key(ngx_pool_t *pool, const ngx_str_t *id,
                              ngx_rivet_actor_t *actor, ngx_str_t *key);

/* The actor that a key, or the end of one, points to. It may be no valid ID. */
ngx_str_t ngx_rivet_index_actor(ngx_str_t key);

/*
 * Nobody waits for these. An entry that cannot be added is tried for some
 * seconds, and then logged. One that cannot be removed does no harm.
 */
ngx_int_t ngx_rivet_index_add(ngx_rivet_store_t *store, const ngx_str_t *key);
void ngx_rivet_index_remove(ngx_rivet_store_t *store, const ngx_str_t *key);

#endif
