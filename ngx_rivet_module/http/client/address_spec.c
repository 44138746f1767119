/* What an actor is made from: checked alike, whether a URL or a body has it. */

#include "core/digest.h"
#include "core/json_stream.h"
#include "http/client/address.h"
#include "http/client/key.h"


typedef struct {
    const char *name;
    ngx_uint_t  type;
    ngx_str_t   text;
} ngx_http_rivet_member_t;

typedef struct {
    ngx_rivet_json_reader_t  reader;
    ngx_http_rivet_member_t  members[5]; /* the last has no name */
    ngx_http_rivet_member_t *next;       /* whose value is the next token */
    ngx_flag_t               is_object;
} ngx_http_rivet_body_t;


/* With a NUL in one, two different actors could hash to the same ID. */
static ngx_flag_t
ngx_http_rivet_is_label(const ngx_str_t *text)
{
    return text->len && text->len <= NGX_HTTP_RIVET_LABEL_MAX
           && memchr(text->data, '\0', text->len) == NULL
           && ngx_rivet_text_is_utf8(text);
}


static void
ngx_http_rivet_address_check(ngx_http_rivet_address_t *address)
{
    ngx_rivet_spec_t *spec = &address->spec;

    if (!ngx_http_rivet_is_label(&spec->name)) {
        ngx_http_rivet_address_fail(address, "actor.invalid_name",
                                    "A name is 1 to 64 bytes of UTF-8, "
                                    "without NUL.");
    }

    if (!ngx_http_rivet_is_label(&spec->space)) {
        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    "A namespace is 1 to 64 bytes of UTF-8, "
                                    "without NUL.");
    }

    if (spec->key.len > NGX_HTTP_RIVET_KEY_MAX
        || (spec->key.len && !ngx_rivet_text_is_utf8(&spec->key)))
    {
        ngx_http_rivet_address_fail(address, "actor.invalid_key",
                                    "A key is at most 1024 bytes of UTF-8.");
    }

    if (!ngx_rivet_name_is_valid(&spec->pool)) {
        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    "A pool is " NGX_RIVET_NAME_RULE ".");
    }
}


ngx_int_t
ngx_http_rivet_address_identify(ngx_http_rivet_address_t *address)
{
    u_char           *id;
    ngx_rivet_spec_t *spec = &address->spec;

    if (spec->space.data == NULL) {
        ngx_str_set(&spec->space, "default");
    }

    if (spec->pool.data == NULL) {
        ngx_str_set(&spec->pool, "default");
    }

    ngx_http_rivet_address_check(address);

    if (address->fault.error) {
        ngx_memzero(spec, sizeof(ngx_rivet_spec_t));
        return NGX_OK;
    }

    id = ngx_pnalloc(address->pool, NGX_RIVET_KEYED_ID_LEN);
    if (id == NULL) {
        return NGX_ERROR;
    }

    address->id = (ngx_str_t){ NGX_RIVET_KEYED_ID_LEN, id };

    return spec->key.data ? ngx_rivet_actor_id(id, spec)
                          : ngx_rivet_random_hex(id, NGX_RIVET_KEYED_ID_LEN);
}


ngx_int_t
ngx_http_rivet_address_slash_key(ngx_http_rivet_address_t *address,
                                 const ngx_str_t          *text)
{
    ngx_int_t rc;

    rc = ngx_http_rivet_key_from_slashes(address->pool, text,
                                         &address->spec.key);

    if (rc == NGX_DECLINED) {
        ngx_http_rivet_address_fail(address, "actor.invalid_key_encoding",
                                    "A key is \"/\" or parts joined by \"/\", "
                                    "with the escapes \\/ and \\\\, and \\0 "
                                    "for an empty part.");
    }

    return rc == NGX_ERROR ? NGX_ERROR : NGX_OK;
}


