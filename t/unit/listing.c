#include "store/s3/listing.h"
#include "core/text.h"
#include "store/net/xml.h"
#include "unit.h"


#define TIME "<LastModified>2024-02-29T23:59:59.999Z</LastModified>"
#define OBJECT(key, etag)                                                      \
    "<Contents><Key>" key "</Key>" TIME "<ETag>" etag "</ETag><Size>7</Size>"  \
    "<Owner><ID>x</ID><Key>no</Key></Owner></Contents>"
#define PAGE(inner)                                                            \
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"                             \
    "<ListBucketResult xmlns=\"x\">" inner "</ListBucketResult>"


static ngx_array_t         objects;
static ngx_rivet_object_t *object;
static ngx_str_t           next;


static ngx_int_t
read_page(ngx_pool_t *pool, const char *page)
{
    ngx_int_t rc;

    if (ngx_array_init(&objects, pool, 1, sizeof(*object)) != NGX_OK) {
        return NGX_ERROR;
    }

    rc = ngx_rivet_listing_read(STR(page), STR("p/"), &objects, &next);
    object = objects.elts;

    CHECK(rc == NGX_OK || objects.nelts == 0);

    return rc;
}


TEST(every_spelling_of_an_etag_reads_the_same)
{
    ngx_uint_t i;

    CHECK_INT(read_page(pool, PAGE(OBJECT("p/a", "&#34;e&#34;") OBJECT(
                                  "p/b", "&quot;e&quot;") OBJECT("p/c", "\"e\"")
                                       OBJECT("p/d", "e"))),
              NGX_OK);
    CHECK_INT(objects.nelts, 4);
    CHECK_STR(object[3].name, "d");
    CHECK_INT(next.len, 0);

    for (i = 0; i < 4; i++) {
        CHECK_STR(object[i].etag, "\"e\"");
        CHECK_INT(object[i].modified, 1709251199);
        CHECK_INT(object[i].size, 7);
    }
}


TEST(keys_are_decoded_only_if_the_page_says_so_even_at_its_end)
{
    CHECK_INT(read_page(pool, PAGE(OBJECT("p/a+b%2B&amp;", "e"))), NGX_OK);
    CHECK_STR(object[0].name, "a+b%2B&");

    CHECK_INT(
        read_page(pool, PAGE(OBJECT("p%2Fa+b%2B%3F",
                                    "e") "<EncodingType>url</EncodingType>")),
        NGX_OK);
    CHECK_STR(object[0].name, "a b+?");
}


TEST(folders_are_left_out)
{
    CHECK_INT(read_page(pool, PAGE(OBJECT("p/", "e") OBJECT("p/a/", "")
                                       OBJECT("p/a/1", "e"))),
              NGX_OK);
    CHECK_INT(objects.nelts, 1);
    CHECK_STR(object[0].name, "a/1");
}


TEST(only_a_truncated_page_leads_to_another_and_any_allocation_may_fail)
{
    ngx_int_t  rc;
    ngx_uint_t n = 0;

    do {
        fail_allocation(++n);
        rc = read_page(
            pool,
            PAGE("<IsTruncated>true</IsTruncated>" OBJECT("p/a", "e") OBJECT(
                "p/b",
                "e") "<NextContinuationToken>t</NextContinuationToken>"));
        CHECK_INT(rc, allocation_failed() ? NGX_ERROR : NGX_OK);
    } while (rc != NGX_OK);

    CHECK_STR(next, "t");

    CHECK_INT(
        read_page(pool,
                  PAGE("<IsTruncated>false</IsTruncated>"
                       "<NextContinuationToken>t</NextContinuationToken>")),
        NGX_OK);
    CHECK_INT(next.len, 0);
}


TEST(what_is_not_a_whole_listing_is_refused)
{
    static const char *pages[] = {
        "",
        "<html></html>",
        "<Error><Code>InternalError</Code></Error>",
        "<ListBucketResult>" OBJECT("p/a", "e"),
        "<!DOCTYPE a [<!ENTITY a \"b\">]><ListBucketResult/>",
        PAGE("<IsTruncated>true</IsTruncated>"),
        PAGE(OBJECT("p/a", "e") OBJECT("q/a", "e")),
        PAGE(OBJECT("p/a", "")),
        PAGE(OBJECT("p/a", "e\ne")),
        PAGE(OBJECT("p/a", "e") "<Contents><Key>p/b</Key>" TIME "</Contents>"),
        PAGE("<Contents><Key>p/b</Key><ETag>e</ETag></Contents>"),
        PAGE("<Contents/>"),
        NULL
    };

    const char **page;

    for (page = pages; *page; page++) {
        if (read_page(pool, *page) != NGX_DECLINED) {
            FAIL("took %s", *page);
        }
    }
}


TEST(an_etag_fits_its_limit_with_its_quotes)
{
    u_char    etag[NGX_RIVET_ETAG_MAX];
    size_t    len;
    ngx_str_t page;

    ngx_memset(etag, 'e', sizeof(etag));

    for (len = sizeof(etag) - 2; len < sizeof(etag); len++) {
        page =
            ngx_rivet_text_format(pool, PAGE(OBJECT("p/a", "%*s")), len, etag);

        CHECK_INT(read_page(pool, (char *) page.data),
                  len + 2 > sizeof(etag) ? NGX_DECLINED : NGX_OK);
    }
}


TEST(times_have_a_zone)
{
    static const char *wrong[] = { "2024-02-29T23:59:59",
                                   "2024-13-01T00:00:00Z",
                                   "2024-02-29 23:59:59Z",
                                   "2024-02-29T23:59:59.",
                                   "1969-01-01T00:00:00Z",
                                   "2024-02-29T23:59:59+xx:00",
                                   NULL };

    const char **text;

    CHECK_INT(ngx_rivet_xml_time(STR("2024-02-29T23:59:59Z")), 1709251199);
    CHECK_INT(ngx_rivet_xml_time(STR("2024-03-01T05:29:59.5+05:30")),
              1709251199);
    CHECK_INT(ngx_rivet_xml_time(STR("2024-02-29T22:59:59-01:00")), 1709251199);

    for (text = wrong; *text; text++) {
        CHECK_INT(ngx_rivet_xml_time(STR(*text)), NGX_ERROR);
    }
}
