#include "broadcast/notice/message.h"
#include "fuzz.h"


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    u_char             secret[NGX_RIVET_KEY_LEN], key[NGX_RIVET_KEY_LEN];
    ngx_str_t          text;
    ngx_rivet_notice_t notice, again;

    if (ngx_rivet_notice_parse(pool, input, &notice) != NGX_OK) {
        return;
    }

    text = ngx_rivet_name_text(&notice.log);

    REQUIRE(ngx_rivet_name_is_valid(&text));
    REQUIRE(notice.batch >= 1 && notice.batch <= notice.head.last);
    REQUIRE(notice.body.len <= NGX_RIVET_NOTICE_BATCH_MAX);

    REQUIRE(ngx_rivet_key_create(secret, key) == NGX_OK);
    REQUIRE(ngx_rivet_notice_verify(input, key) == NGX_DECLINED);

    REQUIRE(ngx_rivet_notice_print(pool, &notice, secret, &text) == NGX_OK);
    REQUIRE(ngx_rivet_notice_parse(pool, &text, &again) == NGX_OK);
    REQUIRE(ngx_rivet_notice_verify(&text, key) == NGX_OK);
    REQUIRE(again.batch == notice.batch && again.head.last == notice.head.last);
    REQUIRE(ngx_rivet_text_equal(&again.body, &notice.body));
}
