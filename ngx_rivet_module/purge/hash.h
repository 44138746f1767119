/* The hash of the table of purges. It is part of the state file's format. */

#ifndef NGX_RIVET_HASH_H
#define NGX_RIVET_HASH_H

#include <ngx_config.h>
#include <ngx_core.h>

#include <endian.h>


#define NGX_RIVET_WORD 8

/* A word with this byte in every place. */
#define ngx_rivet_word_of(byte) (UINT64_C(0x0101010101010101) * (byte))


/* Up to a word of the text, from "offset" on, padded with zeros. */
static ngx_inline uint64_t
ngx_rivet_word(const ngx_str_t *text, size_t offset)
{
    size_t   left = text->len - offset;
    u_char  *p = text->data + offset;
    uint32_t first, last;
    uint64_t word = 0;

    if (left >= NGX_RIVET_WORD) {
        ngx_memcpy(&word, p, NGX_RIVET_WORD);
        return le64toh(word);
    }

    /* two halves, which overlap */

    if (left >= 4) {
        ngx_memcpy(&first, p, 4);
        ngx_memcpy(&last, p + left - 4, 4);
        return le32toh(first) | (uint64_t) le32toh(last) << 8 * (left - 4);
    }

    while (left--) {
        word = word << 8 | p[left];
    }

    return word;
}


static ngx_inline uint64_t
ngx_rivet_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    hash = (hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15;

    return hash ^ (hash >> 32);
}


/* Each word is ORed with "fold". */
static ngx_inline uint64_t
ngx_rivet_hash(uint64_t hash, const ngx_str_t *text, uint64_t fold)
{
    size_t offset;

    for (offset = 0; offset < text->len; offset += NGX_RIVET_WORD) {
        hash = ngx_rivet_mix(hash, ngx_rivet_word(text, offset) | fold);
    }

    return ngx_rivet_mix(hash, text->len);
}

#endif
