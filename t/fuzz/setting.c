#include "fuzz.h"

#include "settings/text.h"


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    size_t    i;
    ngx_str_t line = { 0, ngx_pnalloc(pool, input->len) };

    line.len = ngx_rivet_setting_fold(line.data, input);

    REQUIRE(line.len <= input->len);
    REQUIRE(line.len == 0
            || (line.data[0] != ' ' && line.data[line.len - 1] != ' '));

    for (i = 0; i < line.len; i++) {
        REQUIRE(line.data[i] >= ' ' && line.data[i] != 0x7f);
    }

    REQUIRE(!ngx_rivet_setting_is_text(input)
            || ngx_rivet_setting_is_text(&line));
}
