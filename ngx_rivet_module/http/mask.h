/* Writes asterisks over tokens, in place, where they stand in Rivet's forms. */

#ifndef NGX_HTTP_RIVET_MASK_H
#define NGX_HTTP_RIVET_MASK_H

#include <ngx_config.h>
#include <ngx_core.h>

typedef struct {
    /* The path's first "@" counts, whatever segment is before it. */
    ngx_flag_t any_path;

    /* In a decoded path a token may hold slashes: this is its length. */
    size_t least;

    /*
     * If set, a value is masked past its first character that base64 and JWTs
     * do not have only if this says so. It gets the value as it is spelled.
     */
    ngx_flag_t (*is_token)(void *data, ngx_str_t value);
    void *data;
} ngx_http_rivet_mask_t;

/*
 * Masks the path's "/gateway/ID@TOKEN" and the query's "rvt-token=TOKEN".
 * Returns the decoded length of the longest token in the path.
 */
size_t ngx_http_rivet_mask_uri(const ngx_http_rivet_mask_t *mask,
                               const ngx_str_t             *uri);
void   ngx_http_rivet_mask_query(const ngx_http_rivet_mask_t *mask,
                                 ngx_str_t                    query);

#define ngx_http_rivet_mask_url(text, any, len)                                \
    ngx_http_rivet_mask_uri(                                                   \
        &(ngx_http_rivet_mask_t){ .any_path = (any), .least = (len) }, text)

/* For a line of words: those forms, header lines and lists of subprotocols. */
void ngx_http_rivet_mask_line(ngx_str_t *text);

/* Only "Authorization: Bearer TOKEN". */
void ngx_http_rivet_mask_bearer(ngx_str_t *text);

#endif
