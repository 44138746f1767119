#include "fuzz.h"
#include "purge/purge.h"


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    static ngx_rivet_history_t history;

    ngx_str_t               error, authority, rest, member;
    ngx_rivet_json_t       *data;
    ngx_rivet_table_t      *t;
    ngx_rivet_cached_t      entry = { 0 };
    ngx_rivet_purge_event_t event;

    data = ngx_rivet_json_parse(pool, input, NGX_RIVET_JSON_DEPTH, &error);

    ngx_rivet_purge_event_read(data, &event);
    REQUIRE(ngx_rivet_purge_event_check(data, &member) || !event.fault);

    ngx_rivet_history_add(&history, &event, pool);
    t = event.soft ? &history.soft : &history.hard;

    REQUIRE((t->all == history.hard.number) == (event.all != 0));

    if (event.urls) {
        REQUIRE(ngx_rivet_purge_split_url(&event.urls->text, &authority, &rest)
                == NGX_OK);
        (void) ngx_rivet_url_host(pool, &authority, &entry.urls[0].host);
        (void) ngx_rivet_url_path(pool, &rest, 0, &entry.urls[0].path);

        REQUIRE(ngx_rivet_table_find(t, &entry) == history.hard.number);
    }
}
