/* A set of AWS keys, and the documents that they come in. No I/O. */

#ifndef NGX_RIVET_CREDENTIALS_KEYS_H
#define NGX_RIVET_CREDENTIALS_KEYS_H

#include <ngx_config.h>
#include <ngx_core.h>


#define NGX_RIVET_KEY_ID_MAX 256
#define NGX_RIVET_SECRET_MAX 256
#define NGX_RIVET_TOKEN_MAX  8192


/* Strings that end in NUL; no pointers, so it can lie in shared memory. */
typedef struct {
    u_char id[NGX_RIVET_KEY_ID_MAX + 1]; /* empty if there are no keys */
    u_char secret[NGX_RIVET_SECRET_MAX + 1];
    u_char token[NGX_RIVET_TOKEN_MAX + 1];
    time_t expires; /* 0: never */
} ngx_rivet_keys_t;


/*
 * These return NULL, or what is wrong in words that hold no secret; "keys" is
 * then as it was.
 */

const char *ngx_rivet_keys_set(ngx_rivet_keys_t *keys, ngx_str_t id,
                               ngx_str_t secret, ngx_str_t token);

/* A shared credentials file. */
const char *ngx_rivet_keys_from_profile(ngx_rivet_keys_t *keys,
                                        const ngx_str_t  *text,
                                        const ngx_str_t  *profile);

/* The answer of a container's or an instance's metadata service. */
const char *ngx_rivet_keys_from_json(ngx_rivet_keys_t *keys,
                                     const ngx_str_t *text, ngx_pool_t *pool);

/* The answer to AssumeRoleWithWebIdentity. */
const char *ngx_rivet_keys_from_xml(ngx_rivet_keys_t *keys,
                                    const ngx_str_t *text, ngx_pool_t *pool);

/* Is it printable ASCII, and so fit for a header? */
ngx_flag_t ngx_rivet_keys_is_printable(const ngx_str_t *text);

#endif
