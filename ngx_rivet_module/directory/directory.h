/* Where actors live: the records, and what the gateway remembers of them. */

#ifndef NGX_RIVET_DIRECTORY_H
#define NGX_RIVET_DIRECTORY_H

#include "broadcast/bus.h"
#include "directory/record.h"


#define NGX_RIVET_WORKERS_MAX  10000
#define NGX_RIVET_POOL_SUBJECT "pool.update"

/* See ngx_rivet_lookup_group(). */
#define NGX_RIVET_CLIENT_GROUPS 4096
#define NGX_RIVET_GROUPS        (NGX_RIVET_CLIENT_GROUPS + NGX_RIVET_WORKERS_MAX + 1)


typedef struct ngx_rivet_directory_s ngx_rivet_directory_t;

typedef struct {
    size_t     size; /* of the table of routes */
    ngx_msec_t revalidate;
    ngx_uint_t unknown; /* reads a second that may find no actor */
} ngx_rivet_directory_conf_t;

/* A place in the table of workers. It goes bad if the place is used again. */
typedef uint32_t ngx_rivet_worker_ref_t;

#define ngx_rivet_worker_index(ref) ((ref) &0x3fff)

typedef struct {
    uint64_t               generation;
    ngx_rivet_worker_ref_t worker;
} ngx_rivet_route_t;

#define ngx_rivet_route_equal(a, b)                                            \
    ((a)->generation == (b)->generation && (a)->worker == (b)->worker)

/* A copy of what the gateway knows of a worker. */
typedef struct {
    ngx_rivet_worker_ref_t ref; /* set in copies only */

    ngx_rivet_name_t  id;
    ngx_rivet_name_t  pool;
    ngx_rivet_state_e state;
    ngx_msec_t        lease;
    size_t            address_len;
    u_char            address[NGX_RIVET_ADDRESS_MAX];

    ngx_rivet_placement_t placement; /* "actors" is as of the last read */
} ngx_rivet_worker_info_t;

typedef enum {
    NGX_RIVET_FOUND = 0,
    NGX_RIVET_NO_RECORD,
    NGX_RIVET_DESTROYED,
    NGX_RIVET_NO_WORKER,  /* it has no live owner, and could not be given one */
    NGX_RIVET_UNAVAILABLE /* there is no telling; its cause says why */
} ngx_rivet_answer_e;

/* Why a request gets 503. */
typedef enum {
    NGX_RIVET_CAUSE_STORE = 0,
    NGX_RIVET_CAUSE_RECORD,
    NGX_RIVET_CAUSE_NO_WORKER,
    NGX_RIVET_CAUSE_UNREACHABLE,
    NGX_RIVET_CAUSE_REFUSED,
    NGX_RIVET_CAUSE_UNKNOWN_IDS,
    NGX_RIVET_CAUSE_OVERLOAD,
    NGX_RIVET_CAUSES
} ngx_rivet_cause_e;

/* Their names, as the error log has them. */
extern const char *const ngx_rivet_causes[NGX_RIVET_CAUSES];

typedef struct {
    uint64_t word[2];
} ngx_rivet_fingerprint_t;

typedef struct ngx_rivet_lookup_s ngx_rivet_lookup_t;

/* Zeroed and owned by the caller, like all that it points to. */
struct ngx_rivet_lookup_s {
    ngx_str_t         id;     /* a valid name */
    ngx_rivet_spec_t *create; /* makes the actor if there is none */
    struct sockaddr  *client; /* whose share of the store it uses; or NULL */
    void (*handler)(ngx_rivet_lookup_t *lookup);
    void *data;

    /*
     * "route" has failed. Unless another is known, the records are read again,
     * if they have not been since "failed_at".
     */
    ngx_msec_t failed_at;
    unsigned   route_failed : 1;

    /* Leaves an actor that has no live owner as it is, and trusts no doubt. */
    unsigned passive : 1;

    /* Reads the actor's record even if the route is known. */
    unsigned wants_record : 1;

    /* "No record" is as good as a route, and is kept like one. */
    unsigned keeps_absence : 1;

    /* "fingerprint" is from ngx_rivet_lookup_prepare(). */
    unsigned prepared : 1;

    /* The outcome. */

    unsigned           created : 1; /* this very lookup made the actor */
    unsigned           unsure : 1;  /* it may have, or may yet */
    unsigned           stale : 1;   /* the route is being revalidated */
    ngx_rivet_answer_e answer;
    ngx_rivet_route_t  route;
    ngx_rivet_cause_e  cause;  /* of NO_WORKER and UNAVAILABLE */
    ngx_str_t          reason; /* unless FOUND; valid until the next lookup */
    ngx_rivet_json_t  *record; /* if it exists; valid in the handler only */

