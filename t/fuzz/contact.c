#include "broadcast/notice/message.h"
#include "fuzz.h"


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    ngx_str_t           url, text = *input;
    ngx_rivet_contact_t contact, again;

    REQUIRE(ngx_rivet_contact_parse(pool, input, &contact) == NGX_OK);

    url = ngx_rivet_name_text(&contact.url);

    REQUIRE(url.len == 0 || (contact.has_key && ngx_rivet_url_is_valid(&url)));
    REQUIRE(ngx_rivet_contact_print(pool, &contact, &text) == NGX_OK);
    REQUIRE(ngx_rivet_contact_parse(pool, &text, &again) == NGX_OK);
    REQUIRE(ngx_rivet_name_is(&again.url, &url));
    REQUIRE(ngx_memcmp(again.key, contact.key, NGX_RIVET_KEY_LEN) == 0);
}
