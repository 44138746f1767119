/* The decisions of the log's protocol, which t/model checks. No I/O. */

#ifndef NGX_RIVET_RULES_H
#define NGX_RIVET_RULES_H

#include "broadcast/format.h"


/* A retired head stays for so long; a longer absence may miss a whole log. */
#define NGX_RIVET_RETIRED_STAY ((ngx_msec_t) 3600 * 1000)


/* What a writer has found under the number that it wants. */
typedef enum {
    NGX_RIVET_BATCH_UNSEEN = 0,
    NGX_RIVET_BATCH_OURS,
    NGX_RIVET_BATCH_THEIRS
} ngx_rivet_found_e;

typedef enum {
    NGX_RIVET_APPEND_STORE = 0, /* create the batch */
    NGX_RIVET_APPEND_ADOPT,     /* leave theirs, and take a later number */
    NGX_RIVET_APPEND_COVER,     /* advance the head */
    NGX_RIVET_APPEND_DONE,
    NGX_RIVET_APPEND_MOVE,   /* nobody will read it here: use a new log */
    NGX_RIVET_APPEND_UNKNOWN /* swept, so whose it was cannot be told */
} ngx_rivet_append_e;

typedef enum {
    NGX_RIVET_SWEEP_NOTHING = 0,
    NGX_RIVET_SWEEP_WRITE, /* the new head, then delete what it gives up */
    NGX_RIVET_SWEEP_REMOVE /* the batches, then the head */
} ngx_rivet_sweep_e;

typedef struct {
    time_t   idle; /* seconds since the head was written, by the store */
    uint64_t aged; /* batches up to this one were covered "retain" ago */
} ngx_rivet_ages_t;


/*
 * A reader that knew of batches up to "known", and has applied those up to
 * "position", finds "head". Returns why that is a gap, having moved "position"
 * to where reading goes on, or NULL.
 */
const char *ngx_rivet_rule_follow(const ngx_rivet_head_t *head, uint64_t known,
                                  uint64_t *position);

/* May this head, of which batches up to "position" are applied, vanish? */
ngx_flag_t ngx_rivet_rule_is_finished(const ngx_rivet_head_t *head,
                                      uint64_t                position);

/* Does a reader take a true notice of "batch"? See "noticed" in its state. */
ngx_flag_t ngx_rivet_rule_notice(const ngx_rivet_head_t *head, uint64_t noticed,
                                 uint64_t batch);

/*
 * A writer's next step for "batch". "had_head" says that the log has ever had
 * one. A swept number can be taken anew by a late writer, so ADOPT and DONE
 * hold only for a head that was read or written after the batch was found.
 */
ngx_rivet_append_e ngx_rivet_rule_append(const ngx_rivet_head_t *head,
                                         ngx_flag_t had_head, uint64_t batch,
                                         ngx_rivet_found_e found);

/* With WRITE, changes "head" to the one to write. */
ngx_rivet_sweep_e ngx_rivet_rule_sweep(ngx_rivet_head_t       *head,
                                       const ngx_rivet_ages_t *ages,
                                       ngx_msec_t              retain);

#endif
