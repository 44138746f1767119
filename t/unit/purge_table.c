#include "unit.h"
#include "purge/purge.h"
#include "purge/state.h"


#define SAMPLE 20000


/* A history begins with its hard table. */
#define history_of(t) ((ngx_rivet_history_t *) (t))


static ngx_rivet_table_t *
new_table(ngx_pool_t *pool)
{
    ngx_rivet_history_t *h = ngx_pcalloc(pool, sizeof(ngx_rivet_history_t));

    CHECK(h != NULL);
    ngx_rivet_history_init(h, (uint64_t) unit_random(UINT32_MAX) << 32
                                  | unit_random(UINT32_MAX));

    return &h->hard;
}


static ngx_rivet_purge_event_t
read_event(ngx_pool_t *pool, const char *text)
{
    ngx_str_t               error;
    ngx_rivet_json_t       *json;
    ngx_rivet_purge_event_t event;

    json = ngx_rivet_json_parse(pool, STR(text), NGX_RIVET_JSON_DEPTH, &error);
    CHECK(json != NULL);

    ngx_rivet_purge_event_read(json, &event);

    return event;
}


static void
purge(ngx_rivet_table_t *t, ngx_pool_t *pool, const char *text)
{
    ngx_rivet_purge_event_t event = read_event(pool, text);

    ngx_rivet_history_add(history_of(t), &event, pool);
}


static uint64_t
find(ngx_rivet_table_t *t, const char *host, const char *path)
{
    ngx_rivet_cached_t entry = { .urls = { { *STR(host), *STR(path) } } };

    return ngx_rivet_table_find(t, &entry);
}


TEST(an_event_that_is_not_understood_purges_everything)
{
    static const char *bad[] = {
        "null",
        "[]",
        "\"/a\"",
        "{}",
        "{\"url\":[\"/a\"]}",
        "{\"urls\":null}",
        "{\"all\":false}",
        "{\"all\":\"true\",\"urls\":[]}",
        "{\"tags\":\"a\"}",
        "{\"tags\":[\"a\",1]}",
        "{\"actors\":[\"a/b\"]}",
        "{\"urls\":[\"\"]}",
        "{\"tags\":[\"a\"],\"prefixes\":[\"example.com/a\"]}"
    };

    size_t                  i;
    ngx_rivet_purge_event_t event;

    for (i = 0; i < sizeof(bad) / sizeof(bad[0]); i++) {
        event = read_event(pool, bad[i]);
        CHECK(event.all && event.fault && !event.tags);
    }

    ngx_rivet_purge_event_read(NULL, &event);
    CHECK(event.all);

    event = read_event(
        pool, "{\"urls\":[],\"tags\":null,\"actors\":[\"a\"],\"x\":1}");
    CHECK(!event.all && !event.urls && !event.tags);
    CHECK_STR(event.actors->text, "a");
}


/* Few letters, so that prefixes of every length are often shared. */
static void
random_path(char *path, size_t longest)
{
    size_t i, len = 1 + unit_random(longest);

    for (i = 0; i < len; i++) {
        path[i] = "aaaaaaab"[unit_random(8)];
    }

    path[0] = '/';
    path[len] = '\0';
}


TEST(prefixes_match_as_a_plain_list_of_them_does)
{
    static const char *hosts[] = { "", "one", "two" };

    char               prefixes[100][41], path[49];
    uint64_t           n, expected;
    ngx_uint_t         i, host[100];
    ngx_rivet_url_t    url;
    ngx_rivet_table_t *t = new_table(pool);

    for (n = 1; n < 100; n++) {
        random_path(prefixes[n], 40);
        host[n] = unit_random(3);
        url = (ngx_rivet_url_t){ *STR(hosts[host[n]]), *STR(prefixes[n]) };
        ngx_rivet_table_purge_prefix(t, &url, ++t->number);

        for (i = 0; i < 200; i++) {
            random_path(path, 48);

            for (expected = n; expected; expected--) {
                if (host[expected] != 2
                    && strstr(path, prefixes[expected]) == path) {
                    break;
                }
            }

            CHECK_INT(find(t, "one", path), expected);
        }
    }
}


