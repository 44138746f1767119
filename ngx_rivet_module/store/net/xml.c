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


/* Seconds east of UTC, from what follows the seconds. */

static ngx_int_t
ngx_rivet_xml_zone(u_char *p, u_char *last, time_t *offset)
{
    ngx_int_t hours, minutes;

    if (*p == '.') {
        do {
            p++;
        } while (p < last && *p >= '0' && *p <= '9');
    }

    if (last - p == 1 && *p == 'Z') {
        *offset = 0;
        return NGX_OK;
    }

    if (last - p != 6 || (*p != '+' && *p != '-') || p[3] != ':') {
        return NGX_ERROR;
    }

    hours = ngx_atoi(p + 1, 2);
    minutes = ngx_atoi(p + 4, 2);

    *offset = (hours * 60 + minutes) * (*p == '+' ? 60 : -60);

    return hours < 0 || minutes < 0 ? NGX_ERROR : NGX_OK;
}


time_t
ngx_rivet_xml_time(const ngx_str_t *text)
{
    static const u_char shape[] = "0000-00-00T00:00:00";

    u_char   *p = text->data;
    size_t    i;
    time_t    offset, time;
    struct tm tm = { 0 };

    if (text->len < sizeof(shape)) {
        return NGX_ERROR;
    }

    for (i = 0; shape[i]; i++) {
        if (shape[i] == '0' ? p[i] < '0' || p[i] > '9' : p[i] != shape[i]) {
            return NGX_ERROR;
        }
    }

    tm.tm_year = (int) ngx_atoi(p, 4) - 1900;
    tm.tm_mon = (int) ngx_atoi(p + 5, 2) - 1;
    tm.tm_mday = (int) ngx_atoi(p + 8, 2);
    tm.tm_hour = (int) ngx_atoi(p + 11, 2);
    tm.tm_min = (int) ngx_atoi(p + 14, 2);
    tm.tm_sec = (int) ngx_atoi(p + 17, 2);

    if (tm.tm_mon < 0 || tm.tm_mon > 11 || tm.tm_mday < 1 || tm.tm_mday > 31
        || tm.tm_hour > 23 || tm.tm_min > 59 || tm.tm_sec > 60
        || ngx_rivet_xml_zone(p + i, p + text->len, &offset) != NGX_OK)
    {
        return NGX_ERROR;
    }

    time = timegm(&tm) - offset;

    return time < 0 ? NGX_ERROR : time;
}
