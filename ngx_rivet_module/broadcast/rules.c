#include "broadcast/rules.h"


/* Seconds beyond the stay, for a reader whose listing is slow to arrive. */
#define NGX_RIVET_RETIRED_GRACE 60


const char *
ngx_rivet_rule_follow(const ngx_rivet_head_t *head, uint64_t known,
                      uint64_t *position)
{
    if (*position + 1 < head->first) {
        *position = head->first - 1;
        return "batches were swept before they were read";
    }

    if (head->last < known) {
        *position = ngx_min(*position, head->last);
        return "its head went back";
    }

    return NULL;
}


ngx_flag_t
ngx_rivet_rule_is_finished(const ngx_rivet_head_t *head, uint64_t position)
{
    return head->kind == NGX_RIVET_HEAD_RETIRED && position >= head->last;
}


ngx_flag_t
ngx_rivet_rule_notice(const ngx_rivet_head_t *head, uint64_t noticed,
                      uint64_t batch)
{
    return head->kind == NGX_RIVET_HEAD_OPEN && batch > noticed;
}


ngx_rivet_append_e
ngx_rivet_rule_append(const ngx_rivet_head_t *head, ngx_flag_t had_head,
                      uint64_t batch, ngx_rivet_found_e found)
{
    if (head->kind == NGX_RIVET_HEAD_BROKEN
        || (head->kind == NGX_RIVET_HEAD_NONE && had_head)
        || (head->kind == NGX_RIVET_HEAD_RETIRED && head->last < batch))
    {
        return NGX_RIVET_APPEND_MOVE;
    }

    if (batch < head->first) {
        return NGX_RIVET_APPEND_UNKNOWN;
    }

    if (found == NGX_RIVET_BATCH_UNSEEN) {
        return NGX_RIVET_APPEND_STORE;
    }

    if (found == NGX_RIVET_BATCH_THEIRS) {
        return NGX_RIVET_APPEND_ADOPT;
    }

    /* retiring never advances a head: an open one has covered it before */

    return head->last < batch ? NGX_RIVET_APPEND_COVER : NGX_RIVET_APPEND_DONE;
}


ngx_rivet_sweep_e
ngx_rivet_rule_sweep(ngx_rivet_head_t *head, const ngx_rivet_ages_t *ages,
                     ngx_msec_t retain)
{
    ngx_flag_t idle;

    /* the store's times are cut to whole seconds */

    idle = ages->idle > (time_t) ((retain + 999) / 1000);

    if (head->kind == NGX_RIVET_HEAD_RETIRED
        && (idle || head->first > head->last)
        && ages->idle > (time_t) (NGX_RIVET_RETIRED_STAY / 1000
                                  + NGX_RIVET_RETIRED_GRACE))
    {
        return NGX_RIVET_SWEEP_REMOVE;
    }

    if (head->kind != NGX_RIVET_HEAD_OPEN || ages->aged > head->last
        || (!idle && ages->aged < head->first))
    {
        return NGX_RIVET_SWEEP_NOTHING;
    }

    head->first = (idle ? head->last : ages->aged) + 1;

    if (head->first > head->last) {
        head->kind = NGX_RIVET_HEAD_RETIRED;
    }

    return NGX_RIVET_SWEEP_WRITE;
}
