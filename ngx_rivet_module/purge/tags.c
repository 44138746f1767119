#include "purge/tags.h"
#include "core/text.h"


ngx_rivet_tags_e
ngx_rivet_tags_syntax(const ngx_str_t *header, ngx_array_t *others)
{
    ngx_uint_t i;

    if (ngx_rivet_text_is(header, "cache-tag")) {
        return NGX_RIVET_TAGS_COMMAS;
    }

    if (ngx_rivet_text_is(header, "surrogate-key")) {
        return NGX_RIVET_TAGS_SPACES;
    }

    if (ngx_rivet_text_is(header, "xkey")
        || ngx_rivet_text_is(header, "cache-tags")
        || ngx_rivet_text_is(header, "x-cache-tags")
        || ngx_rivet_text_is(header, "x-magento-tags")
        || ngx_rivet_text_is(header, "purge-cache-tags"))
    {
        return NGX_RIVET_TAGS_WORDS;
    }

    if (ngx_rivet_text_is(header, "cache-groups")) {
        return NGX_RIVET_TAGS_QUOTED;
    }

    for (i = 0; others && i < others->nelts; i++) {
        if (ngx_rivet_text_equal_nocase(header, (ngx_str_t *) others->elts + i))
        {
            return NGX_RIVET_TAGS_WORDS;
        }
    }

    return NGX_RIVET_TAGS_NONE;
}


/* Is there another word, with nothing before it that ends a run? */
static ngx_inline ngx_flag_t
ngx_rivet_tags_run_goes_on(ngx_rivet_tags_t *tags)
{
    size_t i;
    u_char c;

    for (i = 0; i < tags->rest.len; i++) {
        c = tags->rest.data[i];

        if (!ngx_rivet_tags_is_padding(c)) {
            return 1;
        }

        if ((tags->syntax == NGX_RIVET_TAGS_COMMAS && c == ',')
            || (tags->syntax == NGX_RIVET_TAGS_SPACES
                && (c == ' ' || c == '\t')))
        {
            break;
        }
    }

    return 0;
}


static ngx_flag_t
ngx_rivet_tags_take_run(ngx_rivet_tags_t *tags, ngx_str_t *run)
{
    ngx_str_t word;

    if (!ngx_rivet_tags_take_word(&tags->rest, run)) {
        return 0;
    }

    while (ngx_rivet_tags_run_goes_on(tags)
           && ngx_rivet_tags_take_word(&tags->rest, &word))
    {
        run->len = word.data + word.len - run->data;

        if (tags->syntax != NGX_RIVET_TAGS_ONE) {
            tags->words = *run;
        }
    }

    return 1;
}


/* From past an opening quote to the closing one, or to the end. */
static u_char *
ngx_rivet_tags_skip_string(u_char *p, const u_char *end)
{
    while (p < end && *p != '"') {
        p += *p == '\\' && p + 1 < end ? 2 : 1;
    }

    return p;
}


/* A member of the list without its parameters. It may lack its quotes. */
static ngx_str_t
ngx_rivet_tags_take_member(ngx_str_t *list)
{
    u_char   *p, *end = list->data + list->len;
    ngx_str_t member;

    member.data = p = ngx_rivet_tags_skip_padding(list->data, end);

    if (p < end && *p == '"') {
        p = ngx_rivet_tags_skip_string(++member.data, end);

    } else {
        while (p < end && *p != ',' && *p != ';') {
            p++;
        }
    }

    member.len = p - member.data;

    for (p += p < end && *p == '"'; p < end && *p != ','; p += p < end) {
        if (*p == '"') {
            p = ngx_rivet_tags_skip_string(p + 1, end);
        }
    }

    *list = (ngx_str_t){ end - p, p };

    return member;
}


ngx_flag_t
ngx_rivet_tags_next_run(ngx_rivet_tags_t *tags, ngx_str_t *tag)
{
    ngx_rivet_tags_t member = { .syntax = NGX_RIVET_TAGS_ONE };

    if (tags->syntax != NGX_RIVET_TAGS_QUOTED) {
        return ngx_rivet_tags_take_word(&tags->words, tag)
               || ngx_rivet_tags_take_run(tags, tag);
    }

    while (tags->rest.len) {
        member.rest = ngx_rivet_tags_take_member(&tags->rest);

        if (ngx_rivet_tags_take_run(&member, tag)) {
            return 1;
        }
    }

    return 0;
}
