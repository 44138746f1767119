/* The AWS_* variables, read while the configuration is parsed. */

#ifndef NGX_RIVET_NET_ENVIRONMENT_H
#define NGX_RIVET_NET_ENVIRONMENT_H

#include <ngx_config.h>
#include <ngx_core.h>


/*
 * "names" is one name, or several with spaces between, of which the first
 * that has a value counts. "value" is trimmed, comes from cf->pool and has a
 * NUL after it; it is empty if there is none. An "env NAME=VALUE" line above
 * goes before the real environment. Fails only if memory runs out.
 */
ngx_int_t ngx_rivet_environment(ngx_conf_t *cf, const char *names,
                                ngx_str_t *value);

#endif
