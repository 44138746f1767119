#include "broadcast/format.h"
#include "broadcast/subject.h"
#include "core/timer.h"


static ngx_int_t
ngx_rivet_format_refuse(ngx_str_t *error, const char *why)
{
    error->data = (u_char *) why;
    error->len = ngx_strlen(why);

    return NGX_DECLINED;
}


static ngx_int_t
ngx_rivet_head_from_object(ngx_rivet_json_t *json, ngx_rivet_head_t *head,
                           ngx_str_t *error)
{
    ngx_rivet_json_t *first, *retired;

    first = ngx_rivet_json_get(json, "first");
    retired = ngx_rivet_json_get(json, "retired");

    if (ngx_rivet_json_uint(ngx_rivet_json_get(json, "last"), &head->last)
        != NGX_OK)
    {
        return ngx_rivet_format_refuse(error,
                                       "\"last\" must be a whole number");
    }

    if (first && !ngx_rivet_json_is(first, NULL)
        && (ngx_rivet_json_uint(first, &head->first) != NGX_OK
            || head->first == 0 || head->first > head->last + 1))
    {
        return ngx_rivet_format_refuse(
            error, "\"first\" must be a whole number from 1 to \"last\" + 1");
    }

    if (retired && retired->type != NGX_RIVET_JSON_NULL
        && retired->type != NGX_RIVET_JSON_TRUE
        && retired->type != NGX_RIVET_JSON_FALSE)
    {
        return ngx_rivet_format_refuse(error,
                                       "\"retired\" must be true or false");
    }

    head->kind = ngx_rivet_json_is(retired, TRUE) ? NGX_RIVET_HEAD_RETIRED
                                                  : NGX_RIVET_HEAD_OPEN;

    return NGX_OK;
}


ngx_int_t
ngx_rivet_head_parse(ngx_pool_t *pool, const ngx_str_t *text,
                     ngx_rivet_head_t *head, ngx_str_t *error)
{
    ngx_rivet_head_t  read = { NGX_RIVET_HEAD_BARE, 1, 0 };
    ngx_rivet_json_t *json;

    *head = (ngx_rivet_head_t){ NGX_RIVET_HEAD_BROKEN, 1, 0 };

    json = ngx_rivet_json_parse(pool, text, NGX_RIVET_JSON_DEPTH, error);
    if (json == NULL) {
        return error->len ? NGX_DECLINED : NGX_ERROR;
    }

    if (ngx_rivet_json_is(json, OBJECT)) {
        if (ngx_rivet_head_from_object(json, &read, error) != NGX_OK) {
            return NGX_DECLINED;
        }

    } else if (ngx_rivet_json_uint(json, &read.last) != NGX_OK) {
        return ngx_rivet_format_refuse(
            error, "a head must be a whole number or an object");
    }

    *head = read;

    return NGX_OK;
}


ngx_int_t
ngx_rivet_head_print(ngx_pool_t *pool, const ngx_str_t *old,
                     const ngx_rivet_head_t *head, ngx_str_t *text)
{
    ngx_str_t         error;
    ngx_rivet_json_t *json = NULL;

    if (old->len) {
        json = ngx_rivet_json_parse(pool, old, NGX_RIVET_JSON_DEPTH, &error);
        if (json == NULL) {
            return NGX_ERROR;
        }
    }

    if (!ngx_rivet_json_is(json, OBJECT)) {
        json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);
    }

    ngx_rivet_json_set_uint(json, "first", head->first);
    ngx_rivet_json_set_uint(json, "last", head->last);

    if (head->kind == NGX_RIVET_HEAD_RETIRED) {
        ngx_rivet_json_set_flag(json, "retired", 1);
    }

    return ngx_rivet_json_print(json, text);
}


