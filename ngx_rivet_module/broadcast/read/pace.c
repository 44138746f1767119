#include "broadcast/read/pace.h"


ngx_rivet_pace_t
ngx_rivet_pace(ngx_rivet_logs_t *logs)
{
    ngx_flag_t          bare = 0;
    ngx_rivet_log_t    *log = NULL;
    ngx_rivet_bus_t    *bus = logs->task.bus;
    ngx_rivet_timing_t *timing = &bus->timing;
    ngx_rivet_pace_t    pace = { timing->poll, timing->hint, bus->url.len };

    while (!bare && (log = ngx_rivet_logs_next(logs, log)) != NULL) {
        bare = log->state.head.kind == NGX_RIVET_HEAD_BARE;

        if (bare
            || (log->state.head.kind == NGX_RIVET_HEAD_OPEN
                && log->state.noticed < log->state.head.last
                && !ngx_rivet_log_is_own(bus, ngx_rivet_log_name(log))))
        {
            pace.noticed = 0;
        }
    }

    if (pace.noticed && !timing->fixed_hint) {
        pace.hint = NGX_RIVET_HINT_NOTICED;
    }

    if (!pace.noticed && !timing->fixed_poll) {
        pace.poll = bare || timing->hint == 0
                        ? NGX_RIVET_POLL_FAST
                        : ngx_min(pace.poll, NGX_RIVET_POLL_HINTED);
    }

    return pace;
}