static void
purge_unrelated_urls(ngx_rivet_table_t *t, ngx_uint_t count)
{
    char            path[64];
    ngx_rivet_url_t url;

    while (count--) {
        (void) snprintf(path, sizeof(path), "/posts/%lu", (u_long) t->number);
        url = (ngx_rivet_url_t){ *STR(count % 2 ? "host" : ""), *STR(path) };
        ngx_rivet_table_purge_url(t, &url, ++t->number);
    }
}


/* In tenths of a percent. */
static ngx_uint_t
survivors_of_100000_purges(ngx_rivet_table_t *t)
{
    char       path[64];
    uint64_t   before = t->number;
    ngx_uint_t i, hits = 0;

    purge_unrelated_urls(t, 100000);

    for (i = 0; i < SAMPLE; i++) {
        (void) snprintf(path, sizeof(path), "/pages/%lu", (u_long) i);
        hits += find(t, "host", path) <= before;
    }

    return hits * 1000 / SAMPLE;
}


TEST(unrelated_purges_spare_nine_in_ten_however_long_the_table_has_run)
{
    ngx_uint_t         fresh, worn;
    ngx_rivet_table_t *t = new_table(pool);

    fresh = survivors_of_100000_purges(t);
    purge_unrelated_urls(t, 4000000);
    worn = survivors_of_100000_purges(t);

    if (fresh < 945 || worn < 945) {
        FAIL("%lu and %lu in 1000 were spared", (u_long) fresh, (u_long) worn);
    }
}


TEST(a_purge_that_runs_out_of_memory_purges_everything)
{
    ngx_rivet_table_t      *t = new_table(pool);
    ngx_rivet_purge_event_t event = read_event(pool, "{\"urls\":[\"/%61\"]}");

    fail_allocation(1);
    ngx_rivet_history_add(history_of(t), &event, pool);

    CHECK(allocation_failed());
    CHECK_INT(find(t, "", "/other"), 1);
}


TEST(a_saved_table_answers_as_it_did_and_any_damage_is_found)
{
    size_t                i;
    ngx_str_t             bytes, cut;
    ngx_rivet_tags_t      tags = { .rest = ngx_string("T"),
                                   .syntax = NGX_RIVET_TAGS_WORDS };
    ngx_rivet_latest_t    latest = { 0, 0 };
    ngx_rivet_state_t     state = { .polled = 123 }, read;
    ngx_rivet_table_t    *t = new_table(pool), *copy = new_table(pool);
    ngx_rivet_position_t *position;

    purge(t, pool, "{\"urls\":[\"/old\"],\"prefixes\":[\"/older\"]}");
    purge(t, pool, "{\"all\":true}");
    purge(t, pool, "{\"urls\":[\"http://h/a\"],\"tags\":[\"t\"]}");
    purge(t, pool, "{\"prefixes\":[\"/long/prefix\"]}");

    state.positions = ngx_array_create(pool, 1, sizeof(ngx_rivet_position_t));
    position = ngx_array_push(state.positions);
    *position = (ngx_rivet_position_t){ .batch = 7, .retired = 1 };
    ngx_rivet_name_set(&position->log, STR("log"));

    CHECK_INT(ngx_rivet_state_print(pool, &state, t, &bytes), NGX_OK);
    CHECK(ngx_rivet_state_parse(pool, &bytes, &read) == NULL);
    ngx_rivet_state_fill(&read, copy);

    position = read.positions->elts;
    CHECK(read.polled == 123 && position->batch == 7 && position->retired);
    CHECK_STR(ngx_rivet_name_text(&position->log), "log");

    CHECK_INT(find(copy, "h", "/old"), 2);
    CHECK_INT(find(copy, "h", "/a"), 3);
    CHECK_INT(find(copy, "h", "/long/prefixed"), 4);
    ngx_rivet_table_find_tags(copy, copy, &tags, 0, &latest);
    CHECK_INT(latest.hard, 3);
    CHECK_INT(ngx_rivet_history_next(history_of(copy)), 5);

    for (i = 0; i < bytes.len; i++) {
        cut = (ngx_str_t){ i, bytes.data };
        CHECK(ngx_rivet_state_parse(pool, &cut, &read) != NULL);

        bytes.data[i] ^= 1;
        CHECK(ngx_rivet_state_parse(pool, &bytes, &read) != NULL);
        bytes.data[i] ^= 1;
    }
}
