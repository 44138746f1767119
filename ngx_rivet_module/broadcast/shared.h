/*
 * What the processes of a gateway share. A process may be killed at any
 * instruction, so each change is either one word or goes through a journal,
 * and the death of the lock's holder loses nothing.
 */

#ifndef NGX_RIVET_SHARED_H
#define NGX_RIVET_SHARED_H

#include "broadcast/bus.h"
#include "broadcast/notice/message.h"
#include "core/timer.h"
#include "core/wakeup.h"
#include "core/zone.h"


#define NGX_RIVET_QUEUE_SIZE   ((size_t) 4 * 1024 * 1024)
#define NGX_RIVET_FEED_SIZE    ((size_t) 2 * NGX_RIVET_BATCH_READ_MAX)
#define NGX_RIVET_INBOX_SIZE   ((size_t) 1024 * 1024)
#define NGX_RIVET_RECEIPTS     1024
#define NGX_RIVET_REASON_MAX   256
#define NGX_RIVET_CHANGES      3
#define NGX_RIVET_LOG_RANDOM   16    /* hex digits after the node's name */
#define NGX_RIVET_PUBLISH_WAIT 10000 /* ms */
#define NGX_RIVET_NOTICE_WAIT  2000  /* ms */

/* The gateway's own logs find room even when others have used it all. */
#define NGX_RIVET_SLOTS (NGX_RIVET_LOGS_MAX + 16)


/* What became of our notices to a log's gateway. */
typedef struct {
    ngx_rivet_name_t log; /* ours, of which these are the latest batches */
    uint64_t         sent;
    uint64_t         ended;
    uint64_t         confirmed;

    ngx_flag_t failing;  /* the last one was not confirmed */
    ngx_flag_t silent;   /* nor answered */
    ngx_flag_t replaced; /* a later gateway has its URL */
} ngx_rivet_peer_t;

/* How far one log has been read. A free slot has no name. */
typedef struct {
    ngx_rivet_name_t name;
    ngx_rivet_name_t etag; /* of the head */
    ngx_rivet_head_t head;
    uint64_t         position;
    ngx_flag_t       skip; /* the first poll found it: start at its end */

    /* The head covered batch "mark", or vanished, at the time "marked". */
    uint64_t   mark;
    ngx_msec_t marked;

    uint64_t noticed; /* no notice is wanted of the batches up to this one */
    ngx_rivet_contact_t contact;
    ngx_rivet_peer_t    peer;
} ngx_rivet_log_state_t;

/*
 * The gateway's log, and the batch under way: the queue from "start" to "end",
 * if that is anything. It is saved before the batch is sent, so that any
 * successor sends the same bytes under the same number.
 */
typedef struct {
    ngx_rivet_name_t  log;
    ngx_flag_t        had_head; /* ever */
    uint64_t          batch;
    ngx_atomic_t      start;
    ngx_atomic_uint_t end;
    ngx_msec_t        sealed;
    ngx_msec_t        debt; /* then: the time that recent batches have used */
    ngx_uint_t        receipts; /* ever issued */
} ngx_rivet_append_t;

/* What became of the queue from "start" to "end". */
typedef struct {
    ngx_atomic_uint_t start;
    ngx_atomic_uint_t end;
    ngx_rivet_name_t  log;
    uint64_t          batch; /* 0 if it failed */
    size_t            reason_len;
    u_char            reason[NGX_RIVET_REASON_MAX];
} ngx_rivet_receipt_t;

/* "size" is a whole number of words. */
typedef struct {
    volatile void *to;
    const void    *from;
    size_t         size;
} ngx_rivet_change_t;

typedef union {
    ngx_rivet_log_state_t slot;
    ngx_rivet_append_t    append;
    ngx_rivet_receipt_t   receipt;
} ngx_rivet_journal_value_t;

typedef struct {
    ngx_atomic_t              pending;
    ngx_rivet_change_t        changes[NGX_RIVET_CHANGES];
    ngx_rivet_journal_value_t values[NGX_RIVET_CHANGES];
} ngx_rivet_journal_t;

