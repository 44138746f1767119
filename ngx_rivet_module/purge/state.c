#include "purge/state.h"


#define NGX_RIVET_STATE_MAGIC  "RIVETSTA"
#define NGX_RIVET_STATE_FORMAT 1

/* Sizes of the fixed parts. */
#define NGX_RIVET_STATE_HEAD  (8 + 4 + 8 + NGX_RIVET_DIGEST_LEN + 4)
#define NGX_RIVET_STATE_LOG   (8 + 1 + 1)
#define NGX_RIVET_STATE_TABLE (8 + 8 + 8 + 8)
#define NGX_RIVET_STATE_SLOT  (1 + 3 + 8)

#define NGX_RIVET_STATE_DAMAGED "it is damaged"


static u_char *
ngx_rivet_state_put(u_char *p, uint64_t n, size_t size)
{
    while (size--) {
        *p++ = (u_char) n;
        n >>= 8;
    }

    return p;
}


/* The caller has checked that "rest" is long enough. */
static u_char *
ngx_rivet_state_skip(ngx_str_t *rest, size_t size)
{
    rest->data += size;
    rest->len -= size;

    return rest->data - size;
}


static uint64_t
ngx_rivet_state_take(ngx_str_t *rest, size_t size)
{
    u_char  *p = ngx_rivet_state_skip(rest, size);
    uint64_t n = 0;

    while (size--) {
        n = n << 8 | p[size];
    }

    return n;
}


/* Writes the slots that still matter if there is a "p". Returns their size. */
static size_t
ngx_rivet_state_put_slots(u_char *p, ngx_rivet_table_t *t)
{
    size_t           size = 0;
    uint64_t         floor, n;
    ngx_uint_t       i, slots;
    ngx_rivet_part_e part;

    for (part = 0; part < NGX_RIVET_PARTS; part++) {
        floor = part == NGX_RIVET_PART_LENGTHS ? 0 : t->all;
        slots = t->largest[part] > floor ? ngx_rivet_table_size(part) : 0;

        for (i = 0; i < slots; i++) {
            n = ngx_rivet_table_slot(t, part, i, floor);

            if (n == floor) {
                continue;
            }

            size += NGX_RIVET_STATE_SLOT;

            if (p) {
                p = ngx_rivet_state_put(p, part, 1);
                p = ngx_rivet_state_put(p, i, 3);
                p = ngx_rivet_state_put(p, n, 8);
            }
        }
    }

    return size;
}


static u_char *
ngx_rivet_state_put_head(u_char *p, ngx_rivet_state_t *state)
{
    ngx_uint_t            i;
    ngx_rivet_position_t *position = state->positions->elts;

    p = ngx_cpymem(p, NGX_RIVET_STATE_MAGIC, 8);
    p = ngx_rivet_state_put(p, NGX_RIVET_STATE_FORMAT, 4);
    p = ngx_rivet_state_put(p, state->polled, 8);
    p = ngx_cpymem(p, state->store, NGX_RIVET_DIGEST_LEN);
    p = ngx_rivet_state_put(p, state->positions->nelts, 4);

    for (i = 0; i < state->positions->nelts; i++) {
        p = ngx_rivet_state_put(p, position[i].batch, 8);
        p = ngx_rivet_state_put(p, position[i].retired != 0, 1);
        p = ngx_rivet_state_put(p, position[i].log.len, 1);
        p = ngx_cpymem(p, position[i].log.data, position[i].log.len);
    }

    return p;
}


ngx_int_t
ngx_rivet_state_print(ngx_pool_t *pool, ngx_rivet_state_t *state,
                      ngx_rivet_table_t *t, ngx_str_t *bytes)
{
    u_char   *p, *start;
    ngx_str_t body;

    start = ngx_pnalloc(
        pool, NGX_RIVET_STATE_HEAD
                  + state->positions->nelts
                        * (NGX_RIVET_STATE_LOG + NGX_RIVET_NAME_MAX)
                  + NGX_RIVET_STATE_TABLE + ngx_rivet_state_put_slots(NULL, t)
                  + NGX_RIVET_DIGEST_LEN);
    if (start == NULL) {
        return NGX_ERROR;
    }

    p = ngx_rivet_state_put_head(start, state);

    p = ngx_rivet_state_put(p, t->epoch, 8);
    p = ngx_rivet_state_put(p, t->number, 8);
    p = ngx_rivet_state_put(p, t->all, 8);
    p = ngx_rivet_state_put(p, t->longest_prefix, 8);
    p += ngx_rivet_state_put_slots(p, t);

    body = (ngx_str_t){ p - start, start };
    *bytes = (ngx_str_t){ body.len + NGX_RIVET_DIGEST_LEN, start };

    return ngx_rivet_digest(p, &body, 1);
}