ngx_int_t
ngx_http_rivet_address_input(ngx_http_rivet_address_t *address, ngx_str_t text,
                             ngx_flag_t url)
{
    ngx_str_t  bytes;
    ngx_str_t *input = &address->spec.input;

    if (text.len == 0) {
        return NGX_OK;
    }

    bytes.data =
        ngx_pnalloc(address->pool, ngx_base64_decoded_length(text.len));
    input->data = ngx_pnalloc(address->pool, text.len + 3);

    if (bytes.data == NULL || input->data == NULL) {
        return NGX_ERROR;
    }

    while (text.len && text.data[text.len - 1] == '=') {
        text.len--;
    }

    /* nginx would stop at a "=" and drop the rest */

    if (memchr(text.data, '=', text.len)
        || (url ? ngx_decode_base64url : ngx_decode_base64)(&bytes, &text)
               != NGX_OK)
    {
        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    url ? "\"rvt-input\" is not base64url."
                                        : "\"input\" is not base64.");
        return NGX_OK;
    }

    if (bytes.len > NGX_HTTP_RIVET_INPUT_MAX) {
        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    "An input is at most 32768 bytes.");
        return NGX_OK;
    }

    ngx_encode_base64(input, &bytes);

    return NGX_OK;
}


/* A string; its data is NULL if the member is missing or null. */
/* Keeps only the members that count, as the pool lasts for the whole call. */
static ngx_int_t
ngx_http_rivet_address_on_token(ngx_rivet_json_reader_t *reader,
                                ngx_uint_t token, const ngx_str_t *text)
{
    ngx_http_rivet_member_t *m;
    ngx_http_rivet_body_t   *body = (ngx_http_rivet_body_t *) reader;

    if (reader->depth == 0) {
        body->is_object = token == NGX_RIVET_JSON_OBJECT_END;

    } else if (reader->depth == 1 && token == NGX_RIVET_JSON_NAME) {
        for (m = body->members; m->name && !ngx_rivet_text_is(text, m->name);
             m++) {
            /* void */
        }

        body->next = m->name ? m : NULL;

    } else if (body->next) {
        m = body->next;
        body->next = NULL;

        m->type = token;
        m->text = ngx_rivet_text_copy(reader->pool, text);

        return m->text.data ? NGX_OK : NGX_ERROR;
    }

    return NGX_OK;
}


static ngx_str_t
ngx_http_rivet_address_member(ngx_http_rivet_address_t *address,
                              ngx_http_rivet_member_t  *m)
{
    if (m->type == NGX_RIVET_JSON_STRING) {
        return m->text;
    }

    if (m->type != NGX_RIVET_JSON_NULL && !address->fault.error) {
        address->fault.detail = ngx_rivet_text_of(m->name);

        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    "\"%V\" must be a string.");
    }

    return (ngx_str_t) ngx_null_string;
}


ngx_int_t
ngx_http_rivet_address_body(ngx_http_rivet_address_t *address,
                            const ngx_str_t          *body)
{
    ngx_int_t             rc;
    ngx_str_t             key, input;
    ngx_http_rivet_body_t json = {
        .reader = { address->pool, *body, NGX_RIVET_JSON_DEPTH,
                    .handler = ngx_http_rivet_address_on_token },
        .members = { { .name = "name" },
                     { .name = "pool" },
                     { .name = "key" },
                     { .name = "input" } }
    };

    if (address->fault.error) {
        return NGX_OK;
    }

    rc = ngx_rivet_json_read(&json.reader, body->len, &address->fault.detail);
    ngx_rivet_json_reader_free(&json.reader);

    if (rc == NGX_ERROR) {
        return NGX_ERROR;
    }

    if (rc != NGX_OK || !json.is_object) {
        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    rc == NGX_OK
                                        ? "The body is not a JSON object."
                                        : "The body is not JSON: %V");
        return NGX_OK;
    }

    address->spec.name =
        ngx_http_rivet_address_member(address, &json.members[0]);
    address->spec.pool =
        ngx_http_rivet_address_member(address, &json.members[1]);

    key = ngx_http_rivet_address_member(address, &json.members[2]);
    input = ngx_http_rivet_address_member(address, &json.members[3]);

    if (key.data == NULL && address->operation != NGX_HTTP_RIVET_OP_CREATE) {
        ngx_str_set(&key, "/");
    }

    if ((key.data && ngx_http_rivet_address_slash_key(address, &key) != NGX_OK)
        || ngx_http_rivet_address_input(address, input, 0) != NGX_OK)
    {
        return NGX_ERROR;
    }

    return ngx_http_rivet_address_identify(address);
}
