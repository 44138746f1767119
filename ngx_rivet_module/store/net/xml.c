#include "store/net/xml.h"
#include "core/text.h"

#include <expat.h>


/* More than any token or key, encoded. */
#define NGX_RIVET_XML_TEXT_MAX (16 * 1024)


typedef struct {
    XML_Parser       parser;
    ngx_rivet_xml_pt handler;
    void            *data;
    ngx_int_t        rc;
    ngx_uint_t       depth;
    ngx_str_t        text;
} ngx_rivet_xml_t;

typedef struct {
    ngx_pool_t  *pool;
    const char **names;
    ngx_str_t   *values;
} ngx_rivet_xml_pick_t;


static void
ngx_rivet_xml_stop(ngx_rivet_xml_t *xml, ngx_int_t rc)
{
    if (xml->rc == NGX_OK) {
        xml->rc = rc;
        (void) XML_StopParser(xml->parser, XML_FALSE);
    }
}


static void
ngx_rivet_xml_open(void *data, const char *name, const char **attributes)
{
    ngx_rivet_xml_t *xml = data;

    xml->text.len = 0;

    if (++xml->depth > 32) {
        ngx_rivet_xml_stop(xml, NGX_DECLINED);
    }
}


static void
ngx_rivet_xml_text(void *data, const char *text, int len)
{
    ngx_rivet_xml_t *xml = data;

    if (xml->text.len + len > NGX_RIVET_XML_TEXT_MAX) {
        ngx_rivet_xml_stop(xml, NGX_DECLINED);
        return;
    }

    ngx_memcpy(xml->text.data + xml->text.len, text, len);
    xml->text.len += len;
}


static void
ngx_rivet_xml_close(void *data, const char *name)
{
    ngx_int_t        rc;
    ngx_rivet_xml_t *xml = data;

    if (xml->rc != NGX_OK) {
        return;
    }

    rc = xml->handler(xml->data, xml->depth--, name, &xml->text);
    xml->text.len = 0;

    if (rc != NGX_OK) {
        ngx_rivet_xml_stop(xml, rc);
    }
}


static void
ngx_rivet_xml_doctype(void *data, const char *name, const char *system,
                      const char *public, int internal)
{
    ngx_rivet_xml_stop(data, NGX_DECLINED);
}


ngx_int_t
ngx_rivet_xml_read(const ngx_str_t *document, ngx_rivet_xml_pt handler,
                   void *data)
{
    u_char          text[NGX_RIVET_XML_TEXT_MAX];
    ngx_rivet_xml_t xml = { .handler = handler, .data = data };

    xml.text.data = text;

    xml.parser = XML_ParserCreate(NULL);
    if (xml.parser == NULL) {
        return NGX_ERROR;
    }

    XML_SetUserData(xml.parser, &xml);
    XML_SetElementHandler(xml.parser, ngx_rivet_xml_open, ngx_rivet_xml_close);
    XML_SetCharacterDataHandler(xml.parser, ngx_rivet_xml_text);
    XML_SetStartDoctypeDeclHandler(xml.parser, ngx_rivet_xml_doctype);

    if (XML_Parse(xml.parser, (char *) document->data, (int) document->len, 1)
            != XML_STATUS_OK
        && xml.rc == NGX_OK)
    {
        xml.rc = XML_GetErrorCode(xml.parser) == XML_ERROR_NO_MEMORY
                     ? NGX_ERROR
                     : NGX_DECLINED;
    }

    XML_ParserFree(xml.parser);

    return xml.rc;
}


static ngx_int_t
ngx_rivet_xml_keep(void *data, ngx_uint_t depth, const char *name,
                   ngx_str_t *text)
{
    ngx_uint_t            i;
    ngx_rivet_xml_pick_t *pick = data;

    for (i = 0; pick->names[i]; i++) {
        if (ngx_strcmp(name, pick->names[i]) == 0) {
            pick->values[i] = ngx_rivet_text_copy(pick->pool, text);

            return pick->values[i].data ? NGX_OK : NGX_ERROR;
        }
    }

    return NGX_OK;
}


ngx_int_t
ngx_rivet_xml_pick(ngx_pool_t *pool, const ngx_str_t *document,
                   const char **names, ngx_str_t *values)
{
    ngx_rivet_xml_pick_t pick = { pool, names, values };

    return ngx_rivet_xml_read(document, ngx_rivet_xml_keep, &pick);
}


time_t
ngx_rivet_xml_time(const ngx_str_t *text)
{
    char      copy[64], *p;
    time_t    time;
    struct tm tm = { 0 };

    if (text->len < sizeof("2024-05-06T07:08:09") || text->len >= sizeof(copy))
    {
        return NGX_ERROR;
    }

    *ngx_cpymem(copy, text->data, text->len) = '\0';

    p = strptime(copy, "%Y-%m-%dT%H:%M:%S", &tm);
    if (p != copy + sizeof("2024-05-06T07:08:09") - 1) {
        return NGX_ERROR;
    }

    if (*p == '.') {
        p += 1 + strspn(p + 1, "0123456789");
    }

    if ((*p != 'Z' && ngx_strlen(p) != sizeof("+02:00") - 1)
        || strptime(p, "%z", &tm) != copy + text->len)
    {
        return NGX_ERROR;
    }

    time = -tm.tm_gmtoff;
    time += timegm(&tm);

    return time < 0 ? NGX_ERROR : time;
}
