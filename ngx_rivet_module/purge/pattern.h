/*
 * Purge clients send regular expressions that were made for Varnish. None is
 * evaluated. These read, in one pass, what a pattern can match at most.
 */

#ifndef NGX_RIVET_PATTERN_H
#define NGX_RIVET_PATTERN_H

#include <ngx_config.h>
#include <ngx_core.h>


/* The bytes that do not stand for themselves, apart from the dot. */
#define NGX_RIVET_PATTERN_SIGNS "\\[()|^$+*?{"


/* Is any byte of the text one of "set"? */
ngx_flag_t ngx_rivet_pattern_has(const ngx_str_t *text, const char *set);

/* Is this path more than itself, though its client did not say so? */
ngx_flag_t ngx_rivet_pattern_in_path(const ngx_str_t *path);

/*
 * The beginning of every path that the pattern matches. Unless "regex" is set,
 * the pattern may be a plain path with a "*". A leading slash is taken for the
 * path's first. "prefix" begins with a slash, and points into "pattern" or is
 * static.
 */
void ngx_rivet_pattern_prefix(const ngx_str_t *pattern, ngx_flag_t regex,
                              ngx_str_t *prefix);

/*
 * Writes the tags that the pattern names, with spaces between them, to "tags",
 * which has room for as many bytes as the pattern. NGX_DECLINED if it may match
 * others too, and NGX_ERROR if it is no regular expression.
 */
ngx_int_t ngx_rivet_pattern_tags(const ngx_str_t *pattern, ngx_str_t *tags);

#endif
