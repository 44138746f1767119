/* Keys in each of their three forms, and error documents. */

#include "fuzz.h"
#include "store/net/fault.h"
#include "store/credentials/keys.h"


static ngx_rivet_keys_t keys;


static void
require_fit_for_a_header(u_char *text)
{
    REQUIRE(
        ngx_rivet_keys_is_printable(&(ngx_str_t){ ngx_strlen(text), text }));
}


static void
require_whole_or_none(const char *error)
{
    REQUIRE((error == NULL) == (keys.id[0] && keys.secret[0]));

    require_fit_for_a_header(keys.id);
    require_fit_for_a_header(keys.token);

    ngx_memzero(&keys, sizeof(keys));
}


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    u_char           *secrets[] = { (u_char *) "hushhush", NULL };
    ngx_str_t         profile = ngx_string("default");
    ngx_rivet_fault_t fault = { .status = 403 };

    require_whole_or_none(ngx_rivet_keys_from_profile(&keys, input, &profile));
    require_whole_or_none(ngx_rivet_keys_from_json(&keys, input, pool));
    require_whole_or_none(ngx_rivet_keys_from_xml(&keys, input, pool));

    REQUIRE(ngx_rivet_fault_read(&fault, pool, input, secrets) == NGX_OK);
    REQUIRE(ngx_rivet_keys_is_printable(&fault.code));
    REQUIRE(ngx_rivet_keys_is_printable(&fault.message));
    REQUIRE(!memmem(fault.message.data, fault.message.len, "hushhush", 8));
}
