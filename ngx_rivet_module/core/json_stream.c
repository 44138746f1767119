#include "core/json_stream.h"
#include "core/text.h"

#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>


static int
ngx_rivet_json_on_token(ngx_rivet_json_reader_t *reader, ngx_uint_t token,
                        const u_char *data, size_t len)
{
    ngx_str_t text = { len, (u_char *) data };

    reader->depth -= ngx_rivet_json_closes(token);

    if (reader->handler && reader->handler(reader, token, &text) != NGX_OK) {
        return 0;
    }

    reader->depth += ngx_rivet_json_opens(token);

    return reader->depth <= reader->max_depth;
}


static int
ngx_rivet_json_on_null(void *reader)
{
    return ngx_rivet_json_on_token(reader, NGX_RIVET_JSON_NULL, NULL, 0);
}


static int
ngx_rivet_json_on_boolean(void *reader, int flag)
{
    return ngx_rivet_json_on_token(
        reader, flag ? NGX_RIVET_JSON_TRUE : NGX_RIVET_JSON_FALSE, NULL, 0);
}


static int
ngx_rivet_json_on_number(void *reader, const char *data, size_t len)
{
    return ngx_rivet_json_on_token(reader, NGX_RIVET_JSON_NUMBER,
                                   (u_char *) data, len);
}


static int
ngx_rivet_json_on_string(void *reader, const u_char *data, size_t len)
{
    return ngx_rivet_json_on_token(reader, NGX_RIVET_JSON_STRING, data, len);
}


static int
ngx_rivet_json_on_name(void *reader, const u_char *data, size_t len)
{
    return ngx_rivet_json_on_token(reader, NGX_RIVET_JSON_NAME, data, len);
}


static int
ngx_rivet_json_on_object(void *reader)
{
    return ngx_rivet_json_on_token(reader, NGX_RIVET_JSON_OBJECT, NULL, 0);
}


static int
ngx_rivet_json_on_object_end(void *reader)
{
    return ngx_rivet_json_on_token(reader, NGX_RIVET_JSON_OBJECT_END, NULL, 0);
}


static int
ngx_rivet_json_on_array(void *reader)
{
    return ngx_rivet_json_on_token(reader, NGX_RIVET_JSON_ARRAY, NULL, 0);
}


static int
ngx_rivet_json_on_array_end(void *reader)
{
    return ngx_rivet_json_on_token(reader, NGX_RIVET_JSON_ARRAY_END, NULL, 0);
}


static const yajl_callbacks ngx_rivet_json_callbacks = {
    .yajl_null = ngx_rivet_json_on_null,
    .yajl_boolean = ngx_rivet_json_on_boolean,
    .yajl_number = ngx_rivet_json_on_number,
    .yajl_string = ngx_rivet_json_on_string,
    .yajl_start_map = ngx_rivet_json_on_object,
    .yajl_map_key = ngx_rivet_json_on_name,
    .yajl_end_map = ngx_rivet_json_on_object_end,
    .yajl_start_array = ngx_rivet_json_on_array,
    .yajl_end_array = ngx_rivet_json_on_array_end,
};


/* The top six bits of the "\uXXXX" at "p", or 0 if there is none. */

static ngx_int_t
ngx_rivet_json_escape(u_char *p, u_char *last)
{
    ngx_int_t unit;

    if (last - p < 6 || p[0] != '\\' || p[1] != 'u') {
        return 0;
    }

    unit = ngx_hextoi(p + 2, 4);

    return unit == NGX_ERROR ? 0 : unit & 0xfc00;
}


/* yajl would quietly turn half a surrogate pair into something else. */

static ngx_flag_t
ngx_rivet_json_has_lone_surrogate(ngx_str_t *text)
{
    u_char   *p = text->data, *last = p + text->len;
    ngx_int_t half;

    while (p < last && (p = memchr(p, '\\', last - p)) != NULL) {
        half = ngx_rivet_json_escape(p, last);

        if (half == 0xd800 && ngx_rivet_json_escape(p + 6, last) == 0xdc00) {
            p += 12;

        } else if (half == 0xd800 || half == 0xdc00) {
            return 1;

        } else {
            p += 2;
        }
    }

    return 0;
}


static ngx_str_t
ngx_rivet_json_explain(ngx_pool_t *pool, yajl_handle yajl)
{
    u_char   *message;
    ngx_str_t reason, error = ngx_null_string;

    message = yajl_get_error(yajl, 0, NULL, 0);

    if (message) {
        reason.data = message;
        reason.len = ngx_strlen(message);
        ngx_rivet_text_trim(&reason);

        error = ngx_rivet_text_format(pool, "invalid JSON: %V", &reason);

        yajl_free_error(yajl, message);
    }

    return error;
}


