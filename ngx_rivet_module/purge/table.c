#include "purge/table.h"
#include "purge/hash.h"


#define NGX_RIVET_FOLD_CASE ngx_rivet_word_of(0x20)


static const struct {
    ngx_uint_t start;
    ngx_uint_t bits;
} ngx_rivet_parts[NGX_RIVET_PARTS] = {
    [NGX_RIVET_PART_PATHS] = { 0, 21 },
    [NGX_RIVET_PART_URLS] = { 0x200000, 21 },
    [NGX_RIVET_PART_PREFIXES] = { 0x400000, 18 },
    [NGX_RIVET_PART_LENGTHS] = { 0x440000, 17 },
    [NGX_RIVET_PART_ACTORS] = { 0x460000, 18 },
    [NGX_RIVET_PART_TAGS] = { 0x4a0000, 19 },
    [NGX_RIVET_PART_KEYS] = { 0x520000, 19 },
};


uint64_t
ngx_rivet_table_hash_key(ngx_rivet_table_t *t, const ngx_rivet_cached_t *entry)
{
    uint64_t   hash = t->epoch;
    ngx_uint_t i;

    for (i = 0; i < entry->key_parts; i++) {
        hash = ngx_rivet_hash(hash, &entry->key[i], 0);
    }

    return hash;
}


uint64_t
ngx_rivet_table_hash_tag(ngx_rivet_table_t *t, const ngx_str_t *tag)
{
    return ngx_rivet_hash(t->epoch, tag, NGX_RIVET_FOLD_CASE);
}


uint64_t
ngx_rivet_table_site(ngx_rivet_table_t *t, const ngx_str_t *host)
{
    return host->len ? ngx_rivet_hash(~t->epoch, host, 0) : 0;
}


ngx_uint_t
ngx_rivet_table_size(ngx_rivet_part_e part)
{
    return (ngx_uint_t) 1 << ngx_rivet_parts[part].bits;
}


static ngx_inline ngx_uint_t
ngx_rivet_table_index(ngx_rivet_part_e part, uint64_t hash)
{
    return (ngx_uint_t) (hash >> (64 - ngx_rivet_parts[part].bits));
}


uint64_t
ngx_rivet_table_slot(ngx_rivet_table_t *t, ngx_rivet_part_e part,
                     ngx_uint_t index, uint64_t n)
{
    uint64_t slot;

    index += ngx_rivet_parts[part].start;

    if (ngx_rivet_table_read(&t->pages[index / NGX_RIVET_TABLE_PAGE]) <= n) {
        return n;
    }

    slot = ngx_rivet_table_read(&t->slots[index]);

    return ngx_max(slot, n);
}


static ngx_inline uint64_t
ngx_rivet_table_max(ngx_rivet_table_t *t, ngx_rivet_part_e part, uint64_t hash,
                    uint64_t n)
{
    return ngx_rivet_table_slot(t, part, ngx_rivet_table_index(part, hash), n);
}


static ngx_inline ngx_flag_t
ngx_rivet_table_exceeds(ngx_rivet_table_t *t, ngx_rivet_part_e part, uint64_t n)
{
    return ngx_rivet_table_read(&t->largest[part]) > n;
}


void
ngx_rivet_raise(uint64_t *field, uint64_t n)
{
    uint64_t old = ngx_rivet_table_read(field);

    while (old < n
           && !__atomic_compare_exchange_n(field, &old, n, 1, __ATOMIC_SEQ_CST,
                                           __ATOMIC_SEQ_CST))
    { /* void */
    }
}


void
ngx_rivet_table_raise(ngx_rivet_table_t *t, ngx_rivet_part_e part,
                      ngx_uint_t index, uint64_t n)
{
    index += ngx_rivet_parts[part].start;

    ngx_rivet_raise(&t->largest[part], n);
    ngx_rivet_raise(&t->pages[index / NGX_RIVET_TABLE_PAGE], n);

    if (part == NGX_RIVET_PART_LENGTHS) {
        (void) __atomic_fetch_or(&t->slots[index], n, __ATOMIC_SEQ_CST);

    } else {
        ngx_rivet_raise(&t->slots[index], n);
    }
}


static void
ngx_rivet_table_set(ngx_rivet_table_t *t, ngx_rivet_part_e part, uint64_t hash,
                    uint64_t n)
{
    ngx_rivet_table_raise(t, part, ngx_rivet_table_index(part, hash), n);
}


void
ngx_rivet_table_purge_all(ngx_rivet_table_t *t, uint64_t n)
{
    ngx_rivet_raise(&t->all, n);
}


