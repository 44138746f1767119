#include "store/s3/listing.h"
#include "core/text.h"
#include "store/etag.h"
#include "store/net/xml.h"


typedef struct {
    ngx_array_t       *objects;
    ngx_rivet_object_t object;
    ngx_str_t          next;
    unsigned           truncated : 1;
    unsigned           encoded : 1;
} ngx_rivet_s3_page_t;


static ngx_int_t
ngx_rivet_listing_field(ngx_rivet_s3_page_t *listing, const char *name,
                        ngx_str_t *text)
{
    ngx_pool_t         *pool = listing->objects->pool;
    ngx_rivet_object_t *object = &listing->object;

    if (ngx_strcmp(name, "Key") == 0) {
        object->name = ngx_rivet_text_copy(pool, text);
        return object->name.data ? NGX_OK : NGX_ERROR;
    }

    if (ngx_strcmp(name, "ETag") == 0 && text->len) {
        return ngx_rivet_etag_copy(pool, text, &object->etag);
    }

    if (ngx_strcmp(name, "LastModified") == 0) {
        object->modified = ngx_rivet_xml_time(text);

    } else if (ngx_strcmp(name, "Size") == 0) {
        object->size = ngx_atoof(text->data, text->len);
    }

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_listing_element(void *data, ngx_uint_t depth, const char *name,
                          ngx_str_t *text)
{
    ngx_rivet_object_t  *object;
    ngx_rivet_s3_page_t *listing = data;

    if (depth > 2) {
        return depth == 3 ? ngx_rivet_listing_field(listing, name, text)
                          : NGX_OK;
    }

    if (depth == 1) {
        return ngx_strcmp(name, "ListBucketResult") ? NGX_DECLINED : NGX_OK;
    }

    if (ngx_strcmp(name, "Contents") == 0) {
        object = ngx_array_push(listing->objects);
        if (object == NULL) {
            return NGX_ERROR;
        }

        *object = listing->object;

    } else if (ngx_strcmp(name, "IsTruncated") == 0) {
        listing->truncated = !ngx_rivet_text_is(text, "false");

    } else if (ngx_strcmp(name, "EncodingType") == 0) {
        listing->encoded = ngx_rivet_text_is(text, "url");

    } else if (ngx_strcmp(name, "NextContinuationToken") == 0) {
        listing->next = ngx_rivet_text_copy(listing->objects->pool, text);
        if (listing->next.data == NULL) {
            return NGX_ERROR;
        }
    }

    ngx_memzero(&listing->object, sizeof(ngx_rivet_object_t));

    return NGX_OK;
}


static void
ngx_rivet_listing_decode(ngx_str_t *key)
{
    u_char *from, *to;

    if (strpbrk((char *) key->data, "%+") == NULL) {
        return;
    }

    for (to = key->data; *to; to++) {
        if (*to == '+') {
            *to = ' ';
        }
    }

    from = key->data;
    to = key->data;

    ngx_unescape_uri(&to, &from, key->len, 0);

    key->len = to - key->data;
}


/* Keys wait for the page's end, which may be where it says how it encodes. */

static ngx_int_t
ngx_rivet_listing_name(ngx_rivet_s3_page_t *listing, ngx_uint_t first,
                       const ngx_str_t *prefix)
{
    ngx_str_t          *name;
    ngx_uint_t          i, kept = first;
    ngx_rivet_object_t *object = listing->objects->elts;

    for (i = first; i < listing->objects->nelts; i++) {
        name = &object[i].name;

        if (name->len && listing->encoded) {
            ngx_rivet_listing_decode(name);
        }

        if (name->len == 0 || name->len < prefix->len
            || ngx_memcmp(name->data, prefix->data, prefix->len) != 0)
        {
            return NGX_DECLINED;
        }

        if (name->data[name->len - 1] == '/') {
            continue;
        }

        if (object[i].etag.len == 0 || object[i].modified <= 0
            || object[i].size < 0) {
            return NGX_DECLINED;
        }

        name->data += prefix->len;
        name->len -= prefix->len;

        object[kept++] = object[i];
    }

    listing->objects->nelts = kept;

    return NGX_OK;
}


ngx_int_t
ngx_rivet_listing_read(const ngx_str_t *page, const ngx_str_t *prefix,
                       ngx_array_t *objects, ngx_str_t *next)
{
    ngx_int_t           rc;
    ngx_uint_t          first = objects->nelts;
    ngx_rivet_s3_page_t listing = { .objects = objects };

    rc = ngx_rivet_xml_read(page, ngx_rivet_listing_element, &listing);

    if (rc == NGX_OK) {
        rc = listing.truncated && listing.next.len == 0
                 ? NGX_DECLINED
                 : ngx_rivet_listing_name(&listing, first, prefix);
    }

    if (rc != NGX_OK) {
        objects->nelts = first;
        return rc;
    }

    *next = listing.next;

    if (!listing.truncated) {
        next->len = 0;
    }

    return NGX_OK;
}
