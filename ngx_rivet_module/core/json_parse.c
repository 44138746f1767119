/* From text to a JSON tree. */

#include "core/json_stream.h"
#include "core/text.h"


typedef struct {
    ngx_rivet_json_reader_t reader;
    ngx_rivet_json_t      **open; /* open[0] is an array that gets the result */
    ngx_str_t               name;
} ngx_rivet_json_parser_t;


static ngx_int_t
ngx_rivet_json_add(ngx_rivet_json_reader_t *reader, ngx_uint_t token,
                   const ngx_str_t *text)
{
    ngx_rivet_json_t        *value;
    ngx_rivet_json_parser_t *parser = (ngx_rivet_json_parser_t *) reader;

    if (ngx_rivet_json_closes(token)) {
        return NGX_OK;
    }

    if (token == NGX_RIVET_JSON_NAME) {
        parser->name = ngx_rivet_text_copy(reader->pool, text);
        return parser->name.data ? NGX_OK : NGX_ERROR;
    }

    value = ngx_rivet_json_set(parser->open[reader->depth], NULL, token);
    if (value == NULL) {
        return NGX_ERROR;
    }

    value->name = parser->name;
    ngx_str_null(&parser->name);

    if (token == NGX_RIVET_JSON_NUMBER || token == NGX_RIVET_JSON_STRING) {
        value->text = ngx_rivet_text_copy(reader->pool, text);
        return value->text.data ? NGX_OK : NGX_ERROR;
    }

    parser->open[reader->depth + 1] = value;

    return NGX_OK;
}


ngx_rivet_json_t *
ngx_rivet_json_parse(ngx_pool_t *pool, const ngx_str_t *text, ngx_uint_t depth,
                     ngx_str_t *error)
{
    ngx_int_t               rc;
    ngx_rivet_json_parser_t parser = {
        .reader = { pool, *text, depth, .handler = ngx_rivet_json_add }
    };

    ngx_str_null(error);

    parser.open = ngx_palloc(pool, (depth + 2) * sizeof(ngx_rivet_json_t *));
    if (parser.open == NULL) {
        return NULL;
    }

    parser.open[0] = ngx_rivet_json_new(pool, NGX_RIVET_JSON_ARRAY);
    if (parser.open[0] == NULL) {
        return NULL;
    }

    rc = ngx_rivet_json_read(&parser.reader, text->len, error);
    ngx_rivet_json_reader_free(&parser.reader);

    return rc == NGX_OK ? parser.open[0]->first : NULL;
}
