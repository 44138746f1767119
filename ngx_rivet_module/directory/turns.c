#include "directory/turns.h"
#include "core/digest.h"


/* Its holder rewrites a turn this often, and loses it if it is this late. */
#define NGX_RIVET_TURN_RENEW 30000
#define NGX_RIVET_TURN_LAPSE (NGX_RIVET_TURN_RENEW + 5000)


typedef enum {
    NGX_RIVET_TURN_UNSEEN = 0,
    NGX_RIVET_TURN_UNSURE, /* it has not been seen to change */
    NGX_RIVET_TURN_FREE,
    NGX_RIVET_TURN_THEIRS,
    NGX_RIVET_TURN_OURS
} ngx_rivet_turn_state_e;

typedef struct {
    ngx_str_t              name; /* no worker can have it */
    ngx_rivet_turn_state_e state;
    ngx_msec_t             seen; /* when this ETag first was */
    ngx_rivet_name_t       etag; /* empty if there is no such object */
} ngx_rivet_turn_t;


static ngx_rivet_turn_t ngx_rivet_turns[NGX_RIVET_TURNS] = {
    { .name = ngx_string("~turn0") },
    { .name = ngx_string("~turn1") },
};

static struct {
    ngx_msec_t sent;
    ngx_msec_t done;
    ngx_msec_t pause; /* from "sent" until the next */
    unsigned   running : 1;
} ngx_rivet_turn_write;


static ngx_rivet_turn_t *
ngx_rivet_turns_find(ngx_rivet_turn_state_e state)
{
    ngx_uint_t i;

    for (i = 0; i < NGX_RIVET_TURNS; i++) {
        if (ngx_rivet_turns[i].state == state) {
            return &ngx_rivet_turns[i];
        }
    }

    return NULL;
}


static void
ngx_rivet_turn_set(ngx_rivet_turn_t *turn, ngx_rivet_turn_state_e state,
                   const ngx_str_t *etag)
{
    turn->state = etag->len ? state : NGX_RIVET_TURN_FREE;
    turn->seen = ngx_current_msec;

    ngx_rivet_name_set(&turn->etag, etag);
}


static void
ngx_rivet_turn_see(ngx_rivet_turn_t *turn, ngx_array_t *objects)
{
    ngx_str_t           last = ngx_rivet_name_text(&turn->etag);
    ngx_str_t           etag = ngx_string("");
    ngx_rivet_object_t *object;

    object = objects->nelts
                 ? bsearch(&turn->name, objects->elts, objects->nelts,
                           objects->size, ngx_rivet_store_compare)
                 : NULL;
    if (object) {
        etag = object->etag;
    }

    if (turn->state == NGX_RIVET_TURN_UNSEEN) {
        ngx_rivet_turn_set(turn, NGX_RIVET_TURN_UNSURE, &etag);

    } else if (!ngx_rivet_text_equal(&etag, &last)) {
        ngx_rivet_turn_set(turn, NGX_RIVET_TURN_THEIRS, &etag);

    } else if (ngx_rivet_since(turn->seen) >= NGX_RIVET_TURN_LAPSE) {
        turn->state = NGX_RIVET_TURN_FREE;
    }
}


void
ngx_rivet_turns_see(ngx_array_t *objects, ngx_msec_t sent)
{
    ngx_uint_t i;

    /* a listing that overlaps a write may show either ETag */

    if (ngx_rivet_turn_write.running
        || ngx_current_msec - ngx_rivet_turn_write.done
               <= ngx_current_msec - sent)
    {
        return;
    }

    for (i = 0; i < NGX_RIVET_TURNS; i++) {
        ngx_rivet_turn_see(&ngx_rivet_turns[i], objects);
    }
}


