/* The headers that carry tags, and how each lists them. */

#ifndef NGX_RIVET_TAGS_H
#define NGX_RIVET_TAGS_H

#include "purge/hash.h"


typedef enum {
    NGX_RIVET_TAGS_NONE = 0,
    NGX_RIVET_TAGS_WORDS,  /* between commas or spaces */
    NGX_RIVET_TAGS_QUOTED, /* the strings of a structured field's list */
    NGX_RIVET_TAGS_ONE,    /* all of the text */

    /*
     * The words, and before them each run of several that lies between commas,
     * between spaces, or in all of the text. A state file may hold such a tag.
     */
    NGX_RIVET_TAGS_COMMAS,
    NGX_RIVET_TAGS_SPACES,
    NGX_RIVET_TAGS_JOINED
} ngx_rivet_tags_e;

/* A place in a list. Zeroed, it has no tags left. */
typedef struct {
    ngx_str_t        rest;
    ngx_rivet_tags_e syntax;
    ngx_str_t        words; /* left of the last run */
} ngx_rivet_tags_t;


/*
 * "header" is in lower case. "others" has the ngx_str_t names of more such
 * headers, or is NULL.
 */
ngx_rivet_tags_e ngx_rivet_tags_syntax(const ngx_str_t *header,
                                       ngx_array_t     *others);

/* ngx_rivet_tags_next(), where a tag can be several words. */
ngx_flag_t ngx_rivet_tags_next_run(ngx_rivet_tags_t *tags, ngx_str_t *tag);


/* The rest is inline, as a hit runs it for each of its tags. */

#define ngx_rivet_tags_is_padding(c) ((c) <= ' ' || (c) == ',')


static ngx_inline u_char *
ngx_rivet_tags_skip_padding(u_char *p, const u_char *end)
{
    while (p < end && ngx_rivet_tags_is_padding(*p)) {
        p++;
    }

    return p;
}


/* The lowest bit that is set is in the word's first byte of padding. */
static ngx_inline uint64_t
ngx_rivet_tags_find_padding(uint64_t word)
{
    uint64_t low = word - ngx_rivet_word_of(' ' + 1);
    uint64_t comma = (word ^ ngx_rivet_word_of(',')) - ngx_rivet_word_of(1);

    return (low | comma) & ~word & ngx_rivet_word_of(0x80);
}


static ngx_inline ngx_flag_t
ngx_rivet_tags_take_word(ngx_str_t *list, ngx_str_t *word)
{
    size_t    len = 0;
    uint64_t  padding;
    ngx_str_t rest;

    if (list->len == 0) {
        return 0;
    }

    rest.data = ngx_rivet_tags_skip_padding(list->data, list->data + list->len);
    rest.len = list->data + list->len - rest.data;

    while (!(padding = ngx_rivet_tags_find_padding(ngx_rivet_word(&rest, len))))
    {
        len += NGX_RIVET_WORD;
    }

    len += __builtin_ctzll(padding) / 8;

    *word = (ngx_str_t){ len, rest.data };
    *list = (ngx_str_t){ rest.len - len, rest.data + len };

    return len != 0;
}


/* Returns 0 when none is left. "tag" points into the list, and is not empty. */
static ngx_inline ngx_flag_t
ngx_rivet_tags_next(ngx_rivet_tags_t *tags, ngx_str_t *tag)
{
    return tags->syntax == NGX_RIVET_TAGS_WORDS
               ? ngx_rivet_tags_take_word(&tags->rest, tag)
               : ngx_rivet_tags_next_run(tags, tag);
}

#endif
