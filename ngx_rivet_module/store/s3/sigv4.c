#include "store/s3/sigv4.h"
#include "core/text.h"

#include <openssl/hmac.h>


u_char *
ngx_rivet_sigv4_escape_path(u_char *p, const ngx_str_t *text)
{
    u_char *c;

    for (c = text->data; c < text->data + text->len; c++) {
        p = *c == '/'
                ? ngx_cpymem(p, c, 1)
                : (u_char *) ngx_escape_uri(p, c, 1, NGX_ESCAPE_URI_COMPONENT);
    }

    return p;
}


/* "mac" may be "key". */

static ngx_int_t
ngx_rivet_sigv4_hmac(u_char *mac, u_char *key, size_t len,
                     const ngx_str_t *text)
{
    u_char out[NGX_RIVET_DIGEST_LEN];

    if (!HMAC(EVP_sha256(), key, (int) len, text->data, text->len, out, NULL)) {
        return NGX_ERROR;
    }

    ngx_memcpy(mac, out, sizeof(out));

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_sigv4_derive(ngx_rivet_signer_t *signer, u_char *secret, u_char *date)
{
    u_char    *from = signer->secret;
    size_t     len;
    ngx_uint_t i;
    ngx_str_t  steps[] = { { sizeof(signer->day), date },
                           signer->region,
                           ngx_string("s3"),
                           ngx_string("aws4_request") };

    if (ngx_memcmp(signer->day, date, sizeof(signer->day)) == 0
        && ngx_strcmp(signer->secret + sizeof("AWS4") - 1, secret) == 0)
    {
        return NGX_OK;
    }

    signer->day[0] = '\0';
    len = ngx_sprintf(from, "AWS4%s%Z", secret) - from - 1;

    for (i = 0; i < sizeof(steps) / sizeof(steps[0]); i++) {
        if (ngx_rivet_sigv4_hmac(signer->key, from, len, &steps[i]) != NGX_OK) {
            return NGX_ERROR;
        }

        from = signer->key;
        len = sizeof(signer->key);
    }

    ngx_memcpy(signer->day, date, sizeof(signer->day));

    return NGX_OK;
}


static const char *
ngx_rivet_sigv4_headers(ngx_rivet_keys_t *keys)
{
    return keys->token[0]
               ? "host;x-amz-content-sha256;x-amz-date;x-amz-security-token"
               : "host;x-amz-content-sha256;x-amz-date";
}


static ngx_int_t
ngx_rivet_sigv4_hash_request(u_char *digest, ngx_rivet_keys_t *keys,
                             ngx_rivet_sigv4_t *request)
{
    const char *headers = ngx_rivet_sigv4_headers(keys);
    ngx_str_t   line = ngx_string("\nx-amz-security-token:");

    ngx_str_t parts[] = { { ngx_strlen(request->method),
                            (u_char *) request->method },
                          ngx_string("\n"),
                          request->path,
                          ngx_string("\n"),
                          request->query,
                          ngx_string("\nhost:"),
                          request->host,
                          ngx_string("\nx-amz-content-sha256:"),
                          request->payload_hash,
                          ngx_string("\nx-amz-date:"),
                          request->date,
                          { keys->token[0] ? line.len : 0, line.data },
                          { ngx_strlen(keys->token), keys->token },
                          ngx_string("\n\n"),
                          { ngx_strlen(headers), (u_char *) headers },
                          ngx_string("\n"),
                          request->payload_hash };

    return ngx_rivet_digest(digest, parts, sizeof(parts) / sizeof(parts[0]));
}


static ngx_int_t
ngx_rivet_sigv4_describe(ngx_rivet_sigv4_t *request, ngx_pool_t *pool)
{
    u_char   digest[NGX_RIVET_DIGEST_LEN];
    ngx_tm_t tm;

    if (ngx_rivet_digest(digest, &request->payload, 1) != NGX_OK) {
        return NGX_ERROR;
    }

    ngx_gmtime(request->time, &tm);

    request->date = ngx_rivet_text_format(
        pool, "%4d%02d%02dT%02d%02d%02dZ", tm.ngx_tm_year, tm.ngx_tm_mon,
        tm.ngx_tm_mday, tm.ngx_tm_hour, tm.ngx_tm_min, tm.ngx_tm_sec);

    request->payload_hash =
        ngx_rivet_text_format(pool, "%*xs", sizeof(digest), digest);

    return request->date.data && request->payload_hash.data ? NGX_OK
                                                            : NGX_ERROR;
}


ngx_int_t
ngx_rivet_sigv4_sign(ngx_rivet_signer_t *signer, ngx_rivet_keys_t *keys,
                     ngx_rivet_sigv4_t *request, ngx_pool_t *pool)
{
    u_char    digest[NGX_RIVET_DIGEST_LEN];
    ngx_str_t scope, text;

    if (ngx_rivet_sigv4_describe(request, pool) != NGX_OK
        || ngx_rivet_sigv4_derive(signer, keys->secret, request->date.data)
               != NGX_OK
        || ngx_rivet_sigv4_hash_request(digest, keys, request) != NGX_OK)
    {
        return NGX_ERROR;
    }

    scope = ngx_rivet_text_format(pool, "%*s/%V/s3/aws4_request",
                                  sizeof(signer->day), signer->day,
                                  &signer->region);
    if (scope.data == NULL) {
        return NGX_ERROR;
    }

    text =
        ngx_rivet_text_format(pool, "AWS4-HMAC-SHA256\n%V\n%V\n%*xs",
                              &request->date, &scope, sizeof(digest), digest);

    if (text.data == NULL
        || ngx_rivet_sigv4_hmac(digest, signer->key, sizeof(signer->key), &text)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    request->authorization = ngx_rivet_text_format(
        pool,
        "AWS4-HMAC-SHA256 Credential=%s/%V, SignedHeaders=%s, Signature=%*xs",
        keys->id, &scope, ngx_rivet_sigv4_headers(keys), sizeof(digest),
        digest);

    return request->authorization.data ? NGX_OK : NGX_ERROR;
}
