#include "core/text.h"


/* 3 for a name's characters, but 1 for the dot, which is no name alone. */
static const u_char ngx_rivet_name_chars[256] = {
    ['-'] = 3,         ['.'] = 1, ['0' ... '9'] = 3,
    ['A' ... 'Z'] = 3, ['_'] = 3, ['a' ... 'z'] = 3
};


ngx_flag_t
ngx_rivet_name_is_valid(const ngx_str_t *name)
{
    size_t     i;
    ngx_uint_t all = 1, any = 0;

    if (name->len > NGX_RIVET_NAME_MAX) {
        return 0;
    }

    for (i = 0; i < name->len; i++) {
        all &= ngx_rivet_name_chars[name->data[i]];
        any |= ngx_rivet_name_chars[name->data[i]];
    }

    return all && any == 3;
}


void
ngx_rivet_name_set(ngx_rivet_name_t *name, const ngx_str_t *text)
{
    name->len = (u_char) text->len;

    if (text->len) {
        ngx_memcpy(name->data, text->data, text->len);
    }
}


ngx_str_t
ngx_rivet_name_text(ngx_rivet_name_t *name)
{
    return (ngx_str_t){ name->len, name->data };
}


ngx_flag_t
ngx_rivet_text_is_utf8(const ngx_str_t *text)
{
    static const uint32_t least[] = { 0, 0x80, 0x800, 0x10000 };

    u_char    *p = text->data, *end = p + text->len;
    uint32_t   c;
    ngx_uint_t i, more;

    while (p < end) {
        c = *p++;

        if (c < 0x80) {
            continue;
        }

        if (c < 0xc0 || c >= 0xf8) {
            return 0;
        }

        more = c >= 0xf0 ? 3 : c >= 0xe0 ? 2 : 1;
        c &= 0x3f >> more;

        for (i = 0; i < more; i++) {
            if (p == end || (*p & 0xc0) != 0x80) {
                return 0;
            }

            c = c << 6 | (*p++ & 0x3f);
        }

        if (c < least[more] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff)) {
            return 0;
        }
    }

    return 1;
}


static ngx_flag_t
ngx_rivet_text_is_space(u_char c)
{
    return c == ' ' || c == '\t' || c == CR || c == LF;
}


void
ngx_rivet_text_trim(ngx_str_t *text)
{
    (void) ngx_rivet_text_after(text, "\xef\xbb\xbf", text);

    while (text->len && ngx_rivet_text_is_space(text->data[0])) {
        text->data++;
        text->len--;
    }

    while (text->len && ngx_rivet_text_is_space(text->data[text->len - 1])) {
        text->len--;
    }
}


ngx_str_t
ngx_rivet_text_copy(ngx_pool_t *pool, const ngx_str_t *text)
{
    ngx_str_t copy = { 0, ngx_pnalloc(pool, text->len + 1) };

    if (copy.data == NULL) {
        return copy;
    }

    if (text->len) {
        ngx_memcpy(copy.data, text->data, text->len);
    }

    copy.len = text->len;
    copy.data[copy.len] = '\0';

    return copy;
}


ngx_str_t
ngx_rivet_text_format(ngx_pool_t *pool, const char *fmt, ...)
{
    u_char    buf[NGX_MAX_ERROR_STR];
    va_list   args;
    ngx_str_t text;

    va_start(args, fmt);
    text.len = ngx_vsnprintf(buf, sizeof(buf), fmt, args) - buf;
    va_end(args);

    text.data = buf;

    return ngx_rivet_text_copy(pool, &text);
}


ngx_str_t
ngx_rivet_text_cut(ngx_str_t *text, u_char separator)
{
    u_char   *p = text->len ? memchr(text->data, separator, text->len) : NULL;
    ngx_str_t piece = *text;

    if (p == NULL) {
        ngx_str_null(text);
        return piece;
    }

    piece.len = p - piece.data;

    text->data = p + 1;
    text->len -= piece.len + 1;

    return piece;
}
