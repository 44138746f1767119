/* Reading a request, and finding what was read wherever the request goes. */

#include "http/client/request.h"

#include "core/digest.h"
#include "core/percent.h"
#include "http/client/mask.h"
#include "http/reply.h"


#define ngx_http_rivet_header_is(h, name)                                      \
    ((h)->key.len == sizeof(name) - 1                                          \
     && ngx_memcmp((h)->lowcase_key, name, sizeof(name) - 1) == 0)


static u_char ngx_http_rivet_ray[NGX_HTTP_RIVET_RAY_LEN];


ngx_int_t
ngx_http_rivet_visit_init_process(ngx_cycle_t *cycle)
{
    return ngx_rivet_random_hex(ngx_http_rivet_ray, NGX_HTTP_RIVET_RAY_LEN);
}


/* Each process counts on from a random number. */
static void
ngx_http_rivet_visit_new_ray(u_char *ray)
{
    u_char *p = ngx_http_rivet_ray + NGX_HTTP_RIVET_RAY_LEN - 1;

    ngx_memcpy(ray, ngx_http_rivet_ray, NGX_HTTP_RIVET_RAY_LEN);

    while (*p == 'f' && p > ngx_http_rivet_ray) {
        *p-- = '0';
    }

    *p = *p == '9' ? 'a' : *p == 'f' ? '0' : *p + 1;
}


/* A redirect clears the modules' contexts, but not the pool's cleanups. */
static void
ngx_http_rivet_visit_mark(void *data)
{
    ((ngx_http_rivet_visit_t *) data)->request = NULL;
}


ngx_http_rivet_visit_t *
ngx_http_rivet_visit_find(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t     *cln;
    ngx_http_rivet_visit_t *visit;

    visit = ngx_http_get_module_ctx(r, ngx_http_rivet_door_module);

    if (visit || !(r->internal || r->filter_finalize)) {
        return visit;
    }

    for (cln = r->pool->cleanup; cln; cln = cln->next) {
        visit = cln->data;

        if (cln->handler == ngx_http_rivet_visit_mark && visit->request == r) {
            ngx_http_set_ctx(r, visit, ngx_http_rivet_door_module);
            return visit;
        }
    }

    return NULL;
}


ngx_http_rivet_visit_t *
ngx_http_rivet_visit_nearest(ngx_http_request_t *r)
{
    ngx_http_rivet_visit_t *visit = NULL;

    for (/* void */; r && visit == NULL; r = r->parent) {
        visit = ngx_http_rivet_visit_find(r);
    }

    return visit;
}


static ngx_http_rivet_visit_t *
ngx_http_rivet_visit_create(ngx_http_request_t *r)
{
    ngx_pool_cleanup_t     *cln;
    ngx_http_rivet_visit_t *visit;

    cln = ngx_pool_cleanup_add(r->pool, sizeof(ngx_http_rivet_visit_t));
    if (cln == NULL) {
        return NULL;
    }

    cln->handler = ngx_http_rivet_visit_mark;

    visit = cln->data;
    ngx_memzero(visit, sizeof(ngx_http_rivet_visit_t));

    visit->request = r;
    visit->conf = ngx_http_rivet_door_conf(r);
    visit->uri = r->uri.data;
    visit->address.pool = r->pool;

    ngx_http_set_ctx(r, visit, ngx_http_rivet_door_module);

    return visit;
}


static void
ngx_http_rivet_visit_actor(ngx_http_rivet_envelope_t *in, ngx_str_t *actor)
{
    /* two that differ make one that is invalid */

    if (in->actor.len && !ngx_rivet_text_equal(&in->actor, actor)) {
        ngx_str_set(&in->actor, ",");
        return;
    }

    in->actor = *actor;
}


