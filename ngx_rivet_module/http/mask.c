#include "http/mask.h"

#include "core/percent.h"
#include "core/text.h"


#define ngx_http_rivet_mask_bytes(p, len) ngx_memset(p, '*', len)


/* What tokens are usually made of, and the mask itself. */
static const u_char ngx_http_rivet_mask_usual[256] = {
    ['*'] = 1,         ['+'] = 1, ['-' ... '9'] = 1, ['='] = 1,
    ['A' ... 'Z'] = 1, ['_'] = 1, ['a' ... 'z'] = 1, ['~'] = 1
};


/* After a slash: is ".." next, by which nginx would serve another path? */
static ngx_flag_t
ngx_http_rivet_mask_climbs(ngx_str_t rest)
{
    static const ngx_str_t dots = ngx_string("..");

    return ngx_rivet_percent_take_prefix(&rest, &dots)
           && (rest.len == 0 || ngx_rivet_percent_take_byte(&rest) == '/');
}


/* Masks as much of "value" as can be a token. Returns its decoded length. */
static size_t
ngx_http_rivet_mask_value(const ngx_http_rivet_mask_t *mask, ngx_str_t value)
{
    u_char    c;
    size_t    len = 0, usual_len;
    ngx_str_t rest, token, usual;

    while (len < value.len && ngx_http_rivet_mask_usual[value.data[len]]
           && value.data[len] != '/')
    {
        len++;
    }

    usual_len = len;
    token = usual = (ngx_str_t){ len, value.data };
    rest = (ngx_str_t){ value.len - len, value.data + len };

    while (rest.len) {
        c = ngx_rivet_percent_take_byte(&rest);

        if (c <= ' ' || c >= 0x7f
            || (c == '/' && ngx_http_rivet_mask_climbs(rest))) {
            break;
        }

        token.len = value.len - rest.len;

        if (len++ == usual_len && ngx_http_rivet_mask_usual[c]) {
            usual = token;
            usual_len = len;
        }
    }

    if (usual_len < len && mask->is_token && !mask->is_token(mask->data, token))
    {
        token = usual;
        len = usual_len;
    }

    ngx_http_rivet_mask_bytes(token.data, token.len);

    return len;
}


void
ngx_http_rivet_mask_query(const ngx_http_rivet_mask_t *mask, ngx_str_t query)
{
    static const ngx_str_t name = ngx_string("rvt-token");

    ngx_str_t param;

    while (query.len) {
        param = ngx_rivet_text_cut(&query, '&');

        if (ngx_rivet_percent_take_prefix(&param, &name)
            && ngx_rivet_text_after(&param, "=", &param))
        {
            (void) ngx_http_rivet_mask_value(mask, param);
        }
    }
}


/* Takes a segment of at least "least" decoded bytes off a path. */
static ngx_inline ngx_str_t
ngx_http_rivet_mask_segment(ngx_str_t *path, size_t least)
{
    u_char   *stop, *query;
    ngx_str_t segment = *path;

    for (/* void */; least && path->len; least--) {
        (void) ngx_rivet_percent_take_byte(path);
    }

    stop = memchr(path->data, '/', path->len);
    stop = stop ? stop : path->data + path->len;
    query = memchr(path->data, '?', stop - path->data);
    stop = query ? query : stop;

    path->len -= stop - path->data;
    path->data = stop;
    segment.len -= path->len;

    return segment;
}


/* Where a segment's token begins, or NULL. A name may hold an encoded "@". */
static u_char *
ngx_http_rivet_mask_token_start(ngx_str_t segment)
{
    u_char c, *at = memchr(segment.data, '@', segment.len);

    if (at && memchr(segment.data, '%', at - segment.data) == NULL) {
        return at + 1;
    }

    while (segment.len) {
        c = ngx_rivet_percent_take_byte(&segment);

        if (at ? segment.data > at : c == '@') {
            return segment.data;
        }

        if (c == '/' && ngx_http_rivet_mask_climbs(segment)) {
            break;
        }
    }

    return NULL;
}


size_t
ngx_http_rivet_mask_uri(const ngx_http_rivet_mask_t *mask, const ngx_str_t *uri)
{
    static const ngx_str_t gateway = ngx_string("gateway");

    u_char    *token;
    size_t     len, longest = 0;
    ngx_str_t  rest = *uri, segment;
    ngx_flag_t any = mask->any_path, actor = 0;

    if (rest.len
        && !(memchr(rest.data, '@', rest.len)
             || memchr(rest.data, '%', rest.len)))
    {
        (void) ngx_rivet_text_cut(&rest, '?');
        ngx_http_rivet_mask_query(mask, rest);
        return 0;
    }

    while (rest.len && !ngx_rivet_text_after(&rest, "?", &rest)) {

        if (ngx_rivet_text_after(&rest, "/", &rest)) {
            continue;
        }

        segment = ngx_http_rivet_mask_segment(&rest, 0);
        token = actor || any ? ngx_http_rivet_mask_token_start(segment) : NULL;

        if (token == NULL) {

            /* a decoded name may hold slashes too */

            actor = (actor && mask->least)
                    || (ngx_rivet_percent_take_prefix(&segment, &gateway)
                        && segment.len == 0);
            continue;
        }

        rest = (ngx_str_t){ rest.data + rest.len - token, token };
        segment = ngx_http_rivet_mask_segment(&rest, mask->least);

        len = ngx_http_rivet_mask_value(mask, segment);
        longest = ngx_max(longest, len);
        actor = 0;
        any = 0;
    }

    ngx_http_rivet_mask_query(mask, rest);

    return longest;
}


