/* The flat XML that AWS services answer in, read with expat. No I/O. */

#ifndef NGX_RIVET_NET_XML_H
#define NGX_RIVET_NET_XML_H

#include <ngx_config.h>
#include <ngx_core.h>


/*
 * Called at each element's end; the root has depth 1. "text" is what came
 * after the last tag, and lasts until the call returns.
 */
typedef ngx_int_t (*ngx_rivet_xml_pt)(void *data, ngx_uint_t depth,
                                      const char *name, ngx_str_t *text);


/*
 * NGX_DECLINED for a document that is broken or has a DTD, NGX_ERROR if memory
 * ran out; or the first result of "handler" that is not NGX_OK.
 */
ngx_int_t ngx_rivet_xml_read(const ngx_str_t *document,
                             ngx_rivet_xml_pt handler, void *data);

/* Copies the text of the elements "names" (NULL ends them) into "values". */
ngx_int_t ngx_rivet_xml_pick(ngx_pool_t *pool, const ngx_str_t *document,
                             const char **names, ngx_str_t *values);

/* Reads 2024-05-06T07:08:09[.123](Z|+02:00); or returns NGX_ERROR. */
time_t ngx_rivet_xml_time(const ngx_str_t *text);

#endif
