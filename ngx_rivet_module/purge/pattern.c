#include "purge/pattern.h"
#include "core/text.h"


#define ngx_rivet_pattern_is_one_of(c, set) ((c) && ngx_strchr(set, c))


/* The bytes before the first that is one of "set". */
static size_t
ngx_rivet_pattern_span(const ngx_str_t *text, const char *set)
{
    size_t n = 0;

    while (n < text->len && !ngx_rivet_pattern_is_one_of(text->data[n], set)) {
        n++;
    }

    return n;
}


ngx_flag_t
ngx_rivet_pattern_has(const ngx_str_t *text, const char *set)
{
    return ngx_rivet_pattern_span(text, set) < text->len;
}


ngx_flag_t
ngx_rivet_pattern_in_path(const ngx_str_t *path)
{
    return ngx_rivet_pattern_has(path, "*")
           || memmem(path->data, path->len, "/.+", 3) != NULL;
}


/* May a "|" stand outside all parentheses? */
static ngx_flag_t
ngx_rivet_pattern_has_branches(const ngx_str_t *pattern)
{
    size_t    i;
    ngx_int_t depth = 0;

    /* either can make a parenthesis stand for itself */

    if (ngx_rivet_pattern_has(pattern, "[\\")) {
        return ngx_rivet_pattern_has(pattern, "|");
    }

    for (i = 0; i < pattern->len; i++) {
        depth += (pattern->data[i] == '(') - (pattern->data[i] == ')');

        if (pattern->data[i] == '|' && depth <= 0) {
            return 1;
        }
    }

    return 0;
}


void
ngx_rivet_pattern_prefix(const ngx_str_t *pattern, ngx_flag_t regex,
                         ngx_str_t *prefix)
{
    size_t    n;
    ngx_str_t text = *pattern;

    (void) ngx_rivet_text_after(&text, "^", &text);

    n = ngx_rivet_pattern_span(&text, "*");

    if (regex || n == text.len || (n && text.data[n - 1] == '.')
        || ngx_rivet_pattern_has(&text, "\\[(|"))
    {
        n = ngx_rivet_pattern_span(&text, NGX_RIVET_PATTERN_SIGNS ".");

        /* these may make the byte before them optional */
        n -= n && n < text.len && ngx_strchr("*?{+", text.data[n]);
    }

    if (n && text.data[0] == '/' && !ngx_rivet_pattern_has_branches(&text)) {
        *prefix = (ngx_str_t){ n, text.data };

    } else {
        ngx_str_set(prefix, "/");
    }
}


/* Takes off what clients write for "a tag begins or ends here". */
static ngx_flag_t
ngx_rivet_pattern_take_edge(ngx_str_t *rest)
{
    static const char *edges[] = {
        "(^|,)",   "(,|$)", "($|\\,)", "($|,)", "(,.+)?$", "(^|\\s)",
        "(\\s|$)", "(^| )", "( |$)",   "\\b",   "^",       "$",
    };

    size_t i;

    for (i = 0; i < sizeof(edges) / sizeof(edges[0]); i++) {
        if (ngx_rivet_text_after(rest, edges[i], rest)) {
            return 1;
        }
    }

    return 0;
}


/* Copies a literal. A dot stands for itself, as clients do not escape it. */
static u_char *
ngx_rivet_pattern_take_literal(ngx_str_t *rest, u_char *out)
{
    u_char *p = rest->data, *end = p + rest->len;

    while (p < end) {
        if (*p == '\\' && p + 1 < end && !isalnum(p[1])) {
            p++;

        } else if (ngx_rivet_pattern_is_one_of(*p, NGX_RIVET_PATTERN_SIGNS)) {
            break;
        }

        *out++ = *p++;
    }

    *rest = (ngx_str_t){ end - p, p };

    return out;
}


/* Understands alternatives that are each one literal, or one such group. */
ngx_int_t
ngx_rivet_pattern_tags(const ngx_str_t *pattern, ngx_str_t *tags)
{
    u_char    *out = tags->data, *start;
    ngx_str_t  rest = *pattern;
    ngx_uint_t depth = 0;
    ngx_flag_t filled = 0; /* the alternative has its literal or group */

    while (rest.len) {
        if (ngx_rivet_pattern_take_edge(&rest)) {
            continue;
        }

        if (ngx_rivet_text_after(&rest, "(?:", &rest)
            || ngx_rivet_text_after(&rest, "(", &rest))
        {
            if (filled) {
                return NGX_DECLINED;
            }

            depth++;

        } else if (ngx_rivet_text_after(&rest, ")", &rest)) {
            if (depth-- == 0) {
                return NGX_ERROR;
            }

            if (!filled) {
                return NGX_DECLINED;
            }

        } else if (filled && ngx_rivet_text_after(&rest, "|", &rest)) {
            *out++ = ' ';
            filled = 0;

        } else {
            start = out;
            out = ngx_rivet_pattern_take_literal(&rest, out);

            if (filled || out == start) {
                return NGX_DECLINED;
            }

            filled = 1;
        }
    }

    tags->len = out - tags->data;

    if (depth) {
        return NGX_ERROR;
    }

    return filled ? NGX_OK : NGX_DECLINED;
}