/* Takes the next word off a line, without the quotes that nginx puts around. */
static ngx_flag_t
ngx_http_rivet_mask_word(ngx_str_t *line, ngx_str_t *word)
{
    u_char *p, *end;

    if (line->len == 0) {
        return 0;
    }

    end = line->data + line->len;

    for (p = line->data; p < end && *p <= ' '; p++) {
        /* void */
    }

    p += p < end && *p == '"';

    for (word->data = p; p<end && * p> ' '; p++) {
        /* void */
    }

    *line = (ngx_str_t){ end - p, p };
    word->len = p - word->data;

    if (word->len >= 2 && p[-2] == '"' && p[-1] == ',') {
        word->len -= 2;

    } else if (word->len && p[-1] == '"') {
        word->len--;
    }

    return 1;
}


/* Masks the value of each header line that has this name, and this scheme. */
static void
ngx_http_rivet_mask_header(ngx_str_t line, const char *name, const char *scheme)
{
    ngx_str_t word, rest;

    while (ngx_http_rivet_mask_word(&line, &word)) {

        if (!ngx_rivet_text_begins_nocase(&word, name)) {
            continue;
        }

        rest.data = word.data + ngx_strlen(name);
        rest.len = line.data + line.len - rest.data;

        if (scheme
            && !(ngx_http_rivet_mask_word(&rest, &word)
                 && ngx_rivet_text_is_nocase(&word, scheme)))
        {
            continue;
        }

        if (ngx_http_rivet_mask_word(&rest, &word)) {
            ngx_http_rivet_mask_bytes(word.data, word.len);
        }
    }
}


void
ngx_http_rivet_mask_bearer(ngx_str_t *text)
{
    ngx_http_rivet_mask_header(*text, "authorization:", "bearer");
}


/* For a word that may be a list of subprotocols, which a URI is not. */
static void
ngx_http_rivet_mask_protocols(ngx_str_t list)
{
    static const char header[] = "sec-websocket-protocol:";

    ngx_str_t item;

    if (ngx_rivet_text_begins_nocase(&list, header)) {
        list.data += sizeof(header) - 1;
        list.len -= sizeof(header) - 1;
    }

    while (list.len) {
        item = ngx_rivet_text_cut(&list, ',');

        if (ngx_rivet_text_after(&item, "rivet_token.", &item)) {
            ngx_http_rivet_mask_bytes(item.data, item.len);

        } else if (memchr(item.data, '/', item.len)) {
            return;
        }
    }
}


/* Those that nginx quotes as the client sent them need no "least". */
static size_t
ngx_http_rivet_mask_uris(ngx_str_t line, size_t least)
{
    size_t                len, longest = 0;
    ngx_str_t             word, before = ngx_null_string;
    ngx_http_rivet_mask_t mask = { .least = least };

    for (/* void */; ngx_http_rivet_mask_word(&line, &word); before = word) {

        if (ngx_rivet_text_is(&before, "args:")) {
            ngx_http_rivet_mask_query(&mask, word);

        } else if (ngx_rivet_text_is(&before, "request:")
                   || ngx_rivet_text_is(&before, "referrer:"))
        {
            mask.least = 0;

        } else if (ngx_rivet_text_is(&before, "subrequest:")
                   || ngx_rivet_text_is(&before, "upstream:"))
        {
            mask.least = least;
        }

        len = ngx_http_rivet_mask_uri(&mask, &word);
        longest = ngx_max(longest, len);
    }

    return longest;
}


void
ngx_http_rivet_mask_line(ngx_str_t *text)
{
    size_t    len;
    ngx_str_t rest = *text, word;

    /* a line may quote a path both raw and decoded */

    len = ngx_http_rivet_mask_uris(*text, 0);

    if (len) {
        (void) ngx_http_rivet_mask_uris(*text, len);
    }

    while (ngx_http_rivet_mask_word(&rest, &word)) {
        ngx_http_rivet_mask_protocols(word);
    }

    ngx_http_rivet_mask_header(*text, "x-rivet-token:", NULL);
    ngx_http_rivet_mask_bearer(text);
}
