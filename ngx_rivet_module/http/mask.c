#include "http/mask.h"

#include "core/percent.h"


/* This runs for each request, and memmem() is slow to start. */
static ngx_inline u_char *
ngx_http_rivet_mask_find(u_char *p, u_char *end, const char *word)
{
    size_t len = ngx_strlen(word);

    while ((size_t) (end - p) >= len
           && (p = memchr(p, word[0], end - p - len + 1))) {
        if (ngx_memcmp(p, word, len) == 0) {
            return p;
        }

        p++;
    }

    return NULL;
}


/* Passes over what ends nothing: most of any ID or token. */
static ngx_inline u_char *
ngx_http_rivet_mask_skip(u_char *p, const u_char *end)
{
    static const u_char stops[256] = {
        [0] = 1,   ['\t'] = 1, [LF] = 1,  [CR] = 1,  [' '] = 1, ['"'] = 1,
        ['%'] = 1, ['&'] = 1,  ['/'] = 1, ['?'] = 1, ['@'] = 1
    };

    while (p < end && !stops[*p]) {
        p++;
    }

    return p;
}


/* A token has no white space. A quote may be part of it, or close a value. */
static ngx_flag_t
ngx_http_rivet_mask_ends(const u_char *p, const u_char *end)
{
    if (p < end && *p == '"') {
        p++;
        p += p < end && *p == ',';
    }

    return p == end || *p <= ' ';
}


static u_char *
ngx_http_rivet_mask_until(u_char *start, u_char *end, u_char stop)
{
    u_char *p = ngx_http_rivet_mask_skip(start, end);

    while (!ngx_http_rivet_mask_ends(p, end) && *p != stop) {
        p = ngx_http_rivet_mask_skip(p + 1, end);
    }

    ngx_memset(start, '*', p - start);

    return p;
}


/* Masks the token at "*at", moves past it, and returns its decoded length. */
static size_t
ngx_http_rivet_mask_segment(u_char **at, u_char *end, size_t least)
{
    u_char   *p;
    size_t    n = 0;
    ngx_str_t rest = { end - *at, *at };

    for (;; n++) {
        p = ngx_http_rivet_mask_skip(rest.data, end);
        n += p - rest.data;

        if (ngx_http_rivet_mask_ends(p, end)
            || (n >= least && (*p == '/' || *p == '?')))
        {
            break;
        }

        rest = (ngx_str_t){ end - p, p };
        (void) ngx_rivet_percent_take_byte(&rest);
    }

    ngx_memset(*at, '*', p - *at);
    *at = p;

    return n;
}


/* Leaves "*at" after the path's first "@", encoded or not, or at its end. */
static ngx_flag_t
ngx_http_rivet_mask_seek(u_char **at, u_char *end)
{
    u_char    c;
    ngx_str_t rest;

    do {
        *at = ngx_http_rivet_mask_skip(*at, end);

        if (*at == end || **at <= ' ' || **at == '?') {
            return 0;
        }

        rest = (ngx_str_t){ end - *at, *at };
        c = ngx_rivet_percent_take_byte(&rest);
        *at = rest.data;

    } while (c != '@');

    return 1;
}


static size_t
ngx_http_rivet_mask_paths(u_char *p, u_char *end, ngx_flag_t any_path,
                          size_t least)
{
    size_t len, longest = 0;

    p = any_path ? ngx_strlchr(p, end, '/')
                 : ngx_http_rivet_mask_find(p, end, "gateway");

    while (p) {
        if (ngx_http_rivet_mask_seek(&p, end)) {
            len = ngx_http_rivet_mask_segment(&p, end, least);
            longest = ngx_max(longest, len);
        }

        p = ngx_http_rivet_mask_find(p, end, "gateway");
    }

    return longest;
}


size_t
ngx_http_rivet_mask_url(ngx_str_t *text, ngx_flag_t any_path, size_t least)
{
    u_char    *p = text->data, *end;
    ngx_flag_t escapes;

    if (text->len == 0) {
        return 0;
    }

    end = p + text->len;
    escapes = memchr(p, '%', text->len) != NULL;

    if (escapes || memchr(p, '=', text->len)) {
        while ((p = ngx_http_rivet_mask_find(p, end, "rvt-token"))) {
            p += sizeof("rvt-token") - 1;

            if (p < end && (*p == '=' || *p == '%')) {
                p = ngx_http_rivet_mask_until(p + (*p == '='), end, '&');
            }
        }
    }

    if (escapes || memchr(text->data, '@', text->len)) {
        return ngx_http_rivet_mask_paths(text->data, end, any_path, least);
    }

    return 0;
}


void
ngx_http_rivet_mask_line(ngx_str_t *text)
{
    static const ngx_str_t before[] = { ngx_string("x-rivet-token:"),
                                        ngx_string("authorization: bearer"),
                                        ngx_string("rivet_token.") };

    u_char    *p, *end = text->data + text->len;
    size_t     len;
    ngx_uint_t i;

    /* a line may quote a path both raw and decoded */

    len = ngx_http_rivet_mask_url(text, 0, 0);

    if (len) {
        (void) ngx_http_rivet_mask_url(text, 0, len);
    }

    for (i = 0; i < sizeof(before) / sizeof(before[0]); i++) {
        p = text->data;

        while (
            (p = ngx_strlcasestrn(p, end, before[i].data, before[i].len - 1))) {
            for (p += before[i].len; p < end && *p == ' '; p++) {
                /* void */
            }

            p = ngx_http_rivet_mask_until(p, end, ' ');
        }
    }
}