static const char *
ngx_rivet_state_take_positions(ngx_str_t *rest, ngx_array_t *positions)
{
    uint64_t              n;
    ngx_str_t             name;
    ngx_rivet_position_t *position;

    for (n = ngx_rivet_state_take(rest, 4); n; n--) {
        if (rest->len < NGX_RIVET_STATE_LOG) {
            return NGX_RIVET_STATE_DAMAGED;
        }

        position = ngx_array_push(positions);
        if (position == NULL) {
            return "memory ran out";
        }

        position->batch = ngx_rivet_state_take(rest, 8);
        position->retired = ngx_rivet_state_take(rest, 1) != 0;
        name.len = (size_t) ngx_rivet_state_take(rest, 1);
        name.data = rest->data;

        if (rest->len < name.len || !ngx_rivet_name_is_valid(&name)) {
            return NGX_RIVET_STATE_DAMAGED;
        }

        (void) ngx_rivet_state_skip(rest, name.len);
        ngx_rivet_name_set(&position->log, &name);
    }

    return NULL;
}


/* Checks the table's bytes, and puts them into "t" if there is one. */
static ngx_int_t
ngx_rivet_state_take_table(ngx_str_t rest, ngx_rivet_table_t *t)
{
    uint64_t epoch, number, all, longest, part, index, n;

    if (rest.len < NGX_RIVET_STATE_TABLE
        || (rest.len - NGX_RIVET_STATE_TABLE) % NGX_RIVET_STATE_SLOT)
    {
        return NGX_ERROR;
    }

    epoch = ngx_rivet_state_take(&rest, 8);
    number = ngx_rivet_state_take(&rest, 8);
    all = ngx_rivet_state_take(&rest, 8);
    longest = ngx_rivet_state_take(&rest, 8);

    /* a slot that the next number did not exceed could never be purged */

    if (number > INT64_MAX || all > number) {
        return NGX_ERROR;
    }

    while (rest.len) {
        part = ngx_rivet_state_take(&rest, 1);
        index = ngx_rivet_state_take(&rest, 3);
        n = ngx_rivet_state_take(&rest, 8);

        if (part >= NGX_RIVET_PARTS || index >= ngx_rivet_table_size(part)
            || n > (part == NGX_RIVET_PART_LENGTHS ? 0xffff : number))
        {
            return NGX_ERROR;
        }

        if (t) {
            ngx_rivet_table_raise(t, part, (ngx_uint_t) index, n);
        }
    }

    if (t) {
        t->epoch = epoch;
        t->number = number;
        t->all = all;
        t->longest_prefix = longest;
    }

    return NGX_OK;
}


const char *
ngx_rivet_state_parse(ngx_pool_t *pool, const ngx_str_t *bytes,
                      ngx_rivet_state_t *state)
{
    u_char      sum[NGX_RIVET_DIGEST_LEN];
    ngx_str_t   body, rest;
    const char *fault;

    if (bytes->len < NGX_RIVET_STATE_HEAD + NGX_RIVET_DIGEST_LEN) {
        return NGX_RIVET_STATE_DAMAGED;
    }

    body = (ngx_str_t){ bytes->len - NGX_RIVET_DIGEST_LEN, bytes->data };

    if (!ngx_rivet_text_after(&body, NGX_RIVET_STATE_MAGIC, &rest)) {
        return NGX_RIVET_STATE_DAMAGED;
    }

    if (ngx_rivet_state_take(&rest, 4) != NGX_RIVET_STATE_FORMAT) {
        return "its format is not 1";
    }

    if (ngx_rivet_digest(sum, &body, 1) != NGX_OK
        || ngx_memcmp(sum, body.data + body.len, NGX_RIVET_DIGEST_LEN) != 0)
    {
        return NGX_RIVET_STATE_DAMAGED;
    }

    state->polled = ngx_rivet_state_take(&rest, 8);

    ngx_memcpy(state->store, ngx_rivet_state_skip(&rest, NGX_RIVET_DIGEST_LEN),
               NGX_RIVET_DIGEST_LEN);

    state->positions = ngx_array_create(pool, 16, sizeof(ngx_rivet_position_t));

    fault = state->positions
                ? ngx_rivet_state_take_positions(&rest, state->positions)
                : "memory ran out";
    if (fault) {
        return fault;
    }

    state->table = rest;

    return ngx_rivet_state_take_table(rest, NULL) == NGX_OK
               ? NULL
               : NGX_RIVET_STATE_DAMAGED;
}


void
ngx_rivet_state_fill(ngx_rivet_state_t *state, ngx_rivet_table_t *t)
{
    (void) ngx_rivet_state_take_table(state->table, t);
}
