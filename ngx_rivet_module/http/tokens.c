#include "http/tokens.h"

#include <openssl/crypto.h>

#include "core/digest.h"
#include "core/disk.h"
#include "core/text.h"


#define NGX_HTTP_RIVET_TOKEN_FILE_MAX ((size_t) 64 * 1024 * 1024)


struct ngx_http_rivet_token_s {
    ngx_str_t               text;
    ngx_str_t               scopes; /* the rest of the line */
    ngx_http_rivet_token_t *next;
};


/*
 * The hash is keyed, so the length of a chain, which timing could reveal, says
 * nothing about the tokens in it.
 */
static ngx_http_rivet_token_t **
ngx_http_rivet_tokens_bucket(ngx_http_rivet_tokens_t *tokens,
                             const ngx_str_t         *text)
{
    size_t   i;
    uint64_t hash = tokens->secret[0], word;

    for (i = 0; i < text->len; i += sizeof(word)) {

        if (text->len - i >= sizeof(word)) {
            ngx_memcpy(&word, text->data + i, sizeof(word));

        } else {
            word = 0;
            ngx_memcpy(&word, text->data + i, text->len - i);
        }

        hash = (hash ^ word) * (tokens->secret[1] | 1);
        hash ^= hash >> 32;
    }

    hash *= tokens->secret[1] | 1;

    return &tokens->buckets[(hash >> 32) & tokens->mask];
}


/* Takes the next word off "line"; an empty one at its end or at a comment. */
static ngx_str_t
ngx_http_rivet_tokens_word(ngx_str_t *line)
{
    ngx_rivet_text_trim(line);

    return line->len && line->data[0] == '#' ? (ngx_str_t) ngx_null_string
                                             : ngx_rivet_text_cut(line, ' ');
}


static const char *
ngx_http_rivet_tokens_fault(ngx_str_t line)
{
    size_t    i;
    ngx_str_t word;

    do {
        word = ngx_http_rivet_tokens_word(&line);

        if (word.len > NGX_HTTP_RIVET_TOKEN_MAX) {
            return "a token of at most 4096 characters";
        }

        for (i = 0; i < word.len; i++) {
            if (word.data[i] <= ' ' || word.data[i] > '~') {
                return "printable ASCII, in a file saved as UTF-8";
            }
        }

    } while (word.len);

    return NULL;
}


static ngx_int_t
ngx_http_rivet_tokens_add(ngx_pool_t *pool, ngx_http_rivet_tokens_t *tokens,
                          ngx_str_t line)
{
    ngx_str_t               text = ngx_http_rivet_tokens_word(&line);
    ngx_http_rivet_token_t *token, **bucket;

    if (text.len == 0) {
        return NGX_DECLINED;
    }

    token = ngx_palloc(pool, sizeof(ngx_http_rivet_token_t));
    if (token == NULL) {
        return NGX_ERROR;
    }

    bucket = ngx_http_rivet_tokens_bucket(tokens, &text);

    token->text = text;
    token->scopes = line;
    token->next = *bucket;
    *bucket = token;

    return NGX_OK;
}


/* Leaves LF as the only line end and space as the only blank. */
static void
ngx_http_rivet_tokens_normalize(ngx_str_t *text)
{
    u_char *p;

    for (p = text->data; p < text->data + text->len; p++) {
        if (*p == '\t' || *p == CR) {
            *p = *p == CR && p[1] != LF ? LF : ' ';
        }
    }
}


static ngx_http_rivet_tokens_t *
ngx_http_rivet_tokens_create(ngx_pool_t *pool, ngx_str_t text)
{
    u_char                   seed[64], digest[NGX_RIVET_DIGEST_LEN];
    ngx_str_t                part = { sizeof(seed), seed };
    ngx_uint_t               lines, size = 1;
    ngx_http_rivet_tokens_t *tokens;

    for (lines = 1; text.len; lines++) {
        (void) ngx_rivet_text_cut(&text, LF);
        size *= lines > size ? 2 : 1;
    }

    tokens = ngx_pcalloc(pool, sizeof(ngx_http_rivet_tokens_t));

    if (tokens == NULL || ngx_rivet_random_hex(seed, sizeof(seed)) != NGX_OK
        || ngx_rivet_digest(digest, &part, 1) != NGX_OK)
    {
        return NULL;
    }

    ngx_memcpy(tokens->secret, digest, sizeof(tokens->secret));

    tokens->mask = size - 1;
    tokens->buckets = ngx_pcalloc(pool, size * sizeof(void *));

    return tokens->buckets ? tokens : NULL;
}


