#include "state/format.h"
#include "core/digest.h"


#define NGX_RIVET_SNAPSHOT_FORMAT 1
#define NGX_RIVET_PART_NAME_MAX   64
#define NGX_RIVET_ALARM_MAX       ((uint64_t) 1 << 53)


static ngx_int_t
ngx_rivet_format_refuse(ngx_str_t *error, const char *why)
{
    *error = ngx_rivet_text_of(why);

    return NGX_DECLINED;
}


/* Takes a number and the dot after it off the front of "text". */

static ngx_flag_t
ngx_rivet_format_cut_number(ngx_str_t *text, uint64_t *n)
{
    ngx_str_t digits = ngx_rivet_text_cut(text, '.');
    off_t     value = ngx_atoof(digits.data, digits.len);

    *n = (uint64_t) value;

    return value != NGX_ERROR && text->data != NULL;
}


ngx_int_t
ngx_rivet_part_version(ngx_str_t name, uint64_t *version)
{
    return name.len <= NGX_RIVET_PART_NAME_MAX
                   && ngx_rivet_format_cut_number(&name, version)
                   && ngx_rivet_name_is_valid(&name)
                   && !ngx_strlchr(name.data, name.data + name.len, '.')
               ? NGX_OK
               : NGX_DECLINED;
}


ngx_int_t
ngx_rivet_entry_parse(ngx_str_t name, ngx_rivet_entry_t *entry)
{
    /* the times sort as the names do only if all have the same length */

    if (name.len < 17 || name.data[16] != '.'
        || !ngx_rivet_format_cut_number(&name, &entry->time)
        || !ngx_rivet_format_cut_number(&name, &entry->version))
    {
        return NGX_DECLINED;
    }

    entry->actor = name;

    return ngx_rivet_name_is_valid(&name) ? NGX_OK : NGX_DECLINED;
}


ngx_int_t
ngx_rivet_record_born(ngx_rivet_json_t *record, uint64_t *born)
{
    u_char            digest[NGX_RIVET_DIGEST_LEN];
    ngx_uint_t        i;
    ngx_rivet_json_t *id = ngx_rivet_json_get(record, "create_id");

    *born = 0;

    if (!ngx_rivet_json_is(id, STRING)) {
        return NGX_OK;
    }

    if (ngx_rivet_digest(digest, &id->text, 1) != NGX_OK) {
        return NGX_ERROR;
    }

    for (i = 0; i < 6; i++) {
        *born = *born << 8 | digest[i];
    }

    return NGX_OK;
}


/* The check keeps a ticket that is damaged, or another actor's, from use. */

static uint32_t
ngx_rivet_ticket_check(const ngx_str_t *actor, const ngx_str_t *rest)
{
    uint32_t crc;

    ngx_crc32_init(crc);
    ngx_crc32_update(&crc, actor->data, actor->len);
    ngx_crc32_update(&crc, rest->data, rest->len);

    return crc;
}


static ngx_str_t
ngx_rivet_ticket_print(ngx_pool_t *pool, ngx_rivet_snapshot_t *s,
                       const ngx_str_t *actor)
{
    ngx_str_t rest = ngx_rivet_text_format(
        pool, "%uL.%uL.%uL.%uL.%uL.%uL.%V", s->generation, s->version, s->born,
        s->alarm, s->alarm_version, s->parts_hash, &s->etag);

    return rest.data ? ngx_rivet_text_format(
               pool, "%uD.%V", ngx_rivet_ticket_check(actor, &rest), &rest)
                     : rest;
}


static ngx_flag_t
ngx_rivet_ticket_parse(ngx_str_t text, const ngx_str_t *actor,
                       ngx_rivet_snapshot_t *s)
{
    uint64_t check;

    if (ngx_rivet_format_cut_number(&text, &check)
        && check == ngx_rivet_ticket_check(actor, &text)
        && ngx_rivet_format_cut_number(&text, &s->generation)
        && ngx_rivet_format_cut_number(&text, &s->version)
        && ngx_rivet_format_cut_number(&text, &s->born)
        && ngx_rivet_format_cut_number(&text, &s->alarm)
        && ngx_rivet_format_cut_number(&text, &s->alarm_version)
        && ngx_rivet_format_cut_number(&text, &s->parts_hash))
    {
        s->etag = text;
        return 1;
    }

    return 0;
}