static void
ngx_http_rivet_visit_protocols(ngx_http_rivet_visit_t    *visit,
                               ngx_table_elt_t           *h,
                               ngx_http_rivet_envelope_t *in)
{
    ngx_str_t list = h->value, item;

    while (list.data) {
        item = ngx_rivet_text_cut(&list, ',');
        ngx_rivet_text_trim(&item);

        if (ngx_rivet_text_is(&item, "rivet")) {
            visit->offers_rivet = 1;

        } else if (ngx_rivet_text_is(&item, "rivet_target.actor")) {
            in->targeted = 1;

        } else if (ngx_rivet_text_after(&item, "rivet_actor.", &item)) {
            ngx_http_rivet_visit_actor(in, &item);

        } else if (ngx_rivet_text_after(&item, "rivet_token.", &item)
                   && visit->protocol_header == NULL)
        {
            visit->protocol_header = h;
            visit->ctx.token = item;
        }
    }
}


static void
ngx_http_rivet_visit_header(ngx_http_rivet_visit_t *visit, ngx_table_elt_t *h,
                            ngx_http_rivet_envelope_t *in)
{
    if (ngx_http_rivet_header_is(h, "origin")) {
        visit->origin = visit->origin ? visit->origin : h;

    } else if (ngx_http_rivet_header_is(h, "x-rivet-token")) {
        visit->token_header = visit->token_header ? visit->token_header : h;

    } else if (ngx_http_rivet_header_is(h, "x-rivet-actor")) {
        ngx_http_rivet_visit_actor(in, &h->value);

    } else if (ngx_http_rivet_header_is(h, "x-rivet-target")) {
        in->targeted |= ngx_rivet_text_is(&h->value, "actor");

    } else if (ngx_http_rivet_header_is(h, "sec-websocket-protocol")) {
        ngx_http_rivet_visit_protocols(visit, h, in);
    }
}


static void
ngx_http_rivet_visit_headers(ngx_http_rivet_visit_t    *visit,
                             ngx_http_rivet_envelope_t *in)
{
    ngx_uint_t          i;
    ngx_list_part_t    *part;
    ngx_table_elt_t    *h;
    ngx_http_request_t *r = visit->request;

    for (part = &r->headers_in.headers.part; part; part = part->next) {
        h = part->elts;

        for (i = 0; i < part->nelts; i++) {
            ngx_http_rivet_visit_header(visit, &h[i], in);
        }
    }

    visit->ctx.websocket = ngx_http_rivet_asks_for_websocket(r) && r == r->main
                           && r->method == NGX_HTTP_GET
                           && r->http_version == NGX_HTTP_VERSION_11;
}


/* The first that is present. A subprotocol's is in the context already. */
static void
ngx_http_rivet_visit_token(ngx_http_rivet_visit_t *visit)
{
    ngx_str_t *token = &visit->ctx.token;

    if (visit->address.token.len) {
        *token = visit->address.token;

    } else if (visit->token_header && visit->token_header->value.len) {
        *token = visit->token_header->value;

    } else if (token->len == 0) {
        *token = ngx_http_rivet_bearer(visit->request);
    }
}


/* The logs' masking knows a token by the "/gateway/" before it. */
static ngx_int_t
ngx_http_rivet_visit_odd_path(ngx_http_rivet_visit_t *visit)
{
    ngx_str_t           line;
    ngx_http_request_t *r = visit->request;

    if (!visit->address.token_in_path || r != r->main
        || (r->valid_unparsed_uri && !r->quoted_uri))
    {
        return NGX_OK;
    }

    line = ngx_rivet_text_copy(r->pool, &r->request_line);
    if (line.data == NULL) {
        return NGX_ERROR;
    }

    (void) ngx_http_rivet_redact_url(&line, 1, 0);

    r->request_line = line;
    visit->odd_path = 1;

    return NGX_OK;
}


