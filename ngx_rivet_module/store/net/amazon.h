/* Amazon's own host names. No I/O. */

#ifndef NGX_RIVET_NET_AMAZON_H
#define NGX_RIVET_NET_AMAZON_H

#include <ngx_config.h>
#include <ngx_core.h>


/*
 * The URL of "s3" or "sts" in a region, for FIPS or IPv6 if the environment
 * asks. Its data is NULL if memory ran out, or after a logged mistake.
 */
ngx_str_t ngx_rivet_amazon_url(ngx_conf_t *cf, const char *service,
                               const ngx_str_t *region);

/* Is this lower-case name S3's, and not just of a machine at Amazon? */
ngx_flag_t ngx_rivet_amazon_is_s3(const ngx_str_t *name);

#endif