static ngx_int_t
ngx_http_rivet_tokens_parse(ngx_conf_t *cf, ngx_http_rivet_tokens_t *tokens,
                            ngx_str_t *name, ngx_str_t text)
{
    ngx_int_t   rc;
    ngx_str_t   line;
    ngx_uint_t  number, count = 0;
    const char *expected;

    for (number = 1; text.len; number++) {
        line = ngx_rivet_text_cut(&text, LF);
        expected = ngx_http_rivet_tokens_fault(line);

        if (expected) {
            ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                               "invalid line %ui of token file \"%V\", "
                               "expected %s",
                               number, name, expected);
            return NGX_ERROR;
        }

        rc = ngx_http_rivet_tokens_add(cf->pool, tokens, line);

        if (rc == NGX_ERROR) {
            return NGX_ERROR;
        }

        count += rc == NGX_OK;
    }

    /* not an error, or the last token could not be revoked by a reload */

    if (count == 0) {
        ngx_conf_log_error(NGX_LOG_WARN, cf, 0,
                           "token file \"%V\" has no tokens, so every caller "
                           "is refused",
                           name);
    }

    return NGX_OK;
}


ngx_http_rivet_tokens_t *
ngx_http_rivet_tokens_load(ngx_conf_t *cf, const ngx_str_t *name)
{
    ngx_err_t                err;
    ngx_str_t                path = ngx_rivet_text_copy(cf->pool, name);
    ngx_rivet_disk_file_t    file;
    ngx_http_rivet_tokens_t *tokens;

    if (path.data == NULL || ngx_conf_full_name(cf->cycle, &path, 1) != NGX_OK)
    {
        return NULL;
    }

    err = ngx_rivet_disk_read(cf->pool, path.data, 0,
                              NGX_HTTP_RIVET_TOKEN_FILE_MAX, &file);

    if (err == NGX_EISDIR || err == EFBIG) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, 0,
                           "invalid token file \"%V\", expected a regular "
                           "file of at most 64m",
                           &path);
        return NULL;
    }

    if (err) {
        ngx_conf_log_error(NGX_LOG_EMERG, cf, err,
                           "cannot open token file \"%V\"", &path);
        return NULL;
    }

    ngx_http_rivet_tokens_normalize(&file.text);

    tokens = ngx_http_rivet_tokens_create(cf->pool, file.text);

    if (tokens == NULL
        || ngx_http_rivet_tokens_parse(cf, tokens, &path, file.text) != NGX_OK)
    {
        return NULL;
    }

    return tokens;
}


static ngx_flag_t
ngx_http_rivet_tokens_allow(ngx_str_t scopes, const ngx_str_t *scope)
{
    ngx_str_t word = ngx_http_rivet_tokens_word(&scopes);

    if (word.len == 0) {
        return 1;
    }

    while (word.len && !ngx_rivet_text_equal(&word, scope)) {
        word = ngx_http_rivet_tokens_word(&scopes);
    }

    return word.len != 0;
}


ngx_int_t
ngx_http_rivet_tokens_check(ngx_http_rivet_tokens_t *tokens,
                            const ngx_str_t *token, const ngx_str_t *scope)
{
    ngx_int_t               rc = NGX_HTTP_UNAUTHORIZED;
    ngx_http_rivet_token_t *known;

    if (tokens->off) {
        return NGX_OK;
    }

    for (known = *ngx_http_rivet_tokens_bucket(tokens, token); known;
         known = known->next)
    {
        if (known->text.len != token->len
            || CRYPTO_memcmp(known->text.data, token->data, token->len) != 0)
        {
            continue;
        }

        if (known->scopes.len == 0
            || ngx_http_rivet_tokens_allow(known->scopes, scope)) {
            return NGX_OK;
        }

        rc = NGX_HTTP_FORBIDDEN;
    }

    return rc;
}


ngx_str_t
ngx_http_rivet_bearer_of(const ngx_str_t *value)
{
    size_t    len = sizeof("Bearer ") - 1;
    ngx_str_t token = ngx_null_string;

    if (value->len > len
        && ngx_strncasecmp(value->data, (u_char *) "Bearer ", len) == 0)
    {
        token.data = value->data + len;
        token.len = value->len - len;

        ngx_rivet_text_trim(&token);
    }

    return token;
}


ngx_str_t
ngx_http_rivet_bearer(ngx_http_request_t *r)
{
    ngx_table_elt_t *h = r->headers_in.authorization;

    return h ? ngx_http_rivet_bearer_of(&h->value)
             : (ngx_str_t) ngx_null_string;
}
