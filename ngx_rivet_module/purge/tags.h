/* The headers that carry tags, and how each lists them. */

#ifndef NGX_RIVET_TAGS_H
#define NGX_RIVET_TAGS_H

#include <ngx_config.h>
#include <ngx_core.h>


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

/* Returns 0 when none is left. "tag" points into the list, and is not empty. */
ngx_flag_t ngx_rivet_tags_next(ngx_rivet_tags_t *tags, ngx_str_t *tag);

#endif