static ngx_int_t
ngx_rivet_snapshot_read_parts(ngx_rivet_snapshot_t *s, ngx_rivet_json_t *parts,
                              ngx_str_t *error)
{
    uint32_t          crc = 0;
    uint64_t          version;
    ngx_uint_t        n = 0;
    ngx_rivet_json_t *part;

    if (parts == NULL || parts->type == NGX_RIVET_JSON_NULL) {
        return NGX_OK;
    }

    if (parts->type != NGX_RIVET_JSON_ARRAY) {
        return ngx_rivet_format_refuse(error, "\"parts\" must be an array");
    }

    for (part = parts->first; part; part = part->next) {
        if (++n > NGX_RIVET_PARTS_MAX) {
            return ngx_rivet_format_refuse(
                error, "\"parts\" may have at most 8192 names");
        }

        if (part->type != NGX_RIVET_JSON_STRING
            || ngx_rivet_part_version(part->text, &version) != NGX_OK)
        {
            return ngx_rivet_format_refuse(
                error, "each of \"parts\" must be " NGX_RIVET_PART_RULE);
        }

        ngx_crc32_update(&crc, part->text.data, part->text.len);
    }

    s->parts = parts;
    s->parts_hash = crc;

    return NGX_OK;
}


/* What a head and a save have in common: a line of JSON, and the data. */

static ngx_int_t
ngx_rivet_snapshot_read(ngx_pool_t *pool, ngx_str_t text,
                        ngx_rivet_snapshot_t *s, ngx_rivet_json_t **json,
                        ngx_str_t *error)
{
    ngx_str_t         line = ngx_rivet_text_cut(&text, '\n');
    ngx_rivet_json_t *alarm;

    *s = (ngx_rivet_snapshot_t){ .data = text };
    *json = ngx_rivet_json_parse(pool, &line, NGX_RIVET_JSON_DEPTH, error);

    if (*json == NULL && error->len == 0) {
        return NGX_ERROR;
    }

    if (!ngx_rivet_json_is(*json, OBJECT)) {
        return ngx_rivet_format_refuse(
            error, "the first line must be a whole JSON object");
    }

    alarm = ngx_rivet_json_get(*json, "alarm");

    if (alarm && alarm->type != NGX_RIVET_JSON_NULL) {
        if (ngx_rivet_json_uint(alarm, &s->alarm) != NGX_OK
            || s->alarm > NGX_RIVET_ALARM_MAX)
        {
            return ngx_rivet_format_refuse(
                error, "\"alarm\" must be null or a whole number of "
                       "milliseconds since 1970, at most 2^53");
        }

        s->alarm = ngx_max(s->alarm, 1);
    }

    return ngx_rivet_snapshot_read_parts(s, ngx_rivet_json_get(*json, "parts"),
                                         error);
}


ngx_int_t
ngx_rivet_snapshot_parse(ngx_pool_t *pool, ngx_str_t text,
                         ngx_rivet_snapshot_t *s, ngx_str_t *error)
{
    uint64_t          format;
    ngx_rivet_json_t *json, *erased;
    ngx_int_t         rc = ngx_rivet_snapshot_read(pool, text, s, &json, error);

    if (rc != NGX_OK) {
        return rc;
    }

#define ngx_rivet_snapshot_has(name, field)                                    \
    (ngx_rivet_json_uint(ngx_rivet_json_get(json, name), field) == NGX_OK)

    if (!ngx_rivet_snapshot_has("format", &format)
        || format != NGX_RIVET_SNAPSHOT_FORMAT)
    {
        return ngx_rivet_format_refuse(error, "\"format\" must be 1");
    }

    if (!ngx_rivet_snapshot_has("generation", &s->generation)
        || !ngx_rivet_snapshot_has("version", &s->version)
        || !ngx_rivet_snapshot_has("born", &s->born)
        || !ngx_rivet_snapshot_has("alarm_version", &s->alarm_version))
    {
        return ngx_rivet_format_refuse(
            error, "\"generation\", \"version\", \"born\" and "
                   "\"alarm_version\" must be whole numbers");
    }

    erased = ngx_rivet_json_get(json, "erased");
    s->erased = ngx_rivet_json_is(erased, TRUE);

    return NGX_OK;
}


