#include "directory/record.h"
#include "core/digest.h"


#define NGX_RIVET_LEASE_MAX  (24 * 60 * 60 * 1000)
#define NGX_RIVET_WEIGHT_MAX 1000
#define NGX_RIVET_ACTORS_MAX 1000000000


const char *const ngx_rivet_states[] = { "ready", "draining", "dead", NULL };


/* An optional member that is null counts as absent. */

static ngx_rivet_json_t *
ngx_rivet_record_member(ngx_rivet_json_t *json, const char *name)
{
    ngx_rivet_json_t *value = ngx_rivet_json_get(json, name);

    return ngx_rivet_json_is(value, NULL) ? NULL : value;
}


/* These two leave the field alone if the member is absent. */

static ngx_int_t
ngx_rivet_record_name(ngx_rivet_json_t *json, const char *name, ngx_str_t *to)
{
    ngx_rivet_json_t *value = ngx_rivet_record_member(json, name);

    if (value == NULL) {
        return NGX_OK;
    }

    if (value->type != NGX_RIVET_JSON_STRING
        || !ngx_rivet_name_is_valid(&value->text))
    {
        return NGX_ERROR;
    }

    *to = value->text;

    return NGX_OK;
}


static ngx_int_t
ngx_rivet_record_number(ngx_rivet_json_t *json, const char *name, uint64_t *to)
{
    ngx_rivet_json_t *value = ngx_rivet_record_member(json, name);

    return value ? ngx_rivet_json_uint(value, to) : NGX_OK;
}


const char *
ngx_rivet_actor_read(ngx_rivet_actor_t *actor, ngx_rivet_json_t *json)
{
    ngx_rivet_json_t *destroyed;

    *actor = (ngx_rivet_actor_t){ .json = json };

    if (!ngx_rivet_json_is(json, OBJECT)) {
        return "the record must be a JSON object";
    }

    if (ngx_rivet_json_get(json, "worker_id") == NULL) {
        return "\"worker_id\" is missing";
    }

    if (ngx_rivet_record_name(json, "worker_id", &actor->worker) != NGX_OK) {
        return "\"worker_id\" must be null or a string of " NGX_RIVET_NAME_RULE;
    }

    if (ngx_rivet_record_name(json, "pool", &actor->pool) != NGX_OK) {
        return "\"pool\" must be a string of " NGX_RIVET_NAME_RULE;
    }

    if (ngx_rivet_record_number(json, "generation", &actor->generation)
        != NGX_OK) {
        return "\"generation\" must be a whole number from 0 to 2^63 - 1";
    }

    destroyed = ngx_rivet_record_member(json, "destroyed");
    actor->destroyed = ngx_rivet_json_is(destroyed, TRUE);

    if (destroyed && !actor->destroyed
        && destroyed->type != NGX_RIVET_JSON_FALSE) {
        return "\"destroyed\" must be true or false";
    }

    return NULL;
}


static ngx_int_t
ngx_rivet_record_state(ngx_rivet_json_t *json, ngx_rivet_state_e *state)
{
    ngx_str_t  name = ngx_string("ready");
    ngx_uint_t i;

    if (ngx_rivet_record_name(json, "state", &name) != NGX_OK) {
        return NGX_ERROR;
    }

    for (i = 0; ngx_rivet_states[i]; i++) {
        if (ngx_rivet_text_is(&name, ngx_rivet_states[i])) {
            *state = i;
            return NGX_OK;
        }
    }

    return NGX_ERROR;
}


/*
 * Records from before these members had a meaning may hold anything in them,
 * so one that is wrong does not make the record invalid.
 */

static void
ngx_rivet_worker_read_placement(ngx_rivet_worker_t *worker)
{
    uint64_t               n;
    ngx_uint_t             i;
    ngx_rivet_json_t      *value;
    ngx_rivet_placement_t *p = &worker->placement;

    const struct {
        const char *name;
        uint64_t   *to, least, most;
        const char *rule;
    } members[] = {
        { "version", &p->version, 0, INT64_MAX,
          "\"version\" must be a whole number from 0 to 2^63 - 1" },
        { "weight", &p->weight, 1, NGX_RIVET_WEIGHT_MAX,
          "\"weight\" must be a whole number from 1 to 1000" },
        { "capacity", &p->capacity, 1, NGX_RIVET_ACTORS_MAX,
          "\"capacity\" must be a whole number from 1 to 1000000000" },
        { "actors", &p->actors, 0, NGX_RIVET_ACTORS_MAX,
          "\"actors\" must be a whole number from 0 to 1000000000" },
    };

    for (i = 0; i < sizeof(members) / sizeof(members[0]); i++) {
        value = ngx_rivet_record_member(worker->json, members[i].name);
        if (value == NULL) {
            continue;
        }

        if (ngx_rivet_json_uint(value, &n) != NGX_OK || n < members[i].least
            || n > members[i].most)
        {
            worker->ignored = members[i].rule;
            continue;
        }

        *members[i].to = n;
        p->reports |= members[i].to == &p->actors;
    }
}


ngx_flag_t
ngx_rivet_placement_differs(ngx_rivet_placement_t *a, ngx_rivet_placement_t *b)
{
    return a->version != b->version || a->weight != b->weight
           || a->capacity != b->capacity || a->reports != b->reports
           || ngx_rivet_placement_is_full(a) != ngx_rivet_placement_is_full(b);
}