/*
 * One slot, not the smaller of two: once the table has filled, a number would
 * still change whenever the smaller slot rose, and twice as many would rise.
 */
void
ngx_rivet_table_purge_url(ngx_rivet_table_t *t, const ngx_rivet_url_t *url,
                          uint64_t n)
{
    uint64_t hash = ngx_rivet_hash(t->epoch, &url->path, 0);

    if (url->host.len) {
        ngx_rivet_table_set(t, NGX_RIVET_PART_URLS,
                            ngx_rivet_hash(hash, &url->host, 0), n);

    } else {
        ngx_rivet_table_set(t, NGX_RIVET_PART_PATHS, hash, n);
    }
}


/*
 * The words before a prefix's last one choose a mask. Its bits tell at which
 * bytes of the next word prefixes end: eight for any host, eight for one.
 */
void
ngx_rivet_table_purge_prefix(ngx_rivet_table_t     *t,
                             const ngx_rivet_url_t *prefix, uint64_t n)
{
    size_t           offset, bit;
    uint64_t         stem = t->epoch, hash;
    const ngx_str_t *path = &prefix->path;

    for (offset = 0; path->len - offset > NGX_RIVET_WORD;
         offset += NGX_RIVET_WORD) {
        stem = ngx_rivet_mix(stem, ngx_rivet_word(path, offset));
    }

    bit = path->len - offset - 1;
    hash = ngx_rivet_hash(t->epoch, path, 0);

    if (prefix->host.len) {
        bit += NGX_RIVET_WORD;
        hash = ngx_rivet_hash(hash, &prefix->host, 0);
    }

    ngx_rivet_raise(&t->longest_prefix, path->len);
    ngx_rivet_table_set(t, NGX_RIVET_PART_LENGTHS, stem, (uint64_t) 1 << bit);
    ngx_rivet_table_set(t, NGX_RIVET_PART_PREFIXES, hash, n);
}


void
ngx_rivet_table_purge_actor(ngx_rivet_table_t *t, const ngx_str_t *actor,
                            uint64_t n)
{
    ngx_rivet_table_set(t, NGX_RIVET_PART_ACTORS,
                        ngx_rivet_hash(t->epoch, actor, 0), n);
}


/*
 * A tag is compared with the time of the fill and is no part of a key, so the
 * smaller of two slots does help, however full the table is.
 */
void
ngx_rivet_table_purge_tag(ngx_rivet_table_t *t, const ngx_str_t *tag,
                          uint64_t site, uint64_t n)
{
    uint64_t hash = ngx_rivet_table_hash_tag(t, tag) ^ site;

    ngx_rivet_table_set(t, NGX_RIVET_PART_TAGS, hash, n);
    ngx_rivet_table_set(t, NGX_RIVET_PART_TAGS, ngx_rivet_mix(hash, 1), n);
}


static ngx_inline uint64_t
ngx_rivet_table_find_pair(ngx_rivet_table_t *t, uint64_t hash, uint64_t n)
{
    uint64_t first, second;

    first = ngx_rivet_table_max(t, NGX_RIVET_PART_TAGS, hash, n);
    if (first == n) {
        return n;
    }

    second =
        ngx_rivet_table_max(t, NGX_RIVET_PART_TAGS, ngx_rivet_mix(hash, 1), n);

    return ngx_min(first, second);
}


static ngx_inline uint64_t
ngx_rivet_table_find_tag(ngx_rivet_table_t *t, uint64_t hash, uint64_t site,
                         uint64_t n)
{
    return ngx_rivet_table_find_pair(t, hash ^ site,
                                     ngx_rivet_table_find_pair(t, hash, n));
}


void
ngx_rivet_table_find_tags(ngx_rivet_table_t *hard, ngx_rivet_table_t *soft,
                          ngx_rivet_tags_t *tags, uint64_t site,
                          ngx_rivet_latest_t *latest)
{
    uint64_t  hash;
    ngx_str_t tag;

    while (ngx_rivet_tags_next(tags, &tag)) {
        hash = ngx_rivet_hash(hard->epoch, &tag, NGX_RIVET_FOLD_CASE);

        latest->hard = ngx_rivet_table_find_tag(hard, hash, site, latest->hard);
        latest->soft = ngx_rivet_table_find_tag(soft, hash, site, latest->soft);
    }
}


void
ngx_rivet_table_purge_key(ngx_rivet_table_t *t, const ngx_rivet_cached_t *entry,
                          uint64_t n)
{
    ngx_rivet_table_set(t, NGX_RIVET_PART_KEYS,
                        ngx_rivet_table_hash_key(t, entry), n);
}


