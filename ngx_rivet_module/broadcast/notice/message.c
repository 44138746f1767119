/* A notice is a line with a signature of the rest, a line of JSON, a batch. */

#include "broadcast/notice/message.h"


#define NGX_RIVET_SIGNATURE_LINE (2 * NGX_RIVET_SIGNATURE_LEN + 1)


static ngx_flag_t
ngx_rivet_hex_read(const ngx_str_t *hex, u_char *bytes, size_t len)
{
    size_t    i;
    ngx_int_t byte;

    if (hex->len != 2 * len) {
        return 0;
    }

    for (i = 0; i < len; i++) {
        byte = ngx_hextoi(&hex->data[2 * i], 2);
        if (byte == NGX_ERROR) {
            return 0;
        }

        bytes[i] = (u_char) byte;
    }

    return 1;
}


ngx_flag_t
ngx_rivet_url_is_valid(const ngx_str_t *url)
{
    size_t    i;
    ngx_str_t rest;

    if (url->len > NGX_RIVET_NAME_MAX
        || !(ngx_rivet_text_after(url, "http://", &rest)
             || ngx_rivet_text_after(url, "https://", &rest)))
    {
        return 0;
    }

    for (i = 0; i < rest.len; i++) {
        if (rest.data[i] <= ' ' || rest.data[i] > '~'
            || ngx_strchr("@?#\"", rest.data[i]))
        {
            return 0;
        }
    }

    return rest.len != 0;
}


static void
ngx_rivet_contact_read(ngx_rivet_json_t *json, ngx_rivet_contact_t *contact)
{
    ngx_rivet_json_t *key = ngx_rivet_json_get(json, "key");
    ngx_rivet_json_t *url = ngx_rivet_json_get(json, "url");

    ngx_memzero(contact, sizeof(ngx_rivet_contact_t));

    contact->has_key =
        ngx_rivet_json_is(key, STRING)
        && ngx_rivet_hex_read(&key->text, contact->key, NGX_RIVET_KEY_LEN);

    if (contact->has_key && ngx_rivet_json_is(url, STRING)
        && ngx_rivet_url_is_valid(&url->text)
        && ngx_rivet_json_uint(ngx_rivet_json_get(json, "started"),
                               &contact->started)
               == NGX_OK)
    {
        ngx_rivet_name_set(&contact->url, &url->text);
    }
}


ngx_int_t
ngx_rivet_contact_parse(ngx_pool_t *pool, const ngx_str_t *head,
                        ngx_rivet_contact_t *contact)
{
    ngx_str_t         error;
    ngx_rivet_json_t *json;

    json = ngx_rivet_json_parse(pool, head, NGX_RIVET_JSON_DEPTH, &error);

    ngx_rivet_contact_read(json, contact);

    return json || error.len ? NGX_OK : NGX_ERROR;
}


/* Sets its members, and prints the whole object. */

static ngx_int_t
ngx_rivet_contact_write(ngx_rivet_json_t *json, ngx_rivet_contact_t *contact,
                        ngx_str_t *text)
{
    u_char    hex[2 * NGX_RIVET_KEY_LEN];
    ngx_str_t key = { sizeof(hex), hex };
    ngx_str_t url = ngx_rivet_name_text(&contact->url);

    (void) ngx_hex_dump(hex, contact->key, NGX_RIVET_KEY_LEN);

    ngx_rivet_json_set_string(json, "key", &key);

    if (url.len) {
        ngx_rivet_json_set_string(json, "url", &url);
        ngx_rivet_json_set_uint(json, "started", contact->started);

    } else if (json) {
        ngx_rivet_json_remove(json, "url");
        ngx_rivet_json_remove(json, "started");
    }

    return ngx_rivet_json_print(json, text);
}


ngx_int_t
ngx_rivet_contact_print(ngx_pool_t *pool, ngx_rivet_contact_t *contact,
                        ngx_str_t *head)
{
    ngx_str_t         error;
    ngx_rivet_json_t *json;

    json = ngx_rivet_json_parse(pool, head, NGX_RIVET_JSON_DEPTH, &error);

    if (json == NULL && error.len == 0) {
        return NGX_ERROR;
    }

    if (!ngx_rivet_json_is(json, OBJECT)) {
        json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);
    }

    return ngx_rivet_contact_write(json, contact, head);
}


