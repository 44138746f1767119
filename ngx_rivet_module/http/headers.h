/* Reading and adding headers. */

#ifndef NGX_HTTP_RIVET_HEADERS_H
#define NGX_HTTP_RIVET_HEADERS_H

#include <ngx_config.h>
#include <ngx_core.h>
#include <ngx_http.h>

#include "core/text.h"

/* A place in a list of headers. */
typedef struct {
    ngx_list_part_t *part;
    ngx_uint_t       next;
} ngx_http_rivet_headers_t;

#define ngx_http_rivet_headers(list)                                           \
    ((ngx_http_rivet_headers_t){ &(list)->part, 0 })

#define ngx_http_rivet_find_header(r, name)                                    \
    ngx_http_rivet_header_in(&(r)->headers_in.headers, name)

#define ngx_http_rivet_asks_for_websocket(r)                                   \
    ((r)->headers_in.upgrade                                                   \
     && ngx_rivet_text_is_nocase(&(r)->headers_in.upgrade->value,              \
                                 "websocket"))


/* NULL at the end. */
static ngx_inline ngx_table_elt_t *
ngx_http_rivet_next_header(ngx_http_rivet_headers_t *at)
{
    while (at->part && at->next >= at->part->nelts) {
        at->part = at->part->next;
        at->next = 0;
    }

    return at->part ? (ngx_table_elt_t *) at->part->elts + at->next++ : NULL;
}


/* The first header of this name, or NULL. */
static ngx_inline ngx_table_elt_t *
ngx_http_rivet_header_in(ngx_list_t *headers, const char *name)
{
    ngx_table_elt_t         *h;
    ngx_http_rivet_headers_t at = ngx_http_rivet_headers(headers);

    do {
        h = ngx_http_rivet_next_header(&at);
    } while (h && !ngx_rivet_text_is_nocase(&h->key, name));

    return h;
}


/*
 * The host and port that nginx took "$host" from, as the client wrote them.
 * Over HTTP/3, nginx makes no "Host" out of ":authority".
 */
static ngx_inline ngx_str_t
ngx_http_rivet_authority(ngx_http_request_t *r)
{
    u_char *end;

    r = r->main;
    end = r->host_end;

    if (end == NULL) {
        return r->headers_in.host ? r->headers_in.host->value
                                  : (ngx_str_t) ngx_string("");
    }

    /* in an absolute URI, the port comes after "host_end" */

    if (r->http_version < NGX_HTTP_VERSION_20 && *end == ':') {
        do {
            end++;
        } while (*end >= '0' && *end <= '9');
    }

    return (ngx_str_t){ end - r->host_start, r->host_start };
}


/* Adds a response header. Neither string is copied. NULL if memory ran out. */
static ngx_inline ngx_table_elt_t *
ngx_http_rivet_add_header(ngx_http_request_t *r, const char *name,
                          const ngx_str_t *value)
{
    ngx_table_elt_t *h = ngx_list_push(&r->headers_out.headers);

    if (h) {
        *h = (ngx_table_elt_t){ .hash = 1,
                                .key = ngx_rivet_text_of(name),
                                .value = *value,
                                .lowcase_key = (u_char *) name };
    }

    return h;
}

#endif
