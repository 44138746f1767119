/*
 * A cache file has 16 bits to spare. They hold how far the table was past the
 * key's number, rounded down: too small a value costs only a miss.
 */

#ifndef NGX_RIVET_NOTE_H
#define NGX_RIVET_NOTE_H

#include <ngx_config.h>
#include <ngx_core.h>


static ngx_inline ngx_uint_t
ngx_rivet_note_pack(uint64_t distance)
{
    ngx_uint_t shift = 0;

    while (distance >> shift > 0x3ff) {
        shift++;
    }

    return shift << 10 | (ngx_uint_t) (distance >> shift);
}


static ngx_inline uint64_t
ngx_rivet_note_unpack(ngx_uint_t note)
{
    return (uint64_t) (note & 0x3ff) << (note >> 10);
}

#endif