    /* While it waits. */

    unsigned waiting : 1;
    unsigned in_line : 1;  /* for its turn to ask the store */
    unsigned doubtful : 1; /* "route" will do if no answer comes */

    /* The directory's own. */

    unsigned                starter : 1;
    unsigned                has_watched : 1; /* another process's fetch */
    ngx_msec_t              began;
    ngx_rivet_fingerprint_t fingerprint;
    ngx_uint_t              slot; /* of the fetch that it waits for */
    uint64_t                serial;
    ngx_queue_t             queue;
};

/* What a watcher follows: an actor, a worker, or workers becoming ready. */
typedef uint32_t ngx_rivet_topic_t;

#define NGX_RIVET_TOPIC_READY 1

#define ngx_rivet_worker_topic(ref) (2 + ngx_rivet_worker_index(ref))
#define ngx_rivet_actor_topic(fingerprint)                                     \
    ((uint32_t) (fingerprint)->word[1] | 0x80000000)

typedef struct ngx_rivet_watcher_s ngx_rivet_watcher_t;

/*
 * Zeroed and owned by the caller. The handler runs when the topic may have
 * changed, and must not make any watcher start or stop.
 */
struct ngx_rivet_watcher_s {
    void (*handler)(ngx_rivet_watcher_t *watcher);
    ngx_rivet_topic_t topic; /* 0 unless it is watching */
    ngx_queue_t       queue;
};

typedef enum {
    NGX_RIVET_EDIT_OK = 0,
    NGX_RIVET_EDIT_REFUSED,   /* by change() */
    NGX_RIVET_EDIT_INVALID,   /* the stored record is */
    NGX_RIVET_EDIT_TOO_LARGE, /* the new record would be */
    NGX_RIVET_EDIT_DENIED,    /* by the store, or the gateway does not write */
    NGX_RIVET_EDIT_FAILED     /* it may or may not be written and broadcast */
} ngx_rivet_edit_result_e;

typedef struct ngx_rivet_edit_s ngx_rivet_edit_t;

/*
 * Reads one record from the bucket and perhaps rewrites it: conditionally,
 * starting over if someone else was faster. What is written is applied on this
 * gateway, as is a worker that is read, and a write is broadcast before the
 * handler runs.
 */
struct ngx_rivet_edit_s {
    ngx_rivet_directory_t *directory;
    ngx_pool_t            *pool; /* the edit's own, gone after the handler */
    ngx_str_t              id;

    /*
     * Called after each read; NULL only reads. It changes the record's JSON
     * and returns NGX_OK to write it, NGX_DONE to leave it, NGX_DECLINED to
     * refuse, NGX_ABORT with a "reason" if the store failed it, or NGX_ERROR.
     * Or it returns NGX_AGAIN, and later passes one of those to
     * ngx_rivet_edit_resume(). Where there is no record it finds an actor that
     * is asleep, or a worker whose JSON is an empty object.
     */
    ngx_int_t (*change)(ngx_rivet_edit_t *edit);
    void (*handler)(ngx_rivet_edit_t *edit);
    void *data;

    /*
     * A worker's record as it probably is, with its "etag". If change() makes
     * a quiet write of it, that is tried before any read. change() may then be
     * called before ngx_rivet_edit_start() returns, and must answer at once.
     */
    ngx_str_t guess;

    unsigned quiet : 1;   /* no broadcast; change() may set it */
    unsigned routing : 1; /* the directory's own: see edit_announce() */

    unsigned           exists : 1;
    unsigned           written : 1;
    ngx_str_t          etag;
    ngx_rivet_actor_t  actor; /* whichever the edit is of */
    ngx_rivet_worker_t worker;

    ngx_rivet_edit_result_e result;
    ngx_str_t               reason;
};

/* Of an edit that has failed. */
#define ngx_rivet_edit_cause(edit)                                             \
    ((edit)->result >= NGX_RIVET_EDIT_DENIED ? NGX_RIVET_CAUSE_STORE           \
                                             : NGX_RIVET_CAUSE_RECORD)

typedef struct {
    ngx_atomic_t hits;
    ngx_atomic_t misses;
    ngx_atomic_t replays;
    ngx_atomic_t evictions;
    ngx_atomic_t placements;
    ngx_atomic_t expiries; /* workers that this gateway declared dead */
    ngx_atomic_t routes;
    ngx_atomic_t capacity; /* routes that the zone has places for */
} ngx_rivet_directory_stats_t;


ngx_rivet_directory_t *ngx_rivet_directory_create(
    ngx_conf_t *cf, ngx_rivet_directory_conf_t *conf, ngx_rivet_store_t *store,
    ngx_rivet_bus_t *bus);
