#include "broadcast/format.h"
#include "unit.h"


static void
check_head(ngx_pool_t *pool, const char *text, ngx_rivet_head_t expected)
{
    ngx_str_t        error;
    ngx_rivet_head_t head;

    CHECK_INT(ngx_rivet_head_parse(pool, STR(text), &head, &error), NGX_OK);
    CHECK_INT(head.kind, expected.kind);
    CHECK_INT(head.first, expected.first);
    CHECK_INT(head.last, expected.last);
}


static void
check_mentions(ngx_str_t *error, const char *words)
{
    if (!ngx_strnstr(error->data, (char *) words, error->len)) {
        FAIL("\"%.*s\" lacks %s", (int) error->len, error->data, words);
    }
}


/* Data that is "size" bytes long as JSON. */

static ngx_rivet_json_t *
long_data(ngx_pool_t *pool, size_t size)
{
    ngx_rivet_json_t *data = ngx_rivet_json_new(pool, NGX_RIVET_JSON_STRING);

    data->text = (ngx_str_t){ size - 2, ngx_pnalloc(pool, size) };
    ngx_memset(data->text.data, 'x', size);

    return data;
}


static ngx_rivet_json_t *
deep_data(ngx_pool_t *pool, ngx_uint_t depth)
{
    ngx_rivet_json_t *root, *inner;

    root = inner = ngx_rivet_json_new(pool, NGX_RIVET_JSON_ARRAY);

    while (--depth) {
        inner = ngx_rivet_json_set(inner, NULL, NGX_RIVET_JSON_ARRAY);
    }

    return root;
}


/* As the queue does it: from a line to a batch, and back to its events. */

/* A few bytes at a time, so that tokens are cut in two. */
static ngx_int_t
parse_batch(ngx_pool_t *pool, const ngx_str_t *text, ngx_array_t *events,
            ngx_str_t *error)
{
    ngx_int_t                 rc;
    ngx_rivet_batch_parser_t *parser;

    parser = ngx_rivet_batch_parser_create(pool, text);
    if (parser == NULL) {
        return NGX_ERROR;
    }

    do {
        rc = ngx_rivet_batch_parse(parser, 3 + text->len / 50);
    } while (rc == NGX_AGAIN);

    *events = parser->events;
    *error = parser->error;

    return rc;
}


static ngx_int_t
round_trip(ngx_pool_t *pool, ngx_rivet_json_t *data, ngx_str_t *error)
{
    ngx_int_t   rc;
    ngx_str_t   line, batch;
    ngx_array_t events;

    rc = ngx_rivet_event_print(pool, STR("1"), STR("a.b"), data, &line, error);
    if (rc != NGX_OK) {
        return rc;
    }

    batch = (ngx_str_t){ line.len + 1, ngx_pnalloc(pool, line.len + 1) };
    if (batch.data == NULL) {
        return NGX_ERROR;
    }

    ngx_memcpy(batch.data + 1, line.data, line.len);
    ngx_rivet_batch_join(&batch);

    rc = parse_batch(pool, &batch, &events, error);

    CHECK(rc == NGX_ERROR || (rc == NGX_OK && events.nelts == 1));

    return rc;
}


TEST(a_head_is_a_number_or_an_object)
{
    check_head(pool, "0", (ngx_rivet_head_t){ NGX_RIVET_HEAD_BARE, 1, 0 });
    check_head(pool, "\xef\xbb\xbf 12\r\n",
               (ngx_rivet_head_t){ NGX_RIVET_HEAD_BARE, 1, 12 });
    check_head(pool, "{\"last\": 2}",
               (ngx_rivet_head_t){ NGX_RIVET_HEAD_OPEN, 1, 2 });
    check_head(pool, "{\"last\":7,\"x\":{},\"first\":5,\"retired\":false}",
               (ngx_rivet_head_t){ NGX_RIVET_HEAD_OPEN, 5, 7 });
    check_head(pool, "{\"first\":8,\"last\":7,\"retired\":true}",
               (ngx_rivet_head_t){ NGX_RIVET_HEAD_RETIRED, 8, 7 });
    check_head(pool, "{\"first\":null,\"last\":7,\"retired\":null}",
               (ngx_rivet_head_t){ NGX_RIVET_HEAD_OPEN, 1, 7 });
}


TEST(an_invalid_head_names_the_member_at_fault)
{
    ngx_str_t        error;
    ngx_uint_t       i;
    ngx_rivet_head_t head;
    const char      *rows[][2] = { { "", "invalid JSON" },
                                   { "1 2", "invalid JSON" },
                                   { "-1", "whole number" },
                                   { "1.5", "whole number" },
                                   { "\"1\"", "whole number" },
                                   { "9223372036854775808", "whole number" },
                                   { "{\"first\":1}", "\"last\" must" },
                                   { "{\"first\":0,\"last\":1}", "\"first\" must" },
                                   { "{\"first\":3,\"last\":1}", "\"first\" must" },
                                   { "{\"last\":1,\"retired\":1}",
                                     "\"retired\" must" } };

    for (i = 0; i < sizeof(rows) / sizeof(rows[0]); i++) {
        CHECK_INT(ngx_rivet_head_parse(pool, STR(rows[i][0]), &head, &error),
                  NGX_DECLINED);
        CHECK_INT(head.kind, NGX_RIVET_HEAD_BROKEN);
        check_mentions(&error, rows[i][1]);
    }
}


