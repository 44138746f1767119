/* The control API: what its endpoints share. */

#ifndef NGX_HTTP_RIVET_API_API_H
#define NGX_HTTP_RIVET_API_API_H

#include "core/zone.h"
#include "http/api/feed.h"
#include "http/module.h"
#include "http/reply.h"
#include "http/wait.h"
#include "settings/settings.h"


typedef struct {
    ngx_rivet_settings_t *settings;
    ngx_flag_t            followed; /* there is a "rivet_config" */
    ngx_rivet_zone_t      renewals;
} ngx_http_rivet_api_main_conf_t;

typedef struct {
    ngx_str_t                   prefix; /* data is NULL without "rivet_api" */
    ngx_http_rivet_tokens_t    *tokens;
    ngx_http_rivet_feed_conf_t *feed;
} ngx_http_rivet_api_loc_conf_t;

/* One request that has been let in, with its body read. */
typedef struct {
    ngx_http_request_t         *request;
    ngx_http_rivet_main_conf_t *gateway;
    ngx_rivet_settings_t       *settings;

    const struct ngx_http_rivet_endpoint_s *endpoint;

    ngx_str_t  name; /* what follows the endpoint in the path; valid for it */
    ngx_str_t  body;
    ngx_str_t  from;       /* the query's parameters */
    off_t      generation; /* -1 if it is not given */
    ngx_flag_t force;
    ngx_flag_t wait;

    ngx_rivet_transfer_t *transfer;
} ngx_http_rivet_call_t;


extern ngx_module_t ngx_http_rivet_api_module;


char *ngx_http_rivet_config(ngx_conf_t *cf, ngx_command_t *cmd, void *conf);

ngx_int_t ngx_http_rivet_api_handler(ngx_http_request_t *r);

/* Begins a call, whose answer will not be cached. NULL if memory ran out. */
ngx_http_rivet_call_t *ngx_http_rivet_api_call(ngx_http_request_t *r);

/*
 * These return NGX_DECLINED to let the request go on, or else have answered.
 * With a NULL "scope", any known token will do.
 */
ngx_int_t ngx_http_rivet_api_check_token(ngx_http_request_t      *r,
                                         ngx_http_rivet_tokens_t *tokens,
                                         const ngx_str_t         *scope);
ngx_int_t ngx_http_rivet_api_check_writable(ngx_http_request_t *r);
ngx_int_t ngx_http_rivet_api_state_admit(ngx_http_rivet_call_t *call);

ngx_flag_t ngx_http_rivet_api_is_state_name(const ngx_str_t *name);

/* Answers 405. */
ngx_int_t ngx_http_rivet_api_not_allowed(ngx_http_request_t *r,
                                         const ngx_str_t    *path,
                                         const ngx_str_t    *allow);

/* The endpoints return as content handlers do. */
ngx_int_t ngx_http_rivet_api_publish(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_notice(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_subscribe(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_workers(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_actors(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_rebalance(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_page(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_all_workers(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_state(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_alarms(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_config(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_status(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_metrics(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_dashboard(ngx_http_rivet_call_t *call);
ngx_int_t ngx_http_rivet_api_ready(ngx_http_rivet_call_t *call);

/* Parses the body. On NULL, "rc" is what to finalize the request with. */
ngx_rivet_json_t *ngx_http_rivet_api_json(ngx_http_rivet_call_t *call,
                                          ngx_pool_t *pool, ngx_int_t *rc);

/* Answers 503, with "Retry-After", and counts it. */
ngx_int_t ngx_http_rivet_api_fail(ngx_http_rivet_call_t *call,
                                  ngx_rivet_cause_e cause, const char *what,
                                  const ngx_str_t *reason);

#define ngx_http_rivet_api_unavailable(call, what, reason)                     \
    ngx_http_rivet_api_fail(call, NGX_RIVET_CAUSE_STORE, what, reason)

/* Has the gateway polled, and read its settings, since it started? */
#define ngx_http_rivet_api_is_ready(call)                                      \
    (ngx_rivet_bus_is_ready((call)->gateway->bus)                              \
     && ngx_rivet_settings_are_ready((call)->settings))

#endif
