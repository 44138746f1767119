/*
 * Token files: a token a line, then perhaps the scopes that it is limited to.
 * A word that begins with "#" ends the line.
 */

#ifndef NGX_HTTP_RIVET_TOKENS_H
#define NGX_HTTP_RIVET_TOKENS_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>


#define NGX_HTTP_RIVET_TOKEN_MAX 4096


typedef struct ngx_http_rivet_token_s ngx_http_rivet_token_t;

typedef struct {
    ngx_flag_t               off; /* "rivet_tokens off": everyone passes */
    ngx_http_rivet_token_t **buckets;
    ngx_uint_t               mask;
    uint64_t                 secret[2];
} ngx_http_rivet_tokens_t;


/*
 * Into the configuration's pool. A relative name starts at the configuration's
 * directory. Logs, and returns NULL, if the file is no good.
 */
ngx_http_rivet_tokens_t *ngx_http_rivet_tokens_load(ngx_conf_t      *cf,
                                                    const ngx_str_t *name);

/*
 * For modules that are merged after the main one: the "rivet_tokens" in force
 * in the location being merged. Without one, logs that "directive" needs it and
 * returns NULL.
 */
ngx_http_rivet_tokens_t *ngx_http_rivet_tokens_require(ngx_conf_t *cf,
                                                       const char *directive);

/*
 * NGX_OK, NGX_HTTP_UNAUTHORIZED for a missing or unknown token, or
 * NGX_HTTP_FORBIDDEN for one that is limited to other scopes. The time taken
 * does not grow with the file, or tell how much of a token was right.
 */
ngx_int_t ngx_http_rivet_tokens_check(ngx_http_rivet_tokens_t *tokens,
                                      const ngx_str_t         *token,
                                      const ngx_str_t         *scope);

/* What follows "Authorization: Bearer"; empty if there is no such header. */
ngx_str_t ngx_http_rivet_bearer(ngx_http_request_t *r);
ngx_str_t ngx_http_rivet_bearer_of(const ngx_str_t *value);

#endif
