/* A notice, and what a head says of its gateway. No I/O. */

#ifndef NGX_RIVET_MESSAGE_H
#define NGX_RIVET_MESSAGE_H

#include "broadcast/format.h"
#include "broadcast/notice/keys.h"


/* Of a batch in a notice. With the rest, it fits nginx's buffer for a body. */
#define NGX_RIVET_NOTICE_BATCH_MAX ((size_t) 14 * 1024)

#define NGX_RIVET_URL_RULE                                                     \
    "an http:// or https:// URL of at most 128 characters, "                   \
    "with no user, query or fragment, and no link-local, multicast or "        \
    "unspecified address"


/* All zeros if the head says nothing. There is no URL without a key. */
typedef struct {
    ngx_flag_t       has_key;
    u_char           key[NGX_RIVET_KEY_LEN]; /* the public one */
    uint64_t         started;                /* ms since 1970 */
    ngx_rivet_name_t url;
} ngx_rivet_contact_t;

/* A head as it was stored, and the batch that it was stored for. */
typedef struct {
    ngx_rivet_name_t    log;
    uint64_t            batch;
    ngx_rivet_head_t    head;
    ngx_rivet_name_t    etag;
    ngx_rivet_contact_t contact;
    uint64_t            date; /* by the store: a time before it was made */
    ngx_str_t           body; /* of the batch; empty if it is left out */
} ngx_rivet_notice_t;


ngx_flag_t ngx_rivet_url_is_valid(const ngx_str_t *url);

/* "head" is a valid head. What is not understood is left out. */
ngx_int_t ngx_rivet_contact_parse(ngx_pool_t *pool, const ngx_str_t *head,
                                  ngx_rivet_contact_t *contact);

/* Puts the contact into "head", which is a valid head or empty. */
ngx_int_t ngx_rivet_contact_print(ngx_pool_t          *pool,
                                  ngx_rivet_contact_t *contact,
                                  ngx_str_t           *head);

/* NGX_DECLINED if it is none. "body" points into "text". Checks no signature.
 */
ngx_int_t ngx_rivet_notice_parse(ngx_pool_t *pool, const ngx_str_t *text,
                                 ngx_rivet_notice_t *notice);

/* NGX_DECLINED unless "text", which has been parsed, is signed for "key". */
ngx_int_t ngx_rivet_notice_verify(const ngx_str_t *text, const u_char *key);

ngx_int_t ngx_rivet_notice_print(ngx_pool_t *pool, ngx_rivet_notice_t *notice,
                                 const u_char *secret, ngx_str_t *text);

#endif
