/* What rests on the order in which nginx writes its logs. */

#ifndef NGX_HTTP_RIVET_HOOKS_LOGS_H
#define NGX_HTTP_RIVET_HOOKS_LOGS_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

/*
 * After the configuration. nginx runs the handlers of the log phase in the
 * order of their array, with nothing in between.
 *
 * Test: client/logs, "no token appears in any log"
 */
ngx_int_t ngx_http_rivet_around_access_logs(ngx_conf_t         *cf,
                                            ngx_http_handler_pt first,
                                            ngx_http_handler_pt last);

/*
 * From init_module. A connection logs as its listener does, and then as its
 * location does; "levels" has the ngx_http_conf_ctx_t of each. nginx formats a
 * line once and hands the same buffer to each log of a chain, so one at the
 * head can edit it for the rest. Unlike a request's log handler, that sees the
 * message too, and requests that fail before any module runs.
 *
 * One cleanup of the cycle's pool unloads the module, and nginx logs after
 * that. Cleanups run last first, so one that is added here can undo the change.
 *
 * Test: client/logs, "no token appears in any log"
 * Test: client/neighbour, "reloads and stops cleanly at debug level"
 */
ngx_int_t ngx_http_rivet_edit_error_logs(ngx_cycle_t *cycle,
                                         ngx_array_t *levels,
                                         void (*edit)(ngx_str_t *line));

#endif
