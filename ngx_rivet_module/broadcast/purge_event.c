#include "broadcast/purge_event.h"
#include "core/text.h"


typedef struct {
    const char *name;
    size_t      offset;
    ngx_flag_t (*is_valid)(const ngx_str_t *text);
    const char *fault;
} ngx_rivet_purge_list_t;


static ngx_flag_t ngx_rivet_purge_url_is_valid(const ngx_str_t *url);


static const ngx_rivet_purge_list_t ngx_rivet_purge_lists[] = {
    { "actors", offsetof(ngx_rivet_purge_event_t, actors),
      ngx_rivet_name_is_valid, "\"actors\" is not an array of actor IDs" },

    { "urls", offsetof(ngx_rivet_purge_event_t, urls),
      ngx_rivet_purge_url_is_valid,
      "\"urls\" is not an array of paths or whole URLs" },

    { "prefixes", offsetof(ngx_rivet_purge_event_t, prefixes),
      ngx_rivet_purge_url_is_valid,
      "\"prefixes\" is not an array of paths or whole URLs" },

    { "tags", offsetof(ngx_rivet_purge_event_t, tags), NULL,
      "\"tags\" is not an array of strings" },

    { NULL, 0, NULL, NULL }
};


ngx_int_t
ngx_rivet_purge_split_url(const ngx_str_t *url, ngx_str_t *authority,
                          ngx_str_t *rest)
{
    size_t    n;
    ngx_str_t text = *url;

    ngx_rivet_text_trim(&text);

    authority->len = 0;
    authority->data = text.data;
    *rest = text;

    if (text.len && text.data[0] == '/') {
        return NGX_OK;
    }

    while (text.len && (text.data[0] | 0x20) >= 'a'
           && (text.data[0] | 0x20) <= 'z') {
        text.data++;
        text.len--;
    }

    if (!ngx_rivet_text_after(&text, "://", &text)) {
        return NGX_DECLINED;
    }

    for (n = 0; n < text.len; n++) {
        if (text.data[n] == '/' || text.data[n] == '?' || text.data[n] == '#') {
            break;
        }
    }

    *authority = (ngx_str_t){ n, text.data };
    *rest = (ngx_str_t){ text.len - n, text.data + n };

    return NGX_OK;
}


static ngx_flag_t
ngx_rivet_purge_url_is_valid(const ngx_str_t *url)
{
    ngx_str_t authority, rest;

    return ngx_rivet_purge_split_url(url, &authority, &rest) == NGX_OK;
}


static ngx_flag_t
ngx_rivet_purge_is_list(ngx_rivet_json_t *array,
                        ngx_flag_t (*is_valid)(const ngx_str_t *text))
{
    ngx_rivet_json_t *item;

    if (!ngx_rivet_json_is(array, ARRAY)) {
        return 0;
    }

    for (item = array->first; item; item = item->next) {
        if (item->type != NGX_RIVET_JSON_STRING
            || (is_valid && !is_valid(&item->text))) {
            return 0;
        }
    }

    return 1;
}


/* Many encoders write null for a member that was not set. */
static ngx_rivet_json_t *
ngx_rivet_purge_member(ngx_rivet_json_t *data, const char *name)
{
    ngx_rivet_json_t *value = ngx_rivet_json_get(data, name);

    return ngx_rivet_json_is(value, NULL) ? NULL : value;
}


static const char *
ngx_rivet_purge_read_lists(ngx_rivet_json_t        *data,
                           ngx_rivet_purge_event_t *event)
{
    const char                   *fault = "it names nothing to purge";
    ngx_rivet_json_t             *array;
    const ngx_rivet_purge_list_t *list;

    for (list = ngx_rivet_purge_lists; list->name; list++) {
        array = ngx_rivet_purge_member(data, list->name);

        if (array == NULL) {
            continue;
        }

        if (!ngx_rivet_purge_is_list(array, list->is_valid)) {
            return list->fault;
        }

        *(ngx_rivet_json_t **) ((u_char *) event + list->offset) = array->first;
        fault = NULL;
    }

    return fault;
}


/* To ignore "tagged" is to purge more, so that is done if in any doubt. */
static ngx_rivet_json_t *
ngx_rivet_purge_read_tagged(ngx_rivet_json_t *data, ngx_rivet_json_t *prefix)
{
    ngx_str_t         authority, path;
    ngx_rivet_json_t *tagged = ngx_rivet_json_get(data, "tagged");

    if (prefix && prefix->next == NULL && ngx_rivet_purge_is_list(tagged, NULL)
        && ngx_rivet_purge_split_url(&prefix->text, &authority, &path) == NGX_OK
        && path.len <= 1)
    {
        return tagged->first;
    }

    return NULL;
}