static ngx_int_t
ngx_http_rivet_visit_read(ngx_http_rivet_visit_t *visit)
{
    ngx_int_t                 rc;
    ngx_http_request_t       *r = visit->request;
    ngx_http_rivet_envelope_t in = { .uri = r->unparsed_uri,
                                     .seen = r->uri,
                                     .prefix = visit->conf->prefix,
                                     .method = r->method };

    ngx_http_rivet_visit_headers(visit, &in);

    if (!r->valid_unparsed_uri
        && ngx_http_rivet_address_spell(r->pool, &r->unparsed_uri, &r->uri,
                                        &r->args, &in.uri)
               != NGX_OK)
    {
        return NGX_ERROR;
    }

    rc = ngx_http_rivet_route_conf(r)->actor
             ? ngx_http_rivet_address_plain(&visit->address, &in.uri)
             : ngx_http_rivet_address_parse(&visit->address, &in);

    ngx_http_rivet_visit_token(visit);

    return rc == NGX_OK ? ngx_http_rivet_visit_odd_path(visit) : rc;
}


ngx_http_rivet_visit_t *
ngx_http_rivet_visit_open(ngx_http_request_t *r)
{
    ngx_http_rivet_visit_t *before = ngx_http_rivet_visit_nearest(r), *visit;

    visit = ngx_http_rivet_visit_create(r);
    if (visit == NULL) {
        return NULL;
    }

    ngx_http_rivet_visit_new_ray(visit->ctx.ray);

    if (ngx_http_rivet_visit_read(visit) != NGX_OK) {
        /* it is left as one that is for nobody, and cannot be entered */
        visit->address.addressee = NGX_HTTP_RIVET_FOR_NOBODY;
        return NULL;
    }

    if (before) {
        ngx_memcpy(visit->ctx.ray, before->ctx.ray, NGX_HTTP_RIVET_RAY_LEN);

        visit->ran_before = before->ran_before || before->ctx.may_have_run
                            || (before->fell_back && r->upstream);
        visit->odd_path |= before->odd_path;

        if (visit->ctx.token.len == 0) {
            visit->ctx.token = before->ctx.token;
        }
    }

    return visit;
}


/* A slice or a background update begins in its parent's content phase. */
static ngx_http_rivet_visit_t *
ngx_http_rivet_visit_clone(ngx_http_request_t     *r,
                           ngx_http_rivet_visit_t *parent)
{
    ngx_http_rivet_visit_t *visit;

    visit = ngx_palloc(r->pool, sizeof(ngx_http_rivet_visit_t));

    if (visit) {
        *visit = *parent;
        visit->request = r;
        visit->cloned = 1;

        ngx_http_set_ctx(r, visit, ngx_http_rivet_door_module);
    }

    return visit;
}


ngx_http_rivet_visit_t *
ngx_http_rivet_visit_enter(ngx_http_request_t *r)
{
    ngx_http_rivet_visit_t *visit = ngx_http_rivet_visit_nearest(r);

    if (visit && visit->entered && visit->uri == r->uri.data
        && visit->conf == ngx_http_rivet_door_conf(r))
    {
        return visit->request == r ? visit
                                   : ngx_http_rivet_visit_clone(r, visit);
    }

    visit = ngx_http_rivet_visit_open(r);

    if (visit) {
        visit->entered = 1;
    }

    return visit;
}


ngx_int_t
ngx_http_rivet_visit_evaluate(ngx_http_rivet_visit_t *visit)
{
    ngx_str_t                 id;
    ngx_http_request_t       *r = visit->request;
    ngx_http_complex_value_t *actor = ngx_http_rivet_route_conf(r)->actor;

    if (actor == NULL || visit->address.id.len
        || visit->conf != ngx_http_rivet_door_conf(r))
    {
        return NGX_OK;
    }

    if (ngx_http_complex_value(r, actor, &id) != NGX_OK) {
        return NGX_ERROR;
    }

    /* an empty one may yet be set, by "auth_request_set" */

    if (id.len) {
        ngx_http_rivet_address_set_id(&visit->address, &id);
    }

    return NGX_OK;
}
