#include "store/credentials/keys.h"
#include "core/json.h"
#include "core/text.h"
#include "store/net/xml.h"


enum {
    NGX_RIVET_KEYS_ID = 0,
    NGX_RIVET_KEYS_SECRET,
    NGX_RIVET_KEYS_TOKEN,
    NGX_RIVET_KEYS_EXPIRY,
    NGX_RIVET_KEYS_PARTS
};


ngx_flag_t
ngx_rivet_keys_is_printable(const ngx_str_t *text)
{
    size_t i;

    for (i = 0; i < text->len; i++) {
        if (text->data[i] < ' ' || text->data[i] > '~') {
            return 0;
        }
    }

    return 1;
}


const char *
ngx_rivet_keys_set(ngx_rivet_keys_t *keys, ngx_str_t id, ngx_str_t secret,
                   ngx_str_t token)
{
    ngx_rivet_text_trim(&id);
    ngx_rivet_text_trim(&secret);
    ngx_rivet_text_trim(&token);

    if (id.len == 0) {
        return "the access key ID is missing";
    }

    if (secret.len == 0) {
        return "the secret access key is missing";
    }

    if (id.len > NGX_RIVET_KEY_ID_MAX || secret.len > NGX_RIVET_SECRET_MAX) {
        return "a key is longer than 256 bytes";
    }

    if (token.len > NGX_RIVET_TOKEN_MAX) {
        return "the session token is longer than 8192 bytes";
    }

    if (!ngx_rivet_keys_is_printable(&id)
        || !ngx_rivet_keys_is_printable(&secret)
        || !ngx_rivet_keys_is_printable(&token))
    {
        return "a key or token has a character that is not printable ASCII";
    }

    (void) ngx_cpystrn(keys->id, id.data, id.len + 1);
    (void) ngx_cpystrn(keys->secret, secret.data, secret.len + 1);
    (void) ngx_cpystrn(keys->token, token.data, token.len + 1);

    keys->expires = 0;

    return NULL;
}


static const char *
ngx_rivet_keys_from_parts(ngx_rivet_keys_t *keys, ngx_str_t *part)
{
    time_t      expires = 0;
    const char *error;

    if (part[NGX_RIVET_KEYS_EXPIRY].len) {
        expires = ngx_rivet_xml_time(&part[NGX_RIVET_KEYS_EXPIRY]);

        if (expires <= 0) {
            return "\"Expiration\" is not a time";
        }
    }

    error = ngx_rivet_keys_set(keys, part[NGX_RIVET_KEYS_ID],
                               part[NGX_RIVET_KEYS_SECRET],
                               part[NGX_RIVET_KEYS_TOKEN]);
    if (error == NULL) {
        keys->expires = expires;
    }

    return error;
}


static ngx_str_t
ngx_rivet_keys_cut(ngx_str_t *text, u_char separator)
{
    ngx_str_t piece = ngx_rivet_text_cut(text, separator);

    ngx_rivet_text_trim(&piece);

    return piece;
}


static void
ngx_rivet_keys_read_setting(ngx_str_t line, ngx_str_t *part)
{
    static const char *names[] = { "aws_access_key_id", "aws_secret_access_key",
                                   "aws_session_token" };

    size_t    i;
    ngx_str_t name = ngx_rivet_keys_cut(&line, '=');

    for (i = 1; i < line.len; i++) {
        if ((line.data[i] == '#' || line.data[i] == ';')
            && (line.data[i - 1] == ' ' || line.data[i - 1] == '\t'))
        {
            line.len = i;
        }
    }

    ngx_rivet_text_trim(&line);

    if (line.len > 1 && (line.data[0] == '"' || line.data[0] == '\'')
        && line.data[line.len - 1] == line.data[0])
    {
        line.data++;
        line.len -= 2;
    }

    for (i = 0; i < NGX_RIVET_KEYS_EXPIRY; i++) {
        if (ngx_rivet_text_is_nocase(&name, names[i])) {
            part[i] = line;
        }
    }
}


const char *
ngx_rivet_keys_from_profile(ngx_rivet_keys_t *keys, const ngx_str_t *text,
                            const ngx_str_t *profile)
{
    ngx_str_t  part[NGX_RIVET_KEYS_PARTS] = { 0 }, rest = *text, line, name;
    ngx_str_t  lines = ngx_null_string;
    ngx_flag_t inside = 0, found = 0;

    if (text->len && memchr(text->data, '\0', text->len)) {
        return "the file is not UTF-8 text";
    }

    while (rest.len || lines.len) {
        lines = lines.len ? lines : ngx_rivet_text_cut(&rest, LF);
        line = ngx_rivet_keys_cut(&lines, CR);

        if (ngx_rivet_text_after(&line, "[", &line)) {
            name = ngx_rivet_keys_cut(&line, ']');
            inside = ngx_rivet_text_equal(&name, profile);
            found |= inside;

        } else if (inside) {
            ngx_rivet_keys_read_setting(line, part);
        }
    }

    return found ? ngx_rivet_keys_from_parts(keys, part)
                 : "there is no such profile";
}


const char *
ngx_rivet_keys_from_json(ngx_rivet_keys_t *keys, const ngx_str_t *text,
                         ngx_pool_t *pool)
{
    static const char *names[] = { "AccessKeyId", "SecretAccessKey", "Token",
                                   "Expiration" };

    ngx_str_t         part[NGX_RIVET_KEYS_PARTS] = { 0 }, error;
    ngx_uint_t        i;
    ngx_rivet_json_t *root, *value;

    /* the parser's own words may quote a secret */

    root = ngx_rivet_json_parse(pool, text, NGX_RIVET_JSON_DEPTH, &error);
    if (root == NULL) {
        return error.len ? "the answer is not JSON" : "out of memory";
    }

    for (i = 0; i < NGX_RIVET_KEYS_PARTS; i++) {
        value = ngx_rivet_json_get(root, names[i]);

        if (ngx_rivet_json_is(value, STRING)) {
            part[i] = value->text;
        }
    }

    return ngx_rivet_keys_from_parts(keys, part);
}


const char *
ngx_rivet_keys_from_xml(ngx_rivet_keys_t *keys, const ngx_str_t *text,
                        ngx_pool_t *pool)
{
    static const char *names[] = { "AccessKeyId", "SecretAccessKey",
                                   "SessionToken", "Expiration", NULL };

    ngx_int_t rc;
    ngx_str_t part[NGX_RIVET_KEYS_PARTS] = { 0 };

    rc = ngx_rivet_xml_pick(pool, text, names, part);

    if (rc != NGX_OK) {
        return rc == NGX_DECLINED ? "the answer is not XML" : "out of memory";
    }

    return ngx_rivet_keys_from_parts(keys, part);
}
