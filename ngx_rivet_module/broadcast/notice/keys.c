#include "broadcast/notice/keys.h"

#include <openssl/err.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>


/* nginx would blame an error that is left behind on its next TLS connection. */

static void
ngx_rivet_key_free(EVP_PKEY *pkey, EVP_MD_CTX *ctx)
{
    EVP_MD_CTX_free(ctx);
    EVP_PKEY_free(pkey);
    ERR_clear_error();
}


#define ngx_rivet_key_of_secret(secret)                                        \
    EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret,               \
                                 NGX_RIVET_KEY_LEN)


ngx_int_t
ngx_rivet_key_create(u_char *secret, u_char *key)
{
    size_t     len = NGX_RIVET_KEY_LEN;
    EVP_PKEY  *pkey;
    ngx_flag_t done;

    pkey = RAND_bytes(secret, NGX_RIVET_KEY_LEN) == 1
               ? ngx_rivet_key_of_secret(secret)
               : NULL;

    done = pkey && EVP_PKEY_get_raw_public_key(pkey, key, &len) == 1;

    ngx_rivet_key_free(pkey, NULL);

    return done ? NGX_OK : NGX_ERROR;
}


ngx_int_t
ngx_rivet_key_sign(const u_char *secret, const ngx_str_t *text,
                   u_char *signature)
{
    size_t      len = NGX_RIVET_SIGNATURE_LEN;
    EVP_PKEY   *pkey = ngx_rivet_key_of_secret(secret);
    EVP_MD_CTX *ctx = EVP_MD_CTX_new();
    ngx_flag_t  done;

    done = pkey && ctx && EVP_DigestSignInit(ctx, NULL, NULL, NULL, pkey) == 1
           && EVP_DigestSign(ctx, signature, &len, text->data, text->len) == 1;

    ngx_rivet_key_free(pkey, ctx);

    return done ? NGX_OK : NGX_ERROR;
}


ngx_int_t
ngx_rivet_key_verify(const u_char *key, const ngx_str_t *text,
                     const u_char *signature)
{
    EVP_PKEY   *pkey;
    EVP_MD_CTX *ctx = EVP_MD_CTX_new();
    ngx_int_t   rc = NGX_ERROR;

    pkey = EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key,
                                       NGX_RIVET_KEY_LEN);

    if (pkey && ctx && EVP_DigestVerifyInit(ctx, NULL, NULL, NULL, pkey) == 1) {
        rc = EVP_DigestVerify(ctx, signature, NGX_RIVET_SIGNATURE_LEN,
                              text->data, text->len)
                     == 1
                 ? NGX_OK
                 : NGX_DECLINED;
    }

    ngx_rivet_key_free(pkey, ctx);

    return rc;
}


ngx_int_t
ngx_rivet_pass_make(const u_char *key, const ngx_str_t *text, u_char *pass)
{
    u_char mac[NGX_RIVET_PASS_LEN / 2];

    if (!HMAC(EVP_sha256(), key, NGX_RIVET_KEY_LEN, text->data, text->len, mac,
              NULL))
    {
        return NGX_ERROR;
    }

    (void) ngx_hex_dump(pass, mac, sizeof(mac));

    return NGX_OK;
}


ngx_flag_t
ngx_rivet_pass_is_valid(const u_char *key, const ngx_str_t *text,
                        const ngx_str_t *pass)
{
    u_char expected[NGX_RIVET_PASS_LEN];

    return pass->len == sizeof(expected)
           && ngx_rivet_pass_make(key, text, expected) == NGX_OK
           && CRYPTO_memcmp(pass->data, expected, sizeof(expected)) == 0;
}
