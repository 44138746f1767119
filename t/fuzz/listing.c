#include "store/s3/listing.h"
#include "fuzz.h"
#include "store/etag.h"


void
fuzz(ngx_pool_t *pool, ngx_str_t *input)
{
    ngx_str_t           prefix = ngx_string("p/"), next;
    ngx_uint_t          i;
    ngx_array_t         objects;
    ngx_rivet_object_t *object;

    REQUIRE(ngx_array_init(&objects, pool, 1, sizeof(*object)) == NGX_OK);

    if (ngx_rivet_listing_read(input, &prefix, &objects, &next) != NGX_OK) {
        REQUIRE(objects.nelts == 0);
    }

    object = objects.elts;

    for (i = 0; i < objects.nelts; i++) {
        REQUIRE(object[i].name.len > 0 && object[i].name.len < input->len);
        REQUIRE(ngx_rivet_etag_is_valid(&object[i].etag));
        REQUIRE(object[i].modified > 0 && object[i].size >= 0);
    }
}
