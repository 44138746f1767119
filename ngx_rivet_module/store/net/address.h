/* Where an address that was found in the bucket may lead. No I/O. */

#ifndef NGX_RIVET_NET_ADDRESS_H
#define NGX_RIVET_NET_ADDRESS_H

#include <ngx_config.h>
#include <ngx_core.h>


/*
 * False if it is link-local, multicast or unspecified, and not in "allow",
 * which holds ngx_cidr_t and may be NULL.
 */
ngx_flag_t ngx_rivet_address_is_allowed(struct sockaddr *sa,
                                        ngx_array_t     *allow);

#endif