void
ngx_rivet_purge_event_read(ngx_rivet_json_t        *data,
                           ngx_rivet_purge_event_t *event)
{
    const char       *fault;
    ngx_rivet_json_t *all = ngx_rivet_purge_member(data, "all");
    ngx_rivet_json_t *soft = ngx_rivet_json_get(data, "soft");

    ngx_memzero(event, sizeof(ngx_rivet_purge_event_t));

    event->soft = ngx_rivet_json_is(soft, TRUE);

    if (ngx_rivet_json_is(all, TRUE)) {
        event->all = 1;
        return;
    }

    if (all && all->type != NGX_RIVET_JSON_FALSE) {
        fault = "\"all\" is not true or false";

    } else {
        fault = ngx_rivet_purge_read_lists(data, event);
    }

    if (fault) {
        *event = (ngx_rivet_purge_event_t){ .all = 1, .fault = fault };
    }

    event->tagged = ngx_rivet_purge_read_tagged(data, event->prefixes);
}


static ngx_flag_t
ngx_rivet_purge_url_is_literal(const ngx_str_t *url)
{
    ngx_str_t authority, path;

    if (ngx_rivet_purge_split_url(url, &authority, &path) != NGX_OK) {
        return 0;
    }

    path = ngx_rivet_text_cut(&path, '?');

    return ngx_strlchr(path.data, path.data + path.len, '*') == NULL;
}


static ngx_flag_t
ngx_rivet_purge_tag_is_literal(const ngx_str_t *tag)
{
    size_t len = tag->len;

    while (len && (tag->data[len - 1] <= ' ' || tag->data[len - 1] == ',')) {
        len--;
    }

    return len && tag->data[len - 1] != '*';
}


static const char *
ngx_rivet_purge_check_member(ngx_rivet_json_t *value)
{
    static const char flag[] = "must be true or false";
    static const char urls[] =
        "must be an array of paths or whole URLs, with no wildcards: "
        "\"prefixes\" needs none, and a literal \"*\" is written %2A";
    static const char tags[] =
        "must be an array of strings that are not empty, with no wildcards";

    static const struct {
        const char *name;
        ngx_flag_t (*is_valid)(const ngx_str_t *text); /* NULL for a flag */
        const char *fault;
    } members[] = {
        { "all", NULL, flag },
        { "soft", NULL, flag },
        { "urls", ngx_rivet_purge_url_is_literal, urls },
        { "prefixes", ngx_rivet_purge_url_is_literal, urls },
        { "tags", ngx_rivet_purge_tag_is_literal, tags },
        { "tagged", ngx_rivet_purge_tag_is_literal, tags },
        { "actors", ngx_rivet_name_is_valid, "must be an array of actor IDs" },
    };

    size_t     i;
    ngx_flag_t valid;

    for (i = 0; i < sizeof(members) / sizeof(members[0]); i++) {
        if (!ngx_rivet_text_is(&value->name, members[i].name)) {
            continue;
        }

        valid = members[i].is_valid
                    ? ngx_rivet_purge_is_list(value, members[i].is_valid)
                    : ngx_rivet_json_is(value, TRUE)
                          || ngx_rivet_json_is(value, FALSE);

        return valid || ngx_rivet_json_is(value, NULL) ? NULL
                                                       : members[i].fault;
    }

    return "is not known, expected urls, prefixes, tags, tagged, actors, all "
           "or soft";
}


const char *
ngx_rivet_purge_event_check(ngx_rivet_json_t *data, ngx_str_t *member)
{
    const char             *fault;
    ngx_rivet_json_t       *value, *earlier;
    ngx_rivet_purge_event_t event;

    ngx_str_null(member);

    if (!ngx_rivet_json_is(data, OBJECT)) {
        return "it must be an object, such as {\"urls\": [\"/a\"]}";
    }

    for (value = data->first; value; value = value->next) {
        fault = ngx_rivet_purge_check_member(value);

        for (earlier = data->first; earlier != value; earlier = earlier->next) {
            if (ngx_rivet_text_equal(&earlier->name, &value->name)) {
                fault = "is given twice";
            }
        }

        if (fault) {
            *member = value->name;
            return fault;
        }
    }

    ngx_rivet_purge_event_read(data, &event);

    if (event.tagged == NULL && ngx_rivet_purge_member(data, "tagged")) {
        ngx_str_set(member, "tagged");
        return "needs a tag, and one prefix that is a whole site";
    }

    return event.fault;
}
