/*
 * What has been purged. Each purge takes the next number and raises hashed
 * slots to it. A response is cached under the largest number that applies to
 * it, so a purge puts it out of reach, and whatever is cached under a number
 * was asked for after every purge up to that number.
 *
 * Nothing here takes a lock. Slots only rise, so a purge that was cut short
 * has purged a part, and may be made again.
 *
 * The sizes are part of the state file's format.
 */

#ifndef NGX_RIVET_TABLE_H
#define NGX_RIVET_TABLE_H

#include "purge/tags.h"
#include "purge/url.h"


typedef enum {
    NGX_RIVET_PART_PATHS = 0, /* on any host */
    NGX_RIVET_PART_URLS,
    NGX_RIVET_PART_PREFIXES,
    NGX_RIVET_PART_LENGTHS, /* bit masks: where purged prefixes end */
    NGX_RIVET_PART_ACTORS,
    NGX_RIVET_PART_TAGS,
    NGX_RIVET_PART_KEYS, /* of responses that were found to be purged */
    NGX_RIVET_PARTS
} ngx_rivet_part_e;

#define NGX_RIVET_TABLE_SLOTS 0x5a0000
#define NGX_RIVET_TABLE_PAGE  512 /* slots */

/* Zeroed but for the epoch, it is empty. */
typedef struct {
    uint64_t epoch;  /* random: no other table's cache keys are ours */
    uint64_t number; /* of the latest purge */
    uint64_t all;    /* of the latest purge of everything */
    uint64_t longest_prefix;

    /* Upper bounds, which spare most reads of slots, and their memory. */
    uint64_t largest[NGX_RIVET_PARTS];
    uint64_t pages[NGX_RIVET_TABLE_SLOTS / NGX_RIVET_TABLE_PAGE];

    uint64_t slots[NGX_RIVET_TABLE_SLOTS];
} ngx_rivet_table_t;

/* What a cached response goes by, apart from its tags. */
typedef struct {
    ngx_rivet_url_t urls[2]; /* the second path may be empty */
    ngx_str_t       actor;   /* may be empty */
    ngx_str_t      *key;     /* the parts of its cache key */
    ngx_uint_t      key_parts;
} ngx_rivet_cached_t;

/* The numbers of the latest purge of each kind. */
typedef struct {
    uint64_t hard;
    uint64_t soft;
} ngx_rivet_latest_t;


#define ngx_rivet_table_read(field) __atomic_load_n(field, __ATOMIC_ACQUIRE)

/* Makes the field at least "n". */
void ngx_rivet_raise(uint64_t *field, uint64_t n);


void ngx_rivet_table_purge_all(ngx_rivet_table_t *t, uint64_t n);
void ngx_rivet_table_purge_url(ngx_rivet_table_t *t, const ngx_rivet_url_t *url,
                               uint64_t n);
void ngx_rivet_table_purge_prefix(ngx_rivet_table_t     *t,
                                  const ngx_rivet_url_t *prefix, uint64_t n);
void ngx_rivet_table_purge_actor(ngx_rivet_table_t *t, const ngx_str_t *actor,
                                 uint64_t n);
void ngx_rivet_table_purge_tag(ngx_rivet_table_t *t, const ngx_str_t *tag,
                               uint64_t site, uint64_t n);
void ngx_rivet_table_purge_key(ngx_rivet_table_t        *t,
                               const ngx_rivet_cached_t *entry, uint64_t n);

/* The number of the latest purge that may have named it, or 0. */
uint64_t ngx_rivet_table_find(ngx_rivet_table_t        *t,
                              const ngx_rivet_cached_t *entry);

/*
 * Raises "latest" to the purges of these tags, on any host or on "site", in two
 * tables with the same epoch.
 */
void ngx_rivet_table_find_tags(ngx_rivet_table_t *hard, ngx_rivet_table_t *soft,
                               ngx_rivet_tags_t *tags, uint64_t site,
                               ngx_rivet_latest_t *latest);

#define ngx_rivet_table_has_tags_after(t, n)                                   \
    (ngx_rivet_table_read(&(t)->largest[NGX_RIVET_PART_TAGS]) > (n))

/* What keeps a tag to one host. An empty host, which is any, gives 0. */
uint64_t ngx_rivet_table_site(ngx_rivet_table_t *t, const ngx_str_t *host);

uint64_t ngx_rivet_table_hash_key(ngx_rivet_table_t        *t,
                                  const ngx_rivet_cached_t *entry);

/* Equal for tags that differ only in case. */
uint64_t ngx_rivet_table_hash_tag(ngx_rivet_table_t *t, const ngx_str_t *tag);


/* For the state file. */

/* Adds the purges of a table with the same epoch. */
void ngx_rivet_table_merge(ngx_rivet_table_t *t, ngx_rivet_table_t *other);

ngx_uint_t ngx_rivet_table_size(ngx_rivet_part_e part);

/* The larger of "n" and the slot. */
uint64_t ngx_rivet_table_slot(ngx_rivet_table_t *t, ngx_rivet_part_e part,
                              ngx_uint_t index, uint64_t n);
void     ngx_rivet_table_raise(ngx_rivet_table_t *t, ngx_rivet_part_e part,
                               ngx_uint_t index, uint64_t n);

#endif
