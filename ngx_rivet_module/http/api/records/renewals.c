#include "http/api/records/renewals.h"


/* A larger record is read before each renewal. */
#define NGX_HTTP_RIVET_RENEWAL_MAX 900


typedef struct {
    ngx_rivet_worker_ref_t worker; /* 0 while it is half written */
    uint16_t               etag_len;
    uint16_t               len;
    u_char                 etag[NGX_RIVET_ETAG_MAX];
    u_char                 text[NGX_HTTP_RIVET_RENEWAL_MAX];
} ngx_http_rivet_renewal_t;

typedef struct {
    ngx_rivet_lock_t         lock;
    ngx_http_rivet_renewal_t records[NGX_RIVET_WORKERS_MAX];
} ngx_http_rivet_renewals_t;


static ngx_int_t
ngx_http_rivet_renewals_init_zone(ngx_rivet_zone_t *zone, ngx_log_t *log)
{
    ngx_http_rivet_renewals_t *sh = zone->block;

    return ngx_rivet_lock_init(&sh->lock, log);
}


ngx_int_t
ngx_http_rivet_renewals_init(ngx_conf_t *cf, ngx_rivet_zone_t *zone,
                             ngx_rivet_store_t *store)
{
    zone->size = sizeof(ngx_http_rivet_renewals_t);
    zone->init = ngx_http_rivet_renewals_init_zone;

    return ngx_rivet_zone_add(cf, zone, "renewals",
                              ngx_rivet_store_identity(store));
}


void
ngx_http_rivet_renewals_keep(ngx_rivet_zone_t *zone, ngx_rivet_edit_t *edit,
                             ngx_str_t *text)
{
    ngx_rivet_worker_info_t    info;
    ngx_http_rivet_renewal_t  *kept;
    ngx_http_rivet_renewals_t *sh = zone->block;

    if (text->len > NGX_HTTP_RIVET_RENEWAL_MAX
        || !ngx_rivet_worker_is_known(edit->directory, &edit->id, &info))
    {
        return;
    }

    kept = &sh->records[ngx_rivet_worker_index(info.ref)];

    (void) ngx_rivet_lock(&sh->lock);

    kept->worker = 0;
    ngx_memory_barrier();

    kept->etag_len = (uint16_t) edit->etag.len;
    kept->len = (uint16_t) text->len;

    ngx_memcpy(kept->etag, edit->etag.data, edit->etag.len);
    ngx_memcpy(kept->text, text->data, text->len);

    ngx_memory_barrier();
    kept->worker = info.ref;

    ngx_rivet_unlock(&sh->lock);
}


void
ngx_http_rivet_renewals_recall(ngx_rivet_zone_t *zone, ngx_rivet_edit_t *edit)
{
    ngx_rivet_worker_info_t    info;
    ngx_http_rivet_renewal_t   kept;
    ngx_http_rivet_renewals_t *sh = zone->block;

    if (!ngx_rivet_worker_is_known(edit->directory, &edit->id, &info)) {
        return;
    }

    (void) ngx_rivet_lock(&sh->lock);

    kept = sh->records[ngx_rivet_worker_index(info.ref)];

    ngx_rivet_unlock(&sh->lock);

    if (kept.worker == info.ref) {
        edit->etag = ngx_rivet_text_copy(
            edit->pool, &(ngx_str_t){ kept.etag_len, kept.etag });
        edit->guess = ngx_rivet_text_copy(edit->pool,
                                          &(ngx_str_t){ kept.len, kept.text });
    }
}