static ngx_int_t
ngx_rivet_event_check(ngx_rivet_event_t *event, ngx_str_t *error)
{
    if (!ngx_rivet_subject_is_valid(&event->subject)) {
        return ngx_rivet_format_refuse(
            error, "\"subject\" must be " NGX_RIVET_SUBJECT_RULE);
    }

    if (event->text.len > NGX_RIVET_EVENT_MAX) {
        return ngx_rivet_format_refuse(
            error, "\"data\" is over the limit of 64 KiB for an event");
    }

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_batch_end_event(ngx_rivet_batch_parser_t *parser)
{
    ngx_str_t          why;
    ngx_rivet_event_t *event;

    if (ngx_rivet_event_check(&parser->event, &why) == NGX_OK) {
        event = ngx_array_push(&parser->events);
        if (event == NULL) {
            return NGX_ERROR;
        }

        *event = parser->event;

    } else if (parser->error.data == NULL) {
        parser->error =
            ngx_rivet_text_format(parser->reader.pool, "event %ui: %V",
                                  parser->events.nelts + 1, &why);

        return parser->error.data ? NGX_OK : NGX_ERROR;
    }

    return NGX_OK;
}


/* For each token of the member "subject" or "data", which are two levels in. */

static ngx_int_t
ngx_rivet_batch_keep(ngx_rivet_batch_parser_t *parser, ngx_uint_t token,
                     const ngx_str_t *text)
{
    ngx_str_t               *member = parser->member;
    ngx_rivet_json_writer_t *writer = &parser->writer;

    if (parser->reader.depth == 2 && !ngx_rivet_json_closes(token)) {
        *member = (ngx_str_t){ 0, writer->text.data + writer->text.len };

        if (ngx_rivet_json_writer_begin(writer) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    if (member == &parser->event.subject) {
        parser->member = NULL;

        if (token == NGX_RIVET_JSON_STRING) {
            *member = ngx_rivet_text_copy(parser->reader.pool, text);
        }

        return member->data ? NGX_OK : NGX_ERROR;
    }

    if (ngx_rivet_json_write(writer, token, text) != NGX_OK
        || writer->text.len > writer->size)
    {
        return NGX_ERROR;
    }

    member->len = writer->text.data + writer->text.len - member->data;

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_batch_on_token(ngx_rivet_json_reader_t *reader, ngx_uint_t token,
                         const ngx_str_t *text)
{
    off_t                     ts;
    ngx_rivet_batch_parser_t *parser = (ngx_rivet_batch_parser_t *) reader;
    ngx_rivet_event_t        *event = &parser->event;

    if (reader->depth == 0) {
        parser->is_array =
            token == NGX_RIVET_JSON_ARRAY || token == NGX_RIVET_JSON_ARRAY_END;
        return NGX_OK;
    }

    if (!parser->is_array) {
        return NGX_OK;
    }

    if (reader->depth == 1) {
        if (!ngx_rivet_json_closes(token)) {
            *event = (ngx_rivet_event_t){ .text = ngx_string("null") };
            parser->member = NULL;
        }

        return ngx_rivet_json_opens(token) ? NGX_OK
                                           : ngx_rivet_batch_end_event(parser);
    }

    if (reader->depth == 2 && token == NGX_RIVET_JSON_NAME) {
        parser->member = ngx_rivet_text_is(text, "subject") ? &event->subject
                         : ngx_rivet_text_is(text, "data")  ? &event->text
                                                            : NULL;
        parser->in_ts = parser->ts == 0 && ngx_rivet_text_is(text, "ts");
        return NGX_OK;
    }

    if (parser->in_ts && token == NGX_RIVET_JSON_NUMBER) {
        ts = ngx_atoof(text->data, text->len);
        parser->ts = ngx_max(ts, 0);
    }

    parser->in_ts = 0;

    return parser->member ? ngx_rivet_batch_keep(parser, token, text) : NGX_OK;
}


static void
ngx_rivet_batch_parser_free(void *data)
{
    ngx_rivet_batch_parser_t *parser = data;

    ngx_rivet_json_reader_free(&parser->reader);
    ngx_rivet_json_writer_free(&parser->writer);
}


ngx_rivet_batch_parser_t *
ngx_rivet_batch_parser_create(ngx_pool_t *pool, const ngx_str_t *text)
{
    ngx_uint_t                most;
    ngx_pool_cleanup_t       *cln;
    ngx_rivet_batch_parser_t *parser;

    cln = ngx_pool_cleanup_add(pool, sizeof(ngx_rivet_batch_parser_t));
    if (cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_rivet_batch_parser_free;
    parser = cln->data;

    /* the limit on depth is for the data, which is two levels down */

    *parser = (ngx_rivet_batch_parser_t){
        .reader = { pool, *text, NGX_RIVET_JSON_DEPTH + 2,
                    .handler = ngx_rivet_batch_on_token },
        .writer = { { 0, ngx_pnalloc(pool, text->len) }, text->len, NULL }
    };

    /* an array that grew would leave its old copies in the pool */

    most = text->len / sizeof("{\"subject\":\"a\"}") + 1;

    if (parser->writer.text.data == NULL
        || ngx_array_init(&parser->events, pool, most,
                          sizeof(ngx_rivet_event_t))
               != NGX_OK)
    {
        return NULL;
    }

    return parser;
}


ngx_int_t
ngx_rivet_batch_parse(ngx_rivet_batch_parser_t *parser, size_t size)
{
    ngx_str_t error;
    ngx_int_t rc = ngx_rivet_json_read(&parser->reader, size, &error);

    if (rc == NGX_OK && !parser->is_array) {
        rc = ngx_rivet_format_refuse(&error,
                                     "a batch must be an array of events");
    }

    if (rc == NGX_DECLINED) {
        parser->events.nelts = 0;
        parser->error = error;
    }

    return rc == NGX_OK && parser->error.len ? NGX_DECLINED : rc;
}


ngx_int_t
ngx_rivet_event_print(ngx_pool_t *pool, const ngx_str_t *id,
                      const ngx_str_t *subject, ngx_rivet_json_t *data,
                      ngx_str_t *line, ngx_str_t *error)
{
    ngx_int_t               rc;
    ngx_rivet_json_t       *json;
    ngx_rivet_event_t       event = { .subject = *subject };
    ngx_rivet_json_reader_t reader = { .pool = pool,
                                       .max_depth = NGX_RIVET_JSON_DEPTH + 1 };

    json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(json, "id", id);
    ngx_rivet_json_set_uint(json, "ts", ngx_rivet_wall_clock());
    ngx_rivet_json_set_string(json, "subject", subject);

    if (data) {
        ngx_rivet_json_set_value(json, "data", data);
    }

    if (ngx_rivet_json_print(json, &reader.text) != NGX_OK
        || (data
            && ngx_rivet_json_print(ngx_rivet_json_get(json, "data"),
                                    &event.text)
                   != NGX_OK))
    {
        return NGX_ERROR;
    }

    if (ngx_rivet_event_check(&event, error) != NGX_OK) {
        return NGX_DECLINED;
    }

    /* bad UTF-8 or deep nesting would cost the whole batch its readers */

    rc = ngx_rivet_json_read(&reader, reader.text.len, error);
    ngx_rivet_json_reader_free(&reader);

    if (rc != NGX_OK) {
        return rc;
    }

    *line = ngx_rivet_text_copy(pool, &reader.text);
    if (line->data == NULL) {
        return NGX_ERROR;
    }

    line->data[line->len++] = LF;

    return NGX_OK;
}


void
ngx_rivet_batch_join(ngx_str_t *text)
{
    u_char *p, *end, *last;

    end = text->data + text->len;
    last = text->data;

    for (p = last + 1; (p = memchr(p, LF, end - p)) != NULL; last = p) {
        *p = ',';
    }

    text->data[0] = '[';
    *last = ']';

    text->len = last + 1 - text->data;
}


ngx_int_t
ngx_rivet_hint_parse(ngx_pool_t *pool, const ngx_str_t *text,
                     ngx_rivet_hint_t *hint)
{
    ngx_str_t         error;
    ngx_rivet_json_t *json, *log;

    json = ngx_rivet_json_parse(pool, text, NGX_RIVET_JSON_DEPTH, &error);
    log = ngx_rivet_json_get(json, "log");

    if (!ngx_rivet_json_is(log, STRING) || !ngx_rivet_name_is_valid(&log->text)
        || ngx_rivet_json_uint(ngx_rivet_json_get(json, "batch"), &hint->batch)
               != NGX_OK)
    {
        return NGX_DECLINED;
    }

    ngx_rivet_name_set(&hint->log, &log->text);

    return NGX_OK;
}


ngx_int_t
ngx_rivet_hint_print(ngx_pool_t *pool, ngx_rivet_hint_t *hint, ngx_str_t *text)
{
    ngx_str_t         log = ngx_rivet_name_text(&hint->log);
    ngx_rivet_json_t *json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(json, "log", &log);
    ngx_rivet_json_set_uint(json, "batch", hint->batch);

    return ngx_rivet_json_print(json, text);
}
