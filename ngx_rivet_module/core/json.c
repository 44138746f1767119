/* The JSON tree: looking things up, building and printing. */

#include "core/json_stream.h"
#include "core/text.h"


ngx_rivet_json_t *
ngx_rivet_json_get(ngx_rivet_json_t *object, const char *name)
{
    ngx_rivet_json_t *member, *found;

    if (!ngx_rivet_json_is(object, OBJECT)) {
        return NULL;
    }

    found = NULL;

    for (member = object->first; member; member = member->next) {
        if (ngx_rivet_text_is(&member->name, name)) {
            found = member;
        }
    }

    return found;
}


ngx_int_t
ngx_rivet_json_uint(ngx_rivet_json_t *value, uint64_t *n)
{
    off_t  number;
    size_t len;

    if (!ngx_rivet_json_is(value, NUMBER)) {
        return NGX_ERROR;
    }

    /* languages that have only floating point may write 3 as 3.0 */

    len = value->text.len;

    while (len > 1 && value->text.data[len - 1] == '0') {
        len--;
    }

    len = value->text.data[len - 1] == '.' ? len - 1 : value->text.len;

    number = ngx_atoof(value->text.data, len);
    if (number == NGX_ERROR) {
        return NGX_ERROR;
    }

    *n = (uint64_t) number;

    return NGX_OK;
}


ngx_rivet_json_t *
ngx_rivet_json_new(ngx_pool_t *pool, ngx_rivet_json_type_e type)
{
    ngx_rivet_json_t *root;

    root = ngx_pcalloc(pool,
                       sizeof(ngx_rivet_json_t) + sizeof(ngx_rivet_json_doc_t));
    if (root == NULL) {
        return NULL;
    }

    root->type = type;
    root->doc = (ngx_rivet_json_doc_t *) (root + 1);
    root->doc->pool = pool;

    return root;
}


ngx_rivet_json_t *
ngx_rivet_json_set(ngx_rivet_json_t *parent, const char *name,
                   ngx_rivet_json_type_e type)
{
    ngx_rivet_json_t *value;

    if (parent == NULL) {
        return NULL;
    }

    value = name ? ngx_rivet_json_get(parent, name) : NULL;

    if (value) {
        value->type = type;
        value->first = NULL;
        value->last = NULL;
        return value;
    }

    value = ngx_pcalloc(parent->doc->pool, sizeof(ngx_rivet_json_t));
    if (value == NULL) {
        parent->doc->failed = 1;
        return NULL;
    }

    value->type = type;
    value->doc = parent->doc;

    if (name) {
        value->name.len = ngx_strlen(name);
        value->name.data = (u_char *) name;
    }

    *(parent->last ? &parent->last->next : &parent->first) = value;
    parent->last = value;

    return value;
}


void
ngx_rivet_json_set_string(ngx_rivet_json_t *parent, const char *name,
                          const ngx_str_t *text)
{
    ngx_rivet_json_t *value;

    value = ngx_rivet_json_set(parent, name, NGX_RIVET_JSON_STRING);

    if (value) {
        value->text = *text;
    }
}


void
ngx_rivet_json_set_literal(ngx_rivet_json_t *parent, const char *name,
                           const char *text)
{
    ngx_str_t string = ngx_rivet_text_of(text);

    ngx_rivet_json_set_string(parent, name, &string);
}


void
ngx_rivet_json_set_uint(ngx_rivet_json_t *parent, const char *name, uint64_t n)
{
    ngx_rivet_json_t *value;

    value = ngx_rivet_json_set(parent, name, NGX_RIVET_JSON_NUMBER);

    if (value) {
        value->text = ngx_rivet_text_format(value->doc->pool, "%uL", n);
        value->doc->failed |= value->text.data == NULL;
    }
}


void
ngx_rivet_json_set_flag(ngx_rivet_json_t *parent, const char *name,
                        ngx_flag_t flag)
{
    (void) ngx_rivet_json_set(
        parent, name, flag ? NGX_RIVET_JSON_TRUE : NGX_RIVET_JSON_FALSE);
}


void
ngx_rivet_json_set_value(ngx_rivet_json_t *parent, const char *name,
                         ngx_rivet_json_t *value)
{
    ngx_rivet_json_t *copy;

    copy = ngx_rivet_json_set(parent, name, NGX_RIVET_JSON_NULL);

    if (copy && value) {
        copy->type = value->type;
        copy->text = value->text;
        copy->first = value->first;
        copy->last = value->last;
        copy->doc->failed |= value->doc->failed;
    }
}


void
ngx_rivet_json_remove(ngx_rivet_json_t *object, const char *name)
{
    ngx_rivet_json_t **link;

    if (object == NULL) {
        return;
    }

    object->last = NULL;

    for (link = &object->first; *link; /* void */) {

        if (ngx_rivet_text_is(&(*link)->name, name)) {
            *link = (*link)->next;

        } else {
            object->last = *link;
            link = &(*link)->next;
        }
    }
}


static ngx_int_t
ngx_rivet_json_emit(ngx_rivet_json_writer_t *writer, ngx_rivet_json_t *value)
{
    ngx_int_t         rc;
    ngx_flag_t        object = value->type == NGX_RIVET_JSON_OBJECT;
    ngx_rivet_json_t *child;

    rc = ngx_rivet_json_write(writer, value->type, &value->text);

    if (rc != NGX_OK || !ngx_rivet_json_opens(value->type)) {
        return rc;
    }

    for (child = value->first; child; child = child->next) {
        if (object) {
            (void) ngx_rivet_json_write(writer, NGX_RIVET_JSON_NAME,
                                        &child->name);
        }

        if (ngx_rivet_json_emit(writer, child) != NGX_OK) {
            return NGX_ERROR;
        }
    }

    return ngx_rivet_json_write(
        writer, object ? NGX_RIVET_JSON_OBJECT_END : NGX_RIVET_JSON_ARRAY_END,
        &value->text);
}


/* Fills "text" as far as it has room, and sets the length that is needed. */

static ngx_int_t
ngx_rivet_json_fill(ngx_rivet_json_t *value, ngx_str_t *text)
{
    ngx_int_t               rc;
    ngx_rivet_json_writer_t writer = { { 0, text->data }, text->len, NULL };

    if (ngx_rivet_json_writer_begin(&writer) != NGX_OK) {
        return NGX_ERROR;
    }

    rc = ngx_rivet_json_emit(&writer, value);
    ngx_rivet_json_writer_free(&writer);

    text->len = writer.text.len;

    return rc;
}


ngx_int_t
ngx_rivet_json_print(ngx_rivet_json_t *value, ngx_str_t *text)
{
    ngx_str_null(text);

    if (value == NULL || value->doc->failed
        || ngx_rivet_json_fill(value, text) != NGX_OK)
    {
        return NGX_ERROR;
    }

    text->data = ngx_pnalloc(value->doc->pool, text->len);
    if (text->data == NULL) {
        return NGX_ERROR;
    }

    return ngx_rivet_json_fill(value, text);
}
