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


void
ngx_rivet_sigv4_header(ngx_rivet_sigv4_t *request, const char *name,
                       ngx_str_t value)
{
    if (value.len) {
        request->headers[request->nheaders++] =
            (ngx_keyval_t){ ngx_rivet_text_of(name), value };
    }
}


/* Returns the value of x-amz-date, whose data is NULL if memory ran out. */

static ngx_str_t
ngx_rivet_sigv4_describe(ngx_rivet_sigv4_t *request, ngx_rivet_keys_t *keys,
                         ngx_str_t *hash, ngx_pool_t *pool)
{
    ngx_tm_t  tm;
    ngx_str_t date;

    ngx_gmtime(request->time, &tm);

    date = ngx_rivet_text_format(pool, "%4d%02d%02dT%02d%02d%02dZ",
                                 tm.ngx_tm_year, tm.ngx_tm_mon, tm.ngx_tm_mday,
                                 tm.ngx_tm_hour, tm.ngx_tm_min, tm.ngx_tm_sec);

    ngx_rivet_sigv4_header(request, "x-amz-content-sha256", *hash);
    ngx_rivet_sigv4_header(request, "x-amz-date", date);
    ngx_rivet_sigv4_header(request, "x-amz-security-token",
                           ngx_rivet_text_of(keys->token));

    return date;
}


/* Writes the headers' names to "names", and hashes the canonical request. */

static ngx_int_t
ngx_rivet_sigv4_hash_request(u_char *digest, ngx_rivet_sigv4_t *request,
                             ngx_str_t *hash, ngx_str_t *names)
{
    static const ngx_str_t end = ngx_string("\n"), colon = ngx_string(":");

    u_char       *p = names->data;
    ngx_uint_t    i, n = 6;
    ngx_keyval_t *header = request->headers;

    ngx_str_t parts[10 + 4 * NGX_RIVET_SIGV4_HEADERS] = {
        ngx_rivet_text_of(request->method),
        end,
        request->path,
        end,
        request->query,
        end
    };

    for (i = 0; i < request->nheaders; i++) {
        parts[n++] = header[i].key;
        parts[n++] = colon;
        parts[n++] = header[i].value;
        parts[n++] = end;

        p = ngx_slprintf(p, names->data + names->len, i ? ";%V" : "%V",
                         &header[i].key);
    }

    names->len = p - names->data;

    parts[n++] = end;
    parts[n++] = *names;
    parts[n++] = end;
    parts[n++] = *hash;

    return ngx_rivet_digest(digest, parts, n);
}


ngx_int_t
ngx_rivet_sigv4_sign(ngx_rivet_signer_t *signer, ngx_rivet_keys_t *keys,
                     ngx_rivet_sigv4_t *request, ngx_pool_t *pool)
{
    u_char    digest[NGX_RIVET_DIGEST_LEN], buf[24 * NGX_RIVET_SIGV4_HEADERS];
    ngx_str_t hash, date, scope, text, names = { sizeof(buf), buf };

    if (ngx_rivet_digest(digest, &request->payload, 1) != NGX_OK) {
        return NGX_ERROR;
    }

    hash = ngx_rivet_text_format(pool, "%*xs", sizeof(digest), digest);
    date = ngx_rivet_sigv4_describe(request, keys, &hash, pool);

    if (hash.data == NULL || date.data == NULL
        || ngx_rivet_sigv4_derive(signer, keys->secret, date.data) != NGX_OK
        || ngx_rivet_sigv4_hash_request(digest, request, &hash, &names)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    scope = ngx_rivet_text_format(pool, "%*s/%V/s3/aws4_request",
                                  sizeof(signer->day), signer->day,
                                  &signer->region);
    if (scope.data == NULL) {
        return NGX_ERROR;
    }

    text = ngx_rivet_text_format(pool, "AWS4-HMAC-SHA256\n%V\n%V\n%*xs", &date,
                                 &scope, sizeof(digest), digest);

    if (text.data == NULL
        || ngx_rivet_sigv4_hmac(digest, signer->key, sizeof(signer->key), &text)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    text = ngx_rivet_text_format(
        pool,
        "AWS4-HMAC-SHA256 Credential=%s/%V, SignedHeaders=%V, Signature=%*xs",
        keys->id, &scope, &names, sizeof(digest), digest);

    ngx_rivet_sigv4_header(request, "authorization", text);

    return text.data ? NGX_OK : NGX_ERROR;
}