ngx_int_t
ngx_rivet_notice_parse(ngx_pool_t *pool, const ngx_str_t *text,
                       ngx_rivet_notice_t *notice)
{
    ngx_int_t         rc;
    ngx_str_t         line, error;
    ngx_rivet_hint_t  hint;
    ngx_rivet_json_t *json, *etag;

    if (text->len <= NGX_RIVET_SIGNATURE_LINE
        || text->data[NGX_RIVET_SIGNATURE_LINE - 1] != LF)
    {
        return NGX_DECLINED;
    }

    notice->body.data = text->data + NGX_RIVET_SIGNATURE_LINE;
    notice->body.len = text->len - NGX_RIVET_SIGNATURE_LINE;

    line = ngx_rivet_text_cut(&notice->body, LF);

    /* the line is a head and a hint in one */

    rc = ngx_rivet_head_parse(pool, &line, &notice->head, &error);
    if (rc != NGX_OK) {
        return rc;
    }

    json = ngx_rivet_json_parse(pool, &line, NGX_RIVET_JSON_DEPTH, &error);
    if (json == NULL) {
        return NGX_ERROR;
    }

    etag = ngx_rivet_json_get(json, "etag");

    if (ngx_rivet_hint_parse(pool, &line, &hint) != NGX_OK
        || notice->head.kind != NGX_RIVET_HEAD_OPEN
        || hint.batch < notice->head.first || hint.batch > notice->head.last
        || !ngx_rivet_json_is(etag, STRING)
        || etag->text.len > NGX_RIVET_NAME_MAX
        || ngx_rivet_json_uint(ngx_rivet_json_get(json, "date"), &notice->date)
               != NGX_OK
        || notice->body.len > NGX_RIVET_NOTICE_BATCH_MAX)
    {
        return NGX_DECLINED;
    }

    notice->log = hint.log;
    notice->batch = hint.batch;

    ngx_rivet_name_set(&notice->etag, &etag->text);
    ngx_rivet_contact_read(json, &notice->contact);

    return notice->contact.has_key ? NGX_OK : NGX_DECLINED;
}


ngx_int_t
ngx_rivet_notice_verify(const ngx_str_t *text, const u_char *key)
{
    u_char    signature[NGX_RIVET_SIGNATURE_LEN];
    ngx_str_t rest = *text;
    ngx_str_t hex = ngx_rivet_text_cut(&rest, LF);

    return ngx_rivet_hex_read(&hex, signature, sizeof(signature))
               ? ngx_rivet_key_verify(key, &rest, signature)
               : NGX_DECLINED;
}


ngx_int_t
ngx_rivet_notice_print(ngx_pool_t *pool, ngx_rivet_notice_t *notice,
                       const u_char *secret, ngx_str_t *text)
{
    u_char            signature[NGX_RIVET_SIGNATURE_LEN];
    ngx_str_t         line, rest, body = notice->body;
    ngx_str_t         log = ngx_rivet_name_text(&notice->log);
    ngx_str_t         etag = ngx_rivet_name_text(&notice->etag);
    ngx_rivet_json_t *json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_string(json, "log", &log);
    ngx_rivet_json_set_uint(json, "batch", notice->batch);
    ngx_rivet_json_set_uint(json, "first", notice->head.first);
    ngx_rivet_json_set_uint(json, "last", notice->head.last);
    ngx_rivet_json_set_string(json, "etag", &etag);
    ngx_rivet_json_set_uint(json, "date", notice->date);

    if (ngx_rivet_contact_write(json, &notice->contact, &line) != NGX_OK) {
        return NGX_ERROR;
    }

    if (body.len == 0 || body.len > NGX_RIVET_NOTICE_BATCH_MAX) {
        ngx_str_set(&body, "");
    }

    rest.len = line.len + 1 + body.len;

    text->len = NGX_RIVET_SIGNATURE_LINE + rest.len;
    text->data = ngx_pnalloc(pool, text->len);
    if (text->data == NULL) {
        return NGX_ERROR;
    }

    rest.data = text->data + NGX_RIVET_SIGNATURE_LINE;

    (void) ngx_sprintf(rest.data, "%V\n%V", &line, &body);

    if (ngx_rivet_key_sign(secret, &rest, signature) != NGX_OK) {
        return NGX_ERROR;
    }

    *ngx_hex_dump(text->data, signature, sizeof(signature)) = LF;

    return NGX_OK;
}
