#include "fuzz.h"

#include "core/text.h"
#include "http/mask.h"


/* Whatever stands before them in a line, these are masked. */
static const char *const carriers[] = { " /gateway/a@",
                                        " ?rvt-token=", " rivet_token.",
                                        " X-Rivet-Token: " };


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    size_t    i;
    ngx_str_t line = ngx_rivet_text_copy(pool, input);

    (void) ngx_http_rivet_mask_url(input, 1, input->len % 7);
    ngx_http_rivet_mask_line(input);

    for (i = 0; i < input->len; i++) {
        REQUIRE(input->data[i] == line.data[i] || input->data[i] == '*');
    }

    for (i = 0; i < sizeof(carriers) / sizeof(carriers[0]); i++) {
        *input = line;

        line.data = ngx_pnalloc(pool, input->len + 64);
        line.len = ngx_sprintf(line.data, "%V .%sSECRET", input, carriers[i])
                   - line.data;

        ngx_http_rivet_mask_line(&line);

        REQUIRE(ngx_memcmp(line.data + line.len - 6, "******", 6) == 0);
    }
}