TEST(a_rewritten_head_keeps_unknown_members)
{
    ngx_str_t        text;
    ngx_rivet_head_t head = { NGX_RIVET_HEAD_RETIRED, 4, 3 };

    CHECK_INT(ngx_rivet_head_print(pool, STR("{\"x\": [1.50], \"last\": 3}"),
                                   &head, &text),
              NGX_OK);
    CHECK_STR(text, "{\"x\":[1.50],\"last\":3,\"first\":4,\"retired\":true}");

    head.kind = NGX_RIVET_HEAD_OPEN;

    CHECK_INT(ngx_rivet_head_print(pool, STR("2"), &head, &text), NGX_OK);
    CHECK_STR(text, "{\"first\":4,\"last\":3}");
}


TEST(a_batch_yields_its_valid_events_and_names_the_first_other)
{
    ngx_str_t          error;
    ngx_array_t        events;
    ngx_rivet_event_t *event;

    CHECK_INT(parse_batch(pool,
                          STR("[{\"subject\":\"a\"}, 7, {\"subject\":\"a b\"},"
                              "{\"data\": [1,\n\"\\n\"], \"subject\":\"b\"}]"),
                          &events, &error),
              NGX_DECLINED);
    check_mentions(&error, "event 2: \"subject\"");

    event = events.elts;

    CHECK_INT(events.nelts, 2);
    CHECK_STR(event[0].text, "null");
    CHECK_STR(event[1].subject, "b");
    CHECK_STR(event[1].text, "[1,\"\\n\"]");

    CHECK_INT(parse_batch(pool, STR("[]"), &events, &error), NGX_OK);
    CHECK_INT(parse_batch(pool, STR("{}"), &events, &error), NGX_DECLINED);
    CHECK_INT(events.nelts, 0);
}


TEST(an_event_is_taken_up_to_its_limits_and_refused_by_name_beyond)
{
    ngx_str_t         error;
    ngx_rivet_json_t *data;

    CHECK_INT(round_trip(pool, NULL, &error), NGX_OK);

    CHECK_INT(round_trip(pool, long_data(pool, 65536), &error), NGX_OK);
    CHECK_INT(round_trip(pool, long_data(pool, 65537), &error), NGX_DECLINED);
    check_mentions(&error, "64 KiB");

    CHECK_INT(round_trip(pool, deep_data(pool, 32), &error), NGX_OK);
    CHECK_INT(round_trip(pool, deep_data(pool, 33), &error), NGX_DECLINED);
    check_mentions(&error, "nested");

    data = long_data(pool, 8);
    data->text.data[0] = 0xff;

    CHECK_INT(round_trip(pool, data, &error), NGX_DECLINED);
    check_mentions(&error, "UTF8");
}


TEST(a_lack_of_memory_is_never_taken_for_an_invalid_event)
{
    ngx_int_t         rc;
    ngx_str_t         error;
    ngx_uint_t        n;
    ngx_rivet_json_t *data;

    for (n = 1; /* void */; n++) {
        data = deep_data(pool, 3);

        fail_allocation(n);
        rc = round_trip(pool, data, &error);

        if (!allocation_failed()) {
            break;
        }

        CHECK_INT(rc, NGX_ERROR);
    }

    CHECK_INT(rc, NGX_OK);
    CHECK(n > 10);
}


TEST(a_batch_is_made_of_whole_lines_only)
{
    u_char    lines[] = "?{\"a\":1}\n{\"b\":2}\n{\"c\"";
    ngx_str_t text = ngx_string(lines);

    ngx_rivet_batch_join(&text);

    CHECK_STR(text, "[{\"a\":1},{\"b\":2}]");
}


TEST(a_hint_names_a_valid_log_and_a_batch)
{
    ngx_str_t        text;
    ngx_uint_t       i;
    ngx_rivet_hint_t hint;
    const char      *bad[] = { "",
                               "7",
                               "{\"log\":\"a\"}",
                               "{\"batch\":1}",
                               "{\"log\":\"../a\",\"batch\":1}",
                               "{\"log\":\"a\",\"batch\":-1}",
                               NULL };

    CHECK_INT(ngx_rivet_hint_parse(
                  pool, STR("\xef\xbb\xbf{\"batch\": 7, \"log\": \"a.1\"}\r\n"),
                  &hint),
              NGX_OK);
    CHECK_INT(ngx_rivet_hint_print(pool, &hint, &text), NGX_OK);
    CHECK_STR(text, "{\"log\":\"a.1\",\"batch\":7}");

    for (i = 0; bad[i]; i++) {
        CHECK_INT(ngx_rivet_hint_parse(pool, STR(bad[i]), &hint), NGX_DECLINED);
    }
}
