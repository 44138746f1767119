/* What an actor is made from: checked alike, whether a URL or a body has it. */

#include "core/digest.h"
#include "http/client/address.h"
#include "http/client/key.h"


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
static ngx_str_t
ngx_http_rivet_address_member(ngx_http_rivet_address_t *address,
                              ngx_rivet_json_t *json, const char *name)
{
    ngx_rivet_json_t *value = ngx_rivet_json_get(json, name);

    if (ngx_rivet_json_is(value, STRING)) {
        return value->text.len ? value->text : (ngx_str_t) ngx_string("");
    }

    if (value && !ngx_rivet_json_is(value, NULL) && !address->fault.error) {
        address->fault.detail = value->name;

        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    "\"%V\" must be a string.");
    }

    return (ngx_str_t) ngx_null_string;
}


ngx_int_t
ngx_http_rivet_address_body(ngx_http_rivet_address_t *address,
                            const ngx_str_t          *body)
{
    ngx_str_t         key, input, error = ngx_string("another value");
    ngx_rivet_json_t *json;

    if (address->fault.error) {
        return NGX_OK;
    }

    json =
        ngx_rivet_json_parse(address->pool, body, NGX_RIVET_JSON_DEPTH, &error);

    if (json == NULL && error.len == 0) {
        return NGX_ERROR;
    }

    if (!ngx_rivet_json_is(json, OBJECT)) {
        address->fault.detail = error;

        ngx_http_rivet_address_fail(address, "guard.invalid_request",
                                    json ? "The body is not a JSON object."
                                         : "The body is not JSON: %V");
        return NGX_OK;
    }

    address->spec.name = ngx_http_rivet_address_member(address, json, "name");
    address->spec.pool = ngx_http_rivet_address_member(address, json, "pool");

    key = ngx_http_rivet_address_member(address, json, "key");
    input = ngx_http_rivet_address_member(address, json, "input");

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
