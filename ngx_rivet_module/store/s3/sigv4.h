/* AWS Signature Version 4, for S3. No I/O. */

#ifndef NGX_RIVET_S3_SIGV4_H
#define NGX_RIVET_S3_SIGV4_H

#include "core/digest.h"
#include "store/credentials/keys.h"


#define NGX_RIVET_SIGV4_HEADERS 12 /* with the four that signing adds */


/* Keeps the signing key, which changes only with the day and the secret. */
typedef struct {
    ngx_str_t region; /* set by the owner; the rest starts as zeros */
    u_char    day[sizeof("20240506") - 1];
    u_char    secret[sizeof("AWS4") + NGX_RIVET_SECRET_MAX];
    u_char    key[NGX_RIVET_DIGEST_LEN];
} ngx_rivet_signer_t;

typedef struct {
    const char *method;
    ngx_str_t   path;  /* escaped */
    ngx_str_t   query; /* escaped, and sorted by name */
    ngx_str_t   payload;
    time_t      time;

    ngx_uint_t   nheaders;
    ngx_keyval_t headers[NGX_RIVET_SIGV4_HEADERS];
} ngx_rivet_sigv4_t;


/*
 * Adds a header, unless its value is empty; nothing is copied. Names must be
 * lower-case, and come in order, all of them before "x-amz-".
 */
void ngx_rivet_sigv4_header(ngx_rivet_sigv4_t *request, const char *name,
                            ngx_str_t value);

/* Adds the x-amz-* headers, signs every header, and adds "authorization". */
ngx_int_t ngx_rivet_sigv4_sign(ngx_rivet_signer_t *signer,
                               ngx_rivet_keys_t   *keys,
                               ngx_rivet_sigv4_t *request, ngx_pool_t *pool);

/* Writes up to three bytes for each of "text", and returns the end. */
u_char *ngx_rivet_sigv4_escape_path(u_char *p, const ngx_str_t *text);

#endif
