#include "broadcast/format.h"
#include "broadcast/subject.h"
#include "fuzz.h"


/* The parser builds no tree, and must find the events that a tree has. */

void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    size_t                    size = 0;
    ngx_int_t                 rc;
    ngx_str_t                 id = ngx_string("1"), line, error;
    ngx_uint_t                n = 0;
    ngx_rivet_json_t         *json, *subject, *data;
    ngx_rivet_event_t        *event;
    ngx_rivet_batch_parser_t *parser;

    parser = ngx_rivet_batch_parser_create(pool, input);

    do {
        rc = ngx_rivet_batch_parse(parser, 1 + input->len % 23);
    } while (rc == NGX_AGAIN);

    error = parser->error;

    REQUIRE(rc == NGX_OK || (error.len && !memchr(error.data, LF, error.len)));

    json = ngx_rivet_json_parse(pool, input, NGX_RIVET_JSON_DEPTH + 2, &error);
    json = ngx_rivet_json_is(json, ARRAY) ? json->first : NULL;

    for (/* void */; json; json = json->next) {
        subject = ngx_rivet_json_get(json, "subject");
        data = ngx_rivet_json_get(json, "data");

        /* what can be read is what can be published, as one line */

        if (!ngx_rivet_json_is(subject, STRING)
            || ngx_rivet_event_print(pool, &id, &subject->text, data, &line,
                                     &error)
                   != NGX_OK)
        {
            REQUIRE(rc == NGX_DECLINED);
            continue;
        }

        REQUIRE(memchr(line.data, LF, line.len) == line.data + line.len - 1);
        REQUIRE(memchr(line.data, CR, line.len) == NULL);
        REQUIRE(n < parser->events.nelts);

        event = (ngx_rivet_event_t *) parser->events.elts + n++;

        ngx_str_set(&line, "null");
        REQUIRE(data == NULL || ngx_rivet_json_print(data, &line) == NGX_OK);
        REQUIRE(ngx_rivet_text_equal(&event->text, &line));
        REQUIRE(ngx_rivet_text_equal(&event->subject, &subject->text));

        size += 8 + event->subject.len + event->text.len;
    }

    REQUIRE(n == parser->events.nelts);

    /* the feed counts on a batch growing no larger there */

    REQUIRE(size <= input->len);
}