ngx_int_t
ngx_rivet_save_parse(ngx_pool_t *pool, ngx_str_t text, const ngx_str_t *actor,
                     ngx_rivet_snapshot_t *old, ngx_rivet_snapshot_t *next,
                     ngx_str_t *error)
{
    ngx_rivet_json_t *json, *ticket;
    ngx_int_t rc = ngx_rivet_snapshot_read(pool, text, next, &json, error);

    if (rc != NGX_OK) {
        return rc;
    }

    ticket = ngx_rivet_json_get(json, "ticket");

    if (!ngx_rivet_json_is(ticket, STRING)
        || !ngx_rivet_ticket_parse(ticket->text, actor, old))
    {
        return ngx_rivet_format_refuse(
            error, "\"ticket\" must be the one from this actor's take-over or "
                   "last save");
    }

    next->generation = old->generation;
    next->version = old->version + 1;
    next->born = old->born;

    if (next->alarm) {
        next->alarm_version =
            next->alarm == old->alarm ? old->alarm_version : next->version;
    }

    return NGX_OK;
}


/* Adds the alarm and the parts to the line, and the data after it. */

static ngx_int_t
ngx_rivet_snapshot_write(ngx_pool_t *pool, ngx_rivet_snapshot_t *s,
                         ngx_rivet_json_t *json, ngx_str_t *text)
{
    u_char   *p;
    ngx_str_t line;

    if (s->alarm) {
        ngx_rivet_json_set_uint(json, "alarm", s->alarm);

    } else {
        ngx_rivet_json_set_value(json, "alarm", NULL);
    }

    if (s->parts) {
        ngx_rivet_json_set_value(json, "parts", s->parts);

    } else {
        (void) ngx_rivet_json_set(json, "parts", NGX_RIVET_JSON_ARRAY);
    }

    if (json == NULL || ngx_rivet_json_print(json, &line) != NGX_OK) {
        return NGX_ERROR;
    }

    text->len = line.len + 1 + s->data.len;
    text->data = ngx_pnalloc(pool, text->len);

    if (text->data == NULL) {
        return NGX_ERROR;
    }

    p = ngx_sprintf(text->data, "%V\n", &line);

    if (s->data.len) {
        ngx_memcpy(p, s->data.data, s->data.len);
    }

    return NGX_OK;
}


ngx_int_t
ngx_rivet_snapshot_print(ngx_pool_t *pool, ngx_rivet_snapshot_t *s,
                         ngx_str_t *text)
{
    ngx_rivet_json_t *json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);

    ngx_rivet_json_set_uint(json, "format", NGX_RIVET_SNAPSHOT_FORMAT);
    ngx_rivet_json_set_uint(json, "generation", s->generation);
    ngx_rivet_json_set_uint(json, "version", s->version);
    ngx_rivet_json_set_uint(json, "born", s->born);
    ngx_rivet_json_set_uint(json, "alarm_version", s->alarm_version);

    if (s->erased) {
        ngx_rivet_json_set_flag(json, "erased", 1);
    }

    return ngx_rivet_snapshot_write(pool, s, json, text);
}


ngx_int_t
ngx_rivet_snapshot_answer(ngx_pool_t *pool, ngx_rivet_snapshot_t *s,
                          const ngx_str_t *actor, ngx_rivet_json_t *record,
                          ngx_str_t *text)
{
    ngx_str_t         ticket = ngx_rivet_ticket_print(pool, s, actor);
    ngx_rivet_json_t *json = ngx_rivet_json_new(pool, NGX_RIVET_JSON_OBJECT);

    if (ticket.data == NULL || json == NULL) {
        return NGX_ERROR;
    }

    ngx_rivet_json_set_string(json, "ticket", &ticket);
    ngx_rivet_json_set_uint(json, "version", s->version);

    if (record == NULL) {
        return ngx_rivet_json_print(json, text);
    }

    ngx_rivet_json_set_value(json, "actor", record);

    return ngx_rivet_snapshot_write(pool, s, json, text);
}
