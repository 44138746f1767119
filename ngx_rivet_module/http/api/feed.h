/*
 * The events of one pattern as the text of an event stream: formatted once in
 * each process, for all of its readers. Nothing here sees a request.
 */

#ifndef NGX_HTTP_RIVET_API_FEED_H
#define NGX_HTTP_RIVET_API_FEED_H

#include "broadcast/bus.h"


#define NGX_HTTP_RIVET_GAP "gap"

#define ngx_http_rivet_gap_text(reason)                                        \
    "event: " NGX_HTTP_RIVET_GAP "\ndata: {\"reason\":\"" reason "\"}\n\n"


typedef struct {
    size_t     backlog; /* how far a reader may fall behind */
    ngx_msec_t heartbeat;
} ngx_http_rivet_feed_conf_t;

typedef struct {
    /*
     * Set by the owner. It is posted when there is text to read, when the
     * reader has lost its place, and when the process begins to shut down.
     */
    ngx_event_t *wake;

    struct ngx_http_rivet_feed_s *feed;
    uint64_t                      offset;
    ngx_queue_t                   queue;
} ngx_http_rivet_reader_t;


/* "pattern" is copied. */
ngx_int_t ngx_http_rivet_feed_join(ngx_http_rivet_reader_t    *reader,
                                   ngx_rivet_bus_t            *bus,
                                   ngx_http_rivet_feed_conf_t *conf,
                                   const ngx_str_t            *pattern);

/* Harmless at any time. */
void ngx_http_rivet_feed_leave(ngx_http_rivet_reader_t *reader);

/* Has text been dropped that the reader had not read? It must then leave. */
ngx_flag_t ngx_http_rivet_feed_is_lost(ngx_http_rivet_reader_t *reader);

/* Adds to "b" what is unread and fits. Not for a reader that is lost. */
void ngx_http_rivet_feed_read(ngx_http_rivet_reader_t *reader, ngx_buf_t *b);

#endif