/* Words of type ngx_atomic_t may be read without the lock. */
typedef struct {
    ngx_rivet_lock_t      lock;
    ngx_rivet_journal_t   journal;
    ngx_rivet_bus_stats_t stats;

    ngx_atomic_t leader;
    ngx_atomic_t heartbeat;
    ngx_atomic_t stalls; /* leaders deposed since the last full poll */

    ngx_atomic_t listed;  /* when the last whole listing was asked for */
    ngx_atomic_t polled;  /* the same, of the last one that is all applied */
    ngx_atomic_t date;    /* of the last whole listing, by the store */
    ngx_atomic_t started; /* from now on, a new log is read from batch 1 */
    ngx_atomic_t ready;
    ngx_atomic_t hasten;      /* someone waits for the next listing */
    ngx_atomic_t gap_pending; /* a gap is yet to be applied */

    /* What the error log was last told. */
    ngx_atomic_t blind;
    ngx_atomic_t crowded;
    ngx_atomic_t strays;

    /* Made with the zone. The URL is the configuration's, and not here. */
    ngx_rivet_contact_t contact;
    u_char              secret[NGX_RIVET_KEY_LEN];

    /* The rings are addressed by offsets that only grow. */
    ngx_atomic_t      queue_end;
    ngx_atomic_t      inbox_start;
    ngx_atomic_t      inbox_end;
    ngx_atomic_t      feed_end;
    ngx_atomic_uint_t feed_touched; /* past the end, if a leader died writing */

    ngx_rivet_append_t append;
    ngx_atomic_t       slots_used;

    ngx_rivet_receipt_t   receipts[NGX_RIVET_RECEIPTS];
    ngx_rivet_log_state_t slots[NGX_RIVET_SLOTS];
    u_char                queue[NGX_RIVET_QUEUE_SIZE]; /* events to write */
    u_char                feed[NGX_RIVET_FEED_SIZE];   /* events applied */
    u_char                inbox[NGX_RIVET_INBOX_SIZE]; /* notices */
} ngx_rivet_bus_zone_t;

typedef struct {
    ngx_msec_t poll; /* the longest that it gets */
    ngx_msec_t batch;
    ngx_msec_t retain;
    ngx_msec_t max_lag; /* 0 is off */
    ngx_msec_t hint;    /* the shortest that it gets; 0 is off */
    ngx_uint_t burst;   /* events that need not wait for "batch" */
    ngx_flag_t fixed_poll;
    ngx_flag_t fixed_hint;
} ngx_rivet_timing_t;

/* One process's handle on the above. */
struct ngx_rivet_bus_s {
    ngx_str_t          node;
    ngx_str_t          url; /* may be empty */
    ngx_rivet_timing_t timing;
    unsigned           has_timing : 1;
    unsigned           running : 1;
    ngx_rivet_store_t *store;
    ngx_rivet_zone_t   zone;

    ngx_log_t           *log;
    ngx_event_t          tick; /* holds up an exit unless it is cancelable */
    ngx_rivet_listener_t listener;
    ngx_queue_t          watches;
    ngx_msec_t           serving; /* when it last ran without "ngx_exiting" */
    ngx_atomic_uint_t    claim;   /* what it wrote to "leader", or 0 */

    struct ngx_rivet_subscribers_s *subscribers;
    struct ngx_rivet_publishers_s  *publishers;
    struct ngx_rivet_leader_s      *leader;
};


#define ngx_rivet_shared(bus) ((ngx_rivet_bus_zone_t *) (bus)->zone.block)

#define ngx_rivet_offset_is_after(a, b) ((ngx_atomic_int_t) ((a) - (b)) > 0)


ngx_int_t ngx_rivet_shared_init(ngx_rivet_zone_t *zone, ngx_log_t *log);

/* Also completes the change that a dead holder had begun. */
void ngx_rivet_shared_lock(ngx_rivet_bus_zone_t *shared);

#define ngx_rivet_shared_unlock(shared) ngx_rivet_unlock(&(shared)->lock)

/* Takes the lock, unless this process has lost the lead. */
ngx_int_t ngx_rivet_shared_lock_as_leader(ngx_rivet_bus_t *bus);

/* Makes all of the changes or none. The lock is held. */
void ngx_rivet_shared_change(ngx_rivet_bus_zone_t     *shared,
                             const ngx_rivet_change_t *changes, ngx_uint_t n);

void ngx_rivet_ring_write(u_char *ring, size_t size, ngx_atomic_uint_t offset,
                          const ngx_str_t *from);
void ngx_rivet_ring_read(const u_char *ring, size_t size,
                         ngx_atomic_uint_t offset, const ngx_str_t *to);

#endif
