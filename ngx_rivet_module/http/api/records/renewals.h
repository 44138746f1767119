/*
 * Each worker's record as this gateway last wrote or read it for the API, so
 * that any process can write the next renewal without reading it first.
 */

#ifndef NGX_HTTP_RIVET_API_RENEWALS_H
#define NGX_HTTP_RIVET_API_RENEWALS_H

#include "core/zone.h"
#include "directory/directory.h"


ngx_int_t ngx_http_rivet_renewals_init(ngx_conf_t *cf, ngx_rivet_zone_t *zone,
                                       ngx_rivet_store_t *store);

/* "text" is the record that the worker's edit has ended with. */
void ngx_http_rivet_renewals_keep(ngx_rivet_zone_t *zone,
                                  ngx_rivet_edit_t *edit, ngx_str_t *text);

/* Sets the edit's "guess", if its worker's record has been kept. */
void ngx_http_rivet_renewals_recall(ngx_rivet_zone_t *zone,
                                    ngx_rivet_edit_t *edit);

#endif