ngx_int_t ngx_rivet_directory_start(ngx_rivet_directory_t *dir,
                                    ngx_cycle_t           *cycle);

/* In shared memory. Processes add their hits a few times a second. */
ngx_rivet_directory_stats_t *ngx_rivet_directory_stats(
    ngx_rivet_directory_t *dir);


/*
 * Optional. Most of a warm lookup is a wait for main memory, which starts here,
 * so that the caller can do other work meanwhile. Returns whether it succeeded.
 */
ngx_flag_t ngx_rivet_lookup_prepare(ngx_rivet_directory_t   *dir,
                                    const ngx_str_t         *id,
                                    ngx_rivet_fingerprint_t *fingerprint);

/*
 * NGX_OK: the outcome is there now. NGX_AGAIN: the handler runs once, later
 * and within a bounded time, unless the lookup is cancelled.
 */
ngx_int_t ngx_rivet_lookup(ngx_rivet_directory_t *dir,
                           ngx_rivet_lookup_t    *lookup);

/* Harmless at any time. */
void ngx_rivet_lookup_cancel(ngx_rivet_lookup_t *lookup);

/* Is a finished lookup's route still the known one, beyond doubt? No lock. */
ngx_flag_t ngx_rivet_lookup_holds(ngx_rivet_directory_t *dir,
                                  ngx_rivet_lookup_t    *lookup);

/*
 * Lookups that have one reason to wait are in one group, and groups get fair
 * shares. There is one for each worker whose routes failed, one for actors
 * that found no worker, and otherwise one for each client's address.
 */
ngx_uint_t ngx_rivet_lookup_group(ngx_rivet_directory_t *dir,
                                  ngx_rivet_lookup_t    *lookup);


/* In place of the topic that it was watching, if any. */
void ngx_rivet_watch(ngx_rivet_watcher_t *watcher, ngx_rivet_topic_t topic);

static ngx_inline void
ngx_rivet_unwatch(ngx_rivet_watcher_t *watcher)
{
    if (watcher->topic) {
        watcher->topic = 0;
        ngx_queue_remove(&watcher->queue);
    }
}

/* Runs the handlers of this process's watchers of the topic. */
void ngx_rivet_topic_tell(ngx_rivet_topic_t topic);


/* "id" is a valid name, and is copied. NULL if memory ran out. */
ngx_rivet_edit_t *ngx_rivet_edit_actor(ngx_rivet_directory_t *dir,
                                       const ngx_str_t       *id);
ngx_rivet_edit_t *ngx_rivet_edit_worker(ngx_rivet_directory_t *dir,
                                        const ngx_str_t       *id);

/* The handler runs once, within a bounded time, never before this returns. */
void ngx_rivet_edit_start(ngx_rivet_edit_t *edit);
void ngx_rivet_edit_resume(ngx_rivet_edit_t *edit, ngx_int_t rc);

/*
 * Gives the edit up: neither callback runs again, and it frees itself. A write
 * that was sent is still seen through and broadcast, so it must point to
 * nothing outside the edit's pool. Not for use from the edit's own callbacks.
 */
void ngx_rivet_edit_cancel(ngx_rivet_edit_t *edit);


/* Copies the worker, unless the gateway may have missed a change to it. */
ngx_flag_t ngx_rivet_worker_is_known(ngx_rivet_directory_t   *dir,
                                     const ngx_str_t         *id,
                                     ngx_rivet_worker_info_t *info);

/* Takes no lock. */
ngx_flag_t ngx_rivet_worker_is_alive(ngx_rivet_directory_t *dir,
                                     ngx_rivet_worker_ref_t ref);

/*
 * Does a failing store keep the worker from renewing its lease, and its actors
 * from moving? Takes no lock.
 */
ngx_flag_t ngx_rivet_worker_lacks_store(ngx_rivet_directory_t *dir,
                                        ngx_rivet_worker_ref_t ref);

/* Changes with the copy, but for "actors"; 0 if "ref" is bad. Takes no lock. */
ngx_uint_t ngx_rivet_worker_version(ngx_rivet_directory_t *dir,
                                    ngx_rivet_worker_ref_t ref);

/* Returns the version of the copy, or 0. */
ngx_uint_t ngx_rivet_worker_copy(ngx_rivet_directory_t   *dir,
                                 ngx_rivet_worker_ref_t   ref,
                                 ngx_rivet_worker_info_t *info);

/* Dead ones count until they are swept. Takes no lock. */
ngx_flag_t ngx_rivet_workers_are_full(ngx_rivet_directory_t *dir);

/* An array of ngx_rivet_worker_info_t, or NULL. */
ngx_array_t *ngx_rivet_workers_list(ngx_rivet_directory_t *dir,
                                    ngx_pool_t            *pool);

#endif
