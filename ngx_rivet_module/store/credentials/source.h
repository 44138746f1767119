/* Where keys come from. It is chosen once, and no failure changes it. */

#ifndef NGX_RIVET_CREDENTIALS_SOURCE_H
#define NGX_RIVET_CREDENTIALS_SOURCE_H

#include "store/credentials/keys.h"


typedef enum {
    NGX_RIVET_SOURCE_ENV = 0,
    NGX_RIVET_SOURCE_WEB_IDENTITY,
    NGX_RIVET_SOURCE_FILE,
    NGX_RIVET_SOURCE_CONTAINER,
    NGX_RIVET_SOURCE_IMDS
} ngx_rivet_source_e;

/* Strings that are set have a NUL after them. */
typedef struct {
    ngx_rivet_source_e kind;
    ngx_str_t          name;  /* for the log; it tells identities apart */
    const char        *error; /* why it can give no keys, or NULL */

    ngx_str_t url;
    ngx_str_t path;    /* of the shared file, or of a token's */
    ngx_str_t who;     /* the profile, or the role */
    ngx_str_t session; /* the role's */
    ngx_str_t token;   /* for a container's agent */
} ngx_rivet_source_t;


/*
 * "name" is the value of "credentials=", or empty. Keys in the environment go
 * straight into "keys". Does no I/O beyond looking for the usual shared file.
 */
ngx_int_t ngx_rivet_source_choose(ngx_conf_t *cf, ngx_rivet_source_t *source,
                                  ngx_str_t *name, ngx_str_t *region,
                                  ngx_rivet_keys_t *keys);

#endif
