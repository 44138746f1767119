#include "fuzz.h"
#include "state/format.h"


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    static const ngx_str_t actor = ngx_string("a1");

    uint64_t             version;
    ngx_str_t            error, text;
    ngx_rivet_entry_t    entry;
    ngx_rivet_snapshot_t head, old, next;

    (void) ngx_rivet_entry_parse(*input, &entry);
    (void) ngx_rivet_part_version(*input, &version);
    (void) ngx_rivet_save_parse(pool, *input, &actor, &old, &next, &error);

    if (ngx_rivet_snapshot_parse(pool, *input, &head, &error) != NGX_OK) {
        return;
    }

    REQUIRE(ngx_rivet_snapshot_print(pool, &head, &text) == NGX_OK);
    REQUIRE(ngx_rivet_snapshot_parse(pool, text, &next, &error) == NGX_OK);
    REQUIRE(ngx_rivet_text_equal(&next.data, &head.data));
    REQUIRE(next.alarm == head.alarm && next.parts_hash == head.parts_hash);

    /* what a take-over answers is a save that changes nothing */

    ngx_str_set(&head.etag, "\"1.2\"");

    REQUIRE(ngx_rivet_snapshot_answer(
                pool, &head, &actor,
                ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT), &text)
            == NGX_OK);
    REQUIRE(ngx_rivet_save_parse(pool, text, &actor, &old, &next, &error)
            == NGX_OK);
    REQUIRE(ngx_rivet_text_equal(&old.etag, &head.etag));
    REQUIRE(next.version == head.version + 1 && next.born == head.born);
    REQUIRE(next.alarm == old.alarm && next.parts_hash == old.parts_hash);
}
