/* Actor and worker records: their text and their rules. No I/O. */

#ifndef NGX_RIVET_RECORD_H
#define NGX_RIVET_RECORD_H

#include "core/json.h"
#include "core/text.h"


#define NGX_RIVET_ADDRESS_MAX  259 /* a host name, a colon and a port */
#define NGX_RIVET_KEYED_ID_LEN 32
#define NGX_RIVET_DEFAULT_POOL "default"


typedef struct {
    ngx_rivet_json_t *json;   /* every member, unknown ones too */
    ngx_str_t         worker; /* empty while asleep */
    ngx_str_t         pool;   /* empty if the record names none */
    uint64_t          generation;
    ngx_flag_t        destroyed;
} ngx_rivet_actor_t;

/* What an actor that a client creates is made from. All of it is UTF-8. */
typedef struct {
    ngx_str_t space; /* the namespace */
    ngx_str_t name;
    ngx_str_t key;   /* canonical, with commas; data is NULL if it has none */
    ngx_str_t pool;  /* a valid name */
    ngx_str_t input; /* CBOR in standard base64; empty if it has none */
} ngx_rivet_spec_t;

typedef enum {
    NGX_RIVET_READY = 0,
    NGX_RIVET_DRAINING,
    NGX_RIVET_DEAD
} ngx_rivet_state_e;

/* What a worker states for the sake of placement. All are 0 if it does not. */
typedef struct {
    uint64_t   version;
    uint64_t   weight;
    uint64_t   capacity;
    uint64_t   actors;
    ngx_flag_t reports; /* it has stated "actors" */
} ngx_rivet_placement_t;

#define ngx_rivet_placement_weight(p) ngx_max((p)->weight, 1)
#define ngx_rivet_placement_is_full(p)                                         \
    ((p)->capacity && (p)->actors >= (p)->capacity)

typedef struct {
    ngx_rivet_json_t *json;
    ngx_str_t         address;
    ngx_str_t         pool;
    ngx_msec_t        lease; /* 0 if it never expires */
    uint64_t          renewal;
    ngx_rivet_state_e state;

    ngx_rivet_placement_t placement;
    const char           *ignored; /* what is wrong with a member of that */
} ngx_rivet_worker_t;

typedef struct {
    ngx_str_t      host; /* points into the address */
    in_port_t      port;
    ngx_sockaddr_t sockaddr;
    socklen_t      socklen; /* 0 for a host name */
} ngx_rivet_address_t;


/* Indexed by ngx_rivet_state_e. */
extern const char *const ngx_rivet_states[];


/* These return NULL, or which member is at fault and what it must be. */
const char *ngx_rivet_actor_read(ngx_rivet_actor_t *actor,
                                 ngx_rivet_json_t  *json);
const char *ngx_rivet_worker_read(ngx_rivet_worker_t *worker,
                                  ngx_rivet_json_t   *json);

/* Is the difference one that all gateways must know of? */
ngx_flag_t ngx_rivet_placement_differs(ngx_rivet_placement_t *a,
                                       ngx_rivet_placement_t *b);

/* Starts the record of an actor that has never existed: asleep. */
ngx_int_t ngx_rivet_actor_init(ngx_rivet_actor_t *actor, ngx_pool_t *pool);

/*
 * These change both the fields and the JSON. A change of owner, to or from
 * nobody too, raises the generation; so do destroying and making again.
 * "worker" is empty to put the actor to sleep.
 */
void ngx_rivet_actor_assign(ngx_rivet_actor_t *actor, const ngx_str_t *worker);
void ngx_rivet_actor_destroy(ngx_rivet_actor_t *actor);

/* Sets what a new or remade actor is; it is to be assigned next. */
void ngx_rivet_actor_describe(ngx_rivet_actor_t *actor, ngx_rivet_spec_t *spec);

/* The ID of the actor with this namespace, name and key. */
ngx_int_t ngx_rivet_actor_id(u_char            id[NGX_RIVET_KEYED_ID_LEN],
                             ngx_rivet_spec_t *spec);

ngx_int_t ngx_rivet_address_parse(ngx_rivet_address_t *endpoint,
                                  const ngx_str_t     *address);

#endif
