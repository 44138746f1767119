/* An actor's saved state, its ticket and its entries, as text. No I/O. */

#ifndef NGX_RIVET_STATE_FORMAT_H
#define NGX_RIVET_STATE_FORMAT_H

#include "core/json.h"
#include "core/text.h"


#define NGX_RIVET_SAVE_MAX  ((size_t) 1024 * 1024) /* of a save, or a part */
#define NGX_RIVET_PARTS_MAX 8192

/* The gateway's members take the place of the ticket. */
#define NGX_RIVET_SNAPSHOT_MAX (NGX_RIVET_SAVE_MAX + 1024)

#define NGX_RIVET_PART_RULE                                                    \
    "VERSION.SUFFIX, with a suffix of A-Z a-z 0-9 _ -, at most 64 characters " \
    "in all"

#define NGX_RIVET_SNAPSHOT_KEY "state/heads/%V"
#define NGX_RIVET_PARTS_KEY    "state/parts/%V/"
#define NGX_RIVET_ENTRIES_KEY  "alarms/"
#define NGX_RIVET_ENTRY_KEY    NGX_RIVET_ENTRIES_KEY "%016uL.%uL.%V"


/*
 * The head of an actor's state. Each write raises "version", so no two have
 * the same ETag. A ticket holds all of this but the parts and the data.
 */
typedef struct {
    uint64_t generation;
    uint64_t version;       /* 0 if there is no head */
    uint64_t born;          /* a hash of the record's "create_id", or 0 */
    uint64_t alarm;         /* 0 for none */
    uint64_t alarm_version; /* of the save that set it */
    uint64_t parts_hash;

    ngx_flag_t        erased;
    ngx_str_t         etag;
    ngx_rivet_json_t *parts; /* may be NULL */
    ngx_str_t         data;
} ngx_rivet_snapshot_t;

/* An object under "alarms/": a time at which to look at an actor. */
typedef struct {
    uint64_t  time;
    uint64_t  version; /* of the save that set the alarm; 0 for a clean-up */
    ngx_str_t actor;
} ngx_rivet_entry_t;


/*
 * Results are in "pool", or point into "text". NGX_DECLINED means invalid, and
 * "error" says why; NGX_ERROR means that memory ran out.
 */
ngx_int_t ngx_rivet_snapshot_parse(ngx_pool_t *pool, ngx_str_t text,
                                   ngx_rivet_snapshot_t *snapshot,
                                   ngx_str_t            *error);

/* Reads a worker's save: "old" from its ticket, and what is to follow it. */
ngx_int_t ngx_rivet_save_parse(ngx_pool_t *pool, ngx_str_t text,
                               const ngx_str_t      *actor,
                               ngx_rivet_snapshot_t *old,
                               ngx_rivet_snapshot_t *next, ngx_str_t *error);

ngx_int_t ngx_rivet_snapshot_print(ngx_pool_t           *pool,
                                   ngx_rivet_snapshot_t *snapshot,
                                   ngx_str_t            *text);

/* What a worker is told. Only with a "record" does it include the state. */
ngx_int_t ngx_rivet_snapshot_answer(ngx_pool_t           *pool,
                                    ngx_rivet_snapshot_t *snapshot,
                                    const ngx_str_t      *actor,
                                    ngx_rivet_json_t *record, ngx_str_t *text);

/* The value of "born" for an actor's record. */
ngx_int_t ngx_rivet_record_born(ngx_rivet_json_t *record, uint64_t *born);

/* These return NGX_DECLINED for a name that is not valid. */
ngx_int_t ngx_rivet_part_version(ngx_str_t name, uint64_t *version);
ngx_int_t ngx_rivet_entry_parse(ngx_str_t name, ngx_rivet_entry_t *entry);

/* Has a later write replaced or cleared the alarm? That is for good. */
#define ngx_rivet_entry_is_obsolete(entry, snapshot)                           \
    ((snapshot)->version >= (entry)->version                                   \
     && ((snapshot)->alarm != (entry)->time                                    \
         || (snapshot)->alarm_version != (entry)->version))

#endif
