#include "purge/url.h"


/* Does the path end at "len" with nothing to rewrite before that? */
static ngx_flag_t
ngx_rivet_url_is_plain(const ngx_str_t *target, size_t *len)
{
    size_t        i;
    const u_char *p = target->data;

    if (target->len == 0 || p[0] != '/') {
        return 0;
    }

    for (i = 1; i < target->len; i++) {
        if (p[i] > '?') {
            continue;
        }

        if (p[i] == '?' || p[i] == '#') {
            break;
        }

        if (p[i] == '%' || (p[i - 1] == '/' && (p[i] == '/' || p[i] == '.'))) {
            return 0;
        }
    }

    *len = i;

    return 1;
}


/* Resolves the last segment if it is "." or "..". Returns the new end. */
static u_char *
ngx_rivet_url_end_segment(const u_char *start, u_char *end)
{
    if (end[-1] != '.') {
        return end;
    }

    if (end[-2] == '/') {
        return end - 1;
    }

    if (end[-2] != '.' || end[-3] != '/') {
        return end;
    }

    end -= 3;

    if (end == start) {
        return end + 1;
    }

    while (end[-1] != '/') {
        end--;
    }

    return end;
}


static u_char *
ngx_rivet_url_append(const u_char *start, u_char *end, u_char c)
{
    if (c == '/') {
        end = ngx_rivet_url_end_segment(start, end);

        if (end[-1] == '/') {
            return end;
        }
    }

    *end++ = c;

    return end;
}


ngx_int_t
ngx_rivet_url_path(ngx_pool_t *pool, const ngx_str_t *target, ngx_flag_t prefix,
                   ngx_str_t *path)
{
    size_t    i, left;
    u_char   *p = target->data, *start, *end;
    ngx_int_t c;

    if (ngx_rivet_url_is_plain(target, &path->len)) {
        path->data = p;
        return NGX_OK;
    }

    start = ngx_pnalloc(pool, target->len + 1);
    if (start == NULL) {
        return NGX_ERROR;
    }

    end = start;
    *end++ = '/';

    for (i = 0; i < target->len && p[i] != '?' && p[i] != '#'; i++) {
        left = target->len - i - 1;
        c = NGX_ERROR;

        if (p[i] == '%' && left >= 2) {
            c = ngx_hextoi(&p[i + 1], 2);

        } else if (p[i] == '%' && prefix) {
            i = target->len;
            break;
        }

        end = ngx_rivet_url_append(start, end, c < 0 ? p[i] : (u_char) c);
        i += c < 0 ? 0 : 2;
    }

    if (!prefix || i < target->len) {
        end = ngx_rivet_url_end_segment(start, end);
    }

    *path = (ngx_str_t){ end - start, start };

    return NGX_OK;
}


static ngx_str_t
ngx_rivet_url_bare_host(const ngx_str_t *authority)
{
    u_char *p, *start = authority->data, *end = start + authority->len;

    for (p = start; p < end; p++) {
        if (*p == '@') {
            start = p + 1;
        }
    }

    p = ngx_strlchr(start, end, ']');
    p = ngx_strlchr(p ? p : start, end, ':');

    if (p) {
        end = p;
    }

    if (end > start && end[-1] == '.') {
        end--;
    }

    return (ngx_str_t){ end - start, start };
}


ngx_int_t
ngx_rivet_url_host(ngx_pool_t *pool, const ngx_str_t *authority,
                   ngx_str_t *host)
{
    size_t    i;
    ngx_str_t name;

    ngx_str_null(host);

    if (authority->len == 0) {
        return NGX_OK;
    }

    name = ngx_rivet_url_bare_host(authority);

    /* no client sends these as they are, so the host could be any */

    for (i = 0; i < name.len; i++) {
        if (name.data[i] >= 0x80 || name.data[i] == '%' || name.data[i] == '*')
        {
            return NGX_OK;
        }
    }

    host->data = ngx_pnalloc(pool, name.len + 1);
    if (host->data == NULL) {
        return NGX_ERROR;
    }

    ngx_strlow(host->data, name.data, name.len);
    host->len = name.len;

    return NGX_OK;
}