const char *
ngx_rivet_worker_read(ngx_rivet_worker_t *worker, ngx_rivet_json_t *json)
{
    uint64_t            lease = 0;
    ngx_rivet_json_t   *address;
    ngx_rivet_address_t endpoint;

    *worker =
        (ngx_rivet_worker_t){ .json = json,
                              .pool = ngx_string(NGX_RIVET_DEFAULT_POOL) };

    if (!ngx_rivet_json_is(json, OBJECT)) {
        return "the record must be a JSON object";
    }

    address = ngx_rivet_json_get(json, "address");

    if (!ngx_rivet_json_is(address, STRING)
        || ngx_rivet_address_parse(&endpoint, &address->text) != NGX_OK)
    {
        return "\"address\" must be a string of the form IPv4:PORT, "
               "[IPv6]:PORT or HOST:PORT";
    }

    worker->address = address->text;

    if (ngx_rivet_record_name(json, "pool", &worker->pool) != NGX_OK) {
        return "\"pool\" must be a string of " NGX_RIVET_NAME_RULE;
    }

    if (ngx_rivet_record_number(json, "lease_ms", &lease) != NGX_OK
        || lease > NGX_RIVET_LEASE_MAX
        || (lease == 0 && ngx_rivet_record_member(json, "lease_ms")))
    {
        return "\"lease_ms\" must be a whole number from 1 to 86400000";
    }

    worker->lease = (ngx_msec_t) lease;

    if (ngx_rivet_record_number(json, "renewal", &worker->renewal) != NGX_OK) {
        return "\"renewal\" must be a whole number from 0 to 2^63 - 1";
    }

    if (ngx_rivet_record_state(json, &worker->state) != NGX_OK) {
        return "\"state\" must be \"ready\", \"draining\" or \"dead\"";
    }

    ngx_rivet_worker_read_placement(worker);

    return NULL;
}


ngx_int_t
ngx_rivet_actor_init(ngx_rivet_actor_t *actor, ngx_pool_t *pool)
{
    *actor = (ngx_rivet_actor_t){ .json = ngx_rivet_json_new(
                                      pool, NGX_RIVET_JSON_OBJECT) };

    return ngx_rivet_json_set(actor->json, "worker_id", NGX_RIVET_JSON_NULL)
               ? NGX_OK
               : NGX_ERROR;
}


/* The record outlives what the caller's strings point to. */

static ngx_str_t
ngx_rivet_actor_keep(ngx_rivet_actor_t *actor, const char *name,
                     const ngx_str_t *text)
{
    ngx_str_t copy = ngx_rivet_text_copy(actor->json->doc->pool, text);

    actor->json->doc->failed |= copy.data == NULL;

    ngx_rivet_json_set_string(actor->json, name, &copy);

    return copy;
}


static void
ngx_rivet_actor_stamp(ngx_rivet_actor_t *actor, const char *name)
{
    ngx_time_t *now = ngx_timeofday();

    ngx_rivet_json_set_uint(actor->json, name,
                            (uint64_t) now->sec * 1000 + now->msec);
}


void
ngx_rivet_actor_assign(ngx_rivet_actor_t *actor, const ngx_str_t *worker)
{
    if (!actor->destroyed && ngx_rivet_text_equal(worker, &actor->worker)) {
        return;
    }

    if (worker->len) {
        actor->worker = ngx_rivet_actor_keep(actor, "worker_id", worker);

    } else {
        ngx_str_null(&actor->worker);
        (void) ngx_rivet_json_set(actor->json, "worker_id",
                                  NGX_RIVET_JSON_NULL);
    }

    actor->destroyed = 0;

    ngx_rivet_json_remove(actor->json, "destroyed");
    ngx_rivet_json_remove(actor->json, "destroy_ts");
    ngx_rivet_json_set_uint(actor->json, "generation", ++actor->generation);
}


void
ngx_rivet_actor_destroy(ngx_rivet_actor_t *actor)
{
    if (actor->destroyed) {
        return;
    }

    actor->destroyed = 1;

    ngx_rivet_json_set_uint(actor->json, "generation", ++actor->generation);
    ngx_rivet_json_set_flag(actor->json, "destroyed", 1);
    ngx_rivet_actor_stamp(actor, "destroy_ts");
}


void
ngx_rivet_actor_describe(ngx_rivet_actor_t *actor, ngx_rivet_spec_t *spec)
{
    u_char    hex[16];
    ngx_str_t nonce = { sizeof(hex), hex };

    (void) ngx_rivet_actor_keep(actor, "namespace", &spec->space);
    (void) ngx_rivet_actor_keep(actor, "name", &spec->name);

    ngx_rivet_json_remove(actor->json, "key");
    ngx_rivet_json_remove(actor->json, "input");

    if (spec->key.data) {
        (void) ngx_rivet_actor_keep(actor, "key", &spec->key);
    }

    actor->pool = ngx_rivet_actor_keep(actor, "pool", &spec->pool);

    if (spec->input.len) {
        (void) ngx_rivet_actor_keep(actor, "input", &spec->input);
    }

    ngx_rivet_actor_stamp(actor, "create_ts");

    /* lets a gateway that reads back tell its own record from an equal one */

    if (ngx_rivet_random_hex(hex, sizeof(hex)) != NGX_OK) {
        actor->json->doc->failed = 1;
        return;
    }

    (void) ngx_rivet_actor_keep(actor, "create_id", &nonce);
}


ngx_int_t
ngx_rivet_actor_id(u_char id[NGX_RIVET_KEYED_ID_LEN], ngx_rivet_spec_t *spec)
{
    u_char    digest[NGX_RIVET_DIGEST_LEN];
    ngx_str_t nul = { 1, (u_char *) "" };
    ngx_str_t parts[] = { spec->space, nul, spec->name, nul, spec->key };

    if (ngx_rivet_digest(digest, parts, 5) != NGX_OK) {
        return NGX_ERROR;
    }

    (void) ngx_hex_dump(id, digest, NGX_RIVET_KEYED_ID_LEN / 2);

    return NGX_OK;
}