ngx_int_t
ngx_rivet_json_read(ngx_rivet_json_reader_t *reader, size_t size,
                    ngx_str_t *error)
{
    ngx_str_t  *text = &reader->text;
    yajl_status rc;

    ngx_str_null(error);

    if (reader->yajl == NULL) {
        ngx_rivet_text_trim(text);

        if (ngx_rivet_json_has_lone_surrogate(text)) {
            ngx_str_set(error,
                        "invalid JSON: half of a surrogate pair in a string");
            return NGX_DECLINED;
        }

        reader->yajl = yajl_alloc(&ngx_rivet_json_callbacks, NULL, reader);
        if (reader->yajl == NULL) {
            return NGX_ERROR;
        }
    }

    size = ngx_min(size, text->len - reader->offset);
    rc = yajl_parse(reader->yajl, text->data + reader->offset, size);
    reader->offset += size;

    if (rc == yajl_status_ok) {
        if (reader->offset < text->len) {
            return NGX_AGAIN;
        }

        rc = yajl_complete_parse(reader->yajl);
    }

    if (rc == yajl_status_error) {
        *error = ngx_rivet_json_explain(reader->pool, reader->yajl);

    } else if (reader->depth > reader->max_depth) {
        *error = ngx_rivet_text_format(reader->pool,
                                       "JSON is nested deeper than %ui levels",
                                       reader->max_depth);

    } else if (rc == yajl_status_ok) {

        /* yajl lets overlong forms and surrogates pass */

        if (ngx_rivet_text_is_utf8(text)) {
            return NGX_OK;
        }

        ngx_str_set(error, "invalid JSON: it is not UTF-8");
    }

    return error->len ? NGX_DECLINED : NGX_ERROR;
}


void
ngx_rivet_json_reader_free(ngx_rivet_json_reader_t *reader)
{
    if (reader->yajl) {
        yajl_free(reader->yajl);
    }
}


static void
ngx_rivet_json_append(void *data, const char *bytes, size_t len)
{
    ngx_rivet_json_writer_t *writer = data;

    if (len && writer->text.len + len <= writer->size) {
        ngx_memcpy(writer->text.data + writer->text.len, bytes, len);
    }

    writer->text.len += len;
}


ngx_int_t
ngx_rivet_json_writer_begin(ngx_rivet_json_writer_t *writer)
{
    if (writer->yajl) {
        yajl_gen_reset(writer->yajl, NULL);
        return NGX_OK;
    }

    writer->yajl = yajl_gen_alloc(NULL);
    if (writer->yajl == NULL) {
        return NGX_ERROR;
    }

    (void) yajl_gen_config(writer->yajl, yajl_gen_print_callback,
                           ngx_rivet_json_append, writer);

    return NGX_OK;
}


static yajl_gen_status
ngx_rivet_json_generate(yajl_gen gen, ngx_uint_t token, const ngx_str_t *text)
{
    switch (token) {

    case NGX_RIVET_JSON_NULL:
        return yajl_gen_null(gen);

    case NGX_RIVET_JSON_FALSE:
    case NGX_RIVET_JSON_TRUE:
        return yajl_gen_bool(gen, token == NGX_RIVET_JSON_TRUE);

    case NGX_RIVET_JSON_NUMBER:
        return yajl_gen_number(gen, (char *) text->data, text->len);

    case NGX_RIVET_JSON_ARRAY:
        return yajl_gen_array_open(gen);

    case NGX_RIVET_JSON_ARRAY_END:
        return yajl_gen_array_close(gen);

    case NGX_RIVET_JSON_OBJECT:
        return yajl_gen_map_open(gen);

    case NGX_RIVET_JSON_OBJECT_END:
        return yajl_gen_map_close(gen);

    default:
        return yajl_gen_string(gen, text->data, text->len);
    }
}


ngx_int_t
ngx_rivet_json_write(ngx_rivet_json_writer_t *writer, ngx_uint_t token,
                     const ngx_str_t *text)
{
    yajl_gen_status rc = ngx_rivet_json_generate(writer->yajl, token, text);

    return rc == yajl_gen_status_ok ? NGX_OK : NGX_ERROR;
}


void
ngx_rivet_json_writer_free(ngx_rivet_json_writer_t *writer)
{
    if (writer->yajl) {
        yajl_gen_free(writer->yajl);
    }
}
