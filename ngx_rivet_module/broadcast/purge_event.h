/* What a "cache.purge" event asks for, read alike by all who obey it. */

#ifndef NGX_RIVET_PURGE_EVENT_H
#define NGX_RIVET_PURGE_EVENT_H

#include "core/json.h"


#define NGX_RIVET_PURGE_SUBJECT "cache.purge"


/* Each list is its first string, or NULL; "next" leads to the others. */
typedef struct {
    ngx_flag_t  all; /* if set, the lists are empty */
    ngx_flag_t  soft;
    const char *fault; /* what was not understood, if that is why */

    ngx_rivet_json_t *actors;   /* valid names */
    ngx_rivet_json_t *urls;     /* ngx_rivet_purge_split_url() takes them */
    ngx_rivet_json_t *prefixes; /* likewise */
    ngx_rivet_json_t *tags;

    /* Tags to purge on the host of the only prefix, in place of that prefix. */
    ngx_rivet_json_t *tagged;
} ngx_rivet_purge_event_t;


/* "data" may be NULL. The lists point into it. */
void ngx_rivet_purge_event_read(ngx_rivet_json_t        *data,
                                ngx_rivet_purge_event_t *event);

/*
 * Stricter, for a publisher who can be told: NULL if every member is understood
 * and can match something. Otherwise it returns what is wrong, and "member" is
 * the name that this is said of, or has no data.
 */
const char *ngx_rivet_purge_event_check(ngx_rivet_json_t *data,
                                        ngx_str_t        *member);

/*
 * Cuts "scheme://authority/rest" or "/rest" in two, as they are spelled.
 * NGX_DECLINED if it is neither.
 */
ngx_int_t ngx_rivet_purge_split_url(const ngx_str_t *url, ngx_str_t *authority,
                                    ngx_str_t *rest);

#endif
