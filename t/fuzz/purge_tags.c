#include "fuzz.h"
#include "purge/tags.h"


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    size_t           i, start, total;
    ngx_str_t        tag;
    ngx_rivet_tags_t tags;
    ngx_rivet_tags_e syntax;

    for (syntax = NGX_RIVET_TAGS_WORDS; syntax <= NGX_RIVET_TAGS_JOINED;
         syntax++) {
        tags = (ngx_rivet_tags_t){ .rest = *input, .syntax = syntax };

        for (total = 0; ngx_rivet_tags_next(&tags, &tag); total += tag.len) {
            REQUIRE(tag.len > 0 && tag.data[0] > ' '
                    && tag.data[tag.len - 1] > ' ');
        }

        REQUIRE(total <= 2 * input->len);
    }

    /* the words are exactly the runs of bytes that are no padding */

    tags = (ngx_rivet_tags_t){ .rest = *input, .syntax = NGX_RIVET_TAGS_WORDS };

    for (i = start = 0; i <= input->len; i++) {
        if (i == input->len || input->data[i] <= ' ' || input->data[i] == ',') {
            REQUIRE(i == start
                    || (ngx_rivet_tags_next(&tags, &tag)
                        && tag.data == input->data + start
                        && tag.len == i - start));
            start = i + 1;
        }
    }

    REQUIRE(!ngx_rivet_tags_next(&tags, &tag));
}
