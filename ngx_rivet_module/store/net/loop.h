/* libcurl's multi interface, driven by nginx's event loop. */

#ifndef NGX_RIVET_NET_LOOP_H
#define NGX_RIVET_NET_LOOP_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_event.h>

#include <curl/curl.h>


typedef struct {
    /* Set by the owner. It runs outside libcurl, so it may call into it. */
    void (*done)(CURL *easy, CURLcode code);

    CURLM            *multi;
    ngx_connection_t *connection;
    ngx_event_t       timer;
    unsigned          acting : 1;
} ngx_rivet_loop_t;


/* After fork(). Stopping is safe whether or not the start went through. */
ngx_int_t ngx_rivet_loop_start(ngx_rivet_loop_t *loop, ngx_log_t *log);
void      ngx_rivet_loop_stop(ngx_rivet_loop_t *loop);

#endif