/* The prefixes that end in the word at "offset". */
static uint64_t
ngx_rivet_table_find_in_word(ngx_rivet_table_t *t, const ngx_rivet_url_t *url,
                             size_t offset, uint64_t stem, uint64_t n)
{
    size_t   bit, bytes;
    uint64_t mask, word, hash;

    mask = ngx_rivet_table_max(t, NGX_RIVET_PART_LENGTHS, stem, 0);

    for (/* void */; mask; mask &= mask - 1) {
        bit = __builtin_ctzll(mask);
        bytes = bit % NGX_RIVET_WORD + 1;

        if (offset + bytes > url->path.len) {
            continue;
        }

        word = ngx_rivet_word(&url->path, offset)
               & (UINT64_MAX >> (64 - 8 * bytes));
        hash = ngx_rivet_mix(ngx_rivet_mix(stem, word), offset + bytes);

        if (bit >= NGX_RIVET_WORD) {
            hash = ngx_rivet_hash(hash, &url->host, 0);
        }

        n = ngx_rivet_table_max(t, NGX_RIVET_PART_PREFIXES, hash, n);
    }

    return n;
}


static uint64_t
ngx_rivet_table_find_prefixes(ngx_rivet_table_t *t, const ngx_rivet_url_t *url,
                              uint64_t n)
{
    size_t   offset;
    uint64_t stem = t->epoch;
    uint64_t longest = ngx_rivet_table_read(&t->longest_prefix);

    for (offset = 0; offset < url->path.len && offset < longest;
         offset += NGX_RIVET_WORD)
    {
        n = ngx_rivet_table_find_in_word(t, url, offset, stem, n);
        stem = ngx_rivet_mix(stem, ngx_rivet_word(&url->path, offset));
    }

    return n;
}


static uint64_t
ngx_rivet_table_find_url(ngx_rivet_table_t *t, const ngx_rivet_url_t *url,
                         uint64_t n)
{
    uint64_t   hash;
    ngx_flag_t paths, urls;

    if (ngx_rivet_table_exceeds(t, NGX_RIVET_PART_PREFIXES, n)) {
        n = ngx_rivet_table_find_prefixes(t, url, n);
    }

    paths = ngx_rivet_table_exceeds(t, NGX_RIVET_PART_PATHS, n);
    urls = ngx_rivet_table_exceeds(t, NGX_RIVET_PART_URLS, n);

    if (!paths && !urls) {
        return n;
    }

    hash = ngx_rivet_hash(t->epoch, &url->path, 0);

    if (paths) {
        n = ngx_rivet_table_max(t, NGX_RIVET_PART_PATHS, hash, n);
    }

    if (urls) {
        n = ngx_rivet_table_max(t, NGX_RIVET_PART_URLS,
                                ngx_rivet_hash(hash, &url->host, 0), n);
    }

    return n;
}


uint64_t
ngx_rivet_table_find(ngx_rivet_table_t *t, const ngx_rivet_cached_t *entry)
{
    uint64_t n = ngx_rivet_table_read(&t->all);

    n = ngx_rivet_table_find_url(t, &entry->urls[0], n);

    if (entry->urls[1].path.len) {
        n = ngx_rivet_table_find_url(t, &entry->urls[1], n);
    }

    if (entry->actor.len
        && ngx_rivet_table_exceeds(t, NGX_RIVET_PART_ACTORS, n)) {
        n = ngx_rivet_table_max(t, NGX_RIVET_PART_ACTORS,
                                ngx_rivet_hash(t->epoch, &entry->actor, 0), n);
    }

    if (ngx_rivet_table_exceeds(t, NGX_RIVET_PART_KEYS, n)) {
        n = ngx_rivet_table_max(t, NGX_RIVET_PART_KEYS,
                                ngx_rivet_table_hash_key(t, entry), n);
    }

    return n;
}


void
ngx_rivet_table_merge(ngx_rivet_table_t *t, ngx_rivet_table_t *other)
{
    uint64_t         n;
    ngx_uint_t       i;
    ngx_rivet_part_e part;

    ngx_rivet_raise(&t->all, other->all);
    ngx_rivet_raise(&t->longest_prefix, other->longest_prefix);

    for (part = 0; part < NGX_RIVET_PARTS; part++) {
        for (i = 0; other->largest[part] && i < ngx_rivet_table_size(part); i++)
        {
            n = ngx_rivet_table_slot(other, part, i, 0);

            if (n) {
                ngx_rivet_table_raise(t, part, i, n);
            }
        }
    }
}
