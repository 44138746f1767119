/*
 * A gateway's Ed25519 key. The secret half never leaves its memory, and the
 * other is in its head. So only one who can write to the bucket has a signature
 * that counts, and only one who can read it can make a pass.
 */

#ifndef NGX_RIVET_NOTICE_KEYS_H
#define NGX_RIVET_NOTICE_KEYS_H

#include <ngx_config.h>
#include <ngx_core.h>


#define NGX_RIVET_KEY_LEN       32
#define NGX_RIVET_SIGNATURE_LEN 64
#define NGX_RIVET_PASS_LEN      64 /* hex digits */


ngx_int_t ngx_rivet_key_create(u_char *secret, u_char *key);
ngx_int_t ngx_rivet_key_sign(const u_char *secret, const ngx_str_t *text,
                             u_char *signature);

/* NGX_DECLINED if the signature is wrong. */
ngx_int_t ngx_rivet_key_verify(const u_char *key, const ngx_str_t *text,
                               const u_char *signature);

/* What lets "text" in at the gateway that has "key": an HMAC under that key. */
ngx_int_t  ngx_rivet_pass_make(const u_char *key, const ngx_str_t *text,
                               u_char *pass);
ngx_flag_t ngx_rivet_pass_is_valid(const u_char *key, const ngx_str_t *text,
                                   const ngx_str_t *pass);

#endif