static void
ngx_rivet_turns_on_write(ngx_rivet_op_t *op)
{
    ngx_rivet_turn_t *turn = op->data;

    ngx_rivet_turn_write.running = 0;
    ngx_rivet_turn_write.done = ngx_current_msec;

    if (op->result == NGX_RIVET_STORE_OK) {
        ngx_rivet_turn_set(turn, NGX_RIVET_TURN_OURS, &op->etag);

    } else if (op->result == NGX_RIVET_STORE_CONFLICT) {
        turn->state = NGX_RIVET_TURN_UNSURE;
        ngx_rivet_turn_write.pause = 0;

    } else {
        /* if the write happened, it must not pass for another gateway's */
        turn->state = NGX_RIVET_TURN_UNSEEN;
    }
}


void
ngx_rivet_turns_hold(ngx_rivet_store_t *store)
{
    u_char            id[16], body[sizeof("{\"id\":\"\"}") + sizeof(id)];
    ngx_rivet_op_t   *op;
    ngx_rivet_turn_t *turn = ngx_rivet_turns_find(NGX_RIVET_TURN_OURS);

    if (turn == NULL) {
        turn = ngx_rivet_turns_find(NGX_RIVET_TURN_FREE);
    }

    if (turn == NULL || ngx_exiting || ngx_rivet_turn_write.running
        || ngx_current_msec - ngx_rivet_turn_write.sent
               < ngx_rivet_turn_write.pause
        || ngx_rivet_random_hex(id, sizeof(id)) != NGX_OK)
    {
        return;
    }

    op = ngx_rivet_store_op(store, NGX_RIVET_PUT, ngx_rivet_turns_on_write,
                            turn, "workers/%V", &turn->name);
    if (op == NULL) {
        return;
    }

    op->body.data = body;
    op->body.len = ngx_sprintf(body, "{\"id\":\"%*s\"}", sizeof(id), id) - body;
    op->if_match = ngx_rivet_name_text(&turn->etag);
    op->create = op->if_match.len == 0;

    ngx_rivet_turn_write.running = 1;
    ngx_rivet_turn_write.sent = ngx_current_msec;

    /* it is sent after a listing, so aim at the one that is nearest in time */

    ngx_rivet_turn_write.pause =
        NGX_RIVET_TURN_RENEW - NGX_RIVET_SYNC_WATCH / 2;

    ngx_rivet_store_send(op);
}


/* How long other gateways are known to hold all but our own turn; or 0. */

static ngx_msec_t
ngx_rivet_turns_held_for(void)
{
    ngx_msec_int_t    left = NGX_RIVET_TURN_LAPSE;
    ngx_rivet_turn_t *turn;

    for (turn = ngx_rivet_turns; turn < ngx_rivet_turns + NGX_RIVET_TURNS;
         turn++) {
        if (turn->state == NGX_RIVET_TURN_THEIRS) {
            left = ngx_min(left,
                           NGX_RIVET_TURN_LAPSE - ngx_rivet_since(turn->seen));

        } else if (turn->state != NGX_RIVET_TURN_OURS) {
            return 0;
        }
    }

    return ngx_max(left, 0);
}


ngx_flag_t
ngx_rivet_turns_are_taken(void)
{
    return ngx_rivet_turns_held_for()
           && ngx_rivet_turns_find(NGX_RIVET_TURN_OURS) == NULL;
}


ngx_msec_t
ngx_rivet_turns_wait(void)
{
    uint64_t          clock;
    ngx_msec_t        held = ngx_rivet_turns_held_for();
    ngx_rivet_turn_t *ours = ngx_rivet_turns_find(NGX_RIVET_TURN_OURS);

    if (held == 0) {
        return NGX_RIVET_SYNC_WATCH;
    }

    if (ours == NULL) {
        return held;
    }

    /* one has the even seconds and one the odd; a wrong clock only shifts it */

    clock = ngx_rivet_wall_clock()
            + (uint64_t) (ours - ngx_rivet_turns) * NGX_RIVET_SYNC_WATCH;

    return NGX_RIVET_TURNS_ROUND - clock % NGX_RIVET_TURNS_ROUND;
}
