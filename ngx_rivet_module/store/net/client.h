/* HTTP requests with their answers in memory, over kept connections. */

#ifndef NGX_RIVET_NET_CLIENT_H
#define NGX_RIVET_NET_CLIENT_H

#include "store/net/loop.h"
#include "store/net/resolver.h"


typedef struct {
    ngx_rivet_loop_t     loop;
    ngx_rivet_resolver_t resolver;

    /* Set by the owner. */
    ngx_str_t  ca; /* with a NUL after it; empty for the system's */
    ngx_uint_t connections;
    ngx_msec_t connect_timeout;
    ngx_flag_t guarded; /* by ngx_rivet_address_is_allowed() */

    CURL     **spare;
    ngx_uint_t spares;
} ngx_rivet_client_t;

typedef struct ngx_rivet_call_s ngx_rivet_call_t;

struct ngx_rivet_call_s {
    /* Set by the caller. Nothing is copied; "pool" gets the answer. */

    ngx_pool_t        *pool;
    const char        *method;
    u_char            *url; /* whose origin ngx_rivet_endpoint_parse() takes */
    struct curl_slist *headers;
    ngx_str_t          payload;  /* its data is NULL if there is none */
    size_t             limit;    /* of a 200's body; others are cut short */
    ngx_msec_t         timeout;  /* 0 if the caller keeps the time */
    ngx_msec_t        *progress; /* set whenever some of the answer comes */
    void (*handler)(ngx_rivet_call_t *call);
    void *data;

    /* The outcome. */

    ngx_uint_t  status; /* 0 without a whole answer, unless "too_large" */
    ngx_str_t   body;   /* with a NUL after it */
    ngx_str_t   etag;
    ngx_str_t   region;
    time_t      date;
    time_t      modified;
    const char *failure; /* of status 0: the kind, then the particulars */
    char        detail[CURL_ERROR_SIZE];
    unsigned    too_large : 1;
    unsigned    forbidden : 1; /* an address was left out */

    ngx_rivet_client_t *client;
    CURL               *easy;
    size_t              room;
    ngx_msec_t          sent;
    ngx_event_t         lookup; /* set while it waits for addresses */
};


ngx_int_t ngx_rivet_client_start(ngx_rivet_client_t *client, ngx_log_t *log);

/* Calls that are under way must be aborted first. */
void ngx_rivet_client_stop(ngx_rivet_client_t *client);

/* Adds a header. The value must hold no line end. */
ngx_int_t ngx_rivet_call_header(ngx_rivet_call_t *call, const char *name,
                                const ngx_str_t *value);

/*
 * After NGX_OK the handler runs once, from the event loop. The call may then
 * be sent again, which frees the last answer's body.
 */
ngx_int_t ngx_rivet_call_send(ngx_rivet_client_t *client,
                              ngx_rivet_call_t   *call);

/* Does nothing to a call that is not under way. */
void ngx_rivet_call_abort(ngx_rivet_call_t *call);

#endif
