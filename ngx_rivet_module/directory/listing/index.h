/*
 * The index of actors by namespace and name: an empty object for each. An
 * entry is only a pointer, and counts while the record leads back to its key.
 */

#ifndef NGX_RIVET_INDEX_H
#define NGX_RIVET_INDEX_H

#include "directory/directory.h"


/* The keys that one edit of an actor has met, in its pool. Zeroed at first. */
typedef struct {
    ngx_str_t   stored; /* of the record in the bucket */
    ngx_str_t   next;   /* of the last write */
    ngx_array_t all;
} ngx_rivet_entries_t;


/* Without a namespace, that is "default". "name" may be NULL, for all. */
ngx_int_t ngx_rivet_index_folder(ngx_pool_t *pool, const ngx_str_t *space,
                                 const ngx_str_t *name, ngx_str_t *folder);

/* "key" is empty for an actor that has no entry. */
ngx_int_t ngx_rivet_index_key(ngx_pool_t *pool, const ngx_str_t *id,
                              ngx_rivet_actor_t *actor, ngx_str_t *key);

/* The actor that a key, or the end of one, points to. It may be no valid ID. */
ngx_str_t ngx_rivet_index_actor(ngx_str_t key);

/* Nobody waits for it. An entry that cannot be removed does no harm. */
void ngx_rivet_index_remove(ngx_rivet_store_t *store, const ngx_str_t *key);


/* The steps of an edit. First, it has read the record. */
ngx_int_t ngx_rivet_entries_read(ngx_rivet_entries_t *entries,
                                 ngx_rivet_edit_t    *edit);

/*
 * It is about to write. A new entry is written beside the record, and so adds
 * no round trip. One that fails is tried for some seconds, and then logged.
 */
ngx_int_t ngx_rivet_entries_add(ngx_rivet_entries_t *entries,
                                ngx_rivet_edit_t    *edit);

#define ngx_rivet_entries_written(entries) ((entries)->stored = (entries)->next)

/* At its end: those of the record as it was, and of writes that lost. */
void ngx_rivet_entries_remove_stale(ngx_rivet_entries_t *entries,
                                    ngx_rivet_edit_t    *edit);

#endif
