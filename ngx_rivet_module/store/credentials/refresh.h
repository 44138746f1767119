/* One attempt to get keys from a source. */

#ifndef NGX_RIVET_CREDENTIALS_REFRESH_H
#define NGX_RIVET_CREDENTIALS_REFRESH_H

#include "store/net/client.h"
#include "store/credentials/source.h"


typedef struct ngx_rivet_refresh_s ngx_rivet_refresh_t;

struct ngx_rivet_refresh_s {
    /* Set by the owner. A shared file needs no client. */

    ngx_rivet_source_t *source;
    ngx_rivet_keys_t   *keys; /* left alone by a failure */
    ngx_rivet_client_t *client;
    ngx_log_t          *log;

    /* "error" is NULL, or holds no secret and lasts until the return. */
    void (*handler)(ngx_rivet_refresh_t *refresh, const char *error);

    ngx_pool_t      *pool; /* set while an attempt is under way */
    ngx_rivet_call_t call;
    ngx_str_t        token;
    void (*step)(ngx_rivet_refresh_t *refresh, ngx_str_t *answer);
};


/* The handler runs once, perhaps before this returns. */
void ngx_rivet_refresh_begin(ngx_rivet_refresh_t *refresh);

void ngx_rivet_refresh_abort(ngx_rivet_refresh_t *refresh);

#endif
