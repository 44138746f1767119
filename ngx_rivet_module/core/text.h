/* Small things to do with strings and names. */

#ifndef NGX_RIVET_TEXT_H
#define NGX_RIVET_TEXT_H

#include <ngx_config.h>
#include <ngx_core.h>


#define NGX_RIVET_NAME_MAX 128
#define NGX_RIVET_NAME_RULE                                                    \
    "1 to 128 characters of A-Z a-z 0-9 . _ -, not dots alone"


/* A name in a fixed place, such as shared memory. */
typedef struct {
    u_char len;
    u_char data[NGX_RIVET_NAME_MAX];
} ngx_rivet_name_t;


/* May this be part of an object's key? */
ngx_flag_t ngx_rivet_name_is_valid(const ngx_str_t *name);

/* "text" must fit. */
void      ngx_rivet_name_set(ngx_rivet_name_t *name, const ngx_str_t *text);
ngx_str_t ngx_rivet_name_text(ngx_rivet_name_t *name);

#define ngx_rivet_name_is(name, text)                                          \
    ngx_rivet_text_equal(&(ngx_str_t){ (name)->len, (name)->data }, text)

/* Of a string that ends in a NUL. */
#define ngx_rivet_text_of(s) ((ngx_str_t){ ngx_strlen(s), (u_char *) (s) })

/* Strict, unlike ngx_utf8_decode() and yajl. */
ngx_flag_t ngx_rivet_text_is_utf8(const ngx_str_t *text);

/* Leaves out a leading byte order mark, and white space at both ends. */
void ngx_rivet_text_trim(ngx_str_t *text);

/*
 * Returns what "text" has before "separator", and leaves in it what follows.
 * If there is no separator, that is all of it, and its data becomes NULL.
 */
ngx_str_t ngx_rivet_text_cut(ngx_str_t *text, u_char separator);

/*
 * These return a string from the pool with a NUL after it, or one whose data
 * is NULL. A formatted one is cut off at NGX_MAX_ERROR_STR bytes.
 */
ngx_str_t ngx_rivet_text_copy(ngx_pool_t *pool, const ngx_str_t *text);
ngx_str_t ngx_rivet_text_format(ngx_pool_t *pool, const char *fmt, ...);


/* Inline, so that a comparison with a literal takes a few instructions. */

static ngx_inline ngx_flag_t
ngx_rivet_text_equal(const ngx_str_t *a, const ngx_str_t *b)
{
    return a->len == b->len
           && (a->len == 0 || ngx_memcmp(a->data, b->data, a->len) == 0);
}


static ngx_inline ngx_flag_t
ngx_rivet_text_is(const ngx_str_t *text, const char *literal)
{
    ngx_str_t other = ngx_rivet_text_of(literal);

    return ngx_rivet_text_equal(text, &other);
}


/* The same in any case of ASCII letters, as for the names of headers. */

static ngx_inline ngx_flag_t
ngx_rivet_text_equal_nocase(const ngx_str_t *a, const ngx_str_t *b)
{
    return a->len == b->len && ngx_strncasecmp(a->data, b->data, a->len) == 0;
}


static ngx_inline ngx_flag_t
ngx_rivet_text_begins_nocase(const ngx_str_t *text, const char *prefix)
{
    size_t len = ngx_strlen(prefix);

    return text->len >= len
           && ngx_strncasecmp(text->data, (u_char *) prefix, len) == 0;
}


static ngx_inline ngx_flag_t
ngx_rivet_text_is_nocase(const ngx_str_t *text, const char *literal)
{
    return text->len == ngx_strlen(literal)
           && ngx_rivet_text_begins_nocase(text, literal);
}


/* If "text" begins with "prefix", points "rest" (it may be "text") past it. */

static ngx_inline ngx_flag_t
ngx_rivet_text_after(const ngx_str_t *text, const char *prefix, ngx_str_t *rest)
{
    size_t len = ngx_strlen(prefix);

    if (text->len < len || ngx_memcmp(text->data, prefix, len) != 0) {
        return 0;
    }

    rest->data = text->data + len;
    rest->len = text->len - len;

    return 1;
}

#endif
