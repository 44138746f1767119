/* The JSON tree: looking things up, building and printing. */

#include "core/json.h"
#include "core/text.h"

#include <yajl/yajl_gen.h>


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


static yajl_gen_status ngx_rivet_json_emit(yajl_gen          gen,
                                           ngx_rivet_json_t *value);


static yajl_gen_status
ngx_rivet_json_emit_container(yajl_gen gen, ngx_rivet_json_t *value)
{
    ngx_flag_t        object = value->type == NGX_RIVET_JSON_OBJECT;
    yajl_gen_status   rc;
    ngx_rivet_json_t *child;

    rc = object ? yajl_gen_map_open(gen) : yajl_gen_array_open(gen);

    for (child = value->first; child && rc == yajl_gen_status_ok;
         child = child->next)
    {
        if (object) {
            (void) yajl_gen_string(gen, child->name.data, child->name.len);
        }

        rc = ngx_rivet_json_emit(gen, child);
    }

    if (rc != yajl_gen_status_ok) {
        return rc;
    }

    return object ? yajl_gen_map_close(gen) : yajl_gen_array_close(gen);
}


static yajl_gen_status
ngx_rivet_json_emit(yajl_gen gen, ngx_rivet_json_t *value)
{
    switch (value->type) {

    case NGX_RIVET_JSON_NULL:
        return yajl_gen_null(gen);

    case NGX_RIVET_JSON_FALSE:
    case NGX_RIVET_JSON_TRUE:
        return yajl_gen_bool(gen, value->type == NGX_RIVET_JSON_TRUE);

    case NGX_RIVET_JSON_NUMBER:
        return yajl_gen_number(gen, (char *) value->text.data, value->text.len);

    case NGX_RIVET_JSON_STRING:
        return yajl_gen_string(gen, value->text.data, value->text.len);

    default:
        return ngx_rivet_json_emit_container(gen, value);
    }
}


/* Only counts while text->data is NULL. */

static void
ngx_rivet_json_append(void *data, const char *bytes, size_t len)
{
    ngx_str_t *text = data;

    if (text->data && len) {
        ngx_memcpy(text->data + text->len, bytes, len);
    }

    text->len += len;
}


static ngx_int_t
ngx_rivet_json_generate(ngx_rivet_json_t *value, ngx_str_t *text)
{
    yajl_gen        gen;
    yajl_gen_status rc;

    gen = yajl_gen_alloc(NULL);
    if (gen == NULL) {
        return NGX_ERROR;
    }

    text->len = 0;

    (void) yajl_gen_config(gen, yajl_gen_print_callback, ngx_rivet_json_append,
                           text);

    rc = ngx_rivet_json_emit(gen, value);

    yajl_gen_free(gen);

    return rc == yajl_gen_status_ok ? NGX_OK : NGX_ERROR;
}


ngx_int_t
ngx_rivet_json_print(ngx_rivet_json_t *value, ngx_str_t *text)
{
    text->data = NULL;

    if (value == NULL || value->doc->failed
        || ngx_rivet_json_generate(value, text) != NGX_OK)
    {
        return NGX_ERROR;
    }

    text->data = ngx_pnalloc(value->doc->pool, text->len);
    if (text->data == NULL) {
        return NGX_ERROR;
    }

    return ngx_rivet_json_generate(value, text);
}
